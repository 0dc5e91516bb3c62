"""Pairs items by their questions where runs number them differently, and joins runs that were read apart."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from irtbench.errors import InputError, name_some, warn
from irtbench.responses import Responses
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import LongTable, ask_different_questions, to_responses
from irtbench.tool.readers.run import Question

Questions = dict[str, Question]


def changed_items(questions: Questions, known: Questions) -> list[str]:
    """The ids that are known to stand for another question."""
    return [item for item, question in questions.items() if item in known and question.differs(known[item])]


def paired_ids(questions: Questions, known: Questions) -> dict[str, str]:
    """The known id of each question that has one. Repeats of a question pair in their order."""
    ids: dict[str, str] = {}
    for part in ("whole", "fingerprint"):  # Questions may share their start, so the whole text goes first.
        taken = set(ids.values())
        free = defaultdict(list)
        for item in known:
            if item not in taken:
                free[getattr(known[item], part)].append(item)
        for item, question in questions.items():
            twins = free.get(mark) if (mark := getattr(question, part)) and item not in ids else None
            if twins and not question.differs(known[twins[0]]):
                ids[item] = twins.pop(0)
    return ids


def side_by_side(runs: Mapping[str, Responses]) -> Responses:
    """Runs that were read apart, one model each, as rows under their names here. Items pair by question."""
    for name, run in runs.items():
        if len(models := run.models.union(list(run.incomplete))) != 1:
            raise InputError(
                f"{name} holds several models, so it cannot stand for one: {name_some(models)}. "
                "Name the baseline by its model."
            )
    for setting in ("task", "metric", "filter"):
        values = {str(run.protocol[setting]) for run in runs.values() if setting in run.protocol}
        if len(values) > 1:
            warn(f"The runs differ in their {setting}: {name_some(sorted(values))}.")
    if len({run.higher_is_better for run in runs.values() if run.totals is not None}) > 1:
        raise InputError("The logs disagree on whether a higher score is better. Name one metric: --metric.")

    known: Questions = {}
    tables = []
    for name, run in runs.items():
        marks = {} if run.fingerprints is None else run.fingerprints.dropna()
        questions = {item: Question(mark) for item, mark in marks.items()}
        changed = changed_items(questions, known)
        ids = paired_ids(questions, known) if changed else {}
        items = pd.Index([ids.get(item, item) for item in run.items])
        if clashing := [item for item in changed if item not in ids] or list(items[items.duplicated()]):
            raise InputError(
                "The runs asked different questions under the same ids, so they cannot be paired: "
                f"{name_some(clashing)}. Run both on the same data set."
            )
        known |= {ids.get(item, item): question for item, question in questions.items()}
        tables.append(LongTable(_rows(run).assign(model=name, item=items), name))
    rows = pd.concat(table.rows for table in tables)
    if ask_different_questions(rows[rows.duplicated("item", keep=False).to_numpy()]):
        raise InputError("The tables have different questions under the same ids. Run both on one data set.")
    if "weight" in rows and (unweighted := rows.groupby("item")["weight"].count() == 0).any():
        raise InputError(
            f"Only some runs weight their subtasks, and they lack {name_some(unweighted.index[unweighted])}. "
            "Run them all on the same suite, or choose one subtask with --task."
        )
    # What is known of an item is taken from the longest run. A table's direction is always "higher".
    tables.sort(key=lambda table: -len(table.rows))
    tables[0].higher_is_better = all(run.higher_is_better for run in runs.values())
    choices = Choices(
        protocol={"sampled": [name for name, run in runs.items() if run.protocol.get("sampled")]},
        incomplete={name: why for name, run in runs.items() for why in run.incomplete.values()},
    )
    return to_responses(tables, choices, name_some(runs))


def _rows(run: Responses) -> pd.DataFrame:
    """One model's responses as columns of the long table."""
    by_cell = {"score": run.values, "trials": run.trials, "failed": run.failed}
    asked = None if run.questions is None else run.questions["text"]
    by_item = {"domain": run.domains, "cluster": run.clusters, "weight": run.weights, "asked": asked}
    columns = {name: cells[0] for name, cells in by_cell.items() if cells is not None}
    return pd.DataFrame(columns | {name: one.to_numpy() for name, one in by_item.items() if one is not None})
