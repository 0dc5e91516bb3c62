"""Large work in pieces: blocks of rows, threads for the EM, and processes for independent tasks.

No result depends on the number of cores. BLAS sums in an order that its thread count sets, so it gets one
thread, and our own pieces depend on the table's shape alone. That is also faster on a busy machine, where
BLAS's threads spin while they wait for each other.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, and a limit reaches only what is loaded.
from threadpoolctl import ThreadpoolController, threadpool_limits
from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")

JOBS_VARIABLE = "IRTBENCH_JOBS"
_MOST_CORES = 4  # by default; each worker process holds its own copy of the data
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def row_blocks(n_rows: int, n_columns: int, *, cells: int = 2**16, fewest: int = 1) -> list[slice]:
    """Runs of `fewest` rows or more, of about `cells` cells each. There is at least one."""
    step = max(fewest, cells // max(n_columns, 1))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, within a block or as a decorator. `in_threads` gets those that it had."""
    n_threads = min([_MOST_CORES, *(blas.num_threads for blas in _blas().lib_controllers)])
    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        outer = _pool.set(pool if n_threads > 1 else _pool.get())
        try:
            yield
        finally:
            _pool.reset(outer)


@cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController().select(user_api="blas")


def in_threads(function: Callable[[Task], Result], blocks: Sequence[Task]) -> list[Result]:
    """`function` of each block, in order. Within `one_thread`, they run side by side."""
    pool = _pool.get()
    return list(map(function, blocks) if pool is None or len(blocks) < 2 else pool.map(function, blocks))


def task_seeds(seed: int, count: int) -> list[int]:
    """Independent seeds, one per task. The first n are the same for any larger count."""
    return [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(count)]


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], *, label: str | None = None
) -> list[Result]:
    """`function` of each task, in order, in worker processes. A `label` shows progress.

    `IRTBENCH_JOBS` sets the number of workers, and `joblib.parallel_config` the backend.
    """
    import joblib  # every command loads this module, and none needs joblib

    calls = [joblib.delayed(_run_task)(function, task) for task in tasks]
    jobs = int(os.environ.get(JOBS_VARIABLE) or min(joblib.cpu_count(), _MOST_CORES))
    pool = joblib.Parallel(jobs, return_as="generator", initializer=_start_worker, initargs=(os.getpid(),))
    return list(tqdm(pool(calls), label, len(calls), disable=label is None, leave=False, mininterval=1))


def _run_task(function: Callable[[Task], Result], task: Task) -> Result:
    with threadpool_limits(1):
        return function(task)


def _start_worker(caller: int) -> None:
    # An interrupt reaches the whole process group. The caller reports it, and ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=_exit_with, args=(caller,), daemon=True).start()


def _exit_with(caller: int) -> None:
    """End this worker soon after its caller, which cannot tidy up if it is killed."""
    parent = os.getppid()
    with suppress(ProcessLookupError):
        while os.getppid() == parent:
            os.kill(caller, 0)  # signal 0 only asks whether the caller exists: it may have died first
            time.sleep(0.5)
    os._exit(1)
