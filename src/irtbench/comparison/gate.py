"""A release gate: is a candidate shown to be no more than a margin worse than the baseline?

This is the rule, on full runs. `sampling/gate.py` reaches its verdict from a sample.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.comparison.compare import COLUMNS, check_comparison
from irtbench.comparison.pairs import Comparison, changed_questions, short_tests
from irtbench.responses import Responses


def gate_verdict(low: ArrayLike, high: ArrayLike, margin: float) -> np.ndarray:
    """`pass` if the interval lies above -`margin`, `fail` if it lies below, and otherwise `undecided`."""
    return np.select([np.greater(low, -margin), np.less(high, -margin)], ["pass", "fail"], "undecided")


def release_gate(
    responses: Responses,
    baseline: str,
    margin: float,
    *,
    shared_only: bool = False,
    cluster: bool = False,
    level: float = 0.95,
) -> pd.DataFrame:
    """A test of non-inferiority at (1 - level) / 2 for every other model, even one that has no scores.

    The gate passes only what it has shown. The lower limit takes every unknown score to go against the
    candidate, and the upper limit for it. With clusters, both allow for a rare one that fails as a whole.
    A run that is `incomplete` or a short test, on either side, leaves it undecided.

    Args:
        margin: the largest drop that may pass, as a share: 0.02 is two points.
        shared_only: leave out the items and trials of which one run has no record. Otherwise they count as
            unknown, since a crash often leaves no record. So do failed trials and changed questions, always.

    Returns:
        By candidate: `low` and `high`, the limits of its gain in the metric's better direction; `verdict`,
        which is "pass", "fail" or "undecided"; `passed`; and the items with an unknown score that are
        `missing` from its run, and `missing_in_baseline`.
    """
    row = check_comparison(responses, baseline, level)
    changed = changed_questions(responses)
    values = np.where(changed, np.nan, responses.values)
    # The trials with an unknown score: failed, on another question, short of the plan, or with no record.
    failed = changed + (0 if responses.failed is None else responses.failed)
    recorded = ~np.isnan(values) | (failed > 0)
    counted = recorded & recorded[row] if shared_only else recorded | recorded[row]
    counted[row] = counted.any(axis=0)
    if responses.trials is not None and not shared_only:
        failed = failed + _unrecorded_trials(responses.trials + failed) * recorded
    failed = np.where(recorded, failed, 1) * counted
    unknown = responses.replace(values=np.where(counted, values, np.nan), failed=failed, protocol={})

    limits = np.empty((2, len(responses.models)))
    with np.errstate(all="ignore"):
        for pairs in Comparison(unknown, cluster=cluster).blocks(row):
            worst, best = pairs.extremes()
            limits[0, pairs.a.rows] = worst.limits(level, collapse=True)[0, :, 0]
            limits[1, pairs.a.rows] = best.limits(level, collapse=True)[1, :, 0]
    low, high = limits if responses.higher_is_better else -limits[::-1]
    found = {
        "low": low,
        "high": high,
        "missing": (failed > 0).sum(axis=1),
        "missing_in_baseline": (counted & (failed[row] > 0)).sum(axis=1),
    }
    table = pd.DataFrame(found, responses.models)
    absent = [model for model in sorted(responses.incomplete) if model not in responses.models]
    table = table.reindex(responses.models.append(pd.Index(absent, dtype=object))).drop(str(baseline))
    # With no score in common, even the widest margin shows nothing.
    compared = responses.models[(~np.isnan(values + values[row])).any(axis=1)]
    unusable = [*responses.incomplete, *short_tests(responses)]
    judged = table.index.isin(compared.difference(unusable)) & (str(baseline) not in unusable)
    table.loc[~judged, ["low", "high"]] = np.nan
    verdict = gate_verdict(table["low"], table["high"], margin)
    return table.assign(verdict=verdict, passed=verdict == "pass").rename_axis("model")


def with_verdicts(pairs: pd.DataFrame | None, gate: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    """The table of `compare` with the gate's columns, and a row even for a candidate that it left out."""
    pairs = pd.DataFrame(columns=COLUMNS) if pairs is None else pairs
    table = pairs.astype(dict.fromkeys(["a_only", "b_only", "n_items"], "Int64")).set_index("model_a")
    table = table.reindex(gate.index.rename("model_a")).assign(model_b=baseline, gate_low=gate["low"])
    return table.join(gate[["passed", "verdict"]]).reset_index()


def _unrecorded_trials(recorded: np.ndarray) -> np.ndarray:
    """How far each cell falls short of its run's plan: the most trials that a tenth of its items reached."""
    planned = [np.quantile(row[row > 0], 0.9, method="lower") if row.any() else 0 for row in recorded]
    return (np.array(planned)[:, None] - recorded).clip(min=0)
