"""The modules that a closed-form fit imports in a new interpreter."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_closed_form_fit_does_not_import_heavy_dependencies():
    script = (
        "import sys, truecurve as tc\n"
        "fit = tc.analytic(tc.CurveModel(tc.Polynomial(1)), [0, 1, 2, 3], [0, 1, 1, 3])\n"
        "fit.predict([1.5]).interval(); tc.maximum_likelihood(fit.model, [0, 1], [0, 1])\n"
        "assert not {'pymc', 'pytensor', 'matplotlib', 'pandas', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
