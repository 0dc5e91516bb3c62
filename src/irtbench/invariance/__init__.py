"""Whether items measure every group alike: Mantel-Haenszel, regimes and drift."""
