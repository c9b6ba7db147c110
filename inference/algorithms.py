"""Selects the inference algorithm for a model. No other module dispatches on the kind of model.

| Columns     | Likelihood                 | Latent model          | Algorithm            |
|-------------|----------------------------|-----------------------|----------------------|
| fixed       | Gaussian, uniform          | `DiagonalModel`       | `integrate_marginal` |
| fixed       | Gaussian, with parameters  | `FixedColumnsModel`   | `integrate_marginal` |
| vary with θ | Gaussian                   | `VaryingColumnsModel` | `integrate_marginal` |
| either      | not conjugate              | working rows, as above| `integrate_joint`    |

The modules of the general cases are imported on first use, to keep the start-up time of a closed form low.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from truecurve.inference.integration.density import (
    MAX_DIMENSION,
    MAX_GAUSSIAN_DIMENSION,
    check_dimension_limit,
)
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.diagonal import DiagonalModel
from truecurve.inference.latent.joint import JointModel, check_joint_dimension
from truecurve.inference.latent.model import CurveLatentModel
from truecurve.inference.latent.precision_grid import PrecisionGrid, integrate_precisions
from truecurve.inference.optimization.linear import compute_linear_estimate
from truecurve.inference.posterior.gaussian_mixture import integrate_marginal
from truecurve.inference.posterior.importance_samples import integrate_joint
from truecurve.inference.posterior.mixture_posterior import MixturePosterior
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.posterior.reference import ReferencePosterior
from truecurve.models.data.rows import Rows, RowSource, concatenate_rows
from truecurve.models.likelihoods.gaussian import ConstantNoise
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.numeric_model import NumericModel
from truecurve.models.predictor import LinearPredictor
from truecurve.models.summary import DataSummary, Model

if TYPE_CHECKING:
    from truecurve.inference.latent.linearized import LinearizedModel
    from truecurve.inference.latent.varying_columns import VaryingColumnsModel


def has_closed_form(model: NumericModel) -> bool:
    """Whether the reduction is a sufficient statistic, so that no limit of the general integrator applies."""
    return _has_fixed_columns(model) and _is_reducible(model.noise)


def check_source(model: Model, source: RowSource) -> None:
    """Reject Dask input before it is read, if the likelihood needs every row."""
    if not (
        isinstance(source, Rows) or (noise := getattr(model, "noise", None)) is None or _is_reducible(noise)
    ):
        raise ValueError(
            f"{type(noise).__name__} noise needs every row in memory. Call .compute() on the Dask input."
        )


def retain_rows(data: DataSummary, source: RowSource) -> DataSummary:
    """Return `data` with every row of `source` attached, if the algorithm needs them."""
    model = data.model
    if has_closed_form(model):
        return data
    assert isinstance(source, Rows)
    if len(source) * model.design.size > model.noise.max_design_elements:
        noise_name = f"{type(model.noise).__name__} noise"
        subject = "A model with nonlinear terms" if _is_reducible(model.noise) else noise_name
        raise ValueError(
            f"{subject} processes every row, and {len(source):,} rows x {model.design.size} "
            f"weights is past the limit of {model.noise.max_design_elements:,}. Average neighbouring "
            "rows, or use fewer weights."
        )
    return (
        data if data.is_complete else replace(data, full_rows=concatenate_rows([model.convert_rows(source)]))
    )


def adapt_model(data: DataSummary) -> DataSummary:
    """Return `data` with the priors of nonlinear terms adapted to the least-squares optimum."""
    if _has_fixed_columns(data.model):
        return data
    from truecurve.inference.optimization.prior_adaptation import adapt_priors

    if not data.model.noise.needs_linearization:
        return adapt_priors(data)
    rows = data.model.noise.bind_rows(data.all_rows).start_linearization().rows
    working = replace(data, sample=replace(data.sample, rows=rows[data.sample.row_indices]), full_rows=rows)
    return replace(data, model=adapt_priors(working).model)


def build_approximation(data: DataSummary, at_mode: bool) -> tuple[GaussianApproximation, CurveLatentModel]:
    """Coordinates for PyMC, and the latent model that they come from."""
    if data.model.noise.needs_linearization:
        linearized = _linearize_model(data)
        return linearized.build_approximation(data, at_mode), linearized.latent
    latent = build_latent_model(data, variances=not at_mode)
    return latent.build_approximation(data, at_mode), latent


def build_latent_model(data: DataSummary, variances: bool = True) -> CurveLatentModel:
    """`variances=False` is for a mode or the evidence, which exist even if posterior variances are infinite."""
    model = data.model
    if not model.noise.is_conjugate:
        return _build_reweighted_model(data, variances)
    if has_closed_form(model):
        return DiagonalModel(model, _integrate_uniform_noise(data, variances))
    if _has_fixed_columns(model):
        from truecurve.inference.latent.fixed_columns import FixedColumnsModel

        return FixedColumnsModel.from_data(data)
    from truecurve.inference.latent.varying_columns import VaryingColumnsModel
    from truecurve.inference.optimization.search import find_optima

    return VaryingColumnsModel.from_optima(model, data.all_rows, find_optima(data))


def compute_posterior(data: DataSummary, variances: bool = True) -> ReferencePosterior:
    if data.model.noise.is_conjugate:
        check_dimension_limit(list(data.model.free_parameters), MAX_GAUSSIAN_DIMENSION)
        return MixturePosterior.from_mixture(data, integrate_marginal(build_latent_model(data, variances)))
    check_joint_dimension(data.model)
    model, start = data.model, None
    if not model.noise.needs_linearization:
        proposal = _build_reweighted_model(data, variances)
        if model.design.size + len(model.free_parameters) <= MAX_DIMENSION:
            return integrate_joint(data, JointModel(proposal, data.all_rows))
        start = proposal
    linearized = _linearize_model(data, start)
    return integrate_joint(data, linearized.build_joint_model(), linearized.build_marginal_density())


def maximize_evidence(data: DataSummary) -> MixturePosterior:
    """Return the posterior with α and β fixed at the maximum of the evidence."""
    if not _has_fixed_columns(data.model):
        raise ValueError(
            "The evidence approximation is for curves that are linear in their weights. Use analytic()."
        )
    if not _is_reducible(data.model.noise):
        raise ValueError(
            "The evidence approximation needs uniform Gaussian noise. For "
            f"{data.model.stated.noise}, use analytic()."
        )
    latent = DiagonalModel(data.model, _integrate_uniform_noise(data, variances=True)).maximize_evidence()
    return MixturePosterior.from_mixture(data, integrate_marginal(latent))


def solve_least_squares(data: DataSummary) -> PointEstimate:
    if data.model.noise.needs_linearization:
        from truecurve.inference.optimization.generalized import compute_generalized_estimate

        return compute_generalized_estimate(data)
    if _has_fixed_columns(data.model):
        return compute_linear_estimate(data)
    from truecurve.inference.optimization.nonlinear import compute_nonlinear_estimate

    return compute_nonlinear_estimate(data)


def _linearize_model(
    data: DataSummary, robust: "DiagonalModel | VaryingColumnsModel | None" = None
) -> "LinearizedModel":
    from truecurve.inference.latent.linearized import LinearizedModel
    from truecurve.inference.latent.working_posterior import solve_fixed_columns, solve_varying_columns

    return LinearizedModel.from_data(
        data, solve_fixed_columns if _has_fixed_columns(data.model) else solve_varying_columns, robust
    )


def _build_reweighted_model(data: DataSummary, variances: bool) -> "DiagonalModel | VaryingColumnsModel":
    from truecurve.inference.latent.irls import build_reweighted_grid
    from truecurve.inference.latent.nonlinear_irls import build_reweighted_model

    if _has_fixed_columns(data.model):
        return DiagonalModel(
            data.model, *build_reweighted_grid(data, _integrate_uniform_noise(data, variances))
        )
    return build_reweighted_model(data)


def _integrate_uniform_noise(data: DataSummary, variances: bool) -> PrecisionGrid:
    model = data.model if _is_reducible(data.model.noise) else replace(data.model, noise=ConstantNoise())
    return integrate_precisions(model, data.reduction, variances)


def _has_fixed_columns(model: NumericModel) -> bool:
    return isinstance(model.predictor, LinearPredictor)


def _is_reducible(noise: Likelihood) -> bool:
    return noise.is_conjugate and noise.is_uniform and not noise.parameters
