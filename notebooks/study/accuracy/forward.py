"""The forward test: every short test on agents whose LLM came out after the bank, and the banks that ship."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench.ability.scorecard import with_scores
from irtbench.bank.bank import Bank
from irtbench.responses import Responses
from irtbench.sampling.predictor import with_predictor
from study.accuracy.trials import AT_LENGTH, ATLAS, OURS, Contest, Trial, judge
from study.calibration.banks import default_bank, fit_curves
from study.short_tests import AGENTS, summarise
from study.workspace import CleanData

NEW_AGENTS = "openhands_swebench"
FULL_RUN = "full run"
# The bank as it was released, fitted to the submissions up to December 2025.
RELEASED_BANK = Path(__file__).with_name("bank_2025")


def released_bank(clean: CleanData) -> Bank:
    """Simulated agents answer simulated tasks, and so need a bank of their own."""
    return default_bank(clean.responses(AGENTS)) if clean.simulated else Bank.load(RELEASED_BANK)


def later_agents(clean: CleanData) -> Responses:
    """The OpenHands Index's agents whose LLM was released in 2026."""
    responses = clean.responses(NEW_AGENTS)
    year = clean.models().loc[responses.models, "date"].dt.year
    return responses.select(models=year.index[year >= min(2026, year.max())])


def forward_test(clean: CleanData, *, runs: int, n_draws: int) -> dict[str, pd.DataFrame]:
    """`forward` and `forward_abilities` by method, rule and statistic, and `forward_runs`: one run an agent.

    The rivals are fitted to the bank's own agents. `cost` is in dollars, over the agents with recorded
    costs, and a task whose cost is unknown counts as that agent's mean.
    """
    bank, tested, lineages = released_bank(clean), later_agents(clean), clean.models()["lineage"]
    costs = clean.table(f"{NEW_AGENTS}_costs").loc[tested.models, tested.items]
    costs = costs.T.fillna(costs.mean(axis=1)).T
    contest = Contest.fit(bank, clean.responses(AGENTS), lineages, 3 * runs)
    trials = chain(contest.of_accuracy(tested), contest.of_ability(tested), contest.of_parts(tested))
    priced = list(_priced(trials, costs))
    found = judge(iter(priced), tested, bank)
    whole = pd.DataFrame({"items": len(tested.items), "cost": costs.sum(axis=1, min_count=1)})
    found["methods"] = pd.concat([found["methods"], pd.concat({(FULL_RUN, "all items"): whole})])
    tables = {
        name: summarise(
            pd.concat({AGENTS: found[part]}, names=["benchmark", "method", "rule", "model"]),
            lineages,
            n_draws,
        ).loc[AGENTS]
        for name, part in (("forward", "methods"), ("forward_abilities", "abilities"))
    }
    first: dict[str, pd.DataFrame] = {}
    for method, rule, table in priced:
        if method in (OURS, ATLAS) and rule == AT_LENGTH and "accuracy" in table:
            first.setdefault(method, table.groupby("model")[["accuracy", "low", "high"]].first())
    one_each = pd.concat(first, names=["method"]).rename(columns={"accuracy": "estimate"})
    one_each = one_each.join(tested.accuracy().rename("truth"), on="model")
    return tables | {"forward_runs": one_each.assign(bank_best=clean.responses(AGENTS).accuracy().max())}


def _priced(trials: Iterator[Trial], costs: pd.DataFrame) -> Iterator[Trial]:
    """An item that a test draws twice is paid for once."""
    for method, rule, runs in trials:
        if "asked" in runs:
            prices = costs.loc[runs["model"]].to_numpy()
            paid = [row[np.unique(asked)].sum() for row, asked in zip(prices, runs["asked"], strict=True)]
            yield method, rule, runs.assign(cost=paid)
        else:
            yield method, rule, runs


def shipped_bank(clean: CleanData, bank: Bank) -> Bank:
    """A leaderboard's bank from notebook 02, with the factor model that guides the sampled test."""
    return with_predictor(bank, clean.responses(str(bank.name)))


def renewed_agent_bank(clean: CleanData) -> Bank:
    """The released SWE-bench Verified bank on the same scale, renewed with the agents of 2026.

    The earlier agents' answers count too, or the curves that it refits would rest on 28 agents.
    """
    old, new = released_bank(clean), later_agents(clean)
    everyone = Responses.from_frame(pd.concat([clean.responses(AGENTS).to_frame(), new.to_frame()]))
    bank = with_predictor(with_scores(fit_curves(everyone, anchor=old), everyone), everyone)
    return replace(
        bank,
        name=AGENTS,
        date=f"{clean.models().loc[new.models, 'date'].max():%Y-%m-%d}",
        population=f"{old.fit['n_models']} submissions, and {len(new.models)} OpenHands Index agents of 2026",
    )
