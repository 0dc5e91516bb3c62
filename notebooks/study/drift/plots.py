"""The original study's four figures, redrawn from our fits, and the overview of what survives."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram, linkage
from scipy.spatial.distance import squareform

from irtbench.bank import curves
from irtbench.invariance.drift_agreement import PARAMETERS
from irtbench.plots import BLACK, BLUE, COLOURS, GREEN, GREY, MARKERS, ORANGE, PURPLE, RED, SKY, new_figure
from study.datasets import title
from study.drift.items import CONTRASTS, CONTROLS
from study.drift.report import look_up, short_name
from study.plots import draw_estimates
from study.workspace import Results

_PANELS = list(product(("bbh", "math"), PARAMETERS))
_HIGHLIGHTED = 4
_BANKS = {"arc": (GREEN, "^", -0.15), "gsm8k": (ORANGE, "v", 0.15)}
_TYPES = {"stable": GREY, "by cohort": GREEN, "by architecture": BLUE, "by both": RED}


def drift_overview(results: Results) -> Figure:
    figure, (subtasks, example, shares) = new_figure(1, 3, height=2.6, width_ratios=[1.1, 1, 1])
    _draw_agreement(subtasks, results)
    _draw_item(example, results.read("drift/example"))
    example.set_title("(b) One ARC item")
    _draw_shares(shares, look_up(results, "drift/item_summary").xs("flagged", level="statistic"))
    figure.legend(loc="outside lower center", ncols=7, columnspacing=1.2, handletextpad=0.3)
    return figure


def _draw_agreement(axes: Axes, results: Results) -> None:
    families = look_up(results, "drift/families")
    tables = {
        "Cohorts": look_up(results, "drift/agreement", "bbh", "cohort", "mean", "mean"),
        "Architectures": look_up(results, "drift/agreement", "bbh", "architecture", "mean", "mean"),
        "Families: other\narchitecture": families.loc["architecture"],
        "Families:\nother size": families.loc["size"],
    }
    for parameter, offset, marker, fill in zip(
        PARAMETERS, (-0.17, 0.17), "Do", ("white", BLACK), strict=True
    ):
        rows = pd.DataFrame([table.loc[parameter] for table in tables.values()])
        places = np.arange(len(rows)) + offset
        label = "No drift (simulated)" if offset < 0 else ""
        axes.hlines(places, rows["null_low"], rows["null_high"], color=GREY, alpha=0.45, lw=5, label=label)
        style: dict[str, Any] = {"markerfacecolor": fill, "label": parameter.capitalize()}
        draw_estimates(axes, places, rows, color=BLACK, form=marker, horizontal=True, **style)
    axes.set_yticks(range(len(tables)), list(tables))
    axes.set(title="(a) BBH subtasks", xlabel="Spearman correlation", ylim=(len(tables) - 0.5, -0.5))


def _draw_shares(axes: Axes, shares: pd.DataFrame) -> None:
    contrasts = shares.index.unique("contrast")
    for name in shares.index.unique("dataset"):
        colour, marker, offset = _BANKS[name]
        places = np.arange(len(contrasts)) + offset
        rows = 100 * shares.loc[name].loc[contrasts]
        draw_estimates(axes, places, rows, color=colour, form=marker, horizontal=True, label=title(name))
    axes.set_yticks(range(len(contrasts)), [(CONTRASTS | CONTROLS)[name] for name in contrasts])
    axes.set(title="(c) All items", xlabel="Items that drift (%)", ylim=(len(contrasts) - 0.5, -0.5))


def drift_heatmaps(results: Results) -> Figure:
    figure, grid = new_figure(2, 4, height=2.45)
    for axes, (grouping, (benchmark, parameter)) in zip(
        grid.flat, product(("architecture", "cohort"), _PANELS), strict=True
    ):
        rho, low, high = (
            _matrix(results, benchmark, grouping, parameter, column).iloc[1:, :-1]
            for column in ("estimate", "low", "high")
        )
        above = np.triu(np.ones(rho.shape, dtype=bool), 1)
        image = axes.imshow(np.ma.array(rho, mask=above), vmin=0.6, vmax=1, aspect="auto")
        for i, j in np.argwhere(~above):
            ink = {"color": "white" if rho.iat[i, j] < 0.8 else "black", "ha": "center"}
            axes.text(j, i, f"{rho.iat[i, j]:.2f}", va="bottom", **ink)
            limits = f"{low.iat[i, j]:.2f}–{high.iat[i, j]:.2f}".replace("0.", ".").replace("1.00", "1")
            axes.text(j, i + 0.08, limits, va="top", size=5.5, **ink)
        axes.set_xticks(range(rho.shape[1]), [name.replace("-20", "-") for name in rho.columns], size=6.5)
        first_column = axes in grid[:, 0]
        axes.set_yticks(
            range(len(rho)), [name.replace("-20", "-") if first_column else "" for name in rho.index]
        )
        axes.set_title(_heading(benchmark, parameter))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.colorbar(image, ax=grid, shrink=0.6, pad=0.02, label="Spearman correlation")
    return figure


def drift_dendrograms(results: Results) -> Figure:
    figure, row = new_figure(1, 4, height=1.1, sharey=True)
    tallest = 0.01
    for axes, (benchmark, parameter) in zip(row, _PANELS, strict=True):
        rho = _matrix(results, benchmark, "architecture", parameter, "estimate")
        tree = linkage(squareform(1 - rho.to_numpy()).clip(min=1e-6), "average")
        colours = {"color_threshold": 0, "above_threshold_color": BLUE}
        dendrogram(tree, labels=list(rho.index), ax=axes, leaf_font_size=6, leaf_rotation=0, **colours)
        null = look_up(results, "drift/agreement", benchmark, "architecture").query(
            "statistic == @parameter and second != 'mean'"
        )
        axes.axhline(1 - null["null"].min(), color=GREY, ls="--", label="No drift")
        axes.set_title(_heading(benchmark, parameter))
        tallest = max(tallest, tree[-1, 2], 1 - null["null"].min())
    row[0].legend(loc="upper left", borderaxespad=0)
    row[0].set(ylabel=r"$1 - \rho$", ylim=(0, 1.08 * tallest))
    return figure


def drift_trajectories(results: Results) -> Figure:
    figure, row = new_figure(1, 4, height=1.9, sharey=True)
    spread = look_up(results, "drift/typology")[["cohort", "architecture"]].max(axis=1)
    highlighted = spread.groupby("subtask").max().nlargest(_HIGHLIGHTED).index
    for axes, (grouping, parameter) in zip(row, product(("cohort", "architecture"), PARAMETERS), strict=True):
        table = look_up(results, "drift/ranks", "bbh", grouping, parameter)
        ranks = table["rank"].unstack("subtask", sort=False)
        places = np.arange(len(ranks))
        axes.plot(places, ranks.to_numpy(), color=GREY, alpha=0.4, lw=0.7)
        for k, subtask in enumerate(highlighted):
            path = table.xs(subtask, level="subtask").rename(columns={"rank": "estimate"})
            shifted = places + 0.04 * (k - 1.5)
            draw_estimates(
                axes, shifted, path, color=COLOURS[k], form=f"{MARKERS[k]}-", label=short_name(subtask)
            )
        axes.set_xticks(places, ranks.index.str.replace("-20", "-"), size=6)
        axes.set(title=parameter.capitalize(), ylim=(ranks.shape[1] + 1, 0))
    row[0].set(ylabel="Rank (1 is highest)", yticks=[1, 6, 12, 18, 24])
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=_HIGHLIGHTED)
    return figure


def drift_typology(results: Results) -> Figure:
    figure, row = new_figure(1, 2, height=1.65)
    for axes, parameter in zip(row, PARAMETERS, strict=True):
        table = look_up(results, "drift/typology", parameter)
        for (kind, colour), marker in zip(_TYPES.items(), MARKERS, strict=False):
            chosen = table[table["type"] == kind]
            axes.plot(chosen["cohort"], chosen["architecture"], marker, color=colour, label=kind.capitalize())
        for subtask, point in table.nlargest(2, "architecture").iterrows():
            place = point["cohort"], point["architecture"]
            axes.annotate(short_name(subtask), place, (4, 2), textcoords="offset points", size=6.5)
        axes.axvline(table["cohort"].median(), color=GREY, ls=":", lw=0.8)
        axes.axhline(table["architecture"].median(), color=GREY, ls=":", lw=0.8)
        axes.set(title=_heading("bbh", parameter), xlabel="Rank SD over cohorts")
        axes.margins(y=0.12)
        axes.set_xlim(-0.15, 1.3 * table["cohort"].max() + 0.1)
    row[0].set_ylabel("Rank SD over\narchitectures")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _heading(benchmark: str, parameter: str) -> str:
    return f"{benchmark.upper()} {parameter}"


def _matrix(results: Results, benchmark: str, grouping: str, parameter: str, column: str) -> pd.DataFrame:
    """Groups by groups, from the fits with the study's settings."""
    pairs = look_up(results, "drift/agreement", benchmark, grouping).xs(parameter, level="statistic")
    pairs = pairs.drop("mean", level="second")[column]
    groups = list(dict.fromkeys(name for pair in pairs.index for name in pair))
    return pd.concat([pairs, pairs.swaplevel()]).unstack().loc[groups, groups].fillna(1.0)


def _draw_item(axes: Axes, points: pd.DataFrame) -> None:
    """Each `group`'s curve, from its `a` and `b`, over the shares `correct` among its models at `theta`."""
    for (group, rows), colour, marker in zip(points.groupby("group"), (PURPLE, SKY), "os", strict=True):
        theta = np.linspace(rows["theta"].min() - 0.2, rows["theta"].max() + 0.2, 50)
        axes.plot(theta, curves.probability(theta, rows["a"].iloc[0], rows["b"].iloc[0], 0.0), color=colour)
        axes.plot(rows["theta"], rows["correct"], marker, color=colour, markersize=3, label=group)
    axes.set(xlabel=r"Ability $\theta$", ylabel="Share correct", ylim=(-0.03, 1.03))
