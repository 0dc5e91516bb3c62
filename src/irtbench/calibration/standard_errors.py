"""Standard errors of item parameters, for independent models."""

import numpy as np
from numpy.typing import DTypeLike

from irtbench.answers import Answers
from irtbench.calibration import em
from irtbench.calibration.em import NO_PRIORS, Counts, Priors, Settings, Solution, derivatives, odds_and_floor
from irtbench.calibration.quadrature import Grid, posterior

_SHORT_TEST = 30
_MOST_LOST = 0.75


def full_standard_errors(
    data: Answers, solution: Solution, settings: Settings
) -> dict[str, np.ndarray] | None:
    """`se_a`, `se_b` and `se_c` from the Hessian of all parameters at once, or None where it cannot serve.

    By Louis (1982), the observed information is the complete-data information less the sum over models of
    the posterior covariance of their scores. It takes N(0, 1) abilities and a definite Hessian, and only a
    short test, since its cost grows as the square of the number of items.
    """
    items = solution.items
    n_items, width = items.shape
    if n_items > _SHORT_TEST or solution.population is not None:
        return None
    complete = derivatives(items, solution.expectation.counts, settings.priors)[1]
    information = np.einsum("ij,ipq->ipjq", np.eye(n_items), complete).reshape(items.size, items.size)
    information -= _missing_information(data, items, solution.grid)
    # Each column is a free parameter, as a direction among all the items' parameters.
    free = np.eye(n_items * width)
    if settings.shared_slope:
        free = np.column_stack([free[:, ::width].sum(axis=1), free[:, 1::width]])
    information = free.T @ information @ free
    if not np.linalg.eigvalsh(information)[0] > 1e-8:
        return None
    covariance = (free @ np.linalg.solve(information, free.T)).reshape(n_items, width, n_items, width)
    return _in_usual_terms(items, np.einsum("ipiq->ipq", covariance), n_models=np.inf)


def standard_errors(solution: Solution, settings: Settings) -> dict[str, np.ndarray]:
    """`se_a`, `se_b` and `se_c` on a long test, from each item's expected information and its prior.

    Three things are added to the errors that known abilities would give. An item partly determines the
    abilities that it is fitted to, which costs it its share of the test's information. Error in the
    abilities is spread that tells nothing about a slope. And the scale's origin and unit are themselves
    estimated from the sample of models.
    """
    items = solution.items
    counts = solution.expectation.counts
    n_models = len(solution.expectation.theta)
    share_answering = counts.attempts.sum(axis=1) / n_models
    test_information = (share_answering * em.item_information(items, counts.knots).T).sum(axis=1)
    parts = [
        _expected_information(items[rows], counts.of(rows), settings.priors, test_information, n_models)
        for rows in em.item_blocks(len(items))
    ]
    hessian, lost = map(np.concatenate, zip(*parts, strict=True))
    if settings.shared_slope:
        hessian[:, 0, 1] = hessian[:, 1, 0] = 0
        hessian[:, 0, 0] = (hessian[:, 0, 0] - lost).sum()
    else:
        # The correction is of first order, and must not take more than the slope's own information.
        own = 1 / _covariance(hessian)[:, 0, 0]
        hessian[:, 0, 0] -= np.minimum(lost, _MOST_LOST * own)
    return _in_usual_terms(items, _covariance(hessian), n_models, counts.knots.dtype)


def _expected_information(
    items: np.ndarray, counts: Counts, priors: Priors, test_information: np.ndarray, n_models: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's information matrix, and what error in the abilities takes from that of its slope."""
    information = em.item_information(items, counts.knots)
    others = test_information - counts.attempts.sum(axis=1, keepdims=True) / n_models * information
    attempts = counts.attempts * ((others + 1) / (others + information + 1))
    odds, floor = odds_and_floor(items, counts.knots)
    chance = (odds + floor) / (odds + 1)
    hessian = derivatives(items, Counts(attempts * chance, attempts, counts.knots), priors)[1]
    noise = attempts / (others + information + 1)
    return hessian, derivatives(items, Counts(noise * chance, noise, counts.knots), NO_PRIORS)[1][:, 1, 1]


def _missing_information(data: Answers, items: np.ndarray, grid: Grid) -> np.ndarray:
    """The sum over models of the posterior covariance of the gradient in all items' parameters."""
    right = data.right.astype(float)
    attempts = np.broadcast_to(data.attempts, right.shape).astype(float, order="C")
    log_odds, log_wrong = em.log_curves(items, grid.knots.astype(float))
    weights, _ = posterior(right @ log_odds + attempts @ log_wrong, grid)
    odds, floor = odds_and_floor(items, grid.nodes.astype(float))
    means = np.zeros((len(right), items.size))
    squares = np.zeros((items.size, items.size))
    for node, theta in enumerate(grid.nodes):
        models = np.flatnonzero(weights[:, node] > 1e-7)
        e = odds[:, node]
        c = floor[:, 0]
        residuals = right[models] - attempts[models] * (e + c) / (e + 1)
        # The gradient of the log-odds of a right answer in (a, d, g).
        slopes = np.column_stack([theta * e / (e + c), e / (e + c), c * (e + 1) / (e + c)])
        gradients = (residuals[:, :, None] * slopes[:, : items.shape[1]]).reshape(len(models), items.size)
        weighted = weights[models, node, None] * gradients
        means[models] += weighted
        squares += weighted.T @ gradients
    return squares - means.T @ means


def _in_usual_terms(
    items: np.ndarray, covariance: np.ndarray, n_models: float, dtype: DTypeLike = float
) -> dict[str, np.ndarray]:
    """The delta method, from (a, d, g) to (a, b, c), with the error of a scale set by `n_models` models."""
    a = items[:, 0]
    b = -items[:, 1] / a
    c = odds_and_floor(items, np.zeros(1, dtype))[1][:, 0].astype(float)
    unit_variance = 1 / (2 * n_models)
    variance_b = (covariance[:, 1, 1] + 2 * b * covariance[:, 0, 1] + b**2 * covariance[:, 0, 0]) / a**2
    return {
        "se_a": np.sqrt(covariance[:, 0, 0] + a**2 * unit_variance),
        "se_b": np.sqrt(variance_b + 1 / n_models + b**2 * unit_variance),
        "se_c": c * (1 - c) * np.sqrt(covariance[:, -1, -1]),
    }


def _covariance(hessian: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(em.positive_cholesky(hessian))
    return inverse.mT @ inverse
