"""The limit on BLAS's threads, and results that do not depend on the number of cores."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

from irtbench import calibrate, score, with_predictor
from irtbench.irt.simulate import random_abilities, random_bank, simulate_responses
from irtbench.parallel import in_threads, one_thread, row_blocks


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


pytestmark = pytest.mark.skipif(not blas_threads(), reason="this BLAS does not report its threads")


def test_a_blas_that_is_first_used_within_the_limit_is_held_to_it():
    code = """
from threadpoolctl import threadpool_info
from irtbench.parallel import one_thread
with one_thread():
    import scipy.stats
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "{1}"


def test_blocks_run_side_by_side_on_the_threads_that_blas_had_and_gets_back():
    both = threading.Barrier(2, timeout=60)  # only a failing test waits

    def block(number):
        both.wait()
        return number, blas_threads()

    with threadpool_limits(2):
        with one_thread(), one_thread():  # a command, and the fit within it
            assert in_threads(block, range(2)) == [(0, {1}), (1, {1})]
        assert blas_threads() == {2}


def test_a_limit_on_blas_is_a_limit_on_our_threads():
    with threadpool_limits(1), one_thread():
        assert set(in_threads(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}


@pytest.mark.parametrize("shape", [(0, 5), (1, 10**6), (255, 10**5), (1001, 600), (10**5, 0)])
def test_the_blocks_hold_every_row_once_and_in_order(shape):
    rows = np.arange(shape[0])
    assert np.array_equal(np.concatenate([rows[block] for block in row_blocks(*shape)]), rows)


@pytest.mark.parametrize("missing", [0, 0.03])
def test_no_bit_of_a_bank_or_its_scores_depends_on_the_threads(missing):
    responses = simulate_responses(random_bank(760), random_abilities(700), missing=missing)

    def results(threads):
        with threadpool_limits(threads):
            bank = with_predictor(calibrate(responses), responses)
            with one_thread():
                return bank.items, bank.predictor, score(responses, bank)

    for table, expected in zip(results(3), results(1), strict=True):
        assert_frame_equal(table, expected, check_exact=True)
