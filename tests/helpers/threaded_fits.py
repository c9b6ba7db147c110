"""Prints, as JSON, the results of a set of fits and the global state afterwards. Run it in its own process.

Usage: threaded_fits.py THREAD_COUNT JOB...
"""

import hashlib
import json
import logging
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info

import truecurve as tc

X = np.linspace(0, 1, 20)
T = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.3, 20)


def make_line_problem(beta=11.1):
    return tc.CurveModel(tc.Polynomial(1), alpha=0.005, beta=beta), X, T


def sample_weights(**options):
    return tc.sample(*make_line_problem(), seed=1, **options).draws.weights


def compute_verdict_bytes():
    verdict = tc.validate(tc.sample(*make_line_problem(), seed=2), tc.analytic(*make_line_problem()))
    return np.frombuffer(str(verdict).encode(), np.uint8)


JOBS = {
    "sample": sample_weights,
    "find_map": lambda: tc.find_map(*make_line_problem()).weights,
    "analytic": lambda: tc.analytic(*make_line_problem()).weights,
    "misfit": lambda: [tc.analytic(*make_line_problem(beta=1e4)).weights for _ in range(50)],
    "validate": compute_verdict_bytes,
    "prior": lambda: tc.prior_predictive(*make_line_problem(), draws=20, seed=3).t,
    "to_pymc": lambda: make_line_problem()[0].to_pymc(X, T)["w"].ndim,
    "plain": lambda: sample_weights(plain=True),
    "pymc": lambda: sample_weights(nuts_sampler="pymc", draws=500, tune=200, chains=2),
    "metropolis": lambda: sample_weights(method="metropolis", draws=100, tune=100),
    "advi": lambda: sample_weights(method="advi", tune=500),
}


def run_job(job):
    try:
        return hashlib.sha256(np.array(JOBS[job]()).tobytes()).hexdigest()
    except RuntimeError as error:
        return f"RuntimeError: {error}"


def main(thread_count, jobs):
    warning_categories = []
    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, category, *_: warning_categories.append(category.__name__)
    with ThreadPoolExecutor(thread_count) as pool:
        results = list(pool.map(run_job, jobs))
    warnings.warn("Warnings are still reported after the fits.", UserWarning, stacklevel=1)
    from pytensor import config

    return {
        "results": results,
        "warnings": Counter(warning_categories),
        # Libraries add filters for their own warnings as they are imported.
        "filters": sorted(
            str(entry) for entry in warnings.filters if entry[1] is None and entry[2].__module__ == "builtins"
        ),
        "settings": {
            name: str(getattr(config, name)) for name in ("mode", "floatX", "linker", "optimizer", "cxx")
        },
        "loggers": [logging.getLogger(name).level for name in ("", "pymc", "pymc.sampling.mcmc", "pytensor")],
        "blas": sorted(
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        ),
    }


if __name__ == "__main__":
    print(json.dumps(main(int(sys.argv[1]), sys.argv[2:])))
