"""Predictions of each item's score. They guide the draws, and however wrong they are, bias no estimate.

A bank stores a logistic factor model of every item of its benchmark (`with_predictor`):

    logit P(right) = intercept + loadings . f

where a model's factors f are standard normal among the bank's models. During a test, `Predictor` learns the
tested model's factors from its answers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import expit, logit, softmax

from irtbench.ability import accuracy
from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.parallel import one_thread
from irtbench.responses import Responses, require_responses

_VERSION = 1
_RIDGE = 0.13  # times the largest singular value of a matrix of unit noise
_SWEEPS = 12
_MOST_MODELS = 1000  # more take longer, and predict no better
_INTERCEPT_SCALE = 5.0  # intercepts are penalised this many times less than loadings
_LONGEST_STEP = 4.5  # in logits
_SIMULATED_MODELS = 200

_SHIFT, _STRETCH = 0.8, 0.2  # prior SDs of two factors that let a model lie outside the bank's population
_PRIOR_ON_MEAN = 0.2  # the chance that the running mean predicts better than any regression
_AGREEMENT, _AGREEMENT_SD = 1.6, 0.8  # the logit that a baseline's right answer adds, and its wrong one takes
_BANK_SHARE, _BANK_SHARE_SD = 0.7, 0.3  # how much of the bank's logit stays beside the baseline's answer


# Before a test: the bank's factor model


def with_predictor(bank: Bank, responses: Responses, *, previous: Bank | None = None) -> Bank:
    """A copy of the bank with a factor model of every item, filtered or not, to shorten `AccuracyTest`.

    The model is fitted by ridge-penalised likelihood, as in Wu, Nair and Candes (2026). Missing answers
    are left out.

    Args:
        previous: the bank that this one renews. Models drawn from its predictor stand in for the earlier
            answers, so that what it knew is kept.
    """
    require_responses(responses)
    items = bank.benchmark_items
    shared = responses.items.intersection(items)
    if shared.empty:
        raise InputError("The predictor needs answers to the bank's items, and these responses have none.")
    chosen = _spread_sample(responses.select(items=shared))
    scores = chosen.to_frame().reindex(columns=items).to_numpy(np.float32)
    if previous is not None:
        scores = np.vstack([scores, _simulated_models(previous, items)])
    intercept, loadings = fit_factors(scores)
    table = pd.DataFrame(loadings, items, [f"f{k + 1}" for k in range(loadings.shape[1])])
    table.insert(0, "intercept", intercept)
    rounded = table.astype(float).round(3) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return replace(bank, predictor=rounded, extras={**bank.extras, "predictor": {"version": _VERSION}})


def item_factors(bank: Bank) -> pd.DataFrame:
    """Each item's `intercept` and loadings: the bank's predictor, or else one factor from its curves."""
    if bank.predictor is None:
        return _from_curves(bank).fillna(0.0)
    version = bank.extras.get("predictor", {}).get("version")
    if version != _VERSION or "intercept" not in bank.predictor:
        raise InputError(
            f"The bank's predictor has version {version}, and this irtbench reads version {_VERSION}. "
            "Upgrade irtbench, or fit the bank again."
        )
    loadings = bank.predictor.columns.drop("intercept")
    return bank.predictor.reindex(bank.benchmark_items)[["intercept", *loadings]].fillna(0.0)


@one_thread()
def fit_factors(scores: np.ndarray, n_factors: int = 16) -> tuple[np.ndarray, np.ndarray]:
    """Intercepts (items,) and loadings (items, factors) of a (models, items) matrix with NaN for gaps.

    Models and items take turns at one Newton step each, from a singular value decomposition.
    """
    answered = ~np.isnan(scores)
    scores = np.where(answered, scores, 0).astype(np.float32)
    easiness = ((scores.sum(axis=0) + 0.5) / (answered.sum(axis=0) + 1)).astype(np.float32)
    factors, loadings = _principal_factors((scores - easiness) * answered, n_factors)
    intercept = logit(easiness)
    ridge = _RIDGE * float(np.sqrt(scores.shape).sum() * np.sqrt(answered.mean()))
    constant = np.full(len(scores), _INTERCEPT_SCALE, dtype=np.float32)
    for _ in range(_SWEEPS):
        factors = _newton_step(factors, loadings, intercept, scores, answered, ridge)
        items = np.column_stack([loadings, intercept / _INTERCEPT_SCALE])
        items = _newton_step(items, np.column_stack([factors, constant]), 0, scores.T, answered.T, ridge)
        loadings = items[:, :-1]
        intercept = items[:, -1] * _INTERCEPT_SCALE
    return intercept + loadings @ factors.mean(axis=0), _standardised(factors, loadings)


def _principal_factors(residuals: np.ndarray, n_factors: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading singular vectors, scaled from probabilities to logits."""
    n_models = len(residuals)
    leading = n_models - min(n_factors, *residuals.shape), n_models - 1
    squares, left = eigh(residuals @ residuals.T, subset_by_index=leading)
    size = np.sqrt(squares.clip(1e-12))
    return left * np.sqrt(4 * size), residuals.T @ left * np.sqrt(4 / size)


def _newton_step(
    rows: np.ndarray,
    design: np.ndarray,
    offset: np.ndarray | float,
    scores: np.ndarray,
    answered: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """One step for every row's logistic regression on `design`.

    The rows share one Hessian, up to a factor. Each then moves as far as its own curvature says.
    """
    chance = expit(rows @ design.T + offset)
    weights = answered * chance * (1 - chance)
    gradient = (scores - answered * chance) @ design - ridge * rows
    typical = weights.mean(axis=1)
    shared = weights.sum(axis=0) / max(float(typical.sum()), 1e-12)
    curvatures, axes = np.linalg.eigh((design.T * shared) @ design)
    direction = (gradient @ axes / (typical[:, None] * curvatures + ridge)) @ axes.T

    change = (direction @ design.T) ** 2
    curvature = np.vecdot(change, weights) + ridge * np.square(direction).sum(axis=1)
    length = np.vecdot(direction, gradient) / (curvature + 1e-12)
    return rows + direction * np.minimum(length, _LONGEST_STEP / np.sqrt(change.max(axis=1) + 1e-12))[:, None]


def _standardised(factors: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Loadings on uncorrelated factors of unit variance, the strongest first."""
    centred = (factors - factors.mean(axis=0)).astype(float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    left, size, _ = np.linalg.svd(loadings @ (axes * np.sqrt(np.maximum(variances, 0))), full_matrices=False)
    return left * size * np.where(left.sum(axis=0) < 0, -1, 1)


def _spread_sample(responses: Responses) -> Responses:
    """At most `_MOST_MODELS` of the models that answered, evenly spaced in their order of accuracy."""
    ordered = responses.accuracy().dropna().sort_values(kind="stable").index
    places = np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_MODELS)).round().astype(int)
    return responses.select(models=ordered[places])


def _simulated_models(bank: Bank, items: pd.Index) -> np.ndarray:
    """The chances of models like the bank's own, with NaN for the items that it lacks."""
    table = item_factors(bank).reindex(items).to_numpy(np.float32)
    count = min(_SIMULATED_MODELS, bank.fit.get("n_models", _SIMULATED_MODELS))
    factors = np.random.default_rng(0).standard_normal((count, table.shape[1] - 1), dtype=np.float32)
    return expit(table[:, 0] + factors @ table[:, 1:].T)


def _from_curves(bank: Bank) -> pd.DataFrame:
    """Each item's logit as a line in ability. A filtered item's is from its accuracy and point-biserial."""
    theta, weights = np.polynomial.hermite_e.hermegauss(9)
    weights /= weights.sum()
    logits = logit(np.clip(accuracy.benchmark_chances(bank, theta), 0.01, 0.99))
    line = {"intercept": weights @ logits, "f1": (weights * theta) @ logits}
    return pd.DataFrame(line, bank.benchmark_items)


# During a test: learning from the model's answers


class Regression(NamedTuple):
    """logit P(right) = offset + features @ coefficients, by item. The coefficients are standard normal."""

    offset: np.ndarray
    features: np.ndarray


def factor_regression(factors: pd.DataFrame) -> Regression:
    """From rows of `item_factors`. Two more factors shift all the intercepts, and stretch them."""
    table = factors.to_numpy()
    intercept = table[:, 0]
    outside = [np.full(len(table), _SHIFT), _STRETCH * (intercept - intercept.mean())]
    return Regression(intercept, np.column_stack([table[:, 1:], *outside]))


def baseline_regression(baseline: np.ndarray, bank: Regression | None = None) -> Regression:
    """A model answers as its baseline does, and departs from it where the bank finds an item borderline."""
    scores = np.nan_to_num(baseline, nan=0.5)
    sign = 2 * scores - 1
    offset = _AGREEMENT * sign
    columns = [np.full(len(sign), _SHIFT), _AGREEMENT_SD * sign]
    if bank is not None:
        logits = _fitted_logits(bank, scores)
        offset = offset + _BANK_SHARE * logits
        columns += [_BANK_SHARE_SD * logits, *(_BANK_SHARE_SD * bank.features.T)]
    return Regression(offset, np.column_stack(columns))


def _fitted_logits(regression: Regression, scores: np.ndarray) -> np.ndarray:
    """The regression's logits for a model with these scores, near its posterior mode (Bohning's bound)."""
    offset, features = regression
    inverse = np.linalg.inv(features.T @ features / 4 + np.eye(features.shape[1]))
    coefficients = np.zeros(features.shape[1])
    for _ in range(30):
        residuals = scores - expit(offset + features @ coefficients)
        coefficients += inverse @ (residuals @ features - coefficients)
    return offset + features @ coefficients


class Predictor:
    """Bayesian logistic regressions and the running mean, averaged by their likelihoods so far.

    The mean takes over when the regressions predict badly, so a useless bank costs little.
    """

    def __init__(self, regressions: Sequence[Regression], n_tests: int, n_items: int) -> None:
        self._shape = n_tests, n_items
        self._posteriors = [_Posterior(regression, n_tests) for regression in regressions]
        shares = [(1 - _PRIOR_ON_MEAN) / len(regressions) for _ in regressions]
        self._log_weights = np.tile(np.log([_PRIOR_ON_MEAN, *shares]), (n_tests, 1))
        self._total = np.full(n_tests, 0.5)
        self._count = np.ones(n_tests)

    def learn(self, items: np.ndarray, scores: np.ndarray) -> None:
        """Take one score for each test. Items are positions, and NaN is a skip."""
        given = ~np.isnan(scores)
        scores = np.where(given, scores, 0)
        expected = [posterior.learn(items, scores, given) for posterior in self._posteriors]
        chances = np.clip([self._total / self._count, *expected], 1e-6, 1 - 1e-6)
        self._log_weights += (given * (scores * np.log(chances) + (1 - scores) * np.log1p(-chances))).T
        self._total += scores
        self._count += given

    def predict(self) -> np.ndarray:
        """Every item's expected score, with shape (tests, items)."""
        weights = softmax(self._log_weights, axis=1).round(6)
        mixture = np.broadcast_to((weights[:, 0] * self._total / self._count)[:, None], self._shape)
        for weight, posterior in zip(weights.T[1:], self._posteriors, strict=True):
            mixture = mixture + weight[:, None] * posterior.predict()
        return mixture.clip(0, 1)


class _Posterior:
    """A normal approximation to each test's coefficients."""

    def __init__(self, regression: Regression, n_tests: int) -> None:
        self._offset, self._features = regression
        self._mean = np.zeros((n_tests, self._features.shape[1]))
        self._covariance = np.tile(np.eye(self._features.shape[1]), (n_tests, 1, 1))

    def learn(self, items: np.ndarray, scores: np.ndarray, given: np.ndarray) -> np.ndarray:
        """One Kalman step where `given`. Returns the chance that was expected of the item beforehand."""
        row = self._features[items]
        shared = (self._covariance @ row[:, :, None])[:, :, 0]  # of the coefficients with the item's logit
        variance = np.vecdot(row, shared)
        damping = 1 / np.sqrt(1 + np.pi / 8 * variance)  # MacKay's (1992) mean of a logistic-normal
        chance = expit(damping * (self._offset[items] + np.vecdot(row, self._mean)))
        information = damping**2 * chance * (1 - chance)
        gain = shared * (given / (1 + information * variance / 2))[:, None]
        self._mean += gain * (damping * (scores - chance))[:, None]
        self._covariance -= (gain * information[:, None])[:, :, None] * shared[:, None]
        return chance

    def predict(self) -> np.ndarray:
        return expit(self._offset + self._mean @ self._features.T)
