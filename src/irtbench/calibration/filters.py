"""Classical item statistics, and ATLAS's filters on them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from irtbench.answers import Answers
from irtbench.parallel import row_blocks
from irtbench.responses import Responses

FILTERS = {"min_sd": 0.01, "max_accuracy": 0.95, "min_point_biserial": 0.1}
UNANSWERED = "no responses"
FEWEST_TO_FILTER = 20  # fewer answers cannot show that an item's accuracy is over 95%
_FEWEST_FOR_CORRELATION = 50


def item_statistics(responses: Responses) -> pd.DataFrame:
    """Per item: `n` answers, `accuracy`, and `point_biserial`, its correlation with the models' accuracy."""
    # Sums over the models of each item's scores, and of its answers, times 1, accuracy and its square.
    of_scores, of_answers = np.zeros((2, 3, len(responses.items)))
    for rows in row_blocks(*responses.shape, fewest=64):
        answers = Answers.of(responses.values[rows], float)
        total = answers.right.sum(axis=1) / np.maximum(answers.attempts.sum(axis=1), 1)
        powers = np.stack([np.ones_like(total), total, total**2])
        of_scores += powers @ answers.right
        of_answers += (
            powers.sum(axis=1, keepdims=True) if answers.answered is None else powers @ answers.answered
        )
    n, total_sum, square_sum = of_answers
    with np.errstate(invalid="ignore", divide="ignore"):
        accuracy = of_scores[0] / n
        mean_total = total_sum / n
        variances = score_variance(responses, accuracy) * (square_sum / n - mean_total**2)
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


def score_variance(responses: Responses, accuracy: np.ndarray) -> np.ndarray:
    """The variance of each item's scores."""
    if responses.is_binary:
        return accuracy * (1 - accuracy)
    n = np.count_nonzero(responses.values >= 0, axis=0)
    return np.nansum((responses.values - accuracy) ** 2, axis=0) / np.maximum(n, 1)
