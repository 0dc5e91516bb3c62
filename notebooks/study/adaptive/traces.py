"""An audit of ATLAS's published traces, with its published banks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from irtbench.ability.adaptive import PRESETS, Posterior
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.resampling import Z
from study.adaptive.replication import RANDOM_LENGTH, THRESHOLDS, exposure, on_fine_grid
from study.intervals import bootstrap_means
from study.ledger import published
from study.short_tests import intervals, resample
from study.workspace import CleanData


def rescore_traces(traces: pd.DataFrame, bank: Bank) -> pd.DataFrame:
    """Our final `theta` and `se` for each model's trace, from ATLAS's estimator."""
    positions = traces.assign(item=bank.items.index.get_indexer(traces["item"]))
    items, answers = (
        positions.pivot(index="model", columns="step", values=name) for name in ("item", "response")
    )
    posterior = Posterior(bank, PRESETS["atlas"], len(items))
    for step in items:
        posterior.update(items[step].fillna(0).to_numpy(int), answers[step].to_numpy(float))
    return pd.DataFrame({"theta": posterior.theta, "se": posterior.se}, index=items.index)


def trace_accuracy(traces: pd.DataFrame, theta: pd.Series, bank: Bank) -> pd.DataFrame:
    """p-IRT accuracy by the `plain` formula, and as the `released` script has it: c where a <= 0."""
    answers = _answers(traces, bank).loc[theta.index]
    a, _, c = bank.parameters
    chance = bank.probability(theta)
    predictions = {"plain": chance, "released": np.where(a <= 0, c, chance)}
    return pd.DataFrame(
        {name: answers.where(answers.notna(), p).mean(axis=1) for name, p in predictions.items()}
    )


def recompute(clean: CleanData, benchmark: str) -> pd.DataFrame:
    """ATLAS's summary figures from its own traces, by threshold. Exact, so without intervals."""
    bank, whole = _bank(clean, benchmark), clean.published(f"atlas_scores_{benchmark}")
    rows = {}
    for threshold, traces in clean.published(f"atlas_traces_{benchmark}").groupby("threshold"):
        ours, theirs = rescore_traces(traces, bank), traces.sort_values("step").groupby("model").last()
        missed = trace_accuracy(traces, ours["theta"], bank).sub(whole["accuracy"], axis=0).abs().mean()
        rows[threshold] = {
            "traces": len(ours),
            "reproduced": int(((ours["theta"] - theirs["theta"]).abs() < 1e-5).sum()),
            "ability_error": (ours["theta"] - whole["theta"]).abs().mean(),
            "n_items": theirs["step"].mean(),
            "plain_error": missed["plain"],
            "released_error": missed["released"],
            "negative_slopes": (bank.items["a"] <= 0).mean(),
            **exposure(_answers(traces, bank).notna()),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("threshold")
    relative = table["ability_error"] / published(f"atlas.{benchmark}.random_ability_error").value
    return table.assign(ies=relative * table["n_items"] / RANDOM_LENGTH)


def trace_coverage(clean: CleanData, benchmark: str, n_draws: int) -> pd.DataFrame:
    """How often the finest published tests' 95% intervals hold ATLAS's own whole-bank ability."""
    bank, whole = _bank(clean, benchmark), clean.published(f"atlas_scores_{benchmark}")["theta"]
    traces = clean.published(f"atlas_traces_{benchmark}")
    traces = traces[traces["threshold"] == THRESHOLDS[0]]
    scorings = {
        "published": traces.sort_values("step").groupby("model").last(),
        "fine grid": on_fine_grid(_answers(traces, bank), bank),
    }
    covered = {name: (scores["theta"] - whole).abs() <= Z * scores["se"] for name, scores in scorings.items()}
    table = bootstrap_means(pd.DataFrame(covered), clean.models()["lineage"], n_draws=n_draws)
    return table.rename_axis("scoring")


def reference_ratio(clean: CleanData, benchmarks: Sequence[str], n_draws: int) -> pd.DataFrame:
    """The finest published tests' error against the whole bank's EAP, over that against its WLE.

    Only the models whose full run we have can be scored again.
    """
    errors = pd.concat({name: _reference_errors(clean, name) for name in benchmarks}, names=["benchmark"])
    draws = resample(errors, clean.models()["lineage"], n_draws)
    return intervals(draws.xs("eap", level="statistic") / draws.xs("wle", level="statistic"))


def _reference_errors(clean: CleanData, benchmark: str) -> pd.DataFrame:
    bank, full = _bank(clean, benchmark), clean.responses(benchmark, include_sealed=True)
    traces = clean.published(f"atlas_traces_{benchmark}")
    theta = traces[traces["threshold"] == THRESHOLDS[0]].sort_values("step").groupby("model")["theta"].last()
    full = full.select(models=full.models.intersection(theta.index))
    whole = pd.DataFrame(
        {name: estimate_abilities(full, bank, method=name)["theta"] for name in ("wle", "eap")}
    )
    return whole.sub(theta[full.models], axis=0).abs()


def _bank(clean: CleanData, benchmark: str) -> Bank:
    return Bank(items=clean.published(f"atlas_bank_{benchmark}"))


def _answers(traces: pd.DataFrame, bank: Bank) -> pd.DataFrame:
    answers = traces.pivot(index="model", columns="item", values="response")
    return answers.reindex(columns=bank.items.index).astype(float)
