"""Evidence of flawed items.

MMLU-Redux (Gema et al.) and GSM8K-Platinum (Vendrow et al.) hold flaws that people verified. M3IRT (Uebayashi
et al.) holds runs of vision models with the image, without it, and with no question either.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from irtbench.responses import Responses
from study.workspace import Accounting, Collection

LETTERS = np.array(list("ABCD"))
_MODELS = slice(4, 18)  # the columns after the 14 models are derived from them
# The prefix of each condition's columns, by the suffix of its matrix's name.
_CONDITIONS = {"": "", "_no_image": "<no_image>", "_no_info": "<no_info>"}
# A lineage is one maker's series, known by the start of a model's name.
_SERIES = "^(gemini|gpt|grok|haiku|sonnet|llama|minimax|nova|pixtr|qwen|simulated[0-9])"


def load_mmlu_redux(raw: Path, name: str, account: Accounting) -> Collection:
    """By item: its `domain`, `key`, `flawed` and `wrong_key`; and in a second table, each model's letter."""
    paths = sorted((raw / "mmlu_redux").glob("*.csv"))
    table = pd.concat({path.stem: pd.read_csv(path) for path in paths})
    subjects = table.index.get_level_values(0)
    table.index = pd.Index([f"{subject}/{row}" for subject, row in table.index], name="item")
    letters = table.iloc[:, _MODELS].apply(lambda column: column.str.strip())
    labels = {
        "domain": subjects,
        "key": LETTERS[table["groundtruth_answer"]],
        "flawed": table["error_type"] != "ok",
        "wrong_key": table["error_type"] == "wrong_groundtruth",
    }
    answers = letters.where(letters.isin(LETTERS))
    return Collection(tables={name: pd.DataFrame(labels), "mmlu_redux_answers": answers})


def load_gsm8k_platinum(raw: Path, name: str, account: Accounting) -> Collection:
    """By `doc_id`: `wrong_key` if the review revised the key; `flawed` if so, or if it rejected the item."""
    original = pd.read_json(raw / "text" / "gsm8k.jsonl", lines=True)
    kept = pd.read_json(raw / "text" / "gsm8k_platinum.jsonl", lines=True)
    revised = _final_number(kept["gt_solution"]).set_axis(kept["problem"].str.strip())
    reviewed = original["question"].str.strip().map(revised)
    wrong_key = reviewed.notna() & (reviewed != _final_number(original["answer"]))
    labels = pd.DataFrame({"flawed": reviewed.isna() | wrong_key, "wrong_key": wrong_key})
    return Collection(tables={name: labels.set_axis(labels.index.astype(str).rename("item"))})


def simulate_mmlu_redux(rng: np.random.Generator, name: str) -> Collection:
    """Fourteen models on six subjects. Half of the flaws are wrong keys, and the others leave no trace."""
    domain = np.repeat(["virology", *(f"subject_{number}" for number in range(5))], 100)
    items = pd.Index([f"{subject}/{row % 100}" for row, subject in enumerate(domain)], name="item")
    flawed = rng.random(len(items)) < np.where(domain == "virology", 0.4, 0.05)
    wrong_key = flawed & (rng.random(len(items)) < 0.5)
    truth = rng.integers(4, size=len(items))
    knows = rng.random((len(items), 14)) < expit(rng.normal(2, 2, (len(items), 1)) + np.linspace(-1, 1, 14))
    chosen = np.where(knows, truth[:, None], rng.integers(4, size=knows.shape))
    labels = {
        "domain": domain,
        "key": LETTERS[(truth + wrong_key) % 4],
        "flawed": flawed,
        "wrong_key": wrong_key,
    }
    answers = pd.DataFrame(LETTERS[chosen], items, [f"simulated-{number}" for number in range(14)])
    return Collection(tables={name: pd.DataFrame(labels, items), "mmlu_redux_answers": answers})


def simulate_gsm8k_platinum(rng: np.random.Generator, name: str) -> Collection:
    """Labels that have nothing to do with the simulated answers, so no rule should find them."""
    draw = pd.Series(rng.permutation(240), pd.RangeIndex(240).astype(str).rename("item"))
    return Collection(tables={name: pd.DataFrame({"flawed": draw < 24, "wrong_key": draw < 8})})


def _final_number(solutions: pd.Series) -> pd.Series:
    return solutions.str.split("####").str[-1].str.replace(",", "").astype(float)


def load_vision(raw: Path, name: str, account: Accounting) -> Collection:
    """The matrices `<name>`, `<name>_no_image` and `<name>_no_info`, of the same models and items."""
    table = pd.read_csv(raw / "vision" / f"{name}.csv", index_col=0)
    items = [column for column in table if not re.match("<no_[a-z]+>", column)]
    account.read(name, len(table))
    account.kept(name, table.index.nunique())
    runs = {
        suffix: table[[prefix + item for item in items]].set_axis(items, axis=1)
        for suffix, prefix in _CONDITIONS.items()
    }
    return _vision_collection(name, runs)


def simulate_vision(rng: np.random.Generator, name: str) -> Collection:
    """Eight series of three models that know some answers and else guess. A fifth of items need no image."""
    models = [f"simulated{series}-{size}" for series in range(8) for size in range(3)]
    knows = rng.random((len(models), 200)) < expit(rng.normal(size=(len(models), 1)) + rng.normal(size=200))
    known = {"": knows, "_no_image": knows & (rng.random(200) < 0.2), "_no_info": False}
    runs = {key: pd.DataFrame(mask | (rng.random(knows.shape) < 0.25), models) for key, mask in known.items()}
    return _vision_collection(name, runs)


def _vision_collection(name: str, runs: dict[str, pd.DataFrame]) -> Collection:
    """The files spell a model's name in different ways, so each benchmark's models are its own."""
    spelled = runs[""].index.to_series()
    models = pd.Index(f"{name}: " + spelled, name="model")
    series = spelled.str.extract(_SERIES, expand=False).replace({"haiku": "claude", "sonnet": "claude"})
    responses = {name + suffix: Responses.from_frame(run.set_axis(models)) for suffix, run in runs.items()}
    lineages = pd.DataFrame({"lineage": "Vision: " + series.to_numpy()}, models)
    return Collection(responses=responses, tables={"models": lineages})
