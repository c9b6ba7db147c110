"""A time limit that long computations check between their steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

_deadline = ContextVar("deadline", default=inf)


@contextmanager
def limit_time(seconds: float) -> Iterator[None]:
    token = _deadline.set(monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    """Raise TimeoutError if this thread's time limit has passed."""
    if monotonic() > _deadline.get():
        raise TimeoutError
