"""Items that strong models miss more often than weak ones. `screening.reading_list` builds on this test."""

import numpy as np
import pandas as pd
from scipy import stats

from irtbench.answers import group_membership
from irtbench.parallel import row_blocks
from irtbench.responses import Responses

FALSE_DISCOVERY_RATE = 0.05


def suspect_items(responses: Responses, *, groups: pd.Series | None = None) -> pd.DataFrame:
    """Every item, most suspect first. It needs no bank, so no filter has removed anything yet.

    A model's strength is its mean excess over each item's accuracy, on the other items that it answered.
    With nothing missing, that is its rest score.

    Args:
        groups: each model's lineage. Standard errors then allow for relatives giving the same answers.

    Returns:
        By item: `n` answers and their `accuracy`; the accuracy of the `weak` and `strong` thirds of the
        models; the `correlation` of the answer with strength, which sets the order, and its `se`; `p`, for a
        negative correlation; and `suspect`, whether that holds at a false discovery rate of 5%.
        Items without a correlation, such as those that every model misses, come last.
    """
    standing = model_strength(responses).rank()
    standing = (standing - 0.5) / standing.count()
    correlation, se = _rest_correlations(responses, groups)
    p = stats.norm.cdf(correlation / se)
    columns = {
        "n": (responses.values >= 0).sum(axis=0),
        "accuracy": responses.item_accuracy(),
        "weak": responses.select(models=responses.models[standing < 1 / 3]).item_accuracy(),
        "strong": responses.select(models=responses.models[standing > 2 / 3]).item_accuracy(),
        "correlation": correlation,
        "se": se,
        "p": p,
        "suspect": stats.false_discovery_control(np.nan_to_num(p, nan=1)) <= FALSE_DISCOVERY_RATE,
    }
    table = pd.DataFrame(columns, responses.items)
    return table.sort_values("correlation", kind="stable", key=lambda column: column.round(12))


@np.errstate(invalid="ignore", divide="ignore")
def _rest_correlations(responses: Responses, groups: pd.Series | None) -> np.ndarray:
    """Each item's correlation with strength on the other items, and its standard error. Shape (2, items)."""
    by_lineage = group_membership(responses.models, groups)
    accuracy = responses.item_accuracy().to_numpy()
    excess, counts = (column[:, None] for column in _total_excess(responses))
    parts = []
    for block in row_blocks(len(accuracy), len(counts), fewest=16):
        scores = responses.values[:, block].astype(float)
        usable = (scores >= 0) & (counts > 1)
        rest = (excess - (scores - accuracy[block])) / (counts - 1)
        x, y, n = _standardised(scores, usable), _standardised(rest, usable), usable.sum(axis=0)
        correlation = (x * y).sum(axis=0) / n
        influence = by_lineage @ (x * y - correlation / 2 * (x * x + y * y))
        # The sandwich is far too small for an item with few right answers. The permutation SE is its floor.
        parts.append([correlation, np.maximum(np.linalg.norm(influence, axis=0) / n, 1 / np.sqrt(n - 1))])
    return np.hstack(parts)


def _standardised(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Mean 0 and SD 1 over a column's usable cells, and 0 elsewhere. A constant column is NaN."""
    n, values = usable.sum(axis=0), np.where(usable, values, 0)
    centred = (values - values.sum(axis=0) / n) * usable
    spread = np.sqrt((centred**2).sum(axis=0) / n)
    return centred / np.where(spread > 1e-9, spread, np.nan)


def model_strength(responses: Responses) -> pd.Series:
    """Each model's mean excess over the accuracy of the items that it answered. It needs no fit."""
    excess, counts = _total_excess(responses)
    # Rounded so that equal models tie, whatever the order of the sum.
    return (pd.Series(excess, responses.models, name="strength") / counts).round(12)


def _total_excess(responses: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Each model's summed excess over the accuracy of the items that it answered, and their number."""
    answered = responses.values >= 0
    right = responses.values.sum(axis=1, where=answered, dtype=float)
    expected = np.einsum("mi,i->m", answered, responses.item_accuracy().fillna(0))
    return right - expected, answered.sum(axis=1)
