import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irtbench import InputError, Responses
from irtbench.ability.scorecard import rank_ranges
from irtbench.ability.scoring import METHODS, estimate_abilities
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

BANK = random_bank(200)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_planted_abilities(method):
    theta = random_abilities(3000)
    scores = estimate_abilities(simulate_responses(BANK, theta, missing=0.2), BANK, method=method)
    assert ((scores["theta"] - theta).abs() < 1.96 * scores["se"]).mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("method", METHODS)
def test_all_right_and_all_wrong_are_finite_and_flagged(method):
    values = np.array([[0.0], [1.0], [np.nan]]).repeat(len(BANK), axis=1)
    scores = estimate_abilities(Responses(values, "abc", BANK.items.index), BANK, method=method)
    assert np.isfinite(scores.loc[["a", "b"], ["theta", "se"]]).all(axis=None)
    assert scores["range"].tolist() == ["below", "above", ""]
    assert np.isnan(scores.loc["c", "theta"])


@given(st.lists(st.booleans(), min_size=12, max_size=12), st.integers(0, 11))
def test_one_more_right_answer_never_lowers_the_posterior_mean(answers, position):
    bank = random_bank(12)
    values = np.array([answers, answers], dtype=float)
    values[:, position] = [0, 1]
    theta = estimate_abilities(Responses(values, "ab", bank.items.index), bank, method="eap")["theta"]
    assert theta["b"] > theta["a"]


def test_a_missing_answer_is_the_same_as_an_item_not_asked():
    frame = simulate_responses(BANK, random_abilities(5)).to_frame()
    blanked = frame.copy()
    blanked.iloc[:, 50:] = np.nan
    without, blank = (
        estimate_abilities(Responses.from_frame(part), BANK) for part in (frame.iloc[:, :50], blanked)
    )
    pd.testing.assert_frame_equal(without, blank, atol=2e-3)


def test_foreign_ids_are_refused_with_examples_of_both():
    with pytest.raises(InputError, match=r"'x'.*'q1'"):
        estimate_abilities(Responses([[1]], "m", "x"), BANK)


def test_rank_ranges_separate_only_models_that_differ_significantly():
    abilities = pd.DataFrame({"theta": [2.0, 0.1, 0.0, np.nan], "se": 0.1}, index=list("abcd"))
    ranks = rank_ranges(abilities)
    assert ranks.head(3).to_numpy().tolist() == [[1, 1, 1], [2, 2, 3], [3, 2, 3]]
    assert ranks.loc["d"].isna().all()
