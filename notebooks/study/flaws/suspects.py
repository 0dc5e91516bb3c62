"""The reading list against flaws that people verified: each set fixes a rule, and the other tests it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from irtbench.resampling import sample_and_resamples
from irtbench.responses import Responses
from irtbench.screening.reading_list import flaw_signals, item_evidence, suspicion
from study.checks.prediction import weighted_auc
from study.intervals import from_resamples, shares
from study.workspace import CleanData

# Set before any label was compared with a signal. A set that says nothing about a signal leaves its weight.
PRIOR = pd.Series({"difficulty": 0.3, "correlation": 3.0, "misfit": 0.5, "agreement": 1.5, "domain": 1.0})
PRIOR_SD = PRIOR / 2
HELD_OUT = "suspicion"
SHIPPED = "suspicion as shipped"
DIFFICULTY = "difficulty"
GAIN = "gain over difficulty"
TOP = 50


@dataclass
class Labelled:
    """Answers, and by item whether it is `flawed` and whether it has a `wrong_key`."""

    responses: Responses
    labels: pd.DataFrame

    @cached_property
    def evidence(self) -> pd.DataFrame:
        return item_evidence(self.responses)

    @cached_property
    def signals(self) -> pd.DataFrame:
        return flaw_signals(self.evidence, self.responses.domains)


def fit_weights(*sets: Labelled) -> pd.Series:
    """The posterior mode of a logistic regression of `flawed` on the signals. Each set has an intercept."""
    signals = np.concatenate([one.signals[PRIOR.index] for one in sets])
    flawed = np.concatenate([one.labels.loc[one.signals.index, "flawed"] for one in sets])
    intercepts = np.eye(len(sets)).repeat([len(one.signals) for one in sets], axis=0)
    design = np.hstack([signals, intercepts])
    centre = np.append(PRIOR, np.zeros(len(sets)))
    precision = np.append(PRIOR_SD**-2, np.zeros(len(sets)))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ weights
        pull = precision * (weights - centre)
        loss = pull @ (weights - centre) / 2 - log_expit(np.where(flawed, log_odds, -log_odds)).sum()
        return loss, pull + design.T @ (expit(log_odds) - flawed)

    fitted = minimize(loss_and_gradient, centre, jac=True, method="BFGS", options={"gtol": 1e-7})
    return pd.Series(fitted.x[: len(PRIOR)], PRIOR.index)


def read_labelled(clean: CleanData) -> dict[str, Labelled]:
    items = clean.table("mmlu_redux")
    letters = clean.table("mmlu_redux_answers")
    scores = letters.eq(items["key"], axis=0).astype(float).where(letters.notna())
    mmlu = Responses.from_frame(
        scores.T, domains=items["domain"], answers=letters.T, questions=items[["key"]]
    )
    return {
        "mmlu_redux": Labelled(mmlu, items.loc[mmlu.items, ["flawed", "wrong_key"]]),
        "gsm8k": Labelled(clean.responses("gsm8k"), clean.table("gsm8k_platinum")),
    }


def rules(tested: Labelled, other: Labelled) -> pd.DataFrame:
    """Each rule's score for the items of `tested`. Only the shipped weights have seen its labels."""
    scores = {
        HELD_OUT: suspicion(tested.signals, fit_weights(other).to_dict()),
        SHIPPED: suspicion(tested.signals),
        DIFFICULTY: -tested.evidence["accuracy"],
    }
    return pd.DataFrame(scores).join(-bug_statistics(tested.responses)).round(9)


def detection(scores: pd.DataFrame, labels: pd.DataFrame, *, n_draws: int) -> pd.DataFrame:
    """AUC and precision by rule, and the held-out rule's `GAIN` over difficulty. Items are resampled."""
    labels = labels.loc[scores.index]
    counts = sample_and_resamples(scores.index.to_series(), n_draws, seed=0)
    values = {}
    for rule, score in scores.items():
        for label in ("flawed", "wrong_key"):
            area = weighted_auc(score.to_numpy(), labels[label].to_numpy())
            values[rule, f"auc_{label}"] = np.array([area(weights) for weights in counts])
        flawed = _count_by_score(score, counts * labels["flawed"].to_numpy())
        values[rule, "precision"] = _precision(flawed, _count_by_score(score, counts))
    for statistic in ("auc_flawed", "auc_wrong_key", "precision"):
        values[GAIN, statistic] = values[HELD_OUT, statistic] - values[DIFFICULTY, statistic]
    return from_resamples(pd.DataFrame(values)).rename_axis(["rule", "statistic"])


def precision_curves(scores: pd.DataFrame, labels: pd.DataFrame, lengths: range) -> pd.DataFrame:
    """The share of flawed items among the first so many of each rule's list."""
    counts = np.array([np.ones(len(scores)), labels.loc[scores.index, "flawed"]], dtype=float)
    curves = {}
    for rule, score in scores.items():
        everything, flawed = _count_by_score(score, counts)[:, None]
        curves[rule] = [_precision(flawed, everything, length).item() for length in lengths]
    return pd.DataFrame(curves, pd.Index(lengths, name="items_read"))


def flaw_rates(sets: dict[str, Labelled]) -> pd.DataFrame:
    """Shares of items, with Wilson's intervals. A flaw is `hidden` if most strong models solve its item."""
    mmlu = sets["mmlu_redux"]
    marks = {("mmlu_redux", "virology"): mmlu.labels.loc[mmlu.responses.domains == "virology", "flawed"]}
    for name, one in sets.items():
        marks[name, "flawed"] = one.labels["flawed"]
        marks[name, "hidden"] = one.evidence.loc[one.labels["flawed"], "top_accuracy"] > 0.5
    return shares(marks, ["dataset", "statistic"])


def _count_by_score(score: pd.Series, counts: np.ndarray) -> np.ndarray:
    """For each row of `counts`, its total at each distinct score, the highest score first."""
    order = np.argsort(-score.to_numpy(), kind="stable")
    starts = np.flatnonzero(np.diff(score.to_numpy()[order], prepend=np.inf))
    return np.add.reduceat(counts[:, order], starts, axis=1)


def _precision(positive: np.ndarray, everything: np.ndarray, length: int = TOP) -> np.ndarray:
    """Items that tie at the cut count in proportion, as if read in random order."""
    room = length - (everything.cumsum(axis=1) - everything)
    return (positive * np.clip(room / np.maximum(everything, 1), 0, 1)).sum(axis=1) / length


def bug_statistics(responses: Responses) -> pd.DataFrame:
    """By item, lower for a flaw: its item-total correlation, Mokken's scalability and mean tetrachoric.

    These are the statistics of Truong et al., "Fantastic Bugs and Where to Find Them in AI Benchmarks".
    The few gaps count as wrong. None is defined for a constant item, so one that no model solves is put
    first, and one that all solve last.
    """
    right = (responses.values == 1).astype(float)
    accuracy = right.mean(axis=0)
    varies = (accuracy > 0) & (accuracy < 1)
    # With few models most items repeat a pattern, which bounds the matrix of pairs.
    patterns, pattern_of, copies = np.unique(
        right[:, varies], axis=1, return_inverse=True, return_counts=True
    )
    p = patterns.mean(axis=0)
    both = patterns.T @ patterns / len(patterns)

    def over_other_items(pairs: np.ndarray) -> np.ndarray:
        return pairs @ copies - pairs.diagonal()

    centred = patterns - p
    total = centred @ copies
    statistics = {
        "item-total": total @ centred / np.linalg.norm(total) / np.linalg.norm(centred, axis=0),
        "scalability": over_other_items(both - np.outer(p, p))
        / over_other_items(np.minimum.outer(p, p) - np.outer(p, p)),
        "tetrachoric": over_other_items(_tetrachoric(both, p, len(patterns))) / (copies.sum() - 1),
    }
    table = pd.DataFrame(dict.fromkeys(statistics, np.where(accuracy == 0, -1e3, 1e3)), responses.items)
    table.loc[varies] = np.column_stack(list(statistics.values()))[pattern_of.ravel()]
    return table


def _tetrachoric(both: np.ndarray, p: np.ndarray, n: int) -> np.ndarray:
    """The cosine approximation from the odds ratio, with half an answer added to each cell."""
    half = 0.5 / n
    first_only = p[:, None] - both + half
    neither = 1 - p[:, None] - p + both + half
    odds_ratio = (both + half) * neither / (first_only * first_only.T)
    return np.cos(np.pi / (1 + odds_ratio ** (np.pi / 4)))
