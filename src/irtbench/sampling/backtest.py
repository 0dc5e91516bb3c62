"""Would a short test have worked? Fit on a team's earlier or weaker models, and test the rest."""

import warnings

import numpy as np
import pandas as pd

from irtbench.ability import adaptive
from irtbench.calibration.calibrate import calibrate
from irtbench.errors import InputError, IrtbenchWarning, checked_count, counted, name_some, warn
from irtbench.resampling import sample_and_resamples, weighted_means
from irtbench.responses import Responses, require_responses
from irtbench.sampling.predictor import with_predictor
from irtbench.sampling.replay import replay_models
from irtbench.sampling.sampled_test import AccuracyTest

ACCURACY_TEST = "accuracy test"
_TESTED_SHARE = 0.3
_FEWEST_MODELS = 4
_RESAMPLES = 1000


def backtest(
    responses: Responses,
    n_items: int = 100,
    *,
    dates: pd.Series | None = None,
    lineages: pd.Series | None = None,
    runs: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Short tests of the latest 30% of the models, or without `dates` the strongest, on a bank of the rest.

    There is a row per `method`: the accuracy test, the mean of random items, and the prediction from the
    bank's curves that ATLAS's test gives, which has no interval. `error` and `bias` are the mean absolute and
    signed distances from the full run, and `coverage` and `width` are of the 95% interval; all are shares.
    `items_saved` is how many more random items would give the same mean squared error. Columns that end in
    `_low` and `_high` are 95% limits, from resampling the tested models, or their `lineages`.

    Args:
        dates, lineages: indexed by model.
        runs: about how many tests each random method runs, shared among the tested models.
    """
    require_responses(responses)
    size = len(responses.items)
    if checked_count(n_items, "The number of items", least=1) >= size:
        raise InputError(f"The data has {counted(size, 'item')}: a short test needs fewer than that.")
    earlier, later = backtest_split(responses, dates)
    groups = later.to_series() if lineages is None else lineages.reindex(later)
    if groups.isna().any():
        raise InputError(f"Give every model a lineage. These have none: {name_some(later[groups.isna()])}.")
    training = responses.select(models=earlier)
    tested = responses.select(models=later)
    # A poor bank is what is on trial.
    with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):
        bank = with_predictor(calibrate(training), training)
    each = -(-checked_count(runs, "runs", least=1) // len(later))
    results = {}
    for method, source in ((ACCURACY_TEST, bank), ("random items", responses.items)):
        test = AccuracyTest(source, margin=None, max_items=n_items, weights=tested.weights)
        results[method] = replay_models(test, tested, runs=each, seed=seed)
    if tested.is_binary:
        published = adaptive.replay(tested, bank, preset="atlas", se=None, max_items=n_items, seed=seed)
        results["bank prediction"] = published.scores.reset_index().assign(low=np.nan, high=np.nan)
    resamples = sample_and_resamples(groups, _RESAMPLES, seed=0)
    rows = {method: _summary(runs, tested, resamples) for method, runs in results.items()}
    return pd.DataFrame(rows).T.rename_axis("method").reset_index()


def backtest_split(responses: Responses, dates: pd.Series | None = None) -> tuple[pd.Index, pd.Index]:
    """The models that fit the bank, and those that are tested. Ties stay on one side."""
    order = responses.accuracy().dropna()
    if dates is not None:
        order = pd.to_datetime(dates.reindex(order.index))
        if order.isna().any():
            raise InputError(
                f"Give every model a date. These have none: {name_some(order.index[order.isna()])}."
            )
    is_later = order.rank(method="max", pct=True) > 1 - _TESTED_SHARE
    complete = pd.Series(~np.isnan(responses.values).any(axis=1), responses.models)[order.index]
    earlier = order.index[~is_later]
    later = order.index[is_later & complete]
    if len(order) < _FEWEST_MODELS or len(earlier) < 2 or later.empty:
        raise InputError(
            f"A backtest needs {_FEWEST_MODELS} models: at least 2 earlier or weaker ones, and a later or "
            f"stronger one that answered every item. There are {len(earlier):,} and {len(later):,}."
        )
    if (partial := is_later & ~complete).any():
        warn(f"Not tested, for lacking a full run to compare with: {name_some(order.index[partial])}.", 4)
    return earlier, later


def _summary(runs: pd.DataFrame, tested: Responses, resamples: np.ndarray) -> pd.Series:
    """One method's statistics and their limits. n random items have the squared error S^2 (1 / n - 1 / N)."""
    actual = runs["model"].map(tested.accuracy()).astype(float)
    error = runs["accuracy"] - actual
    covered = actual.between(runs["low"] - 1e-9, runs["high"] + 1e-9)
    outcomes = {
        "items": runs["n_items"],
        "error": error.abs(),
        "bias": error,
        "coverage": covered.astype(float).where(runs["low"].notna()),
        "width": runs["high"] - runs["low"],
        "square": error**2,
    }
    by_model = pd.DataFrame(outcomes).groupby(runs["model"]).mean().reindex(tested.models)
    means = weighted_means(by_model.assign(spread=tested.values.var(axis=1, ddof=1, dtype=float)), resamples)
    square, spread = means.pop("square"), means.pop("spread")
    means["items_saved"] = spread / (square + spread / len(tested.items)) - means["items"]
    limits = means.iloc[1:].drop(columns="items").quantile([0.025, 0.975]).set_axis(["low", "high"]).unstack()
    return pd.concat([means.iloc[0], limits.set_axis(limits.index.map("_".join))])
