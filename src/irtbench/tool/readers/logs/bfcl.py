"""The Berkeley Function Calling Leaderboard. A score file lists only failures, and a result file every id."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.errors import InputError
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, absolute, json_records
from irtbench.tool.readers.run import Run, Trial


def recognises(file: File) -> bool:
    return file.path.name.endswith("_score.json") and file.record.has("accuracy", "correct_count")


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        total, *failures = (record for _, record in json_records(path))
        failed = {failure.text("id") for failure in failures}
        stem, folder = path.name.removesuffix("_score.json"), absolute(path).parent
        # The folders are score/<model>/<group> and result/<model>/<group>, with no group before version 4.
        root = next((one for one in folder.parents[:2] if one.name.startswith("score")), folder.parent)
        inner = folder.relative_to(root)
        listing = root.parent / root.name.replace("score", "result") / inner / f"{stem}_result.json"
        if not listing.is_file():
            raise InputError(f"{path} lists only the items that failed. It needs {listing} for the others.")
        ids = dict.fromkeys(record.text("id") for _, record in json_records(listing))
        trials = [Trial(item, {"valid": item not in failed}) for item in ids]
        run = Run("BFCL", path, inner.parts[0], re.sub(r"^BFCL_v[0-9]+_", "", stem), trials)
        run.add_total("valid", total.number("accuracy"))
        yield run
