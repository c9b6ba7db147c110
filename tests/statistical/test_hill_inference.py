"""Hill's intervals cover, and NUTS samples it with doses of 0 and a `Positive()` coefficient."""

import numpy as np
import pytest
from scipy import stats
from studies.hill_coverage import DOSES, NOISE_SD, count_covered

import truecurve as tc

pytestmark = [pytest.mark.statistical, pytest.mark.slow]

DATA_SET_COUNT = 10


def test_intervals_cover_when_ec50_is_near_the_highest_dose():
    counts = count_covered({"bottom": 5, "top": 95, "ec50": 8, "slope": 1}, DATA_SET_COUNT, seed=0)
    assert min(counts.values()) >= stats.binom.ppf(1e-3, DATA_SET_COUNT, 0.95)


def test_nuts_agrees_with_the_reference_where_bottom_is_near_zero():
    t = np.random.default_rng(0).normal(100 * DOSES / (0.3 + DOSES), NOISE_SD)
    model = tc.CurveModel(tc.Hill(bottom=tc.Positive()))
    fit = tc.sample(model, DOSES, t, seed=0)
    assert fit.run.audit.passed
    assert tc.validate(fit, tc.analytic(model, DOSES, t)).verdict == "agrees"
    values = fit.pointwise().posterior.isel(chain=0, draw=0)
    powers = (DOSES / values["ec50"].item()) ** values["slope"].item()
    columns = np.column_stack([np.ones(len(DOSES)), powers]) / (1 + powers[:, None])
    sd = 10 * np.linalg.norm(t) * np.sqrt(np.linalg.inv(columns.T @ columns)[0, 0])
    expected = stats.halfnorm(scale=sd).logpdf(values["bottom"].item())
    assert fit.pointwise().log_prior["bottom"][0, 0].item() == pytest.approx(expected, abs=1e-3)
