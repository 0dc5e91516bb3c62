"""Judging a bank by what it predicts: hidden answers, other benchmarks, and planted parameters."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import MODELS, Bank
from irtbench.errors import InputError
from irtbench.irt.simulate import random_abilities, simulate_responses
from irtbench.parallel import run_tasks, task_seeds
from irtbench.resampling import sample_and_resamples
from irtbench.responses import Responses
from study.calibration.banks import fit_curves
from study.checks.cases import Case, Fold
from study.datasets import DATASETS
from study.intervals import bootstrap_statistics, from_resamples, mean_of_replicates
from study.workspace import CleanData

HIDDEN_SHARE = 0.2
_SUREST = 1e-6
# A benchmark is no outside outcome for itself, nor for one of its parts.
_OWN_SCORE = {"mmlu_pro_math": "mmlu_pro"}
N_ITEMS = 100
_ORDERS = {"difficulty": "b", "slope": "a"}


def hide_cells(responses: Responses, *, seed: int) -> tuple[Responses, Responses]:
    """The same matrix twice: without a random fifth of its cells, and with those alone."""
    hidden = np.random.default_rng(seed).random(responses.shape) < HIDDEN_SHARE
    seen = responses.replace(values=np.where(hidden, np.float32("nan"), responses.values))
    unseen = responses.replace(values=np.where(hidden, responses.values, np.float32("nan")))
    return seen, unseen


def predict(seen: Responses, bank: Bank) -> pd.DataFrame:
    """Each model's chance on every bank item, at its EAP ability."""
    theta = estimate_abilities(seen, bank, method="eap")["theta"]
    return pd.DataFrame(bank.probability(theta), index=seen.models, columns=bank.items.index)


def log_loss(hidden: Responses, chances: pd.DataFrame) -> pd.Series:
    """Each model's mean of -log P(its answer), in nats. `chances` is models by items."""
    right = chances.loc[hidden.models, hidden.items].to_numpy().clip(_SUREST, 1 - _SUREST)
    losses = -hidden.values * np.log(right) - (1 - hidden.values) * np.log(1 - right)
    return pd.DataFrame(losses, index=hidden.models).mean(axis=1)


def weighted_auc(scores: np.ndarray, positive: np.ndarray) -> Callable[[np.ndarray], float]:
    """The area under the ROC curve, as a function of the cases' weights. Ties count half.

    It sorts once, where scikit-learn's would sort again for every bootstrap draw.
    """
    levels = np.unique(scores, return_inverse=True)[1]

    def area(weights: np.ndarray) -> float:
        hits, misses = (np.bincount(levels, weights * side) for side in (positive, ~positive))
        pairs = hits.sum() * misses.sum()
        return float(hits @ (np.cumsum(misses) - misses / 2) / pairs) if pairs else np.nan

    return area


def outside_prediction(case: Case, *, clean: CleanData, n_draws: int) -> pd.DataFrame:
    """`rank_prediction` of the leaderboard's other scores."""
    name = str(case.bank.name)
    scores = clean.table(f"scores_{DATASETS[name].leaderboard}")
    return rank_prediction(case, scores.drop(columns=_OWN_SCORE.get(name, name)), n_draws=n_draws)


def rank_prediction(case: Case, outcomes: pd.DataFrame, *, n_draws: int) -> pd.DataFrame:
    """Spearman correlations with each outcome, and their `mean`, so that no predictor wins by its scale.

    `gain` is ability's less that of `accuracy` on the whole benchmark. `gain_same_items` is ability's less
    that of accuracy on the bank's items, and so leaves out what the item filters contribute.
    """
    predictors = pd.concat(
        [case.abilities["theta"], case.responses.accuracy(), case.answers.accuracy()], axis=1
    )
    table = pd.concat([predictors, outcomes], axis=1, join="inner").dropna()
    labels = [*outcomes.columns, "mean"]

    def statistics(rows: pd.DataFrame) -> dict:
        correlations = np.corrcoef(rankdata(rows.to_numpy(), axis=0).T)[:3, 3:]
        ability, accuracy, same_items = np.column_stack([correlations, correlations.mean(axis=1)])
        named = {
            "ability": ability,
            "accuracy": accuracy,
            "gain": ability - accuracy,
            "gain_same_items": ability - same_items,
        }
        return {
            (label, name): row[number] for number, label in enumerate(labels) for name, row in named.items()
        }

    correlations = bootstrap_statistics(statistics, table, case.lineages, n_draws=n_draws)
    return correlations.rename_axis(["outcome", "statistic"]).assign(models=len(table))


def separate_ability_gain(first: Responses, second: Responses, *, n_draws: int = 200) -> pd.DataFrame:
    """The AUC on a hidden fifth of the cells with one `shared` ability, with `separate` ones, and the `gain`.

    The comparison is that of Desai et al. (arXiv 2609.08812). It is by a 1PL, which also gains when one
    benchmark merely spreads the models more widely. Only models in both are used. The 95% intervals resample
    items within each benchmark, without refitting.
    """
    models = first.models.intersection(second.models)
    if len(models) < 2:
        raise InputError(f"The benchmarks have {len(models)} models in common. Check that their names agree.")
    frames = [
        part.select(models=models).to_frame().add_prefix(f"{number}:")
        for number, part in enumerate((first, second))
    ]
    seen, hidden = hide_cells(Responses.from_frame(pd.concat(frames, axis=1)), seed=0)
    parts = [seen.select(items=frame.columns) for frame in frames]
    shared, *own = (predict(one, _fit(one, "1pl")) for one in (seen, *parts))
    separate = pd.concat(own, axis=1)
    scored = hidden.select(models=separate.dropna().index, items=separate.columns)
    rows, columns = np.nonzero(scored.values >= 0)
    right = scored.values[rows, columns] == 1
    items = (scored.items.intersection(frame.columns).to_series() for frame in frames)
    weights = np.hstack([sample_and_resamples(one, n_draws, seed=seed) for seed, one in enumerate(items)])
    areas = pd.DataFrame()
    for name, chances in {"shared": shared, "separate": separate}.items():
        area = weighted_auc(chances.loc[scored.models, scored.items].to_numpy()[rows, columns], right)
        areas[name] = [area(by_item[columns]) for by_item in weights]
    return from_resamples(areas.assign(gain=areas["separate"] - areas["shared"]))


def recovery_curve(folds: Mapping[str, list[Fold]], sizes: tuple[int, ...]) -> pd.DataFrame:
    """By item model, number of models and statistic. Each fold of each benchmark gives one replicate.

    On answers simulated from that item model, with parameters that it fitted to real items: the Spearman
    correlations of `difficulty` and `slope` with the truth.
    On real answers: the held-out `loss`, and the `gain_over_*` each simpler model.
    """
    members = [fold for group in folds.values() for fold in group]
    real_sizes = [size for size in sizes if size <= min(len(fold.training.lineages) for fold in members)]

    def replicate(task: tuple[Fold, int]) -> dict:
        fold, seed = task
        items = np.random.default_rng(seed).permutation(fold.training.bank.items.index)[:N_ITEMS]
        training, test = (case.responses.select(items=items) for case in (fold.training, fold.test))
        return _recovered_orders(training, sizes, seed) | _held_out_losses(training, test, real_sizes, seed)

    replicates = run_tasks(
        replicate, zip(members, task_seeds(0, len(members)), strict=True), label="Recovery"
    )
    return mean_of_replicates(replicates).rename_axis(["item_model", "models", "statistic"]).sort_index()


def _recovered_orders(training: Responses, sizes: tuple[int, ...], seed: int) -> dict:
    found = {}
    for model in MODELS[1:]:
        truth = _fit(training, model)
        for size in sizes:
            theta = random_abilities(size, seed=seed + size)
            bank = _fit(simulate_responses(truth, theta, seed=seed + size), model)
            for name, column in _ORDERS.items():
                found[model, size, name] = bank.items[column].round(4).corr(truth.items[column], "spearman")
    return found


def _held_out_losses(training: Responses, test: Responses, sizes: list[int], seed: int) -> dict:
    seen, hidden = hide_cells(test, seed=seed)
    order, found = np.random.default_rng([seed, 1]).permutation(training.models), {}
    for size in sizes:
        sample = training.select(models=order[:size])
        losses = {model: log_loss(hidden, predict(seen, _fit(sample, model))).mean() for model in MODELS}
        for position, model in enumerate(MODELS):
            found[model, size, "loss"] = losses[model]
            for simpler in MODELS[:position]:
                found[model, size, f"gain_over_{simpler}"] = losses[simpler] - losses[model]
    return found


def _fit(responses: Responses, model: str) -> Bank:
    return fit_curves(responses, model, filter_items=False)
