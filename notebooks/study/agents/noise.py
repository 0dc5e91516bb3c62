"""How much of a leaderboard's order its items can show, and what repeated trials are worth."""

import numpy as np
import pandas as pd

from irtbench import Bank, Responses, calibrate, compare
from irtbench.ability.scoring import estimate_abilities
from irtbench.comparison.intervals import holm
from irtbench.comparison.noise import noise_split
from irtbench.comparison.ranks import standings
from study.intervals import bootstrap_means, bootstrap_statistics, group_folds


def neighbour_counts(responses: Responses) -> pd.Series:
    """Counts for one leaderboard, ordered by accuracy. A pair differs at p <= 0.05, with no correction.

    `places_apart` is the median number of places down to the first entry that differs.
    """
    order = responses.accuracy().round(9).sort_values(ascending=False, kind="stable").index
    place = pd.Series(np.arange(len(order)), order)
    pairs = compare(responses)
    first = pairs["model_a"].map(place)
    second = pairs["model_b"].map(place)
    pairs = pairs.assign(upper=np.minimum(first, second), distance=(first - second).abs())
    adjacent = pairs[pairs["distance"] == 1]
    differing = pairs[pairs["p"] <= 0.05]
    return pd.Series(
        {
            "entries": len(order),
            "neighbours": len(adjacent),
            "differing": (adjacent["p"] <= 0.05).sum(),
            "differing_holm": (holm(adjacent["p"].to_numpy()) <= 0.05).sum(),
            "places_apart": differing.groupby("upper")["distance"].min().median(),
            "could_be_first": standings(responses)["could_be_first"].sum(),
            "median_gap": adjacent["difference"].abs().median(),
            "detectable": adjacent["detectable"].median(),
            "rerun_share": _rerun_share(responses, adjacent),
        }
    )


def _rerun_share(responses: Responses, pairs: pd.DataFrame) -> float:
    """The reruns' share of the variance of the median pair's difference."""
    if responses.trials is None:
        return np.nan
    splits = [
        noise_split(responses.select(models=[a, b]), baseline=b)
        for a, b in zip(pairs["model_a"], pairs["model_b"], strict=True)
    ]
    return pd.concat(splits)["rerun_share"].median()


def half_test(
    responses: Responses, lineages: pd.Series, *, n_folds: int, n_splits: int, n_draws: int, seed: int = 0
) -> pd.DataFrame:
    """The SD of z, the gap between abilities from two random halves of the items over its standard error.

    It is 1 if the errors are right. Each model is scored by a 1PL bank fitted to other lineages. The rows
    are three ways to weigh a cell: by the `dispersion`, as all its `trials`, or as `one` answer.
    """
    rng = np.random.default_rng(seed)
    folds = group_folds(lineages.loc[responses.models], n_folds, seed=seed)
    squares = []
    for fold in range(n_folds):
        bank = calibrate(responses.select(models=folds.index[folds != fold]), "1pl")
        tested = responses.select(models=folds.index[folds == fold])
        for _ in range(n_splits):
            halves = np.array_split(rng.permutation(bank.items.index), 2)
            first, second = (_ability_and_variances(tested, bank.select(half)) for half in halves)
            gaps = first.pop("theta") - second.pop("theta")
            squares.append((first + second).rdiv(gaps**2, axis=0))
    by_model = pd.concat(squares).groupby(level="model").mean()
    return np.sqrt(bootstrap_means(by_model, lineages, n_draws=n_draws)).rename_axis("weights")


def _ability_and_variances(responses: Responses, bank: Bank) -> pd.DataFrame:
    part = responses.select(items=bank.items.index)
    scores = estimate_abilities(part, bank)
    information = bank.information(scores["theta"])
    return pd.DataFrame(
        {
            "theta": scores["theta"],
            "dispersion": scores["se"] ** 2,
            "trials": 1 / (information * part.trials).sum(axis=1),
            "one": 1 / information.sum(axis=1),
        }
    )


def noise_summary(responses: Responses, lineages: pd.Series, *, n_draws: int) -> pd.DataFrame:
    """The median model's split of noise, and its error after either way of doubling the cost."""
    split = noise_split(responses).drop(columns="upper_bound")
    trials = split.pop("trials")
    split = split.assign(
        se_double_items=split["se"] / 2**0.5,
        se_double_trials=np.sqrt(split["se"] ** 2 - split["se_reruns"] ** 2 / 2),
        trials=trials,
    )
    medians = bootstrap_statistics(lambda table: table.median().to_dict(), split, lineages, n_draws=n_draws)
    return medians.rename_axis("statistic")
