"""From the runs in logs of any format to the long table, in three steps.

1. Which runs are read. Two runs of one model are of one system only if nothing that can change answers
   differs. A system's runs that share no item are parts of one run. Among the others, --run chooses.
2. The scores of each run under one metric, checked against the log's own total.
3. One table, with the items paired by their questions and weighted as in the logs.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from irtbench.errors import InputError, counted, name_some
from irtbench.responses import TOTAL_COLUMNS, as_list, grouped
from irtbench.tool.readers.cells import number, refuse_near_twins, shown
from irtbench.tool.readers.choices import RUN_RULES, Choices
from irtbench.tool.readers.files import telling_parts
from irtbench.tool.readers.long_table import SEVERAL_TASKS, LongTable, agrees, as_shares
from irtbench.tool.readers.pairing import Questions, changed_items, paired_ids
from irtbench.tool.readers.run import Question, Run, Settings, Total, Trial, digest

# Settings of the model itself. Unlike the length of an answer, they have no reason to vary by task.
_OF_THE_MODEL = re.compile(r"load_in_|quant|lora|peft|adapter|reasoning_effort|model_sha")
_LONGEST_NAME = 100
# For these, lm-eval logs the key and the prediction, which can look like a list of two checks.
_PAIRS = ("f1", "mcc", "brier_score")


def combine_runs(runs: list[Run], choices: Choices, where: str) -> LongTable:
    readings = _score_runs(_choose_runs(runs, choices, where), choices, where)
    _record_protocol(readings, choices)
    return _long_table(readings, choices, where)


# 1. Which runs are read


def _choose_runs(runs: list[Run], choices: Choices, where: str) -> list[Run]:
    """The runs to read, named by their systems. They are sorted by task and model, and then best first."""
    tasks = choices.pick_tasks({run.task: run.groups for run in runs}, where)
    refuse_near_twins(tasks, "task", where)
    runs = _without_old_failures([run for run in runs if run.task in tasks])
    _name_systems(runs, choices)
    if len(sources := sorted({run.source for run in runs} - {""})) > 1:
        raise InputError(f"{where} mixes logs of {' and '.join(sources)}. Give one kind, or choose a --task.")
    read = []
    for (_, model), reruns in sorted(grouped(runs, lambda run: (run.task, run.model)).items()):
        chosen = _among_reruns(reruns, choices)
        read += [run for run in chosen if run.has_scores]
        if why := _why_incomplete(reruns, chosen, choices):
            choices.incomplete[model] = why
    if not read and choices.run not in (None, *RUN_RULES):
        stamps = name_some(sorted({run.stamp for run in runs}), 10)
        raise InputError(f"{where} has no run {choices.run!r} with scores. Choose --run from {stamps}.")
    if not read:
        raise InputError(f"{where} holds no scores: {next(iter(choices.incomplete.values()))}.")
    for model, why in choices.incomplete.items():
        choices.caution(f"{model!r} is incomplete: {why}.")
    if stamps := name_some(sorted({f"{run.stamp} for {run.model}" for run in read if run.stamp})):
        choices.note(f"Run ({choices.run or 'latest'}): {stamps}.")
    if len(runs) > len(read):
        choices.note(f"Other logs, not read: {len(runs) - len(read):,} (see --run).")
    return read


def _without_old_failures(runs: list[Run]) -> list[Run]:
    """Without the runs that scored nothing and were done again later, perhaps with mended settings."""

    def redoes(later: Run, run: Run) -> bool:
        alike = (later.model, later.task) == (run.model, run.task) and later.stamp > run.stamp
        return alike and not later.sampled and bool(not run.items or run.items & later.items)

    scored = [run for run in runs if run.has_scores]
    return [run for run in runs if run.has_scores or not any(redoes(later, run) for later in scored)]


def _is_wanted(run: Run, choices: Choices) -> bool:
    """False if --run gives a part of some other run's time stamp or file name."""
    wish = choices.run or "latest"
    return wish in RUN_RULES or wish in run.stamp or wish in run.path.name


def _name_systems(runs: list[Run], choices: Choices) -> None:
    """Rename the runs of one model that differ: by folder, checkpoint, settings and shots, in that order."""
    for alike in grouped([run for run in runs if run.named_by_path], lambda run: run.model).values():
        # Logs that are named alike by their paths, as by a folder `out`, take the folders that differ.
        if len({(run.task, run.path.parent) for run in alike}) > len({run.task for run in alike}):
            for run, name in zip(alike, telling_parts([run.path.parent for run in alike]), strict=True):
                run.model = name if run.model in run.path.parts else f"{name}/{run.model}"
    _separate({run: run.variant for run in runs if run.variant}, choices, values_only=True)
    settings = {run: run.settings for run in runs if run.settings is not None and _is_wanted(run, choices)}
    _separate(settings, choices)
    for model, own in grouped(settings, lambda run: run.model).items():
        varying = _varying([settings[run] for run in own])
        if mixed := name_some(sorted(filter(_OF_THE_MODEL.search, varying))):
            choices.caution(f"{model!r} ran different tasks with different {mixed}. Read each with --task.")
    if choices.run in (None, "all"):
        # Where a bank's number of shots is among a model's runs, only that run is read.
        settled = {(run.model, run.task) for run in runs if run.shots in as_list(choices.prefer.get("shots"))}
        unsettled = [run for run in runs if run.shots is not None and (run.model, run.task) not in settled]
        _separate({run: {"shots": str(run.shots)} for run in unsettled}, choices)


def _varying(settings: list[Settings]) -> set[str]:
    keys = {key for one in settings for key in one}
    return {key for key in keys if len({one.get(key, "") for one in settings} - {None}) > 1}


def _separate(settings: Mapping[Run, Settings], choices: Choices, *, values_only: bool = False) -> None:
    """Name runs `model@setting=value`, by the settings that differ among a model's runs of any one task."""
    for model, runs in sorted(grouped(settings, lambda run: run.model).items()):
        tasks = grouped(runs, lambda run: run.task).values()
        varying = sorted({key for reruns in tasks for key in _varying([settings[run] for run in reruns])})
        if varying:
            choices.note(f"Runs of {model!r} differ in {name_some(varying)}, so they are separate models.")
        for run in runs:
            own = {key: value for key, value in settings[run].items() if value and key in varying}
            # Hashed values go last, so that a name that is cut short starts with one that can be read.
            parts = [f"{key}={own[key]}" for key in sorted(own, key=lambda key: ("#" in own[key], key))]
            text = "@".join(own.values()) if values_only else ",".join(parts)
            if len(text) > _LONGEST_NAME and not values_only:
                text = f"{parts[0]},#{digest(text)[:8]}"
            run.model = f"{model}@{text}" if text else model


def _among_reruns(reruns: list[Run], choices: Choices) -> list[Run]:
    """The runs of one system that are read, the best first."""
    wish = choices.run or "latest"
    reruns = [run for run in reruns if _is_wanted(run, choices)]
    if choices.run in (None, "all"):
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
    if found < (planned := _planned_items(chosen, choices)):
        return f"its log of {newest.task} has {found:,} of {planned:,.0f} items"
    if found < (size := chosen[0].size or 0) and not chosen[0].sampled:
        choices.note(f"Coverage of {newest.task}: a log has {found:,} of {size:,} items.")
    return ""


def _planned_items(runs: list[Run], choices: Choices) -> float:
    """How many items of a task a model's runs were meant to have, or NaN."""
    counts = [run.planned or math.nan for run in runs]
    planned = np.max(counts) if choices.run in ("merge", "all") else np.sum(counts)
    return float(np.minimum(planned, runs[0].size or math.inf))


# 2. The scores of each run


@dataclass
class Reading:
    """A run's trials under one metric and filter, each with its `score` from 0 to 1.

    `total.score` is None unless it is of just these scores.
    """

    run: Run
    metric: str
    filter: str
    trials: list[Trial]
    total: Total

    @property
    def items(self) -> set[str]:
        return {trial.item for trial in self.trials}


def _score_runs(runs: list[Run], choices: Choices, where: str) -> list[Reading]:
    """Read each task's runs by one metric and filter. An option that no task can honour is refused."""
    tasks = grouped(runs, lambda run: run.task)
    readings = [reading for own in tasks.values() for reading in _score_task(own, choices)]
    pairs = {pair for run in runs for pair in run.metrics}
    epochs = {trial.epoch for run in runs for trial in run.trials}
    options: dict[str, tuple[set[Any], set[Any]]] = {
        "metric": ({metric for metric, _ in pairs}, {reading.metric for reading in readings}),
        "filter": ({filter for _, filter in pairs}, {reading.filter for reading in readings}),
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
    if names := name_some(filter(None, tasks), 3):
        choices.note(f"{runs[0].source or 'Saved test of'} task {names}: {', '.join(words)}.")
    choices.note_unused("A log", "model_column", "item_column")
    return readings


def _score_task(runs: list[Run], choices: Choices) -> list[Reading]:
    first, examples = runs[0], runs[0].metrics
    # Metrics that are plain numbers come first.
    offered = sorted(examples, key=lambda pair: math.isinf(_as_number(examples[pair], pair[0])))
    metric = choices.pick("metric", [metric for metric, _ in offered], first.usual_metrics)
    filter = choices.pick("filter", [filter for one, filter in offered if one == metric], first.usual_filters)
    for run in runs:
        if (metric, filter) not in run.metrics:
            raise InputError(
                f"{run.path} has no scores for '{metric},{filter}', as other logs of {run.task} have. It has "
                f"{name_some(map(','.join, run.metrics), 6)}. Choose what all have with --metric or --filter."
            )
    readings = [_score_run(run, metric, filter, choices) for run in runs]
    reducers = sorted({reading.total.reducer or "mean" for reading in readings})
    if len(reducers) > 1 and choices.all_epochs and choices.epoch != "mean":
        choices.caution(f"Logs of {first.task} reduce epochs by different rules: {name_some(reducers)}.")
    shots = [str(shots) for shots in sorted({run.shots for run in runs if run.shots is not None})]
    if len(shots) > 1:
        choices.caution(f"Models ran {first.task} with {' and '.join(shots)} shots, which moves scores.")
    return readings


def _score_run(run: Run, metric: str, filter: str, choices: Choices) -> Reading:
    def describe(trial: Trial) -> str:
        others = name_some(sorted(set(trial.scores) - {metric}), 8) or "none"
        value = "a list of values" if isinstance(given := trial.scores[metric], list) else shown(given)
        return f"{run.place(trial)}, item {trial.item}: metric {metric!r} (others: {others}) is {value}"

    trials = [trial for trial in run.trials if trial.filter == filter]
    trials = [trial._replace(score=_as_number(trial.scores.get(metric), metric)) for trial in trials]
    trials = trials if choices.all_trials else _each_once(run, trials)
    for trial in trials:
        if math.isinf(trial.score):
            raise InputError(f"{describe(trial)}, which is not a score.")
    # A list of checks counts for as many as it holds, as in IFEval's own total.
    logged = {trial.item: trial.scores.get(metric) for trial in trials}
    lengths = {item: len(checks) or 1 for item, checks in logged.items() if isinstance(checks, list)}
    total = run.totals.get((metric, filter), Total())
    reading = Reading(run, metric, filter, trials, replace(total, weights=lengths or total.weights))
    gives_total = _check_total(reading, choices)
    _note_faults(reading, choices)

    trials, total = reading.trials, reading.total
    if not choices.all_epochs:
        gives_total &= all(trial.epoch == 1 for trial in trials)
        trials = [trial for trial in trials if trial.epoch == (choices.epoch or 1)]
    elif total.reducer and choices.epoch != "mean":
        choices.note(f"Epochs are reduced by the log's own rule, {total.reducer} (see --epoch mean).")
        # One trial stands for an item's scored epochs. Those that failed stay, to be counted.
        reduced = {one.item: one for one in trials if one.item in total.reduced and not one.failed}
        trials = [trial for trial in trials if trial.failed or trial.item not in reduced]
        trials += [trial._replace(score=total.reduced[item]) for item, trial in reduced.items()]
    else:
        gives_total &= not total.reducer
    if not gives_total or choices.threshold is not None or choices.scale not in (None, (0, 1)):
        total.score = total.stderr = None

    scores = np.array([trial.score for trial in trials])
    shares = as_shares(scores, choices, lambda k: describe(trials[k]), graded=True)
    if choices.scale is None and ((shares > 0) & (shares < 1)).any():
        choices.note(f"Metric {metric!r} gives partial credit, which was kept (see --threshold).")
    reading.trials = [trials[k]._replace(score=share) for k, share in enumerate(shares.tolist())]
    return reading


def _each_once(run: Run, trials: list[Trial]) -> list[Trial]:
    """One trial for each item and epoch. A repeat with another score is refused."""
    first: dict[tuple[str, int], Trial] = {}
    for trial in trials:
        earlier = first.setdefault((trial.item, trial.epoch), trial)
        if earlier.score != trial.score and not (earlier.failed and trial.failed):
            raise InputError(
                f"{run.place(trial)}: conflicting duplicates. Item {trial.item!r} has {trial.score:g} here, "
                f"and {earlier.score:g} earlier. If they are repeated trials, give --epoch all."
            )
    return list(first.values())


def _mean(values: Iterable[float]) -> float:
    """The mean of the values that are not NaN."""
    given = [value for value in values if not math.isnan(value)]
    return math.fsum(given) / len(given) if given else math.nan


def _as_number(value: Any, metric: str) -> float:
    """A logged score. A list of passed and failed checks is their share."""
    is_checks = isinstance(value, list) and metric not in _PAIRS and all(one in (0, 1) for one in value)
    return _mean(value) if is_checks else number(value)


def _item_weights(items: list[str], total: Total) -> np.ndarray:
    """Each item's weight in its task's score, to within a common factor."""
    weights = np.array([total.weights.get(item, 1.0) for item in items])
    subtask = np.unique([total.subtasks.get(item, "") for item in items], return_inverse=True)[1]
    return weights / np.bincount(subtask, weights)[subtask]


def _own_score(trials: list[Trial], total: Total) -> float:
    """The score by the rules that the log declares."""
    epochs = grouped(trials, lambda trial: trial.item)
    scores = {item: total.reduced.get(item, _mean(one.score for one in own)) for item, own in epochs.items()}
    given = {item: score for item, score in scores.items() if not math.isnan(score)}
    return np.average([*given.values()], weights=_item_weights([*given], total)) if given else math.nan


def _check_total(reading: Reading, choices: Choices) -> bool:
    """Whether the scores give the log's own total. An unexplained difference is refused.

    Where the total shows another rule than was taken, the reading is changed to follow it.
    """
    run, metric, trials, total = reading.run, reading.metric, reading.trials, reading.total
    if total.score is None or math.isnan(ours := _own_score(trials, total)):
        return False
    both = f"{run.path} gives {metric!r} as {total.score:.6g}, and its items give {ours:.6g}"
    scores = np.array([trial.score for trial in trials])
    if run.unfinished or len(reading.items) < (run.planned or 0):
        choices.note(f"{both}. They are only a part of the run.")
    elif agrees(ours, total.score):
        return True
    elif agrees(ours, total.score / 100):
        total.score, total.stderr = total.score / 100, total.stderr and total.stderr / 100
        return True
    elif total.weights and agrees(_own_score(trials, replace(total, weights={})), total.score):
        total.weights = {}  # Here a list of checks counts once, however long it is.
        return True
    elif agrees(_mean(scores), total.score) and not (total.reducer or total.weights or total.subtasks):
        choices.note(f"{both}. Here each item counts once, however many of its trials have a score.")
    elif np.isnan(scores).any() and agrees(np.nan_to_num(scores).mean(), total.score):
        for k, trial in enumerate(trials):  # This tool counts a failed trial as wrong.
            if trial.failed:
                trials[k] = trial._replace(score=0, fault=trial.fault or "no score")
        return True
    elif total.aggregate and metric in (choices.metric, choices.prefer.get("metric")):
        choices.caution(f"{both}. It uses the rule {total.aggregate!r}, and their mean was read.")
    elif total.aggregate:
        raise InputError(f"{both}. It uses the rule {total.aggregate!r}. For a mean, add --metric {metric}.")
    else:
        raise InputError(f"{both}. Give the unedited log, or if its items are right, a table of them.")
    return False


def _note_faults(reading: Reading, choices: Choices) -> None:
    run, trials = reading.run, reading.trials
    failed = Counter(trial.fault or "no score" for trial in trials if trial.failed)
    kept = Counter(trial.fault for trial in trials if trial.fault and not trial.failed)
    fates = "without a valid score, and so missing", "with a fault, counted as in the log's own score"
    for faults, fate in zip((failed, kept), fates, strict=True):
        if causes := ", ".join(f"{fault}: {n:,}" for fault, n in sorted(faults.items())[:5]):
            share = f"{counted(faults.total(), 'trial')} of {len(trials):,}"
            choices.note(f"{run.path} has {share} {fate} ({causes}).")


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
                others[trial.filter, run.model].append(_as_number(trial.scores[metric], metric))
    for (filter, model), scores in sorted(others.items()):
        choices.protocol.setdefault("other_filters", {}).setdefault(filter, {})[model] = _mean(scores)


# 3. The long table


def _long_table(readings: list[Reading], choices: Choices, where: str) -> LongTable:
    tasks = grouped(readings, lambda reading: reading.run.task)
    if several := sum(map(bool, tasks)) > 1:
        choices.note(SEVERAL_TASKS)
    records, facts = [], []
    for task, own in tasks.items():
        prefix = f"{task}/" if several and task else ""
        facts.append(_item_facts(own, _pair_questions(own, prefix, choices), prefix))
        for rank, reading in enumerate(own):
            model, metric = reading.run.model, reading.metric
            for trial in reading.trials:
                records.append((model, prefix + trial.item, trial.score, trial.answers.get(metric), rank))
    rows = pd.DataFrame(records, columns=["model", "item", "score", "answer", "rank"])
    rows["failed"] = rows["score"].isna()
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


def _pair_questions(readings: list[Reading], prefix: str, choices: Choices) -> Questions:
    """Renumber the readings of a task after the first that was not shuffled, and return each item's question.

    An item whose question is another in some log, and has no twin there, is listed in the protocol.
    """
    known: Questions = {}
    for reading in sorted(readings, key=lambda one: (one.run.shuffled, -len(one.items), one.run.stamp)):
        run = reading.run
        questions = {item: run.questions[item] for item in sorted(reading.items & run.questions.keys())}
        changed, ids = changed_items(questions, known), {}
        if changed or run.shuffled:
            settled = (questions.keys() & known.keys()).difference(changed)
            free = {item: known[item] for item in sorted(known.keys() - settled)}
            ids = paired_ids({item: questions[item] for item in questions if item not in settled}, free)
        if ids or changed and run.shuffled:
            choices.note(f"Items of {run.path} were paired with other logs' by their questions.")
            # A question that only this log has must not take the id of another.
            for item in set(changed) - ids.keys():
                ids[item] = f"{item}#{str(questions[item].whole or questions[item].fingerprint)[:6]}"
            reading.trials = [one._replace(item=ids.get(one.item, one.item)) for one in reading.trials]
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


def _item_facts(readings: list[Reading], questions: Questions, prefix: str) -> pd.DataFrame:
    """By item: its question, its domain and cluster, and its share of the task's score."""
    weights, subtasks, clusters = (
        {item: value for reading in readings for item, value in getattr(reading.total, name).items()}
        for name in ("weights", "subtasks", "clusters")
    )
    task, ids = readings[0].run.task, sorted({item for reading in readings for item in reading.items})
    shares = _item_weights(ids, Total(weights=weights, subtasks=subtasks))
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
        table[model] = score, stderr, sum(_planned_items(runs, choices) for runs in tasks.values())
    return pd.DataFrame.from_dict(table, orient="index", columns=TOTAL_COLUMNS, dtype=float)
