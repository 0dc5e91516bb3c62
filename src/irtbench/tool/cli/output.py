"""Messages go to standard error, and data to standard output or to files whose paths are checked first."""

import errno
import io
import json
import math
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from irtbench.errors import InputError, counted, name_some

if TYPE_CHECKING:
    import pandas as pd

# Ids come from users' files, and a terminal obeys control characters.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ROWS_AT_ONCE = 100_000
STANDARD_OUTPUT = "Standard output"
_NOT_WRITTEN = (".xlsx", ".xlsm", ".xls", ".json", ".jsonl", ".gz", ".zip")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """Print a message on standard error."""
    if sys.stderr is not None:  # If it is closed, `print` would write to standard output.
        print("\n".join(printable(line) for line in message.split("\n")), file=sys.stderr, flush=True)


def say_left_out(models: "pd.Index", why: str) -> None:
    if len(models):
        say(f"  Left out {counted(len(models), 'model')} {why}: {name_some(models)}.")


def with_interval(value: float, low: float, high: float, *, style: str = ".1%", dash: str = "-") -> str:
    """A value with its limits, or alone if they are NaN."""
    return f"{value:{style}}" if math.isnan(low) else f"{value:{style}} ({low:{style}}{dash}{high:{style}})"


def with_limits(table: "pd.DataFrame", name: str, style: str = ".1%", dash: str = "-") -> "pd.Series":
    """The columns `name`, `name_low` and `name_high` as one column of text."""
    numbers = table[[name, f"{name}_low", f"{name}_high"]].astype(float)
    cells = numbers.apply(lambda row: with_interval(*row, style=style, dash=dash), axis=1)
    return cells.where(table[name].notna())


def print_table(
    table: "pd.DataFrame", format: Format = Format.table, *, styles: Mapping[str, str] | None = None
) -> None:
    """Print a table, with its index if that is named.

    `styles` maps columns to format specifications such as ".1%", which only the readable table uses.
    """
    flat = table.reset_index(drop=not any(table.index.names))
    blocks = [
        flat.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(flat), 1), _ROWS_AT_ONCE)
    ]
    if format == Format.csv:
        for text in _csv_blocks(blocks):
            print_text(text, encoding="utf-8")
    elif format == Format.json:
        for number, block in enumerate(blocks):
            usable = block.notna() & ~block.isin([float("inf"), float("-inf")])
            records = block.astype(object).where(usable, None).to_dict("records")
            text = json.dumps(records, indent=2, ensure_ascii=False, allow_nan=False)
            print_text(("," if number else "[") + text[1:-1].rstrip("\n"), encoding="utf-8")
        print_text("\n]\n" if len(flat) else "]\n", encoding="utf-8")
    else:
        print_text(_aligned(flat, styles or {}))


def _csv_blocks(blocks: list["pd.DataFrame"]) -> Iterator[str]:
    """A long table goes through pyarrow, which quotes all text, but is 14 times as fast as pandas."""
    import pyarrow.csv

    from irtbench.files import csv_text, shield_table

    if len(blocks) == 1:
        yield csv_text(blocks[0])
        return
    yield csv_text(blocks[0].head(0))
    for block in blocks:
        buffer = io.BytesIO()
        rows = pyarrow.Table.from_pandas(shield_table(block), preserve_index=False)
        pyarrow.csv.write_csv(rows, buffer, pyarrow.csv.WriteOptions(include_header=False))
        yield buffer.getvalue().decode()


def check_table_path(path: Path) -> None:
    if path.suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"Cannot write a table to {path}: name a .csv, .tsv or .parquet file.")


def save_table(table: "pd.DataFrame", path: Path) -> None:
    """Write a table and its index atomically: as Parquet or TSV if the name ends so, and otherwise as CSV."""
    from irtbench.files import atomic_path, write_csv

    check_table_path(path)
    suffix = path.suffix.lower()
    flat = table.reset_index(drop=not any(table.index.names))
    if suffix in (".parquet", ".pq"):
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            flat.to_parquet(file, index=False)
    else:
        write_csv(path, flat, sep="\t" if suffix in (".tsv", ".tab") else ",")


def print_text(text: str, encoding: str | None = None) -> None:
    """Write all of `text` to standard output, or raise. Unbuffered, one write may take only a part."""
    if sys.stdout is None:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF), STANDARD_OUTPUT)
    rest = memoryview(text.encode(encoding or sys.stdout.encoding or "utf-8", errors="backslashreplace"))
    try:
        sys.stdout.flush()
        stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        while rest:
            if (written := stream.write(rest)) is None:  # A pipe that does not block is full.
                select.select([], [stream], [])
            rest = rest[written or 0 :]
        stream.flush()
    except OSError as error:
        error.filename = STANDARD_OUTPUT
        raise


def _aligned(table: "pd.DataFrame", styles: Mapping[str, str]) -> str:
    """Columns padded to their widest cell. Nothing is cut or wrapped, so ids can be copied and searched."""
    from rich.cells import cell_len

    columns = []
    for name, column in table.items():
        style = styles.get(str(name), ".3f" if column.dtype.kind == "f" else "")
        cells = [printable(str(name))] + [
            "" if absent else printable(format(value, style))
            for value, absent in zip(column, column.isna(), strict=True)
        ]
        width = max(map(cell_len, cells))
        cells.insert(1, "-" * width)
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        right = column.dtype.kind in "iuf"
        columns.append([pad + cell if right else cell + pad for cell, pad in zip(cells, pads, strict=True)])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[str | Path | None] = ()) -> None:
    """Stop unless the options name different files that can be written, and would replace no input."""
    sources = [Path(one) for one in inputs if one is not None and Path(one).exists()]
    options: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        if (other := options.setdefault(path.resolve(), option)) != option:
            raise InputError(f"{other} and {option} must name different files.")
        if path.exists() and not path.is_file():
            raise InputError(f"{option} must name an ordinary file, and {path} is not one.")
        folder = next(parent for parent in path.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            why = "is read-only" if folder.is_dir() else "is not a folder"
            raise InputError(f"Cannot write {path}, because {folder} {why}: choose another path.")
        for source in sources if path.exists() else ():
            if path.samefile(source) or source.resolve() in path.resolve().parents:
                raise InputError(
                    f"Writing {path} would replace part of the input {source}: choose another path."
                )


def replace_only_our_own(path: Path, mark: str, what: str) -> None:
    """Stop if `path` holds anything but an earlier output, which is known by having the text `mark`."""
    if path.is_file() and path.stat().st_size and mark.encode() not in path.read_bytes():
        raise InputError(f"{path} exists and is not {what}: delete it, or choose another path.")
