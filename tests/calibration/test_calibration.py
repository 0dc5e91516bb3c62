import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from irtbench import InputError, IrtbenchWarning, Responses, calibrate
from irtbench.ability.scoring import marginal_log_likelihood
from irtbench.bank import curves
from irtbench.calibration.linking import mean_sigma, rescale
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.calibration.banks import released_link


def planted(model, n_models, n_items, seed=0, missing=0.0):
    bank, theta = random_bank(n_items, model, seed=seed), random_abilities(n_models, seed=seed)
    return bank, theta, simulate_responses(bank, theta, seed=seed, missing=missing)


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("model", ["1pl", "2pl", "3pl"])
def test_recovers_planted_parameters_on_a_long_test(model, missing):
    truth, theta, responses = planted(model, 2000, 400, missing=missing)
    bank = calibrate(responses, model, filter_items=False)
    assert bank.fit["converged"]
    assert (bank.items["a"] / truth.items["a"]).median() == pytest.approx(1, abs=0.06)
    assert (bank.items["b"] - truth.items["b"]).abs().median() < 0.15
    assert bank.abilities["theta"].corr(theta) > 0.98
    assert (bank.items["a"].nunique() == 1) == (model == "1pl")


@pytest.mark.parametrize("model", ["2pl", "3pl"])
def test_parameter_intervals_cover_the_truth(model):
    covered = []
    for seed in range(6):
        truth, _, responses = planted(model, 1500, 80, seed=seed)
        items = calibrate(responses, model, filter_items=False).items
        covered.append(
            {
                name: ((items[name] - truth.items[name]).abs() < 1.96 * items[f"se_{name}"]).mean()
                for name in "ab"
            }
        )
    assert pd.DataFrame(covered).mean().between(0.91, 0.99).all()


def test_reported_log_likelihood_matches_a_plain_sum_on_a_fine_grid():
    _, _, responses = planted("3pl", 600, 1000)
    bank = calibrate(responses, "3pl", filter_items=False)
    nodes = np.linspace(-6, 6, 1201)
    chance, weights = bank.probability(nodes), np.exp(-(nodes**2) / 2)
    right = responses.values.astype(float)
    terms = (
        right @ np.log(chance).T
        + (1 - right) @ np.log1p(-chance.clip(max=1 - 1e-15)).T
        + np.log(weights / weights.sum())
    )
    expected = np.logaddexp.reduce(terms, axis=1).sum()
    assert bank.fit["log_likelihood"] == pytest.approx(expected, abs=0.5)
    assert marginal_log_likelihood(responses, bank).sum() == pytest.approx(expected, abs=0.05)


def test_row_and_column_order_change_nothing():
    _, _, responses = planted("2pl", 300, 30, missing=0.1)
    shuffled = responses.to_frame().sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    pd.testing.assert_frame_equal(
        calibrate(responses, "2pl").items,
        calibrate(Responses.from_frame(shuffled), "2pl").items,
        check_exact=True,
    )


def test_filtered_items_are_reported_with_their_reason():
    frame = planted("2pl", 400, 30)[2].to_frame()
    frame = frame.assign(constant=1, easy=np.arange(400) > 8, miskeyed=1 - frame["q1"], blank=np.nan).astype(
        float
    )
    responses = Responses.from_frame(frame)
    expected = {
        "constant": "no variance",
        "easy": "too easy",
        "miskeyed": "backwards",
        "blank": "no responses",
    }
    assert calibrate(responses, "2pl").excluded["reason"][list(expected)].to_dict() == expected

    unfiltered = calibrate(responses, "2pl", filter_items=False)
    assert list(unfiltered.excluded.index) == ["blank"]
    assert unfiltered.items.loc["miskeyed", "a"] < 0
    assert "backwards" in unfiltered.items.loc["miskeyed", "flags"]
    assert np.isfinite(unfiltered.items[["a", "b", "se_a", "se_b"]]).all(axis=None)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(IrtbenchWarning, match="did not converge"):
        bank = calibrate(planted("3pl", 2000, 30)[2], "3pl", max_iterations=2)
    assert bank.fit["converged"] is False


def test_too_few_models_gives_a_warning_that_names_a_better_choice():
    responses = planted("2pl", 15, 60)[2]
    with pytest.warns(IrtbenchWarning, match="too few for the 3PL.*Use the 1PL"):
        calibrate(responses, "3pl")


def test_equal_models_give_a_warning_and_varied_ones_do_not(recwarn):
    bank, theta, varied = planted("2pl", 120, 300)
    calibrate(varied, "2pl")
    assert not recwarn
    with pytest.warns(IrtbenchWarning, match="little more than chance"):
        calibrate(simulate_responses(bank, 0 * theta), "2pl")


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([[1, 0, 1]], {}, "at least 2 models"),
        ([[1, 1, 1]] * 40, {}, "0 of 3 items"),
        ([[1, 0, 1]] * 40, {"model": "4pl"}, "Unknown model"),
        ([[1, 0, 1]] * 40, {"route": "sideways"}, "Unknown route"),
    ],
)
def test_unusable_input_is_refused_by_cause(values, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(Responses(values, range(len(values)), "xyz"), **options)


@pytest.mark.filterwarnings("ignore::irtbench.errors.IrtbenchWarning")
@given(st.integers(0, 1000), st.sampled_from(["1pl", "2pl", "3pl"]), st.integers(10, 80))
def test_ability_rises_with_accuracy(seed, model, n_models):
    responses = planted("2pl", n_models, 40, seed=seed)[2]
    theta = calibrate(responses, model).abilities["theta"]
    assert theta.corr(responses.accuracy(), method="spearman") > 0.7


def test_partition_and_link_agrees_with_the_joint_fit():
    responses = planted("2pl", 800, 330)[2]
    joint, linked = (calibrate(responses, "2pl", route=route) for route in ("joint", "partition"))
    assert linked.fit["route"] == "partition"
    assert linked.fit["log_likelihood"] < joint.fit["log_likelihood"]
    assert (linked.items["b"] - joint.items["b"]).abs().median() < 0.02


@given(st.floats(0.5, 2), st.floats(-1, 1))
def test_linking_keeps_every_curve(slope, shift):
    items, theta = random_bank(5).items, random_abilities(7)
    link = mean_sigma(theta, slope * theta + shift)
    assert link == pytest.approx((slope, shift))
    column = theta.to_numpy()[:, None]
    assert_allclose(
        curves.probability(slope * column + shift, *rescale(items, *link).to_numpy().T),
        curves.probability(column, *items.to_numpy().T),
    )


def test_the_released_linking_formula_agrees_only_for_the_identity():
    items = random_bank(5).items
    assert_allclose(released_link(items, 1, 0), items)
    assert_allclose(released_link(items, 1, 0.3)["b"], rescale(items, 1, 0.3)["b"] - 0.6)


@pytest.mark.parametrize("two_forms", [False, True])
def test_1pl_items_tie_exactly_where_the_same_models_give_the_same_total(two_forms):
    table = simulate_responses(random_bank(300, "1pl"), random_abilities(60)).to_frame().copy()
    if two_forms:
        table.iloc[:20, :100] = np.nan
    items = calibrate(Responses(table.to_numpy(), table.index, table.columns), "1pl").items
    alike = items["b"].groupby([table.count(), table.sum()])
    assert alike.size().max() > 5
    assert (alike.nunique() == 1).all()
    assert items["b"].nunique() == alike.ngroups
