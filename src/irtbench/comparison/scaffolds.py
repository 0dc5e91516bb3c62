"""Split the scores of agents into a part for each of their components, such as the LLM and the scaffold."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import softmax

from irtbench.errors import InputError
from irtbench.resampling import percentile_interval

# The ratios of a factor's variance to the residual variance over which the posterior is summed.
_RATIOS = np.geomspace(1e-3, 1e3, 31)
RESIDUAL = "residual"
MOST_AGENTS = 250  # each point of the grid holds all pairs of them: 1.5 GB at this number


@dataclass(frozen=True)
class Split:
    """The result of `split_scores`. Tables hold a posterior mean, `estimate`, and 95% `low` and `high`.

    Attributes:
        effects: by `factor` and `level`, such as scaffold and OpenHands, relative to the factor's mean level.
        sd: the standard deviation of each factor's effects, and of the residual. Its estimate is the
            median, since with few levels the posterior has a long tail.
        share: each one's share of the variance.
        held_out: each agent's score as predicted without it, from the other agents alone.
    """

    effects: pd.DataFrame
    sd: pd.DataFrame
    share: pd.DataFrame
    held_out: pd.Series


def split_scores(scores: pd.Series, factors: pd.DataFrame, *, n_draws: int = 4000, seed: int = 0) -> Split:
    """Fit score = mean + one normal effect for each of one or two factors + residual.

    The residual holds both the interaction and the error of measurement. The priors are flat for the mean,
    1 / variance for the total variance, and Dirichlet(1/2) for its shares. Given the shares the posterior
    is known, so a sum over a grid of shares gives independent draws, and exact leave-one-out predictions.
    """
    if len(scores) > MOST_AGENTS:
        raise InputError(f"The split takes at most {MOST_AGENTS} agents, not {len(scores):,}. Select some.")
    scores = scores.sort_index()
    factors = factors.reindex(scores.index)
    if scores.isna().any() or factors.isna().any(axis=None):
        raise InputError("Every agent needs a score and a level of each factor.")
    designs = {name: pd.get_dummies(column, dtype=float) for name, column in factors.items()}
    kernels = np.array([design @ design.T for design in designs.values()])
    y = scores.to_numpy(dtype=float)
    ratios = np.array(list(product(_RATIOS, repeat=len(designs))))

    covariance = np.eye(len(y)) + np.tensordot(ratios, kernels, axes=1)
    projection, log_determinant = _without_mean(covariance)
    weighted = projection @ y
    squares = weighted @ y
    log_base = (np.log(_shares(ratios)).sum(axis=1) - log_determinant) / 2
    posterior = softmax(log_base - (len(y) - 1) / 2 * np.log(squares))

    rng = np.random.default_rng(seed)
    points = rng.choice(len(ratios), n_draws, p=posterior)
    residual_variance = squares[points] / rng.chisquare(len(y) - 1, n_draws)
    # Spread over each grid cell, or the limits of an interval could only be grid points.
    spread = (_RATIOS[1] / _RATIOS[0]) ** rng.uniform(-0.5, 0.5, (n_draws, len(designs)))
    shares = _shares(ratios[points] * spread)
    variances = residual_variance[:, None] * shares / shares[:, -1:]
    names = pd.Index([*designs, RESIDUAL], name="factor")
    return Split(
        effects=_effects(y, designs, ratios[points], residual_variance, projection, points, rng),
        sd=_summary(np.sqrt(variances), names).assign(estimate=np.median(np.sqrt(variances), axis=0)),
        share=_summary(shares, names),
        held_out=pd.Series(y - _held_out_errors(projection, weighted, squares, log_base), scores.index),
    )


def _shares(ratios: np.ndarray) -> np.ndarray:
    """Each factor's share of the variance, and last the residual's."""
    return np.column_stack([ratios, np.ones(len(ratios))]) / (1 + ratios.sum(axis=1, keepdims=True))


def _without_mean(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The precision matrices and log determinants of the restricted likelihood, by grid point."""
    precision = np.linalg.inv(covariance)
    sums = precision.sum(axis=2)
    total = sums.sum(axis=1)
    projection = precision - sums[:, :, None] * sums[:, None, :] / total[:, None, None]
    return projection, np.linalg.slogdet(covariance)[1] + np.log(total)


def _held_out_errors(
    projection: np.ndarray, weighted: np.ndarray, squares: np.ndarray, log_base: np.ndarray
) -> np.ndarray:
    """Each score less its prediction. The grid's weights are also found without that score."""
    diagonal = np.diagonal(projection, axis1=1, axis2=2)
    errors = weighted / diagonal
    squares_without = squares[:, None] - weighted * errors
    n_others = weighted.shape[1] - 1
    log_weights = log_base[:, None] - np.log(diagonal) / 2 - (n_others - 1) / 2 * np.log(squares_without)
    return (softmax(log_weights, axis=0) * errors).sum(axis=0)


def _effects(
    y: np.ndarray,
    designs: dict[str, pd.DataFrame],
    ratios: np.ndarray,
    residual_variance: np.ndarray,
    projection: np.ndarray,
    points: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Posterior draws of the effects: draws from the prior, each corrected by what its own data miss."""
    design = pd.concat(designs, axis=1, names=["factor", "level"])
    sizes = [part.shape[1] for part in designs.values()]
    level_ratios = ratios.repeat(sizes, axis=1)
    residual_sd = np.sqrt(residual_variance)[:, None]
    draws = rng.normal(0, residual_sd * np.sqrt(level_ratios))
    noise = rng.normal(0, residual_sd, (len(points), len(y)))
    misses = y - draws @ design.to_numpy().T - noise
    for point in np.unique(points):
        misses[points == point] = misses[points == point] @ projection[point]
    draws += level_ratios * (misses @ design.to_numpy())
    centring = block_diag(*(np.eye(size) - 1 / size for size in sizes))
    return _summary(draws @ centring, design.columns)


def _summary(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    low, high = percentile_interval(draws)
    return pd.DataFrame({"estimate": draws.mean(axis=0), "low": low, "high": high}, index=index)
