"""Reading users' results. It is a pipeline with no way back, which `reading.py` drives:

    bytes -> text or JSON      files.py, cells.py
          -> records           logs/ gives a `Run` for each log, and tables/sheets.py a `Sheet` for each table
          -> one long table    runs/ for logs, and tables/long.py or tables/wide.py for tables
          -> `Responses`       long_table.py

`choices.py` holds the user's options. `labels.py` and `banks.py` read side tables and item parameters.
"""

from irtbench.tool.readers.labels import read_labels
from irtbench.tool.readers.reading import read_responses

__all__ = ["read_labels", "read_responses"]
