"""`compare` against separate fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))


def test_evidence_and_probabilities_match_separate_fits():
    x, t = make_sine_data(40)
    models = [
        *(tc.CurveModel(tc.Polynomial(degree)) for degree in range(8)),
        tc.CurveModel(tc.Polynomial(3), 0.01, 9),
    ]
    comparison = tc.compare(models, x, t)
    log_evidences = np.array([tc.analytic(model, x, t).log_evidence for model in models])
    assert_allclose(comparison.log_evidence, log_evidences, atol=1e-6)
    assert_allclose(comparison.probabilities, np.exp(log_evidences) / np.exp(log_evidences).sum(), rtol=1e-5)
    assert comparison.best.model.basis.degree >= 3


def test_dictionary_keys_name_models():
    x, t = make_sine_data(40)
    assert list(tc.compare({"line": LINE}, x, t).table["model"]) == ["line"]


def test_model_with_flat_prior_raises():
    x, t = make_sine_data(40)
    with pytest.raises(ValueError, match="no evidence"):
        tc.compare([tc.CurveModel(tc.Polynomial(1), prior=tc.Flat())], x, t)


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [0, 30])
@pytest.mark.parametrize(
    ("model", "row_count", "sigma"),
    [
        (tc.CurveModel(tc.Polynomial(9), alpha=0.005, beta=11.1), 10, None),
        (tc.CurveModel(tc.Polynomial(5), alpha=1e-12, beta=11.1), 6, None),
        (tc.CurveModel(tc.Polynomial(3)), 12, None),
        (tc.CurveModel(tc.Spline(10)), 60, None),
        (tc.CurveModel(tc.Polynomial(3), relative_sigma=True), 20, np.linspace(1, 3, 20)),
    ],
    ids=["known", "interpolating", "default", "spline", "error bars"],
)
def test_leave_one_out_matches_refitting(model, row_count, sigma, outlier):
    x, t = make_sine_data(row_count)
    t[3] += outlier
    comparison = tc.compare([model], x, t, sigma=sigma)
    for row in range(0, row_count, 3):
        mask = np.arange(row_count) != row
        refit = tc.analytic(
            comparison.best.model, x[mask], t[mask], sigma=None if sigma is None else sigma[mask]
        )
        assert comparison.pointwise_loo[0, row] == pytest.approx(
            comparison.best.log_evidence - refit.log_evidence, abs=1e-5
        )
