"""The scores of each run under one metric, checked against the log's own total."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import grouped
from irtbench.tool.readers.cells import number, shown
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import agrees, as_shares
from irtbench.tool.readers.runs.run import Run, Total, Trial

# For these, lm-eval logs the key and the prediction, which can look like a list of two checks.
_PAIRS = ("f1", "mcc", "brier_score")


@dataclass
class Reading:
    """A run's trials under one metric and filter, each with its `score` from 0 to 1.

    `total.score` is None unless it is of just these scores.
    """

    run: Run
    metric: str
    filter: str
    trials: list[Trial]
    total: Total

    @property
    def items(self) -> set[str]:
        return {trial.item for trial in self.trials}


def mean(values: Iterable[float]) -> float:
    """The mean of the values that are not NaN."""
    given = [value for value in values if not math.isnan(value)]
    return math.fsum(given) / len(given) if given else math.nan


def as_number(value: Any, metric: str) -> float:
    """A logged score. A list of passed and failed checks is their share."""
    is_checks = isinstance(value, list) and metric not in _PAIRS and all(one in (0, 1) for one in value)
    return mean(value) if is_checks else number(value)


def item_weights(items: list[str], total: Total) -> np.ndarray:
    """Each item's weight in its task's score, to within a common factor."""
    weights = np.array([total.weights.get(item, 1.0) for item in items])
    subtask = np.unique([total.subtasks.get(item, "") for item in items], return_inverse=True)[1]
    return weights / np.bincount(subtask, weights)[subtask]


# Which metric


def score_runs(runs: list[Run], choices: Choices, where: str) -> list[Reading]:
    """Read each task's runs by one metric and filter. An option that no task can honour is refused."""
    tasks = grouped(runs, lambda run: run.task)
    readings = [reading for own in tasks.values() for reading in _score_task(own, choices)]
    pairs = {pair for run in runs for pair in run.metrics}
    epochs = {trial.epoch for run in runs for trial in run.trials}
    options: dict[str, tuple[set[Any], set[Any]]] = {
        "metric": ({metric for metric, _ in pairs}, {reading.metric for reading in readings}),
        "filter": ({filter for _, filter in pairs}, {reading.filter for reading in readings}),
        "epoch": (epochs, epochs if choices.all_epochs else epochs & {choices.epoch or 1}),
    }
    words = []
    for option, (offered, used) in options.items():
        if (asked := choices.asked(option)) is not None and asked not in used:
            choice = f"Choose --{option} from {name_some(sorted(offered), 30)}."
            raise InputError(f"{where} has no scores with {option} {asked!r}. {choice}")
        if others := name_some(sorted(offered - used), 3):
            words.append(f"{option} {name_some(sorted(used))} (--{option} also offers {others})")
        elif used != {"none"} and option != "epoch":
            words.append(f"{option} {name_some(sorted(used))}")
    if names := name_some(filter(None, tasks), 3):
        choices.note(f"{runs[0].source or 'Saved test of'} task {names}: {', '.join(words)}.")
    choices.note_unused("A log", "model_column", "item_column")
    return readings


def _score_task(runs: list[Run], choices: Choices) -> list[Reading]:
    first, examples = runs[0], runs[0].metrics
    # Metrics that are plain numbers come first.
    offered = sorted(examples, key=lambda pair: math.isinf(as_number(examples[pair], pair[0])))
    metric = choices.pick("metric", [metric for metric, _ in offered], first.usual_metrics)
    filter = choices.pick("filter", [filter for one, filter in offered if one == metric], first.usual_filters)
    for run in runs:
        if (metric, filter) not in run.metrics:
            raise InputError(
                f"{run.path} has no scores for '{metric},{filter}', as other logs of {run.task} have. It has "
                f"{name_some(map(','.join, run.metrics), 6)}. Choose what all have with --metric or --filter."
            )
    readings = [_score_run(run, metric, filter, choices) for run in runs]
    reducers = sorted({reading.total.reducer or "mean" for reading in readings})
    if len(reducers) > 1 and choices.all_epochs and choices.epoch != "mean":
        choices.caution(f"Logs of {first.task} reduce epochs by different rules: {name_some(reducers)}.")
    if len(shots := sorted({run.shots for run in runs if run.shots is not None})) > 1:
        choices.caution(
            f"Models ran {first.task} with {' and '.join(map(str, shots))} shots, which moves scores."
        )
    return readings


# One run


def _score_run(run: Run, metric: str, filter: str, choices: Choices) -> Reading:
    def describe(trial: Trial) -> str:
        others = name_some(sorted(set(trial.scores) - {metric}), 8) or "none"
        value = "a list of values" if isinstance(given := trial.scores[metric], list) else shown(given)
        return f"{run.place(trial)}, item {trial.item}: metric {metric!r} (others: {others}) is {value}"

    trials = [trial for trial in run.trials if trial.filter == filter]
    trials = [trial._replace(score=as_number(trial.scores.get(metric), metric)) for trial in trials]
    trials = trials if choices.all_trials else _each_once(run, trials)
    for trial in trials:
        if math.isinf(trial.score):
            raise InputError(f"{describe(trial)}, which is not a score.")
    # A list of checks counts for as many as it holds, as in IFEval's own total.
    logged = {trial.item: trial.scores.get(metric) for trial in trials}
    lengths = {item: len(checks) or 1 for item, checks in logged.items() if isinstance(checks, list)}
    total = run.totals.get((metric, filter), Total())
    reading = Reading(run, metric, filter, trials, replace(total, weights=lengths or total.weights))
    gives_total = _check_total(reading, choices)
    _note_faults(reading, choices)

    trials, total = reading.trials, reading.total
    if not choices.all_epochs:
        gives_total &= all(trial.epoch == 1 for trial in trials)
        trials = [trial for trial in trials if trial.epoch == (choices.epoch or 1)]
    elif total.reducer and choices.epoch != "mean":
        choices.note(f"Epochs are reduced by the log's own rule, {total.reducer} (see --epoch mean).")
        # One trial stands for an item's scored epochs. Those that failed stay, to be counted.
        reduced = {one.item: one for one in trials if one.item in total.reduced and not one.failed}
        trials = [trial for trial in trials if trial.failed or trial.item not in reduced]
        trials += [trial._replace(score=total.reduced[item]) for item, trial in reduced.items()]
    else:
        gives_total &= not total.reducer
    if not gives_total or choices.threshold is not None or choices.scale not in (None, (0, 1)):
        total.score = total.stderr = None

    scores = np.array([trial.score for trial in trials])
    shares = as_shares(scores, choices, lambda k: describe(trials[k]), graded=True)
    if choices.scale is None and ((shares > 0) & (shares < 1)).any():
        choices.note(f"Metric {metric!r} gives partial credit, which was kept (see --threshold).")
    reading.trials = [
        trial._replace(score=share) for trial, share in zip(trials, shares.tolist(), strict=True)
    ]
    return reading


def _each_once(run: Run, trials: list[Trial]) -> list[Trial]:
    """One trial for each item and epoch. A repeat with another score is refused."""
    first: dict[tuple[str, int], Trial] = {}
    for trial in trials:
        earlier = first.setdefault((trial.item, trial.epoch), trial)
        if earlier.score != trial.score and not (earlier.failed and trial.failed):
            raise InputError(
                f"{run.place(trial)}: conflicting duplicates. Item {trial.item!r} has {trial.score:g} here, "
                f"and {earlier.score:g} earlier. If they are repeated trials, give --epoch all."
            )
    return list(first.values())


def _own_score(trials: list[Trial], total: Total) -> float:
    """The score by the rules that the log declares."""
    epochs = grouped(trials, lambda trial: trial.item)
    scores = {item: total.reduced.get(item, mean(one.score for one in own)) for item, own in epochs.items()}
    given = {item: score for item, score in scores.items() if not math.isnan(score)}
    return np.average([*given.values()], weights=item_weights([*given], total)) if given else math.nan


def _check_total(reading: Reading, choices: Choices) -> bool:
    """Whether the scores give the log's own total. An unexplained difference is refused.

    Where the total shows another rule than was taken, the reading is changed to follow it.
    """
    run, metric, trials, total = reading.run, reading.metric, reading.trials, reading.total
    if total.score is None or math.isnan(ours := _own_score(trials, total)):
        return False
    both = f"{run.path} gives {metric!r} as {total.score:.6g}, and its items give {ours:.6g}"
    scores = np.array([trial.score for trial in trials])
    if run.unfinished or len(reading.items) < (run.planned or 0):
        choices.note(f"{both}. They are only a part of the run.")
    elif agrees(ours, total.score):
        return True
    elif agrees(ours, total.score / 100):
        total.score, total.stderr = total.score / 100, total.stderr and total.stderr / 100
        return True
    elif total.weights and agrees(_own_score(trials, replace(total, weights={})), total.score):
        total.weights = {}  # Here a list of checks counts once, however long it is.
        return True
    elif agrees(mean(scores), total.score) and not (total.reducer or total.weights or total.subtasks):
        choices.note(f"{both}. Here each item counts once, however many of its trials have a score.")
    elif np.isnan(scores).any() and agrees(np.nan_to_num(scores).mean(), total.score):
        for k, trial in enumerate(trials):  # This tool counts a failed trial as wrong.
            if trial.failed:
                trials[k] = trial._replace(score=0, fault=trial.fault or "no score")
        return True
    elif total.aggregate and metric in (choices.metric, choices.prefer.get("metric")):
        choices.caution(f"{both}. It uses the rule {total.aggregate!r}, and their mean was read.")
    elif total.aggregate:
        raise InputError(f"{both}. It uses the rule {total.aggregate!r}. For a mean, add --metric {metric}.")
    else:
        raise InputError(f"{both}. Give the unedited log, or if its items are right, a table of them.")
    return False


def _note_faults(reading: Reading, choices: Choices) -> None:
    run, trials = reading.run, reading.trials
    failed = Counter(trial.fault or "no score" for trial in trials if trial.failed)
    kept = Counter(trial.fault for trial in trials if trial.fault and not trial.failed)
    fates = "without a valid score, and so missing", "with a fault, counted as in the log's own score"
    for faults, fate in zip((failed, kept), fates, strict=True):
        if causes := ", ".join(f"{fault}: {n:,}" for fault, n in sorted(faults.items())[:5]):
            share = f"{counted(faults.total(), 'trial')} of {len(trials):,}"
            choices.note(f"{run.path} has {share} {fate} ({causes}).")
