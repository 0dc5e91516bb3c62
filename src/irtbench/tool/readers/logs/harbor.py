"""Harbor, which runs Terminal-Bench 2 and more: a job is a folder of trials, each with a `result.json`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from irtbench.responses import grouped
from irtbench.tool.readers.choices import Choices
from irtbench.tool.readers.files import File, Json, absolute, load_json, optional_json
from irtbench.tool.readers.run import Run, Trial, numbered, settings_of

# Faults of the provider, the sandbox or the verifier, for releases that do not say whether a reward is valid.
_OUTAGE = re.compile(r"Api|API|RateLimit|Sandbox|Environment|AgentSetup|Verifier|Connection|Auth|Cancelled")
_NOT_SETTINGS = re.compile(r"name$|^kwargs|^env|concurren|setup|_logs")
_SECRET = re.compile(r"KEY|TOKEN$|SECRET|PASS|AUTH|CRED", re.IGNORECASE)


def recognises(file: File) -> bool:
    is_json = file.path.suffix == ".json"
    return _is_within_a_trial(file.path) or is_json and file.record.has("trial_name", "agent_info")


def _is_within_a_trial(path: Path) -> bool:
    """What an agent or a verifier wrote, such as SWE-bench's own report, is no log of its own."""
    folders = [one for one in absolute(path).parents if one.name in ("agent", "verifier", "artifacts")]
    trials = [one / "result.json" for folder in folders for one in folder.parents[:3]]
    return any(one.is_file() and "trial_name" in File(one).record for one in trials)


def read(paths: Iterable[Path], choices: Choices) -> Iterator[Run]:
    logs = [path for path in paths if not _is_within_a_trial(path)]
    for folder, files in grouped(logs, lambda path: absolute(path).parent.parent).items():
        job = optional_json(folder / "result.json")
        trials = sorted(
            map(load_json, files), key=lambda one: (one.text("started_at"), one.text("trial_name"))
        )
        # One job may hold several agents, and one agent under several settings.
        systems = grouped(trials, lambda one: (_key(one), _name(one), frozenset(_settings(one).items())))
        for (key, *_), own in systems.items():
            alone = sum(other[0] == key for other in systems) == 1
            run = _run(folder, own, job.parts("stats", "evals", key, "metrics") if alone else [])
            if len(trials) < (meant := job.count("n_total_trials") or 0):
                run.unfinished = f"has {len(trials):,} of {meant:,} trials"
            yield run


def _run(folder: Path, trials: list[Json], totals: list[Json]) -> Run:
    first = trials[0]
    keys = sorted({key for trial in trials for key in trial.part("verifier_result", "rewards")})
    metrics = {key: key for key in keys}
    if "reward" in keys or len(keys) == 1:  # The single reward is read under the name `resolved`.
        metrics["resolved"] = metrics.get("reward", keys[0])
    own = numbered(_trial(trial, metrics) for trial in trials)
    task = first.text("source") or "terminal-bench"
    run = Run("Terminal-Bench", folder, _name(first) or folder.name, task, own, first.text("started_at"))
    run.usual_metrics = ("resolved", "solved", "success", "passed", "correct", "accuracy", "score")
    run.settings = _settings(first)
    for metric, key in metrics.items():
        name = key if len(keys) > 1 else "mean"
        run.add_total(metric, next((total.number(name) for total in totals if name in total), None))
    return run


def _name(trial: Json) -> str:
    model = trial.text("config", "agent", "model_name") or trial.text("agent_info", "model_info", "name")
    return "@".join(filter(None, (model, trial.text("agent_info", "name"))))


def _key(trial: Json) -> str:
    """Where the job keeps the total of this trial's agent, model and data set."""
    agent, model = trial.text("agent_info", "name"), trial.text("agent_info", "model_info", "name")
    return "__".join(filter(None, (agent, model, trial.text("source") or "adhoc")))


def _settings(trial: Json) -> dict[str, str]:
    agent = trial.part("config", "agent")
    # Releases differ in which of the settings at their defaults they write.
    given = {key: value for key, value in agent.items() if value and not _NOT_SETTINGS.search(key)}
    for key in ("timeout_multiplier", "agent_timeout_multiplier"):
        given[key] = None if trial.at("config", key) == 1 else trial.at("config", key)
    given["env"] = {key: value for key, value in agent.part("env").items() if not _SECRET.search(key)}
    return settings_of(given | agent.part("kwargs") | {"agent_version": trial.at("agent_info", "version")})


def _trial(trial: Json, metrics: dict[str, str]) -> Trial:
    item, rewards = trial.text("task_name"), trial.part("verifier_result", "rewards")
    fault = trial.text("exception_info", "exception_type")
    if not trial.get("reward_valid", rewards and not _OUTAGE.search(fault)):
        return Trial(item, {}, fault=fault or "no reward")
    return Trial(item, {metric: rewards.get(key, 0) for metric, key in metrics.items()}, fault=fault)
