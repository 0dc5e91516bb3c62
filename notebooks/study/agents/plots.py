"""The figure of the scaffold study."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irtbench.plots import BLACK, BLUE, GREY, ORANGE, new_figure
from irtbench.resampling import Z
from study.plots import draw_estimates
from study.workspace import Results

_FEWEST_AGENTS = 3
_LEGEND: dict[str, Any] = {"frameon": True, "handlelength": 1, "handletextpad": 0.4, "borderaxespad": 0.3}


def agents_scaffolds(results: Results) -> Figure:
    agents = results.read("agents/agents", "model")
    figure, (left, middle, right) = new_figure(1, 3, height=2.4, width_ratios=[1.25, 0.8, 1])
    _swings(left, agents)
    _effects(middle, results.estimates("agents/effects").loc["accuracy", "scaffold"], agents)
    _held_out(right, results.read("agents/predictions", "scale").loc["accuracy"])
    return figure


def _swings(axes: Axes, agents: pd.DataFrame) -> None:
    shared = agents[agents.groupby("llm")["scaffold"].transform("nunique") >= _FEWEST_AGENTS]
    order = shared.groupby("llm")["accuracy"].mean().sort_values().index
    position = order.get_indexer(shared["llm"])
    centre = 100 * shared.groupby("llm")["accuracy"].mean()[order]
    margin = 100 * Z * shared.groupby("llm")["se_reruns"].mean()[order]
    axes.barh(range(len(order)), 2 * margin, 0.7, centre - margin, color=GREY, alpha=0.4, label="Rerun noise")
    axes.plot(100 * shared["accuracy"], position, "o", color=BLACK, markersize=2.2, label="One scaffold")
    axes.set_yticks(range(len(order)), order)
    axes.set(xlabel="Accuracy (%)", title="One LLM, several scaffolds", xlim=(0, 80))
    axes.margins(y=0.01)
    axes.legend(loc="lower right", **_LEGEND)


def _effects(axes: Axes, effects: pd.DataFrame, agents: pd.DataFrame) -> None:
    counts = agents["scaffold"].value_counts()
    shown = 100 * effects.loc[counts.index[counts >= _FEWEST_AGENTS]].sort_values("estimate")
    axes.axvline(0, color=BLACK, linewidth=0.5)
    draw_estimates(axes, np.arange(len(shown)), shown, color=BLUE, horizontal=True)
    axes.set_yticks(range(len(shown)), shown.index)
    axes.set(xlabel="Effect (points)", title="The scaffold's part")


def _held_out(axes: Axes, predictions: pd.DataFrame) -> None:
    table = 100 * predictions[["observed", "llm_mean", "both"]]
    axes.axline((0, 0), slope=1, color=BLACK, linewidth=0.5)
    axes.plot(table["llm_mean"], table["observed"], "x", color=ORANGE, markersize=3, label="LLM alone")
    axes.plot(table["both"], table["observed"], "o", color=BLUE, markersize=2.2, label="LLM + scaffold")
    axes.set(xlabel="Predicted accuracy (%)", ylabel="Observed (%)", title="Held-out pairings", ylim=(0, 85))
    axes.legend(loc="upper left", **_LEGEND)
