"""False-positive rates and power of `auto`. benchmarks/automatic.py has the same studies at full size."""

import numpy as np
import pytest
from helpers.periodic_data import EVEN_X, UNEVEN_X, get_periods
from scipy import signal
from studies.model_selection import (
    make_dates,
    measure_selection_rates,
    simulate_independent_series,
    simulate_seasonal_series,
)

import truecurve as tc

pytestmark = [pytest.mark.statistical, pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")]
MONTHS = make_dates(48, "MS")


@pytest.mark.slow
def test_false_positive_rate_on_noisy_line_is_bounded():
    assert measure_selection_rates(simulate_independent_series, MONTHS, dataset_count=20)[-1] <= 0.05


@pytest.mark.slow
def test_season_with_twice_noise_amplitude_is_detected():
    assert measure_selection_rates(simulate_seasonal_series, MONTHS, dataset_count=10)[0] == 1


@pytest.mark.parametrize(
    ("x", "correlation"), [(EVEN_X, 0), (UNEVEN_X, 0), (EVEN_X, 0.7)], ids=["even", "uneven", "correlated"]
)
@pytest.mark.slow
def test_false_positive_rate_of_period_search_is_bounded(x, correlation):
    """At a true rate of 1%, more than 3 of 40 has probability 0.0007."""
    noise = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(40, len(x))))
    assert sum(bool(get_periods(tc.auto(x, t, noise=None))) for t in noise) <= 3
