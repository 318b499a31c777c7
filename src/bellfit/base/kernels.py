"""Compiled kernels, and the threads that run them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numba

from bellfit.base.forking import refuse_forked

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Sums may be reordered, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def kernel(function: Function) -> Function:
    """Compile a function on first use, and cache it on disk.

    A kernel may call only kernels of its own file: Numba does not see an edit to a callee elsewhere.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, so there is nowhere to cache.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def thread_count() -> int:
    """Return how many threads to use: every core, unless NUMBA_NUM_THREADS says otherwise."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One pool a process, because a forked child does not inherit its parent's threads.
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="bellfit")


def in_threads(job: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Run short jobs side by side, and return their outcomes in order. A job must not call `in_threads` itself.

    Unlike `prange`, this is safe after a fork and from several threads, and Ctrl-C lands between jobs.
    """
    items = list(items)
    if len(items) < 2 or thread_count() == 1:
        return [job(item) for item in items]
    return list(_pool(os.getpid()).map(job, items))


class _BlasLimit:
    """The limit holds for the whole process, so the first caller sets it and only the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limiter: Any = None


_blas = _BlasLimit()


@contextmanager
def repeatable() -> Iterator[None]:
    """Keep linear algebra on one thread, since its rounding changes with their number. Also a decorator."""
    refuse_forked()  # Every fit passes here, and any may call on Polars.
    with _blas.lock:
        if not _blas.callers:
            _blas.limiter = _thread_pools().limit(limits=1, user_api="blas")
        _blas.callers += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.callers -= 1
            if not _blas.callers:
                _blas.limiter.restore_original_limits()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def blocks(length: int, size: int) -> list[slice]:
    """Cut a range into blocks that do not depend on the number of threads, so that results repeat."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
