"""The studies of notebooks 04, 06 and 08: their rivals, designs and summaries."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from irtbench import AccuracyTest, Bank
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.accuracy import rivals
from study.adaptive.replication import Holdout, on_fine_grid, sibling_ranks
from study.adaptive.traces import rescore_traces, trace_accuracy
from study.calibration.banks import default_bank, fit_curves
from study.holdouts.ageing import CUT, FRESH, OLD, WEAK, banks_by_age, late_and_earlier
from study.holdouts.crossed import Arm, uncapped_abilities, with_slopes
from study.short_tests import POOLED, as_runs, intervals, outcomes, resample, scrambled, summarise

TRUTH = random_bank(200, "2pl", seed=1)


@pytest.fixture(scope="module")
def training():
    return simulate_responses(TRUTH, random_abilities(200, seed=1), seed=1)


@pytest.fixture(scope="module")
def familiar():
    return simulate_responses(TRUTH, random_abilities(100, seed=2), seed=2)


@pytest.fixture(scope="module")
def bank(training):
    return default_bank(training)


@pytest.fixture(scope="module")
def one_parameter(training):
    return fit_curves(training, "1pl", filter_items=False)


def means(runs, tested):
    return outcomes(runs, tested).mean()


def test_atlas_published_traces_are_reproduced(mirror):
    (archive,) = mirror.glob("*/ATLAS/*/arc/atlas_arc_random/selected_items.zip")
    items = pd.read_csv(archive.parents[1] / "irt_item_parameters_combined.csv", index_col=0)
    bank = Bank(items=pd.DataFrame({"a": items["a1"], "b": -items["d"] / items["a1"], "c": items["g"]}))
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith("_items.csv"))[::20]
        traces = pd.concat(pd.read_csv(io.BytesIO(files.read(name))).assign(model=name) for name in names)
    traces = traces.rename(columns={"order": "step", "item_id": "item", "score": "response"})
    theirs = traces.groupby("model")[["theta", "se"]].last()
    assert len(theirs) > 50
    np.testing.assert_allclose(rescore_traces(traces, bank), theirs, atol=1e-5)


def test_the_released_rule_changes_only_unseen_items_without_a_positive_slope():
    bank = Bank(items=pd.DataFrame({"a": [1, -1, -1, 1], "b": 0.0, "c": 0.2}, index=list("wxyz")))
    traces = pd.DataFrame({"model": "m", "item": ["w", "x"], "response": [0, 1]})
    accuracy = trace_accuracy(traces, pd.Series({"m": 0.0}), bank).loc["m"]
    assert accuracy.to_dict() == pytest.approx({"plain": 2.2 / 4, "released": 1.8 / 4})


def test_the_fine_grid_integrates_over_the_items_asked():
    bank = Bank(items=pd.DataFrame({"a": 30.0, "b": [0.05, 0.15, 2.0], "c": 0.0}, index=list("xyz")))
    answers = pd.DataFrame([[1, 0, np.nan]], ["m"], bank.items.index)
    grid = np.linspace(-6, 6, 24001)
    right = bank.probability(grid)
    theta = np.average(grid, weights=right[:, 0] * (1 - right[:, 1]) * np.exp(-(grid**2) / 2))
    se = (1 + bank.information(np.array([theta]))[0, :2].sum()) ** -0.5
    assert on_fine_grid(answers, bank).loc["m"].tolist() == pytest.approx([theta, se], abs=2e-3)


def test_adaptive_items_measure_ability_better_than_as_many_random_ones(familiar):
    holdout = Holdout(TRUTH, familiar)
    adaptive, random = holdout.atlas(se=None, max_items=20), holdout.random(20)
    assert set(adaptive["items"]) == set(random["items"]) == {20}
    assert adaptive.loc["ability", "error"].mean() < random.loc["ability", "error"].mean()


def test_rank_distance_is_zero_for_the_sibling_itself_and_falls_with_length(familiar):
    found = sibling_ranks(familiar, TRUTH, familiar.accuracy().iloc[::-1])
    distance = {method: table["error"].mean() for method, table in found.items()}
    assert 0 == distance["whole"] < distance["fluid@100"] < distance["fluid@10"]
    assert distance["mean@100"] < distance["mean@10"]


def test_only_random_items_with_the_correction_survive_a_useless_bank(bank, training, familiar):
    useless = scrambled(familiar)
    coverage = {
        (selection, correction): means(runs, useless)["coverage"]
        for selection in ("random", "information")
        for correction, runs in Arm(bank, training, selection, 50).run(useless, 600).items()
    }
    assert coverage.pop(("random", "with")) > 0.92 > max(coverage.values())


@pytest.mark.parametrize("replace", [True, False])
def test_active_querying_is_unbiased_with_a_useless_bank(bank, familiar, replace):
    useless = scrambled(familiar)
    rival = rivals.active_querying(
        rivals.factor_table(bank, useless), 50, 1000, tau=0.25, beta=1, replace=replace
    )
    runs = rival(useless)
    found = means(runs, useless)
    assert abs(found["bias"]) < 3 * np.sqrt(found["square"] / len(runs))
    assert 0.9 < found["coverage"] < 0.99
    assert any(len(set(asked)) < 50 for asked in runs["asked"]) == replace


def test_the_confidence_sequence_holds_and_stops_early(one_parameter, familiar):
    found = means(rivals.confidence_sequence(one_parameter, 0.08, 100)(familiar), familiar)
    assert found["coverage"] >= 0.93
    assert found["width"] <= 0.161 and found["items"] < 150


def test_an_ability_beyond_the_packages_cap_is_found():
    flat = Bank(items=TRUTH.items.assign(a=0.2))
    theta, se = uncapped_abilities(
        simulate_responses(flat, 9 + random_abilities(100, seed=3) / 9, seed=3), flat
    )
    assert theta.mean() == pytest.approx(9, abs=0.3)
    assert se.mean() == pytest.approx(theta.std(), rel=0.25)


def test_new_slopes_keep_each_items_share_of_right_answers(training):
    free = fit_curves(training, "2pl")
    changed = with_slopes(free, free.items["a"].abs() ** 0.5, training)
    shares = changed.probability(free.abilities["theta"]).mean(axis=0)
    np.testing.assert_allclose(shares, training.item_accuracy()[free.items.index], atol=0.005)


@pytest.mark.parametrize("wilson", [False, True])
def test_the_mean_residual_stops_at_its_margin_and_holds(bank, familiar, wilson):
    runs = rivals.residual_to_margin(bank, 0.06, 500, wilson=wilson)(familiar)
    assert (runs["high"] - runs["low"]).max() <= 0.12 + 1e-9
    found = means(runs, familiar)
    assert found["coverage"] > 0.9 and 30 < found["items"] < 130


def test_active_querying_holds_with_our_interval(bank, familiar):
    table, design = rivals.factor_table(bank, familiar), AccuracyTest(bank).design
    rival = rivals.active_querying(table, 50, 500, tau=0.25, beta=1, replace=False, design=design)
    found = means(rival(familiar), familiar)
    assert abs(found["bias"]) < 0.01 and 0.94 < found["coverage"] < 0.999


def test_predictions_beat_random_items_on_familiar_models(bank, training, familiar):
    table, validation = rivals.factor_table(bank, training), rivals.validation_split(bank, training)
    for rival in (
        rivals.tiny_benchmarks(table, validation, training, 40),
        rivals.greedy_ridge(training, training.models.to_series(), 40),
        rivals.metabench(training.items[:40], "2pl", training),
        rivals.adaptive_test(bank, training, "atlas", 40),
    ):
        found = means(rival(familiar), familiar)
        assert found["items"] == 40 and found["coverage"] > 0.8
        assert found["square"] < 1.2 * found["random_square"]


def test_forward_selection_finds_the_items_that_make_the_target():
    answers = np.random.default_rng(0).integers(2, size=(500, 30)).astype(float)
    assert list(rivals.forward_selection(answers, 2 * answers[:, 7] + answers[:, 21], 2)) == [7, 21]


def test_anchors_stand_for_their_clusters():
    form, shares = rivals.anchors(np.array([[1, -1], [1.1, -1], [1.2, -1], [3, 6]]), 2)
    assert dict(zip(form, shares, strict=True)) == {1: 0.75, 3: 0.25}


def test_the_plain_mean_of_random_items_has_an_efficiency_of_one(familiar):
    rows = np.arange(100).repeat(40)
    asked = np.random.default_rng(0).random((len(rows), 200)).argsort(axis=1)[:, :80]
    runs = as_runs(familiar.models[rows], asked, familiar.values[rows[:, None], asked].mean(axis=1), 0.1)
    table = pd.concat({"one": outcomes(runs, familiar)}, names=["benchmark"])
    _, low, high = summarise(table, familiar.models.to_series(), 200).loc[("one", "efficiency")]
    assert 0.9 < low < 1 < high < 1.1


def test_resamples_are_shared_by_benchmarks_and_methods():
    models = pd.Index(map(str, range(60)), name="model")
    rows = pd.DataFrame({"error": np.random.default_rng(0).exponential(size=60)}, models)
    one = pd.concat({"half": rows / 2, "whole": rows}, names=["method"])
    draws = resample(pd.concat({"first": one, "copy": one}, names=["benchmark"]), models.to_series(), 50)
    pd.testing.assert_frame_equal(intervals(draws.loc[POOLED]), intervals(draws.loc["first"]))
    assert intervals(draws.loc["first", "half"] / draws.loc["first", "whole"]).to_numpy() == pytest.approx(
        0.5
    )


def test_scrambling_keeps_each_models_accuracy(familiar):
    shuffled = scrambled(familiar)
    assert (shuffled.values != familiar.values).mean() > 0.2
    np.testing.assert_allclose(shuffled.accuracy(), familiar.accuracy(), rtol=1e-6)


def test_banks_of_one_size_differ_in_date_or_strength_alone():
    rng = np.random.default_rng(0)
    days = rng.integers(-300, 20, 2000)
    columns = {
        "lineage": rng.integers(900, size=2000),
        "evaluated": CUT + pd.to_timedelta(days, unit="D"),
        "accuracy": rng.normal(0.5 + days / 3000, 0.1),
    }
    late, earlier = late_and_earlier(pd.DataFrame(columns).rename(index=str))
    assert not set(late["lineage"]) & set(earlier["lineage"])
    banks = banks_by_age(earlier, [1, 7])
    old, fresh, weak = (earlier.loc[banks[kind, 7]] for kind in (OLD, FRESH, WEAK))
    assert len(old) == len(fresh) == len(weak)
    assert old["evaluated"].max() < CUT - pd.DateOffset(months=7) <= weak["evaluated"].min()
    n_strong = [(one["accuracy"] > old["accuracy"].quantile(0.95)).sum() for one in (old, weak, fresh)]
    assert n_strong[0] == n_strong[1] < n_strong[2]
