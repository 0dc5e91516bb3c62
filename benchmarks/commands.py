"""Whole commands, from starting Python to the last line of output: beside the release, and by shape."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from benchmarks.processes import OURS, Usage, median_usage, run_python, verdict, write_simulated

from study.clean import CleanData

CLEAN = Path(__file__).parents[1] / "data_clean"
LOPSIDED_MEGABYTES = 800
_SHORT_ROUNDS = 21  # a run of one second varies by a third on a shared machine
_ROUNDS = 5
_LONG_ROUNDS = 3
_MOST_AUDITED_ITEMS = 50_000  # the search for copies visits every pair, which would take a minute
# Models, items and the share observed. Along a line, each has four times the cells of the last.
SHAPES = (
    *((1_000, 1_000, 1.0), (2_000, 2_000, 1.0)),
    *((40, 6_250, 1.0), (40, 25_000, 1.0), (40, 100_000, 1.0)),
    *((4_000, 100, 1.0), (16_000, 100, 1.0)),
    *((2_000, 2_000, 0.05), (4_000, 4_000, 0.05)),
)
# What any command must do before it reads a byte: parse its options with typer, and import pandas.
_LEAST_COMMAND = """
import gc, pathlib
gc.disable()
import pandas, typer
gc.freeze()
def command(data: pathlib.Path): pass
typer.run(command)
"""


def beside_release(release: Path, shrink: int) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arc = CleanData(CLEAN).responses("arc", include_sealed=True).to_frame().astype(int)
        arc.iloc[::shrink].to_csv(folder / "arc.csv")
        arc.iloc[[len(arc) // 2]].to_csv(folder / "one.csv")
        rows = _score_rows(folder / "one.csv", release)
        for command, share, shape in (("fit", 1 / 3, (3_000, 4_000)), ("audit", 1 / 2, (4_000, 5_000))):
            n_models, n_items = (size // shrink for size in shape)
            tables = {"ARC": (folder / "arc.csv", _ROUNDS)}
            tables[f"{n_models:,} x {n_items:,}"] = write_simulated(folder, n_models, n_items), _LONG_ROUNDS
            for title, (table, rounds) in tables.items():
                runs = [partial(_timed, command, table, source) for source in (OURS, release)]
                rows.append(_row(f"{command}, {title}", *_in_turn(runs, rounds), share))
        table = write_simulated(folder, 40, 60_000 // shrink)
        ours, theirs = (_timed("fit", table, source) for source in (OURS, release))
        memory = {"target": f"{LOPSIDED_MEGABYTES} MB", "met": verdict(ours.megabytes < LOPSIDED_MEGABYTES)}
        rows.append(_row(f"fit, 40 x {60_000 // shrink:,}", ours, theirs) | memory)
    return pd.DataFrame(rows)


def by_shape(shrink: int) -> pd.DataFrame:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for *shape, observed in SHAPES:
            n_models, n_items = (size if size <= 100 else size // shrink for size in shape)
            table = write_simulated(Path(name), n_models, n_items, observed)
            row = {"models": f"{n_models:,}", "items": f"{n_items:,}", "observed": f"{observed:.0%}"}
            for command in ("fit", "audit") if n_items <= _MOST_AUDITED_ITEMS else ("fit",):
                usage = _timed(command, table, OURS)
                row[f"{command}: seconds"] = f"{usage.wall_seconds:.1f}"
                row[f"{command}: peak MB"] = f"{usage.megabytes:,.0f}"
            rows.append(row)
    return pd.DataFrame(rows).fillna("")


def _score_rows(table: Path, release: Path) -> list[dict[str, str]]:
    command = ("-m", "irtbench", "score", table, "--bank", "arc")
    runs = [partial(run_python, *command, source=source, threads=True) for source in (OURS, release)]
    runs.append(partial(run_python, "-c", _LEAST_COMMAND, table, threads=True))
    ours, theirs, least = _in_turn(runs, _SHORT_ROUNDS)
    return [
        _row("score, one model on ARC", ours, theirs, 1 / 2),
        _row("its floor: typer and pandas, doing nothing", least, theirs),
    ]


def _in_turn(runs: list[Callable[[], Usage]], rounds: int) -> list[Usage]:
    """Each one's median. They alternate, since a shared machine's speed drifts within minutes."""
    by_round = [[run() for run in runs] for _ in range(rounds)]
    return [median_usage(usages) for usages in zip(*by_round, strict=True)]


def _timed(command: str, table: Path, source: Path) -> Usage:
    print(f"{command} on {table.stat().st_size / 1e6:.1f} MB, from {source}", file=sys.stderr)
    outputs = table.parent / "outputs"
    shutil.rmtree(outputs, ignore_errors=True)
    out = outputs / ("bank" if command == "fit" else "report.html")
    return run_python("-m", "irtbench", command, table, "--out", out, source=source, threads=True)


def _row(title: str, ours: Usage, theirs: Usage, share: float | None = None) -> dict[str, str]:
    ratio = ours.wall_seconds / theirs.wall_seconds
    return {
        "command": title,
        "seconds (CPU)": f"{ours.wall_seconds:.2f} ({ours.seconds:.2f})",
        "release: seconds (CPU)": f"{theirs.wall_seconds:.2f} ({theirs.seconds:.2f})",
        "ratio": f"{ratio:.2f}",
        "target": "" if share is None else f"{share:.2f}",
        "met": "" if share is None else verdict(ratio <= share),
        "peak MB": f"{ours.megabytes:,.0f}",
        "release: peak MB": f"{theirs.megabytes:,.0f}",
    }
