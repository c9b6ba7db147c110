"""The joint density of the weights and θ, whitened by the posterior of a model's working rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.density import MAX_DIMENSION, Density
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.modes import Mode, extend_modes
from truecurve.inference.integration.nested import integrate_nested
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.latent.joint import JointModel
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.user_formula import compute_function_cost
from truecurve.models.priors.prior import ParameterValues

_TARGET_ERROR, _TRUNCATED_ERROR = 0.005, 0.007  # a jump in the density slows convergence
_SEARCH_SD = 3.0
_PROBE_COUNT, _PROBE_SD = 512, 1.5  # about a mode, to find a bound of the predictor
_MIN_PROBE_VARIANCE = 0.1
_MAX_NEWTON_SIZE = 64  # weights; each Newton step evaluates the density at its square
_POINT_COST, _NODE_COST, _WEIGHT_COST = 0.012, 0.06, 0.0003  # microseconds per point of the likelihood
_REFINEMENT_POINT_COUNT = 24


@stored("LinearizedJointModel", "proposal", "rows", "modes", "reference_rows", "reference_curve")
@dataclass(frozen=True, eq=False)
class LinearizedJointModel(JointModel):
    """The working rows' precision scales with the Fisher information of `reference_rows` at `reference_curve`.

    :param modes: Approximate modes of θ.
    """

    modes: tuple[Mode, ...]
    reference_rows: Rows
    reference_curve: Array

    def compute_conditional(self, values: ParameterValues) -> IndexedGaussian:
        log_ratios = self._compute_log_information(values) - self._compute_log_information(
            self._central_values
        )
        beta = self._central_values["beta"] * np.exp(log_ratios) + 0 * values["beta"]
        return self.proposal.compute_conditional(values | {"beta": beta})

    def build_density(self) -> Density:
        model, mode, size = self.proposal.model, self._joint_modes[0], self.proposal.model.design.size
        sds, point_count = _SEARCH_SD * np.linalg.norm(mode.root, axis=1), len(self._row_model[0].x)

        def from_normal(scores: Array) -> Array:
            points = mode.position + sds * scores
            for index, parameter in enumerate(model.curve_parameters.values(), -len(model.curve_parameters)):
                points[:, index] = parameter.normal_to_coordinate(scores[:, index])
            return points

        point_cost = (_POINT_COST if model.noise.has_row_factors else _NODE_COST) + _WEIGHT_COST * size
        cost = (
            1
            + point_count * point_cost * (1 + 2 * len(model.curve_parameters))
            + compute_function_cost(model.design)
        )
        starts = np.array([mode.position for mode in self._joint_modes])
        names = *model.design.labels, *model.free_parameters
        return Density(names, self.compute_log_density, from_normal, starts, cost, has_exhaustive_starts=True)

    @np.errstate(all="ignore")
    def integrate(self, marginal: Density | None) -> PosteriorIntegral:
        """:param marginal: An approximation to the posterior of θ, which is the proposal above MAX_DIMENSION."""
        density = self.build_density()
        if marginal and density.dimension > MAX_DIMENSION:
            integral = integrate_nested(density, marginal, self.modes, self._find_block_mode(density))
        else:
            modes, is_truncated = self._find_modes(density)
            integral = integrate(
                density, modes=modes, target_error=_TRUNCATED_ERROR if is_truncated else _TARGET_ERROR
            )
        return replace(integral, error=float(np.hypot(integral.error, self._estimate_node_error(integral))))

    def _find_modes(self, density: Density) -> tuple[tuple[Mode, ...], bool]:
        """The modes, and whether a bound truncates them. If so they come from moments, and not Newton's method."""
        scores = _PROBE_SD * draw_even_scores(_PROBE_COUNT, density.dimension)
        if self.proposal.model.noise.has_bounded_predictor:
            probes = [
                density.evaluate(mode.position + scores[: _PROBE_COUNT // 8] @ mode.root.T)
                for mode in self._joint_modes
            ]
            if not np.isfinite(probes).all():
                modes = [_match_moments(density, mode, scores) for mode in self._joint_modes]
                return tuple(mode for mode in modes if np.isfinite(mode.log_density)), True
        return extend_modes(density, (), np.asarray(density.starts))[0], False

    def _find_block_mode(self, density: Density) -> Mode:
        """The mode of the whitened weights at the central θ. Expectation propagation has put it at N(0, I)."""
        model, theta, size = self.proposal.model, self.modes[0].position, self.proposal.model.design.size
        if model.noise.has_row_factors or not 0 < size <= _MAX_NEWTON_SIZE:
            return Mode(np.zeros(size), np.eye(size), np.nan, 1.0)
        block = Density(
            model.design.labels,
            lambda v: density.evaluate(np.column_stack([v, np.tile(theta, (len(v), 1))])),
            lambda scores: 100 * scores,
        )
        return extend_modes(block, (), np.zeros((1, size)))[0][0]

    def _estimate_node_error(self, integral: PosteriorIntegral) -> float:
        """The posterior sd of the change in the log density when each row's quadrature is refined."""
        model = self.proposal.model
        if (noise := model.noise.refine()) is model.noise:
            return 0.0
        points = np.random.default_rng(0).choice(integral.points, _REFINEMENT_POINT_COUNT, p=integral.weights)
        z, values, _ = self.unpack(points)
        refined_model: Any = replace(model, noise=noise)
        refined = JointModel(replace(self.proposal, model=refined_model), self.rows)
        return float(np.std(refined.compute_log_joint(z, values) - self.compute_log_joint(z, values)))

    def _compute_log_information(self, values: ParameterValues) -> Array:
        likelihood = self.proposal.model.noise.bind_rows(self.reference_rows)
        return np.asarray(
            np.log(likelihood.compute_information(self.reference_curve[None], values) + 1e-300).mean(axis=-1)
        )

    @cached_property
    def _central_values(self) -> ParameterValues:
        return self.proposal.model.space.to_values(self.modes[0].position[None])

    @cached_property
    def _joint_modes(self) -> list[Mode]:
        size = self.proposal.model.design.size
        return [
            replace(
                mode,
                position=np.append(np.zeros(size), mode.position),
                root=block_diag(np.eye(size), mode.root),
            )
            for mode in self.modes
        ]


def _match_moments(density: Density, mode: Mode, scores: Array) -> Mode:
    """The importance-weighted covariance of the points at `scores`, about the one nearest to their mean."""
    log_densities = density.evaluate(mode.position + scores @ mode.root.T)
    if not np.isfinite(log_densities).any():
        return replace(mode, log_density=-np.inf)
    weights = softmax(log_densities + np.vecdot(scores, scores) / (2 * _PROBE_SD**2))
    offsets = scores - weights @ scores
    index = np.where(np.isfinite(log_densities), np.vecdot(offsets, offsets), np.inf).argmin()
    covariance = offsets.T * weights @ offsets + (_MIN_PROBE_VARIANCE + weights @ weights) * np.eye(
        density.dimension
    )
    position = mode.position + mode.root @ (weights @ scores)
    if not np.isfinite(log_density := density.evaluate(position)):
        position, log_density = mode.position + mode.root @ scores[index], log_densities[index]
    return Mode(position, mode.root @ np.linalg.cholesky(covariance), float(log_density), mode.mass)
