"""What the paper and notebook 07 say of model checks."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from study.datasets import V1, V1_FULL, joining, title
from study.ledger import Claim, limits, published, published_difference, published_range
from study.reporting import (
    Tex,
    benchmark_table,
    cell,
    cells,
    macros,
    number,
    require,
    sentences,
    share_cell,
    span,
    table,
)
from study.workspace import Results

_REPORTED_COMPONENTS = 16
_atlas_claim = partial(Claim, study="atlas", data="substitute")


def claims(results: Results) -> Iterator[Claim]:
    """The ledger rows that follow from the saved tables."""
    yield from _fit(results)
    yield from _validity(results)
    found = limits(results.estimates("checks/explained").loc["arc", "all", "gain", _REPORTED_COMPONENTS])
    wording = (
        f"ARC: variance of new lineages' answers that {_REPORTED_COMPONENTS} components add to one ability"
    )
    yield Claim("checks.components", wording, *found, data="substitute", null=0)
    effect = results.estimates("checks/residuals", population="all", statistic="design_effect").loc["arc"]
    wording = "ARC: design effect of lineages on item difficulty"
    yield Claim("checks.design_effect", wording, *limits(effect), data="substitute")


def _fit(results: Results) -> Iterator[Claim]:
    rmsea = results.estimates("checks/rmsea", population="all", statistic="rmsea")
    names = rmsea.index.intersection(V1, sort=False)
    for name in names:
        wording = f"{title(name)}: mean RMSEA of the 3PL"
        found, figure = limits(rmsea.loc[name]), published(f"atlas.{name}.rmsea")
        yield _atlas_claim(f"checks.rmsea.{name}", wording, *found, published=figure)
    for statistic, words in (("q3_mean", "mean Q3"), ("q3_share", "share of adjusted Q3 above 0.20")):
        ours = results.estimates("checks/residuals", population="all", statistic=statistic)
        for name in names:
            yield _atlas_claim(
                f"checks.{statistic}.{name}",
                f"{title(name)}: {words} lies in the range published for five benchmarks",
                *limits(ours.loc[name]),
                published=published_range(f"atlas.{statistic}.lowest", f"atlas.{statistic}.highest"),
            )


def _validity(results: Results) -> Iterator[Claim]:
    sibling = results.estimates("checks/outcomes", outcome="math", statistic="gain").loc["mmlu_pro_math"]
    yield _atlas_claim(
        "checks.sibling",
        "Sibling benchmarks agree better by ability (Spearman gain)",
        *limits(sibling),
        published=published_difference("atlas.sibling.ability", "atlas.sibling.accuracy"),
        null=0,
        leading=True,
    )
    yield Claim(
        "checks.reasoning_knowledge",
        "Reasoning and knowledge gain a little from separate abilities (AUC, GSM8K with ARC)",
        *limits(results.estimates("checks/shared_scale").loc["gain"]),
        study="validity",
        data="substitute",
        published=published("desai.reasoning_knowledge"),
        null=0,
    )


@macros
def model_fit(results: Results) -> dict[str, Tex]:
    rmsea = results.estimates("checks/rmsea", statistic="rmsea")["estimate"].unstack("population")
    ours = rmsea["all"].filter(V1_FULL)
    theirs = pd.Series({name: published(f"atlas.{name}.rmsea").value for name in ours.index})
    residuals = results.estimates("checks/residuals", population="all")["estimate"].unstack()
    require((ours - theirs).abs().max() < 0.015, "RMSEA is close to ATLAS's")
    require((rmsea["one per lineage"] > 2 * rmsea["simulated"]).all(), "RMSEA stays high without relatives")
    require((residuals["q3_share"] < 0.05).all(), "few item pairs are strongly dependent")
    require((residuals["design_effect"] > 1.5).all(), "relatives repeat each other's answers")
    return {
        "checks.rmsea": span(ours, number, 3),
        "checks.rmsea.all": span(rmsea["all"], number, 3),
        "checks.published.rmsea": span(theirs, number, 3),
        "checks.design_effect": number(residuals.loc["arc", "design_effect"], 1),
    }


@macros
def one_ability_or_many(results: Results) -> dict[str, Tex]:
    counted = results.estimates("checks/components")["estimate"].unstack(["population", "statistic"])
    first = results.estimates("checks/explained")["estimate"].loc[:, "all", "explained", 1]
    gains = results.estimates("checks/explained", statistic="gain", components=_REPORTED_COMPONENTS)
    gain, simulated = (gains.xs(name, level="population") for name in ("all", "simulated"))
    require((gain["low"] > 0).all(), "further components predict the answers of new lineages")
    require((gain["estimate"] < first).all(), "all of them together add less than the ability predicts")
    require((simulated["low"] < 0.002).all(), "they add nothing where one ability is true")
    return {
        "checks.components": span(counted["all", "components"], number),
        "checks.components.lineage": span(counted["one per lineage", "components"], number),
        "checks.components.reported": number(_REPORTED_COMPONENTS),
        "checks.rmsea.implied": span(counted["all", "implied_rmsea"], number, 3),
        "checks.explained.ability": span(first),
        "checks.explained.gain": span(100 * gain["estimate"], number),
    }


@macros
def validity_and_advice(results: Results) -> dict[str, Tex]:
    gains = results.estimates("checks/outcomes", outcome="mean", statistic="gain")["estimate"]
    require(gains.min() < 0 < gains.max(), "ability has no consistent edge in predicting other benchmarks")
    rejected = results.estimates("checks/faults", fault="none", cutoff="textbook")["estimate"]
    found = results.estimates("checks/faults", fault="memorised", cutoff="empirical")["estimate"]
    require((rejected > 0.1).all(), "the textbook cutoff for person fit rejects too many models")
    return {
        "checks.pair": cell(results.estimates("checks/shared_scale").loc["gain"], 4),
        "checks.published.pair": number(published("desai.reasoning_knowledge").value, 3),
        "checks.rejected": span(rejected),
        "checks.memorised": span(found),
        "checks.gain": span(gains, number, 3),
    }


@table
def checks_summary(results: Results) -> Tex:
    rmsea = partial(results.estimates, "checks/rmsea", statistic="rmsea")
    residuals = partial(results.estimates, "checks/residuals", population="all")
    alarms = partial(results.estimates, "checks/faults")
    gains = results.estimates("checks/outcomes", outcome="mean", statistic="gain")
    rows = {
        "RMSEA": cells(rmsea(population="all"), 3),
        "... one model per lineage": cells(rmsea(population="one per lineage"), 3),
        "... simulated answers": cells(rmsea(population="simulated"), 3),
        "Dependent item pairs": cells(residuals(statistic="q3_share"), 1, share_cell),
        "Design effect": cells(residuals(statistic="design_effect"), 1),
        "Rejected, textbook cutoff": cells(alarms(fault="none", cutoff="textbook"), 0, share_cell),
        "Rejected, own cutoff": cells(alarms(fault="none", cutoff="empirical"), 0, share_cell),
        "... with a fifth memorised": cells(alarms(fault="memorised", cutoff="empirical"), 0, share_cell),
        "Gain on other benchmarks": cells(gains, 3),
    }
    return benchmark_table(rows, joining("checks"))


def findings(results: Results) -> str:
    points = [
        "**With one ability, RMSEA is small:** <checks.rmsea.all>. The typical correlation between two "
        "items' residuals is of the same size, <checks.rmsea.implied>.",
        "**Yet many components exceed chance:** <checks.components>, or <checks.components.lineage> with "
        "one model per lineage. The ability predicts <checks.explained.ability> of the variance of new "
        "lineages' answers, and <checks.components.reported> components add <checks.explained.gain> points. "
        "RMSEA averages over all pairs of items, so it stays small beside them.",
        "**Relatives.** On ARC it takes <checks.design_effect> leaderboard models to tell as much about an "
        "item as one unrelated model does.",
        "**Person fit.** The textbook 5% cutoff rejects <checks.rejected> of real models. A cutoff from the "
        "calibration models finds <checks.memorised> of those that memorised a fifth of the items.",
        "**Other benchmarks.** Ability's gain over accuracy in predicting them is <checks.gain> in Spearman "
        "correlation.",
    ]
    headline = "One ability is a good approximation, and no more than that"
    return sentences(results, [model_fit, one_ability_or_many, validity_and_advice], points, headline)
