"""Writing files atomically, and CSV in both directions, with text that stays text in a spreadsheet."""

import csv
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bs4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from irtbench.errors import InputError

_STAGING = re.compile(r"\.[0-9a-f]{12}\.partial")
# Spreadsheets run a cell that starts like a formula. Such text is saved behind an apostrophe.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_LONGEST_ROW = 1 << 24  # in bytes


@contextmanager
def atomic_path(target: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `target` if the block succeeds."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.partial{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        # A full disk names no file, and a temporary name means nothing to the user.
        meant = Path(*(part for part in target.parts if not _STAGING.fullmatch(part)))
        raise OSError(error.errno, os.strerror(error.errno), str(meant)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(target: str | Path, text: str) -> None:
    with atomic_path(target) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(target: str | Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def csv_text(table: pd.DataFrame, **options: Any) -> str:
    """A table as CSV, without its index. Text stays text in a spreadsheet, and line breaks in it survive.

    `options` go to `DataFrame.to_csv`.
    """
    # The csv module quotes only the line breaks that its own line ending holds, so both are named.
    text = shield_table(table).to_csv(index=False, lineterminator="\r\n", **options)
    parts = text.split('"')
    parts[::2] = [unquoted.replace("\r\n", "\n") for unquoted in parts[::2]]
    return '"'.join(parts)


def write_csv(target: str | Path, table: pd.DataFrame, **options: Any) -> None:
    write_text(target, csv_text(table, **options))


def shield_table(table: pd.DataFrame) -> pd.DataFrame:
    """A copy whose headers and text cells a spreadsheet will show and not run. `unshield` reverses it."""

    def shield(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.rename(columns=shield)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, safe.iloc[:, position].astype(object).map(shield))
    return safe


def unshield(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def decoded(data: bytes) -> bs4.UnicodeDammit:
    """The text of a file, as `unicode_markup`: UTF-8, Windows-1252, or what its byte-order mark says."""
    return bs4.UnicodeDammit(data or b" ", user_encodings=["utf-8", "cp1252"])


def csv_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Rows one at a time, for a look at a few. `split_csv` reads a whole file."""
    csv.field_size_limit(2**31 - 1)  # a cell may hold a whole prompt
    return csv.reader((line[0] for line in _LINE.finditer(text)), delimiter=separator, skipinitialspace=True)


def split_csv(
    path: Path, text: str, separator: str, width: int
) -> tuple[pa.Table, np.ndarray, dict[int, list[str]]]:
    """The cells of a CSV file, as `width` dictionary-encoded columns of text.

    Returns the table, each row's number from 1, and by their numbers the ragged rows, which have another
    width. In the table those come last, cut or padded to fit. Blank rows are kept.
    """
    texts = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        texts[row.number] = row.text
        return "skip"

    data = bytearray(text, "utf-8")
    data += b"\n" if text.endswith("\n") else b"\n\n"
    schema = pa.schema((str(k), pa.dictionary(pa.int32(), pa.string())) for k in range(width))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=schema.names, block_size=_LONGEST_ROW, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} has an open quote, or a row of over 16 MB ({error}).") from None
    # The last row is the blank one that was added, unless an open quote has swallowed it.
    last = len(table) + len(texts)
    if last in texts or table[-1][-1].as_py():
        raise InputError(f"{path}, row {last} opens a quote that is never closed. Close or remove it.")
    table, numbers = table[:-1], np.arange(1, last, dtype=np.int32)
    ragged = dict(zip(texts, csv_rows("\n".join([*texts.values(), ""]), separator), strict=False))
    if ragged:
        fitted = [[row[k] if k < len(row) else "" for row in ragged.values()] for k in range(width)]
        table = pa.concat_tables([table, pa.table(fitted, schema=schema)])
        numbers = numbers[np.argsort(np.isin(numbers, list(ragged)), kind="stable")]
    return table, numbers, ragged
