"""The labelled matrix of scores, by model and item, that every method takes."""

import copy
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.errors import InputError, name_some

_DIGITS = re.compile(r"([0-9]+)")
_BY_CELL = ("values", "trials", "failed", "answers")
_BY_ITEM = ("domains", "weights", "clusters", "questions", "fingerprints")
QUESTION_COLUMNS = ["text", "options", "key"]
TOTAL_COLUMNS = ["score", "stderr", "items"]

T = TypeVar("T")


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


def grouped(things: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    """The things that share each value of `key`, in the order in which they came."""
    groups: dict[Any, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return groups


def checked_weights(weights: pd.Series | Mapping[str, float], items: pd.Index) -> pd.Series:
    """The weights of these items, as numbers that can be scaled to sum to 1."""
    given = pd.to_numeric(pd.Series(weights), errors="coerce").astype(float)
    given = given.set_axis(text_labels(given.index, "item")).reindex(items)
    invalid = items[~np.isfinite(given) | (given < 0)]
    if len(invalid) or not given.any():
        culprits = name_some(invalid if len(invalid) else items)
        raise InputError(f"Every item needs a weight of 0 or more, and not all 0, but see {culprits}.")
    return given.rename("weight")


class Responses:
    """Models by items: 1 for right, 0 for wrong, NaN for not answered, or a mean score between 0 and 1.

    Ids are text, and both axes are kept sorted by id, so no result depends on the order of the input.
    Scores other than 0 and 1 are taken only with `trials`: a matrix, or one number for every cell.
    For partial credit without repeats, that is `trials=1`.

    Attributes:
        values: read-only array, shape (models, items): float32 if `is_binary`, otherwise float64.
        trials: how many trials each mean is of, 0 where not answered. None if it is one everywhere.
        failed: how many more trials ended with no valid score, laid out like `values`. They are not in
            `values` or `trials`. None if there were none.
        is_binary: whether every score is 0 or 1, whatever the number of trials.
        models, items: the ids of its rows and columns.
        domains: each item's domain, or None when unknown.
        weights: each item's share of the benchmark's score. They sum to 1. None if they are equal.
        higher_is_better: false for a metric such as the rate of successful attacks. `values` is not flipped.
        clusters: by item, the group that the log's own standard error treats as one draw. Or None.
        totals: by model, what its log says of the whole run: its `score`, its `stderr`, and the number
            of `items` that it was meant to have. NaN where it does not say. None for tables.
        incomplete: for each model whose newest run is unfinished or unusable, why. Its row is then of
            a part of that run or of an older one, or it has no row.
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
        weights: Mapping[str, float] | pd.Series | None = None,
        higher_is_better: bool = True,
        clusters: Mapping[str, str] | pd.Series | None = None,
        failed: ArrayLike | None = None,
        totals: pd.DataFrame | None = None,
        incomplete: Mapping[str, str] | None = None,
    ) -> None:
        self.models: pd.Index = text_labels(models, "model")
        self.items: pd.Index = text_labels(items, "item")
        self.values: np.ndarray = self._matrix(values, "responses")
        rule = "Responses must be 0, 1 or missing"
        self._refuse((self.values < 0) | (self.values > 1), self.values, f"{rule}, or means between 0 and 1")
        self.is_binary: bool = not _is_partial(self.values).any()
        if trials is None and not self.is_binary:
            remedy = " For mean scores between 0 and 1, give `trials`: 1 for partial credit without repeats."
            self._refuse(_is_partial(self.values), self.values, rule, remedy)
        self.trials: np.ndarray | None = None
        if trials is not None and (np.ndim(trials) or trials != 1):
            counts = self._matrix(trials if np.ndim(trials) else np.full(self.shape, trials), "trials")
            self.trials = self._counts(counts, "Trials", least=1, where=~np.isnan(self.values))
        self.failed: np.ndarray | None = None
        if failed is not None:
            self.failed = self._counts(self._matrix(failed, "failed trials"), "Failed trials", least=0)
        self.answers: np.ndarray | None = None
        if answers is not None:
            self.answers = self._matrix(np.asarray(answers, dtype=object), "answers", is_text=True)
        self.domains: pd.Series | None = _by_item(domains, "domain")
        self.fingerprints: pd.Series | None = _by_item(fingerprints, "fingerprint")
        self.weights: pd.Series | None = _by_item(weights, "weight")
        self.clusters: pd.Series | None = _by_item(clusters, "cluster")
        self.questions: pd.DataFrame | None = _by_id(questions, QUESTION_COLUMNS)
        self.totals: pd.DataFrame | None = _by_id(totals, TOTAL_COLUMNS)
        self.higher_is_better: bool = higher_is_better
        self.incomplete: dict[str, str] = dict(incomplete or {})
        self.protocol: dict[str, Any] = dict(protocol or {})
        self.notes: tuple[str, ...] = tuple(notes)
        self._keep(natural_order(self.models), natural_order(self.items))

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
            for name in _BY_ITEM:
                if arguments[name] is not None:
                    arguments[name] = arguments[name].set_axis(changes["items"])
        if "models" in changes:
            changes["models"] = text_labels(changes["models"], "model")
            names = dict(zip(self.models, changes["models"], strict=False))
            arguments["incomplete"] = {names.get(name, name): why for name, why in self.incomplete.items()}
            if self.totals is not None:
                arguments["totals"] = self.totals.rename(index=names)
        return Responses(**arguments | changes)

    def select(
        self, *, models: Iterable[str] | None = None, items: Iterable[str] | None = None
    ) -> "Responses":
        """The named models and items, sorted by id as always. An unknown id is an error.

        The weights are scaled to sum to 1 again. `totals` still describes the whole runs.
        """
        # The cells are not checked again, since resampling selects thousands of times.
        part = copy.copy(self)
        part._keep(_positions(self.models, models), _positions(self.items, items))
        part.incomplete = {
            name: why for name, why in self.incomplete.items() if models is None or name in part.models
        }
        part.protocol = dict(self.protocol)
        return part

    def accuracy(self) -> pd.Series:
        """The benchmark's own score: each model's mean on the items that it answered, under `weights`.

        An item counts once, whatever its trials.
        """
        if self.weights is None:
            return pd.Series(self._mean_score(axis=1), index=self.models, name="accuracy")
        means = (self.cell_weights() * np.nan_to_num(self.values)).sum(axis=1)
        return pd.Series(means, index=self.models, name="accuracy")

    def cell_weights(self) -> np.ndarray:
        """Each answer's share of its model's accuracy, shape (models, items). NaN for a model with none.

        Under `weights`, a domain keeps its weight when a model lacks some of its items, as in a log's
        own mean of subtasks.
        """
        shares = (~np.isnan(self.values)).astype(float)
        with np.errstate(invalid="ignore"):
            if self.weights is not None:
                weights = self.weights.to_numpy()
                shares *= weights
                for domain in [] if self.domains is None else self.domains.dropna().unique():
                    inside = np.asarray(self.domains == domain)
                    answered = shares[:, inside].sum(axis=1, keepdims=True)
                    shares[:, inside] = np.nan_to_num(shares[:, inside] / answered * weights[inside].sum())
            return shares / shares.sum(axis=1, keepdims=True)

    def item_accuracy(self) -> pd.Series:
        """Each item's mean score among the models that answered it."""
        return pd.Series(self._mean_score(axis=0), index=self.items, name="accuracy")

    def _mean_score(self, axis: int) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            answered = ~np.isnan(self.values)
            return self.values.sum(axis=axis, where=answered, dtype=float) / answered.sum(axis=axis)

    def _keep(self, rows: np.ndarray | None, columns: np.ndarray | None) -> None:
        """Keep these rows and columns of every attribute, or all for None. What is then trivial is None."""
        self.models = self.models if rows is None else self.models[rows]
        self.items = self.items if columns is None else self.items[columns]
        for name in _BY_CELL:
            matrix = getattr(self, name)
            if matrix is not None:
                matrix = matrix if rows is None else matrix.take(rows, axis=0)
                matrix = matrix if columns is None else matrix.take(columns, axis=1)
                matrix.flags.writeable = False
                setattr(self, name, matrix)
        for name in _BY_ITEM:
            if getattr(self, name) is not None:
                setattr(self, name, getattr(self, name).reindex(self.items))
        # This is settled before the cast to float32, which would round 0.99999999 to 1.
        self.is_binary = self.is_binary or not _is_partial(self.values).any()
        self.values = self.values.astype(np.float32 if self.is_binary else np.float64, copy=False)
        self.values.flags.writeable = False
        if self.trials is not None and not (self.trials > 1).any():
            self.trials = None
        if self.failed is not None and not self.failed.any():
            self.failed = None
        if self.weights is not None:
            weights = checked_weights(self.weights, self.items) if len(self.items) else None
            self.weights = None if weights is None else weights / weights.sum()
        if self.totals is not None:
            self.totals = self.totals.reindex(self.models).astype(float)

    def _matrix(self, given: ArrayLike, name: str, *, is_text: bool = False) -> np.ndarray:
        """An argument that has a cell for each model and item. A gap becomes NaN, or in text None."""
        matrix = np.asarray(given)
        if matrix.shape != self.shape:
            raise InputError(
                f"The {name} have shape {matrix.shape}, but there are {len(self.models)} models "
                f"and {len(self.items)} items."
            )
        if matrix.dtype.kind in "biuf":
            return matrix
        filled = np.where(pd.isna(matrix), np.array(None), matrix)
        try:
            return filled if is_text else filled.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {name} must be numbers or missing: {error}.") from None

    def _counts(self, counts: np.ndarray, name: str, least: int, where: Any = True) -> np.ndarray:
        """Whole numbers in the cells `where` they matter, and 0 in the others."""
        whole = (counts >= least) & (counts <= 2**53) & (counts == np.floor(counts))
        self._refuse(where & ~whole, counts, f"{name} must be whole numbers from {least} upward")
        return np.where(where, counts, 0).astype(np.int64)

    def _refuse(self, wrong: np.ndarray, matrix: np.ndarray, rule: str, remedy: str = "") -> None:
        if wrong.any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            example = f"model {self.models[row]!r} has {matrix[row, column]} on item {self.items[column]!r}"
            raise InputError(f"{rule}, but {example}.{remedy}")

    def __repr__(self) -> str:
        return f"Responses({len(self.models):,} models x {len(self.items):,} items)"


def require_responses(given: object) -> None:
    if not isinstance(given, Responses):
        raise InputError("Expected Responses: pass the table or path through `read_responses` first.")


def require_binary(responses: Responses, method: str) -> None:
    """Refuse mean scores on behalf of `method`, such as "The DIF test", which needs right or wrong."""
    require_responses(responses)
    if not responses.is_binary:
        by_epoch = "" if responses.trials is None else ", or --epoch N to read one trial of each item"
        remedy = f" Give --threshold T to count scores from T upward as right{by_epoch}."
        rule = f"{method} needs scores of 0 or 1"
        responses._refuse(_is_partial(responses.values), responses.values, rule, remedy)


def _is_partial(scores: np.ndarray) -> np.ndarray:
    return (scores > 0) & (scores < 1)


def _by_item(labels: Mapping[str, Any] | pd.Series | None, name: str) -> pd.Series | None:
    return None if labels is None else pd.Series(labels, name=name).rename(index=str)


def _by_id(table: pd.DataFrame | None, columns: list[str]) -> pd.DataFrame | None:
    return None if table is None else table.rename(index=str).reindex(columns=columns)


def _positions(index: pd.Index, wanted: Iterable[str] | None) -> np.ndarray | None:
    if wanted is None:
        return None
    labels = pd.Index([str(label) for label in wanted], dtype=object)
    positions = index.get_indexer(labels)
    if (positions < 0).any():
        raise InputError(f"No such {index.name}: {name_some(labels[positions < 0])}.")
    return np.unique(positions)
