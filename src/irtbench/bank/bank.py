"""The item bank: each item's curve, and the record of where the curves came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from irtbench.bank import curves
from irtbench.bank.files import read_bank, write_bank
from irtbench.errors import InputError, name_some
from irtbench.responses import checked_weights, natural_order, text_labels

MODELS = ("1pl", "2pl", "3pl")
PARAMETERS_PER_ITEM = {"1pl": 1, "2pl": 2, "3pl": 3}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bank:
    """Calibrated items. Make a changed copy with `dataclasses.replace`.

    Attributes:
        items: indexed by item id and sorted by it. Columns `a`, `b` and `c` (0 if absent), and from
            `calibrate` also `se_a`, `se_b`, `se_c`, `n`, `accuracy`, `point_biserial` and `flags`;
            `status` and `drift` after an anchored fit, and `group` if its models shared no items.
        model: "1pl", "2pl" or "3pl".
        excluded: the benchmark's items that are not in the bank, with `reason` and their statistics.
        abilities: the calibration models' scores, indexed by model, or None.
        predictor: numbers from which the accuracy test predicts answers, indexed by item id, or None.
            It has the filtered items too, and its settings are in `extras`.
        weights: each item's share of the benchmark's score, filtered items included. They sum to 1.
            None if they are equal.
        higher_is_better: false for a metric such as the rate of successful attacks. Ability always rises
            with the score.
        name, metric, shots, population: what was measured, and on whom.
        date: the day of the calibration, as YYYY-MM-DD, if the caller gave one.
        parent: the `name`, `date` and `digest` of the bank whose scale this one keeps, or None.
        protocol: further settings that can change answers, such as the chat template and stop tokens.
        fingerprints: a digest of each item's question, by item id, where the logs gave one.
        warnings: what the calibration warned of. `score` repeats it.
        dispersion: for repeated trials or partial credit, the variance of a cell as a multiple of P (1 - P):
            `persistent` + `per_trial` / trials. None for single right or wrong answers.
        harness: the `task` and `filter` under which lm-evaluation-harness logs these items.
        ids_verified: whether item ids are known to equal that task's `doc_id`; None if not applicable.
        fit: the convergence report, priors and filters of the calibration.
        extras: what other methods learned for this bank, as JSON values keyed by method.
    """

    items: pd.DataFrame
    model: str = "3pl"
    excluded: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame({"reason": []}, index=text_labels([], "item"))
    )
    abilities: pd.DataFrame | None = None
    predictor: pd.DataFrame | None = None
    weights: pd.Series | None = None
    higher_is_better: bool = True
    name: str | None = None
    date: str | None = None
    parent: Mapping[str, Any] | None = None
    metric: str | None = None
    shots: int | None = None
    population: str | None = None
    harness: Mapping[str, Any] = field(default_factory=dict)
    protocol: Mapping[str, Any] = field(default_factory=dict)
    ids_verified: bool | None = None
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    dispersion: Mapping[str, float] | None = None
    fit: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"Unknown model {self.model!r}: choose from {', '.join(MODELS)}.")
        object.__setattr__(self, "items", _checked_items(self.items))
        object.__setattr__(self, "warnings", tuple(self.warnings))
        if self.predictor is not None:
            object.__setattr__(self, "predictor", _checked_predictor(self.predictor))
        if self.weights is not None:
            object.__setattr__(self, "weights", _checked_weights(self.weights, self.benchmark_items))

    @cached_property
    def benchmark_items(self) -> pd.Index:
        """Every item of the benchmark, filtered ones included, sorted by id."""
        items = self.items.index.append(self.excluded.index).unique()
        return text_labels(items[natural_order(items)], "item")

    @property
    def model_range(self) -> dict[str, list[float]]:
        """The least and the greatest `theta` and `accuracy` of the calibration models, where known."""
        known = {name: self.known(name) for name in ("theta", "accuracy")}
        return {name: [float(one.min()), float(one.max())] for name, one in known.items() if len(one)}

    def known(self, column: str) -> pd.Series:
        """A column of `abilities`, for the calibration models that have it. That may be none."""
        if self.abilities is None or column not in self.abilities:
            return pd.Series(dtype=float)
        return self.abilities[column].dropna()

    @property
    def domains(self) -> pd.Series | None:
        """The domain of each item that has one, filtered or not. None unless there are at least two."""
        listed = [table["domain"] for table in (self.items, self.excluded) if "domain" in table]
        domains = pd.concat(listed).dropna().astype(str) if listed else pd.Series(dtype=str)
        domains = domains[(domains != "") & ~domains.index.duplicated()]
        return domains if domains.nunique() > 1 else None

    @property
    def parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Slope, difficulty and floor, each in the order of `items`."""
        return self.items["a"].to_numpy(), self.items["b"].to_numpy(), self.items["c"].to_numpy()

    def probability(self, theta: ArrayLike) -> np.ndarray:
        """P(right), with shape `theta.shape + (items,)`."""
        return curves.probability(np.asarray(theta, dtype=float)[..., None], *self.parameters)

    def information(self, theta: ArrayLike) -> np.ndarray:
        """Fisher information, with shape `theta.shape + (items,)`."""
        return curves.information(np.asarray(theta, dtype=float)[..., None], *self.parameters)

    def select(self, items: Iterable[str]) -> "Bank":
        """A benchmark of only the named items, filtered or not, on the same scale.

        What was learned of the whole benchmark is dropped: the models' `accuracy`, and `extras`.
        """
        wanted = text_labels(items, "item")
        on_scale, filtered = wanted.isin(self.items.index), wanted.isin(self.excluded.index)
        if len(unknown := wanted[~on_scale & ~filtered]):
            raise InputError(f"The bank has no item {name_some(unknown)}.")
        abilities, predictor = self.abilities, self.predictor
        return replace(
            self,
            items=self.items.loc[wanted[on_scale]],
            excluded=self.excluded[self.excluded.index.isin(wanted)],
            abilities=None if abilities is None else abilities.drop(columns="accuracy", errors="ignore"),
            predictor=None if predictor is None else predictor[predictor.index.isin(wanted)],
            fingerprints={item: self.fingerprints[item] for item in wanted if item in self.fingerprints},
            extras={key: value for key, value in self.extras.items() if key == "predictor"},
        )

    def save(self, folder: str | Path) -> None:
        """Write the bank as plain, versioned files, which `load_bank` reads."""
        weights = None if self.weights is None else self.weights.to_dict()
        write_bank({**vars(self), "weights": weights, "model_range": self.model_range}, Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> "Bank":
        """The bank that `save` wrote. `load_bank` also takes a shipped bank's name, or a parameter file."""
        fields = read_bank(Path(folder))
        try:
            return cls(**fields)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"Bank({self.name or 'unnamed'}: {self.model}, {len(self):,} items)"


def _checked_items(items: pd.DataFrame) -> pd.DataFrame:
    if absent := [column for column in ("a", "b") if column not in items]:
        raise InputError(f"A bank's items need the column {name_some(absent)}.")
    if items.empty:
        raise InputError("A bank needs at least one item.")
    table = items.set_axis(text_labels(items.index, "item"))
    if "c" not in table:
        table = table.assign(c=0.0)
    for name in "abc":
        if table[name].dtype != np.float64:
            table[name] = pd.to_numeric(table[name], errors="coerce").astype(float)
    a, b, c = (table[name].to_numpy() for name in "abc")
    invalid = ~(np.isfinite(a) & np.isfinite(b) & (c >= 0) & (c < 1))
    if invalid.any():
        raise InputError(
            f"Item {name_some(table.index[invalid])}: a and b must be finite numbers, and c in [0, 1)."
        )
    return table.take(natural_order(table.index.tolist()))


def _checked_predictor(predictor: pd.DataFrame) -> pd.DataFrame:
    if other := [name for name, dtype in predictor.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(
            f"A bank's predictor holds only numbers, but its column {name_some(other)} does not."
        )
    table = predictor.set_axis(text_labels(predictor.index, "item")).rename(columns=str)
    return table.iloc[natural_order(table.index)]


def _checked_weights(weights: pd.Series | Mapping[str, float], items: pd.Index) -> pd.Series:
    shares = checked_weights(weights, items)
    # Weights that already sum to 1 keep their last digit, so that saving a bank again changes nothing.
    return shares if abs(shares.sum() - 1) < 1e-12 else shares / shares.sum()
