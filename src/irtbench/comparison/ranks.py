"""What paired accuracy allows one to say about ranks, for thousands of models at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irtbench.comparison.pairs import Comparison, Pairs
from irtbench.errors import name_some
from irtbench.responses import Responses


def standings(responses: Responses, *, level: float = 0.95) -> pd.DataFrame:
    """Each model's `group`, `rank`, `rank_low`, `rank_high` and `could_be_first`, by paired accuracy.

    Models that no chain of shared items joins are in different groups, numbered from 1, and are ranked
    apart. A model that answered nothing has no group and no rank. `rank` is 1 plus the models that score
    better on the items shared with it; in a complete matrix, that is the rank by accuracy.

    The range leaves out the models shown to be better or worse, by the tests of `compare` with Bonferroni's
    correction over the model's comparisons. So it holds the model's true rank with probability `level` or
    more, and the truly best model `could_be_first` as often. Like `compare`, it follows the responses'
    weights, direction, clusters and failed trials.
    """
    groups = linked_groups(responses)
    ranks = np.full((len(groups), 3), np.nan)
    for members in groups.groupby(groups).indices.values():
        # For each model, how many others are better, are shown to be, are worse, and are shown to be.
        counts = np.zeros((4, len(members)))
        for pairs, order in _orders(responses.select(models=responses.models[members]), None, level):
            counts[:, pairs.a.rows] += order.sum(axis=2)
            if pairs.b is not pairs.a:
                counts[:, pairs.b.rows] += order.sum(axis=1)[[2, 3, 0, 1]]
        better, shown_better, _, shown_worse = counts
        ranks[members] = np.column_stack([1 + better, 1 + shown_better, len(members) - shown_worse])
    table = pd.DataFrame(ranks, index=responses.models, columns=["rank", "rank_low", "rank_high"])
    table = table.astype("Int64").assign(could_be_first=ranks[:, 1] == 1)
    table.insert(0, "group", groups)
    return table


def ahead_of(responses: Responses, model: str, *, level: float = 0.95) -> pd.Index:
    """The models that `model` is shown to lead on shared items: those that set its `rank_high`."""
    groups = linked_groups(responses)
    if pd.isna(groups[model]):
        return responses.models[:0]
    group = responses.select(models=groups.index[groups.eq(groups[model]).fillna(False)])
    behind = [order[1, :, 0] for _, order in _orders(group, group.models.get_loc(model), level)]
    return group.models[np.concatenate(behind)]


def _orders(group: Responses, baseline: int | None, level: float) -> Iterator[tuple[Pairs, np.ndarray]]:
    """Blocks of pairs, and whether a is worse than b, is shown to be, is better, and is shown to be."""
    alpha = (1 - level) / max(len(group.models) - 1, 1)
    for pairs in Comparison(group).blocks(baseline):
        worst, best = pairs.extremes()
        with np.errstate(all="ignore"):
            differs = pairs.rejects(alpha)
            shown_lower, shown_higher = differs & (best.difference < 0), differs & (worst.difference > 0)
            if worst is not pairs:
                shown_lower &= best.rejects(alpha)
                shown_higher &= worst.rejects(alpha)
            lower, higher = [pairs.difference < 0, shown_lower], [pairs.difference > 0, shown_higher]
        yield pairs, np.array(lower + higher if group.higher_is_better else higher + lower)


def linked_groups(responses: Responses) -> pd.Series:
    """A number from 1 for each set of models that chains of shared items join. Missing if no answers."""
    answered = np.packbits(responses.values >= 0, axis=1)
    groups = np.full(len(answered), np.nan)
    waiting = answered.any(axis=1)
    n_groups = 0
    while waiting.any():
        n_groups += 1
        reached = np.arange(len(answered)) == waiting.argmax()
        while reached.any():
            groups[reached] = n_groups
            waiting &= ~reached
            reached = waiting & (answered & np.bitwise_or.reduce(answered[reached])).any(axis=1)
    return pd.Series(groups, index=responses.models, name="group").astype("Int64")


def name_groups(groups: pd.Series, most: int = 5) -> str:
    """A few models of each of the first few groups, for a message."""
    members = groups.dropna().groupby(groups).groups
    named = [f"group {int(number)} has {name_some(models, 3)}" for number, models in members.items()]
    rest = len(named) - most
    return "; ".join(named[:most]) + (f"; and there are {rest:,} more" if rest > 0 else "")
