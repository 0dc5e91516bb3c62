"""Anderson's (1965) acceleration of EM: jump to the mix of recent steps that most nearly cancels.

That finds a point where the step vanishes, be it a maximum or a saddle. A 3PL item between two optima is near
a saddle, where the plain method holds it for ever. So an item that moves far more than the rest is left to
EM, and a jump against the direction of EM is not taken.
"""

from collections import deque

import numpy as np

_MOST_STEPS = 11
_FEWEST_STEPS = 3
_OUTLYING = 5.0  # an item's step, over the mean of all items'
_TOLERATED_GROWTH = 3.0  # of the mean step. The log-posterior is no guide: holding the scale can lower it.


class Anderson:
    """The recent steps of EM, and where they led."""

    def __init__(self) -> None:
        self._steps: deque[np.ndarray] = deque(maxlen=_MOST_STEPS)
        self._results: deque[np.ndarray] = deque(maxlen=_MOST_STEPS)
        self._longest_tolerated = np.inf

    def next(self, items: np.ndarray, improved: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Where to go on from, given that EM leads from `items` to `improved`."""
        self._steps.append((improved - items).T)
        steps = in_standard_errors(np.array(self._steps).mT, factors)
        lengths = np.sqrt(np.einsum("spi,spi->si", steps, steps))
        typical = lengths.mean(axis=1)
        if self._results and not typical[-1] <= self._longest_tolerated:
            before_the_jump = self._results[-1]
            self._results.clear()
            self._steps.clear()
            return before_the_jump
        self._results.append(improved)
        self._longest_tolerated = np.inf
        if len(steps) < _FEWEST_STEPS:
            return improved

        excess = (lengths / (_OUTLYING * typical[:, None] + 1e-30)).max(axis=0)
        mix = _cancelling_mix(steps / np.maximum(excess, 1) ** 2)
        jump = np.tensordot(mix, np.array(self._results) - improved, axes=1)
        jump[excess > 1] = 0
        if np.vdot(steps[-1] + in_standard_errors(jump, factors), steps[-1]) < 0:
            return improved
        self._longest_tolerated = _TOLERATED_GROWTH * typical[-1]
        return improved + jump


def in_standard_errors(steps: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Steps of shape (..., items, p), each times its item's Cholesky factor, as (..., p, items)."""
    return np.einsum("...pi,qpi->...qi", np.ascontiguousarray(steps.mT), np.ascontiguousarray(factors.T))


def _cancelling_mix(steps: np.ndarray) -> np.ndarray:
    """The weights, summing to 1, that make the weighted sum of the steps shortest."""
    flat = steps.reshape(len(steps), -1)
    differences = flat[1:] - flat[:-1]
    gram = differences @ differences.T
    shares = np.linalg.lstsq(gram + 1e-8 * np.diag(np.diag(gram)), differences @ flat[-1], rcond=None)[0]
    return np.diff(np.concatenate([[0], shares, [1]]))
