from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import irtbench
from irtbench.errors import counted, name_some
from irtbench.tool.cli.options import GROUPS, Data, FormatOption, LineagesOption, model_labels, option
from irtbench.tool.cli.output import Format, print_table, say, say_left_out

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.invariance.mantel_haenszel import Dif

_FIRST = ["delta", "se", "p", "category", "q", "favours"]
_ROBUST = ["robust_se", "robust_p", "robust_category"]
_STYLES = {"delta": "+.2f", "se": ".2f", "p": ".2g", "q": ".2g", "robust_se": ".2f", "robust_p": ".2g"}
_FEW_MODELS = 100
_FEW_LINEAGES = 10


def dif(
    data: Data,
    groups: Annotated[Path, GROUPS],
    reference: Annotated[str | None, option("GROUP", "The reference group. Default: the largest.")] = None,
    focal: Annotated[str | None, option("GROUP", "The group to compare, if there are over two.")] = None,
    lineages: LineagesOption = None,
    purify: Annotated[
        Literal["iterate", "least", "none"],
        typer.Option(help="Match on the unflagged items, on the fifth with the least DIF, or on all."),
    ] = "iterate",
    strata: Annotated[int, option("N", "The most strata of the score.", min=1)] = 20,
    alpha: Annotated[float, option("X", "The false discovery rate.")] = 0.05,
    format: FormatOption = Format.table,
) -> None:
    """Find items that favour one group of models.

    Compares models of equal score by Mantel and Haenszel's method. A negative delta means that the item is
    harder for the focal group. Category A is negligible, B moderate and C large.
    """
    group_of, lineage_of = model_labels(groups, "group"), model_labels(lineages, "lineage")
    responses = data.read()
    settings: dict[str, Any] = {"purify": purify, "n_strata": strata, "alpha": alpha, "lineages": lineage_of}
    result = irtbench.mantel_haenszel(responses, group_of, reference=reference, focal=focal, **settings)
    _say_groups(result, responses.models, group_of, lineage_of)
    items = result.items[_FIRST + result.items.columns.drop(_FIRST).tolist()]
    if format == Format.table:
        shown = items.filter([*_FIRST, *_ROBUST, "reason"])
        if items["unsettled"].any():
            shown["unsettled"] = items["unsettled"].map({True: "yes", False: ""})
        shown = shown.drop(columns=[name for name in ("favours", "reason") if shown[name].isna().all()])
        keys = items.assign(one_sided=items.index.isin(result.one_sided), size=items["delta"].abs())
        order = keys.sort_values(["one_sided", "category", "size"], ascending=False).index
        print_table(shown.loc[order], styles=_STYLES)
    else:
        print_table(items, format)
    _say_findings(result)


def _say_groups(result: "Dif", models: "pd.Index", groups: "pd.Series", lineages: "pd.Series | None") -> None:
    compared = groups.loc[result.strata.index]
    sizes = compared.value_counts()
    say(
        f"Reference {result.reference!r}: {counted(sizes[result.reference], 'model')}. "
        f"Focal {result.focal!r}: {counted(sizes[result.focal], 'model')}. "
        f"Matched on {counted(result.items['anchor'].sum(), 'item')}, in {result.strata.max() + 1} strata."
    )
    say_left_out(models.difference(groups.index), "with no group")
    say_left_out(models.intersection(groups.index).difference(compared.index), "in another group")
    say_left_out(groups.index.difference(models), "with a group but no responses")
    say_left_out(result.strata.index[result.strata < 0], "that answered none of the matching items")
    if sizes.min() < _FEW_MODELS:
        say(f"Warning: with under {_FEW_MODELS} models in a group, only very large effects can be detected.")
    if lineages is not None and lineages.groupby(compared).nunique().min() < _FEW_LINEAGES:
        say(f"Warning: with under {_FEW_LINEAGES} lineages in a group, the robust errors are rough.")


def _say_findings(result: "Dif") -> None:
    items = result.items
    flagged = items["category"].isin(["B", "C"])
    estimated = items["category"].notna().sum()
    for reason, count in items["reason"].value_counts().items():
        say(f"No estimate for {count:,} of {len(items):,} items: {reason}.")
    if len(one_sided := result.one_sided):
        say(
            f"Warning: too one-sided for a delta or a class, yet significant: {name_some(one_sided)}. "
            "The column `favours` names the group."
        )
    if not estimated:
        say("No item has an estimate, so nothing was classed. Add models, or lower --strata.")
        return
    if not flagged.any():
        nothing = "Nothing else" if len(one_sided) else "Nothing"
        say(f"{nothing} flagged among {counted(estimated, 'item')} with an estimate.")
        return
    large = (items["category"] == "C").sum()
    for_focal = (items["favours"][flagged] == result.focal).sum()
    say(
        f"Flagged {flagged.sum():,} of {estimated:,} items: {large:,} large (C), {flagged.sum() - large:,} "
        f"moderate (B). Items favouring {result.reference!r}: {flagged.sum() - for_focal:,}; "
        f"favouring {result.focal!r}: {for_focal:,}."
    )
    if "robust_category" in items:
        survivors = items["robust_category"][flagged].isin(["B", "C"]).sum()
        say(f"{survivors:,} of them stay flagged when relatives are allowed to be alike.")
    else:
        say("These tests take the models to be independent. If some share a base model, add --lineages.")
