"""The banks that later notebooks use, and the report of how they were fitted."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from irtbench.ability.scorecard import with_scores
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.parallel import run_tasks
from study.clean import CleanData
from study.datasets import DATASETS, joining

FULL = joining("calibration")
NAMES = (*FULL, *joining("panel calibration"))
_ABILITY_COLUMNS = ["theta", "se", "accuracy", "lz", "n_items", "range"]


def fit_bank(clean: CleanData, name: str) -> Bank:
    """A filtered 3PL without the sealed lineages, with the record that scoring a harness log needs."""
    responses = clean.responses(name)
    bank = with_scores(calibrate(responses, "3pl"), responses)
    assert bank.abilities is not None
    dataset = DATASETS[name]
    source = f"Open LLM Leaderboard {dataset.leaderboard}" if dataset.leaderboard else dataset.title
    bank = replace(
        bank,
        abilities=bank.abilities[_ABILITY_COLUMNS],
        name=name,
        date=_last_date(clean, name, responses.models),
        population=f"{len(responses.models):,} {'simulated' if clean.simulated else source} models",
    )
    harness = dataset.harness
    if harness is None:
        return bank
    protocol = {"chat_template": harness.chat_template, "stop_tokens": harness.stop_tokens}
    return replace(
        bank,
        warnings=[*bank.warnings, *filter(None, [harness.revised])],
        metric=harness.metric,
        shots=harness.shots,
        harness={"task": harness.task, "filter": harness.filter},
        protocol={name: setting for name, setting in protocol.items() if setting is not None},
        ids_verified=harness.ids_verified and not clean.simulated,
    )


def describe_bank(bank: Bank) -> pd.DataFrame:
    """One row: sizes, convergence, the items left out by reason, and typical parameters."""
    assert bank.abilities is not None
    reasons = bank.excluded["reason"]
    row = {
        "models": bank.fit["n_models"],
        "items": len(bank) + len(reasons),
        "kept": len(bank),
        "converged": bank.fit["converged"],
        "log_likelihood": bank.fit["log_likelihood"],
        **{
            reason.replace(" ", "_").replace("-", "_"): (reasons == reason).sum()
            for reason in ("no variance", "too easy", "backwards", "low point-biserial")
        },
        "negative_slopes": (bank.items["a"] < 0).sum(),
        "median_a": bank.items["a"].median(),
        "max_a": bank.items["a"].max(),
        "median_se": bank.abilities["se"].median(),
        "out_of_range": (bank.abilities["range"] != "").mean(),
    }
    return pd.DataFrame([row])


def _last_date(clean: CleanData, name: str, models: pd.Index) -> str | None:
    """The day of the newest model. A bank ages from then, and the day of the fit would differ in a rerun."""
    evaluated = clean.table("evaluation_dates")
    dates = evaluated[name] if name in evaluated else clean.models()["date"]
    last = dates.reindex(models).max()
    return None if pd.isna(last) else f"{last:%Y-%m-%d}"


def by_bank(
    analysis: Callable[..., pd.DataFrame], subjects: Mapping[str, Any], **options: Any
) -> pd.DataFrame:
    """The analysis of each subject, stacked under the subject's name as `bank`."""
    tables = run_tasks(partial(analysis, **options), subjects.values(), label=analysis.__name__)
    return pd.concat(dict(zip(subjects, tables, strict=True)), names=["bank"])
