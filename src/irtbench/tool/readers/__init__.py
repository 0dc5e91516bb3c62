"""Reading users' results. It is a pipeline with no way back, which `reading.py` drives:

    bytes -> text or JSON      files.py, cells.py
          -> records           a `Run` (run.py) from each format in logs/, or a `Sheet` (tables/sheets.py)
          -> one long table    combine.py for logs, and tables/long.py or tables/wide.py for tables
          -> `Responses`       long_table.py

`choices.py` holds the user's options, and `pairing.py` matches items by their questions. `labels.py` reads
side tables, and `banks.py` other tools' item parameters.
"""

from irtbench.tool.readers.labels import read_labels
from irtbench.tool.readers.reading import read_responses

__all__ = ["read_labels", "read_responses"]
