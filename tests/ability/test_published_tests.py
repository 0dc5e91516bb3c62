import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import minimize_scalar

from irtbench import AdaptiveTest, InputError
from irtbench.ability.adaptive import PRESETS, replay
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.resampling import model_seed
from irtbench.responses import Responses


@pytest.fixture(scope="module")
def bank():
    return random_bank(120, seed=1)


@pytest.fixture(scope="module")
def responses(bank):
    return simulate_responses(bank, random_abilities(40), missing=0.1)


def sit(test, answer):
    while not test.done:
        item = test.next_item()
        if np.isnan(answer(item)):
            test.skip(item)
        else:
            test.record(item, answer(item))
    return test


def posterior_density(bank, trace):
    a, b, c = bank.items.loc[trace["item"], ["a", "b", "c"]].to_numpy().T
    right = trace["response"].to_numpy() == 1

    def density(theta):
        chance = c + (1 - c) / (1 + np.exp(-a * (theta - b)))
        return np.exp(-(theta**2) / 2) * np.where(right, chance, 1 - chance).prod()

    return density


def alternating(item):
    return int(item[1:]) % 2


def test_atlas_uses_the_posterior_mean(bank):
    test = sit(AdaptiveTest(bank, preset="atlas", max_items=8), alternating)
    density = posterior_density(bank, test.trace)
    mass, first = (quad(lambda t, k=k: t**k * density(t), -4, 4, epsabs=0)[0] for k in range(2))
    assert test.theta == pytest.approx(first / mass, abs=1e-3)


def test_fluid_uses_the_mode_and_a_fixed_length():
    bank = random_bank(150, "2pl")
    test = sit(AdaptiveTest(bank, preset="fluid", se=0.9), alternating)
    density = posterior_density(bank, test.trace)
    mode = minimize_scalar(lambda theta: -np.log(density(theta)), bounds=(-3, 3)).x
    assert (test.n_items, test.stop_reason) == (100, "item limit")
    assert test.theta == pytest.approx(mode, abs=1e-3)


@pytest.mark.parametrize(("preset", "places"), [("fluid", {0}), ("atlas", {0, 1, 2, 3, 4})])
def test_items_come_from_the_most_informative(bank, preset, places):
    trace = sit(AdaptiveTest(bank, preset=preset, max_items=50), alternating).trace
    found = set()
    for step in range(1, len(trace)):
        information = pd.Series(bank.information(round(trace["theta"][step - 1], 2)), bank.items.index)
        ranking = information.drop(trace["item"][:step]).sort_values(ascending=False)
        found.add(ranking.index.get_loc(trace["item"][step]))
    assert found == places


def test_atlas_starts_with_a_random_central_item(bank):
    first = {AdaptiveTest(bank, preset="atlas", seed=seed).next_item() for seed in range(40)}
    assert len(first) > 15
    assert (bank.items.loc[list(first), "b"].abs() < 0.5).all()


@pytest.mark.parametrize(
    "settings", [*({"preset": name} for name in PRESETS), {"preset": "atlas", "max_exposure": 0.5}]
)
def test_replay_gives_what_live_tests_give(bank, responses, settings):
    settings = {"se": 0.3, "max_items": 45, **settings}
    answers = responses.to_frame().iloc[:6]
    run = replay(Responses.from_frame(answers), bank, seed=3, **settings)
    for model, row in run.scores.iterrows():
        test = AdaptiveTest(bank, seed=model_seed(3, model), **settings).run(answers.loc[model].get)
        assert (test.theta, test.se, test.accuracy) == pytest.approx(tuple(row[["theta", "se", "accuracy"]]))
        assert test.stop_reason == row["stop_reason"]
        assert set(test.trace.dropna()["item"]) == set(run.seen.columns[run.seen.loc[model]])


def test_a_model_is_tested_alike_whoever_else_is(bank, responses):
    together = replay(responses, bank, preset="atlas", se=0.3).scores
    alone = replay(responses.select(models=responses.models[7:9]), bank, preset="atlas", se=0.3).scores
    pd.testing.assert_frame_equal(alone, together.iloc[7:9])


@given(
    answers=st.lists(st.sampled_from([0, 1, np.nan]), min_size=25, max_size=25),
    preset=st.sampled_from(list(PRESETS)),
    seed=st.integers(0, 2**40),
)
def test_any_answers_give_a_sound_test_that_can_be_resumed(answers, preset, seed):
    bank = random_bank(25)
    answer = dict(zip(bank.items.index, answers, strict=True)).get
    test = sit(AdaptiveTest(bank, preset=preset, seed=seed, max_items=20), answer)
    assert test.trace["item"].is_unique and test.n_items == test.trace["response"].count() <= 20
    assert 0 <= test.accuracy <= 1 and np.isnan(test.accuracy_interval).all()
    assert test.interval[0] < test.theta < test.interval[1]
    again = sit(AdaptiveTest(bank, **json.loads(json.dumps(test.settings))), answer)
    pd.testing.assert_frame_equal(again.trace, test.trace, check_exact=True)


def test_a_skipped_item_is_not_scored(bank):
    test = AdaptiveTest(bank, preset="atlas")
    test.record(test.next_item(), True)
    before, skipped = (test.theta, test.se, test.accuracy, test.n_items), test.next_item()
    test.skip(skipped)
    assert (test.theta, test.se, test.accuracy, test.n_items) == before
    assert test.next_item() != skipped


def test_it_stops_at_the_first_precise_step_after_the_minimum(bank):
    test = sit(AdaptiveTest(bank, preset="atlas", se=0.35, min_items=5), alternating)
    assert test.stop_reason == "precision reached"
    assert test.se <= 0.35 < test.trace["se"].iloc[4:-1].min()
    assert sit(AdaptiveTest(bank, preset="atlas", se=5, min_items=7), alternating).n_items == 7


def test_the_whole_bank_gives_the_exact_accuracy():
    test = sit(AdaptiveTest(random_bank(9), preset="atlas"), alternating)
    assert test.stop_reason == "bank exhausted"
    assert test.accuracy == pytest.approx(5 / 9)
    with pytest.raises(InputError, match="has ended"):
        test.next_item()


def test_filtered_items_count_towards_accuracy():
    easy = pd.DataFrame({"reason": "too easy", "accuracy": 1.0}, index=["x", "y", "z"])
    test = sit(AdaptiveTest(replace(random_bank(9), excluded=easy), preset="atlas"), alternating)
    assert test.accuracy == pytest.approx(8 / 12)
    assert not test.calibrated


def test_the_cap_holds_even_when_all_models_are_alike(bank):
    alike = simulate_responses(bank, 0 * random_abilities(600))
    free, capped = (
        replay(alike, bank, preset="fluid", max_items=10, max_exposure=cap).seen for cap in (None, 0.3)
    )
    assert free.mean().max() == 1
    assert capped.mean().max() < 0.3 + 3 * np.sqrt(0.3 * 0.7 / 600)


def test_a_model_without_answers_gets_no_estimate(bank, responses):
    answers = responses.to_frame().iloc[:2]
    answers.iloc[0] = np.nan
    scores = replay(Responses.from_frame(answers), bank, preset="atlas").scores
    assert scores["theta"].isna().tolist() == scores["accuracy"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "best"},
        {"se": -0.1},
        {"se": float("nan")},
        {"se": "0.1"},
        {"seed": -1},
        {"max_items": 0},
        {"max_items": 2.5},
        {"min_items": 40, "max_items": 20},
        {"max_exposure": 0},
        {"max_exposure": 25},
    ],
)
@pytest.mark.parametrize("preset", ["default", "atlas"])
def test_bad_settings_are_named(bank, settings, preset):
    with pytest.raises(InputError, match=next(iter(settings))):
        AdaptiveTest(bank, **{"preset": preset} | settings)


@pytest.mark.parametrize("answer", [0.5, 2, "1", "False", None, float("nan"), [1]])
def test_a_bad_answer_changes_nothing(bank, answer):
    test = AdaptiveTest(bank, preset="atlas")
    with pytest.raises(InputError, match="must be True, False"):
        test.record(test.next_item(), answer)
    assert test.trace.empty


def test_only_the_pending_item_can_be_recorded(bank):
    with pytest.raises(InputError, match="not pending"):
        AdaptiveTest(bank, preset="atlas").record("another", True)
