"""The published adaptive tests: ATLAS (Li et al., 2025) and Fluid Benchmarking (Hofmann et al., 2025).

Each asks the items with the most Fisher information at its present estimate, and trusts the bank's curves
for the rest. They are here to repeat published work: their intervals are too narrow for many models.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from irtbench.ability.accuracy import benchmark_chances
from irtbench.ability.scoring import estimate_abilities, shared_items
from irtbench.asking import LIMIT_REACHED, ShortTest, checked_exposure, checked_lengths, checked_se
from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, checked_count
from irtbench.parallel import row_blocks
from irtbench.resampling import Z, model_seed
from irtbench.responses import Responses, require_binary

PRECISE = "precision reached"
EXHAUSTED = "bank exhausted"
_CENTRAL = 0.5


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a test selects, estimates and stops.

    Attributes:
        estimator, nodes: "eap" or "map", and its grid as the ends and a count.
        candidates: the next item is drawn from this many of the most informative.
        central_start: draw the first item from those with |b| < 0.5.
        se: stop at this standard error. 0 never does.
        max_exposure: each test may use each item with this probability.
    """

    estimator: str
    nodes: tuple[float, float, int]
    candidates: int = 1
    central_start: bool = False
    se: float = 0.0
    min_items: int = 30
    max_items: int = 500
    max_exposure: float = 1.0


PRESETS = {
    "atlas": Rules(estimator="eap", nodes=(-4, 4, 33), candidates=5, central_start=True),
    "fluid": Rules(estimator="map", nodes=(-6, 6, 401), max_items=100),
}


def make_rules(
    preset: str,
    *,
    se: float | None = 0.1,
    min_items: int | None = None,
    max_items: int | None = None,
    max_exposure: float | None = None,
) -> Rules:
    """A preset with the caller's settings. Fluid has a fixed length, and ignores `se`."""
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}: choose from default, {', '.join(PRESETS)}.")
    base = PRESETS[preset]
    fewest, most = checked_lengths(min_items, max_items, (base.min_items, base.max_items))
    se = checked_se(se) * (preset != "fluid")
    return replace(base, se=se, min_items=fewest, max_items=most, max_exposure=checked_exposure(max_exposure))


class Posterior:
    """Each test's ability on a grid, under a standard normal prior, with SE = 1 / sqrt(information + 1)."""

    def __init__(self, bank: Bank, rules: Rules, n_tests: int) -> None:
        self._parameters = np.array(bank.parameters)
        self._estimator = rules.estimator
        self._nodes = np.linspace(*rules.nodes)
        prior = -0.5 * self._nodes**2
        prior[[0, -1]] -= np.log(2)  # the trapezoid rule
        self._log_density = np.tile(prior, (n_tests, 1))
        self._items = np.empty((n_tests, 0), dtype=int)
        self._answered = np.empty((n_tests, 0), dtype=bool)
        self.theta = np.zeros(n_tests)
        self.se = np.ones(n_tests)

    def update(self, items: np.ndarray, answers: np.ndarray) -> None:
        """Add one answer to each test: 1, 0, or NaN for none. Items are positions in the bank."""
        rows = ~np.isnan(answers)
        self._items = np.column_stack([self._items, items])
        self._answered = np.column_stack([self._answered, rows])
        distinct, which = np.unique(items[rows], return_inverse=True)
        right, wrong = curves.log_probabilities(self._nodes, *self._parameters[:, distinct, None])
        self._log_density[rows] += np.where(answers[rows, None] == 1, right[which], wrong[which])
        log_density = self._log_density[rows]
        theta = self._mean(log_density) if self._estimator == "eap" else self._mode(log_density)
        information = curves.information(theta[:, None], *self._parameters[:, self._items[rows]])
        self.theta[rows] = theta
        self.se[rows] = ((information * self._answered[rows]).sum(axis=1) + 1) ** -0.5

    def _mean(self, log_density: np.ndarray) -> np.ndarray:
        density = np.exp((log_density - log_density.max(axis=1, keepdims=True)).clip(-200))
        return (density * self._nodes).sum(axis=1) / density.sum(axis=1)

    def _mode(self, log_density: np.ndarray) -> np.ndarray:
        """The top of a parabola through the best node and its neighbours."""
        best = np.clip(log_density.argmax(axis=1), 2, len(self._nodes) - 3)
        left, centre, right = np.take_along_axis(log_density, best[:, None] + [-1, 0, 1], axis=1).T
        offset = 0.5 * (left - right) / np.minimum(left - 2 * centre + right, -1e-12)
        return self._nodes[best] + np.clip(offset, -1, 1) * (self._nodes[1] - self._nodes[0])


class _Tests:
    """One test per seed, advanced together: choose an item, update the posterior, see whether to stop.

    Under an exposure cap, each test starts with a random share of the bank open.

    Attributes:
        answers: shape (tests, bank items), with NaN for an item that was not asked or was skipped.
        reasons: why each test stopped, or "" while it runs.
    """

    def __init__(self, bank: Bank, rules: Rules, seeds: Sequence[int]) -> None:
        self._parameters = bank.parameters
        self._rules = rules
        randoms = [np.random.default_rng(seed) for seed in seeds]
        self._uniforms = np.array([rng.random(len(bank), dtype=np.float32) for rng in randoms])
        self._open = np.array([rng.random(len(bank)) < rules.max_exposure for rng in randoms])
        self._step = 0
        self.posterior = Posterior(bank, rules, len(seeds))
        self.answers = np.full(self._open.shape, np.nan, dtype=np.float32)
        self.n_items = np.zeros(len(seeds), dtype=int)
        self.reasons = self._reasons()

    def choose(self) -> np.ndarray:
        """Each running test's next item. Items rank at the ability rounded to 0.01; ties go to the first."""
        rows = np.flatnonzero(self.reasons == "")
        is_open, uniform = self._open[rows], self._uniforms[rows, self._step]
        levels, which = np.unique(self.posterior.theta[rows].round(2), return_inverse=True)
        information = np.where(is_open, curves.information(levels[:, None], *self._parameters)[which], -1)
        passed_over = (uniform * np.minimum(self._rules.candidates, is_open.sum(axis=1))).astype(int)
        for rank in range(self._rules.candidates - 1):
            passing = np.flatnonzero(passed_over > rank)
            information[passing, information.argmax(axis=1)[passing]] = -1
        chosen = information.argmax(axis=1)
        if self._step == 0 and self._rules.central_start:
            central = is_open & (np.abs(self._parameters[1]) < _CENTRAL)
            place = (uniform * central.sum(axis=1)).astype(int)
            drawn = (central.cumsum(axis=1) > place[:, None]).argmax(axis=1)
            chosen = np.where(central.any(axis=1), drawn, chosen)
        items = np.zeros(len(self.reasons), dtype=int)
        items[rows] = chosen
        return items

    def record(self, items: np.ndarray, answers: np.ndarray) -> None:
        running = self.reasons == ""
        self._open[running, items[running]] = False
        self.answers[running, items[running]] = answers[running]
        self.n_items += running & ~np.isnan(answers)
        self.posterior.update(items, np.where(running, answers, np.nan))
        self._step += 1
        self.reasons = self._reasons()

    def _reasons(self) -> np.ndarray:
        rules = self._rules
        precise = (self.n_items >= rules.min_items) & (self.posterior.se <= rules.se)
        stops = [precise, self.n_items >= rules.max_items, ~self._open.any(axis=1)]
        return np.select(stops, [PRECISE, LIMIT_REACHED, EXHAUSTED], default="")


def predicted_accuracy(answers: np.ndarray, theta: np.ndarray, bank: Bank) -> np.ndarray:
    """p-IRT: the answers seen and the predicted chances of all other items, filtered ones too, as a share."""
    chances = benchmark_chances(bank, theta)
    return chances.mean(axis=1) + np.nansum(answers - bank.probability(theta), axis=1) / chances.shape[1]


class PublishedTest(ShortTest[str]):
    """One model's test under a preset, as `AdaptiveTest(bank, preset=...)` gives it.

    It asks one item at a time, and takes only right or wrong. A skipped item is passed over, and does not
    count towards the length. Its `accuracy` is a prediction, for which no interval holds.
    """

    calibrated = False
    accuracy_interval = (np.nan, np.nan)

    def __init__(
        self, bank: Bank, *, preset: str, seed: int = 0, budget: float | None = None, **limits: Any
    ) -> None:
        super().__init__(budget)
        if not isinstance(bank, Bank):
            raise InputError("Expected a Bank: pass its name or folder through `load_bank` first.")
        rules = make_rules(preset, **limits)
        self.items = bank.items.index
        self.settings = {"preset": preset, "seed": checked_count(seed, "seed", least=0), "budget": budget}
        self.settings |= {
            name: getattr(rules, name) for name in ("se", "min_items", "max_items", "max_exposure")
        }
        self._bank = bank
        self._test = _Tests(bank, rules, [seed])
        self._reason = str(self._test.reasons[0])
        self._steps: list[tuple[Any, ...]] = []

    def record(self, item: str, correct: bool | float, cost: float | None = None) -> None:
        """Take the answer to the item that `next_item` gives."""
        if not isinstance(correct, Real | np.bool_) or correct not in (0, 1):
            raise InputError(
                f"The answer to item {item!r} must be True, False, 1 or 0, not {correct!r}. "
                "Use `skip` for an item that could not be answered."
            )
        super().record(item, correct, cost)

    def reopen(self, item: str, outage: bool = False) -> None:
        raise InputError("A published test cannot go back to an item: start it again with the answers.")

    @property
    def theta(self) -> float:
        return float(self._test.posterior.theta[0])

    @property
    def se(self) -> float:
        return float(self._test.posterior.se[0])

    @property
    def interval(self) -> tuple[float, float]:
        return self.theta - Z * self.se, self.theta + Z * self.se

    @property
    def accuracy(self) -> float:
        return float(predicted_accuracy(self._test.answers, self._test.posterior.theta, self._bank)[0])

    @property
    def range(self) -> str:
        """Empty, or "below" or "above" when the answers bound the ability from one side only."""
        answers = Responses(self._test.answers, ["model"], self.items)
        return str(estimate_abilities(answers, self._bank, method="eap")["range"].item())

    @property
    def trace(self) -> pd.DataFrame:
        """A row per item asked, with the estimate after it, and its `information` at the estimate before."""
        return pd.DataFrame(self._steps, columns=["step", "item", "response", "theta", "se", "information"])

    def _draw(self, most: int) -> list[str]:
        return [] if self._pending else [str(self.items[self._test.choose()[0]])]

    def _count(self, start: int) -> str:
        item, answer = self._keys[start], self._scores[start]
        position = self.items.get_loc(item)
        information = float(self._bank.information(self.theta)[position])
        self._test.record(np.array([position]), np.array([answer]))
        self._steps.append((start + 1, item, answer, self.theta, self.se, information))
        return str(self._test.reasons[0])

    def __repr__(self) -> str:
        state = self.stop_reason or "running"
        return f"AdaptiveTest({self.n_items} items, theta {self.theta:.2f}, se {self.se:.2f}, {state})"


@dataclass(frozen=True)
class Replay:
    """`scores` has a row per model. `seen` is models by bank items, true where an answer was used."""

    scores: pd.DataFrame
    seen: pd.DataFrame


def replay(responses: Responses, bank: Bank, *, preset: str, seed: int = 0, **limits: Any) -> Replay:
    """Test every model on its known answers, as `PublishedTest` would with `model_seed(seed, model)`.

    The scores are `theta`, `se`, `accuracy`, `n_items` and `stop_reason`. A missing answer is skipped.
    """
    rules = make_rules(preset, **limits)
    shared, _ = shared_items(responses, bank)
    require_binary(shared, "A published adaptive test")
    everyone = shared.to_frame().reindex(columns=bank.items.index)
    scores, seen = [], []
    for rows in row_blocks(*everyone.shape, cells=2**20):
        known = everyone.iloc[rows]
        answers = known.to_numpy()
        tests = _Tests(bank, rules, [model_seed(seed, model) for model in known.index])
        while (tests.reasons == "").any():
            items = tests.choose()
            tests.record(items, answers[np.arange(len(items)), items])
        theta, se = tests.posterior.theta, tests.posterior.se
        estimates = {"theta": theta, "se": se, "accuracy": predicted_accuracy(tests.answers, theta, bank)}
        table = pd.DataFrame(estimates, known.index)
        table.loc[tests.n_items == 0] = np.nan
        scores.append(table.assign(n_items=tests.n_items, stop_reason=tests.reasons))
        seen.append(pd.DataFrame(~np.isnan(tests.answers), known.index, known.columns))
    return Replay(pd.concat(scores), pd.concat(seen))
