"""Timing functions and simulated data for the speed benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

ALPHA, BETA, DEGREE = 0.005, 11.1, 9


def simulate_sine_data(row_count, seed=0):
    generator = np.random.default_rng(seed)
    x = np.linspace(0, 1, row_count) if row_count <= 10 else generator.uniform(size=row_count)
    return x, np.sin(2 * np.pi * x) + generator.normal(0, 0.3, row_count)


def measure_cpu_time(function, *arguments):
    """Return the result of `function(*arguments)` and its CPU seconds, summed over threads."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def measure_wall_time(task, repeat_count=5, warm_up=True):
    """Return the median wall-clock seconds of `task(seed)` over `repeat_count` seeds, and the list of results."""
    if warm_up:
        task(repeat_count)
    seconds, results = [], []
    for seed in range(repeat_count):
        start = time.perf_counter()
        results.append(task(seed))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), results


def make_subprocess_task(*arguments, cold_cache=False):
    """Return a task that runs Python with `arguments` in a new process. `cold_cache` uses an empty compiler cache."""

    def run_subprocess(seed):
        with tempfile.TemporaryDirectory() as directory:
            flags = {"PYTENSOR_FLAGS": f"base_compiledir={directory}"} if cold_cache else {}
            subprocess.run(
                [sys.executable, *arguments],
                env=os.environ | flags,
                cwd=directory,
                check=True,
                capture_output=True,
            )

    return run_subprocess


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
