"""What a bank's age, or a model's distance beyond it, costs a prediction and the sampled test."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.responses import Responses
from irtbench.sampling.predictor import with_predictor
from irtbench.sampling.replay import replay_models
from irtbench.sampling.sampled_test import AccuracyTest
from study.calibration.banks import default_bank, fit_curves
from study.holdouts.crossed import INFORMATION, LENGTH, RANDOM, Arm
from study.short_tests import AGENTS, STRONGER, make_cell, outcomes, runs_each, summarise
from study.workspace import CleanData

CUT = pd.Timestamp("2024-05-01")
OLD, FRESH, WEAK, RENEWED, REFITTED = "old", "fresh", "recent but weak", "renewed", "refitted"
DEFAULT_CURVES, ONE_PARAMETER, SAMPLED = ("filtered curves", "unfiltered 1PL", "sampled test")
STRONG = 0.95  # a model is strong if its accuracy is above this quantile of the oldest bank's models
RECENT_MODELS = 20
_FIRST_AGENTS = 20
ADAPTIVE_CURVES = "filtered curves, adaptive"
# Each band's upper edge, in points of accuracy above the bank's best model.
DISTANCES = {"within": 0, "0 to 5": 5, "5 to 10": 10, "10 to 20": 20, "over 20": 100}


def population(clean: CleanData, benchmark: str) -> pd.DataFrame:
    """Every model, sealed or not, with its `accuracy` and the day on which it was `evaluated`."""
    accuracy = clean.responses(benchmark, include_sealed=True).accuracy()
    models = clean.models().loc[accuracy.index]
    return models.assign(accuracy=accuracy, evaluated=clean.table("evaluation_dates")[benchmark])


def late_and_earlier(models: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The models evaluated from the cut on, and the earlier ones that are no relatives of theirs."""
    late = models[models["evaluated"] >= CUT]
    return late, models[(models["evaluated"] < CUT) & ~models["lineage"].isin(late["lineage"])]


def banks_by_age(earlier: pd.DataFrame, ages: Iterable[int]) -> dict[tuple[str, int], pd.Index]:
    """The models of each bank, by its kind and an age in months.

    The `old` bank has every model until that long before the cut. Two controls have the size of the oldest.
    The `fresh` one is drawn from all months. The `recent but weak` one is drawn from the months after the
    oldest bank's, with no more strong models than that has, and none stronger than its best.
    """
    shuffled = earlier.iloc[np.random.default_rng(0).permutation(len(earlier))]
    banks = {}
    for age in sorted(ages):
        is_old = shuffled["evaluated"] < CUT - pd.DateOffset(months=age)
        banks[OLD, age] = shuffled.index[is_old]
    old, recent = shuffled.loc[is_old, "accuracy"], shuffled.loc[~is_old, "accuracy"]
    limit = old.quantile(STRONG)
    strong = recent[(recent > limit) & (recent <= old.max())].head((old > limit).sum())
    banks[FRESH, age] = shuffled.index[: len(old)]
    banks[WEAK, age] = strong.index.append(recent.index[recent <= limit])[: len(old)]
    return banks


def bank_sizes(clean: CleanData, benchmarks: Sequence[str], ages: Sequence[int]) -> pd.DataFrame:
    """The number of `models` in each bank of `leaderboard_ageing`."""
    sizes = {
        (name, *key): len(models)
        for name in benchmarks
        for key, models in banks_by_age(late_and_earlier(population(clean, name))[1], ages).items()
    }
    return pd.Series(sizes).rename_axis(["benchmark", "bank", "age"]).to_frame("models")


def leaderboard_ageing(benchmark: str, clean: CleanData, ages: Sequence[int], runs: int) -> pd.DataFrame:
    """By `bank`, `age` and `method`: tests of 100 items, of the models evaluated from the cut on.

    The `renewed` bank is the oldest, renewed from 20 recent models. `coverage_strong` is among strong models.
    """
    responses = clean.responses(benchmark, include_sealed=True)
    late, earlier = late_and_earlier(population(clean, benchmark))
    tested = responses.select(models=late.index)
    members = banks_by_age(earlier, ages)
    found = {
        key: _three_tests(responses.select(models=models), tested, runs) for key, models in members.items()
    }
    old = responses.select(models=members[OLD, max(ages)])
    recent = np.random.default_rng(0).permutation(earlier.index.difference(old.models))[:RECENT_MODELS]
    found[RENEWED, max(ages)] = _sampled(
        renew(default_bank(old), responses.select(models=recent)), tested, runs
    )
    table = pd.concat(found, names=["bank", "age"])
    strong = tested.accuracy() > old.accuracy().quantile(STRONG)
    is_strong = strong[table.index.get_level_values("model")].to_numpy()
    return table.assign(
        coverage_strong=table["coverage"].where(is_strong), coverage_others=table["coverage"].mask(is_strong)
    )


def quarterly_replay(clean: CleanData, *, runs: int, n_draws: int) -> pd.DataFrame:
    """By `quarter` (or "all"), `bank` and `method`: each quarter's agents, on a bank of earlier ones.

    The first bank ends with the quarter that brings its 20th agent. It then stays as it is, is renewed from
    each quarter's agents in turn, or is refitted from scratch.
    """
    responses = clean.responses(AGENTS, include_sealed=True)
    agents = clean.models().loc[responses.models]
    quarters = pd.to_datetime(agents["date"]).dt.to_period("Q")
    last_known = quarters.sort_values().iloc[_FIRST_AGENTS - 1]
    first = responses.select(models=quarters.index[quarters <= last_known])
    renewed, found = default_bank(first), {}
    for quarter in sorted(quarters[quarters > last_known].unique()):
        new = responses.select(models=quarters.index[quarters == quarter])
        earlier = responses.select(models=quarters.index[quarters < quarter])
        by_bank = {
            OLD: _three_tests(first, new, runs),
            RENEWED: _sampled(renewed, new, runs),
            REFITTED: _three_tests(earlier, new, runs),
        }
        found[str(quarter)] = pd.concat(by_bank, names=["bank"])
        renewed = renew(renewed, new)
    found["all"] = pd.concat(found.values())
    table = pd.concat({AGENTS: pd.concat(found, names=["quarter"])}, names=["benchmark"])
    return summarise(table, agents["lineage"], n_draws).loc[AGENTS]


def beyond_the_bank(benchmark: str, clean: CleanData, runs: int) -> pd.DataFrame:
    """By `distance` and `method`: held-out models of every strength, on the bank of the weaker half.

    The distance is in points of accuracy above the bank's best model. Not every benchmark has every distance.
    """
    training = make_cell(clean, benchmark, STRONGER).training
    everyone = clean.responses(benchmark, include_sealed=True)
    sealed = everyone.models[clean.models().loc[everyone.models, "sealed"]]
    tested = everyone.select(models=sealed if len(sealed) else everyone.models.difference(training.models))
    table = _three_tests(training, tested, runs)
    adaptive = Arm(fit_curves(training), training, INFORMATION).run(tested, 1)["without"]
    table = pd.concat([table, pd.concat({ADAPTIVE_CURVES: outcomes(adaptive, tested)}, names=["method"])])
    points = 100 * (tested.accuracy() - training.accuracy().max())
    distance = pd.cut(points, [-100, *DISTANCES.values()], labels=list(DISTANCES)).astype(str)
    by_model = distance[table.index.get_level_values("model")].to_numpy()
    return pd.concat(dict(list(table.groupby(by_model))), names=["distance"])


def renew(bank: Bank, new: Responses) -> Bank:
    """What `irtbench fit --anchor` makes: the same scale, from the new models' answers alone."""
    return with_predictor(fit_curves(new, anchor=bank), new, previous=bank)


def _three_tests(training: Responses, tested: Responses, runs: int) -> pd.DataFrame:
    """Outcomes by method: two predictions from random items, with no correction, and the sampled test."""
    bank = default_bank(training)
    curves = {DEFAULT_CURVES: bank, ONE_PARAMETER: fit_curves(training, "1pl", filter_items=False)}
    found = {
        name: outcomes(Arm(source, training, RANDOM).run(tested, runs)["without"], tested)
        for name, source in curves.items()
    }
    return pd.concat([pd.concat(found, names=["method"]), _sampled(bank, tested, runs)])


def _sampled(bank: Bank, tested: Responses, runs: int) -> pd.DataFrame:
    length = min(LENGTH, len(tested.items) - 1)
    test = AccuracyTest(bank, margin=None, max_items=length)
    found = replay_models(test, tested, runs=runs_each(tested, runs))
    return pd.concat({SAMPLED: outcomes(found, tested)}, names=["method"])
