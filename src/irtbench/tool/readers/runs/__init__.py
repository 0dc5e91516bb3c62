"""From logs of any format to the long table.

`run.py` is what a format reports. `choosing.py` says whose each run is and which are read, `scoring.py`
checks each against its log's own total, and `combine.py`, which calls both, joins them.
"""
