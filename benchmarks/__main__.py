"""Measure speed, memory and answers used, and write each section's table into docs/benchmarks.md."""

import argparse
import os
import platform
import time
from pathlib import Path

from benchmarks import calibration, commands, decisions

from study.publish import replace_block
from study.reporting import markdown_table

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
BESIDE_PEERS = {
    "gate": decisions.gate,
    "race": decisions.races,
    "judge": decisions.judge,
    "peers": calibration.against_peers,
}
ALONE = {"scaling": calibration.scaling, "commands": commands.everyday, "shapes": commands.by_shape}
TIMED = {"peers", *ALONE}


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if "model name" in line)
    processor = next(names, platform.machine())
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


if __name__ == "__main__":
    sections = [*BESIDE_PEERS, *ALONE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has the packages in peers.txt")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections, help="the sections to run")
    parser.add_argument("--small", action="store_true", help="try a tenth of the work, and leave the page")
    options = parser.parse_args()
    if options.peers is None and (wanted := BESIDE_PEERS.keys() & options.only):
        parser.error(f"--peers is needed for {', '.join(sorted(wanted))}")
    shrink = 10 if options.small else 1
    for name in options.only:
        start = time.monotonic()
        table = ALONE[name](shrink) if name in ALONE else BESIDE_PEERS[name](options.peers, shrink)
        print(f"{table.to_string(index=False)}\n{name} took {time.monotonic() - start:.0f} s\n", flush=True)
        if not options.small:
            where = f"\n\nMeasured on {machine()}." if name in TIMED else ""
            replace_block(PAGE, name, markdown_table(table) + where)
