"""Process-wide settings: BLAS threads, Numba, floatX and garbage collection."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import pytensor
import pytest
from helpers.sampler_options import SAMPLER_OPTIONS
from helpers.threaded_fits import make_line_problem
from threadpoolctl import threadpool_info

import truecurve as tc
from truecurve.common.threads import limit_blas_threads


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_limit_lasts_until_last_overlapping_fit_ends():
    first_entered, second_entered = threading.Event(), threading.Event()

    @limit_blas_threads
    def run_first_fit():
        first_entered.set()
        second_entered.wait(10)

    @limit_blas_threads
    def run_second_fit(first_future):
        second_entered.set()
        first_future.result()
        return get_blas_thread_counts()

    initial_counts = get_blas_thread_counts()
    with ThreadPoolExecutor(1) as pool:
        first_future = pool.submit(run_first_fit)
        first_entered.wait(10)
        limited_counts = run_second_fit(first_future)
    assert (limited_counts, get_blas_thread_counts()) == ({1}, initial_counts)


@pytest.mark.parametrize("options", SAMPLER_OPTIONS, ids=str)
def test_sampling_with_jit_disabled_raises(options, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        tc.sample(*make_line_problem(), **options)


def test_float32_applies_to_exported_model_and_prevents_reference():
    model, x, t = make_line_problem()
    with pytensor.config.change_flags(floatX="float32"):
        pymc_model = model.to_pymc(x, t)
        assert pymc_model["w"].dtype == "float32"
        with pytest.raises(ValueError, match="floatX set to float64"):
            tc.analytic_from_pymc(pymc_model)


@pytest.mark.slow
def test_garbage_collection_threshold_is_restored(textbook):
    initial_threshold = gc.get_threshold()
    tc.find_map(*textbook)
    assert gc.get_threshold() == initial_threshold
