"""Time and peak memory of a whole process, and the tables of answers that it reads."""

import compileall
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import irtbench
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses

OURS = Path(irtbench.__file__).parents[1]
# A process inherits its parent's peak memory, so each one is started by this small one.
_WATCH = """
import resource, subprocess, sys, time
start = time.monotonic()
status = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, time.monotonic() - start)
"""


class Usage(NamedTuple):
    seconds: float  # of CPU time
    megabytes: float
    wall_seconds: float


def run_python(
    *arguments: object, source: Path = OURS, status: int = 0, repeats: int = 1, threads: bool = False
) -> Usage:
    """The median of `repeats` runs, which must end with this status. `threads` lifts the limit of one."""
    _compile(source)
    settings = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    settings["PYTHONPATH"] = str(source)
    if not threads:
        settings |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", _WATCH, *map(str, arguments)]
    runs = []
    for _ in range(repeats):
        done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
        ended_with, seconds, peak, wall = map(float, done.stdout.split())
        if ended_with != status:
            raise RuntimeError(f"Expected status {status}, but got {ended_with:.0f}:\n{done.stderr}")
        runs.append(Usage(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), wall))
    return median_usage(runs)


def median_usage(runs: Sequence[Usage]) -> Usage:
    return Usage(*np.median(runs, axis=0).tolist())


@cache
def _compile(source: Path) -> None:
    """An installed package has its bytecode, so compiling is no part of a command's time."""
    compileall.compile_dir(source / "irtbench", quiet=2)


def write_wide(scores: np.ndarray, path: Path) -> Path:
    """A CSV file with a row for each model. NaN is an empty cell."""
    cells = np.full(2 * scores.shape[1], ord(","), dtype=np.uint8)
    with path.open("wb") as file:
        file.write(",".join(["model", *map(str, range(scores.shape[1]))]).encode() + b"\n")
        for model, answers in enumerate(scores):
            cells[1::2] = np.nan_to_num(answers + ord("0"), nan=ord(" "))
            file.write(b"model-%d%b\n" % (model, cells.tobytes().replace(b" ", b"")))
    return path


def write_simulated(folder: Path, n_models: int, n_items: int, observed: float = 1.0) -> Path:
    responses = simulate_responses(random_bank(n_items), random_abilities(n_models), missing=1 - observed)
    return write_wide(responses.values, folder / "simulated.csv")


def task_row(task: str, value: float, unit: str, target: float | None = None) -> dict[str, str]:
    """A row of the tables whose targets are upper limits."""
    return {
        "task": task,
        "measured": f"{value:,.{2 if value < 100 else 0}f} {unit}",
        "target": "" if target is None else f"under {target:,g} {unit}",
        "met": "" if target is None else verdict(value < target),
    }


def verdict(met: bool) -> str:
    return "yes" if met else "no"
