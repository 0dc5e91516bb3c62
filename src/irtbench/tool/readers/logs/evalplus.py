"""EvalPlus: `<samples>_eval_results.json`. The metric `plus` needs the base and the added tests to pass."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from irtbench.responses import as_list
from irtbench.tool.readers.cells import number
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, load_json, own_name
from irtbench.tool.readers.run import Run, Trial

_STATUSES = {"success": "pass", "timeout": "fail", "timed out": "fail"}


def recognises(file: File) -> bool:
    log = file.record
    return any("base_status" in one for item in log.part("eval") for one in _samples(log, item))


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        log = load_json(path)
        trials = [
            Trial(item, _scores(sample), epoch)
            for item in log.part("eval")
            for epoch, sample in enumerate(_samples(log, item), 1)
        ]
        model = own_name(path.with_name(re.sub(r"(?<=.)[._]eval_results", "", path.name)))
        task = trials[0].item.partition("/")[0]  # Ids are such as HumanEval/0 and Mbpp/2.
        run = Run("EvalPlus", path, model, task, trials, log.text("date"), named_by_path=True)
        run.usual_metrics = ["plus"]
        for metric in ("base", "plus"):
            run.add_total(metric, log.number("pass_at_k", metric, "pass@1"))
        yield run


def _samples(log: Json, item: str) -> list[Json]:
    # Older releases have a list of [status, details] for each kind of test.
    base, plus = (
        [one[0] for one in as_list(log.at("eval", item, kind)) if one and isinstance(one, list)]
        for kind in ("base", "plus")
    )
    older = [Json(base_status=one, plus_status=other) for one, other in zip_longest(base, plus)]
    return log.parts("eval", item) or older


def _scores(sample: Json) -> dict[str, float]:
    statuses = (sample.text(f"{kind}_status") for kind in ("base", "plus"))
    base, plus = (number(_STATUSES.get(status, status)) for status in statuses)
    return {"base": base} if math.isnan(plus) else {"base": base, "plus": plus if base == 1 else base}
