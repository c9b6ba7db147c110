"""The interface to nutpie's internals."""

import ctypes
import sys

import numba
import numpy as np
import nutpie
import pytest
from helpers.threaded_fits import make_line_problem

import truecurve as tc
from truecurve.common import pymc_guard
from truecurve.inference.mcmc import nutpie_bridge, routes


@pytest.mark.slow
def test_exception_in_density_returns_recoverable_error_code():
    @numba.njit
    def compute_density(position):
        if position[0] < 0:
            raise ValueError("outside")
        return np.array(-position[0]), -np.ones(1)

    vector = numba.types.CPointer(numba.types.double)
    source = nutpie_bridge._DENSITY_CALLBACK_SOURCE.format(entries=0, arrays="()")
    callback = nutpie_bridge._compile_callback(
        source, (numba.types.int64, vector, vector, vector), None, compute_density
    )
    gradient, value = ctypes.c_double(), ctypes.c_double()
    assert callback.ctypes(1, ctypes.c_double(2), gradient, value, None) == 0
    assert (value.value, gradient.value) == (-2, -1)
    assert callback.ctypes(1, ctypes.c_double(-2), gradient, value, None) > 0


@pytest.mark.slow
def test_missing_nutpie_internal_breaks_only_default_route(monkeypatch):
    monkeypatch.delattr(nutpie.compile_pymc, "address_as_void_pointer")
    monkeypatch.delitem(sys.modules, nutpie_bridge.__name__)
    pymc_guard.import_with_lock.cache_clear()
    with pytest.raises(
        ImportError, match="address_as_void_pointer"
    ):  # no version hint for the tested version
        tc.sample(*make_line_problem())
    monkeypatch.setitem(routes._TESTED_VERSIONS, "nutpie", "0.16.0")
    with pytest.raises(RuntimeError, match=r"tested with nutpie 0\.16\.0.* plain=True"):
        tc.sample(*make_line_problem())
    assert tc.find_map(*make_line_problem()).weights == pytest.approx(
        tc.analytic(*make_line_problem()).weights
    )
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, nutpie_bridge.__name__, None)  # nutpie's own compiler needs the name
    assert tc.sample(*make_line_problem(), plain=True, seed=0).weights == pytest.approx(
        tc.analytic(*make_line_problem()).weights, abs=0.05
    )
