"""A bank on disk: a few CSV tables and `bank.json` in one folder. docs/methods/bank.md gives the format.

The tables' checksums survive a spreadsheet: its rounding, its sorting, its separator and added columns.
"""

import hashlib
import json
import re
import shutil
import uuid
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError
from irtbench.files import csv_rows, csv_text, decoded, split_csv, unshield, write_json, write_text

FORMAT = "irtbench-bank"
VERSION = 2
SHIPPED = Path(__file__).parents[1] / "banks"
# Each table, and the column that names its rows.
TABLES = {"items": "item", "excluded": "item", "abilities": "model", "predictor": "item"}
BANK_FILES = (*(f"{name}.csv" for name in TABLES), "bank.json")
# The fields of bank.json and their types. A bank of several tasks may list several metrics and shots.
RECORDED: dict[str, Any] = {
    "name": str,
    "model": str,
    "date": str,
    "parent": dict,
    "metric": str | list,
    "higher_is_better": bool,
    "shots": int | list,
    "population": str,
    "harness": dict,
    "protocol": dict,
    "ids_verified": bool,
    "warnings": list,
    "dispersion": dict,
    "fit": dict,
    "weights": dict,
    "fingerprints": dict,
    "extras": dict,
}
# These have checksums. The others describe the bank, and its owner may correct them.
COMPUTED = ("model", "dispersion", "fit", "weights", "fingerprints", "extras")

# Version 1 does not record which columns are text.
_TEXT_COLUMNS = ("item", "model", "flags", "reason", "domain", "range")
_NUMBER_COLUMNS = ("a", "b", "c", "accuracy", "theta", "se", "lz")
_REMEDY = (
    "The bank is damaged, or its saving was interrupted: restore it, or fit again. "
    'If you made the change on purpose, set "checksums" to null in bank.json.'
)
_ROUNDING = 2e-6  # for one cell; a spreadsheet keeps six digits at the least
_MISSING = -1000.0
_INFINITE = 999.0


def shipped_banks() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/bank.json"))


def bank_folder(source: str | Path) -> Path | None:
    """The folder of a saved or shipped bank, or None if `source` names neither."""
    path = Path(source)
    if path.name == "bank.json" and path.is_file():
        return path.parent
    if (path / "bank.json").is_file():
        return path
    return SHIPPED / source if str(source) in shipped_banks() else None


def write_bank(fields: Mapping[str, Any], folder: Path) -> None:
    """Write the bank. Files in the folder that are not a bank's are never replaced or removed."""
    tables = {name: fields[name] for name in TABLES if fields[name] is not None}
    outdated = set(check_destination(folder, tables)) - set(tables)
    staging = folder / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        # Everything is written before anything is replaced, so a failure leaves the old bank whole.
        checksums: dict[str, Any] = {"record": {name: json_digest(fields[name]) for name in COMPUTED}}
        for name, table in tables.items():
            text = csv_text(table.rename_axis(TABLES[name]).reset_index())
            write_text(staging / f"{name}.csv", text)
            checksums[name] = {"file": digest(text.encode()), **_table_checksums(table)}
        header = {"format": FORMAT, "version": VERSION, "tables": list(tables)}
        record = {name: fields[name] for name in ("model_range", *RECORDED)}
        write_json(staging / "bank.json", {**header, **record, "checksums": checksums})
        # The record goes first: if the save stops here, the old tables fail its checksums.
        for name in ("bank.json", *(f"{name}.csv" for name in tables)):
            (staging / name).replace(folder / name)
        for name in outdated:
            (folder / f"{name}.csv").unlink(missing_ok=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def check_destination(folder: Path, tables: Collection[str] = TABLES) -> list[str]:
    """The tables of the bank that is in the folder now. Raises if saving would replace any other file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. A bank is saved as a folder: choose another path.")
    ours = _read_record(folder)["tables"] if (folder / "bank.json").exists() else []
    for name in tables:
        if name not in ours and (folder / f"{name}.csv").exists():
            raise InputError(f"{folder / name}.csv exists and is not part of a bank: choose another folder.")
    return ours


def read_bank(folder: Path) -> dict[str, Any]:
    """The fields of a saved bank, of any version. What has a checksum is compared with it."""
    record = _read_record(folder)
    path = folder / "bank.json"
    fields = {name: record[name] for name in RECORDED if record.get(name) is not None}
    for name, value in fields.items():
        if not isinstance(value, RECORDED[name]):
            raise InputError(f"{path}: {name} cannot be {value!r:.60}. Correct it, or set it to null.")

    checksums = None if record["version"] == 1 else record.get("checksums", {})
    if checksums is not None:
        if not _well_formed(checksums, record["tables"]):
            raise InputError(f"{path} has lost some of its checksums. {_REMEDY}")
        for name in COMPUTED:
            # A field that an earlier release did not write has no checksum either.
            if json_digest(record.get(name)) != checksums["record"].get(name, json_digest(None)):
                raise InputError(f"{path}: {name!r} is not as it was saved. {_REMEDY}")

    for name in record["tables"]:
        fields[name] = _read_table(folder / f"{name}.csv", TABLES[name], checksums and checksums[name])
    for name, needed in (("excluded", "reason"), ("items", "c" if fields.get("model") == "3pl" else "a")):
        if name in fields and needed not in fields[name]:
            raise InputError(f"{folder / name}.csv has lost its column {needed!r}. Restore it, or fit again.")
    return fields


def _read_record(folder: Path) -> dict[str, Any]:
    """`bank.json`, with a `version` that we read and a list of `tables`."""
    path = folder / "bank.json"
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} does not describe an irtbench bank: it is not JSON ({error}).") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path} does not describe an irtbench bank.")
    if record.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has format version {record.get('version')!r}, and this irtbench reads up to version "
            f"{VERSION}. Upgrade irtbench to open it."
        )
    if record["version"] == 1:
        optional = [name for name in ("excluded", "abilities") if (folder / f"{name}.csv").exists()]
        record["tables"] = ["items", *optional]
    names = record.get("tables")
    if not (isinstance(names, list) and "items" in names and all(name in list(TABLES) for name in names)):
        raise InputError(f"{path} has lost its list of tables. Restore it, or fit again.")
    return record


def _read_table(path: Path, key: str, checksums: Mapping[str, Any] | None) -> pd.DataFrame:
    """A table indexed by its column `key`, as we wrote it or as a spreadsheet has saved it since."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Restore it, or fit again.")
    content = path.read_bytes()
    untouched = checksums is not None and digest(content) == checksums["file"]
    cells = _read_cells(path, decoded(content).unicode_markup or "", key, strip=not untouched)
    # A spreadsheet's user may have changed the case of our headings.
    saved = checksums or {"texts": _TEXT_COLUMNS, "numbers": _NUMBER_COLUMNS}
    ours = () if untouched else {key, *saved["texts"], *saved["numbers"]}
    cells = cells.rename(columns=lambda name: name.lower() if name.lower() in ours else name)
    if key not in cells or cells.columns.has_duplicates:
        raise InputError(f"{path} needs one column headed {key!r}, and no heading twice.")
    ids = cells.pop(key)
    if len(repeats := ids[ids.duplicated()]):
        raise InputError(f"{path}, line {repeats.index[0]} repeats the {key} {repeats.iloc[0]!r}.")
    columns = {
        name: one.astype(str) if name in saved["texts"] else _typed(one, path) for name, one in cells.items()
    }
    table = pd.DataFrame(columns, cells.index).set_axis(pd.Index(ids, dtype=object, name=key))
    if checksums and not untouched and (damage := _damage(table, checksums)):
        raise InputError(f"{path} {damage}. {_REMEDY}")
    return table


def _read_cells(path: Path, text: str, key: str, *, strip: bool) -> pd.DataFrame:
    """The cells as text, indexed by line. The header is the first line that has a cell `key`."""
    # The groups are the separator before that cell, and the one after it.
    header = re.search(rf'(?im)^(?:[^\r\n]*([,;\t]))?[ "]*{key}[ "]*(?:([,;\t])|\r?$)', text)
    if header is None:
        raise InputError(f"{path} needs a column headed {key!r}. Restore it, or fit again.")
    # Blank lines stand in for any titles, so that the rows keep their numbers.
    above, separator = text.count("\n", 0, header.start()), header[1] or header[2] or ","
    width = len(next(csv_rows(text[header.start() :], separator)))
    table, lines, ragged = split_csv(path, "\n" * above + text[header.start() :], separator, width)
    columns = [column.cast("string").to_pylist() for column in table.columns]
    plain = [[unshield(cell.strip() if strip else cell) for cell in column] for column in columns]
    cells = pd.DataFrame(plain, columns=lines, dtype=object).T.sort_index()
    cells = cells[(cells != "").any(axis=1)]
    names = cells.iloc[0].tolist()
    for line, row in ragged.items():
        too_short = line in cells.index and any(names[len(row) :])
        if too_short or "".join(row[width:]).strip():
            raise InputError(f"{path}, line {line} has {len(row)} cells under {width} headings.")
    return cells.iloc[1:].set_axis(names, axis=1).drop(columns="", errors="ignore")


def _typed(cells: pd.Series, path: Path) -> pd.Series:
    """A column as whatever all of its cells are: whole numbers, truth values, numbers or text."""
    if cells.name not in _NUMBER_COLUMNS:
        if cells.str.fullmatch("-?[0-9]{1,15}").all():
            return cells.astype(int)
        if cells.str.lower().isin(["true", "false"]).all():
            return cells.str.lower() == "true"
    numbers = {}
    for line, cell in cells.items():
        try:
            numbers[line] = np.nan if cell in ("", "NA") else float(cell.replace(",", "."))
        except ValueError:
            if cells.name not in _NUMBER_COLUMNS:
                return cells.astype(str)
            raise InputError(f"{path}, line {line}: {cells.name} is {cell!r}, which is no number.") from None
    return pd.Series(numbers, cells.index, dtype=float)


# Checksums


def _well_formed(checksums: Any, tables: list[str]) -> bool:
    """Whether there are checksums of the record and of just these tables, with all their parts."""
    if not isinstance(checksums, dict) or set(checksums) != {"record", *tables}:
        return False
    if not all(isinstance(part, dict) for part in checksums.values()):
        return False
    types = {"file": str, "rows": int, "ids": str, "numbers": dict, "texts": dict}
    if not all(isinstance(checksums[name].get(key), kind) for name in tables for key, kind in types.items()):
        return False
    return all(isinstance(one, int | float) for name in tables for one in checksums[name]["numbers"].values())


def digest(content: bytes) -> str:
    """The start of the content's SHA-256."""
    return hashlib.sha256(content).hexdigest()[:16]


def json_digest(content: Any) -> str:
    """A digest of JSON values that ignores the order of keys, and whether 1 is written as 1.0."""
    plain = json.loads(json.dumps(content), parse_int=float)
    return digest(json.dumps(plain, sort_keys=True).encode())


def _table_checksums(table: pd.DataFrame) -> dict[str, Any]:
    """The number of rows, a digest of the ids, and a checksum for each column of numbers or of text."""
    # Each row weighs 0.5 to 1, of either sign, by its id, so that two cells cannot swap rows unseen.
    uniform = np.array([zlib.crc32(str(one).encode(errors="replace")) for one in table.index]) / 2**32 - 0.5
    weights = uniform + np.copysign(0.5, uniform)
    numeric = {name: column for name, column in table.items() if column.dtype.kind in "biuf"}
    return {
        "rows": len(table),
        "ids": json_digest(sorted(map(str, table.index))),
        "numbers": {str(name): round(_weighted_sum(column, weights), 7) for name, column in numeric.items()},
        "texts": {str(name): _text_digest(column) for name, column in table.items() if name not in numeric},
    }


def _damage(table: pd.DataFrame, saved: Mapping[str, Any]) -> str | None:
    """How the table differs from the one that had these checksums, or None if it does not."""
    if len(table) != saved["rows"]:
        return f"has {len(table):,} rows, but was saved with {saved['rows']:,}"
    for name in (*saved["numbers"], *saved["texts"]):
        if name not in table:
            return f"has lost its column {name!r}"
    found = _table_checksums(table)
    if found["ids"] != saved["ids"]:
        return "has other ids than it was saved with (a spreadsheet turns 007 into 7, unless read as text)"
    tolerance = _ROUNDING * np.sqrt(len(table) + 1)
    for name, total in saved["numbers"].items():
        if not abs(found["numbers"].get(name, np.nan) - total) <= tolerance:
            return f"has other numbers in its column {name!r} than it was saved with"
    for name, text in saved["texts"].items():
        if found["texts"].get(name) != text:
            return f"has other text in its column {name!r} than it was saved with"
    return None


def _weighted_sum(column: pd.Series, weights: np.ndarray) -> float:
    # On the arcsinh scale, rounding to a number of digits is an equally small error for any size of number.
    values = np.arcsinh(column.to_numpy(dtype=float, na_value=np.nan))
    return float(np.sum(weights * np.nan_to_num(values, nan=_MISSING, posinf=_INFINITE, neginf=-_INFINITE)))


def _text_digest(column: pd.Series) -> str:
    texts = column.astype(object).where(column.notna(), "")
    return json_digest(sorted((str(row), str(text)) for row, text in texts.items()))
