"""Drift: do the curves differ between families of models, or between periods?

`item_drift` tests single items, and is behind `irtbench drift`. Its parts follow it: a 2PL for each group,
linked to one scale; Wald's test of the linked curves; and a score test of the residuals from one curve.

`fit_cells`, at the end, asks the same of whole subtasks. `drift_agreement` compares its fits.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import least_squares
from scipy.special import expit, logit

from irtbench.answers import group_membership, membership
from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.bank.curves import LIMIT
from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.em import Priors
from irtbench.calibration.linking import rescale
from irtbench.errors import InputError, IrtbenchWarning, counted, name_some, warn
from irtbench.invariance.groups import (
    benjamini_hochberg,
    effective_lineages,
    group_labels,
    lineages_or_own,
    quantile_strata,
    require_group,
    score_test,
    welch_freedom,
)
from irtbench.irt import beta
from irtbench.parallel import run_tasks, task_seeds
from irtbench.responses import Responses, natural_order, require_responses

# Drift of items

FEWEST_MODELS = 30  # in a group, and answering an item there
FEWEST_LINEAGES = 3
FEWEST_ITEMS = 20
ALIGNED = 0.7  # the least rank correlation between a group's own abilities and the pooled ones
ANCHOR_SHARE = 0.5
_PURIFICATIONS = 2
_QUANTILES = (np.arange(7) + 0.5) / 7  # of a group's abilities, at which its curves are linked
_BINS = np.linspace(-LIMIT, LIMIT, 49)  # of ability, in which two groups' overlap is measured
_MOST_STRATA = 20
_MODELS_PER_STRATUM = 10


@dataclass(frozen=True)
class Drift:
    """The result of `item_drift`.

    Attributes:
        items: by item, its most significant pair of groups: `difference`, `p` (multiplied by the number of
            pairs), `flagged`, `q`, `gap`, `reference` and `focal`. An item that was not tested has no `p`.
        pairs: the same for every pair, indexed by reference, focal and item. `q` adjusts for all its rows.
        groups: by group compared: `models`, `lineages`, `effective_lineages` and mean `ability`.
        anchors: the items on which the groups' scales were linked.
        curves: by group and item, `a` and `b` on the common scale.
        abilities: by model, its `group` and its `theta` on that scale.
    """

    items: pd.DataFrame
    pairs: pd.DataFrame
    groups: pd.DataFrame
    anchors: pd.Index
    curves: pd.DataFrame
    abilities: pd.DataFrame


def item_drift(
    responses: Responses,
    groups: pd.Series,
    *,
    lineages: pd.Series | None = None,
    reference: str | None = None,
    alpha: float = 0.05,
    min_gap: float = 0.05,
) -> Drift:
    """Test every item for a curve that differs between groups of models, such as families or periods.

    Each group gets its own 2PL, linked to the pooled scale. Over the abilities that two groups share,
    difference = mean(P_focal - P_reference) and gap = mean|P_focal - P_reference|. This takes Xu's (2026)
    question from subtasks to single items.

    `p` is the larger of two. Wald's test of the linked curves is not misled by drift in other items, but
    rejects too often in small groups, on short tests and under guessing. A score test among models of equal
    pooled ability has the opposite merits.

    Args:
        groups: each model's group, indexed by model. Groups of under 30 models are left out, with a warning.
        lineages: each model's lineage, the unit of the test. Without them, models count as independent.
        reference: compare each group with this one. By default every pair is compared, and the reference is
            the one whose name sorts first.
        alpha: the false discovery rate.
        min_gap: the smallest gap that is flagged, in the probability of a right answer.
    """
    require_responses(responses)
    if not 0 < alpha < 1 or not 0 <= min_gap < 1:
        raise InputError(f"alpha and the smallest gap must lie between 0 and 1, not {alpha} and {min_gap}.")
    labels = group_labels(responses, groups)
    if reference is not None:
        reference = require_group(reference, labels)
    units = lineages_or_own(lineages, labels.index)
    labels, tested = _testable(responses, labels, units)
    names = labels.unique()[natural_order(labels.unique())].tolist()
    if reference is None:
        compared = list(combinations(names, 2))
    elif reference in names:
        compared = [(reference, name) for name in names if name != reference]
    else:
        raise InputError(
            f"The reference group {reference!r} is too small. Choose among {name_some(names, 10)}."
        )

    pooled, theta = _fit_2pl(tested)
    fits, anchors = link_groups(tested, labels, units, pooled)
    if misaligned := [name for name in names if not fits[name].theta.corr(theta, "spearman") >= ALIGNED]:
        warn(
            f"The models of {name_some(misaligned)} differ in something other than the common ability, so "
            "their own curves cannot be linked to it. Do not trust their flags: use `irtbench dif`."
        )
    residuals = tested.to_frame() - pooled.probability(theta)
    by_pair = {}
    for first, second in compared:
        wald = compare_curves(fits[first], fits[second])
        if wald["gap"].isna().any():
            warn(f"{first!r} and {second!r} have no abilities in common, and were not compared.")
        pair = labels[labels.isin([first, second])]
        matched = residual_test(residuals, theta, pair == second, units)
        by_pair[first, second] = wald.assign(p=np.maximum(wald["p"], matched))
    tests = pd.concat(by_pair, names=["reference", "focal", "item"])

    strongest = _strongest_pair(tests, min_gap).reindex(responses.items)
    return Drift(
        items=_flag(strongest, alpha, min_gap).join(strongest[["reference", "focal"]]),
        pairs=_flag(tests, alpha, min_gap),
        groups=pd.DataFrame([fits[name].summary() for name in names], pd.Index(names, name="group")),
        anchors=anchors,
        curves=pd.concat({name: fits[name].items for name in names}, names=["group", "item"]),
        abilities=labels.to_frame("group").assign(theta=pd.concat(fit.theta for fit in fits.values())),
    )


def _testable(responses: Responses, labels: pd.Series, lineages: pd.Series) -> tuple[pd.Series, Responses]:
    """The groups that are large enough, and their answers to the items that enough of each answered."""
    answered = responses.select(models=labels.index).to_frame().notna()
    sizes = lineages.groupby(labels).agg(["size", "nunique"])
    large = (sizes["size"] >= FEWEST_MODELS) & (sizes["nunique"] >= FEWEST_LINEAGES)
    needs = f"{FEWEST_MODELS} models and {FEWEST_LINEAGES} lineages"
    if large.sum() < 2:
        raise InputError(
            f"Drift needs two groups of at least {needs}, but these have fewer: "
            f"{name_some(sizes.index[~large])}. Merge groups, or use `irtbench dif`."
        )
    if not large.all():
        warn(f"Left out, as a group needs {needs}: {name_some(sizes.index[~large])}.", 4)
    labels = labels[labels.map(large)]

    enough = answered.groupby(labels).sum().min() >= FEWEST_MODELS
    if enough.sum() < FEWEST_ITEMS:
        raise InputError(
            f"Drift needs {FEWEST_ITEMS} items that {FEWEST_MODELS} models of every group answered, "
            f"but there are {enough.sum()}. Merge groups, or use `irtbench dif`."
        )
    if not enough.all():
        warn(
            f"{counted((~enough).sum(), 'item was', 'items were')} not tested, having under {FEWEST_MODELS} "
            f"answers in some group: {name_some(enough.index[~enough])}.",
            4,
        )
    answering = answered.loc[labels.index, enough].any(axis=1)
    if not answering.all():
        warn(f"Left out, having no answer to a tested item: {name_some(labels.index[~answering])}.", 4)
    return labels[answering], responses.select(models=labels.index[answering], items=enough.index[enough])


def _strongest_pair(tests: pd.DataFrame, min_gap: float) -> pd.DataFrame:
    """Each item's smallest p, among its pairs with a large gap if it has any, with Bonferroni's factor."""
    tested = tests.dropna(subset="p").reset_index()
    ranked = tested.assign(small=tested["gap"] < min_gap).sort_values(["small", "p"], kind="stable")
    strongest = ranked.drop_duplicates("item").set_index("item")
    return strongest.assign(p=(strongest["p"] * tested["item"].value_counts()).clip(upper=1))


def _flag(tests: pd.DataFrame, alpha: float, min_gap: float) -> pd.DataFrame:
    """Adds `q`, and `flagged` for a significant test with a large gap."""
    q = benjamini_hochberg(tests["p"].to_numpy(dtype=float))
    flagged = (q < alpha) & (tests["gap"] >= min_gap)
    return tests[["difference", "p"]].assign(flagged=flagged, q=q, gap=tests["gap"])


@dataclass(frozen=True)
class GroupFit:
    """One group's 2PL on the common scale.

    Attributes:
        items: `a` and `b`.
        influence: (lineages, items, 2), each lineage's part in each item's intercept and slope.
    """

    items: pd.DataFrame
    theta: pd.Series
    lineage_sizes: pd.Series
    influence: np.ndarray

    def summary(self) -> dict[str, float]:
        """Its row of `Drift.groups`."""
        return {
            "models": len(self.theta),
            "lineages": len(self.lineage_sizes),
            "effective_lineages": effective_lineages(self.lineage_sizes),
            "ability": self.theta.mean(),
        }


def curve_heights(items: pd.DataFrame, theta: np.ndarray) -> np.ndarray:
    """Each 2PL item's probability at each ability. Shape (abilities, items)."""
    return curves.probability(theta[:, None], items["a"].to_numpy(), items["b"].to_numpy(), 0)


def link_groups(
    responses: Responses, groups: pd.Series, lineages: pd.Series, reference: Bank
) -> tuple[dict[str, GroupFit], pd.Index]:
    """Each group's fit on the scale of `reference`, a bank of the same items, and the link's anchors.

    Linking is Haebara's: the scale that brings a group's curves closest to the reference's. It starts on all
    items, then keeps as anchors the half whose curves differ least from the reference's in any group.
    `groups` names the models to use. The caller sees to it that each group can be fitted on every item.
    """
    parts = {name: responses.select(models=members.index) for name, members in groups.groupby(groups)}
    own = {
        name: _fit_2pl(part, start=reference, tolerance=0.02, max_iterations=200)
        for name, part in parts.items()
    }
    if not all(bank.fit["converged"] for bank, _ in own.values()):
        warn("A group's fit did not converge, so its curves are rough. Merge the smallest groups.", 4)

    anchors = reference.items.index
    for _ in range(_PURIFICATIONS):
        misfit = np.max([_haebara(*fit, reference, anchors)[2] for fit in own.values()], axis=0)
        anchors = reference.items.index[misfit <= np.quantile(misfit, ANCHOR_SHARE)]
    fits = {}
    for name, (bank, theta) in own.items():
        slope, shift, _ = _haebara(bank, theta, reference, anchors)
        linked = rescale(bank.items[["a", "b"]], slope, shift)
        fits[name] = _with_errors(parts[name], linked, slope * theta + shift, lineages[theta.index])
    return fits, anchors


def _fit_2pl(responses: Responses, **options: Any) -> tuple[Bank, pd.Series]:
    """The bank and its abilities. It does not warn of a small group, which the tests allow for."""
    with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):
        bank = calibrate(responses, "2pl", filter_items=False, **options)
    assert bank.abilities is not None
    return bank, bank.abilities["theta"]


def _haebara(
    bank: Bank, theta: pd.Series, reference: Bank, anchors: pd.Index
) -> tuple[float, float, np.ndarray]:
    """The scale's slope and shift, and each item's remaining misfit relative to its variance."""
    points = np.quantile(theta, _QUANTILES)
    own = bank.probability(points)
    used = bank.items.index.isin(anchors)
    a, b, _ = (parameter[used] for parameter in reference.parameters)

    def residuals(link: np.ndarray) -> np.ndarray:
        moved = link[0] * points[:, None] + link[1]
        return (curves.probability(moved, a, b, 0) - own[:, used]).ravel()

    slope, shift = least_squares(residuals, [1.0, 0.0], method="lm").x
    target = reference.probability(slope * points + shift)
    # Without the division, the anchors would be the items that nobody solves.
    misfit = ((own - target) ** 2).mean(axis=0) / (target * (1 - target)).mean(axis=0)
    return slope, shift, misfit


def _with_errors(
    responses: Responses, items: pd.DataFrame, theta: pd.Series, lineages: pd.Series
) -> GroupFit:
    """A one-step jackknife over lineages. Each ability rests on many items, so it is taken as known."""
    codes, names = pd.factorize(lineages, sort=True)
    by_lineage = membership(codes, len(names))
    ability = theta.to_numpy()[:, None]
    answered = responses.values >= 0
    p = curve_heights(items, theta.to_numpy())
    residual = np.where(answered, responses.values - p, 0)
    variance = answered * p * (1 - p)

    # Gradients and information in the intercept d and the slope a, by lineage and item.
    by_d = by_lineage @ residual
    by_a = by_lineage @ (ability * residual)
    information = np.stack([by_lineage @ (ability**power * variance) for power in range(3)])
    prior = np.array([Priors().intercept[1] ** -2, 0, Priors().slope[1] ** -2])
    total = information.sum(axis=1) + prior[:, None]

    # Newton's step, with the information of the other lineages: each 2 x 2 system is solved in closed form.
    dd, ad, aa = total[:, None] - information
    influence = np.stack([aa * by_d - ad * by_a, dd * by_a - ad * by_d], axis=2)
    influence /= (dd * aa - ad**2)[..., None]
    return GroupFit(items, theta, pd.Series(np.bincount(codes), names), influence)


def compare_curves(first: GroupFit, second: GroupFit) -> pd.DataFrame:
    """By item: how two groups' curves differ over the abilities that both cover.

    `gap` is the mean distance between the curves, and `difference` the second's mean less the first's.
    `p` is Wald's test of their heights at two of those abilities, in Hotelling's form.
    Groups with no abilities in common cannot be compared, and every figure is missing.
    """
    shared = np.minimum(*(np.histogram(fit.theta, _BINS, density=True)[0] for fit in (first, second)))
    if np.count_nonzero(shared) < 2:
        return pd.DataFrame(np.nan, first.items.index, ["difference", "gap", "p"])
    nodes = ((_BINS[1:] + _BINS[:-1]) / 2)[shared > 0]
    weights = shared[shared > 0] / shared.sum()
    distance = curve_heights(second.items, nodes) - curve_heights(first.items, nodes)
    centre = weights @ nodes
    points = centre + np.sqrt(weights @ (nodes - centre) ** 2) * np.array([-1, 1])

    n_items = len(first.items)
    lineages = first.lineage_sizes.index.union(second.lineage_sizes.index)
    contrast = np.zeros((n_items, 2))
    moves = np.zeros((n_items, 2, len(lineages)))
    for sign, fit in ((1, first), (-1, second)):
        height = curve_heights(fit.items, points).T
        jacobian = (height * (1 - height))[..., None] * np.column_stack([np.ones(2), points])
        contrast += sign * height
        # A lineage that spans two periods moves both of their curves.
        own = lineages.get_indexer(fit.lineage_sizes.index)
        moves[..., own] += sign * jacobian @ fit.influence.transpose(1, 2, 0)

    freedom = welch_freedom(first.lineage_sizes, second.lineage_sizes)
    covariance = moves @ moves.mT + 1e-10 * np.eye(2)
    wald = np.vecdot(contrast, np.linalg.solve(covariance, contrast[..., None])[..., 0])
    columns = {
        "difference": weights @ distance,
        "gap": weights @ np.abs(distance),
        "p": stats.f.sf(wald * (freedom - 1) / (2 * freedom), 2, freedom - 1),
    }
    return pd.DataFrame(columns, index=first.items.index)


def residual_test(
    residuals: pd.DataFrame, theta: pd.Series, is_focal: pd.Series, lineages: pd.Series
) -> np.ndarray:
    """Each item's p-value for equal residuals in two groups, in level and in trend with ability.

    It is the score test of `mantel_haenszel.lineage_test`, with a second score weighted by ability, on the
    models of `is_focal`. `residuals` are answers less a common curve, whose misfit the strata absorb.
    An item whose answers never vary gets 1.
    """
    models = is_focal.index
    values, ability = residuals.loc[models].to_numpy(), theta[models].to_numpy()
    strata = quantile_strata(ability, min(_MOST_STRATA, len(models) // _MODELS_PER_STRATUM))
    by_stratum = membership(strata, strata.max() + 1)
    by_lineage = group_membership(models, lineages)
    answered = 1.0 - np.isnan(values)

    def centred(table: np.ndarray) -> np.ndarray:
        means = (by_stratum @ (table * answered)) / np.maximum(by_stratum @ answered, 1)
        return (table - means[strata]) * answered

    level = centred(is_focal.to_numpy()[:, None]) * centred(np.nan_to_num(values))
    scores = np.stack([by_lineage @ level, by_lineage @ (level * ability[:, None])], axis=2)
    p = score_test(scores.sum(axis=0), scores, (by_lineage @ answered > 0).sum(axis=0))
    return np.nan_to_num(p, nan=1.0)


# Drift of subtasks

GROUPINGS = ("cohort", "architecture")
MIN_MODELS = 5
METHODS = ("study", "linked")
REPLICATES = ("observed", "bootstrap", "null", "lineage null")


@dataclass(frozen=True)
class CellFits:
    """Slopes and difficulties, each (draws, cells, subtasks). `converged` is (draws, cells)."""

    a: np.ndarray
    b: np.ndarray
    converged: np.ndarray
    cells: pd.MultiIndex
    subtasks: pd.Index

    def table(self, parameter: str) -> pd.DataFrame:
        """The first draw's `a` or `b`, one row per cell."""
        return pd.DataFrame(getattr(self, parameter)[0], index=self.cells, columns=self.subtasks)


def fit_cells(
    scores: pd.DataFrame,
    models: pd.DataFrame,
    pooled: beta.BetaFit,
    *,
    method: str = "linked",
    replicates: str = "observed",
    n_draws: int = 100,
    by: tuple[str, ...] = GROUPINGS,
    null_from: beta.BetaFit | None = None,
    seed: int = 0,
) -> CellFits:
    """Fit a Beta-2PL in each cell, such as a cohort and an architecture. Cells under 5 models are left out.

    Args:
        scores: accuracy, models by subtasks, without gaps.
        models: the columns in `by`, `lineage`, and optionally `weight`.
        pooled: `fit_beta_marginal` of the same models. It gives the common scale, floors and precisions.
        method: "study" is Xu's joint fit at precision 10, on the cell's own scale. "linked" is a marginal
            fit, moved to the pooled scale.
        replicates: "bootstrap" gives each lineage a random Exp(1) weight, so that no cell ever empties.
            "null" draws scores from the pooled subtasks at each model's ability.
            "lineage null" keeps the pooled fit's residuals, and flips their sign lineage by lineage.
        null_from: another fit of the same scores to build the nulls from, such as one with chance floors.
    """
    if method not in METHODS or replicates not in REPLICATES:
        raise InputError(
            f"`method` is one of {name_some(METHODS)}, and `replicates` of {name_some(REPLICATES)}."
        )
    scores = scores[pooled.subtasks.index].sort_index()
    models = models.reindex(index=scores.index, columns=[*by, "lineage", "weight"]).fillna({"weight": 1.0})
    if (gaps := scores.isna().any(axis=1) | models.isna().any(axis=1)).any():
        raise InputError(f"A score, group or lineage is missing for {name_some(scores.index[gaps])}.")
    models["lineage"], lineages = pd.factorize(models["lineage"], sort=True)
    cells = {key: rows for key, rows in models.groupby(list(by), observed=True) if len(rows) >= MIN_MODELS}
    if not cells:
        raise InputError(f"No cell has the {MIN_MODELS} models that a fit needs.")
    # A lineage's weight, or its sign, is the same in all the cells of a draw.
    rng = np.random.default_rng(seed)
    shape = (1 if replicates == "observed" else n_draws, len(lineages))
    by_lineage = rng.exponential(size=shape) if replicates == "bootstrap" else rng.choice([-1.0, 1.0], shape)

    phi, floor = pooled.subtasks[["precision", "c"]].to_numpy().T
    if method == "study":
        phi, floor = np.full_like(phi, beta.JOINT_PRECISION), np.zeros_like(floor)
    terms_at = beta.tabulated_terms(phi, floor)
    fit = partial(_fit_cell, scores, pooled, null_from or pooled, terms_at, method, replicates, by_lineage)
    tasks = zip(cells.values(), task_seeds(seed, len(cells)), strict=True)
    by_cell = run_tasks(fit, tasks, label=None if replicates == "observed" else f"{method} {replicates}")
    a, d, converged = (np.stack(parts, axis=1) for parts in zip(*by_cell, strict=True))
    return CellFits(a, -d / a, converged, pd.MultiIndex.from_tuples(cells, names=by), scores.columns)


def _fit_cell(
    scores: pd.DataFrame,
    pooled: beta.BetaFit,
    null: beta.BetaFit,
    terms_at: beta.TermsAt,
    method: str,
    replicates: str,
    by_lineage: np.ndarray,
    cell: tuple[pd.DataFrame, int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A cell's slopes, intercepts and convergence, with a row for each row of `by_lineage`."""
    models, seed = cell
    rng = np.random.default_rng(seed)
    clip = beta.JOINT_CLIP if method == "study" else beta.MARGINAL_CLIP
    x = np.ascontiguousarray(scores.loc[models.index]).clip(clip, 1 - clip)
    theta, weight = pooled.theta[models.index].to_numpy(), models["weight"].to_numpy()
    slope, difficulty = pooled.subtasks[["a", "b"]].to_numpy().T
    intercept = -slope * difficulty
    mean = expected_scores(null.subtasks, null.theta[models.index].to_numpy())
    phi = null.subtasks["precision"].to_numpy()

    def replicate(factors: np.ndarray) -> beta.Scores:
        drawn, weights = x, weight
        if replicates == "bootstrap":
            # Rescaled, so that the priors weigh the same in every draw.
            weights = weight * factors * (weight.sum() / (factors @ weight))
        elif replicates == "null":
            drawn = rng.beta(mean * phi, (1 - mean) * phi)
        elif replicates == "lineage null":
            drawn = expit(logit(mean) + factors[:, None] * (logit(x) - logit(mean)))
        return beta.Scores.of(drawn.clip(clip, 1 - clip), weights)

    def fit(data: beta.Scores, a: np.ndarray, d: np.ndarray) -> beta.Curves:
        if method == "study":
            return beta.newton_joint(data, terms_at, a, d, tolerance=1e-3, most_steps=300)[0]
        return beta.em_marginal(data, terms_at, a, d, tolerance=1e-3, most_steps=300)

    # The fits start from the pooled curves on the cell's own scale, or a bootstrap from the cell's own fit.
    centre = np.average(theta, weights=weight)
    spread = max(np.sqrt(np.average((theta - centre) ** 2, weights=weight)), 0.1)
    a, d = slope / slope.mean() if method == "study" else slope * spread, intercept + slope * centre
    if replicates == "bootstrap":
        a, d, _ = fit(beta.Scores.of(x, weight), a, d)
    fits = [fit(replicate(factors), a, d) for factors in by_lineage[:, models["lineage"]]]
    a, d, converged = map(np.array, zip(*fits, strict=True))
    if method == "study":
        return a, d, converged

    # Mean-mean linking: the weighted mean of the logit lines becomes that of the pooled fit. The weights are
    # those that the ability estimate gives each subtask, so the cell keeps its abilities.
    share = slope * (weight @ terms_at(np.outer(theta, slope) + intercept).information)
    a = a * ((slope @ share) / (a @ share))[:, None]
    shift = (d - intercept) @ share / (slope @ share)
    return a, d - a * shift[:, None], converged


def expected_scores(subtasks: pd.DataFrame, theta: np.ndarray) -> np.ndarray:
    """Mean accuracy, (models, subtasks), on curves with `a, b, c`."""
    return curves.probability(theta[:, None], *subtasks[["a", "b", "c"]].to_numpy().T).clip(1e-9, 1 - 1e-9)


def simulate_scores(subtasks: pd.DataFrame, theta: pd.Series, *, seed: int = 0) -> pd.DataFrame:
    """Accuracies drawn from a Beta model whose `subtasks` have `a, b, c, precision`."""
    means = expected_scores(subtasks, theta.to_numpy())
    phi = subtasks["precision"].to_numpy()
    values = np.random.default_rng(seed).beta(means * phi, (1 - means) * phi)
    return pd.DataFrame(values, index=theta.index, columns=subtasks.index)
