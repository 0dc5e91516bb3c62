"""Large tables, worked on a block at a time, on the threads that BLAS would otherwise have taken.

BLAS's own threads spin while they wait for each other, which on a busy machine doubles the time of a fit.
Their number also sets the order of its sums, and so the last bit of a result. Our threads sleep, and our
blocks depend on the table's shape alone.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from threading import Event
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

_MOST_THREADS = 4
_CACHED_CELLS = 2**16
_CELLS_TO_HALVE = 2**19  # a smaller product ends before a second thread has paid for its start
_CELLS_TO_QUARTER = 2**23
_FEWEST_SHARED_ROWS = 128
_blas_limited: ContextVar[bool] = ContextVar("blas_limited", default=False)
_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, within a block or as a decorator. `in_threads` may use the others.

    Those last as long as the block, since starting one costs a fifth of a small E-step.
    """
    if _blas_limited.get():
        yield
        return
    others = min([_MOST_THREADS, *(blas.num_threads for blas in _controller().lib_controllers)]) - 1
    with _controller().limit(limits=1), ThreadPoolExecutor(others) if others > 0 else nullcontext() as pool:
        limited, helpers = _blas_limited.set(True), _helpers.set(pool)
        try:
            yield
        finally:
            _blas_limited.reset(limited)
            _helpers.reset(helpers)


@one_thread()
def in_threads(function: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """`function` of each block, in order. It gains where the time goes into NumPy's longer calls.

    A call from within a block runs on that block's thread. After an interrupt, it ends the block.
    """
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError
    pool = _helpers.get()
    if pool is None or len(blocks) < 2 or abandoned is not None:
        return list(map(function, blocks))
    abandoned = Event()
    context = copy_context()  # it holds the caller's `np.errstate`
    context.run(_abandoned.set, abandoned)

    def work(block: Block) -> Result:
        return context.copy().run(function, block)

    futures: list[Future[Result]] = []
    try:
        futures.extend(pool.submit(work, block) for block in blocks)
        for number in reversed(range(len(blocks))):  # this thread works from the other end
            if not futures[number].cancel():
                break
            futures[number] = Future()
            try:
                futures[number].set_result(work(blocks[number]))
            except Exception as error:  # an earlier block's error comes first, as on one thread
                futures[number].set_exception(error)
        return [future.result() for future in futures]
    finally:
        abandoned.set()
        wait([future for future in futures if not future.cancel()])


def row_blocks(n_rows: int, n_columns: int, *, cells: int = _CACHED_CELLS, fewest: int = 1) -> list[slice]:
    """Runs of `fewest` rows or more that stay in the processor's cache. There is at least one."""
    step = max(fewest, cells // max(n_columns, 1))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def row_shares(n_rows: int, n_columns: int) -> list[slice]:
    """One, two or four equal runs of rows, for matrix products, which are best left large."""
    count = 2 ** sum(n_rows * n_columns >= least for least in (_CELLS_TO_HALVE, _CELLS_TO_QUARTER))
    while count > 1 and n_rows < count * _FEWEST_SHARED_ROWS:
        count //= 2
    return [slice(*ends) for ends in pairwise(n_rows * share // count for share in range(count + 1))]


@cache
def _controller() -> ThreadpoolController:
    """Finding the loaded libraries takes as long as a small fit."""
    return ThreadpoolController().select(user_api="blas")
