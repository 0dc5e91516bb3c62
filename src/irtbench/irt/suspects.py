"""Suspect items: the order in which to read a benchmark when looking for wrong keys and other flaws.

`reading_list` is the audit's ranking, a weighted sum of five signals. They rest on `suspect_items`, which
tests whether strong models miss an item more often than weak ones, and on `strong_answers`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import logit

from irtbench.answers import group_membership
from irtbench.parallel import row_blocks
from irtbench.responses import Responses

# Log-odds of a flaw per unit of each signal. docs/methods/screening.md says how they were fitted and tested.
WEIGHTS = {"difficulty": 0.22, "correlation": 0.53, "misfit": 0.23, "agreement": 1.25, "domain": 0.76}
_SPREAD_OF_CORRELATIONS = 0.15  # the prior SD of an item's true correlation
_DOMAIN_PRIOR_ITEMS = 20
_NEGLIGIBLE_WEIGHT = 0.01
FALSE_DISCOVERY_RATE = 0.05


def reading_list(responses: Responses, *, groups: pd.Series | None = None) -> pd.DataFrame:
    """Every item with its `suspicion`, `place` and `reason`, in the order in which to read them.

    Suspicion is the weighted sum of the five `flaw_signals`. It orders the items of one benchmark, and is no
    probability: a sound but very hard item can lead the list. Items that no model answered come last.

    Args:
        groups: each model's lineage, as for `suspect_items`.

    Returns:
        The columns of `suspect_items` and of `strong_answers`, then `suspicion`, `place` (from 1), `reason`
        and `likely_key`: the wrong answer on which most of the strong models agree, if there is one.
    """
    items = item_evidence(responses, groups=groups)
    signals = flaw_signals(items, responses.domains)
    agreed = (items["agreement"] > 0.5) & (items["n_agreeing"] > 1)
    items["likely_key"] = items.pop("commonest_wrong").where(agreed)
    items["suspicion"] = suspicion(signals).where(items["n"] > 0)
    items["reason"] = _reasons(items, signals)
    items = items.sort_values("suspicion", ascending=False, kind="stable", key=lambda column: column.round(9))
    return items.assign(place=np.arange(1, len(items) + 1)).drop(columns=["n_strong", "n_agreeing"])


def item_evidence(responses: Responses, *, groups: pd.Series | None = None) -> pd.DataFrame:
    """`suspect_items` and `strong_answers` side by side, in the order of the items."""
    return suspect_items(responses, groups=groups).loc[responses.items].join(strong_answers(responses))


def suspicion(signals: pd.DataFrame, weights: Mapping[str, float] = WEIGHTS) -> pd.Series:
    return signals @ pd.Series(weights)


def strong_answers(responses: Responses) -> pd.DataFrame:
    """What the strong models did on each item.

    Of an item's n respondents, the one with r stronger ones has weight exp(-r / (2 sqrt(n))). So nearly all
    of 14 models count, and about the best 200 of 2,000.

    Returns:
        By item: the weighted `top_accuracy` and its effective sample `n_strong`; the `commonest_wrong`
        answer, its weighted share as `agreement`, and `n_agreeing`. Those three need logged answers.
    """
    order = np.argsort(-model_strength(responses).to_numpy(), kind="stable")
    parts, votes = [], []
    for block in item_blocks(responses):
        scores = responses.values[order, block]
        weights = _rank_weights(scores >= 0)
        with np.errstate(invalid="ignore"):
            top_accuracy = (weights / weights.sum(axis=0) * np.nan_to_num(scores)).sum(axis=0).clip(0, 1)
            n_strong = weights.sum(axis=0) ** 2 / np.square(weights).sum(axis=0)
        parts.append(np.column_stack(np.broadcast_arrays(top_accuracy, n_strong)))
        if responses.answers is not None:
            weights = np.broadcast_to(weights, scores.shape)
            rows, columns = np.nonzero((scores == 0) & (weights > _NEGLIGIBLE_WEIGHT))
            vote = {
                "item": responses.items[block][columns],
                "commonest_wrong": responses.answers[order[rows], block.start + columns],
                "share": weights[rows, columns] / weights.sum(axis=0)[columns],
            }
            votes.append(pd.DataFrame(vote))
    table = pd.DataFrame(np.concatenate(parts), responses.items, ["top_accuracy", "n_strong"])
    if responses.answers is None:
        return table.assign(commonest_wrong=None, agreement=np.nan, n_agreeing=0)
    shares = pd.concat(votes).groupby(["item", "commonest_wrong"])["share"]
    tally = shares.agg(agreement="sum", n_agreeing="size").reset_index("commonest_wrong")
    tally = tally.sort_values("agreement", ascending=False, kind="stable")
    table = table.join(tally[~tally.index.duplicated()])
    logged = pd.notna(responses.answers).any(axis=0)
    return table.assign(agreement=table["agreement"].fillna(0.0).where(logged))


def flaw_signals(items: pd.DataFrame, domains: pd.Series | None = None) -> pd.DataFrame:
    """Five signs of a flaw, from `item_evidence`. Each is higher for a flaw, and 0 where it is unknown.

    - `difficulty`: the log-odds that a strong model misses the item.
    - `correlation`: how far its item-rest correlation is below the mean, shrunk by its standard error.
    - `misfit`: how much less the strong models gain on the rest than they do on the median item, in logits.
    - `agreement`: the share of the strong models that give one and the same wrong answer.
    - `domain`: how often two strong models give the same wrong answer to the other items of its domain, as
      a log ratio to the whole benchmark. Without logged answers, how often both miss.
    """
    smoothing = 0.5 / items["n_strong"]
    strong = logit((items["top_accuracy"] + smoothing) / (1 + 2 * smoothing))
    overall = logit((items["accuracy"] + smoothing) / (1 + 2 * smoothing))
    reliability = _SPREAD_OF_CORRELATIONS**2 / (_SPREAD_OF_CORRELATIONS**2 + items["se"] ** 2)
    gain = strong - overall
    wrong_together = items["agreement"].fillna(1 - items["top_accuracy"]) ** 2
    signals = {
        "difficulty": -strong,
        "correlation": (items["correlation"].mean() - items["correlation"]) * reliability,
        "misfit": gain.median() - gain,
        "agreement": items["agreement"],
        "domain": 0.0 if domains is None else _domain_excess(wrong_together.dropna(), domains),
    }
    return pd.DataFrame(signals, index=items.index).fillna(0.0)


def _rank_weights(answered: np.ndarray) -> np.ndarray:
    """For rows sorted from the strongest. One column serves all if nothing is missing."""
    if answered.all():
        answered = answered[:, :1]
    stronger = answered.cumsum(axis=0) - 1
    return np.exp(-stronger / (2 * np.sqrt(answered.sum(axis=0).clip(min=1)))) * answered


def _domain_excess(rate: pd.Series, domains: pd.Series) -> pd.Series:
    """The log of the rate among a domain's other items over the whole rate, shrunk towards 0."""
    if domains.nunique() < 2 or not rate.mean() > 0:
        return 0 * rate
    by_domain = (rate / rate.mean()).groupby(domains)
    others = by_domain.transform("sum") - rate / rate.mean()
    return np.log((others + _DOMAIN_PRIOR_ITEMS) / (by_domain.transform("size") - 1 + _DOMAIN_PRIOR_ITEMS))


def _reasons(items: pd.DataFrame, signals: pd.DataFrame) -> pd.Series:
    missed = 1 - items["top_accuracy"]
    opening = missed.map("Missed by {:.0%} of the strong models".format).astype(object)
    agreement = [
        f"{share:.0%} of them answer {key}"
        for share, key in zip(items["agreement"], items["likely_key"], strict=True)
    ]
    lagging = (signals["misfit"] > 0.5) | (signals["correlation"] > _SPREAD_OF_CORRELATIONS)
    pattern = np.select(
        [items["suspect"], (items["strong"] < items["weak"]) & (missed > 0.5), lagging & (missed > 0.25)],
        ["weak models do clearly better", "weak models do better", "strength helps less than usual"],
        default="",
    )
    clauses = (
        opening.mask(missed < 1e-9, "Solved by every strong model").mask(items["n"] == 0, "Not answered"),
        np.where(items["likely_key"].notna(), agreement, ""),
        pattern,
        np.where(signals["domain"] > np.log(2), "its domain has many suspects", ""),
    )
    return pd.Series(["; ".join(filter(None, row)) + "." for row in zip(*clauses, strict=True)], items.index)


def accuracy_without(responses: Responses, removed: pd.Index) -> pd.Series:
    """Each model's score on the other items. Under `weights`, a subtask keeps its weight."""
    if responses.weights is None:
        return responses.select(items=responses.items.difference(removed)).accuracy()
    values = np.where(responses.items.isin(removed), np.nan, responses.values)
    return responses.replace(values=values).accuracy()


def suspect_items(responses: Responses, *, groups: pd.Series | None = None) -> pd.DataFrame:
    """Every item, most suspect first. It needs no bank, so no filter has removed anything yet.

    A model's strength is its mean excess over each item's accuracy, on the other items that it answered.
    With nothing missing, that is its rest score.

    Args:
        groups: each model's lineage. Standard errors then allow for relatives giving the same answers.

    Returns:
        By item: `n` answers and their `accuracy`; the accuracy of the `weak` and `strong` thirds of the
        models; the `correlation` of the answer with strength, which sets the order, and its `se`; `p`, for a
        negative correlation; and `suspect`, whether that holds at a false discovery rate of 5%.
        Items without a correlation, such as those that every model misses, come last.
    """
    membership = None if groups is None else group_membership(responses.models, groups)
    accuracy = responses.item_accuracy().to_numpy()
    excess, counts = _total_excess(responses, accuracy)
    with np.errstate(invalid="ignore", divide="ignore"):
        standing = (pd.Series(excess / counts).round(12).rank().to_numpy() - 0.5) / (counts > 0).sum()
        thirds = np.array([standing < 1 / 3, standing > 2 / 3], dtype=float)
        parts = [
            _describe(responses.values[:, block], accuracy[block], excess, counts, thirds, membership)
            for block in item_blocks(responses)
        ]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    table = pd.DataFrame(columns, index=responses.items)
    table["p"] = stats.norm.cdf(table["correlation"] / table["se"])
    table["suspect"] = stats.false_discovery_control(table["p"].fillna(1)) <= FALSE_DISCOVERY_RATE
    return table.sort_values("correlation", kind="stable", key=lambda column: column.round(12))


def model_strength(responses: Responses) -> pd.Series:
    """Each model's mean excess over the accuracy of the items that it answered. It needs no fit."""
    excess, counts = _total_excess(responses, responses.item_accuracy().to_numpy())
    # Rounded so that equal models tie, whatever the order of the sum.
    return (pd.Series(excess, responses.models, name="strength") / counts).round(12)


def item_blocks(responses: Responses) -> list[slice]:
    """Runs of columns that are short enough that their working copies take little memory."""
    return row_blocks(len(responses.items), len(responses.models), fewest=16)


def _total_excess(responses: Responses, accuracy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each model's summed excess over the accuracy of the items that it answered, and their number."""
    answered = responses.values >= 0
    right = responses.values.sum(axis=1, where=answered, dtype=float)
    return right - np.einsum("mi,i->m", answered, np.nan_to_num(accuracy)), answered.sum(axis=1)


def _describe(
    values: np.ndarray,
    accuracy: np.ndarray,
    excess: np.ndarray,
    counts: np.ndarray,
    thirds: np.ndarray,
    membership: sparse.csr_array | None,
) -> dict[str, np.ndarray]:
    """The columns of `suspect_items` for some items. Arrays here have a row for each item."""
    values = values.T
    answered = values >= 0
    scores = np.fmax(values, 0).astype(float)  # gaps become 0
    weak, strong = (thirds @ scores.T) / (thirds @ answered.T.astype(float))
    usable = (answered & (counts > 1)).astype(float)
    n = usable.sum(axis=1)
    rest = (excess - (scores - np.nan_to_num(accuracy)[:, None])) / np.maximum(counts - 1.0, 1)
    x = _standardise(scores, usable, n)
    y = _standardise(rest, usable, n)
    correlation = np.vecdot(x, y) / n
    influence = x * y - correlation[:, None] / 2 * (x * x + y * y)
    if membership is not None:
        influence = (membership @ influence.T).T
    sandwich = np.sqrt(np.vecdot(influence, influence)) / n
    return {
        "n": answered.sum(axis=1),
        "accuracy": accuracy,
        "weak": weak,
        "strong": strong,
        "correlation": correlation,
        # The sandwich is far too small for an item with few right answers. The permutation SE is its floor.
        "se": np.maximum(sandwich, 1 / np.sqrt(n - 1)),
    }


def _standardise(values: np.ndarray, usable: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Mean 0 and SD 1 over a row's usable cells, and 0 elsewhere. A constant row is NaN."""
    centred = (values - (np.vecdot(values, usable) / n)[:, None]) * usable
    spread = np.sqrt(np.vecdot(centred, centred) / n)
    return centred / np.where(spread > 1e-9, spread, np.nan)[:, None]
