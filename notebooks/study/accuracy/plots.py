"""Predicting from a bank against sampling: the thesis, one test, every method, and the forward test."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from irtbench.plots import BLACK, BLUE, GREY, RED, new_figure
from study.accuracy.contest import AT_LENGTH, ATLAS, EXAMPLE, OURS, PREDICTORS, RANDOM, SAMPLERS
from study.accuracy.report import SHIFT_TITLES, method_title
from study.datasets import title
from study.holdouts import report as holdouts
from study.plots import DOTTED, draw_estimates
from study.short_tests import NONE, POOLED, STRONGER
from study.workspace import Results

_KINDS = {GREY: "Plain random items", RED: "Predicts the rest", BLUE: "Samples, and corrects"}
# A method of notebook 08, or an arm of the crossed experiment.
_STEPS: dict[str, tuple[str | tuple, str]] = {
    "Mean of random items": (RANDOM, GREY),
    "1PL of all items": (holdouts.PLAIN, RED),
    "+ slopes and floors": (holdouts.FLOORS_TOO, RED),
    "+ item filters": (holdouts.FILTERED, RED),
    "+ adaptive selection": (holdouts.ADAPTIVE, RED),
    "Random + mean residual": (holdouts.CORRECTED, BLUE),
    "The sampled test": (OURS, BLUE),
}


def thesis(results: Results) -> Figure:
    figure, (example, coverage, error) = new_figure(1, 3, height=2.4, width_ratios=[1.3, 1, 1])
    _draw_misses(example, results.read("accuracy/example"), by_rank=False)
    example.set_title(f"(a) {title(EXAMPLE[0])} from 100 items")
    for axes, statistic in ((coverage, "coverage"), (error, "error")):
        for place, (step, colour) in enumerate(_STEPS.values()):
            familiar, stronger = (100 * _step(results, step, shift, statistic) for shift in (NONE, STRONGER))
            axes.plot([familiar, stronger], [place, place], color=colour, linewidth=0.8)
            axes.plot(familiar, place, "o", color=colour, markerfacecolor="white", markersize=4.5)
            axes.plot(
                stronger, place, "o", color=colour, markersize=3 if abs(familiar - stronger) < 1 else 4.5
            )
        axes.set(ylim=(len(_STEPS) - 0.5, -0.5), yticks=range(len(_STEPS)), yticklabels=[])
        axes.set_xlim(left=0)
    coverage.set_yticklabels(_STEPS)
    coverage.axvline(95, **DOTTED)
    coverage.set(
        title="(b) Coverage", xlabel="Intervals that hold (%)", xlim=(0, 104), xticks=[0, 25, 50, 75, 95]
    )
    error.set(title="(c) Error", xlabel="Mean error (points)")
    handles = _kinds()[1:] + [
        Line2D(
            [], [], color=BLACK, marker="o", linestyle="", markerfacecolor=face, markersize=4.5, label=label
        )
        for face, label in (("white", "Familiar models"), (BLACK, "Stronger models"))
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), handletextpad=0.4)
    return figure


def _step(results: Results, step: str | tuple, shift: str, statistic: str) -> float:
    if isinstance(step, str):
        return results.estimates("accuracy/methods")["estimate"][POOLED, shift, step, AT_LENGTH, statistic]
    return holdouts.arms(results, shift, statistic).loc[step, "estimate"]


def _draw_misses(axes: Axes, runs: pd.DataFrame, *, by_rank: bool) -> None:
    """Each run's estimate and interval, less the truth, against the model's true accuracy or its rank."""
    truth, best = runs.groupby("model")["truth"].first(), runs["bank_best"].iloc[0]
    places = truth.rank(method="first") if by_rank else 100 * truth
    step = np.ptp(places) / (len(places) - 1)
    for method, rows in runs.groupby("method"):
        misses = 100 * rows[["estimate", "low", "high"]].sub(rows["truth"], axis=0)
        colour, side = (BLUE, 0.18) if method == OURS else (RED, -0.18)
        draw_estimates(axes, places[rows["model"]] + side * step, misses, color=colour, markersize=2.2)
    start, end = (truth <= best).sum() + 0.5 if by_rank else 100 * best, places.max() + 0.7 * step
    axes.axvspan(start, end, color=GREY, alpha=0.15, linewidth=0)
    axes.text(
        end, 0.99, "Beyond\nthe bank", size=7, ha="right", va="top", transform=axes.get_xaxis_transform()
    )
    axes.axhline(0, color=BLACK, linewidth=0.6)
    label = "Rank by true accuracy (1 is the weakest)" if by_rank else "True accuracy (%)"
    axes.set(xlabel=label, ylabel="Estimate less truth (points)", xlim=(places.min() - 0.7 * step, end))
    axes.set_ylim(top=1.35 * axes.get_ylim()[1])


def _kinds() -> list[Line2D]:
    return [Line2D([], [], color=colour, linewidth=2, label=label) for colour, label in _KINDS.items()]


def accuracy_trace(results: Results) -> Figure:
    figure, axes = new_figure(height=2.0)
    figure.set_figwidth(3.3)
    trace = results.read("accuracy/trace", "step").drop(columns="model")
    shares = 100 * trace.rename(columns={"accuracy": "estimate"})
    draw_estimates(axes, trace.index, shares, color=BLUE, form="-", band=True, label="Estimate, 95% interval")
    axes.axhline(shares["truth"].iloc[0], **DOTTED, label="All tasks")
    surprises = shares[(trace["response"] - trace["prediction"]).abs() > 0.5]
    axes.plot(surprises["estimate"], "x", color=BLACK, markersize=3, label="The prediction was wrong")
    axes.set(xlabel="Tasks drawn", ylabel="Accuracy (%)", ylim=(0, 100), xlim=(0, len(trace) + 1))
    axes.legend(loc="lower right", borderpad=0)
    return figure


def accuracy_shifts(results: Results) -> Figure:
    """Every method at 100 items: the mean coverage over benchmarks, and the median efficiency."""
    figure, grid = new_figure(2, len(SHIFT_TITLES), height=4.8, sharey=True, sharex="row")
    for (top, bottom), (shift, name) in zip(grid.T, SHIFT_TITLES.items(), strict=True):
        _draw_methods(top, bottom, results.estimates("accuracy/methods", benchmark=POOLED, shift=shift))
        top.set_title(name)
    grid[0, 0].set_xlabel("Coverage (%)", loc="left")
    grid[1, 0].set_xlabel("Efficiency (random items: 1)", loc="left")
    figure.legend(handles=_kinds(), loc="outside upper center", ncols=len(_KINDS))
    return figure


def forward(results: Results) -> Figure:
    """The agents of 2026, from 100 tasks."""
    figure, (runs, coverage, efficiency) = new_figure(1, 3, height=2.6, width_ratios=[1.7, 1, 1])
    _draw_misses(runs, results.read("accuracy/forward_runs"), by_rank=True)
    runs.set_title(f"(a) {ATLAS} and the sampled test")
    _draw_methods(coverage, efficiency, results.estimates("accuracy/forward"))
    coverage.set(title="(b) Coverage", xlabel="Intervals that hold (%)", xlim=(50, 100), xticks=[50, 75, 95])
    efficiency.set(title="(c) Efficiency", xlabel="Random items: 1", yticklabels=[])
    figure.legend(handles=_kinds(), loc="outside upper center", ncols=len(_KINDS))
    return figure


def _draw_methods(left: Axes, right: Axes, estimates: pd.DataFrame) -> None:
    at_length = estimates.xs(AT_LENGTH, level="rule")
    coverage, efficiency = (at_length.xs(name, level="statistic") for name in ("coverage", "efficiency"))
    methods = [method for method in SAMPLERS + PREDICTORS if method in coverage.index]
    for axes, table, reference in ((left, 100 * coverage, 95), (right, efficiency.clip(0.05, 20), 1)):
        for place, method in enumerate(methods):
            colour = GREY if method == RANDOM else BLUE if method in SAMPLERS else RED
            draw_estimates(axes, [place], table.loc[[method]], color=colour, horizontal=True, clip_on=False)
        for band in np.arange(0, len(methods), 2):
            axes.axhspan(band - 0.5, band + 0.5, color=GREY, alpha=0.1, linewidth=0)
        axes.axvline(reference, **DOTTED)
        axes.set_yticks(range(len(methods)), [method_title(method) for method in methods])
        axes.set_ylim(len(methods) - 0.5, -0.5)
    left.set(xlim=(0, 100), xticks=[0, 50, 95])
    right.set(xscale="log", xlim=(0.05, 20))
    right.set_xticks([0.1, 0.3, 1, 3, 10], ["0.1", "0.3", "1", "3", "10"])
    right.xaxis.set_minor_locator(NullLocator())
