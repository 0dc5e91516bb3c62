"""What the paper and notebook 07 say of model checks."""

from collections.abc import Iterator

import pandas as pd

from study.datasets import V1, V1_FULL, joining, title
from study.ledger import Claim, limits, published, published_difference, published_range
from study.reporting import Tex, benchmark_table, cell, cells, macros, number, require, sentences, span, table
from study.workspace import Results

_REPORTED_COMPONENTS = 16


def pick(results: Results, name: str, **labels: str | int) -> pd.DataFrame:
    """The rows with these labels, indexed by bank."""
    table = results.read(name, "bank")
    for column, label in labels.items():
        table = table[table[column] == label]
    return table[["estimate", "low", "high"]]


def claims(results: Results) -> Iterator[Claim]:
    """The ledger rows that follow from the saved tables."""
    yield from _fit(results)
    yield from _validity(results)
    found = limits(_explained(results, "gain", _REPORTED_COMPONENTS).loc["arc"])
    wording = (
        f"ARC: variance of new lineages' answers that {_REPORTED_COMPONENTS} components add to one ability"
    )
    yield Claim("checks.components", "new", wording, "substitute", *found, null=0)
    effect = pick(results, "checks/residuals", population="all", statistic="design_effect").loc["arc"]
    wording = "ARC: design effect of lineages on item difficulty"
    yield Claim("checks.design_effect", "new", wording, "substitute", *limits(effect))


def _fit(results: Results) -> Iterator[Claim]:
    rmsea = pick(results, "checks/rmsea", population="all")
    names = rmsea.index.intersection(V1, sort=False)
    for name in names:
        wording = f"{title(name)}: mean RMSEA of the 3PL"
        found, figure = limits(rmsea.loc[name]), published(f"atlas.{name}.rmsea")
        yield Claim(f"checks.rmsea.{name}", "atlas", wording, "substitute", *found, published=figure)
    for statistic, words in (("q3_mean", "mean Q3"), ("q3_share", "share of adjusted Q3 above 0.20")):
        ours = pick(results, "checks/residuals", population="all", statistic=statistic)
        for name in names:
            yield Claim(
                f"checks.{statistic}.{name}",
                "atlas",
                f"{title(name)}: {words} lies in the range published for five benchmarks",
                "substitute",
                *limits(ours.loc[name]),
                published=published_range(f"atlas.{statistic}.lowest", f"atlas.{statistic}.highest"),
            )


def _validity(results: Results) -> Iterator[Claim]:
    sibling = pick(results, "checks/outcomes", outcome="math", statistic="gain").loc["mmlu_pro_math"]
    yield Claim(
        "checks.sibling",
        "atlas",
        "Sibling benchmarks agree better by ability (Spearman gain)",
        "substitute",
        *limits(sibling),
        published=published_difference("atlas.sibling.ability", "atlas.sibling.accuracy"),
        null=0,
        leading=True,
    )
    yield Claim(
        "checks.reasoning_knowledge",
        "validity",
        "Reasoning and knowledge gain a little from separate abilities (AUC, GSM8K with ARC)",
        "substitute",
        *limits(results.read("checks/shared_scale", "statistic").loc["gain"]),
        published=published("desai.reasoning_knowledge"),
        null=0,
    )


@macros
def model_fit(results: Results) -> dict[str, Tex]:
    rmsea = pick(results, "checks/rmsea", population="all")["estimate"].filter(V1_FULL)
    unrelated = pick(results, "checks/rmsea", population="one per lineage")["estimate"]
    control = pick(results, "checks/rmsea", population="simulated")["estimate"]
    theirs = pd.Series({name: published(f"atlas.{name}.rmsea").value for name in rmsea.index})
    require((rmsea - theirs).abs().max() < 0.015, "RMSEA is close to ATLAS's")
    require((unrelated > 2 * control).all(), "RMSEA stays high on one model per lineage")
    return {"checks.rmsea": span(rmsea, number, 3), "checks.published.rmsea": span(theirs, number, 3)}


@macros
def residual_dependence(results: Results) -> dict[str, Tex]:
    def residuals(statistic: str, population: str = "all") -> pd.Series:
        return pick(results, "checks/residuals", population=population, statistic=statistic)["estimate"]

    require((residuals("q3_share") < 0.05).all(), "few item pairs are strongly dependent")
    require((residuals("design_effect") > 1.5).all(), "relatives repeat each other's answers")
    return {
        "checks.design_effect": number(residuals("design_effect")["arc"], 1),
    }


def _explained(results: Results, statistic: str, components: int, population: str = "all") -> pd.DataFrame:
    return pick(
        results, "checks/explained", population=population, statistic=statistic, components=components
    )


@macros
def one_ability_or_many(results: Results) -> dict[str, Tex]:
    def counted(statistic: str, population: str = "all") -> pd.Series:
        return pick(results, "checks/components", population=population, statistic=statistic)["estimate"]

    first = _explained(results, "explained", 1)["estimate"]
    gain = _explained(results, "gain", _REPORTED_COMPONENTS)
    require((gain["low"] > 0).all(), "further components predict the answers of new lineages")
    require((gain["estimate"] < first).all(), "all of them together add less than the ability predicts")
    require(
        (_explained(results, "gain", _REPORTED_COMPONENTS, "simulated")["low"] < 0.002).all(),
        "they add nothing where one ability is true",
    )
    return {
        "checks.components": span(counted("components"), number),
        "checks.components.lineage": span(counted("components", "one per lineage"), number),
        "checks.components.reported": number(_REPORTED_COMPONENTS),
        "checks.rmsea.implied": span(counted("implied_rmsea"), number, 3),
        "checks.rmsea.all": span(pick(results, "checks/rmsea", population="all")["estimate"], number, 3),
        "checks.explained.ability": span(first),
        "checks.explained.gain": span(100 * gain["estimate"], number),
    }


@macros
def validity_and_advice(results: Results) -> dict[str, Tex]:
    gains = pick(results, "checks/outcomes", outcome="mean", statistic="gain")["estimate"]
    require(gains.min() < 0 < gains.max(), "ability has no consistent edge in predicting other benchmarks")
    rejected = pick(results, "checks/faults", fault="none", cutoff="textbook")["estimate"]
    found = pick(results, "checks/faults", fault="memorised", cutoff="empirical")["estimate"]
    require((rejected > 0.1).all(), "the textbook cutoff for person fit rejects too many models")
    return {
        "checks.pair": cell(results.read("checks/shared_scale", "statistic").loc["gain"], 4),
        "checks.published.pair": number(published("desai.reasoning_knowledge").value, 3),
        "checks.rejected": span(rejected),
        "checks.memorised": span(found),
        "checks.gain": span(gains, number, 3),
    }


@table
def checks_summary(results: Results) -> Tex:
    def residuals(statistic: str) -> pd.DataFrame:
        return pick(results, "checks/residuals", population="all", statistic=statistic)

    def alarms(fault: str, cutoff: str) -> pd.Series:
        return cells(pick(results, "checks/faults", fault=fault, cutoff=cutoff), 0, as_percent=True)

    gains = pick(results, "checks/outcomes", outcome="mean", statistic="gain")
    rows = {
        "RMSEA": cells(pick(results, "checks/rmsea", population="all"), 3),
        "... one model per lineage": cells(pick(results, "checks/rmsea", population="one per lineage"), 3),
        "... simulated answers": cells(pick(results, "checks/rmsea", population="simulated"), 3),
        "Dependent item pairs": cells(residuals("q3_share"), 1, as_percent=True),
        "Design effect": cells(residuals("design_effect"), 1),
        "Rejected, textbook cutoff": alarms("none", "textbook"),
        "Rejected, own cutoff": alarms("none", "empirical"),
        "... with a fifth memorised": alarms("memorised", "empirical"),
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
    return sentences(
        results, [one_ability_or_many, residual_dependence, validity_and_advice], points, headline
    )
