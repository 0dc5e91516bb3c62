"""Time and peak memory of whole commands, from starting Python to the last line of output."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from study.workspace import CleanData

CLEAN = Path(__file__).parents[1] / "data_clean"
# Models, items and the share observed. Along a line, each has four times the cells of the last.
SHAPES = (
    *((1_000, 1_000, 1.0), (2_000, 2_000, 1.0), (4_000, 4_000, 1.0)),
    *((40, 6_250, 1.0), (40, 25_000, 1.0)),
    *((4_000, 100, 1.0), (16_000, 100, 1.0)),
    *((2_000, 2_000, 0.05), (4_000, 4_000, 0.05)),
)
_ROUNDS = 3
# A process inherits its parent's peak memory, so each one is started by this small one.
_WATCH = """
import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run([sys.executable, "-m", "irtbench", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def everyday(shrink):
    """The median of three runs of each command."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arc = CleanData(CLEAN).responses("arc", include_sealed=True).to_frame().astype(int).iloc[::shrink]
        arc.to_csv(folder / "arc.csv")
        arc.iloc[[len(arc) // 2]].to_csv(folder / "one.csv")
        many = simulated(3_000 // shrink, 1_000)
        many.to_csv(folder / "many.csv")
        many.stack().rename("score").to_csv(folder / "long.csv")
        lines = {
            "--help": "--help",
            "score, one model on ARC's bank": "score one.csv --bank arc",
            f"score, {len(many):,} x 1,000 from a wide table": "score many.csv",
            "the same from a long table": "score long.csv",
            "compare, all pairs of the same": "compare many.csv --format csv",
            f"fit, ARC's {len(arc):,} models": "fit arc.csv --out bank{}",
            "audit, the same": "audit arc.csv --out report{}.html",
        }
        rows = []
        for title, line in lines.items():
            seconds, megabytes = np.median(
                [usage(line.format(run), folder) for run in range(_ROUNDS)], axis=0
            )
            rows.append({"command": title, "seconds": f"{seconds:.1f}", "peak MB": f"{megabytes:,.0f}"})
    return pd.DataFrame(rows)


def by_shape(shrink):
    rows = []
    for *shape, observed in SHAPES:
        n_models, n_items = (size if size <= 100 else size // shrink for size in shape)
        row = {"models": f"{n_models:,}", "items": f"{n_items:,}", "observed": f"{observed:.0%}"}
        with tempfile.TemporaryDirectory() as folder:
            simulated(n_models, n_items, observed).to_csv(Path(folder, "answers.csv"))
            for command, out in (("fit", "bank"), ("audit", "report.html")):
                seconds, megabytes = usage(f"{command} answers.csv --out {out}", folder)
                row |= {f"{command}: seconds": f"{seconds:.1f}", f"{command}: peak MB": f"{megabytes:,.0f}"}
        rows.append(row)
    return pd.DataFrame(rows)


def simulated(n_models, n_items, observed=1.0):
    responses = simulate_responses(random_bank(n_items), random_abilities(n_models), missing=1 - observed)
    return responses.to_frame().astype("Int8")


def usage(line, folder):
    """The seconds by the clock, and the peak megabytes, of `irtbench LINE`."""
    print(f"irtbench {line}", file=sys.stderr)
    command = [sys.executable, "-c", _WATCH, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
