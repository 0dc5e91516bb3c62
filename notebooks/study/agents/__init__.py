"""Notebook 09: what an agent's score owes to its LLM, its scaffold and chance."""
