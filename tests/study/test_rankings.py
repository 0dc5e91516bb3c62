"""The statistics of notebook 02, where the answer is known."""

import numpy as np
import pandas as pd
import pytest

from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.calibration import rankings
from study.calibration.banks import order_agreement


def alone(scores):
    return scores.index.to_series()


@pytest.mark.parametrize(("se", "beyond"), [(0.1, 1.0), (100.0, 0.0)])
def test_two_swapped_models_move_and_exceed_only_a_small_error(se, beyond):
    scores = pd.DataFrame({"theta": np.arange(100.0), "se": se, "accuracy": np.arange(100) / 100})
    scores.loc[[10, 60], "theta"] = [60.0, 10.0]
    found = rankings.rank_agreement(scores, alone(scores), n_draws=5)["estimate"]
    assert (found["moved"], found["moved_beyond_error"]) == (0.02, beyond)


def reversed_at_the_top():
    return pd.DataFrame({"theta": np.r_[:200, 299:199:-1], "accuracy": np.arange(300) / 300})


def test_leaders_are_judged_apart_from_the_rest():
    scores = reversed_at_the_top()
    found = rankings.leaders(scores, alone(scores), 300, n_draws=5)["estimate"]
    assert found.tolist() == pytest.approx([-1, 0.75, 49.5], abs=1e-3)


def test_an_outside_score_sides_with_the_measure_that_it_follows():
    scores = reversed_at_the_top()
    found = rankings.leaders_outside(scores, scores["accuracy"][::-1], alone(scores), n_draws=5)["estimate"]
    assert found.tolist() == pytest.approx([-1, 1, -2, 49.5 / 300] * 2)


def test_the_widest_tie_has_equal_accuracy_and_the_abler_model_first():
    scores = pd.DataFrame({"theta": [0, 9, 1, 2, 3], "accuracy": [0.5, 0.6, 0.5, 0.4, 0.5]}, list("abcde"))
    assert rankings.widest_tie(scores).index.tolist() == ["e", "a"]


def test_tied_pairs_leave_out_models_that_scored_nothing():
    scores = pd.DataFrame({"theta": [0, 0.1, 1, -3, -6], "se": 0.1, "accuracy": [0.5, 0.5, 0.5, 0, 0]})
    found = rankings.equal_accuracy_pairs(scores, pd.Series("one", scores.index), n_draws=5)
    assert found["estimate"].item() == pytest.approx(2 / 3)


def test_split_half_rises_with_test_length():
    theta = random_abilities(400)
    short, long = (simulate_responses(random_bank(n), theta) for n in (30, 200))
    found = [rankings.split_half(r, alone(theta), n_draws=5, n_splits=2)["estimate"] for r in (short, long)]
    assert found[0]["half_accuracy"] < 0.8 < 0.9 < found[1]["half_accuracy"]


def test_the_order_of_difficulty_agrees_only_between_answers_to_one_bank():
    bank, other = random_bank(80), random_bank(80, seed=1)
    reference, alike, unlike = (
        simulate_responses(truth, random_abilities(500, seed=seed), seed=seed)
        for seed, truth in enumerate((bank, bank, other))
    )
    found = order_agreement(reference, {"alike": alike, "unlike": unlike}, n_draws=50)
    assert found.loc[("alike", "difficulty"), "low"] > 0.8
    assert found.loc[("unlike", "difficulty"), "low"] < 0 < found.loc[("unlike", "difficulty"), "high"]
