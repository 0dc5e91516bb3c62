"""Builds the command from one module per subcommand, and turns errors into messages."""

import errno
import functools
import importlib
import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

import typer

from irtbench.errors import InputError, IrtbenchWarning
from irtbench.tool.cli import options
from irtbench.tool.cli.output import STANDARD_OUTPUT, print_text, say

# In the order that a new user needs them. Each is a module of this package and a function in it.
# `--help` loads them all and must stay quick, so they call the methods by their public names, which load on
# first use, and import pandas or anything else inside their functions.
COMMANDS = ["score", "compare", "cat", "race", "subset", "audit", "fit", "backtest"]
COMMANDS += ["dif", "drift", "regimes", "simulate"]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print_text(f"irtbench {version('irtbench')}\n")
        raise typer.Exit


def _irtbench(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Item response theory for language-model benchmarks.

    Start with: irtbench score LOGS
    """


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_irtbench)
    for name in commands:
        module = importlib.import_module(f"irtbench.tool.cli.{name}")
        app.command(name)(_prepared(getattr(module, name)))
    return app


def _prepared(command: Callable[..., None]) -> Callable[..., None]:
    """The command on one BLAS thread, with the fields of a dataclass such as `Data` as options of its own."""
    parameters = inspect.signature(command).parameters
    types: dict[str, Any] = {name: one.annotation for name, one in parameters.items()}
    groups = {name: types[name] for name in types if is_dataclass(types[name])}
    flat = [one for name, one in parameters.items() if name not in groups]
    flat += [one for group in groups.values() for one in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def prepared(**arguments: Any) -> None:
        from irtbench.parallel import one_thread

        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        with one_thread():
            command(**arguments)

    flat = [one.replace(kind=one.KEYWORD_ONLY) for one in flat]
    prepared.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    prepared.__annotations__ = {one.name: one.annotation for one in flat}
    return prepared


def run(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. Always ends in SystemExit, with status 2 for bad input."""
    options.size_of_data = ""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Only the command that is named is imported.
    named = [name for name in COMMANDS if name in arguments[:1]]
    with warnings.catch_warnings():
        warnings.simplefilter("default", IrtbenchWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            build_app(named or COMMANDS)(args=arguments, prog_name="irtbench")
        except BrokenPipeError:
            # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except InputError as error:
            message = str(error)
        except (MemoryError, OSError, ImportError, RuntimeError) as error:
            if _is_out_of_memory(error):
                message = _memory_message(error)
            elif isinstance(error, OSError):
                message = _file_message(error)
            else:
                raise
    # Outside the `except`, the failed command's arrays are freed, so there is memory to print with.
    say(f"Error: {message}")
    sys.exit(2)


def _is_out_of_memory(error: Exception) -> bool:
    """Under a limit, memory may also run out while a library loads."""
    signs = ("failed to map segment", "can't start new thread")
    lacking = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    return lacking or any(sign in str(error) for sign in signs)


def _memory_message(error: Exception) -> str:
    size = f" on {options.size_of_data}" if options.size_of_data else ""
    request = re.search(r"allocate ([0-9.]+ \w+)", str(error))
    more = f", asking for another {request[1]}" if request else ""
    return (
        f"Out of memory{size}{more}. Use fewer models or items (--task reads one task), "
        "or use a machine with more memory."
    )


def _file_message(error: OSError) -> str:
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return message
    fate = "What was printed is incomplete. " if error.filename == STANDARD_OUTPUT else ""
    return f"{message} {fate}Free some space, or write somewhere else."
