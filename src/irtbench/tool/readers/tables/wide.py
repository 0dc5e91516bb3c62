"""Tables with a row for each model and a column for each item, or the other way round."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.tool.readers.cells import SUMMARY, is_summary, label, number, whole_counts
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import MAX_CELLS, LongTable, check_size
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.long import keep_tasks
from irtbench.tool.readers.tables.sheets import Column, NotResponses, Sheet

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


def read_wide(sheet: Sheet, model: Column | None, item: Column | None, choices: Choices) -> LongTable:
    if sheet.short_row:
        raise InputError(f"{sheet.short_row} Keep an empty cell for each missing answer, or remove the line.")
    names, transposed = _row_names(sheet, model, item, choices)
    task = sheet.find(columns.TASK, besides=[names]) if transposed else None
    frequency = None if transposed else sheet.find(["freq", "freqs", "frequency"])
    if frequency and frequency.name != "Freq" and not (frequency.numbers() > 1).any():
        frequency = None
    choices.note_unused(sheet.name, "metric", "filter", "run", "epoch")
    keep_tasks(sheet, task, choices)
    named = [columns.named_column(sheet, name) for name in choices.named_columns]
    scores, has_text = _score_columns(sheet, [names, task, frequency, *named], choices)
    if names:
        nameless = (names.labels() == "") | names.parsed(is_summary, bool)
        sheet.drop_nameless(nameless, scores, "has scores but no name", choices.note)
    else:
        sheet.keep(np.any([column.parsed(label, bool) for column in scores], axis=0))
        names = sheet.add(Column.of("", list(range(1, len(sheet) + 1))))
    titles = pd.Categorical([column.name for column in scores])
    if not transposed and not choices.layout:
        _check_layout(sheet, names, titles, is_named=names is model, has_text=has_text)
        if names is not model:
            tell = choices.note if _mostly(titles, _LIKE_ITEM) else choices.caution
            tell(f"{sheet.name}: rows were read as models and columns as items (see --layout).")
    ids = _expand_patterns(sheet, names, frequency, choices) if frequency else names.labels()

    # The long table has the scores row after row.
    down, across = ("item", "model") if transposed else ("model", "item")
    stacked = {
        down: ids.repeat(len(scores)),
        across: pd.Categorical.from_codes(np.tile(titles.codes, len(ids)), dtype=titles.dtype),
        "score": sheet.shares(scores, choices, _HINT).T.ravel(),
    }
    facts = {"task": task}
    if transposed and choices.details:
        facts.update(text=sheet.find(columns.TEXT), key=sheet.find((*columns.KEY, "answer")))
    stacked |= {name: column.texts().repeat(len(scores)) for name, column in facts.items() if column}
    return LongTable(pd.DataFrame(stacked, copy=False), f"{sheet.name}, {sheet.unit}", sheet.lines)


def _row_names(
    sheet: Sheet, model: Column | None, item: Column | None, choices: Choices
) -> tuple[Column | None, bool]:
    """The column that names the rows, or None if none does, and whether the rows are items."""
    if choices.named_columns:
        return (model, False) if choices.model_column else (item, True)
    if item and choices.layout != "wide":
        choices.note(f"{sheet.name} is transposed: its rows were read as items and its columns as models.")
        return item, True
    transposed, first = choices.layout == "transposed", sheet.columns[0]
    if len(sheet.columns) > 3 and all(number(name) in (0, 1) for name in sheet.header[1:]):
        raise InputError(f"{sheet.name} starts with scores. Add a header: model, then the name of each item.")
    if names := model or item or next(filter(Column.has_text, sheet.columns[:3]), None):
        return names, transposed
    # The first column has numbers. They are one more item's scores, or else the rows' names.
    named_like_item = _LIKE_ITEM.search(first.name) and _mostly(sheet.header, _LIKE_ITEM)
    is_binary = np.isin(np.nan_to_num(first.numbers()), (0, 1)).all()
    if named_like_item and first.name not in _OLD_ROW_NAMES or first.name and len(sheet) > 2 and is_binary:
        choices.note(f"{sheet.name} has no column of names, so its rows are numbered from 1.")
        return None, transposed
    return first, transposed


def _mostly(names: Collection[str], pattern: re.Pattern[str]) -> bool:
    return sum(bool(pattern.search(name)) for name in names) > len(names) / 2


def _score_columns(
    sheet: Sheet, besides: Sequence[Column | None], choices: Choices
) -> tuple[list[Column], bool]:
    """The columns of scores, without totals and covariates, and whether any other is of text."""
    scores, skipped, has_text = [], [], False
    for k, column in enumerate(sheet.columns):
        if column in besides:
            continue
        is_text = not column.has_numbers() and column.has_text()
        numbers_rows = k < 3 and column.name in _OLD_ROW_NAMES and column.numbers().max(initial=0) > 1
        has_text |= is_text
        if not column.name or column.key.startswith("unnamed:_"):
            if k > 0 and column.has_numbers():
                raise InputError(f"{sheet.name}: column {k + 1} has scores but no name. Name or remove it.")
        elif is_text or numbers_rows or _NO_ITEM.fullmatch(column.key):
            skipped.append(column.name)
        else:
            scores.append(column)
    if not scores:
        raise NotResponses(f"{sheet.name} has no column of scores. {columns.naming_advice(sheet)}")
    if skipped:
        choices.note(f"{sheet.name}: these columns are not answers, and were skipped: {name_some(skipped)}.")
    return scores, has_text


def _check_layout(
    sheet: Sheet, names: Column, across: pd.Categorical, *, is_named: bool, has_text: bool
) -> None:
    """Refuse a table, unless its columns are plainly items, or its rows models, or it is as R writes it."""
    if _mostly(across, _LIKE_ITEM) and not _mostly(across, _LIKE_MODEL):
        return
    down = names.labels()
    # R numbers its rows from 1, and psychometric tables have a row for each respondent.
    numbered = _mostly(down, re.compile(r"^[0-9]+$"))
    as_r_writes = numbered and names.name in ("", *_OLD_ROW_NAMES) and "0" not in down
    may_be_transposed = _mostly(down, _LIKE_ITEM) and not numbered or _mostly(across, _LIKE_MODEL)
    rows_are_models = _mostly(down, _LIKE_MODEL) or (is_named or as_r_writes) and not may_be_transposed
    # One answer a row shows as few scores beside an id that may be an item's, or as a name on unlike rows.
    surely_models = is_named and names.key not in ("id", "name")
    may_be_long = not surely_models and (len(across) == 1 or has_text and numbered)
    if len(across) < 30:
        unlike_rows = np.unique([column.codes for column in sheet.columns], axis=1).shape[1]
        may_be_long = may_be_long or unlike_rows > len(down.categories)
    if may_be_long or not rows_are_models:
        raise NotResponses(
            f"{sheet.name} may be transposed or long: its rows are {name_some(down[:3])} and its columns "
            f"{name_some(across[:3])}. Give --layout transposed if rows are items, or --layout wide if they "
            f"are models. {columns.naming_advice(sheet)}"
        )


def _expand_patterns(sheet: Sheet, names: Column, frequency: Column, choices: Choices) -> pd.Categorical:
    """Repeat each pattern of answers as often as it was given, as the models `name.1`, `name.2` and so on."""
    [counts] = whole_counts(frequency.labels())
    if (wrong := (counts < 0) | np.isinf(counts) | (counts != np.floor(counts))).any():
        raise InputError(f"{sheet.describe(frequency, wrong.argmax())}, and must be a whole number.")
    # A row takes far more memory for its name than for a few cells.
    repeats = np.minimum(counts, MAX_CELLS).astype(int)
    check_size(int(repeats.sum()), max(len(sheet.columns), 250), f"{sheet.name}, once patterns are expanded,")
    choices.note(f"{sheet.name}: each row was read as often as {frequency.name!r} says.")
    ids = [f"{name}.{k}" for name, n in zip(names.labels(), repeats, strict=True) for k in range(1, n + 1)]
    sheet.keep(np.arange(len(sheet)).repeat(repeats))
    return pd.Categorical(ids)
