"""The populations in which regimes are found, the items on which they are tested, and their shape.

The protocol is published and nothing in it is tuned here, so the sealed lineages are included.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from irtbench.invariance.protocol import (
    Findings,
    Regimes,
    discover,
    examine_groups,
    find_regimes,
    split_models,
)
from irtbench.invariance.regimes import SRRC, variance_explained
from irtbench.parallel import run_tasks
from irtbench.responses import Responses
from study.datasets import V1
from study.intervals import bootstrap_rows, bootstrap_statistics, percentile_table
from study.sources.matrices import BBH_SUBTASK, USER_BBH
from study.sources.scores import BBH_SIZES
from study.workspace import CleanData

TITLES = {
    "bbh_full": "Full BBH",
    "bbh_tracking": "BBH tracking",
    "bbh_tracking_own": "BBH tracking, own score",
    "mmlu_pro_math": "MMLU-Pro math",
    "v1": "Leaderboard v1",
    "v1_panels": "Leaderboard v1, panels",
}
# Those that stand for the study, the closest to the original first. The others are sensitivity checks.
MAIN = ("bbh_full", "bbh_tracking", "mmlu_pro_math", "v1")
_V1_MATRICES = {
    # TruthfulQA's full matrix would cost a third of the models.
    "v1": [name if name in ("arc", "gsm8k") else f"panel_{name}" for name in V1],
    "v1_panels": [f"panel_{name}" for name in V1],
}
ARCHITECTURES = ("Llama", "Qwen2", "Mistral", "Gemma2")
NORMAL_SEPARATION = 2 / np.pi
_AXIS_EDGES = np.linspace(-3.5, 3.5, 29)


@dataclass(frozen=True)
class Population:
    """Regimes, and by analysis the answers that are tested for DIF between them.

    Analyses in `matched_outside` match on the profile's overall score, and the others on their own items.
    """

    regimes: Regimes
    tests: dict[str, Responses]
    matched_outside: tuple[str, ...] = ()

    def score(self, analysis: str) -> pd.Series | None:
        if analysis not in self.matched_outside:
            return None
        profile = self.regimes.profile
        return pd.Series(self.regimes.estimator.overall_score(profile), profile.index)

    def main(self) -> "Population":
        tests = {name: test for name, test in self.tests.items() if name in MAIN}
        return Population(self.regimes, tests, self.matched_outside)

    def examine(self, *, lineages: pd.Series | None, n_draws: int, seed: int) -> dict[str, Findings]:
        contrast = self.regimes.sides, self.regimes.compared, self.regimes.models["held_out"]
        return {
            name: examine_groups(
                test, *contrast, lineages=lineages, score=self.score(name), n_draws=n_draws, seed=seed
            )
            for name, test in self.tests.items()
        }


def find_populations(clean: CleanData, *, seed: int, main_only: bool = False) -> dict[str, Population]:
    """Split each population and find its regimes. A user's full BBH table, if there is one, comes first."""
    models = clean.models()
    matrices = {
        name: _joined(clean, parts) for name, parts in _V1_MATRICES.items() if name in MAIN or not main_only
    }

    def whole_protocol(name: str, responses: Responses) -> Population:
        regimes, test = discover(responses, lineages=models["lineage"], families=models["family"], seed=seed)
        return Population(regimes, {name: test})

    found = {}
    if USER_BBH in clean.names("responses"):
        found[USER_BBH] = whole_protocol(USER_BBH, clean.responses(USER_BBH, include_sealed=True))
    bbh = _bbh_substitute(clean, models, seed)
    found["bbh"] = bbh.main() if main_only else bbh
    return found | {name: whole_protocol(name, responses) for name, responses in matrices.items()}


def examine_all(
    populations: dict[str, Population], lineages: pd.Series | None, *, n_draws: int, seed: int
) -> dict[str, Findings]:
    """The findings of every analysis, by its name."""
    examine = partial(Population.examine, lineages=lineages, n_draws=n_draws, seed=seed)
    parts = run_tasks(examine, populations.values())
    return {name: findings for part in parts for name, findings in part.items()}


def _bbh_substitute(clean: CleanData, models: pd.DataFrame, seed: int) -> Population:
    profile = clean.table("subtasks_bbh").drop(columns=BBH_SUBTASK).dropna()
    sizes = pd.Series(BBH_SIZES)[profile.columns]
    held_out = split_models(profile.index, lineages=models["lineage"], families=models["family"], seed=seed)
    tracking, math = (
        whole.select(models=whole.models.intersection(profile.index))
        for whole in (
            clean.responses(name, include_sealed=True) for name in ("bbh_tracking_five", "mmlu_pro_math")
        )
    )
    tests = {"bbh_tracking": tracking, "bbh_tracking_own": tracking, "mmlu_pro_math": math}
    return Population(find_regimes(profile, sizes, held_out, seed=seed), tests, ("bbh_tracking",))


def _joined(clean: CleanData, names: Sequence[str]) -> Responses:
    """The models that have every matrix, with the benchmarks as domains."""
    parts = {
        name.removeprefix("panel_"): clean.responses(name, include_sealed=True).to_frame() for name in names
    }
    frame = pd.concat(parts, axis=1, join="inner")
    domains = {f"{benchmark}/{item}": benchmark for benchmark, item in frame.columns}
    return Responses(frame.to_numpy(), frame.index, domains, domains=domains)


def architectures(models: pd.DataFrame) -> pd.Series:
    """One of `ARCHITECTURES`, or `other`. An unknown one stays missing."""
    name = models["architecture"].str.removesuffix("ForCausalLM").str.removesuffix("Model")
    return name.where(name.isin(ARCHITECTURES) | name.isna(), "other")


def describe_regimes(
    regimes: Regimes, models: pd.DataFrame, *, n_refits: int, n_draws: int, seed: int
) -> pd.DataFrame:
    """A population's clustering in figures, with limits from resampling lineages."""
    held_out, lineages = regimes.models["held_out"], models["lineage"].loc[regimes.models.index]
    counts = {
        "k": regimes.estimator.n_regimes_,
        "models": len(held_out),
        "evaluation": held_out.sum(),
        "lineages": lineages.nunique(),
        "domains": len(regimes.sizes),
        "items": regimes.sizes.sum(),
    }
    known = regimes.models.assign(
        position=axis_position(regimes), architecture=architectures(models), family=models["family"]
    )
    parts = [
        pd.DataFrame({"estimate": counts}, dtype=float),
        _refits(regimes.estimator, regimes.profile[~held_out], lineages[~held_out], n_refits, seed),
        bootstrap_statistics(_along_the_axis, known, lineages, n_draws=n_draws, seed=seed),
    ]
    return pd.concat(parts).rename_axis("statistic")


def _refits(
    fitted: SRRC, discovery: pd.DataFrame, lineages: pd.Series, n_refits: int, seed: int
) -> pd.DataFrame:
    statistics = ["stability", "balance", "r2"]
    rows = []
    for resample in bootstrap_rows(lineages, n_refits, seed=seed):
        refit = clone(fitted).set_params(k=[fitted.n_regimes_], min_size=1).fit(discovery.iloc[resample])
        repeats = adjusted_rand_score(fitted.labels_, refit.predict(discovery))
        rows.append({**refit.selection_.iloc[0][statistics], "refit_agreement": repeats})
    draws = pd.DataFrame(rows)
    chosen = fitted.selection_.loc[fitted.n_regimes_, statistics]
    return percentile_table({**chosen, "refit_agreement": draws["refit_agreement"].mean()}, draws)


def _along_the_axis(models: pd.DataFrame) -> dict[str, float]:
    known = models.dropna(subset="architecture")
    return {
        "architecture_r2": variance_explained(known["position"], known["architecture"]),
        "family_r2": variance_explained(known["position"], known["family"]),
        "separation": separation(models["position"].to_numpy()[models["held_out"]]),
    }


def regime_members(regimes: Regimes, models: pd.DataFrame) -> pd.DataFrame:
    """How many models of each architecture each regime has."""
    table = regimes.models.assign(architecture=architectures(models)).fillna({"architecture": "unknown"})
    return table.groupby(["regime", "architecture"]).size().to_frame("models")


def axis_histogram(regimes: Regimes, models: pd.DataFrame) -> pd.DataFrame:
    """Models by architecture along the regime axis. The outermost bins take whatever lies beyond them."""
    position = axis_position(regimes)
    centres = (_AXIS_EDGES[:-1] + _AXIS_EDGES[1:]) / 2
    binned = pd.Series(centres[np.digitize(position, _AXIS_EDGES[1:-1])], position.index, name="position")
    kind = architectures(models).loc[position.index].fillna("other")
    counts = pd.crosstab(binned, kind).reindex(index=centres, columns=[*ARCHITECTURES, "other"], fill_value=0)
    return counts.rename_axis(index="position", columns=None)


def axis_position(regimes: Regimes) -> pd.Series:
    """Each model's residual profile projected on the line from the focal to the reference regime, in SDs.

    The line comes from discovery models. Residuals keep their length here, because scaling them to
    unit length makes two clumps even of a normal cloud.
    """
    residuals = regimes.estimator.residuals(regimes.profile)
    discovery = ~regimes.models["held_out"]
    reference, focal = (
        residuals[discovery & (regimes.sides == name)].mean(axis=0) for name in regimes.compared
    )
    position = residuals @ (reference - focal)
    return pd.Series(position / position[discovery].std(), regimes.profile.index, name="position")


def separation(position: ArrayLike) -> float:
    """The share of variance that the best cut in two explains: 2/pi for a normal, 1 for two points."""
    centred = np.sort(np.asarray(position, dtype=float)) - np.mean(np.asarray(position))
    n = len(centred)
    below = np.arange(1, n)
    between = centred.cumsum()[:-1] ** 2 * n / (below * (n - below))
    return float(between.max() / (centred @ centred))


def describe_clustering(regimes: Regimes) -> dict[str, float]:
    estimator = regimes.estimator
    return {
        "k": estimator.n_regimes_,
        "stability": estimator.selection_["stability"][estimator.n_regimes_],
        "separation": separation(axis_position(regimes)[regimes.models["held_out"]]),
    }
