"""`fit_batch` beside loops of SciPy's `curve_fit` and of lmfit, which start within 10% of the truth.

Times are by the clock, since `fit_batch` uses several cores. A loop is timed on at most 1,000 curves.
Usage: python benchmarks/batches.py [least-squares | posterior | dask]
"""

import resource
import time
import warnings

import lmfit
import numpy as np
from lmfit_peer import NOISE_SD, TERMS
from markdown_table import print_selected_tables, print_table
from scipy.optimize import curve_fit

import truecurve as tc

MAX_LOOP_COUNT = 1000


def simulate_curves(term, curve_count, row_count, seed):
    (function, ranges), generator, x = TERMS[term], np.random.default_rng(seed), np.linspace(0, 10, row_count)
    truths = np.array(
        [np.ones(curve_count), *(generator.uniform(*bounds, curve_count) for bounds in ranges.values())]
    )
    return (
        x,
        generator.normal(function(x, *truths[..., None]), NOISE_SD),
        (truths * generator.uniform(0.9, 1.1, truths.shape)).T,
    )


def run_scipy_loop(term, x, t, starts):
    failure_count = 0
    for curve, start in zip(t, starts, strict=True):
        try:
            curve_fit(TERMS[term][0], x, curve, start)
        except RuntimeError:
            failure_count += 1
    return failure_count


def run_lmfit_loop(term, x, t, starts):
    peer = lmfit.Model(TERMS[term][0])
    results = (
        peer.fit(curve, x=x, **dict(zip(peer.param_names, start, strict=True)))
        for curve, start in zip(t, starts, strict=True)
    )
    return sum(not result.success for result in results)


def build_row(term, curve_count, row_count, method, run_loop, loop_count):
    x, t, starts = simulate_curves(term, curve_count, row_count, seed=curve_count + row_count)
    tc.fit_batch(tc.CurveModel(term()), x, t[:4], method)  # excludes import time
    start = time.perf_counter()
    batch = tc.fit_batch(tc.CurveModel(term()), x, t, method)
    batch.summary()
    middle = time.perf_counter()
    peer_failure_count = run_loop(term, x, t[:loop_count], starts[:loop_count])
    seconds, peer_seconds = (middle - start) / curve_count, (time.perf_counter() - middle) / loop_count
    return (
        f"`{term.__name__}`",
        f"{curve_count:,} x {row_count}",
        f"{1e6 * seconds:,.0f}",
        f"{1e6 * peer_seconds:,.0f}",
        f"{peer_seconds / seconds:.2g}x",
        f"{np.sum(~batch.status.ok)} / {peer_failure_count}",
        f"{batch.status.error.max():.4f}",
    )


def print_speed_table(method, curve_counts, run_loop, loop_count):
    rows = (
        build_row(term, curve_count, row_count, method, run_loop, loop_count)
        for term in (tc.Decay, tc.Logistic, tc.Peak)
        for curve_count in curve_counts
        for row_count in (16, 100)
    )
    print_table(
        ["Term", "Curves x rows", "µs a curve", "Peer", "Ratio", "Failures / peer's", "Largest error"], rows
    )


def simulate_block(block, block_id):
    return simulate_curves(tc.Logistic, *block.shape, seed=block_id)[1]


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def print_dask_table(curve_count=1_000_000, row_count=16):
    import dask.array as da
    from distributed import Client

    t = da.empty((curve_count, row_count), chunks=(50_000, -1)).map_blocks(
        simulate_block, meta=np.empty((0, 0))
    )
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        start = time.perf_counter()
        batch = tc.fit_batch(
            tc.CurveModel(tc.Logistic()), np.linspace(0, 10, row_count), t, "maximum_likelihood"
        )
        row = (
            f"{len(batch):,}",
            f"{time.perf_counter() - start:.0f}",
            np.sum(~batch.status.ok),
            f"{max(client.run(get_peak_megabytes).values()):.0f}",
        )
    print_table(["Curves", "Seconds", "Failures", "Peak MB of a worker"], [row])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_selected_tables(
        {
            "least-squares": lambda: print_speed_table(
                "maximum_likelihood", (1000, 100_000), run_scipy_loop, MAX_LOOP_COUNT
            ),
            "posterior": lambda: print_speed_table("analytic", (1000,), run_lmfit_loop, 200),
            "dask": print_dask_table,
        }
    )
