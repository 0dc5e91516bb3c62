"""The Mantel-Haenszel test of differential item functioning (DIF).

Do equally able models of two groups find an item equally hard? `mantel_haenszel` is the whole test. Its parts
follow: `Tables`, which has the statistic; the ETS classes; the purification of the matching score; and the
errors that take lineages as the unit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import stats

from irtbench.answers import Answers, membership
from irtbench.errors import InputError, counted, name_some, warn
from irtbench.invariance.groups import (
    benjamini_hochberg,
    group_labels,
    largest_first,
    quantile_strata,
    require_group,
    required_labels,
    score_test,
    welch_freedom,
)
from irtbench.parallel import row_blocks
from irtbench.responses import Responses, require_responses

_FEWEST_PER_STRATUM = 4
DELTA_PER_LOGIT = 2.35
# The ETS bounds on |delta|.
MODERATE = 1.0
LARGE = 1.5
ANCHOR_SHARE = 0.2
MOST_PASSES = 10

Purification = Literal["iterate", "least", "none"]


@dataclass(frozen=True)
class Dif:
    """The result of `mantel_haenszel`.

    Attributes:
        items: one row per item.

            - `odds_ratio`; `delta` = -2.35 ln(odds ratio), negative when the focal group is disfavoured;
              and `se`, the Robins-Breslow-Greenland standard error of `delta`;
            - `chi2`, its `p`, and `q`, which is `p` after Benjamini-Hochberg;
            - `category`: A, B or C by the ETS rule; `favours`: the group that a flagged item favours;
            - `descriptive_category`: Liu's (2026) rule, which pads empty cells and does not test
              |delta| against 1;
            - `strata`: how many were usable; `anchor`: whether the item was in the matching score;
            - `reason`: why there is no estimate, and then no category either;
            - given lineages: `robust_se`, `robust_p`, `robust_q` and `robust_category`;
            - `unsettled`: purification did not settle, and this item's flag depends on the pass.
        strata: the stratum of each model compared, from 0, or -1 if it had no score.
        passes: how many times the models were matched.
    """

    items: pd.DataFrame
    reference: str
    focal: str
    strata: pd.Series
    passes: int

    @property
    def one_sided(self) -> pd.Index:
        """The significant items whose odds ratio is 0 or infinite, and which so have no delta or category."""
        return self.items.index[self.items["favours"].notna() & self.items["category"].isna()]


def mantel_haenszel(
    responses: Responses,
    groups: pd.Series,
    *,
    reference: str | None = None,
    focal: str | None = None,
    lineages: pd.Series | None = None,
    score: pd.Series | None = None,
    purify: Purification = "iterate",
    n_strata: int = 20,
    min_per_group: int = 1,
    alpha: float = 0.05,
) -> Dif:
    """Test every item for a difference between two groups of models, matched on a score.

    In each stratum of N models, A and B are the reference group's right and wrong answers, and C and D the
    focal group's. The odds ratio is sum(A D / N) / sum(B C / N), and delta = -2.35 ln(odds ratio): Mantel and
    Haenszel's method with the ETS classes, as Liu (2026) applies it to language models. A mean score counts
    as that share of a right answer, and the variance is then estimated from the scores.

    Args:
        groups: each model's group, indexed by model. Models in neither group are not used.
        reference, focal: the groups to compare. The reference defaults to the largest.
        lineages: each model's cluster of relatives, such as the fine-tunes of one base. Adds robust tests.
        score: an outside score to match on. By default models are matched on these items.
        purify: how the anchor, the items of the matching score, is chosen. `iterate` leaves out the
            flagged items until the anchor repeats, in at most ten passes; `least` keeps the fifth with the
            smallest |delta|; `none` keeps all. An outside score is not purified.
        n_strata: the most quantile strata of the score. A small sample gets one per four models.
        min_per_group: a stratum counts for an item when this many models of each group answered it.
        alpha: the false discovery rate, and the level of the test of |delta| against 1.
    """
    require_responses(responses)
    if purify not in get_args(Purification):
        raise InputError(f"purify must be 'iterate', 'least' or 'none', not {purify!r}.")
    if n_strata < 1 or min_per_group < 1:
        raise InputError("n_strata and min_per_group must be at least 1.")
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}.")
    labels = group_labels(responses, groups)
    reference, focal = _two_groups(labels, reference, focal)
    labels = labels[labels.isin([reference, focal])]
    responses = responses.select(models=labels.index)
    answers = Answers.of(responses.values, responses.values.dtype.type)
    is_focal = (labels == focal).to_numpy()
    n_strata = min(n_strata, max(2, len(labels) // _FEWEST_PER_STRATUM))

    def tabulate(matching: np.ndarray) -> tuple[np.ndarray, Tables]:
        strata = quantile_strata(matching, n_strata)
        tables = Tables.of(answers, strata, is_focal, min_per_group)
        if not responses.is_binary:
            squares = Tables.of(Answers(answers.right**2, answers.answered), strata, is_focal, min_per_group)
            tables = tables.with_dispersion(squares)
        return strata, tables

    def test(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, tables = tabulate(_anchor_score(answers, kept))
        size = np.abs(DELTA_PER_LOGIT * tables.log_odds_ratio()).round(10)
        return size, (size >= MODERATE) & (benjamini_hochberg(stats.chi2.sf(tables.chi_square(), 1)) < alpha)

    anchor = choose_anchor(test, len(responses.items), purify if score is None else "none")
    if anchor.unsettled.any():
        flags = counted(anchor.unsettled.sum(), "item's flag depends", "items' flags depend")
        warn(
            f"Purification did not settle in {anchor.passes} passes. {flags} on the pass: "
            f"{name_some(responses.items[anchor.unsettled], 10)}. Such a flag is borderline: see `unsettled`."
        )
    if score is None:
        strata, tables = tabulate(_anchor_score(answers, anchor.kept))
    else:
        strata, tables = tabulate(required_labels(score, labels.index, "score").to_numpy(float))
    items = _classify(tables, reference, focal, alpha).set_axis(responses.items)
    items.insert(items.columns.get_loc("reason"), "anchor", anchor.kept & (score is None))

    if lineages is not None:
        codes = pd.factorize(required_labels(lineages, labels.index, "lineage"), sort=True)[0]
        sizes = [np.unique_counts(codes[side]).counts for side in (~is_focal, is_focal)]
        if min(map(len, sizes)) < 2:
            raise InputError("Robust standard errors need at least two lineages in each group.")
        se, p = lineage_test(tables, answers, strata, is_focal, codes)
        delta, q = items["delta"].to_numpy(), benjamini_hochberg(p)
        se = np.where(np.isnan(delta), np.nan, DELTA_PER_LOGIT * se)
        category = _ets_classes(delta, q < alpha, stats.t.isf(alpha, welch_freedom(*sizes)) * se)
        items = items.assign(robust_se=se, robust_p=p, robust_q=q, robust_category=category)
    items["unsettled"] = anchor.unsettled
    return Dif(items, reference, focal, pd.Series(strata, labels.index, name="stratum"), anchor.passes)


def _two_groups(labels: pd.Series, reference: str | None, focal: str | None) -> tuple[str, str]:
    """The reference and the focal group, with a default for one that is not named."""
    names = largest_first(labels)
    reference, focal = (None if name is None else require_group(name, labels) for name in (reference, focal))
    if reference is None:
        reference = next(name for name in names if name != focal)
    if focal is None:
        if len(names) > 2:
            raise InputError(f"There are {len(names)} groups, {name_some(names, 10)}: name the focal one.")
        focal = next(name for name in names if name != reference)
    if reference == focal:
        raise InputError(f"The reference and focal groups must differ, but both are {focal!r}.")
    return reference, focal


def _anchor_score(answers: Answers, anchor: np.ndarray) -> np.ndarray:
    """Accuracy on the anchor. With missing answers, less all models' mean accuracy on the items answered."""
    weights = anchor.astype(np.float32)
    right = (answers.right @ weights).astype(float)
    if answers.answered is None:
        return right / anchor.sum()
    easiness = answers.right.sum(axis=0, dtype=float) / np.maximum(answers.answered.sum(axis=0), 1)
    expected = np.einsum("mi,i->m", answers.answered, easiness * anchor)
    with np.errstate(invalid="ignore"):
        return (right - expected) / (answers.answered @ weights)


class Tables(NamedTuple):
    """Counts of shape (strata, items): the reference group's right `a` and wrong `b`, the focal `c`, `d`.

    A stratum with too few models of either group has zero counts. A mean score counts as that share of a
    right answer, and only mean scores have a `dispersion`: by item, their variance over that of 0 or 1.
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    dispersion: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        answers: Answers,
        strata: np.ndarray,
        is_focal: np.ndarray,
        min_per_group: int,
        weights: np.ndarray | None = None,
    ) -> Tables:
        """`weights` say how many times each model counts, as in a bootstrap resample."""
        a, b, c, d = counts = _counts(answers, strata, is_focal, weights)
        # Sums of mean scores are whole numbers only up to rounding.
        return cls(*counts * (np.minimum(a + b, c + d).round() >= min_per_group))

    @property
    def usable(self) -> np.ndarray:
        return self.a + self.b > 0

    @property
    def n(self) -> np.ndarray:
        """Models in each table, and 1 for an empty one, so that it can divide."""
        return np.maximum(self.a + self.b + self.c + self.d, 1)

    def cross_products(self) -> tuple[np.ndarray, np.ndarray]:
        """R = AD/N and S = BC/N of each table. The common odds ratio is sum(R) / sum(S)."""
        n = self.n
        return self.a * self.d / n, self.b * self.c / n

    def log_odds_ratio(self) -> np.ndarray:
        """Infinite when one sum of cross products is zero, and NaN when both are."""
        r, s = self.cross_products()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(r.sum(axis=0)) - np.log(s.sum(axis=0))

    def standard_error(self) -> np.ndarray:
        """Of the log odds ratio, by Robins, Breslow and Greenland."""
        r, s = self.cross_products()
        p = (self.a + self.d) / self.n
        q = (self.b + self.c) / self.n
        sum_r, sum_s = r.sum(axis=0), s.sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = ((r / sum_r + s / sum_s) * (p / sum_r + q / sum_s)).sum(axis=0) / 2
        return np.sqrt(variance if self.dispersion is None else variance * self.dispersion)

    def variance(self) -> np.ndarray:
        """The hypergeometric variance of sum(A) without DIF, for answers of 0 or 1."""
        a, b, c, d, n = self.a, self.b, self.c, self.d, self.n
        return ((a + b) * (c + d) * (a + c) * (b + d) / (n**2 * np.maximum(n - 1, 1))).sum(axis=0)

    def chi_square(self) -> np.ndarray:
        """(|sum(A - E[A])| - 1/2)^2 / variance. As in R, a deviation under 1/2 is not corrected.

        Mean scores need no correction for continuity.
        """
        deviation = np.abs((self.a - (self.a + self.b) * (self.a + self.c) / self.n).sum(axis=0))
        variance = self.variance()
        if self.dispersion is None:
            deviation = np.where(deviation < 0.5, deviation, deviation - 0.5)
        else:
            variance = variance * self.dispersion
        return deviation**2 / np.where(variance > 0, variance, np.nan)

    def with_dispersion(self, squares: Tables) -> Tables:
        """With the `dispersion` of sum(A) estimated from the scores. `squares` tabulates their squares.

        Each group's squared residuals are summed by themselves, so the groups may differ in their trials.
        """
        n = self.n
        mean = (self.a + self.c) / n
        focal_share = (self.c + self.d) / n
        reference = squares.a - 2 * mean * self.a + (self.a + self.b) * mean**2
        focal = squares.c - 2 * mean * self.c + (self.c + self.d) * mean**2
        by_stratum = (focal_share**2 * reference + (1 - focal_share) ** 2 * focal) * n / np.maximum(n - 1, 1)
        observed = by_stratum.sum(axis=0)
        observed[observed <= 1e-9] = np.nan
        return self._replace(dispersion=observed / np.maximum(self.variance(), 1e-12))

    def padded(self) -> Tables:
        """With 1/2 added to every cell of each usable table that has an empty cell."""
        half = 0.5 * (self.usable & (self.a * self.b * self.c * self.d == 0))
        return Tables(self.a + half, self.b + half, self.c + half, self.d + half)


def _counts(
    answers: Answers, sets: np.ndarray, is_focal: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """A, B, C and D in each numbered set of models, such as a stratum. Shape (4, sets, items)."""
    sides = (np.where(side, sets, -1) for side in (~is_focal, is_focal))
    return np.concatenate([answers.count(membership(codes, sets.max() + 1, weights)) for codes in sides])


def _ets_classes(delta: np.ndarray, significant: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    """B if significant and moderate. C if also large, and more than moderate by its `margin` of error."""
    size = np.abs(delta)
    flagged = significant & (size >= MODERATE)
    large = flagged & (size >= LARGE) & (size - MODERATE > margin)
    return _first_true({"C": large, "B": flagged, "A": ~np.isnan(size)})


def _first_true(cases: dict[str, np.ndarray]) -> np.ndarray:
    """For each item, the first label whose condition holds, or None."""
    return np.select(list(cases.values()), list(cases), np.array(None))


def _classify(tables: Tables, reference: str, focal: str, alpha: float) -> pd.DataFrame:
    """The columns of `Dif.items` that the tables decide."""
    log_odds = tables.log_odds_ratio()
    estimated = np.isfinite(log_odds)

    def in_deltas(logits: np.ndarray) -> np.ndarray:
        return np.where(estimated, DELTA_PER_LOGIT * logits + 0.0, np.nan)  # adding 0 turns -0 into 0

    delta = in_deltas(-log_odds)
    padded = in_deltas(-tables.padded().log_odds_ratio())
    se = in_deltas(tables.standard_error())
    chi2 = tables.chi_square()
    p = stats.chi2.sf(chi2, 1)
    q = benjamini_hochberg(p)
    flagged = (q < alpha) & (np.abs(DELTA_PER_LOGIT * log_odds) >= MODERATE)
    reasons = {
        "no stratum has enough models of both groups": tables.usable.sum(axis=0) == 0,
        "every matched model is right": (tables.b + tables.d).sum(axis=0) == 0,
        "every matched model is wrong": (tables.a + tables.c).sum(axis=0) == 0,
        "answers do not vary within any stratum": np.isnan(log_odds),
        "infinite odds ratio: the focal group never does better": log_odds == np.inf,
        "zero odds ratio: the reference group never does better": log_odds == -np.inf,
    }
    return pd.DataFrame(
        {
            "odds_ratio": np.where(estimated, np.exp(log_odds), np.nan),
            "delta": delta,
            "se": se,
            "chi2": chi2,
            "p": p,
            "q": q,
            "category": _ets_classes(delta, q < alpha, stats.norm.isf(alpha) * se),
            "descriptive_category": _ets_classes(padded, q < alpha, margin=0),
            "favours": _first_true({reference: flagged & (log_odds > 0), focal: flagged & (log_odds < 0)}),
            "strata": tables.usable.sum(axis=0),
            "reason": _first_true(reasons),
        }
    )


class Anchor(NamedTuple):
    """By item: whether it is `kept`, and `unsettled`: flagged in some of the last passes but not in all."""

    kept: np.ndarray
    unsettled: np.ndarray
    passes: int


def choose_anchor(
    test: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], n_items: int, rule: Purification
) -> Anchor:
    """Purify the anchor. `test` gives each item's |delta| and flag when models are matched on an anchor.

    Each pass keeps the items that the one before did not flag. That can end in a cycle, or at the limit.
    """
    kept = np.ones(n_items, dtype=bool)
    nothing = ~kept
    if rule == "none":
        return Anchor(kept, nothing, 1)
    tried = [kept]
    while True:
        size, flagged = test(tried[-1])
        estimated = np.isfinite(size)
        if not estimated.any():
            return Anchor(tried[-1], nothing, len(tried))
        fewest = math.ceil(ANCHOR_SHARE * estimated.sum())
        least = np.isin(np.arange(n_items), np.argsort(size, kind="stable")[:fewest])
        if rule == "least":
            return Anchor(least, nothing, 2)

        repeated = [k for k, anchor in enumerate(tried) if (anchor == ~flagged).all()]
        if repeated or len(tried) == MOST_PASSES:
            last_passes = np.array([*tried[repeated[0] if repeated else -1 :], ~flagged])
            unsettled = last_passes.max(axis=0) != last_passes.min(axis=0)
            return Anchor(tried[-1], unsettled, len(tried))
        if (estimated & ~flagged).sum() < fewest:
            warn(
                "Over four fifths of the items show DIF, so the groups share little of one scale. "
                "They are matched on the fifth with the least.",
                stacklevel=4,
            )
            return Anchor(least, nothing, len(tried) + 1)
        tried.append(~flagged)


def lineage_test(
    tables: Tables, answers: Answers, strata: np.ndarray, is_focal: np.ndarray, lineages: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By item, the error of the log odds ratio and a p-value, with lineages, numbered from 0, as the unit.

    The error is a jackknife with the strata fixed: SE^2 = (G - 1) / G * sum over the G lineages of
    (estimate without it - estimate)^2. It is infinite when the estimate rests on one lineage.

    The test does not use that error, whose tails are too light when a few lineages are large. Lineage g has
    the score u_g = sum over its models of (is focal - focal share) * (answer - mean answer), with shares and
    means taken in the model's stratum. v_g is the same with each term scaled by
    sqrt((1 - 1 / G) / (1 - h)), where h is the lineage's share of the stratum.
    With T^2 = (sum u)^2 / sum v^2, t^2 = T^2 (G - 2) / (G - T^2) is referred to Student's t on G - 2 degrees
    of freedom. For two equal groups of equal lineages in one stratum this is the two-sample t test.
    """
    # Each lineage is counted only in the strata that it has models in: by (lineage, stratum) cell.
    n_strata = len(tables.a)
    matched = strata >= 0
    cell = np.full(len(strata), -1)
    cells, cell[matched] = np.unique((lineages * n_strata + strata)[matched], return_inverse=True)
    present, lineage_of_cell = np.unique(cells // n_strata, return_inverse=True)
    by_lineage = membership(lineage_of_cell, len(present))
    stratum = cells % n_strata
    counts, usable = np.array(tables[:4]), tables.usable
    sum_r, sum_s = (product.sum(axis=0) for product in tables.cross_products())

    squares, p = np.empty((2, len(sum_r)))
    for block in row_blocks(len(p), len(cells), fewest=128):
        a, b, c, d = own = _counts(answers.columns(block), cell, is_focal) * usable[stratum, block]
        whole, others = Tables(*counts[:, stratum, block]), Tables(*counts[:, stratum, block] - own)

        # The jackknife: what the log odds ratio loses with each lineage.
        lost_r, lost_s = np.subtract(whole.cross_products(), others.cross_products())
        with np.errstate(divide="ignore", invalid="ignore"):
            kept_r = 1 - by_lineage @ lost_r / sum_r[block]
            kept_s = 1 - by_lineage @ lost_s / sum_s[block]
            change = np.where(np.minimum(kept_r, kept_s) > 1e-12, np.log(kept_r / kept_s), np.inf)
        squares[block] = (change**2).sum(axis=0)

        # The score test: u, and v, which is `unshrunk`.
        n, size = whole.n, own.sum(axis=0)
        focal_share, mean = (whole.c + whole.d) / n, (whole.a + whole.c) / n
        scores = (1 - focal_share) * (c - (c + d) * mean) - focal_share * (a - (a + b) * mean)
        n_answering = (by_lineage @ size > 0).sum(axis=0)
        # A large lineage pulls its stratum's mean towards itself, which hides part of its residual.
        unshrunk = by_lineage @ (scores * np.sqrt(n / np.maximum(n - size, 1)))
        unshrunk *= np.sqrt(1 - 1 / np.maximum(n_answering, 1))
        p[block] = score_test(scores.sum(axis=0)[:, None], unshrunk[..., None], n_answering)
    return np.sqrt(squares * max(len(present) - 1, 1) / len(present)), p
