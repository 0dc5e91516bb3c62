"""What the paper and notebook 03 say of drift, from the tables that `cohorts.py` and `items.py` compute."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from irtbench.invariance.drift_agreement import MEAN, PARAMETERS
from study.datasets import title
from study.drift.cohorts import ARCHITECTURES, COHORTS
from study.drift.items import CONTRASTS, CONTROLS
from study.ledger import Claim, Published, limits, published
from study.reporting import (
    Tex,
    Text,
    cell,
    escape,
    macros,
    number,
    percent,
    require,
    sentences,
    share_cell,
    table,
    tabular,
)
from study.workspace import Results

_INDEXES = {
    "drift/agreement": ["benchmark", "grouping", "first", "second", "statistic"],
    "drift/against_published": ["subtasks", "grouping", "first", "second", "statistic"],
    "drift/bbh_items": ["contrast", "statistic"],
    "drift/counts": ["benchmark", "cohort", "architecture"],
    "drift/families": ["differs", "statistic"],
    "drift/item_summary": ["dataset", "contrast", "statistic"],
    "drift/pooled": ["benchmark", "subtask"],
    "drift/ranks": ["benchmark", "grouping", "parameter", "group", "subtask"],
    "drift/sealed_check": ["dataset"],
    "drift/rivals": ["statistic", "check"],
    "drift/typology": ["parameter", "subtask"],
}
_SHORTER = {
    "tracking_shuffled_objects": "tracking",
    "logical_deduction": "deduction",
    "reasoning_about_": "",
    "_error_detection": "",
    "_three_objects": " 3",
    "_five_objects": " 5",
    "_seven_objects": " 7",
    "_": " ",
}
# How near a refit must come to each pair's correlation. It was fixed beforehand.
REPLICATION_MARGIN = 0.06
_LEADING = {
    "difficulty": "Architectures agree on BBH subtasks' difficulty (Spearman)",
    "discrimination": "Architectures agree less on BBH subtasks' discrimination (Spearman)",
    "dissociation": "Difficulty is stabler than discrimination (difference in Spearman)",
}
_ALPHA = 0.05
_xu_claim = partial(Claim, study="drift")
_SYMBOLS = {
    "difficulty": Tex(r"$\rho_b$"),
    "discrimination": Tex(r"$\rho_a$"),
    "dissociation": Tex(r"$\rho_b-\rho_a$"),
}


def look_up(results: Results, name: str, *key: str) -> pd.DataFrame:
    """The rows of the table whose first labels are `key`, in their saved order."""
    table = results.read(name, _INDEXES[name])
    for label in key:
        table = table.xs(label)
    return table


def short_name(subtask: str) -> str:
    for long, short in _SHORTER.items():
        subtask = subtask.replace(long, short)
    return subtask


def claims(results: Results) -> Iterator[Claim]:
    agreement = look_up(results, "drift/agreement")
    yield from _recomputed(results, agreement)
    yield from _agreement(agreement)
    yield from _new_results(results)


def published_pairs(benchmark: str, parameter: str) -> pd.DataFrame:
    """The `value` and `tolerance` of Xu's correlation for each pair of architectures."""
    figures = {
        (first, second): vars(published(f"xu.{benchmark}.{parameter}.{first}_{second}".lower()))
        for first, second in combinations(ARCHITECTURES, 2)
    }
    return pd.DataFrame.from_dict(figures, orient="index")[["value", "tolerance"]]


def _recomputed(results: Results, agreement: pd.DataFrame) -> Iterator[Claim]:
    listings = look_up(results, "drift/counts", "bbh")["listings"].sum()
    wording = "Leaderboard rows in the sixteen cells"
    yield _xu_claim("drift.listings", wording, listings, published=published("xu.listings"))

    theirs = published_pairs("bbh", "discrimination")["value"]
    ours = agreement["estimate"].reindex(
        [("bbh", "architecture", *pair, "discrimination") for pair in theirs.index]
    )
    farthest = np.abs(ours.to_numpy() - theirs.to_numpy()).argmax()
    wording = f"BBH discrimination agreement: the farthest of six pairs is within {REPLICATION_MARGIN}"
    figure = Published(theirs.iloc[farthest], REPLICATION_MARGIN)
    yield _xu_claim("drift.farthest_pair", wording, ours.iloc[farthest], published=figure)

    slopes = results.read("bbh/bbh_discriminations_2pl", ["cohort", "architecture"]).dropna()
    on_top = (slopes.idxmax(axis=1) == "temporal_sequences").mean()
    wording = "Share of cells where temporal_sequences discriminates most"
    figure = published("xu.temporal_sequences_first")
    yield _xu_claim("drift.temporal_sequences", wording, on_top, published=figure)


def _agreement(agreement: pd.DataFrame) -> Iterator[Claim]:
    def claim(
        figure: Published, wording: str, benchmark: str, groups: tuple[str, ...], statistic: str
    ) -> Claim:
        row = agreement.reindex([(benchmark, *groups, statistic)]).iloc[0]
        # Only BBH's slopes are said to drift. A claim that ranks agree has no null to depart from.
        null = row["null"] if benchmark == "bbh" and statistic != "difficulty" else np.nan
        claim_id = f"drift.{benchmark}.{groups[0]}.{statistic}"
        leading = (benchmark, groups[0]) == ("bbh", "architecture")
        wording = _LEADING[statistic] if leading else wording
        return _xu_claim(claim_id, wording, *limits(row), published=figure, null=null, leading=leading)

    all_pairs = "architecture", MEAN, MEAN
    for benchmark in ("bbh", "math"):
        for parameter in PARAMETERS:
            figure = Published(*published_pairs(benchmark, parameter).mean())
            wording = f"{benchmark.upper()} {parameter} ranks agree across architectures (mean Spearman)"
            yield claim(figure, wording, benchmark, all_pairs, parameter)
        wording = f"{benchmark.upper()} dissociation: difficulty agreement minus discrimination agreement"
        yield claim(published(f"xu.{benchmark}.dissociation"), wording, benchmark, all_pairs, "dissociation")
    first_and_last = "cohort", COHORTS[0], COHORTS[-1]
    for parameter in PARAMETERS:
        wording = f"BBH {parameter} ranks agree between first and last cohort"
        yield claim(published(f"xu.bbh.{parameter}.cohorts"), wording, "bbh", first_and_last, parameter)


def _new_results(results: Results) -> Iterator[Claim]:
    row = look_up(results, "drift/rivals", "dissociation").loc["Without Gemma2"]
    yield Claim("drift.without_gemma", "BBH dissociation without Gemma2", *limits(row))
    for differs, row in look_up(results, "drift/families").xs("discrimination", level=1).iterrows():
        wording = f"BBH discrimination agreement between families that differ only in {differs}"
        yield Claim(f"drift.families.{differs}", wording, *limits(row))

    shares = look_up(results, "drift/item_summary").xs("flagged", level="statistic")
    for (name, contrast), row in shares.iterrows():
        if contrast in CONTRASTS:
            wording = f"{title(name)}: share of items that drift ({CONTRASTS[contrast]})"
            yield Claim(f"drift.items.{name}.{contrast}", wording, *limits(row), data="substitute")
    for statistic, row in look_up(results, "drift/bbh_items", "any_size").loc[list(PARAMETERS)].iterrows():
        wording = f"BBH items: Llama and Qwen2 agree on the order of {statistic} (Spearman)"
        yield Claim(f"drift.bbh_items.{statistic}", wording, *limits(row), null=row["null"])
    for name, row in look_up(results, "drift/sealed_check").iterrows():
        wording = f"{title(name)}: drift of anchor items relative to others, in sealed lineages"
        yield Claim(f"drift.anchors.{name}", wording, *limits(row), data="substitute")


@macros
def subtask_agreement(results: Results) -> dict[str, Tex]:
    bbh = look_up(results, "drift/agreement", "bbh", "architecture", "mean", "mean")
    math = look_up(results, "drift/agreement", "math", "architecture", "mean", "mean")
    cohorts = look_up(results, "drift/agreement", "bbh", "cohort", "mean", "mean")
    counts = look_up(results, "drift/counts", "bbh")
    slopes = bbh.loc["discrimination"]
    require(bbh.loc["dissociation", "p"] < _ALPHA, "BBH's dissociation exceeds its null")
    require(math.loc["dissociation", "p"] > _ALPHA, "MATH's dissociation does not")
    require(cohorts.loc["discrimination", "estimate"] > slopes["estimate"], "cohorts agree better")
    require(counts["models"].idxmin() == ("Q2-2024", "Gemma2"), "the smallest cell is Gemma2's first")
    spread = look_up(results, "drift/typology")[["architecture", "cohort"]].groupby("parameter").max()
    require((spread["architecture"] > spread["cohort"]).all(), "ranks change most between architectures")
    return {
        "drift.models": number(counts["models"].sum()),
        "drift.listings": number(counts["listings"].sum()),
        "drift.smallest": number(counts["models"].min()),
        "drift.difficulties": cell(bbh.loc["difficulty"]),
        "drift.slopes": cell(slopes),
        "drift.slopes.null": number(slopes["null"], 2),
        "drift.dissociation": cell(bbh.loc["dissociation"]),
    }


@macros
def one_subtask(results: Results) -> dict[str, Tex]:
    """The BBH subtask whose rank in discrimination differs most between architectures."""
    ranks = look_up(results, "drift/ranks", "bbh", "architecture", "discrimination")["rank"].unstack()
    subtask = (ranks.max() - ranks.min()).idxmax()
    return {
        "drift.subtask": escape(short_name(subtask)),
        "drift.subtask.best": escape(f"{ranks[subtask].min():.0f} for {ranks[subtask].idxmin()}"),
        "drift.subtask.worst": escape(f"{ranks[subtask].max():.0f} for {ranks[subtask].idxmax()}"),
    }


@macros
def against_the_published(results: Results) -> dict[str, Tex]:
    everything = look_up(results, "drift/against_published", "all", "architecture")
    whole = everything.loc["mean"].loc["mean"].loc["dissociation"]
    trimmed = look_up(results, "drift/against_published", "above chance", "architecture", "mean", "mean")
    trimmed = trimmed.loc["dissociation"]
    pairs = everything.xs("discrimination", level="statistic").drop("mean", level="second")
    farthest = (pairs["ours"] - pairs["published"]).abs().max()
    require(farthest < REPLICATION_MARGIN, "the six discrimination correlations are near the published ones")
    require(
        abs(trimmed["published"] - trimmed["ours"]) < (whole["published"] - whole["ours"]) / 2,
        "our dissociation is the smaller, and the subtasks at chance explain most of the difference",
    )
    return {
        "drift.farthest": number(farthest, 3),
        "drift.dissociation.published": number(whole["published"], 2),
        "drift.trimmed": number(trimmed["ours"], 2),
        "drift.trimmed.published": number(trimmed["published"], 2),
        "drift.atchance": number(look_up(results, "drift/pooled", "bbh")["at_chance"].sum()),
    }


@macros
def rival_explanations(results: Results) -> dict[str, Tex]:
    gap = look_up(results, "drift/rivals", "dissociation")
    slopes = look_up(results, "drift/rivals", "discrimination")
    excess = gap["estimate"] - gap["null"]
    require(
        (gap.loc[["Without Gemma2", "Chance floors fitted"], "p"] > _ALPHA).all(),
        "without Gemma2, or with floors, the dissociation is within its null",
    )
    require(
        0.3 < excess["Without the smallest cell"] / excess["All models"] < 0.7,
        "about half of the dissociation goes with the smallest cell",
    )
    require(
        (slopes["estimate"] < slopes["null"]).all() and (slopes["p"] < _ALPHA).mean() > 0.7,
        "discriminations agree less than their null in every check, and significantly in most",
    )
    return {"drift.dissociation.gemma": cell(gap.loc["Without Gemma2"])}


@macros
def architecture_or_size(results: Results) -> dict[str, Tex]:
    slopes = look_up(results, "drift/families").xs("discrimination", level="statistic")
    size = slopes.loc["size"]
    require((slopes["high"] < slopes["null_low"]).all(), "families differ by size and by architecture")
    require(size["low"] < slopes.loc["architecture", "estimate"] < size["high"], "they differ about equally")
    return {"drift.slopes.size": cell(size), "drift.slopes.architecture": cell(slopes.loc["architecture"])}


@macros
def items_that_drift(results: Results) -> dict[str, Tex]:
    shares = results.estimates("drift/item_summary", statistic="flagged")
    flagged, arc = shares["estimate"].unstack(), shares.loc["arc"]
    families = results.estimates("drift/item_summary", dataset="arc", contrast="architecture")["estimate"]
    require(flagged[["architecture", "size"]].min(axis=None) > 0.03, "items drift by architecture and size")
    require(
        flagged.filter(["period", "placebo", "simulated"]).max(axis=None) < 0.02,
        "hardly any item drifts over time in one family, or in the controls",
    )
    require(families["difficulty"] < families["discrimination"] + 0.05, "ARC's difficulties differ as much")
    return {
        "drift.arc.architecture": share_cell(arc.loc["architecture"]),
        "drift.arc.size": share_cell(arc.loc["size"]),
    }


@macros
def bbh_items(results: Results) -> dict[str, Tex]:
    found = look_up(results, "drift/bbh_items", "any_size")
    return {
        "drift.bbh.llamas": number(found["llama_models"].iloc[0]),
        "drift.bbh.qwens": number(found["qwen2_models"].iloc[0]),
        "drift.bbh.difficulty": cell(found.loc["difficulty"]),
        "drift.bbh.difficulty.null": number(found.loc["difficulty", "null"], 2),
        "drift.bbh.discrimination": cell(found.loc["discrimination"]),
        "drift.bbh.discrimination.null": number(found.loc["discrimination", "null"], 2),
        "drift.bbh.flagged": percent(found.loc["flagged", "estimate"]),
    }


@macros
def anchors(results: Results) -> dict[str, Tex]:
    check = look_up(results, "drift/sealed_check")
    require((check["high"] < 1).all(), "anchor items drift less in the sealed lineages")
    return {
        "drift.arc.safe": number(check.loc["arc", "safe"]),
        "drift.gsm.safe": number(check.loc["gsm8k", "safe"]),
        "drift.arc.sealed": cell(check.loc["arc"]),
        "drift.gsm.sealed": cell(check.loc["gsm8k"]),
    }


@table
def drift_rivals(results: Results) -> Tex:
    checks = look_up(results, "drift/rivals")
    statistics = ["discrimination", "dissociation"]
    rows = []
    for check in checks.index.unique("check"):
        row: list[Text] = [check]
        for statistic in statistics:
            found = checks.loc[(statistic, check), :]
            row += [cell(found), number(found["null"], 2), number(found["p"], 2)]
        rows.append(row)
    header = ["Check", *(name for key in statistics for name in (_SYMBOLS[key], "Null", Tex("$p$")))]
    return tabular(pd.DataFrame(rows, columns=header))


@table
def drift_items(results: Results) -> Tex:
    summary = look_up(results, "drift/item_summary")
    rows = []
    for name in summary.index.unique("dataset"):
        heading = title(name)
        for contrast, label in (CONTRASTS | CONTROLS).items():
            found = summary.loc[name].loc[contrast]
            share = found.loc["flagged"]
            row: list[Text] = [heading, label, share_cell(share) if share["high"] else "none"]
            rows.append(row + [cell(found.loc[key]) for key in ("gap", "difficulty", "discrimination")])
            heading = ""
    header: list[Text] = ["", "Groups", "Items that drift", "Median gap"]
    header += [_SYMBOLS[name] for name in PARAMETERS]
    return tabular(pd.DataFrame(rows, columns=header), "llrrrr")


def findings(results: Results) -> str:
    points = [
        "**Xu's result.** Architectures agree on the difficulty of BBH's subtasks at <drift.difficulties>, "
        "and on their discrimination at <drift.slopes>, where no drift would give <drift.slopes.null>. The "
        "dissociation is <drift.dissociation>, and <drift.dissociation.gemma> without Gemma2.",
        "**Architecture or size.** Families of one size agree on discrimination at "
        "<drift.slopes.architecture>, and families of one architecture at <drift.slopes.size>.",
        "**Single items.** On ARC, <drift.arc.architecture> of items drift between Llama and Mistral at one "
        "size, and <drift.arc.size> between Llama's sizes.",
        "**BBH's items.** <drift.bbh.llamas> Llama and <drift.bbh.qwens> Qwen2 models agree on the order of "
        "difficulty at <drift.bbh.difficulty>, where unrelated models with no drift would give "
        "<drift.bbh.difficulty.null>. For discrimination it is <drift.bbh.discrimination> against "
        "<drift.bbh.discrimination.null>. With lineages as the unit, these are too few to name the items: "
        "<drift.bbh.flagged> are flagged.",
    ]
    used = [subtask_agreement, rival_explanations, architecture_or_size, items_that_drift, bbh_items]
    headline = "The drift in discrimination replicates, and its contrast with difficulty only in part"
    return sentences(results, used, points, headline)
