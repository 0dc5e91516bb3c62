"""A model's accuracy: the run's own score, or a prediction that a random sample of answers corrects.

The prediction may be a bank's curves or a judge's verdicts. It only narrows the interval, which rests on the
sample. Arrays have a row per model and a column per item, with NaN where an item was not answered.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammaln, ndtri, stdtrit

from irtbench.bank.bank import Bank
from irtbench.errors import InputError, name_some
from irtbench.resampling import Z
from irtbench.responses import Responses

OWN = ["accuracy", "accuracy_low", "accuracy_high"]
FULL = ["full_accuracy", "full_accuracy_low", "full_accuracy_high"]
_FEWEST_SAMPLED = 10  # fewer answers say too little of their own error, or of how they were chosen
FEW_GAPS = 0.1  # up to this share of the items, allowing for every gap being wrong or right is still useful
_LEVEL = 0.0005  # of each check that items are a random sample


def benchmark_chances(bank: Bank, theta: np.ndarray) -> np.ndarray:
    """P(right), with shape (len(theta), items) in the order of `bank.benchmark_items`.

    A filtered item has no curve. Its chance is p + z r sqrt(p (1 - p)), the regression on standardised
    ability z that its accuracy p and point-biserial r imply.
    """
    items = bank.benchmark_items
    filtered = bank.excluded.reindex(items, columns=["accuracy", "point_biserial", "theta_mean", "theta_sd"])
    easiness, correlation, mean, sd = filtered.astype(float).fillna({"accuracy": 0.5}).fillna(0).to_numpy().T
    z = (theta[:, None] - mean) / np.where(sd > 0, sd, 1)  # only a renewed bank records a mean and SD
    chances = np.clip(easiness + z * correlation * np.sqrt(easiness * (1 - easiness)), 0, 1)
    chances[:, items.get_indexer(bank.items.index)] = bank.probability(theta)
    return chances


def own_score(responses: Responses) -> pd.DataFrame:
    """Each model's `accuracy` with its 95% interval on items like these, `accuracy_se` and `n_items`.

    With shares v of the score and G clusters (by default, items), the variance is G / (G - 1) times the sum
    of each cluster's squared total of v (y - accuracy). `accuracy_se` is the log's own figure where it gives
    one, and the interval uses the larger of the two. The limits allow for the `n_failed` trials, which have
    no score, being all wrong or all right.
    """
    reported = pd.Series(np.nan, responses.models) if responses.totals is None else responses.totals["stderr"]

    def estimate(run: Responses) -> np.ndarray:
        shares, accuracy = run.cell_weights(), run.accuracy().to_numpy()
        deviations = _cluster_totals(run, shares * np.nan_to_num(run.values - accuracy[:, None]))
        sizes = _cluster_totals(run, shares)
        df = np.count_nonzero(sizes > 0, axis=1) - 1.0
        variance = (deviations**2).sum(axis=1) * (df + 1) / np.where(df > 0, df, np.nan)
        larger = np.fmax(variance, reported.to_numpy(dtype=float) ** 2)
        quantile = Z if run.clusters is None else stdtrit(df, 0.975)
        low, high = wilson_limits(accuracy, larger, (sizes**2).sum(axis=1), quantile)
        return np.array([accuracy, low, high, np.sqrt(variance)])

    columns = _allowing_for_failures(estimate, responses)
    table = pd.DataFrame(columns.T, responses.models, [*OWN, "accuracy_se"])
    table["accuracy_se"] = reported.fillna(table["accuracy_se"])
    table.loc[_from_short_test(responses), ["accuracy_low", "accuracy_high", "accuracy_se"]] = np.nan
    return table.assign(
        n_items=(responses.values >= 0).sum(axis=1),
        n_failed=0 if responses.failed is None else responses.failed.sum(axis=1),
    )


def judged_accuracy(labels: Responses, judge: Responses) -> pd.DataFrame:
    """The accuracy that labelling every item would give, from a judge's full run and some random labels.

    The interval of `full_accuracy` is for these very items. That of `accuracy` is for items like these, as
    in prediction-powered inference (Angelopoulos, Duchi and Zrnic, 2023, "PPI++", arXiv 2311.01453).
    `judge` has a row for each labelled model, or one row for all.
    """
    rows = judge.models.get_indexer(labels.models) if len(judge.models) > 1 else [0] * len(labels.models)
    if len(unjudged := labels.models[np.less(rows, 0)]):
        raise InputError(
            f"The baseline has no run of {name_some(unjudged)}: its models are {name_some(judge.models)}."
        )
    if len(unknown := labels.items.difference(judge.items)):
        raise InputError(
            f"The baseline must be a run of every item, but it lacks {name_some(unknown)}. Its ids are "
            f"{name_some(judge.items, 3)}. DATA holds the labels, and --baseline the judge's run."
        )
    own = judge.accuracy().to_numpy()[rows]
    verdicts = np.where(np.isnan(judge.values[rows]), own[:, None], judge.values[rows])
    labels = on_items(labels, judge.items, judge.weights, judge.domains)
    is_random = could_be_random(labels, [verdicts])
    these = whole_accuracy(labels, verdicts, is_random)

    # On items like these the whole run is itself a sample. The labels show its spread, and the verdicts
    # how much clusters add to it.
    shares = _item_shares(labels)
    spread = np.nansum(labels.cell_weights() * (labels.values - these[0][:, None]) ** 2, axis=1)
    deviations = shares * (verdicts - own[:, None])
    clustered, apart = ((cells**2).sum(axis=1) for cells in (_cluster_totals(judge, deviations), deviations))
    run_variance = spread * (shares @ shares) * (clustered / apart.clip(min=1e-300)).clip(min=1)
    _, low, high = _allowing_for_failures(regression_estimate, labels, verdicts, run_variance)
    alike = these[0], *np.where(is_random, [np.minimum(low, these[1]), np.maximum(high, these[2])], np.nan)
    table = pd.DataFrame(np.transpose([*alike, *these]), labels.models, OWN + FULL)
    return table.assign(baseline_accuracy=own, n_items=(labels.values >= 0).sum(axis=1))


def whole_accuracy(part: Responses, predictions: np.ndarray, is_random: np.ndarray) -> np.ndarray:
    """The accuracy on all the items of `part`, answered or not, and its 95% limits. Shape (3, models).

    Where the answered items are no random sample, nothing says how far the prediction errs on the others.
    The limits are then NaN, or if the gaps are few, those of their being all wrong and all right.
    """
    estimate, low, high = _allowing_for_failures(regression_estimate, part, predictions)
    shares = _item_shares(part)
    wrong, right = with_failures_as(part, 0).values, with_failures_as(part, 1).values
    bounds = np.nan_to_num(wrong, nan=0) @ shares, np.nan_to_num(right, nan=1) @ shares
    few_gaps = np.isnan(wrong) @ shares <= FEW_GAPS
    low, high = np.where(is_random, [low, high], np.where(few_gaps, bounds, np.nan))
    return np.array([estimate, np.minimum(low, estimate), np.maximum(high, estimate)])


def _allowing_for_failures(estimator: Callable[..., np.ndarray], run: Responses, *others: Any) -> np.ndarray:
    """The rows of `estimator`, of which the second and third are limits, widened for the failed trials."""
    rows = estimator(run, *others)
    if run.failed is not None:
        rows[1] = np.minimum(rows[1], estimator(with_failures_as(run, 0), *others)[1])
        rows[2] = np.maximum(rows[2], estimator(with_failures_as(run, 1), *others)[2])
    return rows


def regression_estimate(
    part: Responses, predictions: np.ndarray, run_variance: np.ndarray | None = None
) -> np.ndarray:
    """The regression estimator of survey sampling and its 95% limits, with shape (3, models).

    Each model's answers y are regressed on the predictions, which gives a fitted value f for every item.
    With w an item's share of the benchmark and v its share of the sample, the estimate is

        sum(w f) + sum(v (y - f)),   with variance   sum(v (v - w) e^2),

    where e is the residual from a fit without that item. The slope is shrunk towards 1 by one item's worth.
    Sarndal, Swensson and Wretman (1992), "Model Assisted Survey Sampling", chapter 6.

    The limits are for these very items, or with the whole run's own `run_variance`, for items like them.
    """
    scores, w, v = np.nan_to_num(part.values.astype(float)), _item_shares(part), part.cell_weights()
    answered = part.values >= 0
    n_answered = answered.sum(axis=1, keepdims=True)

    def mean(cells: np.ndarray) -> np.ndarray:
        return (v * cells).sum(axis=1, keepdims=True)

    centred = predictions - mean(predictions)
    spread = mean(centred**2) + 1 / n_answered.clip(min=1)
    slope = 1 + mean(centred * (scores - predictions)) / spread
    fitted = mean(scores) + slope * centred  # the sample's residuals sum to 0 around this line
    leverage = v * (1 + centred**2 / spread)
    residuals = (scores - fitted) / (1 - leverage).clip(min=0.1)
    unsampled = v * (v - w).clip(min=0)

    least = scores @ w
    most = least + ~answered @ w
    estimate = np.clip(fitted @ w, least, most)
    variance, one_miss = (unsampled * residuals**2).sum(axis=1), unsampled.sum(axis=1)
    if run_variance is not None:
        variance, one_miss = variance + run_variance, one_miss.clip(min=w @ w)
        least, most = np.zeros_like(least), np.ones_like(most)
    quantile = stdtrit((n_answered[:, 0] - 2).clip(min=1), 0.975)
    low, high = wilson_limits(estimate, variance, one_miss, quantile)
    # The predictions expect luck of everyone, but a model with none right so far may never be right.
    low[~(part.values > 0).any(axis=1)] = 0
    high[~(part.values < 1).any(axis=1)] = 1
    return np.clip([estimate, low, high], least, most)


def wilson_limits(
    estimate: np.ndarray, variance: np.ndarray, one_miss: np.ndarray, z: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's (1927) interval, with any `variance` in the place of p (1 - p) / n, and `one_miss` for 1 / n.

    Unlike Wald's, it has width when every answer so far was as expected.
    """
    centre = estimate + z**2 * one_miss / 2
    margin = z * np.sqrt(variance + (z * one_miss / 2) ** 2)
    low, high = np.array([centre - margin, centre + margin]) / (1 + z**2 * one_miss)
    # At 0 and 1 the formula misses the estimate by a rounding error.
    return np.clip(low.round(12), 0, estimate), np.clip(high.round(12), estimate, 1)


def _from_short_test(responses: Responses) -> np.ndarray:
    """Which models' items a sampled test drew. Their chances were unequal, and only that test knows them."""
    return responses.models.isin(responses.protocol.get("sampled", []))


def could_be_random(part: Responses, traits: Iterable[np.ndarray]) -> np.ndarray:
    """Whether the items put to each model pass as a random sample of all the items of `part`.

    They must not lie side by side in the order of ids (Wald and Wolfowitz's runs test). Their mean rank must
    be near the benchmark's in position, in the size of their domain, and in each of `traits`. Under weights,
    each domain may have been sampled at a rate of its own.
    """
    asked = with_failures_as(part, 0)
    chosen = asked.values >= 0
    if chosen.all():
        return np.ones(len(chosen), dtype=bool)
    size = len(part.items)
    domains = pd.Series(0, part.items) if part.domains is None else part.domains.fillna("")
    strata = np.zeros(size) if part.weights is None else domains.to_numpy()
    passes = (chosen.sum(axis=1) >= _FEWEST_SAMPLED) & (_runs_p(chosen, strata) > _LEVEL)

    w, v = _item_shares(part), asked.cell_weights()
    error = np.sqrt((v * (v - w).clip(min=0)).sum(axis=1))
    for trait in (np.arange(size), domains.map(domains.value_counts()).to_numpy(), *traits):
        ranks = pd.DataFrame(np.atleast_2d(trait).round(9)).rank(axis=1).to_numpy() / size
        gap = np.abs(((v - w) * ranks).sum(axis=1))
        passes &= gap <= ndtri(1 - _LEVEL / 2) * error * ranks.std(axis=1) + 1e-9
    return (passes & ~_from_short_test(part)) | chosen.all(axis=1)


def _runs_p(chosen: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The chance of so few runs of chosen items, or of none, in each stratum, combined by Fisher's method.

    Of the C(size, n) ways to choose n items, C(size - n + 1, k) C(n - 1, k - 1) make k runs.
    """

    def log_choose(n: Any, k: Any) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    log_p = []
    for name in pd.unique(strata):
        marks = chosen[:, strata == name]
        n, size = marks.sum(axis=1).clip(min=1)[:, None], marks.shape[1]
        n_runs = marks[:, 0] + (marks[:, 1:] & ~marks[:, :-1]).sum(axis=1)
        k = np.arange(1, n_runs.max() + 1)
        chances = np.exp(log_choose(size - n + 1, k) + log_choose(n - 1, k - 1) - log_choose(size, n))
        so_few = chances.sum(axis=1, where=k <= n_runs[:, None])
        p = np.where(n_runs > 0, so_few, (1 - chosen.mean(axis=1)) ** size)
        log_p.append(np.log(p.clip(1e-300, 1)))
    return chdtrc(2 * len(log_p), -2 * np.sum(log_p, axis=0))


def on_items(
    responses: Responses, items: pd.Index, weights: pd.Series | None, domains: pd.Series | None
) -> Responses:
    """The scores, trials and failures on exactly these items, with these `weights` and `domains`."""

    def spread(cells: np.ndarray, absent: float) -> np.ndarray:
        return pd.DataFrame(cells, columns=responses.items).reindex(columns=items, fill_value=absent).values

    return Responses(
        spread(responses.values, np.nan),
        responses.models,
        items,
        trials=1 if responses.trials is None else spread(responses.trials, 0),
        failed=None if responses.failed is None else spread(responses.failed, 0),
        weights=weights,
        domains=domains,
        protocol=responses.protocol,
    )


def with_failures_as(responses: Responses, score: int, gaps: np.ndarray | None = None) -> Responses:
    """The responses, had every failed trial got this score. So does each unanswered cell among `gaps`."""
    if responses.failed is None and gaps is None:
        return responses
    answered = responses.values >= 0
    scored = answered * (1 if responses.trials is None else responses.trials)
    failed = np.zeros_like(scored) if responses.failed is None else responses.failed
    if gaps is not None:
        failed = np.maximum(failed, gaps & ~answered)
    with np.errstate(invalid="ignore"):
        values = (np.nan_to_num(responses.values) * scored + score * failed) / (scored + failed)
    return responses.replace(values=values, trials=scored + failed, failed=None)


def _item_shares(responses: Responses) -> np.ndarray:
    """Each item's share of the benchmark's score."""
    size = len(responses.items)
    return np.full(size, 1 / size) if responses.weights is None else responses.weights.to_numpy()


def _cluster_totals(responses: Responses, cells: np.ndarray) -> np.ndarray:
    """Each row's sum within each cluster of items. An item in no cluster is one of its own."""
    if responses.clusters is None:
        return cells
    numbers = pd.factorize(responses.clusters)[0]
    numbers = np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers)
    return pd.DataFrame(cells.T).groupby(numbers).sum().to_numpy().T
