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
from irtbench.tool.readers.long_table import Scores, as_shares
from irtbench.tool.readers.tables import columns
from irtbench.tool.readers.tables.columns import column_names, id_column, named_column, naming_advice
from irtbench.tool.readers.tables.sheets import NotResponses, Sheet

_LIKE_MODEL = re.compile(r"(^|_)(model|llm|provider|engine|system|agent|solver)(_name|_id|_label)?$")
_LIKE_ID = re.compile(r"(?!run|trial|epoch|seed|attempt|repeat)(.+_)?(id|idx|index|no|num|number)")
_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def read_long(sheet: Sheet, model: int | None, item: int | None, choices: Choices) -> Scores:
    """The rows have no `model` if the table has no column of models."""
    named = [k for k, name in enumerate(sheet.header) if name]
    if choices.layout == "long" and len(named) == 3 and None in (model, item) and not choices.named_columns:
        model, item = named[:2]
        choices.note(f"{sheet.name}: the three columns were read as model, item and score.")
    if item is None:
        raise NotResponses(f"{sheet.name} has no column of items by a known name. {naming_advice(sheet)}")
    task = sheet.find(columns.TASK, besides=[model, item])
    ids = {name: k for name, k in (("model", model), ("item", item), ("task", task)) if k is not None}
    sheet, chosen_by = _wanted_rows(sheet, task, choices)
    taken = [*ids.values(), *chosen_by]
    free = [k for k in named if k not in taken]
    score = _score_column(sheet, free, choices)
    # A row that lacks its model or item must be blank, or a total.
    nameless = ~np.min(sheet.parsed([k for k in (model, item) if k is not None], label, bool), axis=1)
    if model is None and len(nameless) > 1:
        nameless[-1] |= cells.is_summary(sheet.column(item)[-1])
    scored = [k for k in (score, _answer_and_key(sheet)[0]) if k is not None][:1]
    sheet = sheet.without(nameless, scored, "has a score but no model or no item", choices.note)
    rows = pd.DataFrame({name: sheet.categories(k) for name, k in ids.items()})
    if not choices.named_columns and (doubt := _doubt(sheet, rows, ids, [k for k in free if k != score])):
        raise InputError(f"{sheet.name}: {doubt}. {naming_advice(sheet)}")
    if score is None:
        rows["score"] = _compared(sheet, taken, choices)
    else:
        rows = rows.assign(**_scores(sheet, score, choices))
    if choices.all_trials and rows["score"].hasnans:  # An empty score among trials is a trial that failed.
        rows["failed"] = rows["score"].isna() & rows.duplicated(list(ids), keep=False)
    if not choices.item_column and (text := sheet.find(columns.ITEM_TEXT, besides=[item])) is not None:
        rows["asked"] = sheet.parsed(text, lambda cell: cells.loose_key(label(cell)) or None)
        rows["text"] = sheet.parsed(text, lambda cell: label(cell) or None)  # for runs that are read apart
    for name, values in _details(sheet).items() if choices.details else ():
        rows[name] = pd.Series(values, dtype=object)
    place, lines = f"{sheet.name}, {sheet.unit}", sheet.lines
    return Scores(rows, lambda k: f"{place} {lines[k]}")


# Which columns are the ids


def find_ids(sheet: Sheet, choices: Choices) -> tuple[int | None, int | None]:
    """The columns of model and item: those that the user named, or else those with known names."""
    model = id_column(sheet, choices.model_column, "--model-column", "@")
    item = id_column(sheet, choices.item_column, "--item-column", "/")
    model = sheet.find(columns.MODEL, besides=[item]) if model is None else model
    item = sheet.find(columns.ITEM, besides=[model]) if item is None else item
    text = sheet.find(columns.ITEM_TEXT, besides=[model])
    scored = item is None and has_scores(sheet, choices)
    # Beside many columns of numbers, a name such as `score` or `accuracy` is that of a total.
    if scored and text is None and not choices.metric and not sheet.has(set(columns.SCORE) - {"score"}):
        scored = np.isfinite(sheet.scores(list(range(len(sheet.header))))).any(axis=0).sum() <= 4
    if model is None:  # `id` is the respondent in a wide table and beside `item`, and otherwise the item.
        names = [name for name in columns.MAYBE_MODEL if name != "id" or not (scored or choices.item_column)]
        model = sheet.find(names, besides=[item])
    if scored:
        item = sheet.find(columns.MAYBE_ITEM, besides=[model])
        if item is not None and text is not None and _numbers_rows(sheet, item, model):
            item = text
        elif item is None and text is None and model is not None:
            item = sheet.find(["task"])
    return model, text if item is None else item


def _numbers_rows(sheet: Sheet, column: int, model: int | None) -> bool:
    """Whether a column has a new value in each row, although the rows are of several models."""
    several = model is not None and len(set(sheet.labels(model))) > 1
    return several and pd.Index(sheet.labels(column)).is_unique


def has_scores(sheet: Sheet, choices: Choices) -> bool:
    metric = choices.metric or ""
    asked = {header_key(metric), header_key(metric.partition(".")[0])} - {""}
    named = sheet.has([*asked, *columns.SCORE, *columns.MAYBE_SCORE, *columns.SUCCESSES])
    return named or sheet.has(columns.ANSWER) and None not in _answer_and_key(sheet)


def _doubt(sheet: Sheet, rows: pd.DataFrame, ids: dict[str, int], others: list[int]) -> str:
    """How the rows show that the header does not settle the model or the item, or ""."""
    names = {role: sheet.key(k) for role, k in ids.items()}
    if names.get("model") in ("id", "name") and len(rows.drop_duplicates()) == rows["model"].nunique() > 1:
        return f"{names['model']!r} goes with one item only, so it may not name models"
    if names["item"] in columns.MAYBE_ITEM and _numbers_rows(sheet, ids["item"], ids.get("model")):
        return f"{names['item']!r} is never the same for two models, so it may name rows and not items"
    by_text = names["item"] in columns.ITEM_TEXT
    for k in (k for k in others if by_text and _LIKE_ID.fullmatch(sheet.key(k))):
        if rows.assign(id=sheet.labels(k)).duplicated().sum() < rows.duplicated().sum():
            return f"questions repeat, and {sheet.header[k]!r} may tell them apart"
    if "model" in ids:
        return ""
    if names.get("task") == "subject" and not rows.drop_duplicates()["item"].is_unique:
        return "'subject' may be the model, or with a second --item-column a part of the item"
    # Repeated items may be trials, and `id` may name items, unless another column seems to name models.
    most, offered = rows.value_counts().max(), column_names(sheet)
    alike = [one for one in offered if _LIKE_MODEL.search(header_key(one)) or most > 1 and one == "source"]
    for name in offered if most > 1 else alike if names["item"] in columns.MAYBE_ITEM else ():
        values = sheet.labels(k := named_column(sheet, name))
        crossed = len(set(values)) == most < len(rows) and not rows.assign(other=values).duplicated().any()
        is_text = k in others and np.isinf(sheet.scores(k)).all()
        if len(set(values)) > 1 and (name in alike or crossed and is_text):
            return f"{name!r} may tell models apart"
    return ""


# Which rows are read


def _wanted_rows(sheet: Sheet, task: int | None, choices: Choices) -> tuple[Sheet, list[int]]:
    """The rows of one metric, filter, epoch and run, and of the wanted tasks; and the columns that chose."""
    found = {
        "metric": sheet.find(["metric"]),
        "filter": sheet.find(["filter"]),
        "epoch": sheet.find(["epoch", "wave", *(["trial", "attempt", "repeat"] if choices.epoch else [])]),
        "run": sheet.find(["run", "run_id"]) if choices.asked("run") else None,
    }
    present = {option: column for option, column in found.items() if column is not None}
    choices.note_unused(sheet.name, *(one for one in ("filter", "epoch", "run") if one not in present))
    sheet = rows_of_tasks(sheet, task, choices)
    for option, column in present.items():
        values = sheet.labels(column)
        counts = pd.Series(values[values != ""]).value_counts()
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
            choices.note(f"Read {sheet.header[column]} {chosen!r}, not {others} ({advice}).")
        if option in ("metric", "filter"):
            choices.protocol[option] = chosen
        sheet = sheet.where((values == chosen) | (values == ""))
    return sheet, list(present.values())


def rows_of_tasks(sheet: Sheet, task: int | None, choices: Choices) -> Sheet:
    if task is None:
        choices.note_unused(sheet.name, "task")
        return sheet
    offered = set(tasks := sheet.labels(task)) - {""}
    picked = choices.pick_tasks(dict.fromkeys(offered, ()), sheet.name)
    return sheet.where(pd.Index(tasks).isin(picked)) if choices.tasks or len(picked) < len(offered) else sheet


# The scores


def _score_column(sheet: Sheet, free: list[int], choices: Choices) -> int | None:
    """None where the table has no scores, but has answers and their keys."""
    if choices.metric and not sheet.has(["metric"]):
        return named_column(sheet, choices.metric, "--metric")
    taken = set(range(len(sheet.header))) - set(free)
    names = [*map(header_key, as_list(choices.prefer.get("metric"))), *columns.SCORE]
    if sheet.has(columns.TRIALS + columns.MAYBE_TRIALS):
        graded = choices.threshold is not None or choices.scale is not None
        names = [*names, *columns.SUCCESSES] if graded else [*columns.SUCCESSES, *names]
    if (score := sheet.find(names, besides=taken)) is not None:
        return score
    score = sheet.find(columns.MAYBE_SCORE, besides=taken)
    if None not in _answer_and_key(sheet) and (score is None or np.isinf(sheet.scores(score)).any()):
        return None
    if score is None and (len(free) != 1 or not np.isfinite(sheet.scores(free[0])).any()):
        raise NotResponses(f"{sheet.name} has no column of scores by a known name. {naming_advice(sheet)}")
    return free[0] if score is None else score


def _scores(sheet: Sheet, score: int, choices: Choices) -> dict[str, np.ndarray]:
    """The column `score`, and `trials` if the table has them."""
    name, trials = sheet.key(score), sheet.find(columns.TRIALS + columns.MAYBE_TRIALS, besides=[score])
    if name in USUAL_METRICS:
        choices.protocol["metric"] = name
    if len(sheet.header) > 3 or name not in columns.SCORE:
        choices.note(f"Scores are from column {sheet.header[score]!r} (see --metric).")
    _check_total(sheet, score)
    # `correct` beside `count` is a count only if it ever exceeds 1, and not if limits were given for it.
    may_count = name in ("correct", "passed", "pass", "success", "resolved") and choices.scale is None
    is_count = name in columns.SUCCESSES or may_count and (sheet.scores(score) > 1).any()
    if trials is not None and is_count and (choices.threshold or 0) <= 1:
        successes, n = cells.whole_counts(sheet.labels(score), sheet.labels(trials))
        sound = (successes == np.floor(successes)) & (successes >= 0) & (successes <= n)
        with np.errstate(all="ignore"):
            shares = np.where(sound, successes / n, np.nan)  # No trials give NaN, which is missing.
        wrong = ~sound & ~np.isnan(successes)
        shares = shares if choices.threshold is None else as_shares(shares, choices, str)
    elif trials is not None and not is_count and sheet.key(trials) in columns.TRIALS:
        shares = sheet.shares([score], choices, graded=True)[:, 0]
        n, wrong = cells.whole_counts(sheet.labels(trials))[0], np.zeros(len(shares), dtype=bool)
    else:
        return {"score": sheet.shares([score], choices)[:, 0]}
    n = np.where(np.isnan(shares) | np.isnan(n), 1, n)
    if (wrong := wrong | (n != np.floor(n)) | (n < 1) | (n > 2**53)).any():
        cell = f"{sheet.describe(int(wrong.argmax()), score)} of {sheet.labels(trials)[wrong][0]!r}"
        raise InputError(f"{cell}. Both must be whole numbers, and the successes from 0 to the trials.")
    choices.note(f"Each score is over the number of trials in {sheet.header[trials]!r}.")
    return {"score": shares} if choices.threshold is not None else {"score": shares, "trials": n}


def _check_total(sheet: Sheet, score: int) -> None:
    """Code that writes such a file may round, give a percentage, and count a missing score as wrong."""
    if sheet.total is None or not np.isfinite(scores := sheet.scores(score)).any():
        return
    means = np.array([np.nanmean(scores), np.nansum(scores) / len(scores)])
    if abs(means - sheet.total / (100 if sheet.total > 1 else 1)).min() > 0.005:
        raise InputError(
            f"{sheet.name} gives its score as {sheet.total:.6g}, and its {sheet.header[score]!r} gives "
            f"{means[0]:.6g}. Name another column with --metric, or if the rows are right, save them alone."
        )


# Answers and their keys


def _answer_and_key(sheet: Sheet) -> tuple[int | None, int | None]:
    answer, key = sheet.find((*columns.ANSWER, "choice")), sheet.find(columns.KEY)
    either = sheet.find(["answer"])
    if answer is not None:
        return answer, either if key is None else key
    return (None, either) if key is None else (either, key)


def _options(cell: Any) -> tuple[str, ...] | None:
    if isinstance(cell := columns.unpacked(cell), str) and cell.startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell)  # A list as pandas writes it to CSV.
    return cells.option_texts(cell)


def _details(sheet: Sheet) -> dict[str, Any]:
    """Those of each row's `text`, `options`, `answer` and `key` that the table has."""
    found: dict[str, Any] = {}
    if (text := sheet.find(columns.TEXT)) is not None:
        found["text"] = sheet.parsed(text, lambda cell: label(cell) or None)
    if (listed := sheet.find(["options", "choices"])) is not None:
        found["options"] = sheet.parsed(listed, _options)
    options = found.get("options", [None] * len(sheet.lines))
    for name, column in zip(("answer", "key"), _answer_and_key(sheet), strict=True):
        if column is not None:
            found[name] = list(map(cells.as_option, sheet.column(column), options))
    return found


def _compared(sheet: Sheet, taken: list[int], choices: Choices) -> list[float]:
    """1 where an answer equals its key, but for case, brackets and the spelling of a number."""

    def plain(text: str | None) -> str | float:
        bare = cells.loose_key(text or "").strip("()")
        return float(bare) if _DECIMAL.fullmatch(bare) else bare

    def may_be_a_verdict(name: str) -> bool:
        k = named_column(sheet, name)
        is_other = k not in (*pair, *taken) and len(name) > 1 and sheet.key(k) not in columns.MAYBE_ITEM
        given = set(sheet.scores(k)[~np.isnan(sheet.scores(k))])
        return is_other and (given == {0, 1} or given == {1} and "1" not in sheet.labels(k))

    names, pair, details = column_names(sheet), _answer_and_key(sheet), _details(sheet)
    answer, key = (sheet.header[k] for k in pair if k is not None)
    # A grader's verdict, under whatever name, is better than this comparison, and free text needs one.
    if verdict := next(filter(may_be_a_verdict, names), columns.ending_like(names, columns.SCORE)):
        raise InputError(f"{sheet.name}: if {verdict!r} judges {answer!r}, make it the --metric, or drop it.")
    wordy = [sum(len((text or "").split()) > 2 for text in details[name]) for name in ("answer", "key")]
    if wordy[0] > wordy[1] + len(sheet.lines) / 5:
        raise InputError(f"{sheet.name}: {answer!r} is free text, with no verdict. {naming_advice(sheet)}")
    pairs = zip(details["answer"], details["key"], strict=True)
    scores = [np.nan if right is None else float(plain(given) == plain(right)) for given, right in pairs]
    choices.note(f"An answer is right if {answer!r} equals {key!r}, and wrong if it differs or is empty.")
    if 1 not in scores:
        choices.caution(f"{sheet.name}: no answer equals its key. Are the two written in the same way?")
    return scores
