"""Drawing items without replacement, with known probabilities, for many tests at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count, name_some
from irtbench.responses import natural_order, text_labels
from irtbench.sampling.predictor import (
    Forecast,
    Regression,
    baseline_regression,
    factor_regression,
    item_factors,
)

# The abilities at which the bank's score equation is estimated, closest where most models are.
NODES = 6 * (np.sinh(np.arange(-36, 37) / 18) / np.sinh(2.0)).round(6)
SPACING = np.gradient(NODES)


def integrated(slope: np.ndarray) -> np.ndarray:
    """The function, up to a constant, that has this slope at the nodes, which are the last axis."""
    return (slope * SPACING).cumsum(axis=-1) - slope * SPACING / 2


@dataclass(frozen=True)
class ScoreEquation:
    """An item adds `score * weights - expected` to the slope of the log-likelihood in ability.

    The weights are a (P - c) / (P (1 - c)). Each array has shape (items, nodes), and 0 for a filtered item.
    """

    weights: np.ndarray
    expected: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, bank: Bank, items: pd.Index) -> "ScoreEquation":
        a, b, c = bank.items[["a", "b", "c"]].reindex(items).fillna(0).to_numpy().T[:, :, None]
        weights = a * curves.known_share(a * (NODES - b), c)[1]
        return cls(weights, weights * curves.probability(NODES, a, b, c), curves.information(NODES, a, b, c))


@dataclass(frozen=True)
class Design:
    """All that is fixed before the first draw. Arrays are in the order of `items`.

    Attributes:
        weights: each item's share of the benchmark's score.
        regressions: what predicts the scores.
        equation: that of the bank's ability, or None.
        baseline: another model's scores, with NaN where it has none, or None.
        draw_for: the estimate whose variance the draws make small: "accuracy" or "ability". With "none",
            all items have equal chances.
        known: the positions of items whose answers were obtained otherwise. They come first, with certainty.
        epochs: how many times the full run asks each item.
        higher_is_better: whether a score of 1 is the good outcome.
    """

    items: pd.Index
    weights: np.ndarray
    regressions: tuple[Regression, ...]
    equation: ScoreEquation | None
    baseline: np.ndarray | None
    draw_for: str
    known: np.ndarray
    epochs: int
    higher_is_better: bool

    @property
    def size(self) -> int:
        """The number of answers in the full run."""
        return len(self.items) * self.epochs


def make_design(
    source: Bank | Iterable[str] | None,
    *,
    weights: pd.Series | None = None,
    baseline: pd.Series | None = None,
    known: Iterable[str] = (),
    epochs: int = 1,
    draw_for: str = "accuracy",
    higher_is_better: bool | None = None,
    with_ability: bool = False,
    only: Bank | Iterable[str] | None = None,
) -> Design:
    """From a bank, whose weights and direction are the default, or from a list of item ids.

    `only` lists the items of a bank to keep. An item with a weight of 0 is left out.
    """
    bank = source if isinstance(source, Bank) else None
    factors = None if bank is None else item_factors(bank)
    items = _listed_items(source) if factors is None else factors.index
    if only is not None and not isinstance(only, Bank):
        listed = _listed_items(only)
        if len(unknown := listed.difference(items)):
            raise InputError(f"The bank has no item {name_some(unknown)}.")
        items = listed
    shares = _shares(bank.weights if weights is None and bank is not None else weights, items)
    items = items[shares > 0]
    regressions = [] if factors is None else [factor_regression(factors.loc[items].to_numpy())]
    scores = None if baseline is None else item_scores(baseline, items, "baseline").reindex(items).to_numpy()
    if scores is not None:
        regressions.append(baseline_regression(np.nan_to_num(scores, nan=0.5), *regressions))
    return Design(
        items=items,
        weights=shares[shares > 0],
        regressions=tuple(regressions),
        equation=ScoreEquation.of(bank, items) if bank is not None and with_ability else None,
        baseline=scores,
        draw_for=draw_for,
        known=np.flatnonzero(items.isin([str(item) for item in known])),
        epochs=checked_count(epochs, "epochs", least=1),
        higher_is_better=(bank is None or bank.higher_is_better)
        if higher_is_better is None
        else higher_is_better,
    )


def item_scores(scores: pd.Series, items: pd.Index, name: str) -> pd.Series:
    """The scores that there are for these items, checked. `name` says whose they are."""
    given = _by_item(scores).reindex(items).dropna()
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    if (unusable := ~numbers.between(0, 1)).any():
        raise InputError(
            f"The {name} needs scores from 0 to 1, and has others for {name_some(given.index[unusable])}."
        )
    if numbers.empty:
        raise InputError(
            f"The {name} has a score on none of the items, whose ids look like {name_some(items, 3)}."
        )
    return numbers


def _by_item(values: pd.Series) -> pd.Series:
    series = pd.Series(values)
    return series.set_axis(text_labels(series.index, "item"))


def _listed_items(source: Bank | Iterable[str] | None) -> pd.Index:
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise InputError("Expected a Bank or a list of item ids: pass a name or folder through `load_bank`.")
    items = text_labels(source, "item")
    if items.empty:
        raise InputError("A test needs at least one item id.")
    return items[natural_order(items)]


def _shares(weights: pd.Series | None, items: pd.Index) -> np.ndarray:
    if weights is None:
        return np.full(len(items), 1 / len(items))
    given = pd.to_numeric(_by_item(weights).reindex(items), errors="coerce").to_numpy(dtype=float)
    if (unusable := ~(np.isfinite(given) & (given >= 0))).any():
        raise InputError(
            f"Every item needs a weight of 0 or more. These have none: {name_some(items[unusable])}."
        )
    if not given.any():
        raise InputError("Some item needs a weight above 0.")
    return given / given.sum()


_LEAST_RATE = 0.06  # beside at most 0.5, so that a confident and wrong prediction is still checked
_EARLY_ANSWERS = 4  # the first predictions are guesses, so the first draws are closer to uniform
_REFRESH = 8  # predictions are renewed when the answers have grown by one part in this many
# An ability test shares its chances among what sharpens its estimate, its interval, and the accuracy.
_ABILITY_MIX = (0.45, 0.45, 0.1)
_WORTH = 3  # an item drawn for ability tells about as much of it as this many random ones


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
    """One test per seed. An item's chance follows the SD of its part in the estimate, plus a floor.

    Each item has an exponential clock that runs at its rate, and the first to ring is drawn. Such clocks
    have no memory, so the rates may change between draws, and a batch equals its draws made one by one.
    With several epochs, every item is drawn once before any twice, and later rounds follow the weights alone.

    Attributes:
        draws: all that have been made.
    """

    def __init__(self, design: Design, seeds: Sequence[int]) -> None:
        size = len(design.items)
        self._design = design
        self._randoms = [np.random.default_rng(seed) for seed in seeds]
        self._clocks = self._new_clocks()
        self._left = np.ones((len(seeds), size), dtype=bool)
        self._forecast = Forecast(design.regressions, len(seeds), size)
        self._later = np.empty((len(seeds), 0), dtype=int)
        self._n_learned = 0
        self._refresh()
        self.draws = self._described(self._later)
        if len(design.known):
            self.take(np.tile(design.known, (len(seeds), 1)), np.ones((len(seeds), len(design.known))))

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
        if fresh := min(count, max(len(self._design.items) - start, 0)):
            rings = self._clocks / self._rates
            items = np.argpartition(rings, fresh - 1, axis=1)[:, :fresh]
            times = np.take_along_axis(rings, items, axis=1)
            self._clocks -= self._rates * times.max(axis=1, keepdims=True)
            self.take(np.take_along_axis(items, times.argsort(axis=1, kind="stable"), axis=1))
        if count > fresh:
            self._repeat(count - fresh)
        return self.draws.items[:, start:]

    def take(self, items: np.ndarray, probability: np.ndarray | None = None) -> None:
        """Add these items to the draws. `probability` is given if they were drawn elsewhere."""
        self.draws += self._described(items, probability)
        np.put_along_axis(self._clocks, items, np.inf, axis=1)
        np.put_along_axis(self._left, items, False, axis=1)

    def learn(self, scores: np.ndarray) -> None:
        """Take the scores of the next draws in their order, with shape (tests, steps) and NaN for a skip."""
        for column in scores.T:
            if self._n_learned < len(self._design.items):
                self._forecast.learn(self.draws.items[:, self._n_learned], column)
            self._n_learned += 1
            if not self.batch_size:
                self._refresh()

    def _new_clocks(self) -> np.ndarray:
        size = len(self._design.items)
        return np.array([rng.standard_exponential(size, dtype=np.float32) for rng in self._randoms], float)

    def _refresh(self) -> None:
        self._next_refresh = self._n_learned + max(1, self._n_learned // _REFRESH)
        self._predictions = self._forecast.predict()
        weights = self._design.weights * len(self._design.items)
        spread = np.sqrt(self._predictions * (1 - self._predictions))
        spread = spread + _LEAST_RATE + 1 / (self._n_learned + _EARLY_ANSWERS)
        if self._design.draw_for == "accuracy":
            self._rates = weights * spread
        elif self._design.draw_for == "ability":
            information, score_weights = self._at_likely_abilities()
            parts = information**2, score_weights * spread, weights[None]
            self._rates = sum(
                share * part / part.mean(axis=1, keepdims=True).clip(1e-300)
                for share, part in zip(_ABILITY_MIX, parts, strict=True)
            )
        else:
            self._rates = np.ones_like(self._predictions)
        self._surprise = self._surprise_per_rate()

    def _surprise_per_rate(self) -> np.ndarray:
        """An answer that turns from right to wrong adds (2p - 1) w / q to the variance, per unit of weight.

        This is the mean of that over the expected right answers, and of its opposite over the wrong ones.
        """
        weights = self._design.weights
        growth = (2 * self._predictions - 1) * weights / self._rates
        sides = [weights * self._left * side for side in (self._predictions, self._predictions - 1)]
        return np.column_stack(
            [np.vecdot(side, growth) / (np.abs(side.sum(axis=1)) + 1e-30) for side in sides]
        )

    def _at_likely_abilities(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's mean Fisher information, and its root mean square weight in the score equation."""
        equation = self._design.equation
        assert equation is not None
        slope = self._predictions @ equation.weights - equation.expected.sum(axis=0)
        worth = _WORTH * (self._n_learned + 1) / len(self._design.items)
        log_density = worth * integrated(slope) - NODES**2 / 2
        density = SPACING * np.exp((log_density - log_density.max(axis=1, keepdims=True)).clip(-50))
        return density @ equation.information.T, np.sqrt(density @ equation.weights.T**2)

    def _described(self, items: np.ndarray, probability: np.ndarray | None = None) -> Draws:
        """The record of `items`, drawn in this order from those left, in proportion to their rates."""
        weights, equation = self._design.weights, self._design.equation
        chances = self._predictions * self._left
        rate, prediction = (
            np.take_along_axis(part, items, axis=1) for part in (self._rates, self._predictions)
        )

        def left(at_first: np.ndarray, drawn: np.ndarray) -> np.ndarray:
            return at_first[:, None] - (drawn.cumsum(axis=1) - drawn)

        rate_left = np.maximum(left(np.vecdot(self._rates, self._left), rate), rate)
        slopes = np.empty((len(weights), 0)) if equation is None else equation.weights
        return Draws(
            items=items,
            probability=rate / rate_left if probability is None else probability,
            prediction=prediction,
            predicted_rest=left(chances @ weights, prediction * weights[items]),
            predicted_slope=left(chances @ slopes, prediction[:, :, None] * slopes[items]),
            surprise=rate_left[:, :, None] * self._surprise[:, None],
        )

    def _repeat(self, count: int) -> None:
        while self._later.shape[1] < count:
            self._later = np.hstack(
                [self._later, (self._new_clocks() / self._design.weights).argsort(axis=1)]
            )
        items, self._later = np.split(self._later, [count], axis=1)
        self.take(items, np.ones(items.shape))
