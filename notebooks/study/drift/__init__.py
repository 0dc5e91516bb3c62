"""Notebook 03: parameter drift across cohorts and architectures (Xu, 2026): replicated, and then tested."""
