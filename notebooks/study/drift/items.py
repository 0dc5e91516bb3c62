"""Drift of single items between two groups of models, and the items stable enough to link on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.calibration.filters import item_statistics
from irtbench.invariance.drift import Drift, item_drift
from irtbench.invariance.mantel_haenszel import mantel_haenszel
from irtbench.irt.simulate import simulate_responses
from irtbench.parallel import run_tasks, task_seeds
from irtbench.resampling import sample_and_resamples
from irtbench.responses import Responses
from study.drift.cohorts import short_architectures
from study.intervals import coin_groups, flagged_shares, from_resamples, mean_of_replicates
from study.sources.matrices import BBH_ITEMS
from study.workspace import CleanData

LLAMA, MISTRAL = "Llama 5-9B", "Mistral 5-9B"
CONTRASTS = {
    "any_size": "Llama, Mistral: all sizes",
    "architecture": "Llama, Mistral: both 5-9B",
    "size": "Llama: 5-9B, other sizes",
    "period": "Mistral 5-9B: early, late",
}
CONTROLS = {"placebo": "5-9B: lineages by coin", "simulated": "5-9B: no drift (simulated)"}
_CORRELATIONS = {"difficulty": "b", "discrimination": "a"}
SAFE_GAP = 0.1
SAFE_ACCURACY = (0.1, 0.9)


@dataclass(frozen=True)
class ItemSample:
    """Answers to a bank's items, from the lineages that it was fitted on and from the `sealed` ones.

    `groups` has a column for each contrast, with every model's group in it, if it has one.
    """

    responses: Responses
    sealed: Responses
    groups: pd.DataFrame
    lineages: pd.Series
    bank: Bank

    @property
    def middling(self) -> pd.Series:
        """Whether each item is neither trivial nor hopeless."""
        return self.responses.item_accuracy().between(*SAFE_ACCURACY)

    def labels(self, contrast: str) -> pd.Series:
        return self.groups.loc[self.responses.models, contrast].dropna()


def load_items(clean: CleanData, name: str, bank: Bank) -> ItemSample:
    everyone = clean.responses(name, include_sealed=True).select(items=bank.items.index)
    models = short_architectures(clean.models().loc[everyone.models])
    # Few upload dates are known on leaderboard v1.
    dates = clean.table("evaluation_dates").get(name, models["date"]).reindex(models.index)
    sealed = everyone.select(models=models.index[models["sealed"]])
    responses = everyone.select(models=models.index[~models["sealed"]])
    return ItemSample(responses, sealed, contrast_groups(models, dates), models["lineage"], bank)


def contrast_groups(models: pd.DataFrame, dates: pd.Series) -> pd.DataFrame:
    """Each model's group in each of the `CONTRASTS`. Early and late are split at the family's median date."""
    architecture = models["architecture"]
    family = models["family"]
    sized_llamas = family[(architecture == "Llama") & (family != "unknown")]
    dates = dates[family == MISTRAL].dropna()
    groups = {
        "any_size": architecture[architecture.isin(["Llama", "Mistral"])],
        "architecture": family[family.isin([LLAMA, MISTRAL])],
        "size": sized_llamas.where(sized_llamas == LLAMA, "Llama, other sizes"),
        "period": (dates > dates.median()).map({False: "early", True: "late"}),
    }
    return pd.DataFrame(groups, index=models.index)


@dataclass(frozen=True)
class Contrast:
    """`item_drift` between two groups, and its `describe` figures with intervals."""

    drift: Drift
    summary: pd.DataFrame


def describe(drift: Drift) -> dict[str, float]:
    """The share of items flagged, the median gap, and the groups' Spearman correlation for each parameter."""
    figures = {"flagged": drift.items["flagged"].mean(), "gap": drift.items["gap"].median()}
    for name, parameter in _CORRELATIONS.items():
        figures[name] = drift.curves[parameter].unstack("group").corr("spearman").iloc[0, 1]
    return figures


def compare_groups(responses: Responses, groups: pd.Series, lineages: pd.Series, n_folds: int) -> Contrast:
    lineages = lineages[groups.index]
    whole = item_drift(responses, groups, lineages=lineages)

    def figures(models: pd.Index) -> dict[str, float]:
        is_whole = len(models) == len(groups)
        return describe(whole if is_whole else item_drift(responses, groups[models], lineages=lineages))

    return Contrast(whole, flagged_shares(figures, lineages, n_folds, signed=_CORRELATIONS))


def compare_all(
    samples: dict[str, ItemSample], contrasts: Collection[str], n_folds: int
) -> dict[tuple[str, str], Contrast]:
    """Every contrast on every data set, by their names."""
    tasks = {
        (name, contrast): (sample.responses, sample.labels(contrast), sample.lineages)
        for name, sample in samples.items()
        for contrast in contrasts
    }
    found = run_tasks(lambda task: compare_groups(*task, n_folds), tasks.values(), label="contrasts")
    return dict(zip(tasks, found, strict=True))


def control(sample: ItemSample, kind: str, n_runs: int) -> pd.DataFrame:
    """The `describe` figures for the two 5-9B families where nothing drifts, as means over runs.

    In the `placebo`, a coin assigns each real lineage to a group. `simulated` keeps the groups and draws the
    answers from the bank at the models' abilities, to show what a 2PL makes of guessing and unequal ability.
    """
    runs = run_tasks(partial(_control_run, sample, kind), task_seeds(0, n_runs), label=kind)
    table = mean_of_replicates(runs).clip(upper=1)
    table.loc[["flagged", "gap"]] = table.loc[["flagged", "gap"]].clip(lower=0)
    return table


def _control_run(sample: ItemSample, kind: str, seed: int) -> dict[str, float]:
    groups = sample.labels("architecture")
    lineages = sample.lineages[groups.index]
    responses = sample.responses.select(models=groups.index)
    if kind == "placebo":
        groups = coin_groups(lineages, seed)
    else:
        theta = estimate_abilities(responses, sample.bank, method="eap")["theta"]
        responses = simulate_responses(sample.bank, theta, seed=seed)
    return describe(item_drift(responses, groups, lineages=lineages))


def item_anchors(sample: ItemSample, tests: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """By item, over the contrasts' `Drift.items`: the largest `gap`, and whether any `flagged` it.

    A `safe` item is never flagged, has no gap of 0.1, and is neither trivial nor hopeless.
    """
    table = pd.concat(tests).groupby("item", sort=False).agg({"gap": "max", "flagged": "any"})
    stable = (table["gap"] < SAFE_GAP) & ~table["flagged"]
    return table.round(4).assign(safe=stable & sample.middling)


def sealed_check(sample: ItemSample, safe: pd.Series, n_draws: int) -> pd.Series:
    """Do the safe items also drift less in lineages that had no part in choosing them?

    An item's drift here is the root mean square of the groups' mean residuals from the bank, weighted by
    group size, in units of the item's SD. The `estimate` is its mean over the safe items, as a ratio to that
    over the other items in the same range of accuracy.
    """
    models = sample.sealed.models
    theta = estimate_abilities(sample.sealed, sample.bank, method="eap")["theta"]
    expected = sample.bank.probability(theta)
    residuals = (sample.sealed.values - expected) / np.sqrt((expected * (1 - expected)).mean(axis=0))
    weights = sample_and_resamples(sample.lineages[models], n_draws, seed=0)
    squares = np.zeros((len(weights), residuals.shape[1]))
    for _, member in pd.get_dummies(sample.groups.loc[models]).items():
        members = weights * member.to_numpy()
        squares += (members @ residuals) ** 2 / np.maximum(members.sum(axis=1, keepdims=True), 1)
    drift = pd.DataFrame(np.sqrt(squares), columns=sample.sealed.items)
    ratios = drift.loc[:, safe].mean(axis=1) / drift.loc[:, sample.middling & ~safe].mean(axis=1)
    ratio = from_resamples(ratios.to_frame()).iloc[0]
    return pd.Series({"items": len(safe), "safe": safe.sum(), "sealed_models": len(models), **ratio})


def bbh_item_drift(clean: CleanData, *, n_folds: int, n_runs: int) -> pd.DataFrame:
    """Llama against Qwen2 on every BBH item, by contrast and statistic, beside the `null` of no drift.

    Too few models have item-level answers for a curve in each family. So the families are compared on the
    order of the items' shares right and item-total correlations, and by Mantel-Haenszel with lineages as the
    unit. The null draws the same models' answers from one 2PL, and independently, so relatives alone may
    explain part of a shortfall from it.
    """
    responses = clean.responses(BBH_ITEMS, include_sealed=True)
    models = short_architectures(clean.models().loc[responses.models])
    bank = calibrate(responses, "2pl", filter_items=False)
    theta = estimate_abilities(responses, bank, method="eap")["theta"]
    simulated = [simulate_responses(bank, theta, seed=seed) for seed in task_seeds(0, n_runs)]
    compared = models[models["architecture"].isin(["Llama", "Qwen2"])]
    commonest = compared[compared["architecture"] == "Qwen2"]["family"].mode()[0].removeprefix("Qwen2")
    contrasts = {"any_size": compared, "one_size": compared[compared["family"].str.endswith(commonest)]}
    tables = {}
    for name, members in contrasts.items():
        figures = partial(_family_agreement, responses, members)
        table = flagged_shares(figures, members["lineage"], n_folds, signed=_CORRELATIONS)
        null = pd.DataFrame(_family_agreement(draw, members, members.index) for draw in simulated).mean()
        sizes = members["architecture"].value_counts().add_suffix("_models")
        tables[name] = table.assign(
            null=null, lineages=members["lineage"].nunique(), **sizes.rename(str.lower)
        )
    return pd.concat(tables, names=["contrast", "statistic"])


def _family_agreement(responses: Responses, models: pd.DataFrame, kept: pd.Index) -> dict[str, float]:
    groups = models.loc[kept, "architecture"]
    families = [responses.select(models=members.index) for _, members in groups.groupby(groups)]
    first, second = (item_statistics(family).round(6) for family in families)
    items = mantel_haenszel(responses, groups, lineages=models["lineage"], purify="least").items
    return {
        "flagged": items["robust_category"].isin(["B", "C"]).mean(),
        "class_c": (items["descriptive_category"] == "C").mean(),
        "difficulty": first["accuracy"].corr(second["accuracy"], "spearman"),
        "discrimination": first["point_biserial"].corr(second["point_biserial"], "spearman"),
    }


def typical_item(sample: ItemSample, drift: Drift) -> pd.DataFrame:
    """The drifting item with the median gap: each group's curve, and the shares `correct` in its sixths."""
    ranked = drift.items.sort_values(["flagged", "gap"], ascending=False)
    item = ranked.index[ranked["flagged"].sum() // 2]
    answers = drift.abilities.assign(correct=sample.responses.to_frame()[item])
    answers["sixth"] = answers.groupby("group")["theta"].transform(
        pd.qcut, 6, labels=False, duplicates="drop"
    )
    points = answers.groupby(["group", "sixth"]).mean().join(drift.curves.xs(item, level="item"))
    return points.assign(item=item, gap=ranked.loc[item, "gap"])
