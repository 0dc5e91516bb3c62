"""The last step of reading: long tables of scores, from any source, become one `Responses`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import QUESTION_COLUMNS, Responses, as_list
from irtbench.tool.readers.cells import near_twins, refuse_near_twins
from irtbench.tool.readers.choices import Choices

MAX_CELLS = 500_000_000
SEVERAL_TASKS = "There are several tasks, so items are named task/id and tasks are the domains."
# Tolerance of a check against a file's own total, which may be a percentage with two decimals.
_ROUNDING = 6e-5
# The columns that describe an item, by the argument of `Responses` that they become.
_ITEM_FACTS: dict[str, Any] = {
    "domains": "domain",
    "weights": "weight",
    "clusters": "cluster",
    "fingerprints": "fingerprint",
    "questions": QUESTION_COLUMNS,
}


@dataclass
class LongTable:
    """What every table, and all logs together, are read into: a row for each answer or trial.

    Attributes:
        rows: the columns `model`, `item` and `score`, from 0 to 1 or NaN. Where known, also `trials` (of
            which the score is the mean), `failed` trials, `answer` and those of `_ITEM_FACTS`. A table may
            add `task`, within which its ids count, and its question and key in one spelling: `asked`, `gold`.
        source, lines: where the rows came from, for a message. A wide table's line makes many rows.
        totals: by model, the logs' own figures. None for a table, whose repeated rows need not be trials.
    """

    rows: pd.DataFrame
    source: str
    lines: np.ndarray | None = None
    totals: pd.DataFrame | None = None
    higher_is_better: bool = True

    def place(self, row: int) -> str:
        if self.lines is None:
            return self.source
        return f"{self.source} {self.lines[row * len(self.lines) // len(self.rows)]}"


def check_size(rows: int, columns: int, where: str) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{where} makes a matrix of at least {rows:,} x {columns:,}, and irtbench reads up to "
            f"{MAX_CELLS:,} cells (models x items). Read one benchmark at a time, or fewer models."
        )


def agrees(ours: float, total: float) -> bool:
    return abs(ours - total) <= _ROUNDING * max(1, abs(total))


def as_shares(
    scores: np.ndarray, choices: Choices, describe: Callable[[int], str], hint: str = "", graded: bool = False
) -> np.ndarray:
    """Scores from 0 to 1, by --threshold or --scale. `describe(position)` says where a refused one is.

    With `graded`, the source itself says that a score between 0 and 1 is partial credit.
    """

    def refuse(wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise InputError(describe(int(wrong.argmax())) + reason)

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


def to_responses(tables: Sequence[LongTable], choices: Choices, where: str) -> Responses:
    """One matrix, in which each answer counts once, or with --epoch all each repeat as a trial."""
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    rows = rows.astype({"model": "category", "item": "category"})
    if "task" in rows:
        _name_items_by_task(rows, choices, where)
    if ask_different_questions(rows):
        raise InputError(
            f"{where} has different questions or keys under the same ids. If its files are parts of one "
            "model's run, give --model-column folder. Otherwise name the items with --item-column."
        )
    models, items = rows["model"].cat.categories, rows["item"].cat.categories
    check_size(len(models), len(items), where)
    rows.index = rows["model"].cat.codes.astype(np.int32) * len(items) + rows["item"].cat.codes

    def matrix(by_cell: pd.Series, fill: Any) -> np.ndarray:
        cells = np.full((len(models), len(items)), fill, by_cell.to_numpy().dtype)
        cells.ravel()[by_cell.index.to_numpy()] = by_cell.to_numpy()
        return cells

    rows["trials"] = rows["trials"].fillna(1) if "trials" in rows else np.int8(1)
    scored = rows.dropna(subset="score")
    values = matrix(scored["score"], np.nan)
    answered = (~np.isnan(values)).sum(axis=1)
    if not answered.any():
        raise InputError(f"{where} holds no scores.")
    if answered.sum() < len(scored):
        are_trials = choices.all_trials or all(table.totals is not None for table in tables)
        scored = _mean_of_trials(scored) if are_trials else _counted_once(rows, tables, choices)
        values = matrix(scored["score"], np.nan)

    known = _item_facts(rows)
    known["trials"] = matrix(scored["trials"], 1) if (scored["trials"] > 1).any() else 1
    if "failed" in rows:
        known["failed"] = matrix(rows["failed"].astype(float).groupby(level=0).sum(), 0)
    if "answer" in rows and rows["answer"].notna().any():
        # Among several trials, the commonest answer, and then the first in order.
        counts = rows.groupby([rows.index, "answer"]).size().sort_values(ascending=False, kind="stable")
        known["answers"] = matrix(counts.reset_index("answer")["answer"].groupby(level=0).first(), None)
    # The logs, if there are any, are the first table.
    known.update(totals=tables[0].totals, higher_is_better=tables[0].higher_is_better)
    responses = Responses(values, models, items, protocol=choices.protocol, **known)
    if len(empty := models[answered == 0]):
        choices.note(f"Left out, with no scores: {name_some(empty)}.")
        choices.incomplete = dict.fromkeys(empty, "it has no scores") | choices.incomplete
        responses = responses.select(models=models[answered > 0])
    _note_coverage(responses, choices)
    responses.notes, responses.incomplete = tuple(choices.notes), choices.incomplete
    return responses


def _name_items_by_task(rows: pd.DataFrame, choices: Choices, where: str) -> None:
    """Make the tasks the domains. Items keep their ids where those tell them apart, or become `task/id`."""
    groups = rows.groupby(["task", "item"], observed=True, dropna=False)
    pairs = groups.size().index.to_frame(index=False).astype(object).fillna("")
    task, item = pairs["task"], pairs["item"]
    refuse_near_twins(task[task != ""], "task", where)
    pair_of_row = groups.ngroup().to_numpy()
    domains = pd.Series(pd.Categorical(task.where(task != ""))[pair_of_row])
    rows["domain"] = rows["domain"].astype(object).fillna(domains) if "domain" in rows else domains
    if item[task != ""].is_unique:
        return
    if unplaced := sorted(set(item[task == ""]) & set(item[task != ""])):
        raise InputError(f"{where} has item {name_some(unplaced)} with and without a task. Fill it in.")
    choices.note(SEVERAL_TASKS)
    rows["item"] = pd.Categorical(item.where(task == "", task + "/" + item))[pair_of_row]


def ask_different_questions(rows: pd.DataFrame) -> bool:
    """Whether most ids stand for more than one question."""
    return "asked" in rows and (rows.groupby("item", observed=True)["asked"].nunique() > 1).mean() > 0.5


def _item_facts(rows: pd.DataFrame) -> dict[str, Any]:
    """What the rows first say of each item, as arguments of `Responses`."""
    facts = {}
    for argument, names in _ITEM_FACTS.items():
        if given := [name for name in as_list(names) if name in rows and rows[name].notna().any()]:
            first = rows.groupby("item", observed=True)[given].first()
            facts[argument] = first.reindex(columns=as_list(names)).astype(object)[names]
    return facts


def _mean_of_trials(rows: pd.DataFrame) -> pd.DataFrame:
    ordered = rows.sort_values(["score", "trials"])  # So that the order of the rows changes no bit of a sum.
    trials = ordered["trials"].astype(float)
    cells = ordered.assign(trials=trials, points=ordered["score"] * trials).groupby(level=0)
    trials, scores = cells["trials"].sum(), cells["score"]
    # Rounding must not move the mean of equal scores away from that score.
    mean = (cells["points"].sum() / trials).clip(scores.min(), scores.max())
    return pd.DataFrame({"score": mean, "trials": trials})


def _counted_once(rows: pd.DataFrame, tables: Sequence[LongTable], choices: Choices) -> pd.DataFrame:
    """The scored rows without their exact repeats. Two different scores for one answer are refused."""
    scored = rows.reset_index(names="cell").dropna(subset="score")
    distinct = scored.drop_duplicates(["cell", "score", "trials"])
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
    repeats = counted(len(scored) - len(distinct), "answer")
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
