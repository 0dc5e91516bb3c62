"""Side tables that give each model a group, or each item a domain."""

from pathlib import Path

import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.tool.readers.cells import header_key, refuse_near_twins
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.sheets import Column, Sheet, open_sheet

_SYNONYMS = {
    "model": (*columns.MODEL, *columns.MAYBE_MODEL, "source", "subject"),
    "item": (*columns.ITEM, *columns.ITEM_TEXT, "id"),
    "domain": ("domain", *columns.TASK),
    "group": ("group", "cov_group", "regime"),
}
# Fewer than for scores: "none" and "-" are fair names for a group.
_ABSENT = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
_DATE_FORMS = (
    "ISO8601",
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)


def read_labels(source: str | Path | pd.DataFrame, key: str, value: str) -> pd.Series:
    """Read two columns, such as `model, group` or `item, domain`, as text labels indexed by id.

    The table may be saved in any way that `read_responses` accepts, and may have further columns. If it
    has just two, one of them may go by another name. Ids with an empty label are left out.
    """
    keys, values = (_SYNONYMS.get(name, (header_key(name),)) for name in (key, value))
    sheet = open_sheet(source, {*keys, *values})
    names, texts = (column.labels() for column in _two_columns(sheet, keys, values))
    found: dict[str, str] = {}
    for row, (name, text) in enumerate(zip(names, texts, strict=True)):
        if text.casefold() in _ABSENT:
            continue
        if not name:
            raise InputError(f"{sheet.place(row)} has a {value} but no {key}. Fill it in or remove it.")
        if found.setdefault(name, text) != text:
            raise InputError(f"{sheet.place(row)}: conflicting duplicates. Give {name!r} one {value} only.")
    if not found:
        raise InputError(f"{sheet.name} gives no {key} a {value}.")
    if value != "lineage":  # A lineage is named after a model, and real models differ by case alone.
        refuse_near_twins(found.values(), value, sheet.name)
    return pd.Series(list(found.values()), pd.Index(list(found), dtype=object, name=key), object, value)


def read_dates(path: Path) -> pd.Series:
    """Each model's date, in UTC, from a table with the columns `model, date`.

    Dates such as 01/02/2025 are read only if the column as a whole can be meant in just one way.
    """
    written = read_labels(path, "model", "date")
    readings = [pd.to_datetime(written, format=form, errors="coerce", utc=True) for form in _DATE_FORMS]
    best = min(readings, key=lambda dates: dates.isna().sum())
    doubtful = best.isna()
    for dates in readings:
        if dates.notna().all():
            doubtful |= dates != best
    if doubtful.any():
        model, date = next(written[doubtful].items())
        raise InputError(f"{path}: the date of {model!r} is {date!r}. Write dates with the year first.")
    return best


def _two_columns(sheet: Sheet, keys: tuple[str, ...], values: tuple[str, ...]) -> tuple[Column, Column]:
    key = sheet.find(keys)
    value = sheet.find(values, besides=[key])
    rest = [column for column in sheet.columns if column.name and column not in (key, value)]
    # Of just two columns, either may go by another name, or the first by none.
    if len(rest) == 1 and not key and rest[0].key not in columns.KNOWN:
        key = rest[0]
    elif len(rest) == 1:
        value = value or rest[0]
    elif not rest and not sheet.columns[0].name:
        key = key or sheet.columns[0]
    if not key or not value:
        raise InputError(
            f"{sheet.name} needs a header with the columns {keys[0]} and {values[0]}, but starts with "
            f"{name_some(filter(None, sheet.header), 10)}."
        )
    return key, value
