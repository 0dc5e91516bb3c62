"""What every check starts from: a benchmark with its bank, and banks fitted without each third of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import pandas as pd

from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.irt.simulate import simulate_responses
from irtbench.parallel import run_tasks
from irtbench.responses import Responses
from study.intervals import group_folds
from study.workspace import CleanData, Results

N_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Case:
    """`responses` cover every item of the benchmark, and `lineages` are those of its models."""

    responses: Responses
    bank: Bank
    lineages: pd.Series

    @cached_property
    def answers(self) -> Responses:
        """The responses to the bank's items."""
        return self.responses.select(items=self.bank.items.index)

    @cached_property
    def abilities(self) -> pd.DataFrame:
        # Rounded so that identical rows tie, whatever their place in a matrix product.
        return estimate_abilities(self.answers, self.bank).round(8)

    def among(self, models: pd.Index) -> "Case":
        responses = self.responses.select(models=models)
        return Case(responses, self.bank, self.lineages[responses.models])

    def simulated(self, seed: int = 0) -> "Case":
        """The same models at the same abilities, answering independently as the bank says."""
        return replace(self, responses=simulate_responses(self.bank, self.abilities["theta"], seed=seed))


@dataclass(frozen=True, eq=False)
class Fold:
    """Two sets of lineages. Both carry the 3PL bank that was filtered and fitted on `training`."""

    training: Case
    test: Case


def load_cases(clean: CleanData, results: Results, names: Iterable[str]) -> dict[str, Case]:
    lineages, matrices = clean.models()["lineage"], {name: clean.responses(name) for name in names}
    return {name: Case(one, results.bank(name), lineages[one.models]) for name, one in matrices.items()}


def cross_fit(cases: Mapping[str, Case]) -> dict[str, list[Fold]]:
    """Every model is in one test set, and no relative of it is in that fold's training set."""
    tasks = [(case, number) for case in cases.values() for number in range(N_FOLDS)]
    folds = iter(run_tasks(_fold, tasks, label="Refitting"))
    return {name: list(islice(folds, N_FOLDS)) for name in cases}


def _fold(task: tuple[Case, int]) -> Fold:
    case, number = task
    held_out = group_folds(case.lineages, N_FOLDS, seed=0) == number
    training = case.among(held_out.index[~held_out])
    test = case.among(held_out.index[held_out])
    bank = calibrate(training.responses, "3pl")
    return Fold(replace(training, bank=bank), replace(test, bank=bank))
