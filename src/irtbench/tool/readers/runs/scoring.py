"""One run's scores under one metric, checked against the log's own total."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irtbench.errors import InputError, counted, name_some
from irtbench.tool.readers.cells import number, shown
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import agrees, as_shares
from irtbench.tool.readers.runs.run import Run, Total, Trial

# For these, lm-eval logs the key and the prediction, which can look like a list of two checks.
_PAIRS = ("f1", "mcc", "brier_score")


@dataclass(slots=True)
class Try:
    """A trial, with its score under the metric that is read: NaN if it failed."""

    item: str
    score: float
    trial: Trial

    @property
    def failed(self) -> bool:
        return math.isnan(self.score)


@dataclass
class Reading:
    """A run's tries, with scores from 0 to 1. `total.score` is None unless it is of just these scores."""

    run: Run
    tries: list[Try]
    total: Total

    @property
    def items(self) -> set[str]:
        return {one.item for one in self.tries}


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


def read_scores(run: Run, metric: str, filter: str, choices: Choices) -> Reading:
    def describe(k: int) -> str:
        trial = tries[k].trial
        others = name_some(sorted(set(trial.scores) - {metric}), 8) or "none"
        value = "a list of values" if isinstance(given := trial.scores[metric], list) else shown(given)
        return f"{run.place(trial)}, item {trial.item}: metric {metric!r} (others: {others}) is {value}"

    tries, total = _tries(run, metric, filter, choices), replace(run.totals.get((metric, filter), Total()))
    for k, one in enumerate(tries):
        if math.isinf(one.score):
            raise InputError(f"{describe(k)}, which is not a score.")
    # A list of checks counts for as many as it holds, as in IFEval's own total.
    logged = {one.item: one.trial.scores.get(metric) for one in tries}
    lengths = {item: len(one) or 1 for item, one in logged.items() if isinstance(one, list)}
    total.weights = lengths or total.weights
    is_own = _check_total(Reading(run, tries, total), metric, choices)
    _note_faults(run, tries, choices)
    if not choices.all_epochs:
        is_own &= all(one.trial.epoch == 1 for one in tries)
        tries = [one for one in tries if one.trial.epoch == (choices.epoch or 1)]
    elif total.reducer and choices.epoch != "mean":
        choices.note(f"Epochs are reduced by the log's own rule, {total.reducer} (see --epoch mean).")
        scored = [one for one in tries if one.item in total.reduced and not one.failed]
        reduced = {one.item: replace(one, score=total.reduced[one.item]) for one in scored}
        tries = [*reduced.values(), *(one for one in tries if one.failed or one.item not in reduced)]
    else:
        is_own &= not total.reducer
    if not is_own or choices.threshold is not None or choices.scale not in (None, (0, 1)):
        total.score = total.stderr = None
    shares = as_shares(np.array([one.score for one in tries]), choices, describe, graded=True)
    if choices.scale is None and ((shares > 0) & (shares < 1)).any():
        choices.note(f"Metric {metric!r} gives partial credit, which was kept (see --threshold).")
    for one, share in zip(tries, shares.tolist(), strict=True):
        one.score = share
    return Reading(run, tries, total)


def _tries(run: Run, metric: str, filter: str, choices: Choices) -> list[Try]:
    trials = [trial for trial in run.trials if trial.filter == filter]
    tries = [Try(trial.item, as_number(trial.scores.get(metric), metric), trial) for trial in trials]
    first: dict[tuple[str, int], Try] = {}
    for one in [] if choices.all_trials else tries:
        if str(before := first.setdefault((one.item, one.trial.epoch), one).score) != str(one.score):
            raise InputError(
                f"{run.place(one.trial)}: conflicting duplicates. Item {one.item!r} has {one.score:g} here, "
                f"and {before:g} earlier. If they are repeated trials, give --epoch all."
            )
    return list(first.values()) or tries


def _own_score(tries: list[Try], total: Total) -> float:
    """The score by the rules that the log declares."""
    epochs = defaultdict(list)
    for one in tries:
        epochs[one.item].append(one.score)
    scores = {item: total.reduced.get(item, mean(own)) for item, own in epochs.items()}
    given = {item: score for item, score in scores.items() if not math.isnan(score)}
    return np.average([*given.values()], weights=item_weights([*given], total)) if given else math.nan


def _check_total(reading: Reading, metric: str, choices: Choices) -> bool:
    """Whether the scores give the log's own total. An unexplained difference is refused."""
    run, tries, total = reading.run, reading.tries, reading.total
    if total.score is None or math.isnan(ours := _own_score(tries, total)):
        return False
    both = f"{run.path} gives {metric!r} as {total.score:.6g}, and its items give {ours:.6g}"
    scores = np.array([one.score for one in tries])
    if run.unfinished or len(reading.items) < (run.planned or 0):
        choices.note(f"{both}. They are only a part of the run.")
    elif agrees(ours, total.score):
        return True
    elif agrees(ours, total.score / 100):
        total.score, total.stderr = total.score / 100, total.stderr and total.stderr / 100
        return True
    elif total.weights and agrees(_own_score(tries, replace(total, weights={})), total.score):
        total.weights = {}  # Here a list of checks counts once, however long it is.
        return True
    elif agrees(mean(scores), total.score) and not (total.reducer or total.weights or total.subtasks):
        choices.note(f"{both}. Here each item counts once, however many of its trials have a score.")
    elif np.isnan(scores).any() and agrees(np.nan_to_num(scores).mean(), total.score):
        for one in tries:  # The total shows that this tool counts a failed trial as wrong.
            if one.failed:
                one.score, one.trial = 0, one.trial._replace(fault=one.trial.fault or "no score")
        return True
    elif total.aggregate and metric in (choices.metric, choices.prefer.get("metric")):
        choices.caution(f"{both}. It uses the rule {total.aggregate!r}, and their mean was read.")
    elif total.aggregate:
        raise InputError(f"{both}. It uses the rule {total.aggregate!r}. For a mean, add --metric {metric}.")
    else:
        raise InputError(f"{both}. Give the unedited log, or if its items are right, a table of them.")
    return False


def _note_faults(run: Run, tries: list[Try], choices: Choices) -> None:
    failed = Counter(one.trial.fault or "no score" for one in tries if one.failed)
    kept = Counter(one.trial.fault for one in tries if one.trial.fault and not one.failed)
    fates = "without a valid score, and so missing", "with a fault, counted as in the log's own score"
    for faults, fate in zip((failed, kept), fates, strict=True):
        if causes := ", ".join(f"{fault}: {n:,}" for fault, n in sorted(faults.items())[:5]):
            share = f"{counted(faults.total(), 'trial')} of {len(tries):,}"
            choices.note(f"{run.path} has {share} {fate} ({causes}).")
