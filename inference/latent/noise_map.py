"""A map from N(0, I) to the approximate posterior of θ, where the noise covariance is Σ(φ) / β for one or two φ.

At each φ one eigendecomposition gives the evidence at every λ = α / β, and β is then a gamma variate. So θ is
tabulated in the order φ, λ, β, at the cost of a grid over φ alone. Importance weights correct the approximations.
The tables hold β and λ in the sheared coordinates of `series_coordinates`, in which they vary far less with φ.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.common.threads import map_in_threads
from truecurve.inference.integration.tabulation import Conditionals, Tabulation, tabulate_coordinate
from truecurve.inference.latent.series_coordinates import compute_shear, shear_coordinates
from truecurve.inference.linalg.dense import compute_cholesky
from truecurve.inference.linalg.generalized_svd import LeastSquaresBlock
from truecurve.models.likelihoods.gram import Gram
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.pymc.triangular_map import (
    FIRST_SCORES,
    SCORES,
    TriangularMap,
    apply_triangular_map,
    build_triangular_map,
    select_first_scores,
)

_INITIAL_SCORES = np.array([-5.5, -4.0, -2.6, -1.3, 0.0, 1.3, 2.6, 4.0, 5.5])  # of each prior
_MIN_CHUNK_CELLS = 2**15
_FIRST_SUBINTERVALS = 200  # enough for its many quantiles to be smooth
_MAP_CHUNK_SIZE = 2048  # within the processor's cache
_STEP = 0.01  # in log β, for the slope of the priors


@np.errstate(all="ignore")
def build_noise_map(
    model: NumericModel, gram: Gram, prior: LeastSquaresBlock, row_count: int, alpha: float
) -> TriangularMap:
    """Empty if the model does not have this structure. `alpha` is a typical value of α."""
    free = model.free_parameters
    precisions = [name for name in model.precisions if name in free]
    is_bounded = any(free[name].prior.bounds for name in precisions)
    if "beta" not in free or is_bounded or not 0 < len(free) - len(precisions) <= 2:
        return {}
    tabulator = _Tabulator.from_prior(model, gram, prior, row_count, alpha)
    first = replace(tabulator.tabulate_noise(np.empty((1, 0))), subinterval_count=_FIRST_SUBINTERVALS)
    (first_quantiles,) = first.compute_quantiles(FIRST_SCORES)
    (quantiles,) = first.prepend_coordinate(select_first_scores(first_quantiles)).quantiles
    if not np.isfinite(quantiles).all():
        return {}
    matrix = np.roll(np.eye(len(free)), len(precisions), axis=0)
    matrix[: len(precisions), -1] = 1  # log α = log λ + log β
    last_quantiles = np.log(
        special.gammaincinv(tabulator.dof / 2, special.ndtr(SCORES)) / (tabulator.dof / 2)
    )
    return build_triangular_map(first_quantiles, quantiles, last_quantiles, matrix)


def apply_noise_map(model: NumericModel, noise_map: TriangularMap, scores: Array) -> tuple[Array, Array]:
    """Return θ (point, coordinate) and log |dθ/dz|."""
    chunks = iter_chunks(len(scores), _MAP_CHUNK_SIZE)
    points, log_slopes = zip(
        *(apply_triangular_map(list(scores[chunk].T), noise_map, np) for chunk in chunks), strict=True
    )
    return shear_coordinates(model, np.hstack(points).T, 1), np.concatenate(log_slopes)


class _Spectrum(NamedTuple):
    """At each φ: the factorization at one λ₀, and its dependence on δ = λ - λ₀.

    The determinant changes by the factor Π(1 + δ eigenvalues), and the sum of squares by
    δ Σ loadings / (1 + δ eigenvalues).
    """

    log_constant: Array
    squares: Array
    ratio: Array
    eigenvalues: Array
    loadings: Array
    shear: Array


@dataclass(frozen=True, eq=False)
class _Tabulator:
    """The precision is β(G(φ) + λ scaled_rowsᵀ scaled_rows + fixed_gram / β), with a typical β in the last term."""

    model: NumericModel
    gram: Gram
    scaled_rows: Array
    fixed_gram: Array
    row_count: int
    dof: int
    alpha: float

    @classmethod
    def from_prior(
        cls, model: NumericModel, gram: Gram, prior: LeastSquaresBlock, row_count: int, alpha: float
    ) -> Self:
        is_penalized = model.weight_prior.is_penalized
        is_scaled = is_penalized & ("alpha" in model.free_parameters)
        rows = np.column_stack([prior.rows, prior.residual])
        fixed_rows = (np.where(is_penalized, np.sqrt(alpha), 1.0)[:, None] * rows)[~is_scaled]
        dof = row_count + int(is_scaled.sum()) - model.design.size
        return cls(model, gram, rows[is_scaled], fixed_rows.T @ fixed_rows, row_count, dof, alpha)

    def tabulate_noise(self, leading: Array) -> Tabulation:
        """The next coordinate of φ, given each row of its `leading` coordinates."""

        def compute_conditionals(nodes: Array) -> Conditionals:
            points = np.column_stack([leading.repeat(nodes.shape[1], axis=0), nodes.ravel()])
            if points.shape[1] < len(self._noise_parameters):
                flat = self.tabulate_noise(points).prepend_coordinate(SCORES)
            else:
                flat = self._tabulate_precisions(points)
            return Conditionals(*(array.reshape(*nodes.shape, *array.shape[1:]) for array in flat))

        nodes = self._noise_parameters[leading.shape[1]].normal_to_coordinate(_INITIAL_SCORES)
        return tabulate_coordinate(compute_conditionals, np.tile(nodes, (len(leading), 1)))

    @cached_property
    def _noise_parameters(self) -> list[FreeParameter]:
        return [
            each for name, each in self.model.free_parameters.items() if name not in self.model.precisions
        ]

    def _tabulate_precisions(self, phi: Array) -> Conditionals:
        chunks = iter_chunks(len(phi), max(_MIN_CHUNK_CELLS // len(self.fixed_gram) ** 2, 1))
        parts = map_in_threads(self._diagonalize, [phi[chunk] for chunk in chunks])
        spectrum = _Spectrum(*map(np.concatenate, zip(*parts, strict=True)))
        integrate_beta, log_ratio = (
            partial(self._integrate_beta, spectrum),
            np.log(spectrum.ratio) + spectrum.shear,
        )
        if (alpha := self.model.free_parameters.get("alpha")) is None:
            return Conditionals(*(array[:, 0] for array in integrate_beta(log_ratio)))
        nodes = alpha.normal_to_coordinate(_INITIAL_SCORES) - np.log(self.alpha) + log_ratio
        return tabulate_coordinate(integrate_beta, nodes).prepend_coordinate(SCORES)

    def _diagonalize(self, phi: Array) -> _Spectrum:
        space, floor = self.model.space, self.row_count * self.model.level.variance_floor
        points = np.pad(phi, ((0, 0), (len(space.free) - phi.shape[1], 0)))
        values = space.to_values(points)
        grams, log_dets = self.gram(values)
        variances = (grams[:, -1, -1] + floor) / self.row_count
        rows = self.scaled_rows
        grams += variances[:, None, None] * (self.fixed_gram + self.alpha * rows.T @ rows)
        lower = compute_cholesky(grams)
        diagonal = np.diagonal(lower, axis1=1, axis2=2)
        solved = np.linalg.solve(np.nan_to_num(lower) + EPS * np.eye(lower.shape[1]), rows.T)
        eigenvalues, vectors = np.linalg.eigh(solved[:, :-1].mT @ solved[:, :-1])
        log_priors = sum(map(FreeParameter.compute_log_density, self._noise_parameters, phi.T, strict=True))
        return _Spectrum(
            (log_priors - log_dets / 2 - np.log(diagonal[:, :-1]).sum(axis=1))[:, None],
            diagonal[:, -1:] ** 2 + floor,
            self.alpha * variances[:, None],
            eigenvalues.clip(0),
            np.vecmat(solved[:, -1] * diagonal[:, -1:], vectors) ** 2,
            compute_shear(self.model, values)[:, None],
        )

    def _integrate_beta(self, spectrum: _Spectrum, nodes: Array) -> Conditionals:
        """∫ β^(dof/2) exp(-βS/2) p(α, β) d log β at each (φ, log λ), with log p linear in log β about its peak."""
        log_ratios = nodes - spectrum.shear
        ratios, eigenvalues = np.exp(log_ratios), spectrum.eigenvalues
        factors = ratios[..., None] * eigenvalues[:, None]
        factors += (1 - spectrum.ratio * eigenvalues).clip(EPS)[:, None]
        changes = (ratios - spectrum.ratio) * np.matvec(1 / factors, spectrum.loadings)
        log_beta = np.log(self.dof / np.maximum(spectrum.squares + changes, EPS * spectrum.squares))
        free, pairs = self.model.free_parameters, np.array([log_beta, log_beta + _STEP])
        log_priors = free["beta"].compute_log_density(pairs)
        if "alpha" in free:
            log_priors += free["alpha"].compute_log_density(pairs + log_ratios)
        log_dets = np.log(factors).sum(axis=2) - len(self.scaled_rows) * log_ratios
        shifts = np.nan_to_num((log_priors[1] - log_priors[0]) / _STEP * 2 / self.dof).clip(-0.5, 1)
        locations = (log_beta + np.log1p(shifts) - spectrum.shear)[..., None]
        return Conditionals(
            spectrum.log_constant + log_priors[0] + (self.dof * log_beta - log_dets) / 2,
            locations,
            locations,
            np.full(locations.shape, np.sqrt(2 / self.dof)),
        )
