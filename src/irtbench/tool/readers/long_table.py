"""The last step of reading: long tables of scores, from any source, become one `Responses`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import QUESTION_COLUMNS, Responses
from irtbench.tool.readers.cells import near_twins, refuse_near_twins
from irtbench.tool.readers.choices import Choices

MAX_CELLS = 500_000_000
# Tolerance of a check against a file's own total, which may be a percentage with two decimals.
_ROUNDING = 6e-5

Describe = Callable[..., str]


@dataclass
class Scores:
    """A long table of scores.

    Attributes:
        rows: the columns `model`, `item` and `score`, from 0 to 1 or NaN. Where known, also `task`, `trials`
            (of which the score is the mean), `failed`, `answer`, `text`, `options`, `key` and `asked`,
            which is a table's question in one spelling.
        place: where the row at a position came from, for a message.
        about: what logs say besides, as arguments of `Responses`.
        are_trials: whether the source itself says that repeated rows are trials.
    """

    rows: pd.DataFrame
    place: Callable[[int], str]
    about: dict[str, Any] = field(default_factory=dict)
    are_trials: bool = False


def check_size(rows: int, columns: int, where: str) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{where} makes a matrix of at least {rows:,} x {columns:,}, and irtbench reads up to "
            f"{MAX_CELLS:,} cells (models x items). Read one benchmark at a time, or fewer models."
        )


def agrees(ours: float, total: float) -> bool:
    return abs(ours - total) <= _ROUNDING * max(1, abs(total))


def as_shares(
    scores: np.ndarray, choices: Choices, describe: Describe, hint: str = "", graded: bool = False
) -> np.ndarray:
    """Scores from 0 to 1, by --threshold or --scale. `describe(*index)` says where a refused one is.

    With `graded`, the source itself says that a score between 0 and 1 is partial credit.
    """

    def refuse(wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise InputError(describe(*np.unravel_index(wrong.argmax(), wrong.shape)) + reason)

    refuse(np.isinf(scores), f", which is not a score. Use 1 or 0, TRUE or FALSE, or leave it empty.{hint}")
    if choices.threshold is not None:
        return np.where(np.isnan(scores), np.nan, scores >= choices.threshold)
    if choices.scale is None and not graded:
        refuse(
            (scores != 0) & (scores != 1) & ~np.isnan(scores),
            f", but scores must be 0 or 1.{hint} For graded scores, give --threshold X to count X or more "
            "as right, or --scale LOW HIGH for partial credit.",
        )
        return scores
    low, high = choices.scale or (0, 1)
    outside = (scores < low) | (scores > high)
    refuse(outside, f", which is not between {low:g} and {high:g}. Give its limits: --scale LOW HIGH.{hint}")
    return (scores - low) / (high - low)


def to_responses(tables: Sequence[Scores], choices: Choices, where: str) -> Responses:
    """One matrix, in which each answer counts once, or with --epoch all each repeat as a trial."""
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    about = {name: value for table in tables for name, value in table.about.items()}
    if "task" in rows:
        rows["task"] = rows["task"].astype(object).where(rows["task"] != "")
        rows["item"] = _item_ids(rows, choices, where)
        about.setdefault("domains", _by_item(rows, ["task"])["task"])
    if "asked" in rows and (rows.groupby("item", observed=True)["asked"].nunique() > 1).mean() > 0.5:
        raise InputError(
            f"{where} has different questions under the same ids. If its files are parts of one model's run, "
            "give --model-column folder. Otherwise name the questions or the ids with --item-column."
        )
    if rows.columns.isin(QUESTION_COLUMNS).any():
        about.setdefault("questions", _by_item(rows, QUESTION_COLUMNS))
    model, item = (rows[name].astype("category").cat for name in ("model", "item"))
    shape = len(model.categories), len(item.categories)
    check_size(*shape, where)
    rows["cell"] = model.codes.astype(np.int32) * shape[1] + item.codes

    def spread(by_cell: pd.Series, fill: Any) -> np.ndarray:
        matrix = np.full(shape, fill)
        matrix.ravel()[by_cell.index] = by_cell.to_numpy()
        return matrix

    rows["trials"] = rows["trials"].fillna(1) if "trials" in rows else np.int8(1)
    given = rows[rows["score"].notna()] if rows["score"].hasnans else rows
    cells = given[["score", "trials"]].set_axis(given["cell"])
    values = spread(cells["score"], np.nan)
    answered = (~np.isnan(values)).sum(axis=1)
    if not answered.any():
        raise InputError(f"{where} holds no scores.")
    if answered.sum() < len(given):
        averaged = choices.all_trials or all(table.are_trials for table in tables)
        cells = _mean_of_trials(given) if averaged else _counted_once(given, tables, choices)
        values = spread(cells["score"], np.nan)
    if "failed" in rows:
        about["failed"] = spread(rows["failed"].eq(True).groupby(rows["cell"]).sum(), 0)
    if "answer" in rows and rows["answer"].notna().any():
        # Among several trials, the commonest answer, and then the first in order.
        counts = rows.groupby(["cell", "answer"]).size().sort_values(ascending=False, kind="stable")
        commonest = counts.reset_index().drop_duplicates("cell").set_index("cell")
        about["answers"] = spread(commonest["answer"], None)
    about["trials"] = spread(cells["trials"], 1) if (cells["trials"] > 1).any() else 1
    responses = Responses(values, model.categories, item.categories, protocol=choices.protocol, **about)
    if not answered.all():
        empty = model.categories[answered == 0]
        choices.note(f"Left out, with no scores: {name_some(empty)}.")
        choices.incomplete = dict.fromkeys(empty, "it has no scores") | choices.incomplete
        responses = responses.select(models=model.categories[answered > 0])
    _note_coverage(responses, choices)
    responses.notes, responses.incomplete = tuple(choices.notes), choices.incomplete
    return responses


def _item_ids(rows: pd.DataFrame, choices: Choices, where: str) -> pd.Series:
    """Bare ids where they tell the items apart, and `task/id` otherwise."""
    task, item = rows["task"].fillna(""), rows["item"].astype(object)
    pairs = pd.DataFrame({"task": task, "item": item})[task != ""].drop_duplicates()
    refuse_near_twins(pairs["task"].unique(), "task", where)
    if pairs["item"].is_unique:
        return item
    if len(unplaced := item[(task == "") & item.isin(pairs["item"])].unique()):
        raise InputError(f"{where} has item {name_some(unplaced)} with and without a task. Fill it in.")
    choices.note("There are several tasks, so items are named task/id and tasks are the domains.")
    return item.where(task == "", task + "/" + item)


def _by_item(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """What the rows first say of each item."""
    facts = rows.reindex(columns=columns).astype(object)
    return facts.groupby(rows["item"].astype(object)).first()


def _mean_of_trials(rows: pd.DataFrame) -> pd.DataFrame:
    ordered = rows.sort_values(["score", "trials"])  # So that the order of the rows changes no bit of a sum.
    trials = ordered["trials"].astype(float)
    cells = ordered.assign(trials=trials, points=ordered["score"] * trials).groupby("cell")
    trials, scores = cells["trials"].sum(), cells["score"]
    # Rounding must not move the mean of equal scores away from that score.
    mean = (cells["points"].sum() / trials).clip(scores.min(), scores.max())
    return pd.DataFrame({"score": mean, "trials": trials})


def _counted_once(rows: pd.DataFrame, tables: Sequence[Scores], choices: Choices) -> pd.DataFrame:
    distinct = rows.drop_duplicates(["cell", "score", "trials"])
    if len(clashes := distinct[distinct.duplicated("cell")]):
        position = clashes.index[0]
        for table in tables:
            if position < len(table.rows):
                break
            position -= len(table.rows)
        raise InputError(
            f"{table.place(position)}: conflicting duplicates. Model {clashes['model'].iloc[0]!r} has two "
            f"different scores on item {clashes['item'].iloc[0]!r}. If they are repeated trials, give "
            f'--epoch all (epoch="all" in Python) to average them. Otherwise keep one, or tell them apart.'
        )
    repeats = counted(len(rows) - len(distinct), "answer")
    choices.note(f"Repeated with the same score, and counted once: {repeats} (see --epoch all).")
    return distinct.set_index("cell")


def _note_coverage(responses: Responses, choices: Choices) -> None:
    if responses.trials is not None:
        span = sorted({responses.trials[responses.trials > 0].min(), responses.trials.max()})
        choices.note(f"Each score is the mean of {' to '.join(f'{n:,}' for n in span)} trials.")
    answered = (~np.isnan(responses.values)).sum(axis=1)
    if not (n_partial := int((answered < len(responses.items)).sum())):
        return
    choices.note(
        f"Coverage: {counted(n_partial, 'model')} left items unanswered, which does not count as wrong. The "
        f"fewest answers are {answered.min():,} of {len(responses.items):,}, for "
        f"{responses.models[answered.argmin()]!r}."
    )
    # One name typed in two ways splits its answers, so it always leaves gaps.
    for noun, names in (("models", responses.models), ("items", responses.items)):
        if twins := near_twins(names):
            choices.caution(f"{twins[0]!r} and {twins[1]!r} look alike, but were read as two {noun}.")
