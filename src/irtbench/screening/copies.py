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
    scores, residuals = responses.values.astype(np.float32), residuals.astype(np.float32)
    dispersion = None
    if not responses.is_binary:
        # The size of a typical disagreement, where that of a right and a wrong answer is 1.
        fitted = scores - residuals
        dispersion = float(np.clip(np.nansum(residuals**2) / np.nansum(fitted * (1 - fitted)), 1e-6, 1))
    return (
        _copied_rows(scores, residuals, responses.models, dispersion),
        _copied_rows(scores.T.copy(), residuals.T.copy(), responses.items, dispersion),
    )


def _copied_rows(
    scores: np.ndarray, residuals: np.ndarray, labels: pd.Index, dispersion: float | None
) -> Copies:
    """Compare each row with its closest. `dispersion` is None for scores of 0 and 1."""
    unit = dispersion or 1.0

    def compare(rows: np.ndarray, others: np.ndarray) -> pd.DataFrame:
        pairs = (np.array([rows[block], others[block]]) for block in row_blocks(len(rows), scores.shape[1]))
        parts = [_disagreements(scores[pair], residuals[pair], binary=dispersion is None) for pair in pairs]
        common, differ, expected = np.concatenate(parts, axis=1, dtype=float)
        # Curves fitted to few answers understate the noise, so no agreement counts as rarer than a coin's.
        chance = (expected / unit / common.clip(min=1)).clip(0, 0.5)
        # Unequal chances only thin the binomial's tail, so `p` errs high.
        p = bdtr(np.minimum(np.ceil(differ / unit), common), common.astype(int), chance)
        differ = differ.astype(int) if dispersion is None else differ
        return pd.DataFrame({"common": common.astype(int), "differ": differ, "expected": expected, "p": p})

    own, twins = np.arange(len(labels)), _closest(residuals)
    table = compare(own, twins).set_axis(labels)
    table.insert(0, "twin", labels[twins])
    level = FALSE_ALARM_RATE / (len(labels) * (len(labels) - 1) / 2)
    # For mean scores, the share applies to the size of the differences, whose squares are summed.
    share = MOST_DISAGREEMENT if dispersion is None else MOST_DISAGREEMENT**2
    alike = (table["differ"] <= share * table["expected"]) & (table["p"] < level)
    sample = np.random.default_rng(0).permutation(own)[:_SAMPLE]
    reach = float((compare(sample, sample)["p"] < level).mean())
    return Copies(table[alike].sort_values("differ", kind="stable"), reach)


def _disagreements(scores: np.ndarray, residuals: np.ndarray, *, binary: bool) -> np.ndarray:
    """By pair of rows: the cells in common, their sum of squared differences, and that sum if independent.

    `scores` and `residuals` have shape (2, pairs, cells).
    """
    both = (scores >= 0).all(axis=0)
    (x, y), (left_x, left_y) = np.where(both, scores, 0), np.where(both, residuals, 0)
    p, q = x - left_x, y - left_y
    differ = np.vecdot(x - y, x - y)
    expected = (p + q).sum(axis=1) - 2 * np.vecdot(p, q)
    # Two models with no right answer must agree, whatever the curves' floors predict.
    alike = np.minimum(np.vecdot(x, y), np.vecdot(both - x, both - y))
    expected = np.minimum(expected, differ + 2 * alike)
    if not binary:
        # Mean scores vary less than single answers do, so their own residuals set the expectation.
        observed = np.vecdot(p - q, p - q) + np.vecdot(left_x, left_x) + np.vecdot(left_y, left_y)
        expected = np.minimum(expected, observed)
    return np.array([both.sum(axis=1), differ, expected])


def _closest(residuals: np.ndarray) -> np.ndarray:
    """For each row, the other row at the smallest angle. Gaps are 0, so a small overlap counts little."""
    mostly_answered = np.isnan(residuals).mean() < 0.5
    residuals = np.nan_to_num(residuals)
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
