"""The labelled matrix of scores, by model and item, that every method takes."""

import copy
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.errors import InputError, name_some
from irtbench.response_checks import (
    all_binary,
    check_scores,
    checked_numbers,
    checked_shape,
    checked_trials,
    first_cell,
    is_partial,
)

_DIGITS = re.compile(r"([0-9]+)")
_BLOCK = 256
QUESTION_COLUMNS = ["text", "options", "key"]


def natural_order(labels: Iterable[str]) -> np.ndarray:
    """Positions that sort labels as people do: `q2` before `q10`."""
    return _natural_order(tuple(labels)).copy()


# Every changed copy of a bank sorts the same ids again.
@functools.lru_cache(maxsize=4)
def _natural_order(labels: tuple[str, ...]) -> np.ndarray:
    keys = []
    for label in labels:
        parts: list[Any] = _DIGITS.split(label)
        parts[1::2] = map(int, parts[1::2])
        keys.append((parts, label))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)


def text_labels(labels: Iterable[object], kind: str) -> pd.Index:
    """Labels as a unique index of text, named `kind`."""
    index = pd.Index([str(label) for label in labels], dtype=object, name=kind)
    if index.has_duplicates:
        repeated = name_some(index[index.duplicated()].unique())
        raise InputError(f"Each {kind} must appear once, but these repeat: {repeated}.")
    return index


def row_counts(marks: np.ndarray) -> np.ndarray:
    """The true cells in each row. Packing them first is several times faster than `sum(axis=1)`."""
    return np.bitwise_count(np.packbits(marks, axis=1)).sum(axis=1, dtype=int)


def row_patterns(marks: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, the same for equal rows."""
    packed = np.array([row.tobytes() for row in np.packbits(marks, axis=1)], dtype=object)
    return np.unique(packed, return_inverse=True)[1]


def as_list(value: Any) -> list[Any]:
    """A protocol's entry, which may hold one value, several or none, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


class Responses:
    """Models by items: 1 for right, 0 for wrong, NaN for not answered, or a mean score between 0 and 1.

    Ids are text, and both axes are kept sorted by id, so no result depends on the order of the input.
    Scores other than 0 and 1 are taken only with `trials`: a matrix, or one number for every cell.
    For partial credit without repeats, that is `trials=1`.

    Attributes:
        values: read-only array, shape (models, items): float32 if `is_binary`, otherwise float64.
        trials: how many trials each mean is of, 0 where not answered. None if it is one everywhere.
        is_binary: whether every score is 0 or 1, whatever the number of trials.
        models, items: the ids of its rows and columns.
        domains: each item's domain, or None when unknown.
        answers: each model's chosen option ("A", "B", ...) or extracted answer as text, laid out
            like `values`, with None where unknown. None unless given.
        questions: by item, its `text`, its `options` and its `key`, written like `answers`. Or None.
        fingerprints: by item, a hash that changes when the question does. Or None.
        protocol: how the answers were obtained, where known: `task`, `metric`, `filter`, `shots`.
        notes: what a reader chose or noticed, as sentences for the user.
    """

    def __init__(
        self,
        values: ArrayLike,
        models: Iterable[object],
        items: Iterable[object],
        *,
        domains: Mapping[str, str] | pd.Series | None = None,
        protocol: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
        trials: ArrayLike | None = None,
        answers: ArrayLike | None = None,
        questions: pd.DataFrame | None = None,
        fingerprints: Mapping[str, str] | pd.Series | None = None,
    ) -> None:
        model_ids = text_labels(models, "model")
        item_ids = text_labels(items, "item")
        scores = checked_numbers(values, "responses", model_ids, item_ids)
        # Checked before the cast to float32, which would round 0.99999999 to 1.
        self.is_binary: bool = all_binary(scores)
        if not self.is_binary:
            check_scores(scores, model_ids, item_ids, means=trials is not None)
        rows = natural_order(model_ids)
        columns = natural_order(item_ids)
        self.models: pd.Index = model_ids[rows]
        self.items: pd.Index = item_ids[columns]
        self.values: np.ndarray = _sorted(scores, rows, columns, np.float32 if self.is_binary else np.float64)
        self.trials: np.ndarray | None = None
        if trials is not None:
            counts = checked_trials(trials, scores, model_ids, item_ids)
            self.trials = None if counts is None else _sorted(counts, rows, columns, np.int64)
        self.answers: np.ndarray | None = None
        if answers is not None:
            chosen = checked_shape(np.asarray(answers, dtype=object), "answers", model_ids, item_ids)
            self.answers = _sorted(np.where(pd.isna(chosen), np.array(None), chosen), rows, columns, object)
        self.domains: pd.Series | None = _by_item(domains, "domain", self.items)
        self.fingerprints: pd.Series | None = _by_item(fingerprints, "fingerprint", self.items)
        self.questions: pd.DataFrame | None = None
        if questions is not None:
            self.questions = questions.rename(index=str).reindex(index=self.items, columns=QUESTION_COLUMNS)
        self.protocol: dict[str, Any] = dict(protocol or {})
        self.notes: tuple[str, ...] = tuple(notes)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **details: Any) -> "Responses":
        """Wrap a numeric table with models as its index and items as its columns."""
        return cls(frame.to_numpy(), frame.index, frame.columns, **details)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, index=self.models, columns=self.items, copy=True)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.models), len(self.items)

    def replace(self, **changes: Any) -> "Responses":
        """A copy with some of the constructor's arguments changed, and all else carried along.

        New `models` or `items` rename the rows or columns, in their present order.
        """
        arguments = {name: value for name, value in vars(self).items() if name != "is_binary"}
        if self.trials is None:
            arguments["trials"] = 1
        if "items" in changes:
            changes["items"] = text_labels(changes["items"], "item")
            for name in ("domains", "questions", "fingerprints"):
                if arguments[name] is not None:
                    arguments[name] = arguments[name].set_axis(changes["items"])
        return Responses(**arguments | changes)

    def select(
        self, *, models: Iterable[str] | None = None, items: Iterable[str] | None = None
    ) -> "Responses":
        """The named models and items, sorted by id as always. An unknown id is an error."""
        rows = None if models is None else _positions(self.models, models)
        columns = None if items is None else _positions(self.items, items)
        # The cells are already checked and sorted, and resampling selects thousands of times.
        part = copy.copy(self)
        part.models = self.models if rows is None else self.models[rows]
        part.items = self.items if columns is None else self.items[columns]
        part.values = _taken(self.values, rows, columns)
        if not self.is_binary and all_binary(part.values):
            part.is_binary = True
            part.values = _taken(part.values.astype(np.float32), None, None)
        if self.trials is not None:
            trials = _taken(self.trials, rows, columns)
            part.trials = trials if (trials > 1).any() else None
        if self.answers is not None:
            part.answers = _taken(self.answers, rows, columns)
        for name in ("domains", "questions", "fingerprints"):
            if getattr(self, name) is not None:
                setattr(part, name, getattr(self, name).reindex(part.items))
        part.protocol = dict(self.protocol)
        return part

    def accuracy(self) -> pd.Series:
        """Each model's mean score on the items it answered. An item counts once, whatever its trials."""
        return pd.Series(self._mean_score(axis=1), index=self.models, name="accuracy")

    def item_accuracy(self) -> pd.Series:
        """Each item's mean score among the models that answered it."""
        return pd.Series(self._mean_score(axis=0), index=self.items, name="accuracy")

    def _mean_score(self, axis: int) -> np.ndarray:
        count = row_counts if axis else functools.partial(np.sum, axis=0, dtype=np.uint32)
        total = count(self.values == 1) if self.is_binary else np.nansum(self.values, axis=axis)
        with np.errstate(invalid="ignore"):
            return total / count(self.values >= 0)

    def __repr__(self) -> str:
        return f"Responses({len(self.models):,} models x {len(self.items):,} items)"


def require_responses(given: object) -> None:
    if not isinstance(given, Responses):
        raise InputError("Expected Responses: pass the table or path through `read_responses` first.")


def require_binary(responses: Responses, method: str) -> None:
    """Refuse mean scores on behalf of `method`, such as "The DIF test", which needs right or wrong."""
    require_responses(responses)
    if responses.is_binary:
        return
    example = first_cell(is_partial(responses.values), responses.values, responses.models, responses.items)
    remedy = "Give --threshold T to count scores from T upward as right"
    if responses.trials is not None:
        remedy += ", or --epoch N to read one trial of each item"
    raise InputError(f"{method} needs scores of 0 or 1, but {example}. {remedy}.")


def _sorted(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, dtype: type) -> np.ndarray:
    result: np.ndarray = np.empty(matrix.shape, dtype=dtype)
    in_order = (columns == np.arange(len(columns))).all()
    for start in range(0, len(rows), _BLOCK):  # so that only one whole copy is made
        block = matrix[rows[start : start + _BLOCK]]
        result[start : start + _BLOCK] = block if in_order else block.take(columns, axis=1)
    result.flags.writeable = False
    return result


def _taken(matrix: np.ndarray, rows: np.ndarray | None, columns: np.ndarray | None) -> np.ndarray:
    if rows is not None and len(rows) < len(matrix):
        matrix = matrix.take(rows, axis=0)
    if columns is not None and len(columns) < matrix.shape[1]:
        matrix = matrix.take(columns, axis=1)
    matrix.flags.writeable = False
    return matrix


def _by_item(labels: Mapping[str, str] | pd.Series | None, name: str, items: pd.Index) -> pd.Series | None:
    return None if labels is None else pd.Series(labels, name=name).rename(index=str).reindex(items)


def _positions(index: pd.Index, wanted: Iterable[str]) -> np.ndarray:
    labels = pd.Index([str(label) for label in wanted], dtype=object)
    positions = index.get_indexer(labels)
    if (positions < 0).any():
        raise InputError(f"No such {index.name}: {name_some(labels[positions < 0])}.")
    return np.unique(positions)
