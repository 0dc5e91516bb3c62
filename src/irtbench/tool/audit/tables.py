"""The tables of the audit's page, as rows of HTML. A number carries its value, by which the script sorts."""

import math
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup, escape

from irtbench.screening.erratic_models import FEWEST_MODELS
from irtbench.screening.saturation import oriented
from irtbench.screening.smart import item_texts
from irtbench.tool.audit.analysis import BACKWARDS, DEAD, FEWEST_FOR_SUSPECTS, SPARSE, Audit, Comparison

_BOUNDS = {"below": "below the range", "above": "above the range"}
_COPIES = "twin common differ expected"
_MOST_PAIRS = 100
_MOST_TO_READ = 500


class Column(NamedTuple):
    """`style` formats a number. Text has none, and is `prose` if it may run to several lines."""

    label: str
    style: str | None = None
    prose: bool = False


class Table(NamedTuple):
    caption: str
    columns: list[Column]
    rows: list[Markup]


COLUMNS = {
    "model": Column("Model"),
    "item": Column("Item"),
    "other": Column("Other item"),
    "domain": Column("Domain"),
    "group": Column("Group"),
    "rank": Column("Rank", ",.0f"),
    "rank_range": Column("Rank range", ""),
    "interval": Column("95% interval", ""),
    "theta": Column("Ability", "z.2f"),
    "accuracy": Column("Accuracy", ".1%"),
    "accuracy_rank": Column("Rank by accuracy", ",.0f"),
    "ability_rank": Column("Rank by ability", ",.0f"),
    "accuracy_without_suspects": Column("Accuracy without them", ".1%"),
    "rank_without_suspects": Column("Rank without them", ",.0f"),
    "accuracy_without_blind": Column("Accuracy without those items", ".1%"),
    "withheld_accuracy": Column("Accuracy when withheld", ".1%"),
    "withheld_chance": Column("Chance", ".1%"),
    "withheld_p": Column("p", ".2g"),
    "withheld_q": Column("Adjusted p", ".2g"),
    "top_models": Column("Top models’ accuracy", ".0%"),
    "trials": Column("Trials per item", ",.1f"),
    "se_items": Column("Error from items", ".1%"),
    "se_reruns": Column("Error from reruns", ".1%"),
    "rerun_share": Column("Reruns’ share of the variance", ".0%"),
    "place": Column("Place to read", ",.0f"),
    "suspicion": Column("Suspicion", "z.1f"),
    "reason": Column("Reason", prose=True),
    "question": Column("Question", prose=True),
    "key": Column("Key"),
    "likely_key": Column("Likely key"),
    "distance": Column("Cosine distance", ".3f"),
    "answered": Column("Answered", ",.0f"),
    "failed": Column("Failed trials", ",.0f"),
    "notes": Column("Notes"),
    "lz": Column("Person fit", "z.1f"),
    "fit": Column("Verdict"),
    "status": Column("Verdict"),
    "weak": Column("Weakest third", ".0%"),
    "strong": Column("Strongest third", ".0%"),
    "correlation": Column("Correlation", "z.2f"),
    "se": Column("Standard error", ".2f"),
    "a": Column("Slope", "z.2f"),
    "b": Column("Difficulty", "z.2f"),
    "twin": Column("Twin"),
    "common": Column("Answers compared", ",.0f"),
    "differ": Column("Differ", ",.0f"),
    "expected": Column("Expected to differ", ",.0f"),
    "q3": Column("Residual correlation", ".2f"),
    "favours": Column("Favours"),
    "category": Column("Effect"),
    "delta": Column("Delta", "z.2f"),
    "items": Column("Items", ",.0f"),
    "dead": Column("Dead", ",.0f"),
    "backwards": Column("Backwards", ",.0f"),
}


def visible(value: Any) -> Any:
    """Spell out control and direction characters, with which one id could pass for another."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in value)


def table_of(caption: str, frame: pd.DataFrame, names: str) -> Table:
    """The index, which names the rows, and those of the named columns that hold anything."""
    flat = frame.filter(names.split()).dropna(axis=1, how="all").reset_index()
    return _table(caption, {name: _cells(flat[name], header=name == flat.columns[0]) for name in flat})


def _table(caption: str, cells: dict[str, list[str]]) -> Table:
    rows = [Markup("".join(row)) for row in zip(*cells.values(), strict=True)]
    return Table(caption, [COLUMNS[name] for name in cells], rows)


def _cells(values: pd.Series, *, header: bool = False) -> list[str]:
    """Cells are left open, to halve the page's size."""
    column = COLUMNS[str(values.name)]
    if column.style is not None:
        return [_number(format(one, column.style), one) for one in values.astype(float).tolist()]
    opening = '<th scope="row">' if header else '<td class="prose">' if column.prose else "<td>"
    return [f"{opening}{escape(visible(text))}" for text in values.astype(object).fillna("").astype(str)]


def _number(shown: str, value: float) -> str:
    return "<td>" if math.isnan(value) else f'<td data-v="{value:.6g}">{shown}'


def tables(audit: Audit) -> dict[str, list[Table]]:
    """The tables of each section of the page. Empty ones are left out."""
    items = audit.items.assign(question=item_texts(audit.responses, lettered=True))
    misfits = audit.models[audit.models["fit"] != ""].sort_values("lz", kind="stable")
    dead = items[items["status"].isin([*DEAD, SPARSE])].sort_values("place")
    leaders = audit.models.loc[audit.standings.index[:_MOST_PAIRS]]
    without = "accuracy accuracy_rank accuracy_without_suspects rank_without_suspects"
    sections = {
        "ranking": _leaderboards(audit),
        "model-copies": [table_of("Near-copies among the models", audit.model_copies.table, _COPIES)],
        "misfit": [table_of("Misfitting models, worst first", misfits, "fit lz theta accuracy")],
        "saturation": [_separating(audit)],
        "keys": [_reading_list(audit, items)],
        "without-suspects": [table_of("The leaders, with and without the top suspects", leaders, without)],
        "dead": [
            table_of("Dead items, most suspect first", dead, "domain status accuracy correlation place")
        ],
        "item-copies": [
            table_of("Items that behave like duplicates", audit.item_copies.table, _COPIES),
            table_of("Items with alike text", audit.similar.set_index("item"), "other distance"),
        ],
        "groups": [_dif(one) for one in audit.comparisons],
        "domains": [_domains(items)] if "domain" in items else [],
        "items": [table_of("All items", items, "domain accuracy correlation b a place status")],
    }
    if audit.dependence:
        pairs = audit.dependence.observed.pairs.head(_MOST_PAIRS).set_index("item")
        sections["dependence"] = [table_of(f"The {len(pairs)} most correlated pairs", pairs, "other q3")]
    if audit.noise is not None:
        columns = "trials se_items se_reruns rerun_share"
        sections["noise"] = [table_of("The error of each model’s accuracy", audit.noise, columns)]
    if audit.blind is not None:
        scores = audit.models.dropna(subset="withheld_accuracy")
        columns = "question withheld_accuracy withheld_chance withheld_p withheld_q"
        sections["withheld"] = [
            table_of(
                "Scores with and without those items",
                scores,
                "accuracy withheld_accuracy accuracy_without_blind",
            ),
            table_of("Items solved above chance", items.loc[audit.solved_blind], columns),
        ]
    return {topic: [table for table in found if table.rows] for topic, found in sections.items()}


def _separating(audit: Audit) -> Table:
    top = oriented(audit.responses).select(models=audit.saturation.models, items=audit.saturation.separating)
    items = audit.items.loc[top.items].assign(top_models=top.item_accuracy())
    rows = items.sort_values("top_models", kind="stable")
    return table_of("Items that separate the top models, hardest first", rows, "domain top_models accuracy")


def _reading_list(audit: Audit, items: pd.DataFrame) -> Table:
    """The top suspects, and the other items that a finding on keys rests on."""
    agreed = items["likely_key"].notna() & (items["n"] >= FEWEST_FOR_SUSPECTS)
    listed = items[items.index.isin(audit.suspects) | (items["status"] == BACKWARDS) | agreed]
    rows = listed.nsmallest(_MOST_TO_READ, "place")
    thirds = "weak strong" if rows["question"].isna().all() else ""
    columns = f"place question key likely_key reason {thirds} suspicion"
    return table_of("Reading list, most suspect first", rows, columns)


def _leaderboards(audit: Audit) -> list[Table]:
    """One for each linked group, so that no column can sort one group against another."""
    by_ability = audit.models.drop(columns=["low", "high"]).rename(columns={"rank": "ability_rank"})
    models = audit.standings[["rank", "low", "high"]].join(by_ability)
    if audit.n_linked_groups == 1:
        return [_leaderboard("All models", models, audit)]
    return [_leaderboard(f"Group {number}", part, audit) for number, part in models.groupby("linked_group")]


def _leaderboard(caption: str, models: pd.DataFrame, audit: Audit) -> Table:
    models = models.reset_index()
    # A scale that a few models set says no more than their accuracies do.
    no_scale = audit.paired and len(audit.ranked) < FEWEST_MODELS
    bounds = models["range"].map({} if no_scale else _BOUNDS)
    remarks = models["fit"], models["twin"].notna().map({True: "near-copy"}), bounds
    models["notes"] = [
        ", ".join(filter(None, row)) for row in pd.concat(remarks, axis=1).fillna("").to_numpy()
    ]
    intervals = 100 * models[["accuracy_low", "accuracy", "accuracy_high"]].to_numpy(dtype=float)
    informative = {
        "answered": (models["answered"] < len(audit.items)).any(),
        "failed": models["failed"].any(),
        "theta": not no_scale,
        "ability_rank": not no_scale and not models["ability_rank"].equals(models["rank"]),
        "notes": (models["notes"] != "").any(),
    }
    cells = {
        "rank": _cells(models["rank"]),
        "rank_range": [_rank_range(*ends) for ends in models[["low", "high"]].astype(float).to_numpy()],
        "model": _cells(models["model"], header=True),
        **{name: _cells(models[name]) for name in ("group", "accuracy") if name in models},
        "interval": [_interval(*ends) for ends in intervals.round(2).tolist()],
        **{name: _cells(models[name]) for name, shown in informative.items() if shown},
    }
    return _table(caption, cells)


def _rank_range(low: float, high: float) -> str:
    """It sorts by its middle."""
    return _number(f"{low:,.0f}" if low == high else f"{low:,.0f}–{high:,.0f}", (low + high) / 2)


def _interval(low: float, at: float, high: float) -> str:
    """In percent, with a bar. It sorts by its width."""
    bar = f'<span class="bar" style="--low:{low};--at:{at};--high:{high}"></span>'
    return _number(f"{low:.1f}–{high:.1f}%{bar}", high - low)


def _dif(comparison: Comparison) -> Table:
    flagged = comparison.flagged.replace({"category": {"B": "moderate", "C": "large"}})
    flagged = flagged.reindex(comparison.one_sided.append(flagged.index))
    flagged = flagged.assign(
        favours=comparison.items["favours"], category=flagged["category"].fillna("one-sided")
    )
    caption = f"Items that favour {comparison.reference} or {comparison.focal}"
    return table_of(caption, flagged, "favours category delta se")


def _domains(items: pd.DataFrame) -> Table:
    marked = items.assign(dead=items["status"].isin(DEAD), backwards=items["status"] == BACKWARDS)
    summary = marked.groupby("domain").agg(
        items=("n", "size"),
        accuracy=("accuracy", "mean"),
        correlation=("correlation", "mean"),
        dead=("dead", "sum"),
        backwards=("backwards", "sum"),
    )
    return table_of("Domains, with the means of their items", summary, " ".join(summary))
