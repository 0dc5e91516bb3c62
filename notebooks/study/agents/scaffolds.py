"""An agent's score split between its LLM and its scaffold, how well that predicts, and scaffolds' swings."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import softmax

from irtbench import Responses, compare
from irtbench.comparison.intervals import holm
from irtbench.errors import InputError
from irtbench.resampling import percentile_interval
from study.intervals import bootstrap_statistics

FACTORS = ["llm", "scaffold"]
SCALES = ["ability", "accuracy"]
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


def swings_by_llm(responses: Responses, agents: pd.DataFrame) -> pd.DataFrame:
    """For each LLM with several scaffolds: its best less its worst, and how many of its pairs differ.

    The two were picked for being extreme, so the interval holds for all pairs of all LLMs at once.
    """
    groups = _shared_llms(agents)
    n_pairs = sum(len(group) * (len(group) - 1) // 2 for group in groups.values())
    tables = {
        llm: compare(responses.select(models=group.index), level=1 - 0.05 / n_pairs)
        for llm, group in groups.items()
    }
    pairs = pd.concat(tables, names=["llm", None])
    pairs["differs"] = holm(pairs["p"].to_numpy()) <= 0.05
    rows = {}
    for llm, group in groups.items():
        own = pairs.loc[llm]
        widest = own.loc[own["difference"].abs().idxmax()]
        sign = np.copysign(1, widest["difference"])
        low, high = sorted([sign * widest["low"], sign * widest["high"]])
        rows[llm] = {
            "best": group.loc[group["accuracy"].idxmax(), "scaffold"],
            "worst": group.loc[group["accuracy"].idxmin(), "scaffold"],
            "estimate": abs(widest["difference"]),
            "low": low,
            "high": high,
            "pairs": len(own),
            "pairs_differing": own["differs"].sum(),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("llm")
    return table.sort_values("estimate", ascending=False, kind="stable")


def swing_summary(swings: pd.DataFrame, agents: pd.DataFrame, *, n_draws: int, seed: int = 0) -> pd.DataFrame:
    """The median and largest swing; and the same, with their 95% ranges, if scaffolds did nothing."""
    rng = np.random.default_rng(seed)
    by_chance = np.column_stack(
        [
            np.ptp(rng.normal(0, group["se_reruns"], (n_draws, len(group))), axis=1)
            for group in _shared_llms(agents).values()
        ]
    )
    llms = swings.index.to_series()
    median = bootstrap_statistics(pd.DataFrame.median, swings[["estimate"]], llms, n_draws=n_draws)
    rows = {
        ("observed", "median"): median.iloc[0].tolist(),
        ("observed", "largest"): swings.iloc[0][["estimate", "low", "high"]].tolist(),
    }
    for name, draws in (("median", np.median(by_chance, axis=1)), ("largest", by_chance.max(axis=1))):
        rows["reruns", name] = [draws.mean(), *percentile_interval(draws)]
    return pd.DataFrame(rows, ["estimate", "low", "high"]).T.rename_axis(["source", "statistic"])


def _shared_llms(agents: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {llm: group for llm, group in agents.groupby("llm") if group["scaffold"].nunique() > 1}


def split_table(splits: dict[str, Split]) -> pd.DataFrame:
    """Each factor's standard deviation and share of the variance, on each scale."""
    parts = {scale: pd.concat({"sd": split.sd, "share": split.share}) for scale, split in splits.items()}
    return pd.concat(parts, names=["scale", "statistic", "factor"])


def held_out_predictions(agents: pd.DataFrame, scale: str, split: Split) -> pd.DataFrame:
    """Each agent's score, and four predictions of it from the other agents.

    An agent is tested if its LLM appears in another pairing. Its scaffold need not.
    """
    scores = agents[scale]
    by_llm = scores.groupby(agents["llm"])
    n_others = by_llm.transform("size") - 1
    table = pd.DataFrame(
        {
            "observed": scores,
            "both": split.held_out,
            "llm": split_scores(scores, agents[["llm"]]).held_out,
            "llm_mean": (by_llm.transform("sum") - scores) / n_others,
            "scaffold": split_scores(scores, agents[["scaffold"]]).held_out,
        }
    )
    return table.loc[n_others > 0].rename_axis("model")


def held_out_errors(predictions: pd.DataFrame, agents: pd.DataFrame, *, n_draws: int) -> pd.DataFrame:
    """Mean absolute errors. Agents share both LLMs and scaffolds, so each is resampled in turn."""
    errors = predictions.drop(columns="observed").sub(predictions["observed"], axis=0).abs()
    parts = {
        factor: bootstrap_statistics(_mean_errors, errors, agents[factor], n_draws=n_draws)
        for factor in FACTORS
    }
    return pd.concat(parts, names=["resampled", "statistic"])


def _mean_errors(errors: pd.DataFrame) -> dict[str, float]:
    means = dict(zip(errors.columns, errors.to_numpy().mean(axis=0), strict=True))
    return means | {"ratio": means["both"] / min(means["llm"], means["llm_mean"])}
