"""Tables with a row for each model and a column for each item, or the other way round."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.tool.readers.cells import SUMMARY, is_summary, label, number, whole_counts
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import MAX_CELLS, Scores, check_size
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.long import rows_of_tasks
from irtbench.tool.readers.tables.sheets import NotResponses, Sheet

# Ids such as q1, X17, gsm8k/12, Mercury_7175875 and django__django-11099.
_LIKE_ITEM = re.compile(
    r"(?i)^((q|i|x|v|id|it|item|question|doc|problem|sample|task)?[-_. ]?|.+/|.+__.+-"
    r"|(?!model|llm|run|seed|step|ckpt|checkpoint|epoch).+_)[0-9]+$"
)
_LIKE_MODEL = re.compile(
    r"(?i)^(m|llm)[-_ ]?[0-9]+$|^model|gpt|llama|qwen|mi[sx]tral|gemma|claude|gemini|falcon|pythia|deepseek"
    r"|phi-?[0-9]|[-_][0-9.]+b\b"
)
_NO_ITEM = re.compile(
    rf"{'|'.join(SUMMARY)}|accuracy|overall|rank|group|params|date|index|answer|target|gold|prompt|question"
    r"|difficulty|notes|(item)?cov_.*"
)
# What R calls a column of row names after reading it back.
_OLD_ROW_NAMES = ("X", "X.1", "...1", "rownames", "row.names")
_HINT = " If it is no item, start its name with cov_. If it counts patterns, name it Freq to expand them."


def read_wide(sheet: Sheet, model: int | None, item: int | None, choices: Choices) -> Scores:
    if sheet.short_row:
        raise InputError(f"{sheet.short_row} Keep an empty cell for each missing answer, or remove the line.")
    key, transposed = _key(sheet, model, item, choices)
    task = sheet.find(columns.TASK, besides=[key]) if transposed else None
    frequency = None if transposed else sheet.find(["freq", "freqs", "frequency"])
    if frequency is not None and sheet.header[frequency] != "Freq":
        frequency = frequency if (sheet.scores(frequency) > 1).any() else None
    choices.note_unused(sheet.name, "metric", "filter", "run", "epoch")
    sheet = rows_of_tasks(sheet, task, choices)
    parts = [columns.named_column(sheet, name) for name in choices.named_columns]
    kept, has_text = _score_columns(sheet, [key, task, frequency, *parts], choices)
    sheet, names = _named_rows(sheet, key, kept, choices)
    if not transposed and not choices.layout:
        _check_layout(sheet, key, names, kept, is_named=key == model is not None, has_text=has_text)
        if key != model or key is None:
            tell = choices.note if _mostly([sheet.header[k] for k in kept], _LIKE_ITEM) else choices.caution
            tell(f"{sheet.name}: rows were read as models and columns as items (see --layout).")
    if frequency is not None:
        sheet, names = _expanded(sheet, names, frequency, choices)
    rows = pd.DataFrame({"score": sheet.shares(kept, choices, _HINT).ravel()}, copy=False)
    down, across = ("item", "model") if transposed else ("model", "item")
    titles = pd.Categorical([sheet.header[k] for k in kept])
    rows[down] = pd.Categorical(names).repeat(len(kept))
    rows[across] = pd.Categorical.from_codes(np.tile(titles.codes, len(names)), titles.categories)
    facts = {"task": task}
    if transposed and choices.details:
        facts.update(text=sheet.find(columns.TEXT), key=sheet.find((*columns.KEY, "answer")))
    for name, column in facts.items():
        if column is not None:
            rows[name] = sheet.parsed(column, lambda cell: label(cell) or None).repeat(len(kept))
    place, lines = f"{sheet.name}, {sheet.unit}", sheet.lines
    return Scores(rows, lambda k: f"{place} {lines[k // len(kept)]}")


def _key(sheet: Sheet, model: int | None, item: int | None, choices: Choices) -> tuple[int | None, bool]:
    """The column that names the rows, or None if none does, and whether the rows are items."""
    if choices.named_columns:
        return (model, False) if choices.model_column else (item, True)
    if item is not None and choices.layout != "wide":
        choices.note(f"{sheet.name} is transposed: its rows were read as items and its columns as models.")
        return item, True
    transposed, first, values = choices.layout == "transposed", sheet.header[0], sheet.scores(0)
    texts = [k for k in range(min(3, len(sheet.header))) if np.isinf(sheet.scores(k)).any()]
    if len(sheet.header) > 3 and all(number(name) in (0, 1) for name in sheet.header[1:]):
        raise InputError(f"{sheet.name} starts with scores. Add a header: model, then the name of each item.")
    if (key := next((k for k in (model, item, *texts) if k is not None), None)) is not None:
        return key, transposed
    # The first column has numbers. They are one more item's scores, or else the rows' names.
    is_item = first not in _OLD_ROW_NAMES and _LIKE_ITEM.search(first) and _mostly(sheet.header, _LIKE_ITEM)
    if is_item or first and len(values) > 2 and np.isin(values[~np.isnan(values)], (0, 1)).all():
        choices.note(f"{sheet.name} has no column of names, so its rows are numbered from 1.")
        return None, transposed
    return 0, transposed


def _mostly(names: Sequence[str] | np.ndarray, pattern: re.Pattern[str]) -> bool:
    return sum(bool(pattern.search(name)) for name in names) > len(names) / 2


def _check_layout(
    sheet: Sheet, key: int | None, names: np.ndarray, kept: list[int], *, is_named: bool, has_text: bool
) -> None:
    """Refuse a table, unless its columns are plainly items, or its rows models, or it is as R writes it."""
    across, title = [sheet.header[k] for k in kept], "" if key is None else sheet.header[key]
    if _mostly(across, _LIKE_ITEM) and not _mostly(across, _LIKE_MODEL):
        return
    # R numbers its rows from 1, and psychometric tables have a row for each respondent.
    numbered = _mostly(names, re.compile(r"^[0-9]+$"))
    as_r_writes = numbered and title in ("", *_OLD_ROW_NAMES) and "0" not in names
    rows_are_models = _mostly(names, _LIKE_MODEL)
    may_be_transposed = _mostly(names, _LIKE_ITEM) and not numbered or _mostly(across, _LIKE_MODEL)
    # One answer a row shows as a name that repeats, or as few scores beside an id that may be an item's.
    by_model = key is not None and is_named and sheet.key(key) not in ("id", "name")
    few = not by_model and (len(kept) == 1 or has_text and numbered)
    may_be_long = few or len(kept) < 30 and len(set(names)) < len(np.unique(sheet.codes, axis=0))
    if may_be_long or not rows_are_models and (may_be_transposed or not (is_named or as_r_writes)):
        raise NotResponses(
            f"{sheet.name} may be transposed or long: its rows are {name_some(names[:3])} and its columns "
            f"{name_some(across[:3])}. Give --layout transposed if rows are items, or --layout wide if they "
            f"are models. {columns.naming_advice(sheet)}"
        )


def _score_columns(sheet: Sheet, besides: Sequence[int | None], choices: Choices) -> tuple[list[int], bool]:
    """The columns of scores, without totals and covariates, and whether any other is of text."""
    others = [k for k in range(len(sheet.header)) if k not in besides]
    has_numbers = np.max(sheet.parsed(others, lambda cell: np.isfinite(number(cell)), bool), 0, initial=False)
    kept, skipped, has_text = [], [], False
    for k, numeric in zip(others, has_numbers, strict=True):
        name, key = sheet.header[k], sheet.key(k)
        is_text = not numeric and bool(np.isinf(sheet.scores(k)).any())
        numbers_rows = k < 3 and name in _OLD_ROW_NAMES and sheet.scores(k).max() > 1
        has_text |= is_text
        if not name or key.startswith("unnamed:_"):
            if numeric and k > 0:
                raise InputError(f"{sheet.name}: column {k + 1} has scores but no name. Name or remove it.")
        elif is_text or numbers_rows or _NO_ITEM.fullmatch(key):
            skipped.append(name)
        else:
            kept.append(k)
    if not kept:
        raise NotResponses(f"{sheet.name} has no column of scores. {columns.naming_advice(sheet)}")
    if skipped:
        choices.note(f"{sheet.name}: these columns are not answers, and were skipped: {name_some(skipped)}.")
    return kept, has_text


def _named_rows(sheet: Sheet, key: int | None, kept: list[int], choices: Choices) -> tuple[Sheet, np.ndarray]:
    """The table without its blank rows and totals, and each row's name."""
    if key is None:
        sheet = sheet.where(np.max(sheet.parsed(kept, label, bool), axis=1))
        return sheet, np.array([str(k + 1) for k in range(len(sheet.lines))], dtype=object)
    nameless = (sheet.labels(key) == "") | sheet.parsed(key, is_summary, bool)
    sheet = sheet.without(nameless, kept, "has scores but no name", choices.note)
    return sheet, sheet.labels(key)


def _expanded(sheet: Sheet, names: np.ndarray, frequency: int, choices: Choices) -> tuple[Sheet, np.ndarray]:
    """Each pattern of answers as often as it was given, named `pattern.1`, `pattern.2` and so on."""
    [counts] = whole_counts(sheet.labels(frequency))
    if (wrong := (counts < 0) | np.isinf(counts) | (counts != np.floor(counts))).any():
        raise InputError(f"{sheet.describe(int(wrong.argmax()), frequency)}, and must be a whole number.")
    # A row takes far more memory for its name than for a few cells.
    repeats = np.minimum(counts, MAX_CELLS).astype(int)
    check_size(int(repeats.sum()), max(len(sheet.header), 250), f"{sheet.name}, once patterns are expanded,")
    choices.note(f"{sheet.name}: each row was read as often as {sheet.header[frequency]!r} says.")
    ids = [f"{name}.{k}" for name, n in zip(names, repeats, strict=True) for k in range(1, n + 1)]
    sheet = replace(sheet, codes=sheet.codes.repeat(repeats, axis=0), lines=sheet.lines.repeat(repeats))
    return sheet, np.array(ids, dtype=object)
