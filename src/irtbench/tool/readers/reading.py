"""`read_responses`: finds the files, hands each to the reader that recognises it, and joins the results."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import pandas as pd

from irtbench.bank.files import BANK_FILES
from irtbench.errors import InputError, name_some
from irtbench.responses import Responses, grouped
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.combine import combine_runs
from irtbench.tool.readers.files import CutShort
from irtbench.tool.readers.logs import format_of
from irtbench.tool.readers.long_table import LongTable, to_responses
from irtbench.tool.readers.tables.layouts import read_frame, read_tables

Source: TypeAlias = str | Path | Iterable[str | Path] | pd.DataFrame

_SUFFIXES = re.compile(r"\.(csv|tsv|tab|xlsx|xlsm|parquet|pq|eval|json|jsonl|jsonlines|ndjson)(\.gz)?$", re.I)
_NAMED_LIKE_A_LOG = re.compile(
    r"samples_.*|per_instance_.*|.*\.(eval|jsonl)|\d{4}-\d\d-\d\dT.*\.json|(.*[._])?(report|results?)\.json"
)
# What tools write beside their logs. A reader opens those that it needs by itself.
_BESIDE_LOGS = re.compile(
    r"(results?(_.*)?|.*_result|run_\w+|stats|scenario\w*|config|lock|logs|eval-set)\.json"
)


def read_responses(
    source: Source,
    *,
    task: str | Sequence[str] | None = None,
    metric: str | None = None,
    filter: str | None = None,
    run: str | None = None,
    epoch: int | str | None = None,
    threshold: float | None = None,
    scale: tuple[float, float] | None = None,
    layout: str | None = None,
    model_column: str | Sequence[str] | None = None,
    item_column: str | Sequence[str] | None = None,
    details: bool = False,
    prefer: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Responses:
    """Read models' scores from logs or tables. No item is counted twice, and missing stays missing.

    docs/formats.md lists the formats. A log is read as its tool scores it, and is refused if the result
    is not the log's own total. The result's `notes` say what was chosen, skipped or incomplete.

    Args:
        source: a file, a folder, several of those, or a DataFrame.
        task: the tasks to read, by name or with wildcards. By default all, which become the domains.
        metric: a log's metric or scorer, or a long table's column of scores.
        filter: the harness's answer filter, or HELM's split.
        run: among reruns, "latest" (the default), "earliest", "merge" (each item's latest answer),
            "all" (each run as a trial), or part of a time stamp.
        epoch: the one epoch or trial to read, counted from 1, or a table's `epoch` or `wave`. By default all
            of a log's, under its own reducer. "all" also averages repeated rows; "mean" drops the reducer.
        threshold: scores of this or more are right. Without it or `scale`, a table's must be 0 or 1.
        scale: the lowest and the highest possible score. Scores become shares of that range.
        layout: "wide", "transposed" or "long", for a table whose header leaves it open.
        model_column, item_column: a table's columns of ids. Dots lead into nested ones. Several are joined.
        details: also keep each model's `answers` and the `questions`, where the data has them.
        prefer: a `task`, `metric`, `filter` and `shots` to take by default, where the data has them.
        progress: show a progress bar on a terminal.
    """
    options = dict(locals())  # Each argument but the source is a field of `Choices`.
    del options["source"]
    choices = Choices(**options)
    if isinstance(source, pd.DataFrame):
        where = "The DataFrame"
        tables = [read_frame(source, choices)]
    else:
        paths = [Path(source)] if isinstance(source, str | Path) else [Path(one) for one in source]
        if not paths:
            raise InputError("No file or folder was given to read.")
        where = str(paths[0]) if len(paths) == 1 else f"The input ({name_some(paths, 2)})"
        with ExitStack() as stack:
            tables = _read_paths([_rereadable(path.expanduser(), stack) for path in paths], choices, where)
    if choices.threshold is not None:
        choices.note(f"Scores of {choices.threshold:g} or more count as right.")
    if choices.scale is not None:
        choices.note(f"Scores from {choices.scale[0]:g} to {choices.scale[1]:g} are read as partial credit.")
    return to_responses(tables, choices, where)


def _rereadable(path: Path, stack: ExitStack) -> Path:
    """Readers look at a file more than once, so a pipe is first copied to disk."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a table, a log or a folder of logs.")
    if not path.is_fifo():
        return path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
    copy.write_bytes(path.read_bytes())
    return copy


def _read_paths(paths: list[Path], choices: Choices, where: str) -> list[LongTable]:
    formats: dict[Path, ModuleType | None] = {}
    for path in sorted(paths, key=lambda path: (path.is_dir(), path)):
        formats |= _folder(path, choices) if path.is_dir() else {path: format_of(path, choices)}
    # A file counts once. Its own link is not resolved: the Hub's cache links two models' logs to one blob.
    files = [same[0] for same in grouped(formats, lambda file: file.parent.resolve() / file.name).values()]
    by_format = grouped(files, formats.get)
    tables = by_format.pop(None, [])
    runs = [run for module, logs in by_format.items() for run in module.read(choices.tracked(logs), choices)]
    found = []
    if runs:
        found.append(combine_runs(runs, choices, where))
        # A table that the user named must be read. One that only lies among logs may be of something else.
        if others := [file for file in tables if file not in paths and not _BESIDE_LOGS.fullmatch(file.name)]:
            choices.note(f"Files among the logs were not read: {name_some(others)}. Name a table to read it.")
        tables = [file for file in tables if file in paths]
    found += read_tables(tables, choices, required=set(paths))
    if not found:
        raise InputError(f"{where} holds no answers to items. Give logs of samples, or a table of scores.")
    return found


def _folder(folder: Path, choices: Choices) -> dict[Path, ModuleType | None]:
    """A folder's files, each with its format if it is a log."""
    formats, unreadable = {}, {}
    for file in _files_under(folder):
        try:
            formats[file] = format_of(file, choices)
        except (InputError, OSError) as error:
            unreadable[file] = error
    places = {(file.parent, file.suffix) for file, module in formats.items() if module}
    for file, fault in unreadable.items():
        if _NAMED_LIKE_A_LOG.fullmatch(file.name) or isinstance(fault, CutShort) or not formats:
            raise fault
        choices.caution(f"Skipped a file that cannot be read. {fault}")
        # It may be a candidate's log, which a gate must not overlook.
        if (file.parent, file.suffix) in places:
            choices.incomplete[file.stem] = f"{file} lies among the logs, and cannot be read"
    return formats


def _files_under(folder: Path) -> Iterator[Path]:
    """Data files at any depth, in a fixed order, without hidden files, Excel's lock files and banks."""

    def stop(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=stop):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        ours = BANK_FILES if "bank.json" in names else ()
        for name in sorted(names):
            if _SUFFIXES.search(name) and not name.startswith((".", "~$")) and name not in ours:
                yield Path(parent, name)
