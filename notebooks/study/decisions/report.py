"""What the paper, the manual and notebook 11 say of decisions."""

from collections.abc import Iterator

import pandas as pd

from study.decisions.replays import GAIA
from study.ledger import Claim, limits
from study.reporting import (
    Tex,
    cell,
    macros,
    markdown_table,
    number,
    percent,
    plain_interval,
    require,
    sentences,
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


def _of(results: Results, kind: str, statistic: str) -> pd.DataFrame:
    return results.estimates(f"decisions/{kind}").xs(statistic, level="statistic")


def claims(results: Results) -> Iterator[Claim]:
    same = _of(results, "gate", "same").loc[_NEW, "none", "any"]
    yield Claim(
        "decisions.gate",
        "new",
        "Agents of 2026: the gate gives the full run's verdict",
        "same",
        *limits(same),
    )
    share = _of(results, "race", "median_share").loc[_NEW]
    yield Claim(
        "decisions.race",
        "new",
        "Agents of 2026: share of all runs in a race of ten",
        "same",
        *limits(share),
        null=1,
    )


@macros
def gate(results: Results) -> dict[str, Tex]:
    same = _of(results, "gate", "same")["estimate"].xs("any", level="gap")
    share = _of(results, "gate", "share")["estimate"]
    far, near = (share.xs(("none", gap), level=("bank", "gap")) for gap in ("10+", "0-2"))
    require(bool((far < near).all()), "the gate stops sooner on far models than on close ones")
    by_edge = _of(results, "gate_edge", "share")["estimate"].xs("none", level="bank")
    middle = share.xs(("none", "5-10"), level=("bank", "gap"))
    margin = 100 * _of(results, "gate", "full_margin")["estimate"].xs(("none", "any"), level=("bank", "gap"))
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
    right, even, share = (
        _of(results, "race", name)["estimate"] for name in ("right", "even_right", "median_share")
    )
    halving = _of(results, "race", "halving_right")["estimate"]
    require(right.mean() > halving.mean() > even.mean(), "a race picks better than its rivals")
    return {
        "decisions.race.right.mean": percent(right.mean(), 1),
        "decisions.race.even": percent(even.mean(), 1),
        "decisions.race.halving": percent(halving.mean(), 1),
        "decisions.race.share": span(share),
        "decisions.race.count": number(_of(results, "race", "runs")["estimate"].sum()),
    }


@macros
def epochs(results: Results) -> dict[str, Tex]:
    ratio = _of(results, "epochs", "ratio")
    require(bool((ratio["high"] < 1).all()), "rounds need fewer episodes than whole items")
    return {
        "decisions.epochs.ratio": span(ratio["estimate"]),
        "decisions.epochs.coverage": percent(_of(results, "epochs", "coverage")["estimate"].min()),
    }


@macros
def costs(results: Results) -> dict[str, Tex]:
    budget = results.estimates("decisions/budget").loc[_NEW]
    return {
        "decisions.plan.held": span(_of(results, "plan", "held")["estimate"]),
        "decisions.budget.coverage": cell(budget.loc["coverage"], 0, as_percent=True),
        "decisions.budget.failure": number(budget.loc["failure_cost", "estimate"], 1),
        "decisions.reruns.differ": percent(_of(results, "reruns", "differs")["estimate"].max(), 1),
    }


def manual_table(results: Results) -> str:
    """The gate and the race, by field, for docs/methods/sampling.md."""
    share, same = (_of(results, "gate", name) for name in ("share", "same"))
    rows = []
    for field in (field for field in FIELDS if field in share.index):
        with_bank = (field, "earlier", "10+")
        rows.append(
            {
                "Models": FIELDS[field],
                "Gate: same verdict": plain_interval(same.loc[field, "none", "any"], ".1%"),
                "Items, gap under 2": f"{share.loc[(field, 'none', '0-2'), 'estimate']:.0%}",
                "Items, gap 10 or more": plain_interval(share.loc[field, "none", "10+"], ".0%"),
                "The same with a bank": f"{share.loc[with_bank, 'estimate']:.0%}"
                if with_bank in share.index
                else "",
                "Race: within 1 point": plain_interval(_of(results, "race", "right").loc[field], ".0%"),
                "Median share of runs": plain_interval(
                    _of(results, "race", "median_share").loc[field], ".0%"
                ),
            }
        )
    return f"{markdown_table(pd.DataFrame(rows))}\n\n{sentences(results, [epochs, costs], _OTHERS)}"


_OTHERS = [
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
    return f"{main}\n\nThe four smaller checks:\n\n{sentences(results, [epochs, costs], _OTHERS)}"
