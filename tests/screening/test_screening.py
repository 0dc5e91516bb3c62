"""Saturation, items that need no question, alike items and SMART filtering, against planted truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cosine

import irtbench
from irtbench import Responses
from irtbench.screening.blind import excess_over_chance
from irtbench.screening.reading_list import reading_list
from irtbench.screening.saturation import saturation
from study.flaws.removal import accuracy_without_random

LETTERS = np.array(list("ABCDEF"))


def run_of(chosen, key, n_options):
    items = range(len(key))
    questions = pd.DataFrame({"options": [tuple(LETTERS[:k]) for k in n_options], "key": LETTERS[key]}, items)
    return Responses(chosen == key, range(len(chosen)), items, answers=LETTERS[chosen], questions=questions)


def test_saturation_counts_what_the_top_models_share():
    values = [[1, 1, 1, 0, 1], [1, 1, 0, 0, np.nan], [0, 0, 0, 1, 0]]
    top = saturation(Responses(values, "abc", "vwxyz"), top=2)
    assert [list(one) for one in (top.all_solve, top.separating, top.all_miss)] == [["v", "w"], ["x"], ["y"]]
    assert top.headroom == pytest.approx(0.2)


@pytest.mark.parametrize("n_models", [8, 250])
def test_without_logged_answers_the_blind_test_is_the_binomial_test(n_models):
    values = np.random.default_rng(0).random((n_models, 20)) < 0.3
    found = irtbench.blind_items(Responses(values, range(n_models), range(20)), n_options=4)
    tests = [stats.binomtest(int(k), n_models, 0.25, alternative="greater") for k in values.sum(axis=0)]
    assert found["p"].tolist() == pytest.approx([test.pvalue for test in tests])


def test_unequal_chances_are_combined_exactly():
    chosen = np.array([[0, 0, 0, 1], [0, 1, 1, 1], [1, 0, 1, 0]])
    found = irtbench.blind_items(run_of(chosen, np.zeros(4, dtype=int), [2] * 4))
    chances = np.array([2 + 1, 0 + 1, 2 + 1]) / (3 + 2)
    outcomes = [one for one in itertools.product([0, 1], repeat=3) if sum(one) >= 2]
    assert found["p"]["0"] == pytest.approx(
        sum(np.where(one, chances, 1 - chances).prod() for one in outcomes)
    )


def test_a_liking_for_one_position_and_few_options_are_not_taken_for_skill():
    rng = np.random.default_rng(0)
    n_options = rng.choice([2, 4, 6], 900)
    key = rng.integers(n_options)
    chosen = np.where(rng.random((12, 900)) < 0.6, 0, rng.integers(n_options, size=(12, 900)))
    assert irtbench.blind_items(run_of(chosen, key, n_options))["blind"].mean() <= 0.05
    naive = irtbench.blind_items(Responses(chosen == key, range(12), range(900)), n_options=4)
    assert naive["blind"].mean() > 0.2
    chosen[:, :30] = key[:30]
    found = irtbench.blind_items(run_of(chosen, key, n_options)).iloc[:30]
    assert (found.loc[key[:30] > 0, "q"] < 0.05).all()


def test_models_with_a_shared_habit_pass_by_luck_and_the_interval_still_holds():
    covered, passed, lucky = [], 0, 0
    for rng in map(np.random.default_rng, range(200)):
        habit, key = rng.integers(4, size=(2, 100))
        chosen = np.where(rng.random((6, 100)) < 0.9, habit, rng.integers(4, size=(6, 100)))
        found = irtbench.blind_items(run_of(chosen, key, [4] * 100))
        excess = excess_over_chance(found)
        covered.append(excess["low"] <= 0 <= excess["high"])
        passed += found["blind"].sum()
        lucky += found["lucky"].sum()
    assert stats.binomtest(int(sum(covered)), len(covered), 0.95).pvalue > 0.01
    assert passed > 0.2 * 200 * 100 and lucky == pytest.approx(passed, rel=0.08)


def test_alike_items_are_found_by_their_vectors_or_their_words(choose):
    responses = choose(3, 150)
    vectors = np.random.default_rng(0).normal(size=(150, 64))
    vectors[[7, 140]] = 3 * vectors[[2, 9]] + [[0], [0.3]]
    pairs = irtbench.similar_items(responses, lambda texts: vectors)
    assert pairs[["item", "other"]].to_numpy().tolist() == [["q2", "q7"], ["q9", "q140"]]
    assert pairs["distance"][1] == pytest.approx(cosine(vectors[9], vectors[140]), abs=1e-4)
    questions = responses.questions.replace({"text": {"Question q5?": " question\nQ1?"}})
    repeats = irtbench.similar_items(responses.replace(questions=questions), None)
    assert repeats.to_numpy().tolist() == [["q1", "q5", 0]]


def test_smart_removes_what_each_step_should_and_no_more():
    values = np.zeros((10, 40))
    values[:7, :20] = values[0, 20:] = 1
    responses = Responses(values, range(10), range(40))
    withheld = Responses([[1, 1, 1], [1, 1, 0]], range(2), [20, 21, 22])
    similar = pd.DataFrame({"item": [30, 30, 30, 35, 21], "other": [31, 32, 33, 36, 39]})
    removed = irtbench.smart_filter(responses, withheld=withheld, similar=similar)
    assert removed.iloc[:20].value_counts().to_dict() == {"easy": 18, "": 2}
    assert list(removed.index[removed == "no question"]) == ["20", "21"]
    assert [(part == "similar").sum() for part in np.split(removed.to_numpy(), [30, 34, 37])] == [0, 2, 1, 0]
    one_family = pd.Series(["copies"] * 7 + list("xyz"), responses.models)
    assert (irtbench.smart_filter(responses, lineages=one_family) == "").all()


def test_random_removal_takes_as_many_items():
    accuracy = accuracy_without_random(Responses(np.eye(8), range(8), range(8)), 3, n_draws=5, seed=0)
    assert ((accuracy == 0).sum() == 3).all() and (accuracy.max() == 0.2).all()


def test_an_item_is_more_suspect_in_a_domain_full_of_wrong_keys(choose):
    responses = choose(14, 200, wrong_keys=20)
    plain = reading_list(responses)["suspicion"]
    domains = pd.Series(np.repeat(["bad", "good"], [40, 160]), responses.items)
    change = reading_list(responses.replace(domains=domains))["suspicion"] - plain
    assert (change[domains == "bad"] > 0).all() and (change[domains == "good"] < 0).all()
