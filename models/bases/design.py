"""A design: a basis bound to the data's range, in well-conditioned coordinates c with w = Tc."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.models.bases.functionals import LinearFunctional, integrate_in_log_x
from truecurve.models.bases.inner_product import InnerProduct
from truecurve.models.bases.term import Term
from truecurve.models.data.banded import BandedDesign
from truecurve.models.data.domain import Domain

_PROBE_COUNT = 32
_POINTS_PER_WEIGHT = 12  # above this, banded evaluation is faster if the blocks are narrow
# Non-spline columns. Memory is quadratic in their count per segment, and linear per chunk of rows.
_MAX_DENSE_COLUMNS = 64
_STEP_ULPS = 2**20  # in units of EPS * |x|; large, so that a discontinuity is not taken for rounding


@stored(
    "Design", "terms", "intercept", "domain", "part_indices", "selected_part", "inner_product", "prior_ids"
)
@dataclass(frozen=True, eq=False)
class Design:
    """The working columns B(x), with B(x)c = φ(x)ᵀw. The constant, if there is one, comes first.

    `part_indices` maps each term to its part of a sum. `selected_part` restricts functionals to one part.
    The columns of nonlinear terms are zero here; a `Predictor` evaluates them at any θ.
    With an `inner_product`, the nonlinear terms' working columns are orthonormal under it at every θ.
    Weights with unequal `prior_ids` have unequal priors, so their terms are not exchangeable.
    """

    terms: tuple[Term, ...]
    intercept: bool
    domain: Domain
    part_indices: tuple[int, ...]
    selected_part: int | None = None
    inner_product: InnerProduct | None = None
    prior_ids: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        min_size = 0 if any(term.has_offset for term in self.terms) else 1
        validate_integer("The number of weights in the basis", self.size, min_size, MAX_WEIGHTS)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """One name per weight, with repeats numbered."""
        names = ["constant"] if self.intercept else []
        names += [label for term in self.terms for label in term.labels]
        if len(set(names)) == len(names):
            return tuple(names)
        return tuple(
            f"{name} [{index}]" if names.count(name) > 1 else name for index, name in enumerate(names)
        )

    @property
    def size(self) -> int:
        return len(self.labels)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """The column indices of each term."""
        ends = np.cumsum([self.intercept, *(len(term.labels) for term in self.terms)])
        return tuple(slice(int(start), int(end)) for start, end in pairwise(ends))

    @cached_property
    def weight_transform(self) -> Array:
        """The upper-triangular T."""
        matrix = np.eye(self.size)
        with np.errstate(over="ignore", invalid="ignore"):
            for term, indices in zip(self.terms, self.slices, strict=True):
                block = term.build_weight_transform()
                matrix[indices, indices] = block[1:]
                if self.intercept:
                    matrix[0, indices] = block[0]
        if not np.abs(matrix).max(initial=0) < 1e290 or not np.abs(np.diag(matrix)).min(initial=1) > 1e-290:
            raise ValueError("The weights of this basis overflow float64. Lower the degree, or use a Spline.")
        return matrix

    def to_working_weights(self, weights: Array) -> Array:
        """Return c = T⁻¹w along the last axis."""
        flat = weights.reshape(math.prod(weights.shape[:-1]), self.size).T
        return np.asarray(
            solve_triangular(self.weight_transform, flat, check_finite=False).T.reshape(weights.shape)
        )

    @property
    def centred_rows(self) -> slice:
        """The rows of a reduction that hold the centred columns. The first holds their means."""
        return slice(1 if self.intercept else 0, None)

    @cached_property
    def rounding_errors(self) -> Array:
        """The error in each column due to the rounding of x. A column below it is numerically zero."""
        x = self.domain.representative_x[:: 1 + len(self.domain.representative_x) // _PROBE_COUNT]
        low, high, ulps = self.domain.low, self.domain.high, float(_STEP_ULPS)
        if x.ndim == 1:  # stay within the data's range, where the columns are well scaled
            ulps = np.clip((high - low) / 64 / (EPS * max(-low, high) or 1.0), 1, _STEP_ULPS)
        step = ulps * EPS * np.abs(x) * np.where(2 * x < low + high, 1, -1)
        original, perturbed = np.split(self.compute_columns(np.concatenate([x, x + step])), 2)
        return np.asarray(2 * np.abs(perturbed - original).max(axis=0) / ulps)

    @property
    def min_rms(self) -> Array:
        """`Term.min_rms` for each column."""
        return np.asarray(self._assemble(1, 0.0, lambda term: np.array(term.min_rms))[0])

    @property
    def required_x(self) -> Array:
        """Values of x that an evaluation grid must include."""
        return self.domain.axis.from_basis(
            np.concatenate([np.empty(0), *(term.required_x for term in self.terms)])
        )

    @cached_property
    def is_selected(self) -> Array:
        """Whether each column is in `selected_part`. The constant belongs to the first part."""
        parts = np.repeat(
            [0, *self.part_indices], [self.intercept, *(len(term.labels) for term in self.terms)]
        )
        return (
            np.full(self.size, True)
            if self.selected_part is None
            else np.asarray(parts == self.selected_part)
        )

    def compute_columns(self, x: Array, out: Array | None = None) -> Array:
        """Return B(x), in Fortran order."""
        basis_x = self.domain.axis.to_basis(x)
        return self._assemble(len(x), 1.0, lambda term: term.compute_columns(basis_x), out)

    @cached_property
    def banded(self) -> BandedDesign | None:
        """The design in the largest spline's B-splines. None without a spline, or with too many dense columns."""
        splines = [(term, *pair) for term in self.terms if (pair := term.b_splines)]
        if not splines:
            return None
        spline, b_splines, coefficients = max(splines, key=lambda entry: entry[1].spline_count)
        to_splines = np.zeros((b_splines.spline_count, self.size))
        dense, is_dense = [], np.zeros(self.size, bool)
        if self.intercept:
            to_splines[:, 0] = 1.0
        for term, indices in zip(self.terms, self.slices, strict=True):
            if term is spline:
                to_splines[:, indices] = coefficients
            elif term.is_affine:
                to_splines[:, indices] = term.compute_columns(b_splines.greville_abscissae)
            else:
                dense.append(term.compute_columns)
                is_dense[indices] = True
        if is_dense.sum() > _MAX_DENSE_COLUMNS:
            return None
        to_design = np.vstack([to_splines, np.flatnonzero(is_dense)[:, None] == np.arange(self.size)])
        return BandedDesign(b_splines, self.domain.axis.to_basis, tuple(dense), to_design)

    def compute_curve(self, x: Array, c: Array) -> Array:
        """Return B(x)c."""
        basis_x, total = self.domain.axis.to_basis(x), np.full(len(x), c[0] if self.intercept else 0.0)
        for term, indices in zip(self.terms, self.slices, strict=True):
            total += term.compute_curve(basis_x, c[indices])
        return total

    def build_functional_rows(self, functional: LinearFunctional, points: Array) -> Array:
        """Return the rows that map c to the curve's value or slope at each x, or its area over each pair."""
        rows = self._apply_functional(functional, points)
        return rows if self.selected_part is None else rows * self.is_selected

    def compute_moments(
        self, functional: LinearFunctional, points: Array, mean: Array, root: Array
    ) -> tuple[Array, Array]:
        """Return the mean a·c̄ and the variance ‖aC‖² for each row a of `build_functional_rows`."""
        is_large = functional == "value" and len(points) > _POINTS_PER_WEIGHT * self.size
        if is_large and (banded := self.banded) and banded.block_width**2 < _POINTS_PER_WEIGHT * self.size:
            return banded.compute_moments(points, mean * self.is_selected, root * self.is_selected[:, None])
        moments = np.empty((2, len(points)))
        for chunk in iter_chunks(len(points)):
            rows = self.build_functional_rows(functional, points[chunk])
            projected = root.T @ rows.T
            moments[:, chunk] = rows @ mean, np.einsum("kn,kn->n", projected, projected)
        return moments[0], moments[1]

    def _apply_functional(self, functional: LinearFunctional, points: Array) -> Array:
        axis = self.domain.axis
        if functional == "value":
            return self.compute_columns(points)
        if functional == "slope":
            slopes = self._assemble(
                len(points), 0.0, lambda term: term.compute_derivatives(axis.to_basis(points))
            )
            return slopes / points[:, None] if axis.is_log else slopes
        if axis.is_log:
            areas = [
                integrate_in_log_x(self.compute_columns, low, high, self.required_x) + np.zeros(self.size)
                for low, high in points
            ]
            return np.reshape(areas, (len(points), self.size))
        widths = np.diff(points, axis=1)
        return self._assemble(
            len(points), widths, lambda term: np.array([term.compute_integrals(*pair) for pair in points])
        )

    def compute_basis(self, x: Array) -> Array:
        """Return the design matrix Φ."""
        return self._assemble(len(x), 1.0, lambda term: term.compute_basis(self.domain.axis.to_basis(x)))

    def compute_basis_error(self, x: Array) -> Array:
        return self._assemble(
            len(x), 0.0, lambda term: term.compute_basis_error(self.domain.axis.to_basis(x))
        )

    def _assemble(
        self, count: int, constant: float | Array, compute: Callable[[Term], Array], out: Array | None = None
    ) -> Array:
        matrix = np.empty((count, self.size), order="F") if out is None else out
        if self.intercept:
            matrix[:, :1] = constant
        for term, indices in zip(self.terms, self.slices, strict=True):
            matrix[:, indices] = compute(term)
        return matrix
