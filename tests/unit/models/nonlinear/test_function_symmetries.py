"""Sign, phase and exchange symmetries of user functions."""

import warnings

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from helpers.user_function_models import X, build_model

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
@pytest.mark.parametrize("phase", [0.0, 1.0, 4.5])
def test_full_cycle_phase_gives_positive_amplitude(method, phase):
    def evaluate_wave(x, amplitude, frequency, phase):
        return amplitude * np.cos(frequency * x + phase)

    model = build_model(evaluate_wave, frequency=tc.LogUniform(0.5, 8), phase=tc.Uniform(0, 2 * np.pi))
    table = method(model, X, add_noise(evaluate_wave(X, 4, 2.5, phase), 0.05)).summary()
    assert table.estimate["amplitude"] == pytest.approx(4, abs=0.06)
    assert abs(np.angle(np.exp(1j * (table.estimate["phase"] - phase)))) < 4 * table.sd["phase"] < 0.05


def test_symmetric_range_is_folded_and_preserves_evidence():
    def evaluate_step(x, a, k):
        return a * np.tanh(k * x)

    t = add_noise(evaluate_step(X, -3, 0.4), 0.05)
    folded, unfolded = (
        tc.analytic(build_model(evaluate_step, k=tc.Uniform(low, 2)), X, t) for low in (-2, -2.0001)
    )
    np.testing.assert_allclose(folded.summary().estimate[["a", "k"]], [-3, 0.4], atol=0.05)
    assert folded.log_evidence == pytest.approx(unfolded.log_evidence, abs=0.01)


def test_exchangeable_phases_have_unique_solution():
    def evaluate_waves(x, a, first, phase_a, b, second, phase_b):
        return a * np.cos(first * x + phase_a) + b * np.cos(second * x + phase_b)

    frequency, phase = tc.LogUniform(0.5, 6), tc.Uniform(-np.pi, np.pi)
    model = build_model(evaluate_waves, first=frequency, phase_a=phase, second=frequency, phase_b=phase)
    curve = evaluate_waves(X, 2, 1.2, 2.5, 3, 3.1, -2)
    with warnings.catch_warnings(action="error"):
        fit = tc.maximum_likelihood(model, X, add_noise(curve, 0.02))
    estimates = fit.summary().estimate
    np.testing.assert_allclose(estimates[["a", "first", "b", "second"]].abs(), [2, 1.2, 3, 3.1], atol=0.02)
    np.testing.assert_allclose(fit.predict(X).mean, curve, atol=0.04)


def test_step_position_is_not_classified_as_phase():
    x = np.linspace(0, 1000, 21)
    model = build_model(lambda x, level, edge: level * (x > edge), edge=tc.Uniform(0, 1000))
    fit = tc.maximum_likelihood(model, x, add_noise(2 * (x > 420), 0.1))
    assert "edge ~ Uniform(0, 1000)" in repr(fit)


def test_maximum_likelihood_reports_exchanged_rates():
    def evaluate_concentration(x, scale, ka, ke):
        return scale * ka / (ka - ke) * (np.exp(-ke * x) - np.exp(-ka * x))

    model = build_model(evaluate_concentration, ka=tc.LogUniform(0.01, 20), ke=tc.LogUniform(0.001, 5))
    with pytest.warns(tc.ModelWarning, match="Other solutions fit as well") as records:
        fit = tc.maximum_likelihood(model, X, add_noise(evaluate_concentration(X, 10, 1.8, 0.1), 0.1))
    assert f"ka = {fit.summary().estimate['ke']:.4g}"[:-1] in str(records[0].message)
