"""Dates, sums and invalid arguments of nonlinear terms."""

import numpy as np
import pandas as pd
import pytest
from helpers.shape_problems import DECAY, X, make_shape_data

import truecurve as tc

DATES = pd.Timestamp("2026-03-01") + pd.to_timedelta(np.arange(40), "D")
PEAK_ON_LINE = make_shape_data(tc.Peak) + X / 5
DECAY_MODEL = tc.CurveModel(tc.Decay())


@pytest.fixture(scope="module")
def date_fit():
    return tc.analytic(tc.CurveModel(tc.Peak() + tc.Polynomial(1)), DATES, PEAK_ON_LINE)


def test_evidence_on_dates_matches_numeric_days(date_fit):
    numeric_fit = tc.analytic(tc.CurveModel(tc.Peak() + tc.Polynomial(1)), np.arange(40), PEAK_ON_LINE)
    assert date_fit.log_evidence == pytest.approx(numeric_fit.log_evidence, abs=1e-6)


def test_summary_reports_centre_as_date(date_fit):
    assert date_fit.summary().date["centre"].startswith("2026-03-15")


def test_fixed_parameters_accept_timestamp_and_duration():
    model = tc.CurveModel(tc.Peak(pd.Timestamp("2026-03-15 09:00"), "69h") + tc.Polynomial(1))
    assert "centre = 14.38; width = 2.875" in repr(tc.analytic(model, DATES, PEAK_ON_LINE))


def test_nonlinear_and_linear_terms_sum_to_curve(date_fit):
    np.testing.assert_allclose(
        date_fit.term(0).predict(DATES).mean + date_fit.term(1).predict(DATES).mean,
        date_fit.predict(DATES).mean,
    )


@pytest.mark.parametrize(
    ("make_basis", "message"),
    [
        (lambda: lambda x, top=200, half=0.1: top * x / (half + x), r"besides x \(top, half\).*Nonlinear"),
        (lambda: tc.Nonlinear(lambda x, a, tau: a * np.exp(-x / tau)), "not linear in tau, so"),
        (lambda: tc.Nonlinear(lambda x, a, b: a * (x - b)), "multiplies a by b"),
        (lambda: tc.Nonlinear(lambda x, a, b: a * x), "does not change with b"),
        (lambda: tc.Nonlinear(lambda x, a: a * x, k=1), "no parameter k"),
        (lambda: tc.Nonlinear(lambda x, *p: p[0] * x), "names each of its parameters"),
        (lambda: tc.Decay(-1), "lifetime"),
        (lambda: tc.Peak(tc.Flat()), "proper prior"),
        (lambda: tc.Peak(shape="square"), "'lorentzian' or 'voigt'"),
    ],
)
def test_invalid_shape_is_rejected(make_basis, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(tc.CurveModel(make_basis()), X, DECAY)


def test_shape_rejects_evidence_approximation():
    with pytest.raises(ValueError, match="linear in their weights"):
        tc.evidence_approximation(DECAY_MODEL, X, DECAY)


def test_shape_rejects_flat_prior():
    with pytest.raises(ValueError, match="flat prior"):
        tc.analytic(tc.CurveModel(tc.Decay(), prior=tc.Flat()), X, DECAY)


def test_shape_has_no_design_matrix():
    with pytest.raises(ValueError, match="no design matrix"):
        DECAY_MODEL.design_matrix(X)
