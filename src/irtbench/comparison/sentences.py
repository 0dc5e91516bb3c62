"""The results of `compare` and its gate, in words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from irtbench.comparison.compare import flipped_items
from irtbench.comparison.noise import noise_advice, noise_split
from irtbench.comparison.pairs import short_tests
from irtbench.errors import counted, name_some
from irtbench.responses import Responses

_MOST_SENTENCES = 6
_MOST_FLIPS = 10


def findings(
    responses: Responses, pairs: pd.DataFrame, baseline: str | None, level: float, *, clustered: bool
) -> Iterator[str]:
    """What the table of `compare` shows, what it could have shown, and what to beware of."""
    if len(pairs) <= _MOST_SENTENCES:
        for _, pair in pairs.iterrows():
            yield _verdict(pair, level, responses.higher_is_better)
    if len(pairs) == 1:
        yield _resolution(pairs.iloc[0], clustered)
    else:
        yield (
            f"A difference is shown in {_is_shown(pairs, level).sum():,} of {len(pairs):,} pairs, "
            "after Holm's correction. Taken alone, the median pair could show a true difference of "
            f"{points(pairs['detectable'].median())} points four times in five."
        )
    if responses.trials is not None:
        reference = baseline or pairs["model_b"].iloc[-1]
        if advice := noise_advice(noise_split(responses, baseline=reference)):
            yield advice if len(pairs) == 1 else f"For the median difference from {reference}: {advice}"
    yield from (f"Warning: {caution}" for caution in _cautions(responses, pairs))


def largest_flips(responses: Responses, a: str, b: str) -> Iterator[str]:
    """The items on which each of two models leads most."""
    gaps = flipped_items(responses, a, b).set_index("item")["difference"]
    leads = {a: (-gaps[gaps > 0]).sort_values(kind="stable").index, b: gaps.index[gaps < 0]}
    for name, items in leads.items():
        if len(items):
            yield f"{name} scored higher on {counted(len(items), 'item')}: {name_some(items, _MOST_FLIPS)}."
    if max(map(len, leads.values())) > _MOST_FLIPS:
        yield "--show flips lists them all."


def points(share: float, sign: str = "") -> str:
    """A share in percentage points, with a second decimal where the first would say little."""
    return format(100 * share, f"{sign}.{2 if 0 < abs(share) < 0.001 else 1}f")


def _is_shown(pairs: pd.DataFrame | pd.Series, level: float) -> pd.Series:
    """Whether a difference is shown: the corrected test rejects, and the interval leaves out zero."""
    return (pairs["p_adjusted"] <= 1 - level) & ((pairs["low"] > 0) | (pairs["high"] < 0))


def _verdict(pair: pd.Series, level: float, higher_is_better: bool) -> str:
    a, b = pair["model_a"], pair["model_b"]
    if pd.isna(pair["low"]):
        return f"{a} less {b} is {points(pair['difference'], '+')} points on the items of a short test."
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
            f"{better} {how} than {worse} by {points(abs(pair['difference']))} points on {items} "
            f"({interval} {points(low)} to {points(high)}; {p})."
        )
    text = (
        f"No difference is shown between {a} and {b}: {points(pair['difference'], '+')} points on {items} "
        f"({interval} {points(pair['low'], '+')} to {points(pair['high'], '+')}; {p})."
    )
    if pair["low"] > 0 or pair["high"] < 0:
        text += " The interval leaves out zero, but the test is stricter."
    elif pair["p_adjusted"] <= 1 - level:
        text += " The test rejects, but a few large differences that these items missed could undo that."
    return text


def _resolution(pair: pd.Series, clustered: bool) -> str:
    """The smallest difference that these items could show, and the items that the observed one needs."""
    items = counted(pair["n_items"], "item")
    if pair["detectable"] >= 1:
        return f"No difference could be shown reliably with {items}{' in so few clusters' * clustered}."
    text = (
        f"With {items}, a true difference of {points(pair['detectable'])} points or more would be shown "
        "four times in five."
    )
    if pd.isna(pair["items_needed"]):
        return text
    needed = float(f"{pair['items_needed']:.2g}")
    domains = ", with the clusters growing in number alike" if clustered else ""
    return f"{text} One of {points(abs(pair['difference']))} points needs about {needed:,.0f} items{domains}."


def _cautions(responses: Responses, pairs: pd.DataFrame) -> Iterator[str]:
    """What the runs lack: a fair sample, scores for their trials, or items that others answered."""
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
    recorded = ~np.isnan(responses.values) | (False if responses.failed is None else responses.failed > 0)
    compared = responses.models.isin(pairs["model_a"].unique())
    compared |= responses.models.isin(pairs["model_b"].unique())
    lacking = (recorded[compared].any(axis=0) & ~recorded).sum(axis=1) * compared
    if lacking.any():
        yield (
            f"Only shared items count, which leaves out up to {counted(lacking.max(), 'item')} not answered "
            f"by {name_some(responses.models[lacking > 0])}. If failed attempts left no record, a model with "
            "gaps looks better than it is."
        )


def gate_sentences(
    gate: pd.DataFrame, responses: Responses, baseline: str, margin: float, *, clustered: bool
) -> Iterator[str]:
    """What the table of `release_gate` means."""
    bound = f"{100 * margin:g} points {'below' if responses.higher_is_better else 'worse than'} {baseline}"
    for model, row in gate.iterrows():
        limits = f"Its gain lies between {points(row['low'], '+')} and {points(row['high'], '+')} points."
        if unfinished := [name for name in (model, baseline) if name in responses.incomplete]:
            why = responses.incomplete[unfinished[0]]
            yield f"Gate undecided: {model} cannot be judged until {unfinished[0]} is rerun: {why}."
        elif short_tests(responses).isin([model, baseline]).any():
            yield f"Gate undecided: {model} needs two full runs, or `irtbench cat --baseline --within`."
        elif pd.isna(row["low"]):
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
