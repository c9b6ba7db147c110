"""Real and simulated problems with correlated, varying and scattered noise."""

from oracles.reference_data import load_classic_columns, load_co2

import truecurve as tc
from studies.noise_processes import make_ar1_sampler

# Values are (model, function that loads x, t and sigma).
REAL_DATA_CASES = {
    "CO₂, `Correlated()`": (tc.CurveModel(tc.Spline(30) + tc.Fourier(4, 1), noise=tc.Correlated()), load_co2),
    "mcycle, `Varying()`": (
        tc.CurveModel(tc.Spline(), noise=tc.Varying()),
        lambda: load_classic_columns("mcycle", "times", "accel"),
    ),
    "lidar, `Varying()`": (
        tc.CurveModel(tc.Spline(), noise=tc.Varying()),
        lambda: load_classic_columns("lidar", "range", "logratio"),
    ),
    "Hogg, `Scatter()`": (
        tc.CurveModel(tc.Polynomial(1), noise=tc.Scatter()),
        lambda: load_classic_columns("hogg2010", "x", "y", "sigma_y"),
    ),
}


def compute_mcycle_early_band_widths():
    """Return the widths of the 95% predictive intervals before 14 ms, where mcycle's noise is smallest."""
    x, t, _ = load_classic_columns("mcycle", "times", "accel")
    low, high = tc.analytic(REAL_DATA_CASES["mcycle, `Varying()`"][0], x, t).predict(x[x < 14]).interval()
    return high - low


# Values are (noise model, function of (generator, x) that draws the noise).
SLOPE_COVERAGE_CASES = {
    **{f"AR(1) at {rho}": (tc.Correlated(), make_ar1_sampler(rho)) for rho in (0, 0.5, 0.8)},
    "Growing tenfold": (tc.Varying(), lambda generator, x: generator.normal(0, 0.2 + 1.8 * x)),
}
