from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from irtbench.errors import InputError
from irtbench.invariance.drift import CellFits, fit_cells, simulate_scores
from irtbench.invariance.drift_agreement import agreement, summarise
from irtbench.irt import beta

OVERALL = ("architecture", "mean", "mean")


@pytest.fixture(scope="module")
def models(theta):
    """Architecture B is the stronger, so unlinked scales differ."""
    stronger = theta + np.random.default_rng(3).normal(size=len(theta)) > 0
    position = np.arange(len(theta))
    columns = {"cohort": position % 2, "architecture": np.where(stronger, "B", "A"), "lineage": position // 3}
    return pd.DataFrame(columns, index=theta.index)


@pytest.fixture(scope="module")
def stable(subtasks, theta):
    scores = simulate_scores(subtasks, theta)
    return scores, beta.fit_beta_marginal(scores)


def summary(scores, models, pooled, null, **options):
    kinds = ("observed", "bootstrap", null)
    fits = (fit_cells(scores, models, pooled, replicates=kind, n_draws=39, **options) for kind in kinds)
    return summarise(*fits).sort_index().loc[OVERALL]


def test_linking_puts_cells_of_unequal_ability_on_one_scale(stable, models, subtasks):
    scores, pooled = stable
    linked, unlinked = (fit_cells(scores, models, pooled, method=method) for method in ("linked", "study"))
    assert np.abs(linked.table("b") - subtasks["b"]).mean(axis=None) < 0.05
    assert np.abs(linked.table("a") - subtasks["a"]).mean(axis=None) < 0.05
    assert np.abs(unlinked.table("b") - subtasks["b"]).mean(axis=None) > 0.3


@pytest.mark.parametrize(
    ("method", "null"), [("study", "null"), ("linked", "null"), ("linked", "lineage null")]
)
def test_planted_drift_in_slopes_is_found_and_none_is_invented(stable, models, subtasks, theta, method, null):
    scores, pooled = stable
    assert (summary(scores, models, pooled, null, method=method)["p"] > 0.05).all()

    swapped = subtasks.assign(a=subtasks["a"].to_numpy()[[4, 3, 2, 1, 0, 9, 8, 7, 6, 5]])
    drifted = scores.mask(models["architecture"] == "B", simulate_scores(swapped, theta), axis=0)
    found = summary(drifted, models, beta.fit_beta_marginal(drifted), null, method=method)
    truth = spearmanr(subtasks["a"], swapped["a"]).statistic
    assert found.loc["discrimination", "estimate"] == pytest.approx(truth, abs=0.1)
    assert found.loc["dissociation", "p"] < 0.05 and found.loc["dissociation", "low"] > 0.2


def test_the_bootstrap_widens_when_models_are_copies_of_one_another(stable, models):
    scores, pooled = stable
    original = scores.index[np.arange(len(scores)) // 6 * 6]
    copies, table = scores.loc[original].set_axis(scores.index), models.loc[original].set_axis(scores.index)
    pooled = beta.fit_beta_marginal(copies)
    related, independent = (
        fit_cells(copies, labels, pooled, replicates="bootstrap", n_draws=60).a.std(axis=0).mean()
        for labels in (table, table.assign(lineage=scores.index))
    )
    assert related / independent == pytest.approx(6**0.5, rel=0.2)


def test_row_order_changes_nothing(stable, models):
    scores, pooled = stable
    options = {"replicates": "null", "n_draws": 3}
    shuffled = fit_cells(scores.iloc[::-1, ::-1], models.sample(frac=1, random_state=0), pooled, **options)
    np.testing.assert_array_equal(shuffled.a, fit_cells(scores, models, pooled, **options).a)


def test_a_small_cell_is_left_out_and_a_gap_is_an_error(stable, models):
    scores, pooled = stable
    rare = models.assign(architecture=["C"] * 4 + list(models["architecture"][4:]))
    assert set(fit_cells(scores, rare, pooled).cells.get_level_values("architecture")) == {"A", "B"}
    with pytest.raises(InputError, match="m000"):
        fit_cells(scores, models.iloc[1:], pooled)


@given(st.integers(0, 10_000))
def test_agreement_is_scipys_spearman_of_group_means(seed):
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([[1, 2], ["A", "B", "C"]], names=["cohort", "architecture"])
    a, b = (pd.DataFrame(rng.integers(20, size=(6, 12)), cells, dtype=float) for _ in range(2))  # with ties
    rho_a, rho_b = (spearmanr(table.groupby("architecture").mean().T).statistic for table in (a, b))
    fits = CellFits(np.array([a]), np.array([b]), np.ones((1, 6), dtype=bool), cells, a.columns)
    found = agreement(fits).iloc[0]
    assert found["architecture", "A", "C", "discrimination"] == pytest.approx(rho_a[0, 2], abs=1e-8)
    dissociation = (rho_b - rho_a)[np.triu_indices(3, 1)].mean()
    assert found[*OVERALL, "dissociation"] == pytest.approx(dissociation, abs=1e-8)


def test_a_null_can_be_drawn_from_another_fit(stable, models):
    scores, pooled = stable
    harder = replace(pooled, subtasks=pooled.subtasks.assign(b=pooled.subtasks["b"] + 1))
    options = {"method": "study", "replicates": "null", "n_draws": 2}
    own, other = (fit_cells(scores, models, pooled, null_from=one, **options) for one in (None, harder))
    assert (other.b - own.b).mean() == pytest.approx(pooled.subtasks["a"].mean(), rel=0.2)
