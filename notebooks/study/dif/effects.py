"""How many items show DIF, between regimes and between known groups, and what it does to held-out models."""

import numpy as np
import pandas as pd

from irtbench.invariance.mantel_haenszel import mantel_haenszel
from irtbench.invariance.protocol import MIN_PER_GROUP, Findings, effect_correlation, examine_groups
from irtbench.parallel import run_tasks, task_seeds
from irtbench.responses import Responses
from study.datasets import for_each
from study.dif.regimes import MAIN, Population, architectures, describe_clustering, find_populations
from study.intervals import flagged_shares, summarise_runs
from study.workspace import CleanData

KNOWN_GROUPS = {
    "any_size": "Qwen2, Llama: all sizes",
    "architecture": "Qwen2, Llama: both 5-9B",
    "size": "Llama: 5-9B, other sizes",
    "cohort": "Late, early uploads",
    "chat_template": "Chat template on, off",
}
_LATE_FROM = pd.Timestamp("2024-10-01")
_RULES = {"class_c": "descriptive_category", "ets_c": "category", "lineage_c": "robust_category"}


def large_share(items: pd.DataFrame, column: str = "descriptive_category") -> float:
    """The share of all tested items in class C."""
    return float((items[column] == "C").mean())


def liu_test(
    responses: Responses, groups: pd.Series, units: pd.Series, score: pd.Series | None
) -> pd.DataFrame:
    """`Dif.items` with the protocol's settings, and with `units` as the lineages of the robust columns."""
    return mantel_haenszel(
        responses, groups, lineages=units, score=score, purify="least", min_per_group=MIN_PER_GROUP
    ).items


def class_c_shares(
    responses: Responses,
    groups: pd.Series,
    lineages: pd.Series,
    strata: pd.Series,
    n_folds: int,
    min_per_group: int = MIN_PER_GROUP,
) -> pd.DataFrame:
    """The share of items in class C by each rule, among the models of `strata`, which is a `Dif.strata`.

    Every fold keeps the whole sample's usable strata. The jackknife would otherwise magnify each stratum
    that fell under the minimum size, and give intervals many times too wide.
    """
    sizes = pd.crosstab(strata, groups[strata.index])
    usable = strata[strata.isin(sizes.index[sizes.min(axis=1) >= min_per_group]) & (strata >= 0)]
    if usable.empty:
        return pd.DataFrame(np.nan, list(_RULES), ["estimate", "low", "high"])

    def shares(models: pd.Index) -> dict[str, float]:
        items = mantel_haenszel(responses, groups[models], lineages=lineages, score=usable).items
        return {name: large_share(items, column) for name, column in _RULES.items()}

    return flagged_shares(shares, lineages[usable.index], n_folds)


def item_effects(findings: dict[str, Findings]) -> pd.DataFrame:
    """Every item's effect and classes in the main analyses, and its effect among evaluation models."""
    columns = ["delta", "se", "robust_se", *_RULES.values()]
    tables = {
        name: found.dif.items[columns].assign(evaluation_delta=found.replication.items["delta"])
        for name, found in findings.items()
        if name in MAIN
    }
    return pd.concat(tables, names=["analysis"])


def _count_flags(found: Findings, n_folds: int) -> pd.DataFrame:
    items = found.dif.items
    sizes = {
        "discovery": len(found.discovery.models),
        "evaluation": len(found.evaluation.models),
        "items": len(items),
        "no_estimate": items["reason"].notna().sum(),
        "strata": items["strata"].max(),
        "median_accuracy": found.discovery.accuracy().median(),
    }
    shares = class_c_shares(
        found.discovery, found.groups, found.lineages, found.dif.strata, n_folds, found.min_per_group
    )
    return pd.concat([pd.DataFrame({"estimate": sizes}), shares]).rename_axis("statistic")


def regime_flags(
    populations: dict[str, Population], findings: dict[str, Findings], families: pd.Series, *, n_folds: int
) -> pd.DataFrame:
    """By analysis: sizes, class-C shares, and the items left in class C when families are the unit."""
    tasks = {name: (findings[name], one.score(name)) for one in populations.values() for name in one.tests}

    def flags(task: tuple[Findings, pd.Series | None]) -> pd.DataFrame:
        found, score = task
        table = _count_flags(found, n_folds)
        by_family = liu_test(found.discovery, found.groups, families, score)
        table.loc["family_c_items", "estimate"] = (by_family["robust_category"] == "C").sum()
        return table

    return for_each("analysis", flags, tasks)


def known_groups(models: pd.DataFrame) -> dict[str, tuple[pd.Series, tuple[str, str]]]:
    """For each of the `KNOWN_GROUPS`: the models' labels, and the two labels that are compared."""
    architecture = architectures(models)
    family = models["family"]
    sized_llamas = family[(architecture == "Llama") & (family != "unknown")]
    late = (models["date"] >= _LATE_FROM)[models["cohort"].notna()]
    return {
        "any_size": (architecture, ("Qwen2", "Llama")),
        "architecture": (family, ("Qwen2 5-9B", "Llama 5-9B")),
        "size": (sized_llamas.where(sized_llamas == "Llama 5-9B", "other"), ("Llama 5-9B", "other")),
        "cohort": (late.map({True: "late", False: "early"}), ("late", "early")),
        "chat_template": (models["chat_template"].dropna().map({True: "on", False: "off"}), ("on", "off")),
    }


def known_group_flags(
    population: Population, name: str, regimes: Findings, models: pd.DataFrame, *, n_folds: int, n_draws: int
) -> pd.DataFrame:
    """Class-C shares in analysis `name` between groups known from metadata.

    `with_regimes` correlates the regimes' item effects among discovery models with the groups' among
    evaluation models, so that the two share no noise.
    """
    test, score, lineages = population.tests[name], population.score(name), models["lineage"]
    held_out = population.regimes.models["held_out"]

    def flags(contrast: tuple[pd.Series, tuple[str, str]]) -> pd.DataFrame:
        found = examine_groups(test, *contrast, held_out, lineages=lineages, score=score, n_draws=0)
        table = _count_flags(found, n_folds)
        table.loc["with_regimes"] = effect_correlation(
            regimes.dif, found.replication, found.evaluation, found.groups, lineages, n_draws=n_draws, seed=0
        )
        return table

    return for_each("contrast", flags, known_groups(models))


def other_splits(clean: CleanData, *, n_runs: int, seed: int) -> pd.DataFrame:
    """The main analyses again from the start, with other splits of the models and items."""

    def split(one_seed: int) -> pd.DataFrame:
        return pd.DataFrame(
            {"analysis": name, **describe_clustering(population.regimes), **describe_findings(found)}
            for population in find_populations(clean, seed=one_seed, main_only=True).values()
            for name, found in population.examine(lineages=None, n_draws=0, seed=one_seed).items()
        )

    return summarise_runs(pd.concat(run_tasks(split, task_seeds(seed, n_runs))), "analysis")


def describe_findings(found: Findings) -> dict[str, float]:
    """One run in figures. Regime numbers can swap between runs, so none depends on their order.

    `lesser_lead` is above 0 when each regime leads on its own pool, and missing if a pool is empty.
    """
    gap = found.gaps["gap"]
    return {
        "class_c": large_share(found.dif.items),
        "replication": found.correlation[0],
        "lesser_lead": np.minimum(gap["favours_reference"], -gap["favours_focal"]),
        "gap_size": abs(gap["all"]),
    }
