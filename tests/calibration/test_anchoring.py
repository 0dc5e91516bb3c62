"""Keeping a scale over time, on simulated answers."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from irtbench import InputError, IrtbenchWarning, Responses, calibrate, load_bank, score, with_scores
from irtbench.ability.accuracy import benchmark_chances
from irtbench.ability.scoring import estimate_abilities
from irtbench.ability.suitability import has_percentiles, is_biased
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

TRUTH = random_bank(100, "2pl", seed=3)
OLD_ITEMS = TRUTH.items.index[:80]
DRIFTED = list(TRUTH.items.loc[OLD_ITEMS].query("0.3 < b < 1.5 and a > 1").index[:4])


def answers(bank, theta, seed):
    return simulate_responses(bank, theta, seed=seed)


@pytest.fixture(scope="module")
def earlier():
    theta = random_abilities(600, seed=1)
    return answers(TRUTH, (theta - theta.mean()) / theta.std(), 1).select(items=OLD_ITEMS)


@pytest.fixture(scope="module")
def old_bank(earlier):
    return replace(with_scores(calibrate(earlier, "2pl"), earlier), name="old", date="2026-01-01")


@pytest.fixture(scope="module")
def later_theta():
    return (1 + 0.8 * random_abilities(300, seed=2)).rename(lambda name: f"later-{name}")


@pytest.fixture(scope="module")
def later(later_theta):
    """The first ten items are retired, twenty are new, and four have become easier."""
    items = TRUTH.items.copy()
    items.loc[DRIFTED, "b"] -= 1.2
    asked = TRUTH.items.index[10:].union(DRIFTED)
    return answers(replace(TRUTH, items=items), later_theta, 2).select(items=asked)


@pytest.fixture(scope="module")
def renewed(later, old_bank):
    return with_scores(calibrate(later, anchor=old_bank), later)


def test_new_models_and_items_land_on_the_old_scale(renewed, later_theta):
    population = renewed.fit["population"]
    assert population["means"] == pytest.approx([later_theta.mean()], abs=0.08)
    assert population["sd"] == pytest.approx(later_theta.std(), abs=0.08)
    new = renewed.items.query("status == 'new'")
    assert len(new) >= 15
    assert ((new["b"] - TRUTH.items.loc[new.index, "b"]).abs() < 1.96 * new["se_b"]).mean() > 0.85
    scores = renewed.abilities.loc[later_theta.index]
    assert later_theta.between(scores["low"], scores["high"]).mean() > 0.9


def test_anchors_keep_their_curves_and_drifted_items_are_refitted(renewed, old_bank):
    assert sorted(renewed.items.query("status == 'released'").index) == sorted(DRIFTED)
    anchors = old_bank.items.index.drop(DRIFTED)
    assert renewed.items.loc[anchors, ["a", "b"]].equals(old_bank.items.loc[anchors, ["a", "b"]])
    moved = renewed.items.loc[DRIFTED, "b"] - old_bank.items.loc[DRIFTED, "b"]
    assert moved.mean() == pytest.approx(-1.2, abs=0.4)


def test_nothing_is_released_where_nothing_drifted(old_bank, later_theta):
    assert "released" not in set(calibrate(answers(TRUTH, later_theta, 5), anchor=old_bank).items["status"])


def test_under_5_percent_of_earlier_models_move_by_more_than_their_error(renewed, old_bank, earlier):
    before, after = old_bank.abilities, score(earlier, renewed)
    assert ((after["theta"] - before["theta"]).abs() > before["se"]).mean() < 0.05
    assert renewed.abilities.loc[before.index, "theta"].equals(before["theta"])


def test_an_item_that_was_too_hard_returns(earlier, later):
    hard = replace(TRUTH, items=pd.DataFrame({"a": 4.0, "b": 2.2}, ["hard"]))
    never_solved = earlier.to_frame().assign(hard=0.0)
    old = calibrate(type(earlier).from_frame(never_solved), "2pl")
    assert old.excluded.loc["hard", "reason"] == "no variance"
    theta = (2 + 0.8 * random_abilities(200, seed=7)).rename(lambda name: f"later-{name}")
    frame = answers(TRUTH, theta, 7).to_frame()[OLD_ITEMS].join(answers(hard, theta, 8).to_frame())
    bank = calibrate(type(earlier).from_frame(frame), anchor=old)
    assert (bank.items.loc["hard", "status"], "hard" in bank.excluded.index) == ("returned", False)
    assert bank.items.loc["hard", "b"] == pytest.approx(2.2, abs=0.3)


@pytest.mark.filterwarnings("ignore::irtbench.errors.IrtbenchWarning")
@pytest.mark.parametrize("model", ["1pl", "3pl"])
@pytest.mark.parametrize("n_models", [1, 12])
def test_a_few_models_and_an_anchor_of_bare_parameters(model, n_models):
    truth = random_bank(60, model)
    theta = 1 + random_abilities(n_models)
    responses = answers(truth, theta, 0)
    anchor = truth.select(truth.items.index[:45])
    bank = with_scores(calibrate(responses, anchor=anchor), responses)
    assert bank.fit["converged"]
    assert (bank.abilities["theta"] - score(responses, anchor)["theta"]).abs().median() < 0.2
    assert (bank.items["a"].nunique() == 1) == (model == "1pl")
    assert model == "1pl" or np.isfinite(logit(bank.items["c"])).all()


def test_a_changed_question_is_no_anchor(old_bank, later):
    item = old_bank.items.index[20]
    with pytest.warns(IrtbenchWarning, match=f"1 question differs.*{item!r}"):
        bank = calibrate(
            later.replace(fingerprints={item: "now"}), anchor=replace(old_bank, fingerprints={item: "then"})
        )
    assert (bank.items.loc[item, "status"], bank.fingerprints) == ("released", {item: "now"})


@pytest.mark.filterwarnings("ignore::irtbench.errors.IrtbenchWarning")
@pytest.mark.parametrize(("shots", "n_warnings"), [(5, 0), (0, 1)])
def test_a_bank_remembers_that_it_was_renewed_under_another_protocol(old_bank, later, shots, n_warnings):
    few = later.select(models=later.models[:40]).replace(protocol={"shots": shots})
    bank = calibrate(few, anchor=replace(old_bank, shots=5))
    assert sum("mixes two protocols" in caution for caution in bank.warnings) == n_warnings
    assert bank.shots == 5


@pytest.mark.filterwarnings("ignore::irtbench.errors.IrtbenchWarning")
@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (slice(76, 100), {}, "at least 5"),
        (slice(80, 100), {}, "none of the bank's items"),
        (slice(20, 100), {"model": "3pl"}, "anchor is a 2PL"),
        (slice(20, 100), {"route": "partition"}, "joint route"),
    ],
)
def test_what_cannot_be_anchored(old_bank, later, items, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(later.select(items=TRUTH.items.index[items]), anchor=old_bank, **options)


def test_the_command_renews_a_bank_and_never_overwrites_it(irtbench, tmp_path, old_bank, later):
    old_bank.save(tmp_path / "old")
    before = {path: path.read_bytes() for path in (tmp_path / "old").iterdir()}
    later.select(models=later.models[:80]).to_frame().to_csv(tmp_path / "later.csv")
    refused = irtbench("fit", "later.csv", "--anchor", "old/bank.json", "--out", "./old/")
    assert (refused.status, "never overwritten" in refused.err) == (2, True)

    result = irtbench("fit", "later.csv", "--anchor", "old", "--out", "new")
    assert result.status == 0, result.err
    assert DRIFTED[0] in result.err.partition("Drifted")[2]
    assert before == {path: path.read_bytes() for path in (tmp_path / "old").iterdir()}
    bank = load_bank(tmp_path / "new")
    assert (bank.parent["name"], bank.parent["date"]) == ("old", "2026-01-01")
    assert datetime.date.fromisoformat(bank.date) > datetime.date(2025, 1, 1)
    assert len(bank.abilities) == 680
    assert set(bank.predictor.index) == set(TRUTH.items.index)


def test_a_large_bank_renewed_from_a_few_models_can_still_judge_person_fit(old_bank, later):
    few = later.select(models=later.models[:40])
    assert has_percentiles(with_scores(calibrate(few, anchor=old_bank), few))


def with_odd_items(responses, chance, n_items, seed):
    """The answers, and further items that each model solves with its own `chance`."""
    frame = responses.to_frame()
    solved = np.random.default_rng(seed).random((len(frame), n_items)) < np.reshape(chance, (-1, 1))
    odd = pd.DataFrame(solved.astype(float), frame.index, [f"odd-{k}" for k in range(n_items)])
    return Responses.from_frame(frame.join(odd))


@pytest.fixture(scope="module")
def generations(earlier):
    """Forty items that no earlier model solves, and that later ones of the same abilities often do."""
    before = with_odd_items(earlier, 0, 40, 0)
    theta = random_abilities(300, seed=4).rename(lambda name: f"later-{name}")
    after = with_odd_items(answers(TRUTH, theta, 4).select(items=OLD_ITEMS), expit(2 * theta), 40, 4)
    return before, after, with_scores(calibrate(before, "2pl"), before)


def test_items_do_not_return_if_they_would_move_the_earlier_models(generations):
    before, after, bank = generations

    def share_moved(renewed):
        moved = estimate_abilities(before, renewed)["theta"] - bank.abilities["theta"]
        return (moved.abs() > bank.abilities["se"]).mean()

    renewed = calibrate(after, anchor=bank)
    assert share_moved(renewed) < 0.05 < share_moved(calibrate(after, anchor=bank, filter_items=False))
    assert len(renewed) + len(renewed.excluded) == len(after.items)


def test_pooled_statistics_are_those_of_all_the_models_together(renewed, old_bank, earlier, later):
    item = old_bank.items.index[30]
    solved = pd.concat([earlier.to_frame()[item], later.to_frame()[item]])
    theta = renewed.abilities["theta"]
    found = renewed.items.loc[item, ["accuracy", "point_biserial", "theta_mean", "theta_sd"]]
    assert list(found) == pytest.approx(
        [solved.mean(), solved.corr(theta), theta.mean(), theta.std()], abs=0.05
    )


def test_a_filtered_item_is_predicted_about_the_mean_of_its_own_models(old_bank):
    statistics = {"reason": "", "accuracy": 0.5, "point_biserial": 0.2, "theta_mean": 2.0, "theta_sd": 0.5}
    bank = replace(old_bank, excluded=pd.DataFrame(statistics, ["odd"]))
    assert benchmark_chances(bank, np.array([2.0, 2.5]))[
        :, bank.benchmark_items.get_loc("odd")
    ] == pytest.approx([0.5, 0.6])


def test_the_warning_sees_a_gain_on_filtered_items_alone(generations):
    _, after, bank = generations
    with pytest.warns(IrtbenchWarning, match=r"no longer suit.*accuracy \d+\.\d points above"):
        score(after.select(models=after.models[:10]), bank)


def test_the_warning_pools_evidence_that_is_too_weak_in_one_model():
    def signs(*surpluses, luck=0.0):
        return pd.DataFrame({"surplus": surpluses, "misfit": 0.02, "luck": luck})

    assert is_biased(signs(*[0.03] * 10)) and is_biased(signs(-0.05))
    assert not is_biased(signs(0.03))
    assert not is_biased(signs(*[0.03] * 10, luck=0.01)), "ten very short tests"
    assert not is_biased(signs(*[0.01] * 1000)), "too small to matter"
    assert not is_biased(signs(0.9, *[0.0] * 9)), "one broken run"


def test_leaked_items_leave_the_scale_and_move_neither_generation(earlier, old_bank):
    leaked = old_bank.items.query("0 < b < 1.5").index[:16]
    items = TRUTH.items.copy()
    items.loc[leaked, "b"] -= 2
    theta = random_abilities(300, seed=6).rename(lambda name: f"later-{name}")
    later = answers(replace(TRUTH, items=items), theta, 6).select(items=OLD_ITEMS)
    renewed = calibrate(later, anchor=old_bank)
    left_out = renewed.excluded.index[renewed.excluded["reason"] == "drifted"]
    assert len(left_out) >= 8 and set(left_out) <= set(leaked)
    moved = estimate_abilities(earlier, renewed)["theta"] - old_bank.abilities["theta"]
    assert abs(moved.mean()) < 0.15
    assert abs((estimate_abilities(later, renewed)["theta"] - theta).mean()) < 0.15
