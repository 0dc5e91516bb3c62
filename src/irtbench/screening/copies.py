"""Models, or items, whose answers agree far more often than the item curves can explain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import clarkson_woodruff_transform
from scipy.special import bdtr

from irtbench.parallel import row_blocks
from irtbench.responses import Responses

MOST_DISAGREEMENT = 0.2  # as a share of what independent answers would give
FALSE_ALARM_RATE = 0.01  # over all pairs
_SAMPLE = 512
_SKETCH = 384
_MOST_COSINES = 2**21


@dataclass(frozen=True)
class Copies:
    """The result of a search among models or among items.

    Attributes:
        table: the near-copies, closest first. Each has its `twin`, the answers that they have in `common`,
            how many `differ`, how many were `expected` to, and `p`.
        reach: the share of all for which an exact copy would be found.
    """

    table: pd.DataFrame
    reach: float


def find_copies(responses: Responses, residuals: np.ndarray) -> tuple[Copies, Copies]:
    """Near-copies among the models and among the items, given x - P(theta) for every cell."""
    answered = responses.values >= 0
    scores = np.fmax(responses.values, 0, dtype=np.float32)
    left = np.nan_to_num(residuals).astype(np.float32)
    dispersion = None
    if not responses.is_binary:
        # The size of a typical disagreement, where that of a right and a wrong answer is 1.
        fitted = scores - left
        dispersion = float(np.clip(np.square(left).sum() / (fitted * (1 - fitted)).sum(), 1e-6, 1))
    by_model = _Rows(scores, left, answered, dispersion)
    by_item = _Rows(scores.T.copy(), left.T.copy(), answered.T.copy(), dispersion)
    return _copies(by_model, responses.models), _copies(by_item, responses.items)


@dataclass(frozen=True)
class _Rows:
    """Scores and residuals with 0 for gaps. `dispersion` is None for scores of 0 and 1."""

    scores: np.ndarray
    residuals: np.ndarray
    answered: np.ndarray
    dispersion: float | None

    def compare(self, rows: np.ndarray, others: np.ndarray) -> pd.DataFrame:
        """Each row's disagreements with its other. Unequal chances only thin the tail, so `p` errs high."""
        blocks = row_blocks(len(rows), self.scores.shape[1])
        parts = [self._disagreements(rows[block], others[block]) for block in blocks]
        common, differ, expected = np.concatenate(parts, axis=1, dtype=float)
        unit = self.dispersion or 1.0
        # Curves fitted to few answers understate the noise, so no agreement counts as rarer than a coin's.
        chance = (expected / unit / common.clip(min=1)).clip(0, 0.5)
        p = bdtr(np.minimum(np.ceil(differ / unit), common), common.astype(int), chance)
        differ = differ.astype(int) if self.dispersion is None else differ
        return pd.DataFrame({"common": common.astype(int), "differ": differ, "expected": expected, "p": p})

    def _disagreements(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The cells in common, their sum of squared differences, and that sum for independent answers."""
        both = (self.answered[rows] & self.answered[others]).astype(np.float32)
        x = self.scores[rows] * both
        y = self.scores[others] * both
        left_x = self.residuals[rows] * both
        left_y = self.residuals[others] * both
        p = x - left_x
        q = y - left_y
        common = both.sum(axis=1)
        differ = np.vecdot(x - y, x - y)
        expected = (p + q).sum(axis=1) - 2 * np.vecdot(p, q)
        # Two models with no right answer must agree, whatever the curves' floors predict.
        alike = np.minimum(np.vecdot(x, y), np.vecdot(both - x, both - y))
        expected = np.minimum(expected, differ + 2 * alike)
        if self.dispersion is not None:
            # Mean scores vary less than single answers do, so their own residuals set the expectation.
            observed = np.vecdot(p - q, p - q) + np.vecdot(left_x, left_x) + np.vecdot(left_y, left_y)
            expected = np.minimum(expected, observed)
        return np.array([common, differ, expected])


def _copies(rows: _Rows, labels: pd.Index) -> Copies:
    own = np.arange(len(labels))
    twins = _closest(rows.residuals, mostly_answered=rows.answered.mean() > 0.5)
    table = rows.compare(own, twins).set_axis(labels)
    table.insert(0, "twin", labels[twins])
    level = FALSE_ALARM_RATE / (len(labels) * (len(labels) - 1) / 2)
    # For mean scores, the share applies to the size of the differences, whose squares are summed.
    share = MOST_DISAGREEMENT if rows.dispersion is None else MOST_DISAGREEMENT**2
    alike = (table["differ"] <= share * table["expected"]) & (table["p"] < level)
    sample = np.random.default_rng(0).permutation(own)[:_SAMPLE]
    reach = float((rows.compare(sample, sample)["p"] < level).mean())
    return Copies(table[alike].sort_values("differ", kind="stable"), reach)


def _closest(residuals: np.ndarray, *, mostly_answered: bool) -> np.ndarray:
    """For each row, the other row at the smallest angle. Gaps are 0, so a small overlap counts little."""
    if mostly_answered and residuals.shape[1] > 3 * _SKETCH:
        # This random projection keeps the cosine of two twins to about 0.02.
        residuals = clarkson_woodruff_transform(residuals.T, _SKETCH, 0).T.astype(np.float32)
    unit = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-12)
    closest = []
    for rows in row_blocks(len(unit), len(unit), cells=_MOST_COSINES):
        cosines = unit[rows] @ unit.T
        np.fill_diagonal(cosines[:, rows], -np.inf)
        # Equally close rows tie, whatever their place in the product.
        closest.append((cosines >= cosines.max(axis=1, keepdims=True) - 1e-4).argmax(axis=1))
    return np.concatenate(closest)
