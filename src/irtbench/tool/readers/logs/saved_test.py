"""A test that `irtbench cat` or `race` saved, as its models' answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.errors import InputError
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, load_json
from irtbench.tool.readers.run import Run, Total, Trial, numbered


def recognises(file: File) -> bool:
    return file.record.get("format") == "irtbench-test"


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        test = load_json(path)
        if test.count("version") not in (1, 2, 3):
            raise InputError(f"{path} is a saved test of a later version. Upgrade irtbench to open it.")
        # Only a test of one task, under lm-eval or Inspect, knows these.
        protocol = Json({key: one for key, one in test.part("protocol").items() if not isinstance(one, list)})
        metric, filter = protocol.text("metric") or "correct", protocol.text("filter") or "none"
        trials = defaultdict(list)
        for answer in test.parts("answers"):
            scores = {} if answer.get("correct") is None else {metric: answer["correct"]}
            trial = Trial(answer.text("item"), scores, filter=filter)
            trials[answer.text("model") or test.text("model")].append(trial)
        weights = {item: test.number("weights", item) or 0.0 for item in test.part("weights")}
        total = Total(higher_is_better=test.get("higher_is_better") is not False, weights=weights)
        for model, own in trials.items():
            # It names no tool: its ids are those of the bank or the list that it was drawn from.
            run = Run("", path, model, protocol.text("task"), numbered(own), totals={(metric, filter): total})
            run.sampled, run.shots = True, protocol.count("shots")
            yield run
