"""The first Open LLM Leaderboard's details files, whose rows are in a shuffled order."""

import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import STAMP, File, Json, absolute, read_parquet
from irtbench.tool.readers.run import Run, Trial

V1_SIZES = {"arc": 1172, "gsm8k": 1319, "hellaswag": 10042, "truthfulqa": 817, "winogrande": 1267}
# Each benchmark's task in today's harness.
V1_TASKS = {name: name for name in V1_SIZES} | {"arc": "arc_challenge", "truthfulqa": "truthfulqa_mc1"}
_METRICS = ("acc", "acc_norm", "mc1", "mc2")
_RENAMED = {("gsm8k", "acc"): "exact_match", ("truthfulqa", "mc1"): "acc"}
_NAME = re.compile(rf"details_harness[|_](.+)[|_](\d+)_({STAMP})\.parquet")


def recognises(file: File) -> bool:
    return bool(_NAME.fullmatch(file.path.name))


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        [(title, shots, stamp)] = _NAME.findall(path.name)
        name = title if title.startswith("hendrycks") else re.split(r"[:_]", title)[0]
        task, filter = V1_TASKS.get(name, title), "strict-match" if name == "gsm8k" else "none"
        rows = read_parquet(path, (*_METRICS, "metrics")).to_pylist() if choices.wants(task) else []
        ids = harness_ids(name) if V1_SIZES.get(name) == len(rows) else {}
        if rows and not ids:
            choices.note(f"Items of {title} are named by row, as their doc_id is not known.")
        trials = []
        for k, row in enumerate(map(Json, rows), 1):
            given = row | row.part("metrics")
            scores = {_RENAMED.get((name, key), key): given[key] for key in _METRICS if key in given}
            trials.append(Trial(ids.get(str(k), f"row{k}"), scores, filter=filter))
        folder = next(one for one in absolute(path).parents if not re.fullmatch(STAMP, one.name))
        model = folder.name.rpartition("details_")[2].replace("__", "/")
        yield Run("lm-eval", path, model, task, trials, stamp, shots=int(shots))


def harness_ids(benchmark: str) -> dict[str, str]:
    """The leaderboard's item number (its row, from 1) to today's `doc_id`.

    The harness of that time shuffled the documents with seed 42 before numbering them.
    """
    order = list(range(V1_SIZES[benchmark]))
    random.Random(42).shuffle(order)
    return {str(number): str(doc_id) for number, doc_id in enumerate(order, start=1)}
