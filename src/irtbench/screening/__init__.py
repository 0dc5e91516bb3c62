"""Blind items, copies, erratic models, saturation and SMART. Suspect items are in `irt.suspects`."""
