"""What removing items does to scores and ranks."""

import numpy as np
import pandas as pd

from irtbench.rank_statistics import kendall_tau
from irtbench.responses import Responses
from irtbench.threads import in_threads, row_blocks


def accuracy_without(responses: Responses, removed: pd.Index) -> pd.Series:
    """Each model's mean score on the other items."""
    return _accuracy_on(responses, ~responses.items.isin(removed)[:, None])[0].rename("accuracy")


def accuracy_without_random(responses: Responses, n_removed: int, *, n_draws: int, seed: int) -> pd.DataFrame:
    """The control for any removal: accuracy without as many random items, one column for each draw."""
    positions = np.tile(np.arange(len(responses.items)), (n_draws, 1))
    shuffled = np.random.default_rng(seed).permuted(positions, axis=1)
    return _accuracy_on(responses, n_removed <= shuffled.T)


def _accuracy_on(responses: Responses, kept: np.ndarray) -> pd.DataFrame:
    """Accuracy by model on each subset that a column of `kept`, with shape (items, subsets), marks."""
    weights = kept.astype(responses.values.dtype)

    def sums(rows: slice) -> np.ndarray:
        scores = responses.values[rows]
        return np.array([np.fmax(scores, 0) @ weights, (scores >= 0).astype(scores.dtype) @ weights])

    totals, counts = np.hstack(in_threads(sums, row_blocks(*responses.shape, fewest=32)))
    return pd.DataFrame(totals, responses.models, dtype=float) / np.where(counts > 0, counts, np.nan)


def rank_agreement(before: pd.Series, after: pd.Series) -> float:
    """Kendall's tau-b, over the models that have both scores. NaN if either has one value only."""
    # Rounded so that equal scores tie, whatever the order of their sums.
    both = np.column_stack([before, after.reindex(before.index)]).round(9)
    both = both[~np.isnan(both).any(axis=1)]
    return kendall_tau(*both.T)
