"""The sampled test of one model: its accuracy, its ability, and its difference from a baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from irtbench.ability.adaptive import EXHAUSTED, PRECISE, PublishedTest
from irtbench.asking import (
    LIMIT_REACHED,
    ShortTest,
    checked_exposure,
    checked_lengths,
    checked_margin,
    checked_se,
)
from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count
from irtbench.resampling import Z
from irtbench.sampling.draws import NODES, Design, Sampler, item_scores, make_design
from irtbench.sampling.estimator import Evidence, Limits

EVERY_ITEM = "every item asked"
_FEWEST_ITEMS = 30
_MOST_FOR_ABILITY = 500
_RULE_OF_THREE = 3  # 3 / m items show, 19 times in 20, a kind of answer whose share is m
_LEAST_INFORMATION = 0.02  # of the bank's at its peak. Where it has less, it cannot place a model


class SampledTest(ShortTest[str]):
    """Items drawn at random with known probabilities. A kind of test defines when it `stops`.

    Attributes:
        items: the ids of the whole benchmark.
        min_items, max_items: limits on the answers, skipped items included.
    """

    z = Z

    def __init__(self, design: Design, seed: int, lengths: tuple[int, int], budget: float | None) -> None:
        super().__init__(budget)
        self.design = design
        self.items = design.items
        self.min_items, self.max_items = (min(length, design.size) for length in lengths)
        self._seed = checked_count(seed, "seed", least=0)
        self._sampler = Sampler(design, [self._seed])
        self._cached: Evidence | None = None

    def stops(self, evidence: Evidence, at: np.ndarray) -> dict[str, np.ndarray]:
        """For each reason to stop, whether each test has it after `at` steps. Of two, the first counts."""
        raise NotImplementedError

    def looks_at(self, start: int, end: int) -> bool:
        """Whether it checks `stops` when the answers counted have grown from `start` to `end`."""
        return end >= self.min_items

    @property
    def accuracy(self) -> float:
        """The estimate of the benchmark's score in a full run. NaN until the first item drawn is answered."""
        return _last(self._evidence.accuracy[0])[0] if self._has_answers else np.nan

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """95% limits for `accuracy`."""
        return _last(self._evidence.accuracy[0])[1:] if self._n_counted else (0.0, 1.0)

    @property
    def difference(self) -> float:
        """`accuracy` less the baseline's."""
        return self._last_difference()[0] if self._has_answers else np.nan

    @property
    def difference_interval(self) -> tuple[float, float]:
        """95% limits for `difference`, on items like these: `compare`'s, once every item is asked."""
        return self._last_difference()[1:]

    @property
    def trace(self) -> pd.DataFrame:
        """One row per item counted, in the order drawn, with the estimates after it.

        `probability` is the chance that the item had at its step, and `prediction` its expected score.
        A skipped item's `response` is NaN.
        """
        draws = self._sampler.draws.first(self._n_counted)
        columns = {
            "step": np.arange(1, self._n_counted + 1),
            "item": self._keys[: self._n_counted],
            "response": np.array(self._scores[: self._n_counted], dtype=float),
            "probability": draws.probability[0],
            "prediction": draws.prediction[0],
            **_columns(self._evidence.accuracy[0], "accuracy", "low", "high"),
        }
        if self.design.baseline is not None and self._n_counted:
            columns |= _columns(
                self._evidence.difference(self.z), "difference", "difference_low", "difference_high"
            )
        return pd.DataFrame(columns)

    @property
    def _has_answers(self) -> bool:
        return not np.isnan(self._scores[: self._n_counted]).all()

    @property
    def _evidence(self) -> Evidence:
        if self._cached is None:
            n = self._n_counted
            scores, retried = (
                np.array([self._scores[:n]], dtype=float),
                np.array([self._retried[:n]], dtype=bool),
            )
            self._cached = Evidence(self.design, self._sampler.draws.first(n), scores, retried)
        return self._cached

    def _last_difference(self) -> tuple[float, float, float]:
        if self.design.baseline is None:
            raise InputError("This test has no baseline to differ from: give `baseline=` when starting it.")
        return _last(self._evidence.difference(self.z)) if self._n_counted else (np.nan, -1.0, 1.0)

    def _draw(self, most: int) -> list[str]:
        # An epoch waits for the one before, so that no item is pending twice.
        size = len(self.items)
        oldest = min(self._pending.values(), default=len(self._keys))
        count = min(most, min(self.max_items, (oldest // size + 1) * size) - len(self._keys))
        return [self.items[position] for position in self._sampler.draw(count)[0]] if count > 0 else []

    def _count(self, start: int) -> str:
        self._sampler.learn(np.array([self._scores[start : self._n_counted]]))
        self._cached = None
        if not self.looks_at(start, self._n_counted) and self._n_counted < self.max_items:
            return ""
        stops = self.stops(self._evidence, np.array([self._n_counted]))
        return next((reason for reason, holds in stops.items() if holds.all()), "")

    def __repr__(self) -> str:
        low, high = self.accuracy_interval
        state = self.stop_reason or "running"
        return f"AccuracyTest({self.n_items} items, {self.accuracy:.1%} [{low:.1%}, {high:.1%}], {state})"


class AccuracyTest(SampledTest):
    """Estimates a model's score on a whole benchmark from a few items, with an interval for any model.

    Items are drawn at random with known probabilities. The bank predicts the answers and chooses those
    probabilities, and each prediction's error is added back, weighted by the inverse of its probability
    (Des Raj, 1956; Wu, Nair and Candes, 2026). So a bank that suits the model badly costs items, and
    never biases the estimate. The same sample gives the ability that the whole bank would give.

    Call `run(ask)`, or else `next_item` or `next_items`, and then `record` or `skip`, until it is `done`.

    Args:
        bank: any bank, whose filtered items are asked too, or a list of item ids.
        margin: stop when both 95% limits are within this share of the estimate. None asks `max_items`.
        se: draw for the ability instead, and stop at this standard error of it. 0 asks `max_items`.
        weights: each item's weight in the score, indexed by id, as for a mean over subtasks.
        epochs: how many times a full run asks each item. Every item is asked once before any twice.
        seed: tests with one seed make related errors, so give each model or night its own.
        max_items, min_items: limits on the answers, skipped items included. By default, the full run (500
            for `se`), and 3 / `margin` or 30 if that is more: stopping sooner favours lucky runs.
        baseline: another model's scores, indexed by id. They predict the answers too, and `difference` is
            measured from them. The margin then holds for the difference too, if a full run could reach it.
        max_exposure: show no item to more than this share of tests, when each has its own seed. Items then
            have equal chances, and a test asks at most this share of them.
        budget: stop before the `cost` of the answers is likely to pass this.
        known: this model's scores on items that were asked otherwise. They are not asked again.
        higher_is_better: False if a score of 1 is the bad outcome. By default, the bank's direction.
    """

    def __init__(
        self,
        bank: Bank | Iterable[str],
        *,
        margin: float | None = 0.03,
        se: float | None = None,
        weights: pd.Series | None = None,
        epochs: int = 1,
        seed: int = 0,
        max_items: int | None = None,
        min_items: int | None = None,
        baseline: pd.Series | None = None,
        max_exposure: float | None = None,
        budget: float | None = None,
        known: pd.Series | None = None,
        higher_is_better: bool | None = None,
    ) -> None:
        self._bank = bank if isinstance(bank, Bank) else None
        if se is not None and self._bank is None:
            raise InputError("An ability needs a Bank: pass its name or folder through `load_bank` first.")
        if se is None and margin is None and max_items is None and budget is None:
            raise InputError("A test needs a margin, or max_items, to know when to stop.")
        self._se = None if se is None else checked_se(se)
        self._margin = None if margin is None or se is not None else checked_margin(margin, "margin")
        self._exposure = checked_exposure(max_exposure)
        design = make_design(
            bank,
            weights=weights,
            baseline=baseline,
            known=() if known is None else known.dropna().index,
            epochs=epochs,
            draw_for="none" if self._exposure < 1 else "accuracy" if se is None else "ability",
            higher_is_better=higher_is_better,
            with_ability=True,
        )
        fewest = max(_FEWEST_ITEMS, round(_RULE_OF_THREE / (self._margin or 1))) + len(design.known)
        most = design.size if se is None else _MOST_FOR_ABILITY * design.epochs
        lengths = checked_lengths(min_items, max_items, (fewest, most))
        if self._exposure < 1:
            lengths = self._capped(lengths, len(design.items))
        super().__init__(design, seed, lengths, budget)
        if known is not None and len(design.known):
            scores = item_scores(known, self.items, "known answers")
            self._keys, self._scores = list(scores.index), list(scores)
            self._retried = [False] * len(scores)
            self._n_counted = len(scores)
            self._reason = self._count(0)

    def _capped(self, lengths: tuple[int, int], size: int) -> tuple[int, int]:
        allowed = int(self._exposure * size + 1e-9)
        if not allowed:
            raise InputError(
                f"With max_exposure {self._exposure:g}, a test may ask none of the {size:,} items."
            )
        return min(lengths[0], allowed), min(lengths[1], allowed)

    def stops(self, evidence: Evidence, at: np.ndarray) -> dict[str, np.ndarray]:
        rules = self._at_se(evidence, at) if self._se else {}
        if self._margin:
            rules = {reason: holds[:, at - 1] for reason, holds in self._at_margin(evidence).items()}
        return {
            EVERY_ITEM if self._se is None else EXHAUSTED: at == self.design.size,
            **{reason: holds & (at >= self.min_items) for reason, holds in rules.items()},
            LIMIT_REACHED: at >= self.max_items,
        }

    def _at_margin(self, evidence: Evidence) -> dict[str, np.ndarray]:
        assert self._margin
        reach, of_sampling = (limits.reach / self._margin for limits in evidence.accuracy)
        reached = reach <= 1
        # More items do not shrink the gap between counting skips as wrong and as right.
        hopeless = {"skipped items prevent the margin": (of_sampling <= 1) & (reach - of_sampling > 0.5)}
        if self.design.baseline is None or not reached.any():
            return {"margin reached": reached, **hopeless}
        difference = evidence.difference()
        (least, below), (most, above) = evidence.paired(Z)
        at_best = Limits(difference.estimate, least.estimate - below, most.estimate + above)
        return {
            "margin reached": reached & (difference.reach <= self._margin),
            "margin reached for accuracy only": reached & (at_best.reach > self._margin),
            **hopeless,
        }

    def _at_se(self, evidence: Evidence, at: np.ndarray) -> dict[str, np.ndarray]:
        assert self._se and self.design.equation
        limits, unskipped = evidence.ability(at)
        error, of_sampling = _standard_error(limits) / self._se, _standard_error(unskipped) / self._se
        information = self.design.equation.information.sum(axis=0)
        measured = NODES[information >= _LEAST_INFORMATION * information.max()]
        return {
            PRECISE: error <= 1,
            "no item helps": (limits.high < measured[0]) | (limits.low > measured[-1]),
            "skipped items prevent the precision": (of_sampling <= 1) & (error - of_sampling > 0.5),
        }

    @property
    def theta(self) -> float:
        """The estimate of the ability that a full run would get on the bank. NaN without a bank."""
        return self._ability()[0]

    @property
    def interval(self) -> tuple[float, float]:
        """95% limits for `theta`. They hold a full run's own standard error too, and may be lopsided."""
        return self._ability()[1:]

    @property
    def se(self) -> float:
        """Half the width of `interval`, over 1.96."""
        low, high = self.interval
        return (high - low) / (2 * Z)

    @property
    def range(self) -> str:
        """Empty, or "below" or "above" when the answers bound the ability from one side only."""
        if self._bank is None or not self._has_answers:
            return ""
        theta, low, high = self._ability()
        difficulty = self._bank.items["b"]
        is_open = low <= NODES[0], high >= NODES[-1]
        if theta < difficulty.min() or is_open == (True, False):
            return "below"
        return "above" if theta > difficulty.max() or is_open == (False, True) else ""

    @property
    def trace(self) -> pd.DataFrame:
        """`SampledTest.trace`. A test for `se` adds the ability, and each item's `information` before it."""
        table = super().trace
        if self._se is None or self._bank is None:
            return table
        limits = self._evidence.ability(self._evidence.steps)[0]
        table = table.assign(
            **_columns(limits, "theta", "theta_low", "theta_high"), se=_standard_error(limits)[0]
        )
        a, b, c = self._bank.items[["a", "b", "c"]].reindex(table["item"]).fillna(0).to_numpy().T
        return table.assign(
            information=curves.information(table["theta"].shift(fill_value=0).to_numpy(), a, b, c)
        )

    @property
    def settings(self) -> dict[str, Any]:
        """JSON values that start the same test, given the same bank, weights, baseline and known answers."""
        return {
            "seed": self._seed,
            "margin": self._margin,
            "se": self._se,
            "min_items": self.min_items,
            "max_items": self.max_items,
            "epochs": self.design.epochs,
            "max_exposure": self._exposure,
            "budget": self._budget,
        }

    def _ability(self) -> tuple[float, float, float]:
        if self._bank is None:
            return np.nan, np.nan, np.nan
        if not self._has_answers:
            return 0.0, float(NODES[0]), float(NODES[-1])
        return _last(self._evidence.ability(np.array([self._n_counted]))[0])


class AdaptiveTest(AccuracyTest):
    """Places a model on a bank's scale: the sampled test, drawn for the ability and stopped on its error.

    Args:
        se: stop at this standard error of ability. With 0 or None, run on to `max_items`.
        preset: "default"; or "atlas" (Li et al., 2025) or "fluid" (Hofmann et al., 2025; it ignores `se`),
            which are the published tests. They choose their items, and give no interval for accuracy.
        settings: as for `AccuracyTest`. A preset takes `seed`, `min_items`, `max_items`, `max_exposure`
            and `budget`.
    """

    calibrated = True  # its intervals do not rest on the bank's curves, as the presets' do

    def __new__(
        cls, bank: Any = None, *, se: float | None = 0.1, preset: str = "default", **settings: Any
    ) -> Any:
        return (
            super().__new__(cls)
            if preset == "default"
            else PublishedTest(bank, se=se, preset=preset, **settings)
        )

    def __init__(
        self, bank: Bank, *, se: float | None = 0.1, preset: str = "default", **settings: Any
    ) -> None:
        super().__init__(bank, se=checked_se(se), **settings)

    @property
    def settings(self) -> dict[str, Any]:
        """JSON values with which `AdaptiveTest(bank, **settings)` starts the same test."""
        return {"preset": "default", **super().settings}

    def __repr__(self) -> str:
        state = self.stop_reason or "running"
        return f"AdaptiveTest({self.n_items} items, theta {self.theta:.2f}, se {self.se:.2f}, {state})"


def _standard_error(limits: Limits) -> np.ndarray:
    return (limits.high - limits.low) / (2 * Z)


def _last(limits: Limits) -> tuple[float, float, float]:
    return float(limits.estimate[0, -1]), float(limits.low[0, -1]), float(limits.high[0, -1])


def _columns(limits: Limits, *names: str) -> dict[str, np.ndarray]:
    return {name: values[0] for name, values in zip(names, limits, strict=True)}
