"""Gaussian errors in x as well as in t. The true x is integrated out of each row."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.gaussian import ConstantNoise
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext, RowLikelihood
from truecurve.models.likelihoods.linearization import FittedCurve, Linearization
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.priors.level import NoiseLevel
from truecurve.models.priors.normal import Normal
from truecurve.models.priors.positive import Exponential, Gamma
from truecurve.models.priors.prior import FreeParameter, ParameterValues, as_parameter

_NODE_RANGE = 4.5  # in sigma_x
_MAX_STEP, _MIN_STEP = 0.4, 0.11  # between nodes, in sigma_x
_STEPS_PER_RANGE = 40  # of x, at the largest sigma_x
_WIDTH_RATIO = 0.75  # of a node's Gaussian to the step; the mixture's ripple is then under 1e-4
_MAX_PROJECTION_STEPS = 30
_POPULATION_GRID_SIZE = 48


@stored("ErrorsInX", "base_likelihood", "x_mean", "x_sd", "step", "min_x")
@dataclass(frozen=True)
class ErrorsInX(Likelihood):
    """x = ξ + N(0, sigma_x²) and t = curve(ξ) + noise, where the true ξ is N(x_mean, x_sd²).

    The likelihood is p(t | x), and the priors of x_mean and x_sd are their posteriors given x alone. The error in
    x is written as a mixture of narrower Gaussians, `step` sigma_x apart, in each of which the curve is quadratic.
    A straight line needs only one, and has `step=0`.
    """

    base_likelihood: Likelihood = ConstantNoise()  # noqa: RUF009
    x_mean: Any = None
    x_sd: Any = None
    step: float = 0.0
    min_x: float = -np.inf  # below it, the curve is undefined and taken to be constant

    is_conjugate = False
    needs_linearization = True
    covariate_names = ("sigma_x",)
    misfit_advice = "Check sigma and sigma_x; relative_sigma=True scales sigma."
    max_knots = 40
    max_design_elements = 2_000_000  # each row has up to 85 nodes

    def describe(self) -> str:
        return f"{self.base_likelihood.describe()}, with errors in x set by sigma_x"

    def bind(self, context: LikelihoodContext) -> Likelihood:
        assert context.rows is not None
        assert context.design is not None
        context.domain.get_range("sigma_x")
        x, sigma_x = context.rows.x.values, _get_sigma_x(context.rows)
        step = np.clip(np.ptp(x) / (_STEPS_PER_RANGE * sigma_x.max() + 1e-300), _MIN_STEP, _MAX_STEP)
        is_positive = context.domain.axis.is_log or any(
            term.formula.requires_positive_x for term, _ in list_nonlinear_terms(context.design)
        )
        return ErrorsInX(
            self.base_likelihood,
            *_estimate_population(x, sigma_x),
            step=0.0 if _is_straight_line(context.design, x) else float(step),
            min_x=1e-3 * float(x.min()) if is_positive else -np.inf,
        )

    def bind_rows(self, rows: Rows) -> ErrorsInXRows:
        return ErrorsInXRows(self, rows)

    def build_default_level(self, sd: float) -> NoiseLevel:
        """The errors in x may explain all the scatter, so the prior has no pole at 0."""
        prior = Exponential(mean=sd)
        return NoiseLevel(
            FreeParameter("beta", prior, "noise_sd"), f"the default prior, noise sd ~ {prior.describe()}"
        )

    def refine(self) -> Likelihood:
        return replace(self, step=self.step / 2) if self.step else self

    def without_priors(self) -> Likelihood:
        values = self.get_typical_values()
        return replace(self, x_mean=float(values["x_mean"]), x_sd=float(values["x_sd"]))

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        return {"x_mean": as_parameter("x_mean", self.x_mean), "x_sd": as_parameter("x_sd", self.x_sd)}

    @property
    def has_sigma(self) -> bool:
        return self.base_likelihood.has_sigma

    @property
    def has_level(self) -> bool:
        return self.base_likelihood.has_level

    @property
    def has_free_scale(self) -> bool:
        return self.has_level

    @property
    def has_row_factors(self) -> bool:
        return False

    @property
    def graph_family(self) -> Likelihood:
        return ErrorsInX(step=float(bool(self.step)))

    def build_pymc_spec(self, pm: Any, eta: Any, values: ParameterValues, inputs: dict[str, Any]) -> Any:
        curves = eta.reshape((inputs["node_x"].shape[0], -1))
        log_weights, means, variances = _compute_components(curves, values, inputs)
        if not self.step:
            return pm.Normal, (means[:, 0], pm.math.sqrt(variances[:, 0])), {}
        weights = pm.math.softmax(log_weights, axis=-1)
        return pm.NormalMixture, (), {"w": weights, "mu": means, "sigma": pm.math.sqrt(variances)}


@dataclass(frozen=True, eq=False)
class ErrorsInXRows(RowLikelihood):
    """`x` holds each row's nodes, and one more at each end for the curve's differences."""

    likelihood: ErrorsInX

    @cached_property
    def x(self) -> Array:
        return np.asarray(np.maximum(self._node_x, self.likelihood.min_x).ravel())

    @cached_property
    def graph_inputs(self) -> dict[str, Array]:
        step = self.likelihood.step
        width, offsets = _WIDTH_RATIO * step or 1.0, self._offsets[1:-1]
        return {
            "node_x": self._node_x[:, 1:-1],
            "node_log_weights": -(offsets**2) / (2 * (1 - width**2) or 1.0),
            "node_sds": width * _get_sigma_x(self.rows),
            "node_width": np.array(width / (step or 1.0)),
            "row_sds": self.rows.noise_scale,
        }

    def compute_log_density(self, curve: Array, values: ParameterValues) -> Array:
        return np.asarray(self.compute_pointwise_log_density(curve, values).sum(axis=-1))

    def compute_pointwise_log_density(self, curve: Array, values: ParameterValues) -> Array:
        weights, means, variances = self._compute_mixture(curve, values)
        squares = (self.rows.t[:, None] - means) ** 2 / variances
        smallest = squares.min(axis=-1)
        total = np.vecdot(weights, np.exp((smallest[..., None] - squares) / 2) / np.sqrt(variances))
        return np.asarray(np.log(total / np.sqrt(2 * np.pi)) - smallest / 2)

    def compute_normal_scores(self, curve: Array, values: ParameterValues) -> Array:
        weights, means, variances = self._compute_mixture(curve, values)
        cdf = np.vecdot(weights, special.ndtr((self.rows.t[:, None] - means) / np.sqrt(variances)))
        return np.asarray(special.ndtri(cdf.clip(1e-16, 1 - 1e-16)))

    def draw_t(self, curve: Array, values: ParameterValues, rng: np.random.Generator) -> Array:
        weights, means, variances = self._compute_mixture(curve, values)
        nodes = np.argmax(np.log(weights + 1e-300) + rng.gumbel(size=weights.shape), axis=-1, keepdims=True)
        return np.asarray(
            rng.normal(*np.take_along_axis(np.array([means, variances**0.5]), nodes[None], axis=-1)[..., 0])
        )

    def compute_information(self, curve: Array, values: ParameterValues) -> Array:
        weights, means, variances = self._compute_mixture(curve, values)
        return np.asarray(
            1 / np.vecdot(weights, variances + (means - np.vecdot(weights, means)[..., None]) ** 2)
        )

    def start_linearization(self) -> Linearization:
        return Linearization(replace(self.rows, sigma=self.rows.noise_scale, covariates=None), self.rows.t)

    def estimate_values(self, curve: Array) -> ParameterValues:
        central = curve.reshape(len(self.rows), -1)[:, len(self._offsets) // 2]
        squares = np.mean(((self.rows.t - central) / self.rows.noise_scale) ** 2)
        return {"beta": 2 / (squares + 1e-18 * np.var(self.rows.t / self.rows.noise_scale))}

    def linearize(
        self, previous: Linearization, fitted: FittedCurve, values: ParameterValues, floor: float
    ) -> Linearization:
        """Orthogonal distance regression: use the tangent at each row's nearest point on the curve."""
        x, t, sigma_x = self.rows.x.values, self.rows.t, _get_sigma_x(self.rows)
        variances, nearest = self.rows.noise_scale**2 / values["beta"], previous.rows.x.values

        def compute_distances(points: Array) -> Array:
            return np.asarray(
                (t - fitted("value", points)) ** 2 / variances + ((points - x) / (sigma_x + 1e-300)) ** 2
            )

        distances, fractions = compute_distances(nearest), np.ones(len(x))
        for _ in range(_MAX_PROJECTION_STEPS):
            curve, slopes = fitted("value", nearest), np.nan_to_num(fitted("slope", nearest))
            totals, targets = variances + (slopes * sigma_x) ** 2, t + slopes * (nearest - x)
            steps = (
                np.maximum(x + sigma_x**2 * slopes * (targets - curve) / totals, self.likelihood.min_x)
                - nearest
            )
            if (np.abs(fractions * steps) <= 1e-9 * sigma_x).all():
                break
            is_closer = (trial := compute_distances(nearest + fractions * steps)) <= distances * (1 + 1e-12)
            nearest, distances = np.where(
                is_closer, [nearest + fractions * steps, trial], [nearest, distances]
            )
            fractions = np.where(is_closer, fractions, fractions / 2)
        rows = replace(
            previous.rows, x=replace(self.rows.x, values=nearest), t=targets, sigma=np.sqrt(totals)
        )
        return Linearization(rows, fitted("value", nearest), float(distances.sum()))

    def _compute_mixture(self, curve: Array, values: ParameterValues) -> tuple[Array, Array, Array]:
        curves = (self.baseline + curve).reshape(*curve.shape[:-1], len(self.rows), -1)
        columns = {name: np.asarray(value)[..., None, None] for name, value in values.items()}
        log_weights, means, variances = _compute_components(curves, columns, self.graph_inputs)
        return special.softmax(log_weights, axis=-1), means, variances

    @cached_property
    def _offsets(self) -> Array:
        step = self.likelihood.step
        count = math.ceil(_NODE_RANGE * math.sqrt(1 - (_WIDTH_RATIO * step) ** 2) / step) if step else 0
        return np.arange(-count - 1, count + 2) * (step or 1.0)

    @cached_property
    def _node_x(self) -> Array:
        return np.asarray(self.rows.x.values[:, None] + _get_sigma_x(self.rows)[:, None] * self._offsets)


def _compute_components(curves: Any, values: ParameterValues, inputs: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The unnormalized log weight, the mean and the variance of t at each node. Distances in x are in steps."""
    node_sds, row_sds = inputs["node_sds"][:, None], inputs["row_sds"][:, None]
    middle, slopes = curves[..., 1:-1], (curves[..., 2:] - curves[..., :-2]) / 2
    curvatures = curves[..., 2:] + curves[..., :-2] - 2 * middle
    precisions, offsets = (
        1 / (node_sds**2 + values["x_sd"] ** 2),
        values["x_mean"] - inputs["node_x"],
    )
    shifts = offsets * (inputs["node_width"] * node_sds * precisions)
    spreads = (inputs["node_width"] * values["x_sd"]) ** 2 * precisions
    means = middle + slopes * shifts + curvatures * (shifts**2 + spreads) / 2
    variances = ((slopes + curvatures * shifts) ** 2 + curvatures**2 * (spreads / 2)) * spreads
    log_weights = inputs["node_log_weights"] - offsets**2 * (precisions / 2)
    return log_weights, means, variances + row_sds**2 / values["beta"]


def _get_sigma_x(rows: Rows) -> Array:
    return np.asarray((rows.covariates or {})["sigma_x"])


def _is_straight_line(design: Design, x: Array) -> bool:
    columns = design.compute_columns(np.linspace(x.min(), x.max(), 37))
    is_affine = np.abs(np.diff(columns, 2, axis=0)).max(axis=0) <= 1e-9 * np.abs(columns).max(axis=0)
    return not list_nonlinear_terms(design) and bool(is_affine.all())


def _estimate_population(x: Array, sigma_x: Array) -> tuple[Normal, Gamma]:
    """Match the moments of the posterior of x_mean and x_sd given x, under a flat and a Gamma(2, 1 / sd) prior."""
    scale = float(np.sqrt(np.var(x) + np.median(sigma_x) ** 2))
    sds = scale * np.geomspace(1e-3, 30, _POPULATION_GRID_SIZE)
    for _ in range(3):  # each grid zooms in, to resolve a narrow posterior
        log_masses, (means, variances) = 2 * np.log(sds) - sds / scale, np.empty((2, len(sds)))
        for index, sd in enumerate(sds):
            precisions = 1 / (sd**2 + sigma_x**2)
            variances[index] = 1 / precisions.sum()
            means[index] = variances[index] * (precisions @ x)
            log_masses[index] += (
                np.log(precisions).sum() + np.log(variances[index]) - precisions @ (x - means[index]) ** 2
            ) / 2
        masses, grid = special.softmax(log_masses), sds
        first, last = np.flatnonzero(masses > 1e-9 * masses.max())[[0, -1]]
        sds = np.geomspace(grid[max(first - 1, 0)], grid[min(last + 1, len(grid) - 1)], _POPULATION_GRID_SIZE)
    mean, sd = masses @ means, masses @ grid
    rate = sd / (masses @ (grid - sd) ** 2)
    return Normal(float(mean), float(np.sqrt(masses @ (variances + (means - mean) ** 2)))), Gamma(
        float(sd * rate), float(rate)
    )
