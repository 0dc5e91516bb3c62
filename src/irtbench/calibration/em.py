"""Marginal estimation of item parameters by EM (Bock and Aitkin, 1981).

`solve` is the loop, and `e_step` and `m_step` follow it. Items are rows of `(a, d, g)`: slope, intercept, and
the logit of the floor c, which only the 3PL has. With e = exp(a * theta + d), the odds of a right answer are
(c + e) / (1 - c). Curves are evaluated at a spline's knots, and interpolated to the quadrature's nodes.

A fit's time goes here, so this file alone is tuned for speed. Tables of shape (items, knots) are stored knot
by knot, hence the transposes, so that NumPy's loops run along the longer side.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy.special import expit

from irtbench.answers import Answers
from irtbench.calibration.acceleration import Anderson, in_standard_errors
from irtbench.calibration.population import Population
from irtbench.calibration.quadrature import FEWEST_NODES, KNOTS, Grid, even_grid, grid_for, posterior
from irtbench.parallel import in_threads

_NEWTON_STEPS = 2
_LARGEST_STEP = 2.0
_SETTLED = 0.1  # a step this short in every parameter needs neither a line search nor a successor
_HALVINGS = 8
_RESTARTS = (3, 6)  # the iterations that try other starts. Earlier ones would lock in a wrong scale.
_STEEPEST_EXTRAPOLATED = 30.0


@dataclass(frozen=True)
class Priors:
    """Normal priors, as (mean, SD). The slope's admits backward items, and stops slopes running away."""

    slope: tuple[float, float] = (1.0, 3.0)
    intercept: tuple[float, float] = (0.0, 7.0)
    floor_logit: tuple[float, float] = (-2.0, 1.5)

    def moments(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Mean and precision of the first `width` parameters."""
        mean, sd = np.array([self.slope, self.intercept, self.floor_logit])[:width].T
        return mean, sd**-2

    def log_density(self, items: np.ndarray) -> np.ndarray:
        mean, precision = self.moments(items.shape[1])
        return -0.5 * (items - mean) ** 2 @ precision


NO_PRIORS = Priors(slope=(1.0, np.inf), intercept=(0.0, np.inf), floor_logit=(0.0, np.inf))


@dataclass(frozen=True)
class Settings:
    """What to fit, and how closely. `nodes` is None for a grid that is refined as the fit needs it.

    `prior_models` is the strength of a prior that keeps a poorly measured 1PL slope near 1, and off 0.
    """

    model: str
    priors: Priors
    nodes: int | None
    tolerance: float
    max_iterations: int
    on_iteration: Callable[[], object]
    prior_models: float = 0.0

    @property
    def shared_slope(self) -> bool:
        return self.model == "1pl"


@dataclass(frozen=True)
class Counts:
    """Expected right answers and attempts, of shape (items, knots). One row of attempts stands for all."""

    right: np.ndarray
    attempts: np.ndarray
    knots: np.ndarray

    def of(self, rows: np.ndarray) -> "Counts":
        attempts = self.attempts if len(self.attempts) == 1 else self.attempts.T.take(rows, axis=1).T
        return Counts(self.right.T.take(rows, axis=1).T, attempts, self.knots)

    def joined(self, other: "Counts") -> "Counts":
        """Both sets of counts for the same items, side by side."""
        mine = self.right, np.broadcast_to(self.attempts, self.right.shape), self.knots
        pairs = zip(mine, (other.right, other.attempts, other.knots), strict=True)
        return Counts(*(np.concatenate(pair, axis=-1, dtype=self.knots.dtype) for pair in pairs))

    @cached_property
    def powers(self) -> np.ndarray:
        """The knots to the powers 2, 1 and 0, as rows."""
        return np.array([self.knots**2, self.knots, self.knots**0])


@dataclass(frozen=True)
class Anchors:
    """What fixes the scale of a fit that continues an earlier one.

    Attributes:
        free: positions of the items to estimate. All others keep their starting values.
        earlier: counts that stand in for earlier models' answers to the free items, on knots of their own.
    """

    free: np.ndarray
    earlier: Counts


@dataclass(frozen=True)
class Expectation:
    """What the E-step learns. `theta` and `variance` are each model's posterior moments."""

    counts: Counts
    theta: np.ndarray
    variance: np.ndarray
    log_likelihood: float


@dataclass(frozen=True)
class Solution:
    """`items` has rows `(a, d)` or `(a, d, g)`. `change` is the next step's length in standard errors."""

    items: np.ndarray
    expectation: Expectation
    iterations: int
    change: float
    grid: Grid
    population: Population | None


def solve(
    data: Answers,
    items: np.ndarray,
    settings: Settings,
    population: Population | None = None,
    anchors: Anchors | None = None,
) -> Solution:
    """Iterate from `items` until a further step would move none by `settings.tolerance` standard errors.

    Args:
        population: where to start estimating the distribution of ability. None keeps it at N(0, 1).
        anchors: the items that fix the scale. Without them, ability has mean 0 and SD 1.
    """
    # How many more right answers each model has than an average model would on the same items.
    excess_score = data.right.sum(axis=1) - data.sum_over_items(data.easiness.astype(data.right.dtype))
    answer_weight = max(1.0, float(data.attempts.mean(axis=1).max()))

    def refined(grid: Grid) -> Grid:
        """The same grid, or a finer one if it cannot resolve the narrowest posterior."""
        information = item_information(items, KNOTS.astype(grid.knots.dtype)).sum(axis=0).astype(float)
        precision = answer_weight * information + (1 if population is None else 1 + population.sd**-2)
        return grid if settings.nodes or grid.resolves(precision) else grid_for(precision, grid.nodes.dtype)

    grid = even_grid(settings.nodes or FEWEST_NODES, data.right.dtype)
    accelerator = Anderson()
    for iteration in range(1, settings.max_iterations + 1):
        settings.on_iteration()
        if iteration <= 3 or iteration % 4 == 0:
            grid = refined(grid)

        expected = e_step(data, items, grid, population)

        if anchors is None:
            origin, unit = _standard_scale(expected, excess_score, items, settings.prior_models)
            restart = settings.model == "3pl" and iteration in _RESTARTS
            improved, factors = _m_step_on_scale(items, expected.counts, settings, origin, unit, restart)
        else:
            origin, unit = 0.0, 1.0
            improved, factors = _m_step_anchored(items, expected.counts, settings, anchors)

        change = float(np.linalg.norm(in_standard_errors(improved - items, factors), axis=0).max())
        if previous := population:
            population = previous.refitted((expected.theta - origin) / unit, expected.variance / unit**2)
            change = max(change, population.distance(previous))
        solution = Solution(items, expected, iteration, change, grid, population)
        if change < settings.tolerance and (grid := refined(grid)) is solution.grid:
            break

        # Without priors, extrapolation would carry runaway slopes past what any grid resolves.
        running_away = settings.priors == NO_PRIORS and np.abs(improved[:, 0]).max() > _STEEPEST_EXTRAPOLATED
        items = improved if running_away else accelerator.next(items, improved, factors)
    return solution


# The E-step.


def e_step(data: Answers, items: np.ndarray, grid: Grid, population: Population | None) -> Expectation:
    """Each model's posterior over ability, and the right answers and attempts that they put at each knot."""
    log_odds, log_wrong = log_curves(items, grid.knots)
    log_ratio = None if population is None else population.log_ratio(grid.knots)

    def of_models(rows: slice) -> tuple[np.ndarray, ...]:
        part = data.rows(rows)
        log_likelihood = part.right @ log_odds
        log_likelihood += part.sum_over_items(log_wrong)
        if log_ratio is not None:
            log_likelihood += log_ratio[rows]
        weights, marginal = posterior(log_likelihood, grid)
        on_knots = grid.basis @ weights.T
        attempts = on_knots.sum(axis=1, keepdims=True) if part.answered is None else on_knots @ part.answered
        return on_knots @ part.right, attempts, on_knots, marginal

    parts = in_threads(of_models, _model_blocks(*data.right.shape))
    right, attempts, on_knots, marginal = zip(*parts, strict=True)
    counts = Counts(reduce(np.add, right).T, reduce(np.add, attempts).T, grid.knots)
    # The spline reproduces polynomials, so the knots give the same moments as the nodes.
    square, theta = counts.powers[:2].astype(float) @ np.hstack(on_knots)
    return Expectation(counts, theta, np.maximum(square - theta**2, 0), float(np.hstack(marginal).sum()))


# The M-step.


def m_step(items: np.ndarray, counts: Counts, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Better items for these counts, and the Cholesky factor of each one's curvature.

    Each item is a logistic regression of its own, which gets two damped Newton steps.
    """
    parts = in_threads(lambda rows: _newton(items[rows], counts.of(rows), settings), item_blocks(len(items)))
    improved, factors = zip(*parts, strict=True)
    return np.concatenate(improved), np.concatenate(factors)


def _newton(items: np.ndarray, counts: Counts, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    moving = np.arange(len(items))
    factors = []
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = derivatives(items[moving], counts, settings.priors)
        if settings.shared_slope:
            gradient[:, 0] = hessian[:, 0, 1] = hessian[:, 1, 0] = 0
        factors.append(positive_cholesky(hessian))
        step = _cholesky_solve(factors[-1], gradient)
        length = np.abs(step).max(axis=1)
        unsettled = np.flatnonzero(length > _SETTLED)
        if not len(unsettled):
            items[moving] += step
            break
        step /= np.maximum(1, length / _LARGEST_STEP)[:, None]
        counts = counts.of(unsettled)
        step[unsettled] = _backtrack(items[moving[unsettled]], step[unsettled], counts, settings.priors)
        items[moving] += step
        moving = moving[unsettled]
    return items, factors[0]


def _backtrack(items: np.ndarray, step: np.ndarray, counts: Counts, priors: Priors) -> np.ndarray:
    """Halve each step until it does not lower its item's objective by more than rounding can."""
    before = log_posterior(items, counts, priors)
    required = before - 8 * np.finfo(counts.knots.dtype).eps * np.abs(before)
    rows = np.arange(len(items))
    for _ in range(_HALVINGS):
        worse = np.flatnonzero(~(log_posterior(items[rows] + step[rows], counts, priors) >= required[rows]))
        if not len(worse):
            break
        rows = rows[worse]
        counts = counts.of(worse)
        step[rows] /= 2
    return step


def log_posterior(items: np.ndarray, counts: Counts, priors: Priors) -> np.ndarray:
    """The M-step's objective: each item's expected log-likelihood plus its log-prior."""
    log_odds, log_wrong = log_curves(items, counts.knots)
    log_odds *= counts.right
    log_odds += counts.attempts * log_wrong
    return log_odds @ counts.powers[2] + priors.log_density(items)


def derivatives(items: np.ndarray, counts: Counts, priors: Priors) -> tuple[np.ndarray, np.ndarray]:
    """Gradient (items, p) and negative Hessian (items, p, p) of `log_posterior`.

    They are a logistic regression's, in the right answers that were `known` and not `guessed`. Not knowing
    which were guessed lowers the information by `guess_variance`.
    """
    n_items, width = items.shape
    powers = counts.powers
    odds, floor = (table.T for table in odds_and_floor(items, counts.knots))
    miss = 1 / (1 + odds)
    expected = counts.attempts.T * (odds * miss)
    gradient = np.empty((width, n_items))
    hessian = np.empty((width, width, n_items))
    known = counts.right.T
    curvature = powers @ (expected * miss)
    if width == 3:
        guess_share = floor / (odds + floor)
        guessed = known * guess_share
        known = known - guessed
        guess_variance = powers @ (known * guess_share)
        c = floor[0]
        unknown = powers[2] @ (counts.attempts.T - known)
        curvature -= guess_variance
        gradient[2] = powers[2] @ guessed - c * unknown
        hessian[2, :2] = hessian[:2, 2] = (1 - c) * guess_variance[1:]
        hessian[2, 2] = (1 - c) * (c * unknown - (1 - c) * guess_variance[2])
    gradient[:2] = powers[1:] @ (known - expected)
    hessian[0, :2] = curvature[:2]
    hessian[1, :2] = curvature[1:]
    mean, precision = priors.moments(width)
    gradient -= precision[:, None] * (items.T - mean[:, None])
    hessian += np.diag(precision)[:, :, None]
    return gradient.T, hessian.T


# Holding the scale: by anchor items, or by the mean and SD of the abilities.


def _m_step_anchored(
    items: np.ndarray, counts: Counts, settings: Settings, anchors: Anchors
) -> tuple[np.ndarray, np.ndarray]:
    """`m_step` for the free items alone."""
    improved, free = items.copy(), anchors.free
    factors = np.tile(np.eye(items.shape[1]), (len(items), 1, 1))
    if len(free):
        improved[free], factors[free] = m_step(items[free], counts.of(free).joined(anchors.earlier), settings)
    return improved, factors


def _standard_scale(
    expected: Expectation, excess_score: np.ndarray, items: np.ndarray, prior_models: float
) -> tuple[float, float]:
    """The origin and unit at which ability has mean 0 and SD 1, and rises with the score.

    EM converges slowly in these two, and thousands of item priors would otherwise stretch the scale.
    """
    theta, uncertainty = expected.theta, expected.variance.mean()
    # The prior on the slope fades as abilities become well measured, so that their SD is then 1.
    share = prior_models * uncertainty / len(theta)
    variance = theta.var() + uncertainty
    if share:
        variance = (variance + share / items[0, 0] ** 2) / (1 + share)
    direction = -1 if (theta - theta.mean()) @ excess_score < -1e-3 else 1
    return theta.mean(), direction * np.sqrt(variance)


def _m_step_on_scale(
    items: np.ndarray, counts: Counts, settings: Settings, origin: float, unit: float, restart: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`m_step`, and then the change of scale. The latter is what estimates the 1PL's slope.

    At the solution these two cancel. Newton's method therefore starts from the items with the change of
    scale undone, where its step then vanishes, and the solution does not depend on how many steps it takes.
    """
    stretch = 1 if settings.shared_slope else abs(unit)  # a reversal happens once, and is not undone
    start = _rescaled(items, -origin / stretch, 1 / stretch)
    if restart:
        others = _rescaled(_OTHER_STARTS, -origin / unit, 1 / unit)
        start = _best_starts(start, others, counts, settings.priors)
    improved, factors = m_step(start, counts, settings)
    return _rescaled(improved, origin, unit), factors


def _rescaled(items: np.ndarray, origin: float, unit: float) -> np.ndarray:
    """The same curves as functions of (theta - origin) / unit."""
    return np.column_stack([items[:, 0] * unit, items[:, 1] + origin * items[:, 0], items[:, 2:]])


# A 3PL item's other optimum.

# The steeper a curve, the more difficulties it needs to be tried at.
_OTHER_STARTS = np.array(
    [
        (slope, -slope * difficulty, floor_logit)
        for slope in (0.5, 1, 2, 4, 8)
        for difficulty in np.linspace(-3, 3, 7 + int(4 * slope))
        for floor_logit in (-4, -2.5, -1.6, -1, -0.5, 0, 0.6, 1.4)
    ]
)


def _best_starts(items: np.ndarray, others: np.ndarray, counts: Counts, priors: Priors) -> np.ndarray:
    """Each item as it is, or the best of the `others` if that has a higher `log_posterior`.

    A flat 3PL curve with a low floor and a steep one with a high floor can both be local optima, and tens of
    log-likelihood units apart. Comparing every item with a catalogue of curves takes one matrix product.
    """
    log_odds, log_wrong = log_curves(others, counts.knots)
    log_prior = priors.log_density(others).astype(log_odds.dtype)

    def of_items(rows: np.ndarray) -> np.ndarray:
        block = counts.of(rows)
        scores = block.right @ log_odds.T
        scores += block.attempts @ log_wrong.T + log_prior
        best = scores.argmax(axis=1)
        better = scores[np.arange(len(rows)), best] > log_posterior(items[rows], block, priors)
        return np.where(better[:, None], others[best], items[rows])

    return np.concatenate(in_threads(of_items, item_blocks(len(items), most=256)))


# The curves at the knots.


def odds_and_floor(items: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """e with shape (items, knots), and c with shape (items, 1), in the precision of `knots`."""
    design = np.ones((len(knots), 2), knots.dtype)
    design[:, 0] = knots
    parameters = items.T.astype(knots.dtype, order="C")
    logit = design @ parameters[:2]
    odds = np.exp(logit.clip(-60, 60, out=logit), out=logit).T
    if len(parameters) == 2:
        return odds, np.zeros((len(items), 1), knots.dtype)
    return odds, expit(parameters[2].clip(-30, 12))[:, None]


def log_curves(items: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds of a right answer, and the log-probability of a wrong one."""
    odds, floor = odds_and_floor(items, knots)
    log_miss = np.log1p(-floor)
    return np.log(odds + floor) - log_miss, log_miss - np.log(1 + odds)


def item_information(items: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Fisher information about ability, with shape (items, knots)."""
    odds, floor = odds_and_floor(items, knots)
    scale = items[:, :1].astype(knots.dtype) ** 2 * (1 - floor)
    return scale * (odds / (1 + odds)) * (odds / (odds + floor)) / (1 + odds)


# Blocks for the threads, and algebra on thousands of 3 x 3 matrices at once.


def _model_blocks(n_models: int, n_items: int) -> list[slice]:
    """One, two or four equal runs of models. A small product ends before a thread has started."""
    count = 2 ** sum(n_models * n_items >= least for least in (2**19, 2**23))
    while count > 1 and n_models < count * 128:
        count //= 2
    return [slice(*ends) for ends in pairwise(n_models * share // count for share in range(count + 1))]


def item_blocks(n_items: int, most: int = 2048) -> list[np.ndarray]:
    """The positions of as many items at a time as have tables that fit in the cache."""
    return np.array_split(np.arange(n_items), n_items // most + 1)


def positive_cholesky(matrices: np.ndarray) -> np.ndarray:
    """Cholesky factors, after reflecting the negative curvature that a 3PL item has far from its optimum."""
    factors = _cholesky(matrices)
    indefinite = ~(np.diagonal(factors, axis1=1, axis2=2) > 1e-4).all(axis=1)
    if indefinite.any():
        values, vectors = np.linalg.eigh(matrices[indefinite])
        values = np.maximum(np.abs(values), 1e-6)
        factors[indefinite] = _cholesky((vectors * values[:, None]) @ vectors.mT)
    return factors


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """NumPy's raises on the first failure in a batch. This one leaves NaN there, and is faster at 3 x 3."""
    rest = matrices.T.copy()
    lower = np.zeros_like(rest)
    with np.errstate(invalid="ignore", divide="ignore"):
        for i in range(len(rest)):
            lower[i, i:] = column = rest[i, i:] / np.sqrt(rest[i, i])
            rest[i + 1 :, i + 1 :] -= column[1:, None] * column[1:]
    return lower.T


def _cholesky_solve(lower: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Newton's step for each item, by forward and then back substitution."""
    step, upper = gradient.T.copy(), lower.T
    for i in range(len(step)):
        step[i] /= upper[i, i]
        step[i + 1 :] -= upper[i, i + 1 :] * step[i]
    for i in reversed(range(len(step))):
        step[i] /= upper[i, i]
        step[:i] -= upper[:i, i] * step[i]
    return step.T
