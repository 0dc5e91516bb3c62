"""Notebook 05: Liu's (2026) regimes and DIF, replicated and tested against nulls."""
