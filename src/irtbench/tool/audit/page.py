"""The audit as one HTML file that needs nothing else. Its charts hold no text from the user's data."""

import base64
import hashlib
import io
import math
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import matplotlib as mpl
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from irtbench.plots import BLACK, GREY, ORANGE, RED, SKY, TEXT_WIDTH, house_style, information, item_curves
from irtbench.screening.copies import MOST_DISAGREEMENT
from irtbench.screening.erratic_models import FEWEST_MODELS
from irtbench.tool.audit.analysis import BACKWARDS, FLAT, Audit
from irtbench.tool.audit.findings import MOST_DEPENDENCE_ITEMS, PRECISE, Table, percent

_MOST_VECTOR_POINTS = 1500
_SUSPECTS_DRAWN = 2
# Without a fixed salt the ids inside an SVG are random, and no two reports would be the same file.
_SETTINGS: dict[Any, Any] = {"svg.hashsalt": "irtbench", "svg.fonttype": "none"}
_SETTINGS["axes.titley"] = 1  # or else every panel is laid out once more, to place its title

# The heading and format of each column of numbers. Other columns are text, and most are headed by their name.
_NUMBERS = {
    "rank": ("Rank", ",.0f"),
    "theta": ("Ability", "z.2f"),
    "accuracy": ("Accuracy", ".1%"),
    "accuracy_rank": ("Rank by accuracy", ",.0f"),
    "ability_rank": ("Rank by ability", ",.0f"),
    "accuracy_without_suspects": ("Accuracy without them", ".1%"),
    "rank_without_suspects": ("Rank without them", ",.0f"),
    "accuracy_without_blind": ("Accuracy without those items", ".1%"),
    "withheld_accuracy": ("Accuracy when withheld", ".1%"),
    "withheld_chance": ("Chance", ".1%"),
    "withheld_p": ("p", ".2g"),
    "withheld_q": ("Adjusted p", ".2g"),
    "top_models": ("Top models’ accuracy", ".0%"),
    "trials": ("Trials per item", ",.1f"),
    "se_items": ("Error from items", ".1%"),
    "se_reruns": ("Error from reruns", ".1%"),
    "rerun_share": ("Reruns’ share of the variance", ".0%"),
    "place": ("Place to read", ",.0f"),
    "suspicion": ("Suspicion", "z.1f"),
    "distance": ("Cosine distance", ".3f"),
    "answered": ("Answered", ",.0f"),
    "failed": ("Failed trials", ",.0f"),
    "lz": ("Person fit", "z.1f"),
    "weak": ("Weakest third", ".0%"),
    "strong": ("Strongest third", ".0%"),
    "correlation": ("Correlation", "z.2f"),
    "se": ("Standard error", ".2f"),
    "a": ("Slope", "z.2f"),
    "b": ("Difficulty", "z.2f"),
    "common": ("Answers compared", ",.0f"),
    "differ": ("Differ", ",.0f"),
    "expected": ("Expected to differ", ",.0f"),
    "q3": ("Residual correlation", ".2f"),
    "delta": ("Delta", "z.2f"),
    "items": ("Items", ",.0f"),
    "dead": ("Dead", ",.0f"),
    "backwards": ("Backwards", ",.0f"),
}
_HEADINGS = {"other": "Other item", "fit": "Verdict", "status": "Verdict", "interval": "95% interval"}
_PROSE = ("reason", "question")


def render(
    audit: Audit, findings: pd.DataFrame, tables: dict[str, list[Table]], title: str, notes: list[str]
) -> str:
    """The page. `notes` say how the data was read, and what to beware of."""
    environment = Environment(
        loader=PackageLoader("irtbench.tool.audit"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, base64=_base64, lay_out=_lay_out, commas="{:,}".format)
    assets = files("irtbench.tool.audit") / "templates"
    script, sheet = (Markup((assets / name).read_text("utf-8")) for name in ("audit.js", "audit.css"))
    return environment.get_template("audit.html").render(
        audit=audit,
        title=title,
        notes=notes,
        findings=list(findings.itertuples()),
        tables=tables,
        charts=_charts(audit),
        precise=PRECISE,
        most_disagreement=MOST_DISAGREEMENT,
        most_dependence_items=MOST_DEPENDENCE_ITEMS,
        version=version("irtbench"),
        style=sheet,
        script=script,
        script_hash=Markup(_base64(hashlib.sha256(script.encode()).digest())),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _visible(value: Any) -> Any:
    """Spell out control and direction characters, with which one id could pass for another."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in value)


def _lay_out(table: Table) -> tuple[list[tuple[str, bool]], list[Markup]]:
    """Each column's heading and whether it holds numbers, and each row's HTML.

    Cells are left unclosed, to halve the page's size. A number carries its value, by which the script sorts.
    """
    shown = table.rows.reset_index().filter(table.columns.split()).dropna(axis=1, how="all")
    headings, columns = [], []
    for name, values in shown.items():
        heading, style = _NUMBERS.get(name, (_HEADINGS.get(name, name.replace("_", " ").capitalize()), None))
        if name == "rank_range":
            cells = [_rank_range(*ends) for ends in values]
        elif name == "interval":
            cells = [_interval(*points) for points in values]
        elif style:
            cells = [_number(format(value, style), value) for value in values.astype(float)]
        else:
            tag = '<td class="prose">' if name in _PROSE else "<td>"
            tag = '<th scope="row">' if name == table.rows.index.name else tag
            cells = [f"{tag}{escape(_visible(text))}" for text in values.astype("string").fillna("")]
        headings.append((heading, name in (*_NUMBERS, "rank_range", "interval")))
        columns.append(cells)
    return headings, [Markup("".join(row)) for row in zip(*columns, strict=True)]


def _number(shown: str, value: float) -> str:
    return "<td>" if math.isnan(value) else f'<td data-v="{value:.6g}">{shown}'


def _rank_range(low: float, high: float) -> str:
    """It sorts by its middle."""
    return _number(f"{low:,.0f}" if low == high else f"{low:,.0f}–{high:,.0f}", (low + high) / 2)


def _interval(low: float, at: float, high: float) -> str:
    """In percent, with a bar. It sorts by its width."""
    bar = f'<span class="bar" style="--low:{low:.2f};--at:{at:.2f};--high:{high:.2f}"></span>'
    return _number(f"{low:.1f}–{high:.1f}%{bar}", high - low)


def _charts(audit: Audit) -> dict[str, bytes]:
    if len(audit.ranked) < FEWEST_MODELS:
        return {}
    with house_style(), mpl.rc_context(_SETTINGS):
        precision = information(audit.bank, audit.ranked, axes=_figure(height=2.2)[1])
        figures = {"precision": precision, "keys": _item_map(audit)}
        if len(audit.suspects):
            figures["curves"] = _curves(audit)
        return {name: _svg(figure) for name, figure in figures.items()}


def _figure(columns: int = 1, *, height: float) -> tuple[Figure, Any]:
    """With fixed margins, since working out a layout takes as long as drawing."""
    figure = Figure(figsize=(TEXT_WIDTH, height))
    margins = {"left": 0.09, "right": 0.92, "bottom": 0.42 / height, "top": 1 - 0.25 / height}
    return figure, figure.subplots(1, columns, sharey=True, gridspec_kw=margins)


def _curves(audit: Audit) -> Figure:
    on_scale = audit.items.dropna(subset="b").sort_values("place")
    typical = on_scale.index[len(on_scale) // 2]
    items = [*audit.suspects[:_SUSPECTS_DRAWN], typical]
    figure, panels = _figure(len(items), height=1.9)
    item_curves(audit.oriented, audit.bank, items, abilities=audit.ranked, axes=panels)
    for panel, place in zip(panels, audit.items.loc[items, "place"], strict=True):
        panel.set_title(f"Place {place:,} in the list" if panel is not panels[-1] else "A typical item")
    return figure


def _item_map(audit: Audit) -> Figure:
    figure, axes = _figure(height=2.3)
    items = audit.items.dropna(subset="correlation")
    kind = items["status"].where(items["status"].isin([FLAT, BACKWARDS]), "other")
    kind = kind.mask(items.index.isin(audit.suspects), "top suspects")
    looks = {"other": (SKY, "o"), FLAT: (GREY, "s"), BACKWARDS: (ORANGE, "v"), "top suspects": (RED, "D")}
    for name, (colour, marker) in looks.items():
        points = items.loc[kind == name, ["accuracy", "correlation"]].round(3).drop_duplicates()
        if len(points):
            look = {"color": colour, "markersize": 2.8, "markeredgewidth": 0, "alpha": 0.75, "label": name}
            axes.plot(*points.to_numpy().T, marker, rasterized=len(points) > _MOST_VECTOR_POINTS, **look)
    axes.axhline(0, color=BLACK, linewidth=0.5)
    axes.set(xlim=(-0.01, 1.01), xlabel="Models that solve the item", ylabel="Correlation with other items")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="upper center", ncols=len(looks), markerscale=2, borderaxespad=0.1)
    return figure


def _svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return image.getvalue()
