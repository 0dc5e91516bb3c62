"""What DIF does to held-out models, how many items have it, and whether the regimes are types."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from irtbench.plots import BLACK, GREEN, GREY, ORANGE, PURPLE, SKY, new_figure
from study.dif.effects import KNOWN_GROUPS
from study.dif.regimes import MAIN, TITLES
from study.ledger import published
from study.plots import draw_estimates
from study.workspace import Results

_ARCHITECTURES = {"Llama": ORANGE, "Qwen2": SKY, "Mistral": GREEN, "Gemma2": PURPLE, "other": "#DDDDDD"}
_POOLS = {
    "favours_reference": ("Items favouring regime 1", GREEN, ">", -0.24),
    "all": ("All items", BLACK, "o", 0),
    "favours_focal": ("Items favouring regime 2", PURPLE, "<", 0.24),
}
_LIMITS = ["estimate", "low", "high"]


def dif_overview(results: Results) -> Figure:
    figure, (gaps, shares, power) = new_figure(1, 3, height=2.7, width_ratios=[1.1, 0.8, 1.1])
    _draw_gaps(gaps, results)
    _draw_shares(shares, results)
    _draw_thinning(power, 100 * results.estimates("dif/thinning", sample="random", statistic="class_c"))
    figure.legend(loc="outside lower center", ncols=6, columnspacing=1.2, handletextpad=0.4, handlelength=1.2)
    return figure


def _draw_gaps(axes: Axes, results: Results) -> None:
    gaps = 100 * results.read("dif/gaps", ["pool", "analysis"])
    bbh = 100 * results.estimates("dif/bbh_regression").rename({"overall_gap": "all"})
    names = [name for name in MAIN if name in gaps.loc["all"].index]
    axes.axvline(0, color=BLACK, lw=0.4)
    for pool, (label, colour, marker, offset) in _POOLS.items():
        rows = gaps.loc[pool].loc[names]
        theirs = pd.DataFrame({"estimate": [100 * published(f"liu.gap.{pool}").value]})
        ours = rows[["gap", "gap_low", "gap_high"]].set_axis(_LIMITS, axis=1)
        table = pd.concat([theirs, bbh.loc[[pool]], ours])
        places = np.arange(len(table)) + offset
        draw_estimates(axes, places, table, color=colour, form=marker, horizontal=True, label=label)
        if pool != "all":
            band = "Matched random pools" if offset > 0 else ""
            low, high = rows["matched_low"], rows["matched_high"]
            axes.hlines(places[2:], low, high, color=GREY, alpha=0.5, lw=4, label=band)
    titles = ["BBH (published)", "BBH, by regression", *(TITLES[name] for name in names)]
    axes.set_yticks(range(len(titles)), titles)
    axes.set(title="(a) Held-out lead", xlabel="Regime 1 less 2 (points)", ylim=(len(titles) - 0.5, -0.5))


def _draw_shares(axes: Axes, results: Results) -> None:
    name = "bbh_tracking"
    known = results.estimates("dif/known_groups")
    coin = results.estimates("dif/random_groups")
    twins = results.estimates("dif/without_types")
    rows = {"Regimes": results.estimates("dif/flags").loc[name, "class_c"]}
    rows |= {label: known.loc[contrast, "class_c"] for contrast, label in KNOWN_GROUPS.items()}
    rows["Lineages by coin"] = coin.loc[name, "class_c"]
    rows["Two abilities (simulated)"] = twins.loc[name, 2, "class_c"]
    rows["One ability (simulated)"] = twins.loc[name, 1, "class_c"]
    table = 100 * pd.DataFrame(rows).T[_LIMITS]
    draw_estimates(axes, range(len(table)), table, color=BLACK, horizontal=True)
    axes.set_yticks(range(len(table)), table.index)
    axes.set(title="(b) BBH tracking", xlabel="Items in class C (%)", ylim=(len(table) - 0.5, -0.5))


def _draw_thinning(axes: Axes, shares: pd.DataFrame) -> None:
    draw_estimates(axes, shares.index, shares, color=BLACK, form="o-")
    axes.set(title="(c) Tracking, thinned", xlabel="Models", ylabel="Items in class C (%)", xscale="log")
    axes.set_xticks([100, 500, 4000], ["100", "500", "4,000"])
    axes.minorticks_off()


def dif_continuum(results: Results) -> Figure:
    """Models along the line between the regimes, which is close to one normal cloud."""
    counts = results.read("dif/axis", "position")
    figure, axes = new_figure(height=1.7)
    position = counts.index.to_numpy()
    width = position[1] - position[0]
    total = np.zeros(len(counts))
    for name, colour in _ARCHITECTURES.items():
        axes.bar(position, counts[name], width, bottom=total, color=colour, label=name)
        total += counts[name].to_numpy()
    mean = np.average(position, weights=total)
    spread = np.sqrt(np.cov(position, aweights=total, ddof=0))
    grid = np.linspace(position[0], position[-1], 100)
    normal = total.sum() * width * stats.norm.pdf(grid, mean, spread)
    axes.plot(grid, normal, "--", color=BLACK, lw=0.8, label="Normal curve")
    axes.set(xlabel="BBH profile, from regime 2 to regime 1 (SD)", ylabel="Models")
    figure.legend(loc="outside right center")
    return figure
