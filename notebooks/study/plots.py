"""Points with their intervals, drawn one way in every figure."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from irtbench.plots import BLACK

# A line that marks a reference, such as the promised coverage.
DOTTED: dict[str, Any] = {"color": BLACK, "linewidth": 0.6, "linestyle": ":", "zorder": 0}


def draw_estimates(
    axes: Axes,
    positions: ArrayLike,
    rows: pd.DataFrame,
    *,
    color: str,
    form: str = "o",
    horizontal: bool = False,
    band: bool = False,
    **style: Any,
) -> None:
    """Draw each row's `estimate` at its position, with a line from `low` to `high`.

    `form` is a matplotlib format, such as `s-` for joined squares, and `style` goes to `Axes.plot`.
    With `horizontal`, positions are on the y axis. With `band`, the intervals are one shaded area.
    """
    if band:
        fill = axes.fill_betweenx if horizontal else axes.fill_between
        fill(positions, rows["low"], rows["high"], color=color, alpha=0.18, linewidth=0)
    else:
        lines = axes.hlines if horizontal else axes.vlines
        lines(positions, rows["low"], rows["high"], color=color, linewidth=0.8)
    x, y = (rows["estimate"], positions) if horizontal else (positions, rows["estimate"])
    style = {"markersize": 3, "linewidth": 1, **style}
    axes.plot(x, y, form, color=color, **style)
