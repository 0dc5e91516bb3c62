"""Liu's protocol on BBH itself, where only about a hundred models have item-level answers.

Regimes need only accuracy by subtask, so they come from every model of the leaderboard. What so few models
can show of DIF is measured on the one subtask that thousands answered, by thinning them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from irtbench.invariance.protocol import (
    MIN_PER_GROUP,
    Findings,
    Regimes,
    examine_groups,
    find_regimes,
    matching_cells,
    split_items,
    split_models,
)
from irtbench.invariance.regimes import domain_profile, item_domains
from irtbench.parallel import run_tasks, task_seeds
from irtbench.responses import Responses
from study.dif.effects import describe_findings, large_share
from study.dif.regimes import Population, describe_clustering
from study.intervals import jackknife, summarise_runs
from study.sources.matrices import BBH_ITEMS
from study.sources.scores import BBH_SIZES
from study.workspace import CleanData

POOL_SHARE = 0.25


def item_level_population(clean: CleanData, seed: int) -> Population:
    """Regimes from all 24 subtask scores, and the answers to the 30% of items that are tested for DIF.

    The leaderboard's scores include the tested items, so the models that have answers get new profiles from
    the other items. Their lineages are split 70/30 first, and the other lineages after them.
    """
    responses = clean.responses(BBH_ITEMS, include_sealed=True)
    lineages, families = clean.models()["lineage"], clean.models()["family"]
    tested = split_items(item_domains(responses), seed=seed)
    own, _ = domain_profile(responses.select(items=responses.items[~tested]))
    profile = own.combine_first(clean.table("subtasks_bbh").dropna())

    split = partial(split_models, lineages=lineages, families=families, seed=seed)
    first = split(responses.models)
    others = split(profile.index[~lineages[profile.index].isin(lineages[responses.models])])
    side = pd.concat([first, others]).groupby(lineages).first()
    regimes = find_regimes(profile, pd.Series(BBH_SIZES), lineages.map(side).dropna().astype(bool), seed=seed)
    return Population(regimes, {BBH_ITEMS: responses.select(items=responses.items[tested])})


def item_level_splits(clean: CleanData, *, n_runs: int, seed: int) -> list[Population]:
    """The population under several splits, since with so few models one split says little."""
    return run_tasks(partial(item_level_population, clean), task_seeds(seed, n_runs), label="splits of BBH")


def liu_rule(splits: list[Population]) -> pd.DataFrame:
    """Over the splits: the regimes, and what Mantel-Haenszel with Liu's classes finds between them.

    `full_strata` counts the strata with ten models of each regime, the only ones that Liu would use.
    """
    rows = []
    for population in splits:
        found = population.examine(lineages=None, n_draws=0, seed=0)[BBH_ITEMS]
        sizes = pd.crosstab(found.dif.strata, found.groups)
        counts = {
            "discovery": len(found.discovery.models),
            "evaluation": len(found.evaluation.models),
            "items": len(found.dif.items),
            "smaller_regime": found.groups.value_counts().min(),
            "full_strata": (sizes.min(axis=1) >= MIN_PER_GROUP).sum(),
        }
        rows.append(counts | describe_clustering(population.regimes) | describe_findings(found))
    return summarise_runs(pd.DataFrame(rows).assign(analysis=BBH_ITEMS), "analysis").droplevel("analysis")


def regression_effects(responses: Responses, is_reference: pd.Series, score: pd.Series) -> pd.Series:
    """By item, the reference regime's lead in accuracy at equal score: least squares on a quadratic in it."""
    design = np.column_stack([is_reference[responses.models], np.vander(score[responses.models], 3)])
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return pd.Series(np.nan, responses.items)
    return pd.Series(np.linalg.pinv(design)[0] @ responses.values, responses.items)


def held_out_effects(test: Responses, models: pd.DataFrame) -> dict[str, float]:
    """Choose pools by the discovery models' `regression_effects`, and measure them on evaluation models.

    No item need be significant: each pool is the quarter of items that most favours its regime. `excess` is
    the difference between the two pools' gaps, less that between pools matched on subtask and difficulty.

    Args:
        models: by model, its overall `score`, and whether it `is_reference` and is `held_out`.
    """
    held_out = models.loc[test.models, "held_out"]
    discovery, evaluation = (test.select(models=test.models[held_out == side]) for side in (False, True))
    chosen, measured = (
        regression_effects(part, models["is_reference"], models["score"]) for part in (discovery, evaluation)
    )
    rank = chosen.round(9).rank(pct=True)
    pools = rank > 1 - POOL_SHARE, rank <= POOL_SHARE
    beyond_cells = measured - measured.groupby(matching_cells(discovery)).transform("mean")
    return {
        "favours_reference": measured[pools[0]].mean(),
        "favours_focal": measured[pools[1]].mean(),
        "excess": beyond_cells[pools[0]].mean() - beyond_cells[pools[1]].mean(),
        "recurrence": chosen.corr(measured),
    }


def _model_table(regimes: Regimes) -> pd.DataFrame:
    score = regimes.estimator.overall_score(regimes.profile)
    return regimes.models.assign(score=score, is_reference=regimes.sides == regimes.compared[0])


def by_regression(splits: list[Population], lineages: pd.Series, *, n_folds: int) -> pd.DataFrame:
    """The mean of `held_out_effects` over the splits, with a jackknife over lineages at fixed regimes.

    `overall_gap` needs no item-level answers, so it is the plain gap among all evaluation models.
    """
    tables = [_model_table(population.regimes) for population in splits]
    for table in tables[1:]:  # the two regimes score alike, so their order can swap between splits
        if (table["is_reference"] == tables[0]["is_reference"]).mean() < 0.5:
            table["is_reference"] = ~table["is_reference"]
    tests = [population.tests[BBH_ITEMS] for population in splits]

    def effects(kept: pd.Index) -> pd.Series:
        runs = [
            held_out_effects(test.select(models=kept), table)
            for test, table in zip(tests, tables, strict=True)
        ]
        return pd.DataFrame(runs).mean()

    def overall(kept: pd.Index) -> dict[str, float]:
        means = [
            table.loc[kept].query("held_out").groupby("is_reference")["score"].mean() for table in tables
        ]
        return {"overall_gap": np.mean([mean[True] - mean[False] for mean in means])}

    parts = [
        jackknife(effects, lineages[tests[0].models], n_folds, log_scale=False),
        jackknife(overall, lineages[tables[0].index], n_folds, log_scale=False),
    ]
    return pd.concat(parts).rename_axis("statistic")


def thinning(
    population: Population,
    name: str,
    whole: Findings,
    few: pd.Index,
    sizes: Sequence[int],
    *,
    n_runs: int,
    seed: int,
) -> pd.DataFrame:
    """What fewer models find in the analysis `name`, whose `whole` sample stands for the truth.

    The samples are `random` ones, as large as `few` and of the other `sizes`; and the `same` models as `few`,
    under new splits. Those are stronger and more closely related than a random sample.
    `power_c` is the share of the whole sample's class-C items that a sample puts in class C.
    """
    test, regimes = population.tests[name], population.regimes
    complete = test.models[~np.isnan(test.values).any(axis=1)]
    truly_large = whole.dif.items["descriptive_category"] == "C"

    def run(task: tuple[str, int, int]) -> dict[str, object]:
        kind, size, one_seed = task
        models = _model_table(regimes)
        if kind == "same":
            chosen = complete.intersection(few)
            models["held_out"] = split_models(chosen, lineages=whole.lineages, families=None, seed=one_seed)
        else:
            chosen = np.random.default_rng(one_seed).choice(complete, size, replace=False)
        sample, models = test.select(models=chosen), models.loc[chosen].astype({"held_out": bool})
        if models.groupby("held_out")["is_reference"].nunique().min() < 2:
            return {"sample": kind, "models": len(chosen)}  # one side of this split lacks a regime
        items = examine_groups(
            sample, regimes.sides, regimes.compared, models["held_out"], score=models["score"], n_draws=0
        ).dif.items
        found = {"class_c": large_share(items), "power_c": large_share(items[truly_large])}
        return {"sample": kind, "models": len(chosen), **found, **held_out_effects(sample, models)}

    samples = [("same", 0), *(("random", size) for size in (len(few), *sizes))]
    tasks = [(kind, size, one) for kind, size in samples for one in task_seeds(seed + size, n_runs)]
    runs = run_tasks(run, [*tasks, ("random", len(complete), seed)], label="thinning")
    return summarise_runs(pd.DataFrame(runs), ["sample", "models"])
