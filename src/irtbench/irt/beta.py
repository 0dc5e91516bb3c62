"""The Beta-2PL and Beta-Rasch models of subtask accuracy.

Accuracy x is Beta(alpha, beta), with alpha = phi * (c + (1 - c) * sigmoid(a * theta + d)) and
beta = phi - alpha. This is the mean and precision form of Ferrari and Cribari-Neto's Beta regression, with a
known floor c. With y = logit(x),

    log f(x) = alpha * y - log B(alpha, beta) + (phi - 2) * log(1 - x) - y.

Beta-Rasch shares one slope. `fit_beta_joint` and `fit_beta_marginal` take a table of scores. The terms of the
likelihood follow them, then the two algorithms, `newton_joint` and `em_marginal`, and the standard errors.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import approx_fprime
from scipy.special import betaln, digamma, expit, log_expit, log_softmax, logit, logsumexp, polygamma

from irtbench.errors import InputError, name_some, warn

MODELS = ("2pl", "rasch")
# Scores of 0 and 1 move inwards by the clip. The joint fit has Xu's (2026) settings.
JOINT_PRECISION = 10.0
JOINT_CLIP = 1e-4
MARGINAL_CLIP = 0.002  # half an item out of 250
MIN_SLOPE = 0.02  # a bound just above 0 keeps b = -d / a finite
# Weak zero-mean normal priors of the marginal fits. Above a chance floor, a subtask that nobody solves
# has no finite maximum-likelihood estimate.
SLOPE_PRIOR_SD = 3.0
INTERCEPT_PRIOR_SD = 5.0
NODES = np.linspace(-5, 5, 81)
_FIRST_PRECISION = 30.0
_TOLERANCE = 1e-6
_LOGIT_LIMIT = 16
_STEPS_PER_LOGIT = 64
_NOT_CONVERGED = "The Beta fit did not converge. Add models or subtasks, or use Beta-Rasch."


@dataclass(frozen=True)
class BetaFit:
    """`subtasks` has `a, b, c, precision`. `theta` is the joint estimate, or else the posterior mean."""

    subtasks: pd.DataFrame
    theta: pd.Series
    log_likelihood: float
    converged: bool


def fit_beta_joint(
    scores: pd.DataFrame, model: str = "2pl", *, precision: float = JOINT_PRECISION
) -> BetaFit:
    """Abilities and subtasks together, by maximum likelihood at a fixed precision, as in Xu (2026).

    The likelihood leaves the scale open; it is pinned at mean slope 1 and mean ability 0, so Beta-Rasch has
    a = 1. `scores` is models by subtasks, and may have gaps.
    """
    if not precision > 0:
        raise InputError(f"The precision must be positive, not {precision}.")
    x = _checked(scores, model).clip(JOINT_CLIP, 1 - JOINT_CLIP)
    data = Scores.of(x, np.ones(len(x)), shared_slope=model == "rasch")
    phi = np.full(x.shape[1], float(precision))
    floor = np.zeros_like(phi)
    d, _ = _first_guess(x, floor)
    (a, d, converged), theta = newton_joint(
        data, tabulated_terms(phi, floor), np.ones_like(d), d, tolerance=_TOLERANCE, most_steps=3000
    )
    if not converged:
        warn(_NOT_CONVERGED)

    terms = exact_terms(phi, floor, np.outer(theta, a) + d)
    log_likelihood = (terms.alpha * data.y - terms.log_beta * data.observed).sum() + data.constant(phi).sum()
    subtasks = pd.DataFrame({"a": a, "b": -d / a, "c": floor, "precision": phi}, scores.columns)
    return BetaFit(subtasks, pd.Series(theta, scores.index, name="theta"), log_likelihood, converged)


def fit_beta_marginal(
    scores: pd.DataFrame,
    model: str = "2pl",
    *,
    floors: Mapping[str, float] | None = None,
    weights: pd.Series | None = None,
    lineages: pd.Series | None = None,
    clip: float = MARGINAL_CLIP,
) -> BetaFit:
    """Slopes, difficulties and each subtask's precision, with ability integrated over N(0, 1).

    Maximises sum_m w_m log(integral of prod_j f(x_mj | theta) dN(theta)), plus weak normal priors on the
    slopes and intercepts. EM steps for the curves alternate with Fisher scoring for the precisions.

    Args:
        scores: models by subtasks. It may have gaps.
        floors: each subtask's chance level.
        weights: how much each model counts.
        lineages: if given, adds lineage-robust standard errors: `se_a`, `se_b`, `se_log_precision`.
        clip: scores of 0 and 1 move inwards by this much.
    """
    if not 0 < clip < 0.5:
        raise InputError(f"`clip` must be between 0 and 0.5, not {clip}.")
    x = _checked(scores, model).clip(clip, 1 - clip)
    w = np.ones(len(x)) if weights is None else weights[scores.index].to_numpy(float)
    data = Scores.of(x, w, shared_slope=model == "rasch")
    floor = pd.Series(0.0 if floors is None else floors, scores.columns, dtype=float).to_numpy()
    if not ((floor >= 0) & (floor < 1)).all():
        raise InputError("Every subtask needs a floor that is at least 0 and below 1.")

    d, spread = _first_guess(x, floor)
    a, phi = np.full_like(d, spread), np.full_like(d, _FIRST_PRECISION)
    change = 0.1
    for _ in range(200):
        # The curves need be no more exact than the precisions that they are fitted at.
        tolerance = max(change, _TOLERANCE)
        terms_at = partial(exact_terms, phi, floor)
        a, d, settled = em_marginal(data, terms_at, a, d, tolerance=tolerance, most_steps=10, to_mode=True)
        move = _precision_step(data, a, d, phi, floor)
        phi, change = phi * np.exp(move), np.abs(move).max()
        if converged := bool(settled and max(change, tolerance) <= _TOLERANCE):
            break
    else:
        warn(_NOT_CONVERGED)

    subtasks = pd.DataFrame({"a": a, "b": -d / a, "c": floor, "precision": phi}, scores.columns)
    if lineages is not None:
        errors = _sandwich(data, a, d, phi, floor, lineages[scores.index])
        subtasks[["se_a", "se_b", "se_log_precision"]] = errors
    terms = exact_terms(phi, floor, np.outer(NODES, a) + d)
    theta = pd.Series(NODES @ _posterior(data, terms, NODES), scores.index, name="theta")
    log_likelihood = w @ (logsumexp(_log_joint(data, terms, NODES), axis=0) + data.constant(phi))
    return BetaFit(subtasks, theta, float(log_likelihood), converged)


def _checked(scores: pd.DataFrame, model: str) -> np.ndarray:
    if model not in MODELS:
        raise InputError(f"Unknown model {model!r}: choose from {', '.join(MODELS)}.")
    if min(scores.shape) < 2:
        raise InputError(f"A Beta model needs at least 2 models and 2 subtasks, but has {scores.shape}.")
    numbers = scores.apply(pd.to_numeric, errors="coerce").astype(float)
    invalid = (scores.notna() & ~((numbers >= 0) & (numbers <= 1))).any()
    if invalid.any():
        names = name_some(scores.columns[invalid])
        raise InputError(f"Scores must be shares from 0 to 1, not percentages or text: check {names}.")
    seen = numbers.notna()
    if empty := [*scores.index[~seen.any(axis=1)], *scores.columns[~seen.any()]]:
        raise InputError(f"There are no scores for {name_some(empty)}. Leave them out.")
    return np.ascontiguousarray(numbers)


def _first_guess(x: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, float]:
    """Intercepts for slopes of 1, and the SD of the abilities that go with them."""
    y = logit(((x - floor) / (1 - floor)).clip(min=0)).clip(-4, 4)
    intercept = np.nanmean(y, axis=0)
    return intercept, max(np.nanmean(y - intercept, axis=1).std(), 0.1)


class Scores(NamedTuple):
    """`y` = logit(x) and `observed`, each (models, subtasks) and 0 in a gap, and each model's weight."""

    y: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    shared_slope: bool

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, *, shared_slope: bool = False) -> Scores:
        observed = ~np.isnan(x)
        return cls(np.where(observed, logit(x), 0), observed.astype(float), weights, shared_slope)

    def log_miss(self) -> np.ndarray:
        """log(1 - x)."""
        return log_expit(-self.y) * self.observed

    def constant(self, phi: np.ndarray) -> np.ndarray:
        """The part of each model's log-likelihood that ability does not enter."""
        return self.log_miss() @ (phi - 2) - self.y.sum(axis=1)


class Terms(NamedTuple):
    """Terms of log f at logits a * theta + d, whose last axis is the subtask.

    Attributes:
        alpha, log_beta: alpha, and log B(alpha, beta).
        rate, rate_mean: the derivative of log f in the logit is rate * y - rate_mean.
        information: Fisher's information about the logit.
    """

    alpha: np.ndarray
    log_beta: np.ndarray
    rate: np.ndarray
    rate_mean: np.ndarray
    information: np.ndarray


TermsAt = Callable[[np.ndarray], Terms]


def exact_terms(phi: np.ndarray, floor: np.ndarray, logits: np.ndarray) -> Terms:
    """The terms of subtasks with precisions `phi` and floors c."""
    sigmoid = expit(logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT))
    alpha = phi * (floor + (1 - floor) * sigmoid)
    beta = phi * (1 - floor) * (1 - sigmoid)
    rate = beta * sigmoid
    information = rate**2 * (polygamma(1, alpha) + polygamma(1, beta))
    return Terms(alpha, betaln(alpha, beta), rate, rate * (digamma(alpha) - digamma(beta)), information)


def tabulated_terms(phi: np.ndarray, floor: np.ndarray) -> TermsAt:
    """`exact_terms` by linear interpolation in a table, which makes a bootstrap several times faster."""
    grid = np.linspace(-_LOGIT_LIMIT, _LOGIT_LIMIT, 2 * _LOGIT_LIMIT * _STEPS_PER_LOGIT + 1)
    (phi, floor), kind = np.unique([phi, floor], axis=1, return_inverse=True)
    # Shape (terms, kinds of subtask, grid).
    values = np.array(exact_terms(phi, floor, grid[:, None])).mT.copy()
    rises = np.diff(values, append=values[..., -1:])

    def terms_at(logits: np.ndarray) -> Terms:
        position = (logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT) + _LOGIT_LIMIT) * _STEPS_PER_LOGIT
        below = position.astype(int)
        cell, share = below + kind * len(grid), position - below
        return Terms(*(v.take(cell) + share * r.take(cell) for v, r in zip(values, rises, strict=True)))

    return terms_at


class Curves(NamedTuple):
    """Each subtask's slope and intercept, and whether their fit converged."""

    a: np.ndarray
    d: np.ndarray
    converged: bool


def newton_joint(
    data: Scores, terms_at: TermsAt, a: np.ndarray, d: np.ndarray, *, tolerance: float, most_steps: int
) -> tuple[Curves, np.ndarray]:
    """The joint maximum-likelihood curves and abilities, from the start (a, d).

    Newton steps for abilities and for subtasks alternate. The scale has mean slope 1 and mean ability 0.
    """
    theta = (data.y.clip(-4, 4) - d) @ a / (a @ a)

    def step(a: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal theta
        logits = np.outer(theta, a) + d
        terms = terms_at(logits)
        gradient = (terms.rate * data.y - terms.rate_mean) * data.observed
        # The observed curvature, since Fisher scoring oscillates on scores clipped at 0 or 1.
        curvature = terms.information + np.tanh(logits / 2) * gradient
        curvature = np.maximum(curvature, terms.information / 2) * data.observed

        move = (gradient @ a / (curvature @ a**2)).clip(-1, 1)
        theta = theta + move
        gradient -= curvature * np.outer(move, a)
        powers = data.weights * np.array([np.ones_like(theta), theta, theta**2])
        a, d = _newton_step(a, d, powers[:2] @ gradient, powers @ curvature, data.shared_slope)

        centre, unit = data.weights @ theta / data.weights.sum(), a.mean()
        theta = (theta - centre) * unit
        return a / unit, d + a * centre

    curves = _iterate(step, a, d, data.shared_slope, tolerance, most_steps)
    return curves, theta


def em_marginal(
    data: Scores,
    terms_at: TermsAt,
    a: np.ndarray,
    d: np.ndarray,
    *,
    tolerance: float,
    most_steps: int,
    to_mode: bool = False,
) -> Curves:
    """The curves by EM from the start (a, d), with ability N(0, 1).

    Args:
        to_mode: find the posterior mode. Otherwise the models' abilities get mean 0 and SD 1, so that the
            priors cannot stretch the scale of a small fit.
    """
    powers = np.vander(NODES, 3, increasing=True).T
    prior_d, prior_a = INTERCEPT_PRIOR_SD**-2, SLOPE_PRIOR_SD**-2  # their precisions

    def step(a: np.ndarray, d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # E-step: the expected number of models at each node, and the sum of their y.
        terms = terms_at(np.outer(NODES, a) + d)
        posterior = _posterior(data, terms, NODES) * data.weights
        counts, sum_y = posterior @ data.observed, posterior @ data.y

        # M-step: one step of Fisher scoring.
        gradient = powers[:2] @ (terms.rate * sum_y - terms.rate_mean * counts) - [prior_d * d, prior_a * a]
        curvature = powers @ (terms.information * counts) + [[prior_d], [0], [prior_a]]
        new_a, new_d = _newton_step(a, d, gradient, curvature, data.shared_slope)

        # Parameter expansion: rescale to the abilities' mean and SD, without which EM is very slow.
        total, first, second = powers @ posterior.sum(axis=1)
        if to_mode:
            # At the mode, the moments differ from 0 and 1 by the priors' pull along the scale.
            first, second = first - prior_d * (a @ d), second - prior_a * (a @ a)
        centre = first / total
        spread = np.sqrt(max(second / total - centre**2, 0.01))
        return new_a * spread, new_d + new_a * centre

    return _iterate(step, a, d, data.shared_slope, tolerance, most_steps)


def _log_joint(data: Scores, terms: Terms, nodes: np.ndarray) -> np.ndarray:
    """Log of prior times likelihood, without `Scores.constant`. Shape (nodes, models)."""
    return terms.alpha @ data.y.T - terms.log_beta @ data.observed.T + log_softmax(-(nodes**2) / 2)[:, None]


def _posterior(data: Scores, terms: Terms, nodes: np.ndarray) -> np.ndarray:
    """Each model's weight on each node. Shape (nodes, models)."""
    log_joint = _log_joint(data, terms, nodes)
    weights = np.exp((log_joint - log_joint.max(axis=0)).clip(min=-40))  # subnormal numbers would stall BLAS
    return weights / weights.sum(axis=0)


def _newton_step(
    a: np.ndarray, d: np.ndarray, gradient: np.ndarray, curvature: np.ndarray, shared_slope: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One bounded step. The rows of `gradient` are in d and a; those of `curvature` in dd, ad and aa."""
    (by_d, by_a), (dd, ad, aa) = gradient, curvature
    # The intercept is profiled out, so that the slope can be bounded or shared by itself.
    slope_gradient = by_a - ad / dd * by_d
    slope_curvature = aa - ad**2 / dd + 1e-12
    if shared_slope:
        slope_gradient, slope_curvature = slope_gradient.sum(), slope_curvature.sum()
    move_a = np.maximum((slope_gradient / slope_curvature).clip(-0.5, 0.5), MIN_SLOPE - a)
    move_d = ((by_d - ad * move_a) / dd).clip(-1, 1)
    return a + move_a, d + move_d


def _iterate(
    step: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    a: np.ndarray,
    d: np.ndarray,
    shared_slope: bool,
    tolerance: float,
    most_steps: int,
) -> Curves:
    """Repeat `step` until it moves no slope or intercept as far as `tolerance`."""
    pace, last_move = np.ones_like(d), np.zeros_like(d)
    for _ in range(most_steps):
        new_a, new_d = step(a, d)
        move_a, move_d = new_a - a, new_d - d
        # Where the curve misfits, scoring can overshoot in a cycle: slow a subtask that turns sharply back.
        turned = move_d * last_move < -(last_move**2) / 2
        pace, last_move = np.minimum(pace * np.where(turned, 0.5, 1.2), 1), move_d
        a = a + move_a * (1 if shared_slope else pace)
        d = d + move_d * pace
        if np.abs([move_a, move_d]).max() < tolerance:
            return Curves(a, d, True)
    return Curves(a, d, False)


def _gradients(data: Scores, terms: Terms, phi: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Each model's weighted gradient of the log-likelihood in a, d and log(phi): (3, models, subtasks)."""
    posterior = _posterior(data, terms, nodes).T

    def expected(factor: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return data.y * (posterior @ factor) - data.observed * (posterior @ mean)

    alpha, beta = terms.alpha, phi - terms.alpha
    by_a = expected(nodes[:, None] * terms.rate, nodes[:, None] * terms.rate_mean)
    by_d = expected(terms.rate, terms.rate_mean)
    by_phi = expected(alpha, alpha * digamma(alpha) + beta * digamma(beta) - phi * digamma(phi))
    return np.array([by_a, by_d, by_phi + phi * data.log_miss()]) * data.weights[:, None]


def _precision_step(
    data: Scores, a: np.ndarray, d: np.ndarray, phi: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    """One bounded step of Fisher scoring for each log(phi)."""
    terms = exact_terms(phi, floor, np.outer(NODES, a) + d)
    alpha, beta = terms.alpha, phi - terms.alpha
    by_node = alpha**2 * polygamma(1, alpha) + beta**2 * polygamma(1, beta) - phi**2 * polygamma(1, phi)
    information = data.weights @ (data.observed * (_posterior(data, terms, NODES).T @ by_node))
    return (_gradients(data, terms, phi, NODES)[2].sum(axis=0) / information).clip(-0.5, 0.5)


def _sandwich(
    data: Scores, a: np.ndarray, d: np.ndarray, phi: np.ndarray, floor: np.ndarray, lineages: pd.Series
) -> np.ndarray:
    """Cluster-robust errors of a, b and log(phi), shape (subtasks, 3).

    With H the Hessian and g_l the summed gradient of lineage l, the covariance is
    L / (L - 1) * sum_l (H^-1 g_l)(H^-1 g_l)'.
    """
    if lineages.isna().any() or lineages.nunique() < 2:
        raise InputError("Standard errors need a lineage for every model, and at least two lineages.")
    # On the fit's own grid the likelihood ripples along the scale, which would distort its curvature.
    nodes = np.linspace(NODES[0], NODES[-1], 241)

    def gradients(parameters: np.ndarray) -> np.ndarray:
        a, d, log_phi = parameters.reshape(3, -1)
        terms = exact_terms(np.exp(log_phi), floor, np.outer(nodes, a) + d)
        return np.hstack(list(_gradients(data, terms, np.exp(log_phi), nodes)))

    estimate = np.concatenate([a, d, np.log(phi)])
    prior = np.repeat([SLOPE_PRIOR_SD**-2, INTERCEPT_PRIOR_SD**-2, 0], len(a))
    hessian = approx_fprime(estimate, lambda at: gradients(at).sum(axis=0) - prior * at, 1e-6)
    by_lineage = pd.DataFrame(gradients(estimate)).groupby(lineages.to_numpy()).sum().to_numpy()

    # The columns of `free` are the ways in which the parameters can move. A slope at its bound cannot.
    slopes, others = np.split(np.eye(len(estimate)), [len(a)], axis=1)
    slopes = slopes[:, a > 1.05 * MIN_SLOPE]  # the parameter expansion lifts it a little
    free = np.column_stack([slopes.sum(axis=1) if data.shared_slope and slopes.size else slopes, others])
    influence = free @ np.linalg.solve(free.T @ hessian @ free, free.T @ by_lineage.T)
    on_a, on_d, on_phi = influence.reshape(3, len(a), -1)
    on_b = (on_a * (d / a)[:, None] - on_d) / a[:, None]
    squares = (np.stack([on_a, on_b, on_phi], axis=1) ** 2).sum(axis=2)
    return np.sqrt(squares * len(by_lineage) / (len(by_lineage) - 1))
