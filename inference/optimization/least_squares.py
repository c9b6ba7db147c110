"""Maximum likelihood, which under Gaussian noise is least squares."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import ModelWarning, emit_warning
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.algorithms import solve_least_squares
from truecurve.inference.optimization.fit import PointFit
from truecurve.inference.optimization.nonlinear import LinearizedEstimate
from truecurve.inference.preparation import prepare_data
from truecurve.inference.results.identifiability import check_identifiability
from truecurve.models.data.source import as_source
from truecurve.models.summary import DataSummary, Model

if TYPE_CHECKING:
    from truecurve.inference.groups.fit import GroupedFit

_ZERO_NOISE_NOTE = (
    "The curve passes through every point, so the noise estimate is zero and there are no standard errors."
)


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(PointFit):
    """w_ML and β_ML. Its predictive is N(y(x, w_ML), 1/β_ML), which ignores the weights' uncertainty.

    Standard errors come from the unbiased noise variance (N - K in the denominator, where β_ML has N), or
    from `sigma` if the noise has no scale parameter. The curve, its slope and its area have them too, with
    Student-t confidence intervals.
    """

    @property
    def alpha(self) -> float:
        """Zero: there is no prior."""
        return 0.0

    @property
    def covariance(self) -> Array:
        """The sampling covariance of w_ML."""
        return make_read_only(self.posterior.w.root @ self.posterior.w.root.T)

    @property
    def weight_sd(self) -> Array:
        """The square roots of the diagonal of `covariance`."""
        return self.posterior.w.sd

    @property
    def standard_errors(self) -> Array | None:
        """`weight_sd`, or None if the residuals are all zero."""
        return self.weight_sd if self.noise_variance else None

    def list_parameter_notes(self) -> list[str]:
        """Any warnings about the parameters: an exact fit, other optima, or values that the data do not determine."""
        return [_ZERO_NOISE_NOTE] * (not self.noise_variance) + self._collect_notes()

    @property
    def _title(self) -> str:
        return "Maximum likelihood"

    def _build_summary_lines(self) -> list[str]:
        if not self.model.noise.has_level:
            return [
                f"Noise: {self.model.noise.describe().partition(';')[0]}",
                *self._format_noise_estimates(),
            ]
        return [
            f"Noise: beta = {self.beta:.6g} (noise sd {self.beta**-0.5:.6g})"
            if self.noise_variance
            else _ZERO_NOISE_NOTE
        ]

    def _format_noise_estimates(self) -> list[str]:
        estimates = self.model.noise.report_free_parameters(self.posterior.values)
        text = ", ".join(f"{name} = {value[0]:.4g}" for name, value in estimates.items())
        return [f"Estimated: {text}"] if text else []

    def _get_weight_columns(self) -> list[tuple[str, Any]]:
        errors = [] if self.standard_errors is None else [("standard error", self.standard_errors)]
        return [("estimate", self.weights), *errors]

    def _collect_notes(self) -> list[str]:
        if not isinstance(self.posterior, LinearizedEstimate):
            return []
        return list(filter(None, [self.posterior.other_optima_note, *check_identifiability(self.posterior)]))

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "likelihood", "posterior": self.posterior}


@overload
def maximum_likelihood(
    model: Model, x: Any, t: Any, *, group: None = None, **options: Any
) -> LikelihoodFit: ...
@overload
def maximum_likelihood(
    model: Model, x: Any, t: Any, *, group: Collection[Any], **options: Any
) -> "GroupedFit": ...
@limit_blas_threads  # type: ignore[misc]
def maximum_likelihood(
    model: Model,
    x: Any,
    t: Any,
    *,
    group: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
) -> Any:
    """w_ML minimizes Σ(t_n - y_n)², and 1/β_ML = Σ(t_n - y_n)² / N (PRML 1.63).

    The model's `alpha`, `beta`, `noise_sd` and `prior` are ignored. Nonlinear parameters are searched within
    their priors' ranges and need no starting values. Counts, proportions and proportional noise are fitted by Fisher
    scoring, and `sigma_x` by orthogonal distance regression. The per-row arguments are those of `analytic`.

    :returns: A `LikelihoodFit`, or with `group` a `GroupedFit`.
    """
    if group is not None:
        from truecurve.inference.groups.fit import fit_grouped_likelihood

        return fit_grouped_likelihood(
            model, x, t, group, sigma=sigma, exposure=exposure, trials=trials, sigma_x=sigma_x
        ).warn()
    source = as_source(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x)
    fit = fit_least_squares(prepare_data(model, source, "likelihood"))
    if not fit.noise_variance:
        emit_warning(_ZERO_NOISE_NOTE, ModelWarning)
    if notes := fit._collect_notes():
        emit_warning(" ".join(notes), ModelWarning)
    return fit


def fit_least_squares(data: DataSummary) -> LikelihoodFit:
    if (noise := data.model.stated.noise) is not None and not noise.needs_linearization:
        prior_hint = " with prior=Flat()" if data.model.predictor.allows_flat_prior else ""
        raise ValueError(f"{noise} has no least-squares solution. Use find_map(){prior_hint}.")
    return LikelihoodFit(solve_least_squares(data))
