"""The audit's table of models, and the choice between paired accuracy and ability for ranking them."""

import numpy as np
import pandas as pd

from irtbench.responses import Responses, row_counts
from irtbench.screening.removal import accuracy_without


def leaderboard(
    responses: Responses, abilities: pd.DataFrame, standings: pd.DataFrame, suspects: pd.Index
) -> pd.DataFrame:
    """By linked group and ability: the columns of `Scale.models`, and those that rest on accuracy."""
    table = abilities.drop(columns="n_items").reindex(responses.models).fillna({"range": "", "fit": ""})
    without = accuracy_without(responses, suspects)
    rank_without = without.round(9).groupby(standings["group"]).rank(ascending=False, method="min")
    table = table.assign(
        accuracy=responses.accuracy(),
        answered=row_counts(responses.values >= 0),
        linked_group=standings["group"],
        accuracy_rank=standings["rank"],
        accuracy_rank_low=standings["rank_low"],
        accuracy_rank_high=standings["rank_high"],
        accuracy_without_suspects=without,
        rank_without_suspects=rank_without.astype("Int64"),
    )
    return table.sort_values(["linked_group", "rank"], kind="stable")


def share_most_items(responses: Responses, linked: pd.Series) -> bool:
    """Whether the typical model answered over half of its group's items, so that pairs share many."""
    answered = responses.values >= 0
    parts = (answered[rows] for rows in linked.groupby(linked).indices.values())
    return bool(
        np.median(np.concatenate([row_counts(part) / part.any(axis=0).sum() for part in parts])) > 0.5
    )


def chosen_standings(models: pd.DataFrame, *, paired: bool) -> pd.DataFrame:
    """`rank`, `low`, `high` and `could_be_first`, best first within each linked group."""
    prefix = "accuracy_" if paired else ""
    table = models[[f"{prefix}rank", f"{prefix}rank_low", f"{prefix}rank_high"]]
    table = table.set_axis(["rank", "low", "high"], axis=1)
    could_lead = table["low"] == 1
    if not paired:
        # The error of a model below the range is wide, but only downwards.
        could_lead &= (table["rank"] == 1) | (models["range"] != "below")
    table = table.assign(could_be_first=could_lead.fillna(False).astype(bool), group=models["linked_group"])
    return table.sort_values(["group", "rank"], kind="stable").drop(columns="group")


def largest_group(responses: Responses, linked: pd.Series) -> Responses:
    if linked.nunique() < 2:
        return responses
    return responses.select(models=linked.index[linked.eq(linked.mode()[0]).fillna(False)])
