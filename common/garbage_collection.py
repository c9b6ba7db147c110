"""Tuning of the cyclic garbage collector, which by default takes a fifth of PyMC's import time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_GC_THRESHOLD = 200_000  # allocations between collections; Python's default is a few hundred or thousand


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Temporarily raise the process-wide collection threshold, for code that allocates many long-lived objects."""
    original_thresholds = gc.get_threshold()
    gc.set_threshold(original_thresholds[0] and max(original_thresholds[0], _GC_THRESHOLD))
    try:
        yield
    finally:
        gc.set_threshold(*original_thresholds)
