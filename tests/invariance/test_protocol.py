import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from irtbench import InputError, Responses, run_protocol
from irtbench.invariance.protocol import (
    examine_groups,
    matched_pools,
    matching_cells,
    pool_gaps,
    split_items,
    split_models,
)


@pytest.fixture(scope="module")
def lineages(planted):
    return pd.Series(np.arange(1200) // 4, planted.responses.models)


@pytest.fixture(scope="module")
def outcome(planted, lineages):
    return run_protocol(planted.responses, lineages=lineages, n_draws=50)


def scrambled(responses, where):
    noise = np.random.default_rng(0).integers(2, size=responses.shape)
    return Responses(
        np.where(where, noise, responses.values), responses.models, responses.items, domains=responses.domains
    )


def test_recovers_the_regimes_and_their_items(planted, outcome):
    assert outcome[1].min_per_group == 10
    regimes, findings = outcome
    assert adjusted_rand_score(planted.regime.loc[regimes.models.index], regimes.models["regime"]) > 0.7
    items = findings.dif.items
    truth, flagged = planted.delta.loc[items.index], items["category"].isin(["B", "C"])
    assert flagged.sum() >= 60
    assert (truth[flagged] != 0).mean() > 0.9


def test_favouring_pools_move_the_held_out_gap(outcome):
    gaps = outcome[1].gaps
    np.testing.assert_allclose(gaps["matched_shift"], gaps["matched"] - gaps.loc["all", "gap"], atol=1e-9)
    assert gaps.loc["favours_reference", "excess_low"] > 0 > gaps.loc["favours_focal", "excess_high"]
    assert gaps.loc["dif_free", "gap_low"] < 0 < gaps.loc["dif_free", "gap_high"]
    estimate, low, high = outcome[1].correlation
    assert 0 < low < estimate < high


def test_evaluation_models_do_not_leak_into_regimes_or_pools(planted, lineages, outcome):
    before, found = outcome
    held_out = before.models["held_out"].to_numpy()
    after, refound = run_protocol(
        scrambled(planted.responses, held_out[:, None]), lineages=lineages, n_draws=0
    )
    np.testing.assert_array_equal(after.estimator.cluster_centers_, before.estimator.cluster_centers_)
    pd.testing.assert_frame_equal(after.models[~held_out], before.models[~held_out])
    pd.testing.assert_frame_equal(refound.dif.items, found.dif.items)
    assert not after.models.equals(before.models)


def test_tested_items_do_not_leak_into_regimes(planted, lineages, outcome):
    before, found = outcome
    tested = planted.responses.items.isin(found.dif.items.index)
    after, refound = run_protocol(scrambled(planted.responses, tested), lineages=lineages, n_draws=0)
    pd.testing.assert_frame_equal(after.models, before.models)
    pd.testing.assert_frame_equal(after.estimator.selection_, before.estimator.selection_)
    assert refound.gaps["items"].tolist() == [tested.sum(), 0, 0, tested.sum()]
    assert refound.gaps.loc["favours_focal"].drop("items").isna().all()


@given(st.integers(0, 1000))
def test_the_model_split_keeps_lineages_whole_and_families_in_proportion(seed):
    models = pd.Index([f"m{k}" for k in range(600)], name="model")
    lineages = pd.Series(np.random.default_rng(seed).integers(150, size=600), models)
    families = (lineages % 3).astype(str)
    held_out = split_models(models, lineages=lineages, families=families, seed=seed)
    assert (held_out.groupby(lineages).nunique() == 1).all()
    assert held_out.groupby(families).mean().tolist() == pytest.approx([0.3] * 3, abs=0.03)


def test_the_item_split_takes_three_tenths_of_each_domain():
    domains = pd.Series(["a"] * 10 + ["b"] * 250)
    assert split_items(domains, seed=0).groupby(domains).sum().tolist() == [3, 75]


def test_random_pools_match_domain_and_difficulty(planted):
    cells, pool = matching_cells(planted.responses), planted.responses.items[:900:7]
    assert cells.nunique() == 6 * 5
    assert (planted.responses.domains.groupby(cells).nunique() == 1).all()
    for drawn in matched_pools(pool, cells, 3, seed=0):
        assert sorted(cells[drawn]) == sorted(cells[pool])
        assert set(cells.index[drawn]) != set(pool)


def test_gaps_by_hand():
    responses = Responses([[1, 1], [1, np.nan], [0, 1], [0, 1]], "abcd", "xy")
    gaps = pool_gaps(
        responses,
        pd.Series([False, False, True, True], list("abcd")),
        {"x": pd.Index(["x"])},
        cells=pd.Series(0, ["x", "y"]),
        lineages=responses.models.to_series(),
        n_draws=0,
    )
    assert gaps.loc["x", ["gap", "shift", "matched"]].tolist() == [1, 0.5, 0.5]


def test_bad_input(planted, two_groups):
    with pytest.raises(InputError, match="no domains"):
        run_protocol(two_groups()[0])
    with pytest.raises(InputError, match="cannot be split"):
        run_protocol(planted.responses, lineages=pd.Series("one", planted.responses.models))


def test_a_hundred_models_give_estimates_of_the_planted_effects(planted):
    few = planted.responses.select(models=planted.responses.models[::11])
    _, findings = run_protocol(few, n_draws=20)
    delta = findings.dif.items["delta"]
    assert (findings.min_per_group, delta.notna().mean() > 0.9) == (1, True)
    assert abs(delta.corr(planted.delta)) > 0.3
    assert findings.gaps.loc["all", ["gap", "gap_low", "gap_high"]].notna().all()


def test_no_model_is_dropped_among_three_regimes():
    rng = np.random.default_rng(0)
    regime, domain = np.repeat([0, 1, 2], 100), np.arange(300) % 6
    logits = rng.normal(size=(300, 1)) + 1.5 * (regime[:, None] == domain // 2)
    right = rng.logistic(size=logits.shape) < logits
    responses = Responses(right, range(300), range(300), domains=dict(enumerate(domain)))
    regimes, findings = run_protocol(responses, n_draws=0)
    assert regimes.estimator.n_regimes_ == 3
    assert len(findings.discovery.models) + len(findings.evaluation.models) == 300
    assert sorted(map(len, regimes.compared)) == [1, 3]  # such as "2" and "1+3"
    assert findings.groups.value_counts().tolist() == pytest.approx([200, 100], abs=10)


def test_groups_whose_scores_never_meet_are_refused():
    right = np.random.default_rng(0).random((80, 200)) < np.repeat([0.1, 0.9], 40)[:, None]
    responses = Responses(right, range(80), range(200))
    groups = pd.Series(np.repeat(["weak", "strong"], 40), responses.models)
    held_out = pd.Series(np.arange(80) % 2 == 0, responses.models)
    with pytest.raises(InputError, match="No item has an estimate.*no stratum"):
        examine_groups(responses, groups, ("strong", "weak"), held_out, score=responses.accuracy())
