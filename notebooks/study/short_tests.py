"""How every study judges a short test: which models fit its bank, which it tests, and how far it errs.

A *cell* is a benchmark under a *shift*, the way in which the tested models differ from the bank's.
*Runs* have a row per test: `model`, `n_items`, `accuracy`, `low` and `high`.
*Outcomes* have a row per model, with the means over its runs.

The sampled test's settings were chosen on the unsealed lineages and on the first 104 SWE-bench agents. So on
the leaderboards only sealed lineages are tested. On SWE-bench the `later` cell tests the other 30 agents, and
the other cells include agents from the first 104.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.resampling import sample_and_resamples, weighted_means
from irtbench.responses import Responses
from study.datasets import for_each
from study.intervals import group_folds
from study.workspace import CleanData

REAL_SHIFTS = NONE, FAMILY, LATER, STRONGER = ("none", "family", "later", "stronger")
SCRAMBLED = "scrambled"
EXTREMES = {"simulated 3%": 0.03, "simulated 97%": 0.97}
REAL_EXTREME = "real 3%"
EASIEST_LOST = "simulated regression"
AGENTS = "swebench_verified"
LAST_AGENTS = 30
_BANK_SHARE, _TESTED_SHARE = 0.5, 0.3
_NEAR_3_PERCENT, _FEWEST_NEAR = (0.015, 0.045), 10
_EASIEST = 0.03
POOLED = "all"  # the name of the mean over benchmarks
_ROUNDING = 1e-6


# Which models fit the bank, and which are tested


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


def sample_of(responses: Responses, n_models: int) -> Responses:
    """At most this many of the models, at random."""
    return responses.select(models=np.random.default_rng(0).permutation(responses.models)[:n_models])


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


# From runs to outcomes, and their means with intervals


def as_runs(
    models: pd.Index, asked: Iterable[np.ndarray], estimate: np.ndarray, margin: ArrayLike
) -> pd.DataFrame:
    """`asked` has the positions of each test's items."""
    accuracy, low, high = np.clip([estimate, estimate - margin, estimate + margin], 0, 1)
    runs = pd.DataFrame({"model": models, "accuracy": accuracy, "low": low, "high": high})
    runs["asked"] = pd.Series(list(asked), dtype=object)
    return runs.assign(n_items=runs["asked"].map(len))


def repeated(tested: Responses, runs: int) -> np.ndarray:
    """Row numbers in which every model stands equally often, and about `runs` in all."""
    return np.arange(len(tested.models)).repeat(runs_each(tested, runs))


def runs_each(tested: Responses, runs: int) -> int:
    return max(1, round(runs / len(tested.models)))


def outcomes(runs: pd.DataFrame, tested: Responses) -> pd.DataFrame:
    """`random_square` is the mean squared error of as many random items, S^2 (1 / n - 1 / N)."""
    truth, size = tested.accuracy(), len(tested.items)
    squares = (tested.values - truth.to_numpy()[:, None]) ** 2
    spread = pd.Series((squares * tested.cell_weights()).sum(axis=1) * size / (size - 1), tested.models)
    table = errors(runs, truth).assign(square=lambda table: table["bias"] ** 2)
    table["random_square"] = runs["model"].map(spread) * (1 / runs["n_items"] - 1 / size)
    return table.groupby(runs["model"]).mean()


def ability_outcomes(runs: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    """The same for runs with `theta`, `theta_low` and `theta_high`, against the whole bank's ability."""
    return errors(runs, truth, ("theta", "theta_low", "theta_high")).groupby(runs["model"]).mean()


def errors(
    runs: pd.DataFrame, truth: pd.Series, columns: Sequence[str] = ("accuracy", "low", "high")
) -> pd.DataFrame:
    """Each run's signed and absolute error. An interval that was not `printed` has no coverage."""
    estimate, low, high = (runs[name] for name in columns)
    actual = runs["model"].map(truth).astype(float)
    table = pd.DataFrame({"items": runs["n_items"], "bias": estimate - actual, "width": high - low})
    covered = covers(low, high, actual).astype(float).where(low.notna())
    table = table.assign(error=table["bias"].abs(), coverage=covered, printed=low.notna().astype(float))
    return table.join(runs.filter(["cost", "at_cap"]))


def covers(low: Any, high: Any, truth: Any) -> Any:
    """Whether each interval holds the truth. One that has shrunk to a point may miss it by rounding."""
    return (low - _ROUNDING <= truth) & (truth <= high + _ROUNDING)


def over_benchmarks(
    analysis: Callable[..., pd.DataFrame],
    clean: CleanData,
    benchmarks: Iterable[str],
    *,
    n_draws: int,
    **options: Any,
) -> pd.DataFrame:
    """`summarise` the outcomes that `analysis(benchmark, clean, **options)` gives on each benchmark."""
    table = for_each("benchmark", analysis, {name: name for name in benchmarks}, clean=clean, **options)
    return summarise(table, clean.models()["lineage"], n_draws)


def summarise(table: pd.DataFrame, lineages: pd.Series, n_draws: int) -> pd.DataFrame:
    """The means that `resample` gives, with their 95% intervals."""
    return intervals(resample(table, lineages, n_draws))


def resample(table: pd.DataFrame, lineages: pd.Series, n_draws: int) -> pd.DataFrame:
    """The means of outcomes that are indexed by benchmark, any labels, and model.

    There is a row per benchmark, labels and `statistic`. Column 0 is the sample's, and each other is that of
    a resample of lineages. All rows share the resamples, so a ratio of two rows is paired.
    `efficiency` is random items' mean squared error over the test's. The benchmark `all` is the mean over
    benchmarks, and for efficiency their median.
    """
    models = table.index.unique("model").sort_values()
    weights = sample_and_resamples(lineages[models], n_draws, seed=0)
    levels = table.index.names[:-1]
    rows: dict[tuple, np.ndarray] = {}
    for labels, part in table.groupby(levels, sort=False):
        own = weights[:, models.get_indexer(part.index.get_level_values("model"))]
        means = weighted_means(part.dropna(axis=1, how="all"), own)
        if "square" in means:
            square = means.pop("square")  # 0 if the test used up the benchmark
            means["rmse"] = np.sqrt(square)
            means["efficiency"] = means.pop("random_square") / square.where(square > _ROUNDING**2)
        rows |= {(*labels, statistic): values.to_numpy() for statistic, values in means.items()}
    index = pd.MultiIndex.from_tuples(rows, names=[*levels, "statistic"])
    draws = pd.DataFrame(np.array(list(rows.values())), index)
    across = draws.groupby(list(index.names[1:]))
    pooled = across.mean()
    pooled.update(across.median().query("statistic == 'efficiency'"))
    return pd.concat([draws, pd.concat({POOLED: pooled}, names=["benchmark"])]).sort_index()


def intervals(draws: pd.DataFrame) -> pd.DataFrame:
    """`estimate`, `low` and `high` of each row of `resample`."""
    low, high = draws.iloc[:, 1:].T.quantile([0.025, 0.975]).to_numpy()
    return pd.DataFrame({"estimate": draws[0], "low": low, "high": high}).round(4)
