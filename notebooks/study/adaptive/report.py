"""What notebook 04 found: the published claims about adaptive tests beside our figures, and its numbers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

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
    share_cell,
    span,
    table,
)
from study.short_tests import POOLED
from study.workspace import Results

_atlas_claim = partial(Claim, study="atlas", data="substitute")


@macros
def from_scratch(results: Results) -> dict[str, Tex]:
    means, ratios = (results.estimates(f"adaptive/{name}")["estimate"] for name in ("cv_means", "cv_ratios"))
    pooled = ratios.xs(POOLED, level="benchmark")
    accuracy, items = ratios.loc[FINEST, RANDOM, :, BANK_ACCURACY], means.loc[:, FINEST, ABILITY, "items"]
    require(
        pooled[FINEST, RANDOM, ABILITY] < 1 < accuracy[POOLED],
        "ATLAS's test beats random items on ability, and loses on accuracy",
    )
    return {
        "adaptive.saved": percent(means[POOLED, FINEST, ABILITY, "saved"]),
        "adaptive.random.ability": number(pooled[FINEST, RANDOM, ABILITY], 2),
        "adaptive.eap.saved": percent(1 - pooled[FINEST, "its WLE reference", EAP]),
        "adaptive.fluid.short": number(pooled["fluid@10", "mean@10", RANK], 2),
        "adaptive.fluid.long": number(pooled["fluid@100", "mean@100", RANK], 2),
        "adaptive.gsm8k.items": number(items["gsm8k"]),
        "adaptive.gsm8k.accuracy": number(accuracy["gsm8k"], 1),
        "adaptive.others.items": span(items.drop([POOLED, "gsm8k"]), number),
        "adaptive.others.accuracy": span(accuracy.drop([POOLED, "gsm8k"]), number, 1),
    }


@macros
def on_sealed_lineages(results: Results) -> dict[str, Tex]:
    means = results.estimates("adaptive/reserved")["estimate"]
    coverage = means.loc[POOLED, :, ABILITY, "coverage"]
    errors = means.loc[:, :, BANK_ACCURACY, "error"].unstack()
    over_random = (errors.filter(like="atlas@").to_numpy() / errors.filter(regex="^random@")).drop(POOLED)
    error, worst = errors.loc[POOLED], over_random.max(axis=1)
    require(error["greedy@30"] < error["atlas@30"], "a greedy list gives accuracy better than ATLAS")
    require(worst.drop("gsm8k").max() < 1.1 < worst["gsm8k"], "at equal length it loses only on GSM8K")
    require(over_random["random@120"].idxmax() == "gsm8k", "its loss is largest on GSM8K")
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
    coverage = results.estimates("adaptive/trace_coverage", scoring="published")["estimate"]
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
    coverage = results.estimates("adaptive/trace_coverage", scoring="published")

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
        "Coverage of the ability": cells(coverage, 0, share_cell),
    }
    return benchmark_table(rows, V1)


def findings(results: Results) -> str:
    points = [
        "ATLAS's error in ability is <adaptive.random.ability> times that of 100 random items.",
        "For accuracy, the gain depends on the benchmark. On GSM8K the test asks <adaptive.gsm8k.items> "
        "items, and has <adaptive.gsm8k.accuracy> times the error of 100 random ones. On the others the "
        "ratio is <adaptive.others.accuracy>, but from only <adaptive.others.items> items. "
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
    means = results.estimates("adaptive/cv_means", benchmark=POOLED, method=FINEST)
    ratios = results.estimates("adaptive/cv_ratios", benchmark=POOLED)
    yield from _from_scratch(means, ratios)
    yield from _fluid(ratios)
    if not results.simulated:
        traces = results.read("adaptive/recomputed", ["benchmark", "threshold"])
        yield from _audit_of_errors(traces)
        yield from _audit_of_efficiency(traces)
        yield from _open_questions(results, ratios)


def _from_scratch(means: pd.DataFrame, ratios: pd.DataFrame) -> Iterator[Claim]:
    """Ours pools the benchmarks with a full matrix."""
    yield _atlas_claim(
        "adaptive.items_saved",
        "An adaptive test needs about 90% fewer items (share)",
        *limits(means.loc[ABILITY, "saved"]),
        published=published("atlas.items_saved"),
        leading=True,
    )
    yield _atlas_claim(
        "adaptive.over_random",
        "An adaptive test beats 100 random items on ability (ratio of errors)",
        *limits(ratios.loc[(FINEST, RANDOM, ABILITY)]),
        published=_over_random("ability_error"),
        null=1,
        leading=True,
    )
    yield _atlas_claim(
        "adaptive.bank_error",
        "An adaptive test gives accuracy to within 2 to 5 points (mean error, as a share)",
        *limits(means.loc[BANK_ACCURACY, "error"]),
        published=published_range("atlas.hellaswag.bank_error", "atlas.winogrande.bank_error"),
    )
    yield _atlas_claim(
        "adaptive.over_random.bank_error",
        "An adaptive test estimates accuracy worse than 100 random items do (ratio of errors)",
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
    return Claim(claim_id, wording, ours, study="atlas", published=published(figure_id), kind="audit")


def _fluid(ratios: pd.DataFrame) -> Iterator[Claim]:
    """Its validity is the distance from a model's rank on a sibling benchmark. Ours is ARC with MMLU."""
    for length in FLUID_LENGTHS:
        ratio, low, high = limits(ratios.loc[(f"fluid@{length}", f"mean@{length}", RANK)])
        wording = f"Fluid: higher validity at {length} items (rank distance saved)"
        saved = 1 - ratio, 1 - high, 1 - low
        yield Claim(
            f"adaptive.fluid.validity.{length}",
            wording,
            *saved,
            study="subsets",
            data="substitute",
            null=0,
            leading=length == RANDOM_LENGTH,
        )
    wording = "Fluid Benchmarking lowers variance in training (we have no checkpoints)"
    yield Claim("adaptive.fluid.variance", wording, study="subsets", data="substitute")


def _open_questions(results: Results, ratios: pd.DataFrame) -> Iterator[Claim]:
    """How much of ATLAS's error is its reference's, and whether its curves fit better than its rivals'."""
    wording = "error in ability against an EAP reference, over that against ATLAS's WLE"
    released = results.estimates("adaptive/trace_references").loc[POOLED]
    yield Claim("adaptive.eap.traces", f"Released tests: {wording}", *limits(released), kind="audit")
    ours = ratios.loc[(FINEST, "its WLE reference", EAP)]
    yield Claim("adaptive.eap", f"From scratch: {wording}", *limits(ours), data="substitute")
    fits = results.estimates("adaptive/list_fits").groupby(["items", "curves"]).mean()
    for key, rival, curves in (("metabench", "MetaBench", "3pl"), ("tiny", "tinyBenchmarks", "2pl")):
        gap = fits.loc[(rival, curves)] - fits.loc[("ATLAS", "3pl"), ["estimate", "high", "low"]].to_numpy()
        wording = f"ATLAS's 3PL fits better than a {curves.upper()} of {rival}'s list (mean gap in RMSEA)"
        yield _atlas_claim(f"adaptive.rmsea.{key}", wording, *limits(gap), null=0)
