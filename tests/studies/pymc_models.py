"""Typical user models in PyMC and Bambi."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from oracles.reference_data import load_reference_table
from scipy.interpolate import BSpline
from scipy.special import expit

SIGMA_PRIORS = {
    "HalfNormal": lambda: pm.HalfNormal("sigma", 2),
    "HalfCauchy": lambda: pm.HalfCauchy("sigma", 2),
    "Exponential": lambda: pm.Exponential("sigma", 0.5),
}


def build_regression_model(sigma_prior="HalfNormal", row_count=100):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, 3))
    t = 1 + x @ [2.0, -1.0, 0.0] + generator.normal(0, 0.7, row_count)
    with pm.Model(coords={"predictor": ["age", "dose", "mass"]}) as model:
        intercept = pm.Normal("intercept", 0, 10)
        slopes = pm.Normal("slopes", 0, 3, dims="predictor")
        pm.Normal("t", intercept + x @ slopes, SIGMA_PRIORS[sigma_prior](), observed=t)
    return model


def build_eight_schools_model(is_centred=False):
    data = load_reference_table("classic/eight_schools.csv")
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if is_centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("effect", theta, data.sd.to_numpy(float), observed=data.effect.to_numpy(float))
    return model


def build_radon_model(group_terms="1"):
    model = bmb.Model(
        f"log_radon ~ floor + ({group_terms} | county)", load_reference_table("classic/radon_minnesota.csv")
    )
    model.build()
    return model


def build_spline_model(column_count=20):
    data = load_reference_table("classic/lidar.csv")
    knots = np.pad(np.linspace(data.range.min(), data.range.max(), column_count - 2), 3, mode="edge")
    basis = BSpline.design_matrix(data.range.to_numpy(float), knots, 3).toarray()
    with pm.Model() as model:
        scale, level = pm.HalfNormal("scale", 0.5), pm.Normal("level", 0, 1)
        weights = pm.Deterministic("w", level + scale * pm.Normal("steps", shape=column_count).cumsum())
        pm.Normal("t", basis @ weights, pm.HalfNormal("sigma", 1), observed=data.logratio.to_numpy())
    return model


def build_marginal_gp_model(row_count=60):
    generator = np.random.default_rng(0)
    x = np.sort(generator.uniform(0, 10, row_count))
    t = np.sin(x) + generator.normal(0, 0.3, row_count)
    with pm.Model() as model:
        height, length = pm.HalfNormal("height", 2), pm.Gamma("length", 4, 2)
        process = pm.gp.Marginal(cov_func=height**2 * pm.gp.cov.ExpQuad(1, length))
        process.marginal_likelihood("t", x[:, None], t, sigma=pm.HalfNormal("sigma", 1))
    return model


def build_logistic_model(row_count=500):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, 3))
    t = generator.random(row_count) < expit(0.5 + x @ [1.0, -0.5, 0.2])
    with pm.Model() as model:
        intercept, slopes = pm.Normal("intercept", 0, 2.5), pm.Normal("slopes", 0, 2.5, shape=3)
        pm.Bernoulli("t", logit_p=intercept + x @ slopes, observed=t)
    return model


def build_errors_in_x_model():
    data = load_reference_table("classic/hogg2010.csv")[4:]  # the first four rows are outliers
    x, y, x_sd, y_sd = data[["x", "y", "sigma_x", "sigma_y"]].to_numpy(float).T
    with pm.Model() as model:
        level, slope = pm.Normal("level", 400, 200), pm.Normal("slope", 0, 5)
        true_x = pm.Normal("true_x", 170, 100, shape=len(x), initval=x)
        pm.Normal("x", true_x, x_sd, observed=x)
        pm.Normal("y", level + slope * (true_x - 170), y_sd, observed=y)
    return model


def build_bambi_known_noise_model():
    """x is far from 0, so the intercept that Bambi samples is many sds from the intercept that it reports."""
    generator = np.random.default_rng(0)
    x = generator.normal(10, 1, 60)
    data = pd.DataFrame({"x": x, "y": 1 + 2 * x + generator.normal(0, 0.5, len(x))})
    return bmb.Model("y ~ x", data, priors={"sigma": 0.5})


def build_zero_sum_model():
    groups = np.arange(30) % 5
    t = 3 + 0.5 * groups + np.random.default_rng(0).normal(0, 0.7, len(groups))
    with pm.Model() as model:
        curve = pm.Normal("level", 0, 10) + pm.ZeroSumNormal("effects", 2, shape=5)[groups]
        pm.Normal("t", curve, 0.7, observed=t)
    return model


MODEL_BUILDERS = {
    **{f"Regression, {name} sigma": lambda name=name: build_regression_model(name) for name in SIGMA_PRIORS},
    "Eight schools, non-centred": build_eight_schools_model,
    "Radon, Bambi's varying intercepts": build_radon_model,
    "Radon, Bambi's varying slopes": lambda: build_radon_model("floor"),
    "Spline with a learned scale": build_spline_model,
    "Marginal GP": build_marginal_gp_model,
    "Logistic regression": build_logistic_model,
    "Line with errors in x": build_errors_in_x_model,
}


def sample_with_nutpie(model, draw_count, seed):
    """Sample a PyMC or Bambi `model` with nutpie, the default and fastest sampler of `pm.sample`."""
    options = {"chains": 4, "random_seed": seed, "quiet": True}
    if isinstance(model, pm.Model):
        return pm.sample(draw_count, model=model, nuts_sampler="nutpie", **options)
    return model.fit(draw_count, inference_method="nutpie", **options)
