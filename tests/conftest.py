import gc
import os

os.environ["MPLBACKEND"] = "agg"
# Idle OpenBLAS threads spin on the other worker's core. A limit of one thread would disable the tests of that limit.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import matplotlib.pyplot as plt
import numpy as np
import pytest
from support import make_sine_data

import truecurve as tc

# These have the longest tests. They run first, so that no worker ends the run alone on one of them.
FIRST_MODULES = ("test_cold_start.py", "test_notebooks.py", "test_threads.py")
GC_THRESHOLD = 50_000


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST_MODULES)


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, and collect less often while Numba compiles."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def textbook():
    return tc.CurveModel(tc.Polynomial(9), alpha=0.005, beta=11.1), *make_sine_data(10)


@pytest.fixture(scope="session")
def exact(textbook):
    return tc.analytic(*textbook)


@pytest.fixture(scope="session")
def nuts(textbook):
    return tc.sample(*textbook, seed=1)


@pytest.fixture
def case_a():
    """Posterior mean [16/13, 4/3] and covariance diag(1/13, 1/9), worked by hand."""
    return tc.CurveModel(tc.Polynomial(1), alpha=1, beta=4), np.array([-1.0, 0, 1]), np.array([0.0, 1, 3])
