"""Importing a subpackage does not import large dependencies that it does not need."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_integrator_imports_no_large_dependency():
    program = """
import sys
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
integrate(Density(("a", "b"), lambda x: -(x**2).sum(axis=1), lambda z: z), progress=False)
print({"scipy.stats", "scipy.optimize", "scipy.interpolate", "pandas", "pymc", "rich"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.slow
def test_io_imports_neither_pandas_nor_pyarrow():
    program = "import sys, truecurve.io; assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
