"""Tests of a running model. `cli/cat.py` puts these parts together, for `cat` and `race`."""
