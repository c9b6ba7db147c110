"""The posterior of a model that is Gaussian in all of its variables, computed from its gradients."""

from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arrays import EPS, Array, make_read_only
from truecurve.inference.latent.quadrature import IntegralQuadrature
from truecurve.inference.linalg.dense import DenseGaussians
from truecurve.inference.posterior.gaussian_mixture import integrate_marginal
from truecurve.models.priors.prior import ParameterValues
from truecurve.validation.gaussian_reference import Exact, GaussianReference
from truecurve.validation.pymc_graph.latent_model import GraphLatentModel
from truecurve.validation.pymc_graph.moments import DIFFERENCE_STEP
from truecurve.validation.pymc_graph.posterior import ModelPosterior
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.summary import MarginalSummarizer
from truecurve.validation.pymc_graph.verification import verify_closed_form
from truecurve.validation.scores.scores import Scores

MAX_NEWTON_STEPS = 12
CONVERGENCE_TOLERANCE, MAX_ERROR = 1e-9, 1e-4  # in the whitened precision
MIN_CURVATURE = 1e-10  # with a smaller eigenvalue, rounding error dominates the Newton step
QUADRATIC_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class FullyGaussianModel(GraphLatentModel):
    """A model with no θ, whose value variables are mean + root · z for z ~ N(0, I)."""

    mean: Array
    root: Array

    def compute_conditional(self, values: ParameterValues) -> DenseGaussians:
        return DenseGaussians(self.mean[None], self.root[None])

    def integrate(self) -> IntegralQuadrature:
        log_volume = np.linalg.slogdet(self.root * np.sqrt(2 * np.pi)).logabsdet
        return IntegralQuadrature.from_closed_form(
            float(self.structure.log_density(self.mean)[0] + log_volume)
        )


class ClosedFormPosterior(ModelPosterior, GaussianReference):
    """N(`weights`, `covariance`), in the order of `labels`. A constraint such as a zero sum makes it singular."""

    method = "a closed form"

    def __init__(self, latent: FullyGaussianModel) -> None:
        super().__init__(MarginalSummarizer(integrate_marginal(latent)))
        structure, mean, root = latent.structure, latent.mean, latent.root
        from_values = structure.model_graph.from_values
        self._value_reference = Exact(mean, root=root)
        self.weights = make_read_only(from_values(mean))
        self.weight_root = make_read_only(
            (from_values(mean + DIFFERENCE_STEP * root.T) - self.weights).T / DIFFERENCE_STEP
        )

    @classmethod
    def from_structure(cls, structure: ModelStructure) -> ClosedFormPosterior:
        if (latent := _fit_fully_gaussian(structure)) is None or not (
            latent.compute_quadratic_error(np.empty((1, 0)), structure.log_density(latent.mean))
            < QUADRATIC_TOLERANCE
        ):
            raise structure.build_improper_error()
        verify_closed_form(structure, latent.mean, latent.root)
        return cls(latent)

    def score_draws(self, draws: Array) -> Scores:
        group, loadings = self._score_marginals(draws)
        joint = self._value_reference.score_draws(self._structure.convert_draws(draws))
        return replace(joint, groups={"parameters": group}, loadings=loadings)

    def _describe_method(self) -> list[str]:
        return [
            "Posterior of a PyMC model, in closed form",
            (
                "Gaussian, and exact up to rounding: "
                f"{self._structure.format_variables(self._structure.block_variables)}."
            ),
        ]


def _fit_fully_gaussian(structure: ModelStructure) -> FullyGaussianModel | None:
    """Newton's method, differenced along the previous step's axes for scale invariance; None if not converged."""
    size, gradient = structure.block_size, structure.build_function(structure.block_gradients)
    mean, root, error = np.zeros(size), np.eye(size), np.inf
    for _ in range(MAX_NEWTON_STEPS):
        gradients = gradient(np.vstack([mean, mean + root.T]))
        precision = (gradients[0] - gradients[1:]) @ root
        if not np.isfinite(precision).all():
            return None
        error = np.abs(precision - np.eye(size)).max()
        scale = np.sqrt(np.where(np.diag(precision) > 0, np.diag(precision), EPS))
        eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.T) / 2 / scale / scale[:, None])
        root = root / scale @ (eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), size * EPS)))
        if eigenvalues[0] > MIN_CURVATURE:
            mean = mean + root @ (gradients[0] @ root)
        if error < CONVERGENCE_TOLERANCE:
            break
    return FullyGaussianModel(structure, mean, root) if error < MAX_ERROR else None
