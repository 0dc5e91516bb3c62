"""The formulas of `compare`: intervals and tests for a mean of paired differences, for arrays of pairs."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

_BISECTIONS = 45
_UNSEEN_FALLS = 2  # as Agresti and Coull add two failures


def difference_interval(
    gaps: ArrayLike, weights: ArrayLike | None = None, *, counts: ArrayLike = 1, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted mean of the gaps, and the limits that `compare` gives it, for items like these.

    Gaps of -1, 0 and 1 with equal weights get `tango_interval`, and all others `graded_interval`.

    Args:
        gaps: shape (..., items). One model's scores less another's, and NaN where an item is not shared.
        weights: by item, on any scale.
        counts: how many items each gap stands for, which need not be whole.
    """
    gaps, weights, counts = np.broadcast_arrays(gaps, 1.0 if weights is None else weights, counts)
    counts = np.where(np.isnan(gaps) | (weights == 0), 0.0, counts)
    gaps = np.where(counts > 0, gaps, 0.0)

    def total(terms: ArrayLike) -> np.ndarray:
        return (counts * terms).sum(axis=-1)

    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(counts > 0, weights, 0) / total(weights)[..., None]
        mean = total(shares * gaps)
        residuals = shares * (gaps - mean[..., None])
        heaviest = shares.max(axis=-1)
        graded = graded_interval(
            mean, total(residuals**2), total(residuals**3), total(shares**2), heaviest, level
        )
        tango = tango_interval(total(gaps > 0), total(gaps < 0), total(1), level)
    right_or_wrong = (gaps == gaps.round()).all(axis=-1) & np.isclose(heaviest * total(1), 1)
    low, high = np.where(right_or_wrong, tango, graded)
    return mean, low, high


def tango_interval(
    a_only: np.ndarray, b_only: np.ndarray, n_items: np.ndarray, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Tango's score interval for a difference of paired proportions.

    It holds every d with |a_only - b_only - n d| <= z sqrt(n (2 q + d (1 - d))), where q is the maximum
    likelihood estimate, given d, of the chance that only b is right. The counts need not be whole.

    Tango (1998), Statistics in Medicine 17, 891-908.
    """
    z = scipy.special.ndtri((1 + level) / 2)
    return -_upper_limit(b_only, a_only, n_items, z), _upper_limit(a_only, b_only, n_items, z)


def _upper_limit(a_only: np.ndarray, b_only: np.ndarray, n: np.ndarray, z: float) -> np.ndarray:
    inside = np.minimum((a_only - b_only) / n, 1.0)
    outside = np.ones_like(inside)
    for _ in range(_BISECTIONS):
        d = (inside + outside) / 2
        linear = (2 * n - a_only + b_only) * d - a_only - b_only
        discriminant = np.maximum(linear**2 + 8 * n * b_only * d * (1 - d), 0)
        q = (np.sqrt(discriminant) - linear) / (4 * n)
        accepted = (n * d - a_only + b_only) ** 2 <= z**2 * n * (2 * q + d * (1 - d))
        inside = np.where(accepted, d, inside)
        outside = np.where(accepted, outside, d)
    return inside


def graded_interval(
    mean: np.ndarray,
    squares: np.ndarray,
    cubes: np.ndarray,
    concentration: np.ndarray,
    heaviest: np.ndarray,
    level: float = 0.95,
) -> tuple[np.ndarray, np.ndarray]:
    """A score interval for a weighted mean of gaps between -1 and 1, which allows for rare large ones.

    A t interval takes the variance as known from the sample, and a sample that missed the rare falls has
    both too high a mean and too low a variance. So, as in Wilson's interval, the variance is the one that a
    mean lower by h would imply: h solves h^2 = t^2 se^2 + z^2 k h. The slope k is the third moment over the
    second, with two unseen falls to -1 added to both. The limit is never nearer than a run of falls that
    all these items could have missed. The upper limit mirrors it.

    Args:
        squares, cubes: with weights w that sum to 1, the sums of (w (gap - mean))^2 and ^3.
        concentration, heaviest: the sum of w^2, and the largest w. Both are 1 / n for equal weights.
    """
    z = scipy.special.ndtri((1 + level) / 2)
    missed = 1 - ((1 - level) / 2) ** heaviest
    with np.errstate(divide="ignore", invalid="ignore"):
        t_margin = t_quantile(1 / concentration - 1, level) * np.sqrt(squares / (1 - concentration))

        def reach(room: np.ndarray, skew: np.ndarray) -> np.ndarray:
            fall = room * missed / z**2
            slope = (skew + _UNSEEN_FALLS * fall**3) / (squares + _UNSEEN_FALLS * fall**2)
            shift = z**2 * np.fmax(slope, 0) / 2
            return np.clip(np.nan_to_num(shift + np.hypot(shift, t_margin), nan=2), room * missed, room)

        return mean - reach(1 + mean, -cubes), mean + reach(1 - mean, cubes)


def t_quantile(df: ArrayLike, level: float) -> np.ndarray:
    """The multiple of a standard error that makes a two-sided interval."""
    distinct, positions = np.unique(df, return_inverse=True)
    return scipy.special.stdtrit(distinct, (1 + level) / 2)[positions]


def mcnemar_p(a_only: np.ndarray, b_only: np.ndarray) -> np.ndarray:
    """McNemar's exact two-sided p: twice the lower tail of Binomial(a_only + b_only, 1/2), at most 1."""
    return np.minimum(2 * scipy.special.bdtr(np.minimum(a_only, b_only), a_only + b_only, 0.5), 1.0)


def t_test_p(difference: np.ndarray, se: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Student's two-sided p, and 1 where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(2 * scipy.special.stdtr(df, -np.abs(difference) / se), nan=1.0)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p: the k-th smallest of m is multiplied by m - k + 1, and the order is kept."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted
