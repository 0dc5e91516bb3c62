"""Error against length on the sealed lineages."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from irtbench.plots import GREY, PURPLE, RED, new_figure
from study.adaptive.replication import ABILITY, BANK_ACCURACY
from study.datasets import title
from study.plots import draw_estimates
from study.short_tests import POOLED
from study.workspace import Results

# Each method's label, colour and format.
_METHODS = {
    "atlas": ("ATLAS's adaptive test", RED, "s-"),
    "random": ("Random items, scored by the same bank", GREY, "o-"),
    "greedy": ("A fixed list with a ridge regression", PURPLE, "D--"),
}
_SPREAD = 1.035  # sets the methods' intervals side by side


def adaptive_length(results: Results) -> Figure:
    means = results.estimates("adaptive/reserved", statistic="error").drop(POOLED).reset_index()
    means = means.join(means["method"].str.extract(r"(?P<kind>.+)@(?P<length>\d+)")).dropna(subset="length")
    means = means.astype({"length": int}).sort_values(["benchmark", "length"])
    names = means["benchmark"].unique()
    figure, grid = new_figure(2, len(names), height=2.75, sharex=True, squeeze=False)
    for name, (upper, lower) in zip(names, grid.T, strict=True):
        for axes, target, scale in ((upper, ABILITY, 1), (lower, BANK_ACCURACY, 100)):
            panel = means[(means["benchmark"] == name) & (means["target"] == target)]
            for place, (method, (label, color, form)) in enumerate(_METHODS.items(), start=-1):
                rows = panel[panel["kind"] == method].set_index("length")[["estimate", "low", "high"]]
                draw_estimates(
                    axes, rows.index * _SPREAD**place, scale * rows, color=color, form=form, label=label
                )
            axes.set_ylim(bottom=0)
        upper.set_title(title(name))
        lower.set(xscale="log", xticks=means["length"].unique(), xlabel="Items")
        lower.xaxis.set(major_formatter=StrMethodFormatter("{x:.0f}"), minor_locator=NullLocator())
    grid[0, 0].set_ylabel("Error in ability")
    grid[1, 0].set_ylabel("Error in bank\naccuracy (points)")
    figure.legend(*lower.get_legend_handles_labels(), loc="outside upper center", ncols=len(_METHODS))
    return figure
