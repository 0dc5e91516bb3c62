"""`read_responses`: finds the files, hands each to the reader that recognises it, and joins the results."""

import importlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.files import atomic_path
from irtbench.responses import Responses, as_list
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import CutShort, File
from irtbench.tool.readers.long_table import Scores, to_responses
from irtbench.tool.readers.runs.combine import combine_runs
from irtbench.tool.readers.tables.layouts import read_frame, read_tables

Source: TypeAlias = str | Path | Iterable[str | Path] | pd.DataFrame

# Modules of `logs`. A file goes to the first that recognises it, and is otherwise taken for a table.
LOG_READERS = (
    *("harbor", "harness", "leaderboard", "lighteval", "helm", "inspect", "saved_test"),
    *("terminal_bench", "promptfoo", "evalplus", "tau_bench", "opencompass", "bfcl", "swe_bench"),
)
_SUFFIXES = re.compile(r"\.(csv|tsv|tab|xlsx|xlsm|parquet|pq|eval|json|jsonl|jsonlines|ndjson)(\.gz)?$", re.I)
_NAMED_LIKE_A_LOG = re.compile(
    r"samples_.*|per_instance_.*|.*\.(eval|jsonl)|\d{4}-\d\d-\d\dT.*\.json|(.*[._])?(report|results?)\.json"
)
# What tools write beside their logs. A reader opens those that it needs by itself.
_BESIDE_LOGS = re.compile(
    r"(results?(_.*)?|.*_result|run_\w+|stats|scenario\w*|config|lock|logs|eval-set)\.json"
)
_BANK_FILES = ("bank.json", "items.csv", "excluded.csv", "abilities.csv", "predictor.csv")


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
    choices = Choices(
        tasks=as_list(task),
        metric=metric,
        filter=filter,
        run=run,
        epoch=epoch,
        threshold=threshold,
        scale=scale,
        layout=layout,
        model_column=as_list(model_column),
        item_column=as_list(item_column),
        details=details,
        prefer=prefer or {},
        progress=progress,
    )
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
    with path.open("rb") as pipe, atomic_path(copy) as temporary, temporary.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _read_paths(paths: list[Path], choices: Choices, where: str) -> list[Scores]:
    logs: dict[ModuleType, list[Path]] = defaultdict(list)
    tables: list[Path] = []
    seen = set()
    for path in sorted(paths, key=lambda path: (path.is_dir(), path)):
        found = _folder(path, choices) if path.is_dir() else {path: _reader(path, choices)}
        for file, reader in found.items():
            # Not `resolve` on the file: the Hub's cache links two models' equal logs to one blob.
            if (identity := file.parent.resolve() / file.name) not in seen:
                seen.add(identity)
                (logs[reader] if reader else tables).append(file)
    runs = [run for reader, files in logs.items() for run in reader.read(choices.tracked(files), choices)]
    scores = [combine_runs(runs, choices, where)] if runs else []
    # A table that the user named must be read. One that only lies in a folder may be of something else.
    if runs:
        if others := [file for file in tables if file not in paths and not _BESIDE_LOGS.fullmatch(file.name)]:
            choices.note(f"Files among the logs were not read: {name_some(others)}. Name a table to read it.")
        tables = [file for file in tables if file in paths]
    scores += read_tables(tables, choices, required=set(paths))
    if not scores:
        raise InputError(f"{where} holds no answers to items. Give logs of samples, or a table of scores.")
    return scores


def _reader(path: Path, choices: Choices) -> ModuleType | None:
    """The reader of a log, or None for a table. A file that has the user's named columns is a table."""
    file = File(path)
    for name in LOG_READERS:
        if (reader := importlib.import_module(f"irtbench.tool.readers.logs.{name}")).recognises(file):
            has_columns = name in ("harness", "promptfoo", "evalplus", "tau_bench", "opencompass")
            return None if has_columns and choices.item_column else reader
    return None


def _folder(folder: Path, choices: Choices) -> dict[Path, ModuleType | None]:
    """A folder's files, each with its reader if it is a log."""
    readers, unreadable = {}, {}
    for file in _files_under(folder):
        try:
            readers[file] = _reader(file, choices)
        except (InputError, OSError) as error:
            unreadable[file] = error
    places = {(file.parent, file.suffix) for file, reader in readers.items() if reader}
    for file, fault in unreadable.items():
        if _NAMED_LIKE_A_LOG.fullmatch(file.name) or isinstance(fault, CutShort) or not readers:
            raise fault
        choices.caution(f"Skipped a file that cannot be read. {fault}")
        # It may be a candidate's log, which a gate must not overlook.
        if (file.parent, file.suffix) in places:
            choices.incomplete[file.stem] = f"{file} lies among the logs, and cannot be read"
    return readers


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
        ours = _BANK_FILES if "bank.json" in names else ()
        for name in sorted(names):
            if _SUFFIXES.search(name) and not name.startswith((".", "~$")) and name not in ours:
                yield Path(parent, name)
