"""The Gaussian approximation of a model with nonlinear terms, which preconditions the sampler."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode, find_modes
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.dense import DenseModel
from truecurve.inference.latent.marginal_transform import MarginalTransform, fit_marginal_transform
from truecurve.inference.latent.model import CurveLatentModel
from truecurve.inference.latent.series_coordinates import has_sheared_coordinates, shear_covariance
from truecurve.models.nonlinear.columns import get_nonlinear_mask
from truecurve.models.nonlinear.weight_map import can_project, project_curve
from truecurve.models.priors.prior import select_batch
from truecurve.models.pymc.coordinates import build_quadratic_features
from truecurve.models.summary import DataSummary

_MIN_REGRESSION_POINTS = 256
_MAX_SHIFT_ERROR = 1.0  # in sds of z
_MAX_SQUARES_RATIO = 0.1  # quadratic / linear residual sum of squares, below which the quadratic is used


def build_nonlinear_approximation(
    latent: DenseModel, data: DataSummary, at_mode: bool, density: Density, modes: tuple[Mode, ...] = ()
) -> GaussianApproximation:
    """Treat the nonlinear parameters as independent of the others, so that the mean shift depends on them alone."""
    model, count = latent.model, len(latent.model.curve_parameters)
    modes = (modes or find_modes(density)) if model.free_parameters else ()
    position, root = (modes[0].position, modes[0].root) if modes else (np.empty(0), np.empty((0, 0)))
    transform = fit_marginal_transform(density, modes, count, may_warp=not at_mode) if count else None
    if transform:
        position, root = transform.position, block_diag(root[:-count], transform.root)
    values, covariance = latent.to_values(position), root @ root.T
    if has_sheared_coordinates(model) and not at_mode:
        covariance = shear_covariance(model, position, covariance)
    whitening = latent.compute_whitening(values)
    approximation = GaussianApproximation(
        whitening, values, covariance, data.all_rows, (whitening.centre, values), modes=modes
    )
    if not transform:
        return approximation
    warps = dict(zip(model.curve_parameters, transform.warps, strict=False))
    return _fit_mean_shift(latent, replace(approximation, warps=warps), transform, may_project=not at_mode)


def move_to_mode(
    approximation: GaussianApproximation, latent: CurveLatentModel, index: int
) -> GaussianApproximation:
    """Centre `approximation` on its mode `index`. α and β keep their values, which set the density's constant."""
    assert isinstance(latent, DenseModel)
    model, mode, count = latent.model, approximation.modes[index], len(latent.model.curve_parameters)
    transform = MarginalTransform(
        mode.position, np.linalg.cholesky(mode.root[-count:] @ mode.root[-count:].T)
    )
    values = latent.to_values(mode.position) | {name: approximation.values[name] for name in model.precisions}
    whitening, root = latent.compute_whitening(values), block_diag(mode.root[:-count], transform.root)
    moved = GaussianApproximation(whitening, values, root @ root.T, approximation.rows)
    return _fit_mean_shift(latent, moved, transform, may_project=True)


def _fit_mean_shift(
    latent: DenseModel, approximation: GaussianApproximation, transform: MarginalTransform, may_project: bool
) -> GaussianApproximation:
    """Regress the mean of z on a quadratic in the q of `transform`.

    If that is inaccurate, first subtract the central curve's projection on the orthonormal columns at each θ.
    """
    design, whitening, dimension = latent.model.design, approximation.whitening, len(transform.root)
    q = draw_even_scores(max(_MIN_REGRESSION_POINTS, 2 * dimension**2), dimension)
    values = latent.to_values(np.vstack([transform.position, transform.to_points(q)]))
    with np.errstate(all="ignore"):
        c = latent.working_map.apply(latent.compute_conditional(values).mean)
    mean_shift, error = _regress_shifts(q, np.linalg.solve(whitening.root, (c[1:] - c[0]).T).T)
    if (
        not may_project
        or error < _MAX_SHIFT_ERROR
        or not can_project(design, latent.rows.x.values[latent.noise.row_order])
    ):
        return replace(approximation, mean_shift=mean_shift)
    curve = latent.model.predictor.evaluate(
        "value", latent.rows.x.values, c[:1], select_batch(values, slice(1))
    )[:, 0]
    c[:, get_nonlinear_mask(design)] -= project_curve(design, curve, values)
    remainder, projected_error = _regress_shifts(q, np.linalg.solve(whitening.root, (c[1:] - c[0]).T).T)
    if projected_error > error / 2:
        return replace(approximation, mean_shift=mean_shift)
    return replace(approximation, mean_shift=remainder, projected_curve=curve)


def _regress_shifts(q: Array, shifts: Array) -> tuple[Array, float]:
    """The coefficients, as (feature, z), and the rms residual in sds of z."""
    is_finite = np.isfinite(shifts).all(axis=1)
    features, shifts = build_quadratic_features(q.T, np).T[is_finite], shifts[is_finite]
    quadratic, linear = np.linalg.lstsq(features, shifts)[0], np.zeros((features.shape[1], shifts.shape[1]))
    linear[: q.shape[1]] = np.linalg.lstsq(features[:, : q.shape[1]], shifts)[0]
    squares = [np.sum((shifts - features @ fit) ** 2) for fit in (quadratic, linear)]
    is_quadratic = squares[0] < _MAX_SQUARES_RATIO * squares[1]
    return quadratic if is_quadratic else linear, float(np.sqrt(squares[not is_quadratic] / len(q)))
