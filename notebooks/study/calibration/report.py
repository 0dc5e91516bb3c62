"""What the paper and notebook 02 say of the banks, and of ability against accuracy."""

from collections.abc import Iterator

import pandas as pd

from study.datasets import V1_FULL, joining, title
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
        "atlas",
        "By ability, many models move over ten ranks (share on GSM8K)",
        "substitute",
        *limits(ours.loc[("gsm8k", "moved")]),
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
        found = limits(_order(results, population, "difficulty").loc["arc"])
        wording = f"ARC: the order of difficulty from {words}, against that from other models (Spearman)"
        yield Claim(f"calibration.order.{population.split()[-1]}", "new", wording, "substitute", *found)
    for statistic, words in (
        ("moved_beyond_error", "share of moves over ten ranks that exceed their error"),
        ("top100_outside_gain", "Spearman with MMLU in the top 100, by ability less by accuracy"),
    ):
        found = limits(ours.loc[("arc", statistic)])
        yield Claim(f"calibration.{statistic}", "new", f"ARC: {words}", "substitute", *found)


def _audit(theirs: pd.Series) -> Iterator[Claim]:
    """ATLAS released the scores of its test models alone, and may have counted moves among more."""
    for name in ("gsm8k", "hellaswag"):
        for statistic, words in (
            ("spearman", "Spearman of ability with accuracy"),
            ("moved", "share that move over ten ranks"),
        ):
            yield Claim(
                f"calibration.{statistic}.{name}.theirs",
                "atlas",
                f"Released scores on {title(name)}: {words}",
                "same",
                theirs[name, statistic],
                published=published(f"atlas.{name}.{statistic}"),
                kind="audit",
                leading=(name, statistic) == ("gsm8k", "moved"),
            )


def _split_halves(ours: pd.DataFrame) -> Iterator[Claim]:
    for name in V1_FULL:
        yield Claim(
            f"calibration.half_gain.{name}",
            "atlas",
            f"{title(name)}: two half-banks agree better by ability (gain in Spearman)",
            "substitute",
            *limits(ours.loc[(name, "half_gain")]),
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
    rankings = _by_statistic(results, "calibration/rankings")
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
def released_moves(results: Results) -> dict[str, Tex]:
    theirs = _by_statistic(results, "calibration/published_rankings").loc["moved", "estimate"]
    return {
        "calibration.theirs.gsm8k": percent(theirs["gsm8k"]),
    }


@macros
def slopes(results: Results) -> dict[str, Tex]:
    banks = results.read("calibration/banks", "bank").loc[list(joining("calibration"))]
    return {
        "calibration.slope.median": span(banks["median_a"], number, 1),
    }


@macros
def order_of_difficulty(results: Results) -> dict[str, Tex]:
    def over_banks(population: str, statistic: str = "difficulty") -> pd.Series:
        return _order(results, population, statistic).loc[list(joining("calibration")), "estimate"]

    require(
        (over_banks("one per lineage") > over_banks("frontier")).all(), "the frontier changes the order more"
    )
    require(
        (over_banks("random") > over_banks("frontier")).all(), "not because the frontier has fewer models"
    )
    return {
        "calibration.order.all": span(over_banks("all"), number, 2),
        "calibration.order.lineage": span(over_banks("one per lineage"), number, 2),
        "calibration.order.frontier": span(over_banks("frontier"), number, 2),
        "calibration.order.random": span(over_banks("random"), number, 2),
        "calibration.order.frontier.share": span(over_banks("frontier", "share_right"), number, 2),
        "calibration.order.agents": cell(_order(results, "frontier", "share_right").loc["swebench_verified"]),
    }


def _order(results: Results, population: str, statistic: str) -> pd.DataFrame:
    table = results.read("calibration/order", ["population", "statistic", "bank"]).sort_index()
    return table.loc[population, statistic]


@macros
def leaders(results: Results) -> dict[str, Tex]:
    arc = _by_statistic(results, "calibration/rankings").xs("arc", level="bank")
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
def other_calibrations(results: Results) -> dict[str, Tex]:
    routes = _by_statistic(results, "calibration/routes")["estimate"]
    require(results.read("calibration/banks")["converged"].all(), "every bank converges")
    require(routes["partition_loss"].max() < 1, "linked blocks lose little")
    return {
        "calibration.published.spearman": span(routes["published_spearman"], number, 3),
    }


def _by_statistic(results: Results, name: str) -> pd.DataFrame:
    return results.read(name, ["statistic", "bank"]).sort_index()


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
        rows[label] = cells(rankings.loc[statistic], digits, as_percent=not digits)
    return benchmark_table(rows, joining("calibration"))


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
    return sentences(results, [slopes, rank_moves, leaders, order_of_difficulty], points, headline)
