"""The sampled test of one model, for its accuracy or its ability: its settings, results and rules to stop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from irtbench.ability.adaptive import EXHAUSTED, PRECISE, PublishedTest
from irtbench.asking import (
    EVERY_ITEM,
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
from irtbench.sampling.draws import NODES, Design, Sampler
from irtbench.sampling.estimator import Estimates, Limits

_FEWEST_ITEMS = 30
_MOST_FOR_ABILITY = 500
_RULE_OF_THREE = 3  # 3 / m items show, 19 times in 20, a kind of answer whose share is m
_LEAST_INFORMATION = 0.02  # of the bank's at its peak. Where it has less, it cannot place a model


class SampledTest(ShortTest[str]):
    """Items drawn at random with known probabilities. A kind of test defines its `_rules` to stop.

    Attributes:
        items: the ids of the whole benchmark.
        min_items, max_items: limits on the answers, skipped items included.
        z: the standard errors of sampling in the limits of `difference`.
        for_ability: whether it is a test of the ability.
    """

    z = Z
    for_ability = False

    def __init__(self, design: Design, seed: int, lengths: tuple[int, int], budget: float | None) -> None:
        super().__init__(budget)
        self.design = design
        self.items = design.items
        self.min_items, self.max_items = (min(length, design.size) for length in lengths)
        self._seed = checked_count(seed, "seed", least=0)
        self._sampler = Sampler(design, [self._seed], ability=design.bank is not None)
        self._keys, self._scores = list(design.known.index), list(design.known)
        self._n_counted = len(design.known)
        self._reason = self._count(0)

    def _draw(self, most: int) -> list[str]:
        # An epoch waits for the one before, so that no item is pending twice.
        size = len(self.items)
        oldest = min(self._pending.values(), default=len(self._keys))
        count = min(most, min(self.max_items, (oldest // size + 1) * size) - len(self._keys))
        return list(self.items[self._sampler.draw(count)[0]]) if count > 0 else []

    def _count(self, start: int) -> str:
        self._sampler.learn(np.array([self._scores[start : self._n_counted]]))
        self._now = self._estimates(np.array([self._n_counted]))
        return self.stop_reasons(self._now).item() if self.looks_at(start, self._n_counted) else ""

    def _estimates(self, at: np.ndarray) -> Estimates:
        n = self._n_counted
        scores, retried = np.array([self._scores[:n]]), np.isin([range(n)], list(self._retried))
        return Estimates(self.design, self._sampler.draws.first(n), scores, at, retried=retried, z=self.z)

    def looks_at(self, start: int, end: int) -> bool:
        """Whether it may stop when the answers counted have grown from `start` to `end`."""
        return end >= self.min_items

    def stop_reasons(self, estimates: Estimates) -> np.ndarray:
        """Why a test would stop at each of these estimates, or "". Of two reasons, the first counts."""
        at = np.broadcast_to(estimates.at, estimates.shape)
        rules = {
            EXHAUSTED if self.for_ability else EVERY_ITEM: at == self.design.size,
            **{reason: holds & (at >= self.min_items) for reason, holds in self._rules(estimates).items()},
            LIMIT_REACHED: at >= self.max_items,
        }
        return np.select(list(rules.values()), list(rules), "")

    def _rules(self, estimates: Estimates) -> dict[str, np.ndarray]:
        """Where each of its own reasons to stop holds."""
        raise NotImplementedError

    @property
    def accuracy(self) -> float:
        """The estimate of the benchmark's score in a full run. NaN until the first item drawn is answered."""
        return self._now.accuracy.estimate.item() if self._has_answers else np.nan

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """95% limits for `accuracy`."""
        return _interval(self._now.accuracy) if self._n_counted else (0.0, 1.0)

    @property
    def difference(self) -> float:
        """`accuracy` less the baseline's."""
        return self._difference.estimate.item() if self._has_answers else np.nan

    @property
    def difference_interval(self) -> tuple[float, float]:
        """95% limits for `difference`, on items like these: `compare`'s, once every item is asked."""
        return _interval(self._difference)

    @property
    def _difference(self) -> Limits:
        if self.design.baseline is None:
            raise InputError("This test has no baseline to differ from: give `baseline=` when starting it.")
        return self._now.difference if self._n_counted else Limits(*np.array([np.nan, -1, 1]))

    @property
    def _has_answers(self) -> bool:
        return not np.isnan(self._scores[: self._n_counted]).all()

    @property
    def trace(self) -> pd.DataFrame:
        """One row per item counted, in the order drawn, with the estimates after it.

        `probability` is the chance that the item had at its step, and `prediction` its expected score.
        A skipped item's `response` is NaN. A test for `se` adds the ability, and the item's `information`
        at the ability before it.
        """
        n = self._n_counted
        draws, estimates = self._sampler.draws.first(n), self._estimates(np.arange(1, n + 1))
        columns = {"probability": draws.probability, "prediction": draws.prediction, **estimates.columns()}
        if self.for_ability:
            columns |= zip(("theta", "theta_low", "theta_high"), estimates.ability, strict=True)
            columns["se"] = estimates.ability.se
            before = np.insert(estimates.ability.estimate, 0, 0)[:-1]
            columns["information"] = curves.information(before, *self.design.parameters[:, draws.items])
        asked = {"step": estimates.at, "item": self._keys[:n], "response": np.array(self._scores[:n])}
        return pd.DataFrame(asked | {name: values[0] for name, values in columns.items()})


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
        self.for_ability = se is not None
        if self.for_ability and not isinstance(bank, Bank):
            raise InputError("An ability needs a Bank: pass its name or folder through `load_bank` first.")
        if se is None and margin is None and max_items is None and budget is None:
            raise InputError("A test needs a margin, or max_items, to know when to stop.")
        self._se = checked_se(se) if self.for_ability else None
        self._margin = None if margin is None or self.for_ability else checked_margin(margin, "margin")
        self._exposure = exposure = checked_exposure(max_exposure)
        design = Design(
            bank,
            weights=weights,
            baseline=baseline,
            known=known,
            epochs=epochs,
            draw_for="none" if exposure < 1 else "ability" if self.for_ability else "accuracy",
            higher_is_better=higher_is_better,
        )
        fewest = max(_FEWEST_ITEMS, round(_RULE_OF_THREE / (self._margin or 1))) + len(design.known)
        most = _MOST_FOR_ABILITY * design.epochs if self.for_ability else design.size
        fewest, most = checked_lengths(min_items, max_items, (fewest, most))
        size = len(design.items)
        allowed = int(exposure * size + 1e-9) if exposure < 1 else most
        if not allowed:
            raise InputError(f"With max_exposure {exposure:g}, a test may ask none of the {size:,} items.")
        super().__init__(design, seed, (min(fewest, allowed), min(most, allowed)), budget)

    def _rules(self, estimates: Estimates) -> dict[str, np.ndarray]:
        if self._margin:
            return _margin_rules(estimates, self._margin)
        return _precision_rules(estimates, self._se) if self._se else {}

    @property
    def theta(self) -> float:
        """The estimate of the ability that a full run would get on the bank. NaN without a bank."""
        return self._ability.estimate.item()

    @property
    def interval(self) -> tuple[float, float]:
        """95% limits for `theta`. They hold a full run's own standard error too, and may be lopsided."""
        return _interval(self._ability)

    @property
    def se(self) -> float:
        """Half the width of `interval`, over 1.96."""
        return self._ability.se.item()

    @property
    def _ability(self) -> Limits:
        if self.design.bank is None:
            return Limits(*np.full(3, np.nan))
        return self._now.ability if self._has_answers else Limits(*np.array([0, NODES[0], NODES[-1]]))

    @property
    def range(self) -> str:
        """Empty, or "below" or "above" when the answers bound the ability from one side only."""
        if self.design.bank is None or not self._has_answers:
            return ""
        difficulty = self.design.bank.items["b"]
        is_open = self.interval[0] <= NODES[0], self.interval[1] >= NODES[-1]
        if self.theta < difficulty.min() or is_open == (True, False):
            return "below"
        return "above" if self.theta > difficulty.max() or is_open == (False, True) else ""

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

    def __repr__(self) -> str:
        low, high = self.accuracy_interval
        state = self.stop_reason or "running"
        return f"AccuracyTest({self.n_items} items, {self.accuracy:.1%} [{low:.1%}, {high:.1%}], {state})"


def _margin_rules(estimates: Estimates, margin: float) -> dict[str, np.ndarray]:
    reach = estimates.accuracy.reach / margin
    reached = reach <= 1
    rules = {"margin reached": reached}
    if estimates.design.baseline is not None and reached.any():
        (least, below, _), (most, _, above) = estimates.full_runs
        full_run = Limits(estimates.difference.estimate, least.estimate - below, most.estimate + above)
        rules["margin reached"] = reached & (estimates.difference.reach <= margin)
        rules["margin reached for accuracy only"] = reached & (full_run.reach > margin)
    of_sampling = estimates.sampling_only.accuracy.reach / margin
    return rules | {"skipped items prevent the margin": _is_due_to_skips(reach, of_sampling)}


def _precision_rules(estimates: Estimates, se: float) -> dict[str, np.ndarray]:
    ability = estimates.ability
    error, of_sampling = ability.se / se, estimates.sampling_only.ability.se / se
    information = estimates.design.equation.information.sum(axis=0)
    measured = NODES[information >= _LEAST_INFORMATION * information.max()]
    return {
        PRECISE: error <= 1,
        "no item helps": (ability.high < measured[0]) | (ability.low > measured[-1]),
        "skipped items prevent the precision": _is_due_to_skips(error, of_sampling),
    }


def _is_due_to_skips(error: np.ndarray, of_sampling: np.ndarray) -> np.ndarray:
    """Both are multiples of the goal. More items do not shrink the part of an error that skips add."""
    return (of_sampling <= 1) & (error - of_sampling > 0.5)


def _interval(limits: Limits) -> tuple[float, float]:
    return limits.low.item(), limits.high.item()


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
        if preset == "default":
            return super().__new__(cls)
        return PublishedTest(bank, se=se, preset=preset, **settings)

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
