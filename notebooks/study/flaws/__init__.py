"""Notebook 10: suspects against verified flaws, items that need no question, and SMART filtering."""
