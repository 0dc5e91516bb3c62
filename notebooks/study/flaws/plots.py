"""The figure of the study of flawed items."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from irtbench.plots import BLACK, GREEN, GREY, ORANGE, new_figure
from study.datasets import title
from study.flaws.suspects import DIFFICULTY, HELD_OUT, TOP
from study.plots import draw_estimates
from study.workspace import Results

_RULES = {HELD_OUT: ("Suspicion", GREEN), DIFFICULTY: ("Difficulty", ORANGE)}
_RIVALS = ["item-total", "scalability", "tetrachoric"]


def flaws_precision(results: Results) -> Figure:
    """The share of verified flaws down each rule's list, with its interval at 50 items."""
    curves = results.read("flaws/precision", ["dataset", "items_read"])
    detection = results.estimates("flaws/detection")
    rates = results.estimates("flaws/rates")["estimate"]
    figure, panels = new_figure(1, 2, height=1.75, sharey=True)
    for axes, dataset in zip(panels, ("mmlu_redux", "gsm8k"), strict=True):
        rivals = curves.loc[dataset, _RIVALS].max(axis=1)
        axes.plot(rivals, ":", color=BLACK, zorder=3, label="Best of three item statistics")
        for shift, (rule, (label, colour)) in zip((-2, 2), _RULES.items(), strict=True):
            axes.plot(curves.loc[dataset, rule], color=colour, label=label)
            draw_estimates(axes, [TOP + shift], detection.loc[[(dataset, rule, "precision")]], color=colour)
        axes.axhline(rates[dataset, "flawed"], color=GREY, linewidth=0.8, label="Random order")
        axes.set(title=title(dataset), xlabel="Items read", ylim=(0, 1.02))
    panels[0].set_ylabel("Verified flaws")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure
