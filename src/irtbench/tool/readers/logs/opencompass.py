"""OpenCompass: `<stamp>/results/<model>/<dataset>.json`, with its `details`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.responses import as_list
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, absolute, load_json
from irtbench.tool.readers.run import Run, Trial

_VERDICTS = ("cascade_correct", "correct", "is_correct")
_TOTAL = re.compile(r"(accuracy|score|acc)( \(\d+ runs average\))?")


def recognises(file: File) -> bool:
    return "example_abbr" in file.record.first("details") or "predictions" in file.record.part("details", "0")


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        log, folder = load_json(path), absolute(path).parent
        stamp = "".join(re.findall(r"\d{8}_\d{6}", str(folder.parent))[-1:])
        run = Run("OpenCompass", path, folder.name, path.name.partition(".json")[0], [*_trials(log)], stamp)
        figures = [key for key in log if key != "details"]
        usual = figures if len(figures) == 1 else filter(_TOTAL.fullmatch, figures)
        percent = next(map(log.number, usual), None)
        run.add_total("accuracy", percent and percent / 100)
        yield run


def _trials(log: Json) -> Iterator[Trial]:
    listed = [(entry.text("example_abbr"), entry) for entry in log.parts("details")]
    numbered = [(key, log.part("details", key)) for key in log.part("details") if key != "type"]
    for item, entry in listed or numbered:
        # A list has a verdict for each repeat. An evaluator that keeps no details gives none.
        verdicts = next((as_list(entry[key]) for key in _VERDICTS if entry.get(key) is not None), [None])
        for epoch, verdict in enumerate(verdicts, 1):
            yield Trial(item, {} if verdict is None else {"accuracy": verdict}, epoch)
