"""Whose each run is, and which runs are read.

Two runs of one model are of one system only if nothing that can change answers differs. A system's runs
that share no item are parts of one run. The others are reruns, among which --run chooses.
"""

import math
import re
from collections.abc import Mapping

import numpy as np

from irtbench.errors import InputError, name_some
from irtbench.responses import as_list, grouped
from irtbench.tool.readers.cells import refuse_near_twins
from irtbench.tool.readers.choices import RUN_RULES, Choices
from irtbench.tool.readers.files import telling_parts
from irtbench.tool.readers.runs.run import Run, Settings, digest

# Settings of the model itself. Unlike the length of an answer, they have no reason to vary by task.
_OF_THE_MODEL = re.compile(r"load_in_|quant|lora|peft|adapter|reasoning_effort|model_sha")
_LONGEST_NAME = 100


def choose_runs(runs: list[Run], choices: Choices, where: str) -> list[Run]:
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


# Systems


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
        varying = {key for reruns in tasks for key in _varying([settings[run] for run in reruns])}
        if varying:
            choices.note(
                f"Runs of {model!r} differ in {name_some(sorted(varying))}, so they are separate models."
            )
        for run in runs:
            own = {key: value for key, value in settings[run].items() if value and key in varying}
            # Hashed values go last, so that a name that is cut short starts with one that can be read.
            parts = [f"{key}={own[key]}" for key in sorted(own, key=lambda key: ("#" in own[key], key))]
            text = "@".join(own.values()) if values_only else ",".join(parts)
            if len(text) > _LONGEST_NAME and not values_only:
                text = f"{parts[0]},#{digest(text)[:8]}"
            run.model = f"{model}@{text}" if text else model


# Reruns and parts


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
    if found < (planned := planned_items(chosen, choices)):
        return f"its log of {newest.task} has {found:,} of {planned:,.0f} items"
    if found < (size := chosen[0].size or 0) and not chosen[0].sampled:
        choices.note(f"Coverage of {newest.task}: a log has {found:,} of {size:,} items.")
    return ""


def planned_items(runs: list[Run], choices: Choices) -> float:
    """How many items of a task a model's runs were meant to have, or NaN."""
    counts = [run.planned or math.nan for run in runs]
    planned = np.max(counts) if choices.run in ("merge", "all") else np.sum(counts)
    return float(np.minimum(planned, runs[0].size or math.inf))
