"""How a ranking by ability differs from a ranking by accuracy, and how much of that is error.

A `scores` table is indexed by model, with `theta`, `se` and `accuracy` over the same items.
Every result has the columns `estimate`, `low` and `high`, from resampling lineages.
"""

import numpy as np
import pandas as pd
from scipy.stats import kendalltau, rankdata

from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.calibration.calibrate import calibrate
from irtbench.irt.simulate import simulate_responses
from irtbench.resampling import Z, bootstrap_weights
from irtbench.responses import Responses
from study.datasets import DATASETS, V1, for_each
from study.intervals import bootstrap_statistics, group_folds, percentile_table
from study.workspace import CleanData

RANKS_MOVED = 10
N_LEADERS = 100


def published_rankings(clean: CleanData, *, n_draws: int) -> pd.DataFrame:
    """The same rank statistics from ATLAS's own abilities and accuracies of its test models."""
    lineages = clean.models()["lineage"]
    scores = {name: clean.published(f"atlas_scores_{name}").dropna() for name in V1}
    return for_each("bank", rank_agreement, scores, lineages=lineages, n_draws=n_draws)


def ability_against_accuracy(bank: Bank, *, clean: CleanData, n_draws: int) -> pd.DataFrame:
    """Every statistic below. Those named `simulated_*` come from responses drawn from the bank."""
    name = str(bank.name)
    responses, lineages = clean.responses(name), clean.models()["lineage"]
    scores = bank_scores(responses, bank)
    simulated = bank_scores(simulate_responses(bank, scores["theta"], seed=0), bank)
    tables = [split_half(responses, lineages, n_draws=n_draws)]
    for prefix, table in (("", scores), ("simulated_", simulated)):
        found = [
            rank_agreement(table, lineages, n_draws=n_draws),
            equal_accuracy_pairs(table, lineages, n_draws=n_draws),
        ]
        tables.append(pd.concat(found).add_prefix(prefix, axis=0))
    tables.append(leaders(scores, lineages, len(bank), n_draws=n_draws))
    if DATASETS[name].leaderboard == "v1":
        mmlu = clean.table("scores_v1")["mmlu"]
        tables.append(leaders_outside(scores, mmlu, lineages, n_draws=n_draws))
    return pd.concat(tables).rename_axis("statistic")


def bank_scores(responses: Responses, bank: Bank) -> pd.DataFrame:
    """WLE ability and accuracy on the bank's items. Rounding makes identical rows tie."""
    answers = responses.select(items=bank.items.index)
    return estimate_abilities(answers, bank).round(8).assign(accuracy=answers.accuracy())


def rank_agreement(scores: pd.DataFrame, lineages: pd.Series, *, n_draws: int) -> pd.DataFrame:
    """Rank correlations, the share of models that move, and the share of those moves that exceed error.

    A move exceeds its error when the ability that belongs to the model's accuracy rank lies outside the
    95% interval of its own ability.
    """

    def statistics(table: pd.DataFrame) -> dict[str, float]:
        theta, se, accuracy = table[["theta", "se", "accuracy"]].to_numpy().T
        by_ability, by_accuracy = rankdata(theta), rankdata(accuracy)
        moved = np.abs(by_ability - by_accuracy) > RANKS_MOVED
        implied = np.interp(by_accuracy, np.arange(1, len(theta) + 1), np.sort(theta))
        return {
            "spearman": np.corrcoef(by_ability, by_accuracy)[0, 1],
            "kendall": kendalltau(theta, accuracy).statistic,
            "moved": moved.mean(),
            "moved_beyond_error": (np.abs(theta - implied) > Z * se)[moved].mean() if moved.any() else np.nan,
        }

    return bootstrap_statistics(statistics, scores, lineages, n_draws=n_draws).rename_axis("statistic")


def leaders(scores: pd.DataFrame, lineages: pd.Series, n_items: int, *, n_draws: int) -> pd.DataFrame:
    """The Spearman correlation of ability with accuracy among the most accurate 100 and 200 models.

    `top100_spread` is the range of the middle half of the 100, in items right.
    """

    def statistics(table: pd.DataFrame) -> dict[str, float]:
        wider = table.nlargest(2 * N_LEADERS, "accuracy")
        top = wider.iloc[:N_LEADERS]
        return {
            "top100_spearman": _spearman(top["theta"], top["accuracy"]),
            "top200_spearman": _spearman(wider["theta"], wider["accuracy"]),
            "top100_spread": n_items * _spread(top["accuracy"]),
        }

    return bootstrap_statistics(statistics, scores[["theta", "accuracy"]], lineages, n_draws=n_draws)


def leaders_outside(
    scores: pd.DataFrame, outside: pd.Series, lineages: pd.Series, *, n_draws: int
) -> pd.DataFrame:
    """How each measure orders the top 100, by its Spearman correlation with a score on another benchmark.

    Choosing the 100 by one measure narrows its range, so `ablest_*` repeats it for the top 100 by ability.
    """

    def statistics(table: pd.DataFrame) -> dict[str, float]:
        found = {}
        for name, key in (("top100", "accuracy"), ("ablest", "theta")):
            top = table.nlargest(N_LEADERS, key)
            ability = _spearman(top["theta"], top["outside"])
            accuracy = _spearman(top["accuracy"], top["outside"])
            found[f"{name}_outside_ability"] = ability
            found[f"{name}_outside_accuracy"] = accuracy
            found[f"{name}_outside_gain"] = ability - accuracy
            found[f"{name}_outside_spread"] = _spread(top["outside"])
        return found

    known = scores[["theta", "accuracy"]].assign(outside=outside).dropna()
    return bootstrap_statistics(statistics, known, lineages, n_draws=n_draws)


def widest_tie(scores: pd.DataFrame) -> pd.DataFrame:
    """Of the 100 most accurate models, the two with equal accuracy whose abilities lie furthest apart."""
    top = scores.nlargest(N_LEADERS, "accuracy")
    gaps = top.groupby("accuracy")["theta"].agg(np.ptp)
    tied = top[top["accuracy"] == gaps.idxmax()]
    return tied.loc[[tied["theta"].idxmax(), tied["theta"].idxmin()]]


def tied_pair(scores: pd.DataFrame, responses: Responses, bank: Bank) -> pd.DataFrame:
    """The `widest_tie`, with the number and the median slope of the items that only one of the two solves."""
    pair = widest_tie(scores)
    right = responses.to_frame().loc[pair.index, bank.items.index] == 1
    own = right & (right.sum() == 1)
    slopes = own.mul(bank.items["a"]).where(own).median(axis=1)
    return pair.assign(right=right.sum(axis=1), own_items=own.sum(axis=1), own_slope=slopes).rename_axis(
        "model"
    )


def equal_accuracy_pairs(scores: pd.DataFrame, lineages: pd.Series, *, n_draws: int) -> pd.DataFrame:
    """Of the pairs tied on an accuracy above zero, the share whose abilities differ by more than error."""
    theta, se, accuracy = scores[["theta", "se", "accuracy"]].to_numpy().T
    first, second = np.nonzero(np.triu((accuracy[:, None] == accuracy) & (accuracy > 0), k=1))
    differ = np.abs(theta[first] - theta[second]) > Z * np.hypot(se[first], se[second])
    weights = bootstrap_weights(lineages.loc[scores.index], n_draws, seed=0)
    draws = [
        {"tied_pairs_differ": np.average(differ, weights=drawn[first] * drawn[second])} for drawn in weights
    ]
    return percentile_table({"tied_pairs_differ": differ.mean()}, draws)


def split_half(
    responses: Responses, lineages: pd.Series, *, n_draws: int, n_splits: int = 10, seed: int = 0
) -> pd.DataFrame:
    """The Spearman correlation between random half-banks, by accuracy and by ability.

    Each half of the lineages is scored with a bank from the other half, and ranked within itself.
    """
    rng = np.random.default_rng(seed)
    folds = group_folds(lineages.loc[responses.models], 2, seed=seed)
    parts = []
    for fold in (0, 1):
        bank = calibrate(responses.select(models=folds.index[folds != fold]), "3pl")
        held_out = responses.select(models=folds.index[folds == fold])
        halves = [
            half for _ in range(n_splits) for half in np.array_split(rng.permutation(bank.items.index), 2)
        ]
        scores = [bank_scores(held_out, bank.select(half))[["accuracy", "theta"]] for half in halves]
        parts.append(pd.concat(scores, axis=1, ignore_index=True))

    def statistics(table: pd.DataFrame) -> dict[str, float]:
        correlations = []
        for _, part in table.groupby(folds):
            ranks = rankdata(part.to_numpy(), axis=0).reshape(len(part), n_splits, 2, 2)
            standard = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
            correlations.append((standard[:, :, 0] * standard[:, :, 1]).mean(axis=(0, 1)))
        accuracy, ability = np.mean(correlations, axis=0)
        return {"half_accuracy": accuracy, "half_ability": ability, "half_gain": ability - accuracy}

    return bootstrap_statistics(statistics, pd.concat(parts).sort_index(), lineages, n_draws=n_draws)


def _spread(values: pd.Series) -> float:
    return np.ptp(np.quantile(values.to_numpy(), [0.25, 0.75]))


def _spearman(first: pd.Series, second: pd.Series) -> float:
    """NaN if either is constant, as a resample of one lineage's copies can be."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef(rankdata([first.to_numpy(), second.to_numpy()], axis=1))[0, 1]
