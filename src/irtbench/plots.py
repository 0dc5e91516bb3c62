"""The standard plots of item response theory, and the look that every figure of the project shares.

Each plot draws on the Matplotlib `axes` given, or on a new figure, and returns the figure.
"""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from irtbench.ability.accuracy import wilson_limits
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.errors import InputError, name_some
from irtbench.resampling import Z
from irtbench.responses import Responses

__all__ = ["information", "item_curves", "leaderboard", "trace"]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, BLACK = "#8C8C8C", "#222222"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK, GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
TEXT_WIDTH = 6.7  # inches, as in paper/paper.tex

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "image.cmap": "viridis",
    "pdf.fonttype": 42,
}
_MOST_BINS = 10
_PANELS_IN_ROW = 4
_LONGEST_LABEL = 48


class _ShownFigure(Figure):
    """A notebook shows this figure even though pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110, metadata={"Software": None})
        return image.getvalue()


def house_style() -> AbstractContextManager[None]:
    """Draw and save figures inside this context."""
    return mpl.rc_context(_SETTINGS)


def new_figure(rows: int = 1, columns: int = 1, *, height: float = 2.0, **options: Any) -> tuple[Figure, Any]:
    """A figure as wide as the paper's text, and its axes. Options go to `Figure.subplots`."""
    figure = _ShownFigure(figsize=(TEXT_WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def item_curves(
    responses: Responses,
    bank: Bank,
    items: str | Sequence[str],
    *,
    abilities: pd.DataFrame | None = None,
    axes: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """One panel per item: its curve, over the mean scores of up to ten equal groups of models by ability.

    Bars are 95% Wilson intervals. An item that the bank lacks, as a flawed one may, has only its points.

    Args:
        abilities: a table with `theta` by model. By default, Warm's estimates from these responses.
        axes: one for each item.
    """
    names = [items] if isinstance(items, str) else [str(item) for item in items]
    if not names:
        raise InputError("Name at least one item to draw.")
    scores = responses.select(items=names).to_frame()
    if abilities is None:
        abilities = estimate_abilities(responses, bank)
    theta = abilities["theta"].reindex(responses.models)
    left, right = _ability_axis(abilities)
    grid = np.linspace(left, right, 201)
    with house_style():
        panels = _item_panels(len(names)) if axes is None else list(np.ravel(np.array(axes, dtype=object)))
        if len(panels) != len(names):
            raise InputError(f"Give one axes for each item: there are {len(panels)} for {len(names)}.")
        for panel, item in zip(panels, names, strict=True):
            if item in bank.items.index:
                panel.plot(grid, bank.select([item]).probability(grid), color=BLUE, label="fitted")
            _draw_observed(panel, theta.clip(left, right), scores[item])
            panel.set(xlim=(left - 0.1, right + 0.1), ylim=(-0.04, 1.04), xlabel="Ability")
            panel.set_title(f"Item {_label(item)}", parse_math=False)
            panel.yaxis.set_major_formatter(PercentFormatter(1))
        panels[0].set_ylabel("Right")
        panels[0].legend()
    return _figure_of(panels[0])


def information(bank: Bank, abilities: pd.DataFrame | None = None, *, axes: Axes | None = None) -> Figure:
    """Test information I(theta), over a histogram of the models' abilities. The error is 1 / sqrt(I).

    Args:
        abilities: a table with `theta`. By default, those of the bank's calibration models.
    """
    abilities = bank.abilities if abilities is None else abilities
    left, right = (-4.0, 4.0) if abilities is None else _ability_axis(abilities)
    grid = np.linspace(left, right, 201)
    with house_style():
        axes = axes or new_figure()[1]
        curve = bank.information(grid).sum(axis=1)
        handles: list[Any] = axes.plot(grid, curve, color=BLUE, label="test information")
        handles.append(axes.axhline(10, color=GREY, ls="--", lw=0.8, label="reliability 0.9"))
        axes.set(xlim=(left, right), ylim=(0, 1.3 * max(*curve, 10)), xlabel="Ability", ylabel="Information")
        if abilities is not None:
            behind = axes.twinx()
            theta = abilities["theta"].dropna().clip(left, right)
            counts, edges = np.histogram(theta, 50, (left, right))
            bars: Any = behind.stairs(counts, edges, fill=True, color=SKY, alpha=0.5, label="models")
            handles.append(bars)
            behind.set(ylabel="Models", ylim=(0, 1.3 * np.max(counts, initial=1)))
            behind.spines["right"].set_visible(True)
            behind.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.set_zorder(behind.get_zorder() + 1)
            axes.patch.set_visible(False)
        axes.legend(handles=handles, loc="upper right")
    return _figure_of(axes)


def leaderboard(
    scores: pd.DataFrame, value: str = "theta", *, top: int = 20, axes: Axes | None = None
) -> Figure:
    """The `top` models by the column `value`, each with its interval.

    `scores` is indexed by model, as from `irtbench.score`. The interval is `<value>_low` to `<value>_high`,
    or else `low` to `high`. Intervals that overlap are no test of a difference: `compare` is.
    """
    limits = [f"{value}_low", f"{value}_high"]
    if limits[0] not in scores and (value == "theta" or "theta" not in scores):
        limits = ["low", "high"]
    if absent := [column for column in (value, *limits) if column not in scores]:
        raise InputError(f"A leaderboard of {value!r} needs the column {name_some(absent)}.")
    best = scores.dropna(subset=value).nlargest(top, value)
    rows = np.arange(len(best))
    with house_style():
        axes = axes or new_figure(height=0.6 + 0.15 * len(best))[1]
        axes.hlines(rows, best[limits[0]], best[limits[1]], color=SKY, linewidth=2.5)
        axes.plot(best[value], rows, "o", color=BLUE)
        axes.set_yticks(rows, [_label(model) for model in best.index], parse_math=False)
        name = "Ability" if value == "theta" else value.replace("_", " ").capitalize()
        axes.set(ylim=(len(best) - 0.4, -0.6), xlabel=f"{name}, with its 95% interval")
        if "accuracy" in value:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    return _figure_of(axes)


def trace(test: Any, *, truth: float | None = None, axes: Axes | None = None) -> Figure:
    """A test's estimate and interval after each item, marked by whether the answer was right.

    Args:
        test: an `AdaptiveTest` (ability), an `AccuracyTest` (accuracy), a `GateTest` (the difference from its
            baseline), a race (each model's difference from the leader), or the `trace` of any of them.
        truth: the value from a full run, where it is known.
    """
    steps = test if isinstance(test, pd.DataFrame) else test.trace
    with house_style():
        axes = axes or new_figure()[1]
        (_race_trace if "leader" in steps else _test_trace)(axes, steps)
        if hasattr(test, "within") and "leader" not in steps:
            limit = -test.within if test.design.higher_is_better else test.within
            axes.axhline(limit, color=BLACK, linestyle=":", linewidth=0.8, label="allowed")
        if truth is not None:
            axes.axhline(truth, color=BLACK, linestyle="--", linewidth=0.8, label="full run")
        axes.set(xlabel="Items asked")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if "theta" not in steps:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if "leader" in steps else {"ncols": 2}
        for text in axes.legend(columnspacing=0.8, handlelength=1.2, **beside).get_texts():
            text.set_parse_math(False)
    return _figure_of(axes)


def _test_trace(axes: Axes, steps: pd.DataFrame) -> None:
    if "theta" in steps:
        estimate, label = steps["theta"], "Ability"
        low = steps.get("theta_low", estimate - Z * steps["se"])
        high = steps.get("theta_high", estimate + Z * steps["se"])
    elif "difference" in steps:
        estimate, low, high = (steps[f"difference{part}"] for part in ("", "_low", "_high"))
        label = "Difference from the baseline"
    else:
        estimate, low, high, label = steps["accuracy"], steps["low"], steps["high"], "Accuracy"
    response = steps["response"]
    outcomes = {
        "right": (response == 1, "^", GREEN),
        "wrong": (response == 0, "v", RED),
        "partly right": (response.between(0, 1, inclusive="neither"), "o", ORANGE),
        "skipped": (response.isna(), "x", GREY),
    }
    band = np.array([steps["step"], low, high], dtype=float)
    axes.fill_between(*band, color=SKY, alpha=0.3, lw=0, label="95% interval")
    axes.plot(steps["step"], estimate, color=BLUE, linewidth=0.8)
    for name, (rows, marker, colour) in outcomes.items():
        if rows.any():
            axes.plot(steps["step"][rows], estimate[rows], marker, color=colour, ms=2.5, label=name)
    axes.set(ylabel=label)


def _race_trace(axes: Axes, steps: pd.DataFrame) -> None:
    """A line for each model, which ends in a cross where it drops out."""
    for number, (model, rows) in enumerate(steps.groupby("model")):
        colour = COLOURS[number % len(COLOURS)]
        line = "-" if number < len(COLOURS) else "--"
        axes.plot(rows["n_items"], rows["difference"], line, color=colour, linewidth=0.8, label=f" {model}")
        dropped = rows[rows["status"] == "dropped"]
        axes.plot(dropped["n_items"], dropped["difference"], "x", color=colour, ms=4)
    axes.set(ylabel="Difference from the leader")


def _ability_axis(abilities: pd.DataFrame) -> tuple[float, float]:
    """The stretch of the scale worth drawing: where the models are, but for those with only a bound."""
    theta = abilities["theta"].dropna()
    if "range" in abilities:
        placed = abilities.loc[abilities["range"].fillna("") == "", "theta"].dropna()
        theta = placed if len(placed) > 1 else theta
    if theta.empty:
        raise InputError("No model has an ability, so there is nothing to draw.")
    return theta.min() - 0.5, theta.max() + 0.5


def _item_panels(n_items: int) -> list[Axes]:
    columns = min(n_items, _PANELS_IN_ROW)
    rows = -(-n_items // columns)
    _, grid = new_figure(rows, columns, height=1.8 * rows, sharey=True, squeeze=False)
    for unused in grid.flat[n_items:]:
        unused.remove()
    return list(grid.flat[:n_items])


def _draw_observed(axes: Axes, theta: pd.Series, scores: pd.Series) -> None:
    seen = pd.DataFrame({"theta": theta, "score": scores}).dropna().sort_values("theta", kind="stable")
    n_bins = int(np.clip(np.sqrt(len(seen)), 1, _MOST_BINS))
    bins = seen.groupby(np.arange(len(seen)) * n_bins // max(len(seen), 1))
    means = bins.mean()
    share, n = means["score"].to_numpy(), bins.size().to_numpy()
    limits = wilson_limits(share, share * (1 - share) / n, 1 / n, Z)
    axes.vlines(means["theta"], *limits, color=BLACK, linewidth=0.6)
    axes.plot(means["theta"], share, "o", color=BLACK, markersize=2.5, label="observed")


def _label(name: object) -> str:
    text = ascii(name)[1:-1] if not str(name).isprintable() else str(name)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _figure_of(axes: Axes) -> Figure:
    figure: Any = axes.figure.figure  # the whole figure, even from within a subfigure
    return figure
