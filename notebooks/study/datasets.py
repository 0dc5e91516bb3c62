"""One record per data set: how it is loaded, and which analyses it joins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from irtbench.parallel import run_tasks
from study.sources import agents, flaws, matrices, scores
from study.workspace import Accounting, Collection


@dataclass(frozen=True)
class Harness:
    """How lm-evaluation-harness runs a benchmark.

    `ids_verified` says whether our item ids were checked to be that task's `doc_id`: see docs/data.md.
    `chat_template` and `stop_tokens` are as in the leaderboard's runs, and None where they vary or are
    unknown. `revised` says how today's data set differs from the one in those runs, and becomes a warning of
    the bank.
    """

    task: str
    metric: str
    shots: int
    ids_verified: bool
    filter: str = "none"
    chat_template: bool | None = False
    stop_tokens: tuple[str, ...] | None = None
    revised: str | None = None


@dataclass(frozen=True)
class Dataset:
    """A data set, and the part that it plays.

    Attributes:
        name: its name in `data_clean/` and in every table of results.
        title: its printed name.
        load: takes the raw folder, the name and the account of dropped rows, and returns its tables.
        analyses: the analyses that it joins. Each study finds its data sets with `joining`.
        simulate: takes a random generator and the name, and returns a small counterpart for the demo.
            Without one, the simulated leaderboard's models answer a simulated test.
        leaderboard: the version of the Open LLM Leaderboard that it comes from, if any.
    """

    name: str
    title: str
    load: Callable[[Path, str, Accounting], Collection]
    analyses: tuple[str, ...] = ()
    simulate: Callable[[np.random.Generator, str], Collection] | None = None
    leaderboard: str | None = None
    harness: Harness | None = None


_RECORDS = (
    Dataset(
        "arc",
        "ARC",
        matrices.load_full_v1,
        ("calibration", "adaptive", "sealed test", "item drift", "checks", "accuracy", "renewal"),
        leaderboard="v1",
        harness=Harness("arc_challenge", "acc_norm", 25, ids_verified=True),
    ),
    Dataset(
        "gsm8k",
        "GSM8K",
        matrices.load_full_v1,
        ("calibration", "adaptive", "sealed test", "item drift", "checks", "accuracy", "renewal"),
        leaderboard="v1",
        harness=Harness(
            "gsm8k",
            "exact_match",
            5,
            ids_verified=True,
            filter="strict-match",
            stop_tokens=(":", "Question:", "Question"),
        ),
    ),
    Dataset(
        "truthfulqa",
        "TruthfulQA",
        matrices.load_full_v1,
        ("calibration", "adaptive", "sealed test", "checks", "accuracy", "renewal"),
        leaderboard="v1",
        harness=Harness("truthfulqa_mc1", "acc", 0, ids_verified=True),
    ),
    Dataset("panel_arc", "ARC panel", matrices.load_panel, ("panels",), leaderboard="v1"),
    Dataset("panel_gsm8k", "GSM8K panel", matrices.load_panel, ("panels",), leaderboard="v1"),
    Dataset(
        "panel_hellaswag",
        "HellaSwag panel",
        matrices.load_panel,
        ("panels", "panel calibration"),
        leaderboard="v1",
        harness=Harness("hellaswag", "acc_norm", 10, ids_verified=False),
    ),
    Dataset("panel_truthfulqa", "TruthfulQA panel", matrices.load_panel, ("panels",), leaderboard="v1"),
    Dataset(
        "panel_winogrande",
        "WinoGrande panel",
        matrices.load_panel,
        ("panels", "panel calibration"),
        leaderboard="v1",
        harness=Harness("winogrande", "acc", 5, ids_verified=True),
    ),
    Dataset("arc_mixtral", "ARC, Mixtral models", matrices.load_mixtral, ("holdouts",), leaderboard="v1"),
    Dataset(
        "mmlu_pro_math",
        "MMLU-Pro math",
        matrices.load_mmlu_pro_math,
        ("calibration", "sealed test", "checks", "dif", "accuracy"),
        leaderboard="v2",
        harness=Harness(
            "leaderboard_mmlu_pro",
            "acc",
            5,
            ids_verified=True,
            chat_template=None,
            revised="MMLU-Pro gave away some math keys by a leading space, which was removed on 2026-01-18. "
            "A run on the revised data set answers changed items, so its ability and percentile may be too "
            "low. Its accuracy is not affected by the bank.",
        ),
    ),
    Dataset("bbh_tracking_five", "One BBH subtask", matrices.load_bbh_subtask, ("dif",), leaderboard="v2"),
    Dataset("bbh_items", "BBH, every item", matrices.load_bbh_items, ("dif",), leaderboard="v2"),
    Dataset("bbh_full", "Full BBH", matrices.load_user_bbh, ("dif",), matrices.absent, leaderboard="v2"),
    Dataset(
        "subtasks_bbh",
        "BBH subtask scores",
        scores.load_subtasks,
        ("subtask fits", "subtask ranks", "dif"),
        leaderboard="v2",
    ),
    Dataset(
        "subtasks_math",
        "MATH-Hard subtask scores",
        scores.load_subtasks,
        ("subtask fits", "subtask ranks"),
        leaderboard="v2",
    ),
    # Three subtasks each are too few to rank.
    Dataset(
        "subtasks_gpqa", "GPQA subtask scores", scores.load_subtasks, ("subtask fits",), leaderboard="v2"
    ),
    Dataset(
        "subtasks_musr", "MuSR subtask scores", scores.load_subtasks, ("subtask fits",), leaderboard="v2"
    ),
    Dataset(
        "swebench_verified",
        "SWE-bench Verified",
        agents.load_swebench,
        ("neighbours", "accuracy"),
        agents.simulate_swebench,
    ),
    Dataset(
        "openhands_swebench",
        "SWE-bench Verified, OpenHands Index",
        agents.load_openhands,
        (),
        agents.simulate_openhands,
    ),
    Dataset("openhands_gaia", "GAIA, OpenHands Index", agents.load_openhands, (), agents.simulate_openhands),
    Dataset(
        "terminal_bench",
        "Terminal-Bench 2.0",
        agents.load_terminal_bench,
        ("neighbours", "repeats"),
        agents.simulate_terminal_bench,
    ),
    Dataset("math500", "MATH500", agents.load_math500, ("repeats",), agents.simulate_math500),
    Dataset("mmlu_redux", "MMLU-Redux", flaws.load_mmlu_redux, (), flaws.simulate_mmlu_redux),
    Dataset("gsm8k_platinum", "GSM8K-Platinum", flaws.load_gsm8k_platinum, (), flaws.simulate_gsm8k_platinum),
    Dataset("mmmu", "MMMU", flaws.load_vision, ("blind items",), flaws.simulate_vision),
    Dataset("mathvista", "MathVista", flaws.load_vision, ("blind items",), flaws.simulate_vision),
    Dataset("seedbench", "SEED-Bench", flaws.load_vision, ("blind items",), flaws.simulate_vision),
)
DATASETS = {record.name: record for record in _RECORDS}
# Benchmarks of which we have only a panel, subtask scores or a total.
_OTHER_TITLES = {
    "hellaswag": "HellaSwag",
    "winogrande": "WinoGrande",
    "mmlu": "MMLU",
    "bbh": "BBH",
    "math": "MATH-Hard",
    "gpqa": "GPQA",
    "musr": "MuSR",
}


def joining(analysis: str) -> tuple[str, ...]:
    """The names of the data sets that join an analysis, in the order of their records."""
    names = tuple(record.name for record in _RECORDS if analysis in record.analyses)
    if not names:
        raise KeyError(f"No record in study/datasets.py joins the analysis {analysis!r}.")
    return names


def for_each(
    level: str, analysis: Callable[..., pd.DataFrame], subjects: Mapping[str, Any], **options: Any
) -> pd.DataFrame:
    """The analysis of each subject, in parallel, stacked under the subject's name as `level`."""
    tables = run_tasks(partial(analysis, **options), subjects.values(), label=analysis.__name__)
    return pd.concat(tables, keys=list(subjects), names=[level])


def title(name: str) -> str:
    """The printed name of a data set or benchmark."""
    return DATASETS[name].title if name in DATASETS else _OTHER_TITLES.get(name, name)


# ATLAS's five benchmarks, and those of them whose full matrix we have.
V1 = tuple(name.removeprefix("panel_") for name in joining("panels"))
V1_FULL = tuple(name for name in V1 if name in DATASETS)
SUBTASK_BENCHMARKS = tuple(name.removeprefix("subtasks_") for name in joining("subtask fits"))
