"""The folders that a notebook reads and writes.

Notebook 01 saves a `Collection` to `data_clean/`, which the others read as `CleanData`. They write their
`Results` to `data_irt/`: small, tracked tables, from which the figures and the paper are made.
"""

import json
import os
import shutil
import tomllib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.files import atomic_path, write_json, write_text
from irtbench.responses import Responses
from irtbench.tool.readers.banks import load_bank

VERSION = 1
_INDEX = "index.json"
_KINDS = ("responses", "tables", "published")
SIGNIFICANT_DIGITS = 6
_NOTEBOOKS = Path(__file__).parents[1]
WORKDIR_VARIABLE = "IRTBENCH_WORKDIR"
_DEMO_SIZES = Path(__file__).with_name("demo_sizes.toml")


class Accounting:
    """For each source, the rows read, the rows dropped by reason, and the rows kept."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, int]] = []

    def read(self, source: str, count: int) -> None:
        self._rows.append((source, "read", "", count))

    def dropped(self, source: str, reason: str, count: int) -> None:
        if count:
            self._rows.append((source, "dropped", reason, count))

    def drop(
        self, source: str, table: pd.DataFrame, unwanted: pd.Series | np.ndarray, reason: str
    ) -> pd.DataFrame:
        """`table` without the unwanted rows, which are counted under `reason`."""
        mask = np.asarray(unwanted, dtype=bool)
        self.dropped(source, reason, int(mask.sum()))
        return table[~mask]

    def kept(self, source: str, count: int) -> None:
        """Close a source's account. It must balance."""
        signs = {"read": 1, "dropped": -1}
        expected = sum(signs[step] * rows for name, step, _, rows in self._rows if name == source)
        if expected != count:
            raise RuntimeError(f"{source}: {expected} rows are accounted for, but {count} were kept.")
        self._rows.append((source, "kept", "", count))

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows, columns=["source", "step", "reason", "rows"])


@dataclass
class Collection:
    """Cleaned data in memory: all of it, or the part that one loader returns.

    `tables["models"]` is the model table. A loader gives one if its models are not the Open LLM
    Leaderboard's: it is indexed by `model`, with `lineage` and any other columns.
    """

    simulated: bool = False
    responses: dict[str, Responses] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    published: dict[str, pd.DataFrame] = field(default_factory=dict)

    def add(self, part: "Collection") -> None:
        """Take in another collection. Tables of one name are stacked if `models`, and else joined."""
        self.responses |= part.responses
        self.published |= part.published
        for name, table in part.tables.items():
            if name not in self.tables:
                self.tables[name] = table
            elif name == "models":
                stacked = pd.concat([self.tables[name], table])
                self.tables[name] = stacked[~stacked.reset_index().duplicated().to_numpy()]
            else:
                self.tables[name] = self.tables[name].join(table, how="outer")


class CleanData:
    """Reads a clean data folder. Its README lists the names and columns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def simulated(self) -> bool:
        return bool(self._index()["simulated"])

    def names(self, kind: str) -> list[str]:
        """What there is of one kind: `responses`, `tables` or `published`."""
        return list(self._index()[kind])

    def models(self) -> pd.DataFrame:
        return self.table("models")

    def responses(self, name: str, *, include_sealed: bool = False) -> Responses:
        """A response matrix. Models of sealed lineages are left out unless asked for."""
        self._require(_INDEX)
        with np.load(self._require(f"responses/{name}.npz")) as saved:
            trials = saved.get("trials")
            values = (
                saved["scores"]
                if "scores" in saved
                else np.where(saved["codes"] < 0, np.float32("nan"), saved["codes"])
            )
            items = saved["items"].tolist()
            domains = dict(zip(items, saved["domains"].tolist(), strict=True)) if "domains" in saved else None
            matrix = Responses(values, saved["models"], items, trials=trials, domains=domains)
        if include_sealed:
            return matrix
        return matrix.select(models=matrix.models[~self.models().loc[matrix.models, "sealed"]])

    def table(self, name: str) -> pd.DataFrame:
        return self._read("tables", name)

    def published(self, name: str) -> pd.DataFrame:
        """Another study's published results, for comparison. Simulated data has none."""
        return self._read("published", name)

    def save(self, collection: Collection) -> None:
        """Replace the folder's contents. The index goes last, so an interrupted save is never read."""
        (self.folder / _INDEX).unlink(missing_ok=True)
        for kind in _KINDS:
            shutil.rmtree(self.folder / kind, ignore_errors=True)
            for name, content in getattr(collection, kind).items():
                _save(content, self.folder / kind, name)
        names = {kind: sorted(getattr(collection, kind)) for kind in _KINDS}
        write_json(self.folder / _INDEX, {"version": VERSION, "simulated": collection.simulated, **names})

    def _index(self) -> dict:
        return json.loads(self._require(_INDEX).read_text(encoding="utf-8"))

    def _read(self, kind: str, name: str) -> pd.DataFrame:
        self._require(_INDEX)
        return pd.read_parquet(self._require(f"{kind}/{name}.parquet"))

    def _require(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise InputError(
                f"{self.folder.name}/{name} is missing. Run notebooks/01_collect_scores.ipynb, or `make`."
            )
        return self.folder / name


def _save(content: Responses | pd.DataFrame, folder: Path, name: str) -> None:
    if isinstance(content, pd.DataFrame):
        with atomic_path(folder / f"{name}.parquet") as temporary:
            content.to_parquet(temporary)
        return
    # Not Parquet, which is slow with thousands of columns.
    labels = {"models": content.models, "items": content.items, "domains": content.domains}
    arrays: dict[str, Any] = {key: np.array(ids, dtype=str) for key, ids in labels.items() if ids is not None}
    if content.is_binary and content.trials is None:
        arrays["codes"] = np.nan_to_num(content.values, nan=-1).astype(np.int8)
    else:
        arrays |= {"scores": content.values, "trials": 1 if content.trials is None else content.trials}
    with atomic_path(folder / f"{name}.npz") as temporary:
        np.savez_compressed(temporary, **arrays)


class Results:
    """Tables named like `calibration/convergence`, kept as CSV."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def simulated(self) -> bool:
        return bool(self.read("collection/provenance")["simulated"].item())

    def write(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Save the table, with its index if that is named, and return it for display."""
        keep_index = any(level is not None for level in table.index.names)
        text = table.to_csv(index=keep_index, float_format=f"%.{SIGNIFICANT_DIGITS}g", lineterminator="\n")
        write_text(self.folder / f"{name}.csv", text)
        return table

    def read(self, name: str, index: str | list[str] | None = None) -> pd.DataFrame:
        """A copy of the table, which is parsed once for as long as its file stays the same."""
        path = self._require(f"{name}.csv")
        status = path.stat()
        table = _parse(path, (status.st_ino, status.st_mtime_ns, status.st_size)).copy()
        return table if index is None else table.set_index(index)

    def estimates(self, name: str, **labels: object) -> pd.DataFrame:
        """A table of `estimate`, `low` and `high`, indexed and sorted by the columns before them.

        `labels`, such as `statistic="coverage"`, choose rows. Their levels leave the index.
        """
        table = self.read(name)
        table = table.set_index(list(table.columns[: table.columns.get_loc("estimate")])).sort_index()
        for level, label in labels.items():
            table = table.xs(label, level=level)
        return table

    def bank(self, name: str) -> Bank:
        return load_bank(self._require(f"banks/{name}/bank.json"))

    def _require(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise InputError(f"{self.folder.name}/{name} is missing. Run {_writer(name)}, or `make`.")
        return self.folder / name


@lru_cache(maxsize=256)
def _parse(path: Path, version: tuple[int, ...]) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"item": str, "model": str})


def _writer(name: str) -> str:
    """The first notebook whose text names the file's folder, which is the one that writes it."""
    folder = f"data_irt/{name.split('/')[0]}/"
    for path in sorted(_NOTEBOOKS.glob("*.ipynb")):
        if folder in path.read_text(encoding="utf-8"):
            return f"notebooks/{path.name}"
    return "the notebook that writes it"


class Workspace:
    """The stages under `repository`. `IRTBENCH_WORKDIR` moves all but the raw data elsewhere."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.root = repository / os.environ.get(WORKDIR_VARIABLE, "")
        self.raw = repository / "data_raw"
        self.clean = CleanData(self.root / "data_clean")
        self.results = Results(self.root / "data_irt")
        self.figures = self.root / "figures"
        self.generated = self.root / "paper" / "generated"

    @property
    def simulated(self) -> bool:
        """Whether the first notebook made synthetic data. Later ones then use fewer draws."""
        return self.clean.simulated

    def sizes(self, study: str, **full: object) -> SimpleNamespace:
        """The `full` sizes of a real run. On simulated data, the study's in demo_sizes.toml replace them."""
        if not self.simulated:
            return SimpleNamespace(**full)
        smaller = tomllib.loads(_DEMO_SIZES.read_text(encoding="utf-8")).get(study, {})
        if unknown := smaller.keys() - full.keys():
            raise KeyError(f"The notebook has no size {sorted(unknown)}, which {_DEMO_SIZES.name} sets.")
        return SimpleNamespace(**full | smaller)


def open_workspace(repository: Path) -> Workspace:
    """Set up a notebook's session: one BLAS thread, so that reruns agree, and compact tables."""
    threadpool_limits(1)
    pd.set_option("display.float_format", _shown, "display.max_colwidth", 120)
    return Workspace(repository)


def _shown(number: float) -> str:
    """Counts and shares often stand in one column, which pandas would print in scientific notation."""
    return f"{number:z,.0f}" if float(number).is_integer() else f"{number:z,.3f}"
