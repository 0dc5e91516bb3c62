"""Liu's (2026) protocol: find regimes, test items for DIF between them, and check on held-out models.

Two holdouts keep the steps apart. Regimes come from discovery models and grouping items alone; DIF from
discovery models and the other items; consequences from evaluation models and those other items.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irtbench.answers import Answers
from irtbench.errors import InputError
from irtbench.invariance.groups import lineages_or_own, quantile_strata, required_labels
from irtbench.invariance.mantel_haenszel import Dif, Tables, mantel_haenszel
from irtbench.invariance.regimes import SRRC, domain_profile, item_domains
from irtbench.resampling import (
    Z,
    bootstrap_weights,
    percentile_interval,
    sample_and_resamples,
    weighted_means,
)
from irtbench.responses import Responses

MIN_PER_GROUP = 10
N_STRATA = 20
HELD_OUT_SHARE = 0.3
DIFFICULTY_BINS = 5
_MOST_DRAWS = 200  # enough for a standard deviation, and each draw recounts every table


@dataclass(frozen=True)
class Regimes:
    """A fitted `estimator`, the `profile` and domain `sizes` it reads, and by model `regime, held_out`."""

    estimator: SRRC
    profile: pd.DataFrame
    sizes: pd.Series
    models: pd.DataFrame

    @property
    def sides(self) -> pd.Series:
        """The side of the DIF test that each model is on: the largest regime in discovery, or the others.

        Regimes that share a side are named together, as "1+3".
        """
        largest = np.bincount(self.estimator.labels_).argmax()
        others = "+".join(str(k) for k in range(1, self.estimator.n_regimes_ + 1) if k != largest)
        return (self.models["regime"] == largest).map({True: str(largest), False: others})

    @property
    def compared(self) -> tuple[str, str]:
        """The reference and the focal side, the higher-scoring in discovery first."""
        score = pd.Series(self.estimator.overall_score(self.profile), self.profile.index)
        means = score[~self.models["held_out"]].groupby(self.sides).mean()
        reference, focal = means.sort_values(ascending=False, kind="stable").index
        return reference, focal


@dataclass(frozen=True)
class Findings:
    """DIF between two groups of discovery models, and its consequences on evaluation models.

    Attributes:
        discovery, evaluation: the two groups' answers to the items tested.
        groups, lineages: by model.
        dif: the tests on discovery models.
        min_per_group: how many models of each group a stratum needed for them.
        gaps: `pool_gaps` on evaluation models, for the `dif_pools`.
        replication: the same items tested on evaluation models, matched on the discovery anchor.
        correlation: of `delta` between the two, with 95% limits from resampling evaluation lineages.
    """

    discovery: Responses
    evaluation: Responses
    groups: pd.Series
    lineages: pd.Series
    dif: Dif
    min_per_group: int
    gaps: pd.DataFrame
    replication: Dif
    correlation: tuple[float, float, float]


def run_protocol(
    responses: Responses,
    *,
    lineages: pd.Series | None = None,
    families: pd.Series | None = None,
    n_draws: int = 1000,
    seed: int = 0,
) -> tuple[Regimes, Findings]:
    """The whole protocol on a response matrix with domains.

    With more than two regimes, the largest is compared with all the others together.

    Args:
        lineages: by model. A lineage stays on one side of the split, and is the unit of the robust errors
            and of the bootstrap. Without them, models count as independent.
        families: by model. Each family is split 70/30, as nearly as its lineages allow.
        n_draws: bootstrap resamples and random pools. With 0 there are no intervals.
    """
    regimes, test = discover(responses, lineages=lineages, families=families, seed=seed)
    contrast = regimes.sides, regimes.compared, regimes.models["held_out"]
    return regimes, examine_groups(test, *contrast, lineages=lineages, n_draws=n_draws, seed=seed)


def discover(
    responses: Responses, *, lineages: pd.Series | None, families: pd.Series | None, seed: int
) -> tuple[Regimes, Responses]:
    """Make both splits and find the regimes. Also returns the answers to the items kept for the DIF test."""
    held_out = split_models(responses.models, lineages=lineages, families=families, seed=seed)
    tested = split_items(item_domains(responses), seed=seed)
    profile, sizes = domain_profile(responses.select(items=responses.items[~tested]))
    return find_regimes(profile, sizes, held_out, seed=seed), responses.select(items=responses.items[tested])


def find_regimes(profile: pd.DataFrame, sizes: pd.Series, held_out: pd.Series, *, seed: int) -> Regimes:
    """Fit on the discovery models and assign all. `sizes` are the domains' item counts."""
    held_out = held_out.loc[profile.index]
    estimator = SRRC(weights=sizes, random_state=seed).fit(profile[~held_out])
    models = pd.DataFrame({"regime": estimator.predict(profile), "held_out": held_out})
    return Regimes(estimator, profile, sizes, models)


def examine_groups(
    responses: Responses,
    groups: pd.Series,
    compared: tuple[str, str],
    held_out: pd.Series,
    *,
    lineages: pd.Series | None = None,
    score: pd.Series | None = None,
    n_draws: int = 1000,
    seed: int = 0,
) -> Findings:
    """DIF between the `compared` reference and focal groups, with the study's settings.

    The study uses a stratum only if it has ten models of each group. That takes 200 of each, so a smaller
    sample uses every stratum that has both groups, as Mantel and Haenszel's method allows.
    """
    reference, focal = compared
    groups = groups.dropna().astype(str)
    groups = groups[groups.isin(compared) & groups.index.isin(responses.models)]
    side = held_out.loc[groups.index]
    if groups.groupby(side).nunique().tolist() != [2, 2]:
        raise InputError(f"{reference!r} and {focal!r} must each have discovery and evaluation models.")
    discovery, evaluation = (responses.select(models=groups.index[side == held]) for held in (False, True))
    answers_per_item = discovery.to_frame().notna().groupby(groups).sum().median(axis=1).min()
    min_per_group = MIN_PER_GROUP if answers_per_item >= MIN_PER_GROUP * N_STRATA else 1
    dif = mantel_haenszel(
        discovery,
        groups,
        reference=reference,
        lineages=lineages,
        score=score,
        purify="least",
        n_strata=N_STRATA,
        min_per_group=min_per_group,
    )
    if dif.items["delta"].isna().all():
        raise InputError(
            f"No item has an estimate between {reference!r} and {focal!r}. The usual reason: "
            f"{dif.items['reason'].mode()[0]}. Add models, or compare groups whose scores overlap."
        )
    units = lineages_or_own(lineages, groups.index)
    gaps = pool_gaps(
        evaluation,
        groups == focal,
        dif_pools(dif),
        cells=matching_cells(discovery),
        lineages=units,
        n_draws=n_draws,
        seed=seed,
    )
    anchor = dif.items.index[dif.items["anchor"]]
    if score is None:
        # A model that answered none of the anchor is matched on the items it did answer.
        score = evaluation.select(items=anchor).accuracy().fillna(evaluation.accuracy()).fillna(0)
    # Every stratum with both groups counts here: few in this smaller sample have ten models of each.
    replication = mantel_haenszel(evaluation, groups, reference=reference, score=score)
    correlation = effect_correlation(dif, replication, evaluation, groups, units, n_draws=n_draws, seed=seed)
    return Findings(discovery, evaluation, groups, units, dif, min_per_group, gaps, replication, correlation)


def split_models(
    models: pd.Index, *, lineages: pd.Series | None, families: pd.Series | None, seed: int
) -> pd.Series:
    """Whether each model is an evaluation model. A lineage goes with its first family in ASCII order."""
    lineage = lineages_or_own(lineages, models)
    family = pd.Series("", models) if families is None else required_labels(families, models, "family")
    sizes = lineage.groupby([family.groupby(lineage).transform("min"), lineage]).size()
    rng = np.random.default_rng([seed, 0])
    chosen = []
    wanted = 0.0
    for _, members in sizes.groupby(level=0):
        # What a family cannot supply exactly is carried over to the next.
        wanted += HELD_OUT_SHARE * members.sum()
        for (_, name), size in members.iloc[rng.permutation(len(members))].items():
            if size < 2 * wanted:
                chosen.append(name)
                wanted -= size
    held_out = lineage.isin(chosen).rename("held_out")
    if held_out.all() or not held_out.any():
        raise InputError("The models cannot be split 70/30 with every lineage on one side. Add lineages.")
    return held_out


def split_items(domains: pd.Series, *, seed: int) -> pd.Series:
    """Whether each item is kept for the DIF test: 30% of every domain, rounded."""
    draws = pd.Series(np.random.default_rng([seed, 1]).random(len(domains)), domains.index).groupby(domains)
    return draws.rank() <= (HELD_OUT_SHARE * draws.transform("size")).round()


def dif_pools(dif: Dif) -> dict[str, pd.Index]:
    """All items; as in Liu (2026), those of classes B and C that favour each group; and class A."""
    items = dif.items
    category = items["descriptive_category"]
    flagged = category.isin(["B", "C"])
    return {
        "all": items.index,
        "favours_reference": items.index[flagged & (items["delta"] < 0)],
        "favours_focal": items.index[flagged & (items["delta"] > 0)],
        "dif_free": items.index[category == "A"],
    }


def matching_cells(responses: Responses) -> pd.Series:
    """A number for each item's domain and, within it, fifth of difficulty among these models."""
    easiness = responses.item_accuracy()
    domains = np.zeros(len(easiness), dtype=int)
    if responses.domains is not None:
        domains = pd.factorize(responses.domains, sort=True)[0]
    bins = easiness.groupby(domains).transform(lambda part: quantile_strata(part.to_numpy(), DIFFICULTY_BINS))
    return (domains * (DIFFICULTY_BINS + 1) + bins).astype(int).rename("cell")


def matched_pools(pool: pd.Index, cells: pd.Series, n_draws: int, *, seed: int) -> np.ndarray:
    """Random pools with as many items as `pool` from every cell. Booleans, shape (draws, items)."""
    rng = np.random.default_rng(seed)
    pools = np.tile(cells.index.isin(pool), (n_draws, 1))
    for columns in cells.groupby(cells).indices.values():
        pools[:, columns] = rng.permuted(pools[:, columns], axis=1)
    return pools


def pool_gaps(
    responses: Responses,
    is_focal: pd.Series,
    pools: Mapping[str, pd.Index],
    *,
    cells: pd.Series,
    lineages: pd.Series,
    n_draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """The accuracy gap, reference less focal, on each pool. Use models that did not choose the pools.

    Returns, by pool, its number of `items`, and with 95% lineage-bootstrap limits (`_low`, `_high`):
    `gap`; `shift`, the gap less that on all items; `excess`, the gap less `matched`; and `matched_shift`,
    the rest of the shift. `matched` is the expected gap on a random pool with the same `cells`, and its
    limits hold 95% of such pools.
    An empty pool has no figures, and with `n_draws=0` there are no limits.
    """
    side = is_focal.loc[responses.models].to_numpy(dtype=bool)
    by_item = responses.to_frame().T.astype(float)
    cells = cells.loc[responses.items]
    resamples = sample_and_resamples(lineages.loc[responses.models], n_draws, seed=seed)

    def gaps(item_weights: np.ndarray, model_weights: np.ndarray) -> np.ndarray:
        """The gap under each row of item weights and each row of model weights."""
        accuracy = weighted_means(by_item, item_weights).T
        reference, focal = (weighted_means(accuracy, model_weights * group) for group in (~side, side))
        return (reference - focal).to_numpy().T

    rows: dict[str, dict[str, float]] = {}
    for name, pool in pools.items():
        inside = pd.Series(responses.items.isin(pool), responses.items, dtype=float)
        chance = inside.groupby(cells).transform("mean")
        gap, overall, matched = gaps(np.array([inside, np.ones(len(inside)), chance]), resamples)
        random = gaps(matched_pools(pool, cells, n_draws, seed=seed), resamples[:1])
        figures = {
            "gap": gap,
            "shift": gap - overall,
            "excess": gap - matched,
            "matched": np.append(matched[0], random),
            "matched_shift": matched - overall,
        }
        rows[name] = {"items": len(pool)}
        for figure, (estimate, *draws) in figures.items():
            low, high = (np.nan, np.nan) if np.isnan(draws).all() else percentile_interval(draws)
            rows[name] |= {figure: estimate, f"{figure}_low": low, f"{figure}_high": high}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("pool")


def effect_correlation(
    first: Dif,
    second: Dif,
    responses: Responses,
    groups: pd.Series,
    lineages: pd.Series,
    *,
    n_draws: int,
    seed: int,
) -> tuple[float, float, float]:
    """The correlation of `delta` between two tests of the same items, and its 95% limits on Fisher's z.

    The lineages behind the second test, which was on `responses`, are resampled with their strata fixed.
    """
    delta = first.items["delta"].to_numpy()
    answers = Answers.of(responses.values)
    is_focal = (groups.loc[responses.models] == second.focal).to_numpy()

    def fisher_z(other: np.ndarray) -> float:
        both = np.isfinite(delta) & np.isfinite(other)
        if both.sum() < 4 or not (np.ptp(delta[both]) and np.ptp(other[both])):
            return np.nan
        return np.arctanh(np.corrcoef(delta[both], other[both])[0, 1].clip(-1 + 1e-12, 1 - 1e-12))

    resamples = bootstrap_weights(lineages.loc[responses.models], min(n_draws, _MOST_DRAWS), seed=seed)
    tables = (Tables.of(answers, second.strata.to_numpy(), is_focal, 1, weights) for weights in resamples)
    margin = Z * pd.Series([fisher_z(-drawn.log_odds_ratio()) for drawn in tables], dtype=float).std()
    z = fisher_z(second.items["delta"].to_numpy())
    estimate, low, high = np.tanh([z, z - margin, z + margin]).tolist()
    return estimate, low, high
