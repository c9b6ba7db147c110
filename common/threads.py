"""Threading utilities: a lock for process-wide settings, a BLAS thread limit, and a parallel map."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache, wraps
from typing import Any

from threadpoolctl import ThreadpoolController

_MAX_WORKERS = 4  # more would contend for the GIL

# Held while emitting a warning, or modifying the warning filters or another process-wide setting.
GLOBAL_STATE_LOCK = threading.RLock()


class _BlasLimit:
    """A reference-counted limit: the first fit to start sets process-wide pools, and the last to end restores them."""

    def __init__(self) -> None:
        self._lock, self._active_fit_count = threading.Lock(), 0
        self._original_thread_counts: list[int] = []

    @contextmanager
    def acquire(self) -> Iterator[None]:
        with ExitStack() as stack:
            with self._lock:
                process_wide, thread_local = _find_blas_libraries()
                if not self._active_fit_count:
                    self._original_thread_counts = [library.num_threads for library in process_wide]
                    _set_thread_counts(process_wide, [1] * len(process_wide))
                self._active_fit_count += 1
                stack.callback(self._release, process_wide)
            for library in thread_local:
                stack.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
            yield

    def _release(self, process_wide: list[Any]) -> None:
        with self._lock:
            self._active_fit_count -= 1
            if not self._active_fit_count:
                _set_thread_counts(process_wide, self._original_thread_counts)


_BLAS_LIMIT = _BlasLimit()


def limit_blas_threads[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` to run with one BLAS thread.

    The matrices are too small to parallelize, and idle BLAS threads busy-wait on the sampler's cores.
    """

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with _BLAS_LIMIT.acquire():
            return function(*args, **kwargs)

    return wrapper


def _set_thread_counts(libraries: list[Any], thread_counts: list[int]) -> None:
    # threadpoolctl ignores other threads until the one that set a count exits a `with`, hence this empty limit.
    with _get_controller().select(user_api=[]).limit():
        for library, count in zip(libraries, thread_counts, strict=True):
            library.set_num_threads(count)


@cache
def _find_blas_libraries() -> tuple[list[Any], list[Any]]:
    """Return the BLAS libraries with a process-wide thread count, and those with a thread-local one."""
    libraries = _get_controller().select(user_api="blas").lib_controllers
    thread_local = [
        library
        for library in libraries
        if (library.internal_api, getattr(library, "threading_layer", None)) == ("openblas", "openmp")
        or library.internal_api == "mkl"
    ]
    return [library for library in libraries if library not in thread_local], thread_local


@cache
def _get_controller() -> Any:
    return ThreadpoolController()


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `function` over `items` in a thread pool, for NumPy operations that release the GIL."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(len(items), os.cpu_count() or 1, _MAX_WORKERS)) as pool:
        # A copy of the context carries NumPy's error state.
        contexts = [copy_context() for _ in items]
        return list(pool.map(lambda context, item: context.run(function, item), contexts, items))
