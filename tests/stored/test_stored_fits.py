"""The files here represent users' saved fits. Never write them again."""

import json
from dataclasses import MISSING, fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.stored_fits import FUNCTIONS, compute_answers
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc
from truecurve.common.schema import SCHEMAS

STORED = Path(__file__).parent
X, T = make_sine_data(30)
V2_ANSWERS, V3_ANSWERS = (json.loads((STORED / f"v{version}.json").read_text()) for version in (2, 3))


def assert_answers_match(fit, name, expected, tolerance):
    actual = compute_answers(name, fit)
    assert_allclose(actual["mean"], expected["mean"], rtol=0, atol=tolerance * min(expected["sd"]))
    assert_allclose(actual["sd"], expected["sd"], rtol=tolerance)
    assert actual["log_evidence"] == pytest.approx(expected["log_evidence"], abs=tolerance)
    assert (abs(fit.weights - expected["weights"]) <= tolerance * getattr(fit, "weight_sd", 1)).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", V2_ANSWERS)
def test_version_2_fit_gives_stored_answers(name):
    """Its integral is recomputed on loading, so it may move within its stated error."""
    fit = tc.load(STORED / f"v2-{name}.nc", function=FUNCTIONS.get(name))
    assert_answers_match(fit, name, V2_ANSWERS[name], 1e-6 + 6 * getattr(fit, "error", 0))


@pytest.mark.parametrize("name", V3_ANSWERS)
def test_version_3_fit_gives_stored_answers(name):
    fit = tc.load(STORED / f"v3-{name}.nc", function=FUNCTIONS.get(name))
    assert_answers_match(fit, name, V3_ANSWERS[name], 1e-9)


def test_schema_gains_only_tags_and_keys_with_defaults():
    import_module("truecurve.serialization.loading").register_schemas()
    for tag, keys in json.loads((STORED / "v3-schema.json").read_text()).items():
        stored_type, field_names = SCHEMAS[tag]
        assert set(keys) <= set(field_names)
        added_names = {name for key, name in field_names.items() if key not in keys}
        assert all(field.default is not MISSING for field in fields(stored_type) if field.name in added_names)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["exact", "sampled", "mode", "likelihood"])
def test_version_1_fit_gives_stored_answers(name):
    fit, expected = tc.load(STORED / f"v1-{name}.nc"), json.loads((STORED / "v1.json").read_text())[name]
    x = pd.to_datetime(expected["x"]) if name == "exact" else expected["x"]
    prediction = fit.predict(x)
    assert_allclose(fit.weights, expected["weights"], rtol=1e-6)
    assert_allclose(
        [prediction.mean, prediction.sd, *prediction.interval()], expected["prediction"], rtol=1e-6
    )
    if name == "exact":
        with pytest.warns(tc.ModelWarning, match="well outside"):
            assert_allclose(fit.update(x, [0.5, -0.5], sigma=0.3).weights, expected["updated"], rtol=1e-6)
    if name == "sampled":
        verdict = tc.validate(fit, tc.analytic(fit.model, X, T))
        # Its 2,400 draws cannot settle the quantiles.
        assert verdict.diagnosis[0].startswith("No test rejects")


V1_KINDS = json.loads((STORED / "v1-kinds.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", V1_KINDS)
def test_version_1_basis_and_prior_give_stored_answers(name, tmp_path):
    """The expected values are those that release 0.1.0 gave for these files."""
    expected, function = V1_KINDS[name], np.log if "function" in name else None
    x, first = np.array(expected["x"]), tc.load(STORED / f"v1-{name}.nc", function=function)
    first.save(tmp_path / "again.nc")
    for fit in (first, tc.load(tmp_path / "again.nc", function=function)):
        prediction = fit.predict(1.2 * x)
        assert_allclose(fit.weights, expected["weights"], rtol=1e-6)
        assert_allclose([fit.alpha, fit.beta], [expected["alpha"], expected["beta"]], rtol=1e-6)
        assert_allclose(
            [prediction.mean, prediction.sd, *prediction.interval()], expected["prediction"], rtol=1e-6
        )
        if "updated" in expected:
            sigma = 0.2 if name in ("line-error-bars", "radial-default") else None
            assert_allclose(fit.weight_sd, expected["weight_sd"], rtol=1e-6)
            assert fit.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-6)
            assert_allclose(
                fit.update(x, [2.4, 1.2, 3.0], sigma=sigma).weights, expected["updated"], rtol=1e-6
            )
