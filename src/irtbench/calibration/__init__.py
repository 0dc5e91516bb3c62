"""From answers to a bank.

`calibrate` applies the `filters`, has `fitting` start the `em` and add `standard_errors`, and records what
was done. `renewal` does so on an earlier bank's scale, and `linking` joins separate fits.
"""
