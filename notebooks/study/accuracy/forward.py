"""The forward test: every short test on agents whose LLM came out after the bank, and the banks that ship."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.responses import Responses
from study.accuracy.contest import AT_LENGTH, ATLAS, OURS, Contest, first_runs, judge
from study.calibration.banks import default_bank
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
    training = clean.responses(AGENTS)
    entries = Contest.fit(bank, training, lineages, 3 * runs).entries(tested)
    found = judge([(method, rule, _priced(one, costs)) for method, rule, one in entries], tested, bank)
    whole = pd.DataFrame({"items": len(tested.items), "cost": costs.sum(axis=1, min_count=1)})
    found["methods"] = pd.concat([found["methods"], pd.concat({(FULL_RUN, "all items"): whole})])
    tables = {}
    for name, part in (("forward", "methods"), ("forward_abilities", "abilities")):
        table = pd.concat({AGENTS: found[part]}, names=["benchmark", "method", "rule", "model"])
        tables[name] = summarise(table, lineages, n_draws).loc[AGENTS]
    shown: dict[str, pd.DataFrame] = {}
    for method, rule, one in entries:
        if method in (OURS, ATLAS) and rule == AT_LENGTH:
            shown.setdefault(method, one)  # its test of accuracy, which comes before that of ability
    return tables | {"forward_runs": first_runs(shown, tested, training)}


def _priced(runs: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """The runs with their `cost`, if they record their items. An item drawn twice is paid for once."""
    if "asked" not in runs:
        return runs
    prices = zip(costs.loc[runs["model"]].to_numpy(), runs["asked"], strict=True)
    return runs.assign(cost=[row[np.unique(asked)].sum() for row, asked in prices])


def renewed_agent_bank(clean: CleanData) -> Bank:
    """The released SWE-bench Verified bank on the same scale, renewed with the agents of 2026.

    The earlier agents' answers count too, or the curves that it refits would rest on 28 agents.
    """
    old, new = released_bank(clean), later_agents(clean)
    everyone = Responses.from_frame(pd.concat([clean.responses(AGENTS).to_frame(), new.to_frame()]))
    bank = default_bank(everyone, anchor=old)
    return replace(
        bank,
        name=AGENTS,
        date=f"{clean.models().loc[new.models, 'date'].max():%Y-%m-%d}",
        population=f"{old.fit['n_models']} submissions, and {len(new.models)} OpenHands Index agents of 2026",
    )
