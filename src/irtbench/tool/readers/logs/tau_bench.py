"""tau-bench, which writes an array of episodes, and tau2-bench, which writes an object with `simulations`."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, json_records, own_name
from irtbench.tool.readers.run import Question, Run, Trial, digest, settings_of

# Only its file's name says what tau-bench ran.
_NAME = re.compile(
    r"(?P<strategy>tool-calling|react|act|few-shot)-(?P<model>.+)-(?P<temperature>[0-9.]+)"
    r"_range_.*_user-(?P<user>.+)_(?P<stamp>[0-9]+)\.json"
)
# The title of the system prompt names the domain.
_POLICY = re.compile(r"# (\w+) agent policy", re.IGNORECASE)


def recognises(file: File) -> bool:
    return file.record.has("task_id", "reward", "info", "trial") or file.record.has("info", "simulations")


def read(paths: Iterable[Path], choices: Choices) -> list[Run]:
    runs = []
    for path in paths:
        records = [record for _, record in json_records(path)]
        runs.append(_second(path, records[0]) if "simulations" in records[0] else _first(path, records))
    # A log that does not show its domain is of the first whose instructions it does not contradict.
    domains: dict[str, dict[str, Question]] = {}
    for run in sorted(runs, key=lambda run: (not run.task, run.stamp)):
        alike = (name for name, known in domains.items() if _may_be_alike(known, run.questions))
        run.task = run.task or next(alike, f"tau-bench-{len(domains) + 1}" if domains else "tau-bench")
        domains.setdefault(run.task, {}).update(run.questions)
    return runs


def _may_be_alike(one: dict[str, Question], other: dict[str, Question]) -> bool:
    shared = one.keys() & other.keys()
    return not shared or any(one[item] == other[item] for item in shared)


def _trial(episode: Json, reward: float | None, fault: str) -> Trial:
    scores = {} if reward is None else {"reward": reward}
    return Trial(episode.text("task_id"), scores, (episode.count("trial") or 0) + 1, fault=fault)


def _first(path: Path, episodes: list[Json]) -> Run:
    """A crash has a reward of 0, and counts."""
    about = named.groupdict() if (named := _NAME.match(path.name)) else {"model": own_name(path), "stamp": ""}
    trials = [_trial(one, one.number("reward"), one.text("info", "error") and "error") for one in episodes]
    titles = (_POLICY.match(one.first("traj").text("content")) for one in episodes)
    domain = next((title[1].lower() for title in titles if title), "")
    run = Run("tau-bench", path, about["model"], domain, trials, about["stamp"], named_by_path=not named)
    run.settings = settings_of(about, besides=("model", "stamp"))
    for episode in episodes:
        if instruction := episode.text("info", "task", "instruction"):
            run.questions[episode.text("task_id")] = Question(digest(instruction))
    return run


def _second(path: Path, log: Json) -> Run:
    """A fault of the infrastructure is left out of the mean."""
    trials = []
    for one in log.parts("simulations"):
        fault = "infrastructure_error" if one.get("termination_reason") == "infrastructure_error" else ""
        trials.append(_trial(one, None if fault else one.number("reward_info", "reward"), fault))
    info, agent = log.part("info"), log.part("info", "agent_info")
    task = info.text("environment_info", "domain_name") or "tau2-bench"
    run = Run("tau2-bench", path, agent.text("llm") or own_name(path), task, trials, log.text("timestamp"))
    for one in log.parts("tasks"):
        instructions = json.dumps(one.at("user_scenario", "instructions"), sort_keys=True)
        run.questions[one.text("id")] = Question(digest(instructions))
    run.planned = len(log.parts("tasks"))
    if len(trials) < (meant := run.planned * (info.count("num_trials") or 1)):
        run.unfinished = f"has {len(trials):,} of {meant:,} simulations"
    others = {"agent": agent.get("implementation"), "user": info.get("user_info")}
    run.settings = settings_of(agent.part("llm_args") | others | {"max_steps": info.get("max_steps")})
    return run
