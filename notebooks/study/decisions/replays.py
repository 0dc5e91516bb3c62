"""Decisions replayed on recorded answers, each against what the full run would have decided.

Each function gives a row per replayed test. The constants of the tests were fixed before any of this was
run, on models that are in none of these fields, but for `ALL_AGENTS`, Terminal-Bench and MATH-500.
"""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.comparison.gate import gate_verdict
from irtbench.comparison.intervals import difference_interval
from irtbench.parallel import run_tasks
from irtbench.resampling import sample_and_resamples, weighted_means
from irtbench.responses import Responses
from irtbench.sampling.gate import GateTest
from irtbench.sampling.race import race
from irtbench.sampling.replay import plan, replay, replay_models
from irtbench.sampling.sampled_test import AccuracyTest
from study.accuracy import forward
from study.calibration.banks import default_bank
from study.short_tests import AGENTS, LATER, covers, make_cell
from study.workspace import CleanData

ALL_AGENTS = "all_agents"
GAIA = "openhands_gaia"
WITHIN, RACE_WITHIN, FIELD = 0.02, 0.01, 10
GAPS = ["0-2", "2-5", "5-10", "10+"]
MARGINS = (0.05, 0.03)
EPOCHS = {"terminal_bench": 5, "math500": 8}
BUDGET = 0.15  # of the cost of the agent's full run


@dataclass(frozen=True)
class Field:
    """Models to decide among, and a bank of earlier ones, or None."""

    answers: pd.DataFrame
    bank: Bank | None

    @property
    def banks(self) -> dict[str, Bank | None]:
        return {"none": None} | ({} if self.bank is None else {"earlier": self.bank})


def make_field(clean: CleanData, name: str) -> Field:
    """A benchmark's later models, the agents of 2026, or all of SWE-bench Verified's submissions."""
    if name == ALL_AGENTS:
        return Field(clean.responses(AGENTS).to_frame(), None)
    later = forward.later_agents(clean)
    if name == forward.NEW_AGENTS:
        return Field(later.to_frame(), forward.released_bank(clean))
    if name == GAIA:
        everyone = clean.responses(GAIA).to_frame()
        return Field(everyone[everyone.index.isin(later.models)], None)
    cell = make_cell(clean, name, LATER)
    return Field(cell.tested.to_frame(), default_bank(cell.training))


def gates(field: Field, n_baselines: int, n_candidates: int) -> pd.DataFrame:
    """Random pairs of a baseline and a candidate, with and without the bank.

    `edge` is how far the full run's difference would have to move for its verdict to change.
    """
    rng, answers, tables = np.random.default_rng(0), field.answers, []
    for baseline in rng.permutation(answers.index)[:n_baselines]:
        others = answers.loc[rng.permutation(answers.index.drop(baseline))[:n_candidates]]
        gap, low, high = difference_interval((others - answers.loc[baseline]).to_numpy(dtype=float))
        edge = np.minimum(np.abs(low + WITHIN), np.abs(high + WITHIN))
        seeds = rng.integers(2**31, size=len(others))
        for name, bank in field.banks.items():
            gate = GateTest(answers.loc[baseline], within=WITHIN, bank=bank)
            runs = replay(gate, others[gate.items].to_numpy(dtype=float), seeds)
            columns = {
                "bank": name,
                "gap": _binned(np.abs(gap)),
                "edge": _binned(edge),
                "full_margin": (high - low) / 2,
                "model": others.index,
                "baseline": baseline,
                "same": runs["verdict"] == gate_verdict(low, high, WITHIN),
                "share": runs["n_items"] / len(gate.items),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _binned(distances: np.ndarray) -> pd.Categorical:
    return pd.cut(distances.round(9), [0, 0.02, 0.05, 0.1, 2], right=False, labels=GAPS)


def successive_halving(answers: pd.DataFrame, budget: int) -> str:
    """A bandit's pick. Each round spends an equal share of what is left, and drops the worse half.

    The models answer the same items, from the first column on, and a tie goes to the earlier row.
    """
    n_asked = 0
    for rounds_left in range(int(np.ceil(np.log2(len(answers)))), 0, -1):
        more = min(budget // (rounds_left * len(answers)), answers.shape[1] - n_asked)
        n_asked, budget = n_asked + more, budget - more * len(answers)
        totals = answers.iloc[:, :n_asked].sum(axis=1).astype(float)
        answers = answers.loc[totals.nlargest(-(-len(answers) // 2)).index]
    return answers.index[0]


def races(field: Field, n_races: int) -> pd.DataFrame:
    """Random fields of ten. Two rivals are told the race's total: an even split, and successive halving."""
    rng, rows = np.random.default_rng(0), []
    for seed in range(n_races):
        answers = field.answers.loc[rng.permutation(field.answers.index)[:FIELD]]
        behind = answers.mean(axis=1).max() - answers.mean(axis=1)
        is_close = behind <= RACE_WITHIN + 1e-6
        asks = {model: scores.to_dict().get for model, scores in answers.iterrows()}
        result = race(asks, answers.columns, within=RACE_WITHIN, seed=seed)
        shuffled = answers[rng.permutation(answers.columns)]
        even = shuffled.iloc[:, : result.n_items // len(answers)].mean(axis=1)
        right = {
            "right": is_close[result.best],
            "even_right": is_close[even == even.max()].mean(),
            "halving_right": is_close[successive_halving(shuffled, result.n_items)],
        }
        rows.append({"share": result.n_items / answers.size, **right})
    return pd.DataFrame(rows)


def plans(field: Field, n_runs: int) -> pd.DataFrame:
    """Whether the planned range, at the default margin, holds the length of a real test."""
    tested, tables = Responses.from_frame(field.answers), []
    for name, bank in field.banks.items():
        test = AccuracyTest(tested.items if bank is None else bank)
        planned = plan(test).iloc[0]
        runs = replay_models(test, tested, runs=max(1, n_runs // len(tested.models)))
        held = runs["n_items"].between(planned["items_low"], planned["items_high"])
        tables.append(runs[["model", "n_items"]].assign(bank=name, held=held, **planned))
    return pd.concat(tables, ignore_index=True)


def trial_scores(responses: Responses, epochs: int, n_runs: int) -> tuple[pd.Index, np.ndarray]:
    """Models, each repeated, and `epochs` of their real trials of every item, in a random order.

    The data give an item's right and wrong trials, but not their order. Models that lack trials are left out.
    """
    assert responses.trials is not None
    rng = np.random.default_rng(0)
    complete = np.flatnonzero((responses.trials >= epochs).all(axis=1))
    rows = complete.repeat(max(1, n_runs // len(complete)))
    right = (responses.values * responses.trials).round()[rows].astype(int)
    drawn = rng.hypergeometric(right, responses.trials[rows] - right, epochs)
    return responses.models[rows], rng.permuted(np.arange(epochs) < drawn[:, :, None], axis=2).astype(float)


def epochs(responses: Responses, n_epochs: int, n_runs: int) -> pd.DataFrame:
    """Rounds, against the same test on whole items, each of which costs all of its epochs."""
    models, trials = trial_scores(responses, n_epochs, n_runs)
    truth, seeds, tables = trials.mean(axis=(1, 2)), range(len(models)), []
    for margin in MARGINS:
        ours = replay(AccuracyTest(responses.items, margin=margin, epochs=n_epochs), trials, seeds)
        rival = replay(AccuracyTest(responses.items, margin=margin), trials.mean(axis=2), seeds)
        episodes = {"episodes": ours["n_items"], "whole_episodes": n_epochs * rival["n_items"]}
        tables.append(
            pd.DataFrame(
                {
                    "margin": margin,
                    "model": models,
                    "coverage": covers(ours["low"], ours["high"], truth),
                    **episodes,
                }
            )
        )
    return pd.concat(tables, ignore_index=True)


def reruns(responses: Responses, n_models: int, n_runs: int) -> pd.DataFrame:
    """One model against its own other run: how often the difference's interval leaves out 0."""
    rng, tables = np.random.default_rng(0), []
    models, trials = trial_scores(responses, n_runs + 1, n_runs=1)
    for row in rng.permutation(len(models))[:n_models]:
        baseline = pd.Series(trials[row, :, 0], responses.items)
        rules: dict[str, dict] = {"30 items": {"margin": None, "max_items": 30}, "1 point": {"margin": 0.01}}
        seeds = rng.integers(2**31, size=n_runs)
        for rule, settings in rules.items():
            test = AccuracyTest(responses.items, baseline=baseline, **settings)
            runs = replay(test, trials[row, :, 1:].T, seeds)
            differs = (runs["difference_low"] > 0) | (runs["difference_high"] < 0)
            tables.append(pd.DataFrame({"rule": rule, "model": models[row], "differs": differs}))
    return pd.concat(tables, ignore_index=True)


def budgets(clean: CleanData, n_runs: int) -> pd.DataFrame:
    """Tests of the agents of 2026 that stop on their real costs. An unknown cost is not given."""
    field = make_field(clean, forward.NEW_AGENTS)
    assert field.bank is not None
    costs = clean.table(f"{forward.NEW_AGENTS}_costs").loc[field.answers.index, field.answers.columns]
    costs, rows = costs[costs.notna().mean(axis=1) > 0.9], []
    for seed in range(n_runs):
        model = costs.index[seed % len(costs)]
        scores, prices = field.answers.loc[model], costs.loc[model]
        replies = pd.DataFrame({"score": scores, "cost": prices.astype(object).where(prices.notna(), None)})
        budget = BUDGET * prices.sum()
        test = AccuracyTest(field.bank, margin=None, budget=budget, seed=seed).run(
            replies.to_dict("index").get
        )
        rows.append(
            {
                "model": model,
                "coverage": covers(*test.accuracy_interval, scores.mean()),
                "bias": test.accuracy - scores.mean(),
                "spent": test.cost / budget,
                "failure_cost": prices[scores == 0].mean() / prices[scores == 1].mean(),
            }
        )
    return pd.DataFrame(rows)


def summarise_decisions(runs: pd.DataFrame, by: list[str], lineages: pd.Series, n_draws: int) -> pd.DataFrame:
    """Means by group and statistic, with limits from resampling the lineages of the models in each run.

    Races have no one model, and are resampled themselves. Where all runs agree, so do all resamples, so the
    limits of a share always reach 1 / runs beyond it, three times over (the rule of three).
    """
    tables = {}
    for labels, part in runs.groupby(by, observed=True, sort=False):
        values = part.drop(columns=[*by, "model", "baseline"], errors="ignore")
        weights = np.ones((n_draws + 1, len(part)))
        groups = part.filter(["model", "baseline"]) if "model" in part else part.index.to_frame()
        units = pd.Index(np.unique(groups))
        drawn = sample_and_resamples(
            lineages[units] if "model" in part else units.to_series(), n_draws, seed=0
        )
        for column in groups:
            weights *= drawn[:, units.get_indexer(groups[column])]
        means = weighted_means(values.astype(float), weights)
        means = means.assign(**_ratio_or_median(values, means, weights))
        low, high = means.iloc[1:].quantile([0.025, 0.975]).to_numpy()
        table = pd.DataFrame({"estimate": means.iloc[0], "low": low, "high": high})
        for share in values.select_dtypes(bool):
            estimate, low, high = table.loc[share]
            table.loc[share, "low"] = np.fmin(low, max(estimate - 3 / len(part), 0))
            table.loc[share, "high"] = np.fmax(high, min(estimate + 3 / len(part), 1))
        table.loc["runs"] = len(part)
        tables[labels] = table
    return pd.concat(tables, names=[*by, "statistic"]).round(4)


def _ratio_or_median(values: pd.DataFrame, means: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The statistics that are not plain means."""
    if "episodes" in values:
        return {"ratio": (means["episodes"] / means["whole_episodes"]).to_numpy()}
    if "share" not in values:
        return {}
    order = values["share"].to_numpy().argsort()
    below = weights[:, order].cumsum(axis=1)
    median = values["share"].to_numpy()[order][(below >= below[:, -1:] / 2).argmax(axis=1)]
    return {"median_share": np.where(below[:, -1] > 0, median, np.nan)}


def run_all(clean: CleanData, sizes: SimpleNamespace) -> dict[str, pd.DataFrame]:
    """A table of estimates for each kind of decision, by `field` first."""
    names = [*sizes.fields, *EPOCHS]
    tables: dict[str, list[pd.DataFrame]] = {}
    parts = run_tasks(partial(_replay_field, clean, sizes), names, label="Fields")
    for name, found in zip(names, parts, strict=True):
        for kind, runs in found.items():
            tables.setdefault(kind, []).append(runs.assign(field=name))
    lineages = clean.models()["lineage"]
    labels = {
        "gate": ["bank", "gap"],
        "gate_edge": ["bank", "edge"],
        "plan": ["bank"],
        "epochs": ["margin"],
        "reruns": ["rule"],
    }
    joined = {kind: pd.concat(parts, ignore_index=True) for kind, parts in tables.items()}
    by_gap, joined["gate_edge"] = joined["gate"].drop(columns="edge"), joined["gate"].drop(columns="gap")
    joined["gate"] = pd.concat([by_gap, by_gap.assign(gap="any")], ignore_index=True)
    return {
        kind: summarise_decisions(runs, ["field", *labels.get(kind, [])], lineages, sizes.draws)
        for kind, runs in joined.items()
    }


def _replay_field(clean: CleanData, sizes: SimpleNamespace, name: str) -> dict[str, pd.DataFrame]:
    if name in EPOCHS:
        responses = clean.responses(name)
        return {
            "epochs": epochs(responses, EPOCHS[name], sizes.runs),
            "reruns": reruns(responses, sizes.rerun_models, 4),
        }
    field = make_field(clean, name)
    found = {"gate": gates(field, sizes.baselines, sizes.candidates), "race": races(field, sizes.races)}
    if field.bank is not None:
        found["plan"] = plans(field, sizes.planned)
    if name == forward.NEW_AGENTS:
        found["budget"] = budgets(clean, sizes.budgeted)
    return found
