"""Repeated trials and partial credit."""

import numpy as np
import pandas as pd
import pytest

from irtbench import InputError, Responses, calibrate, load_bank, read_responses, score, with_scores
from irtbench.irt.m2 import m2
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.agents.noise import half_test

TRUTH = random_bank(120, "2pl", seed=4)
THETA = random_abilities(250, seed=4)
THETA = (THETA - THETA.mean()) / THETA.std(ddof=0)


def own_chances(correlation):
    """Each cell's own chance: Beta around the curve, so that two trials of it have this correlation."""
    chances = TRUTH.probability(THETA)
    size = 1 / correlation - 1
    return np.random.default_rng(0).beta(size * chances, size * (1 - chances))


def repeated(correlation, trials):
    means = np.random.default_rng(1).binomial(trials, own_chances(correlation)) / trials
    return Responses(means, THETA.index, TRUTH.items.index, trials=trials)


def coverage(scores):
    return THETA.between(scores["low"], scores["high"]).mean()


@pytest.mark.parametrize(
    "trials", [5, 1100, np.random.default_rng(2).integers(1, 9, (250, 120))], ids=range(3)
)
def test_the_correlation_of_trials_is_recovered_and_intervals_cover(trials):
    responses = repeated(0.25, trials)
    bank = with_scores(calibrate(responses, "2pl"), responses)
    assert bank.dispersion == pytest.approx({"persistent": 0.25, "per_trial": 0.75}, abs=0.02)
    assert (bank.items["a"] / TRUTH.items["a"]).median() == pytest.approx(1, abs=0.05)
    assert 0.9 < coverage(bank.abilities) < 0.99


def test_partial_credit_is_less_noisy_than_right_or_wrong():
    responses = Responses(own_chances(0.1), THETA.index, TRUTH.items.index, trials=1)
    bank = with_scores(calibrate(responses, "2pl"), responses)
    assert bank.dispersion == pytest.approx({"persistent": 0.1, "per_trial": 0}, abs=0.01)
    assert 0.88 < coverage(bank.abilities) < 0.99
    single = score(simulate_responses(TRUTH, THETA), TRUTH)
    assert (bank.abilities["se"] / single["se"]).median() == pytest.approx(0.1**0.5, abs=0.05)


def test_a_bank_of_single_answers_scores_repeats_by_each_models_own_dispersion():
    responses = repeated(0.25, 8)
    table = score(responses, TRUTH)
    assert 0.91 < coverage(table) < 0.99
    pd.testing.assert_series_equal(table["full_accuracy"], responses.accuracy(), check_names=False)
    alone = score(responses.select(models=THETA.index[:1]), TRUTH)
    assert alone[["theta", "se"]].iloc[0].tolist() == pytest.approx(table[["theta", "se"]].iloc[0], abs=1e-3)


def test_trials_that_always_agree_are_worth_one_answer():
    once = simulate_responses(TRUTH, THETA)
    bank, plain = calibrate(once.replace(trials=50), "2pl"), calibrate(once, "2pl")
    assert bank.dispersion["persistent"] > 0.97
    np.testing.assert_allclose(bank.items["se_b"], plain.items["se_b"], rtol=0.03)


def test_m2_needs_right_or_wrong():
    bank = load_bank("arc")
    responses = Responses(np.full((1, 30), 0.5), ["m"], bank.items.index[:30], trials=2)
    with pytest.raises(InputError, match="M2 needs scores of 0 or 1"):
        m2(responses, bank)


def test_the_commands_take_counts(irtbench, tmp_path):
    responses = repeated(0.25, 5).select(models=THETA.index[:40], items=TRUTH.items.index[:30])
    long = (5 * responses.to_frame().stack()).round().astype(int).rename("successes").to_frame()
    long.assign(trials=5).to_csv(tmp_path / "counts.csv")
    fitted = irtbench("fit", "counts.csv", "--out", "bank")
    assert "A typical mean of 5 trials is worth 2." in fitted.err
    rows = irtbench("score", "counts.csv", "--bank", "bank", "--format", "json").rows
    assert {row["model"]: row["accuracy"] for row in rows} == pytest.approx(responses.accuracy().to_dict())


@pytest.mark.parametrize("pattern", ["input_table_math500_cot.csv", "terminalbench/responses_raw.jsonl"])
def test_halves_of_real_counts_agree_within_their_errors(mirror, pattern):
    responses = read_responses(next(mirror.glob(f"**/{pattern}")))
    sd = half_test(responses, responses.models.to_series(), n_folds=3, n_splits=3, n_draws=2)["estimate"]
    assert 0.8 < sd["dispersion"] < 1.25 < sd["trials"]
