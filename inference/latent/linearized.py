"""A model whose likelihood is not Gaussian, approximated by Gaussian working rows at the posterior's centre."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import MAX_DIMENSION, Density
from truecurve.inference.integration.modes import Mode, find_modes
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.diagonal import DiagonalModel
from truecurve.inference.latent.expectation_propagation import run_expectation_propagation
from truecurve.inference.latent.joint import JointModel
from truecurve.inference.latent.linearized_joint import LinearizedJointModel
from truecurve.inference.latent.nonlinear_approximation import build_nonlinear_approximation
from truecurve.inference.latent.precision_grid import PrecisionGrid
from truecurve.inference.latent.varying_columns import VaryingColumnsModel
from truecurve.inference.latent.working_posterior import WorkingPosterior
from truecurve.inference.linalg.whitening import build_whitening
from truecurve.inference.optimization.scoring import CurveEstimate, ScoringProblem, ScoringState
from truecurve.models.bound import BoundModel
from truecurve.models.data.reduction import reduce_rows
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.weight_map import to_term_weights
from truecurve.models.summary import DataSummary

_TOLERANCE, _MAX_STEPS = 0.01, 25  # the tolerance is in χ²
_REFERENCE_ROW_COUNT = 16

type ModelSolver = Callable[[BoundModel, Array, Rows, CurveEstimate | None], CurveEstimate]


@dataclass(frozen=True, eq=False)
class LinearizedModel:
    """It supplies a proposal and coordinates, and is never reported as a result."""

    problem: ScoringProblem
    state: ScoringState
    working: WorkingPosterior

    @classmethod
    def from_data(
        cls,
        data: DataSummary,
        solve_model: ModelSolver,
        robust: DiagonalModel | VaryingColumnsModel | None = None,
    ) -> Self:
        """:param robust: A reweighted model to start from, where least squares may lead to a poor mode."""
        problem = ScoringProblem(data.model, data.all_rows)
        solve = partial(solve_model, problem.working_model, data.sample.row_indices)
        if robust is None:
            state = problem.find_best_state(solve, _TOLERANCE, _MAX_STEPS)
        else:
            initial = _build_robust_state(problem, robust)
            state = problem.iterate(solve, initial, 1.0, _TOLERANCE, _MAX_STEPS)
        if (
            data.model.noise.has_row_factors
            and data.model.design.size + len(data.model.free_parameters) > MAX_DIMENSION
        ):
            state = run_expectation_propagation(problem, solve, state)
        with np.errstate(all="ignore"):
            return cls(problem, state, solve(state.linearization.rows, None).details)

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        """Of θ: each mode of the working model, with the noise parameters at their estimate."""
        working, dimension = self.working, len(self.problem.model.free_parameters)
        modes = find_modes(working.density) if self.problem.model.curve_parameters else (working.mode,)
        results = []
        for mode in modes:
            position, root = np.empty(dimension), np.zeros((dimension, dimension))
            blocks = (mode.position, mode.root), (self.state.noise_point, self.state.noise_root)
            for indices, (block_position, block_root) in zip(self._indices, blocks, strict=True):
                position[indices], root[np.ix_(indices, indices)] = block_position, block_root
            results.append(replace(mode, position=position, root=root))
        return tuple(results)

    @cached_property
    def latent(self) -> DiagonalModel | VaryingColumnsModel:
        """The working posterior with the real θ, in which a working row's sd is its sigma / √β."""
        model, position = self.problem.model, self.modes[0].position
        values, rows, latent = (
            model.space.to_values(position),
            self.state.linearization.rows,
            self.working.latent,
        )
        rows = replace(rows, sigma=rows.noise_scale * np.sqrt(values["beta"]))
        if isinstance(latent, VaryingColumnsModel):
            return replace(latent, model=model, rows=rows, starts=position[None])
        reduction = reduce_rows(model.design, rows.x.values, rows)[0]
        whitening = build_whitening(model, reduction, float(values["alpha"]), float(values["beta"]))
        return DiagonalModel(model, PrecisionGrid.from_point(whitening, np.zeros(2)))

    def build_marginal_density(self) -> Density:
        """An approximation to p(θ | t), in which the noise parameters are independent of the others."""
        noise = self.problem.build_noise_density(self.state) if self.problem.noise_space.free else None
        pairs = [
            (density, indices)
            for density, indices in zip((self.working.density, noise), self._indices, strict=True)
            if density and indices
        ]

        def from_normal(scores: Array) -> Array:
            points = np.empty_like(scores)
            for density, indices in pairs:
                points[:, indices] = density.from_normal(scores[:, indices])
            return points

        return Density(
            tuple(self.problem.model.free_parameters),
            lambda points: sum(
                (density.evaluate(points[:, indices]) for density, indices in pairs), np.zeros(len(points))
            ),
            from_normal,
            np.array([mode.position for mode in self.modes]),
            sum(density.cost for density, _ in pairs),
            has_exhaustive_starts=True,
        )

    def build_approximation(self, data: DataSummary, at_mode: bool) -> GaussianApproximation:
        latent, mode = self.latent, self.modes[0]
        if isinstance(latent, VaryingColumnsModel):
            return build_nonlinear_approximation(
                latent, data, at_mode, self.build_marginal_density(), self.modes
            )
        values = data.model.space.to_values(mode.position)
        start = latent.whitening.centre, values
        return GaussianApproximation(latent.whitening, values, mode.root @ mode.root.T, data.all_rows, start)

    def build_joint_model(self) -> LinearizedJointModel:
        assert self.state.estimate is not None
        problem, rows = self.problem, self.problem.rows
        reference = replace(
            problem, rows=rows[np.unique(np.linspace(0, len(rows) - 1, _REFERENCE_ROW_COUNT).astype(int))]
        )
        return LinearizedJointModel(
            self.latent, rows, self.modes, reference.rows, reference.compute_curve(self.state.estimate)
        )

    @cached_property
    def _indices(self) -> tuple[list[int], list[int]]:
        """The indices in θ of the working model's parameters, and of the noise parameters."""
        names = list(self.problem.model.free_parameters)
        working, noise = self.problem.working_model.free_parameters, self.problem.noise_space.free
        return list(map(names.index, working)), list(map(names.index, noise))


def _build_robust_state(problem: ScoringProblem, robust: DiagonalModel | VaryingColumnsModel) -> ScoringState:
    """The state at the main mode of a heavy-tailed likelihood."""
    model, start = problem.model, robust.plan_joint_search(len(problem.rows)).starts[:1]
    z, values, _ = JointModel(robust, problem.rows).unpack(start)
    weights = to_term_weights(model.design, robust.working_map.apply(z), values)[0]
    estimate = CurveEstimate(weights, problem.working_model.space.to_coordinates(values)[0])
    return ScoringState(
        problem.likelihood.start_linearization(), estimate, problem.noise_space.to_coordinates(values)[0]
    )
