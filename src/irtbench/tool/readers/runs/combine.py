"""Joins the runs of all logs into one long table, with their items' weights and the logs' own totals."""

from collections import defaultdict

import numpy as np
import pandas as pd

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import TOTAL_COLUMNS, as_list, grouped
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.long_table import SEVERAL_TASKS, LongTable, agrees
from irtbench.tool.readers.runs.choosing import choose_runs, planned_items
from irtbench.tool.readers.runs.run import Question, Run, Total
from irtbench.tool.readers.runs.scoring import Reading, as_number, item_weights, mean, score_runs

Questions = dict[str, Question]


def combine_runs(runs: list[Run], choices: Choices, where: str) -> LongTable:
    readings = score_runs(choose_runs(runs, choices, where), choices, where)
    _record_protocol(readings, choices)
    tasks = grouped(readings, lambda reading: reading.run.task)
    if several := sum(map(bool, tasks)) > 1:
        choices.note(SEVERAL_TASKS)
    records, facts = [], []
    for task, own in tasks.items():
        prefix = f"{task}/" if several and task else ""
        facts.append(_item_facts(own, _pair_questions(own, prefix, choices), prefix))
        for rank, reading in enumerate(own):
            for trial in reading.trials:
                answer = trial.answers.get(reading.metric)
                records.append(
                    (reading.run.model, prefix + trial.item, trial.score, trial.failed, answer, rank)
                )
    rows = pd.DataFrame(records, columns=["model", "item", "score", "failed", "answer", "rank"])
    if choices.run == "merge":  # Each item is from the best run that scored it.
        rank = rows["rank"] + rows.groupby(["model", "item", "rank"])["failed"].transform("all") * len(rows)
        rows = rows[rank == rank.groupby([rows["model"], rows["item"]]).transform("min")]

    items = pd.concat(facts).groupby(level=0).first()
    # A right answer gives away a key that the log does not show.
    right = rows[rows["score"] == 1].groupby("item")["answer"].first().reindex(items.index)
    items["key"] = items["key"].where(items["key"].notna() | items["options"].isna(), right)
    if items["cluster"].notna().any():
        items["cluster"] = items["cluster"].fillna(items.index.to_series())
        choices.note(f"The log's standard error takes the items in {items['cluster'].nunique():,} clusters.")
    weights = items.pop("share") * items["task"].map(_task_weights(readings, items["task"].value_counts()))
    if not np.allclose(weights, weights.mean()):
        items["weight"] = weights
        choices.note("Items are weighted as in the log's own score, in which they do not count equally.")

    totals = _totals(readings, len(tasks), choices)
    lower = [task for task, own in tasks.items() if not all(one.total.higher_is_better for one in own)]
    if 0 < len(lower) < len(tasks):
        raise InputError(f"{where}: a lower score is better on {name_some(lower)} only. Choose with --task.")
    if lower:
        choices.note("The log says that a lower score is better.")
    rows = rows.join(items.drop(columns="task").dropna(axis="columns", how="all"), on="item")
    return LongTable(rows, where, totals=totals, higher_is_better=not lower)


def _record_protocol(readings: list[Reading], choices: Choices) -> None:
    """How the answers were obtained. Where runs differ, the protocol lists all that occurs."""
    runs = [reading.run for reading in readings]
    found = {key: {getattr(run, key) for run in runs} for key in ("source", "task", "shots", "chat_template")}
    found |= {key: {getattr(reading, key) for reading in readings} for key in ("metric", "filter")}
    for key, values in found.items():
        if known := sorted(values - {None, ""}):
            choices.protocol[key] = known if len(known) > 1 else known[0]
    if found["chat_template"] >= {True, False}:
        choices.note("Some runs used a chat template and others did not, which can change scores a lot.")
    if stops := sorted([*map(str, as_list(run.stop_tokens))] for run in runs if run.stop_tokens is not None):
        choices.protocol["stop_tokens"] = list(dict.fromkeys(token for tokens in stops for token in tokens))
    if sampled := sorted({run.model for run in runs if run.sampled}):
        choices.protocol["sampled"] = sampled
        choices.note(f"A short test drew the items of {name_some(sampled)}: their mean is not its estimate.")
    # Each model's accuracy under lm-eval's filters that were not read.
    others = defaultdict(list)
    for reading in readings:
        run, metric = reading.run, reading.metric
        for trial in run.trials:
            if run.source == "lm-eval" and trial.filter != reading.filter and metric in trial.scores:
                others[trial.filter, run.model].append(as_number(trial.scores[metric], metric))
    for (filter, model), scores in sorted(others.items()):
        choices.protocol.setdefault("other_filters", {}).setdefault(filter, {})[model] = mean(scores)


# Which question an id stands for, where logs of a task number their questions differently


def _pair_questions(readings: list[Reading], prefix: str, choices: Choices) -> Questions:
    """Renumber the readings of a task after the first that was not shuffled, and return each item's question.

    An item whose question is another in some log, and has no twin there, is listed in the protocol.
    """
    known: Questions = {}
    for reading in sorted(readings, key=lambda one: (one.run.shuffled, -len(one.items), one.run.stamp)):
        run = reading.run
        questions = {item: run.questions[item] for item in sorted(reading.items & run.questions.keys())}
        changed = [item for item in questions if item in known and not _same(known[item], questions[item])]
        ids = _twins(questions, known) if changed or run.shuffled else {}
        if ids or changed and run.shuffled:
            choices.note(f"Items of {run.path} were paired with other logs' by their questions.")
            # A question that only this log has must not take the id of another.
            for item in set(changed) - ids.keys():
                ids[item] = f"{item}#{str(questions[item].whole or questions[item].fingerprint)[:6]}"
            reading.trials = [
                trial._replace(item=ids.get(trial.item, trial.item)) for trial in reading.trials
            ]
            questions = {ids.get(item, item): question for item, question in questions.items()}
            for name in ("weights", "subtasks", "clusters"):
                by_item = getattr(reading.total, name)
                setattr(reading.total, name, {ids.get(item, item): by_item[item] for item in by_item})
        elif changed:
            listed = choices.protocol.setdefault("changed_questions", {}).setdefault(run.model, [])
            listed += [prefix + item for item in changed]
            choices.caution(
                f"{run.path} has {counted(len(changed), 'question')} unlike those of the same id in "
                f"other logs, so their scores are not comparable: {name_some(changed)}."
            )
        known = questions | known
    return known


def _same(one: Question, other: Question) -> bool:
    """Whether nothing shows them to differ."""
    return all(a is None or b is None or a == b for a, b in zip(one[:2], other[:2], strict=True))


def _twins(questions: Questions, known: Questions) -> dict[str, str]:
    """The id that each question is known by, where that is not its own."""
    settled = {item for item in questions.keys() & known.keys() if _same(known[item], questions[item])}
    ids: dict[str, str] = {}
    for part in ("whole", "fingerprint"):  # Questions may share their start, so the whole text goes first.
        free = defaultdict(list)
        for item in sorted(known.keys() - settled - set(ids.values()), reverse=True):
            free[getattr(known[item], part)].append(item)
        for item in sorted(questions.keys() - settled - ids.keys()):
            twins = free[mark] if (mark := getattr(questions[item], part)) else []
            if twins and _same(known[twins[-1]], questions[item]):
                ids[item] = twins.pop()
    return ids


# Weights and totals


def _item_facts(readings: list[Reading], questions: Questions, prefix: str) -> pd.DataFrame:
    """By item: its question, its domain and cluster, and its share of the task's score."""
    weights, subtasks, clusters = (
        {item: value for reading in readings for item, value in getattr(reading.total, name).items()}
        for name in ("weights", "subtasks", "clusters")
    )
    task, ids = readings[0].run.task, sorted({item for reading in readings for item in reading.items})
    shares = item_weights(ids, Total(weights=weights, subtasks=subtasks))
    known = [questions.get(item, Question()) for item in ids]
    return pd.DataFrame(known, [prefix + item for item in ids], Question._fields, dtype=object).assign(
        task=task,
        share=shares / shares.sum(),
        domain=[prefix + subtasks[item] if item in subtasks else task or None for item in ids],
        cluster=[prefix + clusters[item] if item in clusters else None for item in ids],
    )


def _task_weights(readings: list[Reading], sizes: pd.Series) -> pd.Series:
    """A task weighs as much as its items, but a suite deals out its tasks' weight by its own shares."""
    weights = sizes.astype(float)
    # A log whose tasks all scored alike does not show its shares, so any model's may.
    suites = [reading.total.suite for reading in readings if reading.total.suite]
    suites.sort(key=lambda suite: len(suite.shares))
    for suite in {suite.name: suite for suite in suites if not suite.pooled}.values():
        shares = pd.Series(suite.shares).reindex(sizes.index).dropna()
        weights[shares.index] = sizes[shares.index].sum() * shares / shares.sum()
    return weights


def _totals(readings: list[Reading], n_tasks: int, choices: Choices) -> pd.DataFrame:
    """By model, the log's own figures where one covers just what was read. A suite's is checked here."""
    table = {}
    for model, own in grouped(readings, lambda reading: reading.run.model).items():
        tasks = grouped((reading.run for reading in own), lambda run: run.task)
        totals = [reading.total for reading in own]
        first, suite = totals[0], totals[0].suite
        score, stderr = (first.score, first.stderr) if len(totals) == n_tasks == 1 else (None, None)
        covered = suite and suite.shares.keys() == tasks.keys() and len(totals) == len(tasks)
        if suite and covered and all(total.suite == suite and total.score is not None for total in totals):
            shares = [suite.shares[name] for name in tasks]
            ours = np.average([total.score or 0 for total in totals], weights=shares)
            if not agrees(ours, suite.score) and not agrees(ours, suite.score / 100):
                raise InputError(
                    f"The log of {model!r} gives {suite.name!r} as {suite.score:.6g}, and its tasks give "
                    f"{ours:.6g}, so their weights are unknown. Read one task at a time, with --task."
                )
            if len(tasks) == n_tasks > 1 and agrees(ours, suite.score):
                score, stderr = suite.score, suite.stderr
        table[model] = score, stderr, sum(planned_items(runs, choices) for runs in tasks.values())
    return pd.DataFrame.from_dict(table, orient="index", columns=TOTAL_COLUMNS, dtype=float)
