"""The sampled gate, which stops as soon as the verdict on a full run is known.

That verdict is `gate_verdict` in `comparison/gate.py`: pass if the interval of the difference from the
baseline lies above -`within`, fail if it lies below, and otherwise undecided.
"""

from typing import Any

import numpy as np
import pandas as pd

from irtbench.asking import checked_lengths, checked_margin
from irtbench.bank.bank import Bank
from irtbench.comparison.gate import gate_verdict
from irtbench.errors import InputError
from irtbench.sampling.draws import Design
from irtbench.sampling.estimator import Estimates, looks
from irtbench.sampling.sampled_test import SampledTest

_FEWEST_ITEMS = 10


class GateTest(SampledTest):
    """May this model ship? It reaches early the verdict that `compare --within` would give on the full run.

    The sample bounds where each limit of the full run's interval will lie, and the test stops when every
    place within those bounds gives the same verdict. A skipped item, or one that the baseline lacks, counts
    against a pass and also against a fail. A test that is cut short is undecided.

    Args:
        baseline: the scores of the model to match, indexed by item id. NaN marks an item that it lacks.
        within: how far behind the baseline a model may be, as a share.
        bank: shortens the test. Its items are then the benchmark, and otherwise the baseline's are.
        weights, seed, max_items, min_items, budget, higher_is_better: as for `AccuracyTest`.
    """

    z = 2.2  # wider than 1.96, because the sample is looked at again and again

    def __init__(
        self,
        baseline: pd.Series,
        *,
        within: float = 0.02,
        bank: Bank | None = None,
        seed: int = 0,
        weights: pd.Series | None = None,
        higher_is_better: bool | None = None,
        max_items: int | None = None,
        min_items: int | None = None,
        budget: float | None = None,
    ) -> None:
        if not isinstance(baseline, pd.Series | dict):
            raise InputError(
                "The baseline is a Series of scores by item, such as a row of `Responses.to_frame()`."
            )
        self.within = checked_margin(within, "within", may_be_zero=True)
        source = pd.Series(baseline).index if bank is None else bank
        design = Design(source, weights=weights, baseline=baseline, higher_is_better=higher_is_better)
        self._looks = looks(design)
        lengths = checked_lengths(min_items, max_items, (_FEWEST_ITEMS, design.size))
        super().__init__(design, seed, lengths, budget)

    def looks_at(self, start: int, end: int) -> bool:
        # Answers that come in after the verdict are looked at too, since they may reverse it.
        is_due = ((start < self._looks) & (self._looks <= end)).any()
        return bool(is_due or self._reason or end >= self.max_items)

    def _rules(self, estimates: Estimates) -> dict[str, np.ndarray]:
        return {"verdict known": np.equal(*self._extreme_verdicts(estimates))}

    def _extreme_verdicts(self, estimates: Estimates) -> np.ndarray:
        """The full run's verdict if its difference is at one limit of the sample's, and at the other."""
        (least, below, _), (most, _, above) = estimates.full_runs
        lows, highs = np.array([least.low, least.high]) - below, np.array([most.low, most.high]) + above
        if not self.design.higher_is_better:
            lows, highs = -highs, -lows
        return gate_verdict(lows, highs, self.within)

    def verdicts(self, estimates: Estimates) -> np.ndarray:
        """The verdict of a test that ends at each of these estimates."""
        one, other = self._extreme_verdicts(estimates)
        return np.where((one == other) & (estimates.at >= self.min_items), one, "undecided")

    @property
    def verdict(self) -> str:
        """One of "pass", "fail" and "undecided"."""
        return self.verdicts(self._now).item() if self.done and self._n_counted else "undecided"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def settings(self) -> dict[str, Any]:
        """JSON values that start the same test, given the same baseline, bank and weights."""
        return {
            "seed": self._seed,
            "within": self.within,
            "higher_is_better": self.design.higher_is_better,
            "min_items": self.min_items,
            "max_items": self.max_items,
            "budget": self._budget,
        }

    def __repr__(self) -> str:
        return f"GateTest({self.n_items} items, {self.verdict if self.done else 'running'})"
