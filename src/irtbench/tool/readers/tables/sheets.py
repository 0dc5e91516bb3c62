"""Opens CSV, Excel, Parquet, JSON records and DataFrames as one kind of table, a `Sheet`."""

import itertools
import math
import re
import statistics
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from irtbench.errors import InputError, name_some, warn
from irtbench.files import csv_rows, split_csv
from irtbench.tool.readers import files
from irtbench.tool.readers.cells import header_key, is_summary, label, number, numbers, shown
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import as_shares, check_size

# The header is sought among this many rows.
_SAMPLE_ROWS = 60

# Rows of cells, by their numbers in the file.
Rows = dict[int, list[Any]]


class NotResponses(InputError):
    """A file is not broken, but is of something else. In a folder, it need not stop the others."""


class Column:
    """A column that holds each distinct cell once, and so parses it once. Row k has `cells[codes[k]]`.

    `key` is its name as `header_key` spells it.
    """

    def __init__(self, name: str, cells: np.ndarray, codes: np.ndarray) -> None:
        self.name, self.key, self.cells, self.codes = name, header_key(name), cells, codes

    @classmethod
    def of(cls, name: Any, values: Any) -> "Column":
        """From a list, or a column of pandas."""
        values = np.fromiter(values, dtype=object) if isinstance(values, list) else values
        try:
            codes, cells = pd.factorize(values, use_na_sentinel=False)
        except TypeError:  # Lists and dictionaries cannot be hashed.
            codes, cells = np.arange(len(values)), values
        return cls(
            label(name),
            np.fromiter(cells.tolist(), dtype=object),
            codes.astype(np.min_scalar_type(len(cells))),
        )

    def __getitem__(self, rows: Any) -> Any:
        return self.cells[self.codes[rows]]

    def parsed(self, parse: Callable[[Any], Any], dtype: type = object) -> np.ndarray:
        return np.fromiter(map(parse, self.cells), dtype=dtype)[self.codes]

    def labels(self) -> pd.Categorical:
        """The cells as ids. An empty one is ""."""
        return pd.Categorical([label(cell) for cell in self.cells])[self.codes]

    def texts(self) -> np.ndarray:
        """The cells as text. An empty one is None."""
        return self.parsed(lambda cell: label(cell) or None)

    def numbers(self) -> np.ndarray:
        """The cells as numbers: NaN where missing, and infinite where they are text."""
        return self.parsed(number, float)

    def has_numbers(self) -> bool:
        return any(math.isfinite(number(cell)) for cell in self.cells)

    def has_text(self) -> bool:
        return any(math.isinf(number(cell)) for cell in self.cells)


class Sheet:
    """Named columns, whose rows know their place in the file.

    Attributes:
        lines: the number of each row in its file, counted in `unit`.
        short_row: a message on the first row that has too few cells, which only a wide table minds.
        total: the score that a JSON file gives beside its rows.
        notes: what was chosen in opening the file.
    """

    def __init__(self, name: str, columns: Iterable[Column], lines: np.ndarray, unit: str = "row") -> None:
        self.name, self.lines, self.unit = name, lines, unit
        self.short_row = ""
        self.total: float | None = None
        self.notes: list[str] = []
        self.columns: list[Column] = []
        self._by_key: dict[str, list[Column]] = defaultdict(list)
        for column in columns:
            self.add(column)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    def add(self, column: Column) -> Column:
        self.columns.append(column)
        self._by_key[column.key].append(column)
        return column

    def has(self, keys: Iterable[str]) -> bool:
        return not self._by_key.keys().isdisjoint(keys)

    def find(self, keys: Iterable[str], *, besides: Collection[Column | None] = ()) -> Column | None:
        """The column with the earliest of `keys`, in any spelling."""
        for key in keys:
            found = [column for column in self._by_key.get(key, ()) if column not in besides]
            if len(found) > 1:
                raise InputError(f"{self.name} has two columns named {key!r}. Rename or remove one.")
            if found:
                return found[0]
        return None

    def place(self, row: Any) -> str:
        return f"{self.name}, {self.unit} {self.lines[row]}"

    def describe(self, column: Column, row: Any) -> str:
        """A cell and its place, for a message."""
        return f"{self.place(row)}: {column.name!r} is {shown(column[row])}"

    def numbers(self, column: Column) -> np.ndarray:
        """A column in which every cell must be a number."""
        values = column.numbers()
        if (wrong := ~np.isfinite(values)).any():
            cell = self.describe(column, wrong.argmax())
            raise InputError(f"{cell}, which is not a number. Correct or remove it.")
        return values

    def shares(self, columns: list[Column], choices: Choices, hint: str = "", graded: bool = False) -> Any:
        """Scores from 0 to 1, as `as_shares` makes them, with shape (columns, rows)."""
        cells = np.concatenate([column.cells for column in columns])
        starts = np.cumsum([0, *(len(column.cells) for column in columns[:-1])])

        def describe(position: int) -> str:
            k = starts.searchsorted(position, side="right") - 1
            return self.describe(columns[k], (columns[k].codes == position - starts[k]).argmax())

        if (choices.scale[1] if choices.scale else choices.threshold or 0) > 1:
            for position, cell in enumerate(cells):
                if label(cell).endswith("%") and number(cell) > 0:
                    remedy = "give --scale 0 1, or a --threshold to 1"
                    raise InputError(f"{describe(position)}. A percentage is a share: {remedy}.")
        shares = as_shares(numbers(cells), choices, describe, hint, graded)
        shares = shares.astype(float if np.nansum(shares % 1) else np.float32)  # 0 and 1 need no more.
        return np.array([shares[start:][column.codes] for start, column in zip(starts, columns, strict=True)])

    def keep(self, rows: np.ndarray) -> None:
        """Keep only these rows, given by position or by a mask, and the cells that they use."""
        if rows.dtype == bool and rows.all():
            return
        self.lines = self.lines[rows]
        for column in self.columns:
            codes = column.codes[rows]
            used = np.bincount(codes, minlength=len(column.cells)) > 0
            new_codes = (used.cumsum() - 1).astype(np.min_scalar_type(len(used)))
            column.cells, column.codes = column.cells[used], new_codes[codes]

    def drop_nameless(
        self, nameless: np.ndarray, values: Sequence[Column], fault: str, note: Callable[[str], object]
    ) -> None:
        """Drop the rows that name nothing. Each must be a total, or else be empty in the columns `values`."""
        for row in np.flatnonzero(nameless):
            if title := next((column[row] for column in self.columns if is_summary(column[row])), None):
                note(f"{self.place(row)} ({title!r}) is a summary, and was skipped.")
            elif not np.isnan(numbers(column[row] for column in values)).all():
                raise InputError(f"{self.place(row)} {fault}. Fill it in or remove the row.")
        self.keep(~nameless)

    def item_ids(self, column: Column, *, skip_totals: bool = False) -> list[str]:
        """The ids in a table of one item a row. Blank rows are dropped, and on request those of totals."""
        nameless = (column.labels() == "") | skip_totals & column.parsed(is_summary, bool)
        self.drop_nameless(nameless, self.columns, "names no item", warn if skip_totals else str)
        ids = pd.Index(column.labels())
        if ids.has_duplicates:
            row = ids.duplicated().argmax()
            raise InputError(f"{self.place(row)} repeats the item {ids[row]!r}. Keep one row for each.")
        return list(ids)


def open_sheet(source: str | Path | pd.DataFrame, known: Collection[str]) -> Sheet:
    """Open a table by its content. `known` column names help to find the header below any titles."""
    if isinstance(source, pd.DataFrame):
        return _frame_sheet("The DataFrame", source, index=True)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"{path} does not exist.")
    file = files.File(path)
    if file.start.startswith(files.PARQUET):
        return _parquet_sheet(path)
    if file.start.startswith(files.ZIP):
        return _excel_sheet(path, known)
    if file.start.startswith(files.OLD_EXCEL):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as plain .xlsx or CSV.")
    return records_sheet(path, files.json_records(path)) if file.is_json else _csv_sheet(path, known)


# Tables whose columns have names: DataFrames, Parquet and JSON


def _frame_sheet(name: str, frame: pd.DataFrame, *, index: bool) -> Sheet:
    """The index comes first. One without a name gets an empty header, as in a CSV file."""
    if frame.columns.nlevels > 1:
        raise InputError(f"{name} has several levels of columns. Keep the one that names the items.")
    levels = [(title, frame.index.get_level_values(k)) for k, title in enumerate(frame.index.names) if index]
    columns = (
        Column.of(title, values.to_numpy() if values.dtype in (object, int, float) else values)
        for title, values in itertools.chain(levels, frame.items())
    )
    return Sheet(name, columns, np.arange(1, len(frame) + 1))


def _parquet_sheet(path: Path) -> Sheet:
    with files.reading_as(path, "is a damaged Parquet file"):
        frame = files.read_parquet(path).to_pandas()
    is_stored = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    return _frame_sheet(str(path), frame, index=is_stored)


def records_sheet(path: Path, records: Iterable[tuple[str, Mapping[str, Any]]]) -> Sheet:
    """JSON objects, each with its place as `json_records` gives it, as a table of their keys."""
    placed = [(*place.split(), record) for place, record in records]
    keys = dict.fromkeys(key for *_, record in placed for key in record)
    if not keys:
        raise NotResponses(f"{path} is empty.")
    check_size(len(placed), len(keys), str(path))
    units, lines, rows = zip(*placed, strict=True)
    columns = (Column.of(key, [row.get(key) for row in rows]) for key in keys)
    return Sheet(str(path), columns, np.array(lines, dtype=int), units[0])


# Tables that are rows of cells, among which the header must be found: CSV and Excel


def _csv_sheet(path: Path, known: Collection[str]) -> Sheet:
    notes: list[str] = []
    text = files.read_text(path, notes.append)
    separators = [one for one in "\t;,| " if one == "\t" or one in text]  # A tab suits a single column.
    samples = {separator: _first_rows(csv_rows(text, separator)) for separator in separators}

    def evidence(separator: str) -> tuple[int, int]:
        """The known names in the header, and the rows of its width. Spaces win only if nothing else fits."""
        start, names = _find_header(samples[separator], known)
        widths = [len(cells) for line, cells in samples[separator].items() if line >= start]
        found = names, sum(width > 1 and 0 <= width - widths[0] <= 1 for width in widths)
        return min(found, (0, 1)) if separator == " " else found

    # A tie goes to the earlier separator: commas are also found in decimals and names.
    separator = max(samples, key=evidence)
    start, header = _header(path, samples[separator], known)
    if separator == " " or ' "' in text:
        # Arrow takes a space before a cell for a part of it, and would then miss the cell's opening quote.
        text = re.sub(rf'(?<![^{separator}\r\n])(?: *("[^"]*(?:""[^"]*)*")| +)', r"\1", text)
    table, lines, ragged = split_csv(path, text, separator, len(header))
    columns = []
    for name, chunks in zip(header, table.columns, strict=True):
        coded = chunks.combine_chunks()
        columns.append(Column(name, np.array(coded.dictionary.to_pylist(), object), coded.indices.to_numpy()))
    # Rows are the lines of the file, unless a cell has a line break.
    sheet = Sheet(str(path), columns, lines, "line" if len(lines) > text.count("\n", 0, -1) else "row")
    sheet.notes += notes
    _keep_data_rows(sheet, start, ragged, has_title=start > min(samples[separator]))
    return sheet


def _excel_sheet(path: Path, known: Collection[str]) -> Sheet:
    import openpyxl

    def rows_of(page: Any) -> Iterator[list[Any]]:
        page.reset_dimensions()  # Some writers record a wrong size.
        return ([_excel_value(cell) for cell in cells] for cells in page.iter_rows())

    with (
        path.open("rb") as file,
        files.reading_as(path, "is a zip archive, but no workbook or log", "Unpack it"),
        warnings.catch_warnings(action="ignore"),  # They are about styles, which are not read.
    ):
        files.check_unpacked(path, sum(info.file_size for info in zipfile.ZipFile(file).infolist()))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = [page for page in book.worksheets if page.sheet_state == "visible"]
        samples = {page: sample for page in visible if (sample := _first_rows(rows_of(page)))}
        if not samples:
            raise InputError(f"{path} is empty.")
        page = max(samples, key=lambda page: _find_header(samples[page], known)[1] > 0)
        start, header = _header(path, samples[page], known)
        progress = tqdm(rows_of(page), "Reading", unit=" rows", delay=2, leave=False, disable=None)
        rows = {line: cells for line, cells in enumerate(progress, 1) if cells}
    columns = (
        Column.of(name, [cells[k] if k < len(cells) else "" for cells in rows.values()])
        for k, name in enumerate(header)
    )
    sheet = Sheet(str(path), columns, np.array(list(rows)))
    ragged = {line: cells for line, cells in rows.items() if len(cells) != len(header)}
    _keep_data_rows(sheet, start, ragged, has_title=start > min(samples[page]))
    sheet.short_row = ""  # A workbook stores no empty cells.
    if others := [other.title for other in samples if other is not page]:
        sheet.notes.append(f"{path}: read sheet {page.title!r}, and not {name_some(others)}.")
    return sheet


def _excel_value(cell: Any) -> Any:
    """The stored value, except that 7 shown as 007 is the text 007, and TRUE is text so as not to be 1."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value) if isinstance(cell.value, bool) else cell.value


def _width(cells: Sequence[Any]) -> int:
    """The number of cells, without empty ones at the end."""
    return next((k + 1 for k in reversed(range(len(cells))) if label(cells[k])), 0)


def _first_rows(rows: Iterable[list[Any]]) -> Rows:
    filled = ((line, cells) for line, cells in enumerate(rows, 1) if _width(cells))
    return dict(itertools.islice(filled, _SAMPLE_ROWS))


def _find_header(sample: Rows, known: Collection[str]) -> tuple[int, int]:
    """The header's line and its number of known names. It is the full row above the scores with most."""
    usual_width = statistics.median_high([_width(cells) for cells in sample.values()] or [0])
    names_in: dict[int, int] = {}
    for line, cells in sample.items():
        filled = [cell for cell in cells if label(cell)]
        ends = filled if len(filled) <= 100 else filled[:50] + filled[-50:]
        is_score = [number(cell) in (0, 1) for cell in ends]
        names = 0 if sum(is_score) > 2 else len(set(map(header_key, ends)).intersection(known))
        if names_in and any(is_score[-20:]) and (any(names_in.values()) or not names):
            break
        if _width(cells) > 1 and len(filled) >= usual_width - 1:
            names_in[line] = names
    return max(names_in.items(), key=lambda found: found[1], default=(min(sample, default=0), 0))


def _header(path: Path, sample: Rows, known: Collection[str]) -> tuple[int, list[str]]:
    """The header's line and its names. R's write.table leaves out that of its row names, which is added."""
    if not sample:
        raise InputError(f"{path} is empty.")
    start, _ = _find_header(sample, known)
    header = [label(cell) for cell in sample[start][: _width(sample[start])]]
    below = [cells for line, cells in sample.items() if line > start]
    if not header[0] or set(map(_width, below)) != {len(sample[start]) + 1}:
        return start, header
    # Each row has an extra cell. If the header starts with an id, the extra one is first only if it numbers
    # the rows. Otherwise it may be the last, and the second column would then hold scores.
    first = [label(cells[0]) for cells in below]
    numbered = all(map(str.isdecimal, first)) and len(set(first)) == len(first)
    second_holds_ids = any(number(cells[1]) > 1 for cells in below)  # Text reads as infinite.
    starts_with_id = re.search("model|item|name|id$|score", header_key(header[0]))
    return start, ["", *header] if not starts_with_id or numbered and second_holds_ids else header


def _keep_data_rows(sheet: Sheet, start: int, ragged: Rows, *, has_title: bool) -> None:
    """Drop titles, the header on line `start` and its repeats, blank rows and comments. Sort the rest."""
    width, kept = len(sheet.columns), sheet.lines > start
    [header_row] = np.flatnonzero(sheet.lines == start)
    for unwanted in (itertools.repeat(""), (label(column[header_row]) for column in sheet.columns)):
        rows = np.flatnonzero(kept)
        for column, text in zip(sheet.columns, unwanted, strict=False):
            matches = np.array([label(cell) == text for cell in column.cells])
            if not len(rows := rows[matches[column.codes[rows]]]):
                break
        kept[rows] = False
    for row in np.flatnonzero(np.isin(sheet.lines, list(ragged)) & (sheet.lines > start)).tolist():
        cells = ragged[sheet.lines[row]]
        if len(cells) == 1 and label(cells[0]).startswith(("#", "```")):
            kept[row] = False
        elif any(map(label, cells[width:])) or len(cells) < width and kept[row] and not sheet.short_row:
            sheet.short_row = f"{sheet.place(row)} has {len(cells)} cells, but the header has {width}."
            if len(cells) > width:
                remedy = "Name every column, and quote a cell that holds the separator."
                raise InputError(f"{sheet.short_row} {remedy}")
    if has_title:
        sheet.notes.append(f"{sheet.place(header_row)} is the header. What is above it was skipped.")
    order = np.argsort(sheet.lines, kind="stable")
    sheet.keep(order[kept[order]])
