"""Abilities against a fixed bank: EAP, MAP and Warm's weighted likelihood estimate (WLE)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irtbench.answers import Answers
from irtbench.bank import curves
from irtbench.bank.bank import PARAMETERS_PER_ITEM, Bank
from irtbench.bank.curves import LIMIT
from irtbench.bank.dispersion import cell_weights, has_mean_scores, own_weights
from irtbench.errors import InputError, name_some
from irtbench.responses import Responses, require_responses

METHODS = ("eap", "map", "wle")
_MODELS_AT_ONCE = 4096
_TABLE_CELLS = 2**16  # items by nodes
_WIDEST_SPACING = 0.04  # a parabola through three nodes this close finds a mode to about 1e-3


def estimate_abilities(responses: Responses, bank: Bank, *, method: str = "wle") -> pd.DataFrame:
    """Each model's `theta` and `se` from the bank items that it answered, which `n_items` counts.

    - "eap": the posterior mean and SD under N(0, 1).
    - "map": the posterior mode, with SE = 1 / sqrt(I + 1).
    - "wle": the maximum of the likelihood times sqrt(I), with SE = 1 / sqrt(I). This is Warm's (1989)
      estimator for the 1PL and 2PL, and the form of it that R's mirt, and so ATLAS, uses for the 3PL.

    The whole of [-6, 6] is searched, since a 3PL likelihood can have several modes. `range` is "below" or
    "above" when the answers bound the ability from one side only: all wrong, all right, no better than
    guessing, or beyond the bank's easiest or hardest item. A model with no answers gets NaN.

    A mean score counts as several attempts, by the dispersion that `dispersion.own_weights` estimates.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}: choose from {', '.join(METHODS)}.")
    responses, shared = shared_items(responses, bank)
    table = _weighted_abilities(responses, shared, cell_weights(responses, bank.dispersion), method)
    if has_mean_scores(responses):
        weights = own_weights(responses, shared, table["theta"].to_numpy())
        table = _weighted_abilities(responses, shared, weights, method)
    return table


def _weighted_abilities(
    responses: Responses, bank: Bank, weights: np.ndarray | None, method: str
) -> pd.DataFrame:
    """`estimate_abilities` with each cell worth `weights` attempts. The items are the bank's."""
    grid = _FineGrid(bank, 1.0 if weights is None else float(weights.mean(axis=1).max(initial=1)))
    parts = [grid.estimate(*block, method) for block in _blocks(responses, weights)]
    table = pd.concat(parts).set_axis(responses.models)
    table.insert(2, "n_items", (responses.values >= 0).sum(axis=1))
    table.loc[table["n_items"] == 0, ["theta", "se", "range"]] = np.nan, np.nan, ""
    return table


def nodes_needed(peak_information: float) -> int:
    """Enough even nodes to lie 1.5 SDs apart in the narrowest posterior that this information gives."""
    needed = min(2 * LIMIT * np.sqrt(peak_information + 1) / 1.5, 10_000)  # an imported item can be a step
    return max(61, 20 * int(np.ceil(needed / 20)) + 1)


def marginal_log_likelihood(responses: Responses, bank: Bank) -> pd.Series:
    """Each model's log-likelihood, with ability integrated over N(0, 1)."""
    responses, shared = shared_items(responses, bank)
    grid = _FineGrid(shared)
    blocks = _blocks(responses, cell_weights(responses, bank.dispersion))
    parts = [np.logaddexp.reduce(grid.sums(*block)[0] + grid.log_prior, axis=1) for block in blocks]
    return pd.Series(np.concatenate(parts), index=responses.models, name="log_likelihood")


def shared_items(responses: Responses, bank: Bank) -> tuple[Responses, Bank]:
    """Both cut to the items that they share, which are then in the same order."""
    require_responses(responses)
    shared = bank.items.index.intersection(responses.items)
    if shared.empty:
        raise InputError(
            f"The responses have none of the bank's items. Their ids look like "
            f"{name_some(responses.items, 3)}; the bank's look like {name_some(bank.items.index, 3)}."
        )
    return (
        responses if len(shared) == len(responses.items) else responses.select(items=shared),
        bank if len(shared) == len(bank) else bank.select(shared),
    )


def _blocks(
    responses: Responses, weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The scores and weights of some models at a time."""
    for start in range(0, max(len(responses.models), 1), _MODELS_AT_ONCE):
        rows = slice(start, start + _MODELS_AT_ONCE)
        yield responses.values[rows], None if weights is None else weights[rows]


class _FineGrid:
    """Nodes that resolve any posterior that a bank gives, if an answer is worth up to `weight`."""

    def __init__(self, bank: Bank, weight: float = 1.0) -> None:
        peak = weight * bank.information(np.linspace(-LIMIT, LIMIT, 61)).sum(axis=1).max()
        self.nodes = np.linspace(
            -LIMIT, LIMIT, max(nodes_needed(peak), round(2 * LIMIT / _WIDEST_SPACING) + 1)
        )
        self.log_prior = -0.5 * self.nodes**2 - np.logaddexp.reduce(-0.5 * self.nodes**2)
        self.a, self.b, self.c = (parameter[:, None] for parameter in bank.parameters)

    def sums(
        self, scores: np.ndarray, weights: np.ndarray | None, *, informed: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each model's log-likelihood and, if `informed`, its information, at every node.

        The curves are tabulated for a few items at a time, so memory does not grow with the bank.
        """
        step = max(_TABLE_CELLS // len(self.nodes), len(scores) // 8, 1)
        log_likelihood = np.zeros((len(scores), len(self.nodes)))
        # These stay one row, which stands for every model, unless some answer is missing or weighted.
        all_wrong, information = np.zeros((2, 1, len(self.nodes)))
        for start in range(0, len(self.a), step):
            items = slice(start, start + step)
            answers = Answers.of(scores[:, items], float, None if weights is None else weights[:, items])
            parameters = self.a[items], self.b[items], self.c[items]
            log_right, log_wrong = curves.log_probabilities(self.nodes, *parameters)
            log_likelihood += answers.right @ (log_right - log_wrong)
            all_wrong = all_wrong + answers.attempts @ log_wrong
            if informed:
                information = information + answers.attempts @ curves.information(self.nodes, *parameters)
        return log_likelihood + all_wrong, np.maximum(information, 1e-300)

    def estimate(self, scores: np.ndarray, weights: np.ndarray | None, method: str) -> pd.DataFrame:
        log_likelihood, information = self.sums(scores, weights, informed=method != "eap")
        if method == "eap":
            log_density = log_likelihood + self.log_prior
            density = np.exp((log_density - log_density.max(axis=1, keepdims=True)).clip(-600, 0))
            total = density.sum(axis=1)
            theta = density @ self.nodes / total
            se = np.sqrt(np.maximum(density @ self.nodes**2 / total - theta**2, 0))
        elif method == "map":
            theta = self._mode(log_likelihood + self.log_prior)
            se = (self._at(information, theta) + 1) ** -0.5
        else:
            theta = self._mode(log_likelihood + 0.5 * np.log(information))
            se = self._at(information, theta) ** -0.5
        all_wrong = np.count_nonzero(scores > 0, axis=1) == 0
        all_right = np.count_nonzero(scores < 1, axis=1) == 0
        side = self._side(theta, log_likelihood, all_wrong, all_right)
        return pd.DataFrame({"theta": theta, "se": se, "range": side})

    def _mode(self, objective: np.ndarray) -> np.ndarray:
        rows = np.arange(len(objective))
        best = objective.argmax(axis=1)
        middle = np.clip(best, 1, len(self.nodes) - 2)
        left, centre, right = (objective[rows, middle + offset] for offset in (-1, 0, 1))
        offset = 0.5 * (left - right) / np.minimum(left - 2 * centre + right, -1e-300)
        return self.nodes[best] + np.where(best == middle, offset, 0) * (self.nodes[1] - self.nodes[0])

    def _at(self, positive: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Each row at its own theta, by interpolating the logarithm."""
        position = (theta - self.nodes[0]) / (self.nodes[1] - self.nodes[0])
        left = np.clip(position.astype(int), 0, len(self.nodes) - 2)
        rows = np.arange(len(theta)) % max(len(positive), 1)
        return positive[rows, left] ** (left + 1 - position) * positive[rows, left + 1] ** (position - left)

    def _side(
        self, theta: np.ndarray, log_likelihood: np.ndarray, all_wrong: np.ndarray, all_right: np.ndarray
    ) -> np.ndarray:
        # An end of the scale that the likelihood cannot reject at 5% leaves the ability unbounded that way.
        open_end = log_likelihood[:, [0, -1]] > log_likelihood.max(axis=1, keepdims=True) - 1.92
        one_sided = open_end[:, 0] != open_end[:, 1]
        below = all_wrong | (one_sided & open_end[:, 0]) | (theta < self.b.min())
        above = (one_sided & open_end[:, 1]) | (theta > self.b.max())
        return np.select([all_right, below, above], ["above", "below", "above"], default="")


def total_error(bank: Bank, abilities: pd.DataFrame) -> pd.Series:
    """The standard error of ability, with what a small bank's own errors add to it.

    An item's k parameters, fitted to n answers, add k / n of the variance that its answer has. The scale's
    origin and unit rest on N abilities of reliability r, and have variances (1 / r - 1) / N and
    (1 / r^2 - 1) / 2N. The 3PL's floors err together and bend the scale, by about 1 / n in simulation.
    """
    small = bank.fit.get("small_sample")
    if not small:
        return abilities["se"]
    theta, se = abilities["theta"], abilities["se"]
    reliability, n_models = small["reliability"], small["models"]
    origin = (1 / reliability - 1) / n_models
    unit = (1 / reliability**2 - 1) / (2 * n_models)
    of_items = (se**2 * PARAMETERS_PER_ITEM[bank.model] + (bank.model == "3pl")) / small["answers_per_item"]
    return (se**2 + (of_items + origin + unit * theta**2)) ** 0.5
