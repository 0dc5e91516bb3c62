"""Small, sparse and uneven data. The files in cases/ are invented."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irtbench import IrtbenchWarning, Responses, calibrate, load_bank, read_responses, score, with_scores
from irtbench.ability.person_fit import optimism
from irtbench.ability.scorecard import Scorecard
from irtbench.calibration.population import find_forms
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

CASES = Path(__file__).parent / "cases"
quiet = pytest.mark.filterwarnings("ignore::irtbench.errors.IrtbenchWarning")


def fitted(responses, model=None):
    return with_scores(calibrate(responses, model), responses)


def card(responses, bank):
    return Scorecard.of(responses, bank, method="wle", trust_ids=False)


def test_two_checkpoints_that_differ_by_noise_are_not_told_apart(irtbench):
    irtbench("fit", CASES / "two_checkpoints.csv", "--out", "bank")
    result = irtbench("score", CASES / "two_checkpoints.csv", "--bank", "bank", "--format", "json")
    assert "No difference is shown" in result.err
    assert "ahead" not in result.err
    assert "When the bank was fitted: With only 2 models" in result.err
    assert [(row["could_be_first"], row["rank_low"]) for row in result.rows] == [(True, 1)] * 2


def test_ahead_follows_accuracy_where_ability_disagrees(irtbench, tmp_path):
    steep = np.arange(200) < 50
    items = pd.DataFrame({"a": np.where(steep, 4.0, 0.2), "b": 0.0}, [f"q{k}" for k in range(200)])
    replace(random_bank(1, "2pl"), items=items).save(tmp_path / "bank")
    answers = pd.DataFrame([steep, ~steep], pd.Index(["able", "accurate"], name="model"), items.index)
    answers.astype(int).to_csv(tmp_path / "answers.csv")
    result = irtbench("score", "answers.csv", "--bank", "bank", "--format", "json")
    assert [(row["model"], row["rank"], row["paired_rank"]) for row in result.rows] == [
        ("able", 1, 2),
        ("accurate", 2, 1),
    ]
    assert "'accurate' is ahead of 'able'" in result.err
    assert "'able' is" not in result.err


def test_groups_that_share_no_item_are_named_and_ranked_apart(irtbench):
    for command in (("fit", "--out", "bank"), ("score", "--bank", "bank")):
        result = irtbench(command[0], CASES / "unlinked.csv", *command[1:], "--format", "json")
        assert "share no item: group 1 has 'true+0.5', 'true+1.5', 'true+2.5'; group 2" in result.err
        assert [(row["group"], row["rank"]) for row in result.rows] == [
            (g, r) for g in (1, 2) for r in (1, 2, 3)
        ]
    comparisons = [line for line in result.err.splitlines() if "ahead" in line or "is above" in line]
    assert comparisons
    assert not any("true+" in line and "true-" in line for line in comparisons)


def test_difficulties_are_unbiased_when_strong_and_weak_models_saw_different_forms():
    bank = calibrate(read_responses(CASES / "two_forms.csv"), "1pl")
    assert (bank.items["b"].abs() < 1.96 * bank.items["se_b"]).all()
    assert bank.items["b"].abs().max() < 0.25
    assert sorted(np.sign(bank.fit["population"]["means"])) == [-1, 1]


def test_forms_are_found_despite_stray_gaps_and_not_among_random_ones():
    rng = np.random.default_rng(0)
    first = np.arange(60) < 30
    forms = np.where(first[:, None], np.arange(150) < 100, np.arange(150) >= 50)
    found = find_forms(forms & (rng.random(forms.shape) > 0.05))
    assert (found == found[0]).tolist() == first.tolist()
    assert not find_forms(rng.random(forms.shape) < 0.3).any()


def test_a_sparse_fit_keeps_its_items_and_covers():
    responses = read_responses(CASES / "sparse.csv")
    with pytest.warns(IrtbenchWarning, match="5 answers to a typical item|little more than chance"):
        bank = fitted(responses)
    truth = pd.read_csv(CASES / "sparse_truth.csv", index_col="model")["theta"]
    assert (bank.model, len(bank)) == ("1pl", 120)
    assert 0.6 < bank.items["a"].iloc[0] < 1.4
    assert truth.between(bank.abilities["low"], bank.abilities["high"]).sum() >= 46


@quiet
@pytest.mark.parametrize(("n_models", "observed", "replicates"), [(10, 0.3, 4), (40, 0.1, 2), (150, 1.0, 1)])
def test_intervals_cover_and_equal_models_are_not_ranked_apart(n_models, observed, replicates):
    covered, disjoint = [], []
    for seed in range(replicates):
        items, theta = random_bank(150, "2pl", seed=seed), random_abilities(n_models, seed=seed)
        theta = (theta - theta.mean()) / theta.std(ddof=0)
        scores = fitted(simulate_responses(items, theta, seed=seed, missing=1 - observed)).abilities
        covered.extend(theta[scores.index].between(scores["low"], scores["high"]))
        equal = fitted(simulate_responses(items, 0 * theta, seed=seed, missing=1 - observed)).abilities
        disjoint.append(
            2 * (equal["rank_high"].to_numpy(int)[:, None] < equal["rank_low"].to_numpy(int)).mean()
        )
    assert np.mean(covered) >= 0.92
    assert np.mean(disjoint) <= 0.05


@quiet
def test_the_choice_of_model_goes_by_distinct_answers_to_an_item():
    items = random_bank(60)
    assert calibrate(simulate_responses(items, random_abilities(300))).model == "3pl"
    assert calibrate(simulate_responses(items, random_abilities(300), missing=0.8)).model == "1pl"
    copies = np.tile(simulate_responses(items, random_abilities(12)).values, (25, 1))
    bank = calibrate(Responses(copies, range(300), items.items.index))
    assert (bank.model, "12 distinct models" in bank.warnings[0]) == ("1pl", True)


def test_gaps_that_may_be_failures_give_the_accuracy_if_all_are_wrong():
    with pytest.warns(IrtbenchWarning) as caught:
        score(read_responses(CASES / "missing_failures.csv"), load_bank("gsm8k"))
    message = next(str(one.message) for one in caught if "gaps" in str(one.message))
    assert f"'half_of_failures_missing' 62.5% to {571 / 1284:.1%}" in message
    assert f"'hard_missing' 67.9% to {436 / 1284:.1%}" in message


@pytest.mark.filterwarnings("error:The unanswered items")
@pytest.mark.filterwarnings("ignore:Outside the range")
def test_random_gaps_are_not_suspected():
    bank = random_bank(200)
    assert len(score(simulate_responses(bank, random_abilities(300), missing=0.3), bank)) == 300


def test_a_chat_template_and_disagreeing_filters_are_warned_of(irtbench):
    result = irtbench("score", CASES / "chat", "--bank", "gsm8k")
    assert "ran without a chat template, but these ran with one" in result.err
    assert "'strict-match' gives 'acme/wren' 20%, but 'flexible-extract' gives 80%" in result.err
    assert "No interval for full_accuracy" in result.err
    assert "irtbench cat" in result.err


def test_a_bank_records_its_protocol_and_questions():
    responses = simulate_responses(random_bank(30), random_abilities(200))
    logged = responses.replace(protocol={"stop_tokens": [":"]}, fingerprints={"q1": "a", "q2": "b"})
    bank = calibrate(logged, "2pl")
    with pytest.warns(IrtbenchWarning, match="stopped at ':', but these at 'END'"):
        score(logged.replace(protocol={"stop_tokens": ["END"]}), bank)
    with pytest.warns(IrtbenchWarning, match="1 question differs from the bank's of the same id: 'q2'"):
        score(logged.replace(fingerprints={"q1": "a", "q2": "c", "q3": "d"}), bank)


@quiet
def test_item_errors_on_a_short_test_are_those_of_the_full_hessian():
    items = calibrate(read_responses(CASES / "five_items.csv"), "2pl", priors=False, tolerance=1e-4).items
    np.testing.assert_allclose(items["se_a"], [0.310, 0.145, 0.185, 0.162, 0.430], atol=0.002)


def test_a_bank_of_15_models_accuses_few_honest_ones_and_says_that_it_is_small(irtbench):
    irtbench("simulate", "--models", 215, "--out", "all.csv")
    everyone = pd.read_csv("all.csv")
    everyone[:15].to_csv("few.csv", index=False)
    everyone[15:18].to_csv("new.csv", index=False)
    irtbench("fit", "few.csv", "--out", "bank")
    assert "too small to tell" in irtbench("score", "new.csv", "--bank", "bank").err
    with pytest.warns(IrtbenchWarning):
        scored = card(Responses.from_frame(everyone[15:].set_index("model")), load_bank("bank"))
    assert scored.staleness.erratic.mean() <= 0.02

    backwards = everyone[:15].set_index("model").mean() < 0.6
    backwards.rename("backwards").to_frame().T.to_csv("odd.csv", index_label="model")
    said = irtbench("score", "odd.csv", "--bank", "bank").err
    assert "suspect the bank's size" in said
    assert "contamination" not in said


@pytest.fixture(scope="module")
def modest_bank():
    truth = random_bank(500, "2pl", seed=5)
    return truth, fitted(simulate_responses(truth, random_abilities(150, seed=5), seed=5), "2pl")


def newcomers(truth, n_models, shift=0.0):
    theta = shift + random_abilities(n_models, seed=6).rename(lambda name: f"new-{name}")
    return simulate_responses(truth, theta, seed=6)


@quiet
def test_honest_new_models_are_called_erratic_at_about_the_stated_rate(modest_bank):
    truth, bank = modest_bank
    scored = card(newcomers(truth, 600), bank)
    credit = optimism(scored.responses, bank, scored.table)
    assert scored.table["lz"].mean() < bank.abilities["lz"].mean() - 0.3
    assert 0 < (scored.table["lz"] + credit).mean() - bank.abilities["lz"].mean() < 0.5
    assert scored.staleness.erratic.mean() < 0.03
    assert not scored.staleness.stale


@pytest.mark.filterwarnings("ignore:Outside the range")
def test_a_bank_is_stale_for_stronger_models_and_for_models_that_it_predicts_badly(modest_bank):
    truth, bank = modest_bank
    with pytest.warns(IrtbenchWarning, match="no longer suit.*stronger than 99%.*--anchor"):
        score(newcomers(truth, 20, shift=3), bank)
    other_items = replace(
        truth, items=truth.items.assign(b=truth.items["b"] + np.resize([1, -1], len(truth)))
    )
    with pytest.warns(IrtbenchWarning, match="no longer suit.*predicted worse than 99%"):
        score(newcomers(other_items, 20), bank)


def test_score_takes_a_random_form_with_or_without_its_bank(irtbench):
    irtbench("simulate", "--bank", "truthfulqa", "--models", 2, "--out", "answers.csv")
    assert (
        irtbench("subset", "--bank", "truthfulqa", "--random", "--items", 100, "--out", "form.csv").status
        == 0
    )
    answers = pd.read_csv("answers.csv", index_col="model").reindex(
        columns=map(str, range(817)), fill_value=0
    )
    answers.to_csv("answers.csv")
    truth = answers.mean(axis=1)
    for options in ((), ("--bank", "truthfulqa")):
        for row in irtbench("score", "answers.csv", "--form", "form.csv", *options, "--format", "json").rows:
            assert row["full_accuracy"] == pytest.approx(truth[row["model"]], abs=0.15)
            assert 0.05 < row["full_accuracy_high"] - row["full_accuracy_low"] < 0.3
