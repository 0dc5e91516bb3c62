"""The paired statistics of thousands of models at once, which `compare`, its gate and the ranks all read.

`Comparison` hands out the pairs in blocks, and `Pairs` has a block's differences, errors, p values and
limits, by the formulas of `intervals.py`. Every sum over a pair's shared items is a matrix product, since a
power of the gap a - b expands into powers of a and of b. So no array of pairs by items is ever made.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.comparison import intervals
from irtbench.errors import InputError, name_some
from irtbench.responses import Responses, row_counts

_ROUNDING = 1e-12  # smaller differences are ties: in floating point 0.2 + 0.4 - 0.6 is not zero
_PAIRS_AT_ONCE = 2**17


def changed_questions(responses: Responses) -> np.ndarray:
    """Models by items: whether the reader found that the model was asked another question under this id."""
    changed = np.zeros(responses.shape, dtype=bool)
    for model, items in responses.protocol.get("changed_questions", {}).items():
        if model in responses.models:
            changed[responses.models.get_loc(model)] = responses.items.isin(items)
    return changed


def short_tests(responses: Responses) -> pd.Index:
    """The models whose items a short test drew, with unequal chances, so that a plain mean is biased.

    One that went on to answer all the items of an ordinary run is not among them.
    """
    sampled = responses.models.isin(responses.protocol.get("sampled", ()))
    whole = ~np.isnan(responses.values).any(axis=1) & ~sampled.all()
    return responses.models[sampled & ~whole]


class Comparison:
    """The scores, weights and clusters of one `Responses`. A score on a changed question is left out.

    Args:
        cluster: take the domains as the clusters. Otherwise they are those that the log declares, if any.

    Attributes:
        strata: the positions of each set of items that keeps its weight when a pair lacks some of them.
        clusters: the positions of each cluster's items. Empty if the items are independent.
    """

    def __init__(self, responses: Responses, *, cluster: bool = False) -> None:
        self._values = responses.values
        if (changed := changed_questions(responses)).any():
            self._values = np.where(changed, np.nan, self._values)
        self._unknown = None
        if responses.failed is not None:
            scored = ~np.isnan(self._values) * (1 if responses.trials is None else responses.trials)
            with np.errstate(invalid="ignore"):
                self._unknown = responses.failed / (scored + responses.failed)

        self.n_models, n_items = responses.shape
        self.weights = None if responses.weights is None else responses.weights.to_numpy()
        self.strata = [np.arange(n_items)]
        if self.weights is not None and responses.domains is not None and np.isnan(self._values).any():
            self.strata = _positions(responses.domains)  # as in `Responses.accuracy`
        elif self.weights is not None and np.allclose(self.weights, self.weights.mean(), atol=0):
            self.weights = None
        self.clusters = _clusters(responses, by_domain=cluster)

    def blocks(self, baseline: int | None = None) -> Iterator["Pairs"]:
        """Between them, they hold each pair with a before b, or each model with the baseline's row as b."""
        size = max(1, _PAIRS_AT_ONCE * 8 // max(8, len(self.clusters), len(self.strata)))
        side = size if baseline is not None else int(size**0.5)
        sides = [self._scores(start, start + side) for start in range(0, self.n_models, side)]
        for number, a in enumerate(sides):
            for b in sides[number:] if baseline is None else [self._scores(baseline, baseline + 1)]:
                yield Pairs(self, a, b)

    def _scores(self, start: int, end: int) -> "Scores":
        unknown = None if self._unknown is None else self._unknown[start:end]
        return Scores(np.arange(self.n_models)[start:end], self._values[start:end], unknown)


def _clusters(responses: Responses, *, by_domain: bool) -> list[np.ndarray]:
    if by_domain and responses.domains is not None:
        if responses.domains.isna().any():
            missing = name_some(responses.items[responses.domains.isna()])
            raise InputError(f"Clustering needs each item's domain, but these items have none: {missing}.")
        if responses.domains.nunique() > 1:
            return _positions(responses.domains)
    if responses.clusters is not None:
        declared = _positions(responses.clusters, apart=True)
        if 1 < len(declared) < len(responses.items):
            return declared
    if by_domain:
        needs = "each item's domain" if responses.domains is None else "two or more domains"
        raise InputError(f"Clustering needs {needs}, which these responses do not have.")
    return []


def _positions(labels: pd.Series, *, apart: bool = False) -> list[np.ndarray]:
    """The positions of each label. Those without one go together, or each `apart`."""
    codes = pd.Series(pd.factorize(labels)[0])
    if apart:
        codes = codes.where(codes >= 0, -1 - codes.index)
    return list(codes.groupby(codes).indices.values())


class Scores:
    """The `values` of the models in some `rows`, and the share of each cell's trials that is `unknown`."""

    def __init__(self, rows: np.ndarray, values: np.ndarray, unknown: np.ndarray | None = None) -> None:
        self.rows, self.values, self.unknown = rows, values, unknown
        self.binary = row_counts((values > 0) & (values < 1)) == 0
        self._powers: dict[int, np.ndarray] = {}

    def power(self, exponent: int) -> np.ndarray:
        """With 0 for a missing score, so that the power 0 marks the answered items."""
        exponent = min(exponent, 1) if self.binary.all() else exponent
        if exponent not in self._powers:
            answered = ~np.isnan(self.values)
            powers = np.where(answered, self.values, 0) ** exponent * answered
            # If every model answered every item, one row of marks stands for all.
            self._powers[exponent] = powers[:1].copy() if exponent == 0 and answered.all() else powers
        return self._powers[exponent]

    @cached_property
    def extremes(self) -> tuple["Scores", "Scores"]:
        """The scores if every failed trial had scored 0, and 1."""
        assert self.unknown is not None
        least = np.nan_to_num(self.values) * (1 - self.unknown)
        return Scores(self.rows, least), Scores(self.rows, np.minimum(least + self.unknown, 1))


class Pairs:
    """Each of some models a with each of some models b. Attributes have the shape (a's, b's).

    They are NaN for a pair that shares no item, so read them under `np.errstate(all="ignore")`.

    Attributes:
        binary: whether the pair has unweighted scores of 0 and 1.
    """

    def __init__(self, comparison: Comparison, a: Scores, b: Scores) -> None:
        self.a, self.b = a, b
        self.shape = len(a.rows), len(b.rows)
        self.binary = a.binary[:, None] & b.binary & (comparison.weights is None)
        self._comparison = comparison
        self._weights = np.ones(a.values.shape[1]) if comparison.weights is None else comparison.weights
        self._sums: dict[tuple[int, int, int], np.ndarray] = {}

    def extremes(self) -> tuple["Pairs", "Pairs"]:
        """The pairs if the failed trials had all gone against a, and all for a. With none, `self` twice."""
        if self.a.unknown is None:
            return self, self
        (a_least, a_most), (b_least, b_most) = self.a.extremes, self.b.extremes
        return Pairs(self._comparison, a_least, b_most), Pairs(self._comparison, a_most, b_least)

    # Sums over the items that a pair shares. The weights w sum to 1 over those items.

    def _sum(self, j: int, k: int, power: int = 0) -> np.ndarray:
        """The sum of w^power a^j b^k."""
        if power and self._comparison.weights is None:
            return self._sum(j, k) / self.n_items**power
        if (j, k, power) not in self._sums:
            total = self._weighted(j, k, power) if power else self.a.power(j) @ self.b.power(k).T
            self._sums[j, k, power] = np.broadcast_to(total.astype(float), self.shape)
        return self._sums[j, k, power]

    def _weighted(self, j: int, k: int, power: int, within: np.ndarray | None = None) -> np.ndarray:
        """The same, stratum by stratum, and `within` some items only."""
        total = np.zeros(self.shape)
        for stratum, scale in zip(self._comparison.strata, self._scales, strict=True):
            if len(items := stratum if within is None else np.intersect1d(stratum, within)):
                total += scale**power * self._product(j, k, power, items)
        return total

    def _product(self, j: int, k: int, power: int, items: np.ndarray) -> np.ndarray:
        weighted = self.a.power(j)[:, items] * self._weights[items] ** power
        return np.broadcast_to(weighted @ self.b.power(k)[:, items].T, self.shape)

    @cached_property
    def _scales(self) -> np.ndarray:
        """For each stratum, the factor that turns its items' weights into a pair's w."""
        shared = np.array([self._product(0, 0, 1, items) for items in self._comparison.strata])
        due = np.array([self._weights[items].sum() for items in self._comparison.strata])[:, None, None]
        due = due * (shared > 0)
        return np.where(shared > 0, due / due.sum(axis=0) / shared, 0)

    def _gaps(self, degree: int, power: int = 0) -> np.ndarray:
        """The sum of w^power (a - b)^degree."""
        terms = (comb(degree, k) * (-1) ** k * self._sum(degree - k, k, power) for k in range(degree + 1))
        return sum(terms, np.zeros(self.shape))

    def _moment(self, degree: int) -> np.ndarray:
        """The sum of (w (a - b - difference))^degree."""
        terms = (
            comb(degree, k) * (-self.difference) ** k * self._gaps(degree - k, degree)
            for k in range(degree + 1)
        )
        return sum(terms, np.zeros(self.shape))

    # What the sums give

    @cached_property
    def n_items(self) -> np.ndarray:
        return self._sum(0, 0).astype(int)

    @cached_property
    def accuracies(self) -> tuple[np.ndarray, np.ndarray]:
        shared = np.where(self._sum(0, 0, 1) > 0, 1, np.nan)
        return (shared * self._sum(1, 0, 1)).clip(0, 1), (shared * self._sum(0, 1, 1)).clip(0, 1)

    @cached_property
    def difference(self) -> np.ndarray:
        is_weighted = self._comparison.weights is not None
        difference = np.subtract(*self.accuracies) if is_weighted else self._gaps(1) / self.n_items
        return np.where(np.abs(difference) < _ROUNDING, 0, difference)

    @cached_property
    def flips(self) -> tuple[np.ndarray, np.ndarray]:
        """The items on which a scored higher, and those on which b did."""
        if self.a.binary.all() and self.b.binary.all():
            both = self._sum(1, 1)
            return (self._sum(1, 0) - both).astype(int), (self._sum(0, 1) - both).astype(int)
        a = self.a.values
        counts = np.array([(row_counts(a > b), row_counts(a < b)) for b in self.b.values])
        return counts[:, 0].T, counts[:, 1].T

    @cached_property
    def _over_items(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard error and its degrees of freedom, which are n - 1 for equal weights."""
        concentration = self._sum(0, 0, 2)
        se = np.sqrt(self._moment(2).clip(min=0) / (1 - concentration))
        return np.where(self.n_items > 1, se, np.nan), 1 / concentration - 1

    @cached_property
    def _cluster_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's share of the weight, and of the gaps about their mean: (clusters, a's, b's)."""
        shares, a, b = (
            np.array([self._weighted(j, k, 1, items) for items in self._comparison.clusters])
            for j, k in ((0, 0), (1, 0), (0, 1))
        )
        return shares, a - b - shares * self.difference

    @cached_property
    def _over_clusters(self) -> tuple[np.ndarray, np.ndarray]:
        """The jackknife error, leaving out one cluster at a time. NaN if the pair shares only one.

        Its degrees of freedom are Satterthwaite's: the clusters less one if they are equal in weight, and
        fewer if one dominates.
        """
        shares, residuals = self._cluster_sums
        count = (shares > 0).sum(axis=0)
        se = np.sqrt((count - 1) / count * ((residuals / (1 - shares)) ** 2).sum(axis=0))
        odds = shares / (1 - shares)
        squares = (odds**2).sum(axis=0)
        df = odds.sum(axis=0) ** 2 / (squares + squares**2 - (odds**4).sum(axis=0))
        return np.where(count > 1, se, np.nan), df

    @cached_property
    def error(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard error, and its degrees of freedom. Clusters can only raise it: a few agree by luck."""
        se, df = self._over_items
        if not self._comparison.clusters:
            return se, np.where(self.binary, np.inf, df)
        return np.maximum(se, self._over_clusters[0]), self._over_clusters[1]

    @cached_property
    def p(self) -> np.ndarray:
        """McNemar's exact test for unweighted 0/1 scores, and otherwise the t test."""
        p = _once_each(intervals.mcnemar_p, np.array(self.flips))
        if not self.binary.all():
            t_test = intervals.t_test_p(self.difference, *self._over_items)
            p = np.where(self.binary, p, np.maximum(t_test, _smallest_p(np.add(*self.flips))))
        if self._comparison.clusters:
            p = np.maximum(p, intervals.t_test_p(self.difference, *self._over_clusters))
        return p

    def rejects(self, alpha: float) -> np.ndarray:
        """Whether `p` is at most `alpha`. For thousands of graded runs, this is over ten times as quick."""
        if self.binary.any() or self._comparison.clusters:
            return self.p <= alpha
        se, df = self._over_items
        rejected = np.abs(self.difference) > intervals.t_quantile(df.round(6), 1 - alpha) * se
        # No gap exceeds 1, so these bound the items that differ, and mostly spare counting them.
        squares = self._gaps(2)
        fewest = np.fmax(squares, self._gaps(1) ** 2 / squares)
        a, b = np.nonzero(rejected & (_smallest_p(fewest) > alpha))
        for row in np.unique(a):
            gaps = self.a.values[row] - self.b.values[b[a == row]]
            rejected[row, b[a == row]] = _smallest_p(row_counts(np.abs(gaps) > 0)) <= alpha
        return rejected

    def limits(self, level: float, *, collapse: bool = False) -> np.ndarray:
        """The lower and the upper limit: `difference_interval`, widened to a t interval over any clusters.

        Args:
            collapse: also allow for clusters that collapse, but too rarely to be among these.
        """
        low, high = self._limits_over_items(level)
        if self._comparison.clusters:
            se, df = self._over_clusters
            margin = np.nan_to_num(intervals.t_quantile(df, level) * se, nan=2)
            low, high = np.minimum(low, self.difference - margin), np.maximum(high, self.difference + margin)
        if self._comparison.clusters and collapse:
            shares, residuals = self._cluster_sums
            concentration = (shares**2).sum(axis=0)
            moments = (residuals**2).sum(axis=0), (residuals**3).sum(axis=0)
            wide = intervals.graded_interval(self.difference, *moments, concentration, concentration, level)
            low, high = np.minimum(low, wide[0]), np.maximum(high, wide[1])
        return np.clip([low, high], -1, 1)

    def _limits_over_items(self, level: float) -> np.ndarray:
        """As `difference_interval` chooses: Tango's for gaps of -1, 0 and 1 that weigh the same."""
        limits = np.full((2, *self.shape), np.nan)
        whole = self.binary
        if not whole.all():
            heaviest = 1 / self.n_items
            if self._comparison.weights is not None:
                largest = [self._weights[items].max() for items in self._comparison.strata]
                heaviest = (self._scales * np.array(largest)[:, None, None]).max(axis=0)
            moments = self._moment(2).clip(min=0), self._moment(3), self._sum(0, 0, 2)
            limits[:] = intervals.graded_interval(self.difference, *moments, heaviest, level)
            equal_weights = np.isclose(heaviest * self.n_items, 1)
            whole = equal_weights & np.isclose(self._gaps(2), sum(self.flips), 0, 1e-9)
        counts = np.array([*self.flips, self.n_items])[:, whole]
        limits[:, whole] = _once_each(partial(intervals.tango_interval, level=level), counts)
        return limits


def _smallest_p(n_differing: np.ndarray) -> np.ndarray:
    """The chance that all of so many differences share a sign by luck, which no fair p can be below."""
    return np.minimum(2.0 ** (1 - n_differing), 1.0)


def _once_each(function: Callable[..., ArrayLike], counts: np.ndarray) -> np.ndarray:
    """`function(*counts)`. Among millions of pairs the same counts recur, and each is solved once."""
    shape = [one.max(initial=0) + 1 for one in counts]
    distinct, positions = np.unique(np.ravel_multi_index(tuple(counts), shape), return_inverse=True)
    return np.asarray(function(*np.unravel_index(distinct, shape)))[..., positions]
