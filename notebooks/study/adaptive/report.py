"""What notebook 04 found: the published claims about adaptive tests beside our figures, and its numbers."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from study.adaptive.replication import (
    ABILITY,
    BANK_ACCURACY,
    EAP,
    FINEST,
    FLUID_LENGTHS,
    RANDOM,
    RANDOM_LENGTH,
    RANK,
)
from study.datasets import V1, V1_FULL, title
from study.ledger import Claim, Published, limits, published, published_range
from study.reporting import (
    Tex,
    benchmark_table,
    cells,
    macros,
    number,
    percent,
    require,
    sentences,
    span,
    table,
)
from study.short_tests import POOLED
from study.workspace import Results


def _means(results: Results) -> pd.DataFrame:
    """By method, target and statistic, over the benchmarks with a full matrix."""
    return results.estimates("adaptive/cv_means").loc[POOLED]


def _ratios(results: Results) -> pd.DataFrame:
    """By method, against and target, over the same benchmarks."""
    return results.estimates("adaptive/cv_ratios").xs(POOLED, level="benchmark")


@macros
def from_scratch(results: Results) -> dict[str, Tex]:
    means, ratios = _means(results)["estimate"], _ratios(results)["estimate"]
    ability, accuracy = (ratios[FINEST, RANDOM, target] for target in (ABILITY, BANK_ACCURACY))
    require(ability < 1 < accuracy, "ATLAS's test beats random items on ability, and loses on accuracy")
    return {
        "adaptive.saved": percent(means[FINEST, ABILITY, "saved"]),
        "adaptive.random.ability": number(ability, 2),
        "adaptive.random.accuracy": number(accuracy, 2),
        "adaptive.eap.saved": percent(1 - ratios[FINEST, "its WLE reference", EAP]),
        "adaptive.fluid.short": number(ratios["fluid@10", "mean@10", RANK], 2),
        "adaptive.fluid.long": number(ratios["fluid@100", "mean@100", RANK], 2),
    }


@macros
def accuracy_by_benchmark(results: Results) -> dict[str, Tex]:
    ratios = results.estimates("adaptive/cv_ratios")["estimate"].loc[FINEST, RANDOM, :, BANK_ACCURACY]
    items = results.estimates("adaptive/cv_means")["estimate"].loc[:, FINEST, ABILITY, "items"]
    errors = results.estimates("adaptive/reserved")["estimate"].loc[:, :, BANK_ACCURACY, "error"].unstack()
    over_random = errors.filter(like="atlas@").to_numpy() / errors.filter(regex="^random@")
    worst = over_random.max(axis=1).drop(POOLED)
    require(worst.drop("gsm8k").max() < 1.1 < worst["gsm8k"], "at equal length it loses only on GSM8K")
    return {
        "adaptive.gsm8k.items": number(items["gsm8k"]),
        "adaptive.gsm8k.accuracy": number(ratios["gsm8k"], 1),
        "adaptive.others.items": span(items.drop([POOLED, "gsm8k"]), number),
        "adaptive.others.accuracy": span(ratios.drop([POOLED, "gsm8k"]), number, 1),
    }


@macros
def on_sealed_lineages(results: Results) -> dict[str, Tex]:
    means = results.estimates("adaptive/reserved").loc[POOLED, "estimate"]
    coverage = means.xs((ABILITY, "coverage"), level=("target", "statistic"))
    error = means.xs((BANK_ACCURACY, "error"), level=("target", "statistic"))
    require(
        error["greedy@30"] < error["atlas@30"], "a greedy list with a ridge gives accuracy better than ATLAS"
    )
    errors = (
        results.estimates("adaptive/reserved")["estimate"]
        .drop(POOLED)
        .loc[:, :, BANK_ACCURACY, "error"]
        .unstack()
    )
    require((errors["atlas@120"] / errors["random@120"]).idxmax() == "gsm8k", "its loss is largest on GSM8K")
    require(coverage[FINEST] < coverage["fine grid"] < 0.95, "the coarse grid explains part of the misses")
    return {
        "adaptive.coverage.coarse": percent(coverage[FINEST]),
        "adaptive.coverage.fine": percent(coverage["fine grid"]),
        "adaptive.coverage.simulated": percent(coverage["simulated fine grid"]),
        "adaptive.greedy.error": number(100 * error["greedy@30"], 1),
        "adaptive.atlas.error": number(100 * error["atlas@30"], 1),
    }


@macros
def released_tests(results: Results) -> dict[str, Tex]:
    if results.simulated:
        return {}
    traces = results.read("adaptive/recomputed")
    require(traces["reproduced"].sum() == traces["traces"].sum(), "every released test is reproduced")
    coverage = results.estimates("adaptive/trace_coverage")["estimate"].xs("published", level="scoring")
    fits = results.estimates("adaptive/list_fits")["estimate"]
    return {
        "adaptive.traces": number(traces["reproduced"].sum()),
        "adaptive.traces.coverage": span(coverage),
        "adaptive.eap.traces.saved": percent(
            1 - results.estimates("adaptive/trace_references").loc[POOLED, "estimate"]
        ),
        "adaptive.rmsea.atlas": span(fits.loc[:, "ATLAS", "3pl"], number, 3),
        "adaptive.rmsea.metabench": span(fits.loc[:, "MetaBench", "3pl"], number, 3),
        "adaptive.rmsea.tiny": span(fits.loc[:, "tinyBenchmarks", "3pl"], number, 3),
        "adaptive.rmsea.no_floors": span(fits.xs("2pl", level="curves"), number, 3),
    }


@table
def adaptive_traces(results: Results) -> Tex:
    traces = results.read("adaptive/recomputed", ["threshold", "benchmark"]).loc[0.1]
    coverage = results.estimates("adaptive/trace_coverage").xs("published", level="scoring")

    def beside_published(column: str, statistic: str, digits: int, scale: int = 1) -> pd.Series:
        texts = {}
        for name in V1:
            ours, theirs = traces.loc[name, column], published(f"atlas.{name}.{statistic}").value
            texts[name] = Tex(f"{number(scale * ours, digits)} ({number(scale * theirs, digits)})")
        return pd.Series(texts)

    rows = {
        "Items": beside_published("n_items", "n_items", 0),
        "Error in ability": beside_published("ability_error", "ability_error", 3),
        "Error in bank accuracy (points)": beside_published("released_error", "bank_error", 1, 100),
        "Overlap": traces["overlap"].map(percent),
        "Coverage of the ability": cells(coverage, 0, as_percent=True),
    }
    return benchmark_table(rows, V1)


def findings(results: Results) -> str:
    points = [
        "ATLAS's error in ability is <adaptive.random.ability> times that of 100 random items, and in "
        "accuracy <adaptive.random.accuracy> times. "
        "At 30 items, a fixed list with a ridge regression and no IRT misses the accuracy by "
        "<adaptive.greedy.error> points, and ATLAS's test by <adaptive.atlas.error>.",
        "ATLAS's 95% intervals hold the ability of <adaptive.coverage.coarse> of models. On a fine grid "
        "they hold <adaptive.coverage.fine>, and <adaptive.coverage.simulated> if the answers are also "
        "simulated from the bank.",
        "Fluid Benchmarking's distance from the ranks on a sibling benchmark is <adaptive.fluid.short> "
        "times that of random items at 10 items, and <adaptive.fluid.long> times at 100.",
    ]
    if not results.simulated:
        points.append(
            "We reproduce the final ability of <adaptive.traces> released tests. Their intervals hold "
            "ATLAS's own whole-bank ability for <adaptive.traces.coverage> of models."
        )
    headline = "From scratch, ATLAS's test saves <adaptive.saved> of a bank's items"
    return sentences(results, [from_scratch, on_sealed_lineages, released_tests], points, headline)


def claims(results: Results) -> Iterator[Claim]:
    yield from _from_scratch(_means(results), _ratios(results))
    yield from _fluid(_ratios(results))
    if not results.simulated:
        traces = results.read("adaptive/recomputed", ["benchmark", "threshold"])
        yield from _audit_of_errors(traces)
        yield from _audit_of_efficiency(traces)
        yield from _open_questions(results)


def _from_scratch(means: pd.DataFrame, ratios: pd.DataFrame) -> Iterator[Claim]:
    """Ours pools the benchmarks with a full matrix."""
    yield Claim(
        "adaptive.items_saved",
        "atlas",
        "An adaptive test needs about 90% fewer items (share)",
        "substitute",
        *limits(means.loc[(FINEST, ABILITY, "saved")]),
        published=published("atlas.items_saved"),
        leading=True,
    )
    yield Claim(
        "adaptive.over_random",
        "atlas",
        "An adaptive test beats 100 random items on ability (ratio of errors)",
        "substitute",
        *limits(ratios.loc[(FINEST, RANDOM, ABILITY)]),
        published=_over_random("ability_error"),
        null=1,
        leading=True,
    )
    yield Claim(
        "adaptive.bank_error",
        "atlas",
        "An adaptive test gives accuracy to within 2 to 5 points (mean error, as a share)",
        "substitute",
        *limits(means.loc[(FINEST, BANK_ACCURACY, "error")]),
        published=published_range("atlas.hellaswag.bank_error", "atlas.winogrande.bank_error"),
    )
    yield Claim(
        "adaptive.over_random.bank_error",
        "atlas",
        "An adaptive test estimates accuracy worse than 100 random items do (ratio of errors)",
        "substitute",
        *limits(ratios.loc[(FINEST, RANDOM, BANK_ACCURACY)]),
        published=_over_random("bank_error"),
        null=1,
    )


def _over_random(statistic: str) -> Published:
    """ATLAS's error over that of its 100 random items, on the benchmarks that we pool."""
    adaptive = sum(published(f"atlas.{name}.{statistic}").value for name in V1_FULL)
    random = [published(f"atlas.{name}.random_{statistic}") for name in V1_FULL]
    ratio = adaptive / sum(figure.value for figure in random)
    return Published(round(ratio, 2), checked=all(figure.checked for figure in random))


def _audit_of_errors(traces: pd.DataFrame) -> Iterator[Claim]:
    share = traces["reproduced"].sum() / traces["traces"].sum()
    words = "share whose final ability we match to 1e-5"
    yield _audit("adaptive.traces.reproduced", words, share, "atlas.traces.reproduced")
    finest = traces.xs(0.1, level="threshold")
    for words, statistic, column in (
        ("error in ability", "ability_error", "ability_error"),
        ("test length", "n_items", "n_items"),
        ("accuracy error", "bank_error", "released_error"),
    ):
        theirs = pd.Series({name: published(f"atlas.{name}.{statistic}").value for name in V1})
        worst = (finest[column] - theirs).abs().idxmax()
        wording = f"{words} (worst match: {title(worst)})"
        ours = finest.loc[worst, column]
        claim = _audit(f"adaptive.traces.{statistic}", wording, ours, f"atlas.{worst}.{statistic}")
        yield replace(claim, leading=statistic == "ability_error")


def _audit_of_efficiency(traces: pd.DataFrame) -> Iterator[Claim]:
    best = traces["ies"].groupby("benchmark").min()
    longest = traces.xs(0.3, level="threshold")["n_items"].max()
    overlap = traces["overlap"]
    under_limit = (traces["used_exposure"] < published("atlas.exposure.limit").value).mean()
    yield _audit("adaptive.lowest_ies", "lowest of the benchmarks' best IES", best.min(), "atlas.ies.lowest")
    yield _audit("adaptive.longest", "longest mean test at 0.3", longest, "atlas.longest_coarse_test")
    yield _audit("adaptive.lowest_overlap", "lowest overlap", overlap.min(), "atlas.overlap.lowest")
    yield _audit("adaptive.highest_overlap", "highest overlap", overlap.max(), "atlas.overlap.highest")
    words = "share of runs with mean exposure under 12%"
    yield _audit("adaptive.exposure", words, under_limit, "atlas.exposure.share_under_limit")


def _audit(claim_id: str, words: str, ours: float, figure_id: str) -> Claim:
    """The same traces, so only the published rounding is allowed for."""
    wording = f"Released tests: {words}"
    return Claim(claim_id, "atlas", wording, "same", ours, published=published(figure_id), kind="audit")


def _fluid(ratios: pd.DataFrame) -> Iterator[Claim]:
    """Its validity is the distance from a model's rank on a sibling benchmark. Ours is ARC with MMLU."""
    for length in FLUID_LENGTHS:
        ratio, low, high = limits(ratios.loc[(f"fluid@{length}", f"mean@{length}", RANK)])
        wording = f"Fluid: higher validity at {length} items (rank distance saved)"
        saved = 1 - ratio, 1 - high, 1 - low
        leading = length == RANDOM_LENGTH
        yield Claim(
            f"adaptive.fluid.validity.{length}",
            "subsets",
            wording,
            "substitute",
            *saved,
            null=0,
            leading=leading,
        )
    wording = "Fluid Benchmarking lowers variance in training (we have no checkpoints)"
    yield Claim("adaptive.fluid.variance", "subsets", wording, "substitute")


def _open_questions(results: Results) -> Iterator[Claim]:
    """How much of ATLAS's error is its reference's, and whether its curves fit better than its rivals'."""
    wording = "error in ability against an EAP reference, over that against ATLAS's WLE"
    released = results.estimates("adaptive/trace_references").loc[POOLED]
    yield Claim(
        "adaptive.eap.traces", "new", f"Released tests: {wording}", "same", *limits(released), kind="audit"
    )
    ours = _ratios(results).loc[(FINEST, "its WLE reference", EAP)]
    yield Claim("adaptive.eap", "new", f"From scratch: {wording}", "substitute", *limits(ours))
    fits = results.estimates("adaptive/list_fits").groupby(["items", "curves"]).mean()
    for key, rival, curves in (("metabench", "MetaBench", "3pl"), ("tiny", "tinyBenchmarks", "2pl")):
        gap = fits.loc[(rival, curves)] - fits.loc[("ATLAS", "3pl"), ["estimate", "high", "low"]].to_numpy()
        wording = f"ATLAS's 3PL fits better than a {curves.upper()} of {rival}'s list (mean gap in RMSEA)"
        yield Claim(f"adaptive.rmsea.{key}", "atlas", wording, "substitute", *limits(gap), null=0)
