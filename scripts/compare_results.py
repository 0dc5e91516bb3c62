"""Say how a rerun's results differ from the tracked ones, and fail if they differ by too much.

Both folders must hold the same files, and each table the same columns and rows. Text, verdicts, flags and
counts must be equal. Any other number may move by 0.5%; an estimate with a 95% interval in its row, and the
interval's ends, may instead move by a tenth of the interval's width.

A rerun on the same kind of processor is identical. Another kind rounds differently, so calibration stops at
another point within its tolerance, and tests replayed on such a bank draw other items: their results are a
second sample. So when the banks' parameters differ from the tracked ones, and only then:

- An estimate must stay within its table's simultaneous 95% interval (Bonferroni's), taken from the wider of
  its two intervals, and four in five must stay within their own. An interval's end, which moves with both
  the estimate and its error, may move twice as far.
- Outside the ledger, a number without an interval may move by 5% or by 0.005, and a count by 5% or by 1.
- A verdict may change if the tracked ledger calls it borderline.
- A table of ONE_RUN, which shows single tests as examples, need only keep its columns.

Only the per-item and per-model columns named in ALLOWANCES may hold cells that differ by more.
"""

import argparse
import json
import sys
from fnmatch import fnmatch
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

ROUNDING = 1e-6
BANK_PARAMETERS = "banks/*/items.csv"
LEDGER = ("replication.csv", "ledger/*")
# The columns that a row's bare `low` and `high` belong to. Any other has its own `<column>_low` and `_high`.
ESTIMATES = ("estimate", "ours", "difference")
# How an optimiser got to its answer is no result.
NO_RESULTS = ("fit.iterations", "fit.change", "fit.nodes", "checksums.*")
# A number in these columns may move by a tenth of its column's SD, and 2% of the rows may differ outright,
# since one item's borderline flag can flip. Any count or summary of them in another table stays strict.
ALLOWANCES = {
    "*/items.csv": "a b c se_a se_b se_c flags",
    "*/abilities.csv": "theta se lz range",
    "*/predictor.csv": "intercept " + " ".join(f"f{factor}" for factor in range(1, 17)),
    "dif/items.csv": "delta se robust_se evaluation_delta descriptive_category category robust_category",
    "drift/item_anchors.csv": "gap flagged safe",
}
SHARE_OF_SD = 0.1
SHARE_OF_ROWS = 0.02
ONE_RUN = ("*/trace.csv", "*/example.csv")
SHARE_OUTSIDE = 0.2


def flatten(value: Any, name: str = "") -> dict[str, list]:
    """A JSON value as columns, named by their keys joined with dots."""
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
        children = enumerate(value)
    else:
        return {name.removeprefix("."): np.array(value, dtype=object).ravel().tolist()}
    return {key: cells for part, child in children for key, cells in flatten(child, f"{name}.{part}").items()}


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def read(path: Path) -> dict[str, pd.Series]:
    """A result file's columns."""
    if path.suffix == ".csv":
        return dict(pd.read_csv(path, dtype={"item": str, "model": str}).items())
    columns = flatten(json.loads(path.read_text(encoding="utf-8")))
    return {name: pd.Series(cells) for name, cells in columns.items() if not matches(name, NO_RESULTS)}


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "if"


def interval_width(table: dict[str, pd.Series], column: str) -> pd.Series:
    """The width of the interval that a column is the estimate or an end of. NaN where there is none."""
    stem = column.removesuffix("_low").removesuffix("_high")
    ends = ("low", "high") if column in (*ESTIMATES, "low", "high") else (f"{stem}_low", f"{stem}_high")
    if not all(end in table and is_number(table[end]) for end in ends):
        return pd.Series(np.nan, index=table[column].index)
    width = (table[ends[1]] - table[ends[0]]).abs()
    return width.where(np.isfinite(width) & (width > 0))


def tolerance(name: str, tracked: dict, rerun: dict, column: str, other_banks: bool) -> pd.Series:
    """How far each of a column's numbers may move."""
    size = tracked[column].abs().replace(np.inf, 0)
    is_count = tracked[column].dtype.kind == rerun[column].dtype.kind == "i"
    if other_banks and not matches(name, LEDGER):
        alone = np.fmax(0.05 * size, 1 if is_count else 0.005)
    else:
        alone = (0 if is_count else 0.005) * size
    reach = 0.1 * interval_width(tracked, column)
    if other_banks:
        reach = np.fmax(interval_width(tracked, column), interval_width(rerun, column))
        reach *= 1 if column.endswith(("low", "high")) else 0.5
        n_rows = max(reach.count(), 1)
        if ((tracked[column] - rerun[column]).abs() > reach).sum() <= max(SHARE_OUTSIDE * n_rows, 1):
            reach *= NormalDist().inv_cdf(0.025 / n_rows) / NormalDist().inv_cdf(0.025)
    return np.maximum(0.005 * size, reach).fillna(alone) + ROUNDING


def faults(name: str, tracked: dict, rerun: dict, column: str, other_banks: bool) -> pd.Series:
    """True for each of a column's cells that fails the check."""
    before, after = tracked[column], rerun[column]
    has_allowance = any(fnmatch(name, files) and column in ALLOWANCES[files].split() for files in ALLOWANCES)
    differs = (before != after) & ~(before.isna() & after.isna())
    if is_number(before) and is_number(after):
        allowed = tolerance(name, tracked, rerun, column, other_banks)
        if has_allowance:
            allowed = np.fmax(allowed, SHARE_OF_SD * before[np.isfinite(before)].std())
        differs &= ~((before - after).abs() <= allowed)
    if has_allowance and differs.mean() <= SHARE_OF_ROWS:
        return differs & False
    if other_banks and matches(name, LEDGER) and "borderline" in tracked:
        if column == "verdict":
            return differs & ~tracked["borderline"]
        if column == "borderline":  # which has a border of its own
            return differs & False
    return differs


def compare_file(name: str, tracked_path: Path, rerun_path: Path, other_banks: bool) -> tuple[bool, str]:
    """Whether two versions of a file agree, and how they differ."""
    if tracked_path.suffix not in (".csv", ".json"):
        return False, "differs, and is no table"
    try:
        tracked, rerun = read(tracked_path), read(rerun_path)
    except ValueError as error:
        return False, f"cannot be read: {error}"
    if list(tracked) != list(rerun):
        return False, f"has other columns: {', '.join(sorted(set(tracked) ^ set(rerun))) or 'their order'}"
    if other_banks and matches(name, ONE_RUN):
        return True, "is another run"
    found = []
    for column, before in tracked.items():
        after = rerun[column]
        if len(before) != len(after):
            return False, f"has {len(after)} rows of {column}, not {len(before)}"
        rows = np.flatnonzero(faults(name, tracked, rerun, column, other_banks))
        found += [f"{column} in row {row + 1}: {before[row]} became {after[row]}" for row in rows]
    if not found:
        return True, "differs within the tolerances"
    return False, f"{len(found)} of {sum(map(len, tracked.values()))} cells differ, such as {found[0]}"


def compare_folders(tracked: Path, rerun: Path) -> tuple[int, dict[str, tuple[bool, str]]]:
    """The number of identical files, and the comparison of each of the others."""
    before, after = (
        {path.relative_to(top).as_posix() for path in top.rglob("[!.]*") if path.is_file()}
        for top in (tracked, rerun)
    )
    unequal = {
        name for name in before & after if (tracked / name).read_bytes() != (rerun / name).read_bytes()
    }
    other_banks = any(fnmatch(name, BANK_PARAMETERS) for name in unequal)
    changed = {name: compare_file(name, tracked / name, rerun / name, other_banks) for name in unequal}
    changed |= dict.fromkeys(after - before, (False, "is not among the tracked results"))
    changed |= dict.fromkeys(before - after, (False, "was not written by the rerun"))
    return len(before | after) - len(changed), dict(sorted(changed.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tracked", type=Path)
    parser.add_argument("rerun", type=Path)
    parser.add_argument("--report-only", action="store_true", help="succeed whatever the differences")
    arguments = parser.parse_args()
    identical, changed = compare_folders(arguments.tracked, arguments.rerun)
    failed = {name: how for name, (agrees, how) in changed.items() if not agrees}
    for name, how in failed.items():
        print(f"CHANGED {name}: {how}")
    if any(fnmatch(name, BANK_PARAMETERS) for name in changed):
        print("The banks differ, as they do on another kind of processor, so the wider tolerances apply.")
    print(
        f"Against the tracked results: {identical} files identical, "
        f"{len(changed) - len(failed)} within the tolerances, {len(failed)} changed."
    )
    sys.exit(0 if arguments.report_only or (identical + len(changed) and not failed) else 1)


if __name__ == "__main__":
    main()
