"""Splits and intervals that several studies share. Both keep related models together.

Tables of results have one row per statistic, and the columns `estimate`, `low` and `high`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from irtbench.errors import InputError
from irtbench.resampling import bootstrap_weights, percentile_interval, t_margin, weighted_means

# Values by name. A name may be a tuple.
Statistics: TypeAlias = Mapping[Any, float] | pd.Series

# Statistics that cannot leave [0, 1], and those that cannot leave [-1, 1].
_SHARES = r"class_c|separation|.*_rejects|.*_any_flag|power_.*|flagged_.*|false_.*|gap_size"
_CORRELATIONS = r"stability|adjusted_rand|replication|recurrence"


def group_folds(groups: pd.Series, n_folds: int, *, seed: int) -> pd.Series:
    """A fold number for each model, with every group in one fold and the folds near equal in size."""
    sizes = groups.value_counts().sort_index()
    if len(sizes) < n_folds:
        raise InputError(f"{n_folds} folds need at least {n_folds} groups, but there are {len(sizes)}.")
    shuffled = sizes.iloc[np.random.default_rng(seed).permutation(len(sizes))]
    load = np.zeros(n_folds)
    fold_of = {}
    for group, size in shuffled.sort_values(ascending=False, kind="stable").items():
        fold_of[group] = int(load.argmin())
        load[fold_of[group]] += size
    return groups.map(fold_of).rename("fold")


def one_per_lineage(lineages: pd.Series | pd.DataFrame) -> pd.Index:
    """A random model of each lineage; or, given a table, of each combination of its columns."""
    return lineages.sort_index().sample(frac=1, random_state=0).drop_duplicates().index.sort_values()


def coin_groups(lineages: pd.Series, seed: int) -> pd.Series:
    """Group 0 or 1 for each model, by one toss of a coin for its whole lineage."""
    codes, names = pd.factorize(lineages, sort=True)
    return pd.Series(np.random.default_rng(seed).integers(2, size=len(names))[codes], lineages.index)


def bootstrap_rows(groups: pd.Series, n_draws: int, *, seed: int) -> Iterator[np.ndarray]:
    """The same resamples as `bootstrap_weights`, each as row positions."""
    positions = np.arange(len(groups))
    return (positions.repeat(weights) for weights in bootstrap_weights(groups, n_draws, seed=seed))


def percentile_table(estimate: Statistics, draws: Iterable[Statistics] | pd.DataFrame) -> pd.DataFrame:
    """Each statistic with the `percentile_interval` of its draws."""
    estimate = pd.Series(estimate, dtype=float)
    draws = draws if isinstance(draws, pd.DataFrame) else pd.DataFrame(map(pd.Series, draws))
    values = draws.reindex(columns=estimate.index).to_numpy(dtype=float)
    low, high = percentile_interval(values) if values.size else (np.nan, np.nan)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high})


def from_resamples(values: pd.DataFrame) -> pd.DataFrame:
    """The `percentile_table` of each column, whose first row is the sample's and the rest its resamples'."""
    return percentile_table(values.iloc[0], values.iloc[1:])


def mean_of_replicates(replicates: Iterable[Statistics]) -> pd.DataFrame:
    """Each statistic's mean over independent replicates, with Student's interval."""
    table = pd.DataFrame(map(pd.Series, replicates))
    mean = table.mean()
    margin = t_margin(table.sem(), table.count())
    return pd.DataFrame({"estimate": mean, "low": mean - margin, "high": mean + margin})


def bootstrap_means(
    values: pd.DataFrame, groups: pd.Series, *, n_draws: int = 1000, seed: int = 0
) -> pd.DataFrame:
    """Each column's mean, with its percentile interval from resampling whole groups."""
    weights = bootstrap_weights(groups.loc[values.index], n_draws, seed=seed).astype(float)
    return percentile_table(values.astype(float).mean(), weighted_means(values, weights))


def bootstrap_statistics(
    statistics: Callable[[pd.DataFrame], Statistics],
    table: pd.DataFrame,
    groups: pd.Series,
    *,
    n_draws: int = 500,
    seed: int = 0,
) -> pd.DataFrame:
    """Named statistics of a table indexed by model, with percentile intervals from resampling groups."""
    resamples = bootstrap_rows(groups.loc[table.index], n_draws, seed=seed)
    return percentile_table(statistics(table), (statistics(table.iloc[rows]) for rows in resamples))


def jackknife(
    statistics: Callable[[pd.Index], Statistics], groups: pd.Series, n_folds: int, *, log_scale: bool = True
) -> pd.DataFrame:
    """Named statistics of the models, with intervals from leaving out each of G folds of groups in turn.

    The variance is (G - 1) / G times the sum of squared deviations of the G statistics from their mean.
    With `log_scale`, a statistic that is always positive gets its interval on that scale. Use this for
    statistics of dependence: a bootstrap would repeat models, and so add to the correlations they measure.
    """
    folds = group_folds(groups, n_folds, seed=0)
    estimate = pd.Series(statistics(groups.index))
    without = pd.DataFrame([statistics(folds.index[folds != fold]) for fold in range(n_folds)])
    positive = (without > 0).all() & (estimate > 0) & log_scale
    without.loc[:, positive] = np.log(without.loc[:, positive])
    margin = t_margin(without.std(ddof=0) * np.sqrt(n_folds - 1), n_folds)
    low = (estimate * np.exp(-margin)).where(positive, estimate - margin)
    high = (estimate * np.exp(margin)).where(positive, estimate + margin)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high})


def shares(marks: dict[Any, pd.Series], names: list[str]) -> pd.DataFrame:
    """The share that is true in each series as `estimate`, and Wilson's 95% interval, `low` to `high`."""
    rows = {
        key: (marked.mean(), *stats.binomtest(int(marked.sum()), len(marked)).proportion_ci(method="wilson"))
        for key, marked in marks.items()
    }
    return pd.DataFrame(rows, index=["estimate", "low", "high"]).T.rename_axis(names)


def flagged_shares(
    shares: Callable[[pd.Index], Statistics],
    lineages: pd.Series,
    n_folds: int,
    *,
    signed: Collection[str] = (),
) -> pd.DataFrame:
    """Named shares of items, from the models of `lineages`, with 95% jackknife intervals.

    A share depends on the test's power, so its interval is for the mean share in studies of this size.
    `shares` repeats the whole test without each fold of lineages in turn. A bootstrap would count a
    repeated lineage as new evidence, and so flag too many items.

    The intervals are symmetric in arcsin(sqrt(share)), on which a share's variance is even.
    `signed` names any correlations r among the figures, which are taken as the shares (1 + r) / 2.
    """

    def angles(models: pd.Index) -> pd.Series:
        values = pd.Series(shares(models), dtype=float)
        return np.arcsin(np.sqrt(values.mask(values.index.isin(signed), (1 + values) / 2).clip(0, 1)))

    table = np.sin(jackknife(angles, lineages, n_folds, log_scale=False).clip(0, np.pi / 2)) ** 2
    is_signed = table.index.isin(signed)
    table.loc[is_signed] = 2 * table.loc[is_signed] - 1
    return table


def summarise_runs(runs: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """By group and statistic: the mean over runs with its 95% t interval, and the `least` and `most`.

    An interval is cut only where the statistic itself ends, which costs no coverage.
    """
    values = runs.set_index(by).astype(float).rename_axis(columns="statistic").stack(future_stack=True)
    grouped = values.groupby(level=values.index.names, sort=False)
    table = grouped.agg(estimate="mean", least="min", most="max", runs="count")
    margin = t_margin(grouped.sem(), table["runs"])
    names = table.index.get_level_values("statistic").str
    floor = np.select([names.fullmatch(_SHARES), names.fullmatch(_CORRELATIONS)], [0, -1], -np.inf)
    ceiling = np.where(np.isfinite(floor), 1, np.inf)
    return table.assign(
        low=np.maximum(table["estimate"] - margin, floor),
        high=np.minimum(table["estimate"] + margin, ceiling),
    )
