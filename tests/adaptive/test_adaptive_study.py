import io
import zipfile
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

from irtbench import Bank, Responses
from study.adaptive.atlas_runs import rescore_traces, trace_accuracy
from study.adaptive.experiments import POOLED, summarise
from study.adaptive.holdout import Holdout
from study.adaptive.methods import rescored, sibling_ranks
from study.adaptive.resampled import Resampled
from study.adaptive.reserved import nearest_agreement
from study.adaptive.subsets import anchors
from study.published import published_ratio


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


def test_a_published_ratio_is_allowed_only_its_rounding():
    ratio, rounding = astuple(
        published_ratio("atlas.withheld.late.ability_error", "atlas.withheld.random.ability_error")
    )
    assert ratio - rounding == pytest.approx(0.1435 / 0.1025, abs=1e-3)
    assert ratio + rounding == pytest.approx(0.1445 / 0.1015, abs=1e-3)


def test_anchors_stand_for_their_clusters():
    items = pd.DataFrame({"a": [1, 1.1, 1.2, 3], "b": [-1, -1, -1, 2]}, index=list("wxyz"))
    assert anchors(Bank(items=items), 2).to_dict() == {"x": 0.75, "z": 0.25}


def test_anchors_hardly_change_with_the_last_digits_of_a_bank():
    changed = []
    for rng in map(np.random.default_rng, range(20)):
        items = pd.DataFrame({"a": rng.lognormal(0, 0.4, 800), "b": rng.normal(size=800)}).rename(index=str)
        # Fits under two BLAS kernels typically differ by 2e-6.
        refitted = items + rng.normal(0, 1e-5, items.shape)
        first, second = (anchors(Bank(items=table), 100).index for table in (items, refitted))
        changed.append(len(first.difference(second)))
    assert np.mean(changed) < 2


def test_a_baseline_is_corrected_on_the_training_side_only(world):
    holdout = Holdout(world.learned, world.training, world.test)
    estimate = 0.5 * holdout.truth["accuracy"] + 0.1
    estimate[world.test.models] -= 0.01
    outcomes = holdout.baseline(estimate.to_frame("bank_accuracy"))
    assert outcomes["accuracy_error"].to_numpy() == pytest.approx(0.02)
    with pytest.raises(ValueError, match="among the training"):
        Holdout(world.plain, world.training, world.training)


def test_random_lists_have_their_length_and_more_items_err_less(world):
    holdout = Holdout(world.plain, world.training, world.test)
    short, long = (holdout.random(length, 1) for length in (10, 60))
    assert set(short["n_items"]) == {10}
    assert long["bank_error"].mean() < 0.6 * short["bank_error"].mean()


def test_agreement_is_with_the_nearest_training_model():
    training = Responses([[1, 1, 0, 0], [0, 0, 0, 0]], ["a", "b"], list("wxyz"))
    test = Responses([[1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 1]], ["copy", "near", "other"], list("wxyz"))
    assert nearest_agreement(test, training).tolist() == [1, 0.75, 0.5]


def test_rescoring_integrates_finely_over_the_items_asked():
    bank = Bank(items=pd.DataFrame({"a": 30.0, "b": [0.05, 0.15, 2.0], "c": 0.0}, index=list("xyz")))
    answers = pd.DataFrame([[1, 0, np.nan]], ["m"], bank.items.index)
    grid = np.linspace(-6, 6, 24001)
    right = bank.probability(grid)
    theta = np.average(grid, weights=right[:, 0] * (1 - right[:, 1]) * np.exp(-(grid**2) / 2))
    se = (1 + bank.information(np.array([theta]))[0, :2].sum()) ** -0.5
    assert rescored(answers, bank)["fine grid"].loc["m"].tolist() == pytest.approx([theta, se], abs=2e-3)


def test_rank_distance_is_zero_for_the_sibling_itself_and_falls_with_length(world):
    sibling = world.test.accuracy().iloc[::-1]
    distance = sibling_ranks(world.test, world.plain, sibling)["rank_error"].groupby("method").mean()
    assert 0 == distance["whole"] < distance["fluid@100"] < distance["fluid@10"]
    assert distance["mean@100"] < distance["mean@10"]


def test_pooling_a_benchmark_with_its_copy_does_not_narrow_the_interval(world):
    errors = np.random.default_rng(0).exponential(size=len(world.lineages))
    rows = pd.DataFrame({"bank_error": errors, "n_items": 30}, world.lineages.index.rename("model"))
    one = pd.concat({"atlas 0.1": rows, "random@100": 2 * rows}, names=["method"])
    both = pd.concat({"first": one, "second": one}, names=["benchmark"])
    means, _ = summarise(both, world.lineages, n_draws=50, pool=True)
    pd.testing.assert_frame_equal(means.loc[POOLED], means.loc["first"])


def test_ratios_are_paired(world):
    errors = np.random.default_rng(0).exponential(size=len(world.lineages))
    rows = pd.DataFrame({"bank_error": errors, "n_items": 30}, world.lineages.index)
    outcomes = pd.concat({"half": rows / 2, "whole": rows}, names=["method"])
    resampled = Resampled(outcomes, world.lineages, 100)
    estimate, low, high = resampled.means().loc[("whole", "bank_error")]
    assert low < estimate == pytest.approx(errors.mean()) and estimate < high
    assert resampled.ratios([("half", "whole")]).to_numpy() == pytest.approx(0.5)
