"""M2, against its definition and its distribution."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.special import softmax

from irtbench.calibration.calibrate import calibrate
from irtbench.errors import InputError
from irtbench.irt.m2 import m2
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses


def simulated(n_models, n_items, model="3pl", seed=0, **options):
    bank, theta = random_bank(n_items, model, seed=seed), random_abilities(n_models, seed=seed)
    return simulate_responses(bank, theta, seed=seed, **options), bank, theta


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), steepness=st.floats(1, 4))
def test_m2_equals_its_definition_over_all_answer_patterns(seed, steepness):
    _, gentle, theta = simulated(300, 7, seed=seed)
    bank = type(gentle)(items=gentle.items.assign(a=gentle.items["a"] * steepness))
    responses = simulate_responses(bank, theta, seed=seed)
    patterns = np.array(list(itertools.product([0, 1], repeat=7)))
    first, second = np.triu_indices(7)
    products = patterns[:, first] * patterns[:, second]
    nodes = np.linspace(-6, 6, 161)[:, None, None]

    def pattern_chances(parameters):
        a, b, c = parameters.reshape(3, 7)
        right = c + (1 - c) / (1 + np.exp(-a * (nodes - b)))
        return softmax(-0.5 * nodes.ravel() ** 2) @ np.where(patterns, right, 1 - right).prod(axis=2)

    point = np.concatenate(bank.parameters)
    chances = pattern_chances(point)
    # Complex-step derivatives are exact to rounding.
    derivatives = (
        np.array([pattern_chances(point + 1e-20j * step).imag * 1e20 for step in np.eye(21)]) @ products
    )
    free = null_space(derivatives)
    values = responses.values.astype(float)
    gap = ((values[:, first] * values[:, second]).mean(axis=0) - chances @ products) @ free
    covariance = free.T @ np.cov(products.T, aweights=chances, ddof=0) @ free
    assert m2(responses, bank)["m2"] == pytest.approx(300 * gap @ np.linalg.solve(covariance, gap), rel=1e-4)


def test_m2_follows_its_chi_square_when_the_model_holds():
    data = [simulated(800, 12, "2pl", seed)[0] for seed in range(20)]
    tests = pd.DataFrame(
        [m2(responses, calibrate(responses, "2pl", filter_items=False)) for responses in data]
    )
    assert (tests["m2"] / tests["df"]).mean() == pytest.approx(1, abs=0.1)
    assert (tests["p"] < 0.05).sum() <= 3


def test_m2_refuses_gaps_and_tests_too_short():
    with pytest.raises(InputError, match="complete responses"):
        m2(*simulated(50, 10, missing=0.1)[:2])
    with pytest.raises(InputError, match="5 items are too few"):
        m2(*simulated(50, 5)[:2])
