"""Terminal-Bench 1: a run's `results.json`, with `run_metadata.json` beside it. Version 2 runs on Harbor."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.responses import natural_order
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, load_json, optional_json, own_name
from irtbench.tool.readers.run import Run, Trial, numbered, settings_of


def recognises(file: File) -> bool:
    return file.record.first("results").has("task_id", "is_resolved")


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    for path in paths:
        log, about = load_json(path), optional_json(path.with_name("run_metadata.json"))
        results = log.parts("results")
        order = natural_order(one.text("trial_name") for one in results)
        trials = numbered(_trial(results[k]) for k in order)
        model = f"{about.text('model_name')}@{about.text('agent_name')}" if about.get("model_name") else ""
        task = about.text("dataset_name") or "terminal-bench"
        run = Run("Terminal-Bench", path, model or own_name(path), task, trials, about.text("start_time"))
        run.named_by_path, run.planned = not model, len(about.texts("task_ids"))
        run.settings = settings_of(about.part("agent_kwargs"))
        run.add_total("resolved", log.number("accuracy"))
        yield run


def _trial(result: Json) -> Trial:
    """A trial without a result is wrong, as in Terminal-Bench's own accuracy."""
    fault = "no result" if result.get("is_resolved") is None else ""
    return Trial(result.text("task_id"), {"resolved": result.get("is_resolved") or False}, fault=fault)
