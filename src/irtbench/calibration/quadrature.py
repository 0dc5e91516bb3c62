"""Integration over ability, fine enough for a long test without paying for it per item.

A thousand items pin an ability to about 0.02, so the posterior needs hundreds of nodes, closest where the
test is most informative. Item curves are far smoother than that. They are evaluated on a few knots, and a
spline carries each model's summed log-likelihood from the knots to the nodes. The same matrix carries
posterior weights back.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy.interpolate import make_interp_spline

from irtbench.bank.curves import LIMIT

FEWEST_NODES = 61
_STRETCH = 1.6  # knots are 0.13 apart at the centre, and 0.32 at the limits
KNOTS = LIMIT * np.sinh(np.linspace(-_STRETCH, _STRETCH, 64)) / np.sinh(_STRETCH)
# At any points, the weights of shape (points, knots) that interpolate from the knots.
_SPLINE = make_interp_spline(KNOTS, np.eye(len(KNOTS)), k=5)
_MOST_NODES_AS_KNOTS = 81
_MOST_STEPS = 10_000  # an imported slope may be nearly infinite, which no grid resolves
_SPACING_IN_SD = 1.5  # integrates a normal curve to a relative error of 3e-4 at worst
_NEW_SPACING_IN_SD = 1.2  # leaves room for the items to grow steeper
_FINE = np.linspace(-LIMIT, LIMIT, 1201)
_FINE_BASIS = _SPLINE(_FINE).T


@dataclass(frozen=True)
class Grid:
    """`basis` has shape (knots, nodes). With few nodes it is the identity, and nothing is interpolated."""

    nodes: np.ndarray
    log_prior: np.ndarray
    knots: np.ndarray
    basis: np.ndarray

    def resolves(self, precision: np.ndarray) -> bool:
        """Whether the nodes are close enough for posteriors with this precision at each of `KNOTS`."""
        spacing = np.interp(KNOTS, self.nodes, np.gradient(self.nodes))
        return bool((spacing * np.sqrt(_capped(precision)) <= _SPACING_IN_SD).all())


def even_grid(n_nodes: int, dtype: DTypeLike) -> Grid:
    """Evenly spaced nodes over [-6, 6], weighted by the standard normal density."""
    return _grid(np.linspace(-LIMIT, LIMIT, n_nodes), np.ones(n_nodes), dtype)


def grid_for(precision: np.ndarray, dtype: DTypeLike) -> Grid:
    """Nodes over [-6, 6] that resolve posteriors with this precision at each of `KNOTS`.

    They are even in a smooth function of ability, which keeps the accuracy of an even grid.
    """
    sparsest = (FEWEST_NODES - 1) / (2 * LIMIT)
    at_knots = np.sqrt(sparsest**2 + _capped(precision) / _NEW_SPACING_IN_SD**2)
    density = np.exp(np.log(at_knots) @ _FINE_BASIS)
    position = (np.cumsum(density) - (density + density[0]) / 2) * (_FINE[1] - _FINE[0])
    nodes = np.interp(np.linspace(0, position[-1], int(position[-1]) + 2), position, _FINE)
    return _grid(nodes, 1 / np.interp(nodes, _FINE, density), dtype)


def posterior(log_likelihood: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """From (models, knots) log-likelihoods: (models, nodes) weights, and each marginal log-likelihood."""
    # With a column for each model, NumPy's sums and maxima run along whole rows, ten times faster.
    columns = np.ascontiguousarray(log_likelihood.T)
    level = columns.max(axis=0)
    weights = grid.basis.T @ (columns - level)
    weights += grid.log_prior[:, None]
    peak = weights.max(axis=0)
    weights -= peak
    np.exp(weights.clip(-35, 0, out=weights), out=weights)
    total = weights.sum(axis=0)
    weights /= total
    return weights.T, level.astype(float) + peak + np.log(total)


def _capped(precision: np.ndarray) -> np.ndarray:
    return np.minimum(precision, (_MOST_STEPS * _NEW_SPACING_IN_SD / (2 * LIMIT)) ** 2)


def _grid(nodes: np.ndarray, widths: np.ndarray, dtype: DTypeLike) -> Grid:
    if len(nodes) <= _MOST_NODES_AS_KNOTS:
        knots = nodes
        basis = np.eye(len(nodes))
    else:
        knots = KNOTS
        basis = _SPLINE(nodes).T
        basis[np.abs(basis) < 1e-12] = 0  # their products would be subnormal, which stalls BLAS
    prior = widths * np.exp(-0.5 * nodes**2)
    arrays = (nodes, np.log(prior / prior.sum()), knots, basis)
    return Grid(*(np.ascontiguousarray(array, dtype=dtype) for array in arrays))
