import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from irtbench.errors import InputError, name_some
from irtbench.tool.cli.options import Data, DomainsOption, FormatOption, reads_data
from irtbench.tool.cli.output import Format, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.responses import Responses

GATE_FAILED = 3
_MOST_ROWS_TO_READ = 10_000


class Show(StrEnum):
    pairs = "pairs"
    domains = "domains"
    flips = "flips"


@reads_data
def compare(
    data: Data,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare the others with this model, or the run at this path."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compare only this model. May repeat.")
    ] = None,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help=f"A release gate: exit with status {GATE_FAILED} unless every model is shown to be no more "
            "than this many percentage points worse than the baseline.",
        ),
    ] = None,
    shared_only: Annotated[
        bool,
        typer.Option("--shared-only", help="In the gate, leave out what one run has no record of."),
    ] = False,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="A lower score is better. Default: as the logs say.")
    ] = False,
    domains: DomainsOption = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Treat the domains, not the items, as the sample.")
    ] = False,
    show: Annotated[
        Show, typer.Option(help="A row for each pair, each of its domains, or each item that flipped.")
    ] = Show.pairs,
    level: Annotated[float, typer.Option(metavar="X", help="The confidence of intervals and tests.")] = 0.95,
    format: FormatOption = Format.table,
) -> None:
    """Is one model more accurate than another?

    Compares models on the items that both answered, and needs no bank. A difference is model a's accuracy
    less model b's: in percentage points in the readable table, and as a share in csv and json.
    """
    import pandas as pd

    from irtbench.comparison import compare as paired
    from irtbench.comparison import sentences
    from irtbench.comparison.gate import release_gate, with_verdicts

    if within is None and shared_only:
        raise InputError("--shared-only belongs to the gate: add --within POINTS, or leave it out.")
    if within is not None and baseline is None:
        raise InputError("--within needs --baseline, the model to keep up with.")
    if within is not None and not 0 <= within < 100:
        raise InputError(f"--within takes percentage points from 0 to below 100, such as 2, not {within:g}.")
    responses, baseline = _read(data, baseline)
    responses = _chosen(responses, baseline, model)
    if lower_is_better:
        responses = responses.replace(higher_is_better=False)
    if domains is not None:
        responses = _with_domains(responses, domains)
    if responses.domains is None and (show == Show.domains or (cluster and responses.clusters is None)):
        raise InputError("These answers have no domains. Add --domains FILE, with columns item and domain.")
    clustered = cluster or responses.clusters is not None
    gate = None
    if within is not None and baseline is not None:
        gate = release_gate(
            responses, baseline, within / 100, shared_only=shared_only, cluster=cluster, level=level
        )
        verdicts = sentences.gate_sentences(gate, responses, baseline, within / 100, clustered=clustered)
    # A gate reports on a candidate whose run left no scores, where a comparison has nothing to say.
    if gate is not None and responses.incomplete and responses.accuracy().count() < 2:
        _print(with_verdicts(None, gate, baseline), format)
    else:
        pairs = paired.compare(responses, baseline=baseline, cluster=cluster, level=level)
        if show == Show.pairs:
            _print(pairs if gate is None else with_verdicts(pairs, gate, baseline), format)
        elif show == Show.domains:
            _print(paired.by_domain(responses, baseline=baseline, level=level), format)
        elif baseline is None and len(pairs) > 1:
            raise InputError("--show flips needs one pair or a baseline: add --baseline, or --model twice.")
        else:
            names = pairs[["model_a", "model_b"]].to_numpy()
            flips = pd.concat([paired.flipped_items(responses, a, b) for a, b in names])
            print_table(flips, format, styles={"score_a": ".3g", "score_b": ".3g", "difference": "+.3g"})
        say("\n".join(["", *sentences.findings(responses, pairs, baseline, level, clustered=clustered)]))
        if len(pairs) == 1 and show == Show.pairs and format == Format.table:
            _print_breakdown(responses, pairs.iloc[0], baseline, level)
    if gate is not None:
        say("\n".join(["", *verdicts]))
        if not gate["passed"].all():
            raise typer.Exit(GATE_FAILED)


def _read(data: Data, baseline: str | None) -> tuple["Responses", str | None]:
    """Read DATA. Runs that go by one model's name are told apart by their paths."""
    from irtbench.comparison.compare import side_by_side

    paths = list(dict.fromkeys(data.paths))
    if baseline is not None and len(paths) > 1 and Path(baseline) in paths:
        baseline = str(Path(baseline))
    else:
        responses = data.read()
        models = {*responses.models, *responses.incomplete}
        if (
            baseline is not None
            and baseline not in models
            and Path(baseline) not in paths
            and Path(baseline).exists()
        ):
            return _read(dataclasses.replace(data, paths=[Path(baseline), *paths]), baseline)
        if len(models) > 1 or len(paths) == 1:
            return responses, baseline
        say("All of these hold the same model, so each path is read as a run of its own.")
    runs = {str(path): dataclasses.replace(data, paths=[path]).read() for path in paths}
    return side_by_side(runs), baseline


def _chosen(responses: "Responses", baseline: str | None, models: list[str] | None) -> "Responses":
    if not models:
        return responses
    wanted = models if baseline is None else [*models, baseline]
    if unknown := [name for name in wanted if name not in {*responses.models, *responses.incomplete}]:
        raise InputError(f"No such model: {name_some(unknown)}. There are {name_some(responses.models, 20)}.")
    incomplete = {name: why for name, why in responses.incomplete.items() if name in wanted}
    return responses.select(models=responses.models.intersection(wanted)).replace(incomplete=incomplete)


def _with_domains(responses: "Responses", path: Path) -> "Responses":
    from irtbench.tool.readers.labels import read_labels

    labels = read_labels(path, "item", "domain")
    unlabelled = responses.items.difference(labels.index, sort=False)
    if len(unlabelled) == len(responses.items):
        raise InputError(f"{path} names none of the items, which are {name_some(responses.items)}.")
    if len(unlabelled):
        say(f"Warning: {path} gives no domain to {name_some(unlabelled)}.")
    return responses.replace(domains=labels)


def _print(table: "pd.DataFrame", format: Format) -> None:
    if format != Format.table:
        print_table(table, format)
        return
    readable = table.head(_MOST_ROWS_TO_READ).drop(columns=["se", "detectable", "items_needed"])
    signed = table.columns.intersection(["difference", "low", "high", "gate_low"])
    readable[signed] *= 100
    styles = dict.fromkeys(signed, "+.1f") | {"p": ".3g", "p_adjusted": ".3g"}
    print_table(readable, styles=styles | {"accuracy_a": ".1%", "accuracy_b": ".1%"})
    if len(readable) < len(table):
        say(f"These are the first {len(readable):,} of {len(table):,} rows. --format csv prints them all.")


def _print_breakdown(responses: "Responses", pair: "pd.Series", baseline: str | None, level: float) -> None:
    from irtbench.comparison.compare import by_domain
    from irtbench.comparison.sentences import largest_flips

    a, b = pair["model_a"], pair["model_b"]
    for sentence in largest_flips(responses, a, b):
        say(sentence)
    if responses.domains is not None and responses.domains.nunique() > 1:
        say(f"\nBy domain, {a} less {b}:")
        table = by_domain(responses.select(models=[a, b]), baseline=baseline, level=level)
        _print(table.drop(columns=["model_a", "model_b"]), Format.table)
