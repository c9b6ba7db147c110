"""Thread-safe calls to PyMC, independent of its configuration.

PyMC, PyTensor and Numba modify process-wide settings and warning filters while they build and compile a
graph, so a lock serializes those steps. nutpie's chains modify neither, and run without the lock.
"""

import importlib
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pickle import UnpicklingError
from typing import Any

from truecurve.common.garbage_collection import raise_gc_threshold
from truecurve.common.threads import GLOBAL_STATE_LOCK


class _SamplerInterrupt(BaseException):
    """A replacement for KeyboardInterrupt that PyMC does not catch."""


@cache
def import_with_lock(module_name: str) -> Any:
    """Import PyMC or a dependent module under the lock. Concurrent imports can see it partially initialized."""
    with GLOBAL_STATE_LOCK, raise_gc_threshold():
        importlib.import_module("scipy.linalg")  # first, as in truecurve.__getattr__
        return importlib.import_module(module_name)


def check_numba_jit() -> None:
    """Raise RuntimeError if Numba's JIT is disabled. Call it before compiling for a sampler."""
    if import_with_lock("numba").config.DISABLE_JIT:
        raise RuntimeError(
            "Sampling needs Numba's compiler, which NUMBA_DISABLE_JIT has turned off. "
            "Unset it, or use analytic() or find_map()."
        )
    import_with_lock("pytensor.link.numba.dispatch")  # installs warning filters that pymc_guard would discard


@contextmanager
def pymc_guard(*, use_configured_floatx: bool = False) -> Iterator[None]:
    """Build, compile or run a graph under the global lock, in float64, and propagate Ctrl-C. Reentrant.

    Warning filters are restored on exit. Filters added inside affect other threads, so keep them specific.
    `use_configured_floatx` keeps the user's floatX, which a model needs if the user passes it to PyMC.
    """
    import_with_lock("pymc")
    config = import_with_lock("pytensor").config
    flags = {} if use_configured_floatx else {"floatX": "float64"}
    with (
        GLOBAL_STATE_LOCK,
        warnings.catch_warnings(),
        config.change_flags(**flags),
        raise_gc_threshold(),
        _propagate_interrupt(),
    ):
        try:
            yield
        except (UnpicklingError, EOFError) as error:
            raise RuntimeError(
                f"The compiler's cache is corrupt ({error}). Delete the directory "
                f"{config.base_compiledir / 'numba'}, which will be rebuilt."
            ) from error


def with_pymc_guard[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` to run inside `pymc_guard`."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with pymc_guard():
            return function(*args, **kwargs)

    return wrapper


@contextmanager
def _propagate_interrupt() -> Iterator[None]:
    """Propagate KeyboardInterrupt through PyMC, which would return a partial trace or start the next chain."""
    original_handler, is_interrupted = signal.getsignal(signal.SIGINT), False
    if threading.current_thread() is not threading.main_thread() or not callable(original_handler):
        yield
        return

    def handle_sigint(signal_number: int, frame: Any) -> None:
        nonlocal is_interrupted
        try:
            original_handler(signal_number, frame)
        except KeyboardInterrupt, _SamplerInterrupt:
            is_interrupted = True
            raise _SamplerInterrupt from None

    try:
        signal.signal(signal.SIGINT, handle_sigint)
        yield
    finally:
        signal.signal(signal.SIGINT, original_handler)
        if is_interrupted:  # even if compiled code suppressed the exception or replaced it
            raise KeyboardInterrupt from None
