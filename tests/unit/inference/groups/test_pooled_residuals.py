"""A global fit warns where its rows contradict the model, and rarely otherwise."""

import numpy as np
import pytest

import truecurve as tc

X = np.tile(np.linspace(0, 8, 20), 5)
GROUP = np.repeat(list("ABCDE"), 20)
CURVES = np.repeat([40.0, 60, 80, 100, 120], 20) * np.exp(-X / 2)


def list_findings(t):
    fit = tc.analytic(tc.CurveModel(tc.Decay(), shared=["lifetime"]), X, t, group=GROUP)
    return " ".join(note for note in fit.list_warnings() if note.startswith("Model check"))


@pytest.mark.parametrize(
    ("simulate", "expected"),
    [
        (lambda generator: CURVES * generator.normal(1, 0.1, 100), "Proportional"),
        (lambda generator: generator.poisson(CURVES / 20), "Poisson"),
        (lambda generator: generator.normal(CURVES + 9 * (np.arange(100) == 47), 1), r"row 47 .* group C"),
        (lambda generator: generator.normal(CURVES / (1 + 4 / CURVES) + CURVES**2 / 60, 0.5), "Trend"),
    ],
)
def test_misfit_is_named(simulate, expected):
    with pytest.warns(tc.ModelWarning, match=expected):
        list_findings(simulate(np.random.default_rng(0)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_right_model_is_rarely_contradicted():
    generator = np.random.default_rng(1)
    assert sum(bool(list_findings(generator.normal(CURVES, 1))) for _ in range(40)) <= 3
