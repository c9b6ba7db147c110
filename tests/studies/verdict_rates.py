"""Correct and deliberately faulty draws, for measuring the validator's false positive rate and power."""

from functools import cache, partial

import numpy as np
from scipy import special, stats

import truecurve as tc
from studies.noise_processes import draw_ar1_chains
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.testing import targets
from truecurve.validation.reference import Reference
from truecurve.validation.scores.integral import GaussianBlockScores, QuantityValues, score_integral
from truecurve.validation.scores.scores import ScoreGroup

CHAIN_COUNT = 4


def simulate_problem(weight_count, seed):
    """Return a model with `weight_count` correlated weights, and x and t simulated from `seed`."""
    generator = np.random.default_rng([seed, weight_count])
    x = generator.uniform(size=max(20, 2 * weight_count))
    t = np.sin(2 * np.pi * x) + generator.normal(0, 0.3, len(x))
    basis = tc.Polynomial(weight_count - 1) if weight_count <= 10 else tc.Radial(weight_count - 1)
    return tc.CurveModel(basis, alpha=0.05, beta=11.1), x, t


def draw_rotation(generator, dimension):
    return np.linalg.qr(generator.standard_normal((dimension, dimension)))[0]


def unwhiten_draws(exact, z):
    return exact.weights + z @ np.linalg.cholesky(exact.covariance).T


def validate_synthetic_draws(dimension, seed, rho, draw_count):
    generator, exact = np.random.default_rng(seed), tc.analytic(*simulate_problem(dimension, seed))
    rho = np.linspace(0.9, -0.3, dimension) if rho == "mixed" else rho
    z = draw_ar1_chains(generator, (CHAIN_COUNT, draw_count, dimension), rho) @ draw_rotation(
        generator, dimension
    )
    return tc.validate(unwhiten_draws(exact, z), exact).verdict


def validate_nuts_draws(dimension, seed, has_unknown_precisions=False):
    model, x, t = simulate_problem(dimension, seed)
    model = tc.CurveModel(model.basis) if has_unknown_precisions else model
    return tc.validate(tc.sample(model, x, t, seed=seed), tc.analytic(model, x, t)).verdict


CORRECT_SAMPLER_CASES = {
    "independent, 4 x 1,000": partial(validate_synthetic_draws, rho=0.0, draw_count=1000),
    "AR(1) at 0.5, 4 x 1,000": partial(validate_synthetic_draws, rho=0.5, draw_count=1000),
    "AR(1) at 0.95, 4 x 10,000": partial(validate_synthetic_draws, rho=0.95, draw_count=10_000),
    "AR(1) from -0.3 to 0.9 by direction, 4 x 5,000": partial(
        validate_synthetic_draws, rho="mixed", draw_count=5000
    ),
    "`tc.sample` at its defaults": validate_nuts_draws,
    "the same, α and β unknown": partial(validate_nuts_draws, has_unknown_precisions=True),
}


def _draw_unit_variance_t5(generator, shape):
    return generator.standard_t(5, shape) * np.sqrt(3 / 5)


def _replace_component(z, direction, component):
    """Return `z` with its component along the unit vector `direction` replaced by `component`."""
    return z + (component - z @ direction)[..., None] * direction


INJECTED_FAULTS = {
    "every sd 5% low": lambda exact, z, direction, generator: unwhiten_draws(exact, 0.95 * z),
    "one direction's sd 10% low": lambda exact, z, direction, generator: unwhiten_draws(
        exact, _replace_component(z, direction, 0.9 * z @ direction)
    ),
    "a mean off by 0.1 sd": lambda exact, z, direction, generator: unwhiten_draws(exact, z + 0.1 * direction),
    "lost correlations": lambda exact, z, direction, generator: exact.weights + exact.weight_sd * z,
    "Student-t tails in one direction": lambda exact, z, direction, generator: unwhiten_draws(
        exact, _replace_component(z, direction, _draw_unit_variance_t5(generator, z.shape[:2]))
    ),
    "Student-t tails in all": lambda exact, z, direction, generator: unwhiten_draws(
        exact, _draw_unit_variance_t5(generator, z.shape) @ draw_rotation(generator, len(direction))
    ),
    "the prior returned": lambda exact, z, direction, generator: z / np.sqrt(exact.alpha),
}


def validate_faulty_draws(fault_name, seed):
    generator, exact = np.random.default_rng(seed), tc.analytic(*simulate_problem(10, seed))
    z, direction = generator.standard_normal((CHAIN_COUNT, 1000, 10)), draw_rotation(generator, 10)[:, 0]
    return tc.validate(INJECTED_FAULTS[fault_name](exact, z, direction, generator), exact)


def _make_standardized_transform(distribution):
    return lambda z: (distribution.ppf(special.ndtr(z[..., 0])) - distribution.mean()) / distribution.std()


# Each transforms z[..., 0] to a variable of mean 0 and variance 1 that is uncorrelated with z[..., 1:].
NON_GAUSSIAN_TRANSFORMS = {
    "Beta(1, 3)": _make_standardized_transform(stats.beta(1, 3)),
    "rounded to 1 sd": lambda z: np.round(z[..., 0]) / np.sqrt(13 / 12),
    "two values": lambda z: np.sign(z[..., 0]),
    "three values": lambda z: np.sqrt(3) * np.sign(z[..., 0]) * (np.abs(z[..., 0]) > special.ndtri(5 / 6)),
    "its sign set by two others": lambda z: np.abs(z[..., 0]) * np.sign(z[..., 1] * z[..., 2]),
    "Gamma(16), skewness 0.5": _make_standardized_transform(stats.gamma(16)),
}
SKEWED_TRANSFORM_NAMES = ("Beta(1, 3)", "its sign set by two others", "Gamma(16), skewness 0.5")


def validate_non_gaussian_draws(transform_name, dimension, seed, is_rotated=False):
    """Validate draws with the correct mean and covariance, but one non-Gaussian marginal.

    That marginal is a weight, or a random direction if `is_rotated`.
    """
    generator, exact = np.random.default_rng(seed), tc.analytic(*simulate_problem(dimension, seed))
    z = generator.standard_normal((CHAIN_COUNT, 1000, dimension))
    z[..., 0] = NON_GAUSSIAN_TRANSFORMS[transform_name](z)
    if is_rotated:
        return tc.validate(unwhiten_draws(exact, z @ draw_rotation(generator, dimension)), exact)
    order = generator.permutation(dimension)
    root = np.linalg.cholesky(exact.covariance[np.ix_(order, order)])
    return tc.validate(exact.weights + z @ root[np.argsort(order)].T, exact)


def _transform_to_bimodal(z):
    grid = np.linspace(-11, 11, 20_001)
    cdf = 0.3 * special.ndtr(grid + 5) + 0.7 * special.ndtr(grid - 5)
    return np.stack([np.interp(special.ndtr(z[..., 0]), cdf, grid), z[..., 1]], axis=-1)


def _transform_to_student_t(z):
    w = np.zeros_like(z)
    for k in range(z.shape[-1]):
        w[..., k] = special.stdtrit(3 + k, special.ndtr(z[..., k])) * np.sqrt((3 + (w**2).sum(-1)) / (3 + k))
    return w


# Maps from N(0, I) to each of `targets()`, implemented independently of the targets' inverse maps.
TARGET_TRANSFORMS = {
    "funnel": lambda z: np.concatenate([3 * z[..., :1], z[..., 1:] * np.exp(1.5 * z[..., :1])], axis=-1),
    "ridge": lambda z: np.stack([z[..., 0], z[..., 0] ** 2 + 0.2 * z[..., 1]], axis=-1),
    "tails": _transform_to_student_t,
    "bound": lambda z: -special.log_ndtr(-z) / [0.5, 1, 4],
    "modes": _transform_to_bimodal,
    "large": lambda z: unwhiten_draws(targets()["large"].exact, z),
}


class IntegratedReference(Reference):
    """A numerically integrated density of θ, with `block_size` further variables that are N(θ[0], 1)."""

    var_names, note = (), ""

    def __init__(self, log_density, dimension, block_size=0):
        names = tuple(f"theta[{j}]" for j in range(dimension))
        self.labels, self.log_density = names + tuple(f"b[{j}]" for j in range(block_size)), log_density
        self.integral = integrate(Density(names, log_density, lambda z: 4 * z), progress=False)
        self.point_values = {
            "parameters": self.integral.points.T,
            "density": log_density(self.integral.points)[None],
        }
        self.marginals = {
            key: list(map(self.integral.compute_marginal, values))
            for key, values in self.point_values.items()
        }

    def score_draws(self, draws):
        names, block = self.integral.names, None
        theta, block_draws = draws[..., : len(names)], np.moveaxis(draws[..., len(names) :], -1, 0)
        draw_quantities = {
            "parameters": (names, np.moveaxis(theta, -1, 0)),
            "density": (("the log density",), self.log_density(theta)[None]),
        }
        quantities = {
            key: QuantityValues(labels, self.point_values[key], draw_values, marginals=self.marginals[key])
            for key, (labels, draw_values) in draw_quantities.items()
        }
        if len(block_draws):
            first_marginal, ones = self.marginals["parameters"][0], np.ones(len(block_draws))
            z = block_draws - theta[..., 0]
            moments = first_marginal.mean * ones, np.hypot(first_marginal.sd, ones)
            block = GaussianBlockScores(
                z, ScoreGroup(self.labels[len(names) :], ("",) * len(block_draws), z, block_draws, *moments)
            )
        return score_integral(self.integral, theta, quantities, block)


def _compute_funnel_log_density(w):
    return (
        -(w[..., 0] ** 2 / 1.5**2 + 2 * w[..., 0] + (w[..., 1:] ** 2).sum(axis=-1) * np.exp(-w[..., 0])) / 2
    )


# Values are (log density of θ, map from N(0, I) to θ, dimension of θ, size of the Gaussian block).
INTEGRAL_CASES = {
    "a funnel of 3": (
        _compute_funnel_log_density,
        lambda z: TARGET_TRANSFORMS["funnel"](z * [0.5, 1, 1]),
        3,
        0,
    ),
    "a curved ridge": (targets()["ridge"].log_density, TARGET_TRANSFORMS["ridge"], 2, 0),
    "Student-t tails in 4": (targets()["tails"].log_density, _transform_to_student_t, 4, 0),
    "two modes": (targets()["modes"].log_density, _transform_to_bimodal, 2, 0),
    "the ridge, and a Gaussian block of 30": (
        targets()["ridge"].log_density,
        TARGET_TRANSFORMS["ridge"],
        2,
        30,
    ),
}


@cache
def build_integrated_reference(name):
    log_density, _, dimension, block_size = INTEGRAL_CASES[name]
    return IntegratedReference(log_density, dimension, block_size)


def validate_against_integral(name, seed, rho=0.0, draw_count=1000, fault=lambda z: z):
    _, from_normal, dimension, block_size = INTEGRAL_CASES[name]
    z = fault(
        draw_ar1_chains(np.random.default_rng(seed), (CHAIN_COUNT, draw_count, dimension + block_size), rho)
    )
    theta = from_normal(z[..., :dimension])
    return tc.validate(
        np.concatenate([theta, theta[..., :1] + z[..., dimension:]], axis=-1),
        build_integrated_reference(name),
    )


def shrink_second_coordinate(z):
    z[..., 1] *= 0.85
    return z
