"""The `irtbench` command: argument parsing and printing only."""

import atexit
import gc


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, is a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from irtbench.tool.cli.app import run

    run()
