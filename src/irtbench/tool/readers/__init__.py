"""Reading users' results. It is a pipeline with no way back, which `reading.py` drives:

1. `files.py`: bytes become text, or JSON records.
2. `logs/` and `tables/`: each format's records become one long table of scores.
3. `long_table.py`: the long table becomes `Responses`.
"""

from irtbench.tool.readers.labels import read_labels
from irtbench.tool.readers.reading import read_responses

__all__ = ["read_labels", "read_responses"]
