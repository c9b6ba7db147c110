"""Coverage, prediction error, power and false-alarm rates under the default prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from studies.default_prior import (
    WEIGHT_COVERAGE_CASES,
    WEIGHT_GENERATORS,
    average_over_seeds,
    compute_prediction_mse,
    detect_seasonality,
    measure_weight_coverage,
)
from studies.interval_coverage import (
    POINTWISE_COVERAGE_CASES,
    PRIOR_PREDICTIVE_MODELS,
    measure_band_and_inverse_coverage,
    measure_pointwise_coverage,
    measure_warning_rate,
)

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("name", ["A slope, 2 rows with error bars", "A slope, 4 rows"])
def test_weight_interval_covers_fixed_truth(name):
    """A reduced version of the benchmark: 300 runs have a standard error of 1.3%."""
    basis, row_count, weight_index, has_sigma = WEIGHT_COVERAGE_CASES[name]
    assert 0.91 < measure_weight_coverage(basis, row_count, weight_index, 3, has_sigma, run_count=300) < 0.99


def test_prediction_error_is_continuous_in_row_count():
    error_at_59, error_at_60 = (
        average_over_seeds(
            lambda seed, row_count=row_count: compute_prediction_mse(
                row_count, WEIGHT_GENERATORS["None"], seed
            ),
            40,
        )
        for row_count in (59, 60)
    )
    assert np.sqrt(error_at_60 / error_at_59) < 1.1


def test_evidence_detects_seasonal_term():
    assert all(detect_seasonality(harmonics, seed) for harmonics in (1, 2) for seed in range(10))


@pytest.mark.slow
def test_predictive_and_curve_intervals_have_nominal_coverage():
    predictive_coverage, curve_coverage = np.mean(
        [
            measure_pointwise_coverage(*POINTWISE_COVERAGE_CASES["`Polynomial(3)`, random cubics"], seed)
            for seed in range(250)
        ],
        axis=0,
    )
    assert 0.87 <= predictive_coverage <= 0.93
    assert curve_coverage >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row_count"), [("cubic, default priors", 100), ("spline, default priors", 15)]
)
def test_warning_rate_is_bounded_for_correct_model(name, row_count):
    assert measure_warning_rate(PRIOR_PREDICTIVE_MODELS[name], row_count, run_count=400) <= 0.05


@pytest.mark.slow
def test_simultaneous_bands_and_inverse_predictions_have_nominal_coverage():
    """A reduced version of the benchmark: 300 runs have a standard error of 1.3%."""
    assert_allclose(
        measure_band_and_inverse_coverage(PRIOR_PREDICTIVE_MODELS["cubic, α and β known"], run_count=300),
        0.95,
        atol=0.04,
    )
