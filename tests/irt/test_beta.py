import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import trapezoid
from scipy.optimize import minimize

from irtbench.errors import InputError
from irtbench.invariance.drift import expected_scores, simulate_scores
from irtbench.irt import beta


@pytest.fixture(scope="module")
def scores(subtasks, theta):
    return simulate_scores(subtasks, theta)


def scipy_log_density(scores, subtasks, theta):
    mean, precision = expected_scores(subtasks, np.asarray(theta)), subtasks["precision"].to_numpy()
    return stats.beta.logpdf(scores, mean * precision, (1 - mean) * precision).sum(axis=-1)


def test_the_marginal_fit_recovers_slopes_difficulties_and_precisions(scores, subtasks, theta):
    fit = beta.fit_beta_marginal(scores)
    assert fit.converged
    np.testing.assert_allclose(fit.subtasks[["a", "b"]], subtasks[["a", "b"]], atol=0.08)
    np.testing.assert_allclose(fit.subtasks["precision"], subtasks["precision"], rtol=0.2)
    assert fit.theta.corr(theta) > 0.99


def test_the_joint_fit_recovers_the_curves_at_mean_slope_one(subtasks, theta):
    scores = simulate_scores(subtasks.assign(precision=60.0), theta)
    fit, unit = beta.fit_beta_joint(scores, precision=60), subtasks["a"].mean()
    np.testing.assert_allclose(fit.subtasks["a"], subtasks["a"] / unit, atol=0.05)
    np.testing.assert_allclose(fit.subtasks["b"], subtasks["b"] * unit, atol=0.08)


@pytest.mark.parametrize("fit", [beta.fit_beta_joint, beta.fit_beta_marginal])
def test_beta_rasch_recovers_difficulties_despite_gaps(fit, subtasks, theta):
    scores = simulate_scores(subtasks.assign(a=1.0, precision=10.0), theta)
    found = fit(scores.mask(np.random.default_rng(0).random(scores.shape) < 0.2), "rasch").subtasks
    assert found["a"].nunique() == 1
    np.testing.assert_allclose(found[["a", "b"]], subtasks.assign(a=1.0)[["a", "b"]], atol=0.1)


def test_a_known_floor_restores_the_slopes_that_guessing_flattens(subtasks, theta):
    scores = simulate_scores(subtasks.assign(c=0.25), theta)
    floored = beta.fit_beta_marginal(scores, floors=dict.fromkeys(subtasks.index, 0.25))
    np.testing.assert_allclose(floored.subtasks["a"], subtasks["a"], rtol=0.15)
    assert (beta.fit_beta_marginal(scores).subtasks["a"] / subtasks["a"]).mean() < 0.8


def test_likelihoods_equal_scipys(scores):
    few = scores.iloc[:40].clip(0.002, 0.998)
    joint = beta.fit_beta_joint(few)
    assert joint.log_likelihood == pytest.approx(scipy_log_density(few, joint.subtasks, joint.theta).sum())
    marginal, grid = beta.fit_beta_marginal(few), np.linspace(-6, 6, 601)
    density = np.exp(scipy_log_density(few.to_numpy()[:, None], marginal.subtasks, grid)) * stats.norm.pdf(
        grid
    )
    assert marginal.log_likelihood == pytest.approx(np.log(trapezoid(density, grid)).sum(), abs=0.01)


def test_copies_of_a_model_do_not_shrink_lineage_robust_errors(scores):
    few = scores.iloc[:100]
    copies = pd.concat([few.add_suffix(f"-{k}", axis=0) for k in range(4)])
    names = copies.index.to_series()
    alone = beta.fit_beta_marginal(few, lineages=few.index.to_series()).subtasks["se_a"]
    related = beta.fit_beta_marginal(copies, lineages=names.str[:4]).subtasks["se_a"]
    np.testing.assert_allclose(related, alone, rtol=0.03)
    np.testing.assert_allclose(
        beta.fit_beta_marginal(copies, lineages=names).subtasks["se_a"], alone / 2, rtol=0.03
    )


def test_the_marginal_fit_is_the_mode_that_a_general_optimiser_finds(subtasks, theta):
    scores = simulate_scores(subtasks.iloc[:3].assign(precision=15.0), theta.iloc[:40]).clip(0.002, 0.998)
    scores.iloc[:5, 0] = np.nan
    grid = np.linspace(-5, 5, 61)

    def loss(free):
        a, d, log_precision = free.reshape(3, -1)
        mean = 0.1 + 0.9 / (1 + np.exp(-grid[:, None] * a - d))
        phi = np.exp(log_precision)
        density = np.nanprod(stats.beta.pdf(scores.to_numpy()[:, None], mean * phi, (1 - mean) * phi), axis=2)
        return -np.log(density @ stats.norm.pdf(grid)).sum() + (a @ a / 9 + d @ d / 25) / 2

    a, d, log_precision = minimize(loss, np.repeat([0.5, 0, 2.5], 3)).x.reshape(3, -1)
    found = beta.fit_beta_marginal(scores, floors=dict.fromkeys(scores, 0.1)).subtasks
    np.testing.assert_allclose(
        found[["a", "b", "precision"]].T, [a, -d / a, np.exp(log_precision)], rtol=2e-3
    )


@pytest.mark.parametrize("model", beta.MODELS)
def test_robust_errors_are_those_of_refitting_without_each_lineage(subtasks, theta, model):
    # Precise subtasks, whose posteriors are narrower than the fit's grid.
    scores = simulate_scores(subtasks.iloc[5:].assign(precision=250.0), theta)
    lineages = pd.Series(np.arange(len(scores)) % 8, scores.index)
    fit = beta.fit_beta_marginal(scores, model, lineages=lineages).subtasks
    refits = [beta.fit_beta_marginal(scores[lineages != k], model).subtasks[["a", "b"]] for k in range(8)]
    np.testing.assert_allclose(fit[["se_a", "se_b"]], np.sqrt(7 * np.var(refits, axis=0)), rtol=0.1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: 100 * x, {}, "not percentages"),
        (lambda x: x.assign(task0="n/a"), {}, "task0"),
        (lambda x: x.assign(task3=np.nan), {}, "no scores for 'task3'"),
        (lambda x: x.iloc[:1], {}, "at least 2 models"),
        (lambda x: x, {"model": "3pl"}, "Unknown model"),
        (lambda x: x, {"floors": {"task0": 0.5}}, "Every subtask needs a floor"),
    ],
)
def test_bad_input_is_named(scores, change, options, message):
    with pytest.raises(InputError, match=message):
        beta.fit_beta_marginal(change(scores), **options)


def test_the_clip_is_where_extreme_scores_are_moved(scores):
    wide = beta.fit_beta_marginal(scores, clip=0.1).subtasks
    pd.testing.assert_frame_equal(wide, beta.fit_beta_marginal(scores.clip(0.1, 0.9)).subtasks)
    assert not wide.equals(beta.fit_beta_marginal(scores).subtasks)
