"""How much of an error bar comes from the choice of items, and how much from rerunning them."""

import numpy as np
import pandas as pd

from irtbench.responses import Responses


def noise_split(responses: Responses, *, baseline: str | None = None) -> pd.DataFrame:
    """Split the standard error of each model's accuracy, or of its difference from `baseline`.

    With n items and a mean score x over k trials on each, the whole variance is var(x) / n, and its rerun
    part is mean(x (1 - x) / (k - 1)) / n. With weights, their squares take the place of 1 / n^2. The table
    is indexed by model, and is missing where nothing was repeated.

    - `se`, `se_items`, `se_reruns`: se^2 = se_items^2 + se_reruns^2. No number of trials goes below
      `se_items`. `se_reruns` is the error on these very items.
    - `rerun_share`: the reruns' share of the variance.
    - `trials`: the mean number of trials per item.
    - `upper_bound`: trials were graded, so that x (1 - x) only bounds their variance from above.

    Miller (2024), "Adding error bars to evals", arXiv 2411.00640.
    """
    scores = responses.values.astype(float)
    trials = np.where(np.isnan(scores), np.nan, 1.0 if responses.trials is None else responses.trials)
    reruns = _rerun_variances(scores, trials)
    successes = scores * trials
    graded = (np.abs(successes - successes.round()) > 1e-6 * trials).any(axis=1)
    if baseline is not None:
        row = responses.models.get_loc(baseline)
        scores = scores - scores[row]
        reruns = reruns + reruns[row]
        graded = graded | graded[row]
    used = ~np.isnan(scores)
    n_items = used.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(used, responses.cell_weights(), 0)
        shares /= shares.sum(axis=1, keepdims=True)
        residuals = shares * (scores - np.nansum(shares * scores, axis=1, keepdims=True))
        variance = np.nansum(residuals**2, axis=1) / (1 - (shares**2).sum(axis=1))
        rerun_variance = np.minimum((shares**2 * reruns).sum(axis=1, where=used), variance)
        columns = {
            "se": np.sqrt(variance),
            "se_items": np.sqrt(variance - rerun_variance),
            "se_reruns": np.sqrt(rerun_variance),
            "rerun_share": rerun_variance / variance,
            "trials": trials.sum(axis=1, where=used) / n_items,
            "upper_bound": graded,
        }
    table = pd.DataFrame(columns, index=responses.models)
    return table if baseline is None else table.drop(baseline)


def noise_advice(split: pd.DataFrame) -> str | None:
    """What a table from `noise_split` means for its median row, or None if nothing was repeated."""
    known = split.dropna(subset="rerun_share")
    if known.empty:
        return None
    share = known["rerun_share"].median()
    gain = 1 - np.sqrt(1 - share / 2)
    bound = "at most " if known["upper_bound"].any() else ""
    if share < 0.5:
        advice = "Add items rather than trials."
    else:
        advice = "More trials may help too, if there are no more items."
    return (
        f"Reruns make {bound}{share:.0%} of the variance, and the choice of items the rest. Twice the items "
        f"would cut the error by {1 - 0.5**0.5:.0%}, and twice the trials by {bound}{gain:.0%}. {advice}"
    )


def _rerun_variances(scores: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The variance of each cell's mean. An item tried once takes the model's mean over its repeated ones."""
    repeated = trials > 1
    with np.errstate(divide="ignore", invalid="ignore"):
        per_trial = scores * (1 - scores) * trials / (trials - 1)
        typical = per_trial.sum(axis=1, where=repeated) / repeated.sum(axis=1)
    return np.where(repeated, per_trial, typical[:, None]) / trials
