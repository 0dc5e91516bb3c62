"""Predicting hidden answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss as reference_log_loss
from sklearn.metrics import roc_auc_score

from irtbench.errors import InputError
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.responses import Responses
from study.checks.prediction import hide_cells, log_loss, predict, separate_ability_gain, weighted_auc


def simulated(n_models, n_items, model="3pl", seed=0, **options):
    bank, theta = random_bank(n_items, model, seed=seed), random_abilities(n_models, seed=seed)
    return simulate_responses(bank, theta, seed=seed, **options), bank, theta


def test_hidden_and_seen_cells_are_complementary():
    responses = simulated(100, 50, missing=0.1)[0]
    seen, hidden = hide_cells(responses, seed=1)
    assert not ((seen.values >= 0) & (hidden.values >= 0)).any()
    np.testing.assert_array_equal(np.fmax(seen.values, hidden.values), responses.values)
    assert (hidden.values >= 0).mean() == pytest.approx(0.18, abs=0.02)


def test_log_loss_equals_scikit_learns_whatever_the_order_of_the_table():
    responses, bank, _ = simulated(3, 40, missing=0.3)
    chances = predict(responses, bank)
    answers = responses.to_frame().iloc[0].dropna()
    expected = reference_log_loss(answers, chances.iloc[0][answers.index])
    assert log_loss(responses, chances.iloc[::-1, ::-1]).iloc[0] == pytest.approx(expected)


@given(seed=st.integers(0, 1000))
def test_weighted_auc_equals_scikit_learns_with_ties(seed):
    rng = np.random.default_rng(seed)
    scores, positive, weights = rng.integers(6, size=40), np.arange(40) < 15, rng.integers(4, size=40)
    expected = roc_auc_score(positive, scores, sample_weight=weights)
    assert weighted_auc(scores, positive)(weights) == pytest.approx(expected)


def test_separate_abilities_gain_only_when_the_benchmarks_differ():
    first, _, theta = simulated(400, 40, "1pl")
    bank = random_bank(40, "1pl", seed=1)
    same, other = (
        simulate_responses(bank, ability, seed=1) for ability in (theta, random_abilities(300, seed=5))
    )
    assert separate_ability_gain(first, same, n_draws=50).loc["gain", "high"] < 0
    table = separate_ability_gain(first, other, n_draws=50)
    assert 0.03 < table.loc["gain", "low"] < table.loc["gain", "estimate"] < table.loc["gain", "high"]
    strangers = Responses(same.values[:2], ["x", "y"], same.items)
    with pytest.raises(InputError, match="0 models in common"):
        separate_ability_gain(first, strangers)
