"""The few items from which a ridge regression best predicts some targets."""

import numpy as np

_CANDIDATES = 24


def forward_selection(features: np.ndarray, targets: np.ndarray, ridge: float, count: int) -> np.ndarray:
    """The positions of `count` items, each the one that most lowers the penalised squared error.

    `features` is (models, items) and `targets` is (models, k). There is no intercept, and `ridge` is added
    to each item's mean square. Ties go to the first item. Products are taken in the features' precision.
    """
    n_models, n_items = features.shape
    covariance = (targets.astype(features.dtype).T @ features).astype(float) / n_models
    variance = np.mean(features**2, axis=0, dtype=float) + ridge
    basis = np.zeros((count, n_items))  # a pivoted Cholesky factor
    chosen: list[int] = []
    products: dict[int, np.ndarray] = {}
    for row in basis:
        gain = np.sum(covariance**2, axis=0) / variance
        gain[chosen] = -1
        item = int((gain >= gain.max() * (1 - 1e-9)).argmax())  # identical items tie on every processor
        if item not in products:
            # One pass over the matrix serves the runners-up too, which are often chosen next.
            leaders = {item, *np.argsort(-gain)[:_CANDIDATES].tolist()}
            wanted = sorted(leaders - products.keys())
            products.update(zip(wanted, features[:, wanted].T @ features, strict=True))
        pivot = np.sqrt(variance[item])
        row[:] = (products[item] / n_models - basis[: len(chosen), item] @ basis[: len(chosen)]) / pivot
        covariance -= np.outer(covariance[:, item] / pivot, row)
        variance -= row**2
        chosen.append(item)
    return np.array(chosen)
