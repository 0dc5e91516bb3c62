import numpy as np
import pytest


@pytest.fixture
def two_by_two(labelled):
    """Two models, from the counts of items that both, only m0, only m1 and neither got right."""

    def build(*counts):
        return labelled([np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts)])

    return build
