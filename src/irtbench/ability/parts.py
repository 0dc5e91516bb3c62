"""What a part of a run says of the whole run: its accuracy and its ability, for any model.

Both intervals rest on the answered items being a random sample. Where they are plainly not one, as with a
benchmark's first items or a fixed form, the estimates come without limits.
"""

import numpy as np
import pandas as pd

from irtbench.ability import accuracy
from irtbench.ability.accuracy import FEW_GAPS, benchmark_chances, could_be_random, on_items, with_failures_as
from irtbench.ability.forms import usefulness
from irtbench.ability.scoring import estimate_abilities, total_error
from irtbench.bank import curves
from irtbench.bank.bank import Bank
from irtbench.bank.curves import LIMIT
from irtbench.bank.dispersion import has_mean_scores, own_weights
from irtbench.parallel import row_blocks
from irtbench.resampling import Z
from irtbench.responses import Responses

_GRID = np.linspace(-LIMIT, LIMIT, 241)


def score_part(responses: Responses, bank: Bank, *, method: str = "wle") -> pd.DataFrame:
    """By model: `theta`, `se`, `low` and `high`, and `full_accuracy` with its `_low` and `_high`.

    `responses` has the bank's own ids. Answers to filtered items count in accuracy. The limits are 95%, and
    NaN where none would hold. They allow for failed trials being all wrong or all right.
    """
    whole = on_items(responses, bank.benchmark_items, benchmark_weights(responses, bank), bank.domains)
    tables = []
    for rows in row_blocks(*whole.shape, cells=2**19):
        part = whole.select(models=whole.models[rows])
        table = part_ability(part, bank, method)[["theta", "se", "low", "high"]]
        theta = table["theta"].fillna(0).to_numpy()
        is_random = could_be_random(part, _traits(bank, theta, part.items))
        table[accuracy.FULL] = accuracy.whole_accuracy(part, benchmark_chances(bank, theta), is_random).T
        tables.append(table)
    return pd.concat(tables)


def benchmark_weights(responses: Responses, bank: Bank) -> pd.Series | None:
    """The log's weights if it has every item, else the bank's, else the log's spread over each domain."""
    items, domains = bank.benchmark_items, bank.domains
    if items.isin(responses.items).all():
        is_log = responses.weights is not None or responses.totals is not None
        return responses.weights if is_log else bank.weights
    if bank.weights is not None or responses.weights is None:
        return bank.weights
    known = responses.weights.reindex(items)
    if domains is None:
        return known.fillna(known.mean())
    by_domain = known.groupby(domains.reindex(items).fillna(""))
    totals = by_domain.sum(min_count=1)
    return by_domain.transform("sum", min_count=1).fillna(totals.mean()) / by_domain.transform("size")


def _traits(bank: Bank, theta: np.ndarray, items: pd.Index) -> list[np.ndarray]:
    """What a short test may choose items for: slope, usefulness, and each model's information and chances."""
    of_curves = np.vstack([bank.items["a"], usefulness(bank), bank.information(theta)])
    of_items = pd.DataFrame(of_curves, columns=bank.items.index).reindex(columns=items, fill_value=0).values
    chances = benchmark_chances(bank, theta)[:, bank.benchmark_items.get_indexer(items)]
    return [of_items[0], of_items[1], of_items[2:], chances]


def part_ability(responses: Responses, bank: Bank, method: str) -> pd.DataFrame:
    """`estimate_abilities`, with `low` and `high` for the ability that all the bank's items would give."""
    part = on_items(responses, bank.items.index, None, bank.domains)
    table = _sampled_ability(part, bank, method)
    gaps = np.isnan(with_failures_as(part, 0).values)
    if not gaps.any() and part.failed is None:
        return table
    is_random = could_be_random(part, _traits(bank, table["theta"].fillna(0).to_numpy(), part.items))
    has_limits = is_random | (gaps.mean(axis=1) <= FEW_GAPS)
    unknown = gaps & (has_limits & ~is_random)[:, None]
    if unknown.any() or part.failed is not None:
        worst, best = (_sampled_ability(with_failures_as(part, y, unknown), bank, method) for y in (0, 1))
        table["low"] = np.minimum(table["low"], worst["low"])
        table["high"] = np.maximum(table["high"], best["high"])
    table.loc[~has_limits, ["low", "high"]] = np.nan
    return table


def _sampled_ability(part: Responses, bank: Bank, method: str) -> pd.DataFrame:
    """Ability with a sandwich error, since a real model departs from the curves.

    With I the information and B the sum of the squared terms of the likelihood's slope, the variance is
    max(B, I) / I^2. The excess over 1 / I shrinks with the share of the bank that is left unanswered.
    """
    table = estimate_abilities(part, bank, method=method)
    theta = table["theta"].fillna(0).to_numpy()
    answered = part.values >= 0
    left = 1 - answered.mean(axis=1)
    attempts = answered * (own_weights(part, bank, theta) if has_mean_scores(part) else 1.0)
    scores = np.nan_to_num(part.values)

    a, b, c = bank.parameters
    influence = a * curves.known_share(a * (theta[:, None] - b), c)[1]  # P' / (P (1 - P))
    squares = ((attempts * influence * (scores - bank.probability(theta))) ** 2).sum(axis=1)
    information = (attempts * bank.information(theta)).sum(axis=1).clip(min=1e-300)
    table["se"] *= np.sqrt(1 + left * (squares / information - 1).clip(min=0))

    se = total_error(bank, table)
    table = table.assign(se=se, low=table["theta"] - Z * se, high=table["theta"] + Z * se)
    if (some := left > 0).any():
        right, wrong = (attempts * scores)[some], (attempts * (1 - scores))[some]
        low, high = _likelihood_limits(right, wrong, bank, left[some])
        table.loc[some, "low"] = np.minimum(table["low"][some], low)
        table.loc[some, "high"] = np.maximum(table["high"][some], high)
    return table


def _likelihood_limits(
    right: np.ndarray, wrong: np.ndarray, bank: Bank, left: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest ability that the likelihood cannot reject, for each row of answers.

    A short test's likelihood may be flat below the guessing floor, or have two modes, and an error at its
    peak shows neither. An ability is kept if its log-likelihood is within z^2 / 2 of the peak's, or within
    z / 2 times the root sum of squares of the items' terms in that gap. For a parabola those are Wald's
    interval and the sandwich's. An answer that has not been seen yet, wrong or right, is allowed for.
    """
    log_right, log_wrong = (logs.T for logs in curves.log_probabilities(_GRID[:, None], *bank.parameters))
    log_likelihood = right @ log_right + wrong @ log_wrong
    peak = log_likelihood.argmax(axis=1)
    at_peak = right * log_right.T[peak] + wrong * log_wrong.T[peak]
    # The sum over items of (at_peak - right log_right - wrong log_wrong)^2, multiplied out.
    squares = (
        (at_peak**2).sum(axis=1, keepdims=True)
        - 2 * ((at_peak * right) @ log_right + (at_peak * wrong) @ log_wrong)
        + right**2 @ log_right**2
        + 2 * (right * wrong) @ (log_right * log_wrong)
        + wrong**2 @ log_wrong**2
    )
    allowed = Z / 2 * np.maximum(Z, np.sqrt(left[:, None] * squares.clip(min=0)))
    kept = np.zeros(log_likelihood.shape, dtype=bool)
    for unseen in (log_wrong, log_right):
        tilted = log_likelihood + left[:, None] * unseen.mean(axis=0)
        kept |= tilted.max(axis=1, keepdims=True) - tilted <= allowed
    return np.where(kept, _GRID, LIMIT).min(axis=1), np.where(kept, _GRID, -LIMIT).max(axis=1)
