"""The figure of what decisions save."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from irtbench.plots import BLUE, new_figure
from study.decisions.replays import GAPS
from study.decisions.report import FIELDS
from study.plots import draw_estimates
from study.workspace import Results

_GATE_FORMS = {"openhands_swebench": "o-", "openhands_gaia": "^:", "gsm8k": "s--"}


def decisions(results: Results) -> Figure:
    figure, (left, middle, right) = new_figure(1, 3, height=1.95, width_ratios=[1, 1, 0.75])
    for axes, name, title, label in (
        (left, "gate", "(a) Gate, by the gap", "Gap between the models (points)"),
        (middle, "gate_edge", "(b) Gate, by the verdict", "Points from another verdict"),
    ):
        gate = results.estimates(f"decisions/{name}", bank="none", statistic="share")
        for shift, (field, form) in enumerate(_GATE_FORMS.items(), start=-1):
            if field in gate.index:
                places, rows = np.arange(len(GAPS)) + 0.08 * shift, gate.loc[field].reindex(GAPS)
                draw_estimates(axes, places, rows, color=BLUE, form=form, label=FIELDS[field].split(",")[0])
        axes.set_xticks(range(len(GAPS)), [gap.replace("-", "–") for gap in GAPS])
        axes.set(title=title, xlabel=label, ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    left.set(ylabel="Items asked")
    left.legend(loc="lower left", handlelength=2.2, borderaxespad=0)

    race = results.estimates("decisions/race", statistic="median_share")
    race = race.loc[[field for field in reversed(FIELDS) if field in race.index]]
    draw_estimates(right, np.arange(len(race)), race, color=BLUE, horizontal=True)
    right.set_yticks(range(len(race)), [FIELDS[field] for field in race.index])
    right.set(title="(c) Race of ten", xlabel="Median share of runs", xlim=(0, 0.6))
    right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
