"""The sampled gate, which stops as soon as the verdict of `comparison/gate.py` on a full run is known."""

from typing import Any

import numpy as np
import pandas as pd

from irtbench.asking import LIMIT_REACHED, checked_lengths, checked_margin
from irtbench.bank.bank import Bank
from irtbench.comparison.gate import gate_verdict
from irtbench.errors import InputError
from irtbench.sampling.draws import make_design
from irtbench.sampling.estimator import Evidence, looks
from irtbench.sampling.sampled_test import EVERY_ITEM, SampledTest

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
        design = make_design(source, weights=weights, baseline=baseline, higher_is_better=higher_is_better)
        super().__init__(
            design, seed, checked_lengths(min_items, max_items, (_FEWEST_ITEMS, design.size)), budget
        )
        self._looks = looks(design)

    def verdicts(self, evidence: Evidence) -> np.ndarray:
        """The full run's verdict where the sample settles it, and otherwise "". Shape (tests, steps)."""
        (least, below), (most, above) = evidence.paired(self.z)
        lows, highs = np.array(least[1:]) - below, np.array(most[1:]) + above
        if not self.design.higher_is_better:
            lows, highs = -highs, -lows
        one, other = gate_verdict(lows, highs, self.within)
        return np.where((one == other) & (evidence.steps >= self.min_items), one, "")

    def stops(self, evidence: Evidence, at: np.ndarray) -> dict[str, np.ndarray]:
        return {
            EVERY_ITEM: at == self.design.size,
            "verdict known": self.verdicts(evidence)[:, at - 1] != "",
            LIMIT_REACHED: at >= self.max_items,
        }

    @property
    def verdict(self) -> str:
        """One of "pass", "fail" and "undecided"."""
        return (
            str(self.verdicts(self._evidence)[0, -1]) if self.done and self._n_counted else ""
        ) or "undecided"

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

    def looks_at(self, start: int, end: int) -> bool:
        # Answers that come in after the verdict are looked at too, since they may take it back.
        return bool(self._reason or ((start < self._looks) & (self._looks <= end)).any())

    def __repr__(self) -> str:
        return f"GateTest({self.n_items} items, {self.verdict if self.done else 'running'})"
