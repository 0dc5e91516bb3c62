"""Tables with one answer a row, such as those of the Item Response Warehouse."""

import ast
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, name_some
from irtbench.responses import as_list
from irtbench.tool.readers import cells
from irtbench.tool.readers.cells import header_key, label, number
from irtbench.tool.readers.choices import USUAL_METRICS, Choices
from irtbench.tool.readers.long_table import LongTable, as_shares
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.columns import answer_and_key, column_names, named_column, naming_advice
from irtbench.tool.readers.tables.sheets import Column, NotResponses, Sheet

_LIKE_MODEL = re.compile(r"(^|_)(model|llm|provider|engine|system|agent|solver)(_name|_id|_label)?$")
_LIKE_ID = re.compile(r"(?!run|trial|epoch|seed|attempt|repeat)(.+_)?(id|idx|index|no|num|number)")
_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def read_long(sheet: Sheet, model: Column | None, item: Column | None, choices: Choices) -> LongTable:
    """The rows have no `model` if the table has no column of models."""
    named = [column for column in sheet.columns if column.name]
    if choices.layout == "long" and len(named) == 3 and not (model and item) and not choices.named_columns:
        model, item = named[:2]
        choices.note(f"{sheet.name}: the three columns were read as model, item and score.")
    if not item:
        raise NotResponses(f"{sheet.name} has no column of items by a known name. {naming_advice(sheet)}")
    task = sheet.find(columns.TASK, besides=[model, item])
    ids = {role: column for role, column in (("model", model), ("item", item), ("task", task)) if column}
    keep_tasks(sheet, task, choices)
    taken = [*ids.values(), *_keep_one_repeat(sheet, choices)]
    score = _score_column(sheet, taken, choices)
    answer, key = answer_and_key(sheet)

    # A row that lacks its model or item must be blank, or a total.
    nameless = ~item.parsed(label, bool)
    if model:
        nameless |= ~model.parsed(label, bool)
    elif len(sheet) > 1:
        nameless[-1] |= cells.is_summary(item[-1])
    given = as_list(score or answer)
    sheet.drop_nameless(nameless, given, "has a score but no model or no item", choices.note)

    rows = pd.DataFrame({role: column.labels() for role, column in ids.items()})
    others = [column for column in named if column not in (*taken, score)]
    if not choices.named_columns and (doubt := _doubt(sheet, rows, ids, others)):
        raise InputError(f"{sheet.name}: {doubt}. {naming_advice(sheet)}")
    rows = rows.assign(**_scores(sheet, score, choices) if score else _compared(sheet, taken, choices))
    if choices.all_trials and rows["score"].hasnans:  # An empty score among trials is a trial that failed.
        rows["failed"] = rows["score"].isna() & rows.duplicated(list(ids), keep=False)
    if not choices.item_column and (text := sheet.find(columns.ITEM_TEXT, besides=[item])):
        rows = rows.assign(text=text.texts(), asked=text.parsed(lambda cell: _plain(label(cell)) or None))
    if not model and key and key.key not in ("key", "label") and (answer or key.key != "answer"):
        rows["gold"] = key.parsed(lambda cell: _plain(label(cell)) or None)
    if choices.details:
        rows = rows.assign(**{name: pd.Series(one, dtype=object) for name, one in _details(sheet).items()})
    return LongTable(rows, f"{sheet.name}, {sheet.unit}", sheet.lines)


def _doubt(sheet: Sheet, rows: pd.DataFrame, ids: dict[str, Column], others: list[Column]) -> str:
    """How the rows show that the header does not settle the model or the item, or ""."""
    model, item = ids.get("model"), ids["item"]
    if model and model.key in ("id", "name") and len(rows.drop_duplicates()) == rows["model"].nunique() > 1:
        return f"{model.key!r} goes with one item only, so it may not name models"
    if item.key in columns.MAYBE_ITEM and columns.numbers_rows(item, model):
        return f"{item.key!r} is never the same for two models, so it may name rows and not items"
    for column in others:
        may_name_items = item.key in columns.ITEM_TEXT and _LIKE_ID.fullmatch(column.key)
        if may_name_items and rows.assign(id=column.labels()).duplicated().sum() < rows.duplicated().sum():
            return f"questions repeat, and {column.name!r} may tell them apart"
    if model:
        return ""
    if "task" in ids and ids["task"].key == "subject" and not rows.drop_duplicates()["item"].is_unique:
        return "'subject' may be the model, or with a second --item-column a part of the item"
    # Repeated items may be trials, and `id` may name items, unless another column seems to name models:
    # by its name, or as text with one value for each repeat.
    repeats = rows.value_counts().max()
    for name in column_names(sheet):
        named_so = _LIKE_MODEL.search(header_key(name)) or repeats > 1 and name == "source"
        if repeats > 1 or named_so and item.key in columns.MAYBE_ITEM:
            column = named_column(sheet, name)
            values = column.labels()
            crossed = len(values.categories) == repeats < len(rows)
            crossed = crossed and not rows.assign(other=values).duplicated().any()
            is_text = column in others and np.isinf(column.numbers()).all()
            if len(values.categories) > 1 and (named_so or crossed and is_text):
                return f"{name!r} may tell models apart"
    return ""


# Which rows are read


def keep_tasks(sheet: Sheet, task: Column | None, choices: Choices) -> None:
    """Keep the rows of the tasks that are asked for or preferred."""
    if not task:
        choices.note_unused(sheet.name, "task")
        return
    offered = set(map(label, task.cells)) - {""}
    picked = choices.pick_tasks(dict.fromkeys(offered, ()), sheet.name)
    if choices.task or len(picked) < len(offered):
        sheet.keep(task.labels().isin(picked))


def _keep_one_repeat(sheet: Sheet, choices: Choices) -> list[Column]:
    """Keep the rows of one metric, filter, epoch and run. Returns the columns that tell those apart."""
    found = {
        "metric": sheet.find(["metric"]),
        "filter": sheet.find(["filter"]),
        "epoch": sheet.find(["epoch", "wave", *(["trial", "attempt", "repeat"] if choices.epoch else [])]),
        "run": sheet.find(["run", "run_id"]) if choices.asked("run") else None,
    }
    present = {option: column for option, column in found.items() if column}
    choices.note_unused(sheet.name, *(one for one in ("filter", "epoch", "run") if one not in present))
    for option, column in present.items():
        values = column.labels()
        counts = values.value_counts().drop("", errors="ignore")
        offered = sorted(counts.index, key=lambda name: (-counts[name], name))
        if not offered or option == "epoch" and choices.all_trials:
            continue
        preferred = choices.pick(option, offered, (*USUAL_METRICS, "strict-match"))
        usual = offered[0] if option == "epoch" else preferred
        asked = choices.asked(option)
        chosen = next((name for name in offered if asked in (name, number(name))), None if asked else usual)
        if chosen is None:
            raise InputError(f"{sheet.name} has no {option} {asked!r}. Choose from {name_some(offered)}.")
        if others := name_some(name for name in offered if name != chosen):
            advice = "--epoch all averages them" if option == "epoch" else f"see --{option}"
            choices.note(f"Read {column.name} {chosen!r}, not {others} ({advice}).")
        if option in ("metric", "filter"):
            choices.protocol[option] = chosen
        sheet.keep(values.isin([chosen, ""]))
    return list(present.values())


# The scores


def _score_column(sheet: Sheet, taken: list[Column], choices: Choices) -> Column | None:
    """None where the table has no scores, but has answers and their keys."""
    if choices.metric and not sheet.has(["metric"]):
        return named_column(sheet, choices.metric, "--metric")
    names = [*map(header_key, as_list(choices.prefer.get("metric"))), *columns.SCORE]
    if sheet.has(columns.TRIALS + columns.MAYBE_TRIALS):
        graded = choices.threshold is not None or choices.scale is not None
        names = [*names, *columns.SUCCESSES] if graded else [*columns.SUCCESSES, *names]
    if score := sheet.find(names, besides=taken):
        return score
    score = sheet.find(columns.MAYBE_SCORE, besides=taken)
    if all(answer_and_key(sheet)) and (not score or score.has_text()):
        return None
    rest = [column for column in sheet.columns if column.name and column not in taken]
    if not score and (len(rest) != 1 or not rest[0].has_numbers()):
        raise NotResponses(f"{sheet.name} has no column of scores by a known name. {naming_advice(sheet)}")
    return score or rest[0]


def _scores(sheet: Sheet, score: Column, choices: Choices) -> dict[str, Any]:
    """Each row's `score`, and its `trials` if the table counts them."""
    if score.key in USUAL_METRICS:
        choices.protocol["metric"] = score.key
    if len(sheet.columns) > 3 or score.key not in columns.SCORE:
        choices.note(f"Scores are from column {score.name!r} (see --metric).")
    _check_total(sheet, score)
    trials = sheet.find(columns.TRIALS + columns.MAYBE_TRIALS, besides=[score])
    # `correct` beside `count` is a count only if it ever exceeds 1, and not if limits were given for it.
    may_count = score.key in ("correct", "passed", "pass", "success", "resolved") and choices.scale is None
    is_count = score.key in columns.SUCCESSES or may_count and (cells.numbers(score.cells) > 1).any()
    if trials and is_count and (choices.threshold or 0) <= 1:
        successes, n = cells.whole_counts(score.labels(), trials.labels())
        sound = (successes == np.floor(successes)) & (successes >= 0) & (successes <= n)
        with np.errstate(all="ignore"):
            shares = np.where(sound, successes / n, np.nan)  # No trials give NaN, which is missing.
        wrong = ~sound & ~np.isnan(successes)
        shares = shares if choices.threshold is None else as_shares(shares, choices, str)
    elif trials and not is_count and trials.key in columns.TRIALS:
        shares = sheet.shares([score], choices, graded=True)[0]
        n, wrong = cells.whole_counts(trials.labels())[0], np.zeros(len(sheet), dtype=bool)
    else:
        return {"score": sheet.shares([score], choices)[0]}
    n = np.where(np.isnan(shares) | np.isnan(n), 1, n)
    wrong |= (n != np.floor(n)) | (n < 1) | (n > 2**53)
    if wrong.any():
        cell = f"{sheet.describe(score, wrong.argmax())} of {label(trials[wrong.argmax()])!r}"
        raise InputError(f"{cell}. Both must be whole numbers, and the successes from 0 to the trials.")
    choices.note(f"Each score is over the number of trials in {trials.name!r}.")
    return {"score": shares} if choices.threshold is not None else {"score": shares, "trials": n}


def _check_total(sheet: Sheet, score: Column) -> None:
    """Code that writes such a file may round, give a percentage, and count a missing score as wrong."""
    if sheet.total is None or not score.has_numbers():
        return
    scores = score.numbers()
    means = np.array([np.nanmean(scores), np.nansum(scores) / len(scores)])
    if abs(means - sheet.total / (100 if sheet.total > 1 else 1)).min() > 0.005:
        raise InputError(
            f"{sheet.name} gives its score as {sheet.total:.6g}, and its {score.name!r} gives "
            f"{means[0]:.6g}. Name another column with --metric, or if the rows are right, save them alone."
        )


# Answers and their keys


def _details(sheet: Sheet) -> dict[str, Any]:
    """Those of each row's `text`, `options`, `answer` and `key` that the table has."""
    found: dict[str, Any] = {}
    if text := sheet.find(columns.TEXT):
        found["text"] = text.texts()
    if listed := sheet.find(["options", "choices"]):
        found["options"] = listed.parsed(_options)
    options = found.get("options", [None] * len(sheet))
    for name, column in zip(("answer", "key"), answer_and_key(sheet), strict=True):
        if column:
            found[name] = list(map(cells.as_option, column[:], options))
    return found


def _options(cell: Any) -> tuple[str, ...] | None:
    cell = columns.unpacked(cell)
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell)  # A list as pandas writes it to CSV.
    return cells.option_texts(cell)


def _plain(text: str | None) -> str:
    """Text without its case, its brackets and the spelling of a number."""
    bare = cells.loose_key(text or "").strip("()")
    return str(float(bare) + 0) if _DECIMAL.fullmatch(bare) else bare


def _compared(sheet: Sheet, taken: list[Column], choices: Choices) -> dict[str, Any]:
    """Each row's `score`, which is 1 where the answer equals its key."""
    answer, key = filter(None, answer_and_key(sheet))

    def may_be_a_verdict(name: str) -> bool:
        column = named_column(sheet, name)
        if column in (answer, key, *taken) or len(name) == 1 or column.key in columns.MAYBE_ITEM:
            return False
        given = {score for score in map(number, column.cells) if not np.isnan(score)}
        return given == {0, 1} or given == {1} and "1" not in column.labels()

    # A grader's verdict, under whatever name, is better than this comparison, and free text needs one.
    names, details = column_names(sheet), _details(sheet)
    if verdict := next(filter(may_be_a_verdict, names), columns.ending_like(names, columns.SCORE)):
        remedy = "make it the --metric, or drop it"
        raise InputError(f"{sheet.name}: if {verdict!r} judges {answer.name!r}, {remedy}.")
    wordy = [sum(len((text or "").split()) > 2 for text in details[name]) for name in ("answer", "key")]
    if wordy[0] > wordy[1] + len(sheet) / 5:
        raise InputError(
            f"{sheet.name}: {answer.name!r} is free text, with no verdict. {naming_advice(sheet)}"
        )
    pairs = zip(details["answer"], details["key"], strict=True)
    scores = [np.nan if right is None else float(_plain(given) == _plain(right)) for given, right in pairs]
    choices.note(
        f"An answer is right if {answer.name!r} equals {key.name!r}, and wrong if it differs or is empty."
    )
    if 1 not in scores:
        choices.caution(f"{sheet.name}: no answer equals its key. Are the two written in the same way?")
    return {"score": scores}
