"""What is worth fitting, by classical statistics: ATLAS's item filters, and the size of the sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from irtbench.answers import Answers
from irtbench.bank.bank import Bank
from irtbench.errors import counted
from irtbench.parallel import row_blocks
from irtbench.responses import Responses, row_counts

FILTERS = {"min_sd": 0.01, "max_accuracy": 0.95, "min_point_biserial": 0.1}
UNANSWERED = "no responses"
FEWEST_TO_FILTER = 20  # fewer answers cannot show that an item's accuracy is over 95%
# The fewest answers an item with which each item model is advised, by the rule in docs/methods/irt.md.
MIN_MODELS = {"1pl": 0, "2pl": 100, "3pl": 100}
FEW_ANSWERS = 30  # below this, even the 1PL's difficulties are rough
LEAST_RELIABILITY = 0.5
_FEWEST_FOR_CORRELATION = 50
_FEWEST_TO_BE_A_COPY = 30  # on fewer items, different models often give the same answers
_EXTREME_DIFFICULTY = 6.0


def item_statistics(responses: Responses) -> pd.DataFrame:
    """Per item: `n` answers, `accuracy`, and `point_biserial`, its correlation with the models' accuracy."""
    # Sums over the models of each item's scores, and of its answers, times 1, accuracy and its square.
    of_scores, of_answers = np.zeros((2, 3, len(responses.items)))
    for rows in row_blocks(*responses.shape, fewest=64):
        answers = Answers.of(responses.values[rows], float)
        total = answers.right.sum(axis=1) / np.maximum(answers.attempts.sum(axis=1), 1)
        powers = np.stack([np.ones_like(total), total, total**2])
        of_scores += powers @ answers.right
        complete = answers.answered is None
        of_answers += powers.sum(axis=1, keepdims=True) if complete else powers @ answers.answered
    n, total_sum, square_sum = of_answers
    with np.errstate(invalid="ignore", divide="ignore"):
        accuracy = of_scores[0] / n
        mean_total = total_sum / n
        variances = _score_variance(responses, accuracy) * (square_sum / n - mean_total**2)
        covariance = of_scores[1] / n - accuracy * mean_total
        correlation = covariance / np.sqrt(np.where(variances > 1e-14, variances, np.nan))
    columns = {"n": n.astype(int), "accuracy": accuracy, "point_biserial": correlation}
    return pd.DataFrame(columns, index=responses.items)


def exclusion_reasons(statistics: pd.DataFrame, *, reliable: bool = True) -> pd.Series:
    """Why each filtered item is left out: the first rule that it breaks.

    An item with under 20 answers is not judged. With under 50, its correlation must be significantly under
    the limit, by Fisher's z at 5%. Unless the scores are `reliable`, correlations with them are not used,
    since they would pick the items that happen to agree with noise.
    """
    n, accuracy, correlation = statistics[["n", "accuracy", "point_biserial"]].to_numpy(dtype=float).T
    judged = n >= FEWEST_TO_FILTER
    benefit_of_chance = ndtri(0.95) / np.sqrt(np.maximum(n - 3, 1)) * (n < _FEWEST_FOR_CORRELATION)
    least = np.tanh(np.arctanh(FILTERS["min_point_biserial"]) - benefit_of_chance)
    uncorrelated = judged & reliable & ~(correlation >= least)
    rules = {
        UNANSWERED: n == 0,
        "no variance": judged & (np.sqrt(accuracy * (1 - accuracy)) < FILTERS["min_sd"]),
        "too easy": judged & (accuracy > FILTERS["max_accuracy"]),
        "backwards": uncorrelated & (correlation < 0),
        "low point-biserial": uncorrelated,
    }
    reasons = np.select(list(rules.values()), list(rules), default="")
    broken = reasons != ""
    return pd.Series(reasons[broken], index=statistics.index[broken], name="reason")


def with_statistics(bank: Bank, statistics: pd.DataFrame, excluded: pd.Series, reasons: pd.Series) -> Bank:
    """The bank with its items' statistics and `flags`, and the table of the `excluded` items.

    `reasons` are flags for the items that a filter would have left out.
    """
    items = bank.items.join(statistics)
    failed = reasons.reindex(items.index).fillna("").to_numpy()
    backwards = np.where((items["a"].to_numpy() < 0) & (failed != "backwards"), "backwards", "").tolist()
    extreme = np.where(items["b"].abs() > _EXTREME_DIFFICULTY, "difficulty off the scale", "").tolist()
    flags = ["; ".join(filter(None, row)) for row in zip(failed, backwards, extreme, strict=True)]
    return replace(bank, items=items.assign(flags=flags), excluded=excluded.to_frame().join(statistics))


@dataclass(frozen=True)
class Sample:
    """How much a matrix says. `models` and `answers_per_item` count exact copies once; `rows` does not."""

    rows: int
    items: int
    models: int
    answers_per_item: int
    reliability: float

    @classmethod
    def of(cls, responses: Responses, statistics: pd.DataFrame) -> "Sample":
        rows = len(responses.models)
        models = _distinct_models(responses)
        n = statistics["n"].to_numpy()
        typical = float(np.median(n[n > 0]))
        reliability = _score_reliability(responses, statistics)
        return cls(rows, len(statistics), models, max(1, round(typical * models / rows)), reliability)

    @property
    def reliable(self) -> bool:
        """Whether the differences between models stand out from the noise of the matrix.

        Many models make up for a short test: a factor shows once its ratio of signal to noise passes
        sqrt(items / models) (Baik, Ben Arous and Péché, 2005). We ask for twice that.
        """
        if self.reliability >= LEAST_RELIABILITY:
            return True
        return self.reliability / (1 - self.reliability) >= 2 * (self.items / self.models) ** 0.5

    @property
    def richest_model(self) -> str:
        """Among models that hardly differ, free slopes would make a scale of noise."""
        return "3pl" if self.reliable and self.answers_per_item >= MIN_MODELS["3pl"] else "1pl"

    def __str__(self) -> str:
        if self.answers_per_item < self.models:
            return f"{counted(self.answers_per_item, 'answer')} to a typical item"
        return counted(self.models, "model" if self.models == self.rows else "distinct model")


def _distinct_models(responses: Responses) -> int:
    """The number of models, with exact copies of one set of answers counted once."""
    answered = responses.values >= 0
    long_enough = row_counts(answered) >= _FEWEST_TO_BE_A_COPY
    if responses.is_binary:
        cells = np.hstack([np.packbits(answered, axis=1), np.packbits(responses.values > 0, axis=1)])
    else:
        cells = np.fmax(responses.values, -1)
    return len({row.tobytes() for row in cells[long_enough]}) + int((~long_enough).sum())


def _score_reliability(responses: Responses, statistics: pd.DataFrame) -> float:
    """The share of the variance in scores that equal models would not show by chance, much as KR-20.

    A model's score is the mean of its answers less their items' accuracy, so that it does not matter
    which items it saw. In a complete matrix, this is accuracy less a constant.
    """
    n = statistics["n"].to_numpy()
    accuracy = statistics["accuracy"].fillna(0).to_numpy()
    item_variance = np.nan_to_num(_score_variance(responses, accuracy))
    answers = Answers.of(responses.values)
    sums = answers.sum_over_items(np.column_stack([n > 0, accuracy, item_variance]).astype(np.float32))
    n_items, expected, variance = sums.T
    squares = np.sum((answers.right.sum(axis=1, dtype=float) - expected) ** 2 / n_items)
    by_chance = np.broadcast_to(variance / n_items, len(responses.models)).sum()
    return max(0.0, float(1 - by_chance / squares)) if squares > 0 else 0.0


def _score_variance(responses: Responses, accuracy: np.ndarray) -> np.ndarray:
    """The variance of each item's scores."""
    if responses.is_binary:
        return accuracy * (1 - accuracy)
    n = np.count_nonzero(responses.values >= 0, axis=0)
    return np.nansum((responses.values - accuracy) ** 2, axis=0) / np.maximum(n, 1)
