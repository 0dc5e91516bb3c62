"""Options that several commands share, and reading the files that they name.

A command that reads responses takes `data: Data`, whose fields become its options, and calls `data.read()`.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from irtbench.errors import InputError, counted, name_some
from irtbench.tool.cli.output import Format, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench import Responses

# What the command is working on, for the message if memory runs out.
size_of_data = ""


def option(metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **settings)


def flag(name: str, help: str) -> Any:
    """An option that is off unless given. Naming it keeps typer from adding a `--no-` form."""
    return typer.Option(name, help=help)


Model = Literal["1pl", "2pl", "3pl"]
GROUPS = option("FILE", "A table with the columns model and group.")
FormatOption = Annotated[Format, typer.Option(help="csv and json print only data, at full precision.")]
_BANK = typer.Option(
    "--bank",
    metavar="BANK",
    help="A shipped bank (arc, gsm8k, truthfulqa, mmlu_pro_math, swebench_verified), a folder written by "
    "`irtbench fit`, or a mirt or py-irt parameter file.",
)
OptionalBankOption = Annotated[str | None, _BANK]
LineagesOption = Annotated[
    Path | None, option("FILE", "A table with the columns model and lineage, so that relatives may be alike.")
]
DomainsOption = Annotated[
    Path | None, option("FILE", "A table with the columns item and domain. Default: the tasks.")
]
IdsOption = Annotated[Path | None, option("FILE", "Instead of a bank: the benchmark's item ids, one a line.")]
SeedOption = Annotated[int, option("N", "Seed of the random draws.", min=0)]
TrustIdsOption = Annotated[
    bool, flag("--trust-ids", "Go on although the task's item ids may not be the bank's.")
]


@dataclass(frozen=True)
class Data:
    """DATA and the options that say how to read it, as `read_responses` takes them."""

    paths: Annotated[list[Path], typer.Argument(metavar="DATA", help="Tables, log files or folders of logs.")]
    task: Annotated[
        list[str] | None, option("NAME", "Read only this task or group. May repeat, and may hold * and ?.")
    ] = None
    metric: Annotated[str | None, option("NAME", "The metric, scorer or score column to read.")] = None
    filter: Annotated[str | None, option("NAME", "The harness's answer filter, or HELM's split.")] = None
    run: Annotated[
        str | None,
        option(
            "WHICH",
            "Among reruns: latest (default), earliest, merge, all (as trials), or part of a time stamp.",
        ),
    ] = None
    epoch: Annotated[
        str | None,
        option(
            "N|all|mean",
            "The one epoch, trial or wave to read, or all to average repeated rows too. "
            "Default: every epoch of a log, under its own reducer, which mean overrides.",
        ),
    ] = None
    threshold: Annotated[float | None, option("X", "Count scores of X or more as right.")] = None
    scale: Annotated[
        tuple[float, float] | None, option("LOW HIGH", "Read scores between these limits as partial credit.")
    ] = None
    layout: Annotated[
        Literal["wide", "transposed", "long"] | None,
        typer.Option(help="A table's row is a model (wide), an item (transposed) or one answer (long)."),
    ] = None
    model_column: Annotated[
        list[str] | None,
        option(
            "NAME",
            "A table's column of models. Dots lead into nested ones. May repeat. "
            "With no such column, file or folder names the model by its path.",
        ),
    ] = None
    item_column: Annotated[
        list[str] | None, option("NAME", "A table's column of items, named in the same way.")
    ] = None

    def read(self, *, prefer: Mapping[str, Any] | None = None, details: bool = False) -> "Responses":
        """Read the responses, and print what the reader chose."""
        from irtbench.tool.readers import read_responses

        global size_of_data
        stored = sum(path.stat().st_size for path in self.paths if path.is_file())
        size_of_data = name_some(self.paths, 2) + (f" ({stored / 1e6:,.1f} MB)" if stored else "")
        options = {name: value for name, value in vars(self).items() if name != "paths"}
        with warnings.catch_warnings(record=True) as caught:
            responses = read_responses(self.paths, **options, details=details, prefer=prefer, progress=True)
        cautions = [str(warning.message) for warning in caught]
        size_of_data = f"{counted(responses.shape[0], 'model')} x {counted(responses.shape[1], 'item')}"
        say(f"Read {size_of_data}.")
        for note in responses.notes:
            if note not in cautions:
                say(f"  {note}")
        for caution in cautions:
            say(f"Warning: {caution}")
        return responses


def model_labels(path: Path | None, name: str) -> "pd.Series | None":
    """Each model's group or lineage, if its file was given."""
    from irtbench.tool.readers import read_labels

    return None if path is None else read_labels(path, "model", name)


def with_domains(responses: "Responses", path: Path | None) -> tuple["Responses", list[str]]:
    """The responses with any domains of `--domains`, and the items that this file leaves out."""
    from irtbench.tool.readers import read_labels

    if path is None:
        return responses, []
    domains = read_labels(path, "item", "domain")
    unlabelled = [item for item in responses.items if item not in domains]
    if len(unlabelled) == len(responses.items):
        raise InputError(
            f"{path} names none of the items. Their ids look like {name_some(responses.items, 2)}, "
            f"and the file's like {name_some(domains.index, 2)}: use the same ids."
        )
    return responses.replace(domains=domains), unlabelled
