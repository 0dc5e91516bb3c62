"""How the next item is drawn: at random, without replacement, and with a probability that is recorded.

An item's chance is in proportion to its rate. For accuracy, the rate of an item with weight w and predicted
score p is w (sqrt(p (1 - p)) + a floor), so the items that are hardest to predict are asked most.

`Design` is what is fixed beforehand, `Sampler` draws, and `Draws` is the record that the estimator reads.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count, name_some
from irtbench.responses import checked_weights, natural_order, text_labels
from irtbench.sampling.predictor import Predictor, baseline_regression, factor_regression, item_factors

_LEAST_RATE = 0.06  # added to an SD of at most 0.5, so that a confident and wrong prediction is still checked
_EARLY_ANSWERS = 4  # the first predictions are guesses, so the floor is 1 / (answers + this) higher
_REFRESH = 8  # predictions are renewed when the answers have grown by one part in this many
# An ability test shares its chances among what sharpens its estimate, its interval, and the accuracy.
_ABILITY_MIX = (0.45, 0.45, 0.1)
_ABILITY_EFFICIENCY = 3  # an item drawn for ability is about as informative as this many random ones

# The abilities at which the bank's score equation is estimated, closest where most models are.
NODES = 6 * (np.sinh(np.arange(-36, 37) / 18) / np.sinh(2.0)).round(6)
_SPACING = np.gradient(NODES)


class Design:
    """All that is fixed before the first draw. Arrays are in the order of `items`.

    Args:
        source: a bank, whose weights and direction are the default, or a list of item ids.
        only: the items of the bank to keep. An item with a weight of 0 is left out too.

    Attributes:
        weights: each item's share of the benchmark's score.
        baseline: another model's scores, with NaN where it has none, or None.
        known: scores that were obtained otherwise, by item. Those items come first, with certainty.
        regressions: what predicts the scores: one from the bank, and one from the baseline.
        draw_for: the estimate whose variance the draws make small: "accuracy" or "ability". With "none",
            all items have equal chances.
        epochs: how many times the full run asks each item.
        size: the number of answers in the full run.
    """

    def __init__(
        self,
        source: Bank | Iterable[str] | None,
        *,
        only: Iterable[str] | None = None,
        weights: pd.Series | None = None,
        baseline: pd.Series | None = None,
        known: pd.Series | None = None,
        epochs: int = 1,
        draw_for: str = "accuracy",
        higher_is_better: bool | None = None,
    ) -> None:
        self.bank = bank = source if isinstance(source, Bank) else None
        items = source.benchmark_items if isinstance(source, Bank) else _sorted_ids(source)
        if only is not None:
            kept = _sorted_ids(only)
            if len(unknown := kept.difference(items)):
                raise InputError(f"The bank has no item {name_some(unknown)}.")
            items = kept
        shares = _shares(bank.weights if weights is None and bank is not None else weights, items)
        self.items, self.weights = items[shares > 0], shares[shares > 0]
        self.known = self._scores({} if known is None else known, "known answers").dropna()
        self.epochs = checked_count(epochs, "epochs", least=1)
        self.size = len(self.items) * self.epochs
        self.draw_for = draw_for
        usual_direction = bank is None or bank.higher_is_better
        self.higher_is_better = usual_direction if higher_is_better is None else higher_is_better

        self.regressions = [] if bank is None else [factor_regression(item_factors(bank).loc[self.items])]
        self.baseline = None if baseline is None else self._scores(baseline, "baseline").to_numpy()
        if self.baseline is not None:
            if np.isnan(self.baseline).all():
                ids = name_some(self.items, 3)
                raise InputError(f"The baseline has a score on none of the items, whose ids look like {ids}.")
            self.regressions.append(baseline_regression(self.baseline, *self.regressions))

    def _scores(self, scores: pd.Series, name: str) -> pd.Series:
        given = _by_item(scores, self.items)
        numbers = pd.to_numeric(given, errors="coerce").astype(float)
        if len(wrong := self.items[given.notna() & ~numbers.between(0, 1)]):
            raise InputError(f"The {name} needs scores from 0 to 1, and has others for {name_some(wrong)}.")
        return numbers

    @cached_property
    def parameters(self) -> np.ndarray:
        """The bank's a, b and c, with shape (3, items), and 0 for a filtered item."""
        assert self.bank is not None
        return self.bank.items[["a", "b", "c"]].reindex(self.items).fillna(0).to_numpy().T

    @cached_property
    def equation(self) -> "ScoreEquation":
        a, b, c = self.parameters[:, :, None]
        weights = a * curves.known_share(a * (NODES - b), c)[1]
        expected = weights * curves.probability(NODES, a, b, c)
        return ScoreEquation(weights, expected, curves.information(NODES, a, b, c))


def _sorted_ids(ids: Iterable[str] | None) -> pd.Index:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InputError("Expected a Bank or a list of item ids: pass a name or folder through `load_bank`.")
    items = text_labels(ids, "item")
    if items.empty:
        raise InputError("A test needs at least one item id.")
    return items[natural_order(items)]


def _by_item(values: pd.Series, items: pd.Index) -> pd.Series:
    series = pd.Series(values)
    return series.set_axis(text_labels(series.index, "item")).reindex(items)


def _shares(weights: pd.Series | None, items: pd.Index) -> np.ndarray:
    if weights is None:
        return np.full(len(items), 1 / len(items))
    given = checked_weights(weights, items).to_numpy()
    return given / given.sum()


class ScoreEquation(NamedTuple):
    """An item adds `score * weights - expected` to the slope of the log-likelihood in ability.

    The weights are a (P - c) / (P (1 - c)). Each array has shape (items, nodes), and 0 for a filtered item.
    """

    weights: np.ndarray
    expected: np.ndarray
    information: np.ndarray


def integrated(slope: np.ndarray) -> np.ndarray:
    """The function, up to a constant, that has this slope at the nodes, which are the last axis."""
    return (slope * _SPACING).cumsum(axis=-1) - slope * _SPACING / 2


@dataclass(frozen=True)
class Draws:
    """What was known when each item was drawn. Every array has shape (tests, steps), unless it says not.

    The items "left" at a step are those not drawn before it. In later epochs none is left.

    Attributes:
        items: positions in the design.
        probability: the chance that this item would be drawn at this step.
        prediction: its expected score.
        predicted_rest: the weighted total of the expected scores of the items left.
        predicted_slope: the same total with the score equation's weights, with shape (tests, steps, nodes).
        surprise: how much the step's variance grows for each unit that the true total lies below the
            prediction, and above it. Shape (tests, steps, 2).
    """

    items: np.ndarray
    probability: np.ndarray
    prediction: np.ndarray
    predicted_rest: np.ndarray
    predicted_slope: np.ndarray
    surprise: np.ndarray

    def __add__(self, later: "Draws") -> "Draws":
        return Draws(*map(np.hstack, zip(vars(self).values(), vars(later).values(), strict=True)))

    def first(self, n_steps: int, tests: np.ndarray | slice = slice(None)) -> "Draws":
        return Draws(*(values[tests, :n_steps] for values in vars(self).values()))


class Sampler:
    """Draws for one test per seed. Call `draw`, and then `learn` with the scores, in turns.

    Each item has an exponential clock that runs at its rate, and the first to ring is drawn. Such clocks
    have no memory, so the rates may change between draws, and a batch equals its draws made one by one.
    With several epochs, every item is drawn once before any twice, and later rounds follow the weights alone.

    Args:
        ability: record `predicted_slope` too, which an estimate of the ability needs. Otherwise it is empty.

    Attributes:
        draws: all that have been made.
    """

    def __init__(self, design: Design, seeds: Sequence[int], *, ability: bool = False) -> None:
        self._design = design
        self._size = len(design.items)
        self._slope_weights = design.equation.weights if ability else np.empty((self._size, 0))
        self._randoms = [np.random.default_rng(seed) for seed in seeds]
        self._clocks = self._new_clocks()
        self._left = np.ones((len(seeds), self._size), dtype=bool)
        self._repeats = np.empty((len(seeds), 0), dtype=int)  # the order of the later epochs
        self._predictor = Predictor(design.regressions, len(seeds), self._size)
        self._n_learned = 0
        self._refresh()
        known = np.tile(design.items.get_indexer(design.known.index), (len(seeds), 1))
        self.draws = self._taken(known, np.ones(known.shape))

    @property
    def n_drawn(self) -> int:
        return self.draws.items.shape[1]

    @property
    def batch_size(self) -> int:
        """How many items can be drawn and answered before the predictions are next renewed."""
        return self._next_refresh - self._n_learned

    def draw(self, count: int) -> np.ndarray:
        """The positions of every test's next `count` items, with shape (tests, count)."""
        start = self.n_drawn
        if n_new := min(count, max(self._size - start, 0)):
            self.take(self._first_to_ring(n_new))
        if count > n_new:
            repeats = self._next_repeats(count - n_new)
            self.take(repeats, np.ones(repeats.shape))
        return self.draws.items[:, start:]

    def take(self, items: np.ndarray, probability: np.ndarray | None = None) -> None:
        """Add these items to the draws. `probability` is given if they were drawn elsewhere."""
        self.draws += self._taken(items, probability)

    def learn(self, scores: np.ndarray) -> None:
        """Take the scores of the next draws in their order, with shape (tests, steps) and NaN for a skip."""
        for column in scores.T:
            if self._n_learned < self._size:
                self._predictor.learn(self.draws.items[:, self._n_learned], column)
            self._n_learned += 1
            if not self.batch_size:
                self._refresh()

    def _new_clocks(self) -> np.ndarray:
        clocks = [rng.standard_exponential(self._size, dtype=np.float32) for rng in self._randoms]
        return np.array(clocks, dtype=float)

    def _first_to_ring(self, count: int) -> np.ndarray:
        rings = self._clocks / self._rates
        items = np.argpartition(rings, count - 1, axis=1)[:, :count]
        times = np.take_along_axis(rings, items, axis=1)
        self._clocks -= self._rates * times.max(axis=1, keepdims=True)
        return np.take_along_axis(items, times.argsort(axis=1, kind="stable"), axis=1)

    def _next_repeats(self, count: int) -> np.ndarray:
        while self._repeats.shape[1] < count:
            epoch = (self._new_clocks() / self._design.weights).argsort(axis=1)
            self._repeats = np.hstack([self._repeats, epoch])
        items, self._repeats = np.split(self._repeats, [count], axis=1)
        return items

    def _refresh(self) -> None:
        self._next_refresh = self._n_learned + max(1, self._n_learned // _REFRESH)
        self._predictions = self._predictor.predict()
        self._rates = self._new_rates()
        self._surprise = self._surprise_per_rate()

    def _new_rates(self) -> np.ndarray:
        """An item's rate follows the SD of its part in the estimate. Shape (tests, items)."""
        if self._design.draw_for == "none":
            return np.ones_like(self._predictions)
        weights = self._design.weights * self._size
        spread = np.sqrt(self._predictions * (1 - self._predictions))
        spread = spread + _LEAST_RATE + 1 / (self._n_learned + _EARLY_ANSWERS)
        if self._design.draw_for == "accuracy":
            return weights * spread
        # Fisher information and the score equation's weights are averaged over the likely abilities.
        equation = self._design.equation
        slope = self._predictions @ equation.weights - equation.expected.sum(axis=0)
        share_known = _ABILITY_EFFICIENCY * (self._n_learned + 1) / self._size
        log_density = share_known * integrated(slope) - NODES**2 / 2
        density = _SPACING * np.exp((log_density - log_density.max(axis=1, keepdims=True)).clip(-50))
        information = density @ equation.information.T
        parts = information**2, np.sqrt(density @ equation.weights.T**2) * spread, weights[None]
        means = [part.mean(axis=1, keepdims=True).clip(1e-300) for part in parts]
        estimate, interval, accuracy = (_ABILITY_MIX[k] * parts[k] / means[k] for k in range(3))
        return estimate + interval + accuracy

    def _surprise_per_rate(self) -> np.ndarray:
        """`Draws.surprise`, for rates that sum to 1: how the variance would grow if the predictions erred.

        An item has weight w, predicted score p and the chance q of being drawn. If its answer turns from
        right to wrong, the variance grows by (2p - 1) w / q for each unit of score lost. This is the mean of
        that over the expected right answers, and of its opposite over the expected wrong ones.
        """
        weights = self._design.weights
        growth = (2 * self._predictions - 1) * weights / self._rates
        sides = [weights * self._left * side for side in (self._predictions, self._predictions - 1)]
        means = [np.vecdot(side, growth) / (np.abs(side.sum(axis=1)) + 1e-30) for side in sides]
        return np.column_stack(means)

    def _taken(self, items: np.ndarray, probability: np.ndarray | None) -> Draws:
        """Take `items` out of those left, and give the record of drawing them in this order."""
        weights, slopes = self._design.weights, self._slope_weights
        rate = np.take_along_axis(self._rates, items, axis=1)
        prediction = np.take_along_axis(self._predictions, items, axis=1)

        def left(at_first: np.ndarray, drawn: np.ndarray) -> np.ndarray:
            return at_first[:, None] - (drawn.cumsum(axis=1) - drawn)

        rate_left = np.maximum(left(np.vecdot(self._rates, self._left), rate), rate)
        chances = self._predictions * self._left
        np.put_along_axis(self._clocks, items, np.inf, axis=1)
        np.put_along_axis(self._left, items, False, axis=1)
        return Draws(
            items=items,
            probability=rate / rate_left if probability is None else probability,
            prediction=prediction,
            predicted_rest=left(chances @ weights, prediction * weights[items]),
            predicted_slope=left(chances @ slopes, prediction[:, :, None] * slopes[items]),
            surprise=rate_left[:, :, None] * self._surprise[:, None],
        )
