"""ATLAS's holdouts: its test on ARC, when a group of models is withheld from its bank."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from irtbench.parallel import run_tasks
from study.adaptive.replication import ABILITY, BANK_ACCURACY, RANDOM_LENGTH, THRESHOLDS, Holdout
from study.calibration.banks import fit_curves
from study.holdouts.ageing import CUT, population
from study.intervals import group_folds
from study.short_tests import intervals, resample
from study.workspace import CleanData

BENCHMARK = "arc"
AT_RANDOM, MIXTRAL, THEIR_MIXTRAL, LATE = "at random", "Mixtral", "Mixtral, ATLAS's matrix", "from May 2024"
ALL_MODELS, SAME_MODELS = "all models", "same models"


@dataclass(frozen=True)
class Design:
    """Models of the ARC matrix. `source` names the matrix that holds the test models' answers."""

    name: str
    training: pd.Index
    test: pd.Index
    source: str = BENCHMARK


def withheld_designs(clean: CleanData, n_folds: int, step: int = 1) -> list[Design]:
    """Random folds, Mixtral, and the late models, among every `step`th model.

    As in ATLAS, the late models' earlier relatives stay in their bank.
    """
    models = population(clean, BENCHMARK).iloc[::step]
    folds = group_folds(models.index.to_series(), n_folds, seed=0)
    mixtral = models["architecture"].str.startswith("Mixtral", na=False)
    theirs = clean.responses("arc_mixtral", include_sealed=True).models
    related = models["lineage"].isin(clean.models().loc[theirs, "lineage"])
    withheld = [(AT_RANDOM, folds == fold) for fold in range(n_folds)]
    withheld += [(MIXTRAL, mixtral), (LATE, models["evaluated"] >= CUT)]
    designs = [Design(name, models.index[~held], models.index[held]) for name, held in withheld]
    return [*designs, Design(THEIR_MIXTRAL, models.index[~mixtral & ~related], theirs, "arc_mixtral")]


def withholding_costs(clean: CleanData, designs: list[Design], *, n_draws: int) -> pd.DataFrame:
    """By `design`, `against` and `target`: the design's error over that of the random split.

    ATLAS compares with `all models`, which mixes the cost of withholding with that of who is tested.
    `same models` has only the design's own. Banks have different scales, so an error in ability is first
    divided by that of 100 random items in the same bank.
    """
    parts = run_tasks(partial(_errors, clean), designs, label="Withholding")
    found = pd.concat(parts, keys=[design.name for design in designs], names=["design"])
    at_random, tables = found.loc[AT_RANDOM], {}
    for design in (MIXTRAL, THEIR_MIXTRAL, LATE):
        own = found.loc[design]
        sides = {"withheld": own, ALL_MODELS: at_random}
        if design != THEIR_MIXTRAL:
            sides[SAME_MODELS] = at_random.loc[own.index]
        table = pd.concat({BENCHMARK: pd.concat(sides, names=["side"])}, names=["benchmark"])
        draws = resample(table, clean.models()["lineage"], n_draws).loc[BENCHMARK]
        ability, random, accuracy = (draws.xs(name, level="statistic") for name in table)
        for target, error in ((ABILITY, ability / random), (BANK_ACCURACY, accuracy)):
            tables[design, target] = intervals(error.loc["withheld"] / error.drop("withheld"))
    return pd.concat(tables, names=["design", "target", "against"])


def _errors(clean: CleanData, design: Design) -> pd.DataFrame:
    """Each test model's errors, as means over ATLAS's three thresholds."""
    test = clean.responses(design.source, include_sealed=True).select(models=design.test)
    everyone = clean.responses(BENCHMARK, include_sealed=True)
    holdout = Holdout(fit_curves(everyone.select(models=design.training, items=test.items), "3pl"), test)
    atlas = pd.concat([holdout.atlas(se=threshold)["error"] for threshold in THRESHOLDS], axis=1).mean(axis=1)
    random = holdout.random(RANDOM_LENGTH)["error"]
    return pd.DataFrame(
        {"ability": atlas[ABILITY], "random": random[ABILITY], "accuracy": atlas[BANK_ACCURACY]}
    )
