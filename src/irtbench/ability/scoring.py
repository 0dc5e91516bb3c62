"""Abilities against a fixed bank: EAP, MAP and Warm's weighted likelihood estimate (WLE)."""

import numpy as np
import pandas as pd

from irtbench.answers import Answers
from irtbench.bank import curves
from irtbench.bank.bank import PARAMETERS_PER_ITEM, Bank
from irtbench.bank.curves import LIMIT
from irtbench.bank.dispersion import cell_weights, has_mean_scores, own_weights
from irtbench.errors import InputError, name_some
from irtbench.parallel import row_blocks
from irtbench.responses import Responses, require_responses

METHODS = ("eap", "map", "wle")
_MODELS_AT_ONCE = 4096
_FEWEST_NODES = 301  # a parabola through three nodes this close finds a mode to about 1e-3


def estimate_abilities(responses: Responses, bank: Bank, *, method: str = "wle") -> pd.DataFrame:
    """Each model's `theta` and `se` from the bank items that it answered, which `n_items` counts.

    - "eap": the posterior mean and SD under N(0, 1).
    - "map": the posterior mode, with SE = 1 / sqrt(I + 1).
    - "wle": the maximum of the likelihood times sqrt(I), with SE = 1 / sqrt(I). This is Warm's (1989)
      estimator for the 1PL and 2PL, and the form of it that R's mirt, and so ATLAS, uses for the 3PL.

    The whole of [-6, 6] is searched, since a 3PL likelihood can have several modes. `range` is "below" or
    "above" when the answers bound the ability from one side only: all wrong, all right, no better than
    guessing, or beyond the bank's easiest or hardest item. A model with no answers gets NaN.

    A mean over repeated trials weighs as several answers: `dispersion.own_weights` says how many.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}: choose from {', '.join(METHODS)}.")
    responses, bank = shared_items(responses, bank)
    table = _abilities(responses, bank, cell_weights(responses, bank.dispersion), method)
    if has_mean_scores(responses):
        table = _abilities(responses, bank, own_weights(responses, bank, table["theta"].to_numpy()), method)
    return table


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


def marginal_log_likelihood(responses: Responses, bank: Bank) -> pd.Series:
    """Each model's log-likelihood, with ability integrated over N(0, 1)."""
    responses, bank = shared_items(responses, bank)
    nodes = _nodes(bank, answer_weight=1.0)
    log_likelihood, _ = _on_nodes(responses.values, cell_weights(responses, bank.dispersion), bank, nodes)
    marginal = np.logaddexp.reduce(log_likelihood + _log_prior(nodes), axis=1)
    return pd.Series(marginal, responses.models, name="log_likelihood")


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


def _abilities(responses: Responses, bank: Bank, weights: np.ndarray | None, method: str) -> pd.DataFrame:
    """`estimate_abilities` with each cell worth `weights` attempts. The items are the bank's."""
    nodes = _nodes(bank, 1.0 if weights is None else float(weights.mean(axis=1).max(initial=1)))
    parts = []
    for rows in row_blocks(*responses.shape, fewest=_MODELS_AT_ONCE):
        scores, attempts = responses.values[rows], None if weights is None else weights[rows]
        log_likelihood, information = _on_nodes(scores, attempts, bank, nodes)
        theta, se = _estimate(log_likelihood, information, nodes, method)
        columns = {"theta": theta, "se": se, "n_items": (scores >= 0).sum(axis=1)}
        parts.append(pd.DataFrame(columns).assign(range=_open_side(scores, theta, log_likelihood, bank)))
    table = pd.concat(parts).set_axis(responses.models)
    table.loc[table["n_items"] == 0, ["theta", "se", "range"]] = np.nan, np.nan, ""
    return table


def _nodes(bank: Bank, answer_weight: float) -> np.ndarray:
    """Even nodes that lie at most 1.5 SDs apart in the narrowest posterior that the bank can give."""
    peak = answer_weight * bank.information(np.linspace(-LIMIT, LIMIT, 61)).sum(axis=1).max()
    steps = min(2 * LIMIT * np.sqrt(peak + 1) / 1.5, 10_000)  # an imported slope may be nearly infinite
    return np.linspace(-LIMIT, LIMIT, max(20 * int(np.ceil(steps / 20)) + 1, _FEWEST_NODES))


def _log_prior(nodes: np.ndarray) -> np.ndarray:
    return -0.5 * nodes**2 - np.logaddexp.reduce(-0.5 * nodes**2)


def _on_nodes(
    scores: np.ndarray, weights: np.ndarray | None, bank: Bank, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's log-likelihood and information, with shape (models, nodes).

    The curves are tabulated for a few items at a time, so memory does not grow with the bank.
    """
    log_odds = np.zeros((len(scores), len(nodes)))
    # These stay one row, which stands for every model, unless some answer is missing or weighted.
    all_wrong, information = np.zeros((2, 1, len(nodes)))
    parameters = np.array(bank.parameters)[:, :, None]
    for items in row_blocks(len(bank), len(nodes), fewest=max(len(scores) // 8, 1)):
        answers = Answers.of(scores[:, items], float, None if weights is None else weights[:, items])
        log_right, log_wrong = curves.log_probabilities(nodes, *parameters[:, items])
        log_odds += answers.right @ (log_right - log_wrong)
        all_wrong = all_wrong + answers.attempts @ log_wrong
        information = information + answers.attempts @ curves.information(nodes, *parameters[:, items])
    return log_odds + all_wrong, np.broadcast_to(np.maximum(information, 1e-300), log_odds.shape)


def _estimate(
    log_likelihood: np.ndarray, information: np.ndarray, nodes: np.ndarray, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ability and its standard error."""
    objective = log_likelihood + (0.5 * np.log(information) if method == "wle" else _log_prior(nodes))
    if method == "eap":
        density = np.exp((objective - objective.max(axis=1, keepdims=True)).clip(-600, 0))
        theta, square = (density @ nodes**power / density.sum(axis=1) for power in (1, 2))
        return theta, np.sqrt(np.maximum(square - theta**2, 0))

    # The mode is the top of a parabola through the best node and its neighbours.
    rows, spacing = np.arange(len(objective)), nodes[1] - nodes[0]
    best = objective.argmax(axis=1)
    middle = np.clip(best, 1, len(nodes) - 2)
    left, centre, right = (objective[rows, middle + offset] for offset in (-1, 0, 1))
    offset = 0.5 * (left - right) / np.minimum(left - 2 * centre + right, -1e-300)
    theta = nodes[best] + np.where(best == middle, offset, 0) * spacing
    # The information there, by interpolating its logarithm.
    position = (theta - nodes[0]) / spacing
    node = np.clip(position.astype(int), 0, len(nodes) - 2)
    below, above = information[rows, node], information[rows, node + 1]
    at_mode = below ** (node + 1 - position) * above ** (position - node)
    return theta, (at_mode + (method == "map")) ** -0.5


def _open_side(scores: np.ndarray, theta: np.ndarray, log_likelihood: np.ndarray, bank: Bank) -> np.ndarray:
    """The side on which each ability has no bound: "below", "above" or neither."""
    # An end of the scale that the likelihood cannot reject at 5% is open.
    low_end, high_end = log_likelihood.max(axis=1) - 1.92 < log_likelihood[:, [0, -1]].T
    all_wrong, all_right = ~(scores > 0).any(axis=1), ~(scores < 1).any(axis=1)
    below = all_wrong | (low_end & ~high_end) | (theta < bank.items["b"].min())
    above = (high_end & ~low_end) | (theta > bank.items["b"].max())
    return np.select([all_right, below, above], ["above", "below", "above"], default="")
