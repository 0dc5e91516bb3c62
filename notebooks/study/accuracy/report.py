"""What notebook 08 found: whether the sampled test holds, what it is worth, and where it loses."""

from collections.abc import Iterator, Sequence

import pandas as pd

from study.accuracy.forward import FULL_RUN
from study.accuracy.trials import (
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
from study.ledger import Claim, limits, published
from study.reporting import Tex, Text, cell, macros, number, percent, require, sentences, span, table, tabular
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
    SHIFTS,
    STRONGER,
)
from study.workspace import Results

SHIFT_TITLES = {
    NONE: "Familiar models",
    FAMILY: "A new family",
    LATER: "Later models",
    STRONGER: "Stronger models",
}


def by_trial(results: Results, statistic: str, name: str = "methods") -> pd.DataFrame:
    """`estimate`, `low` and `high` by benchmark, shift, method and rule. `name` may be `abilities`."""
    return results.estimates(f"accuracy/{name}").xs(statistic, level="statistic")


def by_cell(
    results: Results,
    statistic: str,
    shifts: Sequence[str] = REAL_SHIFTS,
    rule: str = AT_LENGTH,
    name: str = "methods",
) -> pd.DataFrame:
    """The estimates under one rule, with a row per benchmark and shift, and a column per method."""
    table = (
        by_trial(results, statistic, name)["estimate"].xs(rule, level="rule").unstack("method").drop(POOLED)
    )
    return table[table.index.isin(shifts, level="shift")]


def in_forward_test(results: Results, statistic: str, name: str = "forward") -> pd.DataFrame:
    """By method and rule."""
    return results.estimates(f"accuracy/{name}").xs(statistic, level="statistic")


@macros
def validity(results: Results) -> dict[str, Tex]:
    accuracy, ability = (by_trial(results, "coverage", name)["estimate"] for name in ("methods", "abilities"))
    ours = accuracy.drop(POOLED).xs(OURS, level="method")
    of_ability = ability.loc[POOLED].loc[:, [OURS, FOR_ABILITY], :]
    predicted = by_cell(results, "coverage", SHIFTS).filter(FITTED).groupby("shift").mean().mean(axis=1)
    require(ours.min() > 0.92, "the sampled test's interval for accuracy holds in every cell")
    require(predicted[STRONGER] < 0.5 < 0.9 < predicted[NONE], "the predictions fail on stronger models")
    require(of_ability.min() > 0.92, "its interval for ability holds in every shift")
    return {
        "accuracy.coverage.least": percent(ours.min(), 1),
        "accuracy.ability.coverage.least": percent(of_ability.min(), 1),
        "accuracy.ability.coverage.worst_cell": percent(
            ability.drop(POOLED).loc[:, :, [OURS, FOR_ABILITY]].min()
        ),
        "accuracy.ability.atlas.familiar": percent(ability[POOLED, NONE, ATLAS, AT_SE]),
        "accuracy.ability.atlas.stronger": percent(ability[POOLED, STRONGER, ATLAS, AT_SE]),
        "accuracy.predicted.familiar": percent(predicted[NONE]),
        "accuracy.predicted.stronger": percent(predicted[STRONGER]),
        "accuracy.part.coverage": span(accuracy.loc[POOLED].xs(SCORE_RANDOM, level="method")),
        "accuracy.querying.coverage": percent(by_cell(results, "coverage")[FAQ].mean()),
    }


@macros
def efficiency(results: Results) -> dict[str, Tex]:
    cells = by_cell(results, "efficiency")
    medians, home = cells.median(), cells.xs(NONE, level="shift")
    items = by_cell(results, "items", rule=AT_MARGIN).mean()
    ability = by_cell(results, "error", name="abilities")
    over_atlas = (ability[FOR_ABILITY] / ability[ATLAS]).groupby("shift").median()
    suite = (
        results.estimates("accuracy/other_scores")
        .loc[SUITE, "estimate"]
        .xs((OURS, AT_LENGTH), level=("method", "rule"))
    )
    require(medians[OURS] > medians[[FAQ, MEAN_RESIDUAL, ONE_PARAMETER]].max(), "it leads the simple repairs")
    require(
        home.filter(FITTED).median().max() > home[OURS].median(),
        "on familiar models, a prediction is more precise",
    )
    return {
        "accuracy.efficiency": number(medians[OURS], 1),
        "accuracy.efficiency.stronger": number(cells[OURS].xs(STRONGER, level="shift").median(), 1),
        "accuracy.efficiency.scrambled": number(
            by_cell(results, "efficiency", [SCRAMBLED])[OURS].median(), 1
        ),
        "accuracy.efficiency.familiar": number(home[OURS].median(), 1),
        "accuracy.efficiency.best_prediction": number(home.filter(FITTED).median().max(), 1),
        "accuracy.efficiency.agents": number(cells.loc[(AGENTS, LATER), OURS], 1),
        "accuracy.efficiency.agents.atlas": number(cells.loc[(AGENTS, LATER), ATLAS], 1),
        "accuracy.ablation.curves": number(medians[CURVES_ONLY], 1),
        "accuracy.ablation.equal": number(medians[EQUAL_CHANCES], 1),
        "accuracy.items": number(items[OURS]),
        "accuracy.items.random": number(items[RANDOM]),
        "accuracy.items.sequence": number(items[SEQUENCE]),
        "accuracy.ability.familiar": number(over_atlas[NONE], 2),
        "accuracy.ability.stronger": number(over_atlas[STRONGER], 2),
        "accuracy.ability.agents": number((ability[FOR_ABILITY] / ability[ATLAS])[AGENTS, LATER], 2),
        "accuracy.suite.coverage": span(suite.xs("coverage", level="statistic")),
    }


@macros
def agents_of_2026(results: Results) -> dict[str, Tex]:
    coverage, worth, items, cost = (
        in_forward_test(results, statistic)["estimate"]
        for statistic in ("coverage", "efficiency", "items", "cost")
    )
    agents = results.read("accuracy/forward_runs").drop_duplicates("model")
    require(coverage[OURS].min() > 0.92, "the sampled test holds on the agents of 2026")
    return {
        "forward.agents": number(len(agents)),
        "forward.stronger": number((agents["truth"] > agents["bank_best"]).sum()),
        "forward.coverage": percent(coverage[OURS, AT_LENGTH]),
        "forward.efficiency": number(worth[OURS, AT_LENGTH], 1),
        "forward.predicted.coverage": span(coverage.xs(AT_LENGTH, level="rule").reindex(FITTED).dropna()),
        "forward.items": number(items[OURS, AT_MARGIN]),
        "forward.dollars": number(cost[OURS, AT_MARGIN]),
        "forward.dollars.random": number(cost[RANDOM, AT_MARGIN]),
        "forward.dollars.full": number(cost[FULL_RUN].item()),
    }


@macros
def worked_test(results: Results) -> dict[str, Tex]:
    trace = results.read("accuracy/trace")
    last = trace.iloc[-1]
    return {
        "accuracy.trace.items": number(len(trace)),
        "accuracy.trace.estimate": cell(last.rename({"accuracy": "estimate"}), 0, as_percent=True),
        "accuracy.trace.truth": percent(last["truth"]),
    }


@macros
def beside_simple_repairs(results: Results) -> dict[str, Tex]:
    coverage = by_cell(results, "coverage", [STRONGER]).droplevel("shift")
    worth, width = by_cell(results, "efficiency", [STRONGER]).median(), by_cell(results, "width")
    wider = (width[OURS] / width[MEAN_RESIDUAL]).median()
    require(
        worth[MEAN_RESIDUAL] > 0.85 * worth[OURS], "on stronger models the mean residual is nearly as good"
    )
    require(worth[ONE_PARAMETER] > 0.85 * worth[OURS], "so is the 1PL")
    require(wider > 1, "at 100 items our interval is the wider")
    return {
        "accuracy.coverage.stronger": percent(coverage[OURS].mean()),
        "accuracy.width.ratio": number(wider, 2),
    }


@macros
def what_a_user_sees(results: Results) -> dict[str, Tex]:
    """Widths and lengths, where efficiency is a ratio of errors that no user sees."""
    width, items = by_cell(results, "width"), by_cell(results, "items", rule=AT_MARGIN).mean()
    at_stop = by_cell(results, "coverage", rule=AT_MARGIN).min()
    stronger = by_cell(results, "items", [STRONGER], AT_MARGIN).mean()
    return {
        "accuracy.width.efficiency": number(((width[RANDOM] / width[OURS]) ** 2).median(), 1),
        "accuracy.width.wider_cells": number((width[OURS] > width[MEAN_RESIDUAL]).sum()),
        "accuracy.width.wider_cells.regression": number((width[OURS] > width[SCORE_RANDOM]).sum()),
        "accuracy.items.saved.stronger": percent(1 - stronger[OURS] / stronger[RANDOM]),
        "accuracy.items.saved": percent(1 - items[OURS] / items[RANDOM]),
        "accuracy.items.residual": number(items[MEAN_RESIDUAL]),
        "accuracy.items.residual.wilson": number(items[RESIDUAL_WILSON]),
        "accuracy.residual.coverage": percent(at_stop[MEAN_RESIDUAL]),
        "accuracy.residual.wilson.coverage": percent(at_stop[RESIDUAL_WILSON]),
        "forward.dollars.residual": number(
            in_forward_test(results, "cost").loc[(RESIDUAL_WILSON, AT_MARGIN), "estimate"]
        ),
        "accuracy.querying.ours.coverage": percent(by_cell(results, "coverage")[FAQ_OURS].mean()),
        "accuracy.querying.ours.width": number((width[FAQ_OURS] / width[OURS]).median(), 2),
    }


@macros
def losses(results: Results) -> dict[str, Tex]:
    worth = by_cell(results, "efficiency")
    error = by_cell(results, "error", name="abilities")
    over_atlas = error[FOR_ABILITY] / error[ATLAS]
    require(worth.median().idxmax() == "greedy + ridge", "the greedy list has the best median efficiency")
    require(over_atlas[AGENTS, LATER] > 1, "on the last agents ATLAS's ability is the more precise")
    return {
        "accuracy.cells": number(len(worth)),
        "accuracy.querying.wins": number((worth[FAQ_WITHOUT] > worth[OURS]).sum()),
        "accuracy.greedy": number(worth["greedy + ridge"].median(), 1),
    }


@macros
def stopping_rivals(results: Results) -> dict[str, Tex]:
    at_cap = by_cell(results, "at_cap", [STRONGER])[[ATLAS, "Fluid"]]
    items, coverage = (by_cell(results, name, rule=AT_MARGIN) for name in ("items", "coverage"))
    saved = items[RANDOM].mean() - items.mean()
    cost, held = (
        in_forward_test(results, name).loc[(MEAN_RESIDUAL, AT_MARGIN), "estimate"]
        for name in ("cost", "coverage")
    )
    require(at_cap.max(axis=None) == 0, "no stronger model reaches the end of ATLAS's or Fluid's grid")
    require(0.5 < saved[RESIDUAL_WILSON] / saved[OURS] < 1, "the simple repair gets most of the saving")
    require(
        coverage[OURS].min() > coverage[[MEAN_RESIDUAL, RESIDUAL_WILSON]].min().max(), "our stop is safer"
    )
    regression = in_forward_test(results, "coverage").loc[(SCORE_RANDOM, AT_LENGTH), "estimate"]
    return {
        "forward.dollars.residual.plain": number(cost),
        "forward.residual.coverage": percent(held),
        "forward.regression.coverage": percent(regression),
    }


@macros
def ability_or_accuracy(results: Results) -> dict[str, Tex]:
    """One sample cannot serve both well."""
    error, width = (by_cell(results, statistic, name="abilities") for statistic in ("error", "width"))
    error, width = (table.div(table[ATLAS], axis=0).groupby("shift").median() for table in (error, width))
    worth = by_cell(results, "efficiency")[FOR_ABILITY]
    require(error.loc[NONE, OURS] > 1 > error.loc[NONE, FOR_ABILITY], "only draws for ability beat ATLAS")
    require(worth.median() < 1, "for accuracy they are worse than random items")
    return {
        "accuracy.ability.default.familiar": number(error.loc[NONE, OURS], 1),
        "accuracy.ability.default.width": span(width.loc[[NONE, STRONGER], OURS], number, 1),
        "accuracy.ability.width": span(width.loc[[NONE, STRONGER], FOR_ABILITY], number, 1),
        "accuracy.ability.efficiency": number(worth.median(), 1),
        "accuracy.ability.efficiency.stronger": number(worth.xs(STRONGER, level="shift").median(), 1),
    }


@macros
def strongest_of_2026(results: Results) -> dict[str, Tex]:
    runs = results.read("accuracy/forward_runs", ["method", "model"])
    truth = runs.loc[OURS, "truth"]
    ours, atlas = (runs.loc[(method, truth.idxmax())] for method in (OURS, ATLAS))

    worth = in_forward_test(results, "efficiency")["estimate"].xs(AT_LENGTH, level="rule")
    error = in_forward_test(results, "error", "forward_abilities")["estimate"].xs(AT_LENGTH, level="rule")
    require(atlas["high"] < truth.max() <= ours["high"], "ATLAS misses the strongest agent, and we do not")
    require(0.85 < worth["tinyBenchmarks"] / worth[OURS] < 1.2, "tinyBenchmarks is about as efficient")
    require(error[FOR_ABILITY] > error[ATLAS], "ATLAS has the smaller error in ability")
    theirs = runs.loc[ATLAS]
    held = theirs["truth"].between(theirs["low"], theirs["high"])
    width = 100 * in_forward_test(results, "width")["estimate"].xs(AT_LENGTH, level="rule")
    require(set(held.index[~held]) == {truth.idxmin(), truth.idxmax()}, "its other miss is the weakest agent")
    require(width["tinyBenchmarks"] < width[OURS], "tinyBenchmarks's interval is the narrower")
    return {
        "forward.stronger.atlas": number(held[theirs["truth"] > theirs["bank_best"]].sum()),
        "forward.width": number(width[OURS], 1),
        "forward.width.tiny": number(width["tinyBenchmarks"], 1),
        "forward.best.truth": percent(truth.max()),
        "forward.best.atlas": cell(atlas, 0, as_percent=True),
        "forward.best.sampled": cell(ours, 0, as_percent=True),
        "forward.ability.ratio": number(error[FOR_ABILITY] / error[ATLAS], 1),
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
        coverage, width, worth = (
            by_trial(results, statistic)
            .loc[POOLED, shift]
            .xs(AT_LENGTH, level="rule")
            .loc[methods, "estimate"]
            for statistic in ("coverage", "width", "efficiency")
        )
        columns[heading, "Covers"] = [percent(share) for share in coverage]
        columns[heading, "Width"] = [number(100 * share, 1) for share in width]
        columns[heading, "Eff."] = [
            Tex(rf"\textbf{{{number(value, 1)}}}") if value == worth.max() else number(value, 1)
            for value in worth
        ]
    return tabular(pd.DataFrame(columns), "ll" + "rrr" * len(SHIFT_TITLES))


def method_title(method: str) -> str:
    titles = {"tinyBenchmarks": method, SCORE_RANDOM: "3PL + regression", ONE_PARAMETER: "1PL of all items"}
    return titles.get(method, method[0].upper() + method[1:])


@table
def accuracy_coverage(results: Results) -> Tex:
    coverage, bias = (
        by_trial(results, statistic)["estimate"].drop(POOLED).xs(OURS, level="method")
        for statistic in ("coverage", "bias")
    )
    least, most = coverage.groupby(["shift", "rule"]).min(), 100 * bias.abs().groupby(["shift", "rule"]).max()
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
    return sentences(results, [validity, efficiency, what_a_user_sees, agents_of_2026], points, headline)


def claims(results: Results) -> Iterator[Claim]:
    worth = by_trial(results, "efficiency").xs(AT_LENGTH, level="rule").drop(POOLED)
    error = by_trial(results, "error").xs(AT_LENGTH, level="rule").loc[POOLED, NONE]
    yield Claim(
        "accuracy.tinybenchmarks",
        "subsets",
        "tinyBenchmarks: 100 items miss by about 2 points (error, as a share)",
        "substitute",
        *limits(error.loc["tinyBenchmarks"]),
        published=published("tinybenchmarks.accuracy_error"),
        leading=True,
    )
    if not results.simulated:
        yield Claim(
            "accuracy.metabench",
            "subsets",
            "MetaBench: its lists miss by 1.2 points (RMSE, as a share; ours uses one list at a time)",
            "substitute",
            *limits(by_trial(results, "rmse").loc[(POOLED, NONE, "MetaBench", AT_LENGTH)]),
            published=published("metabench.rmse"),
        )
    querying = worth.xs(FAQ, level="method").loc[:, list(REAL_SHIFTS), :]
    yield Claim(
        "accuracy.querying.efficiency",
        "subsets",
        "Factorized Active Querying: up to 5 times as efficient as random items (our best case)",
        "substitute",
        *limits(querying.loc[querying["estimate"].idxmax()]),
        published=published("faq.efficiency"),
        null=1,
        leading=True,
    )
    # They claim that no method wins consistently, so take the one whose worst benchmark is best.
    stronger = worth.xs(STRONGER, level="shift")
    stronger = stronger[stronger.index.isin(FITTED, level="method")]
    worst = stronger.loc[stronger["estimate"].groupby("method").idxmin()]
    estimate, low, high = limits(worst.loc[worst["estimate"].idxmax()])
    wording = (
        "Zhang et al.: on stronger models, no prediction reliably beats random items (squared error ratio)"
    )
    yield Claim(
        "accuracy.extrapolation", "subsets", wording, "substitute", 1 / estimate, 1 / high, 1 / low, null=1
    )
    for statistic in ("coverage", "efficiency"):
        row = by_trial(results, statistic).loc[(POOLED, STRONGER, OURS, AT_LENGTH)]
        wording = f"Models stronger than the bank's: {statistic} of the sampled test"
        yield Claim(f"accuracy.stronger.{statistic}", "new", wording, "same", *limits(row))
        for key, method, name in (
            ("sampled", OURS, "the sampled test"),
            ("atlas", ATLAS, "ATLAS's prediction"),
        ):
            row = in_forward_test(results, statistic).loc[(method, AT_LENGTH)]
            yield Claim(
                f"forward.{key}.{statistic}",
                "new",
                f"Agents of 2026: {statistic} of {name}",
                "same",
                *limits(row),
            )
