"""Around the EM: its starting values, its reruns for mean scores and for forms, and its result as a bank."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from irtbench.answers import Answers
from irtbench.bank.bank import Bank
from irtbench.bank.dispersion import cell_weights, estimate_dispersion, has_mean_scores
from irtbench.calibration import em
from irtbench.calibration.em import NO_PRIORS, Priors, Settings, derivatives, odds_and_floor
from irtbench.calibration.population import Population, find_forms, means_differ
from irtbench.calibration.standard_errors import full_standard_errors, standard_errors
from irtbench.responses import Responses, row_patterns

_SINGLE_PRECISION_TOLERANCE = 1e-3
_POOLING_ROUNDS = 4
_PRIOR_MODELS = 4.0
_POOLING_TOLERANCE = 0.02
_INTERCEPT_SD_LIMITS = (0.3, 7.0)


def fit_items(responses: Responses, settings: Settings, *, start: Bank | None, pooled: bool) -> Bank:
    """A bank of all these items, on the scale where these models have mean 0 and SD 1.

    Args:
        pooled: for a 1PL with few answers to each item: learn the intercepts' prior from the items.
    """
    data = weighted_answers(responses, settings)
    items = first_guess(data, settings.model)
    if start is not None:
        items = _warm_start(items, start.items.reindex(responses.items), shared_slope=settings.shared_slope)
    if pooled:
        items, settings = _learn_intercept_prior(data, items, replace(settings, prior_models=_PRIOR_MODELS))
    solution, dispersion = solve_and_revise(responses, data, items, settings)
    if settings.shared_slope and dispersion is None:
        solution = replace(solution, items=_with_exact_ties(solution.items, responses))
    errors = full_standard_errors(data, solution, settings) or standard_errors(solution, settings)
    return replace(as_bank(solution, errors, responses, settings), dispersion=dispersion)


def first_guess(data: Answers, model: str) -> np.ndarray:
    """Rows (a, d), or (a, d, g) for the 3PL: slope 1, and the others from each item's share right."""
    floor = np.minimum(0.1, data.easiness / 3) * (model == "3pl")
    intercept = 1.2 * logit((data.easiness - floor) / (1 - floor))
    return np.column_stack([np.ones_like(intercept), intercept, logit(floor)][: 3 if model == "3pl" else 2])


def solve_and_revise(
    responses: Responses,
    data: Answers,
    items: np.ndarray,
    settings: Settings,
    anchors: em.Anchors | None = None,
    mean_ability: float = 0.0,
) -> tuple[em.Solution, dict[str, float] | None]:
    """EM; again with mean scores weighted by their dispersion; and again if forms differ in mean ability.

    With `anchors`, the models' mean and SD are always estimated.
    """

    def solve(start: np.ndarray, groups: np.ndarray | None) -> em.Solution:
        population = None if groups is None else Population(groups, np.full(len(groups), mean_ability), 1.0)
        return em.solve(data, start, settings, population, anchors)

    one_group = None if anchors is None else np.zeros(len(responses.models), dtype=int)
    solution = solve(items, one_group)
    dispersion = None
    if has_mean_scores(responses):
        odds, floor = odds_and_floor(solution.items, solution.expectation.theta)
        chances = ((odds + floor) / (odds + 1)).T
        estimated = items[:, settings.shared_slope :] if anchors is None else items[anchors.free]
        dispersion = estimate_dispersion(responses, chances, estimated.size + len(responses.models))
        data = weighted_answers(responses, settings, dispersion)
        solution = solve(solution.items, one_group)
    if np.isnan(responses.values).any():
        forms = find_forms(responses.values >= 0)
        if means_differ(solution.expectation.theta, forms):
            solution = solve(solution.items, forms)
    return solution, dispersion


def weighted_answers(
    responses: Responses, settings: Settings, dispersion: dict[str, float] | None = None
) -> Answers:
    """In single precision, which is twice as fast, unless the tolerance asks for more."""
    dtype = np.float64 if settings.tolerance < _SINGLE_PRECISION_TOLERANCE else np.float32
    return Answers.of(responses.values, dtype, cell_weights(responses, dispersion))


def as_bank(
    solution: em.Solution, errors: dict[str, np.ndarray], responses: Responses, settings: Settings
) -> Bank:
    """The solution's curves as a, b and c, with each model's posterior mean and SD."""
    fitted, expectation = solution.items, solution.expectation
    columns = {
        "a": fitted[:, 0],
        "b": -fitted[:, 1] / fitted[:, 0],
        "c": expit(np.clip(fitted[:, 2], -30, 12)) if settings.model == "3pl" else 0.0,
        **errors,
    }
    abilities = {"theta": expectation.theta, "se": np.sqrt(expectation.variance)}
    report: dict[str, object] = {
        "converged": solution.change < settings.tolerance,
        "iterations": solution.iterations,
        "change": solution.change,
        "log_likelihood": expectation.log_likelihood,
        "nodes": len(solution.grid.nodes),
    }
    if (population := solution.population) is not None:
        first_of_each = np.unique(population.groups, return_index=True)[1]
        report["population"] = {
            "models": np.bincount(population.groups).tolist(),
            "means": population.means[first_of_each].tolist(),
            "sd": population.sd,
        }
    priors = {name: list(prior) for name, prior in vars(settings.priors).items()}
    return Bank(
        items=pd.DataFrame(columns, index=responses.items),
        model=settings.model,
        abilities=pd.DataFrame(abilities, index=responses.models),
        fit=report | {"priors": None if settings.priors == NO_PRIORS else priors},
    )


def slopes_and_intercepts(items: pd.DataFrame) -> np.ndarray:
    """Columns a, b and c as the rows (a, d, g) that EM works on. g is NaN where c is 0."""
    return np.column_stack([items["a"], -items["a"] * items["b"], logit(items["c"].where(items["c"] > 0))])


def _warm_start(guess: np.ndarray, known: pd.DataFrame, *, shared_slope: bool) -> np.ndarray:
    """The guess, with the parameters of known items in its place, kept within a range that EM can leave."""
    given = slopes_and_intercepts(known.assign(a=known["a"].clip(-10, 10)))[:, : guess.shape[1]]
    given[:, 1] = given[:, 1].clip(-20, 20)
    warm = np.where(np.isnan(given), guess, given)
    if shared_slope:
        warm[:, 0] = np.median(np.abs(warm[:, 0]))
    return warm


def _with_exact_ties(items: np.ndarray, responses: Responses) -> np.ndarray:
    """1PL items share an intercept where the same models gave them the same total.

    Otherwise rounding, which depends on the processor, would decide which of them a test asks first.
    """
    answered = responses.values >= 0
    totals = responses.values.sum(axis=0, where=answered, dtype=float)
    intercepts = pd.Series(items[:, 1]).groupby([row_patterns(answered.T), totals]).transform("mean")
    return np.column_stack([items[:, 0], intercepts])


def _learn_intercept_prior(
    data: Answers, items: np.ndarray, settings: Settings
) -> tuple[np.ndarray, Settings]:
    """Empirical Bayes by MacKay's (1992) update: SD^2 = sum((d - mean)^2) / sum(1 - var(d) / SD^2).

    With a few answers an item, free intercepts absorb noise, and the slopes come out far too steep.
    """
    rough = replace(settings, tolerance=max(settings.tolerance, _POOLING_TOLERANCE), max_iterations=100)
    mean, sd = float(items[:, 1].mean()), 1.5
    for _ in range(_POOLING_ROUNDS):
        solution = em.solve(data, items, replace(rough, priors=Priors(intercept=(mean, sd))))
        items = solution.items
        information = np.abs(derivatives(items, solution.expectation.counts, NO_PRIORS)[1][:, 1, 1])
        from_data = information / (information + sd**-2)
        mean = float(items[:, 1].mean())
        sd = float(np.sqrt(np.sum((items[:, 1] - mean) ** 2) / from_data.sum()).clip(*_INTERCEPT_SD_LIMITS))
    # At its posterior mode an intercept is shrunk, which flattens the slopes by a tenth in simulation.
    widened = min(2 * sd, _INTERCEPT_SD_LIMITS[1])
    return items, replace(settings, priors=Priors(intercept=(mean, widened)))
