"""The sampled test's estimates and their intervals: accuracy, ability, and the difference from a baseline.

Step t draws item I with probability q. The items have weights w, and their scores y are predicted as p. Then

    e_t = sum of w y over the earlier items + sum of w p over the items left + w_I (y_I - p_I) / q

is unbiased whatever the predictions (Des Raj, 1956). The estimate is a mean of the e_t with weights that are
fixed beforehand, so its errors are a martingale, whose squares estimate its variance.

`Sample` has the formulas, and `Estimates` applies them where some scores are missing. Both take many tests
at once, in arrays of shape (tests, steps).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irtbench.comparison.intervals import difference_interval
from irtbench.resampling import Z
from irtbench.sampling.draws import NODES, Design, Draws, integrated

_RAMP = 5  # the step that gets half weight, since the first predictions are the worst
_SHRINKAGE = 0.5  # how far an observed variance is raised towards a larger predicted one
_SURPRISE_SHARE = 0.5  # how much of a positive `Draws.surprise` widens a limit
_PRIOR_REPEATS = 8  # until items are repeated, all that the predictions miss may be noise between epochs
# For ability, a few items carry most of the variance, so a sample of n understates it by about this over n.
_SMALL_SAMPLE = 12
# The unbiased slope is noisy, so theta is from the answers' own slope, and these shares of two others.
_OF_UNBIASED, _OF_PREDICTED = 0.15, 0.3
_LOOK_GROWTH = 16  # a decision is looked at again when the answers have grown by one part in this many


class Limits(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """How far the further limit is from the estimate."""
        return np.maximum(self.estimate - self.low, self.high - self.estimate)

    @property
    def se(self) -> np.ndarray:
        """The standard error that a normal 95% interval of this width has."""
        return (self.high - self.low) / (2 * Z)


def unbiased_totals(draws: Draws, scores: np.ndarray, weight: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Each step's own estimate e_t, from the drawn item's `weight` and the predicted total of the `rest`.

    Those two may have a last axis more, for several totals at once.
    """
    shape = (*scores.shape, *[1] * (weight.ndim - 2))
    earned = weight * scores.reshape(shape)
    correction = weight * ((scores - draws.prediction) / draws.probability).reshape(shape)
    return earned.cumsum(axis=1) - earned + rest + correction


class Sample:
    """Draws with a score for each. An estimate is given after each number of steps in `at`.

    Attributes:
        step_weights: in inverse proportion to a step's variance. With no predictions, which need no `ramp`,
            they give the plain mean. Known answers and later epochs get none, since they are not random.
        item_means: the drawn item's mean score over its epochs so far.
        changes: how much the step moved that mean, from 0 for a new item. So they add up over items.
    """

    def __init__(self, design: Design, draws: Draws, scores: np.ndarray, ramp: int = _RAMP) -> None:
        self.design, self.draws, self.scores = design, draws, scores
        self.weight = design.weights[draws.items]
        self.steps = steps = np.arange(scores.shape[1])
        size = len(design.items)
        is_random = (steps >= len(design.known)) & (steps < size)
        left = (size - steps).clip(1)
        ramped = (steps + 1) / (steps + 1 + (ramp if design.regressions else 0))
        self.step_weights = is_random * ramped / (left * np.maximum(left - 1, 0.5))

        self.item_means, self.changes = scores.copy(), scores.copy()
        for epoch, start in enumerate(range(size, len(steps), size), start=2):
            last, this = np.s_[:, start - size : start], np.s_[:, start : start + size]
            by_item = np.take_along_axis(self.item_means[last], draws.items[last].argsort(), axis=1)
            before = np.take_along_axis(by_item, draws.items[this], axis=1)
            self.item_means[this] = before + (scores[this] - before) / epoch
            self.changes[this] = self.item_means[this] - before

    def accuracy(self, at: np.ndarray, z: float = Z) -> Limits:
        """The benchmark's score in the full run, with limits in the form of Wilson's (1927).

        A Wald interval has no width until a prediction has missed, and stopping when it is narrow selects
        the runs that underestimated their variance. So each limit uses the variance that the sample would
        have if the truth lay there. With that variance V + k h at a distance h, the limit solves
        h^2 = z^2 (V + k h). Under the root, k is at least the step m that one unforeseen answer makes:

            h = z^2 k / 2 + z sqrt(V + (z max(k, m) / 2)^2)

        No limit goes beyond what the items left could change.
        """
        seen = (self.weight * self.changes).cumsum(axis=1)
        left = np.where(self.steps < len(self.design.items) - 1, (1 - self.weight.cumsum(axis=1)).clip(0), 0)
        totals = unbiased_totals(self.draws, self.scores, self.weight, self.draws.predicted_rest)
        mean = self._average(totals)
        estimate = mean.clip(seen, seen + left)
        variance, epoch_error = self._variance(totals, mean), self._epoch_error()
        one_miss = self._average(left + self.weight, power=2)  # m, which is 1 / n for a plain mean

        def reach(side: int, room: np.ndarray) -> np.ndarray:
            growth = self._growth(side, estimate, one_miss)
            h = z**2 / 2 * growth + z * np.sqrt(variance + (z / 2 * np.maximum(growth, one_miss)) ** 2)
            h = np.where(self.step_weights.cumsum() > 0, np.minimum(h, room), room)
            return np.hypot(h, z * epoch_error)

        low, high = estimate - reach(0, estimate - seen), estimate + reach(1, seen + left - estimate)
        return Limits(estimate[:, at - 1], low[:, at - 1].clip(0), high[:, at - 1].clip(max=1))

    def _average(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """The steps' running mean. With `power` 2, the variance of such a mean, from the steps' variances."""
        weights = self.step_weights
        return (weights**power * values).cumsum(axis=1) / weights.cumsum().clip(1e-30) ** power

    def _variance(self, totals: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """V: from the squared deviations of the e_t, raised towards any more that was predicted."""
        squares, sums, count = (self._average(part, 2) for part in (totals**2, totals, np.ones_like(totals)))
        observed = squares - 2 * mean * sums + mean**2 * count
        expected = self._average((self.weight / self.draws.probability) ** 2 * self._squared_error(), 2)
        return observed.clip(0) + _SHRINKAGE * (expected - observed.clip(0)).clip(0)

    def _squared_error(self) -> np.ndarray:
        """A prediction's expected squared error: p (1 - p), less y (1 - y) for a graded score."""
        return self.draws.prediction * (1 - self.draws.prediction) - self.scores * (1 - self.scores)

    def _growth(self, side: int, estimate: np.ndarray, one_miss: np.ndarray) -> np.ndarray:
        """k: how fast the variance grows as the truth moves below (`side` 0) or above the estimate.

        It is that of a binomial share, as in Wilson's interval, or more if the draws would seldom meet the
        answers that were predicted wrongly, which `Draws.surprise` measures.
        """
        wilson = (2 * estimate - 1 if side == 0 else 1 - 2 * estimate) * one_miss
        surprise = self._average(self.draws.surprise[:, :, side], power=2)
        growth = np.maximum(np.where(surprise > 0, _SURPRISE_SHARE * surprise, surprise), wilson)
        # Graded scores need not vary less as their mean nears 0 or 1.
        graded = self._average(self.scores * (1 - self.scores)) / np.maximum(estimate * (1 - estimate), 1e-12)
        return np.where(growth < 0, growth * (1 - graded).clip(0), growth)

    def _epoch_error(self) -> np.ndarray | float:
        """The SE from the epochs not run: an item with n of its K scores adds w^2 s^2 (1 / n - 1 / K).

        The variance within an item, s^2, is pooled over the repeats so far.
        """
        design = self.design
        if design.epochs == 1:
            return 0.0
        epoch = self.steps // len(design.items) + 1
        repeated = self.weight**2 / np.mean(design.weights**2) * (epoch > 1)
        prior = _PRIOR_REPEATS * self._average((self.scores - self.draws.prediction) ** 2)
        within = repeated * self.changes**2 * epoch * (epoch - 1)  # Welford's update of a sum of squares
        variance = (within.cumsum(axis=1) + prior) / (repeated.cumsum(axis=1) + _PRIOR_REPEATS)
        gained = (repeated / (epoch * (epoch - 1)).clip(1)).cumsum(axis=1) / len(design.items)
        unrun = (1 - 1 / design.epochs - gained).round(12).clip(0)
        return np.sqrt(variance * unrun * np.sum(design.weights**2))

    def ability(self, at: np.ndarray) -> Limits:
        """The ability that the full run would get. The limits hold that run's own standard error too.

        Its estimate is Warm's: the mode of the log-likelihood plus half the log of the information. The slope
        of the log-likelihood is a weighted total of the scores, so the sample estimates it, with its error,
        at every node of the scale. The interval holds the abilities at which that slope could be 0. It does
        not assume that the bank's curves are true of the model. Arrays have the nodes as a last axis.
        """
        draws, equation, size = self.draws, self.design.equation, len(self.design.items)
        so_far = (self.steps < at[:, None]).astype(float)
        first_epoch = so_far * (self.steps < size)
        shares = so_far * self.step_weights
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-30)

        # The weighted total of the scores, and the least and most that the items left could make of it
        weight = equation.weights[draws.items]
        seen = so_far @ (weight * self.changes[:, :, None])
        left = equation.weights.sum(axis=0) - first_epoch @ weight
        negative = equation.weights.clip(max=0).sum(axis=0) - first_epoch @ weight.clip(max=0)
        least, most = seen + negative, seen + left - negative
        totals = unbiased_totals(draws, self.scores, weight, draws.predicted_slope)
        total = shares @ totals

        # Its variance, with the step of one unforeseen answer, as in `accuracy`
        leverage = np.abs(weight) / draws.probability[:, :, None]
        count = np.vecdot(shares, shares)[:, None]
        observed = shares**2 @ totals**2 - 2 * total * (shares**2 @ totals) + total**2 * count
        expected = shares**2 @ (leverage**2 * self._squared_error()[:, :, None])
        variance = observed.clip(0) + _SHRINKAGE * (expected - observed).clip(0)
        variance = (variance + (Z / 2 * shares**2 @ leverage) ** 2) * (1 + _SMALL_SAMPLE * count)
        variance[:, ~shares.any(axis=1)] = np.inf
        total = np.clip(total, least, most)
        information = equation.information.sum(axis=0).clip(1e-12)
        down, up = (
            np.sqrt(np.minimum(Z**2 * variance, room**2) + Z**2 * information)
            for room in (total - least, most - total)
        )

        # Three slopes: the unbiased one, that of the predictions, and that of the answers alone
        warm = np.gradient(np.log(information), NODES) / 2
        expected_total = equation.expected.sum(axis=0)
        slope = total - expected_total + warm
        rest = draws.predicted_slope[:, at - 1] - weight[:, at - 1] * draws.prediction[:, at - 1, None]
        predicted = seen + rest * (at < size)[:, None] - expected_total + warm
        own = seen - first_epoch @ equation.expected[draws.items] + warm
        theta, centre = _mode(own + _OF_UNBIASED * slope + _OF_PREDICTED * predicted), _mode(slope)
        high = _next_root(slope + up, np.maximum(theta, centre))
        low = -_next_root(-(slope - down)[:, :, ::-1], -np.minimum(theta, centre))  # the nodes are symmetric
        return Limits(theta, np.minimum(low, theta), np.maximum(high, theta))


def _mode(slope: np.ndarray) -> np.ndarray:
    """Where the function with this slope is highest. A 3PL's likelihood may have several modes."""
    best = integrated(slope).argmax(axis=2)
    rising = np.take_along_axis(slope, best[:, :, None], axis=2)[:, :, 0] > 0
    return _root(slope, best - ~rising)


def _next_root(slope: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The first ability above `start` at which the slope turns negative, or else the scale's end."""
    beyond = (slope < 0) & (start[:, :, None] < NODES)
    return np.where(beyond.any(axis=2), _root(slope, beyond.argmax(axis=2) - 1), NODES[-1])


def _root(slope: np.ndarray, node: np.ndarray) -> np.ndarray:
    """Where a falling slope is 0 between this node and the next, by linear interpolation."""
    node = node.clip(0, len(NODES) - 2)
    before, after = (np.take_along_axis(slope, (node + k)[:, :, None], axis=2)[:, :, 0] for k in (0, 1))
    return NODES[node] + np.diff(NODES)[node] * (before / np.maximum(before - after, 1e-30)).clip(0, 1)


def looks(design: Design) -> np.ndarray:
    """The numbers of answers after which a decision is looked at. The last is the full run."""
    counts = [1]
    while counts[-1] < design.size:
        counts.append(min(counts[-1] + max(1, counts[-1] // _LOOK_GROWTH), design.size))
    return np.array(counts)


class FullRun(NamedTuple):
    """What `compare` will find: the `difference`, and how far `below` and `above` it its limits will lie."""

    difference: Limits
    below: np.ndarray
    above: np.ndarray


class Estimates:
    """What tests show after each number of steps in `at`, when `scores` may have NaN for a skipped item.

    Failures go with difficulty, so a skipped item is never replaced. An estimate takes its prediction, a
    lower limit takes it as 0, and an upper limit as 1. A `retried` item's first try may have been the bad
    outcome. `z` sets the limits of a difference.
    """

    def __init__(
        self,
        design: Design,
        draws: Draws,
        scores: np.ndarray,
        at: np.ndarray,
        *,
        retried: np.ndarray | bool = False,
        z: float = Z,
    ) -> None:
        self.design, self.at, self._z = design, at, z
        self.shape = len(scores), len(at)
        skipped = np.isnan(scores)
        self._has_gaps = np.any(skipped | retried)
        likely = np.where(skipped, draws.prediction, scores)
        self._likely = self._least = self._most = Sample(design, draws, likely)
        if self._has_gaps:
            may_be_0 = skipped | (retried & design.higher_is_better)
            may_be_1 = skipped | (retried & (not design.higher_is_better))
            self._least = Sample(design, draws, np.where(may_be_0, 0, scores))
            self._most = Sample(design, draws, np.where(may_be_1, 1, scores))

    @cached_property
    def accuracy(self) -> Limits:
        return self._bounded(Sample.accuracy)

    @cached_property
    def ability(self) -> Limits:
        return self._bounded(Sample.ability)

    def _bounded(self, estimate: Callable[[Sample, np.ndarray], Limits]) -> Limits:
        likely = estimate(self._likely, self.at)
        if not self._has_gaps:
            return likely
        low, high = estimate(self._least, self.at).low, estimate(self._most, self.at).high
        return Limits(likely.estimate, np.minimum(low, likely.estimate), np.maximum(high, likely.estimate))

    @property
    def sampling_only(self) -> "Estimates":
        """The same estimates, with limits that do not allow for skips and retries."""
        if not self._has_gaps:
            return self
        return Estimates(self.design, self._likely.draws, self._likely.scores, self.at)

    @cached_property
    def difference(self) -> Limits:
        """The score less the baseline's, on items like these. The limits join `compare`'s and sampling's."""
        weights, baseline = self.design.weights, self.design.baseline
        assert baseline is not None
        known = ~np.isnan(baseline)
        estimate = self.accuracy.estimate - np.average(baseline[known], weights=weights[known])
        (least, below, _), (most, _, above) = self.full_runs
        low = least.estimate - np.hypot(least.estimate - least.low, below)
        high = most.estimate + np.hypot(most.high - most.estimate, above)
        return Limits(estimate, np.clip(low, -1, estimate), np.clip(high, estimate, 1))

    @cached_property
    def full_runs(self) -> tuple[FullRun, FullRun]:
        """With the least difference that the missing scores allow, the baseline's too, and with the most."""
        baseline = self.design.baseline
        assert baseline is not None
        least = self._full_run(self._least, np.nan_to_num(baseline, nan=1))
        if not self._has_gaps and not np.isnan(baseline).any():
            return least, least
        return least, self._full_run(self._most, np.nan_to_num(baseline, nan=0))

    def _full_run(self, sample: Sample, baseline: np.ndarray) -> FullRun:
        """`compare`'s interval is that of the items drawn, each standing for its share of the items left.

        Its width changes slowly, so it is worked out at each look, and kept until the next.
        """
        size, times = len(self.design.items), looks(self.design)
        latest, which = np.unique(times[times.searchsorted(self.at, side="right") - 1], return_inverse=True)
        # From here the shapes are (tests, latest looks, steps).
        end = np.where(latest < size, latest, latest // size * size)[:, None]
        used = (end - size <= sample.steps) & (sample.steps < end)  # in later epochs, the last whole round
        stands_for = used * (sample.step_weights + 1e-30) / sample.draws.probability[:, None]
        counts = used + (size - end).clip(0) * stands_for / stands_for.sum(axis=2, keepdims=True)
        gaps = sample.item_means - baseline[sample.draws.items]
        mean, low, high = difference_interval(gaps[:, None], sample.weight[:, None], counts=counts)
        difference = Limits(*np.array(sample.accuracy(self.at, self._z)) - baseline @ self.design.weights)
        return FullRun(difference, (mean - low)[:, which], (high - mean)[:, which])

    def columns(self) -> dict[str, np.ndarray]:
        """The accuracy and any difference, by their names in a trace or a replay."""
        columns = dict(zip(("accuracy", "low", "high"), self.accuracy, strict=True))
        if self.design.baseline is not None and len(self.at):
            columns |= zip(("difference", "difference_low", "difference_high"), self.difference, strict=True)
        return columns
