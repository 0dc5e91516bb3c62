"""The audit's ranking of suspect items: the order in which to read them for wrong keys and other flaws."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import logit

from irtbench.irt.suspects import model_strength, suspect_items
from irtbench.responses import Responses

# Log-odds of a flaw per unit of each signal. docs/methods/screening.md says how they were fitted and tested.
WEIGHTS = {"difficulty": 0.22, "correlation": 0.53, "misfit": 0.23, "agreement": 1.25, "domain": 0.76}
_SPREAD_OF_CORRELATIONS = 0.15  # the prior SD of an item's true correlation
_DOMAIN_PRIOR_ITEMS = 20
_NEGLIGIBLE_WEIGHT = 0.01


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


def suspicion(signals: pd.DataFrame, weights: Mapping[str, float] = WEIGHTS) -> pd.Series:
    """The weighted sum of `flaw_signals`."""
    return signals @ pd.Series(weights)


def flaw_signals(items: pd.DataFrame, domains: pd.Series | None = None) -> pd.DataFrame:
    """Five signs of a flaw, from `item_evidence`. Each is higher for a flaw, and 0 where it is unknown.

    - `difficulty`: the log-odds that a strong model misses the item.
    - `correlation`: how far its item-rest correlation is below the mean, shrunk by its standard error.
    - `misfit`: how far the strong models' lead over all models falls short of the median item's, in logits.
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


def _domain_excess(rate: pd.Series, domains: pd.Series) -> pd.Series:
    """The log of the rate among a domain's other items over the whole rate, shrunk towards 0."""
    if domains.nunique() < 2 or not rate.mean() > 0:
        return 0 * rate
    by_domain = (rate / rate.mean()).groupby(domains)
    others = by_domain.transform("sum") - rate / rate.mean()
    return np.log((others + _DOMAIN_PRIOR_ITEMS) / (by_domain.transform("size") - 1 + _DOMAIN_PRIOR_ITEMS))


def _reasons(items: pd.DataFrame, signals: pd.DataFrame) -> pd.Series:
    """For each item, a sentence on the signals that stand out."""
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


def item_evidence(responses: Responses, *, groups: pd.Series | None = None) -> pd.DataFrame:
    """`suspect_items` and `strong_answers` side by side, in the order of the items."""
    return suspect_items(responses, groups=groups).loc[responses.items].join(strong_answers(responses))


def strong_answers(responses: Responses) -> pd.DataFrame:
    """What the strong models did on each item.

    Of an item's n respondents, the one with r stronger ones has weight exp(-r / (2 sqrt(n))). So nearly all
    of 14 models count, and about the best 200 of 2,000.

    Returns:
        By item: the weighted `top_accuracy` and its effective sample `n_strong`; the `commonest_wrong`
        answer, its weighted share as `agreement`, and `n_agreeing`. Those three need logged answers.
    """
    order = np.argsort(-model_strength(responses).to_numpy(), kind="stable")
    scores = responses.values[order]
    answered = scores >= 0
    weights = np.exp((1 - answered.cumsum(axis=0)) / (2 * np.sqrt(answered.sum(axis=0).clip(min=1))))
    weights *= answered
    total = pd.Series(weights.sum(axis=0), responses.items)
    top_accuracy = (weights * np.fmax(scores, 0)).sum(axis=0) / total
    table = pd.DataFrame(
        {"top_accuracy": top_accuracy.clip(0, 1), "n_strong": total**2 / (weights**2).sum(axis=0)}
    )
    if responses.answers is None:
        return table.assign(commonest_wrong=None, agreement=np.nan, n_agreeing=0)

    rows, columns = np.nonzero((scores == 0) & (weights > _NEGLIGIBLE_WEIGHT))
    votes = (weights[rows, columns] / total.iloc[columns]).to_frame("share")
    votes["commonest_wrong"] = responses.answers[order[rows], columns]
    tally = votes.groupby(["item", "commonest_wrong"])["share"].agg(agreement="sum", n_agreeing="size")
    tally = tally.reset_index("commonest_wrong").sort_values("agreement", ascending=False, kind="stable")
    table = table.join(tally[~tally.index.duplicated()])
    logged = pd.notna(responses.answers).any(axis=0)
    return table.assign(agreement=table["agreement"].fillna(0.0).where(logged))


def accuracy_without(responses: Responses, removed: pd.Index) -> pd.Series:
    """Each model's score on the other items. Under `weights`, a subtask keeps its weight."""
    if responses.weights is None:
        return responses.select(items=responses.items.difference(removed)).accuracy()
    values = np.where(responses.items.isin(removed), np.nan, responses.values)
    return responses.replace(values=values).accuracy()
