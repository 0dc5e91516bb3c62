"""Whether groups agree on the order of subtasks: rank correlations among the fits of `drift.fit_cells`."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from irtbench.invariance.drift import CellFits
from irtbench.resampling import percentile_interval

PARAMETERS = {"difficulty": "b", "discrimination": "a"}
MEAN = "mean"


def summarise(observed: CellFits, bootstrap: CellFits, null: CellFits) -> pd.DataFrame:
    """Each statistic's `estimate`, `low`, `high`; the `null` mean, `null_low`, `null_high`; and `p`.

    `p` is one-sided: for a correlation as low, or a dissociation as high, as the one observed.
    `converged` is the share of all the replicate fits that did.
    """
    table = against_null(agreement(observed).iloc[0], agreement(bootstrap), agreement(null))
    return table.assign(converged=np.concatenate([bootstrap.converged, null.converged]).mean())


def against_null(estimate: pd.Series, draws: pd.DataFrame, null_draws: pd.DataFrame) -> pd.DataFrame:
    """The columns of `summarise` but `converged`, from columns of `agreement` or means of them."""
    is_gap = estimate.index.get_level_values("statistic") == "dissociation"
    limit = np.where(is_gap, 2, 1)
    # Resampling adds noise, which lowers every correlation, so the draws are centred on the estimate.
    centred = draws - draws.median(skipna=False) + estimate
    low, high = percentile_interval(centred.to_numpy()).clip(-limit, limit)
    null_low, null_high = percentile_interval(null_draws.to_numpy())
    extreme = ((null_draws - estimate) * np.where(is_gap, 1, -1) >= 0).sum()
    return pd.DataFrame(
        {
            "estimate": estimate,
            "low": low,
            "high": high,
            "null": null_draws.mean(),
            "null_low": null_low,
            "null_high": null_high,
            "p": (extreme + 1) / (len(null_draws) + 1),
        }
    )


def agreement(fits: CellFits) -> pd.DataFrame:
    """One row per draw, and one column per (grouping, first, second, statistic).

    Statistics are the two Spearman correlations, and dissociation: difficulty's minus discrimination's.
    Where `second` is "mean", the pairs of `first` are averaged; where both are, all pairs.
    """
    columns = {}
    for grouping in fits.cells.names:
        matrices = {}
        for parameter in PARAMETERS:
            groups, ranks = group_ranks(fits, grouping, parameter)
            centred = ranks - ranks.mean(axis=2, keepdims=True)
            unit = centred / np.linalg.norm(centred, axis=2, keepdims=True)
            matrices[parameter] = unit @ unit.mT
        if len(groups) < 2:
            continue
        matrices["dissociation"] = matrices["difficulty"] - matrices["discrimination"]
        pairs = list(combinations(range(len(groups)), 2))
        sets = {(groups[i], groups[j]): [(i, j)] for i, j in pairs}
        sets |= {(group, MEAN): [pair for pair in pairs if k in pair] for k, group in enumerate(groups)}
        for key, members in (sets | {(MEAN, MEAN): pairs}).items():
            for statistic, matrix in matrices.items():
                mean = np.mean([matrix[:, i, j] for i, j in members], axis=0)
                # Rank correlations tie exactly, and a p-value must not depend on their last bit.
                columns[grouping, *key, statistic] = mean.round(9)
    return pd.DataFrame(columns).rename_axis(columns=["grouping", "first", "second", "statistic"])


def group_ranks(fits: CellFits, grouping: str, parameter: str) -> tuple[pd.Index, np.ndarray]:
    """The groups, and each subtask's rank (draws, groups, subtasks) after averaging a group's cells.

    Rank 1 is the hardest or the most discriminating.
    """
    labels = fits.cells.get_level_values(grouping)
    groups = labels.unique()
    values = getattr(fits, PARAMETERS[parameter])
    means = np.stack([values[:, labels == group].mean(axis=1) for group in groups], axis=1)
    # Rounded so that slopes at their lower bound tie, wherever the optimiser left them.
    return groups, rankdata(-means.round(4), axis=2)
