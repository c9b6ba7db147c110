"""Bayesian curve fitting on PyMC, where every sampled answer comes with a verdict."""

import importlib

import lazy_loader

__version__ = "0.3.0"

# The public names are listed in __init__.pyi. Each module is imported when first used.
_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:  # threads that import scipy.linalg and scipy.special at once can deadlock
        importlib.import_module("scipy.linalg")
    return _load_attribute(name)
