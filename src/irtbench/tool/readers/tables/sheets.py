"""Opens CSV, Excel, Parquet, JSON records and DataFrames as one kind of table, a `Sheet`."""

import array
import csv
import io
import itertools
import json
import re
import statistics
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from irtbench.errors import InputError, name_some, warn
from irtbench.tool.readers import files
from irtbench.tool.readers.cells import header_key, is_summary, label, number, numbers, shown
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import as_shares, check_size

_SAMPLE_ROWS = 60

Row = tuple[int, list[Any]]
Columns = int | list[int]
Note = Callable[[str], object]


class NotResponses(InputError):
    """A file is not broken, but is of something else. In a folder, it need not stop the others."""


@dataclass
class Sheet:
    """A header and its rows. Each distinct cell is held once, and so is parsed once.

    Attributes:
        cells, codes: the cell at a row and column is `cells[codes[row, column]]`.
        lines: the number of each row in its file, counted in `unit`.
        short_row: a message on the first row that has too few cells, which only a wide table minds.
        total: the score that a JSON file gives beside its rows.
    """

    name: str
    header: list[str]
    cells: np.ndarray
    codes: np.ndarray
    lines: np.ndarray
    unit: str = "row"
    short_row: str = ""
    total: float | None = None
    notes: list[str] = field(default_factory=list)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    @cached_property
    def _keys(self) -> list[str]:
        return [header_key(name) for name in self.header]

    def key(self, column: int) -> str:
        """A column's name, as `header_key` spells it."""
        return self._keys[column]

    def find(self, names: Sequence[str], *, besides: Collection[int | None] = ()) -> int | None:
        """The position of the column with the earliest of `names`, in any spelling."""
        for name in filter(set(self._keys).__contains__, names):
            places = [k for k, key in enumerate(self._keys) if key == name and k not in besides]
            if len(places) > 1:
                raise InputError(f"{self.name} has two columns named {name!r}. Rename or remove one.")
            if places:
                return places[0]
        return None

    def has(self, names: Iterable[str]) -> bool:
        return not set(names).isdisjoint(self._keys)

    def describe(self, row: int, column: int) -> str:
        """A cell and its place, for a message."""
        cell = shown(self.cells[self.codes[row, column]])
        return f"{self.place(self.lines[row])}: {self.header[column]!r} is {cell}"

    def parsed(self, columns: Columns, parse: Callable[[Any], Any], dtype: type = object) -> np.ndarray:
        """`parse` of each cell in a column, or in several."""
        codes = self.codes[:, columns]
        used = np.zeros(len(self.cells), dtype=bool)
        used[codes] = True
        results: np.ndarray = np.empty(len(self.cells), dtype=dtype)
        results[used] = np.fromiter(map(parse, self.cells[used]), dtype=dtype)
        return results[codes]

    def column(self, column: int) -> np.ndarray:
        return self.cells[self.codes[:, column]]

    def labels(self, column: int) -> np.ndarray:
        return self.parsed(column, label)

    def categories(self, column: int) -> pd.Categorical:
        """`labels`, in little memory."""
        codes, distinct = pd.factorize(self.codes[:, column])
        return pd.Categorical([label(cell) for cell in self.cells[distinct]])[codes]

    def scores(self, columns: Columns) -> np.ndarray:
        """Cells as numbers: NaN where missing, and infinite where they are text."""
        return self.parsed(columns, number, float)

    def shares(self, kept: list[int], choices: Choices, hint: str = "", graded: bool = False) -> np.ndarray:
        """Columns of scores from 0 to 1, as `as_shares` makes them."""
        if (choices.scale[1] if choices.scale else choices.threshold or 0) > 1:
            percent = self.parsed(kept, lambda cell: label(cell).endswith("%") and number(cell) > 0, bool)
            for row, k in np.argwhere(percent)[:1]:
                cell = self.describe(row, kept[k])
                raise InputError(f"{cell}. A percentage is a share: give --scale 0 1, or a --threshold to 1.")
        return as_shares(self.scores(kept), choices, lambda row, k: self.describe(row, kept[k]), hint, graded)

    def where(self, kept: np.ndarray) -> "Sheet":
        """The rows that are true in `kept`."""
        return self if kept.all() else replace(self, codes=self.codes[kept], lines=self.lines[kept])

    def add(self, name: str, cells: Iterable[Any]) -> int:
        """Add a column, and return its position."""
        codes, distinct = _factorized(np.fromiter(cells, dtype=object))
        self.codes = np.column_stack([self.codes, codes + len(self.cells)])
        self.cells = np.concatenate([self.cells, distinct])
        self.header = [*self.header, name]
        vars(self).pop("_keys", None)
        return len(self.header) - 1

    def without(self, nameless: np.ndarray, values: list[int], fault: str, note: Note) -> "Sheet":
        """Drop the rows that name nothing. Each must be a total, or else have no `values`."""
        for line, cells in zip(self.lines[nameless], self.cells[self.codes[nameless]], strict=True):
            if title := next(filter(is_summary, cells), None):
                note(f"{self.place(line)} ({title!r}) is a summary, and was skipped.")
            elif not np.isnan(numbers(cells[values])).all():
                raise InputError(f"{self.place(line)} {fault}. Fill it in or remove the row.")
        return self.where(~nameless)

    def items(self, key: int, *, named_totals: bool = False) -> "Sheet":
        """The rows, of which each is one item. With `named_totals`, one named `sum` or `mean` is not."""
        nameless = (self.labels(key) == "") | named_totals & self.parsed(key, is_summary, bool)
        every = list(range(len(self.header)))
        sheet = self.without(nameless, every, "names no item", warn if named_totals else str)
        ids = pd.Series(sheet.labels(key), sheet.lines)
        for line, item in ids[ids.duplicated()].items():
            raise InputError(f"{self.place(line)} repeats the item {item!r}. Keep one row for each.")
        return sheet

    def numbers(self, column: int) -> np.ndarray:
        """A column in which every cell must be a number."""
        for row in np.flatnonzero(~np.isfinite(values := self.scores(column))).tolist():
            raise InputError(f"{self.describe(row, column)}, which is not a number. Correct or remove it.")
        return values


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
    return records_sheet(path, files.json_records(path)) if file.is_json else _text_sheet(path, known)


# Tables whose columns have names and types


def _factorized(column: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        codes, cells = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # Lists and dictionaries cannot be hashed.
        codes, cells = np.arange(len(column)), column
    return codes.astype(np.int32), np.fromiter(cells.tolist(), dtype=object)


def _frame_sheet(name: str, frame: pd.DataFrame, *, index: bool) -> Sheet:
    """The index comes first. One without a name gets an empty header, as in a CSV file."""
    if frame.columns.nlevels > 1:
        raise InputError(f"{name} has several levels of columns. Keep the one that names the items.")
    levels = [(one, frame.index.get_level_values(k)) for k, one in enumerate(frame.index.names) if index]
    codes = np.empty((len(frame), len(levels) + frame.shape[1]), dtype=np.int32, order="F")
    header: list[str] = []
    cells: list[Any] = []
    for k, (title, column) in enumerate(itertools.chain(levels, frame.items())):
        own, distinct = _factorized(column.to_numpy() if column.dtype == object else column)
        codes[:, k] = own + len(cells)
        header.append(label(title))
        cells.extend(distinct)
    return Sheet(name, header, np.fromiter(cells, dtype=object), codes, np.arange(1, len(frame) + 1))


def _parquet_sheet(path: Path) -> Sheet:
    try:
        frame = files.read_parquet(path).to_pandas()
    except (LookupError, TypeError, json.JSONDecodeError, UnicodeError):
        raise InputError(f"{path} is a damaged Parquet file. Copy or export it again.") from None
    is_stored = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    return _frame_sheet(str(path), frame, index=is_stored)


def records_sheet(path: Path, records: Iterable[tuple[str, Mapping[str, Any]]]) -> Sheet:
    """JSON objects, each with its place as `json_records` gives it, as a table of their keys."""
    placed = [(*place.split(), record) for place, record in records]
    keys = list(dict.fromkeys(key for *_, record in placed for key in record))
    if not keys:
        raise NotResponses(f"{path} is empty.")
    check_size(len(placed), len(keys), str(path))
    units, lines, rows = zip(*placed, strict=True)
    columns = {key: np.fromiter((row.get(key) for row in rows), dtype=object) for key in keys}
    frame = pd.DataFrame(columns, dtype=object)
    return replace(_frame_sheet(str(path), frame, index=False), lines=np.array(lines, int), unit=units[0])


# Tables that are rows of cells, among which the header must be found


def _text_sheet(path: Path, known: Collection[str]) -> Sheet:
    notes: list[str] = []
    data = files.read_text(path, notes.append).encode()  # A StringIO would take four bytes a character.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # A cell may hold a whole prompt.

    def rows(separator: str) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None

    def evidence(separator: str) -> tuple[int, int]:
        sample = _first_rows(rows(separator))
        start, hits = _find_header(sample, known)
        widths = [len(cells) for _, cells in sample[start:]]
        return hits, sum(width > 1 and 0 <= width - widths[0] <= 1 for width in widths)

    # A tie goes to the earlier separator: commas are also found in decimals and names.
    separator = max("\t;,| ", key=lambda one: evidence(one) if one != " " else min(evidence(one), (0, 1)))
    sheet = _row_sheet(str(path), rows(separator), known, "line")
    return replace(sheet, notes=notes + sheet.notes)


def _excel_sheet(path: Path, known: Collection[str]) -> Sheet:
    import openpyxl

    def rows(page: Any) -> Iterator[Row]:
        page.reset_dimensions()  # Some writers record a wrong size.
        return ((line, list(map(_excel_value, cells))) for line, cells in enumerate(page.iter_rows(), 1))

    try:
        # The warnings are about styles and extensions, which are not read.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            files.check_unpacked(path, sum(info.file_size for info in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            visible = [page for page in book.worksheets if page.sheet_state == "visible"]
            samples = {page: sample for page in visible if (sample := _first_rows(rows(page)))}
            if not samples:
                raise InputError(f"{path} is empty.")
            page = max(samples, key=lambda page: min(_find_header(samples[page], known)[1], 1))
            sheet = _row_sheet(str(path), rows(page), known, "row")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"{path} is a zip archive, but no workbook or log ({error}). Unpack it.") from None
    if others := [other.title for other in samples if other is not page]:
        sheet.notes.append(f"{path}: read sheet {page.title!r}, and not {name_some(others)}.")
    return replace(sheet, short_row="")  # A workbook stores no empty cells.


def _excel_value(cell: Any) -> Any:
    """The stored value, except that 7 shown as 007 is the text 007, and TRUE is text so as not to be 1."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value) if isinstance(cell.value, bool) else cell.value


def _width(cells: Sequence[Any]) -> int:
    """The number of cells, without empty ones at the end."""
    return next((k + 1 for k in reversed(range(len(cells))) if label(cells[k])), 0)


def _first_rows(rows: Iterator[Row]) -> list[Row]:
    return list(itertools.islice((row for row in rows if _width(row[1])), _SAMPLE_ROWS))


def _find_header(sample: list[Row], known: Collection[str]) -> tuple[int, int]:
    """Which row of the sample is the header, and how many known names it holds."""
    best: tuple[int, int] | None = None
    usual = statistics.median_high([_width(cells) for _, cells in sample] or [0])
    for position, (_, cells) in enumerate(sample):
        filled = [cell for cell in cells if label(cell)]
        has_scores = any(number(cell) in (0, 1) for cell in filled[-20:])
        if best and has_scores and (best[1] or not _names(filled, known)):
            break
        if _width(cells) > 1 and len(filled) >= usual - 1:
            hits = _names(filled, known)
            if best is None or hits > best[1]:
                best = position, hits
    return best or (0, 0)


def _names(cells: list[Any], known: Collection[str]) -> int:
    ends = cells if len(cells) <= 100 else cells[:50] + cells[-50:]
    scores = sum(number(cell) in (0, 1) for cell in ends)
    return 0 if scores > 2 else len({header_key(cell) for cell in ends}.intersection(known))


def _has_row_names(header: list[str], below: list[Row]) -> bool:
    """Whether the extra cell of each row is its first. Under the name of an id, that must be a row number."""
    first = [label(cells[0]) for _, cells in below]
    numbered = all(map(str.isdecimal, first)) and len(set(first)) == len(first)
    # Were the last column unnamed instead, the second would hold scores.
    second_holds_ids = any(number(cells[1]) > 1 for _, cells in below)  # Text reads as infinite.
    return not re.search("model|item|name|id$|score", header_key(header[0])) or numbered and second_holds_ids


def _row_sheet(name: str, rows: Iterator[Row], known: Collection[str], unit: str) -> Sheet:
    """A sheet from rows that may include titles, blank rows and repeated headers."""
    if not (sample := _first_rows(rows)):
        raise InputError(f"{name} is empty.")
    start, _ = _find_header(sample, known)
    (header_line, raw_header), *below = sample[start:]
    header = [label(cell) for cell in raw_header[: _width(raw_header)]]
    one_short = {_width(cells) for _, cells in below} == {len(raw_header) + 1}
    if header[0] and one_short and _has_row_names(header, below):
        header.insert(0, "")  # R's write.table leaves out the header of its row names.
    width = len(header)
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes, lines = array.array("i"), array.array("i")
    short_row = ""
    rest = itertools.chain(below, rows)
    for line, cells in tqdm(rest, "Reading", unit=" rows", delay=2, leave=False, disable=None):
        if cells == raw_header:
            continue
        if len(cells) != width:
            filled = _width(cells)
            if not filled or len(cells) == 1 and label(cells[0]).startswith(("#", "```")):
                continue
            fault = f"{name}, {unit} {line} has {len(cells)} cells, but the header has {width}."
            if filled > width:
                raise InputError(f"{fault} Name every column, and quote a cell that holds the separator.")
            if len(cells) < width:
                short_row = short_row or fault
            cells = cells[:width] + [""] * (width - len(cells))
        codes.extend(map(code_of.__getitem__, cells))
        lines.append(line)
    distinct, table = np.fromiter(code_of, dtype=object), np.asarray(codes).reshape(-1, width)
    notes = [f"{name}, {unit} {header_line} is the header. What is above it was skipped."] if start else []
    return Sheet(name, header, distinct, table, np.asarray(lines), unit, short_row, notes=notes)
