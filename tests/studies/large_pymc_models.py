"""Larger PyMC and Bambi models, which need more than a Gaussian block."""

import bambi as bmb
import numpy as np
import pymc as pm
from oracles.reference_data import load_reference_table
from scipy.interpolate import BSpline
from scipy.special import expit


def build_cbpp_model():
    data = load_reference_table("classic/cbpp.csv").astype({"herd": str, "period": str})
    model = bmb.Model("p(incidence, size) ~ period + (1 | herd)", data, family="binomial")
    model.build()
    return model


def build_logistic_model(row_count=1000, column_count=50):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, column_count)) + 0.5 * generator.normal(size=(row_count, 1))
    y = generator.random(row_count) < expit(x @ generator.normal(0, 1.5 / column_count**0.5, column_count))
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("a", 0, 2) + x @ pm.Normal("b", 0, 1, shape=column_count), observed=y
        )
    return model


def build_negative_binomial_model(row_count=400, column_count=20):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, column_count))
    y = generator.negative_binomial(3, 3 / (3 + np.exp(1 + x @ generator.normal(0, 0.15, column_count))))
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("a", 0, 3) + x @ pm.Normal("b", 0, 1, shape=column_count))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.3), observed=y)
    return model


def build_poisson_spline_model(row_count=200, column_count=30):
    x = np.linspace(0, 10, row_count)
    basis = BSpline.design_matrix(
        x, np.pad(np.linspace(0, 10, column_count - 2), 3, mode="edge"), 3
    ).toarray()
    with pm.Model() as model:
        weights = (
            pm.Normal("level", 0, 2)
            + pm.HalfNormal("scale", 1) * pm.Normal("steps", shape=column_count).cumsum()
        )
        pm.Poisson(
            "y",
            pm.math.exp(basis @ weights),
            observed=np.random.default_rng(0).poisson(np.exp(1 + np.sin(x))),
        )
    return model


def build_poisson_mixed_model(group_count=200, group_size=4):
    generator, group = np.random.default_rng(0), np.arange(group_count).repeat(group_size)
    x = generator.normal(size=len(group))
    y = generator.poisson(np.exp(0.3 * x + generator.normal(0.5, 0.8, group_count)[group]))
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 2), pm.HalfNormal("sigma", 1), shape=group_count)
        pm.Poisson("y", pm.math.exp(effects[group] + pm.Normal("b", 0, 1) * x), observed=y)
    return model


def build_beta_binomial_model(group_count=70):
    generator = np.random.default_rng(0)
    trials = generator.integers(10, 50, group_count)
    with pm.Model() as model:
        mean, size = pm.Beta("mean", 2, 2), pm.Gamma("size", 2, 0.1)
        rates = pm.Beta("rates", mean * size, (1 - mean) * size, shape=group_count)
        pm.Binomial(
            "y", trials, rates, observed=generator.binomial(trials, generator.beta(3, 9, group_count))
        )
    return model


def build_item_response_model(person_count=80, item_count=20):
    """Two crossed factors."""
    generator = np.random.default_rng(0)
    y = generator.random((person_count, item_count)) < expit(
        generator.normal(size=(person_count, 1)) - generator.normal(size=item_count)
    )
    with pm.Model() as model:
        ability = pm.HalfNormal("sigma", 1.5) * pm.Normal("z", shape=person_count)
        pm.Bernoulli(
            "y", logit_p=ability[:, None] - pm.Normal("difficulty", 0, 1.5, shape=item_count), observed=y
        )
    return model


def build_lasso_model(row_count=150, column_count=30):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, column_count))
    with pm.Model() as model:
        slopes = pm.Laplace("b", 0, pm.HalfNormal("scale", 1), shape=column_count)
        pm.Normal(
            "y", x @ slopes, pm.HalfNormal("sigma", 2), observed=generator.normal(x[:, :5].sum(axis=1), 1)
        )
    return model


def build_volatility_model(row_count=300):
    generator = np.random.default_rng(0)
    y = generator.normal(0, np.exp(np.sin(np.arange(row_count) / 25)))
    with pm.Model() as model:
        log_sd = pm.Normal("start", 0, 1) + 0.1 * pm.Normal("steps", shape=row_count).cumsum()
        pm.Normal("y", 0, pm.math.exp(log_sd), observed=y)
    return model


def build_dims_model(group_count=12, group_size=30):
    import pymc.dims as pmd

    generator = np.random.default_rng(0)
    y = generator.normal(
        generator.normal(2, 1, (group_count, 1)),
        generator.uniform(0.5, 2, (group_count, 1)),
        (group_count, group_size),
    )
    with pm.Model(
        coords={"group": [f"g{index}" for index in range(group_count)], "row": range(group_size)}
    ) as model:
        means = pmd.Normal("level", 0, 5) + pmd.ZeroSumNormal("effects", sigma=2, core_dims="group")
        pmd.Normal(
            "y",
            means,
            pmd.HalfNormal("sigma", 2, dims="group"),
            observed=pmd.as_xtensor(y, dims=("group", "row")),
        )
    return model


LARGE_MODEL_BUILDERS = {
    "cbpp in Bambi, 15 herds": build_cbpp_model,
    "Logistic, 51 coefficients": build_logistic_model,
    "Logistic, 200 coefficients": lambda: build_logistic_model(2000, 199),
    "Negative binomial, 21 coefficients": build_negative_binomial_model,
    "Poisson spline, 31 coefficients": build_poisson_spline_model,
    "Poisson mixed model, 200 groups": build_poisson_mixed_model,
    "Beta-binomial, 70 groups": build_beta_binomial_model,
    "Item response, 80 x 20": build_item_response_model,
    "Lasso, 30 coefficients": build_lasso_model,
    "Stochastic volatility, 301 unknowns": build_volatility_model,
    "`pymc.dims`, 12 means and sds": build_dims_model,
}
