"""Weights, ability, differences, retries, epochs, budgets and exposure, all from the one sampled test."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irtbench
from irtbench import AccuracyTest, AdaptiveTest, InputError, Responses
from irtbench.ability.scoring import estimate_abilities
from irtbench.irt.simulate import random_bank
from irtbench.sampling.replay import plan, replay, replay_models


def holds(runs, truth, low="low", high="high"):
    return ((runs[low] - 1e-9 <= truth) & (truth <= runs[high] + 1e-9)).mean()


def test_weights_give_the_mean_over_subtasks():
    rng = np.random.default_rng(0)
    sizes = np.array([300, 60, 20, 20])
    answers = pd.Series(rng.random(400) < np.repeat([0.9, 0.5, 0.2, 0.1], sizes), dtype=float)
    weights = pd.Series(np.repeat(1 / sizes, sizes))
    macro = answers.groupby(np.repeat(range(4), sizes)).mean().mean()
    test = AccuracyTest(answers.index, weights=weights, margin=0.06)
    runs = replay(test, np.tile(answers, (400, 1)), range(400))
    assert abs(answers.mean() - macro) > 0.2
    assert holds(runs, macro) > 0.93 and abs(runs["accuracy"].mean() - macro) < 0.01
    whole = AccuracyTest(answers.index, weights=weights, margin=None, max_items=400)
    assert whole.run(lambda item: answers[int(item)]).accuracy_interval == pytest.approx((macro, macro))


@pytest.mark.parametrize("scrambled", [False, True])
def test_ability_and_accuracy_hold_for_stronger_models_and_a_wrong_bank(world, scrambled):
    bank, _, new, _ = world
    if scrambled:
        new = Responses(new.values, new.models, np.random.default_rng(0).permutation(new.items))
    tests = [AdaptiveTest(bank, se=0, max_items=n) for n in (30, 100)]
    runs = pd.concat([replay_models(test, new, runs=12) for test in tests], ignore_index=True)
    truth = runs["model"].map(estimate_abilities(new, bank)["theta"])
    assert holds(runs, truth, "theta_low", "theta_high") > 0.93
    assert holds(runs, runs["model"].map(new.accuracy())) > 0.93
    assert (runs["theta"] - truth)[runs["n_items"] == 100].abs().mean() < 0.25


def test_once_every_item_is_asked_the_ability_is_that_of_score(world):
    bank, old, _, _ = world
    test = AdaptiveTest(bank, se=None).run(old.to_frame().iloc[3].get)
    whole = estimate_abilities(old, bank).iloc[3]
    assert test.stop_reason == "bank exhausted"
    assert (test.theta, test.se) == pytest.approx((whole["theta"], whole["se"]), abs=0.005)


def test_an_ability_test_stops_at_its_first_precise_step_as_its_replay_does(world):
    bank, old, _, _ = world
    run = replay_models(AdaptiveTest(bank, se=0.25), old.select(models=old.models[:1])).iloc[0]
    test = AdaptiveTest(bank, se=0.25, seed=int(run["seed"])).run(old.to_frame().iloc[0].get)
    assert (test.stop_reason, test.n_items) == ("precision reached", run["n_items"])
    assert test.theta == pytest.approx(run["theta"]) == test.trace["theta"].iloc[-1]
    assert test.se <= 0.25 < test.trace["se"].iloc[29:-1].min()


def test_a_model_below_the_bank_stops_early():
    test = AdaptiveTest(irtbench.load_bank("gsm8k")).run(lambda _: 0)
    assert (test.stop_reason, test.range) == ("no item helps", "below") and test.n_items < 200


@settings(max_examples=20, deadline=None)
@given(
    answers=st.lists(st.sampled_from([0, 1, 0.5, None]), min_size=12, max_size=12),
    options=st.sampled_from([{}, {"se": 0.3}, {"epochs": 2}, {"max_exposure": 0.5}]),
    seed=st.integers(0, 2**40),
)
def test_any_answers_give_a_sound_test_that_can_be_repeated(answers, options, seed):
    bank = random_bank(12)
    ask = dict(zip(bank.items.index, answers, strict=True)).get
    test = AccuracyTest(bank, seed=seed, **options).run(ask)
    low, high = test.accuracy_interval
    assert 0 <= low <= high <= 1 and (not test.n_items or low <= test.accuracy <= high)
    assert test.interval[0] <= test.theta <= test.interval[1]
    again = AccuracyTest(bank, **json.loads(json.dumps(test.settings))).run(ask)
    pd.testing.assert_frame_equal(again.trace, test.trace)


def test_a_test_that_has_no_answer_yet_says_so(world):
    for test in (AccuracyTest(world[0], baseline=world[1].to_frame().iloc[0]), AdaptiveTest(world[0])):
        assert test.trace.empty and np.isnan(test.accuracy) and test.accuracy_interval == (0, 1)
        assert test.interval == (-6, 6) and "running" in repr(test)


@pytest.mark.parametrize("graded", [False, True])
def test_once_every_item_is_asked_the_difference_is_compares(graded):
    rng = np.random.default_rng(0)
    scores = rng.random((2, 80)) if graded else rng.random((2, 80)) < [[0.7], [0.5]]
    both = Responses(scores, ["new", "old"], range(80), trials=1)
    new, old = (both.to_frame().loc[name] for name in both.models)
    test = AccuracyTest(both.items, baseline=old, margin=None, max_items=80).run(new.get)
    expected = irtbench.compare(both, baseline="old").iloc[0]
    assert (test.difference, *test.difference_interval) == pytest.approx(
        expected[["difference", "low", "high"]].tolist()
    )


def test_two_runs_of_one_stochastic_model_seldom_differ():
    rng = np.random.default_rng(0)
    chances, differ = rng.beta(0.5, 0.5, 300), []
    for seed in range(40):
        first, *others = (rng.random((6, 300)) < chances).astype(float)
        test = AccuracyTest(range(300), baseline=pd.Series(first), margin=0.01)
        runs = replay(test, np.array(others), range(5 * seed, 5 * seed + 5))
        differ.append(1 - holds(runs, 0, "difference_low", "difference_high"))
    assert np.mean(differ) < 0.08


def test_a_model_that_is_almost_never_right_does_not_beat_itself():
    answers = pd.Series((np.arange(1000) % 150 == 0).astype(float))
    runs = replay(AccuracyTest(answers.index, baseline=answers), np.tile(answers, (100, 1)), range(100))
    assert holds(runs, 0, "difference_low", "difference_high") == 1


def test_a_baseline_that_lacks_items_widens_the_difference_by_them(world):
    baseline = world[1].to_frame().iloc[0]
    whole, lacking = (
        AccuracyTest(baseline.index, baseline=one, margin=None, max_items=400).run(baseline.get)
        for one in (baseline, baseline.iloc[20:])
    )
    assert np.ptp(lacking.difference_interval) > np.ptp(whole.difference_interval) + 20 / 400 - 0.005


def test_a_regression_on_the_easiest_items_is_allowed_for(world):
    bank, old, _, _ = world
    regressed = old.replace(values=old.values * (old.item_accuracy().rank(pct=True) < 0.95).to_numpy())
    tests = AccuracyTest(bank, margin=None, max_items=100), AccuracyTest(bank, margin=0.05)
    runs = pd.concat([replay_models(test, regressed, runs=4) for test in tests], ignore_index=True)
    assert (runs["low"] > runs["model"].map(regressed.accuracy())).mean() < 0.045


@pytest.mark.parametrize("mean", [0.01, 0.05, 0.1])
def test_small_mean_scores_are_covered(mean):
    rng = np.random.default_rng(0)
    scores = rng.binomial(8, rng.beta(2 * mean, 2 * (1 - mean), (300, 500))) / 8
    tests = [AccuracyTest(range(500), margin=None, max_items=n) for n in (30, 100)] + [
        AccuracyTest(range(500))
    ]
    assert min(holds(replay(test, scores, range(300)), scores.mean(axis=1)) for test in tests) > 0.94


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_retry_allows_for_a_bad_first_try_unless_it_was_an_outage(higher_is_better):
    def good_limit(outage):
        """Half of the first tries are bad and crash, and every retry is good."""
        test = AccuracyTest(range(200), margin=None, max_items=200, higher_is_better=higher_is_better)
        test.run(lambda item: higher_is_better if int(item) % 2 else None)
        for item in range(0, 200, 2):
            test.reopen(item, outage=outage)
        low, high = test.run(lambda _: higher_is_better).accuracy_interval
        return low if higher_is_better else 1 - high

    assert (good_limit(outage=False), good_limit(outage=True)) == pytest.approx((0.5, 1))


def test_epochs_ask_every_item_once_before_any_twice_and_end_exact():
    trials = np.random.default_rng(0).random((20, 3)) < 0.5
    left = {str(item): list(row) for item, row in enumerate(trials)}
    test = AccuracyTest(left, epochs=3, margin=0.001)
    while not test.done:
        batch = test.next_items(7)
        assert len(set(batch)) == len(batch) > 0
        for item in reversed(batch):
            test.record(item, left[item].pop())
    assert all(len(set(test.trace["item"][start : start + 20])) == 20 for start in (0, 20, 40))
    assert (test.n_items, test.accuracy, *test.accuracy_interval) == pytest.approx((60, *[trials.mean()] * 3))


def test_epochs_cover_with_fewer_episodes_than_whole_items():
    rng = np.random.default_rng(0)
    trials = (rng.random((400, 90, 5)) < rng.beta(0.4, 0.5, (400, 90, 1))).astype(float)
    rounds = replay(AccuracyTest(range(90), epochs=5, margin=0.05), trials, range(400))
    whole = replay(AccuracyTest(range(90), margin=0.05), trials.mean(axis=2), range(400))
    assert holds(rounds, trials.mean(axis=(1, 2))) > 0.93
    assert rounds["n_items"].mean() < 0.5 * 5 * whole["n_items"].mean()


def test_a_budget_stops_the_test_and_counts_what_skips_cost():
    def ask(item):
        return {"score": None if item.endswith("7") else 1, "cost": 0.5}

    test = AccuracyTest(range(500), budget=20).run(ask)
    assert (test.stop_reason, test.cost, test.n_items + test.n_skipped) == ("budget spent", 20, 40)
    with pytest.raises(InputError, match="needs costs"):
        AccuracyTest(range(500), budget=20).run(lambda _: 1)
    with pytest.raises(InputError, match="cost of item"):
        AccuracyTest(range(500)).run(lambda _: {"score": 1, "cost": "3"})


def test_known_answers_count_as_seen_and_bias_nothing(world):
    bank, old, _, _ = world
    answers = old.to_frame().iloc[0]
    known = answers[answers == 1].iloc[:60]  # chosen, and all right
    test = AccuracyTest(bank, margin=None, max_items=120, known=known).run(answers.get)
    assert test.n_items == 120 and not {item for _, item, *_ in test.events} & set(known.index)
    fresh = AccuracyTest(bank, margin=None, max_items=120, known=known)
    runs = replay(fresh, np.tile(answers[fresh.items], (300, 1)), range(300))
    assert holds(runs, answers.mean()) > 0.93 and abs(runs["accuracy"].mean() - answers.mean()) < 0.01
    assert runs["accuracy"][0] == pytest.approx(test.accuracy)


def test_the_exposure_cap_holds_when_all_models_are_alike(world):
    seen = pd.Series(0, world[1].items)
    for seed in range(100):
        test = AdaptiveTest(world[0], max_exposure=0.3, seed=seed)
        seen[test.next_items(500)] += 1
    assert seen.sum() == 100 * 120 and seen.max() / 100 < 0.3 + 4 * np.sqrt(0.21 / 100)


def test_the_plan_holds_most_tests(world):
    bank, old, _, _ = world
    planned = plan(AccuracyTest(bank, margin=0.05)).iloc[0]
    lengths = replay_models(AccuracyTest(bank, margin=0.05), old)["n_items"]
    assert lengths.between(planned["items_low"], planned["items_high"]).mean() > 0.8
    assert planned["items_high"] < 3 * planned["items_low"]
