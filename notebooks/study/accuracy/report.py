"""What notebook 08 found: whether the sampled test holds, what it is worth, and where it loses."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from study.accuracy.contest import (
    AT_LENGTH,
    AT_MARGIN,
    AT_SE,
    AT_SHORT,
    ATLAS,
    CURVES_ONLY,
    EQUAL_CHANCES,
    FAQ,
    FAQ_OURS,
    FAQ_WITHOUT,
    FITTED,
    FOR_ABILITY,
    MEAN_RESIDUAL,
    ONE_PARAMETER,
    OURS,
    PREDICTORS,
    RANDOM,
    RESIDUAL_WILSON,
    SAMPLERS,
    SCORE_RANDOM,
    SEQUENCE,
    SUITE,
)
from study.accuracy.forward import FULL_RUN
from study.ledger import Claim, limits, published
from study.reporting import (
    Tex,
    Text,
    macros,
    number,
    percent,
    require,
    sentences,
    share_cell,
    span,
    table,
    tabular,
)
from study.short_tests import (
    AGENTS,
    EASIEST_LOST,
    EXTREMES,
    FAMILY,
    LATER,
    NONE,
    POOLED,
    REAL_EXTREME,
    REAL_SHIFTS,
    SCRAMBLED,
    STRONGER,
)
from study.workspace import Results

SHIFT_TITLES = {
    NONE: "Familiar models",
    FAMILY: "A new family",
    LATER: "Later models",
    STRONGER: "Stronger models",
}


def by_cell(
    results: Results,
    statistic: str,
    shifts: Sequence[str] = REAL_SHIFTS,
    rule: str = AT_LENGTH,
    name: str = "methods",
) -> pd.DataFrame:
    """The estimates under one rule, with a row per benchmark and shift, and a column per method."""
    estimates = results.estimates(f"accuracy/{name}", statistic=statistic, rule=rule)["estimate"]
    table = estimates.unstack("method").drop(POOLED)
    return table[table.index.isin(shifts, level="shift")]


def _forward(results: Results, statistic: str, rule: str = AT_LENGTH, name: str = "forward") -> pd.Series:
    """The estimates on the agents of 2026, by method."""
    return results.estimates(f"accuracy/{name}", statistic=statistic, rule=rule)["estimate"]


@macros
def validity(results: Results) -> dict[str, Tex]:
    coverage = results.estimates("accuracy/methods", statistic="coverage")["estimate"]
    ours, cells = coverage.drop(POOLED).xs(OURS, level="method"), by_cell(results, "coverage")
    predicted = cells.filter(FITTED).groupby("shift").mean().mean(axis=1)
    suite = results.estimates("accuracy/other_scores", method=OURS, rule=AT_LENGTH, statistic="coverage")
    require(ours.min() > 0.92, "the sampled test's interval for accuracy holds in every cell")
    require(predicted[STRONGER] < 0.5 < 0.9 < predicted[NONE], "the predictions fail on stronger models")
    return {
        "accuracy.coverage.least": percent(ours.min(), 1),
        "accuracy.coverage.stronger": percent(cells[OURS].loc[:, STRONGER].mean()),
        "accuracy.predicted.familiar": percent(predicted[NONE]),
        "accuracy.predicted.stronger": percent(predicted[STRONGER]),
        "accuracy.part.coverage": span(coverage.loc[POOLED].xs(SCORE_RANDOM, level="method")),
        "accuracy.querying.coverage": percent(cells[FAQ].mean()),
        "accuracy.querying.ours.coverage": percent(cells[FAQ_OURS].mean()),
        "accuracy.suite.coverage": span(suite.loc[SUITE, "estimate"]),
    }


@macros
def efficiency(results: Results) -> dict[str, Tex]:
    cells = by_cell(results, "efficiency")
    medians, scrambled = cells.median(), by_cell(results, "efficiency", [SCRAMBLED]).median()
    familiar, stronger = (cells.xs(shift, level="shift").median() for shift in (NONE, STRONGER))
    require(medians[OURS] > medians[[FAQ, MEAN_RESIDUAL, ONE_PARAMETER]].max(), "it leads the simple repairs")
    require(medians.idxmax() == "greedy + ridge", "the greedy list has the best median efficiency")
    require(medians[FOR_ABILITY] < 1, "for accuracy, draws for ability are worse than random items")
    require(familiar.filter(FITTED).max() > familiar[OURS], "on familiar models a prediction is more precise")
    require(
        stronger[[MEAN_RESIDUAL, ONE_PARAMETER]].min() > 0.85 * stronger[OURS],
        "on stronger models the mean residual and the 1PL are nearly as good",
    )
    return {
        "accuracy.cells": number(len(cells)),
        "accuracy.efficiency": number(medians[OURS], 1),
        "accuracy.efficiency.stronger": number(stronger[OURS], 1),
        "accuracy.efficiency.scrambled": number(scrambled[OURS], 1),
        "accuracy.efficiency.familiar": number(familiar[OURS], 1),
        "accuracy.efficiency.best_prediction": number(familiar.filter(FITTED).max(), 1),
        "accuracy.efficiency.agents": number(cells.loc[(AGENTS, LATER), OURS], 1),
        "accuracy.efficiency.agents.atlas": number(cells.loc[(AGENTS, LATER), ATLAS], 1),
        "accuracy.ablation.curves": number(medians[CURVES_ONLY], 1),
        "accuracy.ablation.equal": number(medians[EQUAL_CHANCES], 1),
        "accuracy.querying.wins": number((cells[FAQ_WITHOUT] > cells[OURS]).sum()),
        "accuracy.greedy": number(medians["greedy + ridge"], 1),
        "accuracy.ability.efficiency": number(medians[FOR_ABILITY], 1),
        "accuracy.ability.efficiency.stronger": number(stronger[FOR_ABILITY], 1),
    }


@macros
def widths(results: Results) -> dict[str, Tex]:
    """At 100 items. A user sees these, where efficiency is a ratio of errors that no user sees."""
    width = by_cell(results, "width")
    wider = (width[OURS] / width[MEAN_RESIDUAL]).median()
    require(wider > 1, "at 100 items our interval is the wider")
    return {
        "accuracy.width.ratio": number(wider, 2),
        "accuracy.width.efficiency": number(((width[RANDOM] / width[OURS]) ** 2).median(), 1),
        "accuracy.width.wider_cells": number((width[OURS] > width[MEAN_RESIDUAL]).sum()),
        "accuracy.width.wider_cells.regression": number((width[OURS] > width[SCORE_RANDOM]).sum()),
        "accuracy.querying.ours.width": number((width[FAQ_OURS] / width[OURS]).median(), 2),
    }


@macros
def lengths(results: Results) -> dict[str, Tex]:
    """Of the tests that stop at a margin of 3 points."""
    items = by_cell(results, "items", rule=AT_MARGIN).mean()
    stronger = by_cell(results, "items", [STRONGER], AT_MARGIN).mean()
    coverage, saved = by_cell(results, "coverage", rule=AT_MARGIN).min(), items[RANDOM] - items
    require(0.5 < saved[RESIDUAL_WILSON] / saved[OURS] < 1, "the simple repair gets most of the saving")
    require(coverage[OURS] > coverage[[MEAN_RESIDUAL, RESIDUAL_WILSON]].max(), "our stop is safer")
    return {
        "accuracy.items": number(items[OURS]),
        "accuracy.items.random": number(items[RANDOM]),
        "accuracy.items.sequence": number(items[SEQUENCE]),
        "accuracy.items.residual": number(items[MEAN_RESIDUAL]),
        "accuracy.items.residual.wilson": number(items[RESIDUAL_WILSON]),
        "accuracy.items.saved": percent(1 - items[OURS] / items[RANDOM]),
        "accuracy.items.saved.stronger": percent(1 - stronger[OURS] / stronger[RANDOM]),
        "accuracy.residual.coverage": percent(coverage[MEAN_RESIDUAL]),
        "accuracy.residual.wilson.coverage": percent(coverage[RESIDUAL_WILSON]),
    }


@macros
def ability(results: Results) -> dict[str, Tex]:
    """Errors and widths are ratios to ATLAS's."""
    coverage = results.estimates("accuracy/abilities", statistic="coverage")["estimate"]
    ours = coverage.loc[:, :, [OURS, FOR_ABILITY]].sort_index()
    errors, widths = (by_cell(results, statistic, name="abilities") for statistic in ("error", "width"))
    error, width = (table.div(table[ATLAS], axis=0).groupby("shift").median() for table in (errors, widths))
    on_agents = (errors[FOR_ABILITY] / errors[ATLAS])[AGENTS, LATER]
    at_cap = by_cell(results, "at_cap", [STRONGER])[[ATLAS, "Fluid"]]
    require(ours[POOLED].min() > 0.92, "its interval for ability holds in every shift")
    require(error.loc[NONE, OURS] > 1 > error.loc[NONE, FOR_ABILITY], "only draws for ability beat ATLAS")
    require(on_agents > 1, "on the last agents ATLAS's ability is the more precise")
    require(at_cap.max(axis=None) == 0, "no stronger model reaches the end of ATLAS's or Fluid's grid")
    return {
        "accuracy.ability.coverage.least": percent(ours[POOLED].min(), 1),
        "accuracy.ability.coverage.worst_cell": percent(ours.drop(POOLED).min()),
        "accuracy.ability.atlas.familiar": percent(coverage[POOLED, NONE, ATLAS, AT_SE]),
        "accuracy.ability.atlas.stronger": percent(coverage[POOLED, STRONGER, ATLAS, AT_SE]),
        "accuracy.ability.familiar": number(error.loc[NONE, FOR_ABILITY], 2),
        "accuracy.ability.stronger": number(error.loc[STRONGER, FOR_ABILITY], 2),
        "accuracy.ability.agents": number(on_agents, 2),
        "accuracy.ability.default.familiar": number(error.loc[NONE, OURS], 1),
        "accuracy.ability.default.width": span(width.loc[[NONE, STRONGER], OURS], number, 1),
        "accuracy.ability.width": span(width.loc[[NONE, STRONGER], FOR_ABILITY], number, 1),
    }


@macros
def agents_of_2026(results: Results) -> dict[str, Tex]:
    coverage, efficiency, width = (_forward(results, name) for name in ("coverage", "efficiency", "width"))
    held, items, cost = (_forward(results, name, AT_MARGIN) for name in ("coverage", "items", "cost"))
    error = _forward(results, "error", name="forward_abilities")
    agents = results.read("accuracy/forward_runs").drop_duplicates("model")
    ours = results.estimates("accuracy/forward", method=OURS, statistic="coverage")["estimate"]
    require(ours.min() > 0.92, "the sampled test holds on the agents of 2026")
    require(0.85 < efficiency["tinyBenchmarks"] / efficiency[OURS] < 1.2, "tinyBenchmarks is as efficient")
    require(width["tinyBenchmarks"] < width[OURS], "tinyBenchmarks's interval is the narrower")
    require(error[FOR_ABILITY] > error[ATLAS], "ATLAS has the smaller error in ability")
    return {
        "forward.agents": number(len(agents)),
        "forward.stronger": number((agents["truth"] > agents["bank_best"]).sum()),
        "forward.coverage": percent(coverage[OURS]),
        "forward.predicted.coverage": span(coverage.filter(FITTED)),
        "forward.regression.coverage": percent(coverage[SCORE_RANDOM]),
        "forward.residual.coverage": percent(held[MEAN_RESIDUAL]),
        "forward.efficiency": number(efficiency[OURS], 1),
        "forward.width": number(100 * width[OURS], 1),
        "forward.width.tiny": number(100 * width["tinyBenchmarks"], 1),
        "forward.ability.ratio": number(error[FOR_ABILITY] / error[ATLAS], 1),
        "forward.items": number(items[OURS]),
        "forward.dollars": number(cost[OURS]),
        "forward.dollars.random": number(cost[RANDOM]),
        "forward.dollars.residual": number(cost[RESIDUAL_WILSON]),
        "forward.dollars.residual.plain": number(cost[MEAN_RESIDUAL]),
        "forward.dollars.full": number(_forward(results, "cost", "all items")[FULL_RUN]),
    }


@macros
def worked_test(results: Results) -> dict[str, Tex]:
    trace = results.read("accuracy/trace")
    last = trace.iloc[-1]
    return {
        "accuracy.trace.items": number(len(trace)),
        "accuracy.trace.estimate": share_cell(last.rename({"accuracy": "estimate"})),
        "accuracy.trace.truth": percent(last["truth"]),
    }


@macros
def strongest_of_2026(results: Results) -> dict[str, Tex]:
    runs = results.read("accuracy/forward_runs", ["method", "model"])
    truth, theirs = runs.loc[OURS, "truth"], runs.loc[ATLAS]
    ours, atlas = (runs.loc[(method, truth.idxmax())] for method in (OURS, ATLAS))
    held = theirs["truth"].between(theirs["low"], theirs["high"])
    require(atlas["high"] < truth.max() <= ours["high"], "ATLAS misses the strongest agent, and we do not")
    require(set(held.index[~held]) == {truth.idxmin(), truth.idxmax()}, "its other miss is the weakest agent")
    return {
        "forward.stronger.atlas": number(held[theirs["truth"] > theirs["bank_best"]].sum()),
        "forward.best.truth": percent(truth.max()),
        "forward.best.atlas": share_cell(atlas),
        "forward.best.sampled": share_cell(ours),
    }


@table
def accuracy_methods(results: Results) -> Tex:
    methods = [*SAMPLERS[:-1], SCORE_RANDOM, SAMPLERS[-1], *PREDICTORS]
    kinds = {SAMPLERS[0]: "Samples", PREDICTORS[0]: "Predicts"}
    columns: dict[tuple[str, str], list[Text]] = {
        ("", ""): [kinds.get(method, "") for method in methods],
        ("", "Method"): [method_title(method) for method in methods],
    }
    for shift, heading in SHIFT_TITLES.items():
        estimates = results.estimates("accuracy/methods", benchmark=POOLED, shift=shift, rule=AT_LENGTH)
        found = estimates["estimate"].unstack().loc[methods]
        columns[heading, "Covers"] = [percent(share) for share in found["coverage"]]
        columns[heading, "Width"] = [number(100 * share, 1) for share in found["width"]]
        columns[heading, "Eff."] = [
            Tex(rf"\textbf{{{number(value, 1)}}}") if value == found["efficiency"].max() else number(value, 1)
            for value in found["efficiency"]
        ]
    return tabular(pd.DataFrame(columns), "ll" + "rrr" * len(SHIFT_TITLES))


def method_title(method: str) -> str:
    titles = {"tinyBenchmarks": method, SCORE_RANDOM: "3PL + regression", ONE_PARAMETER: "1PL of all items"}
    return titles.get(method, method[0].upper() + method[1:])


@table
def accuracy_coverage(results: Results) -> Tex:
    ours = results.estimates("accuracy/methods", method=OURS)["estimate"].drop(POOLED).unstack()
    least = ours["coverage"].groupby(["shift", "rule"]).min()
    most = 100 * ours["bias"].abs().groupby(["shift", "rule"]).max()
    titles = SHIFT_TITLES | {
        SCRAMBLED: "A scrambled bank",
        REAL_EXTREME: "Real models near 3%",
        **{name: f"Simulated models near {level:.0%}" for name, level in EXTREMES.items()},
        EASIEST_LOST: "Simulated loss of the easiest items",
    }
    rules = {AT_SHORT: AT_SHORT, AT_LENGTH: AT_LENGTH, AT_MARGIN: f"Stops at {AT_MARGIN}"}
    rows = [
        {"Tested on": heading}
        | {
            name: Tex(f"{percent(least[shift, rule], 1)} ({number(most[shift, rule], 2)})")
            for rule, name in rules.items()
        }
        for shift, heading in titles.items()
    ]
    return tabular(pd.DataFrame(rows))


def findings(results: Results) -> str:
    points = [
        "Tests that only predict, with the intervals that we gave them, cover <accuracy.predicted.familiar> "
        "of familiar models and <accuracy.predicted.stronger> of stronger ones. Where the bank is right they "
        "can be more precise: the best has an efficiency of <accuracy.efficiency.best_prediction>, against "
        "the sampled test's <accuracy.efficiency.familiar>.",
        "To reach 3 points it asks <accuracy.items> items on average, against <accuracy.items.random> with "
        "no bank. A prediction plus its mean residual asks <accuracy.items.residual>, or "
        "<accuracy.items.residual.wilson> with an interval of Wilson's form.",
        "At 100 items its efficiency is <accuracy.efficiency> by squared errors, and "
        "<accuracy.width.efficiency> by squared widths. FAQ's draws with our interval cover "
        "<accuracy.querying.ours.coverage>, at <accuracy.querying.ours.width> times our width.",
        "On the <forward.agents> agents of 2026 it covers <forward.coverage>, and the predictions "
        "<forward.predicted.coverage>. To reach 3 points costs <forward.dollars> dollars, against "
        "<forward.dollars.random> with no bank and <forward.dollars.full> for a full run.",
    ]
    headline = "The sampled test covers at least <accuracy.coverage.least>, under every shift that we tried"
    return sentences(results, [validity, efficiency, widths, lengths, agents_of_2026], points, headline)


def claims(results: Results) -> Iterator[Claim]:
    yield from _of_rivals(results)
    stronger = results.estimates("accuracy/methods", benchmark=POOLED, shift=STRONGER, rule=AT_LENGTH)
    forward = results.estimates("accuracy/forward", rule=AT_LENGTH)
    methods = (("sampled", OURS, "the sampled test"), ("atlas", ATLAS, "ATLAS's prediction"))
    for statistic in ("coverage", "efficiency"):
        wording = f"Models stronger than the bank's: {statistic} of the sampled test"
        yield Claim(f"accuracy.stronger.{statistic}", wording, *limits(stronger.loc[OURS, statistic]))
        for key, method, name in methods:
            wording = f"Agents of 2026: {statistic} of {name}"
            yield Claim(f"forward.{key}.{statistic}", wording, *limits(forward.loc[method, statistic]))


def _of_rivals(results: Results) -> Iterator[Claim]:
    claim = partial(Claim, study="subsets", data="substitute")
    familiar = results.estimates("accuracy/methods", benchmark=POOLED, shift=NONE, rule=AT_LENGTH)
    efficiency = results.estimates("accuracy/methods", statistic="efficiency", rule=AT_LENGTH).drop(POOLED)
    yield claim(
        "accuracy.tinybenchmarks",
        "tinyBenchmarks: 100 items miss by about 2 points (error, as a share)",
        *limits(familiar.loc["tinyBenchmarks", "error"]),
        published=published("tinybenchmarks.accuracy_error"),
        leading=True,
    )
    if not results.simulated:
        yield claim(
            "accuracy.metabench",
            "MetaBench: its lists miss by 1.2 points (RMSE, as a share; ours uses one list at a time)",
            *limits(familiar.loc["MetaBench", "rmse"]),
            published=published("metabench.rmse"),
        )
    querying = efficiency.xs(FAQ, level="method").loc[:, list(REAL_SHIFTS), :]
    yield claim(
        "accuracy.querying.efficiency",
        "Factorized Active Querying: up to 5 times as efficient as random items (our best case)",
        *limits(querying.loc[querying["estimate"].idxmax()]),
        published=published("faq.efficiency"),
        null=1,
        leading=True,
    )
    # They claim that no method wins consistently, so take the one whose worst benchmark is best.
    stronger = efficiency.xs(STRONGER, level="shift")
    stronger = stronger[stronger.index.isin(FITTED, level="method")]
    worst = stronger.loc[stronger["estimate"].groupby("method").idxmin()]
    estimate, low, high = limits(worst.loc[worst["estimate"].idxmax()])
    wording = (
        "Zhang et al.: on stronger models, no prediction reliably beats random items (squared error ratio)"
    )
    yield claim("accuracy.extrapolation", wording, 1 / estimate, 1 / high, 1 / low, null=1)
