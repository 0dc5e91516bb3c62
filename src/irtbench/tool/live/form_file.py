"""A random form as a table, which says of itself what is needed to score it and to notice damage."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from irtbench.bank.bank import Bank
from irtbench.errors import InputError
from irtbench.sampling.draws import Design, Sampler
from irtbench.tool.live.benchmark import all_items, fingerprint, identity
from irtbench.tool.readers.tables.sheets import Sheet, open_sheet

FORMAT = "irtbench-form"
VERSION = 1
_NUMBERS = ("step", "probability", "n_items", "n_benchmark", "weight_sum", "version")
_TEXTS = ("item", "order", "benchmark", "format")
_DRAW_AGAIN = "Restore it, or run `irtbench subset --random` again with its --seed."
# A spreadsheet keeps at least six digits of a number that it has not been told to round.
_TOLERANCE = 1e-4
_REFIT_TOLERANCE = 2e-3  # a bank that was fitted again to the same answers differs in its last digits


class Form(NamedTuple):
    """`draws` has `step` and `probability`, by item. `benchmark` is the bank, or as many ids as it has."""

    draws: pd.DataFrame
    n_benchmark: int
    benchmark: Bank | list[str]


def form_table(draws: pd.DataFrame, benchmark: Bank | list[str], seed: int) -> pd.DataFrame:
    """The table to print or save. `a`, `b` and `c` are empty for an item that has no curve."""
    curves = benchmark.items if isinstance(benchmark, Bank) else pd.DataFrame()
    table = curves.reindex(index=draws.index, columns=["a", "b", "c"]).astype(float)
    return table.rename_axis("item").assign(
        probability=draws["probability"].astype(float),
        step=draws["step"],
        n_items=len(draws),
        n_benchmark=len(all_items(benchmark)),
        weight_sum=_weight_sum(draws),
        order=_order_mark(draws),
        benchmark=_benchmark_mark(benchmark),
        format=FORMAT,
        version=VERSION,
        seed=seed,
        check=_check(draws),
    )


def form_json(table: pd.DataFrame) -> str:
    flat = table.reset_index()
    records = flat.astype(object).where(flat.notna(), None).to_dict("records")
    return json.dumps(records, indent=2, ensure_ascii=False) + "\n"


def read_form(path: Path, bank: Bank | None) -> Form:
    """Open a form, also after a spreadsheet has saved or sorted it."""
    table = _read_columns(open_sheet(path, (*_NUMBERS, *_TEXTS)))
    if table["version"].max() > VERSION:
        raise InputError(
            f"{path} is a form of version {table['version'].max():g}. Upgrade irtbench to open it."
        )
    draws = table.sort_values("step").set_index("item")
    stated = draws.iloc[0]
    if len(draws) != stated["n_items"]:
        raise InputError(f"{path} has {len(draws):,} of its {stated['n_items']:,.0f} items. {_DRAW_AGAIN}")
    if _order_mark(draws) != stated["order"]:
        raise InputError(f"{path} is damaged: its items or their steps have been changed. {_DRAW_AGAIN}")
    usable = (draws["probability"] > 0).all()
    if not usable or not np.isclose(_weight_sum(draws), stated["weight_sum"], rtol=_TOLERANCE):
        raise InputError(f"{path} is damaged: its probabilities have been rounded or changed. {_DRAW_AGAIN}")
    if draws["n_benchmark"].nunique() > 1 or stated["n_benchmark"] < len(draws):
        raise InputError(f"{path} is damaged: its n_benchmark has been changed. {_DRAW_AGAIN}")
    if bank is not None and stated["benchmark"] != _benchmark_mark(bank):
        raise InputError(f"{path} was drawn from other items than this bank's. Give its own --bank, or none.")
    size = int(stated["n_benchmark"])
    # Without a bank, the items that were not drawn matter only by their number.
    longest = max(draws.index, key=len)
    stand_ins = [*draws.index, *(f"{longest}+{k}" for k in range(size - len(draws)))]
    form = Form(draws[["step", "probability"]], size, bank or stand_ins)
    if "check" in draws:
        moved = not np.allclose(_check(draws), draws["check"], rtol=_TOLERANCE)
    else:
        moved = _has_moved_probabilities(form)
    if moved:
        raise InputError(
            f"{path} is damaged: its probabilities are not beside their own items. {_DRAW_AGAIN}"
        )
    return form


def _has_moved_probabilities(form: Form) -> bool:
    """For a form with no `check`: whether it has the benchmark's own probabilities, in another order."""
    design = Design(form.benchmark)
    sampler = Sampler(design, [0])
    sampler.take(design.items.get_indexer(form.draws.index)[None])
    expected, found = sampler.draws.probability[0], form.draws["probability"].to_numpy()
    same_values = np.allclose(np.sort(expected), np.sort(found), rtol=_REFIT_TOLERANCE)
    return same_values and not np.allclose(expected, found, rtol=_REFIT_TOLERANCE)


def _read_columns(sheet: Sheet) -> pd.DataFrame:
    positions = {name: sheet.find([name]) for name in (*_TEXTS, *_NUMBERS)}
    found = {name: position for name, position in positions.items() if position is not None}
    if absent := [name for name in positions if name not in found]:
        raise InputError(
            f"{sheet.name} is not a whole random form: it has no column {absent[-1]!r}. "
            "Make one with `irtbench subset --random`. A fixed form is scored without --form."
        )
    if not sheet.item_ids(found["item"]):
        raise InputError(f"{sheet.name} has no items. {_DRAW_AGAIN}")
    texts = {name: list(found[name].labels()) for name in _TEXTS}
    if (check := sheet.find(["check"])) is not None:  # forms from 0.1.0 have none
        found["check"] = check
    numbers = {name: sheet.numbers(column) for name, column in found.items() if name not in _TEXTS}
    return pd.DataFrame(texts | numbers)


def _check(draws: pd.DataFrame) -> pd.Series:
    """What ties each probability to its step, as no sum over the form can."""
    return draws["step"] / draws["probability"].astype(float)


def _weight_sum(draws: pd.DataFrame) -> float:
    return float((1 / draws["probability"].astype(float)).sum())


# The prefixes keep a spreadsheet from taking a hash for a number.
def _order_mark(draws: pd.DataFrame) -> str:
    return f"sha-{fingerprint(draws.index)}"


def _benchmark_mark(benchmark: Bank | list[str]) -> str:
    return f"sha-{identity(benchmark)['items']}"
