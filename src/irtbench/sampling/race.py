"""The best of several models: all answer the same random items, and drop out when shown to be behind."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irtbench.asking import LIMIT_REACHED, ShortTest, checked_margin
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count, name_some
from irtbench.responses import natural_order, text_labels
from irtbench.sampling.draws import Draws, Sampler, make_design
from irtbench.sampling.estimator import Limits, Sample, looks
from irtbench.sampling.sampled_test import EVERY_ITEM

_Z = 2.1  # wider than 1.96, because the sample is looked at again and again
_FEWEST_ITEMS = 10
_ROWS = ["accuracy", "difference", "difference_low", "difference_high"]


class Race(ShortTest[tuple[str, str]]):
    """Finds a model whose full run would be within `within` of the best one's.

    It asks as `AccuracyTest` does, but for pairs of a model and an item, in rounds of a few items. After each
    round, a model drops out if its paired difference from the leader is shown to be below 0. The race ends
    when no model that is left could lead by more than `within`. A skipped item may have been wrong or right.

    Args:
        items: the benchmark's item ids, or its bank.
        bank: draws the items that are likely to separate the models more often.
        max_items: the most items that one model is asked.
        weights, seed, budget, higher_is_better: as for `AccuracyTest`.

    Attributes:
        remaining: the models that are still in.
    """

    def __init__(
        self,
        models: Iterable[str],
        items: Bank | Iterable[str] | None = None,
        *,
        within: float = 0.01,
        bank: Bank | None = None,
        seed: int = 0,
        weights: pd.Series | None = None,
        higher_is_better: bool | None = None,
        max_items: int | None = None,
        budget: float | None = None,
    ) -> None:
        super().__init__(budget)
        names = text_labels(models, "model")
        if len(names) < 2:
            raise InputError("A race needs two models or more.")
        self.models = list(names[natural_order(names)])
        self.within = checked_margin(within, "within", may_be_zero=True)
        self.design = make_design(
            items if bank is None else bank,
            weights=weights,
            higher_is_better=higher_is_better,
            only=None if bank is None else items,
        )
        self.items = self.design.items
        size = len(self.items)
        self.max_items = (
            size if max_items is None else min(size, checked_count(max_items, "max_items", least=1))
        )
        self.remaining = list(self.models)
        self._seed = checked_count(seed, "seed", least=0)
        self._sampler = Sampler(self.design, [self._seed])
        self._ends = [int(end) for end in looks(self.design) if _FEWEST_ITEMS <= end < self.max_items] + [
            self.max_items
        ]
        self._waiting: list[tuple[str, str]] = []  # of this round, and not handed out yet
        self._n_judged = 0
        self._rows: list[tuple[Any, ...]] = []

    @property
    def best(self) -> str | None:
        """The leader, or None before the first round is in. Only a race that is `decided` vouches for it."""
        return self._rows[-1][0] if self._rows else None

    @property
    def decided(self) -> bool:
        """Whether the leader is shown to be within `within` of the best."""
        return self._reason in ("winner known", EVERY_ITEM)

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each model in each round: its `accuracy`, and its `difference` from the `leader`."""
        return pd.DataFrame(self._rows, columns=["leader", "n_items", "model", *_ROWS, "status"])

    @property
    def table(self) -> pd.DataFrame:
        """Each model's last row of the `trace`, the best first. `status` is "best", "in" or "dropped".

        The limits of `difference` allow for the repeated looks. `accuracy` has none: a race picks its
        winner partly by luck, so measure that model afresh.
        """
        table = self.trace.groupby("model").last()[["status", "n_items", *_ROWS, "leader"]]
        ahead = table["difference"] * (1 if self.design.higher_is_better else -1)
        order = table.assign(is_best=table["status"] == "best", ahead=ahead)
        return table.loc[
            order.sort_values(["is_best", "n_items", "ahead"], ascending=False, kind="stable").index
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """JSON values that start the same race, given the same models, items, bank and weights."""
        return {
            "seed": self._seed,
            "within": self.within,
            "higher_is_better": self.design.higher_is_better,
            "max_items": self.max_items,
            "budget": self._budget,
        }

    def _key(self, given: Any) -> tuple[str, str]:
        model, item = given
        return str(model), str(item)

    def _draw(self, most: int) -> list[tuple[str, str]]:
        n_drawn = self._sampler.n_drawn
        if not self._waiting and not self._pending and n_drawn < self.max_items:
            end = next(end for end in self._ends if end > n_drawn)
            items = self.items[self._sampler.draw(end - n_drawn)[0]]
            self._waiting = [(model, item) for item in items for model in self.remaining]
        keys, self._waiting = self._waiting[:most], self._waiting[most:]
        return keys

    def _count(self, start: int) -> str:
        if self._waiting or self._n_counted < len(self._keys):
            return ""
        draws = self._sampler.draws
        scores, retried = self._matrices(self.items[draws.items[0]])
        # The draws follow the field's mean score: items that it splits on tell its models apart.
        self._sampler.learn(pd.DataFrame(scores[:, self._n_judged :]).mean().to_numpy()[None])
        self._n_judged = scores.shape[1]
        return self._judge(draws, scores if self.design.higher_is_better else 1 - scores, retried)

    def _matrices(self, items: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """The remaining models' scores, and which of them were retried. Shape (models, steps)."""
        places = {key: place for place, key in enumerate(self._keys)}
        cells = np.array([[places[model, item] for item in items.tolist()] for model in self.remaining])
        return np.array(self._scores)[cells], np.array(self._retried)[cells]

    def _judge(self, draws: Draws, merits: np.ndarray, retried: np.ndarray) -> str:
        """Drop the models that are behind, and give the reason to stop. A merit of 1 is the good outcome."""
        skipped = np.isnan(merits)
        least, most = np.where(skipped | retried, 0, merits), np.where(skipped, 1, merits)
        # No crash may help a model to lead.
        answered = np.nan_to_num(merits)
        means = self._mean_gap(draws, answered).estimate
        leader = means.round(12).argmax()
        gap, low, high = self._mean_gap(draws, answered - answered[leader])
        if (least < most).any():
            low = self._mean_gap(draws, least - most[leader]).low
            high = self._mean_gap(draws, most - least[leader]).high
        low[leader] = high[leader] = 0
        merit = means.clip(0, 1)
        status = np.where(high < 0, "dropped", "in")
        status[leader] = "best"
        columns = (merit, gap, low, high) if self.design.higher_is_better else (1 - merit, -gap, -high, -low)
        n_items = merits.shape[1]
        self._rows = [row for row in self._rows if row[1] < n_items]  # a retry has a round judged again
        for row in zip(self.remaining, *columns, status.tolist(), strict=True):
            self._rows.append((self.remaining[leader], n_items, *row))
        self.remaining = [model for model, is_in in zip(self.remaining, high >= 0, strict=True) if is_in]
        if high.max() <= self.within + 1e-12:
            return EVERY_ITEM if n_items == len(self.items) else "winner known"
        if n_items == len(self.items):
            return "skipped items leave it open"
        return LIMIT_REACHED if n_items == self.max_items else ""

    def _mean_gap(self, draws: Draws, gaps: np.ndarray) -> Limits:
        """The full run's mean of gaps from -1 to 1, by row, taken as scores that are predicted as 1/2."""
        weight = self.design.weights[draws.items]
        even = replace(
            draws,
            prediction=np.full(weight.shape, 0.5),
            predicted_rest=(1 - weight.cumsum(axis=1) + weight) / 2,
            surprise=np.zeros_like(draws.surprise),
        )
        limits = Sample(replace(self.design, regressions=()), even, (1 + gaps) / 2).mean_score(_Z)
        return Limits(*(2 * part[:, -1] - 1 for part in limits))

    def __repr__(self) -> str:
        state = self.stop_reason or f"running, {name_some(self.remaining)} still in"
        return f"Race({self.n_items} items, best {self.best!r}, {state})"


def race(
    models: Mapping[str, Callable[[str], Any]], items: Bank | Iterable[str] | None = None, **settings: Any
) -> Race:
    """Run a `Race` among models given as {name: ask}, where `ask` takes an item id and returns its score.

    The result has `best`, `decided`, `n_items` (summed over the models), `table` and `trace`.

    Args:
        items: the benchmark's item ids.
        settings: `within` (a share, 0.01 by default), `bank`, `seed`, and the others of `Race`.
    """
    if not isinstance(models, Mapping):
        raise InputError("A race takes a dict from each model's name to the function that asks it.")
    asks = {str(name): ask for name, ask in models.items()}
    return Race(models, items, **settings).run(lambda pair: asks[pair[0]](pair[1]))
