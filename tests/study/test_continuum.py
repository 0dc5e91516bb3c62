"""Whether regimes are types: their separation, and simulated twins that have none."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from irtbench import SRRC, Responses
from study.dif.nulls import Continuum
from study.dif.regimes import NORMAL_SEPARATION, separation


def profiles(n_types, *, n_models=300, seed=0):
    """Accuracies in which ability varies far more than type does, and each model's type."""
    rng = np.random.default_rng(seed)
    kind, ability = np.arange(n_models) % n_types, rng.normal(size=(n_models, 1))
    rates = expit(ability * np.linspace(0.5, 1.5, 6) + 0.4 * (np.arange(6) % n_types == kind[:, None]))
    return pd.DataFrame(rng.binomial(3000, rates) / 3000, columns=list("abcdef")), kind


def test_separation_of_known_shapes():
    rng = np.random.default_rng(0)
    assert separation(rng.normal(size=50_000)) == pytest.approx(NORMAL_SEPARATION, abs=0.01)
    assert separation(np.linspace(0, 1, 5000)) == pytest.approx(3 / 4, abs=0.001)
    assert separation([3, 7, 3, 7, 7]) == pytest.approx(1)


def test_a_twin_keeps_the_correlations_and_loses_the_types():
    table, _ = profiles(2, n_models=3000)
    rng = np.random.default_rng(1)
    twin = Continuum.fit(table, pd.Series(3000, table.columns), 2).redraw(rng).draw_profile(rng)
    np.testing.assert_allclose(twin.corr(), table.corr(), atol=0.01)
    real, drawn = (
        separation(SRRC(k=[2]).fit(one).residuals(one) @ [1, -1, 1, -1, 1, -1]) for one in (table, twin)
    )
    assert real > 0.85
    assert drawn == pytest.approx(NORMAL_SEPARATION, abs=0.03)


def test_item_curves_recover_their_slopes_with_gaps():
    table, rng = profiles(2, n_models=4000)[0].rename(index=str), np.random.default_rng(1)
    continuum = Continuum.fit(table, pd.Series(3000, table.columns), 2)
    truth = np.array([[0, 0, 1.5, -0.5, 1], [0, 0, 0.5, 1, -1]])
    like = Responses(np.where(rng.random((4000, 2)) < 0.2, np.nan, 1), table.index, "xy")
    answers = continuum.draw_answers(like, truth, rng)
    assert (np.isnan(answers.values) == np.isnan(like.values)).all()
    np.testing.assert_allclose(continuum.item_curves(answers), truth, atol=0.25)
