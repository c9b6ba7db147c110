"""Goodness of fit: R² and reduced χ²."""

from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arrays import compute_euclidean_norms
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.models.bases.design import Design
from truecurve.models.data.reduction import reduce_rows
from truecurve.models.data.rows import Rows


@dataclass(frozen=True)
class GoodnessOfFit:
    r_squared: float
    reduced_chi_squared: float | None

    def describe(self) -> str:
        chi_squared = self.reduced_chi_squared
        return f"R^2: {self.r_squared:.6g}" + (
            "" if chi_squared is None else f"; chi^2 per degree of freedom: {chi_squared:.4g}"
        )


def compute_goodness_of_fit(posterior: PosteriorDistribution) -> GoodnessOfFit:
    """Use the reduction's sums where possible, else the stored rows (a sample above 10,000 rows)."""
    data, design = posterior.data, posterior.model.design
    reduction, rows = data.reduction, data.sample_rows if data.full_rows is None else data.full_rows
    scale = np.sqrt(reduction.row_count / len(rows))
    noise, error_norm = (
        posterior.model.noise,
        posterior.model.predictor.compute_residual_norm(reduction, posterior.c.mean),
    )
    if noise.is_discrete:  # compare rates, each weighted by its exposure or trials
        rows, error_norm = (
            replace(rows, t=noise.get_observed_curve(rows), sigma=noise.get_row_inputs(rows) ** -0.5),
            None,
        )
    if error_norm is None:
        error_norm = scale * compute_euclidean_norms(
            rows.whiten(rows.t - posterior.compute_row_moments(rows.x.values)[0])
        )
    if design.intercept and not noise.is_discrete:
        total_norm = compute_euclidean_norms(reduction.r_factor[1:, -1])
    else:
        total_norm = (
            scale * reduce_rows(Design((), True, design.domain, ()), rows.x.values, rows)[0].residual_norm
        )
    dof = reduction.row_count - _count_effective_parameters(posterior) if reduction.has_sigma else 0
    chi_squared = (
        error_norm**2
        if noise.has_row_factors or dof < 1
        else scale**2 * _sum_orthogonal_squares(posterior, rows)
    )
    return GoodnessOfFit(
        float(1 - (error_norm / total_norm) ** 2) if total_norm else np.nan,
        float(chi_squared / dof) if dof >= 1 else None,
    )


def _sum_orthogonal_squares(posterior: PosteriorDistribution, rows: Rows) -> float:
    """χ² of the distances from the rows to the fitted curve, in both x and t."""
    likelihood = posterior.model.noise.bind_rows(rows)
    return likelihood.linearize(
        likelihood.start_linearization(),
        lambda *arguments: posterior.compute_moments(*arguments)[0],
        {"beta": 1.0},
        1.0,
    ).chi_squared


def _count_effective_parameters(posterior: PosteriorDistribution) -> float:
    """The parameter count, or the sum of the leverages if α penalizes any weight."""
    model, rows = posterior.model, posterior.data.sample_rows
    if not (model.weight_prior.is_penalized.any() and posterior.has_uncertainty):
        return model.design.size + len(model.curve_parameters)
    x = rows.x.values
    leverages = (posterior.compute_row_moments(x)[1] / posterior.compute_rms_noise(x, rows.noise_scale)) ** 2
    return float(
        min(
            leverages.mean() * posterior.data.reduction.row_count,
            model.design.size + len(model.predictor.parameters),
        )
    )
