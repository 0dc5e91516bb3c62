"""Regimes: clusters of models by their profile over domains, and a test that they have profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from irtbench.answers import membership
from irtbench.errors import InputError, name_some
from irtbench.parallel import task_seeds
from irtbench.responses import Responses

_DEGREE = 3
_FEWEST_MODELS = 10
_NEGLIGIBLE = 1e-9
LEVEL = 0.01


def item_domains(responses: Responses) -> pd.Series:
    """Each item's domain, as text. An item without one is an error."""
    if responses.domains is None:
        raise InputError("The items have no domains. Give each item one, such as its subtask or subject.")
    if (absent := responses.domains.isna()).any():
        raise InputError(
            f"Every item needs a domain, but these have none: {name_some(absent.index[absent])}."
        )
    return responses.domains.astype(str)


def domain_profile(responses: Responses) -> tuple[pd.DataFrame, pd.Series]:
    """Accuracy by model and domain, NaN where a model answered nothing, and each domain's item count."""
    domains = responses.to_frame().T.astype(float).groupby(item_domains(responses).to_numpy())
    return domains.mean().T, domains.size().rename("items")


class SRRC(ClusterMixin, BaseEstimator):
    """Liu's (2026) clustering of score-residualised profiles, on a table of models by domain accuracies.

    Each domain is regressed on a cubic in the overall score. A model's residuals are scaled to unit
    length, the columns are standardised, and k-means is run from `n_starts` starts for each k. The chosen
    k has the highest stability - `penalty` * R^2. Regimes are numbered from 1 by falling mean score.
    k-means also cuts a single cloud stably, so a high stability is no evidence of distinct types.

    Args:
        k: the numbers of regimes to try.
        min_size: the fewest models in a regime. By default 100, or a tenth of the models if that is less.
        weights: each domain's weight in the overall score, such as its item count. By default equal.
            A Series is matched to the columns by name.

    Attributes:
        labels_, n_regimes_: the regime of each row that was fitted, and how many there are.
        cluster_centers_: regime r is row r - 1, in the space of `transform`.
        selection_: by k: `stability`, the mean adjusted Rand index between starts; `smallest`, the
            smallest regime's size; `balance`, that over the largest's; `r2`, of the overall score on the
            regime; `objective`; and whether it was `eligible` and `chosen`.
    """

    def __init__(
        self,
        *,
        k: Sequence[int] = (2, 3, 4, 5, 6, 7, 8),
        n_starts: int = 8,
        min_size: int | None = None,
        penalty: float = 0.85,
        weights: ArrayLike | None = None,
        random_state: int = 0,
    ) -> None:
        self.k = k
        self.n_starts = n_starts
        self.min_size = min_size
        self.penalty = penalty
        self.weights = weights
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> "SRRC":
        """Learn the regression, the scaling and the centroids."""
        self.feature_names_in_ = pd.DataFrame(X).columns.to_numpy()
        self.n_features_in_ = len(self.feature_names_in_)
        profile = self._checked(X)
        if len(profile) < _FEWEST_MODELS or profile.shape[1] < 2:
            raise InputError(
                f"Regimes need at least {_FEWEST_MODELS} models and 2 domains, "
                f"but there are {len(profile)} and {profile.shape[1]}."
            )
        if min(self.k, default=0) < 2 or self.n_starts < 2:
            raise InputError("k and n_starts must be at least 2.")
        self.weights_ = self._domain_weights()
        # k-means draws its starts by position, so the rows are sorted, and their given order cannot matter.
        score = profile @ self.weights_
        order = np.lexsort((*profile.T, score.round(10)))
        profile, score = profile[order], score[order]

        self.score_mean_ = score.mean()
        self.score_scale_ = score.std() if np.ptp(score) > _NEGLIGIBLE else 1.0
        self.coef_ = np.linalg.lstsq(self._basis(score), profile, rcond=_NEGLIGIBLE)[0]
        self.scaler_ = StandardScaler().fit(self._directions(profile))
        points = self.transform(profile)

        distinct = len(np.unique(points.round(6), axis=0))
        if distinct == 1:
            raise InputError("The overall score explains the profiles, so nothing is left to cluster.")
        if distinct < min(self.k):
            raise InputError(f"There are only {distinct:,} distinct profiles. Ask for fewer regimes.")
        fits = {k: self._cluster(points, score, k) for k in sorted(set(self.k)) if k <= distinct}
        self.selection_ = self._select({k: row for k, (row, _) in fits.items()}, len(points))
        self.n_regimes_ = int(self.selection_["chosen"].idxmax())
        self.cluster_centers_ = fits[self.n_regimes_][1]
        self.labels_ = self.predict(X)
        return self

    def overall_score(self, X: ArrayLike) -> np.ndarray:
        """Each row's weighted mean accuracy."""
        return self._checked(X) @ self.weights_

    def residuals(self, X: ArrayLike) -> np.ndarray:
        """Accuracy less what the overall score predicts, shape (models, domains)."""
        profile = self._checked(X)
        return profile - self._basis(profile @ self.weights_) @ self.coef_

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The standardised residual directions that are clustered, shape (models, domains)."""
        directions = self._directions(X)
        return self.scaler_.transform(directions)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's regime, from the frozen regression, scaling and centroids."""
        return pairwise_distances_argmin(self.transform(X), self.cluster_centers_) + 1

    def _checked(self, X: ArrayLike) -> np.ndarray:
        """The accuracies, with the domains in the order of the fit."""
        check_is_fitted(self)
        table = pd.DataFrame(X)
        fitted = list(self.feature_names_in_)
        if isinstance(X, pd.DataFrame) and set(table.columns) == set(fitted):
            table = table[fitted]
        elif isinstance(X, pd.DataFrame) or table.shape[1] != len(fitted):
            raise InputError(f"The regimes were fitted on other domains: {name_some(fitted)}.")
        values = np.ascontiguousarray(table.to_numpy(dtype=float))
        if (gaps := ~np.isfinite(values).all(axis=1)).any():
            raise InputError(
                f"Regimes need an accuracy in every domain, but these models lack one: "
                f"{name_some(table.index[gaps])}. Leave them, or the domain, out."
            )
        return values

    def _domain_weights(self) -> np.ndarray:
        weights = np.ones(self.n_features_in_) if self.weights is None else self.weights
        if isinstance(weights, pd.Series):
            weights = weights.reindex(self.feature_names_in_)
        shares = np.asarray(weights, dtype=float)
        if shares.shape != (self.n_features_in_,) or not (shares > 0).all():
            raise InputError("weights must hold one positive number for each domain.")
        return shares / shares.sum()

    def _basis(self, score: np.ndarray) -> np.ndarray:
        return np.vander((score - self.score_mean_) / self.score_scale_, _DEGREE + 1)

    def _directions(self, X: ArrayLike) -> np.ndarray:
        """Each row's residuals, scaled to unit length."""
        residuals = self.residuals(X)
        # Rounding error must not be scaled up into a direction.
        residuals[np.abs(residuals) < _NEGLIGIBLE] = 0
        return residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), _NEGLIGIBLE)

    def _cluster(self, points: np.ndarray, score: np.ndarray, k: int) -> tuple[dict[str, float], np.ndarray]:
        """The diagnostics of the best start, and its centroids by falling mean score."""
        seeds = task_seeds(self.random_state, self.n_starts)
        starts = [KMeans(k, n_init=1, random_state=seed).fit(points) for seed in seeds]
        pairs = combinations([start.labels_ for start in starts], 2)
        stability = float(np.mean([adjusted_rand_score(*pair) for pair in pairs]))
        best = min(starts, key=lambda start: np.float32(start.inertia_))
        sizes = np.bincount(best.labels_, minlength=k)
        means = np.bincount(best.labels_, score, minlength=k) / np.maximum(sizes, 1)
        diagnostics = {
            "stability": stability,
            "smallest": sizes.min(),
            "balance": sizes.min() / sizes.max(),
            "r2": variance_explained(score, best.labels_),
        }
        return diagnostics, best.cluster_centers_[np.argsort(-means, kind="stable")]

    def _select(self, rows: dict[int, dict[str, float]], n_models: int) -> pd.DataFrame:
        least = max(2, min(100, n_models // 10)) if self.min_size is None else self.min_size
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")
        table["objective"] = table["stability"] - self.penalty * table["r2"]
        table["eligible"] = table["smallest"] >= least
        if not table["eligible"].any():
            raise InputError(
                f"No k gives every regime at least {least} models; the best has {table['smallest'].max()}. "
                "Lower the minimum size, or add models."
            )
        return table.assign(chosen=table.index == table["objective"].where(table["eligible"]).idxmax())


def variance_explained(values: ArrayLike, labels: ArrayLike) -> float:
    """R^2: the share of the variance of `values` that lies between the labelled groups."""
    centred = np.asarray(values) - np.mean(np.asarray(values))
    codes = pd.factorize(np.asarray(labels))[0]
    between = (np.bincount(codes, centred) ** 2 / np.bincount(codes)).sum()
    total = centred @ centred
    return float(between / total) if total > _NEGLIGIBLE**2 else 0.0


@dataclass(frozen=True)
class ProfileAgreement:
    """The `correlation` of residual profiles between halves of the items, and its one-sided `p`."""

    correlation: float
    p: float

    @property
    def found(self) -> bool:
        return self.p < LEVEL


def profile_agreement(responses: Responses, *, seed: int = 0) -> ProfileAgreement | None:
    """Test whether what sets equally able models apart on half of the items does so on the other half.

    k-means cuts any cloud, so this comes before regimes. Each domain's items are halved at random, and the
    models are sorted by ability. With d and d' the differences between neighbours on the two halves, in SDs
    of each domain, the test is Student's of mean(d . d') > 0. One ability makes the halves independent among
    equally able models, whatever the shape of the domains' curves.

    Returns None with under 10 models, or under two domains of two items.
    """
    codes, names = pd.factorize(item_domains(responses), sort=True)
    if len(responses.models) < _FEWEST_MODELS or (np.bincount(codes) > 1).sum() < 2:
        return None
    draws = pd.Series(np.random.default_rng(seed).random(len(codes)))
    half = draws.groupby(codes).rank().to_numpy(dtype=int) % 2

    answered = (responses.values >= 0).astype(np.float32)
    # Centred by item, so that leaving out hard items does not raise a model's score.
    centred = np.nan_to_num(responses.values - responses.item_accuracy().to_numpy(np.float32))
    score = _weighted_score(centred, answered)

    differences = []
    for side in (0, 1):
        members = membership(np.where(half == side, codes, -1), len(names))
        with np.errstate(invalid="ignore"):
            profile = (members @ centred.T) / (members @ answered.T)
        differences.append(_neighbour_contrasts(profile.astype(float), score))

    products = (differences[0] * differences[1]).sum(axis=0)
    if not products.std() > 0:
        return ProfileAgreement(0.0, 1.0)
    # Successive differences share a model, so their products correlate at 1/4: the variance is 1.5 times.
    t = products.mean() / (np.sqrt(1.5) * stats.sem(products))
    correlation = products.sum() / np.prod([np.linalg.norm(difference) for difference in differences])
    return ProfileAgreement(float(correlation), float(stats.t.sf(t, len(products) - 1)))


def _neighbour_contrasts(profile: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Standardised differences between models that are next in score. Shape (domains, models - 1).

    At an equal score, more right on one half means fewer on the other. That would hide any agreement,
    so the direction in which the score moves a profile is projected out.
    """
    difference = np.nan_to_num(np.diff(profile[:, np.argsort(score, kind="stable")], axis=1))
    spread = np.maximum(np.linalg.norm(difference, axis=1, keepdims=True), 1e-12)
    difference /= spread
    loading = np.nan_to_num(profile) @ (score - score.mean())[:, None] / spread
    return difference - loading @ (loading.T @ difference) / max((loading**2).sum(), 1e-12)


def _weighted_score(centred: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """A score that weighs items by their slopes, as the 2PL does.

    Among models of equal accuracy, the abler do better on steep domains, which would pass for a profile.
    """
    accuracy = centred.sum(axis=1) / np.maximum(answered.sum(axis=1), 1)
    slopes = np.maximum(accuracy @ centred, 0) / np.maximum(np.einsum("mi,mi->i", centred, centred), 1e-9)
    return (centred @ slopes / np.maximum(answered @ slopes, 1e-12)).round(6)
