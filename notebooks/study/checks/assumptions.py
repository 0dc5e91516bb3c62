"""Do the assumptions hold? The curves, unrelated models, each model's person fit, and a single ability.

One ability can fit by RMSEA although a matrix of answers has many components. RMSEA is close to the root mean
square of the correlations between items' residuals, beyond chance. That mean is over all pairs, so it stays
small when many components each join a few items, or all items weakly.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.extmath import randomized_svd

from irtbench.ability.person_fit import person_fit
from irtbench.calibration.linking import partition
from irtbench.irt.dependence import design_effect, local_dependence, residual_eigenvalues
from irtbench.irt.m2 import m2
from irtbench.parallel import task_seeds
from irtbench.responses import Responses
from study.calibration.banks import fit_curves
from study.checks.cases import Case, Fold
from study.checks.prediction import HIDDEN_SHARE, hide_cells, predict
from study.intervals import (
    bootstrap_means,
    bootstrap_statistics,
    jackknife,
    mean_of_replicates,
    one_per_lineage,
    percentile_table,
)

ALARM_RATE = 0.05
MEMORISED = 0.2
COMPONENTS = (1, 2, 4, 8, 16, 32, 64)


# The curves, and dependence among items and among models


def refitted_m2(responses: Responses, curves: str = "3pl") -> pd.Series:
    """M2 of curves that are fitted to these items alone, less any that all models pass or all fail."""
    accuracy = responses.item_accuracy()
    varying = responses.select(items=accuracy.index[accuracy.between(0, 1, inclusive="neither")])
    return m2(varying, fit_curves(varying, curves, filter_items=False))


def block_fit(case: Case) -> pd.DataFrame:
    """The mean RMSEA over blocks, with the interval that their spread gives.

    It is taken for all models, for one per lineage, and for answers simulated from the bank.
    """
    populations = {
        "all": case,
        "one per lineage": case.among(one_per_lineage(case.lineages)),
        "simulated": case.simulated(),
    }
    means = {
        name: mean_of_replicates(refitted_m2(block)[["rmsea"]] for block in partition(population.answers))
        for name, population in populations.items()
    }
    return pd.concat(means, names=["population", "statistic"])


def residual_statistics(case: Case, abilities: pd.DataFrame) -> dict[str, float]:
    """`eigenvalue` is the largest, as a share of the residual variance."""
    data = (case.answers, case.bank, abilities)
    dependence = local_dependence(*data, most_pairs=0)
    return {
        "q3_mean": dependence.mean,
        "q3_share": dependence.share,
        "eigenvalue": residual_eigenvalues(*data, count=1)[0] / len(case.bank),
        "design_effect": design_effect(case.answers, case.bank, case.lineages, abilities),
    }


def residual_structure(case: Case, *, n_groups: int, n_simulations: int) -> pd.DataFrame:
    """The real statistics, and a parametric bootstrap of them under the bank.

    The simulated rows give the median and the central 95% of the draws. Abilities are estimated again in
    each draw. Items are not, which leaves the simulated residuals a little too large.
    """
    simulated = map(case.simulated, task_seeds(0, n_simulations))
    draws = [residual_statistics(draw, draw.abilities) for draw in simulated]
    real = jackknife(
        lambda models: residual_statistics(case.among(models), case.abilities), case.lineages, n_groups
    )
    under_the_bank = percentile_table(pd.DataFrame(draws).median(), draws)
    return pd.concat({"all": real, "simulated": under_the_bank}, names=["population", "statistic"])


# Person fit


def memorise(responses: Responses, share: float, *, seed: int) -> Responses:
    """Each model gets its own random share of the items right, whatever it answered."""
    known = np.random.default_rng(seed).random(responses.shape) < share
    return responses.replace(values=np.where(known, 1, responses.values))


def shuffle_items(responses: Responses, *, seed: int) -> Responses:
    """Each model's answers under the wrong item ids. Its accuracy stays as it was."""
    return responses.replace(values=np.random.default_rng(seed).permuted(responses.values, axis=1))


def planted_faults(folds: list[Fold], *, n_draws: int) -> pd.DataFrame:
    """The share of held-out models whose lz* is under a cutoff, by the fault that was planted.

    Every model is scored with a bank that saw none of its lineage.
    The cutoff is the 5th percentile of the training models (`empirical`) or of N(0, 1) (`textbook`).
    The fault `none` leaves the real answers alone, and `simulated` replaces them with the bank's.
    """
    lineages = pd.concat([fold.test.lineages for fold in folds])
    scores = pd.concat([_tampered_scores(fold) for fold in folds]).sort_index()
    tables = {}
    for fault, lz in scores.drop(columns="cutoff").items():
        below = pd.DataFrame({"empirical": lz < scores["cutoff"], "textbook": lz < ndtri(ALARM_RATE)})
        tables[fault] = bootstrap_means(below, lineages, n_draws=n_draws)
    return pd.concat(tables, names=["fault", "cutoff"])


def _lz(case: Case) -> pd.Series:
    return person_fit(case.answers, case.bank, case.abilities)["lz"].round(8)


def _tampered_scores(fold: Fold) -> pd.DataFrame:
    responses = fold.test.responses
    versions = {
        "none": fold.test,
        "simulated": fold.test.simulated(),
        "memorised": replace(fold.test, responses=memorise(responses, MEMORISED, seed=0)),
        "out of order": replace(fold.test, responses=shuffle_items(responses, seed=0)),
    }
    scores = pd.DataFrame({fault: _lz(case) for fault, case in versions.items()})
    return scores.assign(cutoff=_lz(fold.training).quantile(ALARM_RATE))


# One ability, or many


def residual_matrix(case: Case) -> np.ndarray:
    """Each answer less its chance at the model's ability, centred by item. Shape (models, items)."""
    residuals = case.answers.values - case.bank.probability(case.abilities["theta"])
    return residuals - residuals.mean(axis=0)


def _correlations(residuals: np.ndarray) -> np.ndarray:
    """Between items. Single precision is ample, and twice as fast."""
    standard = (residuals / np.linalg.norm(residuals, axis=0)).astype(np.float32)
    return standard.T @ standard


def implied_rmsea(residuals: np.ndarray) -> float:
    """sqrt(mean r^2 - 1 / n) over pairs of items. With n models, chance alone gives a mean r^2 of 1 / n."""
    n_models, n_items = residuals.shape
    squares = np.square(_correlations(residuals), dtype=float).sum() - n_items
    return np.sqrt(max(squares / (n_items * (n_items - 1)) - 1 / n_models, 0))


def count_components(case: Case, *, n_groups: int) -> pd.DataFrame:
    """For all models and for one per lineage: the `implied_rmsea`, and the number of `components`.

    That is the ability, and each eigenvalue of the residuals' correlations above the largest that answers
    simulated from the bank give. A count grows with the number of models, and has no interval.
    """
    tables = {}
    for name, one in {"all": case, "one per lineage": case.among(one_per_lineage(case.lineages))}.items():
        residuals = pd.DataFrame(residual_matrix(one), one.answers.models)
        real, chance = (np.linalg.eigvalsh(_correlations(residual_matrix(c))) for c in (one, one.simulated()))
        tables[name] = jackknife(partial(_rmsea_among, residuals), one.lineages, n_groups)
        tables[name].loc["components", "estimate"] = 1 + (real > chance.max()).sum()
    return pd.concat(tables, names=["population", "statistic"])


def _rmsea_among(residuals: pd.DataFrame, models: pd.Index) -> dict[str, float]:
    return {"implied_rmsea": implied_rmsea(residuals.loc[models].to_numpy())}


def explained_variance(folds: list[Fold], *, n_draws: int) -> pd.DataFrame:
    """By number of components: the share of the variance of hidden answers of new lineages that is predicted.

    The first is the 3PL's ability, and the rest are principal components of the training models' residuals.
    `gain` is the share less the ability's alone. In `simulated` answers, only the ability is real.
    """
    lineages = pd.concat([fold.test.lineages for fold in folds])
    versions = {
        "all": folds,
        "simulated": [Fold(fold.training.simulated(0), fold.test.simulated(1)) for fold in folds],
    }

    def shares(errors: pd.DataFrame) -> pd.Series:
        explained = 1 - errors.sum()[list(COMPONENTS)] / errors[0].sum()
        return pd.concat({"explained": explained, "gain": explained - explained[1]})

    tables = {
        name: bootstrap_statistics(
            shares, pd.concat(map(_squared_errors, version)), lineages, n_draws=n_draws
        )
        for name, version in versions.items()
    }
    return pd.concat(tables, names=["population", "statistic", "components"])


def _squared_errors(fold: Fold) -> pd.DataFrame:
    """Each test model's sum over its hidden answers, by number of components. With 0, item means predict."""
    training = residual_matrix(fold.training)
    _, singular, axes = randomized_svd(training, max(COMPONENTS) - 1, random_state=0)
    loadings = axes.T * singular / np.sqrt(len(training))

    seen, hidden = hide_cells(fold.test.answers, seed=0)
    chances = predict(seen, fold.test.bank).to_numpy()
    # With hidden cells at 0, a projection falls short by the share that is hidden.
    projections = np.nan_to_num(seen.values - chances) @ loadings / (1 - HIDDEN_SHARE)
    variances = (loadings**2).sum(axis=0)
    scores = projections / (variances + training.var() / (1 - HIDDEN_SHARE))

    predictions = {0: fold.training.answers.values.mean(axis=0)}
    for count in COMPONENTS:
        predictions[count] = (chances + scores[:, : count - 1] @ loadings[:, : count - 1].T).clip(0, 1)
    errors = {count: np.nansum((hidden.values - p) ** 2, axis=1) for count, p in predictions.items()}
    return pd.DataFrame(errors, hidden.models)
