"""A weighted total from items drawn in order with known probabilities, and its interval.

Step t draws item I with probability q. The items have weights w, and their scores y are predicted as p. Then

    e_t = sum of w y over the earlier items + sum of w p over the items left + w_I (y_I - p_I) / q

is unbiased whatever the predictions (Des Raj, 1956). The estimate is a mean of the e_t with weights that are
fixed beforehand, so its errors are a martingale, whose squares estimate its variance.

Arrays have shape (tests, steps), and each result is given for every step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irtbench.comparison.intervals import difference_interval
from irtbench.resampling import Z
from irtbench.sampling.draws import NODES, Design, Draws, integrated

_RAMP = 5  # the step that gets half weight, since the first predictions are the worst
TRUST = 0.5  # how far an observed variance is raised towards a larger predicted one
_DOUBT = 0.5  # how much of the room for surprise that the predictions leave is added to a limit
_PRIOR_REPEATS = 8  # until items are repeated, all that the predictions miss may be noise between epochs


class Limits(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """How far the further limit is from the estimate."""
        return np.maximum(self.estimate - self.low, self.high - self.estimate)


@dataclass(frozen=True)
class Sample:
    """The draws and their scores, which have no gaps. Every estimate comes from this."""

    design: Design
    draws: Draws
    scores: np.ndarray

    def mean_score(self, z: float = Z) -> Limits:
        """The benchmark's score in the full run, with limits in the form of Wilson's (1927).

        A Wald interval has no width until a prediction has missed, and stopping when it is narrow selects
        the runs that underestimated their variance. So each limit uses the variance that the sample would
        have if the truth lay there. With that variance V + k h at a distance h, the limit solves
        h^2 = z^2 (V + k h). Under the root, k is at least the step m that one unforeseen answer makes:

            h = z^2 k / 2 + z sqrt(V + (z max(k, m) / 2)^2)

        No limit goes beyond what the items left could change.
        """
        weight = self.design.weights[self.draws.items]
        seen = (weight * self.changes(self.item_means())).cumsum(axis=1)
        left = self.weight_left()
        steps = unbiased_totals(self.draws, self.scores, weight, self.draws.predicted_rest)
        unclipped = self.average(steps)
        estimate = unclipped.clip(seen, seen + left)
        variance = self._variance(steps, unclipped, weight)
        one_miss = self.average(left + weight, power=2)

        def reach(side: int, room: np.ndarray) -> np.ndarray:
            growth = self._growth(side, estimate, one_miss)
            h = z**2 / 2 * growth + z * np.sqrt(variance + (z / 2 * np.maximum(growth, one_miss)) ** 2)
            h = np.where(self.step_weights().cumsum() > 0, np.minimum(h, room), room)
            return np.hypot(h, z * self._epoch_error())

        low, high = estimate - reach(0, estimate - seen), estimate + reach(1, seen + left - estimate)
        return Limits(estimate, low.clip(0), high.clip(max=1))

    def _variance(self, steps: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """V: from the squared deviations of the steps, raised towards any more that was predicted."""
        squares, sums, count = (
            self.average(part, power=2) for part in (steps**2, steps, np.ones_like(weight))
        )
        observed = np.maximum(squares - 2 * mean * sums + mean**2 * count, 0)
        expected = self.average((weight / self.draws.probability) ** 2 * self.unforeseen(), power=2)
        return observed + TRUST * np.maximum(expected - observed, 0)

    def _growth(self, side: int, estimate: np.ndarray, one_miss: np.ndarray) -> np.ndarray:
        """k, below (`side` 0) or above: Wilson's, or the room that the predictions leave for surprise."""
        wilson = (1 - 2 * side) * (2 * estimate - 1) * one_miss
        surprise = self.average(self.draws.surprise[:, :, side], power=2)
        growth = np.maximum(np.minimum(surprise, _DOUBT * surprise), wilson)
        # Graded scores need not vary less as their mean nears 0 or 1.
        graded = self.average(self.scores * (1 - self.scores)) / np.maximum(estimate * (1 - estimate), 1e-12)
        return np.where(growth < 0, growth * (1 - graded).clip(0), growth)

    def unforeseen(self) -> np.ndarray:
        """A score's expected squared error. A graded one's is less than a 0/1 score's, by y (1 - y)."""
        return self.draws.prediction * (1 - self.draws.prediction) - self.scores * (1 - self.scores)

    def step_weights(self) -> np.ndarray:
        """In inverse proportion to a step's variance. With no predictions, they give the plain mean."""
        design = self.design
        steps = np.arange(self.scores.shape[1])
        left = (len(design.items) - steps).clip(1)
        ramp = _RAMP if design.regressions else 0
        is_random = (steps >= len(design.known)) & (steps < len(design.items))
        return is_random * (steps + 1) / (steps + 1 + ramp) / (left * np.maximum(left - 1, 0.5))

    def average(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """The steps' running mean. With `power` 2, the variance of such a mean, from the steps' variances."""
        weights = self.step_weights()
        return (weights**power * values).cumsum(axis=1) / weights.cumsum().clip(1e-30) ** power

    def weight_left(self) -> np.ndarray:
        """The weight of the items that have not been drawn after each step."""
        left = 1 - self.design.weights[self.draws.items].cumsum(axis=1)
        return np.where(np.arange(left.shape[1]) < len(self.design.items) - 1, left.clip(0), 0)

    def item_means(self) -> np.ndarray:
        """The drawn item's mean score over its epochs so far."""
        means = self.scores.copy()
        size = len(self.design.items)
        for epoch, start in enumerate(range(size, means.shape[1], size), start=2):
            before = self._an_epoch_earlier(means, start)
            means[:, start : start + size] = before + (self.scores[:, start : start + size] - before) / epoch
        return means

    def changes(self, values: np.ndarray) -> np.ndarray:
        """`values`, less what they were for the same item an epoch earlier. Their sums are over items."""
        changes = values.astype(float)
        size = len(self.design.items)
        for start in range(size, values.shape[1], size):
            changes[:, start : start + size] -= self._an_epoch_earlier(values, start)
        return changes

    def _an_epoch_earlier(self, values: np.ndarray, start: int) -> np.ndarray:
        """For each step of the round that begins at `start`, its item's value in the round before."""
        items, size = self.draws.items, len(self.design.items)
        by_item = np.take_along_axis(
            values[:, start - size : start], items[:, start - size : start].argsort(), 1
        )
        return np.take_along_axis(by_item, items[:, start : start + size], axis=1)

    def _epoch_error(self) -> np.ndarray | float:
        """The SE from the epochs not run: an item with n of its K scores adds w^2 s^2 (1 / n - 1 / K).

        The variance within an item, s^2, is pooled over the repeats so far.
        """
        design = self.design
        if design.epochs == 1:
            return 0.0
        squares = design.weights[self.draws.items] ** 2 / np.mean(design.weights**2)
        epoch = np.arange(self.scores.shape[1]) // len(design.items) + 1
        repeated = squares * (epoch > 1)
        missed = self.average((self.scores - self.draws.prediction) ** 2)
        # Welford's update of an item's sum of squares
        within = repeated * self.changes(self.item_means()) ** 2 * epoch * (epoch - 1)
        variance = (within.cumsum(axis=1) + _PRIOR_REPEATS * missed) / (
            repeated.cumsum(axis=1) + _PRIOR_REPEATS
        )
        gained = (repeated / (epoch * (epoch - 1)).clip(1)).cumsum(axis=1) / len(design.items)
        unrun = (1 - 1 / design.epochs - gained).round(12).clip(0)
        return np.sqrt(variance * unrun * np.sum(design.weights**2))


def unbiased_totals(draws: Draws, scores: np.ndarray, weight: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Each step's own estimate e_t, from the drawn item's `weight` and the predicted total of the `rest`.

    Those two may have a last axis more, for several totals at once.
    """
    shape = (*scores.shape, *[1] * (weight.ndim - 2))
    earned = weight * scores.reshape(shape)
    correction = weight * ((scores - draws.prediction) / draws.probability).reshape(shape)
    return earned.cumsum(axis=1) - earned + rest + correction


# The unbiased slope is noisy, so the point estimate takes the answers' own, and these shares of two others.
_OF_UNBIASED, _OF_PREDICTED = 0.15, 0.3
_FEW_STEPS = (
    12  # a few items carry most of the variance, so a sample of n understates it by about this over n
)


def estimate_ability(sample: Sample, at: np.ndarray) -> Limits:
    """After each of these numbers of steps, with shape (tests, len(at)).

    The limits include the standard error of the full run's own ability, and so end as that run's.
    """
    design, draws, scores = sample.design, sample.draws, sample.scores
    equation = design.equation
    assert equation is not None
    so_far = (np.arange(scores.shape[1]) < at[:, None]).astype(float)
    first_epoch = so_far * (np.arange(scores.shape[1]) < len(design.items))
    shares = so_far * sample.step_weights()
    shares /= shares.sum(axis=1, keepdims=True).clip(1e-30)

    weight = equation.weights[draws.items]
    seen = so_far @ (weight * sample.changes(sample.item_means())[:, :, None])
    left = equation.weights.sum(axis=0) - first_epoch @ weight
    against = equation.weights.clip(max=0).sum(axis=0) - first_epoch @ weight.clip(max=0)  # negative slopes
    least, most = seen + against, seen + left - against
    steps = unbiased_totals(draws, scores, weight, draws.predicted_slope)
    total = shares @ steps

    # The variance and the room for one more miss, as in `Sample.mean_score`
    leverage = np.abs(weight) / draws.probability[:, :, None]
    observed = (
        shares**2 @ steps**2 - 2 * total * (shares**2 @ steps) + total**2 * np.vecdot(shares, shares)[:, None]
    )
    expected = shares**2 @ (leverage**2 * sample.unforeseen()[:, :, None])
    variance = observed.clip(0) + TRUST * (expected - observed).clip(0) + (Z / 2 * shares**2 @ leverage) ** 2
    variance *= 1 + _FEW_STEPS * np.vecdot(shares, shares)[:, None]
    variance[:, ~shares.any(axis=1)] = np.inf
    total = np.clip(total, least, most)
    information = equation.information.sum(axis=0).clip(1e-12)
    down, up = (
        np.sqrt(np.minimum(Z**2 * variance, room**2) + Z**2 * information)
        for room in (total - least, most - total)
    )

    warm = np.gradient(np.log(information), NODES) / 2
    expected_total = equation.expected.sum(axis=0)
    slope = total - expected_total + warm
    rest = draws.predicted_slope[:, at - 1] - weight[:, at - 1] * draws.prediction[:, at - 1, None]
    predicted = seen + rest * (at < len(design.items))[:, None] - expected_total + warm
    own = seen - first_epoch @ equation.expected[draws.items] + warm
    theta = _mode(own + _OF_UNBIASED * slope + _OF_PREDICTED * predicted)
    centre = _mode(slope)
    low = _first_root(slope - down, np.minimum(theta, centre), upwards=False)
    high = _first_root(slope + up, np.maximum(theta, centre), upwards=True)
    return Limits(theta, np.minimum(low, theta), np.maximum(high, theta))


def _mode(slope: np.ndarray) -> np.ndarray:
    """Where the function with this slope is highest. A 3PL's likelihood may have several modes."""
    best = integrated(slope).argmax(axis=2)
    rising = np.take_along_axis(slope, best[:, :, None], axis=2)[:, :, 0] > 0
    return _root(slope, best - ~rising)


def _first_root(slope: np.ndarray, start: np.ndarray, *, upwards: bool) -> np.ndarray:
    """The nearest ability beyond `start` at which the slope points back to it, or else the scale's end."""
    if upwards:
        beyond = (slope < 0) & (start[:, :, None] < NODES)
        return np.where(beyond.any(axis=2), _root(slope, beyond.argmax(axis=2) - 1), NODES[-1])
    return -_first_root(-slope[:, :, ::-1], -start, upwards=True)  # the nodes are symmetric


def _root(slope: np.ndarray, node: np.ndarray) -> np.ndarray:
    """Where a falling slope is 0 between this node and the next, by linear interpolation."""
    node = node.clip(0, len(NODES) - 2)
    before, after = (np.take_along_axis(slope, (node + k)[:, :, None], axis=2)[:, :, 0] for k in (0, 1))
    return NODES[node] + np.diff(NODES)[node] * (before / np.maximum(before - after, 1e-30)).clip(0, 1)


_LOOK_GROWTH = 16  # a decision is looked at again when the answers have grown by one part in this many


def looks(design: Design) -> np.ndarray:
    """The numbers of answers after which a decision is looked at. The last is the full run."""
    counts = [1]
    while counts[-1] < design.size:
        counts.append(min(counts[-1] + max(1, counts[-1] // _LOOK_GROWTH), design.size))
    return np.array(counts)


class Evidence:
    """The estimates of many tests, each with shape (tests, steps). `scores` has NaN for a skipped item.

    Attributes:
        likely, least, most: the sample with its gaps filled by the predictions, by 0, and by 1.
    """

    def __init__(
        self, design: Design, draws: Draws, scores: np.ndarray, retried: np.ndarray | bool = False
    ) -> None:
        self.design = design
        self.steps = np.arange(1, scores.shape[1] + 1)
        skipped = np.isnan(scores)
        self.likely = self.least = self.most = Sample(
            design, draws, np.where(skipped, draws.prediction, scores)
        )
        if np.any(skipped | retried):
            self.least = Sample(
                design, draws, np.where(skipped | (retried & design.higher_is_better), 0, scores)
            )
            self.most = Sample(
                design, draws, np.where(skipped | (retried & (not design.higher_is_better)), 1, scores)
            )

    @cached_property
    def accuracy(self) -> tuple[Limits, Limits]:
        """With the limits that allow for skips, and with those of sampling alone."""
        return self._bounded(Sample.mean_score)

    def ability(self, at: np.ndarray) -> tuple[Limits, Limits]:
        """As `accuracy`, but only after these numbers of steps, since it costs much more."""
        return self._bounded(lambda sample: estimate_ability(sample, at))

    def difference(self, z: float = Z) -> Limits:
        """The score less the baseline's, on items like these: `compare`'s interval, and sampling's error too.

        The limits also allow for any score of the baseline on the items that it lacks.
        """
        assert self.design.baseline is not None
        weights, baseline = self.design.weights, self.design.baseline
        known = ~np.isnan(baseline)
        estimate = self.accuracy[0].estimate - np.average(baseline[known], weights=weights[known])
        (least, below), (most, above) = self.paired(z)
        low = least.estimate - np.hypot(least.estimate - least.low, below)
        high = most.estimate + np.hypot(most.high - most.estimate, above)
        return Limits(estimate, np.clip(low, -1, estimate), np.clip(high, estimate, 1))

    def paired(self, z: float) -> tuple[tuple[Limits, np.ndarray], tuple[Limits, np.ndarray]]:
        """The full run's least difference from the baseline, and how far `compare`'s limit will lie below it.

        Then the greatest difference, and how far the limit will lie above that.
        """
        assert self.design.baseline is not None

        def against(sample: Sample, baseline: np.ndarray) -> Limits:
            return Limits(*(part - baseline @ self.design.weights for part in sample.mean_score(z)))

        below, above = self.full_run_reach
        highest, lowest = (np.nan_to_num(self.design.baseline, nan=value) for value in (1, 0))
        return (against(self.least, highest), below), (against(self.most, lowest), above)

    @cached_property
    def full_run_reach(self) -> tuple[np.ndarray, np.ndarray]:
        baseline = self.design.baseline
        assert baseline is not None
        below, above = self._full_run_reach(self.least, np.nan_to_num(baseline, nan=1))
        if self.most is not self.least or np.isnan(baseline).any():
            _, above = self._full_run_reach(self.most, np.nan_to_num(baseline, nan=0))
        return below, above

    def _full_run_reach(self, sample: Sample, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far `compare`'s limits are from its estimate, if the items left are like those drawn.

        That changes slowly, so it is worked out at each look, and kept until the next.
        """
        size = len(self.design.items)
        steps, items = self.steps, sample.draws.items
        at = looks(self.design)
        at = at[at <= len(steps), None]
        last = np.where(
            at < size, at, at // size * size
        )  # in later epochs, the last whole round stands for all
        used = (last - size < steps) & (steps <= last)
        stands_for = used * (sample.step_weights() + 1e-30) / sample.draws.probability[:, None]
        counts = used + (size - last).clip(0) * stands_for / stands_for.sum(axis=2, keepdims=True)
        gaps = sample.item_means() - baseline[items]
        mean, low, high = difference_interval(
            gaps[:, None], self.design.weights[items][:, None], counts=counts
        )
        latest = np.searchsorted(at[:, 0], steps, side="right") - 1
        return (mean - low)[:, latest], (high - mean)[:, latest]

    def _bounded(self, estimate: Callable[[Sample], Limits]) -> tuple[Limits, Limits]:
        likely = estimate(self.likely)
        if self.least is self.likely:
            return likely, likely
        low = np.minimum(estimate(self.least).low, likely.estimate)
        high = np.maximum(estimate(self.most).high, likely.estimate)
        return Limits(likely.estimate, low, high), likely
