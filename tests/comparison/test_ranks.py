import numpy as np
import pandas as pd
import pytest

from irtbench import compare
from irtbench.comparison.ranks import ahead_of, standings


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("kind", ["binary", "repeats", "mixed", "sparse", "weighted", "clustered", "failed"])
def test_ranges_follow_the_tests_of_compare(labelled, kind, gaps):
    rng = np.random.default_rng(0)
    chance = np.linspace(0.2, 0.8, 14)[:, None] * np.ones(90)
    trials = {"binary": 1, "mixed": np.tile([[1], [4]], (7, 1))}.get(kind, 4)
    values = rng.binomial(trials, chance) / trials
    if kind == "sparse":
        values = 0.5 + 0.25 * (np.arange(90) < np.arange(14)[:, None])
    values[rng.random(values.shape) < gaps] = np.nan
    details = {
        "weighted": {"weights": np.repeat([1, 2], [60, 30]), "domains": np.repeat([1, 2], [60, 30])},
        "clustered": {"clusters": np.arange(90) // 10},
        "failed": {"failed": rng.random(values.shape) < 0.05},
    }
    responses = labelled(values, **details.get(kind, {}))
    table = standings(responses)
    for model in responses.models:
        pairs = compare(responses, baseline=model)
        shown = pairs[pairs["p"] <= 0.05 / 13]
        behind = shown.loc[shown["difference"] < 0, "model_a"].tolist()
        assert ahead_of(responses, model).tolist() == behind
        assert table.loc[model, "rank"] == 1 + (pairs["difference"] > 0).sum()
        assert table.loc[model, "rank_low"] == 1 + (shown["difference"] > 0).sum()
        assert table.loc[model, "rank_high"] == 14 - len(behind)
    assert 0 < table["could_be_first"].sum() < 14


@pytest.mark.parametrize("trials", [1, 5])
def test_identical_models_could_all_be_first(labelled, trials):
    rng = np.random.default_rng(1)
    table = standings(labelled(rng.binomial(trials, rng.random(200), (300, 200)) / trials))
    disjoint = table["rank_high"].to_numpy(dtype=int)[:, None] < table["rank_low"].to_numpy(dtype=int)
    assert disjoint.sum() / (300 * 299 / 2) < 0.005
    assert table["could_be_first"].mean() >= 0.95


def test_ranges_hold_the_true_ranks(labelled):
    rng = np.random.default_rng(2)
    table = standings(labelled(rng.random((300, 400)) < np.linspace(0.9, 0.1, 300)[:, None]))
    truth = np.arange(1, 301)
    assert ((table["rank_low"] <= truth) & (truth <= table["rank_high"])).mean() >= 0.95
    assert (table["rank_high"] - table["rank_low"]).median() < 120


def test_groups_that_share_no_item_are_ranked_apart(labelled):
    values = np.full((5, 40), np.nan)
    values[0, :20], values[1, :20], values[2, 20:], values[3, 20:] = 1, 0, 0, 0
    responses = labelled(values)
    table = standings(responses)
    assert table["group"].tolist() == [1, 1, 2, 2, pd.NA]
    assert table["rank_high"].tolist() == [1, 2, 2, 2, pd.NA]
    assert table["could_be_first"].tolist() == [True, False, True, True, False]
    assert ahead_of(responses, "m0").tolist() == ["m1"]
    assert ahead_of(responses, "m4").empty


def test_where_lower_is_better_the_lowest_score_leads(labelled):
    responses = labelled([[0] * 20, [1] * 20], higher_is_better=False)
    assert standings(responses)["rank_high"].tolist() == [1, 2]
    assert ahead_of(responses, "m0").tolist() == ["m1"]
