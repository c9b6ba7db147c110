"""`sample` and its result type, which all samplers share."""

import math
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

from truecurve.common.arguments import MAX_DRAWS, check_array_size, validate_fraction, validate_integer
from truecurve.common.arrays import Array, make_read_only
from truecurve.common.pymc_guard import import_with_lock
from truecurve.common.report import ModelWarning, SamplingWarning, emit_warning
from truecurve.common.schema import stored
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.mcmc.audit import DensityAudit, audit_log_density
from truecurve.inference.mcmc.diagnostics import Diagnostics, compute_diagnostics
from truecurve.inference.mcmc.settings import DEFAULT_DRAWS, PosteriorDraws, SamplerSettings
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.inference.preparation import prepare_data
from truecurve.inference.results.fit import Posterior
from truecurve.inference.results.identifiability import check_identifiability
from truecurve.models.data.rows import as_rows
from truecurve.models.data.source import as_source
from truecurve.models.groups.binding import bind_groups
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.summary import DataSummary, Model

if TYPE_CHECKING:
    import xarray as xr

    from truecurve.inference.groups.sampling import GroupedSampledFit

MIN_DRAWS = 10
_MAX_MISSED_MASS = 0.01
_METHOD_TITLES = {"nuts": "NUTS", "metropolis": "Metropolis", "advi": "ADVI"}


@stored(
    "Provenance",
    "method",
    "plain",
    "seed",
    "diagnostics",
    "audit",
    "missed_mass",
    "stratum_count",
    "thinning",
)
@dataclass(frozen=True)
class Provenance:
    """The sampler's method and seed, and the diagnostics computed at sampling time."""

    method: str
    plain: bool
    seed: int
    diagnostics: Diagnostics
    audit: DensityAudit
    missed_mass: float = 0.0
    stratum_count: int = 1
    thinning: int = 1


@dataclass(frozen=True, eq=False, repr=False)
class SampledFit(Posterior):
    """Draws from the posterior. Its `weights` and `covariance` are those of the draws."""

    posterior: WeightedSamples
    draws: PosteriorDraws
    statistics: dict[str, Array]
    run: Provenance

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws and the sampler's statistics, for ArviZ."""
        from truecurve.inference.mcmc.trees import build_posterior_tree

        return build_posterior_tree(self.posterior.data, self.draws, self.statistics)

    def pointwise(
        self,
        x: Any = None,
        t: Any = None,
        *,
        sigma: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sigma_x: Any = None,
    ) -> "xr.DataTree":
        """A copy of `idata` with the groups that ArviZ's checks need, most of which grow with the row count.

        It adds `log_likelihood`, `log_prior`, `posterior_predictive` and the posterior's "curve", and under
        proper priors `prior` and `prior_predictive`. A fit of more than 10,000 rows does not keep them all,
        so pass the rows to evaluate.
        """
        from truecurve.inference.mcmc.trees import build_pointwise_tree

        rows = self.posterior.data.resolve_rows(
            x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x
        )
        return build_pointwise_tree(self.posterior, self.draws, self.statistics, rows, self.run.seed)

    @property
    def diagnostics(self) -> Diagnostics:
        """The worst `r_hat` and `ess`, and the counts of `divergences` and `deep_trees`."""
        return self.run.diagnostics

    @property
    def problems(self) -> list[str]:
        """A message for each failed diagnostic, with its remedy."""
        problems = self.diagnostics.list_problems(self.run.plain)
        if not self.run.audit.passed:
            problems.append(
                f"The sampled log density differs from that of the rows and priors by {self.run.audit.max_error:.2g}: "
                "use analytic()."
            )
        if self.run.missed_mass > _MAX_MISSED_MASS:
            problems.append(
                f"The chains never reached other modes, which hold about {self.run.missed_mass:.0%} of the "
                "posterior: analytic() includes them."
            )
        return problems

    @property
    def _title(self) -> str:
        method = _METHOD_TITLES[self.run.method]
        return f"{method} on the plain model" if self.run.plain else method

    def _build_summary_lines(self) -> list[str]:
        (chains, draws), diagnostics = self.draws.shape, self.diagnostics
        details = f"R-hat {diagnostics.r_hat:.3f}, ESS {diagnostics.ess:,.0f}, "
        details += f"{diagnostics.divergences} divergence(s)"
        details += f"; thinned by {self.run.thinning}" * (self.run.thinning > 1)
        details += f"; {self.run.stratum_count} modes sampled apart" * (self.run.stratum_count > 1)
        return [
            *super()._build_summary_lines(),
            f"Draws: {chains} chains of {draws:,}, seed {self.run.seed}; {details}",
        ]

    def _collect_notes(self) -> list[str]:
        return [*(f"Sampler: {problem}" for problem in self.problems), *super()._collect_notes()]

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "sampled", "draws": self.draws, "statistics": self.statistics, "run": self.run}

    def _get_arviz_groups(self) -> dict[str, Any]:
        from truecurve.inference.mcmc.trees import build_posterior_tree

        return dict(build_posterior_tree(self.posterior.data, self.draws, self.statistics).to_dict())


@overload
def sample(model: Model, x: Any, t: Any, *, group: None = None, **options: Any) -> SampledFit: ...
@overload
def sample(
    model: Model, x: Any, t: Any, *, group: Collection[Any], **options: Any
) -> "GroupedSampledFit": ...
def sample(  # type: ignore[misc]
    model: Model,
    x: Any,
    t: Any,
    *,
    group: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
    draws: int = DEFAULT_DRAWS,
    tune: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    method: Literal["nuts", "metropolis", "advi"] = "nuts",
    plain: bool = False,
    nuts_sampler: Literal["nutpie", "pymc"] = "nutpie",
    target_accept: float | None = None,
    progress: bool = False,
) -> Any:
    """Sample the weights, and any free parameters such as α and β, from the model that PyMC declares.

    :param sigma: Each row's error bar. It and `group`, `exposure`, `trials` and `sigma_x` are as in `analytic`.
    :param draws: Draws per chain. With 2,000 or more, the chains of a nonlinear model that mix slowly run up to 20
        times as long and are thinned to this length.
    :param tune: Tuning steps per chain, or ADVI's optimization steps. The default depends on the sampler.
    :param seed: The same seed gives the same result on the same machine.
    :param method: Metropolis and mean-field ADVI are for teaching, and run on the plain model.
    :param plain: Sample the row-wise model of `model.to_pymc`, not the reduced, preconditioned one.
    :param nuts_sampler: "pymc" runs PyMC's own NUTS, on the plain model.
    :param progress: Show the sampler's progress bars.
    :returns: A `SampledFit`, or with `group` a `GroupedSampledFit`.
    """
    if method not in _METHOD_TITLES:
        raise ValueError(f"method must be one of {', '.join(_METHOD_TITLES)}; got {method!r}.")
    if nuts_sampler not in ("nutpie", "pymc"):
        raise ValueError(f"nuts_sampler must be 'nutpie' or 'pymc'; got {nuts_sampler!r}.")
    settings = validate_settings(draws, tune, chains, seed, target_accept, progress)
    if group is not None:
        from truecurve.inference.groups.sampling import sample_groups

        if (method, nuts_sampler) != ("nuts", "nutpie"):
            raise ValueError(
                "group= is sampled by nutpie. For another sampler, use model.to_pymc(x, t, group=group)."
            )
        return sample_groups(
            bind_groups(model, x, t, group, sigma=sigma, exposure=exposure, trials=trials, sigma_x=sigma_x),
            settings,
        )
    plain = plain or method != "nuts" or nuts_sampler == "pymc"
    fit = sample_posterior(
        model,
        x,
        t,
        sigma,
        settings,
        method,
        plain,
        nuts_sampler,
        exposure=exposure,
        trials=trials,
        sigma_x=sigma_x,
    )
    if not fit.run.audit.passed and any(
        term.formula.has_offset for term, _ in list_nonlinear_terms(fit.model.design)
    ):
        raise ValueError(
            "The log density that was sampled differs from that of the function by "
            f"{fit.run.audit.max_error:.2g}, so PyMC's "
            "graph of the function is wrong. analytic() and maximum_likelihood() still fit it."
        )
    if fit.problems:
        emit_warning("The draws may be unreliable. " + " ".join(fit.problems), SamplingWarning)
    elif method != "advi":  # ADVI's approximation error would cause false residual warnings
        fit.residuals.warn()
        if notes := check_identifiability(fit.posterior):
            emit_warning(" ".join(notes), ModelWarning)
    return fit


def validate_settings(
    draws: int, tune: int | None, chains: int, seed: int | None, target_accept: float | None, progress: bool
) -> SamplerSettings:
    draws = validate_integer("draws", draws, MIN_DRAWS)
    chains = validate_integer("chains", chains, 1, 1000)
    tune = None if tune is None else validate_integer("tune", tune, 1)
    validate_integer("chains x (draws + tune)", chains * (draws + (tune or 0)), 1, MAX_DRAWS)
    accept = None if target_accept is None else validate_fraction("target_accept", target_accept)
    return SamplerSettings(draws, tune, chains, resolve_seed(seed), accept, progress)


def resolve_seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else validate_integer("seed", seed, 0, 2**63 - 1)


@limit_blas_threads
def sample_posterior(
    model: Model,
    x: Any,
    t: Any,
    sigma: Any,
    settings: SamplerSettings,
    method: str = "nuts",
    plain: bool = False,
    nuts_sampler: str = "nutpie",
    **covariates: Any,
) -> SampledFit:
    """Sample, compute diagnostics and audit the log density, without emitting warnings."""
    rows = as_rows(x, t, sigma, **covariates) if plain else None
    source = as_source(x, t, sigma, **covariates) if rows is None else rows
    data = prepare_data(model, source)
    cell_count = settings.chains * (settings.draws + (settings.tune or 0)) * data.model.design.size
    check_array_size("chains x (draws + tune) x weights", cell_count, "Ask for fewer draws.")
    import_with_lock("pymc")
    from truecurve.inference.mcmc import routes

    if rows is None:
        run = routes.sample_preconditioned_model(data, settings)
    else:
        run = routes.sample_plain_model(data, rows, settings, method, nuts_sampler)
    diagnostics = compute_diagnostics(run.monitored_draws, run.statistics)
    density_audit = audit_log_density(data, source, run, is_sampled_in_w=plain)
    provenance = Provenance(
        method,
        plain,
        settings.seed,
        diagnostics,
        density_audit,
        run.missed_mass,
        run.stratum_count,
        run.thinning,
    )
    return build_sampled_fit(data.drop_unused_rows(), run.draws, run.statistics, provenance)


def build_sampled_fit(
    data: DataSummary, draws: PosteriorDraws, statistics: dict[str, Array], run: Provenance
) -> SampledFit:
    assert draws.coordinates is not None
    shape = math.prod(draws.shape), data.model.design.size
    values = {name: values.ravel() for name, values in draws.unknowns.items()}
    posterior = WeightedSamples.from_draws(
        data, draws.weights.reshape(shape), draws.coordinates.reshape(shape), values
    )
    return SampledFit(
        posterior, draws, {name: make_read_only(values) for name, values in statistics.items()}, run
    )
