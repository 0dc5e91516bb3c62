"""The best of several models: all answer the same random items, and drop out when shown to be behind."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from irtbench.asking import EVERY_ITEM, LIMIT_REACHED, ShortTest, checked_margin
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count, name_some
from irtbench.responses import natural_order, text_labels
from irtbench.sampling.draws import Design, Sampler
from irtbench.sampling.estimator import Limits, Sample, looks

_Z = 2.1  # wider than 1.96, because the sample is looked at again and again
_FEWEST_ITEMS = 10
_ESTIMATES = ["accuracy", "difference", "difference_low", "difference_high"]
_WINNER_KNOWN = "winner known"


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
        n_judged: the items in the rounds that are over.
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
        self.design = Design(
            items if bank is None else bank,
            only=None if bank is None or isinstance(items, Bank) else items,
            weights=weights,
            higher_is_better=higher_is_better,
        )
        self.items = self.design.items
        most = self.design.size if max_items is None else checked_count(max_items, "max_items", least=1)
        self.max_items = min(most, self.design.size)
        self.remaining = list(self.models)
        self._seed = checked_count(seed, "seed", least=0)
        self._sampler = Sampler(self.design, [self._seed])
        self._looks = [int(n) for n in looks(self.design) if _FEWEST_ITEMS <= n < self.max_items]
        self._waiting: list[tuple[str, str]] = []  # of this round, and not handed out yet
        self.n_judged = 0
        self._rows: list[tuple[Any, ...]] = []

    @property
    def best(self) -> str | None:
        """The leader, or None before the first round is in. Only a race that is `decided` vouches for it."""
        return self._rows[-1][0] if self._rows else None

    @property
    def decided(self) -> bool:
        """Whether the leader is shown to be within `within` of the best."""
        return self._reason in (_WINNER_KNOWN, EVERY_ITEM)

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each model in each round: its `accuracy`, and its `difference` from the `leader`."""
        return pd.DataFrame(self._rows, columns=["leader", "n_items", "model", *_ESTIMATES, "status"])

    @property
    def table(self) -> pd.DataFrame:
        """Each model's last row of the `trace`, the best first. `status` is "best", "in" or "dropped".

        The limits of `difference` allow for the repeated looks. `accuracy` has none: a race picks its
        winner partly by luck, so measure that model afresh.
        """
        table = self.trace.groupby("model").last()[["status", "n_items", *_ESTIMATES, "leader"]]
        behind = table["difference"] * (-1 if self.design.higher_is_better else 1)
        return table.iloc[np.lexsort([behind, -table["n_items"], table["status"] != "best"])]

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
            end = next((n for n in self._looks if n > n_drawn), self.max_items)
            items = self.items[self._sampler.draw(end - n_drawn)[0]]
            self._waiting = [(model, item) for item in items for model in self.remaining]
        keys, self._waiting = self._waiting[:most], self._waiting[most:]
        return keys

    def _count(self, start: int) -> str:
        if self._waiting or self._n_counted < len(self._keys):
            return ""
        steps = {key: step for step, key in enumerate(self._keys)}
        items = self.items[self._sampler.draws.items[0]].tolist()
        cells = np.array([[steps[model, item] for item in items] for model in self.remaining])
        scores, retried = np.array(self._scores)[cells], np.isin(cells, list(self._retried))
        # The draws follow the models' mean score: items that they split on tell them apart.
        self._sampler.learn(pd.DataFrame(scores[:, self.n_judged :]).mean().to_numpy()[None])
        self.n_judged = len(items)
        return self._judge(scores if self.design.higher_is_better else 1 - scores, retried)

    def _judge(self, scores: np.ndarray, retried: np.ndarray) -> str:
        """Drop the models that are behind, and give the reason to stop.

        Both arrays are the remaining models by the items drawn, and a score of 1 is the good outcome.
        """
        skipped, n_items = np.isnan(scores), scores.shape[1]
        answered = np.nan_to_num(scores)  # No crash may help a model to lead.
        means = self._mean_gap(answered).estimate
        leader = means.round(12).argmax()
        gap, low, high = self._mean_gap(answered - answered[leader])
        least, most = np.where(skipped | retried, 0, scores), np.where(skipped, 1, scores)
        if (least < most).any():
            low, high = self._mean_gap(least - most[leader]).low, self._mean_gap(most - least[leader]).high
        low[leader] = high[leader] = 0

        status = np.where(high < 0, "dropped", "in")
        status[leader] = "best"
        means = means.clip(0, 1)
        columns = (means, gap, low, high) if self.design.higher_is_better else (1 - means, -gap, -high, -low)
        self._rows = [row for row in self._rows if row[1] < n_items]  # a retry has a round judged again
        for row in zip(self.remaining, *columns, status.tolist(), strict=True):
            self._rows.append((self.remaining[leader], n_items, *row))
        self.remaining = list(compress(self.remaining, high >= 0))

        if high.max() <= self.within + 1e-12:
            return EVERY_ITEM if n_items == len(self.items) else _WINNER_KNOWN
        if n_items == len(self.items):
            return "skipped items leave it open"
        return LIMIT_REACHED if n_items == self.max_items else ""

    def _mean_gap(self, gaps: np.ndarray) -> Limits:
        """By row, the full run's mean of these gaps between two models, with its limits.

        A gap from -1 to 1 is rescaled to a score from 0 to 1, so that `Sample.accuracy` gives the interval.
        The bank does not predict gaps, so each is expected to be 0, which is a score of 1/2.
        """
        draws = self._sampler.draws
        weight = self.design.weights[draws.items]
        unpredicted = replace(
            draws,
            prediction=np.full(weight.shape, 0.5),
            predicted_rest=(1 - weight.cumsum(axis=1) + weight) / 2,
            surprise=np.zeros_like(draws.surprise),
        )
        sample = Sample(self.design, unpredicted, (1 + gaps) / 2, ramp=0)
        return Limits(*2 * np.array(sample.accuracy(np.array([gaps.shape[1]]), _Z))[:, :, 0] - 1)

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
