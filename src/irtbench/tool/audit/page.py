"""The audit as one HTML file that needs nothing else. Its charts hold no text from the user's data."""

import base64
import hashlib
import io
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from irtbench import plots
from irtbench.plots import BLACK, GREY, ORANGE, RED, SKY, TEXT_WIDTH, house_style
from irtbench.screening.copies import MOST_DISAGREEMENT
from irtbench.screening.erratic_models import FEWEST_MODELS
from irtbench.screening.saturation import oriented
from irtbench.tool.audit.analysis import BACKWARDS, FLAT, PRECISE, Audit
from irtbench.tool.audit.findings import findings, percent
from irtbench.tool.audit.tables import tables, visible

_MOST_VECTOR_POINTS = 1500
_SUSPECTS_DRAWN = 2
# Without a fixed salt the ids inside an SVG are random, and no two reports would be the same file.
_SETTINGS: dict[Any, Any] = {"svg.hashsalt": "irtbench", "svg.fonttype": "none"}
_SETTINGS["axes.titley"] = 1  # or else every panel is laid out once more, to place its title


def render(audit: Audit, *, title: str, notes: list[str]) -> str:
    """The page. `notes` say how the data was read, and what to beware of."""
    environment = Environment(
        loader=PackageLoader("irtbench.tool.audit"),
        autoescape=True,
        finalize=visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, base64=_base64, commas="{:,}".format)
    assets = files("irtbench.tool.audit") / "templates"
    script, sheet = (Markup((assets / name).read_text("utf-8")) for name in ("audit.js", "audit.css"))
    return environment.get_template("audit.html").render(
        audit=audit,
        title=title,
        notes=notes,
        findings=findings(audit),
        tables=tables(audit),
        charts=_charts(audit),
        precise=PRECISE,
        most_disagreement=MOST_DISAGREEMENT,
        version=version("irtbench"),
        style=sheet,
        script=script,
        script_hash=Markup(_base64(hashlib.sha256(script.encode()).digest())),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _charts(audit: Audit) -> dict[str, bytes]:
    with house_style(), mpl.rc_context(_SETTINGS):
        figures = {}
        if len(audit.ranked) >= FEWEST_MODELS:
            figures["precision"] = plots.information(audit.bank, audit.ranked, axes=_figure(height=2.2)[1])
            figures["keys"] = _item_map(audit)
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
    plots.item_curves(oriented(audit.responses), audit.bank, items, abilities=audit.ranked, axes=panels)
    for panel, place in zip(panels, audit.items.loc[items, "place"], strict=True):
        panel.set_title(f"Place {place:,} in the list" if panel is not panels[-1] else "A typical item")
    return figure


def _item_map(audit: Audit) -> Figure:
    figure, axes = _figure(height=2.3)
    items = audit.items.dropna(subset="correlation")
    kind = items["status"].where(items["status"].isin([FLAT, BACKWARDS]), "other")
    kind = kind.mask(items.index.isin(audit.suspects), "top suspects")
    looks = {
        "other": (SKY, "o"),
        FLAT: (GREY, "s"),
        BACKWARDS: (ORANGE, "v"),
        "top suspects": (RED, "D"),
    }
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
