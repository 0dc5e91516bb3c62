"""SWE-bench: a run's report, a submission's results, outcomes by instance, or each instance's report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.errors import InputError, counted
from irtbench.responses import grouped
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, absolute, load_json, own_name
from irtbench.tool.readers.run import Run, Trial

# Lists of the instances in a run. `submitted_ids` is not one: it has every prediction, evaluated or not.
_TRIED = (
    *("completed_ids", "unresolved_ids", "empty_patch_ids", "error_ids"),
    *("generated", "applied", "unresolved"),
)
# A submission's `results.json` may have these, and still not name the instances whose tests failed.
_FAILED = (
    *("no_generation", "no_logs", "with_logs", "install_fail"),
    *("no_apply", "test_errored", "test_timeout"),
)


def recognises(file: File) -> bool:
    record = file.record
    if _has_lists(record):
        return not record.keys().isdisjoint(_TRIED + _FAILED)
    models = [record.part(key) for key in record if record[key]]
    by_model = bool(models) and all(map(_by_instance, models))
    return _by_instance(record) or by_model or _is_flat(file.path, record)


def _has_lists(record: Json) -> bool:
    return isinstance(record.get("resolved_ids", record.get("resolved")), list)


def _by_instance(record: Json) -> bool:
    return bool(record) and all("resolved" in one and "total" not in one for one in map(record.part, record))


def _is_flat(path: Path, record: Json) -> bool:
    """Whether it is one instance's report without its id, which only its folder gives."""
    return path.name == "report.json" and isinstance(record.get("resolved"), bool)


def read(paths: Iterable[Path], choices: Choices) -> list[Run]:
    runs: list[Run] = []
    only_resolved = []
    reports: dict[Path, Json] = defaultdict(Json)
    for path in paths:
        record, folder = load_json(path), absolute(path).parent
        if _is_flat(path, record) or list(record) == [folder.name]:
            reports[folder.parent / "report.json"][folder.name] = record.get(folder.name, record)
        elif _has_lists(record) and record.keys().isdisjoint(_TRIED):
            only_resolved.append(_listed(path, record, choices))
        else:
            runs += [_listed(path, record, choices)] if _has_lists(record) else _outcomes(path, record)
    # One run may have left several kinds of file. A run's report is named <model>.<run id>.json.
    known = {name for run in runs for name in (own_name(run.path), own_name(run.path).rpartition(".")[0])}
    for path, record in reports.items():
        if own_name(path) not in known:
            choices.caution("An instance whose patch was empty or failed has no report, so it is missing.")
            runs += _outcomes(path, record)
    _join_parts(runs)
    only_resolved = [run for run in only_resolved if run.model not in {other.model for other in runs}]
    if only_resolved:
        _add_unresolved(only_resolved, runs + only_resolved, choices)
    return runs + only_resolved


def _join_parts(runs: list[Run]) -> None:
    """Runs of one model that share no instance are parts of one run, and lose their run ids."""
    for (_, model), parts in grouped(
        runs, lambda run: (run.path.parent, run.model.rpartition(".")[0])
    ).items():
        items = [item for run in parts for item in run.items]
        if model and len(parts) > 1 and len(set(items)) == len(items):
            for run in parts:
                run.model = model


def _run(path: Path, trials: list[Trial], model: str = "") -> Run:
    name = model or own_name(path).replace("__", "/")
    return Run("SWE-bench", path, name, "swe-bench", trials, named_by_path=True)


def _outcomes(path: Path, record: Json) -> Iterator[Run]:
    """From outcomes by instance, or by model and then by instance."""
    for model, own in [("", record)] if _by_instance(record) else [(key, record.part(key)) for key in record]:
        yield _run(path, [Trial(item, {"resolved": own.at(item, "resolved")}) for item in own], model)


def _listed(path: Path, record: Json, choices: Choices) -> Run:
    """A patch that was empty or failed to run is wrong. An instance with no prediction is missing."""
    resolved = {*record.texts("resolved_ids"), *record.texts("resolved")}
    tried = resolved.union(*map(record.texts, _TRIED + _FAILED))
    absent = set(record.texts("incomplete_ids")) - tried
    faults = dict.fromkeys(record.texts("infra_failure_ids"), "infrastructure failure")
    trials = [Trial(item, {"resolved": item in resolved}, fault=faults.get(item, "")) for item in tried]
    run = _run(path, trials + [Trial(item, {}, fault="no prediction") for item in absent])
    if absent:
        share = len(resolved) / len(run.trials)
        choices.note(f"{path}: SWE-bench counts a missing prediction as wrong, and gives {share:.1%}.")
    right, size = record.number("resolved_instances"), (record.number("total_instances") or 0) - len(absent)
    run.add_total("resolved", right / size if right is not None and size > 0 else None)
    return run


def _add_unresolved(lists: list[Run], runs: list[Run], choices: Choices) -> None:
    """In a file that lists only the resolved instances, whatever another file names is unresolved."""
    if len(runs) == 1:
        raise InputError(
            f"{lists[0].path} lists the resolved instances, and not the unresolved ones. Give the run's "
            "per_instance_details.json or logs folder, or several submissions at once."
        )
    known = {item for run in runs for item in run.items}
    for run in lists:
        run.trials += [Trial(item, {"resolved": False}) for item in known - run.items]
    choices.caution(
        f"{counted(len(lists), 'file lists', 'files list')} only the resolved instances. All else that any "
        "file names counts as unresolved. What none resolved is absent, so accuracies are too high."
    )
