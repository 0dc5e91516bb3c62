"""M2, SRMSR and Q3 against R's mirt. `mirt/reference.R` made the values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.irt.dependence import local_dependence, residual_eigenvalues
from irtbench.irt.m2 import m2
from irtbench.responses import Responses

FOLDER = Path(__file__).parent / "mirt"
EXPECTED = pd.read_csv(FOLDER / "m2.csv", index_col="model")
Q3 = pd.read_csv(FOLDER / "q3.csv", index_col=0)


@pytest.fixture(scope="module")
def responses():
    rows = [list(map(int, line)) for line in (FOLDER / "responses.txt").read_text().split()]
    return Responses(rows, range(len(rows)), Q3.index)


def mirt_bank(model):
    return Bank(items=pd.read_csv(FOLDER / "items.csv", index_col=["model", "item"]).loc[model], model=model)


@pytest.mark.parametrize(("model", "row"), [("1pl", "1pl"), ("2pl", "2pl"), ("3pl", "3pl exact")])
def test_m2_equals_mirts(responses, model, row):
    ours, theirs = m2(responses, mirt_bank(model)), EXPECTED.loc[row]
    exact = ["m2", "df", "p", "rmsea"]
    np.testing.assert_allclose(ours[exact], theirs[exact], rtol=1e-6)
    # mirt divides by N in the limits, and by N - 1 in the estimate.
    limits = ours[["low", "high"]] * np.sqrt(599 / 600)
    np.testing.assert_allclose(limits, theirs[["low", "high"]], atol=1e-6)


def test_mirts_approximate_3pl_derivatives_change_little(responses):
    assert m2(responses, mirt_bank("3pl"))["m2"] == pytest.approx(EXPECTED.loc["3pl", "m2"], rel=0.02)


def test_m2_of_our_own_fit_equals_mirts(responses):
    bank = calibrate(responses, "2pl", filter_items=False, priors=False, tolerance=1e-4)
    assert m2(responses, bank)["m2"] == pytest.approx(EXPECTED.loc["2pl", "m2"], rel=1e-3)


def test_q3_and_its_eigenvalues_equal_mirts(responses):
    bank = mirt_bank("3pl")
    abilities = estimate_abilities(responses, bank, method="eap")
    ours = local_dependence(responses, bank, abilities, threshold=-2)
    assert len(ours.pairs) == ours.n_pairs == 16 * 15 / 2
    theirs = [Q3.loc[item, other] for item, other in ours.pairs[["item", "other"]].to_numpy()]
    np.testing.assert_allclose(ours.pairs["q3"] + ours.mean, theirs, atol=1e-5)
    eigenvalues = np.linalg.eigvalsh(Q3)[::-1][:5]
    np.testing.assert_allclose(residual_eigenvalues(responses, bank, abilities), eigenvalues, atol=1e-4)
