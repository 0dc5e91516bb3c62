"""Other ways to estimate accuracy from a few items.

A *rival* is fitted to the bank's models once, and then takes tested models and gives their runs.
A rival that only predicts has no interval of its own. We give it the one that would be right if nothing
changed: the 95th percentile of its errors on the bank's own models.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from irtbench.ability.accuracy import benchmark_chances, wilson_limits
from irtbench.ability.adaptive import PRESETS, replay
from irtbench.ability.scoring import estimate_abilities
from irtbench.bank.bank import Bank
from irtbench.resampling import Z
from irtbench.responses import Responses
from irtbench.sampling.draws import Design, Draws
from irtbench.sampling.estimator import Sample
from irtbench.sampling.predictor import item_factors, with_predictor
from study.calibration.banks import fit_curves
from study.holdouts.crossed import GRID
from study.intervals import group_folds
from study.short_tests import as_runs, repeated, runs_each, sample_of

Rival = Callable[[Responses], pd.DataFrame]

_OWN_MODELS = 200  # how many of the bank's own models set an interval's width
_RIDGE = 10.0  # as in Zhang, Dorner and Hardt's code for AIPW
_FEWEST_FORMS = 30
_NEAR_CAP = 0.25  # the spacing of ATLAS's grid
_FIRST_LOOK, _LOOK_EVERY = 30, 5


def validation_split(bank: Bank, training: Responses) -> tuple[np.ndarray, np.ndarray]:
    """A factor model of four fifths of the bank's models, and the others' answers, to tune a rival on."""
    held = training.models[::5]
    refitted = with_predictor(bank, training.select(models=training.models.difference(held)))
    return factor_table(refitted, training), training.select(models=held).values


def factor_table(bank: Bank, responses: Responses) -> np.ndarray:
    """Each item's intercept and loadings, in the order of the responses."""
    return item_factors(bank).loc[responses.items].to_numpy(np.float32)


def _fixed_list(form: np.ndarray, predict: Callable[[Responses], np.ndarray], margin: float) -> Rival:
    return lambda tested: as_runs(tested.models, [form] * len(tested.models), predict(tested), margin)


def _margin_on(predict: Callable[[Responses], np.ndarray], own: Responses) -> float:
    return float(np.quantile(np.abs(predict(own) - own.accuracy()), 0.95))


# Rivals that choose their items, and predict the rest


def published_test(responses: Responses, bank: Bank, preset: str, **limits: Any) -> pd.DataFrame:
    """The runs of ATLAS's or Fluid's test, as `scored_runs` gives them."""
    run = replay(responses, bank, preset=preset, **limits)
    runs = scored_runs(responses.to_frame()[run.seen.columns].where(run.seen), run.scores, bank)
    positions = responses.items.get_indexer(bank.items.index)
    return runs.assign(asked=pd.Series([positions[seen] for seen in run.seen.to_numpy()], dtype=object))


def scored_runs(answers: pd.DataFrame, scores: pd.DataFrame, bank: Bank) -> pd.DataFrame:
    """Runs with the ability, the interval that its `se` implies, and p-IRT accuracy on the bank's items.

    `answers` is models by bank items, with NaN where an item was not asked.
    """
    theta, margin = scores["theta"], Z * scores["se"]
    p_irt = answers.where(answers.notna(), bank.probability(theta)).mean(axis=1)
    runs = {"n_items": answers.count(axis=1), "bank_accuracy": p_irt, "theta": theta}
    table = pd.DataFrame(runs | {"theta_low": theta - margin, "theta_high": theta + margin})
    return table.rename_axis("model").reset_index()


def adaptive_test(bank: Bank, training: Responses, preset: str, length: int) -> Rival:
    """A published adaptive test. A line, fitted on the bank's models, takes its p-IRT to all items."""
    test = partial(published_test, bank=bank, preset=preset, se=None, max_items=length)
    own = sample_of(training, _OWN_MODELS)
    known, target = test(own)[["bank_accuracy"]].to_numpy(), own.accuracy().to_numpy()

    def run(tested: Responses) -> pd.DataFrame:
        runs = test(tested)
        whole = ridge(known, target, runs[["bank_accuracy"]].to_numpy(), 1e-6)
        at_cap = runs["theta"].abs() > PRESETS[preset].nodes[1] - _NEAR_CAP
        return as_runs(tested.models, runs["asked"], *whole).assign(at_cap=at_cap.astype(float))

    return run


def tiny_benchmarks(
    table: np.ndarray, validation: tuple[np.ndarray, np.ndarray], training: Responses, length: int
) -> Rival:
    """gp-IRT (Maia Polo et al., 2024): a blend of the anchors' weighted mean and p-IRT.

    The weighted mean has the weight b^2 / (b^2 + v / 4n). Here v is the mean variance of a model's answers,
    and b the error of predicting the odd items from the even ones, on held-out models. The first ten factors
    of our factor model stand in for their multidimensional 2PL.
    """
    table, (earlier, held) = table[:, :11], validation
    form, shares = anchors(table, length)
    even = np.arange(0, len(table), 2)
    bias = np.abs((_fitted_chances(earlier[:, :11], even, held) - held)[:, 1::2].mean(axis=1)).mean()
    weight = bias**2 / (bias**2 + training.values.var(axis=1).mean() / (4 * length))

    def gp_irt(responses: Responses) -> np.ndarray:
        chances = _fitted_chances(table, form, responses.values)
        chances[:, form] = responses.values[:, form]
        return weight * (responses.values[:, form] @ shares) + (1 - weight) * chances.mean(axis=1)

    return _fixed_list(form, gp_irt, _margin_on(gp_irt, sample_of(training, _OWN_MODELS)))


def anchors(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The row nearest the centre of each cluster, and the cluster's share of the rows."""
    points = points.astype(float)
    count = min(count, len(np.unique(points, axis=0)))
    # From a random start, a change in the bank's last decimal can replace half of the anchors.
    start = pd.DataFrame(points).groupby(AgglomerativeClustering(count).fit_predict(points)).mean()
    clusters = KMeans(count, init=start.to_numpy(), n_init=1).fit(points)
    # Rounded, since both members of a pair are equally far from its centre.
    distance = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1).round(6)
    members = pd.Series(distance).groupby(clusters.labels_)
    return members.idxmin().to_numpy(), members.size().to_numpy() / len(points)


def _fitted_chances(table: np.ndarray, form: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Every item's chance, at each model's most likely factors given the form. The penalty is slight."""
    intercept, loadings, penalty = table[:, 0].astype(float), table[:, 1:].astype(float), 0.1
    design = loadings[form]
    factors = np.zeros((len(answers), design.shape[1]))
    inverse = np.linalg.inv(design.T @ design / 4 + penalty * np.eye(design.shape[1]))  # Bohning's bound
    for _ in range(100):
        residuals = answers[:, form] - expit(intercept[form] + factors @ design.T)
        factors += (residuals @ design - penalty * factors) @ inverse
    return expit(intercept + factors @ loadings.T)


def metabench(items: pd.Index, model: str, training: Responses) -> Rival:
    """MetaBench (Kipnis et al., 2024) on one benchmark: a spline from the MAP ability on its own list."""
    bank = fit_curves(training.select(items=items), model, filter_items=False)

    def ability(responses: Responses) -> np.ndarray:
        return estimate_abilities(responses, bank, method="map")[["theta"]].to_numpy()

    spline = make_pipeline(SplineTransformer(8, extrapolation="linear"), Ridge(1e-3))
    spline.fit(ability(training), training.accuracy())

    def predict(responses: Responses) -> np.ndarray:
        return spline.predict(ability(responses))

    return _fixed_list(training.items.get_indexer(items), predict, _margin_on(predict, training))


def greedy_ridge(training: Responses, lineages: pd.Series, length: int) -> Rival:
    """Forward selection and a ridge. The list fits its own sample best, so the width is cross-validated."""
    known, target = training.values.astype(float), training.accuracy().to_numpy()

    def fit(rows: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        form = forward_selection(known[rows], target[rows], length)
        return form, lambda answers: ridge(known[rows][:, form], target[rows], answers[:, form], _RIDGE)[0]

    folds = group_folds(lineages[training.models], 3, seed=0).to_numpy()
    errors = [fit(folds != fold)[1](known[folds == fold]) - target[folds == fold] for fold in range(3)]
    form, predict = fit(folds >= 0)
    margin = np.quantile(np.abs(np.concatenate(errors)), 0.95)
    return _fixed_list(form, lambda tested: predict(tested.values), margin)


def forward_selection(answers: np.ndarray, target: np.ndarray, count: int) -> np.ndarray:
    """The positions of `count` items, each the one that most lowers the ridge's penalised squared error."""
    features = answers - answers.mean(axis=0)
    covariance = target @ features
    variance = np.sum(features**2, axis=0) + _RIDGE
    basis = np.zeros((count, features.shape[1]))  # a pivoted Cholesky factor
    chosen: list[int] = []
    for row in basis:
        gain = covariance**2 / variance
        gain[chosen] = -1
        item = int((gain >= gain.max() * (1 - 1e-9)).argmax())  # identical items tie on every processor
        pivot = np.sqrt(variance[item])
        row[:] = (features[:, item] @ features - basis[:, item] @ basis) / pivot
        covariance -= covariance[item] / pivot * row
        variance -= row**2
        chosen.append(item)
    return np.array(chosen)


def ridge(known: np.ndarray, target: np.ndarray, new: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    """Predictions for `new`, and the 95th percentile of the leave-one-out errors."""
    centre = known.mean(axis=0)
    centred = known - centre
    solver = np.linalg.solve(centred.T @ centred + penalty * np.eye(known.shape[1]), centred.T)
    slopes = solver @ (target - target.mean())
    leverage = np.einsum("ij,ji->i", centred, solver) + 1 / len(known)
    errors = (target - target.mean() - centred @ slopes) / (1 - leverage)
    return target.mean() + (new - centre) @ slopes, float(np.quantile(np.abs(errors), 0.95))


# Rivals on items drawn with equal chances


def random_ridge(training: Responses, length: int, runs: int) -> Rival:
    """A ridge regression of accuracy on the answers to a random form (Zhang, Dorner and Hardt, 2025)."""
    known, target = training.values.astype(float), training.accuracy().to_numpy()
    return _on_random_forms(lambda form, new: ridge(known[:, form], target, new, _RIDGE), length, runs)


def aipw(training: Responses, length: int, runs: int) -> Rival:
    """The form's mean, plus what a ridge over items predicts the whole benchmark to add (the same authors).

    An item's features are the earlier models' answers. AIPW was published without an interval, so we give it
    a normal one from the leave-one-out residuals.
    """
    known = training.values.astype(float)
    everywhere = known.mean(axis=1)

    def estimate(form: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre = known[:, form].mean(axis=1)
        features = known[:, form].T - centre
        kernel = features @ features.T
        inverse = np.linalg.inv(kernel + _RIDGE * np.eye(length))
        dual = (answers - answers.mean(axis=1, keepdims=True)) @ inverse
        residuals = _RIDGE * dual / (1 - 1 / length - np.diag(kernel @ inverse))
        margin = Z * residuals.std(axis=1, ddof=1) * np.sqrt(1 / length - 1 / known.shape[1])
        return answers.mean(axis=1) + dual @ (features @ (everywhere - centre)), margin

    return _on_random_forms(estimate, length, runs)


def residual_to_margin(bank: Bank, margin: float, runs: int, *, wilson: bool) -> Rival:
    """A prediction plus its mean residual, on random items until both limits are within `margin`.

    It looks after 30 items, and then after every fifth. The interval is Wald's, or of Wilson's form.
    """
    curves, size = benchmark_chances(bank, GRID).T, len(bank.benchmark_items)
    in_bank = bank.benchmark_items.get_indexer(bank.items.index)
    log_chance, information = np.zeros((2, *curves.shape), np.float32), np.zeros(curves.shape, np.float32)
    log_chance[:, in_bank] = np.log(np.clip([1 - curves[in_bank], curves[in_bank]], 1e-12, 1))
    information[in_bank] = bank.information(GRID).T
    predicted = curves.mean(axis=0)

    def run(tested: Responses) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        rows = rng.permutation(repeated(tested, runs))[:runs]
        order = rng.permuted(np.tile(np.arange(size), (len(rows), 1)), axis=1)
        answers = tested.to_frame()[bank.benchmark_items].to_numpy(int)[rows[:, None], order]
        fit, known = np.zeros((2, len(rows), len(GRID)), np.float32)
        limits, length = np.empty((3, len(rows))), np.zeros(len(rows), int)
        live, start = np.arange(len(rows)), 0  # the tests that go on, and the items that they have asked
        for n in [*range(_FIRST_LOOK, size, _LOOK_EVERY), size]:
            fit[live] += log_chance[answers[live, start:n], order[live, start:n]].sum(axis=1)
            known[live] += information[order[live, start:n]].sum(axis=1)
            node = (fit[live] + np.log(known[live] + 1e-30) / 2).argmax(axis=1)  # the WLE
            residuals = answers[live, :n] - curves[order[live, :n], node[:, None]]
            estimate = (predicted[node] + residuals.mean(axis=1)).clip(0, 1)
            one_miss = np.full(len(live), 1 / n - 1 / size)
            variance = residuals.var(axis=1, ddof=1) * one_miss
            low, high = wilson_limits(estimate, variance, wilson * one_miss, Z)  # with 0, Wald's
            limits[:, live], length[live], start = (estimate, low, high), n, n
            live = live[np.maximum(estimate - low, high - estimate) > margin]
            if not len(live):
                break
        positions = tested.items.get_indexer(bank.benchmark_items)[order]
        asked = (row[:n] for row, n in zip(positions, length, strict=True))
        found = as_runs(tested.models[rows], asked, limits[0], 0)
        return found.assign(low=limits[1], high=limits[2].clip(max=1))

    return run


def stratified(tested: Responses, subtasks: pd.Series, length: int, runs: int) -> pd.DataFrame:
    """For a mean over subtasks: about `length` items, equally many from each, with the usual interval."""
    rng, rows = np.random.default_rng(0), repeated(tested, runs)
    strata = pd.Series(np.arange(len(tested.items))).groupby(subtasks.to_numpy()).agg(list)
    each = max(length // len(strata), 2)
    asked = np.stack(
        [rng.permuted(np.tile(items, (len(rows), 1)), axis=1)[:, :each] for items in strata], axis=1
    )
    answers = tested.values[rows[:, None, None], asked]
    margin = Z * np.sqrt(answers.var(axis=2, ddof=1).mean(axis=1) / asked[0].size)
    return as_runs(tested.models[rows], asked.reshape(len(rows), -1), answers.mean(axis=(1, 2)), margin)


def _on_random_forms(estimate: Callable[[np.ndarray, np.ndarray], tuple], length: int, runs: int) -> Rival:
    """Each form is given to a share of the models, since relatives err alike on one form."""

    def run(tested: Responses) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        rows = np.concatenate([rng.permutation(len(tested.models)) for _ in range(runs_each(tested, runs))])
        parts, forms = [], []
        for some in np.array_split(rows, min(len(rows), max(_FEWEST_FORMS, runs // 8))):
            form = rng.permutation(len(tested.items))[:length]
            parts.append(np.broadcast_arrays(*estimate(form, tested.values[some][:, form].astype(float))))
            forms += [form] * len(some)
        return as_runs(tested.models[rows], forms, *np.hstack(parts))

    return run


def confidence_sequence(bank: Bank, margin: float, runs: int) -> Rival:
    """Betting without replacement (Waudby-Smith and Ramdas, 2024), until the limits are 2 * `margin` apart.

    It holds at every step at once. To make it as short as we can, an unfiltered 1PL predicts each answer from
    those before, and the bets are sized for this margin.
    """
    nodes, candidates = np.linspace(-20, 20, 161) / bank.items["a"].iloc[0], np.linspace(0, 1, 401)
    curves = bank.probability(nodes).T.clip(1e-9, 1 - 1e-9)
    size = len(bank)
    left = (size - np.arange(size)) / size

    def before(values: np.ndarray) -> np.ndarray:
        return values.cumsum(axis=0) - values

    def test(answers: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, float, float]:
        y, chances = answers[order], curves[order]
        fit = before(np.log(np.where(y[:, None] > 0, chances, 1 - chances)))
        node = np.arange(size), (fit - nodes**2 / 18).argmax(axis=1)
        residuals = y - chances[node]
        centre = (before(y) + (curves.sum(axis=0) - before(chances))[node]) / size
        variance = left**2 * (0.25 + before(residuals**2)) / np.arange(1, size + 1)
        gaps = (centre[:, None] - candidates).astype(np.float32)
        bets = np.minimum((margin / (variance + margin**2))[:, None], 0.9 / (np.abs(gaps) + left[:, None]))
        stakes = (bets * (gaps + (left * residuals)[:, None])).astype(np.float32)
        too_low, too_high = (np.log1p(side * stakes).cumsum(axis=0) >= np.log(2 / 0.05) for side in (1, -1))
        low = np.maximum.accumulate(np.where(too_low, candidates, 0).max(axis=1))
        high = np.minimum.accumulate(np.where(too_high, candidates, 1).min(axis=1))
        last = np.argmax((high - low <= 2 * margin + 1e-9) | (left <= 1 / size))
        return order[: last + 1], (low[last] + high[last]) / 2, (high[last] - low[last]) / 2

    def run(tested: Responses) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        rows = rng.permutation(repeated(tested, runs))[:runs]
        asked, middle, margin = zip(
            *(test(tested.values[row], rng.permutation(size)) for row in rows), strict=True
        )
        return as_runs(tested.models[rows], asked, np.array(middle), np.array(margin))

    return run


# Factorized Active Querying (Wu, Nair and Candes, 2026), written from their description and code

_TAUS, _BETAS = (0.05, 0.25, 0.5), (0.5, 1.0)
_TUNING_RUNS = 50
_TESTS_AT_ONCE = 99
_PROPOSALS = 200  # at least one in ten is accepted


def tune_querying(validation: tuple[np.ndarray, np.ndarray], length: int) -> dict[str, Any]:
    """As its authors do: the uniform share and the tempering that give held-out models the least width.

    Their other two settings stay at 0, which their own search selects when the history is complete.
    """
    table, held = validation
    answers = held[np.linspace(0, len(held) - 1, _TUNING_RUNS).astype(int)]
    settings: list[dict[str, Any]] = [{"tau": tau, "beta": beta} for tau, beta in product(_TAUS, _BETAS)]
    return min(settings, key=lambda setting: np.mean(_query(table, answers, length, **setting)["margin"]))


def active_querying(table: np.ndarray, length: int, runs: int, **settings: Any) -> Rival:
    """It is given our factor model in place of theirs, which takes a GPU.

    Without replacement, it may also be given a `design`. Its draws then get our step weights and interval.
    """

    def run(tested: Responses) -> pd.DataFrame:
        rows = repeated(tested, runs)
        blocks = np.array_split(rows, len(rows) // _TESTS_AT_ONCE + 1)
        parts = [_query(table, tested.values[some], length, seed=some[0], **settings) for some in blocks]
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        runs_made = as_runs(tested.models[rows], found["asked"], found["estimate"], found["margin"])
        return runs_made.assign(
            **{name: found[name] for name in ("accuracy", "low", "high") if name in found}
        )

    return run


def _query(
    table: np.ndarray,
    answers: np.ndarray,
    length: int,
    *,
    tau: float,
    beta: float,
    replace: bool = True,
    design: Design | None = None,
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """The items, estimates and margins. It draws with replacement; without, seen answers count as known."""
    rng = np.random.default_rng(seed)
    intercept, loadings = table[:, 0], table[:, 1:]
    n_tests, size = answers.shape
    tests, is_open = np.arange(n_tests), np.ones(answers.shape, dtype=np.float32)
    factors = np.zeros((n_tests, loadings.shape[1]), dtype=np.float32)
    covariance = np.tile(np.eye(loadings.shape[1]), (n_tests, 1, 1))
    known, asked = np.zeros(n_tests), np.empty((n_tests, length), dtype=int)
    predicted, corrections, weighted = np.empty((3, length, n_tests))
    described = []
    for step in range(length):
        chances = np.tanh((factors @ loadings.T + intercept) / 2) / 2 + 0.5  # the sigmoid, but quicker
        spread = np.sqrt(chances * (1 - chances) + 1e-12) ** beta * is_open
        probabilities = spread * ((1 - tau) / spread.sum(axis=1, keepdims=True))
        probabilities += is_open * (tau / (size if replace else size - step))
        items = asked[:, step] = _draw(probabilities, rng)
        answer, chance, probability = (part[tests, items] for part in (answers, chances, probabilities))
        predicted[step] = (known + np.vecdot(chances, is_open)) / size
        corrections[step] = (answer - chance) / (size * probability)
        weighted[step] = (known + answer / probability) / size
        if design is not None:
            growth = (2 * chances - 1) / (size * probabilities + 1e-30) * is_open
            sides = chances * is_open, (chances - 1) * is_open
            surprise = [np.vecdot(side, growth) / (np.abs(side.sum(axis=1)) + 1e-30) for side in sides]
            described.append([probability, chance, predicted[step] - known / size, *surprise])
        if not replace:
            is_open[tests, items] = 0
            known += answer

        information = chance * (1 - chance)
        gain = np.einsum("tij,tj->ti", covariance, loadings[items])
        shrink = 1 / (1 + information * np.vecdot(gain, loadings[items]))
        covariance -= np.einsum("ti,tj->tij", gain * (information * shrink)[:, None], gain)
        factors += gain * (shrink * (answer - chance))[:, None]
    estimate = (predicted + corrections).mean(axis=0)
    variance = (corrections**2).mean(axis=0) - ((weighted.mean(axis=0) - predicted) ** 2).mean(axis=0)
    found = {"asked": asked, "estimate": estimate, "margin": Z * np.sqrt(np.maximum(variance, 0) / length)}
    if design is None:
        return found
    probability, chance, rest, *surprise = np.transpose(described, (1, 2, 0))
    draws = Draws(asked, probability, chance, rest, np.empty((*asked.shape, 0)), np.stack(surprise, axis=2))
    sample = Sample(design, draws, np.take_along_axis(answers, asked, axis=1).astype(float))
    limits = np.array(sample.accuracy(np.array([length])))[:, :, 0]
    return found | dict(zip(("accuracy", "low", "high"), limits, strict=True))


def _draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One item per row, by rejection. A cumulative sum would pick other items on another processor."""
    shape = (len(probabilities), _PROPOSALS)
    proposals = rng.integers(probabilities.shape[1], size=shape)
    ceiling = probabilities.max(axis=1, keepdims=True)
    accepted = rng.random(shape) * ceiling < np.take_along_axis(probabilities, proposals, axis=1)
    return proposals[np.arange(len(proposals)), accepted.argmax(axis=1)]
