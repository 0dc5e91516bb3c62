"""The sampled test beside its rivals, in every cell. An *entry* is a method under a stopping rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from irtbench.ability.forms import short_form
from irtbench.ability.parts import score_part
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.parallel import run_tasks
from irtbench.responses import Responses
from irtbench.sampling.replay import replay_models
from irtbench.sampling.sampled_test import AccuracyTest
from study.accuracy import rivals
from study.adaptive.replication import metabench_items
from study.calibration.banks import default_bank, fit_curves
from study.holdouts.crossed import INFORMATION, Arm
from study.holdouts.crossed import RANDOM as AT_RANDOM
from study.short_tests import (
    NONE,
    POOLED,
    REAL_SHIFTS,
    STRONGER,
    ability_outcomes,
    hard_cases,
    make_cell,
    outcomes,
    repeated,
    runs_each,
    sample_of,
    summarise,
    tested_sets,
)
from study.workspace import CleanData

OURS, FOR_ABILITY, RANDOM = "sampled test", "sampled for ability", "random items"
ATLAS, ONE_PARAMETER, SEQUENCE = "ATLAS", "unfiltered 1PL", "confidence sequence"
FAQ, FAQ_WITHOUT, FAQ_OURS = "FAQ", "FAQ without replacement", "FAQ, our interval"
MEAN_RESIDUAL, RESIDUAL_WILSON = "3PL + mean residual", "3PL + mean residual, Wilson"
CURVES_ONLY, EQUAL_CHANCES = "sampled, curves only", "sampled, equal chances"
SCORE_RANDOM, SCORE_FIRST, SCORE_FORM = "score, random items", "score, first items", "score, fixed form"
SAMPLERS = [OURS, FAQ_OURS, FAQ_WITHOUT, FAQ, "AIPW", MEAN_RESIDUAL, RANDOM]
# These publish no interval for accuracy, and get the one that covers 95% of the bank's own models.
FITTED = [ATLAS, "Fluid", "tinyBenchmarks", "MetaBench", "greedy + ridge", "random + ridge"]
PREDICTORS = [ONE_PARAMETER, *FITTED]
SHORT, LENGTH, MARGIN, SE = 30, 100, 0.03, 0.1
AT_SHORT, AT_LENGTH, AT_MARGIN, AT_SE = ("30 items", "100 items", "3 points", "se 0.1")
EXAMPLE = ("arc", STRONGER)
SUITE, GRADED = "bbh_items", "math500"
_METABENCH_CURVES = {"arc": "3pl", "gsm8k": "2pl", "truthfulqa": "3pl"}  # its ARC has a 4PL, which we lack
_EXAMPLE_MODELS = 24

# A method, a rule, and its runs.
Entry = tuple[str, str, pd.DataFrame]


@dataclass(frozen=True)
class Contest:
    """Every method, fitted to one set of models. The sampled test runs `runs` times, and the others less."""

    bank: Bank
    rivals: dict[tuple[str, str], rivals.Rival]
    runs: int

    @classmethod
    def fit(
        cls,
        bank: Bank,
        training: Responses,
        lineages: pd.Series,
        runs: int,
        metabench: tuple[pd.Index, str] | None = None,
    ) -> "Contest":
        """`metabench` is its list of items and its curves, on a benchmark that it covers."""
        n, half = min(LENGTH, len(bank) - 1), runs // 2
        one_parameter = fit_curves(training, "1pl", filter_items=False)
        table, validation = rivals.factor_table(bank, training), rivals.validation_split(bank, training)
        querying = partial(rivals.active_querying, table, n, half, **rivals.tune_querying(validation, n))
        corrected, plain = Arm(bank, training, AT_RANDOM), Arm(one_parameter, training, AT_RANDOM, n)
        at_length = {
            FAQ: querying(),
            FAQ_WITHOUT: querying(replace=False),
            FAQ_OURS: querying(replace=False, design=AccuracyTest(bank).design),
            "AIPW": rivals.aipw(training, n, half),
            MEAN_RESIDUAL: lambda tested: corrected.run(tested, runs)["with"],
            ONE_PARAMETER: lambda tested: plain.run(tested, runs)["without"],
            ATLAS: rivals.adaptive_test(bank, training, "atlas", n),
            "Fluid": rivals.adaptive_test(fit_curves(training, "2pl"), training, "fluid", n),
            "tinyBenchmarks": rivals.tiny_benchmarks(table, validation, training, n),
            "greedy + ridge": rivals.greedy_ridge(training, lineages, n),
            "random + ridge": rivals.random_ridge(training, n, half),
        }
        if metabench:
            at_length["MetaBench"] = rivals.metabench(*metabench, training)  # with its own 145 to 237 items
        found = {(method, AT_LENGTH): rival for method, rival in at_length.items()}
        found[SEQUENCE, AT_MARGIN] = rivals.confidence_sequence(one_parameter, MARGIN, runs // 10)
        for method, wilson in ((MEAN_RESIDUAL, False), (RESIDUAL_WILSON, True)):
            found[method, AT_MARGIN] = rivals.residual_to_margin(bank, MARGIN, half, wilson=wilson)
        return cls(bank, found, runs)

    def entries(self, tested: Responses) -> list[Entry]:
        return [*self.of_accuracy(tested), *self.of_ability(tested), *self.of_parts(tested)]

    def of_accuracy(self, tested: Responses) -> Iterator[Entry]:
        """Ours, ours with one part taken away at a time, and the rivals."""
        sample = partial(sampled, tested=tested)
        yield from sample(OURS, self.bank, runs=self.runs)
        yield from sample(RANDOM, tested.items, runs=self.runs // 2)
        ablated = partial(sample, runs=self.runs // 2, rules=[AT_LENGTH])
        yield from ablated(CURVES_ONLY, replace(self.bank, predictor=None))
        yield from ablated(EQUAL_CHANCES, self.bank, max_exposure=0.999)  # a cap makes the chances equal
        for (method, rule), rival in self.rivals.items():
            yield method, rule, rival(tested)

    def of_ability(self, tested: Responses) -> Iterator[Entry]:
        """Each test with its own interval for the whole bank's ability."""
        sample = partial(sampled, source=self.bank, tested=tested, ability=True)
        for method, aim, stop in ((OURS, "accuracy", AT_MARGIN), (FOR_ABILITY, "ability", AT_SE)):
            yield from sample(method, rules=[AT_SHORT, AT_LENGTH], runs=self.runs // 4, draw_for=aim)
            yield from sample(method, rules=[stop], runs=self.runs // 12)  # these are slow
        limits = {AT_SHORT: (None, SHORT), AT_LENGTH: (None, LENGTH), AT_SE: (SE, None)}
        for rule, (se, most) in limits.items():
            yield ATLAS, rule, rivals.published_test(tested, self.bank, "atlas", se=se, max_items=most)

    def of_parts(self, tested: Responses) -> Iterator[Entry]:
        """`score` on a part of a run. It gives both accuracy and ability, and may give no interval."""
        rng, size = np.random.default_rng(0), len(tested.items)
        for rule, length in ((AT_SHORT, SHORT), (AT_LENGTH, min(LENGTH, len(self.bank) - 1))):
            rows = repeated(tested, self.runs // 2)
            first = np.arange(size) < length
            parts = {
                SCORE_RANDOM: (rows, rng.permuted(np.broadcast_to(first, (len(rows), size)), axis=1)),
                SCORE_FIRST: (repeated(tested, 1), first),
                SCORE_FORM: (repeated(tested, 1), tested.items.isin(short_form(self.bank, length))),
            }
            for method, (some, asked) in parts.items():
                runs = _score(np.where(asked, tested.values[some], np.nan), tested.items, self.bank)
                yield method, rule, runs.assign(model=tested.models[some], n_items=length)


def sampled(
    method: str,
    source: Bank | pd.Index,
    tested: Responses,
    *,
    runs: int,
    rules: Sequence[str] = (AT_SHORT, AT_LENGTH, AT_MARGIN),
    draw_for: str = "accuracy",
    ability: bool = False,
    **settings: Any,
) -> Iterator[Entry]:
    """About `runs` sampled tests under each rule, of a random few models if there are more than that."""
    tested = sample_of(tested, runs)
    fixed = {"se": 0} if draw_for == "ability" else {"margin": None}
    stops: dict[str, dict[str, Any]] = {
        AT_SHORT: {"max_items": SHORT, **fixed},
        AT_LENGTH: {"max_items": min(LENGTH, len(tested.items) - 1), **fixed},
        AT_MARGIN: {"margin": MARGIN},
        AT_SE: {"se": SE},
    }
    for rule in rules:
        test = AccuracyTest(source, **stops[rule], **settings)
        yield method, rule, replay_models(test, tested, runs=runs_each(tested, runs), ability=ability)


def _score(answers: np.ndarray, items: pd.Index, bank: Bank) -> pd.DataFrame:
    names = {
        "low": "theta_low",
        "high": "theta_high",
        "full_accuracy_low": "low",
        "full_accuracy_high": "high",
    }
    part = Responses(answers, [f"{row:06}" for row in range(len(answers))], items)
    table = score_part(part, bank).rename(columns=names | {"full_accuracy": "accuracy"})
    return table.reset_index(drop=True)


def judge(entries: Iterable[Entry], tested: Responses, bank: Bank) -> dict[str, pd.DataFrame]:
    """The outcomes for accuracy, as `methods`, and for ability, as `abilities`, by method, rule and model.

    An entry that was run twice counts the first time.
    """
    truth = estimate_abilities(tested, bank)["theta"]
    found: dict[str, dict] = {"methods": {}, "abilities": {}}
    for method, rule, runs in entries:
        if "accuracy" in runs:
            found["methods"].setdefault((method, rule), outcomes(runs, tested))
        if "theta" in runs:
            found["abilities"][method, rule] = ability_outcomes(runs, truth)
    return {name: pd.concat(tables, names=["method", "rule"]) for name, tables in found.items() if tables}


def run_cells(
    clean: CleanData, benchmarks: Sequence[str], *, runs: int, n_draws: int
) -> dict[str, pd.DataFrame]:
    """`methods` and `abilities`, each by benchmark, shift, method, rule and statistic."""
    parts = run_tasks(partial(_run_cell, clean, runs), product(benchmarks, REAL_SHIFTS), label="Cells")
    summaries = {}
    for name in ("methods", "abilities"):
        by_cell = {cell: tables[name] for part in parts for cell, tables in part.items() if name in tables}
        table = pd.concat(by_cell, names=["benchmark", "shift"])
        summaries[name] = summarise(table, clean.models()["lineage"], n_draws)
    return summaries


def _run_cell(clean: CleanData, runs: int, task: tuple[str, str]) -> dict[tuple, dict[str, pd.DataFrame]]:
    """Outcomes by benchmark and shift. The bank with no shift also serves scrambled models and hard cases."""
    cell = make_cell(clean, *task)
    bank, metabench = default_bank(cell.training), None
    if f"metabench_{cell.benchmark}" in clean.names("published"):
        metabench = metabench_items(clean, cell.benchmark), _METABENCH_CURVES[cell.benchmark]
    contest = Contest.fit(bank, cell.training, cell.models["lineage"], runs, metabench)
    found = {}
    for shift, tested in tested_sets(cell).items():
        found[cell.benchmark, shift] = judge(contest.entries(tested), tested, bank)
    if cell.shift == NONE:
        for shift, tested in hard_cases(cell).items():
            found[cell.benchmark, shift] = judge(sampled(OURS, bank, tested, runs=runs), tested, bank)
    return found


def other_scores(clean: CleanData, *, runs: int, n_draws: int) -> pd.DataFrame:
    """Two scores that are no plain share of right answers, by benchmark, shift, method, rule and statistic.

    BBH's is the mean over its subtasks, and its simple rival draws as many items from each. MATH500's items
    are means over many trials. We test its models that score 1% to 10%, or else the weakest, with no bank.
    """
    found = {}
    for shift in (NONE, STRONGER):
        cell = make_cell(clean, SUITE, shift, use_seal=False)
        subtasks = pd.Series(cell.tested.domains)
        weights = 1 / subtasks.map(subtasks.value_counts())
        training, tested = (side.replace(weights=weights) for side in (cell.training, cell.tested))
        ours = sampled(OURS, default_bank(training), tested, runs=runs)
        plain = sampled(RANDOM, tested.items, tested, runs=runs, weights=weights)
        stratified = "stratified items", AT_LENGTH, rivals.stratified(tested, subtasks, LENGTH, runs)
        for method, rule, table in (*ours, *plain, stratified):
            found[SUITE, shift, method, rule] = outcomes(table, tested)
    graded = clean.responses(GRADED, include_sealed=True)
    accuracy = graded.accuracy()
    weak = graded.select(
        models=accuracy.index[accuracy.between(0.01, max(0.1, accuracy[accuracy > 0.01].min()))]
    )
    for method, rule, table in sampled(RANDOM, weak.items, weak, runs=2 * runs):
        found[GRADED, "under 10%", method, rule] = outcomes(table, weak)
    table = pd.concat(found, names=["benchmark", "shift", "method", "rule"])
    models = table.index.unique("model").to_series()
    return summarise(table, clean.models()["lineage"].reindex(models).fillna(models), n_draws).drop(POOLED)


def example(clean: CleanData) -> pd.DataFrame:
    """One run of a chosen and of a sampled test, on a bank of weak models, for models of every strength."""
    training, everyone = make_cell(clean, *EXAMPLE).training, make_cell(clean, EXAMPLE[0], NONE).tested
    accuracy, bank = everyone.accuracy(), default_bank(training)
    levels = np.linspace(accuracy.min(), accuracy.max(), _EXAMPLE_MODELS)
    chosen = everyone.select(models={(accuracy - level).abs().idxmin() for level in levels})
    ((_, _, ours),) = sampled(OURS, bank, chosen, runs=len(chosen.models), rules=[AT_LENGTH])
    runs = {"adaptive test": Arm(bank, training, INFORMATION).run(chosen, 1)["without"], OURS: ours}
    return first_runs(runs, chosen, training)


def first_runs(runs: dict[str, pd.DataFrame], tested: Responses, training: Responses) -> pd.DataFrame:
    """By method and model: its first run, beside its `truth` and the accuracy of the bank's best model."""
    firsts = {
        method: one.groupby("model")[["accuracy", "low", "high"]].first() for method, one in runs.items()
    }
    table = pd.concat(firsts, names=["method"]).rename(columns={"accuracy": "estimate"})
    table = table.join(tested.accuracy().rename("truth"), on="model")
    return table.assign(bank_best=training.accuracy().max())
