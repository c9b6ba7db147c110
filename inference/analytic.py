"""The reference posterior: a closed form, or a numerical integral with an error estimate."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from truecurve.common.report import ModelWarning, emit_warning
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.algorithms import compute_posterior, maximize_evidence
from truecurve.inference.posterior.prior_support import estimate_log_valid_mass
from truecurve.inference.posterior.reference import ReferencePosterior, describe_modes
from truecurve.inference.preparation import prepare_data
from truecurve.inference.results.fit import Posterior
from truecurve.inference.results.identifiability import check_identifiability
from truecurve.inference.updating import update_summary
from truecurve.models.data.source import as_source
from truecurve.models.summary import DataSummary, Model, Purpose

if TYPE_CHECKING:
    from truecurve.inference.groups.fit import GroupedExactFit


@dataclass(frozen=True, eq=False, repr=False)
class ExactFit(Posterior):
    """The posterior without MCMC, with its free parameters integrated out or set to maximize the evidence."""

    posterior: ReferencePosterior
    is_maximized: bool

    @property
    def error(self) -> float:
        """The integration error, in posterior sds; 0 for a closed form. Above 0.01 it is a lower bound."""
        return self.posterior.quadrature.error

    @cached_property
    def log_evidence(self) -> float | None:
        """log p(t), or None under a flat prior, which has no evidence."""
        if not self.model.is_proper:
            return None
        return self.posterior.quadrature.log_evidence - estimate_log_valid_mass(self.posterior.data)

    @property
    def effective_parameters(self) -> float:
        """γ (PRML 3.91): the effective number of weights that the data, rather than the prior, determine."""
        return self.posterior.compute_effective_parameters()

    @limit_blas_threads
    def update(
        self,
        x: Any,
        t: Any,
        *,
        sigma: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sigma_x: Any = None,
    ) -> ExactFit:
        """Return the posterior conditioned on these rows as well.

        While a fit retains all its rows (up to 10,000), this equals a refit. Beyond that the basis is fixed and
        the default prior's scales are recomputed; rows far outside a spline's knots raise ValueError. A fit of
        another fit's `.model` leaves that model unchanged.
        """
        purpose: Purpose = "evidence" if self.is_maximized else "posterior"
        data = update_summary(
            self.posterior.data,
            as_source(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x),
            purpose,
        )
        return _warn_about_fit(build_exact_fit(data, self.is_maximized))

    def list_parameter_notes(self) -> list[str]:
        """Any warnings about nonlinear parameters: several modes, or values that the data do not determine."""
        has_terms = bool(self.model.curve_parameters)
        return [*describe_modes(self.posterior), *check_identifiability(self.posterior)] if has_terms else []

    @property
    def _title(self) -> str:
        if self.is_maximized:
            return "Evidence approximation"
        return "Exact posterior" if self.posterior.quadrature.is_exact else "Reference posterior"

    def _build_summary_lines(self) -> list[str]:
        evidence = "none, under a flat prior" if self.log_evidence is None else f"{self.log_evidence:.6g}"
        return [
            *super()._build_summary_lines(),
            f"Log evidence: {evidence}; effective parameters: {self.effective_parameters:.3g}",
            f"Computed: {self.posterior.method_description}",
        ]

    def _collect_notes(self) -> list[str]:
        return [*describe_modes(self.posterior), *super()._collect_notes()]

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "exact", "posterior": self.posterior, "maximized": self.is_maximized}


@overload
def analytic(model: Model, x: Any, t: Any, *, group: None = None, **options: Any) -> ExactFit: ...
@overload
def analytic(
    model: Model, x: Any, t: Any, *, group: Collection[Any], **options: Any
) -> "GroupedExactFit": ...
@limit_blas_threads  # type: ignore[misc]
def analytic(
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
    """The posterior without MCMC: S⁻¹ = αI + βΦᵀΦ, with mean βSΦᵀt (PRML 3.53, 3.54).

    Free parameters such as α and β are integrated out, with error `.error`. Where the noise is not Gaussian, up
    to 200 weights are integrated numerically too.

    :param group: Each row's label, for a global fit of several curves.
    :param sigma: The sd of each t.
    :param exposure: Under `Poisson` or `NegativeBinomial`, what each count's mean is proportional to.
    :param trials: Under `Binomial`, the number of trials of each row.
    :param sigma_x: The sd of each x.
    :returns: An `ExactFit`, or with `group` a `GroupedExactFit`.
    """
    if group is not None:
        from truecurve.inference.groups.fit import fit_grouped_posterior

        return fit_grouped_posterior(
            model, x, t, group, sigma=sigma, exposure=exposure, trials=trials, sigma_x=sigma_x
        ).warn()
    source = as_source(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x)
    return _warn_about_fit(build_exact_fit(prepare_data(model, source)))


@limit_blas_threads
def evidence_approximation(model: Model, x: Any, t: Any, *, sigma: Any = None) -> ExactFit:
    """The posterior with any free α and β set to maximize the evidence (PRML 3.5).

    Their priors are ignored. Under the default prior one α penalizes every column but the constant and a
    spline's slope. `.effective_parameters` is γ.
    """
    return _warn_about_fit(
        build_exact_fit(prepare_data(model, as_source(x, t, sigma), "evidence"), maximize=True)
    )


def build_exact_fit(data: DataSummary, maximize: bool = False) -> ExactFit:
    return ExactFit(maximize_evidence(data) if maximize else compute_posterior(data), maximize)


def _warn_about_fit(fit: ExactFit) -> ExactFit:
    fit.residuals.warn()
    if notes := fit.list_parameter_notes():
        emit_warning(" ".join(notes), ModelWarning)
    return fit
