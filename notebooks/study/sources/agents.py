"""Agents on SWE-bench Verified, in the OpenHands Index and on Terminal-Bench 2.0; and repeats on MATH500.

Each source has a loader, a small simulated counterpart, and its own rule for which models are relatives.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from irtbench.responses import Responses
from study.workspace import Accounting, Collection

# Each LLM's spellings, in an id that is lower case and has only letters and digits. The first match counts.
_LLMS = {
    "claude-2": "claude2",
    "claude-3-opus": "claude3opus",
    "claude-3.5-haiku": "claude35haiku",
    "claude-3.5-sonnet": "claude35|sonnet20241022",
    "claude-3.7-sonnet": "claude37",
    "claude-4-sonnet": "claude4sonnet",
    "claude-4-opus": "claude4opus",
    "claude-4.5-sonnet": "claudesonnet45",
    "claude-4.5-opus": "claudeopus45",
    "gpt-3.5": "gpt35",
    "gpt-4o": "gpt4o",
    "gpt-4": "gpt4",
    "gpt-5": "gpt5",
    "o1": "o1crosscheck",
    "o3-mini": "o3mini",
    "o3": "o3$",
    "o4-mini": "o4mini",
    "gemini-2.0-flash": "gemini20flash",
    "gemini-3-pro": "gemini3pro",
    "kimi-k2": "kimik2",
    "deepseek-v3": "deepseekv3",
    "devstral-small": "devstralsmall",
    "qwen2.5": "qwen25",
    "qwen3-coder": "qwen3?coder",
    "llama-3": "llama3",
    "swe-llama": "swellama",
    "lingma-swe-gpt": "lingmaswegpt",
    "swe-agent-lm": "sweagentlm",
    "doubao-seed-code": "doubaoseedcode",
    "nova-premier": "novapremier",
    "glm": "glm4",
    "frog": "frogboss|frogmini",
}
_BENCHMARKS = {"openhands_swebench": "swe-bench", "openhands_gaia": "gaia"}
# The LLMs that also stand behind submissions to SWE-bench's own board, and their lineages there.
_ALSO_SUBMITTED = {
    "claude-sonnet-4-5": "claude-4.5-sonnet",
    "claude-opus-4-5": "claude-4.5-opus",
    "Gemini-3-Pro": "gemini-3-pro",
    "Kimi-K2-Thinking": "kimi-k2",
    "Qwen3-Coder-480B": "qwen3-coder",
}
_SEVERAL_LLMS = "Multiple"
_SPELLINGS = {"Claude 4.5 Sonnet": "Claude Sonnet 4.5"}
# A lineage is a series: the name up to its size, as `qwen2.5-coder` or `google_gemma_3`.
_SERIES = r"^(.+?)(?:[-_][\dx.]+[bB](?:[-_].*)?)?$"


def load_swebench(raw: Path, name: str, account: Accounting) -> Collection:
    """Submissions by task. A task's domain is its repository."""
    rows = _json_lines(raw / "agents" / "swebench_verified.jsonl")
    table = pd.DataFrame([row["responses"] for row in rows], index=[row["subject_id"] for row in rows])
    account.read(name, len(rows))
    account.kept(name, len(table))
    return _swebench_collection(name, table)


def simulate_swebench(rng: np.random.Generator, name: str) -> Collection:
    """Sixty submissions over two years, on 150 tasks. Later LLMs are stronger."""
    llms = ["gpt4", "gpt4o", "claude35", "o3mini", "claude37", "kimik2", "glm4", "claude4sonnet", "gpt5"]
    days = pd.date_range("2024-01-01", periods=60, freq="12D")
    llm = np.sort(rng.integers(len(llms), size=len(days)))
    ability = np.linspace(-2, 1.5, len(llms))[llm] + rng.normal(0, 0.4, len(days))
    submissions = [
        f"{day:%Y%m%d}_simulated{rng.integers(12)}_{llms[number]}"
        for day, number in zip(days, llm, strict=True)
    ]
    tasks = simulated_swebench_tasks()
    chance = expit(tasks["slope"].to_numpy() * (ability[:, None] - tasks["difficulty"].to_numpy()))
    return _swebench_collection(
        name, pd.DataFrame(rng.random(chance.shape) < chance, submissions, tasks.index)
    )


def simulated_swebench_tasks() -> pd.DataFrame:
    """The `slope` and `difficulty` of the tasks that simulated submissions and later agents share."""
    rng = np.random.default_rng(0)
    tasks = [f"simulated__repository{number % 6}-{number}" for number in range(150)]
    return pd.DataFrame({"slope": rng.lognormal(0.6, 0.3, 150), "difficulty": rng.normal(0, 1.5, 150)}, tasks)


def repositories(tasks: pd.Index) -> dict[str, str]:
    """The repository of each task, as `astropy/astropy` for `astropy__astropy-12907`."""
    return {task: task.rpartition("-")[0].replace("__", "/") for task in tasks}


def describe_submissions(ids: pd.Index) -> pd.DataFrame:
    """The `date`, `scaffold`, `llm`, `lineage` and `family` of ids such as `20240728_sweagent_gpt4o`.

    Linking every shared scaffold and every shared LLM would chain most submissions into one group.
    So a lineage is the submissions of one LLM, whatever their scaffolds. A submission that names no LLM
    joins the submission of its scaffold that names one and is nearest in date; if there is none, its
    scaffold is its lineage. A family is the other grouping: one scaffold, whatever its LLMs.
    """
    ids = ids.sort_values().rename("model")
    parts = ids.to_series().str.lower().str.extract(r"^(?P<day>\d{8})_(?P<scaffold>(?:swe-)?[a-z0-9]+)")
    table = pd.DataFrame({"date": pd.to_datetime(parts["day"]), "scaffold": parts["scaffold"]})
    table["llm"] = [_named_llm(submission) for submission in ids]
    table["lineage"] = ["SWE-bench: " + _lineage(row, table) for _, row in table.iterrows()]
    table["family"] = "SWE-bench: " + table["scaffold"]
    return table


def _named_llm(submission: str) -> str | None:
    letters = re.sub(r"[^a-z0-9]", "", submission.lower())
    return next((llm for llm, spellings in _LLMS.items() if re.search(spellings, letters)), None)


def _lineage(submission: pd.Series, submissions: pd.DataFrame) -> str:
    if pd.notna(submission["llm"]):
        return submission["llm"]
    same_scaffold = submissions[submissions["scaffold"] == submission["scaffold"]].dropna(subset="llm")
    if same_scaffold.empty:
        return submission["scaffold"]
    nearest = (same_scaffold["date"] - submission["date"]).abs().idxmin()
    return same_scaffold.loc[nearest, "llm"]


def _swebench_collection(name: str, table: pd.DataFrame) -> Collection:
    responses = Responses.from_frame(table, domains=repositories(table.columns))
    return Collection(responses={name: responses}, tables={"models": describe_submissions(responses.models)})


def load_openhands(raw: Path, name: str, account: Accounting) -> Collection:
    """Agents by task, and a table of the same shape with each run's cost in dollars.

    An agent's `date` is its LLM's release. A task with no outcome counts as failed, as in the published
    scores. A cost of zero was not recorded, so it is missing.
    """
    benchmark = _BENCHMARKS[name]
    agents, tasks, listed = {}, {}, {}
    for folder in sorted((raw / "openhands").glob("*/*/")):
        about = json.loads((folder / "metadata.json").read_bytes())
        agent = f"{about['agent_name']} with {folder.name}"
        agents[agent] = {"scaffold": about["agent_name"], "llm": folder.name, "date": about["release_date"]}
        tasks[agent] = pd.DataFrame(json.loads((folder / f"{benchmark}.json").read_bytes())).T
        scores = {row["benchmark"]: row for row in json.loads((folder / "scores.json").read_bytes())}
        listed[agent] = {key: scores[benchmark][key] for key in ("score", "cost_per_instance")}
    runs = pd.concat(tasks).astype(float)
    account.read(name, len(agents))
    account.kept(name, len(tasks))
    resolved, costs = runs["resolved"].unstack().fillna(0), runs["cost"].unstack()
    collection = _index_collection(name, resolved, costs.where(costs > 0), pd.DataFrame(agents).T)
    collection.published[f"{name}_scores"] = pd.DataFrame(listed).T.rename_axis("model")
    return collection


def simulate_openhands(rng: np.random.Generator, name: str) -> Collection:
    """Twenty agents, stronger than the simulated submissions and mostly later. A failure costs more."""
    llms = [f"simulated LLM {number}" for number in range(20)]
    agents = pd.DataFrame(
        {"scaffold": "OpenHands", "llm": llms, "date": pd.date_range("2025-10-01", periods=20, freq="14D")},
        index=[f"OpenHands with {llm}" for llm in llms],
    )
    tasks = simulated_swebench_tasks()
    if _BENCHMARKS[name] == "gaia":
        tasks = tasks.sample(100, random_state=0).set_axis([f"task-{number}" for number in range(100)])
    ability = rng.normal(1.5, 0.5, (len(agents), 1))
    chance = expit(tasks["slope"].to_numpy() * (ability - tasks["difficulty"].to_numpy()))
    resolved = pd.DataFrame(rng.random(chance.shape) < chance, agents.index, tasks.index).astype(float)
    return _index_collection(name, resolved, (2 - resolved) * rng.lognormal(-1, 0.5, chance.shape), agents)


def _index_collection(
    name: str, resolved: pd.DataFrame, costs: pd.DataFrame, agents: pd.DataFrame
) -> Collection:
    domains = repositories(resolved.columns) if _BENCHMARKS[name] == "swe-bench" else None
    responses = Responses.from_frame(resolved, domains=domains)
    agents = agents.rename_axis("model").assign(
        date=pd.to_datetime(agents["date"]),
        lineage="SWE-bench: " + agents["llm"].replace(_ALSO_SUBMITTED),
        family="OpenHands Index: " + agents["scaffold"],
    )
    tables = {
        "models": agents,
        f"{name}_costs": costs.reindex(index=responses.models, columns=responses.items),
    }
    return Collection(responses={name: responses}, tables=tables)


def load_terminal_bench(raw: Path, name: str, account: Accounting) -> Collection:
    """Agents by task. An agent that uses several LLMs has no `llm`.

    Scaffolds are named as on the leaderboard. The address of a run is no guide: it files the Crux scaffold
    under Codex and Claude Code.
    """
    runs = _json_lines(raw / "agents" / "terminal_bench_trials.jsonl")
    board = pd.DataFrame(_json_lines(raw / "agents" / "terminal_bench_board.jsonl")).set_index("detail_url")
    entries = board.loc[[run["metadata"]["detail_url"] for run in runs]]
    llms = entries["model"].replace(_SPELLINGS)
    agents = pd.DataFrame(
        {
            "date": pd.to_datetime(entries["date"]),
            "scaffold": entries["agent"],
            "llm": llms.mask(llms == _SEVERAL_LLMS),
        }
    ).set_axis([run["subject_id"] for run in runs])
    cells = pd.DataFrame([run["responses"] for run in runs], index=agents.index)
    successes = cells.map(lambda cell: cell["successes"])
    trials = cells.map(lambda cell: cell["trials"])
    account.read(name, len(runs))
    account.kept(name, len(agents))
    return _terminal_bench_collection(name, successes, trials, agents)


def simulate_terminal_bench(rng: np.random.Generator, name: str) -> Collection:
    """Sixteen LLMs, each under three of six scaffolds, with five trials of 80 tasks."""
    llm = np.repeat(np.arange(16), 3)
    scaffold = np.concatenate([rng.choice(6, 3, replace=False) for _ in range(16)])
    ability = rng.normal(0, 1.2, 16)[llm] + rng.normal(0, 0.5, 6)[scaffold] + rng.normal(0, 0.1, len(llm))
    agents = pd.DataFrame({"scaffold": [f"scaffold {k}" for k in scaffold], "llm": [f"LLM {k}" for k in llm]})
    agents.index = "simulated " + agents["scaffold"] + " with " + agents["llm"]
    chance = expit(ability[:, None] - rng.normal(0.5, 2, 80) + rng.normal(0, 1, (len(llm), 80)))
    trials = pd.DataFrame(5, agents.index, range(80))
    return _terminal_bench_collection(
        name, pd.DataFrame(rng.binomial(5, chance), agents.index), trials, agents
    )


def _json_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _terminal_bench_collection(
    name: str, successes: pd.DataFrame, trials: pd.DataFrame, agents: pd.DataFrame
) -> Collection:
    agents = agents.rename_axis("model").assign(
        lineage="Terminal-Bench: " + agents["llm"].fillna(agents["scaffold"]),
        family="Terminal-Bench: " + agents["scaffold"],
    )
    responses = Responses.from_frame(successes / trials, trials=trials.to_numpy())
    return Collection(responses={name: responses}, tables={"models": agents})


def load_math500(raw: Path, name: str, account: Accounting) -> Collection:
    """Models by item, sampled at temperature 0.7."""
    table = pd.read_csv(raw / "repeats" / "math500.csv")
    successes = table.pivot(index="model", columns="example_id", values="correct")
    trials = table.pivot(index="model", columns="example_id", values="count")
    account.read(name, table["model"].nunique())
    account.kept(name, len(successes))
    return _math500_collection(name, successes, trials)


def simulate_math500(rng: np.random.Generator, name: str) -> Collection:
    """Ten series of three models, with 1,000 samples of 120 items."""
    models = [f"simulated{series}-{size}b" for series in range(10) for size in (1, 8, 70)]
    ability = rng.normal(0, 1.5, (len(models), 1))
    chance = expit(ability - rng.normal(0, 2, 120) + rng.normal(0, 1.2, (len(models), 120)))
    trials = pd.DataFrame(1000, models, range(120))
    return _math500_collection(name, pd.DataFrame(rng.binomial(1000, chance), models), trials)


def _math500_collection(name: str, successes: pd.DataFrame, trials: pd.DataFrame) -> Collection:
    responses = Responses.from_frame(successes / trials, trials=trials.to_numpy())
    series = responses.models.to_series().str.extract(_SERIES, expand=False)
    models = pd.DataFrame({"lineage": "MATH500: " + series})
    return Collection(responses={name: responses}, tables={"models": models})
