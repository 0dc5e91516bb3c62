"""What notebook 06 found: which step loses the coverage, the ageing that remains, and ATLAS's holdouts."""

from collections.abc import Iterator

import pandas as pd

from study.adaptive.replication import ABILITY, BANK_ACCURACY
from study.datasets import joining
from study.holdouts.ageing import (
    ADAPTIVE_CURVES,
    DEFAULT_CURVES,
    DISTANCES,
    FRESH,
    OLD,
    ONE_PARAMETER,
    REFITTED,
    RENEWED,
    SAMPLED,
    WEAK,
)
from study.holdouts.crossed import ALL_STRENGTHS, BORROWED, FIXED, INFORMATION, POSITIVE, RANDOM, SHRUNK
from study.holdouts.withholding import ALL_MODELS, LATE, MIXTRAL, THEIR_MIXTRAL
from study.ledger import Claim, limits, published_ratio
from study.reporting import Tex, benchmark_table, macros, number, percent, require, sentences, span, table
from study.short_tests import FAMILY, LATER, NONE, POOLED, STRONGER
from study.workspace import Results

# Arms of the crossed experiment, as curves, filters, selection and correction.
PLAIN = ("1pl", "off", RANDOM, "without")
FILTERS_ALONE = ("1pl", "on", RANDOM, "without")
SLOPES_ALONE = ("2pl", "off", RANDOM, "without")
FLOORS_TOO = ("3pl", "off", RANDOM, "without")
SELECTION_ALONE = ("1pl", "off", INFORMATION, "without")
FILTERED = ("3pl", "on", RANDOM, "without")
ADAPTIVE = ("3pl", "on", INFORMATION, "without")
CORRECTED = ("3pl", "on", RANDOM, "with")
CORRECTED_ADAPTIVE = ("3pl", "on", INFORMATION, "with")
CORRECTED_LIST = ("3pl", "on", FIXED, "with")

# Each design's id, the start of the ids of its published figures, and the models that it withholds.
_DESIGNS = {
    MIXTRAL: ("holdouts.mixtral", "atlas.withheld.mixtral", "a withheld family"),
    THEIR_MIXTRAL: ("holdouts.their_mixtral", "atlas.withheld.mixtral", "ATLAS's own Mixtral models"),
    LATE: ("holdouts.late", "atlas.withheld.late", "later models"),
}
NOT_ROBUST = 2  # ATLAS sets no limit. We count a test as robust if withholding does not double its error


def arms(results: Results, shift: str, statistic: str) -> pd.DataFrame:
    """`estimate`, `low` and `high` by curves, filters, selection and correction."""
    return results.estimates("holdouts/crossed", benchmark=POOLED, shift=shift, statistic=statistic)


@macros
def worked_model(results: Results) -> dict[str, Tex]:
    example = results.read("holdouts/example", "curves")
    refined, plain = example.loc["3pl"], example.loc["1pl"]

    def holds(row: pd.Series, name: str) -> bool:
        return abs(row[name] - row["truth"]) <= row[f"{name}_margin"]

    def with_margin(row: pd.Series, name: str) -> Tex:
        return Tex(rf"{percent(row[name], 1)}\,$\pm$\,{number(100 * row[f'{name}_margin'], 1)}")

    require(not holds(refined, "prediction"), "in the worked example the 3PL's interval misses")
    require(
        holds(refined, "corrected") and holds(plain, "prediction"), "the corrected one and the 1PL's hold"
    )
    return {
        "crossed.example.truth": percent(refined["truth"], 1),
        "crossed.example.prediction": with_margin(refined, "prediction"),
        "crossed.example.residual": number(100 * refined["mean_residual"], 1),
        "crossed.example.corrected": with_margin(refined, "corrected"),
        "crossed.example.plain": with_margin(plain, "prediction"),
    }


@macros
def crossed_details(results: Results) -> dict[str, Tex]:
    """What the means over benchmarks hide."""
    means = results.estimates("holdouts/crossed")["estimate"].unstack("benchmark")
    coverage = means.loc[(STRONGER, *PLAIN, "coverage")].drop(POOLED)
    gain = (means.loc[(NONE, *PLAIN, "error")] - means.loc[(NONE, *ADAPTIVE, "error")]).drop(POOLED)
    repaired = arms(results, STRONGER, "bias")["estimate"].loc[:, :, RANDOM, "with"]
    familiar, stronger = (
        arms(results, shift, "width").loc[ADAPTIVE, "estimate"] for shift in (NONE, STRONGER)
    )
    require(coverage.idxmin() == "truthfulqa", "the plain 1PL covers least on TruthfulQA")
    require(list(gain.index[gain < 0]) == ["gsm8k"], "on familiar models the refinements lose on GSM8K alone")
    require(stronger < 1.05 * familiar, "the failing interval is no wider than usual")
    family = results.estimates("holdouts/crossed", shift=FAMILY, correction="without", statistic="coverage")
    family = family["estimate"].drop(POOLED).unstack("benchmark")
    require(family.stack().idxmin()[2] == FIXED, "on a new family, a fixed list covers least")
    return {
        "crossed.family.least": percent(family.min(axis=None)),
        "crossed.family.adaptive": percent(family.loc[ADAPTIVE[:3]].min()),
        "crossed.corrected.least": percent(
            means.loc[STRONGER, :, :, RANDOM, "with", "coverage"].min(axis=None)
        ),
        "crossed.corrected.bias": number(100 * repaired.abs().max(), 1),
        "crossed.adaptive.bias": number(-100 * arms(results, STRONGER, "bias").loc[ADAPTIVE, "estimate"]),
    }


@macros
def crossed_steps(results: Results) -> dict[str, Tex]:
    coverage = arms(results, STRONGER, "coverage")["estimate"]
    familiar_error = arms(results, NONE, "error")["estimate"]
    other = pd.concat(arms(results, shift, "coverage")["estimate"] for shift in (FAMILY, LATER))
    repaired = coverage.xs((RANDOM, "with"), level=("selection", "correction"))
    require(
        coverage[PLAIN] > max(coverage[FILTERS_ALONE], coverage[SLOPES_ALONE]) + 0.2,
        "filters or slopes alone lose it",
    )
    require(coverage[SELECTION_ALONE] > coverage[FILTERS_ALONE], "selection alone harms less than filters")
    require(other.xs("without", level="correction").mean() > 0.9, "mild shifts do little harm")
    require(repaired.min() > 0.92, "on random items, the mean residual repairs every bank")
    require(coverage[CORRECTED_ADAPTIVE] < 0.7, "on chosen items, the mean residual does not")
    require(familiar_error[ADAPTIVE] > 0.8 * familiar_error[PLAIN], "the refinements buy little for accuracy")
    return {
        "crossed.plain": percent(coverage[PLAIN]),
        "crossed.filters": percent(coverage[FILTERS_ALONE]),
        "crossed.slopes": percent(coverage[SLOPES_ALONE]),
        "crossed.selection": percent(coverage[SELECTION_ALONE]),
        "crossed.filtered": percent(coverage[FILTERED]),
        "crossed.adaptive": percent(coverage[ADAPTIVE]),
        "crossed.corrected": span(repaired),
        "crossed.corrected.adaptive": percent(coverage[CORRECTED_ADAPTIVE]),
        "crossed.corrected.list": percent(coverage[CORRECTED_LIST]),
        "crossed.other_shifts": percent(other.xs("without", level="correction").mean()),
    }


def _slope_controls(results: Results) -> pd.DataFrame:
    """The uncorrected coverage of stronger models, by benchmark and control."""
    controls = results.estimates("holdouts/controls", correction="without", statistic="coverage")
    return controls["estimate"].unstack()


def _stress_slopes(results: Results) -> pd.DataFrame:
    """Those of the unfiltered 2PL of the weaker half, by benchmark."""
    slopes = results.read("holdouts/slopes", ["shift", "curves", "filters", "benchmark"])
    return slopes.sort_index().loc[STRONGER, "2pl", "off"]


@macros
def better_slopes(results: Results) -> dict[str, Tex]:
    coverage, slopes = _slope_controls(results).loc[POOLED], _stress_slopes(results)
    filtered = results.read("holdouts/slopes").query("curves == '3pl' and filters == 'on'").set_index("shift")
    return {
        "crossed.slopes.filtered": span(filtered.loc[[STRONGER], "median"], number, 1),
        "crossed.slopes.positive": percent(coverage[POSITIVE]),
        "crossed.slopes.shrunk": percent(coverage[SHRUNK]),
        "crossed.slopes.borrowed": percent(coverage[BORROWED]),
        "crossed.slopes.all_strengths": percent(coverage[ALL_STRENGTHS]),
        "crossed.slopes.backward": percent(slopes["negative"].max()),
    }


@table
def crossed_slopes(results: Results) -> Tex:
    slopes, controls = _stress_slopes(results), _slope_controls(results).map(percent)
    coverage = results.estimates("holdouts/crossed")["estimate"].unstack("benchmark").map(percent)
    rows = {
        "The 2PL's median slope": slopes["median"].map(lambda slope: number(slope, 2)),
        "Its negative slopes": slopes["negative"].map(percent),
        "Coverage of the 1PL": coverage.loc[(STRONGER, *PLAIN, "coverage")],
        "... of the 2PL": coverage.loc[(STRONGER, *SLOPES_ALONE, "coverage")],
        "... with slopes made positive": controls[POSITIVE],
        "... positive and shrunk": controls[SHRUNK],
        "... with slopes from all strengths": controls[BORROWED],
        "... wholly fitted to all strengths": controls[ALL_STRENGTHS],
    }
    return benchmark_table(rows, joining("accuracy"))


@macros
def remaining_ageing(results: Results) -> dict[str, Tex]:
    aged = results.estimates("holdouts/ageing", benchmark=POOLED)["estimate"].unstack()
    age = aged.index.get_level_values("age").max()
    coverage, strong, efficiency = (
        aged[statistic].xs(age, level="age") for statistic in ("coverage", "coverage_strong", "efficiency")
    )
    quarters = results.estimates("holdouts/quarters", quarter="all")["estimate"].unstack()
    agents = quarters["coverage"]
    require(min(coverage[OLD, SAMPLED], agents[OLD, SAMPLED]) > 0.92, "the sampled test holds on an old bank")
    require(
        efficiency[OLD, SAMPLED] < efficiency[FRESH, SAMPLED], "an old bank costs the sampled test efficiency"
    )
    require(agents[OLD, ONE_PARAMETER] > agents[OLD, DEFAULT_CURVES] + 0.2, "most ageing is the correction")
    require(
        strong[OLD, DEFAULT_CURVES] < strong[WEAK, DEFAULT_CURVES] < strong[FRESH, DEFAULT_CURVES],
        "strength explains only part",
    )
    return {
        "holdouts.age": number(age),
        "holdouts.old.filtered": percent(coverage[OLD, DEFAULT_CURVES]),
        "holdouts.old.plain": percent(coverage[OLD, ONE_PARAMETER]),
        "holdouts.old.sampled": percent(coverage[OLD, SAMPLED]),
        "holdouts.old.strong": percent(strong[OLD, DEFAULT_CURVES]),
        "holdouts.weak.strong": percent(strong[WEAK, DEFAULT_CURVES]),
        "holdouts.fresh.strong": percent(strong[FRESH, DEFAULT_CURVES]),
        "holdouts.agents.filtered": percent(agents[OLD, DEFAULT_CURVES]),
        "holdouts.agents.refitted": percent(agents[REFITTED, DEFAULT_CURVES]),
        "holdouts.agents.plain": percent(agents[OLD, ONE_PARAMETER]),
        "holdouts.agents.efficiency.old": number(quarters["efficiency"][OLD, SAMPLED], 1),
        "holdouts.agents.efficiency.renewed": number(quarters["efficiency"][RENEWED, SAMPLED], 1),
    }


@macros
def ageing_by_benchmark(results: Results) -> dict[str, Tex]:
    table = results.estimates("holdouts/ageing")["estimate"].drop(POOLED)
    coverage = table.loc[:, OLD, :, DEFAULT_CURVES, "coverage"].unstack("age")
    sizes = results.read("holdouts/bank_sizes", ["bank", "benchmark", "age"])["models"].loc[OLD].unstack()
    oldest = coverage.iloc[:, -1]
    require(coverage.iloc[:, :-1].min(axis=None) > 0.85 > oldest.max(), "only the oldest bank loses much")
    require(oldest.idxmin() == "gsm8k", "it loses most on GSM8K")
    return {
        "holdouts.old.filtered.gsm8k": percent(oldest["gsm8k"]),
        "holdouts.old.filtered.others": span(oldest.drop("gsm8k")),
        "holdouts.size.oldest": span(sizes.iloc[:, -1], number),
        "holdouts.size.middle": span(sizes.iloc[:, 1], number),
        "holdouts.size.newest": span(sizes.iloc[:, 0], number),
    }


@macros
def by_distance(results: Results) -> dict[str, Tex]:
    table = results.estimates("holdouts/distances", benchmark=POOLED, statistic="coverage")["estimate"]
    coverage = table.unstack("method").loc[list(DISTANCES)]
    adaptive = coverage[ADAPTIVE_CURVES]
    require(adaptive.is_monotonic_decreasing, "the adaptive test's coverage falls with the distance")
    require(coverage[SAMPLED].min() > 0.92, "the sampled test's does not")
    return {
        "crossed.distance.near": percent(adaptive["0 to 5"]),
        "crossed.distance.middle": percent(adaptive["5 to 10"]),
    }


@macros
def atlas_holdouts(results: Results) -> dict[str, Tex]:
    ratios = results.estimates("holdouts/withheld", target=ABILITY, against=ALL_MODELS)["estimate"]
    return {
        "holdouts.mixtral": number(ratios[MIXTRAL], 2),
        "holdouts.mixtral.theirs": number(ratios[THEIR_MIXTRAL], 2),
        "holdouts.late": number(ratios[LATE], 2),
    }


def findings(results: Results) -> str:
    points = [
        "A 1PL of all items covers <crossed.plain> of stronger models. With filters it covers "
        "<crossed.filters>, and with slopes <crossed.slopes>. On random items, the mean residual gives "
        "every bank <crossed.corrected>.",
        "Weak models give poor slopes: up to <crossed.slopes.backward> of a bank's are negative. Made "
        "positive, they cover <crossed.slopes.positive>, and shrunk as well, <crossed.slopes.shrunk>. "
        "Curves fitted to all strengths cover <crossed.slopes.all_strengths>.",
        "A bank that is <holdouts.age> months old covers <holdouts.old.filtered> with filtered curves, "
        "<holdouts.old.plain> with a 1PL of all items, and <holdouts.old.sampled> with the sampled test.",
        "In ATLAS's own holdouts, the error in ability is <holdouts.mixtral> times that of a random split "
        "on the leaderboard's Mixtral models, <holdouts.mixtral.theirs> times on ATLAS's, and "
        "<holdouts.late> times on later models.",
    ]
    headline = "A filtered 3PL with adaptive selection covers <crossed.adaptive> of stronger models"
    used = [crossed_steps, better_slopes, remaining_ageing, atlas_holdouts]
    return sentences(results, used, points, headline)


def claims(results: Results) -> Iterator[Claim]:
    ratios = results.estimates("holdouts/withheld")
    for design, (claim_id, figure_id, models) in _DESIGNS.items():
        for error, target in (("ability_error", ABILITY), ("bank_error", BANK_ACCURACY)):
            yield Claim(
                f"{claim_id}.{error}",
                f"Withholding {models} costs little in {target} (ratio of errors)",
                *limits(ratios.loc[(design, target, ALL_MODELS)]),
                study="atlas",
                data="substitute",
                published=published_ratio(f"{figure_id}.{error}", f"atlas.withheld.random.{error}"),
                null=NOT_ROBUST,
                leading=design != MIXTRAL and target == ABILITY,
            )
    coverage = arms(results, STRONGER, "coverage")
    for key, arm, words in (
        ("plain", PLAIN, "an unfiltered 1PL on random items"),
        ("adaptive", ADAPTIVE, "a filtered 3PL on adaptive items"),
        ("corrected", CORRECTED, "a filtered 3PL on random items, with the mean residual"),
    ):
        wording = f"Models stronger than the bank's: coverage of {words}"
        yield Claim(f"crossed.{key}", wording, *limits(coverage.loc[arm]))
