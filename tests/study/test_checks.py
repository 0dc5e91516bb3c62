"""The study's designs, and the advice that rests on its results."""

import numpy as np
import pandas as pd
import pytest

from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.filters import MIN_MODELS
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.responses import Responses
from study.checks.assumptions import (
    count_components,
    explained_variance,
    planted_faults,
    refitted_m2,
    residual_statistics,
)
from study.checks.cases import Case, cross_fit
from study.checks.prediction import rank_prediction
from study.intervals import jackknife
from study.workspace import Results


def advised_sizes(curve):
    """The rule behind `calibration.MIN_MODELS`, applied to a `recovery_curve`.

    The 2PL and the 3PL are each advised from the smallest size at which, and at every size above which,

    - simulated answers give back the order of both slopes and difficulties with a mean Spearman correlation
      of at least 0.8, and
    - it predicts held-out real lineages better than each simpler model, by a 95% interval that excludes zero.
      A size beyond what every real benchmark can supply is judged by the first condition alone.

    The size is infinite if not even the largest meets the rule.
    """
    advised = {"1pl": 0.0}
    for model in ("2pl", "3pl"):
        estimate, low = (curve.loc[model, column].unstack() for column in ("estimate", "low"))
        recovered = (estimate[["difficulty", "slope"]] >= 0.8).all(axis=1)
        met = recovered & ~(low.filter(like="gain_over_") <= 0).any(axis=1)
        from_here_on = met[::-1].cummin()
        advised[model] = min(from_here_on.index[from_here_on], default=np.inf)
    return advised


def simulated_case(fault=None):
    """600 models in lineages of four, on 100 items."""
    bank, theta = random_bank(100), random_abilities(600)
    values = simulate_responses(bank, theta).values.copy()
    lineages = np.arange(600) // 4
    if fault == "two abilities":
        values[:, 50:] = simulate_responses(bank, random_abilities(600, seed=1), seed=1).values[:, 50:]
    if fault == "repeated items":
        values[:, -20:] = values[:, :20]
    if fault == "cloned models":
        values = values[lineages * 4]
    responses = Responses(values, theta.index, bank.items.index)
    return Case(responses, calibrate(responses, "3pl", filter_items=False), pd.Series(lineages, theta.index))


def check_statistics(case):
    return residual_statistics(case, case.abilities) | {"rmsea": refitted_m2(case.responses)["rmsea"]}


@pytest.fixture(scope="module")
def curve(root):
    return Results(root / "data_irt").read("checks/recovery", ["item_model", "models", "statistic"])


@pytest.fixture(scope="module")
def case():
    return simulated_case()


@pytest.fixture(scope="module")
def folds(case):
    return cross_fit({"one": case})["one"]


def test_the_advised_sample_sizes_follow_from_the_tracked_recovery_curve(curve):
    assert advised_sizes(curve) == MIN_MODELS, "Set calibration.MIN_MODELS to what the curve now gives."


@pytest.mark.parametrize(
    ("size", "statistic", "column", "advised"),
    [
        (200, "slope", "estimate", 500),
        (200, "gain_over_2pl", "low", 500),
        (500, "difficulty", "estimate", np.inf),
    ],
)
def test_a_size_that_fails_either_condition_rules_out_all_smaller_ones(
    curve, size, statistic, column, advised
):
    worse = curve.copy()
    worse.loc[("3pl", size, statistic), column] = -0.001
    assert advised_sizes(worse) == MIN_MODELS | {"3pl": advised}


def test_each_check_moves_when_its_assumption_breaks(case):
    alarms = {
        "two abilities": {"rmsea": 0.025, "eigenvalue": 0.04},
        "repeated items": {"rmsea": 0.04, "q3_share": 0.003},
        "cloned models": {"rmsea": 0.04, "design_effect": 3.9},
    }
    sound = check_statistics(case)
    for fault, limits in alarms.items():
        broken = check_statistics(simulated_case(fault))
        for statistic, limit in limits.items():
            assert sound[statistic] < limit < broken[statistic], (fault, statistic)


def test_folds_hold_out_each_model_once_with_all_its_relatives(case, folds):
    assert sorted(model for fold in folds for model in fold.test.responses.models) == sorted(
        case.responses.models
    )
    for fold in folds:
        assert set(fold.training.lineages).isdisjoint(fold.test.lineages)
        assert fold.test.bank.abilities.index.equals(fold.training.responses.models)


def test_false_alarms_are_near_their_rate_and_shuffled_logs_are_found(folds):
    estimate = planted_faults(folds, n_draws=5)["estimate"].sort_index()
    for cutoff in ("empirical", "textbook"):
        assert estimate["none", cutoff] == pytest.approx(0.05, abs=0.04)
    assert estimate["out of order", "empirical"] > 0.8


def test_prediction_is_by_rank_and_by_model_name(case):
    outcome = np.exp(5 * case.responses.accuracy()).iloc[:100:-1].to_frame("outcome")
    table = rank_prediction(case, outcome, n_draws=20).loc["outcome"]
    assert table.loc["accuracy", "estimate"] == pytest.approx(1)
    assert table.loc["gain", "high"] < 0


def test_the_jackknife_of_a_mean_is_students_interval():
    values = pd.Series([-3.0, 1, 0, 2, -4], index=list("abcde"))
    row = jackknife(lambda models: {"mean": values[models].mean()}, values.index.to_series(), 5).loc["mean"]
    assert row["high"] - row["estimate"] == pytest.approx(2.776445 * values.sem())


@pytest.mark.parametrize(("fault", "fewest", "most"), [(None, 1, 2), ("two abilities", 2, 4)])
def test_further_components_are_counted_and_predict_only_where_they_are_real(fault, fewest, most):
    case = simulated_case(fault)
    counted = count_components(case, n_groups=3)["estimate"]["all"]
    gain = explained_variance(cross_fit({"one": case})["one"], n_draws=20)["estimate"].sort_index()
    assert fewest <= counted["components"] <= most
    assert counted["implied_rmsea"] == pytest.approx(refitted_m2(case.responses)["rmsea"], abs=0.02)
    assert (gain["all", "gain", 2] > 0.02) == bool(fault)
    assert gain["simulated", "gain", 16] < 0
