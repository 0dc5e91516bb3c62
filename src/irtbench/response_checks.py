"""Checks on the matrices that `Responses` is made from. Each has shape (models, items)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.errors import InputError
from irtbench.threads import row_blocks


def is_partial(scores: np.ndarray) -> np.ndarray:
    """Which scores are neither 0, 1 nor missing."""
    return (scores != 0) & (scores != 1) & ~np.isnan(scores)


def all_binary(scores: np.ndarray) -> bool:
    return not any(is_partial(scores[rows]).any() for rows in row_blocks(*scores.shape))


def first_cell(wrong: np.ndarray, matrix: np.ndarray, models: pd.Index, items: pd.Index) -> str:
    """The first cell that is `wrong`, for a message."""
    row, column = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"model {models[row]!r} has {matrix[row, column]} on item {items[column]!r}"


def checked_shape(matrix: np.ndarray, name: str, models: pd.Index, items: pd.Index) -> np.ndarray:
    if matrix.shape != (len(models), len(items)):
        raise InputError(
            f"The {name} have shape {matrix.shape}, but there are {len(models)} models "
            f"and {len(items)} items."
        )
    return matrix


def checked_numbers(values: ArrayLike, name: str, models: pd.Index, items: pd.Index) -> np.ndarray:
    matrix = checked_shape(np.asarray(values), name, models, items)
    if matrix.dtype.kind in "biuf":
        return matrix
    try:
        return np.where(pd.isna(matrix), np.nan, matrix).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers or missing: {error}.") from None


def check_scores(scores: np.ndarray, models: pd.Index, items: pd.Index, *, means: bool) -> None:
    if not means:
        example = first_cell(is_partial(scores), scores, models, items)
        raise InputError(
            f"Responses must be 0, 1 or missing, but {example}. For mean scores between 0 and 1, "
            "give `trials`: 1 for partial credit without repeats."
        )
    outside = (scores < 0) | (scores > 1)
    if outside.any():
        example = first_cell(outside, scores, models, items)
        raise InputError(f"Scores must lie between 0 and 1, but {example}.")


def checked_trials(
    trials: ArrayLike, scores: np.ndarray, models: pd.Index, items: pd.Index
) -> np.ndarray | None:
    """The trials of each cell, or None where no cell has more than one."""
    if np.ndim(trials) == 0:
        if trials == 1:
            return None
        trials = np.broadcast_to(trials, scores.shape)
    counts = checked_numbers(trials, "trials", models, items).astype(float)
    answered = ~np.isnan(scores)
    whole = (counts >= 1) & (counts <= 2**53) & (counts == np.floor(counts))
    if (answered & ~whole).any():
        example = first_cell(answered & ~whole, counts, models, items)
        raise InputError(f"Trials must be whole numbers from 1 upward, but {example}.")
    counts[~answered] = 0
    return counts if (counts > 1).any() else None
