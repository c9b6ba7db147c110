"""`auto`, and the comparison that it returns."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Report
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.analytic import ExactFit
from truecurve.inference.selection.automatic.candidate_space import CandidateSpace
from truecurve.inference.selection.automatic.candidates import (
    PRIOR_ODDS_AGAINST,
    Candidate,
    format_model_code,
    format_model_name,
)
from truecurve.inference.selection.automatic.cycles import detect_cycles
from truecurve.inference.selection.automatic.explanations import (
    describe_oversized,
    explain_choice,
    list_fitted_candidates,
)
from truecurve.inference.selection.automatic.search import ModelSearch
from truecurve.inference.selection.comparison import Comparison
from truecurve.inference.selection.entries import FittedEntry
from truecurve.models.data.domain import scan_domain
from truecurve.models.data.source import as_source
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.likelihood import Likelihood

_METHOD_NOTE = (
    f"A season, log x and another kind of noise each start at odds of 1 to {PRIOR_ODDS_AGAINST}, "
    "which the probabilities "
    'include. Every evidence in the table is integrated in full, over the same rows. "About" marks a '
    "candidate that was only screened, by Laplace's approximation or with 30 knots."
)


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Comparison):
    """The models that `auto` fitted in full, with the selected model first.

    `reasons` has one sentence per model choice that was searched, and `left_out` one per skipped option.
    """

    log_prior: Array
    reasons: tuple[str, ...]
    left_out: tuple[str, ...]

    @property
    def probabilities(self) -> Array:
        """Each model's posterior probability among these, given the prior odds against extra components."""
        return np.asarray(special.softmax(self.log_evidence + self.log_prior))

    @property
    def best(self) -> ExactFit:
        """The most probable fit."""
        return self.fits[0]

    @property
    def code(self) -> str:
        """The chosen model as Python, for `tc.analytic` or `tc.sample`."""
        return format_model_code(self.best.model.stated)

    def build_report(self) -> Report:
        table = super().build_report()
        lines = (*self.reasons, *self.left_out)
        return replace(table, title=f"Chosen: {self.code}", lines=lines, notes=(_METHOD_NOTE, *table.notes))


@limit_blas_threads
def auto(
    x: Any,
    t: Any,
    *,
    sigma: Any = None,
    period: Any = None,
    log_x: bool | None = None,
    noise: Likelihood | Literal["auto"] | None = "auto",
    intercept: bool = True,
    alpha: Any = None,
    beta: Any = None,
    relative_sigma: bool = False,
) -> Choice:
    """Select a model by evidence, and explain the choice. `.best` is its fit, and `.code` its Python source.

    The trend is a constant, a line or a spline, on x or log x. Dates may get a daily, a weekly and a yearly
    season, and decimal years a yearly one. Any x may get cycles whose periods are estimated from the rows.
    The noise is independent, varying or correlated.

    :param period: The period of a required season, or a list of them. It disables period detection.
    :param log_x: True or False fixes the scale of x.
    :param noise: A `Likelihood` fixes the noise model. None, `sigma` or `beta` makes the noise independent.
    :param intercept: False omits the constant from every model. The other arguments are `CurveModel`'s.
    """
    if isinstance(noise, Likelihood) and noise.distribution != GAUSSIAN:
        raise ValueError(f"A spline has no evidence under {noise}, so auto() cannot choose. State a model.")
    if log_x and period is not None:
        raise ValueError(f"log_x=True cannot be combined with period={period!r}. Give one or the other.")
    source = as_source(x, t, sigma)
    space = CandidateSpace(source, *scan_domain(source), intercept)
    space.domain.check_single_column("auto()")
    if space.domain.low == space.domain.high:
        raise ValueError(f"{space.domain.axis.names[0]} is constant, so there is no curve to choose.")
    is_noise_auto = isinstance(noise, str) and noise == "auto"
    base_candidate = Candidate(space.trends[0], log_x=bool(log_x), noise=None if is_noise_auto else noise)  # type: ignore[arg-type]
    if period is None:
        sequences = [] if log_x else space.build_calendar_sequences()
    else:
        sequences = [
            space.build_fourier_sequence(value)
            for value in (period if isinstance(period, list | tuple) else [period])
        ]
        for sequence in sequences:
            base_candidate = base_candidate.with_season(sequence[0])
    log_x_options = (
        [False, True]
        if log_x is None and space.is_log_x_eligible and not sequences
        else [base_candidate.log_x]
    )
    noise_models, exclusion_notes = (
        space.select_noise_models() if is_noise_auto and sigma is None and beta is None else ([], [])
    )
    model_arguments = {"alpha": alpha, "beta": beta, "relative_sigma": relative_sigma}
    cycles = detect_cycles(space, sequences) if period is None and not log_x else []
    choice = _run_search(
        ModelSearch(
            source,
            model_arguments,
            base_candidate,
            space.trends,
            log_x_options,
            sequences,
            noise_models,
            exclusion_notes,
            cycles,
        )
    )
    choice.best.residuals.warn()
    return choice


def _run_search(search: ModelSearch) -> Choice:
    selected, candidates = search.find_best_candidate(), list_fitted_candidates(search)
    fits = tuple(fit for candidate in candidates if (fit := search.evaluations[candidate].fit))
    return Choice(
        tuple(format_model_name(fit.model.stated) for fit in fits),
        tuple(map(FittedEntry.from_fit, fits)),
        log_prior=make_read_only([search.compute_log_prior(candidate) for candidate in candidates]),
        reasons=tuple(explain_choice(search, selected)),
        left_out=(*search.exclusion_notes, *describe_oversized(search, selected)),
    )
