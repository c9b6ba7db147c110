"""Base classes of latent Gaussian models, with linear coefficients z and other parameters θ."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.latent.quadrature import Quadrature, Rule
from truecurve.inference.linalg.batched_gaussian import BatchedGaussian, IndexedGaussian
from truecurve.inference.linalg.generalized_svd import LeastSquaresBlock
from truecurve.inference.linalg.moments import AffineMap, Moments
from truecurve.inference.linalg.whitening import Whitening
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary


class LatentGaussianModel(ABC):
    """z | θ is Gaussian, so z integrates out in closed form."""

    @abstractmethod
    def to_values(self, points: Array) -> ParameterValues:
        """θ at points of the model's quadrature, with the same leading batch axis."""

    @abstractmethod
    def compute_conditional(self, values: ParameterValues) -> BatchedGaussian:
        """The posterior of z at each θ."""

    @abstractmethod
    def integrate(self) -> Quadrature:
        """∫ p(t, θ) dθ, with z integrated out."""


class CurveLatentModel(LatentGaussianModel):
    """A curve under Gaussian noise, with working weights c = centre + root · z.

    Under a likelihood that is not conjugate, the rows are reweighted and the model is only an approximation.
    The user's weights and the term weights are fixed affine maps of the coordinates u of `to_fixed_coordinates`.
    """

    model: NumericModel
    # Whether z | θ overlaps between neighbouring nodes, so that a mixture over the nodes has accurate quantiles.
    has_overlapping_components: ClassVar[bool]

    @property
    @abstractmethod
    def working_map(self) -> AffineMap:
        """From z to c."""

    @property
    @abstractmethod
    def term_weight_map(self) -> AffineMap | None:
        """From u to the term weights; None for the identity."""

    @property
    @abstractmethod
    def weight_map(self) -> AffineMap:
        """From u to the user's weights."""

    @property
    @abstractmethod
    def log_volume(self) -> float:
        """log |det root|."""

    @property
    @abstractmethod
    def prior(self) -> LeastSquaresBlock:
        """The weights' prior in z, where α is 1."""

    @property
    def component_size(self) -> int:
        """The approximate number of array elements in the conditional at one θ."""
        return max(self.model.design.size, 1) ** 2

    def to_values(self, points: Array) -> ParameterValues:
        return self.model.space.to_values(points)

    @abstractmethod
    def compute_conditional(self, values: ParameterValues) -> IndexedGaussian: ...

    def to_fixed_coordinates(self, conditional: IndexedGaussian, values: ParameterValues) -> IndexedGaussian:
        """u | θ, from z | θ."""
        return conditional

    def refine_conditional(self, nodes: Rule, conditional: IndexedGaussian, points: Array) -> IndexedGaussian:
        """u | θ at `points`, where `conditional` is u | θ at the `nodes`."""
        values = self.to_values(points)
        return self.to_fixed_coordinates(self.compute_conditional(values), values)

    @abstractmethod
    def to_latent_samples(
        self, w: Array, c: Array | None, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        """w, z and θ of samples from any sampler, with exchangeable terms sorted. `c` may be more precise than `w`."""

    def estimate_rounding_error(self, w: Moments, c: Moments, has_working_weights: bool) -> float:
        """The error in the z of `to_latent_samples` from rounding samples to float64, in posterior sds."""
        return 0.0

    @abstractmethod
    def estimate_leave_one_out(
        self, data: DataSummary, conditional: IndexedGaussian, values: ParameterValues, mixture_weights: Array
    ) -> LooEstimate:
        """Over θ, 1/p(t_n | other rows) is the posterior mean of 1/p(t_n | other rows, θ)."""

    @abstractmethod
    def build_approximation(self, data: DataSummary, at_mode: bool) -> GaussianApproximation:
        """Coordinates for PyMC. `at_mode` centres them on the mode of θ, which exists even where variances do not."""


class WhitenedModel(CurveLatentModel):
    """The columns do not depend on θ, so u is z, and one `whitening` serves every θ."""

    whitening: Whitening
    has_overlapping_components = True

    @property
    def working_map(self) -> AffineMap:
        return AffineMap(self.whitening.centre, self.whitening.root)

    @property
    def term_weight_map(self) -> AffineMap:
        return self.working_map

    @cached_property
    def weight_map(self) -> AffineMap:
        return AffineMap(*self.whitening.weight_map)

    @property
    def log_volume(self) -> float:
        return self.whitening.log_det

    @cached_property
    def prior(self) -> LeastSquaresBlock:
        scales = np.where(self.model.weight_prior.is_penalized, self.whitening.alpha**-0.5, 1.0)
        return LeastSquaresBlock(
            scales[:, None] * self.whitening.prior.rows, scales * self.whitening.prior.residual
        )

    def to_latent_samples(
        self, w: Array, c: Array | None, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        w_offset = w - self.weight_map.shift
        c_offset = self.model.design.to_working_weights(w_offset) if c is None else c - self.whitening.centre
        return w, self.whitening.whiten_offsets(c_offset, w_offset), values

    def estimate_rounding_error(self, w: Moments, c: Moments, has_working_weights: bool) -> float:
        design, whitening = self.model.design, self.whitening
        w_rms, c_rms = np.hypot(w.mean, w.sd), np.hypot(c.mean, c.sd)
        if has_working_weights:
            errors = np.vstack(
                [whitening.whiten_offsets(np.diag(c_rms), np.diag(0 * c_rms)), np.diag(w_rms / w.sd)]
            )
        else:
            steps = np.diag(np.maximum(w_rms, np.abs(design.weight_transform) @ np.abs(whitening.centre)))
            errors = whitening.whiten_offsets(design.to_working_weights(steps), steps)
        return float(EPS / 2 * compute_euclidean_norms(errors.ravel()))
