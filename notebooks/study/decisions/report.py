"""What the paper, the manual and notebook 11 say of decisions."""

from collections.abc import Iterator

import pandas as pd

from study.decisions.replays import GAIA
from study.ledger import Claim, limits
from study.reporting import (
    Tex,
    macros,
    markdown_table,
    number,
    percent,
    require,
    sentences,
    share_cell,
    span,
)
from study.workspace import Results

FIELDS = {
    "openhands_swebench": "SWE-bench, 2026",
    "openhands_gaia": "GAIA, 2026",
    "swebench_verified": "SWE-bench, last 30",
    "all_agents": "SWE-bench, all",
    "gsm8k": "GSM8K, later",
    "arc": "ARC, later",
    "terminal_bench": "Terminal-Bench",
    "math500": "MATH500",
}
_NEW = "openhands_swebench"


def claims(results: Results) -> Iterator[Claim]:
    same = results.estimates("decisions/gate", statistic="same").loc[_NEW, "none", "any"]
    yield Claim("decisions.gate", "Agents of 2026: the gate gives the full run's verdict", *limits(same))
    share = results.estimates("decisions/race", statistic="median_share").loc[_NEW]
    yield Claim(
        "decisions.race", "Agents of 2026: share of all runs in a race of ten", *limits(share), null=1
    )


@macros
def gate(results: Results) -> dict[str, Tex]:
    by_gap = results.estimates("decisions/gate")["estimate"]
    same, margin = by_gap.loc[:, :, "any", "same"], 100 * by_gap.loc[:, "none", "any", "full_margin"]
    near, middle, far = (by_gap.loc[:, "none", gap, "share"] for gap in ("0-2", "5-10", "10+"))
    by_edge = results.estimates("decisions/gate_edge", bank="none", statistic="share")["estimate"]
    require((far < near).all(), "the gate stops sooner on far models than on close ones")
    require(middle.idxmax() == margin.idxmax() == GAIA, "GAIA's wide intervals make its middle gaps dear")
    return {
        "decisions.gate.same": percent(same.min(), 1),
        "decisions.gate.middle": span(middle.drop(GAIA, errors="ignore")),
        "decisions.gate.middle.most": percent(middle.max()),
        "decisions.gate.margin.most": number(margin.max()),
        "decisions.gate.edge.near": span(by_edge.xs("0-2", level="edge")),
        "decisions.gate.edge.far": span(by_edge.xs("10+", level="edge")),
        "decisions.gate.far": span(far),
        "decisions.gate.near": span(near),
    }


@macros
def race(results: Results) -> dict[str, Tex]:
    races = results.estimates("decisions/race")["estimate"].unstack()
    right, even, halving = (races[name].mean() for name in ("right", "even_right", "halving_right"))
    require(right > halving > even, "a race picks better than its rivals")
    return {
        "decisions.race.right.mean": percent(right, 1),
        "decisions.race.even": percent(even, 1),
        "decisions.race.halving": percent(halving, 1),
        "decisions.race.share": span(races["median_share"]),
        "decisions.race.count": number(races["runs"].sum()),
    }


@macros
def epochs(results: Results) -> dict[str, Tex]:
    ratio = results.estimates("decisions/epochs", statistic="ratio")
    require((ratio["high"] < 1).all(), "rounds need fewer episodes than whole items")
    return {
        "decisions.epochs.ratio": span(ratio["estimate"]),
        "decisions.epochs.coverage": percent(
            results.estimates("decisions/epochs", statistic="coverage")["estimate"].min()
        ),
    }


@macros
def costs(results: Results) -> dict[str, Tex]:
    budget = results.estimates("decisions/budget").loc[_NEW]
    return {
        "decisions.plan.held": span(results.estimates("decisions/plan", statistic="held")["estimate"]),
        "decisions.budget.coverage": share_cell(budget.loc["coverage"]),
        "decisions.budget.failure": number(budget.loc["failure_cost", "estimate"], 1),
        "decisions.reruns.differ": percent(
            results.estimates("decisions/reruns", statistic="differs")["estimate"].max(), 1
        ),
    }


def manual_table(results: Results) -> str:
    """The gate and the race, by field, for docs/methods/sampling.md."""
    gates, races = results.estimates("decisions/gate"), results.estimates("decisions/race")
    shares = gates["estimate"].xs("share", level="statistic").map("{:.0%}".format)

    def share(row: pd.Series, digits: int = 0) -> str:
        return "{:.{d}%} [{:.{d}%}, {:.{d}%}]".format(*limits(row), d=digits)

    rows = [
        {
            "Models": title,
            "Gate: same verdict": share(gates.loc[field, "none", "any", "same"], 1),
            "Items, gap under 2": shares[field, "none", "0-2"],
            "Items, gap 10 or more": share(gates.loc[field, "none", "10+", "share"]),
            "The same with a bank": shares.get((field, "earlier", "10+"), ""),
            "Race: within 1 point": share(races.loc[field, "right"]),
            "Median share of runs": share(races.loc[field, "median_share"]),
        }
        for field, title in FIELDS.items()
        if field in gates.index
    ]
    return f"{markdown_table(pd.DataFrame(rows))}\n\n{sentences(results, [epochs, costs], _SMALLER_CHECKS)}"


_SMALLER_CHECKS = [
    "**Epochs.** Rounds need <decisions.epochs.ratio> of the episodes that whole items need, and cover at "
    "least <decisions.epochs.coverage>, at margins of 3 and 5 points on Terminal-Bench and MATH-500.",
    "**Plan.** Its range holds <decisions.plan.held> of the tests of later models, by benchmark and bank.",
    "**Budget.** Stopped at 15% of a full run's real cost, tests of the agents of 2026 cover "
    "<decisions.budget.coverage>, although a failure costs <decisions.budget.failure> times a success.",
    "**Reruns.** Two runs of one model are called different in at most <decisions.reruns.differ> of pairs.",
]


def findings(results: Results) -> str:
    points = [
        "**The gate** gives the full run's verdict in at least <decisions.gate.same> of pairs. It asks "
        "<decisions.gate.far> of the items when the models are 10 points or more apart, but "
        "<decisions.gate.near> when they are within 2. What sets the cost is the distance from another "
        "verdict: under 2 points it asks <decisions.gate.edge.near>, and from 10 <decisions.gate.edge.far>.",
        "**The race** picks within 1 point of the best in <decisions.race.right.mean> of fields, from "
        "<decisions.race.share> of all runs at the median. Given as many runs, successive halving does so in "
        "<decisions.race.halving>, and an even split in <decisions.race.even>.",
    ]
    headline = "A clear decision takes a small share of the answers, and a close one takes most"
    main = sentences(results, [gate, race], points, headline)
    return f"{main}\n\nThe four smaller checks:\n\n{sentences(results, [epochs, costs], _SMALLER_CHECKS)}"
