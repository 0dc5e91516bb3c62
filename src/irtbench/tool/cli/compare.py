import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from irtbench.errors import InputError, counted, name_some
from irtbench.tool.cli.options import Data, DomainsOption, FormatOption, flag, option, with_domains
from irtbench.tool.cli.output import Format, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from irtbench.responses import Responses

GATE_FAILED = 3
_MOST_ROWS_TO_READ = 10_000
_MOST_SENTENCES = 6
_MOST_FLIPS = 10


def compare(
    data: Data,
    baseline: Annotated[
        str | None, option("NAME", "Compare the others with this model, or the run at this path.")
    ] = None,
    model: Annotated[list[str] | None, option("NAME", "Compare only this model. May repeat.")] = None,
    within: Annotated[
        float | None,
        option(
            "POINTS",
            f"A release gate: exit with status {GATE_FAILED} unless every model is shown to be no more "
            "than this many percentage points worse than the baseline.",
        ),
    ] = None,
    shared_only: Annotated[
        bool, flag("--shared-only", "In the gate, leave out what one run has no record of.")
    ] = False,
    lower_is_better: Annotated[
        bool, flag("--lower-is-better", "A lower score is better. Default: as the logs say.")
    ] = False,
    domains: DomainsOption = None,
    cluster: Annotated[bool, flag("--cluster", "Treat the domains, not the items, as the sample.")] = False,
    show: Annotated[
        Literal["pairs", "domains", "flips"],
        typer.Option(help="A row for each pair, each of its domains, or each item that flipped."),
    ] = "pairs",
    level: Annotated[float, option("X", "The confidence of intervals and tests.")] = 0.95,
    format: FormatOption = Format.table,
) -> None:
    """Is one model more accurate than another?

    Compares models on the items that both answered, and needs no bank. A difference is model a's accuracy
    less model b's: in percentage points in the readable table, and as a share in csv and json.
    """
    import pandas as pd

    from irtbench.comparison import compare as paired
    from irtbench.comparison.gate import release_gate, with_verdicts

    if within is None and shared_only:
        raise InputError("--shared-only belongs to the gate: add --within POINTS, or leave it out.")
    if within is not None and baseline is None:
        raise InputError("--within needs --baseline, the model to keep up with.")
    if within is not None and not 0 <= within < 100:
        raise InputError(f"--within takes percentage points from 0 to below 100, such as 2, not {within:g}.")
    responses, baseline = _read(data, baseline)
    responses, unlabelled = with_domains(_chosen(responses, baseline, model), domains)
    if unlabelled:
        say(f"Warning: {domains} gives no domain to {name_some(unlabelled)}.")
    if lower_is_better:
        responses = responses.replace(higher_is_better=False)
    if responses.domains is None and (show == "domains" or (cluster and responses.clusters is None)):
        raise InputError("These answers have no domains. Add --domains FILE, with columns item and domain.")
    clustered = cluster or responses.clusters is not None
    gate = None
    if within is not None and baseline is not None:
        gate = release_gate(
            responses, baseline, within / 100, shared_only=shared_only, cluster=cluster, level=level
        )
        verdicts = _gate_findings(gate, responses, baseline, within / 100, clustered=clustered)
    # A gate reports on a candidate whose run left no scores, where a comparison has nothing to say.
    if gate is not None and responses.incomplete and responses.accuracy().count() < 2:
        _print(with_verdicts(None, gate, baseline), format)
    else:
        pairs = paired.compare(responses, baseline=baseline, cluster=cluster, level=level)
        if show == "pairs":
            _print(pairs if gate is None else with_verdicts(pairs, gate, baseline), format)
        elif show == "domains":
            _print(paired.by_domain(responses, baseline=baseline, level=level), format)
        elif baseline is None and len(pairs) > 1:
            raise InputError("--show flips needs one pair or a baseline: add --baseline, or --model twice.")
        else:
            names = pairs[["model_a", "model_b"]].to_numpy()
            flips = pd.concat([paired.flipped_items(responses, a, b) for a, b in names])
            print_table(flips, format, styles={"score_a": ".3g", "score_b": ".3g", "difference": "+.3g"})
        say("\n".join(["", *_findings(responses, pairs, baseline, level, clustered=clustered)]))
        if len(pairs) == 1 and show == "pairs" and format == Format.table:
            _print_breakdown(responses, pairs["model_a"].item(), pairs["model_b"].item(), baseline, level)
    if gate is not None:
        say("\n".join(["", *verdicts]))
        if not gate["passed"].all():
            raise typer.Exit(GATE_FAILED)


def _read(data: Data, baseline: str | None) -> tuple["Responses", str | None]:
    """Read DATA. If the baseline is a path, or all paths hold one model, each path is a run named by it."""
    from irtbench.tool.readers.pairing import side_by_side

    paths = list(dict.fromkeys(data.paths))
    among_paths = baseline is not None and Path(baseline) in paths
    if len(paths) == 1 or not among_paths:
        responses = data.read()
        models = {*responses.models, *responses.incomplete}
        if baseline is not None and baseline not in models and not among_paths and Path(baseline).exists():
            paths.insert(0, Path(baseline))
        elif len(models) > 1 or len(paths) == 1:
            return responses, baseline
        else:
            say("All of these hold the same model, so each path is read as a run of its own.")
    runs = {str(path): replace(data, paths=[path]).read() for path in paths}
    return side_by_side(runs), baseline and str(Path(baseline))


def _chosen(responses: "Responses", baseline: str | None, models: list[str] | None) -> "Responses":
    if not models:
        return responses
    wanted = models if baseline is None else [*models, baseline]
    if unknown := [name for name in wanted if name not in {*responses.models, *responses.incomplete}]:
        raise InputError(f"No such model: {name_some(unknown)}. There are {name_some(responses.models, 20)}.")
    incomplete = {name: why for name, why in responses.incomplete.items() if name in wanted}
    return responses.select(models=responses.models.intersection(wanted)).replace(incomplete=incomplete)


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


def _print_breakdown(responses: "Responses", a: str, b: str, baseline: str | None, level: float) -> None:
    """The items on which each of two models leads most, and their difference in each domain."""
    from irtbench.comparison.compare import by_domain, flipped_items

    gaps = flipped_items(responses, a, b).set_index("item")["difference"]
    leads = {a: (-gaps[gaps > 0]).sort_values(kind="stable").index, b: gaps.index[gaps < 0]}
    for name, items in leads.items():
        if len(items):
            say(f"{name} scored higher on {counted(len(items), 'item')}: {name_some(items, _MOST_FLIPS)}.")
    if max(map(len, leads.values())) > _MOST_FLIPS:
        say("--show flips lists them all.")
    if responses.domains is not None and responses.domains.nunique() > 1:
        say(f"\nBy domain, {a} less {b}:")
        table = by_domain(responses.select(models=[a, b]), baseline=baseline, level=level)
        _print(table.drop(columns=["model_a", "model_b"]), Format.table)


def _findings(
    responses: "Responses", pairs: "pd.DataFrame", baseline: str | None, level: float, *, clustered: bool
) -> Iterator[str]:
    """What the table of `compare` shows, what it could have shown, and what to beware of."""
    from irtbench.comparison.noise import noise_advice, noise_split

    if len(pairs) <= _MOST_SENTENCES:
        for _, pair in pairs.iterrows():
            yield _difference(pair, level, responses.higher_is_better)
    if len(pairs) == 1:
        yield _power(pairs.iloc[0], clustered)
    else:
        yield (
            f"A difference is shown in {_is_shown(pairs, level).sum():,} of {len(pairs):,} pairs, "
            "after Holm's correction. Taken alone, the median pair could show a true difference of "
            f"{_points(pairs['detectable'].median())} points four times in five."
        )
    if responses.trials is not None:
        reference = baseline or pairs["model_b"].iloc[-1]
        if advice := noise_advice(noise_split(responses, baseline=reference)):
            yield advice if len(pairs) == 1 else f"For the median difference from {reference}: {advice}"
    yield from (f"Warning: {caution}" for caution in _cautions(responses, pairs))


def _points(share: float, sign: str = "") -> str:
    """A share in percentage points, with a second decimal where the first would say little."""
    return format(100 * share, f"{sign}.{2 if 0 < abs(share) < 0.001 else 1}f")


def _is_shown(pairs: "pd.DataFrame | pd.Series", level: float) -> "pd.Series":
    """Whether a difference is shown: the corrected test rejects, and the interval leaves out zero."""
    return (pairs["p_adjusted"] <= 1 - level) & ((pairs["low"] > 0) | (pairs["high"] < 0))


def _difference(pair: "pd.Series", level: float, higher_is_better: bool) -> str:
    a, b = pair["model_a"], pair["model_b"]
    if math.isnan(pair["low"]):
        return f"{a} less {b} is {_points(pair['difference'], '+')} points on the items of a short test."
    p = f"p = {pair['p']:.3g}" if pair["p"] > 0 else "p < 1e-300"
    if pair["p_adjusted"] > pair["p"]:
        p += f", {pair['p_adjusted']:.3g} after Holm's correction"
    interval = f"{100 * level:g}% interval"
    items = counted(pair["n_items"], "shared item")
    if _is_shown(pair, level):
        better, worse = (a, b) if (pair["difference"] > 0) == higher_is_better else (b, a)
        how = "is more accurate" if higher_is_better else "is better (scores lower)"
        low, high = sorted([abs(pair["low"]), abs(pair["high"])])
        return (
            f"{better} {how} than {worse} by {_points(abs(pair['difference']))} points on {items} "
            f"({interval} {_points(low)} to {_points(high)}; {p})."
        )
    text = (
        f"No difference is shown between {a} and {b}: {_points(pair['difference'], '+')} points on {items} "
        f"({interval} {_points(pair['low'], '+')} to {_points(pair['high'], '+')}; {p})."
    )
    if pair["low"] > 0 or pair["high"] < 0:
        text += " The interval leaves out zero, but the test is stricter."
    elif pair["p_adjusted"] <= 1 - level:
        text += " The test rejects, but a few large differences that these items missed could undo that."
    return text


def _power(pair: "pd.Series", clustered: bool) -> str:
    """The smallest difference that these items could show, and the items that the observed one needs."""
    items = counted(pair["n_items"], "item")
    if pair["detectable"] >= 1:
        return f"No difference could be shown reliably with {items}{' in so few clusters' * clustered}."
    text = (
        f"With {items}, a true difference of {_points(pair['detectable'])} points or more would be shown "
        "four times in five."
    )
    if pair.isna()["items_needed"]:
        return text
    needed = float(f"{pair['items_needed']:.2g}")
    domains = ", with the clusters growing in number alike" if clustered else ""
    return (
        f"{text} One of {_points(abs(pair['difference']))} points needs about {needed:,.0f} items{domains}."
    )


def _cautions(responses: "Responses", pairs: "pd.DataFrame") -> Iterator[str]:
    """What the runs lack: a fair sample, scores for their trials, or items that others answered."""
    from irtbench.comparison.pairs import short_tests

    if len(short := short_tests(responses)):
        yield (
            f"A short test drew the items of {name_some(short)} with unequal chances, so their mean has "
            "no interval. `irtbench cat --baseline` gives one."
        )
    if responses.failed is not None:
        failing = name_some(responses.models[responses.failed.any(axis=1)])
        yield (
            f"{counted(responses.failed.sum(), 'trial')} of {failing} ended without a score. The accuracies "
            "leave them out, and the intervals allow for any score that they might have had."
        )
    recorded = (responses.values >= 0) | (False if responses.failed is None else responses.failed > 0)
    compared = responses.models.isin(pairs["model_a"].unique())
    compared |= responses.models.isin(pairs["model_b"].unique())
    lacking = (recorded[compared].any(axis=0) & ~recorded).sum(axis=1) * compared
    if lacking.any():
        yield (
            f"Only shared items count, which leaves out up to {counted(lacking.max(), 'item')} not answered "
            f"by {name_some(responses.models[lacking > 0])}. If failed attempts left no record, a model with "
            "gaps looks better than it is."
        )


def _gate_findings(
    gate: "pd.DataFrame", responses: "Responses", baseline: str, margin: float, *, clustered: bool
) -> Iterator[str]:
    """What the table of `release_gate` means."""
    from irtbench.comparison.pairs import short_tests

    bound = f"{100 * margin:g} points {'below' if responses.higher_is_better else 'worse than'} {baseline}"
    for model, row in gate.iterrows():
        limits = f"Its gain lies between {_points(row['low'], '+')} and {_points(row['high'], '+')} points."
        if unfinished := [name for name in (model, baseline) if name in responses.incomplete]:
            why = responses.incomplete[unfinished[0]]
            yield f"Gate undecided: {model} cannot be judged until {unfinished[0]} is rerun: {why}."
        elif short_tests(responses).isin([model, baseline]).any():
            yield f"Gate undecided: {model} needs two full runs, or `irtbench cat --baseline --within`."
        elif math.isnan(row["low"]):
            yield f"Gate undecided: no item is shared with the baseline by {model!r}."
        elif row["verdict"] == "pass":
            yield f"Gate passed: {model} is shown to be no more than {bound}. {limits}"
        elif row["verdict"] == "fail":
            yield f"Gate failed: {model} is shown to be more than {bound}. {limits}"
        else:
            yield f"Gate undecided: {model} may be more than {bound}. {limits}"
            unknown = {model: row["missing"], baseline: row["missing_in_baseline"]}
            if gaps := [f"{name} on {counted(int(n), 'item')}" for name, n in unknown.items() if n]:
                yield f"  That allows for any score where one is missing: for {', and for '.join(gaps)}."
                yield "  Rerun those, or if they were left out at random, add --shared-only."
            elif clustered:
                yield "  That allows for a cluster that collapses, but is too rare to be among these."
