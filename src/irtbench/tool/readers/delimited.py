"""CSV and its relatives: finds the separator, and reads long regular stretches with Arrow."""

import csv
import re
from collections.abc import Collection, Generator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench.errors import InputError
from irtbench.tool.readers.cells import labels
from irtbench.tool.readers.rows import Rows, find_header, first_rows, row_sheet
from irtbench.tool.readers.sheets import Sheet
from irtbench.tool.readers.text import GZIP, open_text, open_utf8, utf8_pieces

_CHUNK = 1 << 24
_NARROW = 100
_BEST_COMPRESSION = 1032  # that gzip can reach
_LONGEST_LINE = 1 << 25


def text_sheet(path: Path, known: Collection[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # A cell may hold a whole prompt.
    notes: list[str] = []

    def lines() -> Generator[str, None, None]:
        with open_text(path, notes.append) as file:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {len(line):,} characters. Is it a table?")
                yield line

    def rows(separator: str) -> Rows:
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None

    def evidence(separator: str) -> tuple[int, int]:
        sample = first_rows(rows(separator))
        start, hits = find_header(sample, known)
        widths = [len(cells) for _, cells in sample[start:]]
        return hits, sum(width > 1 and 0 <= width - widths[0] <= 1 for width in widths)

    if not first_rows(rows(",")):
        raise InputError(f"{path} is empty.")
    # A tie goes to the earlier separator: commas are also found in decimals and names.
    separator = max("\t;,| ", key=lambda one: evidence(one) if one != " " else min(evidence(one), (0, 1)))
    with path.open("rb") as file:
        most_bytes = path.stat().st_size * (_BEST_COMPRESSION if file.read(2) == GZIP else 1)
    large = most_bytes > _CHUNK // 16
    shortcut = partial(_regular_blocks, path, separator, notes) if large and separator != " " else None
    sheet = row_sheet(str(path), lambda: rows(separator), known, delimited=True, shortcut=shortcut)
    notes += sheet.notes
    sheet.notes = notes
    if large:
        sheet.count_rows = partial(_count_rows, path)
        sheet.most_rows = most_bytes / (2 * len(sheet.header))
    return sheet


def _count_rows(path: Path, limit: int) -> int:
    n_rows = -1
    for piece in utf8_pieces(path):
        n_rows += int(np.count_nonzero(np.frombuffer(piece, dtype=np.uint8) == ord("\n")))
        if n_rows > limit:
            break
    return n_rows


def _regular_blocks(
    path: Path, separator: str, notes: list[str], line: int, header: list[str]
) -> Generator[pd.DataFrame, None, int | None]:
    """Blocks from below `line` while they are regular. Returns the last line read, or None at the end."""
    parse = _parse_regular if len(header) <= _NARROW else _parse_marks
    with open_utf8(path, notes.append) as file:
        above = b"".join(file.readline(_LONGEST_LINE) for _ in range(line))
        if len(above.splitlines()) != line:
            return line
        size = _CHUNK // 8  # A small first block, so that a table that must be refused costs little.
        while text := file.read(size) + file.readline(_LONGEST_LINE):
            whole = text.endswith(b"\n") or len(text) < size
            size = _CHUNK
            if not whole or (block := parse(text, separator, header)) is None:
                return line
            yield block.set_axis(range(line + 1, line + 1 + len(block)))
            line += len(block)
    return None


def _parse_marks(text: bytes, separator: str, header: list[str]) -> pd.DataFrame | None:
    """The rows, if each line is a name and then cells of 0, 1 or nothing. Arrow is slow on many columns."""
    mark = separator.encode()
    row = re.compile(rb'(?:"([^"]*)"|([^"%b]*))%b' % (re.escape(mark), re.escape(mark)))
    names = []
    ends = []
    for line in text.splitlines():
        if not (start := row.match(line)) or line.count(mark, start.end()) != len(header) - 2:
            return None
        names.append((start[2] if start[1] is None else start[1]).decode())
        ends.append(line[start.end() - 1 :])
    cells = b"".join([*ends, mark])
    if cells.translate(None, b"01" + mark):
        return None
    characters = np.frombuffer(cells, dtype=np.uint8)
    is_mark = characters == ord(mark)
    if not (is_mark[:-1] | is_mark[1:]).all():  # a cell of two digits
        return None
    no_gaps = len(cells) == 2 * len(names) * (len(header) - 1) + 1
    first = (characters[1::2] if no_gaps else characters[1:][is_mark[:-1]]).reshape(len(names), -1)
    marks = (first == ord("1")).view(np.int8)
    if (empty := first == ord(mark)).any():
        marks = np.where(empty, np.float32("nan"), marks)
    block = pd.DataFrame(marks, columns=range(1, len(header)), copy=False)
    block.insert(0, 0, pd.Series(names, dtype=object))
    return block


def _parse_regular(text: bytes, separator: str, header: list[str]) -> pd.DataFrame | None:
    """The rows, if each line is one full row that Arrow reads just as the csv module would."""
    import pyarrow as pa
    import pyarrow.csv

    characters = np.frombuffer(text, dtype=np.uint8)
    if b'"' in text:
        quotes = characters == ord('"')
        if np.count_nonzero(quotes) % 2 or (quotes[1:] & (characters[:-1] == ord(" "))).any():
            return None
    names = [str(k) for k in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
            ),
        )
    except pa.ArrowInvalid:
        return None
    block = table.to_pandas(use_threads=False).set_axis(range(len(header)), axis=1)
    fewest_first = sorted(block, key=lambda k: len(block[k].cat.categories))
    may_repeat_header = all(header[k] in labels(block[k].cat.categories)[1] for k in fewest_first)
    n_lines = np.count_nonzero(characters == ord("\n")) + (not text.endswith(b"\n"))
    return None if may_repeat_header or len(block) != n_lines else block
