"""Heteroscedastic noise whose sd is a smooth function of x."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truecurve.common.arguments import validate_integer
from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.gram import Gram
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext, NoiseCovariance
from truecurve.models.likelihoods.resolution import estimate_resolution, has_constant_run
from truecurve.models.priors.normal import Normal
from truecurve.models.priors.prior import FreeParameter, ParameterValues, as_columns

_MAX_COSINES = 30
_FIRST_COSINE_SD = 1.0  # of its prior: the noise sd may plausibly change sevenfold over the range of x
_QUANTILE_INTERVALS = 8
_NODES_PER_COSINE = 24  # interpolates 1/sd² to rounding error, for an sd that varies by a factor of 10⁴


@stored("Varying", "cosines", "quantiles")
@dataclass(frozen=True)
class Varying(Likelihood):
    """log sd = log β^-½ + Σ_j γ_j cos(πju), so that β^-½ is the sd's geometric mean over the data.

    u is the quantile rank of x in the data, from 0 to 1, and is constant outside their range.
    γ_j is N(0, 1/j). `fit.noise_sd(x)` gives the result.

    :param cosines: The number of terms. More resolve sharper changes, and take longer to integrate.
    """

    cosines: int = 4
    quantiles: tuple[float, ...] = field(default=(), kw_only=True, repr=False)  # of x; set by `bind`
    max_knots = 120  # reserves part of the 300-weight limit for other terms
    max_design_elements = 40_000_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "cosines", validate_integer("cosines", self.cosines, 1, _MAX_COSINES))

    def describe(self) -> str:
        return f"Gaussian, with a log sd that varies along x by {self.cosines} cosine(s), the jth of size N(0, 1/j)"

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=False)
        context.domain.get_range("Varying()")
        quantiles = tuple(
            np.quantile(context.domain.representative_x, np.linspace(0, 1, _QUANTILE_INTERVALS + 1)).tolist()
        )
        if context.rows is not None and len(levels := np.unique(context.rows.t)) > 1:
            # If t is not on a grid, take the smallest gap between its values as the resolution.
            resolution = estimate_resolution(context.rows.t) or float(np.diff(levels).min())
            if has_constant_run(context.rows, resolution):
                return RoundedVarying(self.cosines, quantiles=quantiles, min_sd=resolution / math.sqrt(12))
        return replace(self, quantiles=quantiles)

    def build_covariance(self, rows: Rows) -> NoiseCovariance:
        return _VaryingCovariance(self, rows)

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        orders = {f"noise_cos_{j}": j for j in range(1, self.cosines + 1)}
        return {
            name: FreeParameter(name, Normal(0.0, _FIRST_COSINE_SD / j**0.5)) for name, j in orders.items()
        }

    def compute_features(self, x: Array, sigma: Array) -> Array:
        return _compute_cosines(self.compute_quantile_rank(x), self.cosines + 1)[1:]

    def compute_quantile_rank(self, x: Array) -> Array:
        """Return u, by linear interpolation between `quantiles`."""
        return np.asarray(np.interp(x, self.quantiles, np.linspace(0, 1, _QUANTILE_INTERVALS + 1)))

    @staticmethod
    def compute_scale(values: ParameterValues, features: Any, xp: Any) -> Any:
        cosine_count = sum(name.startswith("noise_cos_") for name in values)
        log_factor = sum(values[f"noise_cos_{j + 1}"] * features[j] for j in range(cosine_count))
        return xp.exp(log_factor) / xp.sqrt(values["beta"])

    @staticmethod
    def build_reduced_logp(vector: Any, values: ParameterValues, data: Any) -> Any:
        import pytensor.tensor as pt

        scales, mean_scale = (
            Varying.compute_scale(values, data[name], pt) for name in ("nodes", "mean_features")
        )
        squares = data["node_products"] @ pt.outer(vector, vector).ravel()
        return -(squares / scales**2).sum() / 2 - data["row_count"] * pt.log(mean_scale).sum()


@stored("RoundedVarying", "cosines", "quantiles", "min_sd")
@dataclass(frozen=True)
class RoundedVarying(Varying):
    """sd = √(v² + min_sd²), where v is the sd of `Varying`. On a run of equal t, v alone would collapse to 0."""

    min_sd: float = field(default=0.0, kw_only=True)

    def describe(self) -> str:
        return f"{super().describe()}, and a rounding sd of {self.min_sd:.4g} in quadrature"

    def build_covariance(self, rows: Rows) -> NoiseCovariance:
        return NoiseCovariance(self, rows)

    def compute_features(self, x: Array, sigma: Array) -> Array:
        return np.vstack([super().compute_features(x, sigma), np.full(len(sigma), self.min_sd)])

    @staticmethod
    def compute_scale(values: ParameterValues, features: Any, xp: Any) -> Any:
        return xp.sqrt(Varying.compute_scale(values, features, xp) ** 2 + features[-1] ** 2)


@dataclass(frozen=True, eq=False)
class _VaryingCovariance(NoiseCovariance):
    likelihood: Varying

    def build_gram(self, matrix: Array) -> Gram:
        """1/sd² is a smooth cosine series in u, so the rows can be accumulated once onto a few nodes in u."""
        node_count = _NODES_PER_COSINE * self.likelihood.cosines
        if len(matrix) < 2 * node_count:
            return super().build_gram(matrix)
        node_basis = _compute_cosines((np.arange(node_count) + 0.5) / node_count, node_count)
        u = self.likelihood.compute_quantile_rank(self.rows.x.values)
        sums = np.zeros((node_count, matrix.shape[1] ** 2))
        for chunk in iter_chunks(len(matrix), 2**19 // sums.shape[1]):
            products = matrix[chunk, :, None] * matrix[chunk, None, :]
            sums += _compute_cosines(u[chunk], node_count) @ products.reshape(-1, sums.shape[1])
        features = node_basis[1 : self.likelihood.cosines + 1]
        return _InterpolatedGram(
            features,
            np.linalg.solve(node_basis, sums),
            self.features.mean(axis=1, keepdims=True),
            len(matrix),
        )


@dataclass(frozen=True, eq=False)
class _InterpolatedGram(Gram):
    features: Array  # at the nodes
    products: Array  # of pairs of columns, accumulated on each node
    mean_features: Array
    row_count: int

    def __call__(self, values: ParameterValues) -> tuple[Array, Array]:
        batch, width = as_columns(values), math.isqrt(self.products.shape[1])
        grams = Varying.compute_scale(batch, self.features, np) ** -2.0 @ self.products
        geometric_mean = Varying.compute_scale(batch, self.mean_features, np)[:, 0]
        return grams.reshape(-1, width, width), 2 * self.row_count * np.log(geometric_mean)

    @property
    def cost(self) -> float:
        return len(self.products) * 0.02 + self.products.size / 2e4

    @property
    def graph_inputs(self) -> dict[str, Array]:
        return {
            "nodes": self.features,
            "node_products": self.products,
            "mean_features": self.mean_features,
            "row_count": np.array(float(self.row_count)),
        }


def _compute_cosines(u: Array, count: int) -> Array:
    """Return cos(πju) for 0 ≤ j < `count`, of shape (count, points)."""
    return np.asarray(np.cos(np.pi * np.arange(count)[:, None] * u))
