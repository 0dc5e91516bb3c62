"""Which column is which: by the names that are known, or by those that the user gives."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from irtbench.errors import name_some
from irtbench.tool.readers.cells import header_key
from irtbench.tool.readers.choices import USUAL_METRICS, Choices
from irtbench.tool.readers.tables.sheets import Column, NotResponses, Sheet

# Names as `header_key` spells them, the likeliest first. A MAYBE name counts only where no better one does.
MODEL = ("model", "model_name", "model_id", "models", "llm", "subject_id", "fullname", "respondent", "person")
MAYBE_MODEL = ("id", "system", "agent", "checkpoint", "name")
ITEM = (
    *("item", "item_id", "items", "item_name", "doc_id", "question_id", "instance_id", "sample_id"),
    *("example_id", "problem_id", "prompt_id", "task_id", "qid"),
)
MAYBE_ITEM = ("id", "index", "idx", "uid", "uuid")
ITEM_TEXT = ("question", "problem")
SCORE = ("correct", "is_correct", "resp", "score", "passed", "pass", "success", "hit", *USUAL_METRICS)
MAYBE_SCORE = ("resolved", "is_resolved", "accuracy", "result", "outcome", "value", "response")
SUCCESSES = (
    *("successes", "n_successes", "num_successes", "n_success", "num_success", "success_count", "passes"),
    *("n_correct", "num_correct", "correct_count", "n_right", "n_passed", "num_passed", "pass_count"),
)
TRIALS = ("trials", "n_trials", "num_trials")
MAYBE_TRIALS = ("attempts", "n_attempts", "num_attempts", "n_samples", "num_samples", "count", "n", "total")
# What a model answered, and what it should have. `answer` is whichever of the two is lacking.
ANSWER = ("pred", "prediction", "predicted", "predicted_answer", "model_answer", "extracted_answer", "chosen")
KEY = ("key", "gold", "gold_answer", "correct_answer", "answer_key", "target", "ground_truth", "label")
TEXT = ("question", "question_text", "problem", "text", "prompt", "input")
TASK = (
    *("task", "task_name", "subtask", "domain", "itemcov_domain"),
    *("subject", "category", "benchmark", "dataset", "subset", "topic"),
)
KNOWN = frozenset(MODEL + MAYBE_MODEL + ITEM + ITEM_TEXT + SCORE + MAYBE_SCORE)
_MOST_SHOWN = 40


def find_ids(sheet: Sheet, choices: Choices) -> tuple[Column | None, Column | None]:
    """The columns of model and item: those that the user named, or else those with known names."""
    model = _joined(sheet, choices.model_column, "--model-column", "@")
    item = _joined(sheet, choices.item_column, "--item-column", "/")
    model = model or sheet.find(MODEL, besides=[item])
    item = item or sheet.find(ITEM, besides=[model])
    text = sheet.find(ITEM_TEXT, besides=[model])
    # A column of scores shows a long table, whose items must then go by a less telling name.
    needs_item = not item and has_scores(sheet, choices)
    if needs_item and not text and not choices.metric and not sheet.has(set(SCORE) - {"score"}):
        # Beside many columns of numbers, though, `score` or `accuracy` is a wide table's total.
        needs_item = sum(column.has_numbers() for column in sheet.columns) <= 4
    # `id` is the respondent in a wide table and beside `item`, and otherwise the item.
    names = [name for name in MAYBE_MODEL if name != "id" or not (needs_item or choices.item_column)]
    model = model or sheet.find(names, besides=[item])
    if needs_item:
        item = sheet.find(MAYBE_ITEM, besides=[model])
        if item and text and numbers_rows(item, model):
            item = text
        elif not item and not text and model:
            item = sheet.find(["task"])
    return model, item or text


def numbers_rows(column: Column, model: Column | None) -> bool:
    """Whether a column has a new value in each row, although the rows are of several models."""
    several = model is not None and len(model.labels().categories) > 1
    return several and len(column.labels().categories) == len(column.codes)


def has_scores(sheet: Sheet, choices: Choices) -> bool:
    """Whether the header names a column of scores, or else both answers and their keys."""
    metric = choices.metric or ""
    asked = {header_key(metric), header_key(metric.partition(".")[0])} - {""}
    named = sheet.has([*asked, *SCORE, *MAYBE_SCORE, *SUCCESSES])
    return named or sheet.has(ANSWER) and all(answer_and_key(sheet))


def answer_and_key(sheet: Sheet) -> tuple[Column | None, Column | None]:
    answer, key, either = sheet.find((*ANSWER, "choice")), sheet.find(KEY), sheet.find(["answer"])
    if key and not answer:
        return either, key
    return answer, key or either


# Columns that the user names


def named_column(sheet: Sheet, name: str, option: str = "") -> Column:
    """The column called `name`. Dots lead into a column of objects or lists, or of their JSON text."""
    exact = [column for column in sheet.columns if column.name == name]
    if found := exact[0] if len(exact) == 1 else sheet.find([header_key(name)]):
        return found
    for outer in sheet.columns:
        if outer.name and name.startswith(f"{outer.name}."):
            cells = [dict(_leaves(outer.name, cell, lists=True)).get(name) for cell in outer[:]]
            if any(cell is not None for cell in cells):
                return sheet.add(Column.of(name, cells))
    raise NotResponses(f"{sheet.name} has no column {name!r} for {option}. {_listing(sheet)}")


def _joined(sheet: Sheet, names: Sequence[str], option: str, joint: str) -> Column | None:
    """The column that an option names, or several joined into one."""
    parts = [named_column(sheet, name, option) for name in names]
    if len(parts) < 2:
        return parts[0] if parts else None
    rows = zip(*(part.labels() for part in parts), strict=True)
    return sheet.add(Column.of(joint.join(names), [joint.join(row).strip(joint) for row in rows]))


def unpacked(cell: Any) -> Any:
    """A cell, or the object or list whose JSON text it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _leaves(name: str, cell: Any, *, lists: bool = False) -> Iterator[tuple[str, Any]]:
    """The values within a cell, by their dotted names."""
    cell = unpacked(cell)
    if lists and isinstance(cell, list | np.ndarray):
        cell = dict(enumerate(cell))
    if isinstance(cell, dict) and cell and name.count(".") < 10:
        for key, value in cell.items():
            yield from _leaves(f"{name}.{key}", value, lists=lists)
    elif cell is not None:
        yield name, cell


def column_names(sheet: Sheet) -> list[str]:
    """The start of the header, with each column of objects replaced by the paths into it."""
    names = []
    for column in sheet.columns[: 5 * _MOST_SHOWN]:
        names += [leaf for cell in column[:20] for leaf, _ in _leaves(column.name, cell)] or [column.name]
    return list(dict.fromkeys(filter(None, names)))


def ending_like(names: Sequence[str], words: Sequence[str]) -> str | None:
    """The first name that ends in one of the words, as `meta.instance_id` does in `instance_id`."""
    found = (name for word in words for name in names if f"_{header_key(name)}".endswith(f"_{word}"))
    return next(found, None)


def _listing(sheet: Sheet) -> str:
    return f"Its columns are {name_some(column_names(sheet), _MOST_SHOWN)}."


def naming_advice(sheet: Sheet) -> str:
    """How to read a table of one answer a row, with the likeliest columns."""
    wanted = {"--model-column": MODEL, "--item-column": ITEM, "--metric": (*SCORE, "resolved")}
    guesses = {option: ending_like(column_names(sheet), words) for option, words in wanted.items()}
    options = " ".join(f"{option} {shlex.quote(guess or 'NAME')}" for option, guess in guesses.items())
    return f"If each row is one answer, name its columns: {options}. {_listing(sheet)}"
