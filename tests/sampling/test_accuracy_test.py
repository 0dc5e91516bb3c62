import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import irtbench
from irtbench import AccuracyTest, InputError, Responses
from irtbench.sampling.backtest import backtest
from irtbench.sampling.draws import Design, Sampler
from irtbench.sampling.estimator import unbiased_totals
from irtbench.sampling.predictor import fit_factors, item_factors
from irtbench.sampling.random_forms import random_form, score_random_form
from irtbench.sampling.replay import replay_models

N = 400


def finish(test, answers, batch=1, order=list):
    while not test.done:
        for item in order(test.next_items(batch)):
            test.skip(item) if np.isnan(answers[item]) else test.record(item, answers[item])
    return test


def scored(runs, truth):
    actual = runs["model"].map(truth)
    error = runs["accuracy"] - actual
    return ((runs["low"] <= actual) & (actual <= runs["high"])).mean(), error.mean(), (error**2).mean()


def taken(design, orders):
    sampler = Sampler(design, [0] * len(orders))
    sampler.take(orders)
    return sampler.draws


def test_every_step_is_unbiased_over_all_orders_of_drawing():
    scores = np.array([1, 0, 1, 0, 1, 0.5])
    weights, wrong = pd.Series([3.0, 1, 1, 2, 1.5, 2.5]), pd.Series([0.1, 0.6, 0.5, 1, 0, 0.5])
    design = Design(range(6), weights=weights, baseline=wrong)
    orders = np.array(list(itertools.permutations(range(6), 3)))
    draws = taken(design, orders)
    chance = draws.probability.prod(axis=1)
    totals = unbiased_totals(draws, scores[orders], design.weights[orders], draws.predicted_rest)
    assert chance.sum() == pytest.approx(1)
    assert chance @ totals == pytest.approx(np.average(scores, weights=weights))


def test_the_steps_are_des_rajs_as_in_the_r_package_fpest():
    # The example of fpest 0.1.1: desraj(c(16, 13, 12, 10), c(0.21, 0.34, 0.12, 0.10))$tvals
    design = Design(range(5), weights=pd.Series([0.21, 0.34, 0.12, 0.10, 0.23]))
    draws = replace(taken(design, np.arange(4)[None]), prediction=np.zeros((1, 4)))
    totals = unbiased_totals(draws, np.array([[16.0, 13, 12, 10]]), np.ones((1, 4)), np.zeros((1, 4)))
    assert totals[0] == pytest.approx([76.19048, 46.20588, 74, 74])


@pytest.mark.parametrize("aim", ["accuracy", "ability"])
def test_items_are_drawn_with_their_stated_probabilities(world, aim):
    sampler = Sampler(Design(world[0], draw_for=aim), range(2000))
    for _ in range(4):
        sampler.learn(world[2].values[0][sampler.draw(2)])
    # Only the true probabilities make the inverse's mean the number of items left.
    probability = sampler.draws.probability[:, 6:]
    assert (1 / probability).mean(axis=0) == pytest.approx([N - 6, N - 7], rel=0.05)
    assert probability.max() > 2 * probability.min()


def test_without_a_bank_it_is_the_mean_with_wilsons_interval():
    answers = pd.Series(np.random.default_rng(1).random(20_000) < 0.8, dtype=float).rename(index=str)
    test = finish(AccuracyTest(answers.index, margin=None, max_items=300), answers, batch=50)
    right = test.trace["response"].sum()
    assert test.accuracy == pytest.approx(right / 300, abs=1e-5)
    assert test.accuracy_interval == pytest.approx(proportion_confint(right, 300, method="wilson"), abs=0.003)


@pytest.mark.parametrize("kind", ["predictor", "curves", "scrambled"])
def test_intervals_hold_for_models_beyond_the_bank(world, kind):
    bank, _, new, _ = world
    if kind == "curves":
        bank = replace(bank, predictor=None)
    if kind == "scrambled":
        bank = replace(bank, predictor=bank.predictor.sample(frac=1, random_state=0).set_axis(new.items))
    tests = AccuracyTest(bank, margin=None, max_items=60), AccuracyTest(bank, margin=0.05)
    fixed, stopped = (replay_models(test, new, runs=40) for test in tests)
    for part in (fixed, stopped):
        coverage, bias, _ = scored(part, new.accuracy())
        assert coverage > 0.93
        assert abs(bias) < 0.005
    assert stopped[["low", "high"]].sub(stopped["accuracy"], axis=0).abs().max(axis=None) <= 0.05
    random = new.values.var(axis=1, ddof=1).mean() * (1 / 60 - 1 / N)
    assert scored(fixed, new.accuracy())[2] < (1.25 if kind == "scrambled" else 0.85) * random


def test_a_replay_is_the_live_test(world):
    bank, _, new, _ = world
    for run in replay_models(AccuracyTest(bank, margin=0.05), new.select(models=new.models[:2])).itertuples():
        test = finish(AccuracyTest(bank, margin=0.05, seed=run.seed), new.to_frame().loc[run.model])
        assert (test.n_items, test.stop_reason) == (run.n_items, "margin reached")
        assert list(test.items[run.asked]) == list(test.trace["item"])
        assert (test.accuracy, *test.accuracy_interval) == pytest.approx((run.accuracy, run.low, run.high))


def test_a_batch_may_be_answered_in_any_order_and_resumed(world):
    bank, answers = world[0], world[2].to_frame().iloc[0]
    first, second = (finish(AccuracyTest(bank, margin=0.06), answers, 8, order) for order in (list, reversed))
    pd.testing.assert_frame_equal(first.trace, second.trace)
    again = AccuracyTest(bank, **second.settings)
    for kind, item, *score in second.events:
        assert again.next_items(1) == [item] if kind == "draw" else again.record(item, *score) is None
    assert again.done and again.accuracy == pytest.approx(first.accuracy)


def test_quick_answers_wait_for_slow_ones(world):
    test = AccuracyTest(world[0], margin=None, max_items=40)
    slow, *quick = test.next_items(100)
    for item in quick:
        test.record(item, True)
    assert len(quick) == 39 and not test.done and test.next_items(5) == []
    assert test.next_item() == slow and test.accuracy_interval == (0, 1)
    test.record(slow, False)
    assert test.stop_reason == "item limit"


def test_a_reopened_skip_takes_its_answer_and_changes_no_draw(world):
    bank, _, new, _ = world
    answers = new.to_frame().iloc[0]
    gaps = answers.mask(np.arange(N) % 10 == 0)
    test = finish(AccuracyTest(bank, margin=None, max_items=60), gaps)
    before, (low, high) = test.trace, test.accuracy_interval
    skipped = list(before.loc[before["response"].isna(), "item"])
    for item in reversed(skipped):
        test.reopen(item, outage=True)
    assert test.pending == skipped and len(skipped) > 1 and not test.done
    for item in skipped:
        test.record(item, answers[item])
    assert test.done and list(test.trace["response"]) == list(answers[before["item"]])
    assert test.trace["probability"].equals(before["probability"])
    assert np.ptp(test.accuracy_interval) < high - low
    with pytest.raises(InputError, match="was not skipped"):
        test.reopen(skipped[0])


def test_skips_widen_the_interval_to_either_outcome(world):
    bank, old, _, _ = world
    answers = old.to_frame().iloc[0]
    failing = answers.mask((answers == 0) & (np.arange(N) % 2 == 0))  # half of the wrong answers crash
    test = finish(AccuracyTest(bank, margin=0.05), failing)
    low, high = test.accuracy_interval
    assert test.stop_reason == "skipped items prevent the margin"
    assert low <= answers.mean() and failing.fillna(1).mean() <= high
    short = finish(AccuracyTest(bank, margin=None, max_items=50), failing)
    assert short.n_skipped > 0 and short.n_items + short.n_skipped == 50


def test_asking_everything_is_exact_and_includes_filtered_items(world):
    bank, answers = world[0], world[2].to_frame().iloc[0]
    test = finish(AccuracyTest(bank, margin=None, max_items=10**6), answers, 64)
    assert len(bank) < test.n_items == N and test.stop_reason == "every item asked"
    assert (test.accuracy, *test.accuracy_interval) == pytest.approx([answers.mean()] * 3)


@pytest.mark.parametrize("value", [0, 1])
def test_unanimous_answers_leave_a_width(world, value):
    test = finish(AccuracyTest(world[0], margin=0.05), pd.Series(float(value), world[1].items))
    low, high = test.accuracy_interval
    assert low - 0.01 <= value <= high + 0.01 and high - low > 0.02


def test_graded_scores_give_a_narrower_interval_that_still_holds(world):
    bank, _, new, logits = world
    graded = Responses(1 / (1 + np.exp(-logits[150:])), new.models, new.items, trials=1)
    test = AccuracyTest(bank, margin=None, max_items=80)
    runs, binary = (replay_models(test, part, runs=15) for part in (graded, new))
    assert scored(runs, graded.accuracy())[0] > 0.93
    assert (runs["high"] - runs["low"]).mean() < 0.8 * (binary["high"] - binary["low"]).mean()


def test_a_baseline_shortens_the_test_of_its_fine_tune(world):
    bank, old, _, _ = world
    baseline = old.to_frame().iloc[0]
    tuned = baseline.mask(np.arange(N) % 20 == 0, 1)
    paired, alone = (finish(AccuracyTest(bank, baseline=given), tuned, 4) for given in (baseline, None))
    low, high = paired.difference_interval
    assert low <= tuned.mean() - baseline.mean() <= high
    assert paired.n_items < 0.7 * alone.n_items


def test_a_random_form_holds_over_draws_of_the_form(world):
    bank, _, new, _ = world
    runs = pd.concat(score_random_form(new, random_form(bank, 40, seed=seed), bank) for seed in range(40))
    coverage, bias, _ = scored(runs.reset_index(), new.accuracy())
    assert coverage > 0.93 and abs(bias) < 0.015
    form = random_form(bank, 40)
    gaps = score_random_form(new.select(items=form.index[5:]), form.sample(frac=1), new.items)
    assert (gaps["n_skipped"] == 5).all() and (gaps["high"] - gaps["low"] > 0.15).all()


def test_the_factor_model_recovers_planted_structure_despite_gaps(world):
    _, old, _, logits = world
    gaps = np.where(np.random.default_rng(0).random(old.shape) < 0.3, np.nan, old.values)
    intercept, loadings = fit_factors(gaps, 3)
    assert np.corrcoef(intercept, logits[:150].mean(axis=0))[0, 1] > 0.97
    assert np.corrcoef((loadings @ loadings.T).ravel(), np.cov(logits[:150].T).ravel())[0, 1] > 0.7


def test_a_renewed_predictor_keeps_what_the_old_one_knew(world):
    bank, _, new, _ = world
    renewed = irtbench.with_predictor(bank, new.select(items=new.items[:200]), previous=bank)
    before, after = (item_factors(one)["intercept"] for one in (bank, renewed))
    assert np.corrcoef(before[200:], after[200:])[0, 1] > 0.98
    assert (after - before)[:200].mean() > 0.05


def test_a_backtest_tests_the_later_models(world):
    _, old, new, _ = world
    everyone = Responses.from_frame(pd.concat([old.to_frame(), new.to_frame()]))
    dates = pd.Series(pd.date_range("2024-01-01", periods=170), everyone.models)
    table = backtest(everyone, 60, dates=dates, runs=400).set_index("method")
    assert table.loc["accuracy test", "error"] < 0.85 * table.loc["random items", "error"]
    assert table.loc["accuracy test", "items_saved"] > 20 > abs(table.loc["random items", "items_saved"])
    assert table.loc["accuracy test", "coverage"] > 0.92
    with pytest.raises(InputError, match="Give every model a date"):
        backtest(everyone, 60, dates=dates[1:])


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("gsm8k", {}, "load_bank"),
        ([], {}, "at least one item"),
        (["a", "a"], {}, "repeat"),
        (["a", "b"], {"margin": 3}, "0.03 for 3 points"),
        (["a", "b"], {"margin": None}, "needs a margin"),
        (["a", "b"], {"min_items": 3, "max_items": 2}, "cannot exceed"),
        (["a", "b"], {"baseline": pd.Series({"c": 1})}, "none of the items"),
        (["a", "b"], {"baseline": pd.Series({"a": 1, "b": 3})}, "others for 'b'"),
        (["a", "b"], {"weights": pd.Series({"a": 1})}, "needs a weight.*see 'b'"),
        (["a", "b"], {"se": 0.2}, "needs a Bank"),
        (["a", "b"], {"epochs": 0}, "epochs"),
        (["a", "b"], {"budget": -1}, "budget"),
    ],
)
def test_bad_settings_name_their_cause(source, settings, message):
    with pytest.raises(InputError, match=message):
        AccuracyTest(source, **settings)


def test_bad_answers_are_refused_and_change_nothing():
    test = AccuracyTest(["a"])
    with pytest.raises(InputError, match="not pending"):
        test.record("a", 1)
    for score in (2, np.nan, "yes", None):
        with pytest.raises(InputError, match="from 0 to 1"):
            test.record(test.next_item(), score)
    test.record("a", 1)
    assert test.done and test.accuracy_interval == (1, 1)
