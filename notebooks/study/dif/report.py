"""What the paper and notebook 05 say of regimes and DIF."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from study.dif.regimes import MAIN, NORMAL_SEPARATION, TITLES
from study.ledger import Claim, Published, limits, published
from study.reporting import (
    Tex,
    Text,
    cell,
    interval,
    macros,
    number,
    percent,
    require,
    sentences,
    share_cell,
    table,
    tabular,
)
from study.sources.matrices import BBH_ITEMS, USER_BBH
from study.workspace import Results

_TRACKING = "bbh_tracking"
_SUBSTITUTES = [_TRACKING, "mmlu_pro_math", "v1"]
_POOLS = {
    "all": "Held-out lead (points): all items",
    "favours_reference": "... classes B and C, favouring regime 1",
    "favours_focal": "... classes B and C, favouring regime 2",
}
_MODELS = "Models"
_ITEMS = "Items tested"
_CLASS_C = "Items in class C"
_liu_claim = partial(Claim, study="dif")


def claims(results: Results) -> Iterator[Claim]:
    """Liu's own benchmark first, and then the data on which thousands of models have item-level answers.

    Nulls are simulated: twins with one ability for stability and correlations, random groups for class C.
    """
    flags = results.estimates("dif/flags")
    random = results.estimates("dif/random_groups")
    twins = results.estimates("dif/without_types")
    replication = results.estimates("dif/replication")
    gaps = results.read("dif/gaps", ["analysis", "pool"])
    names = [name for name in MAIN if name in replication.index]
    closest = names[0]

    regimes = results.estimates("dif/regimes").loc[USER_BBH if closest == USER_BBH else BBH_ITEMS]
    if closest != USER_BBH:  # the mean over splits, where there is one, in place of the first split's figure
        regimes = results.estimates("dif/bbh_rule").loc[["stability", "separation"]].combine_first(regimes)
    yield from _regimes(regimes, twins["estimate"][closest, 1, "stability"])
    yield from _on_bbh_items(results, random["estimate"][_TRACKING, "class_c"], leading=closest != USER_BBH)
    for name in names:
        yield _liu_claim(
            f"dif.class_c.{name}",
            f"Many items favour a regime (class C, {TITLES[name]})",
            *limits(flags.loc[name, "class_c"]),
            data=_data(name),
            published=published("liu.class_c"),
            null=random["estimate"][name, "class_c"],
            leading=name == closest,
        )
        yield from gap_claims(name, gaps.loc[name], leading=name == USER_BBH)
        yield _liu_claim(
            f"dif.replication.{name}",
            f"Item effects recur in held-out models (correlation; {TITLES[name]})",
            *limits(replication.loc[name]),
            data=_data(name),
            published=published("liu.replication"),
            null=twins["estimate"][name, 1, "replication"],
        )

    wording = f"{TITLES[closest]}: class-C share with two continuous abilities and no types"
    yield Claim("dif.without_types", wording, *limits(twins.loc[closest, 2, "class_c"]), data="simulated")
    for test in ("plain", "robust"):
        wording = f"{TITLES[closest]}: {test} 5% DIF test rejects between random lineages"
        found = limits(random.loc[closest, f"{test}_rejects"])
        yield Claim(f"dif.random_groups.{test}", wording, *found, data=_data(closest))


def _on_bbh_items(results: Results, class_c_null: float, *, leading: bool) -> Iterator[Claim]:
    """The models with item-level answers find only part of an effect, and their upper limits allow for that.

    The part is what they find of the whole sample's figure on the tracking subtask.
    """
    regression = results.estimates("dif/bbh_regression")
    lesser = _lesser_lead(regression)
    class_c = results.estimates("dif/bbh_rule").loc["class_c"]
    part = _thinned(results, "same").iloc[0] / _thinned(results, "random").iloc[-1]

    def claim(name: str, wording: str, found: Iterable[float], share: float, **more: Any) -> Claim:
        estimate, low, high = found
        high = high / min(share, 1) if high < share else 1.0
        more["widened"] = bool(share < 1)
        return _liu_claim(f"dif.{name}.bbh_items", wording, estimate, low, high, **more)

    wording = "On all items the regimes are about level (lead, BBH)"
    overall = limits(regression.loc["overall_gap"])
    yield claim("small_gap", wording, overall, 1, published=published("liu.gap.all"), leading=leading)
    wording = "Many items favour a regime (class C, BBH; few models)"
    found = class_c["estimate"], 0.0, class_c["high"]
    figure = published("liu.class_c")
    yield claim(
        "class_c", wording, found, part["power_c"], published=figure, null=class_c_null, leading=leading
    )
    wording = "Each regime leads on its own items (lesser lead, BBH; few models)"
    yield claim(
        "reversal", wording, lesser, part["swing"], published=_published_reversal(), null=0, leading=leading
    )
    wording = "Item effects recur in held-out models (correlation, BBH; few models)"
    recurrence = limits(regression.loc["recurrence"])
    yield claim(
        "replication", wording, recurrence, part["recurrence"], published=published("liu.replication"), null=0
    )


def _thinned(results: Results, sample: str) -> pd.DataFrame:
    """Means by number of models, the fewest first. `swing` is the difference between the two pools' gaps."""
    means = results.estimates("dif/thinning", sample=sample)["estimate"].unstack()
    return means.assign(swing=means["favours_reference"] - means["favours_focal"])


def gap_claims(analysis: str, pools: pd.DataFrame, *, leading: bool) -> Iterator[Claim]:
    """The three claims about gaps among evaluation models, from one analysis's `pool_gaps`."""
    data = _data(analysis)
    title = TITLES[analysis]

    def small(figure_id: str) -> Published:
        """On other data, a gap may lie half of the published reversal from a small published one."""
        figure = published(figure_id)
        return figure if data == "same" else replace(figure, tolerance=_published_reversal().value / 2)

    yield _liu_claim(
        f"dif.small_gap.{analysis}",
        f"On all items they are about level (lead, {title})",
        *limits(pools.loc["all"], "gap"),
        data=data,
        published=small("liu.gap.all"),
        leading=leading,
    )

    yield _liu_claim(
        f"dif.reversal.{analysis}",
        f"Each leads on its own items (lesser lead, {title})",
        *_lesser_lead(pools, "gap"),
        data=data,
        published=_published_reversal(),
        null=0,
        leading=leading,
    )

    favouring = pools.loc[["favours_reference", "favours_focal"]]
    larger = favouring.iloc[favouring["matched_shift"].abs().fillna(-1).argmax()]
    yield _liu_claim(
        f"dif.matched_shift.{analysis}",
        f"Matched random pools leave the gap alone (larger shift; {title})",
        *limits(larger, "matched_shift"),
        data=data,
        published=small("liu.matched_shift"),
    )


def _lesser_lead(pools: pd.DataFrame, column: str | None = None) -> pd.Series:
    """The smaller of the regimes' leads on their own pools, with its limits. Above 0, the gap reverses."""
    gap, low, high = limits(pools.loc["favours_focal"], column)
    leads = [limits(pools.loc["favours_reference"], column), (-gap, -high, -low)]
    return pd.DataFrame(leads).min(skipna=False)


def _published_reversal() -> Published:
    first = published("liu.gap.favours_reference")
    return Published(min(first.value, -published("liu.gap.favours_focal").value), first.tolerance)


def _regimes(regimes: pd.DataFrame, stability_null: float) -> Iterator[Claim]:
    wording = "BBH profiles split models into two regimes (number chosen)"
    chosen = regimes.loc["k", "estimate"]
    yield _liu_claim("dif.regimes", wording, chosen, published=published("liu.k"), leading=True)
    yield _liu_claim(
        "dif.regime_stability",
        "The regimes are stable (adjusted Rand index between starts)",
        *limits(regimes.loc["stability"]),
        published=published("liu.stability"),
        null=stability_null,
    )
    wording = "BBH: separation of the regimes (a single normal cloud has 0.64)"
    yield Claim("dif.regime_separation", wording, *limits(regimes.loc["separation"]))
    wording = "BBH: share of the variance along the regimes' axis that family explains"
    yield Claim("dif.family_r2", wording, *limits(regimes.loc["family_r2"]))


def _data(analysis: str) -> str:
    return "same" if analysis == USER_BBH else "substitute"


@macros
def regimes_found(results: Results) -> dict[str, Tex]:
    summary = results.estimates("dif/regimes")
    bbh = summary.loc["bbh"]
    members = results.read("dif/members", ["architecture", "regime"])["models"].unstack()
    chosen = summary.xs("k", level=1)["estimate"]
    require(chosen[["bbh", "v1", "v1_panels"]].tolist() == [2, 2, 3], "two regimes, and three on the panels")
    require(
        members.loc[["Qwen2", "Llama"]].idxmax(axis=1).tolist() == [1, 2],
        "most Qwen2 models are in regime 1 and most Llama models in regime 2",
    )
    require(
        bbh.loc["separation", "low"] < NORMAL_SEPARATION < bbh.loc["separation", "high"],
        "the regimes are not clearly more separated than the halves of a normal cloud",
    )
    return {
        "dif.subtasks": number(bbh.loc["domains", "estimate"]),
        "dif.refit_agreement": cell(bbh.loc["refit_agreement"]),
        "dif.separation": cell(bbh.loc["separation"]),
        "dif.normal_separation": number(NORMAL_SEPARATION, 2),
        "dif.family_r2": share_cell(bbh.loc["family_r2"]),
    }


@macros
def on_bbh_items(results: Results) -> dict[str, Tex]:
    rule, regression = results.estimates("dif/bbh_rule"), results.estimates("dif/bbh_regression")
    regimes = results.estimates("dif/regimes").loc[BBH_ITEMS]
    points = 100 * regression
    require(rule.loc["k", "most"] == 2, "every split of BBH gives two regimes")
    require(rule.loc["class_c", "most"] < 0.01, "so few models put practically no item in class C")
    require(
        points.loc["favours_reference", "low"] < 0 < points.loc["favours_reference", "estimate"],
        "on BBH the reversal has Liu's direction, and is too small to establish",
    )
    return {
        "dif.bbh.models": number(rule.loc[["discovery", "evaluation"], "estimate"].sum()),
        "dif.bbh.k": number(regimes.loc["k", "estimate"]),
        "dif.bbh.stability": cell(rule.loc["stability"]),
        "dif.bbh.separation": cell(rule.loc["separation"]),
        "dif.bbh.splits": number(rule.loc["k", "runs"]),
        "dif.bbh.class_c": percent(rule.loc["class_c", "estimate"]),
        "dif.bbh.gap.all": cell(points.loc["overall_gap"], 1),
        "dif.bbh.gap.favours_reference": cell(points.loc["favours_reference"], 1),
        "dif.bbh.gap.favours_focal": cell(points.loc["favours_focal"], 1),
    }


@macros
def power_by_thinning(results: Results) -> dict[str, Tex]:
    same, random = _thinned(results, "same"), _thinned(results, "random")
    these, few, everyone = same.iloc[0], random.iloc[0], random.iloc[-1]
    require(few["power_c"] < 0.05, "as few models as have item-level BBH find hardly any class-C item")
    require(few["swing"] > everyone["swing"] / 2, "by regression, as many random models find the reversal")
    require(these["swing"] < everyone["swing"] / 4, "the models with item-level BBH find little of it")
    return {
        "dif.thinned.power": percent(few["power_c"]),
        "dif.thinned.swing": number(100 * few["swing"]),
        "dif.thinned.swing.all": number(100 * everyone["swing"]),
        "dif.thinned.swing.same": number(100 * these["swing"]),
    }


@macros
def items_flagged(results: Results) -> dict[str, Tex]:
    flags = results.estimates("dif/flags")
    tracking = flags.loc[_TRACKING]
    figures = flags["estimate"].unstack().loc[_SUBSTITUTES]
    require((figures["class_c"] - figures["class_c"][_TRACKING]).abs().max() < 0.1, "the shares are alike")
    require(abs(tracking.loc["median_accuracy", "estimate"] - 1 / 5) < 0.02, "most models are at chance")
    return {
        "dif.class_c": share_cell(tracking.loc["class_c"]),
        "dif.lineage_c": share_cell(tracking.loc["lineage_c"]),
        "dif.template_c": share_cell(results.estimates("dif/known_groups").loc["chat_template", "class_c"]),
    }


@macros
def null_runs(results: Results) -> dict[str, Tex]:
    real = results.estimates("dif/flags").loc[_TRACKING, "class_c"]
    coin = results.estimates("dif/random_groups").loc[_TRACKING]
    one, two = (results.estimates("dif/without_types", analysis=_TRACKING, abilities=n) for n in (1, 2))
    require(abs(coin.loc["robust_rejects", "estimate"] - 0.05) < 0.025, "the robust test is near its level")
    require(one.loc["class_c", "estimate"] < 0.01, "one ability gives practically no class-C items")
    require(two.loc["class_c", "estimate"] > real["estimate"] / 2, "two abilities give most of the real DIF")
    require(two.loc["stability", "estimate"] > 0.9, "two continuous abilities give stable regimes")
    return {
        "dif.plain_rejects": share_cell(coin.loc["plain_rejects"]),
        "dif.twin_c": share_cell(two.loc["class_c"]),
    }


@macros
def planted_types(results: Results) -> dict[str, Tex]:
    separation = results.estimates("dif/planted", statistic="separation")["estimate"]
    real = results.estimates("dif/regimes").loc["bbh", "separation"]
    require(real["low"] < separation["weak"] < real["high"], "the data allow weakly separated types")
    require(real["high"] < separation["strong"], "the data exclude strongly separated types")
    return {
        "dif.planted.weak": number(separation["weak"], 2),
        "dif.planted.strong": number(separation["strong"], 2),
    }


@macros
def held_out_gaps(results: Results) -> dict[str, Tex]:
    gaps = 100 * results.read("dif/gaps", ["pool", "analysis"])
    overall = gaps.loc["all"].loc[_SUBSTITUTES]
    first = gaps.loc["favours_reference"].loc[_SUBSTITUTES]
    second = gaps.loc["favours_focal"].loc[_SUBSTITUTES]
    require(
        (first["excess_low"] > 0).all() and (second["excess_high"] < 0).all(),
        "favouring pools move the held-out gap beyond matched random pools",
    )
    require(
        first["gap_low"][_TRACKING] > 0 > second["gap_high"][_TRACKING]
        and second["gap"]["mmlu_pro_math"] < 0,
        "the pool decides the leader on tracking and MMLU-Pro math",
    )
    require(second["gap_low"]["v1"] < 0 < second["gap_high"]["v1"], "no pool clearly reverses the gap on v1")
    splits = results.estimates("dif/splits").loc["v1"]
    require(splits.loc["lesser_lead", "estimate"] > 0, "the gap on v1 reverses in other splits")
    require(overall["gap_low"][_TRACKING] < 0 < overall["gap_high"][_TRACKING], "level on all of tracking")
    require((overall["gap_low"].drop(_TRACKING) > 0).all(), "regime 1 leads on all items of the other two")
    return {
        "dif.gap.favours_reference": interval(*limits(first.loc[_TRACKING], "gap"), 1),
        "dif.gap.favours_focal": interval(*limits(second.loc[_TRACKING], "gap"), 1),
    }


@macros
def published_figures(results: Results) -> dict[str, Tex]:
    return {
        "dif.published.class_c": percent(published("liu.class_c").value),
        "dif.published.favours_reference": number(100 * published("liu.gap.favours_reference").value, 1),
        "dif.published.favours_focal": number(100 * published("liu.gap.favours_focal").value, 1),
    }


@table
def dif_summary(results: Results) -> Tex:
    tested = results.estimates("dif/replication").index
    columns = {TITLES[name]: _analysis(results, name) for name in MAIN if name in tested}
    columns["BBH (published)"] = {
        _MODELS: number(published("liu.models").value),
        _ITEMS: number(published("liu.tested_items").value),
        _CLASS_C: percent(published("liu.class_c").value),
        **{label: number(100 * published(f"liu.gap.{pool}").value, 1) for pool, label in _POOLS.items()},
    }
    return tabular(pd.DataFrame(columns).fillna(Tex("--")).rename_axis("").reset_index())


def _analysis(results: Results, name: str) -> dict[str, Text]:
    flags = results.estimates("dif/flags").loc[name]
    coin = results.estimates("dif/random_groups").loc[name]
    twins = results.estimates("dif/without_types", analysis=name, abilities=2)
    gaps = 100 * results.read("dif/gaps", ["analysis", "pool"]).loc[name]
    lead = 100 * results.estimates("dif/splits").loc[name].loc["lesser_lead"]

    return {
        _MODELS: number(flags.loc[["discovery", "evaluation"], "estimate"].sum()),
        _ITEMS: number(flags.loc["items", "estimate"]),
        _CLASS_C: share_cell(flags.loc["class_c"]),
        "... with lineages as the unit": share_cell(flags.loc["lineage_c"]),
        "... between lineages grouped by coin": share_cell(coin.loc["class_c"]),
        "... with two continuous abilities (simulated)": share_cell(twins.loc["class_c"]),
        "Rejected between coin groups: usual 5% test": share_cell(coin.loc["plain_rejects"]),
        "... 5% test by lineage": share_cell(coin.loc["robust_rejects"]),
        "Item effects: discovery against held-out": cell(results.estimates("dif/replication").loc[name]),
        **{label: interval(*limits(gaps.loc[pool], "gap"), 1) for pool, label in _POOLS.items()},
        "... random pools matched to the first": number(gaps.loc["favours_reference", "matched"], 1),
        "... random pools matched to the second": number(gaps.loc["favours_focal", "matched"], 1),
        "Lesser lead on other splits (range)": Tex(
            f"{number(lead['least'], 1)} to {number(lead['most'], 1)}"
        ),
    }


def findings(results: Results) -> str:
    points = [
        "**Regimes.** BBH's subtask scores give <dif.bbh.k> regimes. On all items the held-out gap between "
        "them is <dif.bbh.gap.all> points.",
        "**Liu's classes need many hundreds of models.** The <dif.bbh.models> with item-level BBH put "
        "<dif.bbh.class_c> of items in class C, against the published <dif.published.class_c>. But on the "
        "tracking subtask, all models put <dif.class_c> in class C, and a sample of <dif.bbh.models> finds "
        "<dif.thinned.power> of those.",
        "**On BBH the reversal is inconclusive.** By regression, the held-out gaps on the two pools are "
        "<dif.bbh.gap.favours_reference> and <dif.bbh.gap.favours_focal> points. On tracking the two gaps "
        "lie <dif.thinned.swing.all> points apart among all models, <dif.thinned.swing> among as few at "
        "random, but only <dif.thinned.swing.same> among these same models.",
        "**Where thousands answered, the items decide who leads.** On tracking the held-out gaps are "
        "<dif.gap.favours_reference> and <dif.gap.favours_focal> points, beside the published "
        "<dif.published.favours_reference> and <dif.published.favours_focal>.",
        "**Relatives.** Between random sets of lineages, the usual 5% test rejects for <dif.plain_rejects> "
        "of tracking's items. With lineages as the unit, the regimes' class C holds <dif.lineage_c>.",
        "**Types are not needed.** Simulated models with two continuous abilities put <dif.twin_c> of the "
        "items in class C. The real regimes' separation is <dif.bbh.separation> over <dif.bbh.splits> "
        "splits, where one normal cloud has <dif.normal_separation> and two points have 1.",
    ]
    used = [regimes_found, on_bbh_items, power_by_thinning, items_flagged, null_runs]
    used += [held_out_gaps, published_figures]
    headline = "The regimes replicate, and so does their DIF wherever we have enough models"
    return sentences(results, used, points, headline)
