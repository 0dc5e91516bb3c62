from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import irtbench
from irtbench.errors import counted
from irtbench.tool.cli.options import Data, FormatOption, LineagesOption, flag, model_labels, option
from irtbench.tool.cli.output import Format, print_table, say, say_left_out

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.invariance.drift import Drift

_STYLES = {"difference": "+.3f", "p": ".2g", "q": ".2g"}
_FEW_MODELS = 100
_FEW_LINEAGES = 10


def drift(
    data: Data,
    groups: Annotated[Path, option("FILE", "A table with the columns model and group, or model and date.")],
    period: Annotated[
        Literal["month", "quarter", "year"] | None,
        typer.Option(help="Group the models by the file's dates, written as 2025-03-31."),
    ] = None,
    reference: Annotated[
        str | None, option("GROUP", "Compare each group with this one. Default: all pairs.")
    ] = None,
    lineages: LineagesOption = None,
    min_gap: Annotated[
        float, option("X", "The smallest mean distance between two curves that is flagged.")
    ] = 0.05,
    alpha: Annotated[float, option("X", "The false discovery rate.")] = 0.05,
    pairs: Annotated[
        bool, flag("--pairs", "Print every pair of groups, not only each item's strongest.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Find items whose curves differ between groups or periods.

    Fits each group by itself, links the scales, and compares the chance of a right answer at equal ability.
    A negative difference means that the item is harder for the focal group.
    """
    from irtbench.tool.readers.labels import read_dates, read_labels

    if period is None:
        group_of = read_labels(groups, "model", "group")
    else:
        group_of = read_dates(groups).dt.tz_localize(None).dt.to_period(period[0].upper()).astype(str)
    lineage_of = model_labels(lineages, "lineage")
    responses = data.read()
    result = irtbench.item_drift(
        responses, group_of, lineages=lineage_of, reference=reference, alpha=alpha, min_gap=min_gap
    )
    _say_groups(result, responses.models, group_of.index, has_lineages=lineages is not None)
    table = result.pairs.reorder_levels(["item", "reference", "focal"]) if pairs else result.items
    if format == Format.table:
        table = table.sort_values(["flagged", "gap"], ascending=False, kind="stable")
        table = table.assign(flagged=table["flagged"].map({True: "yes", False: ""}))
    print_table(table, format, styles=_STYLES)
    _say_findings(result)
    if lineages is None:
        say("These tests take the models to be independent. If some share a base model, add --lineages.")


def _say_groups(result: "Drift", models: "pd.Index", grouped: "pd.Index", *, has_lineages: bool) -> None:
    groups = result.groups
    for row in groups.itertuples():
        size = f"{row.models:,} models"
        if has_lineages:
            size += f" in {row.lineages:,} lineages, which weigh as {row.effective_lineages:.0f} equal ones"
        say(f"{row.Index!r}: {size}. Mean ability {row.ability:+.2f}.")
    say_left_out(models.difference(grouped), "with no group")
    say_left_out(grouped.difference(models), "with a group but no responses")
    if groups["models"].min() < _FEW_MODELS or groups["effective_lineages"].min() < _FEW_LINEAGES:
        say(
            f"Warning: with under {_FEW_MODELS} models or {_FEW_LINEAGES} equal lineages in a group, "
            "only very large drift can be detected."
        )


def _say_findings(result: "Drift") -> None:
    tested = result.items["p"].notna().sum()
    flagged = result.items[result.items["flagged"]]
    if flagged.empty:
        say(f"Nothing flagged among {counted(tested, 'item')} tested.")
        return
    say(f"Flagged {len(flagged):,} of {tested:,} items, with a median gap of {flagged['gap'].median():.2f}.")
    for (reference, focal), items in flagged.groupby(["reference", "focal"]):
        harder = (items["difference"] < 0).sum()
        say(f"  {focal!r} against {reference!r}: {harder:,} harder, {len(items) - harder:,} easier.")
    if len(flagged) > tested / 2:
        say("Warning: over half of the items drift, so no one scale suits these groups. Signs may mislead.")
    else:
        say("To compare these groups on one scale, link them on the items that are not flagged.")
