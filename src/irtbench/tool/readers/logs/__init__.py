"""The formats of evaluation tools' logs, one file each.

To add one, name it in `FORMATS`, and write its file with these two functions. `bfcl.py` is a short example.

    recognises(file: File) -> bool
    read(paths: Iterable[Path], choices: Choices) -> Iterable[Run]

A format only reports what its log says, as the `Run` of `../run.py`. Then `../combine.py` chooses among the
runs, and checks each against the overall score that the log reports.
"""

import importlib
from pathlib import Path
from types import ModuleType

from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File

# A file goes to the first that recognises it.
FORMATS = (
    *("harbor", "harness", "leaderboard", "lighteval", "helm", "inspect", "saved_test"),
    *("terminal_bench", "promptfoo", "evalplus", "tau_bench", "opencompass", "bfcl", "swe_bench"),
)
# With --item-column, these are read as plain tables of records.
_ALSO_TABLES = ("harness", "promptfoo", "evalplus", "tau_bench", "opencompass")


def format_of(path: Path, choices: Choices) -> ModuleType | None:
    """The module that reads a log, or None for any other file."""
    file = File(path)
    for name in FORMATS:
        module = importlib.import_module(f"{__name__}.{name}")
        if module.recognises(file):
            return None if choices.item_column and name in _ALSO_TABLES else module
    return None
