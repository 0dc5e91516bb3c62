"""The engine against R's mirt, on short tests. The scripts in mirt/ wrote the reference values."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from irtbench import Bank, Responses, calibrate
from irtbench.ability.scoring import estimate_abilities, marginal_log_likelihood

FOLDER = Path(__file__).parent / "mirt"
MIRT = json.loads((FOLDER / "reference.json").read_text())
RESPONSES = Responses.from_frame(pd.read_csv(FOLDER / "responses.csv"))
FIXED = Bank(items=pd.DataFrame({name: MIRT["3pl"][name] for name in "abc"}, index=RESPONSES.items))


def plain_fit(model):
    return calibrate(RESPONSES, model, priors=False, filter_items=False, nodes=61, tolerance=1e-5)


@pytest.mark.parametrize("model", ["1pl", "2pl"])
def test_parameters_and_log_likelihood(model):
    bank = plain_fit(model)
    assert bank.fit["converged"]
    assert bank.fit["log_likelihood"] == pytest.approx(MIRT[model]["log_likelihood"], abs=0.01)
    for name in "ab":
        assert_allclose(bank.items[name], MIRT[model][name], atol=0.01)


@pytest.mark.parametrize("model", ["1pl", "2pl"])
def test_standard_errors_are_those_from_the_full_information_matrix(model):
    items = plain_fit(model).items
    for name in ("se_a", "se_b"):
        assert_allclose(items[name], MIRT[model][name], rtol=0.01)


def test_3pl_log_likelihood_at_fixed_parameters():
    assert marginal_log_likelihood(RESPONSES, FIXED).sum() == pytest.approx(
        MIRT["3pl"]["log_likelihood"], abs=0.01
    )


@pytest.mark.parametrize("method", ["eap", "map", "wle"])
def test_3pl_abilities_at_fixed_parameters(method):
    expected = MIRT["3pl"][method]
    ours = estimate_abilities(RESPONSES, FIXED, method=method).head(len(expected["theta"]))
    assert_allclose(ours["theta"], expected["theta"], atol=0.005)
    if method == "eap":  # mirt's other errors use the observed information, and ours the expected
        assert_allclose(ours["se"], expected["se"], rtol=0.005)


@pytest.fixture(scope="module")
def anchored():
    """Our four new items, the report of the fit, and mirt's values."""
    expected = json.loads((FOLDER / "anchored.json").read_text())
    later = Responses.from_frame(pd.read_csv(FOLDER / "later_responses.csv"))
    anchor = Bank(items=pd.DataFrame(expected["bank"], index=later.items[:12]), model="2pl")
    bank = calibrate(
        later, anchor=anchor, release_drifted=False, priors=False, filter_items=False, tolerance=1e-5
    )
    return bank.items.query("status == 'new'"), bank.fit, expected


def test_an_anchored_fit_equals_mirts_with_a_free_normal_population(anchored):
    items, fit, expected = anchored
    normal = expected["normal"]
    assert_allclose(items[["a", "b"]].T, [normal["a"], normal["b"]], atol=0.003)
    assert [*fit["population"]["means"], fit["population"]["sd"]] == pytest.approx(
        [normal["mean"], normal["sd"]], abs=0.003
    )
    assert fit["log_likelihood"] == pytest.approx(normal["log_likelihood"], abs=0.02)


def test_an_anchored_fit_is_near_fixedcalib(anchored):
    """fixedCalib gives earlier and later models one histogram of ability, so the two cannot be equal."""
    items, _, expected = anchored
    for name in "ab":
        assert ((items[name] - expected["fixedCalib"][name]).abs() < 1.2 * items[f"se_{name}"]).all()


@pytest.mark.filterwarnings("ignore:These models differ little")
def test_3pl_estimation_with_the_same_priors_on_a_short_real_test(mirror):
    expected = json.loads((FOLDER / "real_3pl.json").read_text())
    with zipfile.ZipFile(next(mirror.glob("**/response_matrices.zip"))) as archive:
        panel = pd.read_csv(archive.open("response_matrix_tinyarc.csv"))[expected["items"]]
    bank = calibrate(Responses.from_frame(panel), "3pl", filter_items=False, nodes=61, tolerance=1e-4)
    items = bank.items.loc[expected["items"]]
    assert bank.fit["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=0.5)
    for name in "abc":
        assert ((items[name] - expected[name]).abs() < 0.25 * items[f"se_{name}"]).all()
