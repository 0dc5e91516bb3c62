"""New models and items on an earlier bank's scale, without the earlier answers.

This is fixed-parameter calibration (Kim, 2006): anchor items keep their curves, and EM estimates the other
items together with the mean and SD of the new models' abilities. What the bank predicts of its own models
stands in for their answers.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy
from scipy.special import expit

from irtbench.ability.accuracy import benchmark_chances
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.bank.curves import LIMIT
from irtbench.bank.dispersion import cell_weights
from irtbench.bank.files import json_digest
from irtbench.bank.matching import changed_questions
from irtbench.calibration import em, filters
from irtbench.calibration.em import NO_PRIORS, Counts, Priors
from irtbench.calibration.fitting import (
    as_bank,
    first_guess,
    slopes_and_intercepts,
    solve_and_revise,
    weighted_answers,
)
from irtbench.calibration.standard_errors import standard_errors
from irtbench.errors import InputError, counted, name_some
from irtbench.responses import Responses

FEWEST_ANCHORS = 5
FALSE_DISCOVERY_RATE = 0.05
SMALLEST_DRIFT = 0.1  # in the new models' accuracy on the item
_MOST_RELEASED = 0.5
_PURIFICATIONS = 3
_LEAST_PRIOR_SD = 0.3
LARGEST_SHIFT = 0.5  # in standard errors. An interval that is off by this much still covers 92%
DRIFTED = "drifted"  # the reason for which an item of the anchor leaves the scale
_ABILITY_GROUPS = 20
_MANY_RELEASED = 1 / 3
MIXED_PROTOCOLS = (
    "The new models were not run as the anchor's were, so the bank mixes two protocols, and records the "
    "earlier one. Run them alike, or fit a bank without an anchor."
)


def fit_anchored(
    responses: Responses, anchor: Bank, settings: em.Settings, *, release: bool, filtered: bool
) -> Bank:
    """The items of `anchor`, the earlier bank, and the new ones.

    An item's `status` is "anchor" if it keeps its curve, "released" if it drifted and was refitted,
    "returned" if the earlier bank had filtered it out, or "new".

    If items are `filtered`, one whose new curve the earlier models contradict is left off the scale.
    """
    changed = changed_questions(responses, anchor)
    shared = anchor.items.index.intersection(responses.items).difference(changed)
    if len(shared) < FEWEST_ANCHORS:
        raise InputError(
            f"The new answers have {len(shared)} of the items of the anchor bank, and keeping its scale "
            f"takes at least {FEWEST_ANCHORS}. Run the new models on more of them, or fit without an anchor."
        )
    drift = pd.Series(dtype=float)
    if release:
        drift = _drifted(responses.select(items=shared), anchor.select(shared))
    status = pd.Series("new", responses.items, name="status")
    status[status.index.isin(anchor.excluded.index)] = "returned"
    status[shared] = "anchor"
    released = drift.index.union(anchor.items.index.intersection(changed))
    status[released] = "released"
    free = responses.items[status != "anchor"]

    if settings.priors != NO_PRIORS:
        settings = replace(settings, priors=_priors_like(anchor, len(responses.models)))
    fitted = _fit(responses, anchor, free, settings)
    contradicted = _contradicted_items(anchor, fitted, free.difference(changed), responses.models)
    if filtered and len(contradicted):
        free = free.drop(contradicted)
        others = responses.select(items=responses.items.drop(contradicted))
        fitted = _fit(others, anchor, free, settings)
    items = pd.concat([anchor.items.drop(released).filter(fitted.items.columns), fitted.items.loc[free]])
    items["status"] = status.reindex(items.index, fill_value="anchor")
    items["drift"] = drift
    identity = json_digest([list(anchor.items.index), *(values.tolist() for values in anchor.parameters)])
    return replace(fitted, items=items, parent={"name": anchor.name, "date": anchor.date, "digest": identity})


def _drifted(responses: Responses, bank: Bank) -> pd.Series:
    """The drift of those items that the new models find easier or harder than the bank's curves say.

    An item's drift is the mean of y - P over the new models, with P at abilities from the undrifted items.
    Its variance is that of the answers plus that of the bank's curve. Real items all drift a little, so z is
    divided by its robust SD over the items, where that is over 1. An item has drifted if it is then
    significant (Benjamini-Hochberg, 5%) and 10 points or more. At least half of the items remain as anchors.
    """
    most = min(int(_MOST_RELEASED * len(bank)), len(bank) - FEWEST_ANCHORS)
    drifted = pd.Series(dtype=float)
    for _ in range(_PURIFICATIONS):
        tests = _drift_tests(responses, bank, drifted.index)
        spread = max(1.0, tests["z"].abs().median() / scipy.special.ndtri(0.75))
        p = 2 * scipy.special.ndtr(-tests["z"].abs() / spread)
        significant = scipy.stats.false_discovery_control(p) < FALSE_DISCOVERY_RATE
        found = tests[significant & (tests["drift"].abs() >= SMALLEST_DRIFT)]
        drifted = found.sort_values("z", key=np.abs, ascending=False, kind="stable").head(most)["drift"]
    return drifted


def _drift_tests(responses: Responses, bank: Bank, left_out: pd.Index) -> pd.DataFrame:
    """Each item's `drift` and its `z`, at abilities from all items but those left out."""
    anchors = bank.select(bank.items.index.drop(left_out))
    theta = estimate_abilities(responses, anchors)["theta"].to_numpy()[:, None]
    a, b, c = bank.parameters
    chances = bank.probability(theta[:, 0])
    answered = ~np.isnan(responses.values - chances)
    weights = cell_weights(responses, bank.dispersion)
    cell_variance = chances * (1 - chances) / (1 if weights is None else weights)

    # The error of the curve itself, by the delta method, from the errors of a and b.
    sigmoid = expit(a * (theta - b))
    steepness = np.where(answered, (1 - c) * sigmoid * (1 - sigmoid), 0)
    se_a, se_b = bank.items.reindex(columns=["se_a", "se_b"]).fillna(0).clip(upper=10).to_numpy(dtype=float).T
    from_difficulty = a * steepness.sum(axis=0) * se_b
    from_slope = np.nansum(steepness * (theta - b), axis=0) * se_a

    excess = np.nansum(responses.values - chances, axis=0)
    variance = cell_variance.sum(axis=0, where=answered) + from_difficulty**2 + from_slope**2 + 1
    columns = {"drift": excess / np.maximum(answered.sum(axis=0), 1), "z": excess / np.sqrt(variance)}
    return pd.DataFrame(columns, index=responses.items)


def _fit(responses: Responses, anchor: Bank, free: pd.Index, settings: em.Settings) -> Bank:
    """The curves of the items answered, of which all but the `free` ones are the anchor's."""
    theta = estimate_abilities(responses, anchor, method="eap")["theta"].dropna()
    data = weighted_answers(responses, settings)
    items = first_guess(data, anchor.model)
    items[:, 0] = anchor.items["a"].median()
    items[:, 1] -= items[:, 0] * theta.mean()
    fixed = ~responses.items.isin(free)
    known = slopes_and_intercepts(anchor.items.loc[responses.items[fixed]])[:, : items.shape[1]]
    items[fixed] = np.nan_to_num(known, nan=-30)
    anchors = em.Anchors(np.flatnonzero(~fixed), _earlier_counts(responses, anchor, free, theta))
    solution, dispersion = solve_and_revise(responses, data, items, settings, anchors, theta.mean())
    bank = as_bank(solution, standard_errors(solution, settings), responses, settings)
    return replace(bank, dispersion=dispersion or anchor.dispersion)


def _priors_like(anchor: Bank, n_models: int) -> Priors:
    """New items' slopes and floors are expected to be like the anchor's. With few models, intercepts too."""
    slopes, intercepts, floors = slopes_and_intercepts(anchor.items).T
    priors = Priors(slope=_moments(slopes))
    if n_models < filters.FEWEST_TO_FILTER:
        priors = replace(priors, intercept=_moments(intercepts))
    return priors if np.isnan(floors).any() else replace(priors, floor_logit=_moments(floors))


def _moments(parameters: np.ndarray) -> tuple[float, float]:
    return float(parameters.mean()), max(float(parameters.std()), _LEAST_PRIOR_SD)


def _earlier_counts(responses: Responses, anchor: Bank, free: pd.Index, new_theta: pd.Series) -> Counts:
    """What the anchor bank predicts of its own models' answers to the free items.

    Without this, a curve that is refitted to a few strong models would be a guess for all the weaker ones,
    and their scores would move. For a released item, it counts only at abilities that no new model has.
    Nothing is known of a new item, or of a changed question.
    """
    changed = changed_questions(responses, anchor)
    knots, sizes = _ability_groups(anchor, new_theta.index)
    chances = _earlier_chances(anchor, knots).drop(changed, errors="ignore").reindex(free)
    among_new = (new_theta.min() <= knots) & (knots <= new_theta.max())
    superseded = free.isin(anchor.items.index)[:, None] & among_new
    attempts = (chances.notna().to_numpy(dtype=bool) & ~superseded) * sizes
    return Counts(attempts * chances.fillna(0).to_numpy(dtype=float), attempts, knots)


def _contradicted_items(anchor: Bank, fitted: Bank, refitted: pd.Index, new_models: pd.Index) -> pd.Index:
    """Those of the `refitted` items whose `fitted` curves would move the earlier models too far.

    New models may solve an item that earlier ones of the same ability failed, or the reverse, and then no
    curve fits both. If earlier models have the chance R where the new curve says P, then scoring them on it
    moves ability by

        sum((R - P) P' / (P Q)) / I,

    with I the information of the renewed bank. The item that adds most to the largest shift is left out,
    until no group of earlier models moves by over half of its standard error.
    """
    knots, _ = _ability_groups(anchor, new_models)
    earlier = _earlier_chances(anchor, knots)
    items = refitted.intersection(earlier.index)
    if items.empty or not len(knots):
        return items[:0]
    curves = fitted.select(items)
    items = curves.items.index
    a, _, c = curves.parameters
    chances = curves.probability(knots).clip(min=1e-12)
    pull = (earlier.loc[items].to_numpy().T - chances) * a * (chances - c) / (chances * (1 - c))
    information = curves.information(knots)
    earlier_information = anchor.information(knots)
    earlier_error = earlier_information.sum(axis=1) ** -0.5
    unchanged_information = earlier_information @ ~anchor.items.index.isin(items)
    kept = np.ones(len(items), dtype=bool)
    while True:
        shift = pull @ kept / (unchanged_information + information @ kept) / earlier_error
        worst = np.abs(shift).argmax()
        if not abs(shift[worst]) > LARGEST_SHIFT:
            return items[~kept]
        kept[np.where(kept, pull[worst] * shift[worst], -np.inf).argmax()] = False


def _ability_groups(anchor: Bank, new_models: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The mean ability and the size of up to 20 equal groups of the earlier models."""
    ordered = anchor.known("theta").drop(new_models, errors="ignore").sort_values().to_numpy()
    groups = np.array_split(ordered, min(_ABILITY_GROUPS, len(ordered))) if len(ordered) else []
    return np.array([group.mean() for group in groups]), np.array([len(group) for group in groups], float)


def _earlier_chances(anchor: Bank, knots: np.ndarray) -> pd.DataFrame:
    """A row for each item, filtered or not, and a column for each knot."""
    chances = pd.DataFrame(benchmark_chances(anchor, knots).T, anchor.benchmark_items)
    never_answered = anchor.excluded.reindex(columns=["accuracy"])["accuracy"].isna()
    return chances.drop(anchor.excluded.index[never_answered])


# What the renewed bank keeps of the anchor's record.


def exclusion_reasons(reasons: pd.Series, statistics: pd.DataFrame, anchor: Bank) -> pd.Series:
    """No filter removes an item of the anchor's. One that it had filtered returns only if it now passes."""
    answered = statistics.index[statistics["n"] > 0]
    reasons = reasons.drop(anchor.items.index.intersection(answered), errors="ignore")
    uncorrelated = statistics.index[~(statistics["point_biserial"] >= filters.FILTERS["min_point_biserial"])]
    earlier = anchor.excluded["reason"].filter(uncorrelated)
    return reasons.combine_first(earlier[earlier != filters.UNANSWERED]).rename("reason")


def benchmark_weights(responses: Responses, anchor: Bank) -> pd.Series | None:
    """The weights of the new answers, or else the anchor's, whichever cover the items of both."""
    items = anchor.benchmark_items.union(responses.items)
    given = [weights for weights in (responses.weights, anchor.weights) if weights is not None]
    for weights in given:
        if len(weights) == len(items):
            return weights
    if not given or len(anchor.benchmark_items) == len(items):
        return None  # the weights of a part do not make those of the whole unequal
    raise InputError(
        "This benchmark weighs its items unequally, and neither the anchor nor the new answers give every "
        "item a weight. Fit logs of the whole suite, or leave out the items that the anchor lacks."
    )


def with_inheritance(
    bank: Bank, anchor: Bank, responses: Responses, statistics: pd.DataFrame, excluded: pd.Series
) -> Bank:
    """The bank with everything of the anchor's that the new answers do not replace."""
    assert bank.abilities is not None
    abilities = bank.abilities
    statistics = _pooled_statistics(statistics, abilities["theta"], anchor)
    domains = [anchor.items.get("domain"), anchor.excluded.get("domain"), responses.domains]
    if known := [one.dropna() for one in domains if one is not None]:
        statistics = statistics.join(pd.concat(known).groupby(level=0).first())
    earlier_reasons = anchor.excluded["reason"].combine_first(pd.Series(DRIFTED, anchor.items.index))
    still_out = excluded.combine_first(earlier_reasons).drop(bank.items.index, errors="ignore")
    bank = filters.with_statistics(bank, statistics, still_out.rename("reason"), pd.Series(dtype=object))
    if anchor.abilities is not None:
        abilities = pd.concat([abilities, anchor.abilities.drop(abilities.index, errors="ignore")])
    return replace(
        bank,
        items=bank.items.join(anchor.items.filter(["group"])),
        abilities=abilities,
        metric=anchor.metric or bank.metric,
        higher_is_better=anchor.higher_is_better and bank.higher_is_better,  # a table does not say
        shots=bank.shots if anchor.shots is None else anchor.shots,
        harness={**bank.harness, **anchor.harness},
        protocol={**bank.protocol, **anchor.protocol},
        ids_verified=anchor.ids_verified,
        fingerprints={**anchor.fingerprints, **bank.fingerprints},
        population=f"{len(abilities):,} models, {len(responses.models):,} of them new",
        fit={**bank.fit, **{key: value for key, value in anchor.fit.items() if key == "small_sample"}},
    )


def _pooled_statistics(statistics: pd.DataFrame, new_theta: pd.Series, anchor: Bank) -> pd.DataFrame:
    """Item statistics of the earlier and the new models together.

    Beside `n`, `accuracy` and `point_biserial` they have `theta_mean` and `theta_sd`, of the models that
    they rest on, which are no longer 0 and 1. The correlation includes what lies between the two groups.
    """
    new = statistics.assign(theta_mean=new_theta.mean(), theta_sd=new_theta.std(ddof=0))
    earlier = [table.reindex(columns=new.columns).astype(float) for table in (anchor.items, anchor.excluded)]
    both = pd.concat([*earlier, new]).fillna({"n": 0, "theta_mean": 0, "theta_sd": 1})
    weights = both["n"].clip(lower=1) * both["accuracy"].notna()

    def pooled(values: pd.Series) -> pd.Series:
        return (weights * values).groupby(level=0).sum() / weights.groupby(level=0).sum()

    p, mean, sd = both["accuracy"], both["theta_mean"], both["theta_sd"]
    accuracy, theta_mean = pooled(p), pooled(mean)
    theta_sd = np.sqrt((pooled(sd**2 + mean**2) - theta_mean**2).clip(lower=0))
    within = both["point_biserial"].fillna(0) * sd * np.sqrt(p * (1 - p))
    covariance = pooled(within + p * mean) - accuracy * theta_mean
    scale = theta_sd * np.sqrt(accuracy * (1 - accuracy))
    columns = {
        "n": both["n"].groupby(level=0).sum().astype(int),
        "accuracy": accuracy,
        "point_biserial": covariance / scale.where(scale > 1e-6),
        "theta_mean": theta_mean,
        "theta_sd": theta_sd,
    }
    return pd.DataFrame(columns).rename_axis("item")


def cautions(bank: Bank, anchor: Bank, responses: Responses, sample: filters.Sample) -> list[str]:
    """What to know about a bank from `fit_anchored`. The anchor's own warnings still hold."""
    found = [*anchor.warnings]
    anchors = bank.items.index[bank.items["status"] == "anchor"]
    if (n_refitted := len(bank) - len(anchors)) and sample.answers_per_item < filters.FEW_ANSWERS:
        found.append(f"The curves of {counted(n_refitted, 'item')} are rough: they rest on only {sample}.")
    n_released = len(anchor) - len(anchors)
    n_shared = len(anchor.items.index.intersection(responses.items))
    if n_released > _MANY_RELEASED * n_shared:
        found.append(
            f"{n_released:,} of {n_shared:,} anchor items have drifted, so one scale describes the earlier "
            "and the new models only roughly. Compare them by accuracy, or fit a bank without an anchor."
        )
    if len(beyond := bank.known("theta").loc[lambda theta: theta.abs() > LIMIT - 0.5].index):
        found.append(
            f"The scale ends at an ability of {LIMIT:g} either way, and {name_some(beyond)} reach that end. "
            "Fit a bank without an anchor."
        )
    return found
