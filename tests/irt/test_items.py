"""Dependent items, related models and suspect items."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from irtbench.errors import InputError
from irtbench.irt.dependence import (
    correlation_blocks,
    design_effect,
    local_dependence,
    residual_eigenvalues,
    residuals,
)
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.irt.suspects import suspect_items
from irtbench.responses import Responses

BANK = random_bank(80, seed=1)
RESPONSES = simulate_responses(BANK, random_abilities(600))


def clones(copies):
    responses = Responses(RESPONSES.values.repeat(copies, axis=0), range(600 * copies), RESPONSES.items)
    return responses, pd.Series(np.arange(600).repeat(copies), index=responses.models)


@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.2, 0.7]), width=st.sampled_from([2, 9, 600]))
def test_pairwise_correlations_equal_pandas(seed, missing, width):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((25, width)) < missing, np.nan, rng.normal(size=(25, width)))
    expected = pd.DataFrame(values).corr(min_periods=4)
    found = np.vstack([block for _, block in correlation_blocks(values)])
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_repeated_items_are_the_only_clusters():
    values = RESPONSES.values.copy()
    values[:, [1, 2, 11]] = values[:, [0, 0, 10]]
    found = local_dependence(
        Responses(values, RESPONSES.models, RESPONSES.items), BANK, threshold=0.4, most_pairs=2
    )
    assert found.clusters.to_dict() == {"q1": 1, "q2": 1, "q3": 1, "q11": 2, "q12": 2}
    assert (found.n_above, len(found.pairs), found.n_pairs) == (4, 2, 80 * 79 / 2)


def test_with_few_models_the_share_above_the_threshold_is_that_of_chance():
    bank = random_bank(300)
    found = local_dependence(simulate_responses(bank, random_abilities(60)), bank)
    # The correlation r of 60 independent normal pairs has (r + 1) / 2 distributed as Beta(29, 29).
    assert found.share == pytest.approx(stats.beta.sf(0.6, 29, 29), rel=0.2)


def test_residual_eigenvalues_equal_a_full_decomposition():
    expected = np.linalg.eigvalsh(np.corrcoef(residuals(RESPONSES, BANK).T))[::-1][:3]
    np.testing.assert_allclose(residual_eigenvalues(RESPONSES, BANK, count=3), expected, rtol=1e-4)


def test_the_design_effect_counts_clones_and_ignores_arbitrary_groups():
    responses, lineages = clones(3)
    assert design_effect(responses, BANK, lineages.iloc[::-1]) == pytest.approx(3, rel=1e-4)
    arbitrary = pd.Series(np.arange(600) // 4, index=RESPONSES.models)
    assert design_effect(RESPONSES, BANK, arbitrary) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_planted_wrong_keys_rank_first(missing):
    responses = simulate_responses(BANK, random_abilities(3000), missing=missing)
    assert not suspect_items(responses)["suspect"].any()
    planted = BANK.items["b"].abs().nsmallest(4).index
    frame = responses.to_frame()
    matches_key = np.random.default_rng(0).random((len(frame), len(planted))) < 1 / 3
    frame[planted] = (1 - frame[planted]) * matches_key
    table = suspect_items(Responses.from_frame(frame))
    assert set(table.index[:4]) == set(table.index[table["suspect"]]) == set(planted)
    assert (table.loc[planted, "strong"] < table.loc[planted, "weak"]).all()


def test_the_correlation_is_with_the_rest_score():
    frame = RESPONSES.to_frame().astype(float)
    expected = frame.apply(lambda item: item.corr(frame.sum(axis=1) - item))
    np.testing.assert_allclose(
        suspect_items(RESPONSES).loc[frame.columns, "correlation"], expected, atol=1e-6
    )


def test_the_error_of_a_weak_correlation_is_near_statsmodels_clustered_one():
    responses, lineages = clones(5)
    frame = responses.to_frame().astype(float)
    row = suspect_items(responses, groups=lineages).iloc[0]
    item, rest = (
        (column - column.mean()) / column.std()
        for column in (frame[row.name], frame.drop(columns=row.name).sum(axis=1))
    )
    fit = sm.OLS(item, sm.add_constant(rest.rename("rest"))).fit(
        cov_type="cluster", cov_kwds={"groups": lineages}
    )
    assert row["se"] == pytest.approx(fit.bse["rest"], rel=0.03)
    assert row["se"] > 2 * suspect_items(responses).loc[row.name, "se"]


def test_constant_items_come_last_and_every_model_needs_a_group():
    values = RESPONSES.values.copy()
    values[:, 0], values[:, 1], values[0] = 0, np.nan, np.nan
    table = suspect_items(Responses(values, RESPONSES.models, RESPONSES.items))
    assert table.index[-2:].tolist() == ["q1", "q2"]
    assert table["correlation"].iloc[:-2].notna().all()
    with pytest.raises(InputError, match="none for 'simulated-1'"):
        suspect_items(RESPONSES, groups=pd.Series(0, index=RESPONSES.models[1:]))


def test_a_cluster_spans_items_that_lie_far_apart():
    bank = random_bank(2100, "1pl")
    frame = simulate_responses(bank, random_abilities(200)).to_frame()
    frame[["q1500", "q2100", "q1100"]] = frame[["q1", "q1", "q7"]].to_numpy()
    found = local_dependence(Responses.from_frame(frame), bank, threshold=0.55)
    assert found.clusters.to_dict() == {"q1": 1, "q1500": 1, "q2100": 1, "q7": 2, "q1100": 2}


def test_the_count_of_dependent_pairs_is_numpys():
    bank = random_bank(1100, seed=0)
    responses = simulate_responses(bank, random_abilities(60, seed=0), seed=0)
    q3 = np.corrcoef(residuals(responses, bank).T)[np.triu_indices(1100, 1)]
    found = local_dependence(responses, bank)
    assert found.n_pairs == len(q3)
    assert found.n_above == pytest.approx((q3 - q3.mean() > found.threshold).sum(), abs=3)


def test_dependence_is_found_among_more_items_than_the_eigenvalues_take():
    bank = random_bank(15_001, "1pl")
    frame = simulate_responses(bank, random_abilities(100)).to_frame()
    middling = bank.items["b"].abs().nsmallest(2).index
    frame[middling[0]] = frame[middling[1]]
    responses = Responses.from_frame(frame)
    found = local_dependence(responses, bank, threshold=0.99)
    assert found.n_pairs == 15_001 * 15_000 / 2
    assert set(found.pairs.loc[0, ["item", "other"]]) == set(middling)
    with pytest.raises(InputError, match="at most 15,000 items"):
        residual_eigenvalues(responses, bank)
