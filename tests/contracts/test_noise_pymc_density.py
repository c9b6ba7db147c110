"""For every noise model, the PyMC likelihood equals the NumPy log density."""

import numpy as np
import pytest
from helpers.noise_problem import NOISE_CASES, OBSERVED, PHI, T, X, build_line_model

import truecurve as tc


@pytest.mark.slow
@pytest.mark.parametrize("name", NOISE_CASES)
def test_pymc_likelihood_matches_noise_log_density(name):
    from pymc.model.transform.conditioning import remove_value_transforms

    noise, sigma = NOISE_CASES[name]
    exact = tc.analytic(build_line_model(noise=noise), X, T, sigma=sigma)
    pymc_model, posterior = exact.model.to_pymc(X, T, sigma=sigma), exact.posterior
    values = {name: value[:1] for name, value in posterior.values.items()}
    point = {
        parameter.declared_name: values[name][0] ** (1 / parameter.power)
        for name, parameter in exact.model.free_parameters.items()
    }
    untransformed = remove_value_transforms(pymc_model)
    log_likelihood = untransformed.compile_logp(untransformed["t"], mode="FAST_COMPILE")(
        point | {"w": exact.weights}
    )
    rows = posterior.data.sample_rows
    residuals = (T - PHI[OBSERVED] @ exact.weights) / rows.noise_scale
    assert log_likelihood == pytest.approx(
        exact.model.noise.build_covariance(rows).compute_log_density(residuals[None], values)[0]
        - np.log(rows.noise_scale).sum()
    )
