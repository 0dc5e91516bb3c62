"""Xu's study of subtasks in four cohorts by four architectures, and explanations other than drift.

`study_fits` fits a Beta-2PL to each of the sixteen cells. `replicate` gives the main statistic: Spearman's
correlation between two cohorts', or two architectures', order of the subtasks by difficulty and by slope.
The package computes it, in `irtbench.invariance.drift_agreement`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from irtbench.errors import InputError
from irtbench.invariance.drift import GROUPINGS, MIN_MODELS, CellFits, fit_cells
from irtbench.invariance.drift_agreement import (
    MEAN,
    PARAMETERS,
    against_null,
    agreement,
    group_ranks,
    summarise,
)
from irtbench.invariance.groups import effective_lineages
from irtbench.irt.beta import BetaFit, fit_beta_joint, fit_beta_marginal
from irtbench.resampling import percentile_interval
from study.datasets import joining
from study.intervals import one_per_lineage
from study.sources.scores import chance_levels
from study.workspace import CleanData

COHORTS = ("Q2-2024", "Q3-2024", "Q4-2024", "Q1-2025")
ARCHITECTURES = ("Llama", "Qwen2", "Mistral", "Gemma2")
CELLS = pd.MultiIndex.from_product([COHORTS, ARCHITECTURES], names=GROUPINGS)
RANKED = tuple(name.removeprefix("subtasks_") for name in joining("subtask ranks"))
CHANCE_MARGIN = 0.05
FILES = {"difficulties": "b", "discriminations": "a"}
# The architectures and size bands that are well filled in every combination.
FAMILIES = [" ".join(parts) for parts in product(("Llama", "Qwen2", "Mistral"), ("5-9B", "9-16B"))]
SMALL_CELL = 30
_STRATA = 10


@dataclass(frozen=True)
class Sample:
    """A benchmark's subtask accuracies and its models' metadata. With `floors`, curves start at chance."""

    benchmark: str
    scores: pd.DataFrame
    models: pd.DataFrame
    floors: bool = False

    @cached_property
    def pooled(self) -> BetaFit:
        """One set of parameters for all models: the common scale, and the source of the nulls."""
        floors = chance_levels(self.benchmark) if self.floors else None
        return fit_beta_marginal(self.scores, floors=floors, weights=self.models.get("weight"))

    @property
    def at_chance(self) -> pd.Index:
        """Subtasks on which the average model is less than five points above guessing."""
        chance = pd.Series(chance_levels(self.benchmark))[self.scores.columns]
        return chance.index[(chance > 0) & (self.scores.mean() < chance + CHANCE_MARGIN)]

    def among(self, models: pd.DataFrame) -> "Sample":
        return Sample(self.benchmark, self.scores.loc[models.index], models, self.floors)

    def fit(self, **options: Any) -> CellFits:
        return fit_cells(self.scores, self.models, self.pooled, **options)


def short_architectures(models: pd.DataFrame) -> pd.DataFrame:
    return models.assign(architecture=models["architecture"].str.removesuffix("ForCausalLM"))


def load_sample(clean: CleanData, benchmark: str) -> Sample:
    """Models in the sixteen cells that have every subtask. As in the study, no lineage is held back."""
    scores = clean.table(f"subtasks_{benchmark}").dropna()
    models = _in_cells(clean.models().loc[scores.index])
    if not (_by_cell(models).size() >= MIN_MODELS).any():
        raise InputError(
            f"No cohort and architecture has {MIN_MODELS} models with a score on every {benchmark} subtask. "
            "If data_raw/results/ holds part of a download, complete it or remove it."
        )
    return Sample(benchmark, scores.loc[models.index], models)


def cell_counts(clean: CleanData, sample: Sample) -> pd.DataFrame:
    """Per cell: the `listings` that the study counts, the distinct models, and their lineages.

    `incomplete` models lack a subtask, and are not among `models`.
    """
    scored = clean.table(f"subtasks_{sample.benchmark}").index
    listings = _in_cells(clean.table("listings_v2").query("model in @scored"))
    lineages = _by_cell(sample.models)["lineage"]
    incomplete = _in_cells(clean.models().loc[scored.difference(sample.scores.index)])
    columns = {
        "listings": _by_cell(listings).size(),
        "models": lineages.size(),
        "incomplete": _by_cell(incomplete).size(),
        "lineages": lineages.nunique(),
        "effective_lineages": lineages.agg(lambda cell: effective_lineages(cell.value_counts())),
    }
    table = pd.DataFrame({name: column.reindex(CELLS, fill_value=0) for name, column in columns.items()})
    return table.assign(fitted=table["models"] >= MIN_MODELS)


def _by_cell(models: pd.DataFrame) -> DataFrameGroupBy:
    return models.groupby(list(GROUPINGS), observed=True)


def _in_cells(models: pd.DataFrame) -> pd.DataFrame:
    models = short_architectures(models)
    models = models[models["cohort"].isin(COHORTS) & models["architecture"].isin(ARCHITECTURES)]
    order = {"cohort": pd.CategoricalDtype(COHORTS), "architecture": pd.CategoricalDtype(ARCHITECTURES)}
    return models.astype(order)


def study_fits(sample: Sample) -> CellFits:
    """A joint Beta-2PL at precision 10 in each cell that is large enough."""
    fits = {
        cell: fit_beta_joint(sample.scores.loc[models.index]).subtasks
        for cell, models in _by_cell(sample.models)
        if len(models) >= MIN_MODELS
    }
    table = pd.concat(fits, names=GROUPINGS).unstack(sort=False)
    return _as_cell_fits(table["a"], table["b"])


def _as_cell_fits(a: pd.DataFrame, b: pd.DataFrame) -> CellFits:
    """From tables of cells by subtasks."""
    values = a.to_numpy()[None], b.loc[a.index, a.columns].to_numpy()[None]
    return CellFits(*values, np.ones((1, len(a)), dtype=bool), a.index, a.columns)


def cell_tables(fits: CellFits) -> dict[str, pd.DataFrame]:
    """All sixteen rows of difficulties and of discriminations. A cell too small to fit stays empty."""
    return {name: fits.table(parameter).reindex(CELLS) for name, parameter in FILES.items()}


def published_fits(clean: CleanData, benchmark: str) -> CellFits:
    tables = {
        parameter: clean.published(f"drift_{benchmark}_{name}")
        .rename(index=lambda label: label.removesuffix("ForCausalLM"))
        .reindex(CELLS)
        for name, parameter in FILES.items()
    }
    return _as_cell_fits(**tables)


def pooled_subtasks(sample: Sample) -> pd.DataFrame:
    """The marginal Beta-2PL of all models, with lineage-robust errors, and Beta-Rasch's difficulties."""
    fit = fit_beta_marginal(sample.scores, lineages=sample.models["lineage"])
    rasch = fit_beta_marginal(sample.scores, "rasch")
    table = fit.subtasks.drop(columns="c").assign(rasch_b=rasch.subtasks["b"])
    return table.assign(at_chance=table.index.isin(sample.at_chance)).rename_axis("subtask")


def linked_curves(samples: dict[str, Sample]) -> pd.DataFrame:
    """`a` and `b` on the pooled scale, with one row per benchmark, cell and subtask."""
    fits = {name: samples[name].fit() for name in RANKED}
    tables = {name: pd.DataFrame({p: fit.table(p).stack() for p in "ab"}) for name, fit in fits.items()}
    return pd.concat(tables, names=["benchmark", *GROUPINGS, "subtask"])


def replicate(sample: Sample, observed: CellFits, n_draws: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of agreement, and the table of subtask ranks, for fits with the study's settings."""
    bootstrap = sample.fit(method="study", replicates="bootstrap", n_draws=n_draws)
    null = sample.fit(method="study", replicates="null", n_draws=n_draws)
    return summarise(observed, bootstrap, null), subtask_ranks(observed, bootstrap)


def subtask_ranks(observed: CellFits, bootstrap: CellFits) -> pd.DataFrame:
    """Each subtask's rank in each group, with its bootstrap interval."""
    tables = {}
    for grouping in GROUPINGS:
        for parameter in PARAMETERS:
            groups, ranks = group_ranks(observed, grouping, parameter)
            low, high = percentile_interval(group_ranks(bootstrap, grouping, parameter)[1])
            columns = {"rank": ranks[0], "low": np.minimum(low, ranks[0]), "high": np.maximum(high, ranks[0])}
            index = pd.MultiIndex.from_product([list(groups), observed.subtasks], names=["group", "subtask"])
            tables[grouping, parameter] = pd.DataFrame({k: v.ravel() for k, v in columns.items()}, index)
    return pd.concat(tables, names=["grouping", "parameter"])


def typology(ranks: pd.DataFrame) -> pd.DataFrame:
    """Each subtask's rank SD over cohorts and over architectures, and its side of the two medians."""
    spread = ranks["rank"].groupby(["parameter", "subtask", "grouping"]).std().unstack().round(9)
    high = spread > spread.groupby("parameter").transform("median")
    kinds = np.array(["stable", "by cohort", "by architecture", "by both"])
    return spread.assign(type=kinds[high["cohort"] + 2 * high["architecture"]])


def against_published(sample: Sample, ours: CellFits, theirs: CellFits) -> pd.DataFrame:
    """Agreement from our fits and from the published ones, with and without the subtasks at chance."""
    tables = {}
    for label, dropped in (("all", []), ("above chance", sample.at_chance)):
        columns = {"ours": _without(ours, dropped), "published": _without(theirs, dropped)}
        tables[label] = pd.DataFrame({name: agreement(fits).iloc[0] for name, fits in columns.items()})
    return pd.concat(tables, names=["subtasks"])


def _without(fits: CellFits, subtasks: pd.Index) -> CellFits:
    kept = ~fits.subtasks.isin(subtasks)
    return replace(fits, a=fits.a[..., kept], b=fits.b[..., kept], subtasks=fits.subtasks[kept])


def family_agreement(sample: Sample, n_draws: int) -> pd.DataFrame:
    """Mean agreement of linked fits, over the pairs of families that differ in `architecture` or `size`."""
    chosen = sample.among(sample.models[sample.models["family"].isin(FAMILIES)])
    observed, bootstrap, null = (
        mean_by_difference(chosen.fit(by=("family",), replicates=kind, n_draws=n_draws))
        for kind in ("observed", "bootstrap", "null")
    )
    return against_null(observed.iloc[0], bootstrap, null)


def mean_by_difference(fits: CellFits) -> pd.DataFrame:
    """One row per draw. Pairs that differ in both architecture and size are left out."""
    pairs = agreement(fits)["family"].T.drop(MEAN, level="second")
    differs = [_difference(first, second) for first, second, _ in pairs.index]
    return pairs.groupby([pd.Index(differs, name="differs"), "statistic"]).mean().drop("both").T


def _difference(first: str, second: str) -> str:
    first_architecture, first_size = first.split()
    second_architecture, second_size = second.split()
    if first_architecture == second_architecture:
        return "size"
    return "architecture" if first_size == second_size else "both"


def rival_table(sample: Sample, n_draws: int) -> pd.DataFrame:
    """Mean agreement between architectures in linked fits, under each check and against its own null."""
    models = sample.models
    fits = _replicates(sample, n_draws)
    cells = fits[0].cells
    sizes = _by_cell(models).size().loc[cells].to_numpy()
    lineage_null = sample.fit(replicates="lineage null", n_draws=n_draws)
    checks = {"All models": fits, "Null that keeps lineages": [*fits[:2], lineage_null]}
    for name, kept in (
        ("Without the smallest cell", sizes >= SMALL_CELL),
        ("Without Gemma2", cells.get_level_values("architecture") != "Gemma2"),
    ):
        checks[name] = [_kept_cells(one, kept) for one in fits]

    above_chance = sample.scores.drop(columns=sample.at_chance)
    for name, variant in (
        ("One model per lineage", sample.among(models.loc[one_per_lineage(models[[*GROUPINGS, "lineage"]])])),
        ("Abilities matched", sample.among(match_abilities(models, sample.pooled.theta))),
        ("Chat template only", sample.among(models[models["chat_template"].isin([True])])),
        ("Chance floors fitted", replace(sample, scores=above_chance, floors=True)),
    ):
        checks[name] = _replicates(variant, n_draws)
    tables = {
        name: summarise(*check).sort_index().loc["architecture", MEAN, MEAN].assign(cells=len(check[0].cells))
        for name, check in checks.items()
    }
    return pd.concat(tables, names=["check"])


def _replicates(sample: Sample, n_draws: int) -> list[CellFits]:
    return [sample.fit(replicates=kind, n_draws=n_draws) for kind in ("observed", "bootstrap", "null")]


def _kept_cells(fits: CellFits, kept: np.ndarray) -> CellFits:
    return CellFits(
        fits.a[:, kept], fits.b[:, kept], fits.converged[:, kept], fits.cells[kept], fits.subtasks
    )


def match_abilities(models: pd.DataFrame, theta: pd.Series) -> pd.DataFrame:
    """Adds a `weight` that gives every architecture the same distribution over ability deciles.

    Each decile gets the smallest share that any architecture has in it, so no weight is above 1.
    """
    strata = pd.qcut(theta[models.index], _STRATA, labels=False, duplicates="drop")
    shares = pd.crosstab(strata, models["architecture"], normalize="columns")
    weights = shares.rdiv(shares.min(axis=1), axis=0).stack()
    weight = np.asarray(weights.loc[list(zip(strata, models["architecture"], strict=True))])
    return models.assign(weight=weight)[weight > 0]
