"""Run row blocks on threads, with BLAS held to one thread meanwhile.

The blocks do not depend on the number of threads and their results are added in order, so
neither do the answers.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the libraries are listed)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLOCK_CELLS = 2**19
_BLOCK_ROWS = (256, 2**15)


class _Hold:
    """BLAS settings are process-wide, so concurrent fits share one hold on them."""

    lock = threading.Lock()
    holders = 0
    limits: Sequence[int] = ()


@functools.cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="ordstat")


def _restore_limits() -> None:
    for library, limit in zip(_libraries(), _Hold.limits, strict=True):
        library.set_num_threads(limit)


def _reset_after_fork() -> None:
    if _Hold.holders:
        _restore_limits()
    _Hold.lock, _Hold.holders = threading.Lock(), 0
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number of threads that it was allowed."""
    with _Hold.lock:
        if not _Hold.holders:
            _Hold.limits = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _Hold.holders += 1
    try:
        yield max(_Hold.limits, default=1)
    finally:
        with _Hold.lock:
            _Hold.holders -= 1
            if not _Hold.holders:
                _restore_limits()


def row_slices(n_rows: int, width: int, at_least: int = 0) -> list[slice]:
    """Split rows evenly into blocks whose temporaries, `width` to a row, stay in cache."""
    size = max(min(_BLOCK_CELLS // max(width, 1), _BLOCK_ROWS[1]), _BLOCK_ROWS[0], at_least)
    if n_rows <= size:
        return [slice(0, n_rows)]
    n_blocks = 2 * -(-n_rows // (2 * size))
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function` of each item in order, with few results waiting at any time."""
    if len(items) == 1:
        yield function(items[0])
        return
    with serial_blas() as workers:
        if workers == 1:
            yield from map(function, items)
            return
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(_pool(workers).submit(function, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
