from dataclasses import replace
from pathlib import Path
from typing import Annotated

import irtbench
from irtbench.errors import InputError, name_some
from irtbench.tool.cli.options import (
    GROUPS,
    Data,
    DomainsOption,
    FormatOption,
    LineagesOption,
    model_labels,
    option,
    with_domains,
)
from irtbench.tool.cli.output import Format, check_outputs, print_table, replace_only_our_own, save_table, say

# The header by which each table of an earlier audit is known.
_TABLES = {"models.csv": "model,rank,rank_low,rank_high,", "items.csv": "item,n,accuracy,weak,strong,"}


def audit(
    data: Data,
    out: Annotated[Path, option("FILE", "The page to write.")] = Path("report.html"),
    groups: Annotated[Path | None, GROUPS] = None,
    reference: Annotated[
        str | None, option("GROUP", "The group to compare with. Default: the largest.")
    ] = None,
    domains: DomainsOption = None,
    lineages: LineagesOption = None,
    withheld: Annotated[
        list[Path] | None,
        option("DATA", "A run of the same models without the question, image or context. May repeat."),
    ] = None,
    options: Annotated[
        int | None, option("N", "The number of options, if the withheld run does not log them.", min=2)
    ] = None,
    encoder: Annotated[
        str | None,
        option(
            "MODEL",
            "Find items with alike text by this sentence-transformers model, such as all-MiniLM-L6-v2.",
        ),
    ] = None,
    title: Annotated[str | None, option("TEXT", "The benchmark's name. Default: that of DATA.")] = None,
    tables: Annotated[
        Path | None, option("DIR", "Also write models.csv and items.csv to this folder.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Audit a benchmark, and write one HTML page.

    The page opens with a verdict and findings, which are also printed. It ranks the models with intervals,
    and lists items to read for flaws, dead and redundant items, odd models, and items that favour a group.
    """
    if reference is not None and groups is None:
        raise InputError("--reference names one of the groups, so it needs --groups FILE.")
    if options is not None and not withheld:
        raise InputError("--options sets the chance level of the withheld run, so it needs --withheld DATA.")
    _check_destinations(out, tables, [*data.paths, *(withheld or [])], [groups, domains, lineages])
    responses, unlabelled = with_domains(data.read(details=True), domains)
    if unlabelled:
        raise InputError(f"--domains must give every item a domain, but lacks {name_some(unlabelled)}.")
    has_task = isinstance(responses.protocol.get("task"), str)
    report = irtbench.audit(
        responses,
        title=title or (None if has_task else _name_of(data.paths)),
        groups=model_labels(groups, "group"),
        reference=reference,
        lineages=model_labels(lineages, "lineage"),
        withheld=replace(data, paths=withheld).read(details=True) if withheld else None,
        n_options=options,
        encoder=encoder,
        announce=lambda step: say(f"{step}..."),
    )
    report.save(out)
    if tables is not None:
        for name, table in zip(_TABLES, (report.models, report.items), strict=True):
            save_table(table, tables / name)
    say(f"Wrote {out}" + (f", and the tables to {tables}." if tables else "."))
    shown = ["level", "headline"] if format == Format.table else ["topic", "level", "headline", "detail"]
    print_table(report.findings[shown], format)


def _check_destinations(out: Path, tables: Path | None, data: list[Path], others: list[Path | None]) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so --out must name a .html file, not {out}.")
    # No reader takes a page from a folder, so an earlier report among the logs may be replaced.
    check_outputs({"--out": out}, [*filter(Path.is_file, data), *others])
    replace_only_our_own(out, '<meta name="generator" content="irtbench', "an earlier audit")
    if tables is None:
        return
    if tables.is_file() or tables.resolve() == out.resolve():
        raise InputError(f"--tables must name a folder, and {tables} is a file.")
    if (tables / "bank.json").exists():
        raise InputError(f"{tables} holds a bank, whose items.csv would be replaced: choose another folder.")
    for name, header in _TABLES.items():
        check_outputs({"--tables": tables / name}, [*data, *others])
        replace_only_our_own(tables / name, header, "a table of an earlier audit")


def _name_of(paths: list[Path]) -> str:
    name = paths[0].resolve().name if paths[0].is_dir() else paths[0].stem
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1:,} more"
