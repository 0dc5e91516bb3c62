"""Time and memory of reading 5,000 x 14,000 answers, of refusing too many, and of `irtbench --help`.

Each task runs in a process of its own, and is timed in CPU seconds. The files need 1.5 GB of temporary disk.
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from benchmarks.processes import median_usage, run_python, task_row, write_wide

from irtbench.tool.readers.matrix import MAX_CELLS

MODELS, ITEMS = 5_000, 14_000
_ROUNDS = 5
_MODELS_AT_ONCE = 100
_ROWS_IN_PIECE = 500_000
_READ = """
import sys
from irtbench.tool.readers import read_responses
responses = read_responses(sys.argv[1])
assert responses.shape == {shape} and responses.values.sum(dtype=float) == {right}
"""
# The same imports, and then pyarrow's own read, into a table that is neither checked nor a matrix.
_BARE = """
import sys, pandas, pyarrow.csv, pyarrow.parquet
(pyarrow.csv.read_csv if sys.argv[1].endswith("csv") else pyarrow.parquet.read_table)(sys.argv[1])
"""
_REFUSE = """
import sys
from irtbench.tool.cli import main
from irtbench.tool.readers import matrix
matrix.MAX_CELLS = {limit}
main()
"""


def measure(shrink: int) -> list[dict[str, str]]:
    right = np.random.default_rng(0).integers(2, size=(MODELS // shrink, ITEMS // shrink), dtype=np.int8)
    rows = [task_row("irtbench --help", run_python("-m", "irtbench", "--help", repeats=3).seconds, "s", 0.5)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return (
            rows + _tables(right, folder) + _log(right[0], folder) + _refusals(MAX_CELLS // shrink**2, folder)
        )


def _tables(right: np.ndarray, folder: Path) -> list[dict[str, str]]:
    check = _READ.format(shape=right.shape, right=right.sum(dtype=np.int64))
    writers = {
        "wide.csv": write_wide,
        "wide.parquet": _write_wide_parquet,
        "long.csv": _write_long,
        "long.parquet": _write_long,
    }
    rows = []
    for name, write in writers.items():
        path = folder / name
        write(right, path)
        scripts = [check] if name == "wide.csv" else [check, _BARE]
        rounds = [[run_python("-c", script, path) for script in scripts] for _ in range(_ROUNDS)]
        (seconds, megabytes, _), *bare = map(median_usage, zip(*rounds, strict=True))
        task = "read {:,} x {:,}, {}".format(*right.shape, name.replace(".", " "))
        rows.append(task_row(task, seconds, "s", 60))
        if bare:
            rows.append(task_row(f"{task}: pyarrow's bare read", bare[0].seconds, "s"))
            rows.append(task_row(f"{task}: over pyarrow's bare read", seconds / bare[0].seconds, "x", 2))
        rows.append(task_row(f"{task}: peak memory", megabytes, "MB", 1500))
        path.unlink()
    return rows


def _log(right: np.ndarray, folder: Path) -> list[dict[str, str]]:
    path = folder / "samples_simulated.jsonl"
    _write_log(right, path)
    _, megabytes, _ = run_python("-c", _READ.format(shape=(1, len(right)), right=right.sum(dtype=int)), path)
    return [task_row(f"read a log of {path.stat().st_size >> 20} MB: peak memory", megabytes, "MB", 250)]


def _refusals(limit: int, folder: Path) -> list[dict[str, str]]:
    """A large table is one compressed piece many times over, which is quick to write."""
    wide_header = ",".join(["model", *map(str, range(ITEMS))]) + "\n"
    long_header = "model,item,score\n"
    dense = "".join(f"m{k // 1000},{k % 1000},1\n" for k in range(_ROWS_IN_PIECE))
    tables = {
        "wide": (wide_header, f"model{',1' * ITEMS}\n" * 100, limit // (100 * ITEMS) + 1),
        "sparse long": (long_header, "".join(f"model-{k},{k},1\n" for k in range(_ROWS_IN_PIECE)), 1),
        "dense long": (long_header, dense, limit // _ROWS_IN_PIECE + 1),
    }
    rows = []
    for layout, (header, piece, repeats) in tables.items():
        path = folder / "too_large.csv.gz"
        with path.open("wb") as file:
            file.write(gzip.compress(header.encode()))
            file.writelines([gzip.compress(piece.encode(), 6)] * repeats)
        command = ("-c", _REFUSE.format(limit=limit), "fit", path, "--out", folder / "bank")
        seconds, megabytes, _ = run_python(*command, status=2)
        task = f"refuse a {layout} csv.gz past the limit"
        rows.append(task_row(task, seconds, "s", 60 if layout == "dense long" else 10))
        rows.append(task_row(f"{task}: peak memory", megabytes, "MB", 500))
    return rows


def _write_wide_parquet(right: np.ndarray, path: Path) -> None:
    models = [f"model-{k}" for k in range(len(right))]
    names = ["model", *map(str, range(right.shape[1]))]
    pyarrow.parquet.write_table(pa.table([models, *right.T], names), path)


def _write_long(right: np.ndarray, path: Path) -> None:
    schema = pa.schema({"model": pa.string(), "item": pa.int32(), "score": pa.int8()})
    models = pa.array([f"model-{k}" for k in range(len(right))])
    writer = pyarrow.parquet.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with writer(path, schema) as file:
        for start in range(0, len(right), _MODELS_AT_ONCE):
            block = right[start : start + _MODELS_AT_ONCE]
            rows, columns = np.indices(block.shape, dtype=np.int32).reshape(2, -1)
            file.write_table(pa.table([models.take(start + rows), columns, block.ravel()], schema=schema))


def _write_log(right: np.ndarray, path: Path) -> None:
    with path.open("w") as file:
        for item, score in enumerate(right.tolist()):
            print(json.dumps({"doc_id": item, "doc": {"question": "word " * 6000}, "acc": score}), file=file)
