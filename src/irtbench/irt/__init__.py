"""Checks of the model and of its items (M2, Q3, suspect items), Beta models, and simulation."""
