"""A user's script in a new process with an empty compilation cache."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.slow
def test_script_runs_without_main_guard_compiler_or_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, numpy as np, truecurve as tc\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "problem = tc.CurveModel(lambda x: np.column_stack([x**0, x]), alpha=1, beta=4), [-1, 0, 1], [0, 1, 3]\n"
        "print(*tc.analytic(*problem).weights)\n"
        "print(*tc.find_map(*problem).weights)\n"
        "routes = {}, {'plain': True}, {'nuts_sampler': 'pymc'}, {'method': 'metropolis'}, {'method': 'advi'}\n"
        "for options in routes:\n"
        "    print(*tc.sample(*problem, seed=1, **options).weights)\n"
    )
    environment = os.environ | {"PATH": "", "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}
    process = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=True
    )
    assert_allclose(np.loadtxt(process.stdout.splitlines()), np.tile([16 / 13, 4 / 3], (7, 1)), atol=0.1)
