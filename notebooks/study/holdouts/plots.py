"""The crossed experiment, and the ageing that remains."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irtbench.plots import BLACK, BLUE, ORANGE, RED, new_figure
from study.datasets import title
from study.holdouts.ageing import (
    ADAPTIVE_CURVES,
    DEFAULT_CURVES,
    DISTANCES,
    FRESH,
    OLD,
    ONE_PARAMETER,
    REFITTED,
    RENEWED,
    SAMPLED,
)
from study.holdouts.crossed import SELECTIONS
from study.holdouts.report import arms
from study.plots import DOTTED, draw_estimates
from study.short_tests import NONE, POOLED, STRONGER
from study.workspace import Results

_PANELS = (
    (STRONGER, "coverage", "(a) Coverage (%),\nstronger models", "{:.0f}", (95, 0)),
    (STRONGER, "error", "(b) Error (points),\nstronger models", "{:.1f}", (2, 14)),
    (NONE, "error", "(c) Error (points),\nfamiliar models", "{:.1f}", (2, 14)),
)
_METHODS = {
    DEFAULT_CURVES: ("Predicted: filtered curves", RED, "s-"),
    ONE_PARAMETER: ("Predicted: 1PL of all items", ORANGE, "^-"),
    SAMPLED: ("Sampled test", BLUE, "o-"),
}


def crossed(results: Results) -> Figure:
    """Every arm, as the mean over benchmarks. Darker is worse."""
    figure, panels = new_figure(1, len(_PANELS), height=2.5, sharey=True)
    for axes, (shift, statistic, heading, style, (best, worst)) in zip(panels, _PANELS, strict=True):
        values = 100 * arms(results, shift, statistic)["estimate"].unstack(["correction", "selection"])
        values = values[pd.MultiIndex.from_product([["without", "with"], SELECTIONS])].sort_index(
            level="filters"
        )
        badness = ((values - best) / (worst - best)).clip(0, 1).to_numpy()
        axes.imshow(badness, cmap="Greys", vmin=0, vmax=1.25, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if badness[row, column] > 0.65 else BLACK
            axes.text(column, row, style.format(value), ha="center", va="center", size=7, color=colour)
        axes.set_xticks(
            range(6),
            2 * ["random", "adaptive", "fixed list"],
            rotation=40,
            ha="right",
            rotation_mode="anchor",
        )
        for place, words, colour in ((1, "Prediction alone", RED), (4, "+ mean residual", BLUE)):
            axes.text(place, -0.62, words, ha="center", size=7, color=colour)
        axes.vlines(2.5, -0.5, 5.5, color=BLACK, linewidth=0.8)
        axes.set_title(heading, pad=13)
        axes.spines[:].set_visible(True)
    labels = [
        f"{curves.upper()}, {'filtered' if filters == 'on' else 'all items'}"
        for curves, filters in values.index
    ]
    panels[0].set_yticks(range(len(labels)), labels)
    return figure


def beyond_bank(results: Results) -> Figure:
    """Coverage at 100 items, as the mean over the benchmarks that have models at each distance."""
    figure, axes = new_figure(height=2.4)
    figure.set_figwidth(3.3)
    coverage = 100 * results.estimates("holdouts/distances", benchmark=POOLED, statistic="coverage")
    methods = {
        SAMPLED: ("Sampled test", BLUE, "o-"),
        ONE_PARAMETER: ("1PL of all items", ORANGE, "^-"),
        DEFAULT_CURVES: ("Filtered curves, random", RED, "s-"),
        ADAPTIVE_CURVES: ("Filtered curves, adaptive", RED, "v--"),
    }
    for place, (method, (label, colour, form)) in enumerate(methods.items()):
        rows = coverage.xs(method, level="method").reindex(DISTANCES)
        positions = np.arange(len(rows)) + 0.06 * (place - 1.5)
        draw_estimates(axes, positions, rows, color=colour, form=form, label=label)
    each = 100 * results.estimates("holdouts/distances")["estimate"].drop(POOLED)
    each = each.loc[:, :, DEFAULT_CURVES, "coverage"].unstack("benchmark").reindex(DISTANCES)
    axes.plot(each.to_numpy(), color=RED, linewidth=0.3, zorder=0)
    axes.axhline(95, **DOTTED)
    axes.set_xticks(range(len(DISTANCES)), DISTANCES)
    axes.set(xlabel="Points above the bank's best model", ylabel="Coverage (%)")
    axes.set(ylim=(-3, 103), yticks=[0, 25, 50, 75, 95])
    figure.legend(loc="outside upper center", ncols=2, columnspacing=1)
    return figure


def holdouts_ageing(results: Results) -> Figure:
    figure, (months, quarters, efficiency) = new_figure(1, 3, height=2.2, width_ratios=[1, 1.25, 1.1])
    by_month = 100 * results.estimates("holdouts/ageing", benchmark=POOLED, bank=OLD, statistic="coverage")
    by_date = 100 * results.estimates("holdouts/quarters", bank=OLD, statistic="coverage").drop("all")
    for place, (method, (label, colour, form)) in enumerate(_METHODS.items(), start=-1):
        rows = by_month.xs(method, level="method")
        draw_estimates(months, rows.index + 0.08 * place, rows, color=colour, form=form, label=label)
        rows = by_date.xs(method, level="method")
        draw_estimates(quarters, np.arange(len(rows)) + 0.1 * place, rows, color=colour, form=form)
    each = 100 * results.estimates("holdouts/ageing")["estimate"].drop(POOLED)
    each = each.loc[:, OLD, :, DEFAULT_CURVES, "coverage"].unstack("benchmark")
    months.plot(each, color=RED, linewidth=0.4, zorder=0)
    last = each.iloc[-1]
    months.text(last.name - 0.1, last.min() - 2, title(last.idxmin()), size=7, ha="right", va="top")
    months.set(title="(a) Leaderboards", xlabel="Age of the bank (months)", ylabel="Coverage (%)")
    months.set_xticks(by_month.index.unique("age"))
    quarters.set(title="(b) SWE-bench, never renewed", xlabel="Quarter of the agents tested")
    quarters.set_xticks(range(len(rows)), [f"{quarter[4:]}\n{quarter[:4]}" for quarter in rows.index])
    for axes in (months, quarters):
        axes.axhline(95, **DOTTED)
        axes.set(ylim=(0, 103), yticks=[0, 25, 50, 75, 95])
    _draw_efficiency(efficiency, results)
    figure.legend(*months.get_legend_handles_labels(), loc="outside upper center", ncols=len(_METHODS))
    return figure


def _draw_efficiency(axes: Axes, results: Results) -> None:
    boards = results.estimates("holdouts/ageing", benchmark=POOLED, method=SAMPLED, statistic="efficiency")
    boards = boards.xs(boards.index.get_level_values("age").max(), level="age").loc[[OLD, RENEWED, FRESH]]
    agents = results.estimates("holdouts/quarters", quarter="all", method=SAMPLED, statistic="efficiency")
    agents = agents.loc[[OLD, RENEWED, REFITTED]]
    draw_estimates(axes, np.arange(3) - 0.08, boards, color=BLUE, form="o", label="Leaderboards")
    draw_estimates(
        axes, np.arange(3) + 0.08, agents, color=BLUE, form="D", label="SWE-bench", markerfacecolor="white"
    )
    axes.axhline(1, color=BLACK, linewidth=0.6, linestyle=":")
    axes.set_xticks(range(3), ["Old", "Renewed", "Fresh"])
    axes.set(title="(c) The sampled test", xlabel="The bank", ylabel="Efficiency", xlim=(-0.5, 2.5))
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower right", borderpad=0, handletextpad=0, labelspacing=0.2)
