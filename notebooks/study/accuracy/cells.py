"""The cells of the study: which models fit the bank, and which are tested.

The sampled test's settings were chosen on the unsealed lineages and on the first 104 SWE-bench agents. So on
the leaderboards only sealed lineages are tested. On SWE-bench the `later` cell tests the other 30 agents, and
the other cells include agents from the first 104.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irtbench.ability.scorecard import with_scores
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.errors import IrtbenchWarning
from irtbench.responses import Responses
from irtbench.sampling.predictor import with_predictor
from study.clean import CleanData
from study.intervals import group_folds

REAL_SHIFTS = NONE, FAMILY, LATER, STRONGER = ("none", "family", "later", "stronger")
SCRAMBLED = "scrambled"
SHIFTS = (*REAL_SHIFTS, SCRAMBLED)
EXTREMES = {"simulated 3%": 0.03, "simulated 97%": 0.97}
REAL_EXTREME = "real 3%"
EASIEST_LOST = "simulated regression"
AGENTS = "swebench_verified"
LAST_AGENTS = 30
_BANK_SHARE, _TESTED_SHARE = 0.5, 0.3
_NEAR_3_PERCENT, _FEWEST_NEAR = (0.015, 0.045), 10
_EASIEST = 0.03


@dataclass(frozen=True)
class Cell:
    """`models` has the `lineage`, `family` and `date` of both sides."""

    benchmark: str
    shift: str
    training: Responses
    tested: Responses
    models: pd.DataFrame


def make_cell(clean: CleanData, benchmark: str, shift: str, *, use_seal: bool = True) -> Cell:
    """One of the real shifts. With `use_seal`, only sealed lineages are tested, if the benchmark has any."""
    responses = clean.responses(benchmark, include_sealed=True)
    models = clean.models().loc[responses.models]
    if benchmark in (evaluated := clean.table("evaluation_dates")):
        models["date"] = evaluated[benchmark]
    models["sealed"] &= use_seal
    has_seal = models["sealed"].any()
    in_bank, tested = _sides(models, responses.accuracy(), shift, has_seal=has_seal)
    held_out = models["sealed"] if has_seal else ~in_bank
    training = responses.select(models=models.index[in_bank & ~held_out])
    test = responses.select(models=models.index[tested & held_out])
    return Cell(benchmark, shift, training, test, models[["lineage", "family", "date"]])


def _sides(
    models: pd.DataFrame, accuracy: pd.Series, shift: str, *, has_seal: bool
) -> tuple[pd.Series, pd.Series]:
    """Which models may be in the bank, and which may be tested."""
    if shift == NONE:
        tested = models["sealed"] if has_seal else group_folds(models["lineage"], 4, seed=0) == 0
    elif shift == FAMILY:
        families = models.loc[models["sealed"] == has_seal, "family"]
        tested = models["family"] == families[families != "unknown"].mode()[0]
    elif shift == LATER and not has_seal:
        tested = models["date"].rank(method="first") > len(models) - min(LAST_AGENTS, len(models) // 3)
    else:
        place = (models["date"] if shift == LATER else accuracy).rank(pct=True)
        return place <= _BANK_SHARE, place > 1 - _TESTED_SHARE
    return ~tested, tested


def default_bank(training: Responses) -> Bank:
    """The bank that `irtbench fit` would make."""
    return with_predictor(with_scores(fit_curves(training), training), training)


def fit_curves(responses: Responses, model: str | None = None, **options: Any) -> Bank:
    """`calibrate`, with no warning but of convergence: the samples are small or narrow on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?!.*converge)", IrtbenchWarning)
        return calibrate(responses, model, **options)


def tested_sets(cell: Cell) -> dict[str, Responses]:
    """The tested models by shift. The bank with no shift also serves the scrambled one."""
    return {cell.shift: cell.tested} | ({SCRAMBLED: scrambled(cell.tested)} if cell.shift == NONE else {})


def scrambled(tested: Responses) -> Responses:
    """The same answers under shuffled item ids, so that all that the bank knows of an item is wrong."""
    return Responses(tested.values, tested.models, np.random.default_rng(0).permutation(tested.items))


def hard_cases(cell: Cell) -> dict[str, Responses]:
    """Models near 3% and 97%, and models that have regressed on the bank's easiest 3% of items.

    A simulated model is a real one whose right answers, or wrong ones, are thinned at random, or whose
    answers to those items are made wrong.
    """
    tested, easiness = cell.tested, cell.training.item_accuracy()
    accuracy, rng = tested.accuracy(), np.random.default_rng(0)
    kept = easiness.rank(method="first", pct=True).to_numpy() <= 1 - _EASIEST
    sets = {EASIEST_LOST: tested.replace(values=tested.values * kept)}
    for name, level in EXTREMES.items():
        common = round(level)
        rare = tested.values != common
        kept = rng.random(rare.shape) * rare.mean(axis=1, keepdims=True) < abs(level - common)
        thinned = Responses(np.where(kept, tested.values, common), tested.models, tested.items)
        sets[name] = thinned.select(models=tested.models[rare.mean(axis=1) > abs(level - common)])
    near = accuracy.between(*_NEAR_3_PERCENT)
    if near.sum() >= _FEWEST_NEAR:
        sets[REAL_EXTREME] = tested.select(models=accuracy.index[near])
    return sets
