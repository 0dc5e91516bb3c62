from pathlib import Path
from typing import Annotated

import typer

import irtbench
from irtbench.errors import InputError, counted
from irtbench.tool.cli.options import Model, SeedOption, option
from irtbench.tool.cli.output import (
    Format,
    check_outputs,
    check_table_path,
    print_table,
    replace_only_our_own,
    save_table,
    say,
)

_ITEMS = 200
_DOMAINS = 4


def simulate(
    bank: Annotated[
        str | None,
        typer.Option("--bank", metavar="BANK", help="Draw from this bank. Default: from random items."),
    ] = None,
    models: Annotated[int, option("N", "How many models to simulate.", min=1)] = 300,
    items: Annotated[int | None, option("N", f"How many random items. Default: {_ITEMS}.", min=1)] = None,
    model: Annotated[
        Model | None, typer.Option(case_sensitive=False, help="The curves of random items. Default: 3pl.")
    ] = None,
    missing: Annotated[float, option("SHARE", "The share of answers to leave out.", min=0, max=0.99)] = 0.0,
    seed: SeedOption = 0,
    out: Annotated[Path | None, option("FILE", "A .csv, .tsv or .parquet file. Default: print CSV.")] = None,
    truth: Annotated[Path | None, option("FILE", "Also write the true abilities.")] = None,
    groups: Annotated[Path | None, option("FILE", "Also write two arbitrary groups, for `dif`.")] = None,
    domains: Annotated[Path | None, option("FILE", "Also write each item's domain, for `regimes`.")] = None,
) -> None:
    """Draw simulated answers from a bank, to try the other commands.

    Abilities are standard normal. The table has a row for each model and a column for each item.
    """
    import pandas as pd

    from irtbench.irt.simulate import random_abilities, random_bank, simulate_filtered, simulate_responses
    from irtbench.tool.readers.long_table import check_size

    if bank is not None and (items or model):
        raise InputError("--items and --model describe random items, so they cannot be given with --bank.")
    files = [path for path in (out, truth, groups, domains) if path is not None]
    check_outputs({"--out": out, "--truth": truth, "--groups": groups, "--domains": domains}, [bank])
    for path in files:
        check_table_path(path)
    loaded = None if bank is None else irtbench.load_bank(bank)
    check_size(models, len(loaded.benchmark_items) if loaded else items or _ITEMS, "The simulation")
    source = loaded or random_bank(items or _ITEMS, model or "3pl", seed=seed)
    ids = source.benchmark_items
    arbitrary = pd.Series([f"domain-{k % _DOMAINS + 1}" for k in range(len(ids))], ids, name="domain")
    domain_of = arbitrary if source.domains is None else source.domains.reindex(ids)
    # The manual's examples write to answers.csv and groups.csv, which may be someone's real data.
    for path in files:
        mark = domain_of.dropna().min() if path == domains else "simulated-"
        replace_only_our_own(path, mark, "an earlier simulation")
    theta = random_abilities(models, seed=seed)
    table = simulate_responses(source, theta, seed=seed, missing=missing).to_frame()
    if len(source.excluded):
        table = table.join(simulate_filtered(source, theta, seed=seed, missing=missing))[ids]
    table = table.astype("Int8" if missing else "int8")
    if out is None:
        print_table(table, Format.csv)
    halves = pd.Series([("a", "b")[k % 2] for k in range(models)], theta.index, name="group")
    for target, content in ((out, table), (truth, theta), (groups, halves), (domains, domain_of)):
        if target is not None:
            save_table(pd.DataFrame(content), target)
    written = f" Wrote {', '.join(map(str, files))}." if files else ""
    say(f"Simulated {counted(models, 'model')} x {counted(len(ids), 'item')}.{written}")
