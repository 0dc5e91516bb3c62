"""From the runs found in logs to one long table: which are read, by which metric, and with what weights."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import QUESTION_COLUMNS, TOTAL_COLUMNS, as_list
from irtbench.tool.readers.cells import refuse_near_twins
from irtbench.tool.readers.choices import RUN_RULES, Choices
from irtbench.tool.readers.long_table import Scores, agrees
from irtbench.tool.readers.runs.run import Question, Run, Total
from irtbench.tool.readers.runs.scoring import Reading, as_number, item_weights, mean, read_scores
from irtbench.tool.readers.runs.systems import name_systems

Questions = dict[str, Question]


@dataclass
class Task:
    """Every model's readings of one task, the best of each model first. All are by one metric and filter."""

    name: str
    metric: str
    filter: str
    readings: list[Reading]


def combine_runs(runs: list[Run], choices: Choices, where: str) -> Scores:
    names = choices.pick_tasks({run.task: run.groups for run in runs}, where)
    refuse_near_twins(names, "task", where)
    runs = name_systems(_without_old_failures([run for run in runs if run.task in names]), choices)
    if len(sources := sorted({run.source for run in runs} - {""})) > 1:
        raise InputError(f"{where} mixes logs of {' and '.join(sources)}. Give one kind, or choose a --task.")
    reruns = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.task, run.model)):
        reruns[run.task, run.model].append(run)
    used: dict[str, list[Run]] = defaultdict(list)
    for (name, model), own in reruns.items():
        chosen = _chosen_runs(own, choices)
        used[name] += [run for run in chosen if run.has_scores]
        if why := _why_incomplete(own, chosen, choices):
            choices.incomplete[model] = why
    tasks = [_read_task(name, own, choices) for name, own in used.items() if own]
    if not tasks and choices.run not in (None, *RUN_RULES):
        stamps = name_some(sorted({run.stamp for run in runs}), 10)
        raise InputError(f"{where} has no run {choices.run!r} with scores. Choose --run from {stamps}.")
    if not tasks:
        raise InputError(f"{where} holds no scores: {next(iter(choices.incomplete.values()))}.")
    read = [run for own in used.values() for run in own]
    _check_options(tasks, read, choices, where)
    for model, why in choices.incomplete.items():
        choices.caution(f"{model!r} is incomplete: {why}.")
    if stamps := name_some(sorted({f"{run.stamp} for {run.model}" for run in read if run.stamp})):
        choices.note(f"Run ({choices.run or 'latest'}): {stamps}.")
    if len(runs) > len(read):
        choices.note(f"Other logs, not read: {len(runs) - len(read):,} (see --run).")
    _record_protocol(tasks, read, choices)
    rows, about = _long_table(tasks, choices)
    about.update(totals=_totals(tasks, choices), higher_is_better=_direction(tasks, choices, where))
    return Scores(rows, lambda _: where, about=about, are_trials=True)


# Which runs


def _without_old_failures(runs: list[Run]) -> list[Run]:
    """Without the runs that scored nothing and were done again later, perhaps with mended settings."""

    def redoes(later: Run, run: Run) -> bool:
        alike = (later.model, later.task) == (run.model, run.task) and later.stamp > run.stamp
        return alike and not later.sampled and bool(not run.items or run.items & later.items)

    scored = [run for run in runs if run.has_scores]
    return [run for run in runs if run.has_scores or not any(redoes(later, run) for later in scored)]


def _chosen_runs(reruns: list[Run], choices: Choices) -> list[Run]:
    """The runs of one system that are read, the best first. Logs that share no item are parts of one run."""
    wish = choices.run or "latest"
    if wish not in RUN_RULES:
        reruns = [run for run in reruns if run.is_named(wish)]
    elif choices.run in (None, "all"):
        reruns = [run for run in reruns if run.shots in as_list(choices.prefer.get("shots"))] or reruns
    by_time = sorted(reruns, key=lambda run: (run.stamp, str(run.path)), reverse=wish != "earliest")
    chosen: list[Run] = []
    taken: set[str] = set()
    for run in sorted(by_time, key=lambda run: (not run.has_scores, run.sampled, bool(run.unfinished))):
        is_a_part = run.items and taken.isdisjoint(run.items) and not run.sampled
        if not chosen or is_a_part or wish in ("merge", "all"):
            chosen.append(run)
            taken |= run.items
    return chosen


def _why_incomplete(reruns: list[Run], chosen: list[Run], choices: Choices) -> str:
    """Why what is read is not the whole of the run that the user means, or ""."""
    if not chosen:
        return f"it has no run {choices.run!r} of {reruns[0].task}"
    newest = max(reruns, key=lambda run: (not run.sampled, run.stamp, run in chosen))
    # Runs that are merged fill each other's gaps.
    for run in chosen[:1] if choices.run == "merge" else chosen:
        if run.fault:
            return f"its run {run.path} {run.fault}"
    if choices.run in (None, "latest") and newest.fault:
        return f"its newest run, {newest.path}, {newest.fault}, so an older one was read"
    found = len({trial.item for run in chosen for trial in run.trials})
    if found < (planned := _planned(chosen, choices)):
        return f"its log of {newest.task} has {found:,} of {planned:,.0f} items"
    if found < (size := chosen[0].size or 0) and not chosen[0].sampled:
        choices.note(f"Coverage of {newest.task}: a log has {found:,} of {size:,} items.")
    return ""


def _planned(runs: list[Run], choices: Choices) -> float:
    """How many items of a task a model's runs were meant to have, or NaN."""
    counts = [run.planned or math.nan for run in runs]
    planned = np.max(counts) if choices.run in ("merge", "all") else np.sum(counts)
    return float(np.minimum(planned, runs[0].size or math.inf))


# Which metric


def _read_task(name: str, runs: list[Run], choices: Choices) -> Task:
    views = _views(runs[0])
    metric = choices.pick("metric", [metric for metric, _ in views], runs[0].usual_metrics)
    filter = choices.pick("filter", [filter for one, filter in views if one == metric], runs[0].usual_filters)
    for run in runs:
        if (metric, filter) not in (own := _views(run)):
            raise InputError(
                f"{run.path} has no scores for '{metric},{filter}', as other logs of {name} have. "
                f"It has {name_some(map(','.join, own), 6)}. Choose what all have with --metric or --filter."
            )
    readings = [read_scores(run, metric, filter, choices) for run in runs]
    reducers = {reading.total.reducer or "mean" for reading in readings}
    if len(reducers) > 1 and choices.all_epochs and choices.epoch != "mean":
        choices.caution(f"Logs of {name} reduce epochs by different rules: {name_some(sorted(reducers))}.")
    if len(shots := sorted({run.shots for run in runs if run.shots is not None})) > 1:
        choices.caution(f"Models ran {name} with {' and '.join(map(str, shots))} shots, which moves scores.")
    return Task(name, metric, filter, readings)


def _views(run: Run) -> list[tuple[str, str]]:
    """The pairs of metric and filter that a run has, those that are plain numbers first."""
    values = {(metric, trial.filter): value for trial in run.trials for metric, value in trial.scores.items()}
    return sorted(values, key=lambda view: math.isinf(as_number(values[view], view[0])))


def _check_options(tasks: list[Task], runs: list[Run], choices: Choices, where: str) -> None:
    """Refuse an option that no task could honour, and say what was read and what else there is."""
    metrics, filters = map(set, zip(*(view for run in runs for view in _views(run)), strict=True))
    epochs = {trial.epoch for run in runs for trial in run.trials}
    options: dict[str, tuple[set[Any], set[Any]]] = {
        "metric": (metrics, {task.metric for task in tasks}),
        "filter": (filters, {task.filter for task in tasks}),
        "epoch": (epochs, epochs if choices.all_epochs else epochs & {choices.epoch or 1}),
    }
    words = []
    for option, (offered, used) in options.items():
        if (asked := choices.asked(option)) is not None and asked not in used:
            choice = f"Choose --{option} from {name_some(sorted(offered), 30)}."
            raise InputError(f"{where} has no scores with {option} {asked!r}. {choice}")
        if others := name_some(sorted(offered - used), 3):
            words.append(f"{option} {name_some(sorted(used))} (--{option} also offers {others})")
        elif used != {"none"} and option != "epoch":
            words.append(f"{option} {name_some(sorted(used))}")
    if names := name_some((task.name for task in tasks if task.name), 3):
        choices.note(f"{runs[0].source or 'Saved test of'} task {names}: {', '.join(words)}.")
    choices.note_unused("A log", "model_column", "item_column")


def _record_protocol(tasks: list[Task], runs: list[Run], choices: Choices) -> None:
    """How the answers were obtained. Where runs differ, the protocol lists all that occurs."""
    found = {key: {getattr(run, key) for run in runs} for key in ("source", "task", "shots", "chat_template")}
    found |= {key: {getattr(task, key) for task in tasks} for key in ("metric", "filter")}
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
    for task in tasks:
        for run in (reading.run for reading in task.readings if reading.run.source == "lm-eval"):
            for one in run.trials:
                if one.filter != task.filter and task.metric in one.scores:
                    others[one.filter, run.model].append(as_number(one.scores[task.metric], task.metric))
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
            for one in reading.tries:
                one.item = ids.get(one.item, one.item)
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


# The long table, and what the logs say beside it


def _long_table(tasks: list[Task], choices: Choices) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row for each trial, and what is known of each item as arguments of `Responses`."""
    if several := sum(bool(task.name) for task in tasks) > 1:
        choices.note("There are several tasks, so items are named task/id and tasks are the domains.")
    records, facts = [], []
    for task in tasks:
        prefix = f"{task.name}/" if several and task.name else ""
        facts.append(_item_facts(task, prefix, _pair_questions(task.readings, prefix, choices)))
        for rank, reading in enumerate(task.readings):
            for one in reading.tries:
                answer = one.trial.answers.get(task.metric)
                records.append((reading.run.model, prefix + one.item, one.score, one.failed, answer, rank))
    rows = pd.DataFrame(records, columns=["model", "item", "score", "failed", "answer", "rank"])
    if choices.run == "merge":  # Each item is from the best run that scored it.
        rank = rows["rank"] + rows.groupby(["model", "item", "rank"])["failed"].transform("all") * len(rows)
        rows = rows[rank == rank.groupby([rows["model"], rows["item"]]).transform("min")]
    items = pd.concat(facts).groupby(level=0).first()
    # A right answer gives away a key that the log does not show.
    right = rows[rows["score"] == 1].groupby("item")["answer"].first().reindex(items.index)
    items["key"] = items["key"].where(items["key"].notna() | items["options"].isna(), right)
    about = {name: items[name[:-1]] for name in ("domains", "fingerprints", "clusters")}
    about["questions"] = items[QUESTION_COLUMNS]
    about = {name: known for name, known in about.items() if known.notna().any(axis=None)}
    if "clusters" in about:
        about["clusters"] = items["cluster"].fillna(items.index.to_series())
        choices.note(f"The log's standard error takes the items in {about['clusters'].nunique():,} clusters.")
    weights = items["weight"] * items["task"].map(_task_weights(tasks, items["task"].value_counts()))
    if not np.allclose(weights, weights.mean()):
        about["weights"] = weights
        choices.note("Items are weighted as in the log's own score, in which they do not count equally.")
    return rows, about


def _item_facts(task: Task, prefix: str, questions: Questions) -> pd.DataFrame:
    """By item: its question, its domain and cluster, and its share of the task's score."""
    weights, subtasks, clusters = (
        {item: value for reading in task.readings for item, value in getattr(reading.total, name).items()}
        for name in ("weights", "subtasks", "clusters")
    )
    ids = sorted({one.item for reading in task.readings for one in reading.tries})
    shares = item_weights(ids, Total(weights=weights, subtasks=subtasks))
    known = [questions.get(item, Question()) for item in ids]
    return pd.DataFrame(known, [prefix + item for item in ids], Question._fields, dtype=object).assign(
        task=task.name,
        weight=shares / shares.sum(),
        domain=[prefix + subtasks[item] if item in subtasks else task.name or None for item in ids],
        cluster=[prefix + clusters[item] if item in clusters else None for item in ids],
    )


def _task_weights(tasks: list[Task], sizes: pd.Series) -> pd.Series:
    """A task weighs as much as its items, but a suite deals out its tasks' weight by its own shares."""
    weights = sizes.astype(float)
    # A log whose tasks all scored alike does not show its shares, so any model's may.
    suites = [reading.total.suite for task in tasks for reading in task.readings if reading.total.suite]
    suites.sort(key=lambda suite: len(suite.shares))
    for suite in {suite.name: suite for suite in suites if not suite.pooled}.values():
        shares = pd.Series(suite.shares).reindex(sizes.index).dropna()
        weights[shares.index] = sizes[shares.index].sum() * shares / shares.sum()
    return weights


def _direction(tasks: list[Task], choices: Choices, where: str) -> bool:
    lower = [task.name for task in tasks if not all(one.total.higher_is_better for one in task.readings)]
    if 0 < len(lower) < len(tasks):
        raise InputError(f"{where}: a lower score is better on {name_some(lower)} only. Choose with --task.")
    if lower:
        choices.note("The log says that a lower score is better.")
    return not lower


def _totals(tasks: list[Task], choices: Choices) -> pd.DataFrame:
    """By model, the log's own figures where one covers just what was read. A suite's is checked here."""
    by_model: dict[str, dict[str, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for reading in (reading for task in tasks for reading in task.readings):
        by_model[reading.run.model][reading.run.task].append(reading)
    table = {}
    for model, own in by_model.items():
        totals = [reading.total for readings in own.values() for reading in readings]
        first, suite = totals[0], totals[0].suite
        score, stderr = (first.score, first.stderr) if len(totals) == len(tasks) == 1 else (None, None)
        covered = suite and suite.shares.keys() == own.keys() and len(totals) == len(own)
        if suite and covered and all(total.suite == suite and total.score is not None for total in totals):
            shares = [suite.shares[name] for name in own]
            ours = np.average([total.score or 0 for total in totals], weights=shares)
            if not agrees(ours, suite.score) and not agrees(ours, suite.score / 100):
                raise InputError(
                    f"The log of {model!r} gives {suite.name!r} as {suite.score:.6g}, and its tasks give "
                    f"{ours:.6g}, so their weights are unknown. Read one task at a time, with --task."
                )
            if len(own) == len(tasks) > 1 and agrees(ours, suite.score):
                score, stderr = suite.score, suite.stderr
        planned = sum(_planned([one.run for one in some], choices) for some in own.values())
        table[model] = score, stderr, planned
    return pd.DataFrame.from_dict(table, orient="index", columns=TOTAL_COLUMNS, dtype=float)
