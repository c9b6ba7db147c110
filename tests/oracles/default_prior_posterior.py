"""The posterior of a polynomial under the default prior, implemented from the docs independently of truecurve.

It works in data space, with an SVD of the Legendre columns and a dense grid over the weight sd and the noise sd.
"""

from dataclasses import dataclass

import mpmath as mp
import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import special, stats


@dataclass(frozen=True)
class DefaultPriorCase:
    x: np.ndarray
    t: np.ndarray
    degree: int

    @property
    def grid(self):
        return np.concatenate([self.x.min() + np.ptp(self.x) * np.array([0.13, 0.52, 0.97]), self.x[:3]])


def draw_default_prior_case(seed):
    generator = np.random.default_rng(seed)
    row_count, degree = int(generator.integers(4, 60)), int(10 ** generator.uniform(0, np.log10(201)))
    u = [np.linspace(0, 1, row_count), generator.uniform(size=row_count), np.geomspace(1e-3, 1, row_count)][
        seed % 3
    ]
    t = np.sin(3 * u) + 2 * u + generator.normal(0, 10 ** generator.uniform(-3, 0), row_count)
    x_span = 10 ** generator.uniform(0, 2)
    return DefaultPriorCase(
        x_span * (u + generator.choice([0, -0.5, 2])), 10 ** generator.uniform(-3, 3) * (t + 7), degree
    )


def build_design_matrices(case):
    """Return the orthonormal unpenalized columns and the penalized columns orthogonal to them.

    Each matrix has the rows for `case.x`, followed by those for `case.grid`.
    """
    row_count, x = len(case.x), np.concatenate([case.x, case.grid])
    legendre = legvander(2 * (x - case.x.min()) / np.ptp(case.x) - 1, case.degree)
    unpenalized = legendre[:, :3] @ np.linalg.inv(np.linalg.qr(legendre[:row_count, :3], mode="r"))
    degrees = np.arange(3, case.degree + 1)
    penalized = legendre[:, 3:] * np.sqrt(2 * degrees + 1) / degrees
    penalized /= np.sqrt(penalized[:row_count].var(axis=0).sum()) or 1.0
    return unpenalized, case.t.std() * (
        penalized - unpenalized @ (unpenalized[:row_count].T @ penalized[:row_count])
    )


def compute_variance_floor(case):
    """Return the lower bound on the noise variance.

    With no residual degrees of freedom, it depends on the highest-order divided difference of `case.t`.
    """
    row_count, rounding_error = len(case.x), np.finfo(float).eps * np.linalg.norm(case.t)
    if row_count > case.degree + 1:
        return rounding_error**2 / row_count
    weights = [1 / mp.fprod(mp.mpf(a) - mp.mpf(b) for b in case.x if b != a) for a in case.x]
    return (
        max(rounding_error, 1e-8 * abs(float(mp.fdot(weights, case.t.tolist()) / mp.norm(weights)))) ** 2
        / row_count
    )


def compute_default_prior_posterior(case):
    """Return the curve's posterior mean and sd at `case.grid`, and the log evidence."""
    row_count, scale, t = len(case.x), case.t.std(), case.t - case.t.mean()
    unpenalized, penalized = build_design_matrices(case)
    unpenalized_variances = (
        row_count * scale**2 * np.array([100, 1 + 25 / row_count, 1 + 25 / row_count])[: unpenalized.shape[1]]
    )
    complement = np.linalg.qr(unpenalized[:row_count], mode="complete")[0][:, len(unpenalized_variances) :]
    left_vectors, singular_values, right_vectors = np.linalg.svd(complement.T @ penalized[:row_count])
    eigenvalues = np.pad(singular_values, (0, len(left_vectors) - len(singular_values))) ** 2
    t_unpenalized, t_penalized = t @ unpenalized[:row_count], t @ complement @ left_vectors
    grid_design = penalized[row_count:] @ right_vectors.T
    row_space_design, null_space_variance = (
        grid_design[:, : len(singular_values)],
        np.sum(grid_design[:, len(singular_values) :] ** 2, axis=1),
    )
    variance_floor = compute_variance_floor(case)

    def evaluate_grid(log_weight_sds, log_noise_sds):
        weight_variance, noise_variance = (
            np.exp(2 * log_weight_sds)[:, None, None],
            np.exp(2 * log_noise_sds)[None, :, None],
        )
        unpenalized_total, penalized_total = (
            unpenalized_variances + noise_variance,
            weight_variance * eigenvalues + noise_variance,
        )
        log_density = -np.sum(
            t_unpenalized**2 / unpenalized_total + np.log(unpenalized_total), axis=-1
        ) - np.sum(t_penalized**2 / penalized_total + np.log(penalized_total), axis=-1)
        log_density = (
            log_density - row_count * np.log(2 * np.pi) - row_count * variance_floor / noise_variance[..., 0]
        ) / 2
        log_density += (log_weight_sds - np.exp(log_weight_sds))[:, None]
        log_density += stats.gamma.logpdf(np.exp(log_noise_sds), 0.25, scale=10 * scale) + log_noise_sds
        penalized_total = penalized_total[..., : len(singular_values)]
        mean = (unpenalized_variances / unpenalized_total * t_unpenalized) @ unpenalized[row_count:].T + (
            weight_variance * singular_values / penalized_total * t_penalized[: len(singular_values)]
        ) @ row_space_design.T
        variance = (
            (unpenalized_variances * noise_variance / unpenalized_total) @ unpenalized[row_count:].T ** 2
            + (weight_variance * noise_variance / penalized_total) @ row_space_design.T**2
            + weight_variance * null_space_variance
        )
        return log_density, mean, variance

    axes = [np.linspace(-50, 7, 115), np.log(scale) + np.linspace(-30, 8, 191)]
    log_density = evaluate_grid(*axes)[0]
    support_indices = [np.flatnonzero((log_density > log_density.max() - 30).any(axis=1 - k)) for k in (0, 1)]
    bounds = [
        (axis[max(indices[0] - 2, 0)], axis[min(indices[-1] + 2, len(axis) - 1)])
        for axis, indices in zip(axes, support_indices, strict=True)
    ]
    axes = [np.arange(*span, step) for span, step in zip(bounds, (0.08, 0.06), strict=True)]
    log_density, mean, variance = evaluate_grid(*axes)
    weights = special.softmax(log_density)[..., None]
    posterior_mean = np.sum(weights * mean, axis=(0, 1))
    sd = np.sqrt(np.sum(weights * (variance + (mean - posterior_mean) ** 2), axis=(0, 1)))
    return posterior_mean + case.t.mean(), sd, special.logsumexp(log_density) + np.log(0.08 * 0.06)


def compute_default_prior_errors(fit, case):
    """Return the errors of `fit`: of the mean in curve sds, of the sd (relative), and of the log evidence."""
    (mean, sd, log_evidence), prediction = compute_default_prior_posterior(case), fit.predict(case.grid)
    return (
        np.abs((prediction.mean - mean) / sd).max(),
        np.abs(prediction.curve_sd / sd - 1).max(),
        abs(fit.log_evidence - log_evidence),
    )
