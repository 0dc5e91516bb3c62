"""What the paper and notebook 02 say of the banks, and of ability against accuracy."""

from collections.abc import Iterator

import pandas as pd

from study.calibration.banks import FULL
from study.datasets import V1_FULL, title
from study.ledger import Claim, limits, published, published_difference
from study.reporting import (
    Tex,
    benchmark_table,
    cell,
    cells,
    macros,
    number,
    percent,
    require,
    sentences,
    share_cell,
    span,
    table,
)
from study.workspace import Results

# Each statistic's label and digits. Shares, with no digits, are printed as percentages.
_RANKINGS = {
    "spearman": ("Spearman of ability with accuracy", 3),
    "top200_spearman": ("... in the top 200", 2),
    "top100_spearman": ("... in the top 100", 2),
    "top100_outside_ability": ("Top 100: ability with MMLU", 2),
    "top100_outside_accuracy": ("Top 100: accuracy with MMLU", 2),
    "moved": ("Move over ten ranks", 0),
    "simulated_moved": ("... in simulated answers", 0),
    "moved_beyond_error": ("Moves beyond error", 0),
    "simulated_moved_beyond_error": ("... of simulated moves", 0),
    "half_gain": ("Half-banks: gain by ability", 3),
}


def claims(results: Results) -> Iterator[Claim]:
    ours = results.estimates("calibration/rankings")
    yield Claim(
        "calibration.moved",
        "By ability, many models move over ten ranks (share on GSM8K)",
        *limits(ours.loc[("gsm8k", "moved")]),
        study="atlas",
        data="substitute",
        published=published("atlas.gsm8k.moved"),
        null=0,
    )
    yield from _split_halves(ours)
    if not results.simulated:
        yield from _audit(results.estimates("calibration/published_rankings")["estimate"])
    for population, words in (
        ("one per lineage", "one model per lineage"),
        ("frontier", "the strongest models"),
    ):
        found = limits(results.estimates("calibration/order").loc["arc", population, "difficulty"])
        wording = f"ARC: the order of difficulty from {words}, against that from other models (Spearman)"
        yield Claim(f"calibration.order.{population.split()[-1]}", wording, *found, data="substitute")
    for statistic, words in (
        ("moved_beyond_error", "share of moves over ten ranks that exceed their error"),
        ("top100_outside_gain", "Spearman with MMLU in the top 100, by ability less by accuracy"),
    ):
        found = limits(ours.loc[("arc", statistic)])
        yield Claim(f"calibration.{statistic}", f"ARC: {words}", *found, data="substitute")


def _audit(theirs: pd.Series) -> Iterator[Claim]:
    """ATLAS released the scores of its test models alone, and may have counted moves among more."""
    for name in ("gsm8k", "hellaswag"):
        for statistic, words in (
            ("spearman", "Spearman of ability with accuracy"),
            ("moved", "share that move over ten ranks"),
        ):
            yield Claim(
                f"calibration.{statistic}.{name}.theirs",
                f"Released scores on {title(name)}: {words}",
                theirs[name, statistic],
                study="atlas",
                published=published(f"atlas.{name}.{statistic}"),
                kind="audit",
                leading=(name, statistic) == ("gsm8k", "moved"),
            )


def _split_halves(ours: pd.DataFrame) -> Iterator[Claim]:
    for name in V1_FULL:
        yield Claim(
            f"calibration.half_gain.{name}",
            f"{title(name)}: two half-banks agree better by ability (gain in Spearman)",
            *limits(ours.loc[(name, "half_gain")]),
            study="atlas",
            data="substitute",
            published=published_difference(f"atlas.{name}.half_ability", f"atlas.{name}.half_accuracy"),
            null=0,
        )


@macros
def tied_pair(results: Results) -> dict[str, Tex]:
    pair = results.read("calibration/tied_pair", "model")
    abler, other = pair.iloc[0], pair.iloc[1]
    require(abler["theta"] - other["theta"] > 2 * pair["se"].sum(), "the pair differs clearly in ability")
    require(abler["own_slope"] > 2 * other["own_slope"], "the abler model's own items are steeper")
    require(abler["mmlu"] < other["mmlu"], "the abler model is the weaker on MMLU")
    return {
        "calibration.pair.right": number(abler["right"]),
        "calibration.pair.items": number(results.read("calibration/banks", "bank").loc["arc", "kept"]),
        "calibration.pair.abler.ability": number(abler["theta"], 2),
        "calibration.pair.other.ability": number(other["theta"], 2),
    }


@macros
def rank_moves(results: Results) -> dict[str, Tex]:
    rankings = results.estimates("calibration/rankings").swaplevel().sort_index()
    gsm8k = rankings.xs("gsm8k", level="bank")
    beyond, noise = rankings.loc["moved_beyond_error"], rankings.loc["simulated_moved_beyond_error"]
    gain = rankings.loc["half_gain"]
    require(gsm8k.loc["moved", "low"] > published("atlas.gsm8k.moved").value, "more of our models move")
    require((beyond["estimate"] < 0.6).all(), "many moves lie within their error")
    require((beyond["low"] > noise["high"]).all(), "more real moves exceed their error than simulated ones")
    require((gain["estimate"].drop("gsm8k") > 0).all(), "ability is more stable, except on GSM8K")
    return {
        "calibration.spearman": number(rankings.loc["spearman", "estimate"].min() // 0.01 / 100, 2),
        "calibration.moved": percent(gsm8k.loc["moved", "estimate"]),
        "calibration.moved.simulated": percent(gsm8k.loc["simulated_moved", "estimate"]),
    }


@macros
def order_of_difficulty(results: Results) -> dict[str, Tex]:
    table = results.estimates("calibration/order")
    banks = table.loc[list(FULL), "estimate"].unstack("population")
    order, shares = (banks.xs(name, level="statistic") for name in ("difficulty", "share_right"))
    require((order["one per lineage"] > order["frontier"]).all(), "the frontier changes the order more")
    require((order["random"] > order["frontier"]).all(), "not because the frontier has fewer models")
    return {
        "calibration.order.all": span(order["all"], number, 2),
        "calibration.order.lineage": span(order["one per lineage"], number, 2),
        "calibration.order.frontier": span(order["frontier"], number, 2),
        "calibration.order.random": span(order["random"], number, 2),
        "calibration.order.frontier.share": span(shares["frontier"], number, 2),
        "calibration.order.agents": cell(table.loc["swebench_verified", "frontier", "share_right"]),
    }


@macros
def leaders(results: Results) -> dict[str, Tex]:
    arc = results.estimates("calibration/rankings", bank="arc")
    estimate = arc["estimate"]
    require(estimate["top100_spread"] < 15, "ARC's top 100 are nearly tied")
    require(estimate["top100_outside_spread"] < 0.02, "most of them are close on MMLU too")
    require(
        estimate["top100_outside_ability"] < 0 < estimate["top100_outside_accuracy"],
        "in ARC's top 100, MMLU sides with accuracy",
    )
    return {
        "calibration.top100": number(estimate["top100_spearman"], 2),
        "calibration.mmlu.ability": cell(arc.loc["top100_outside_ability"]),
        "calibration.mmlu.accuracy": cell(arc.loc["top100_outside_accuracy"]),
    }


@macros
def fitted_banks(results: Results) -> dict[str, Tex]:
    banks = results.read("calibration/banks", "bank")
    require(banks["converged"].all(), "every bank converges")
    return {"calibration.slope.median": span(banks.loc[list(FULL), "median_a"], number, 1)}


@macros
def against_atlas(results: Results) -> dict[str, Tex]:
    routes = results.estimates("calibration/routes")["estimate"].unstack()
    theirs = results.estimates("calibration/published_rankings")["estimate"]
    require(routes["partition_loss"].max() < 1, "linked blocks lose little")
    return {
        "calibration.published.spearman": span(routes["published_spearman"], number, 3),
        "calibration.theirs.gsm8k": percent(theirs["gsm8k", "moved"]),
    }


@table
def calibration_rankings(results: Results) -> Tex:
    banks = results.read("calibration/banks", "bank")
    rankings = results.read("calibration/rankings", ["statistic", "bank"])
    rows = {
        "Items kept": banks.apply(
            lambda bank: Tex(f"{number(bank['kept'])} of {number(bank['items'])}"), axis=1
        )
    }
    for statistic, (label, digits) in _RANKINGS.items():
        rows[label] = cells(rankings.loc[statistic], digits, cell if digits else share_cell)
    return benchmark_table(rows, FULL)


def findings(results: Results) -> str:
    points = [
        "**The curves are steep.** The banks' median slopes are <calibration.slope.median>, where tests of "
        "people have about 1.",
        "**Over a whole leaderboard, ability and accuracy agree**, with a Spearman correlation of at least "
        "<calibration.spearman>. On GSM8K <calibration.moved> of models move over ten ranks, but so do "
        "<calibration.moved.simulated> when the answers are simulated from the bank.",
        "**Among the leaders they differ.** In ARC's top 100 the correlation is <calibration.top100>. There "
        "MMLU correlates at <calibration.mmlu.accuracy> with accuracy, and at <calibration.mmlu.ability> "
        "with ability.",
        "**The order of difficulty** correlates at <calibration.order.all> between two halves of the "
        "lineages, and at <calibration.order.lineage> with one model per lineage. From the strongest fifth "
        "of the models it is <calibration.order.frontier>, and from a random fifth "
        "<calibration.order.random>.",
    ]
    headline = "Ability ranks models much as accuracy does, except among the leaders"
    return sentences(results, [fitted_banks, rank_moves, leaders, order_of_difficulty], points, headline)
