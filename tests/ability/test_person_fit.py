import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from irtbench.ability.person_fit import person_fit
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.responses import Responses
from study.checks.assumptions import memorise, shuffle_items

BANK = random_bank(60, seed=3)
RESPONSES = simulate_responses(BANK, random_abilities(4000))


def snijders(answers, method):
    """lz* as Snijders (2001) writes it, with numerical derivatives, and the ability at which it is taken."""

    def terms(theta, step=1e-4):
        below, p, above = BANK.probability([theta - step, theta, theta + step])
        first, second = (above - below) / (2 * step), (above - 2 * p + below) / step**2
        r = first / (p * (1 - p))
        return p, first, r, -theta if method == "map" else (r @ second) / (2 * r @ first)

    def equation(theta):
        p, _, r, r0 = terms(theta)
        return r0 + (answers - p) @ r

    theta = brentq(equation, -3, 3)
    p, first, r, r0 = terms(theta)
    w = np.log(p / (1 - p))
    c = (first @ w) / (first @ r)
    return ((answers - p) @ w + c * r0) / np.sqrt((w - c * r) ** 2 @ (p * (1 - p)))


@pytest.mark.parametrize("method", ["wle", "map"])
def test_it_equals_the_published_formula(method):
    few = simulate_responses(BANK, pd.Series([-1, -0.3, 0.4, 1.2], index=list("abcd")))
    expected = [snijders(answers, method) for answers in few.values]
    found = person_fit(few, BANK, estimate_abilities(few, BANK, method=method))
    np.testing.assert_allclose(found["lz"], expected, atol=5e-3)


@pytest.mark.parametrize("method", ["wle", "map", "eap"])
def test_it_is_standard_normal_when_the_bank_holds(method):
    lz = person_fit(RESPONSES, BANK, estimate_abilities(RESPONSES, BANK, method=method))["lz"]
    assert abs(lz.mean()) < 0.12
    assert lz.std() == pytest.approx(1, abs=0.05)
    assert (lz < -1.645).mean() == pytest.approx(0.05, abs=0.015)


def test_it_falls_for_memorised_and_shuffled_answers():
    memorised, shuffled = memorise(RESPONSES, 0.3, seed=0), shuffle_items(RESPONSES, seed=0)
    pd.testing.assert_series_equal(shuffled.accuracy(), RESPONSES.accuracy())
    assert (memorised.values >= RESPONSES.values).all()
    assert person_fit(memorised, BANK)["lz"].mean() < -0.4
    assert person_fit(shuffled, BANK)["lz"].mean() < -2


def test_a_missing_answer_counts_as_an_item_not_asked():
    few = RESPONSES.select(models=RESPONSES.models[:20])
    gaps = Responses(np.where(np.arange(60) < 25, np.nan, few.values), few.models, few.items)
    abilities = estimate_abilities(gaps, BANK)
    expected = person_fit(few.select(items=few.items[25:]), BANK, abilities)
    pd.testing.assert_frame_equal(person_fit(gaps, BANK, abilities.iloc[::-1]), expected)


def test_it_is_missing_with_nothing_to_test_and_finite_on_steep_items():
    steep = Bank(items=BANK.items.assign(a=300.0, c=0.0))
    values = np.full((4, 60), np.nan)
    values[1, 0], values[2], values[3] = 1, 1, RESPONSES.values[0]
    responses = Responses(values, ["a silent", "b one answer", "c perfect", "d usual"], BANK.items.index)
    assert person_fit(responses, BANK)["lz"].isna().tolist() == [True, True, False, False]
    assert person_fit(responses, steep)["lz"].iloc[3] < -3


def test_bad_input_is_named():
    with pytest.raises(InputError, match="No ability was given for 'simulated-1'"):
        person_fit(RESPONSES, BANK, random_abilities(4000).to_frame().iloc[1:])
