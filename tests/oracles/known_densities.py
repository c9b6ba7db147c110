"""Densities whose log evidence and marginals are known from closed forms or dense grids."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_simpson
from scipy.ndimage import maximum_filter
from scipy.special import logsumexp, ndtr

from truecurve.inference.integration.density import Density

QUANTILE_LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


@dataclass(frozen=True)
class KnownMarginal:
    """A scalar function of the integration points, and its exact distribution."""

    function: Callable
    cdf: Callable
    mean: float
    sd: float


@dataclass(frozen=True)
class KnownDensity:
    """A density with its exact marginals, log evidence and modes."""

    density: Density
    marginals: list
    log_evidence: float = 0.0
    modes: list = field(default_factory=list)  # (position, covariance root, mass), if multimodal

    def compute_errors(self, integral):
        """Return the maximum errors of a mean and an sd (in sds), and of a quantile (in normal scores)."""
        errors = []
        for expected in self.marginals:
            actual = integral.compute_marginal(expected.function(integral.points))
            scores = stats.norm.ppf(expected.cdf(actual.quantile(QUANTILE_LEVELS))) - stats.norm.ppf(
                QUANTILE_LEVELS
            )
            errors.append(
                [
                    (actual.mean - expected.mean) / expected.sd,
                    actual.sd / expected.sd - 1,
                    np.abs(scores).max(),
                ]
            )
        return np.abs(errors).max(axis=0)

    def count_missed_modes(self, modes):
        """Count the true modes that are more than one sd from every element of `modes`."""
        actual = np.array([mode.position for mode in modes])
        min_distances = [
            np.linalg.norm(np.linalg.solve(root, (actual - position).T), axis=0).min()
            for position, root, _ in self.modes
        ]
        return int(np.sum(np.array(min_distances) > 1))


def make_density(dimension, log_density, width=10.0, cost=1.0):
    return Density(tuple(f"x{k}" for k in range(dimension)), log_density, lambda z: width * z, cost=cost)


def make_marginal(function, distribution):
    return KnownMarginal(function, distribution.cdf, distribution.mean(), distribution.std())


def make_normal_mixture_marginal(function, weights, means, sds):
    weights, means, sds = np.broadcast_arrays(weights / np.sum(weights), means, sds)
    mean = weights @ means
    sd = np.sqrt(weights @ ((means - mean) ** 2 + sds**2))
    return KnownMarginal(function, lambda values: ndtr((values[:, None] - means) / sds) @ weights, mean, sd)


def make_coordinate_getter(index):
    return lambda x: x[:, index]


def make_projection(direction):
    return lambda x: x @ direction


def draw_covariance_root(dimension, generator, spread=2.0):
    rotation = np.linalg.qr(generator.standard_normal((dimension, dimension))).Q
    return rotation * spread ** np.linspace(-1, 1, dimension)


def make_affine_density(*distributions, relative_width=1e-6):
    """Affine transform of independent `distributions`, with units up to 10¹² apart.

    `relative_width` is the width of the density relative to the search region.
    """
    dimension, generator = len(distributions), np.random.default_rng(len(distributions))
    units = 10.0 ** generator.uniform(-6, 6, dimension)
    root, centre = (
        relative_width * units[:, None] * draw_covariance_root(dimension, generator),
        units * generator.uniform(-1, 1, dimension),
    )
    inverse = np.linalg.inv(root / units[:, None]) / units
    log_determinant = np.linalg.slogdet(root).logabsdet

    def invert_transform(x):
        return (x - centre) @ inverse.T

    def log_density(x):
        return (
            sum(
                distribution.logpdf(y)
                for distribution, y in zip(distributions, invert_transform(x).T, strict=True)
            )
            - log_determinant
        )

    marginals = [
        make_marginal(lambda x, k=k: invert_transform(x)[:, k], distribution)
        for k, distribution in enumerate(distributions)
    ]
    return KnownDensity(make_density(dimension, log_density, units), marginals)


def make_student_t_density(dimension, degrees_of_freedom):
    root = draw_covariance_root(dimension, np.random.default_rng(dimension), spread=5)
    joint = stats.multivariate_t(np.ones(dimension), root @ root.T, degrees_of_freedom)
    marginals = [
        make_marginal(make_coordinate_getter(k), stats.t(degrees_of_freedom, 1, np.linalg.norm(root[k])))
        for k in range(dimension)
    ]
    return KnownDensity(make_density(dimension, joint.logpdf, 100), marginals)


def make_gaussian_mixture(dimension, mixture_weights, widths):
    """Mixture of correlated Gaussians at random centres, with marginals for each axis and one random projection."""
    generator = np.random.default_rng(dimension + len(mixture_weights))
    centres = 8 * generator.standard_normal((len(mixture_weights), dimension))
    roots = np.array([width * draw_covariance_root(dimension, generator, spread=1.5) for width in widths])
    log_normalizers = (
        np.log(mixture_weights) - np.linalg.slogdet(roots).logabsdet - dimension / 2 * np.log(2 * np.pi)
    )
    inverses = np.linalg.inv(roots)

    def log_density(x):
        whitened = (x - centres[:, None]) @ inverses.mT
        return np.logaddexp.reduce(log_normalizers[:, None] - np.sum(whitened**2, axis=2) / 2)

    marginals = [
        make_normal_mixture_marginal(
            make_projection(direction),
            np.array(mixture_weights),
            centres @ direction,
            np.linalg.norm(direction @ roots, axis=1),
        )
        for direction in (*np.eye(dimension), generator.standard_normal(dimension))
    ]
    return KnownDensity(
        make_density(dimension, log_density),
        marginals,
        modes=list(zip(centres, roots, mixture_weights, strict=True)),
    )


def make_ridge_density(dimension, curve, width, is_rotated=False):
    """y₁ ~ N(curve(y₀), width²), and the other coordinates are N(0, 1). `is_rotated` applies a random rotation."""
    rotation = (
        draw_covariance_root(dimension, np.random.default_rng(dimension), spread=1)
        if is_rotated
        else np.eye(dimension)
    )

    def standardize_offset(x):
        return (x @ rotation[1] - curve(x @ rotation[0])) / width

    def log_density(x):
        y = x @ rotation.T
        y[:, 1] = standardize_offset(x)
        return -np.sum(y**2, axis=1) / 2 - dimension / 2 * np.log(2 * np.pi) - np.log(width)

    grid = np.linspace(-8, 8, 200_001)
    marginals = [
        make_marginal(function, stats.norm())
        for function in (
            standardize_offset,
            make_projection(rotation[0]),
            *map(make_projection, rotation[2:]),
        )
    ]
    marginals.append(
        make_normal_mixture_marginal(make_projection(rotation[1]), stats.norm.pdf(grid), curve(grid), width)
    )
    return KnownDensity(make_density(dimension, log_density), marginals)


def make_funnel_density(dimension, spread):
    """The last coordinate is N(0, spread²), and is the log sd of the others."""

    def log_density(x):
        log_sd = x[:, -1]
        squares = np.sum(x[:, :-1] ** 2, axis=1) * np.exp(-2 * log_sd) + (log_sd / spread) ** 2
        return -squares / 2 - (dimension - 1) * log_sd - dimension / 2 * np.log(2 * np.pi) - np.log(spread)

    scores = np.linspace(-10, 10, 2001)
    marginals = [
        make_normal_mixture_marginal(
            make_coordinate_getter(k), stats.norm.pdf(scores), 0, np.exp(spread * scores)
        )
        for k in range(dimension - 1)
    ]
    return KnownDensity(
        make_density(dimension, log_density, 3),
        [*marginals, make_marginal(make_coordinate_getter(dimension - 1), stats.norm(0, spread))],
    )


def integrate_on_grid(density, *axes):
    """Return the marginals, log evidence and modes of `density`, from the dense grid that `axes` span."""
    grid_slice = np.stack(np.meshgrid(0.0, *axes[1:], indexing="ij"), axis=-1)[0]
    log_densities = np.array(
        [
            density.evaluate(grid_slice + first_coordinate * np.eye(len(axes))[0])
            for first_coordinate in axes[0]
        ]
    )
    log_total = logsumexp(log_densities)
    masses, marginals = np.exp(log_densities - log_total), []
    for k, axis in enumerate(axes):
        mass = np.moveaxis(masses, k, 0).reshape(len(axis), -1).sum(axis=1)
        mean, cumulative_mass = mass @ axis, cumulative_simpson(mass, initial=0)
        cdf = partial(_interpolate_cdf, axis, stats.norm.ppf(cumulative_mass.clip(1e-12, 1 - 1e-12)))
        marginals.append(
            KnownMarginal(make_coordinate_getter(k), cdf, mean, np.sqrt(mass @ (axis - mean) ** 2))
        )
    log_cell_volume = sum(np.log(axis[1] - axis[0]) for axis in axes)
    return KnownDensity(
        density, marginals, log_total + log_cell_volume, _find_grid_modes(log_densities - log_total, axes)
    )


def _find_grid_modes(log_masses, axes):
    """Return (position, covariance root, mass) for each local maximum whose basin has over 1% of the mass."""
    index = np.arange(log_masses.size).reshape(log_masses.shape)
    order = np.argsort(log_masses, axis=None)
    ascent_targets = order[maximum_filter(np.argsort(order)[index], size=3)].ravel()
    while not np.array_equal(ascent_targets, ascent_targets[ascent_targets]):
        ascent_targets = ascent_targets[ascent_targets]
    masses, modes = np.exp(log_masses.ravel()), []
    basin_masses = np.bincount(ascent_targets, masses)
    for mode_index in np.flatnonzero(basin_masses > 0.01):
        cells = np.append(mode_index, np.flatnonzero(ascent_targets == mode_index))
        coordinates = np.array(
            [axis[i] for axis, i in zip(axes, np.unravel_index(cells, log_masses.shape), strict=True)]
        )
        modes.append(
            (
                coordinates[:, 0],
                np.linalg.cholesky(np.cov(coordinates, aweights=masses[cells])),
                basin_masses[mode_index],
            )
        )
    return modes


def _interpolate_cdf(axis, scores, values):
    return ndtr(np.interp(values, axis, scores))


def make_eight_schools_density():
    """Posterior of the mean and log τ in Rubin (1981), with the effects marginalized and a high declared cost."""
    effects, standard_errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])

    def log_density(x):
        mean, tau = x[:, :1], np.exp(x[:, 1])
        log_likelihood = stats.norm.logpdf(effects, mean, np.hypot(standard_errors, tau[:, None])).sum(axis=1)
        return (
            log_likelihood + stats.norm.logpdf(x[:, 0], 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5) + x[:, 1]
        )

    density = make_density(2, log_density, np.array([5, 2]), cost=500)
    return integrate_on_grid(density, np.linspace(-20, 30, 301), np.linspace(-20, 7, 901))


def make_log_scale_density(dimension, cost):
    """Logarithms of half-normal scales, as in a hierarchical model. Each has an exponential left tail."""
    distribution = stats.loggamma(0.5, np.log(2) / 2, 0.5)
    density = make_density(dimension, lambda x: distribution.logpdf(x).sum(axis=1), 2, cost)
    return KnownDensity(
        density, [make_marginal(make_coordinate_getter(k), distribution) for k in range(dimension)]
    )


def make_ring_density():
    density = make_density(2, lambda x: -(((np.hypot(*x.T) - 3) / 0.1) ** 2) / 2 + x[:, 0] / 3)
    # A grid has spurious local maxima along a ridge that is not aligned with its axes.
    return replace(integrate_on_grid(density, *[np.linspace(-4, 4, 1601)] * 2), modes=[])


def make_robust_line_density():
    """Posterior of a line's two weights and log scale under Student-t noise. Three outliers create a second mode."""
    generator = np.random.default_rng(3)
    x = np.append(np.linspace(-1, 1, 12), [2.0, 2.1, 2.2])
    t = np.append(x[:12], [-1.5, -1.6, -1.4]) + 0.15 * generator.standard_normal(15)

    def log_density(parameters):
        residuals = (t - parameters[:, :1] - parameters[:, 1:2] * x) * np.exp(-parameters[:, 2:])
        return (
            -1.5 * np.log1p(residuals**2 / 2).sum(axis=1)
            - 15 * parameters[:, 2]
            - np.sum(parameters**2, axis=1) / 18
        )

    axes = np.linspace(-2.5, 2.5, 201), np.linspace(-3, 3, 301), np.linspace(-4.5, 1.6, 123)
    return integrate_on_grid(make_density(3, log_density, 3), *axes)


def make_sinusoid_density(x, t, score_to_period):
    """Posterior of the normal score of a sinusoid's period and of the log noise sd, with amplitudes marginalized."""

    def log_density(parameters):
        angles = 2 * np.pi * x / score_to_period(parameters[:, :1])
        return (
            compute_log_marginal_likelihood([np.sin(angles), np.cos(angles)], t, parameters[:, 1])
            - np.sum(parameters**2, axis=1) / 2
        )

    return make_density(2, log_density, 1, cost=0.06 * len(x))


def make_aliased_period_density():
    """x is almost evenly spaced, so several periods have almost equal likelihood."""
    generator = np.random.default_rng(0)
    x = np.arange(16) + 0.02 * generator.standard_normal(16)
    t = np.sin(2 * np.pi * x / 3.3) + 0.3 * generator.standard_normal(16)
    density = make_sinusoid_density(x, t, lambda z: np.exp(0.7 * z))
    return integrate_on_grid(density, np.linspace(-3.5, 4.5, 22001), np.linspace(-2.6, 1, 73))


def make_multimodal_period_density():
    """A weak signal and a period range that spans a factor of 900 give hundreds of modes."""
    generator = np.random.default_rng(1)
    x = generator.uniform(0, 100, 40)
    density = make_sinusoid_density(
        x, 0.7 * np.sin(2.2 * x) + generator.standard_normal(40), lambda z: 0.5 * 900 ** ndtr(z)
    )
    return integrate_on_grid(density, np.linspace(-5, 5, 24001), np.linspace(-0.8, 0.8, 65))


def compute_log_marginal_likelihood(columns, t, log_sd, offset=0.0):
    """Return log N(t | offset, σ²I + s²ΦΦᵀ), where Φ is `columns` scaled to unit rms and s is 10 times the rms of t.

    It uses Gram-Schmidt on Φ augmented with the prior's rows, which stays accurate for an exact fit.
    """
    point_count, column_count = len(log_sd), len(columns)
    ratio = np.exp(log_sd) / (10 * np.sqrt(np.mean(t**2)))
    augmented = np.zeros((column_count + 1, point_count, len(t) + column_count))
    augmented[column_count, :, : len(t)] = t - offset
    for j, values in enumerate(columns):
        augmented[j, :, : len(t)] = values / np.sqrt(np.mean(values**2, axis=-1, keepdims=True))
        augmented[j, :, len(t) + j] = ratio
    log_normalizer = -len(t) * log_sd
    for j in range(column_count):
        norm = np.sqrt(np.vecdot(augmented[j], augmented[j]))
        unit_vector = augmented[j] / norm[:, None]
        augmented[j + 1 :] -= np.vecdot(augmented[j + 1 :], unit_vector)[:, :, None] * unit_vector
        log_normalizer += np.log(ratio / norm)
    return (
        log_normalizer - np.vecdot(augmented[column_count], augmented[column_count]) * np.exp(-2 * log_sd) / 2
    )


NORMAL, LAPLACE, SKEWED = stats.norm(), stats.laplace_asymmetric(1), stats.loggamma(1.5)
KNOWN_DENSITIES = {
    "Gaussian, 1": lambda: make_affine_density(NORMAL),
    "Gaussian, 3": lambda: make_affine_density(*[NORMAL] * 3),
    "Gaussian, 6": lambda: make_affine_density(*[NORMAL] * 6),
    "Gaussian, 12": lambda: make_affine_density(*[NORMAL] * 12),
    "skewed, 2": lambda: make_affine_density(SKEWED, stats.skewnorm(6), relative_width=0.02),
    "skewed, 5": lambda: make_affine_density(*[SKEWED] * 4, stats.skewnorm(6), relative_width=0.02),
    "skewed, 12": lambda: make_affine_density(*[SKEWED, stats.loggamma(6)] * 6, relative_width=0.02),
    "log scale, expensive, 1": lambda: make_log_scale_density(1, cost=1000),
    "eight schools, expensive, 2": make_eight_schools_density,
    "log scales, expensive, 3": lambda: make_log_scale_density(3, cost=200),
    "log scales, expensive, 4": lambda: make_log_scale_density(4, cost=1000),
    "Student-t₅, 1": lambda: make_student_t_density(1, 5),
    "Student-t₅, 4": lambda: make_student_t_density(4, 5),
    "Student-t₇, 10": lambda: make_student_t_density(10, 7),
    "independent t₅, 6": lambda: make_affine_density(*[stats.t(5)] * 6),
    "kinked, 1": lambda: make_affine_density(stats.laplace_asymmetric(2)),
    "kinked, 2": lambda: make_affine_density(LAPLACE, stats.laplace_asymmetric(2)),
    "kinked, 6": lambda: make_affine_density(*[LAPLACE] * 4, SKEWED, NORMAL, relative_width=0.01),
    "hard edge, 3": lambda: make_affine_density(stats.halfnorm(), stats.gamma(3), NORMAL),
    "flat top, 4": lambda: make_affine_density(*[stats.gennorm(8)] * 4),
    "banana, 2": lambda: make_ridge_density(2, np.square, 0.5),
    "thin banana, 3": lambda: make_ridge_density(3, np.square, 0.01),
    "thin banana, turned, 5": lambda: make_ridge_density(5, np.square, 0.05, is_rotated=True),
    "banana, turned, 12": lambda: make_ridge_density(12, np.square, 0.5, is_rotated=True),
    "wavy ridge, 4": lambda: make_ridge_density(4, lambda y: np.sin(3 * y), 0.03),
    "ring, 2": make_ring_density,
    "funnel, 3": lambda: make_funnel_density(3, 1.0),
    "funnel, 10": lambda: make_funnel_density(10, 0.75),
    "two modes, 1": lambda: make_gaussian_mixture(1, [0.99, 0.01], [1, 0.01]),
    "three modes, 2": lambda: make_gaussian_mixture(2, [0.7, 0.29, 0.01], [0.5, 0.1, 0.05]),
    "needles, 2": lambda: make_gaussian_mixture(2, [0.7, 0.29, 0.01], [0.5, 0.01, 0.05]),
    "two modes, 6": lambda: make_gaussian_mixture(6, [0.99, 0.01], [0.02, 0.01]),
    "three modes, 8": lambda: make_gaussian_mixture(8, [0.6, 0.39, 0.01], [1, 0.7, 0.6]),
    "two modes, 12": lambda: make_gaussian_mixture(12, [0.98, 0.02], [0.5, 0.35]),
    "robust line, 3": make_robust_line_density,
    "aliased period, 2": make_aliased_period_density,
    "forest of periods, 2": make_multimodal_period_density,
}
