"""Whether a bank's scores can be trusted for the models given: their range, their fit and their gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from irtbench.ability.accuracy import benchmark_chances
from irtbench.ability.person_fit import optimism
from irtbench.bank.bank import Bank
from irtbench.bank.curves import LIMIT
from irtbench.errors import name_some
from irtbench.parallel import row_blocks
from irtbench.responses import Responses

TAIL_PERCENT = 1
ERRATIC_LZ = -3
_FEWEST_TO_JUDGE_FIT = 100
_FEWEST_FOR_A_LIMIT = 5
_FEWEST_FOR_A_SURPLUS = 20
_STALE_SHARE = 0.25
_STALE_LEVEL = 0.05
_LEAST_MISFIT = 0.01  # in accuracy: a smaller gap harms no prediction
_SHARED_MISFIT = 0.1  # the share of a gap's variance that related models may have in common on a sound bank
_LARGEST_Z = 4  # so that one broken run cannot condemn a bank for many
_GAPS_LEVEL = 0.01
_LEAST_ANSWERED = 0.4  # a model that answered less was given a short test, and has no gaps
_FEWEST_NEIGHBOURS = 30


def can_judge_fit(bank: Bank) -> bool:
    """Whether the bank has enough models to have a lowest hundredth, or comes from elsewhere."""
    small = bank.fit.get("small_sample") or {}
    n_models = bank.fit.get("n_models", np.inf) if bank.parent is None else len(bank.known("lz"))
    return min(small.get("answers_per_item", np.inf), n_models) >= _FEWEST_TO_JUDGE_FIT


def has_percentiles(bank: Bank) -> bool:
    return can_judge_fit(bank) and len(bank.known("lz")) >= _FEWEST_TO_JUDGE_FIT


def _erratic_models(responses: Responses, bank: Bank, scores: pd.DataFrame) -> pd.Series:
    """Whether each model's person fit is in the lowest 1% of the bank's models.

    The curves were fitted to the bank's own models, so a new one is first credited with their `optimism`.
    Without enough models for percentiles, lz* must be under -3 and, if the bank is small, also under
    Student's 1% prediction limit from its own models' lz*.
    """
    new = scores.index.difference(bank.known("theta").index)
    credit = optimism(responses.select(models=new), bank, scores)
    fit = scores["lz"] + credit.reindex(scores.index, fill_value=0)
    own = bank.known("lz")
    if has_percentiles(bank):
        return pd.Series(percentiles(fit, own) < TAIL_PERCENT, scores.index)
    if can_judge_fit(bank):
        return fit < ERRATIC_LZ
    if len(own) < _FEWEST_FOR_A_LIMIT:
        return pd.Series(False, scores.index)
    reach = scipy.special.stdtrit(len(own) - 1, TAIL_PERCENT / 100) * np.sqrt(1 + 1 / len(own))
    return fit < min(own.mean() + reach * own.std(), ERRATIC_LZ)


def _accuracy_surplus(responses: Responses, bank: Bank, scores: pd.DataFrame) -> pd.DataFrame:
    """By model: the `surplus` of its accuracy over what the bank predicts at its ability, on the same items.

    Filtered items count too. They have no part in ability or person fit, yet later models often gain most
    there. `misfit` is the usual size of a surplus among the bank's own models, and `luck` the variance
    that is added by answering only some items. A model without an ability has NaN.
    """
    positions = responses.items.get_indexer(bank.benchmark_items)
    theta = scores["theta"].to_numpy()
    sums = np.empty((3, len(theta)))
    for rows in row_blocks(len(theta), len(positions), fewest=256):
        chances = benchmark_chances(bank, theta[rows])
        residuals = np.where(positions >= 0, responses.values[rows][:, positions] - chances, np.nan)
        answered = ~np.isnan(residuals)
        variance = np.sum(chances * (1 - chances), axis=1, where=answered)
        sums[:, rows] = answered.sum(axis=1), np.nansum(residuals, axis=1), variance
    n_answered, total, variance = sums
    n_answered[n_answered == 0] = np.nan
    columns = {
        "surplus": total / n_answered,
        "misfit": np.maximum(_curve_misfit(bank, theta), _LEAST_MISFIT),
        "luck": variance / n_answered**2 * (1 - n_answered / len(positions)),
    }
    return pd.DataFrame(columns, scores.index)


def _curve_misfit(bank: Bank, theta: np.ndarray) -> np.ndarray:
    """The root mean square of actual less predicted accuracy, in the tenth of the population near theta.

    A renewed bank's anchors were fitted to its earlier models, and fit those best. It is meant for models
    like its new ones, so their misfit counts where it is the larger.
    """
    known = pd.DataFrame({name: bank.known(name) for name in ("theta", "accuracy", "new")})
    known = known.dropna(subset=["theta", "accuracy"]).sort_values(["theta", "accuracy"])
    grid = np.linspace(-LIMIT, LIMIT, 241)
    predicted = np.interp(known["theta"], grid, benchmark_chances(bank, grid).mean(axis=1))
    known["square"] = (known["accuracy"] - predicted) ** 2
    square = np.zeros(len(theta))
    for models in filter(len, [known, known[known["new"].eq(True)]]):
        window = max(_FEWEST_NEIGHBOURS, len(models) // 10)
        local = models["square"].rolling(window, center=True, min_periods=1).mean()
        square = np.maximum(square, np.interp(np.nan_to_num(theta), models["theta"], local))
    return np.sqrt(square)


def is_biased(signs: pd.DataFrame) -> bool:
    """Whether the models' `_accuracy_surplus`, pooled, is in either 1% tail of what a sound bank gives.

    With z = surplus / misfit, a share s of whose variance is common to all the models, the weights are
    w = 1 / (1 - s + luck / misfit^2), and the weighted mean of z has the variance s + 1 / sum(w). So one
    model needs a z of 2.3, ten a mean of 1.0, and no number of them less than 0.7.
    """
    surplus, misfit, luck = (signs[name].to_numpy() for name in ("surplus", "misfit", "luck"))
    judged = ~np.isnan(surplus + misfit)
    if not judged.any():
        return False
    variance = (1 + luck / misfit**2)[judged]
    limit = _LARGEST_Z * np.sqrt(variance)
    z = np.clip((surplus / misfit)[judged], -limit, limit)
    weights = 1 / (variance - _SHARED_MISFIT)
    error = np.sqrt(_SHARED_MISFIT + 1 / weights.sum())
    return bool(abs(np.average(z, weights=weights)) > scipy.special.ndtri(1 - TAIL_PERCENT / 100) * error)


@dataclass(frozen=True)
class Staleness:
    """The evidence that a bank no longer suits some models.

    `signs` has a row per model: whether it is `stronger` than 99% of the bank's models or `erratic`, and its
    accuracy `surplus`. The bank is `stale` if too many models are of the first two kinds, or if it is biased.
    """

    signs: pd.DataFrame
    n_bank_models: int

    @property
    def erratic(self) -> pd.Series:
        return self.signs["erratic"]

    @property
    def stale(self) -> bool:
        return self._has_outliers() or is_biased(self.signs)

    @classmethod
    def of(cls, responses: Responses, bank: Bank, scores: pd.DataFrame) -> "Staleness":
        population = bank.known("theta")
        signs = _accuracy_surplus(responses, bank, scores)
        # The curves predict nothing exact at an ability that is only a lower bound or an upper one.
        judged = (scores["range"] == "") & (len(bank.known("accuracy")) >= _FEWEST_FOR_A_SURPLUS)
        signs["misfit"] = signs["misfit"].where(judged)
        # By the lower limit, since a short test spreads abilities more than the bank's own were spread.
        top = population.quantile(1 - TAIL_PERCENT / 100, interpolation="higher")
        signs = signs.assign(stronger=scores["low"] > top, erratic=_erratic_models(responses, bank, scores))
        return cls(signs, len(population))

    def warning(self, bank: Bank) -> str:
        kinds = {
            "stronger than 99% of its models": self.signs["stronger"].sum(),
            "predicted worse than 99% of its models": self.erratic.sum(),
        }
        found = [f"{n:,} of {len(self.signs):,} {kind}" for kind, n in kinds.items() if n]
        if is_biased(self.signs):
            surplus = 100 * self.signs.dropna()["surplus"].mean()
            side = "above" if surplus > 0 else "below"
            found.append(f"accuracy {abs(surplus):.1f} points {side} what it predicts at their ability")
        dated = f", fitted on {bank.date}," if bank.date else ""
        return (
            f"The bank{dated} may no longer suit these models: {', and '.join(found)}. Renew it from full "
            "runs of recent models with `irtbench fit DATA --anchor BANK`."
        )

    def _has_outliers(self) -> bool:
        """Whether a quarter of the models are stronger or erratic, which is also beyond chance at 5%."""
        n_scored = self.signs["surplus"].count()
        n_unsuited = np.count_nonzero(self.signs["stronger"].to_numpy() | self.erratic.to_numpy())
        if not self.n_bank_models or n_unsuited < max(1, _STALE_SHARE * n_scored):
            return False
        usual_share = 2 * TAIL_PERCENT / 100 + 1 / (self.n_bank_models + 1)
        return bool(scipy.special.bdtrc(n_unsuited - 1, n_scored, usual_share) < _STALE_LEVEL)


def suspect_gaps(responses: Responses, bank: Bank, scores: pd.DataFrame) -> pd.Series:
    """For each model whose unanswered items are harder than its answered ones: its accuracy if all are wrong.

    The test is a permutation z on the items' predicted chances, at 1% over all the models. A gap is an item
    that another model answered, or any bank item if the model answered most of the bank.
    """
    items = bank.benchmark_items
    positions = responses.items.get_indexer(items)
    answered = (responses.values >= 0).take(positions, axis=1) & (positions >= 0)
    asked = np.tile(answered.any(axis=0), (len(answered), 1))
    in_bank = items.isin(bank.items.index)
    asked |= (2 * answered[:, in_bank].sum(axis=1, keepdims=True) >= len(bank)) & in_bank
    n_answered, n_asked = answered.sum(axis=1), asked.sum(axis=1)
    tested = np.flatnonzero((n_answered < n_asked) & (n_answered >= _LEAST_ANSWERED * n_asked))
    z = np.zeros(len(answered))
    for rows in np.array_split(tested, len(tested) // 256 + 1):
        chances = benchmark_chances(bank, scores["theta"].to_numpy()[rows])
        z[rows] = _sampling_z(chances, answered[rows], asked[rows])
    suspect = z > scipy.special.ndtri(1 - _GAPS_LEVEL / max(len(tested), 1))
    return (scores["accuracy"] * n_answered / np.maximum(n_asked, 1))[suspect]


def gaps_warning(worst_case: pd.Series, scores: pd.DataFrame) -> str:
    cases = [
        f"{model!r} {scores.loc[model, 'accuracy']:.1%} to {low:.1%}"
        for model, low in worst_case.head(5).items()
    ]
    return (
        f"The unanswered items of {name_some(worst_case.index)} are harder than the answered ones, so these "
        "gaps may be failures, such as time-outs, and the scores too high. If every gap is wrong, accuracy "
        f"falls: {', '.join(cases)}. Record failures as wrong answers."
    )


def _sampling_z(values: np.ndarray, drawn: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each row, the z of the drawn values' sum, if they were a random sample without replacement."""
    n = drawn.sum(axis=1)
    total = among.sum(axis=1)
    centred = (values - np.mean(values, axis=1, where=among, keepdims=True)) * among
    variance = np.vecdot(centred, centred) * n * (total - n) / (total * (total - 1))
    return np.vecdot(centred, drawn) / np.sqrt(np.maximum(variance, 1e-12))


def percentiles(values: pd.Series, population: pd.Series) -> np.ndarray:
    """The percentage of the population below each value, ties counting half."""
    if population.empty:
        return np.full(len(values), np.nan)
    # Rounded so that a calibration model ties with itself, whatever its place in a matrix product.
    ordered = np.sort(population.round(9))
    rounded = values.round(9)
    below = (np.searchsorted(ordered, rounded, "left") + np.searchsorted(ordered, rounded, "right")) / 2
    return np.where(values.isna(), np.nan, 100 * below / len(ordered))
