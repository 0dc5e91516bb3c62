import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests

from irtbench import InputError, IrtbenchWarning, Responses, mantel_haenszel
from irtbench.invariance.groups import quantile_strata
from irtbench.invariance.mantel_haenszel import choose_anchor


def from_counts(counts):
    """DIF of one item, from each stratum's reference right and wrong, then focal right and wrong."""
    cells = np.repeat(np.arange(len(counts)), counts)
    responses = Responses((1 - cells % 2)[:, None], range(len(cells)), ["q"])
    groups, score = pd.Series(np.array(["r", "f"])[cells // 2 % 2]), pd.Series(cells // 4)
    return mantel_haenszel(responses, groups, reference="r", score=score).items.loc["q"]


def oracle(answers, is_focal, strata):
    """statsmodels' tables for one item, over the strata that have both groups."""
    tables = [
        [
            [(answers[(strata == s) & (is_focal == side)] == value).sum() for value in (1, 0)]
            for side in (False, True)
        ]
        for s in np.unique(strata)
    ]
    return StratifiedTable([np.array(table) for table in tables if min(map(sum, table))])


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_equals_statsmodels(two_groups, missing):
    responses, groups = two_groups(deltas=[2, -1.5, 1], impact=-0.7, missing=missing)
    result = mantel_haenszel(responses, groups, reference="r")
    for answers, row in zip(responses.values.T, result.items.itertuples(), strict=True):
        table = oracle(answers, (groups == "f").to_numpy(), result.strata.to_numpy())
        assert row.odds_ratio == pytest.approx(table.oddsratio_pooled, abs=1e-8)
        assert row.delta == pytest.approx(-2.35 * table.logodds_pooled, abs=1e-8)
        assert row.se == pytest.approx(2.35 * table.logodds_pooled_se, abs=1e-8)
        if row.chi2 > 0.1:  # statsmodels also corrects deviations under 1/2
            assert row.p == pytest.approx(table.test_null_odds(correction=True).pvalue, abs=1e-8)
    np.testing.assert_allclose(result.items["q"], multipletests(result.items["p"], method="fdr_bh")[1])


def test_equals_r_on_the_berkeley_admissions():
    # mantelhaen.test(UCBAdmissions), with the counts from as.vector(UCBAdmissions)
    item = from_counts(
        [
            512,
            313,
            89,
            19,
            353,
            207,
            17,
            8,
            120,
            205,
            202,
            391,
            138,
            279,
            131,
            244,
            53,
            138,
            94,
            299,
            22,
            351,
            24,
            317,
        ]
    )
    limits = item["odds_ratio"] * np.exp(np.array([-1, 1]) * 1.959963984540 * item["se"] / 2.35)
    expected = [1.426946228587, 0.232263462817, 0.904696828259, 0.771907361759, 1.060329764437]
    assert [*item[["chi2", "p", "odds_ratio"]], *limits] == pytest.approx(expected, abs=1e-10)


def test_a_small_deviation_is_not_corrected_as_in_r():
    # mantelhaen.test(array(c(5, 4, 5, 5, 3, 3, 4, 4), c(2, 2, 2)))
    assert from_counts([5, 4, 5, 5, 3, 3, 4, 4])["chi2"] == pytest.approx(0.0319190728737, abs=1e-10)


@pytest.mark.parametrize(
    ("counts", "category", "descriptive"),
    [
        ([5500, 4500, 5000, 5000], "A", "A"),  # significant but small
        ([8, 4, 5, 7], "A", "A"),  # large but not significant
        ([630, 370, 500, 500], "B", "B"),
        ([68, 32, 50, 50], "B", "C"),  # over 1.5, but not significantly over 1
        ([680, 320, 500, 500], "C", "C"),
    ],
)
def test_classes(counts, category, descriptive):
    item = from_counts(counts)
    assert (item["category"], item["descriptive_category"]) == (category, descriptive)
    assert item["delta"] < 0
    assert pd.isna(item["favours"]) if category == "A" else item["favours"] == "r"


@pytest.mark.parametrize(
    ("counts", "reason"),
    [
        ([9, 0, 9, 0], "every matched model is right"),
        ([0, 9, 0, 9], "every matched model is wrong"),
        ([9, 0, 9, 0, 0, 9, 0, 9], "do not vary"),
        ([9, 0, 4, 5], "infinite odds ratio"),
        ([0, 9, 4, 5], "zero odds ratio"),
        ([5, 4, 0, 0, 0, 0, 4, 5], "no stratum"),
    ],
)
def test_an_item_without_an_estimate_gets_a_reason_and_no_class(counts, reason):
    item = from_counts(counts)
    assert reason in item["reason"]
    assert item[["delta", "se", "category", "descriptive_category"]].isna().all()


def test_recovers_planted_effects_despite_an_ability_gap(two_groups):
    responses, groups = two_groups(4000, 60, deltas=[2.5, -2.5, 2, -2], impact=-0.8)
    items = mantel_haenszel(responses, groups, reference="r").items
    assert items["delta"][:4].tolist() == pytest.approx([2.5, -2.5, 2, -2], abs=0.5)
    assert items["favours"][:4].tolist() == ["f", "r", "f", "r"]
    assert set(items["category"][4:]) == {"A"}
    assert items["anchor"].tolist() == [False] * 4 + [True] * 56


def test_purification_removes_the_bias_from_one_sided_dif(two_groups):
    responses, groups = two_groups(3000, deltas=[-3] * 8)
    raw, purified = (
        mantel_haenszel(responses, groups, reference="r", purify=rule).items["delta"][8:].mean()
        for rule in ("none", "iterate")
    )
    assert raw > 0.4
    assert abs(purified) < 0.1


def test_falls_back_on_the_least_affected_fifth_when_nearly_all_items_have_dif(two_groups):
    responses, groups = two_groups(2000, deltas=[4, -4] * 20)
    with pytest.warns(IrtbenchWarning, match="four fifths"):
        assert mantel_haenszel(responses, groups).items["anchor"].sum() == 8


@pytest.mark.filterwarnings("ignore::irtbench.IrtbenchWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(st.integers(4, 80), st.integers(1, 12), st.sampled_from([0, 0.3, 0.8]), st.integers(0, 1000))
def test_any_small_table_ends_and_swapping_groups_flips_the_sign(
    two_groups, n_models, n_items, missing, seed
):
    responses, groups = two_groups(n_models, n_items, deltas=[6, -6][:n_items], missing=missing, seed=seed)
    one, other = (
        mantel_haenszel(responses, groups, reference=name, lineages=groups.index.to_series()) for name in "rf"
    )
    assert one.passes <= 10
    assert (one.items["category"].isna() == one.items["reason"].notna()).all()
    np.testing.assert_allclose(one.items["delta"], -other.items["delta"], atol=1e-9)
    np.testing.assert_allclose(
        one.items[["se", "p", "robust_se"]], other.items[["se", "p", "robust_se"]], atol=1e-9
    )


def test_labels_are_matched_by_id(two_groups):
    responses, groups = two_groups(deltas=[2])
    shuffled = pd.concat([groups.sample(frac=1, random_state=0), pd.Series({"stranger": "x"})])
    pd.testing.assert_frame_equal(
        mantel_haenszel(responses, groups).items, mantel_haenszel(responses, shuffled).items
    )


def test_the_jackknife_equals_refitting_without_each_lineage(two_groups):
    responses, groups = two_groups(300, 4, deltas=[2], missing=0.1)
    lineages = pd.Series(np.random.default_rng(0).integers(12, size=300), groups.index)
    result = mantel_haenszel(responses, groups, reference="r", lineages=lineages, n_strata=4)
    is_focal, strata = (groups == "f").to_numpy(), result.strata.to_numpy()
    for answers, row in zip(responses.values.T, result.items.itertuples(), strict=True):
        kept = [(lineages != left_out).to_numpy() & (strata >= 0) for left_out in range(12)]
        deltas = np.array([-2.35 * oracle(answers[k], is_focal[k], strata[k]).logodds_pooled for k in kept])
        assert row.robust_se == pytest.approx(np.sqrt(11 / 12 * ((deltas - row.delta) ** 2).sum()), abs=1e-8)


@pytest.mark.filterwarnings("ignore:Purification did not settle")
def test_only_the_robust_test_keeps_its_level_among_relatives():
    rng, lineage = np.random.default_rng(0), np.arange(1200) // 15
    logits = rng.normal(size=(1200, 1)) + rng.normal(size=(80, 800))[lineage]
    responses = Responses(rng.random(logits.shape) < expit(logits), range(1200), range(800))
    items = mantel_haenszel(responses, pd.Series(lineage % 2), lineages=pd.Series(lineage)).items
    assert (items["p"] < 0.05).mean() > 0.2
    assert (items["robust_p"] < 0.05).mean() == pytest.approx(0.05, abs=0.025)


def test_the_robust_test_is_students_between_equal_lineages(two_groups):
    responses, groups = two_groups(60, 5, deltas=[3])
    lineages = pd.Series(np.arange(60) % 12, groups.index)
    items = mantel_haenszel(responses, groups, lineages=lineages, score=0 * lineages).items
    means = responses.to_frame().astype(float).groupby(lineages).mean()
    np.testing.assert_allclose(items["robust_p"], stats.ttest_ind(means[::2], means[1::2]).pvalue, rtol=1e-6)


def test_false_discovery_control_holds_when_a_few_lineages_are_large():
    rng = np.random.default_rng(0)
    lineage = np.repeat(np.arange(106), [60] * 6 + [1] * 100)
    logits = rng.normal(size=(460, 1)) + 2 * rng.normal(size=(106, 300))[lineage]
    responses = Responses(rng.random(logits.shape) < expit(logits), range(460), range(300))
    false_alarms = 0
    for _ in range(40):
        groups = pd.Series(rng.integers(2, size=106)[lineage])
        items = mantel_haenszel(responses, groups, lineages=pd.Series(lineage), purify="none").items
        false_alarms += (items["robust_q"] < 0.05).any()
    assert false_alarms <= 4


@pytest.mark.parametrize("trials", [(8, 8), (8, 1)])
def test_mean_scores_keep_the_level_and_the_errors_follow_their_noise(trials):
    rng = np.random.default_rng(0)
    focal = (np.arange(400) % 4 == 0).astype(int)
    logits = rng.normal(size=(400, 1)) - rng.normal(0, 0.7, 600) - np.outer(focal, np.arange(600) < 20)
    counts = np.broadcast_to(np.array(trials)[focal, None], logits.shape)
    responses = Responses(rng.binomial(counts, expit(logits)) / counts, range(400), range(600), trials=counts)
    items = mantel_haenszel(responses, pd.Series(focal)).items
    assert items["delta"][:20].mean() == pytest.approx(-2.35, abs=0.25)
    assert (items["p"][20:] < 0.05).mean() == pytest.approx(0.05, abs=0.025)
    assert (items["delta"] / items["se"])[20:].std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("next_flags", "unsettled", "passes"),
    [
        (lambda kept: [True, False, False, False], [False] * 4, 2),
        (lambda kept: [True, kept[1], False, False], [False, True, False, False], 3),
    ],
)
def test_only_flags_that_keep_changing_are_unsettled(next_flags, unsettled, passes):
    anchor = choose_anchor(lambda kept: (np.ones(4), np.array(next_flags(kept))), 4, "iterate")
    assert (anchor.unsettled.tolist(), anchor.passes) == (unsettled, passes)


def test_purification_that_reaches_its_limit_is_unsettled():
    anchor = choose_anchor(lambda kept: (np.ones(30), np.arange(30) <= (~kept).sum()), 30, "iterate")
    assert (np.flatnonzero(anchor.unsettled).tolist(), anchor.passes) == ([9], 10)


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 20))
def test_strata_follow_the_score_and_keep_ties_together(scores, n_strata):
    strata = pd.Series(quantile_strata(np.array(scores, dtype=float), n_strata)).groupby(np.array(scores))
    assert (strata.nunique() == 1).all()
    assert strata.first().is_monotonic_increasing
    assert strata.first().max() < n_strata


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda groups: {"groups": groups.rename(str.upper)}, "use the same ids"),
        (lambda groups: {"groups": groups[groups == "r"]}, "every model with responses is in 'r'"),
        (lambda groups: {"groups": groups.mask(groups.index == "m0", "x")}, "name the focal one"),
        (lambda groups: {"groups": pd.concat([groups, groups[:1]])}, "listed once"),
        (lambda groups: {"reference": "x"}, "no group 'x'"),
        (lambda groups: {"reference": "r", "focal": "r"}, "must differ"),
        (lambda groups: {"lineages": groups}, "two lineages in each group"),
        (lambda groups: {"lineages": groups[1:]}, "needs a lineage, but these have none: 'm0'"),
        (lambda groups: {"alpha": 5}, "alpha"),
        (lambda groups: {"purify": "twice"}, "purify"),
    ],
)
def test_bad_input(two_groups, change, message):
    responses, groups = two_groups(20, 5)
    with pytest.raises(InputError, match=message):
        mantel_haenszel(responses, **{"groups": groups} | change(groups))
