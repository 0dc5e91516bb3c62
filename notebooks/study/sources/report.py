"""What the paper and notebook 01 say of the data."""

import pandas as pd

from study.datasets import DATASETS, joining, title
from study.reporting import Tex, macros, number, percent, sentences, table, tabular
from study.sources.models import SEALED_SHARE
from study.workspace import Results


@macros
def sizes_of_the_data(results: Results) -> dict[str, Tex]:
    sets = results.read("collection/datasets", "dataset")
    models = sets["models"]
    return {
        "data.most.models": number(models[["arc", "gsm8k", "truthfulqa"]].max()),
        "data.subtasks.models": number(models["subtasks_bbh"]),
        "data.arc.models": number(models["arc"]),
        "data.arc.lineages": number(sets.loc["arc", "lineages"]),
        "data.arc.largest_family": percent(sets.loc["arc", "largest_family_share"]),
        "data.bbh.models": number(models["bbh_items"]),
        "data.bbh.items": number(sets.loc["bbh_items", "columns"]),
        "data.bbh.lineages": number(sets.loc["bbh_items", "lineages"]),
        "data.openhands.agents": number(models["openhands_swebench"]),
        "data.openhands.llms": number(sets.loc["openhands_swebench", "lineages"]),
        "data.sealed": percent(SEALED_SHARE),
        "data.agreement": percent(results.read("collection/agreement")["agreement"].min(), 1),
    }


@table
def data_sets(results: Results) -> Tex:
    """Every matrix and table of subtasks: those that banks come from, and then the rest."""
    sets = results.read("collection/datasets", "dataset")
    used = [name for name in DATASETS if name in sets.index]
    first = {*joining("calibration"), *joining("panels")}
    sets = sets.loc[sorted(used, key=lambda name: name not in first)]
    columns = {
        "Data": sets.index.map(title),
        "Models": sets["models"].map(number),
        "Columns": sets["columns"].map(number),
        "Lineages": sets["lineages"].map(number),
        "Alone": sets["singleton_share"].map(percent),
        "Largest": sets["largest_lineage_share"].map(percent),
        "Families": sets["families"].map(number),
        "Largest family": sets["largest_family_share"].map(percent),
        "Sealed": sets["sealed_models"].map(number),
    }
    return tabular(pd.DataFrame(columns))


def findings(results: Results) -> str:
    points = [
        "**Models are far from independent.** ARC's <data.arc.models> models form <data.arc.lineages> "
        "lineages, and one family holds <data.arc.largest_family> of them.",
        "**Item-level data are scarcer than scores.** <data.subtasks.models> models have BBH's subtask "
        "scores, but only <data.bbh.models>, of <data.bbh.lineages> lineages, have answers to all its "
        "<data.bbh.items> items.",
        "**Later agents.** The OpenHands Index adds <data.openhands.agents> agents on <data.openhands.llms> "
        "LLMs.",
        "**The sources agree** on at least <data.agreement> of the answers that they share.",
    ]
    headline = "Thousands of models come from far fewer lineages"
    return sentences(results, [sizes_of_the_data], points, headline)
