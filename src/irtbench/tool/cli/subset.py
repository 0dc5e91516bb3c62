"""`irtbench subset`: a fixed or a random form, and the file with which the harness runs it."""

import json
import secrets
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from irtbench.errors import InputError
from irtbench.tool.cli.options import (
    FormatOption,
    IdsOption,
    OptionalBankOption,
    TrustIdsOption,
    flag,
    option,
)
from irtbench.tool.cli.output import Format, check_outputs, print_table, save_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.bank.bank import Bank

_ITEMS = 100


def subset(
    bank: OptionalBankOption = None,
    items: Annotated[int | None, option("N", f"How many items. Default: {_ITEMS} at most.", min=1)] = None,
    random: Annotated[bool, flag("--random", "Draw the items, to score them with `score --form`.")] = False,
    seed: Annotated[int | None, option("N", "Seed of --random. Default: a new one.", min=0)] = None,
    ids: IdsOption = None,
    out: Annotated[Path | None, option("FILE", "A .csv, .tsv or .parquet file. Default: print it.")] = None,
    samples: Annotated[Path | None, option("FILE", "Write the ids for `lm_eval --samples FILE`.")] = None,
    task: Annotated[
        str | None, option("NAME", "The lm_eval task for --samples. Default: the bank's.")
    ] = None,
    trust_ids: TrustIdsOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Choose a short form, to run in one batch.

    With --random, `irtbench score --form` then gives accuracy, with an interval that holds for any model.
    Without, the form has the bank's most useful items first, and `irtbench score` gives estimates alone.
    """
    from irtbench.ability.forms import short_form
    from irtbench.files import write_text
    from irtbench.sampling.random_forms import random_form
    from irtbench.tool.live.benchmark import all_items, read_ids
    from irtbench.tool.live.form_file import form_table
    from irtbench.tool.readers.banks import load_bank

    if task and not samples:
        raise InputError("--task only names the task in --samples: give --samples FILE too.")
    if not random and (ids is not None or seed is not None):
        raise InputError("--ids and --seed are for a random form: give --random too.")
    if (bank is None) == (ids is None):
        raise InputError("Give either --bank BANK, or --random --ids FILE with one item id a line.")
    check_outputs({"--out": out, "--samples": samples}, [bank, ids])
    loaded = None if bank is None else load_bank(bank)
    if loaded is not None and not random:
        form = short_form(loaded, items or min(_ITEMS, len(loaded)))
        table = loaded.items.loc[form, ["a", "b", "c"]].rename_axis("item")
        summary = f"Chose {len(table):,} of the bank's {len(loaded):,} items. For intervals, give --random."
    else:
        benchmark = loaded or read_ids(Path(ids or ""))
        size, seed = len(all_items(benchmark)), secrets.randbelow(10**9) if seed is None else seed
        table = form_table(random_form(benchmark, items or min(_ITEMS, size), seed=seed), benchmark, seed)
        summary = (
            f"Drew {len(table):,} of {size:,} items at random, with seed {seed}. Scoring needs the form.\n"
            "  A form that is reused repeats its errors: draw a new one for each run."
        )
    by_task = _doc_ids(loaded, list(table.index), task, trust_ids) if samples else {}
    if out is None:
        readable = random and format == Format.table
        print_table(
            table[["step", "probability"]] if readable else table, format, styles={"probability": ".5f"}
        )
    else:
        _save(table, out)
    say(summary)

    options = [*(["--bank", bank] if bank else []), *["--trust-ids"] * trust_ids]
    scoring = shlex.join(options + ["--form", str(out or "FORM")] * random)
    if samples:
        write_text(samples, json.dumps(by_task) + "\n")
        shots = ["--num_fewshot", str(loaded.shots)] if loaded and isinstance(loaded.shots, int) else []
        run = shlex.join(["--tasks", ",".join(by_task), *shots, "--samples", str(samples)])
        say(f"Wrote {samples}. Run it with:\n  lm_eval {run} --log_samples --output_path logs --model ...")
    say(f"Score the answers with:\n  irtbench score {'logs' if samples else 'DATA'} {scoring}")


def _save(table: "pd.DataFrame", out: Path) -> None:
    """Only an earlier form is replaced. A random one's seed is told, since a run may still need it."""
    from irtbench.files import write_text
    from irtbench.tool.live.form_file import form_json
    from irtbench.tool.readers.tables.sheets import open_sheet

    if out.is_file() and out.stat().st_size:
        earlier = open_sheet(out, ["item", *"abc"])
        if earlier.header != ["item", *"abc"] and earlier.find(["weight_sum"]) is None:
            raise InputError(f"{out} exists and is not an earlier random form or fixed one. Choose another.")
        if (column := earlier.find(["seed"])) is not None:
            seeds = column.labels()
            say(f"Replacing a form that --seed {seeds[0]} --items {len(seeds)} draws again.")
    if out.suffix.lower() == ".json" and "step" in table:
        write_text(out, form_json(table))
    else:
        save_table(table, out)
    say(f"Wrote {out}.")


def _doc_ids(bank: "Bank | None", form: list[str], task: str | None, trust_ids: bool) -> dict[str, list[int]]:
    """The value for `lm_eval --samples`, which mislabels documents unless their ids are sorted."""
    from irtbench.tool.live.benchmark import check_protocol
    from irtbench.tool.live.harness_and_inspect import bank_tasks, locate

    tasks = [task] if task else bank_tasks(bank)
    by_task: dict[str, list[int]] = {}
    for name, doc_id in sorted(locate(form, tasks)):
        by_task.setdefault(name, []).append(doc_id)
    if task and list(by_task) != [task]:
        raise InputError("The item ids name their own tasks: leave out --task.")
    check_protocol(bank, {"task": tasks}, trust_ids=trust_ids)
    return by_task
