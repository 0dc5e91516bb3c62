"""ATLAS and Fluid Benchmarking from scratch, and how well the published lists' curves fit."""

from collections.abc import Iterable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from irtbench.ability.adaptive import replay
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.linking import partition
from irtbench.irt.simulate import simulate_responses
from irtbench.parallel import run_tasks
from irtbench.responses import Responses
from study.accuracy.rivals import greedy_ridge, published_test, scored_runs
from study.calibration.banks import fit_curves
from study.checks.assumptions import refitted_m2
from study.intervals import group_folds
from study.short_tests import NONE, errors, intervals, make_cell, resample
from study.workspace import CleanData

THRESHOLDS = (0.1, 0.2, 0.3)
RANDOM_LENGTH = 100
FLUID_LENGTHS = (10, RANDOM_LENGTH)
FINEST, RANDOM = f"atlas {THRESHOLDS[0]}", f"random@{RANDOM_LENGTH}"
ABILITY, EAP, BANK_ACCURACY, RANK = "ability", "EAP ability", "bank accuracy", "rank"
# Of the pairs that Hofmann et al. (2025) use, the one for which we have a full matrix.
_SIBLINGS = {"arc": "mmlu"}
_RANDOM_FORMS = 4
_RANKED_FORMS = 20


class Holdout:
    """Tests of models that the bank has not seen, judged against what all of the bank's items give them.

    Outcomes are by `target` and model. The targets are the ability (WLE, as in ATLAS), the ability by EAP,
    and accuracy on the bank's items.
    """

    def __init__(self, bank: Bank, tested: Responses) -> None:
        self.bank = bank
        self.tested = tested.select(items=bank.items.index)
        self.truth = {
            ABILITY: estimate_abilities(self.tested, bank)["theta"],
            EAP: estimate_abilities(self.tested, bank, method="eap")["theta"],
            BANK_ACCURACY: self.tested.accuracy(),
        }

    def outcomes(self, runs: pd.DataFrame) -> pd.DataFrame:
        ability, accuracy = ("theta", "theta_low", "theta_high"), ("bank_accuracy", "none", "none")
        tables = {
            target: errors(runs.assign(none=np.nan), truth, accuracy if target == BANK_ACCURACY else ability)
            .groupby(runs["model"])
            .mean()[["items", "error", "coverage"]]
            for target, truth in self.truth.items()
        }
        return pd.concat(tables, names=["target"])

    def atlas(self, **limits: float | None) -> pd.DataFrame:
        return self.outcomes(published_test(self.tested, self.bank, "atlas", **limits))

    def random(self, length: int) -> pd.DataFrame:
        """Random lists of bank items, scored by EAP. Every model draws its own, since relatives err alike."""
        rng, frame = np.random.default_rng(length), self.tested.to_frame()
        asked = np.broadcast_to(np.arange(len(self.bank)) < length, frame.shape)
        forms = (frame.where(rng.permuted(asked, axis=1)) for _ in range(_RANDOM_FORMS))
        runs = [scored_runs(answers, on_fine_grid(answers, self.bank), self.bank) for answers in forms]
        return self.outcomes(pd.concat(runs, ignore_index=True))


def on_fine_grid(answers: pd.DataFrame, bank: Bank) -> pd.DataFrame:
    """The EAP on a grid that resolves the posterior, with ATLAS's error, 1 / sqrt(information + 1).

    `answers` is models by bank items, with NaN where an item was not asked.
    """
    theta = estimate_abilities(Responses.from_frame(answers), bank, method="eap")["theta"][answers.index]
    information = (bank.information(theta) * answers.notna()).sum(axis=1)
    return pd.DataFrame({"theta": theta, "se": (information + 1) ** -0.5})


def exposure(seen: pd.DataFrame) -> dict[str, float]:
    """Exposure and overlap, from a table of tests by bank items that is true where an item was asked.

    An item's exposure is the share of tests that had it. `mean_exposure` is over the bank, and
    `used_exposure` over the items that were asked at all, as ATLAS reports it. `overlap` is the share of
    its items that a test has in common with another, on average.
    """
    shares, n_tests = seen.mean(), len(seen)
    return {
        "mean_exposure": shares.mean(),
        "used_exposure": shares[shares > 0].mean(),
        "max_exposure": shares.max(),
        "overlap": (n_tests * (shares**2).sum() / shares.sum() - 1) / (n_tests - 1),
    }


def cross_validate(
    clean: CleanData, benchmarks: Iterable[str], *, n_folds: int, n_draws: int
) -> dict[str, pd.DataFrame]:
    """Each fold of lineages is tested on a bank of the others.

    `cv_means` has each method's statistics, `cv_ratios` its error over another's, and `cv_exposure` the reuse
    of items. `atlas 0.1` has a threshold, and `fluid@10` a length.
    """
    tasks = list(product(benchmarks, range(n_folds)))
    parts = run_tasks(partial(_fold, clean, n_folds), tasks, label="Cross-validating")
    names = [name for name, _ in tasks]
    outcomes, reuse = (pd.concat(part, keys=names, names=["benchmark"]) for part in zip(*parts, strict=True))
    draws = resample(outcomes, clean.models()["lineage"], n_draws)
    error = draws.xs("error", level="statistic")
    pairs = [(FINEST, RANDOM), ("atlas 2pl", FINEST)]
    pairs += [(f"fluid@{length}", f"mean@{length}") for length in FLUID_LENGTHS]
    ratios = {pair: error.xs(pair[0], level="method") / error.xs(pair[1], level="method") for pair in pairs}
    finest = error.xs(FINEST, level="method")
    ratios[FINEST, "its WLE reference"] = finest.xs(EAP, level="target", drop_level=False).div(
        finest.xs(ABILITY, level="target")
    )
    return {
        "cv_means": intervals(draws),
        "cv_ratios": intervals(pd.concat(ratios, names=["method", "against"]).dropna(how="all")),
        "cv_exposure": reuse.groupby(["benchmark", "method"]).mean(),
    }


def _fold(clean: CleanData, n_folds: int, task: tuple[str, int]) -> tuple[pd.DataFrame, pd.DataFrame]:
    name, fold = task
    responses = clean.responses(name)
    held_out = group_folds(clean.models().loc[responses.models, "lineage"], n_folds, seed=0) == fold
    training, tested = (responses.select(models=responses.models[side]) for side in (~held_out, held_out))
    three, two = (Holdout(fit_curves(training, model), tested) for model in ("3pl", "2pl"))
    found, reuse = {RANDOM: three.random(RANDOM_LENGTH)}, {}
    for threshold in THRESHOLDS:
        run = replay(tested, three.bank, preset="atlas", se=threshold)
        table = three.outcomes(scored_runs(three.tested.to_frame().where(run.seen), run.scores, three.bank))
        found[f"atlas {threshold}"] = table.assign(saved=1 - table["items"] / len(three.bank))
        reuse[f"atlas {threshold}"] = exposure(run.seen)
    found["atlas 2pl"] = two.atlas(se=THRESHOLDS[0]).loc[[BANK_ACCURACY]]  # its abilities have another scale
    if name in _SIBLINGS:
        found |= sibling_ranks(tested, two.bank, clean.table("scores_v1")[_SIBLINGS[name]])
    return pd.concat(found, names=["method"]), pd.DataFrame(reuse).T.rename_axis("method")


def sibling_ranks(tested: Responses, bank: Bank, sibling: pd.Series) -> dict[str, pd.DataFrame]:
    """Fluid Benchmarking's validity: how far a model's rank is from its rank on a sibling benchmark.

    The `error` is that distance as a share of the models. `fluid` ranks by its ability, `mean` by the share
    right of random items, and `whole` by the share right of all items.
    """
    sibling = sibling.reindex(tested.models).dropna()
    tested = tested.select(models=sibling.index)

    def distance(scores: pd.Series) -> pd.Series:
        return (scores.round(8).rank(pct=True) - sibling.rank(pct=True)).abs()

    rng = np.random.default_rng(tested.shape)
    found = {"whole": distance(tested.accuracy())}
    for length in FLUID_LENGTHS:
        forms = (tested.select(items=rng.permutation(tested.items)[:length]) for _ in range(_RANKED_FORMS))
        found[f"mean@{length}"] = pd.concat([distance(form.accuracy()) for form in forms], axis=1).mean(
            axis=1
        )
        found[f"fluid@{length}"] = distance(
            replay(tested, bank, preset="fluid", max_items=length).scores["theta"]
        )
    return {name: pd.concat({RANK: gaps.to_frame("error")}, names=["target"]) for name, gaps in found.items()}


def sealed_tests(benchmark: str, clean: CleanData, lengths: Iterable[int]) -> pd.DataFrame:
    """On the sealed lineages: three ways to choose items at each length, and why ATLAS's intervals miss.

    `fine grid` scores ATLAS's finest tests without its coarse grid. `simulated` answers are drawn from the
    bank at the same abilities, so that the 3PL is true.
    """
    cell = make_cell(clean, benchmark, NONE)
    bank = fit_curves(cell.training, "3pl")
    real = Holdout(bank, cell.tested)
    found = {}
    for length in lengths:
        found[f"atlas@{length}"] = real.atlas(se=None, max_items=length)
        found[f"random@{length}"] = real.random(length)
        runs = greedy_ridge(cell.training.select(items=bank.items.index), cell.models["lineage"], length)
        greedy = errors(runs(real.tested), real.truth[BANK_ACCURACY]).set_axis(real.tested.models)
        found[f"greedy@{length}"] = pd.concat({BANK_ACCURACY: greedy[["items", "error"]]}, names=["target"])
    twin = Holdout(bank, simulate_responses(bank, real.truth[ABILITY], seed=0))
    for prefix, holdout in (("", real), ("simulated ", twin)):
        run = replay(holdout.tested, bank, preset="atlas", se=THRESHOLDS[0])
        answers = holdout.tested.to_frame().where(run.seen)
        for name, scores in ((FINEST, run.scores), ("fine grid", on_fine_grid(answers, bank))):
            found[prefix + name] = holdout.outcomes(scored_runs(answers, scores, bank))
    return pd.concat(found, names=["method"]).drop(EAP, level="target")


def list_fits(clean: CleanData, benchmark: str) -> pd.DataFrame:
    """By `items` and `curves`: the RMSEA of M2, with the curves fitted to that list alone on the same models.

    ATLAS fits a 3PL to blocks of about 100 filtered items, of which this is the first. MetaBench and
    tinyBenchmarks have their own published lists. The interval takes the models as unrelated.
    """
    responses = clean.responses(benchmark)
    filtered = responses.select(items=fit_curves(responses, "1pl").items.index)
    lists = {
        "ATLAS": partition(filtered)[0].items,
        "MetaBench": metabench_items(clean, benchmark),
        "tinyBenchmarks": clean.responses(f"panel_{benchmark}").items,
    }
    rows = {
        (name, curves): refitted_m2(responses.select(items=items), curves)[["rmsea", "low", "high"]]
        for (name, items), curves in product(lists.items(), ("2pl", "3pl"))
    }
    return pd.DataFrame(rows).T.rename(columns={"rmsea": "estimate"}).rename_axis(["items", "curves"])


def metabench_items(clean: CleanData, benchmark: str) -> pd.Index:
    return pd.Index(clean.published(f"metabench_{benchmark}").query("version == 'primary'")["item"])
