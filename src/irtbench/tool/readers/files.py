"""From a file's bytes to its text or its JSON records, and from its path to a model's name."""

import functools
import gzip
import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from irtbench.errors import InputError
from irtbench.files import decoded
from irtbench.responses import as_list
from irtbench.tool.readers.cells import label, number
from irtbench.tool.readers.long_table import check_size

PARQUET, ZIP, OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A compressed file may unpack to this many bytes, or to this many times its own size if that is more.
MAX_UNPACKED, MAX_RATIO = 250_000_000, 20
# Names of files and folders that say what is in them, and not whose it is.
GENERIC_NAMES = {
    *("results", "result", "report", "scores", "answers", "responses", "predictions", "preds", "logs"),
    *("data", "output", "outputs", "samples", "eval", "eval_results", "eval_outputs", "per_instance_details"),
}
# A date and time as it is written in a file's name.
STAMP = r"\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(?:\.\d+)?"
_NOT_SPACE = re.compile(r"[^\s\ufeff\x1a]")


class CutShort(InputError):
    """The file ends in the middle of a value, as when its writer was killed."""


class Json(dict[str, Any]):
    """A JSON object, read by paths of keys. What is absent or of another type is empty, not an error."""

    @classmethod
    def of(cls, value: Any) -> "Json":
        return cls(value) if isinstance(value, dict) else cls()

    def at(self, *keys: str) -> Any:
        value: Any = self
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *keys: str) -> str:
        return label(self.at(*keys))

    def texts(self, *keys: str) -> list[str]:
        return [label(one) for one in as_list(self.at(*keys))]

    def number(self, *keys: str) -> float | None:
        return value if math.isfinite(value := number(self.at(*keys))) else None

    def count(self, *keys: str) -> int | None:
        return None if (value := self.number(*keys)) is None else int(value)

    def part(self, *keys: str) -> "Json":
        return Json.of(self.at(*keys))

    def parts(self, *keys: str) -> list["Json"]:
        """The objects in a list."""
        value = self.at(*keys)
        return [Json(one) for one in value if isinstance(one, dict)] if isinstance(value, list) else []

    def first(self, *keys: str) -> "Json":
        """The first object in a list."""
        return next(iter(self.parts(*keys)), Json())

    def has(self, *keys: str) -> bool:
        return self.keys() >= set(keys)


class File:
    """A file, with what a reader needs in order to recognise it. Each part is read when first used."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @functools.cached_property
    def start(self) -> bytes:
        start = read_bytes(self.path, 1024)
        if start.startswith(b"version https://git-lfs"):
            raise InputError(f"{self.path} is a Git LFS pointer. Fetch the data with `git lfs pull`.")
        return start

    @functools.cached_property
    def is_json(self) -> bool:
        if self.start.startswith((PARQUET, ZIP, OLD_EXCEL)):
            return False
        start = self.start.decode("ascii", errors="ignore").replace("\0", "")
        return ".json" in self.path.name.lower() or bool(re.match(r"\s*(\{|\[\s*[{\]])", start))

    @functools.cached_property
    def record(self) -> Json:
        """The first JSON object: the whole file, its first line or its first element. Empty if none."""
        line, first = next(json_values(self.path), (0, None)) if self.is_json else (1, None)
        if not line:
            raise InputError(f"{self.path} is empty.")
        return Json.of(first[0] if isinstance(first, list) and first else first)


@contextmanager
def reading_as(path: Path, fault: str, remedy: str = "Copy or export it again") -> Iterator[None]:
    """Report any failure of a library to open the file as its `fault`. Their errors have no common type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} {fault} ({error}). {remedy}.") from None


def unpacked_limit(path: Path) -> int:
    return max(MAX_UNPACKED, MAX_RATIO * path.stat().st_size)


def check_unpacked(path: Path, size: int) -> None:
    if size > (limit := unpacked_limit(path)):
        raise InputError(f"{path} unpacks to more than {limit / 1e6:,.0f} MB, its limit. Unpack it first.")


def read_bytes(path: Path, size: int = -1) -> bytes:
    """The content, or its first `size` bytes, unpacked if it is gzipped."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"\x1f\x8b":
            return file.read(size)
        with reading_as(path, "is a damaged gzip file"):
            unpacked = gzip.GzipFile(fileobj=file)
            if size < 0:  # Seeking measures the content without holding it.
                check_unpacked(path, unpacked.seek(unpacked_limit(path) + 1))
                unpacked.rewind()
            return unpacked.read(size)


def read_text(path: Path, note: Callable[[str], object] = str) -> str:
    """A file's text. One that is no text, or is cut off inside a character, is refused."""
    data = read_bytes(path)
    decoding = decoded(data)
    text = decoding.unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path} is not plain text: it holds NUL bytes. Save it as CSV, .xlsx or Parquet.")
    is_cut = decoding.contains_replacement_characters and text.endswith("\ufffd")
    if text and not str(decoding.original_encoding).startswith("utf"):
        note(f"{path} is not UTF-8, and was read as {decoding.original_encoding}.")
        try:
            data.decode()
        except UnicodeDecodeError as error:
            is_cut = error.reason == "unexpected end of data"
    if is_cut:
        raise CutShort(f"{path} ends inside a character, so it seems cut short. Copy it again.")
    return text


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in a file, with the line on which it starts."""
    # Whole JSON ends in an ASCII sign. Half a character after it would spoil the lines that are whole.
    text = decoded(read_bytes(path).rstrip(bytes(range(128, 256)))).unicode_markup or ""
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            rest = text[error.pos :].rstrip()
            if "\n" not in rest and not rest.endswith(("}", "]")) or error.msg.startswith("Unterminated"):
                raise CutShort(f"{path} is cut short at line {error.lineno}. Copy it again.") from None
            fault = f"{path}, line {error.lineno} is not valid JSON ({error.msg})"
            raise InputError(f"{fault}. Repair or remove it.") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: a value is too long or too deeply nested.") from None
        yield line, value


def json_records(path: Path) -> Iterator[tuple[str, Json]]:
    """The objects of JSON Lines or of an array, each with its place, such as "line 3"."""
    for line, value in json_values(path):
        numbered = enumerate(value, 1) if isinstance(value, list) else [(0, value)]
        for position, record in numbered:
            place = f"record {position}" if position else f"line {line}"
            if not isinstance(record, dict):
                raise InputError(f"{path}, {place} is not a JSON object. Repair or remove it.")
            yield place, Json(record)


def load_json(path: Path) -> Json:
    """A file that is one JSON object."""
    values = [value for _, value in json_values(path)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(f"{path} must hold one JSON object. Copy it again.")
    return Json(values[0])


def optional_json(path: Path) -> Json:
    return load_json(path) if path.is_file() else Json()


def read_parquet(path: Path, columns: Collection[str] | None = None) -> Any:
    """A Parquet file as an Arrow table: whole, or with those of the columns that it has."""
    import pyarrow.parquet

    with reading_as(path, "is a damaged Parquet file"):
        about = pyarrow.parquet.read_metadata(path)
        check_unpacked(path, sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)))
        check_size(about.num_rows, about.num_columns, str(path))
        names = about.schema.to_arrow_schema().names
        # Text is read as a dictionary of its distinct values, which only a column that is not nested can be.
        flat = {column.path for column in about.schema}.intersection(names)
        with pyarrow.parquet.ParquetFile(path, metadata=about, read_dictionary=flat) as file:
            table = file.read(columns and [name for name in names if name in columns])
        table.validate(full=True)
        return table


def absolute(path: Path) -> Path:
    """The path without `..`, and with its links as they are: the Hub's cache links to nameless blobs."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def own_name(path: Path) -> str:
    """The last part of a path that is not generic, as `wren` is of `wren/results/results.json`."""
    parts = [*absolute(path).parent.parts[1:], path.name.removesuffix(".gz").rpartition(".")[0]]
    telling = (part for part in reversed(parts) if part and part.casefold() not in GENERIC_NAMES)
    return label(next(telling, path.stem))


def telling_parts(paths: Sequence[Path]) -> list[str]:
    """Each path without the parts that all of them share. It is "" for a path on its own."""
    parts = [absolute(path).parts for path in paths]
    shared = set.intersection(*map(set, parts))
    short = [label("/".join(part for part in one if part not in shared)) for one in parts]
    if len(set(short)) == len(set(parts)) and (all(short) or len(set(parts)) == 1):
        return short
    # One lies within another, or they differ only in the order of their parts.
    start = max(len(os.path.commonprefix(parts)) - 1, 1)
    return [label("/".join(one[start:])) for one in parts]
