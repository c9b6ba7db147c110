"""The normal scores of draws from a curve's posterior."""

import math
from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms, iter_chunks
from truecurve.inference.latent.model import WhitenedModel
from truecurve.inference.latent.precision_grid import PrecisionGrid
from truecurve.inference.latent.quadrature import SampledQuadrature
from truecurve.inference.mcmc.diagnostics import transpose_to_series
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.inference.posterior.importance_samples import ImportanceSamples
from truecurve.inference.posterior.mixture import Mixture
from truecurve.inference.posterior.mixture_posterior import MixturePosterior
from truecurve.inference.posterior.reference import ReferencePosterior
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.models.data.axis import Axis
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.validation.scores.integral import GaussianBlockScores, QuantityValues, score_integral
from truecurve.validation.scores.precisions import score_precisions
from truecurve.validation.scores.scores import MAX_ROUNDING_ERROR, ScoreGroup, Scores

_MAX_CHUNK_CELLS = 2**18
_MIN_RELATIVE_SD = 1e4 * EPS  # a curve whose sd given θ is less than this fraction of its mean is fixed by θ


@dataclass(frozen=True, eq=False)
class ComparisonGrid:
    """The x at which curves are compared, `sigma` there, and any new `observations` (chain, draw, point)."""

    grid: Array
    sigma: Array
    observations: Array | None

    def __getitem__(self, mask: Array) -> ComparisonGrid:
        return ComparisonGrid(
            self.grid[mask],
            self.sigma[mask],
            None if self.observations is None else self.observations[..., mask],
        )


@dataclass(frozen=True, eq=False)
class TransformedDraws:
    """Draws in the reference's coordinates: as `samples`, and as z of shape (draw, weight)."""

    samples: WeightedSamples
    z: Array
    shape: tuple[int, int]
    sampled_names: tuple[str, ...]

    def to_chains(self, rows: Array) -> Array:
        """Reshape (quantity, draw) to (quantity, chain, draw)."""
        return np.ascontiguousarray(rows).reshape(len(rows), *self.shape)


def score_fit(draws: PosteriorDraws, exact: ReferencePosterior, comparison: ComparisonGrid) -> Scores:
    transformed = _transform_draws(draws, exact)
    rounding_error = exact.latent.estimate_rounding_error(exact.w, exact.c, draws.coordinates is not None)
    moments = np.array(exact.compute_moments("value", comparison.grid))
    is_scored = (moments[1] > 0) & (rounding_error <= MAX_ROUNDING_ERROR)  # a pinned curve has no scores
    comparison, moments = comparison[is_scored], moments[:, is_scored]
    predictive = None
    if comparison.observations is not None and len(comparison.grid):
        predictive = transformed.samples.compute_predictive(comparison.grid, comparison.sigma)
    if isinstance(exact, MixturePosterior):
        scores = _score_marginal(transformed, exact, comparison, moments, predictive)
    else:
        scores = _score_joint(transformed, exact, comparison.grid)
    return replace(
        scores,
        joint=scores.joint if rounding_error <= MAX_ROUNDING_ERROR else None,
        rounding_error=rounding_error,
        error=max(exact.quadrature.error, scores.error),
        grid=comparison.grid,
        noise=None if predictive is None else _score_noise(predictive, comparison, moments),
    )


def _transform_draws(draws: PosteriorDraws, exact: ReferencePosterior) -> TransformedDraws:
    """Convert `draws` to the reference's coordinates. A parameter that was not sampled takes its value."""
    count, size = math.prod(draws.shape), exact.model.design.size
    values = {
        name: np.broadcast_to(np.ravel(draws.unknowns.get(name, fixed[0])), count)
        for name, fixed in exact.values.items()
    }
    c = None if draws.coordinates is None else draws.coordinates.reshape(count, size)
    w, z, values = exact.latent.to_latent_samples(draws.weights.reshape(count, size), c, values)
    samples = WeightedSamples(
        exact.data, exact.w, exact.c, np.full(count, 1 / count), values, exact.latent.working_map.apply(z), w
    )
    return TransformedDraws(samples, z, draws.shape, tuple(draws.unknowns))


def _score_marginal(
    draws: TransformedDraws,
    exact: MixturePosterior,
    comparison: ComparisonGrid,
    moments: Array,
    predictive: Mixture | None,
) -> Scores:
    """Score θ by its marginal CDFs, and standardize the other quantities given each draw's θ.

    Whitening by the marginal covariance is not enough, since the weights can have very heavy tails.
    """
    whitened, weight_scores, (curve, mean, variance), shift = _standardize_draws(
        draws, exact, comparison.grid
    )
    labels, w = exact.model.design.labels, draws.to_chains(draws.samples.weight_samples.T)
    weights = ScoreGroup(
        labels, ("",) * len(labels), draws.to_chains(weight_scores), w, exact.w.mean, exact.w.sd
    )
    is_random = (np.sqrt(variance) > _MIN_RELATIVE_SD * np.abs(mean) + 1e-100).all(axis=1)
    qualifiers, (exact_mean, exact_sd) = (
        format_qualifiers(exact.model.axis, comparison.grid[is_random]),
        moments,
    )

    def build_group(name: str, offsets: Array, variances: Array, sd: Array) -> ScoreGroup:
        scores = draws.to_chains((offsets - mean)[is_random] / np.sqrt(variances[is_random]))
        values = draws.to_chains((shift + offsets)[is_random])
        return ScoreGroup(
            (name,) * len(qualifiers), qualifiers, scores, values, exact_mean[is_random], sd[is_random]
        )

    groups = {"curve": build_group("the curve", curve, variance, exact_sd)} if qualifiers else {}
    # If predictions condition on the residuals, the separate tests of curve and noise cover the predictive.
    if (
        qualifiers
        and predictive
        and comparison.observations is not None
        and not exact.model.noise.uses_residuals
    ):
        offsets = transpose_to_series(comparison.observations).reshape(curve.shape) - shift
        sd = exact.compute_predictive_sd(comparison.grid, comparison.sigma, exact_sd)
        groups["predictive"] = build_group("the predictive", offsets, variance + predictive.variances, sd)
    return _score_parameters(draws, exact, GaussianBlockScores(draws.to_chains(whitened.T), weights), groups)


def _standardize_draws(
    draws: TransformedDraws, exact: MixturePosterior, grid: Array
) -> tuple[Array, Array, Array, Array]:
    """Return (whitened z, weight scores, curve, shift), each conditional on the draw's θ.

    `curve` stacks the curve's value, mean and variance as (point, draw); the first two exclude `shift`.
    """
    latent, z, (weight_shift, weight_rows) = exact.latent, draws.z, exact.latent.weight_map
    row_norms = compute_euclidean_norms(weight_rows)[:, None]
    weight_scores, unit_rows = (
        (draws.samples.weight_samples - weight_shift).T / row_norms,
        weight_rows / row_norms,
    )
    whitened, curve, shift = np.empty_like(z), np.empty((3, len(grid), len(z))), np.empty((len(grid), len(z)))
    for chunk in iter_chunks(len(z), _MAX_CHUNK_CELLS // (latent.component_size + len(grid))):
        values = select_batch(draws.samples.values, chunk if draws.sampled_names else slice(1))
        conditional = latent.compute_conditional(values)
        mean, variance = latent.to_fixed_coordinates(conditional, values).project_moments(unit_rows)
        whitened[chunk] = conditional.whiten(z[chunk])
        weight_scores[:, chunk] = (weight_scores[:, chunk] - mean) / np.sqrt(variance)
        rows, shift[:, chunk] = exact.build_design("value", grid, values)
        curve[0, :, chunk] = rows @ z[chunk].T if rows.ndim == 2 else np.matvec(rows, z[chunk]).T
        curve[1, :, chunk], curve[2, :, chunk] = conditional.project_moments(rows)
    return whitened, weight_scores, curve, shift


def _score_parameters(
    draws: TransformedDraws,
    exact: MixturePosterior,
    block: GaussianBlockScores,
    groups: dict[str, ScoreGroup],
) -> Scores:
    """Combine the scores of θ with `block` and `groups`, which are conditional on θ."""
    quadrature, weights, joint = exact.quadrature, block.parameters, block.whitened
    sampled_values = {name: draws.samples.values[name].reshape(draws.shape) for name in draws.sampled_names}
    if sampled_values and isinstance(quadrature, SampledQuadrature):
        quantities = _build_theta_quantities(draws, exact.latent.to_values(quadrature.fine_rule[0]))
        theta = exact.model.space.to_coordinates(sampled_values)
        return score_integral(quadrature.integral, theta, {"parameters": quantities, **groups}, block)
    if sampled_values and isinstance(quadrature, PrecisionGrid):
        precisions, sequential = score_precisions(quadrature, sampled_values)
        weights, joint = weights.concatenate(precisions), np.concatenate([joint, draws.to_chains(sequential)])
    loadings = None
    if isinstance(exact.latent, WhitenedModel):
        rows = exact.latent.weight_map.matrix
        loadings = np.pad(rows / compute_euclidean_norms(rows)[:, None], ((0, 0), (0, len(sampled_values))))
    return Scores(joint, 0.0, {"parameters": weights} | groups, loadings)


def _score_joint(draws: TransformedDraws, exact: ImportanceSamples, grid: Array) -> Scores:
    """Score each quantity by its marginal CDF, estimated from the integral's weighted points."""
    samples, theta_quantities = draws.samples, _build_theta_quantities(draws, exact.values)
    quantities = {
        "parameters": QuantityValues(
            (*exact.model.design.labels, *theta_quantities.names),
            np.vstack([exact.weight_samples.T, *theta_quantities.at_points]),
            np.concatenate([draws.to_chains(samples.weight_samples.T), theta_quantities.at_draws]),
        )
    }
    if len(grid):
        at_points, at_draws = (
            posterior.compute_marginals("value", grid).means for posterior in (exact, samples)
        )
        qualifiers = format_qualifiers(exact.model.axis, grid)
        quantities["curve"] = QuantityValues(
            ("the curve",) * len(grid), at_points, draws.to_chains(at_draws), qualifiers
        )
    theta = exact.joint_model.pack(draws.z, samples.values).reshape(*draws.shape, -1)
    return score_integral(exact.quadrature.integral, theta, quantities)


def _build_theta_quantities(draws: TransformedDraws, at_points: ParameterValues) -> QuantityValues:
    """Return the sampled parameters θ as quantities, with the precisions on a log scale."""
    names, precisions = draws.sampled_names, draws.samples.model.precisions
    point_rows, draw_rows = (
        [np.log(values[name]) if name in precisions else values[name] for name in names]
        for values in (at_points, draws.samples.values)
    )
    labels = tuple(f"log {name}" if name in precisions else name for name in names)
    return QuantityValues(labels, np.array(point_rows), np.reshape(draw_rows, (-1, *draws.shape)))


def _score_noise(predictive: Mixture, comparison: ComparisonGrid, moments: Array) -> Array | None:
    """Score each new observation given its draw's curve and noise scale.

    Skip points where the curve is so much larger than the noise that the residual is rounding error.
    """
    scale, observations = (
        np.sqrt(np.asarray(predictive.variances)),
        transpose_to_series(np.asarray(comparison.observations)),
    )
    is_resolved = EPS * np.hypot(*moments) < 1e-6 * scale.min(axis=1)
    with np.errstate(all="ignore"):
        scores = predictive.compute_normal_scores(observations.reshape(scale.shape))
    return scores[is_resolved].ravel() if is_resolved.any() else None


def format_qualifiers(axis: Axis, grid: Array) -> tuple[str, ...]:
    """Format each point of `grid` as a name qualifier, with enough digits to distinguish the points."""
    if axis.column_count > 1 or not len(grid):
        return tuple(f" at ({', '.join(f'{value:.4g}' for value in point)})" for point in grid)
    digits = 3 + int(np.log10(1 + np.abs(grid).max() / (np.ptp(grid) or np.inf)))
    return tuple(f" near {axis.names[0]} = {axis.format_value(x, digits)}" for x in grid)
