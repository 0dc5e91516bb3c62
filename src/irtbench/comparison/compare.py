"""Paired differences in accuracy between models, and the domains and items that they come from."""

import warnings

import numpy as np
import pandas as pd
import scipy
from tqdm.auto import tqdm

from irtbench.comparison.intervals import holm, t_quantile
from irtbench.comparison.pairs import Comparison, Pairs, changed_questions, short_tests
from irtbench.errors import InputError, IrtbenchWarning, counted, name_some, warn
from irtbench.responses import Responses, require_responses

_POWER = 0.8
COLUMNS = [
    *("model_a", "model_b", "difference", "low", "high", "p", "p_adjusted", "a_only", "b_only", "n_items"),
    *("accuracy_a", "accuracy_b", "se", "detectable", "items_needed"),
]
_MOST_MODELS = 5_000  # without a baseline; they make 12.5 million rows
_NO_DOMAIN = "(no domain)"


def compare(
    responses: Responses, *, baseline: str | None = None, cluster: bool = False, level: float = 0.95
) -> pd.DataFrame:
    """Compare models on the items that both answered. One row per pair; accuracies are shares.

    Accuracy is the benchmark's own score, under the responses' `weights` and in the metric's own direction.
    The intervals and tests allow for their `clusters`, and for any score of a `failed` trial.

    - `model_a`, `model_b`: in order of their names, or `model_b` is the baseline.
    - `difference`, `low`, `high`: the mean of a's score less b's, and its interval for items like these.
      For unweighted 0/1 scores it is Tango's. Otherwise it is a score interval that allows for rare falls.
    - `p`: McNemar's exact test for unweighted 0/1 scores, and otherwise the paired t test.
    - `p_adjusted`: Holm's correction, over all rows. The intervals are not corrected.
    - `a_only`, `b_only`, `n_items`: the items on which a scored higher, b scored higher, and both answered.
    - `accuracy_a`, `accuracy_b`, `se`: mean scores on those items, and the difference's standard error.
    - `detectable`: the true difference that one comparison on this many items shows four times in five.
    - `items_needed`: the items that would do so for the observed difference. Missing if that is zero.

    Pairs that share no item get no row. The answers of a short test get no interval and no p.

    Args:
        baseline: compare every other model with this one.
        cluster: treat the domains, not the items, as the sample. This can only widen an interval.
        level: the intervals' confidence.

    Tango (1998), Statistics in Medicine 17, 891-908. Miller (2024), arXiv 2411.00640.
    """
    reference = check_comparison(responses, baseline, level)
    models = responses.models
    if len(models) < 2:
        raise InputError(
            f"A comparison needs two models, but there is {counted(len(models), 'model')}: "
            f"{name_some(models)}. Give the answers of both together."
        )
    if reference is None and len(models) > _MOST_MODELS:
        raise InputError(
            f"{len(models):,} models make too many pairs to list: the limit is {_MOST_MODELS:,} models. "
            "Name a baseline (--baseline), or rank them all with `irtbench audit`."
        )
    columns = _all_pairs(Comparison(responses, cluster=cluster), reference, level)
    columns["model_a"], columns["model_b"] = models[columns["model_a"]], models[columns["model_b"]]
    table = _sharing_items(pd.DataFrame(columns, copy=False), responses)
    if len(short := short_tests(responses)):
        table.loc[table["model_a"].isin(short) | table["model_b"].isin(short), ["low", "high", "p"]] = np.nan
    table.insert(COLUMNS.index("p_adjusted"), "p_adjusted", holm(table["p"].to_numpy()))
    table["items_needed"] = table["items_needed"].astype("Int64")
    return table


def check_comparison(responses: Responses, baseline: str | None, level: float) -> int | None:
    """Refuse what no comparison can use, and return the baseline's row."""
    require_responses(responses)
    if not 0.5 <= level < 1:
        raise InputError(f"The level must be a share from 0.5 to below 1, such as 0.95, not {level}.")
    if baseline is None:
        return None
    if str(baseline) in responses.models:
        return responses.models.get_loc(str(baseline))
    if baseline in responses.incomplete:
        raise InputError(f"The baseline {baseline!r} has no scores: {responses.incomplete[baseline]}.")
    raise InputError(f"The baseline {baseline!r} is not among the models: {name_some(responses.models, 20)}.")


@np.errstate(all="ignore")
def _all_pairs(comparison: Comparison, baseline: int | None, level: float) -> dict[str, np.ndarray]:
    """The table's columns, with rows of `Responses` for models. They are filled in place, to save memory."""
    n = comparison.n_models
    n_pairs = n * (n - 1) // 2 if baseline is None else n - 1
    table: dict[str, np.ndarray] = {}
    with tqdm(desc="Comparing", total=n_pairs, unit=" pairs", delay=2, leave=False, disable=None) as progress:
        for pairs in comparison.blocks(baseline):
            a, b = np.meshgrid(pairs.a.rows, pairs.b.rows, indexing="ij")
            wanted = a < b if baseline is None else a != b
            # The table is in order of a, and then of b.
            row = (a * n - a * (a + 1) // 2 + b - a - 1 if baseline is None else a - (a > b))[wanted]
            for name, values in ({"model_a": a, "model_b": b} | _statistics(pairs, level)).items():
                if name not in table:
                    table[name] = np.empty(n_pairs, dtype=np.int32 if values.dtype.kind == "i" else float)
                table[name][row] = values[wanted]
            progress.update(len(row))
    return table


def _statistics(scored: Pairs, level: float) -> dict[str, np.ndarray]:
    worst, best = scored.extremes()
    low, high = scored.limits(level)
    p = scored.p
    if worst is not scored:
        low, high = np.minimum(low, worst.limits(level)[0]), np.maximum(high, best.limits(level)[1])
        p = np.maximum(p, np.select([worst.difference > 0, best.difference < 0], [worst.p, best.p], 1.0))
    detectable, items_needed = _power(scored, level)
    return {
        "difference": scored.difference,
        "low": low,
        "high": high,
        "p": p,
        "a_only": scored.flips[0],
        "b_only": scored.flips[1],
        "n_items": scored.n_items,
        "accuracy_a": scored.accuracies[0],
        "accuracy_b": scored.accuracies[1],
        "se": scored.error[0],
        "detectable": detectable,
        "items_needed": items_needed,
    }


def _power(pairs: Pairs, level: float) -> tuple[np.ndarray, np.ndarray]:
    """`detectable` and `items_needed` by normal theory, with a continuity correction for the exact test."""
    n = pairs.n_items
    se, df = pairs.error
    z = scipy.special.ndtri((1 + level) / 2) + scipy.special.ndtri(_POWER)
    t = t_quantile(df, level) + t_quantile(df, 2 * _POWER - 1)
    # Even if every flip goes one way, about z^2 flips must be expected. A graded difference must outweigh
    # the falls that the items could have missed.
    least = np.where(pairs.binary, z**2, -np.log((1 - level) / 2))
    detectable = np.fmax(t * se + pairs.binary / n, least / n)
    size = np.where(pairs.difference == 0, np.nan, np.abs(pairs.difference))
    needed = np.fmax(n * (z * se / size) ** 2 + 2 * pairs.binary / size, least / size)
    return np.where(np.isnan(se), 1, detectable.clip(max=1)), np.ceil(needed).clip(max=2**62)


def _sharing_items(table: pd.DataFrame, responses: Responses) -> pd.DataFrame:
    changed = responses.items[changed_questions(responses).any(axis=0)]
    other_questions = f"asked different questions under the same ids: {name_some(changed)}"
    apart = table["difference"].isna()
    names = name_some(table.loc[apart, "model_a"] + " and " + table.loc[apart, "model_b"], 3)
    if apart.all():
        raise InputError(
            f"These models share no item, so they cannot be compared: {names}. "
            + (f"The runs {other_questions}. " if len(changed) else "")
            + "Run them on the same items, under the same ids."
        )
    if len(changed):
        warn(f"Left out {counted(len(changed), 'item')}, as the runs {other_questions}.", stacklevel=4)
    if apart.any():
        warn(f"Not compared, because they share no item: {names}.", stacklevel=4)
        return table[~apart].reset_index(drop=True)
    return table


def by_domain(responses: Responses, *, baseline: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """`compare` within each domain. Holm's correction covers every row, so every domain and pair."""
    if responses.domains is None:
        raise InputError("A breakdown needs each item's domain, and these responses have none.")
    reference = check_comparison(responses, baseline, level)
    answered = ~np.isnan(responses.values) & ~changed_questions(responses)
    shared = (answered.sum(axis=0) > 1) & (True if reference is None else answered[reference])
    if responses.weights is not None:
        shared &= responses.weights.to_numpy() > 0
    tables = []
    for domain, paired in pd.Series(shared, responses.items).groupby(responses.domains.fillna(_NO_DOMAIN)):
        if paired.any():
            # A model may have skipped a whole domain.
            with warnings.catch_warnings(action="ignore", category=IrtbenchWarning):
                tables.append(compare(responses.select(items=paired.index), baseline=baseline, level=level))
            tables[-1].insert(2, "domain", domain)
    if not tables:
        raise InputError("These models share no item in any domain.")
    table = pd.concat(tables).sort_values(["model_a", "model_b", "difference"], ignore_index=True)
    return table.assign(p_adjusted=holm(table["p"].to_numpy()))


def flipped_items(responses: Responses, model_a: str, model_b: str) -> pd.DataFrame:
    """The shared items on which two models scored differently, from a's largest loss to its largest gain."""
    pair = responses.select(models=[model_a, model_b])
    scores = pair.to_frame().astype(float).mask(changed_questions(pair))
    table = pd.DataFrame({"score_a": scores.loc[model_a], "score_b": scores.loc[model_b]})
    table["difference"] = table["score_a"] - table["score_b"]
    if responses.domains is not None:
        table.insert(0, "domain", responses.domains)
    table = table[table["difference"].abs() > 0].sort_values("difference", kind="stable").reset_index()
    table.insert(0, "model_a", model_a)
    table.insert(1, "model_b", model_b)
    return table
