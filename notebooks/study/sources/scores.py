"""The leaderboards' totals: v2's subtask accuracies and listings, and v1's summary table.

A user's own download of v2's results, `<org>/<model>/results_<stamp>.json`, replaces the pinned accuracies.
"""

import json
import math
import re
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from irtbench.errors import InputError, name_some, warn
from irtbench.tool.readers.files import read_text
from study.workspace import Accounting, Collection

# From the leaderboard's own description of its tasks. MATH has free answers.
OPTIONS: dict[str, dict[str, int | None]] = {
    "bbh": {
        "boolean_expressions": 2,
        "causal_judgement": 2,
        "date_understanding": 6,
        "disambiguation_qa": 3,
        "formal_fallacies": 2,
        "geometric_shapes": 11,
        "hyperbaton": 2,
        "logical_deduction_five_objects": 5,
        "logical_deduction_seven_objects": 7,
        "logical_deduction_three_objects": 3,
        "movie_recommendation": 6,
        "navigate": 2,
        "object_counting": 19,
        "penguins_in_a_table": 5,
        "reasoning_about_colored_objects": 18,
        "ruin_names": 6,
        "salient_translation_error_detection": 6,
        "snarks": 2,
        "sports_understanding": 2,
        "temporal_sequences": 4,
        "tracking_shuffled_objects_five_objects": 5,
        "tracking_shuffled_objects_seven_objects": 7,
        "tracking_shuffled_objects_three_objects": 3,
        "web_of_lies": 2,
    },
    "math": {
        "algebra": None,
        "counting_and_prob": None,
        "geometry": None,
        "intermediate_algebra": None,
        "num_theory": None,
        "prealgebra": None,
        "precalculus": None,
    },
    "gpqa": {"diamond": 4, "extended": 4, "main": 4},
    "musr": {"murder_mysteries": 2, "object_placements": 5, "team_allocation": 3},
}
_SHORT_SUBTASKS = {"causal_judgement": 187, "penguins_in_a_table": 146, "snarks": 178}
BBH_SIZES = {subtask: _SHORT_SUBTASKS.get(subtask, 250) for subtask in OPTIONS["bbh"]}
V1_SCORES = {
    "ARC": "arc",
    "GSM8K": "gsm8k",
    "HellaSwag": "hellaswag",
    "MMLU": "mmlu",
    "TruthfulQA": "truthfulqa",
    "Winogrande": "winogrande",
}
V2_SCORES = {
    "IFEval Raw": "ifeval",
    "BBH Raw": "bbh",
    "MATH Lvl 5 Raw": "math",
    "GPQA Raw": "gpqa",
    "MUSR Raw": "musr",
    "MMLU-PRO Raw": "mmlu_pro",
}
_FLAGS = {"Flagged": "flagged", "MoE": "moe", "Merged": "merged"}
SOURCE = "results_tree"
_STAMP = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:T(\d\d)\D(\d\d)\D(\d\d)(?:\.(\d{6}))?)?")


def chance_levels(benchmark: str) -> dict[str, float]:
    """The expected accuracy of blind guessing on each subtask."""
    return {subtask: 1 / count if count else 0.0 for subtask, count in OPTIONS[benchmark].items()}


def load_subtasks(raw: Path, name: str, account: Accounting) -> Collection:
    """Accuracy by model and subtask, from the user's own `raw/results/` if any, or else the pinned runs."""
    benchmark = name.removeprefix("subtasks_")
    own_runs, _ = read_own_runs(raw, account)
    runs = own_runs[benchmark] if own_runs else pinned_runs(raw, benchmark)
    return Collection(tables={name: latest_scores(runs, name, account)})


@lru_cache(maxsize=1)
def read_own_runs(raw: Path, account: Accounting) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """The runs by benchmark, and the unreadable files. Four data sets share one reading of the tree."""
    return read_results_tree(raw / "results", account)


def pinned_runs(raw: Path, benchmark: str) -> pd.DataFrame:
    """One row per evaluation run: `model`, `date`, and a column per subtask."""
    runs = pd.read_parquet(raw / "drift" / f"{benchmark}_scores.parquet")
    runs = runs.rename(columns={"model_name": "model", "evaluation_date": "date"})
    return runs.rename(columns=lambda column: column.removeprefix(f"{benchmark}_"))


def latest_scores(runs: pd.DataFrame, source: str, account: Accounting) -> pd.DataFrame:
    """Each model's latest run that has scores.

    Runs of one date are ordered by their scores, subtask by subtask, so file order never decides.
    """
    subtasks = sorted(runs.columns.difference(["model", "date"]))
    account.read(source, len(runs))
    runs = account.drop(source, runs, runs[subtasks].isna().all(axis=1), "run without scores")
    earlier = runs["date"] < runs.groupby("model")["date"].transform("max")
    runs = account.drop(source, runs, earlier, "the model has a later run")
    runs = runs.sort_values(["model", *subtasks], na_position="first")
    runs = account.drop(source, runs, runs.duplicated("model", keep="last"), "tie on the latest date")
    account.kept(source, len(runs))
    return runs.set_index("model")[subtasks]


def v2_listings(raw: Path) -> pd.DataFrame:
    """Leaderboard v2's table, with one row per model and precision, as the drift study counts them."""
    contents = pd.read_parquet(raw / "drift" / "models.parquet").sort_values("eval_name")
    listings = _common_columns(contents, "fullname", V2_SCORES)
    return listings.assign(
        date=pd.to_datetime(contents["Upload To Hub Date"], errors="coerce"),
        chat_template=contents["Chat Template"],
        base_model=contents["Base Model"],
    ).reset_index(drop=True)


def v1_listings(raw: Path) -> pd.DataFrame:
    """Leaderboard v1's table, with one row per model and precision. Scores are shares, not percentages."""
    contents = pd.read_csv(raw / "sloth" / "leaderboard_v1.csv")
    listings = _common_columns(contents, "Model", V1_SCORES)
    listings[list(V1_SCORES.values())] /= 100
    # This export stores the leaderboard's "hide" filters, so False means flagged, merged or MoE.
    listings[list(_FLAGS.values())] = ~listings[list(_FLAGS.values())]
    return listings.assign(date=pd.to_datetime(contents["date"].str[:10]))


def one_row_per_model(listings: pd.DataFrame, source: str, account: Accounting) -> pd.DataFrame:
    """Of a model's listings, keep one with a known architecture and date, the latest first.

    A model flagged in any listing is flagged. One listed both with and without a chat template has neither.
    """
    account.read(source, len(listings))
    by_model = listings.groupby("model")
    listings = listings.assign(
        flagged=by_model["flagged"].transform("any"), known=listings["architecture"].notna()
    )
    if "chat_template" in listings:
        consistent = by_model["chat_template"].transform("nunique") == 1
        listings["chat_template"] = listings["chat_template"].astype("boolean").where(consistent)
    first = ["model", "known", "date", "precision"]
    listings = listings.sort_values([*first, *listings.columns.difference(first)], na_position="first")
    listings = account.drop(source, listings, listings.duplicated("model", keep="last"), "model listed again")
    account.kept(source, len(listings))
    return listings.drop(columns="known").set_index("model")


def _common_columns(contents: pd.DataFrame, name_column: str, scores: dict[str, str]) -> pd.DataFrame:
    names = {
        name_column: "model",
        "Architecture": "architecture",
        "#Params (B)": "size",
        "Precision": "precision",
    }
    names |= _FLAGS | scores
    table = contents[list(names)].rename(columns=names)
    return table.assign(
        architecture=table["architecture"].mask(table["architecture"].isin(["?", "Unknown"])),
        size=table["size"].astype(float).where(table["size"] > 0),
        type=contents["Type"].str.extract(r"(continuously|pretrained|fine-tuned|chat|merge|multimodal)")[0],
    )


def read_results_tree(folder: Path, account: Accounting) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Each benchmark's runs, and the `file` and `reason` of every results file that could not be read.

    A run is one row: `model`, `date`, and a column per subtask. An absent or empty folder has no runs.
    """
    unreadable = []
    runs = []
    in_use = folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())
    files = _results_files(folder) if in_use else []
    for file in tqdm(files, desc="results files", leave=False, delay=2, mininterval=1):
        try:
            runs.append(_read_run(folder, file))
        except InputError as error:
            unreadable.append((file.as_posix(), str(error)))
    skipped = pd.DataFrame(unreadable, columns=["file", "reason"], dtype=str)
    if not in_use:
        return {}, skipped

    account.read(SOURCE, len(files))
    account.dropped(SOURCE, "unreadable file", len(skipped))
    account.kept(SOURCE, len(runs))
    tables = {benchmark: pd.DataFrame([run[benchmark] for run in runs]) for benchmark in OPTIONS}
    empty = [name for name, table in tables.items() if table.iloc[:, 2:].isna().all(axis=None)]
    if empty:
        example = f" ({unreadable[0][0]}: {unreadable[0][1]})" if unreadable else ""
        raise InputError(
            f"{folder} has no scores for {name_some(empty)}: it holds {len(files):,} files named "
            f"results_<stamp>.json, of which {len(skipped):,} are unreadable{example}. Put a download of "
            "open-llm-leaderboard/results there, or remove the folder to use the pinned score tables."
        )
    if unreadable:
        warn(f"Skipped {len(skipped):,} unreadable results file(s): {name_some(skipped['file'])}.")
    return tables, skipped


def _results_files(folder: Path) -> list[Path]:
    """Paths within `folder`. Hidden folders hold git's and the Hub client's own records."""
    files = (path.relative_to(folder) for path in folder.rglob("results_*.json"))
    visible = (file for file in files if not any(part.startswith(".") for part in file.parts))
    return sorted(visible, key=Path.as_posix)


def _read_run(folder: Path, file: Path) -> dict[str, dict[str, Any]]:
    content = _read_json(folder / file)
    if not isinstance(content, dict) or not isinstance(content.get("results"), dict):
        raise InputError("it has no `results` object")
    identity = {"model": _model(content, file), "date": _date(file)}
    return {
        benchmark: identity | {name: _score(content["results"], benchmark, name) for name in subtasks}
        for benchmark, subtasks in OPTIONS.items()
    }


def _read_json(path: Path) -> Any:
    """Reasons leave out the path, which would tie them to one machine."""
    try:
        text = read_text(path)
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror})") from None
    except InputError:
        raise InputError("it is not text") from None
    if text.startswith("version https://git-lfs"):
        raise InputError("it is a Git LFS pointer: run `git lfs pull`")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error})" if text.strip() else "it is empty") from None


def _model(content: dict[str, Any], file: Path) -> str:
    name = content.get("model_name")
    if isinstance(name, str) and name.strip():
        return name.strip()
    if "__" in file.parent.name or len(file.parts) == 2:
        return file.parent.name.replace("__", "/", 1)
    if len(file.parts) > 2:
        return "/".join(file.parts[-3:-1])
    raise InputError("it has no `model_name` and is not in a model's folder")


def _date(file: Path) -> datetime:
    if stamp := _STAMP.search(file.name):
        year, month, day, hour, minute, second, microsecond = (int(part or 0) for part in stamp.groups())
        try:
            return datetime(year, month, day, hour, minute, second, microsecond)
        except ValueError:
            pass
    raise InputError("its name has no valid date, as in results_2024-07-18T03-07-17.091809.json")


def _score(results: dict[str, Any], benchmark: str, subtask: str) -> float:
    suffix, metric = ("_hard", "exact_match,none") if benchmark == "math" else ("", "acc_norm,none")
    task = f"leaderboard_{benchmark}_{subtask}{suffix}"
    scores = results.get(task) or {}
    if not isinstance(scores, dict):
        raise InputError(f"{task} is not an object of scores")
    value = scores.get(metric)
    if value in (None, "", "N/A"):
        return math.nan
    try:
        if not (float(value) < 0 or float(value) > 1):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{task} has the score {value!r:.40}, which is not a number from 0 to 1")
