"""Items that vision models solve without the image, and how well a ranking survives the removal of items."""

import numpy as np
import pandas as pd
from scipy import stats

from irtbench import blind_items
from irtbench.responses import Responses
from irtbench.screening.reading_list import accuracy_without
from study.intervals import bootstrap_statistics, mean_of_replicates, shares

_RANDOM_REMOVALS = 10


def blind_shares(withheld: Responses, control: Responses) -> pd.DataFrame:
    """Shares of items, from runs without the image and with no information at all. Items are the sample.

    `blind` items are solved above chance without the image, and `lucky` ones with no question either, as
    when models share a liking for the key's letter. `excess` is the difference. The cruder counts are of the
    items that at least `half` of the models solve without the image, and that `any` does.
    """
    items = blind_items(withheld, control=control)
    marks = {
        "blind": items["blind"],
        "lucky": items["lucky"] > 0,
        "half": items["accuracy"] >= 0.5,
        "any": items["accuracy"] > 0,
        "any_by_luck": control.item_accuracy() > 0,
    }
    excess = mean_of_replicates({"excess": one} for one in items["blind"] - items["lucky"])
    return pd.concat([shares(marks, ["statistic"]), excess]).rename_axis("statistic")


def ranks_moved(responses: Responses, removed: pd.Index) -> dict[str, float]:
    """How many `models` change rank when the items are removed, by how much at most, and if the best does."""
    before, after = (
        scores.round(9).rank(ascending=False, method="min")
        for scores in (responses.accuracy(), accuracy_without(responses, removed))
    )
    return {
        "models": len(before),
        "moved": (before != after).sum(),
        "largest_move": (before - after).abs().max(),
        "same_leader": float(after[before.idxmin()] == 1),
    }


def ranking_after(
    responses: Responses, removed: pd.Index, lineages: pd.Series, *, n_draws: int
) -> pd.DataFrame:
    """Kendall's `tau` with the whole benchmark, its mean for `random` removals, and their difference, `gain`.

    `points` is the mean change in accuracy. Lineages are resampled.
    """
    at_random = accuracy_without_random(responses, len(removed), n_draws=_RANDOM_REMOVALS, seed=0)
    scores = at_random.assign(whole=responses.accuracy(), rest=accuracy_without(responses, removed))

    def statistics(table: pd.DataFrame) -> dict[str, float]:
        table = table.reset_index(drop=True)
        tau = rank_agreement(table["whole"], table["rest"])
        control = sum(rank_agreement(table["whole"], table[draw]) for draw in at_random) / _RANDOM_REMOVALS
        points = 100 * (table["rest"] - table["whole"]).mean()
        return {"tau": tau, "random": control, "gain": tau - control, "points": points}

    return bootstrap_statistics(statistics, scores, lineages, n_draws=n_draws).rename_axis("statistic")


def accuracy_without_random(responses: Responses, n_removed: int, *, n_draws: int, seed: int) -> pd.DataFrame:
    """The control for any removal: accuracy without as many random items, one column for each draw."""
    positions = np.tile(np.arange(len(responses.items)), (n_draws, 1))
    shuffled = np.random.default_rng(seed).permuted(positions, axis=1)
    draws = [accuracy_without(responses, responses.items[order < n_removed]) for order in shuffled]
    return pd.concat(draws, axis=1, ignore_index=True)


def rank_agreement(before: pd.Series, after: pd.Series) -> float:
    """Kendall's tau-b, over the models that have both scores. NaN if either has one value only."""
    # Rounded so that equal scores tie, whatever the order of their sums.
    both = np.column_stack([before, after.reindex(before.index)]).round(9)
    both = both[~np.isnan(both).any(axis=1)]
    return float(stats.kendalltau(*both.T).statistic) if len(both) > 1 else float("nan")
