"""The parameter table and noise description of a printed fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies.model_selection import make_dates

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.parametrize(
    ("frequency", "unit", "days_per_unit"),
    [("MS", "year", 365.25), ("D", "day", 1), ("s", "second", 1 / 86400)],
)
def test_slope_time_unit_depends_on_x_range(frequency, unit, days_per_unit):
    generator = np.random.default_rng(0)
    x = pd.Series(make_dates(48, frequency), name="when")
    elapsed = np.asarray((x - x[0]) / pd.Timedelta(days=1)) / days_per_unit
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(2)), x, generator.normal(3 * elapsed + elapsed**2, 1e-4))
    table = fit.build_report().table.set_index("weight")
    assert_allclose(table["mean"][[f"when, per {unit}", f"when^2, per {unit}^2"]], [3, 1], rtol=1e-3)
    assert fit.weights[1] == pytest.approx(3 / days_per_unit, rel=1e-3)


def test_report_omits_spline_and_noise_coefficients():
    generator, x = np.random.default_rng(0), np.linspace(0, 1, 100)
    t = generator.normal(np.sin(6 * x), 0.05 * 10**x)
    fit = tc.analytic(tc.CurveModel(tc.Spline(8), noise=tc.Varying(1)), x, t)
    assert list(fit.build_report().table["weight"]) == ["constant", "x"]
    assert "noise_cos" not in repr(fit)
    assert f"The noise sd runs from {fit.noise_sd(0).mean[0]:.2g}"[:-1] in repr(fit)
