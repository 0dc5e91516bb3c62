"""Groups of models: their labels, strata of equal score, and tests with the lineage as the unit."""

import numpy as np
import pandas as pd
from scipy import stats

from irtbench.errors import InputError, name_some
from irtbench.responses import Responses


def labels_for(labels: pd.Series, ids: pd.Index) -> pd.Series:
    """The labels of those `ids` that have one, in their order."""
    known = pd.Series(labels).dropna().rename(index=str)
    if known.index.has_duplicates:
        repeated = name_some(known.index[known.index.duplicated()].unique())
        raise InputError(f"Each {ids.name} must be listed once, but these repeat: {repeated}.")
    return known.loc[ids[known.index.get_indexer(ids) >= 0]].rename_axis(ids.name)


def required_labels(labels: pd.Series, models: pd.Index, kind: str) -> pd.Series:
    """Like `labels_for`, but a model without a label is an error."""
    found = labels_for(labels, models)
    if len(found) < len(models):
        absent = name_some(models.difference(found.index))
        raise InputError(f"Every model needs a {kind}, but these have none: {absent}.")
    return found


def group_labels(responses: Responses, groups: pd.Series) -> pd.Series:
    """The group, as text, of each model that has one. There must be at least two groups."""
    labels = labels_for(groups, responses.models).astype(str)
    if labels.empty:
        raise InputError(
            f"No model in the responses has a group. Their ids look like {name_some(responses.models, 2)}: "
            "use the same ids for the groups."
        )
    if labels.nunique() == 1:
        raise InputError(f"Two groups are needed, but every model with responses is in {labels.iloc[0]!r}.")
    return labels


def require_group(name: object, labels: pd.Series) -> str:
    """The name as text, if it is that of a group."""
    if str(name) not in set(labels):
        choices = name_some(largest_first(labels), 10)
        raise InputError(f"There is no group {str(name)!r}. Choose among {choices}.")
    return str(name)


def largest_first(labels: pd.Series) -> list[str]:
    """The groups by falling size. Equal ones go by name."""
    return labels.value_counts().sort_index().sort_values(ascending=False, kind="stable").index.tolist()


def lineages_or_own(lineages: pd.Series | None, models: pd.Index) -> pd.Series:
    """Each model's lineage. Without any, each model is its own."""
    return models.to_series() if lineages is None else required_labels(lineages, models, "lineage")


def quantile_strata(score: np.ndarray, n_strata: int) -> np.ndarray:
    """Strata of near-equal size, from 0 upwards. Equal scores stay together, and a missing score gets -1.

    With no more distinct scores than strata, each score is a stratum.
    """
    known = ~np.isnan(score)
    _, level, sizes = np.unique(score[known].round(10), return_inverse=True, return_counts=True)
    if len(sizes) > n_strata:
        twice_midrank = 2 * sizes.cumsum() - sizes
        level = np.unique(twice_midrank * n_strata // (2 * sizes.sum()), return_inverse=True)[1][level]
    strata = np.full(len(score), -1)
    strata[known] = level
    return strata


def effective_lineages(sizes: pd.Series | np.ndarray) -> float:
    """Kish's count, (sum n)^2 / sum n^2: how many equal lineages would weigh as much as these."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def welch_freedom(*sizes: pd.Series | np.ndarray) -> float:
    """Welch's degrees of freedom, from the sizes of each group's lineages and their effective number."""
    n = np.maximum([effective_lineages(group) for group in sizes], 2.5)
    return float((1 / n).sum() ** 2 / (1 / (n**2 * (n - 1))).sum())


def score_test(total: np.ndarray, scores: np.ndarray, n_lineages: np.ndarray) -> np.ndarray:
    """Hotelling's test that a `total` has mean 0, with its variance from `scores`, (lineages, items, k)."""
    k = scores.shape[2]
    products = np.einsum("gik,gil->ikl", scores, scores)
    squared = np.einsum("ik,ikl,il->i", total, np.linalg.pinv(products, hermitian=True), total)
    testable = (n_lineages > k + 1) & (products[:, 0, 0] > 1e-12)
    # The Beta form of the F distribution, which has no pole at T^2 = G.
    share = (squared / np.maximum(n_lineages, 1)).round(12)
    return stats.beta.sf(share, k / 2, np.where(testable, (n_lineages - k - 1) / 2, np.nan))


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """The q-value of each p-value. Missing ones stay missing, and do not count as tests."""
    q = np.full(len(p), np.nan)
    tested = ~np.isnan(p)
    q[tested] = stats.false_discovery_control(p[tested])
    return q
