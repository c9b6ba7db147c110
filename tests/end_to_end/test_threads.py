"""Concurrent fits in threads."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nutpie
import pytest
from helpers import threaded_fits
from helpers.sampler_options import SAMPLER_OPTIONS
from helpers.threaded_fits import make_line_problem

import truecurve as tc
from truecurve.common.threads import GLOBAL_STATE_LOCK


def run_jobs_in_subprocess(thread_count, jobs, **environment):
    # -P keeps the script's directory off sys.path, where a helper module could shadow a library.
    command = [sys.executable, "-P", threaded_fits.__file__, str(thread_count), *jobs]
    process = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.slow
def test_concurrent_float32_fits_match_serial_results_and_preserve_global_state():
    jobs = ["sample", "find_map", "analytic", "misfit", "validate", "prior", "plain", "to_pymc"]
    jobs += ["sample", "find_map", "misfit", "find_map"]
    serial = run_jobs_in_subprocess(1, jobs)
    assert serial["warnings"] == {"ModelWarning": 100, "UserWarning": 1}
    assert not any("Error" in result for result in serial["results"])
    serial["settings"]["floatX"] = "float32"
    assert run_jobs_in_subprocess(8, jobs, PYTENSOR_FLAGS="floatX=float32") == serial


@pytest.mark.slow
def test_threads_populate_empty_cache_and_corrupt_cache_is_reported(tmp_path):
    flags = f"base_compiledir={tmp_path},cxx="
    cold = run_jobs_in_subprocess(8, ["sample"] * 8, PYTENSOR_FLAGS=flags)
    assert cold["results"] == [threaded_fits.run_job("sample")] * 8
    for file in tmp_path.rglob("*.nb[ci]"):
        file.write_bytes(file.read_bytes()[:40])
    *error_messages, map_result = run_jobs_in_subprocess(
        1, ["sample", "plain", "find_map"], PYTENSOR_FLAGS=flags
    )["results"]
    assert all(f"Delete the directory {tmp_path / 'numba'}" in message for message in error_messages), (
        error_messages
    )
    assert map_result == threaded_fits.run_job("find_map")


@pytest.mark.slow
@pytest.mark.parametrize("options", SAMPLER_OPTIONS[:2], ids=str)
def test_chains_run_without_global_lock(options, monkeypatch):
    original, lock_acquired = nutpie.sample, []

    def try_lock():
        lock_acquired.append(GLOBAL_STATE_LOCK.acquire(blocking=False))
        GLOBAL_STATE_LOCK.release()

    def sample_after_lock_check(*args, **kwargs):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(try_lock).result()
        return original(*args, **kwargs)

    monkeypatch.setattr(nutpie, "sample", sample_after_lock_check)
    tc.sample(*make_line_problem(), seed=0, **options)
    assert lock_acquired == [True]
