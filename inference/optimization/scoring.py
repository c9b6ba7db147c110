"""Fisher scoring: a likelihood is maximized by repeated weighted least squares on its working rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.newton import compute_derivatives, maximize_newton
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.gaussian import ErrorBars
from truecurve.models.likelihoods.likelihood import RowLikelihood
from truecurve.models.likelihoods.linearization import Linearization
from truecurve.models.nonlinear.curves import compute_term_curves
from truecurve.models.parameters import ParameterSpace
from truecurve.models.priors.level import NoiseLevel
from truecurve.models.priors.prior import ParameterValues

_MIN_STEP_FRACTION = 0.05
_DIFFERENCE_STEP = 1e-3  # in standard errors of a noise parameter
_MAX_POLISHED_STEP = 0.1
_SEARCH_SD = 2.0  # of a noise parameter's coordinate, in its prior sds


class CurveEstimate(NamedTuple):
    """Term weights, and the coordinates of the working model's θ. `details` belong to the solver."""

    weights: Array
    point: Array
    effective_count: float = 0.0  # of the parameters that a posterior integrates out
    details: Any = None


type WorkingSolver = Callable[[Rows, CurveEstimate | None], CurveEstimate]  # searches globally if given None


@dataclass(frozen=True, eq=False)
class ScoringState:
    """`linearization` is the expansion about `estimate`. `noise_root` is a covariance root of `noise_point`.

    :param step: The last undamped change in the predictor at the rows, and `change` is its χ².
    """

    linearization: Linearization
    estimate: CurveEstimate | None = None
    noise_point: Array | None = None
    noise_root: Array | None = None
    step: Array | None = None
    change: float = np.inf


@dataclass(frozen=True, eq=False)
class ScoringProblem:
    """A model and its rows. The noise parameters are updated between the least-squares steps."""

    model: BoundModel
    rows: Rows

    @cached_property
    def likelihood(self) -> RowLikelihood:
        return self.model.noise.bind_rows(self.rows)

    @cached_property
    def working_model(self) -> BoundModel:
        """The model of the working rows, whose θ holds only α and the curve's parameters."""
        return replace(self.model, noise=ErrorBars(is_relative=False), level=NoiseLevel(1.0, ""))

    @cached_property
    def noise_space(self) -> ParameterSpace:
        return ParameterSpace({"beta": self.model.level.beta} | self.model.noise.parameters)

    def evaluate(self, estimate: CurveEstimate, functional: LinearFunctional, x: Array) -> Array:
        values = self.working_model.space.to_values(estimate.point[None])
        return compute_term_curves(self.model.design, functional, x, estimate.weights[None], values)[:, 0]

    def compute_curve(self, estimate: CurveEstimate) -> Array:
        """The predictor at the likelihood's points, moved inside any bounds."""
        return self.likelihood.clip_curve(self.evaluate(estimate, "value", self.likelihood.x))

    def get_noise_values(self, state: ScoringState) -> ParameterValues:
        return self.noise_space.to_values(np.asarray(state.noise_point))

    def find_best_state(self, solve: WorkingSolver, tolerance: float, max_steps: int) -> ScoringState:
        """Iterate from the initial working rows, and again from a global search on the converged ones."""
        state = self.iterate(
            solve, ScoringState(self.likelihood.start_linearization()), 1.0, tolerance, max_steps
        )
        if not self.model.curve_parameters:
            return state
        restarted = self.iterate(solve, replace(state, estimate=None, step=None), 1.0, tolerance, max_steps)
        return max(state, restarted, key=self.compute_log_likelihood)

    @np.errstate(all="ignore")
    def iterate(
        self, solve: WorkingSolver, state: ScoringState, floor: float, tolerance: float, max_steps: int
    ) -> ScoringState:
        """Step until χ² changes by less than `tolerance`. A step that reverses the last is damped, by a secant rule."""
        fraction, state = 1.0, replace(state, step=None)
        if state.estimate is not None:
            state = self.relinearize(state, state.estimate, floor)
        for _ in range(max_steps):
            (rows, expansion, *_), previous = state.linearization, state.estimate
            estimate = solve(rows, previous)
            step = self.evaluate(estimate, "value", rows.x.values) - expansion
            if previous is not None and state.step is not None:
                current, last = rows.whiten(np.array([step, state.step]))
                ratio = np.nan_to_num(min(current @ last / (last @ last), 0.5))
                fraction = float(np.clip(fraction / (1 - ratio), _MIN_STEP_FRACTION, 1))
                weights, point = (
                    old + fraction * (new - old) for old, new in zip(previous[:2], estimate[:2], strict=True)
                )
                estimate = estimate._replace(weights=weights, point=point)
            state = self.relinearize(state, estimate, floor)
            change = state.change + float(np.sum(rows.whiten(step) ** 2))
            state = replace(state, step=None if previous is None else step, change=change)
            if not change > tolerance:
                break
        return state

    def relinearize(self, state: ScoringState, estimate: CurveEstimate, floor: float) -> ScoringState:
        state = self.update_noise(replace(state, estimate=estimate))
        fitted, values = partial(self.evaluate, estimate), self.get_noise_values(state)
        return replace(
            state, linearization=self.likelihood.linearize(state.linearization, fitted, values, floor)
        )

    def compute_log_likelihood(self, state: ScoringState) -> float:
        assert state.estimate is not None
        values = self.noise_space.to_values(np.atleast_2d(np.asarray(state.noise_point)))
        log_likelihood = self.likelihood.compute_log_density(self.compute_curve(state.estimate)[None], values)
        return float(np.fmax(log_likelihood[0], -np.inf))

    def update_noise(self, state: ScoringState) -> ScoringState:
        """Maximize over the noise parameters at the state's curve. `change` is the χ² of that move."""
        if not self.noise_space.free:
            return replace(state, noise_point=np.empty(0), noise_root=np.empty((0, 0)), change=0.0)
        density = self.build_noise_density(state)
        optimum = maximize_newton(density, np.asarray(density.starts))
        (point,), (root,) = optimum.positions, optimum.roots
        (gradient,), (curvature,) = compute_derivatives(
            density, optimum.positions, optimum.log_densities, optimum.roots, np.array([_DIFFERENCE_STEP])
        )
        if np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > _MAX_POLISHED_STEP:
            point = point + root @ np.linalg.solve(curvature, gradient).clip(
                -_MAX_POLISHED_STEP, _MAX_POLISHED_STEP
            )
            root = root @ np.linalg.inv(np.linalg.cholesky(curvature)).T
        gain = optimum.log_densities[0] - density.evaluate(np.asarray(density.starts))[0]
        distance = np.sum(np.linalg.solve(root, point - np.asarray(density.starts)[0]) ** 2)
        return replace(
            state,
            noise_point=point,
            noise_root=root,
            change=float(min(distance, max(2 * gain, 1e-12 * distance))),
        )

    def build_noise_density(self, state: ScoringState) -> Density:
        """The likelihood at the state's curve; with priors, Laplace's approximation to the marginal posterior."""
        assert state.estimate is not None
        space, likelihood, count = self.noise_space, self.likelihood, state.estimate.effective_count
        curve = self.compute_curve(state.estimate)

        def compute_log_density(points: Array) -> Array:
            values = space.to_values(points)
            log_density = likelihood.compute_log_density(curve[None], values)
            if not self.model.has_priors:
                return log_density
            log_information = np.log(likelihood.compute_information(curve[None], values)).mean(axis=-1)
            return np.asarray(log_density + space.compute_log_prior(points) - count / 2 * log_information)

        def compute_in_chunks(points: Array) -> Array:
            return np.concatenate(
                [
                    compute_log_density(points[chunk])
                    for chunk in iter_chunks(len(points), 2**16 // len(curve))
                ]
            )

        scores = np.array([-1.0, 0, 1])  # only β may have a flat prior
        low, start, high = np.transpose(
            [
                parameter.normal_to_coordinate(scores)
                if parameter.prior.is_proper
                else scores - np.log(np.var(self.rows.t) or 1.0)
                for parameter in space.free.values()
            ]
        )
        if state.noise_point is not None:
            start = state.noise_point
        elif estimates := likelihood.estimate_values(curve):
            clipped = {
                name: each.clip_to_support(estimates[name])
                for name, each in space.free.items()
                if name in estimates
            }
            start = space.to_coordinates(space.to_values(start) | clipped)
        sds = _SEARCH_SD * np.abs(high - low) / 2
        return Density(
            tuple(space.free),
            compute_in_chunks,
            lambda scores: start + sds * scores,
            start[None],
            len(curve) / 20,
        )
