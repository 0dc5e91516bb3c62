"""Notebook 11: what a gate, a race and epochs save, and what a plan and a budget are worth."""
