"""Marginal estimation of item parameters by EM (Bock and Aitkin, 1981). `solve` is the loop.

Items are rows of `(a, d, g)`: slope, intercept, and the logit of the floor c, which only the 3PL has.
With e = exp(a * theta + d), the odds of a right answer are (c + e) / (1 - c).

A fit's time goes here, so this file alone is tuned for speed. Tables of shape (items, knots) are stored
knot by knot, so that NumPy's loops run along the longer side.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from irtbench.answers import Answers
from irtbench.calibration.population import Population
from irtbench.calibration.quadrature import FEWEST_NODES, KNOTS, Grid, even_grid, grid_for, posterior
from irtbench.parallel import in_threads

# The M-step.
_NEWTON_STEPS = 2
_LARGEST_STEP = 2.0
_SETTLED = 0.1  # a step this short in every parameter needs neither a line search nor a successor
_HALVINGS = 8
_BLOCK = 2048  # items whose tables fit in the cache

# The search for each 3PL item's other optimum.
_SEARCHES = (3, 6)  # the iterations that do it. Earlier ones would lock in a wrong scale.
_SEARCH_BLOCK = 256  # items whose scores against the catalogue fit in the cache
# Rows (a, d, g). The steeper a curve, the more difficulties it needs to be tried at.
CATALOGUE = np.array(
    [
        (slope, -slope * difficulty, floor_logit)
        for slope in (0.5, 1, 2, 4, 8)
        for difficulty in np.linspace(-3, 3, 7 + int(4 * slope))
        for floor_logit in (-4, -2.5, -1.6, -1, -0.5, 0, 0.6, 1.4)
    ]
)

# Anderson's acceleration.
_MEMORY = 11
_FEWEST_STEPS = 3
_WAYWARD = 5.0  # an item's step, over the mean of all items'
_TOLERATED_GROWTH = 3.0  # of the mean step. The log-posterior is no guide: holding the scale can lower it.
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

    def record(self) -> dict[str, list[float]] | None:
        """As JSON values, or None for no priors."""
        return None if self == NO_PRIORS else {name: list(prior) for name, prior in vars(self).items()}

    def log_density(self, items: np.ndarray) -> np.ndarray:
        mean, precision = self.moments(items.shape[1])
        return -0.5 * (items - mean) ** 2 @ precision


NO_PRIORS = Priors(slope=(1.0, np.inf), intercept=(0.0, np.inf), floor_logit=(0.0, np.inf))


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
        tables = [
            (one.right, np.broadcast_to(one.attempts, one.right.shape), one.knots) for one in (self, other)
        ]
        pairs = zip(*tables, strict=True)
        return Counts(*(np.concatenate(pair, axis=-1, dtype=self.knots.dtype) for pair in pairs))

    @cached_property
    def powers(self) -> np.ndarray:
        """The knots to the powers 2, 1 and 0, as rows."""
        return np.array([self.knots**2, self.knots, self.knots**0])


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`nodes` is None for a grid that is refined as the fit needs it. `shared_slope` is for the 1PL.

    `prior_models` is the strength of a prior that keeps a poorly measured shared slope near 1, and off 0.
    """

    shared_slope: bool
    nodes: int | None
    tolerance: float
    max_iterations: int
    on_iteration: Callable[[], object]
    prior_models: float = 0.0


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


@dataclass(frozen=True)
class Anchors:
    """What fixes the scale of a fit that continues an earlier one.

    Attributes:
        free: positions of the items to estimate. All others keep their starting values.
        earlier: counts that stand in for earlier models' answers to the free items, on knots of their own.
    """

    free: np.ndarray
    earlier: Counts

    def maximise(
        self, items: np.ndarray, counts: Counts, priors: Priors, *, fixed_slope: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The M-step, for the free items alone."""
        improved = items.copy()
        factors = np.tile(np.eye(items.shape[1]), (len(items), 1, 1))
        if len(self.free):
            both = counts.of(self.free).joined(self.earlier)
            improved[self.free], factors[self.free] = maximise(
                items[self.free], both, priors, fixed_slope=fixed_slope
            )
        return improved, factors


def first_guess(data: Answers, width: int) -> np.ndarray:
    """Rows of `width` parameters: slope 1, and an intercept and a floor from each item's share right."""
    easiness = data.easiness
    floor = np.minimum(0.1, easiness / 3) * (width == 3)
    intercept = 1.2 * logit((easiness - floor) / (1 - floor))
    return np.column_stack([np.ones_like(intercept), intercept, logit(floor)][:width])


def solve(
    data: Answers,
    items: np.ndarray,
    priors: Priors,
    settings: Settings,
    *,
    population: Population | None = None,
    anchors: Anchors | None = None,
) -> Solution:
    """Iterate until a further step would move no item by `settings.tolerance` standard errors.

    Args:
        population: where to start estimating the distribution of ability. None keeps it at N(0, 1).
        anchors: the items that fix the scale. Without them, ability has mean 0 and SD 1.
    """
    grid = even_grid(settings.nodes or FEWEST_NODES, data.right.dtype.name)
    # How many more right answers each model has than an average model would on the same items.
    excess_score = data.right.sum(axis=1) - data.sum_over_items(data.easiness.astype(data.right.dtype))
    weight = 1.0 if data.answered is None else max(1.0, float(data.answered.mean(axis=1).max()))
    accelerator = Anderson()
    for iteration in range(1, settings.max_iterations + 1):
        settings.on_iteration()
        if settings.nodes is None and (iteration <= 3 or iteration % 4 == 0):
            grid = _refined(grid, items, weight, population)

        expectation = expect(data, items, grid, population)
        theta, variance = expectation.theta, expectation.variance
        if anchors is None:
            centre, unit = _standard_scale(expectation, excess_score, items, settings.prior_models)
            improved, factors = _maximise_on_scale(
                items, expectation.counts, priors, settings, centre, unit, search=iteration in _SEARCHES
            )
            theta = (theta - centre) / unit
            variance = variance / unit**2
        else:
            improved, factors = anchors.maximise(
                items, expectation.counts, priors, fixed_slope=settings.shared_slope
            )
        change = float(np.linalg.norm(in_standard_errors(improved - items, factors), axis=0).max())
        if population is not None:
            previous = population
            population = population.refitted(theta, variance)
            change = max(change, population.distance(previous))

        solution = Solution(items, expectation, iteration, change, grid, population)
        if change < settings.tolerance:
            if settings.nodes is not None or (finer := _refined(grid, items, weight, population)) is grid:
                break
            grid = finer
        # Without priors, extrapolation would carry runaway slopes past what any grid resolves.
        running_away = priors == NO_PRIORS and np.abs(improved[:, 0]).max() > _STEEPEST_EXTRAPOLATED
        items = improved if running_away else accelerator.next(items, improved, factors)
    return solution


def expect(data: Answers, items: np.ndarray, grid: Grid, population: Population | None = None) -> Expectation:
    """The E-step (Bock and Aitkin, 1981): each model's posterior, and the counts that they imply."""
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

    shares = in_threads(of_models, _model_shares(*data.right.shape))
    right, attempts, on_knots, marginal = zip(*shares, strict=True)
    counts = Counts(reduce(np.add, right).T, reduce(np.add, attempts).T, grid.knots)
    # The spline reproduces polynomials, so the knots give the same moments as the nodes.
    square, theta = counts.powers[:2].astype(float) @ np.hstack(on_knots)
    return Expectation(counts, theta, np.maximum(square - theta**2, 0), float(np.hstack(marginal).sum()))


def maximise(
    items: np.ndarray, counts: Counts, priors: Priors, *, fixed_slope: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The M-step, by damped Newton steps: better items, and the Cholesky factor of each one's curvature."""
    if len(items) > _BLOCK:
        parts = in_threads(
            lambda rows: maximise(items[rows], counts.of(rows), priors, fixed_slope=fixed_slope),
            item_blocks(len(items)),
        )
        improved, curvatures = zip(*parts, strict=True)
        return np.concatenate(improved), np.concatenate(curvatures)
    items, moving = items.copy(), np.arange(len(items))
    factors = []
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = derivatives(items[moving], counts, priors)
        if fixed_slope:
            gradient[:, 0] = hessian[:, 0, 1] = hessian[:, 1, 0] = 0
        factors.append(positive_cholesky(hessian))
        step = _solve(factors[-1], gradient)
        length = np.abs(step).max(axis=1)
        unsettled = np.flatnonzero(length > _SETTLED)
        if not len(unsettled):
            items[moving] += step
            break
        step /= np.maximum(1, length / _LARGEST_STEP)[:, None]
        counts = counts.of(unsettled)
        step[unsettled] = _backtrack(items[moving[unsettled]], step[unsettled], counts, priors)
        items[moving] += step
        moving = moving[unsettled]
    return items, factors[0]


def derivatives(items: np.ndarray, counts: Counts, priors: Priors) -> tuple[np.ndarray, np.ndarray]:
    """Gradient (items, p) and negative Hessian (items, p, p) of the expected log-posterior."""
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


def log_posterior(items: np.ndarray, counts: Counts, priors: Priors) -> np.ndarray:
    """Each item's expected log-likelihood plus its log-prior."""
    log_odds, log_wrong = log_curves(items, counts.knots)
    log_odds *= counts.right
    log_odds += counts.attempts * log_wrong
    return log_odds @ counts.powers[2] + priors.log_density(items)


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


def _solve(lower: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    step = gradient.T.copy()
    upper = lower.T
    for i in range(len(step)):
        step[i] /= upper[i, i]
        step[i + 1 :] -= upper[i, i + 1 :] * step[i]
    for i in reversed(range(len(step))):
        step[i] /= upper[i, i]
        step[:i] -= upper[:i, i] * step[i]
    return step.T


def _standard_scale(
    expectation: Expectation, excess_score: np.ndarray, items: np.ndarray, prior_models: float
) -> tuple[float, float]:
    """The origin and unit at which ability has mean 0 and SD 1, and rises with the score.

    Plain EM crawls along the scale, and thousands of item priors would otherwise stretch it.
    """
    theta = expectation.theta
    uncertainty = expectation.variance.mean()
    centre = theta.mean()
    variance = theta.var() + uncertainty
    if prior_models:
        # The prior fades as abilities become well measured, so that their SD is then 1.
        share = prior_models * uncertainty / len(theta)
        variance = (variance + share / items[0, 0] ** 2) / (1 + share)
    direction = -1 if (theta - centre) @ excess_score < -1e-3 else 1
    return centre, direction * np.sqrt(variance)


def _maximise_on_scale(
    items: np.ndarray,
    counts: Counts,
    priors: Priors,
    settings: Settings,
    centre: float,
    unit: float,
    *,
    search: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The M-step, and then the change of scale. The latter is what estimates the 1PL's slope.

    At the solution these two cancel. Newton's method therefore starts from the items with the change of
    scale undone, where its step then vanishes, and the solution does not depend on how many steps it takes.
    """
    stretch = 1 if settings.shared_slope else abs(unit)
    start = _on_scale(items, -centre / stretch, 1 / stretch)
    if search and items.shape[1] == 3:
        start = best_starts(start, _on_scale(CATALOGUE, -centre / unit, 1 / unit), counts, priors)
    improved, factors = maximise(start, counts, priors, fixed_slope=settings.shared_slope)
    return _on_scale(improved, centre, unit), factors


def _on_scale(items: np.ndarray, centre: float, unit: float) -> np.ndarray:
    """The same curves as functions of (theta - centre) / unit."""
    moved = items.copy()
    moved[:, 0] *= unit
    moved[:, 1] += centre * items[:, 0]
    return moved


def best_starts(items: np.ndarray, rivals: np.ndarray, counts: Counts, priors: Priors) -> np.ndarray:
    """Each item as it is, or the best of the `rivals` if that has a higher expected log-posterior.

    A flat 3PL curve with a low floor and a steep one with a high floor can both be local optima, and tens of
    log-likelihood units apart. Comparing every item with a catalogue of curves takes one matrix product.
    """
    log_odds, log_wrong = log_curves(rivals, counts.knots)
    log_prior = priors.log_density(rivals).astype(log_odds.dtype)

    def of_items(rows: np.ndarray) -> np.ndarray:
        block = counts.of(rows)
        scores = block.right @ log_odds.T
        scores += block.attempts @ log_wrong.T + log_prior
        best = scores.argmax(axis=1)
        better = scores[np.arange(len(rows)), best] > log_posterior(items[rows], block, priors)
        return np.where(better[:, None], rivals[best], items[rows])

    return np.concatenate(in_threads(of_items, item_blocks(len(items), _SEARCH_BLOCK)))


def _refined(grid: Grid, items: np.ndarray, weight: float, population: Population | None) -> Grid:
    """A grid that resolves the narrowest posterior, when an answer is worth up to `weight` attempts."""
    information = item_information(items, KNOTS.astype(grid.knots.dtype)).sum(axis=0)
    precision = weight * information.astype(float) + (1 if population is None else 1 + population.sd**-2)
    return grid if grid.resolves(precision) else grid_for(precision, grid.nodes.dtype.name)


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


def _model_shares(n_models: int, n_items: int) -> list[slice]:
    """One, two or four equal runs of models. A small product ends before a thread has started."""
    count = 2 ** sum(n_models * n_items >= least for least in (2**19, 2**23))
    while count > 1 and n_models < count * 128:
        count //= 2
    return [slice(*ends) for ends in pairwise(n_models * share // count for share in range(count + 1))]


def item_blocks(n_items: int, most: int = _BLOCK) -> list[np.ndarray]:
    """The positions of a few items at a time."""
    return np.array_split(np.arange(n_items), n_items // most + 1)


def in_standard_errors(steps: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Steps of shape (..., items, p), each times its item's Cholesky factor, as (..., p, items)."""
    return np.einsum("...pi,qpi->...qi", np.ascontiguousarray(steps.mT), np.ascontiguousarray(factors.T))


class Anderson:
    """Anderson's (1965) acceleration: jump to the mix of recent steps that most nearly cancels.

    That finds a point where the step vanishes, be it a maximum or a saddle. A 3PL item between two optima is
    near a saddle, where the plain method holds it for ever. So an item that moves far more than the rest is
    left to EM, and a jump against the direction of EM is not taken.
    """

    def __init__(self) -> None:
        self._images: deque[np.ndarray] = deque(maxlen=_MEMORY)
        self._steps: deque[np.ndarray] = deque(maxlen=_MEMORY)
        self._longest_tolerated = np.inf

    def next(self, items: np.ndarray, improved: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Where to go on from, given that EM leads from `items` to `improved`."""
        self._steps.append((improved - items).T)
        steps = in_standard_errors(np.array(self._steps).mT, factors)
        lengths = np.sqrt(np.einsum("spi,spi->si", steps, steps))
        typical = lengths.mean(axis=1)
        if self._images and not typical[-1] <= self._longest_tolerated:
            return self._undo_jump()
        self._images.append(improved)
        self._longest_tolerated = np.inf
        if len(steps) < _FEWEST_STEPS:
            return improved

        excess = (lengths / (_WAYWARD * typical[:, None] + 1e-30)).max(axis=0)
        mix = _cancelling_mix(steps / np.maximum(excess, 1) ** 2)
        jump = np.tensordot(mix, np.array(self._images) - improved, axes=1)
        jump[excess > 1] = 0
        if np.vdot(steps[-1] + in_standard_errors(jump, factors), steps[-1]) < 0:
            return improved
        self._longest_tolerated = _TOLERATED_GROWTH * typical[-1]
        return improved + jump

    def _undo_jump(self) -> np.ndarray:
        before = self._images[-1]
        self._images.clear()
        self._steps.clear()
        return before


def _cancelling_mix(steps: np.ndarray) -> np.ndarray:
    """The weights, summing to 1, that make the weighted sum of the steps shortest."""
    flat = steps.reshape(len(steps), -1)
    differences = flat[1:] - flat[:-1]
    gram = differences @ differences.T
    shares = np.linalg.lstsq(gram + 1e-8 * np.diag(np.diag(gram)), differences @ flat[-1], rcond=None)[0]
    return np.diff(np.concatenate([[0], shares, [1]]))
