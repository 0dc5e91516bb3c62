"""`compare` against published values and statsmodels, and on awkward input."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

from irtbench import InputError, IrtbenchWarning, Responses, compare
from irtbench.comparison.intervals import difference_interval
from irtbench.tool.readers.pairing import side_by_side


def test_the_published_worked_example(two_by_two):
    # Fagerland, Lydersen and Laake (2014), Statistics in Medicine 33, Tables II and V, as quoted in the
    # validation of Laud's R package ratesci.
    row = compare(two_by_two(1, 1, 7, 12)).iloc[0]
    assert row[["difference", "low", "high"]].tolist() == pytest.approx([-0.286, -0.517, -0.026], abs=5e-4)
    assert row[["a_only", "b_only", "n_items"]].tolist() == [1, 7, 21]
    assert row[["accuracy_a", "accuracy_b"]].tolist() == pytest.approx([2 / 21, 8 / 21])


def test_p_and_holm_equal_statsmodels(labelled):
    rng = np.random.default_rng(0)
    values = (rng.random((8, 120)) < np.linspace(0.3, 0.7, 8)[:, None]).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    responses = labelled(values)
    table, frame = compare(responses), responses.to_frame()
    expected = [
        mcnemar(pd.crosstab(frame.loc[a], frame.loc[b]), exact=True).pvalue
        for a, b in zip(table["model_a"], table["model_b"], strict=True)
    ]
    assert len(table) == 28
    assert table["p"].tolist() == pytest.approx(expected)
    assert table["p_adjusted"].tolist() == pytest.approx(multipletests(expected, method="holm")[1])


def test_graded_scores_get_the_paired_t_test(labelled):
    values = np.random.default_rng(1).beta(2, 2, (2, 300))
    row, reference = compare(labelled(values)).iloc[0], DescrStatsW(values[0] - values[1])
    low, high = reference.tconfint_mean()
    assert row["p"] == pytest.approx(reference.ttest_mean()[1])
    assert row["se"] == pytest.approx(reference.std_mean)
    assert low - 1e-3 < row["low"] <= low + 1e-12
    assert high - 1e-12 <= row["high"] < high + 1e-3


def test_three_equal_gaps_are_not_certainty(labelled):
    row = compare(labelled([[0.9, 0.8, 0.7], [0.4, 0.3, 0.2]])).iloc[0]
    assert row["p"] == 0.25
    assert row["low"] < 0


@pytest.mark.parametrize("declared", [False, True])
def test_equal_clusters_give_statsmodels_clustered_error(labelled, declared):
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(6), 10)
    values = (rng.random((2, 6))[:, groups] + rng.random((2, 60))) / 2
    fit = sm.OLS(values[0] - values[1], np.ones(60)).fit("pinv", "cluster", {"groups": groups}, use_t=True)
    responses = labelled(values, **{"clusters" if declared else "domains": groups})
    row = compare(responses, cluster=not declared).iloc[0]
    assert row[["se", "p", "low", "high"]].tolist() == pytest.approx(
        [*fit.bse, *fit.pvalues, *fit.conf_int()[0]]
    )


@pytest.mark.parametrize("trials", [1, 4])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_every_pair_has_the_interval_of_its_own_gaps(labelled, trials, weighted, missing):
    rng = np.random.default_rng(3)
    values = rng.binomial(trials, 0.7, (6, 80)) / trials
    values[1] = values[0]
    values[rng.random(values.shape) < missing] = np.nan
    weights = np.repeat([1, 3], [60, 20]) if weighted else None
    a, b = np.triu_indices(6, 1)
    table = compare(labelled(values, weights=weights))
    expected = difference_interval(values[a] - values[b], weights)
    assert pytest.approx(np.array(expected), abs=1e-9) == table[["difference", "low", "high"]].to_numpy().T


def test_a_large_table_has_the_rows_of_its_parts(labelled):
    responses = labelled(np.random.default_rng(4).random((420, 12)) < 0.5)
    chosen = responses.models[[0, 7, 361, 362, 419]]
    table = compare(responses).drop(columns="p_adjusted")
    part = table[table["model_a"].isin(chosen) & table["model_b"].isin(chosen)].reset_index(drop=True)
    assert len(table) == 420 * 419 / 2
    pd.testing.assert_frame_equal(part, compare(responses.select(models=chosen)).drop(columns="p_adjusted"))


def test_a_subtask_keeps_its_weight_when_a_model_lacks_some_of_its_items(labelled):
    values = [[1, 1, 1, 1, 0, np.nan], [0, 0, 0, 0, 1, 1]]
    responses = labelled(values, domains="xxxxyy", weights=[1, 1, 1, 1, 2, 2])
    row = compare(responses).iloc[0]
    assert row[["accuracy_a", "accuracy_b", "difference"]].tolist() == pytest.approx([0.5, 0.5, 0])


def test_a_lead_that_rests_on_failed_trials_is_not_shown(labelled):
    values = np.array([[1.0] * 100, [1] * 70 + [0] * 30])
    assert compare(labelled(values, 2))["p"].item() < 1e-6
    row = compare(labelled(values, 2, failed=[[1] * 100, [0] * 100])).iloc[0]
    assert row["difference"] == pytest.approx(0.3)
    assert row["low"] < 2 / 3 - 0.7 and row["high"] > 0.3 and row["p"] == 1


def test_runs_read_apart_pair_by_their_questions(labelled):
    old = labelled([[1, 0, 1, 0]], fingerprints="abcc")
    both = side_by_side({"old": old, "new": labelled([[1, 0, 0, 1]], fingerprints="cbca")})
    assert both.values.tolist() == [[1, 0, 1, 0]] * 2
    with pytest.raises(InputError, match="different questions under the same ids.*'q1'"):
        side_by_side({"old": old, "new": labelled([[1, 0, 1, 0]], fingerprints="axcc")})


def test_identical_answers_leave_an_interval(two_by_two):
    row = compare(two_by_two(60, 0, 0, 40)).iloc[0]
    wilson = 1.959964**2 / (100 + 1.959964**2)
    assert row[["low", "high", "p"]].tolist() == pytest.approx([-wilson, wilson, 1])
    assert pd.isna(row["items_needed"])


@pytest.mark.parametrize("values", [[[1], [0]], [[0.5], [0.2]], [[1, 1], [0, 0]], [[0.5, 0.5], [0.5, 0.5]]])
def test_tiny_inputs_show_nothing(labelled, values):
    row = compare(labelled(values)).iloc[0]
    assert -1 <= row["low"] < 0 < row["high"] <= 1
    assert row["p"] >= 0.5


def test_a_baseline_is_model_b_and_mirrors_the_pair(two_by_two):
    responses = two_by_two(200, 18, 3, 79)
    forward, back = compare(responses).iloc[0], compare(responses, baseline="m0").iloc[0]
    assert (back["model_a"], back["model_b"], back["p"]) == ("m1", "m0", forward["p"])
    assert (back["low"], back["high"]) == pytest.approx((-forward["high"], -forward["low"]))


def test_models_that_share_no_item_are_not_compared(labelled):
    responses = labelled([[1, 0, np.nan], [0, 0, np.nan], [np.nan, np.nan, 1]])
    with pytest.warns(IrtbenchWarning, match="share no item: 'm0 and m2', 'm1 and m2'"):
        assert compare(responses)[["model_a", "model_b"]].to_numpy().tolist() == [["m0", "m1"]]
    with pytest.raises(InputError, match="share no item"):
        compare(responses, baseline="m2")


@pytest.mark.parametrize(
    ("domains", "options", "message"),
    [
        (None, {"baseline": "m7"}, "not among the models: 'm0', 'm1'"),
        (None, {"level": 95}, "such as 0.95"),
        (None, {"cluster": True}, "needs each item's domain"),
        (["x", None], {"cluster": True}, "have none: 'q1'"),
        (["x", "x"], {"cluster": True}, "two or more domains"),
    ],
)
def test_bad_options_name_the_cause(labelled, domains, options, message):
    with pytest.raises(InputError, match=message):
        compare(labelled([[1, 0], [0, 1]], domains=domains), **options)


def test_too_many_pairs_need_a_baseline():
    responses = Responses(np.ones((5001, 2)), range(5001), "xy")
    assert len(compare(responses, baseline="7")) == 5000
    with pytest.raises(InputError, match="5,001 models make too many pairs"):
        compare(responses)
