"""What items still share once ability is accounted for: Yen's Q3, and the eigenvalues of its matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from irtbench.ability.person_fit import aligned_theta
from irtbench.ability.scoring import shared_items
from irtbench.answers import group_membership
from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.parallel import row_blocks
from irtbench.responses import Responses

THRESHOLD = 0.2
_MOST_ITEMS_FOR_EIGENVALUES = 15_000  # 900 MB of correlations
_FEWEST_SHARED = 4


@dataclass(frozen=True, eq=False)
class LocalDependence:
    """Adjusted Q3 is Q3 less its `mean`, which estimating ability pulls below zero on a short test.

    Attributes:
        n_pairs, n_above: the pairs with a Q3, and those whose adjusted Q3 exceeds `threshold`.
        pairs: the strongest pairs above it, strongest first: `item`, `other` and the adjusted `q3`.
        clusters: for each item in such a pair, the cluster that chains of them form. Number 1 is the largest.
    """

    mean: float
    threshold: float
    n_pairs: int
    n_above: int
    pairs: pd.DataFrame
    clusters: pd.Series

    @property
    def share(self) -> float:
        return self.n_above / self.n_pairs if self.n_pairs else float("nan")


def local_dependence(
    responses: Responses,
    bank: Bank,
    abilities: pd.DataFrame | None = None,
    *,
    threshold: float = THRESHOLD,
    most_pairs: int = 1000,
) -> LocalDependence:
    """The item pairs whose residuals, x - P(theta), correlate across models (Yen, 1984), and their clusters.

    `abilities` come from `estimate_abilities`, and are WLE by default. `most_pairs` limits only the listing.
    """
    responses, bank = shared_items(responses, bank)
    left = residuals(responses, bank, abilities)
    # The matrix of Q3 is never held whole: one pass finds its mean, and a second the pairs far above that.
    n_pairs, total = 0, 0.0
    for rows, q3 in correlation_blocks(left):
        is_pair = np.triu(np.isfinite(q3), rows.start + 1)
        n_pairs += int(is_pair.sum())
        total += float(q3.sum(where=is_pair, dtype=float))
    mean = total / n_pairs if n_pairs else np.nan
    parts = []
    for rows, q3 in correlation_blocks(left):
        above = np.triu(q3 > threshold + mean, rows.start + 1)
        parts.append(sparse.coo_array((q3[above], above.nonzero()), shape=q3.shape))
    links = sparse.vstack(parts, format="coo")

    adjusted = pd.Series(links.data, dtype=float).nlargest(most_pairs) - mean
    item, other = (responses.items[end[adjusted.index]] for end in links.coords)
    pairs = pd.DataFrame({"item": item, "other": other, "q3": adjusted.to_numpy()})

    component = pd.Series(connected_components(links, directed=False)[1], responses.items, name="cluster")
    sizes = component.groupby(component).size()
    number = sizes[sizes > 1].rank(ascending=False, method="first")
    clusters = component.map(number).dropna().astype(int).sort_values(kind="stable")
    return LocalDependence(mean, threshold, n_pairs, links.nnz, pairs, clusters)


def residuals(responses: Responses, bank: Bank, abilities: pd.DataFrame | None = None) -> np.ndarray:
    """x - P(theta) on the items that both have, with shape (models, items). Missing stays NaN."""
    responses, bank = shared_items(responses, bank)
    theta = aligned_theta(responses, bank, abilities)
    left = np.empty_like(responses.values)
    for rows in row_blocks(*responses.shape):
        left[rows] = responses.values[rows] - bank.probability(theta[rows])
    return left


def correlation_blocks(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """The columns' correlation matrix, some rows at a time. Each pair is over the rows that have both."""
    present = ~np.isnan(values)
    x = np.nan_to_num(values)
    x -= (x.sum(axis=0, dtype=float) / np.maximum(present.sum(axis=0), 1)).astype(x.dtype)
    blocks = row_blocks(x.shape[1], x.shape[1], cells=2**22)
    if present.all() and len(x) >= _FEWEST_SHARED:
        with np.errstate(invalid="ignore"):
            x /= np.linalg.norm(x, axis=0)
        return ((rows, x.T[rows] @ x) for rows in blocks)
    x *= present
    has, squares = present.astype(x.dtype), x * x

    @np.errstate(invalid="ignore", divide="ignore")
    def correlations(rows: slice) -> np.ndarray:
        n = has.T[rows] @ has
        sum_x, square_x = x.T[rows] @ has, squares.T[rows] @ has
        sum_y, square_y = has.T[rows] @ x, has.T[rows] @ squares
        spread_x, spread_y = square_x - sum_x**2 / n, square_y - sum_y**2 / n
        correlation = (x.T[rows] @ x - sum_x * sum_y / n) / np.sqrt(spread_x) / np.sqrt(spread_y)
        defined = (n >= _FEWEST_SHARED) & (spread_x > 1e-5 * square_x) & (spread_y > 1e-5 * square_y)
        return np.where(defined, correlation, np.nan)

    return ((rows, correlations(rows)) for rows in blocks)


def residual_eigenvalues(
    responses: Responses, bank: Bank, abilities: pd.DataFrame | None = None, *, count: int = 5
) -> np.ndarray:
    """The largest eigenvalues of the Q3 matrix, largest first. All of them would sum to the item count."""
    left = residuals(responses, bank, abilities)
    if left.shape[1] > _MOST_ITEMS_FOR_EIGENVALUES:
        raise InputError(
            "The eigenvalues need every pair of items in memory, so they take at most "
            f"{_MOST_ITEMS_FOR_EIGENVALUES:,} items, not {left.shape[1]:,}. Select a random sample of them."
        )
    q3 = np.empty((left.shape[1], left.shape[1]), left.dtype)
    for rows, block in correlation_blocks(left):
        q3[rows] = np.nan_to_num(block)
    if len(q3) <= 10 * count:
        return np.linalg.eigvalsh(q3)[::-1][:count].astype(float)
    start = np.random.default_rng(0).normal(size=len(q3)).astype(q3.dtype)
    largest = eigsh(q3, k=count, which="LA", v0=start, tol=1e-4, return_eigenvectors=False)
    return np.sort(largest)[::-1].astype(float)


def design_effect(
    responses: Responses, bank: Bank, groups: pd.Series, abilities: pd.DataFrame | None = None
) -> float:
    """The factor by which relatives that answer alike inflate the variance of an item's mean residual.

    The number of models over this factor is the number of unrelated ones that would fix difficulties as well.
    `groups` gives each model's lineage. With only a few large groups the factor is too low.
    """
    left = np.nan_to_num(residuals(responses, bank, abilities), copy=False)
    together = group_membership(responses.models, groups) @ left
    return float(np.square(together).sum() / np.square(left).sum(dtype=float))
