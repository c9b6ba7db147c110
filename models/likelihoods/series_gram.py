"""The Gram matrix under correlated noise, by Chebyshev interpolation in the length and the correlated fraction.

Integration evaluates it tens of thousands of times, and each exact evaluation is a pass over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.common.chebyshev import ChebyshevApproximation
from truecurve.common.threads import map_in_threads
from truecurve.models.likelihoods.correlated_fraction import compute_correlated_fraction
from truecurve.models.likelihoods.gram import Gram
from truecurve.models.priors.prior import FreeParameter, ParameterValues

type GramFunction = Callable[[Array, Array], tuple[Array, Array]]  # of lengths and correlated fractions

# The table's axes are the log length and a logit of the fraction. The nearest poles have imaginary parts
# π/2 and π, which determine the node density along each axis.
_NODES_PER_UNIT = np.array([3.4, 1.9])
_BASE_TOLERANCE = 4e-6  # a smaller one needs more nodes along the logit, in proportion to its logarithm
_MAX_LOGIT = 17.0  # where x nearly repeats, the logit of a fraction of 1 is far larger
_MAX_COLUMNS = 200  # wider matrices are not tabulated
_MAX_POSTERIOR_SHIFT = 4e-4  # in sds: a relative interpolation error e shifts the posterior by about e√rows
_MAX_EVIDENCE_ERROR = 0.01  # e changes the log evidence by e · rows / 2


@dataclass(frozen=True, eq=False)
class SeriesGram(Gram):
    compute_gram: GramFunction
    parameters: dict[str, float | FreeParameter]
    min_gap: float
    row_count: int
    width: int
    table: ChebyshevApproximation | None = None

    def __call__(self, values: ParameterValues) -> tuple[Array, Array]:
        length, fraction, beta = (
            values["correlation_length"],
            compute_correlated_fraction(values),
            values["beta"],
        )
        points = np.column_stack([np.log(length), self._to_logit(fraction)])
        inside = np.zeros(len(beta), bool) if self.table is None else self.table.is_in_domain(points)
        if self.table is None or not inside.any():
            grams, log_dets = self.compute_exact(length, fraction, beta)
        else:
            grams, log_dets = self._unpack(self.table(points.clip(self.table.low, self.table.high)), beta)
            grams[~inside], log_dets[~inside] = self.compute_exact(
                length[~inside], fraction[~inside], beta[~inside]
            )
        return grams, log_dets - self.row_count * np.log(beta)

    @property
    def cost(self) -> float:
        return (
            self.row_count * (0.03 + self.width / 120)
            if self.table is None
            else self.table.cost + self.width**2 / 300
        )

    def tabulate(self) -> Gram:
        length, fraction, *_ = self.parameters.values()
        if self.width > _MAX_COLUMNS or not (
            isinstance(length, FreeParameter) or isinstance(fraction, FreeParameter)
        ):
            return self
        bounds = np.array(
            fraction.prior.bounds if isinstance(fraction, FreeParameter) else [fraction, fraction]
        )
        low, high = np.column_stack(
            [np.log(_compute_range(length)), np.minimum(self._to_logit(bounds), _MAX_LOGIT)]
        )
        tolerance = min(
            _MAX_POSTERIOR_SHIFT / np.sqrt(self.row_count), 2 * _MAX_EVIDENCE_ERROR / self.row_count
        )
        densities = _NODES_PER_UNIT * [1, max(1, np.log(tolerance) / np.log(_BASE_TOLERANCE))]
        orders = np.where(high > low, 4 + densities * (high - low), 0.5)
        return replace(
            self,
            table=ChebyshevApproximation.from_function(self.compute_packed, low, high, orders, tolerance),
        )

    def compute_exact(self, length: Array, fraction: Array, beta: Array) -> tuple[Array, Array]:
        """Evaluate without interpolation. The log determinant is that at β = 1."""
        grams, log_dets = np.empty((len(length), self.width, self.width)), np.empty(len(length))

        def fill_chunk(chunk: slice) -> None:
            grams[chunk], log_dets[chunk] = self.compute_gram(length[chunk], fraction[chunk])

        map_in_threads(fill_chunk, list(iter_chunks(len(length), 2**17 // (self.row_count * self.width))))
        return grams * beta[:, None, None], log_dets

    def compute_packed(self, points: Array) -> Array:
        """Return the O(1) values to interpolate: column correlations, log column norms, and the mean log pivot."""
        below, above = self._margins
        fraction = (special.expit(points[:, 1]) * (1 + below + above) - below).clip(0, 1)
        grams, log_dets = self.compute_exact(np.exp(points[:, 0]), fraction, np.ones(len(points)))
        norms = np.sqrt(np.einsum("nkk->nk", grams) + 1e-300)
        i, j = np.triu_indices(self.width)
        correlations = grams[:, i, j] / (norms[:, i] * norms[:, j])
        return np.column_stack([correlations, np.log(norms), log_dets / self.row_count])

    def _to_logit(self, fraction: Array) -> Array:
        below, above = self._margins
        return np.asarray(np.log((fraction + below) / (1 - fraction + above)))

    @cached_property
    def _margins(self) -> tuple[float, float]:
        """Half the distance to a possibly singular Σ, below f = 0 and above f = 1, so the table can include both."""
        max_length = _compute_range(self.parameters["correlation_length"])[1]
        return 1 / (2 * self.row_count), np.tanh(self.min_gap / (2 * max_length)) / 2 + EPS

    def _unpack(self, packed: Array, beta: Array) -> tuple[Array, Array]:
        norms = np.sqrt(beta)[:, None] * np.exp(packed[:, -1 - self.width : -1])
        grams = packed.take(self._packed_indices, axis=1)
        grams *= norms[:, :, None]
        grams *= norms[:, None]
        return grams, self.row_count * packed[:, -1]

    @cached_property
    def _packed_indices(self) -> Array:
        """The index of each Gram entry's correlation in the packed vector."""
        i, j = np.triu_indices(self.width)
        indices = np.empty((self.width, self.width), int)
        indices[i, j] = indices[j, i] = np.arange(len(i))
        return indices


def _compute_range(parameter: float | FreeParameter) -> Array:
    if not isinstance(parameter, FreeParameter):
        return np.full(2, parameter)
    if min(parameter.prior.bounds, default=0) > 0:
        return np.array(parameter.prior.bounds)
    return parameter.to_value(parameter.normal_to_coordinate(np.array([-4.0, 4.0])))
