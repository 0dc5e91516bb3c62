"""Which refinement of a short test loses its coverage? Four choices, crossed on every benchmark and shift.

| Choice | Levels |
|---|---|
| `curves` | 1PL, 2PL, 3PL |
| `filters` | off: every item has a curve. on: ATLAS's filters, with a straight line for each item left out |
| `selection` | random: from the whole benchmark. information: the best at the current ability. fixed list |
| `correction` | without: p-IRT. with: p-IRT, plus the mean residual of the items asked for each of the rest |

Every arm asks 100 items, estimates the ability by WLE, and is judged against accuracy on the whole benchmark.
The package caps ability at 6, which strong models reach on a weak bank, so here every arm has the cap lifted.
Every arm's variance is raised until it matches the arm's squared errors on the bank's own models.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from irtbench.ability.accuracy import benchmark_chances
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.bank.curves import LIMIT
from irtbench.resampling import Z
from irtbench.responses import Responses
from study.calibration.banks import fit_curves
from study.intervals import group_folds
from study.short_tests import STRONGER, as_runs, make_cell, outcomes, repeated, sample_of
from study.workspace import CleanData

FACTORS = ["curves", "filters", "selection", "correction"]
SELECTIONS = RANDOM, INFORMATION, FIXED = ("random", "information", "fixed list")
LENGTH = 100
_OWN_MODELS = 150  # how many of the bank's own models set an interval's width
_STRETCH = 4  # abilities are sought up to this many times the package's cap
GRID = np.sinh(np.linspace(-1, 1, 241) * np.arcsinh(_STRETCH * LIMIT))  # finest near 0
POSITIVE, SHRUNK, BORROWED, ALL_STRENGTHS = "positive", "shrunk", "borrowed", "all strengths"
_LEAST_SLOPE = 0.25  # as a share of the 1PL's


def describe_slopes(bank: Bank) -> pd.Series:
    a = bank.items["a"]
    return pd.Series({"items": len(a), "median": a.median(), "largest": a.max(), "negative": (a < 0).mean()})


def slope_controls(benchmark: str, clean: CleanData, runs: int) -> pd.DataFrame:
    """Is it slopes that fail on stronger models, or badly estimated ones? By `slopes` and `correction`.

    Each control is a 2PL of all items, on random items. `positive` raises every slope to at least a quarter
    of the 1PL's. `shrunk` then moves it halfway to the 1PL's, in logarithms. `all strengths` is fitted to
    weak and strong models alike, none of them related to the one tested. `borrowed` takes only its slopes.
    """
    cell, everyone = make_cell(clean, benchmark, STRONGER), clean.responses(benchmark)
    fit = partial(fit_curves, filter_items=False)

    def test(bank: Bank, training: Responses, tested: Responses, runs: int) -> pd.DataFrame:
        tables = Arm(bank, training, RANDOM).run(tested, runs)
        return pd.concat({name: outcomes(one, tested) for name, one in tables.items()}, names=["correction"])

    free, shared = fit(cell.training, "2pl"), fit(cell.training, "1pl").items["a"]
    ratio = (free.items["a"] / shared).clip(lower=_LEAST_SLOPE)
    found = {
        name: test(with_slopes(free, shared * ratio**power, cell.training), cell.training, cell.tested, runs)
        for name, power in ((POSITIVE, 1), (SHRUNK, 0.5))
    }
    # Sealed lineages are in no bank. Without a seal, each half of the tested models needs its own.
    lineages = cell.models["lineage"]
    n_parts = 2 if cell.tested.models.isin(everyone.models).any() else 1
    halves = group_folds(lineages[cell.tested.models], 2, seed=0) % n_parts
    borrowed, all_strengths = [], []
    for _, half in halves.groupby(halves):
        unrelated = everyone.models[~lineages[everyone.models].isin(lineages[half.index])]
        training, tested = everyone.select(models=unrelated), cell.tested.select(models=half.index)
        wide = fit(training, "2pl")
        all_strengths.append(test(wide, training, tested, runs // n_parts))
        # Its slopes alone, in the weak bank's unit, and with the weak models' shares of right answers.
        slopes = shared * (wide.items["a"] / fit(training, "1pl").items["a"]).clip(lower=_LEAST_SLOPE)
        bank = with_slopes(free, slopes, cell.training)
        borrowed.append(test(bank, cell.training, tested, runs // n_parts))
    found |= {BORROWED: pd.concat(borrowed), ALL_STRENGTHS: pd.concat(all_strengths)}
    return pd.concat(found, names=["slopes"])


def with_slopes(bank: Bank, slopes: pd.Series, training: Responses) -> Bank:
    """The 2PL with these slopes, and the intercepts that keep each item's share of right answers."""
    assert bank.abilities is not None
    a, edge = slopes[bank.items.index].to_numpy(), 0.5 / len(training.models)
    target = training.item_accuracy()[bank.items.index].to_numpy().clip(edge, 1 - edge)
    theta = np.quantile(bank.abilities["theta"], (np.arange(100) + 0.5) / 100)[:, None]
    intercept = np.zeros(len(a))
    for _ in range(40):
        chances = expit(a * theta + intercept)
        intercept += ((target - chances.mean(axis=0)) / (chances * (1 - chances)).mean(axis=0)).clip(-1, 1)
    return replace(bank, items=bank.items.assign(a=a, b=-intercept / a))


def uncapped_abilities(seen: Responses, bank: Bank) -> np.ndarray:
    """Each WLE and its SE. One at the package's cap is sought again, on a scale with a larger unit."""
    found = estimate_abilities(seen, bank)[["theta", "se"]]
    if len(capped := found.index[found["theta"].abs() >= LIMIT]):
        items = bank.items.assign(a=bank.items["a"] * _STRETCH, b=bank.items["b"] / _STRETCH)
        again = estimate_abilities(seen.select(models=capped), replace(bank, items=items))
        found.loc[capped] = _STRETCH * again[["theta", "se"]]
    return found.to_numpy().T


class Arm:
    """One bank and one way to select items, scored without and with the correction."""

    def __init__(self, bank: Bank, training: Responses, selection: str, length: int = LENGTH) -> None:
        self.bank, self.selection, self.items = bank, selection, training.items
        self.length = min(length, len(bank) - 1)
        self.in_bank = self.items.get_indexer(bank.items.index)
        own = sample_of(training, _OWN_MODELS)
        self.form = self._fixed_list(own) if selection == FIXED else None
        rows = repeated(own, _OWN_MODELS if selection == RANDOM else 1)
        answers, truth = own.values[rows], own.accuracy().to_numpy()[rows]
        self.excess = {
            correction: max(np.mean((estimate - truth) ** 2 - variance), 0)
            for correction, (estimate, variance) in self.estimates(answers, self.select(answers)).items()
        }

    def run(self, tested: Responses, runs: int) -> dict[str, pd.DataFrame]:
        """Runs by correction. Only random selection differs between two runs of a model."""
        rows = repeated(tested, runs if self.selection == RANDOM else 1)
        asked = self.select(tested.values[rows])
        positions = asked.nonzero()[1].reshape(len(rows), -1)
        return {
            name: as_runs(tested.models[rows], positions, estimate, Z * np.sqrt(variance + self.excess[name]))
            for name, (estimate, variance) in self.estimates(tested.values[rows], asked).items()
        }

    def estimates(self, answers: np.ndarray, asked: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each test's estimate of accuracy, and its variance, by correction."""
        seen = Responses(np.where(asked, answers, np.nan), [f"{n:06}" for n in range(len(asked))], self.items)
        theta, se = uncapped_abilities(seen, self.bank)
        predicted = benchmark_chances(self.bank, theta)
        n, size = self.length, len(self.items)

        plain = np.where(asked, answers, predicted).mean(axis=1)
        up, down = (benchmark_chances(self.bank, theta + z * se) for z in (Z, -Z))
        of_ability = ((up - down) * ~asked).mean(axis=1) / (2 * Z)
        luck = (predicted * (1 - predicted) * ~asked).sum(axis=1) / size**2

        residuals = (answers - predicted)[asked].reshape(-1, n)
        corrected = plain + residuals.mean(axis=1) * (size - n) / size
        of_sample = residuals.var(axis=1, ddof=1) * (1 / n - 1 / size)
        return {"without": (plain, of_ability**2 + luck), "with": (corrected, of_sample)}

    def select(self, answers: np.ndarray) -> np.ndarray:
        """Tests by items, true where an item is asked."""
        asked = np.zeros(answers.shape, dtype=bool)
        if self.selection == RANDOM:
            asked[:, : self.length] = True
            return np.random.default_rng(len(answers)).permuted(asked, axis=1)
        if self.selection == FIXED:
            asked[:, self.form] = True
        else:
            asked[:, self.in_bank] = most_informative(self.bank, answers[:, self.in_bank], self.length)
        return asked

    def _fixed_list(self, own: Responses) -> np.ndarray:
        """The most informative item left at each of evenly spaced quantiles of the bank's abilities."""
        theta = estimate_abilities(own, self.bank)["theta"].quantile(np.linspace(0.01, 0.99, self.length))
        form: list[int] = []
        for information in self.bank.information(theta):
            information[form] = -1
            form.append(int(information.argmax()))
        return self.in_bank[form]


def most_informative(bank: Bank, answers: np.ndarray, length: int) -> np.ndarray:
    """The items of tests that always ask the most informative item left, at the posterior's mode."""
    information = bank.information(GRID).astype(np.float32) + np.float32(1e-30)
    right = bank.probability(GRID).T.clip(1e-12, 1 - 1e-12)
    log_chance = np.log([1 - right, right])
    log_posterior = np.tile(-(GRID**2) / 2, (len(answers), 1))
    left, tests = np.ones(answers.shape, dtype=bool), np.arange(len(answers))
    for _ in range(length):
        items = (information[log_posterior.argmax(axis=1)] * left).argmax(axis=1)
        left[tests, items] = False
        log_posterior += log_chance[answers[tests, items].astype(int), items]
    return ~left
