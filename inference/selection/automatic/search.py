"""Stagewise model search: seasons, trend and x scale, noise, then seasons and trend under that noise."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from truecurve.inference.algorithms import has_closed_form
from truecurve.inference.analytic import ExactFit, build_exact_fit
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.newton import maximize_newton
from truecurve.inference.latent.fixed_columns import FixedColumnsModel
from truecurve.inference.preparation import prepare_data
from truecurve.inference.results.residual_tests import MIN_TEST_ROWS
from truecurve.inference.results.residuals import Residuals
from truecurve.inference.selection.automatic.candidate_space import FourierSequence
from truecurve.inference.selection.automatic.candidates import Candidate
from truecurve.inference.selection.automatic.cycles import Cycle
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.bases.spline import Spline
from truecurve.models.data.rows import RowSource
from truecurve.models.likelihoods.correlated import Correlated
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.likelihoods.varying import Varying
from truecurve.models.summary import DataSummary

_SEASON_SEARCH_KNOTS = 30  # fixed, since an adaptive spline would fit the seasons with hundreds of knots
_MAX_WEIGHTS = 100  # under non-default noise, where thousands of integration points each cost O(weights³)
_MAX_CORRELATED_ELEMENTS = 100_000  # rows x weights. At six times this, a spline took minutes
_MIN_CONSTANT_RUN_FRACTION = 0.05  # of the rows; `Varying` noise cannot resolve a shorter run of equal t
_MAX_STEPS_WITHOUT_GAIN = 2  # in the harmonic count, since a cycle's first harmonic may have no power


@dataclass(frozen=True, eq=False)
class CandidateEvaluation:
    """`log_evidence` is the Laplace approximation while `fit` is None."""

    data: DataSummary
    log_evidence: float
    fit: ExactFit | None = None


@dataclass(frozen=True, eq=False)
class ModelSearch:
    """`base_candidate` has the components required of every candidate. `evaluations` caches results."""

    source: RowSource
    model_arguments: dict[str, Any]
    base_candidate: Candidate
    trends: list[Basis]
    log_x_options: list[bool]
    fourier_sequences: list[FourierSequence]
    noise_models: list[Likelihood]
    exclusion_notes: list[str]
    cycles: list[Cycle]
    evaluations: dict[Candidate, CandidateEvaluation] = field(default_factory=dict)
    # The weight count of each candidate that was skipped as too large.
    oversized: dict[Candidate, int] = field(default_factory=dict)

    def find_best_candidate(self) -> Candidate:
        """Return the most probable candidate evaluated, after fitting it in full."""
        best = self._select_trend(self._select_seasons())
        if (best_with_noise := self._select_noise(best)) != best:
            self._select_trend(self._reselect_seasons(best_with_noise))
        while (
            evaluation := self.evaluations[best := self._select_best(self.eligible_candidates)]
        ).fit is None:
            self.evaluations[best] = _evaluate_exactly(evaluation.data)
        return best

    @property
    def eligible_candidates(self) -> list[Candidate]:
        return [candidate for candidate in self.evaluations if candidate.trend in self.trends]

    def compute_log_posterior(self, candidate: Candidate) -> float:
        """Return the log posterior probability of `candidate` up to a constant, evaluating it if needed."""
        if candidate in self.oversized:
            return -np.inf
        if candidate not in self.evaluations:
            data = prepare_data(candidate.build_model(self.model_arguments), self.source)
            is_cheap = has_closed_form(data.model) or not data.model.free_parameters
            if not is_cheap and candidate.noise in self.noise_models and _is_too_large(data):
                self.oversized[candidate] = data.model.design.size
                return -np.inf
            self.evaluations[candidate] = (
                _evaluate_exactly(data)
                if is_cheap
                else CandidateEvaluation(data, compute_laplace_log_evidence(data))
            )
        return self.evaluations[candidate].log_evidence + self.compute_log_prior(candidate)

    def compute_log_prior(self, candidate: Candidate) -> float:
        """Add the log Occam factor of each estimated period to the candidate's log prior."""
        return candidate.log_prior + sum(cycle.log_occam_factor for cycle in self.get_cycles(candidate))

    def get_cycles(self, candidate: Candidate) -> list[Cycle]:
        return [cycle for cycle in self.cycles if cycle.period in candidate.periods]

    @property
    def _all_sequences(self) -> list[FourierSequence]:
        return [*self.fourier_sequences, *(cycle.fourier_sequence for cycle in self.cycles)]

    def _select_best(self, candidates: Iterable[Candidate]) -> Candidate:
        return max(candidates, key=self.compute_log_posterior)

    def _select_seasons(self) -> Candidate:
        """Add one period at a time, on a line and on a fixed-knot spline, since either may mask a season."""
        if not self._all_sequences:
            return self.base_candidate
        trends = [trend for trend in self.trends if trend != Polynomial(0)]
        best = self.base_candidate
        for sequence in self._all_sequences:
            bases = [self._fix_knot_count(replace(best, trend=trend)) for trend in trends]
            best = self._select_best([*bases, *(self._select_harmonics(base, sequence) for base in bases)])
        # A rejected season may be detectable once a stronger one is removed from the residuals.
        for sequence in self._all_sequences[:-1]:
            best = self._select_best([best, self._select_harmonics(best, sequence)])
        # A calendar season may have been approximating an estimated period.
        for period in best.periods if self.get_cycles(best) else ():
            best = self._select_best([best, best.without_season(period)])
        return best

    def _select_harmonics(self, base: Candidate, sequence: FourierSequence) -> Candidate:
        """Return `base` with the season in `sequence` that maximizes the posterior, with early stopping."""
        candidates: list[Candidate] = []
        for season in sequence:
            candidates.append(base.with_season(season))
            if (
                len(candidates) > _MAX_STEPS_WITHOUT_GAIN
                and self._select_best(candidates) not in candidates[-_MAX_STEPS_WITHOUT_GAIN:]
            ):
                break
        return self._select_best(candidates)

    def _select_trend(self, best: Candidate) -> Candidate:
        """Each trend is also tried without the estimated periods, which are periods of x and not of log x."""
        acyclic = reduce(Candidate.without_season, (cycle.period for cycle in self.cycles), best)
        return self._select_best(
            replace(base, trend=trend, log_x=log_x)
            for log_x in self.log_x_options
            for base in ([acyclic] if log_x else [best, acyclic])
            for trend in self.trends
            if log_x == self.base_candidate.log_x or trend != Polynomial(0)
        )

    def _select_noise(self, best: Candidate) -> Candidate:
        """Also try simpler curves, since a spline or a season may have been fitting the noise."""
        fit = self.evaluations[best].fit
        if fit is None or not fit.residuals.scores.any():  # the curve interpolates the data
            return best
        noise_models = self.noise_models
        if Varying() in noise_models and (problem := _find_varying_noise_problem(fit)):
            noise_models = [noise for noise in noise_models if noise != Varying()]
            self.exclusion_notes.append(f"Varying noise was not tried: {problem}.")
        simpler_curves = [
            replace(self.base_candidate, trend=trend, seasons=seasons)
            for trend in self.trends[: self.trends.index(best.trend) + 1]
            for seasons in (best.seasons, self.base_candidate.seasons)
            if not isinstance(trend, Spline)
        ]
        candidates = [
            replace(curve, noise=noise) for curve in [best, *simpler_curves] for noise in noise_models
        ]
        return self._select_best([best, *candidates])

    def _reselect_seasons(self, best: Candidate) -> Candidate:
        """Repeat the season search, since a misspecified noise model can create or mask a season.

        Correlated noise absorbs low-frequency misfit, so a line then replaces a spline, at 1/6 of the cost.
        """
        is_expensive = isinstance(best.trend, Spline) and isinstance(best.noise, Correlated)
        for sequence in self.fourier_sequences if best.log_x else self._all_sequences:
            period = sequence[0].period
            surrogate = replace(best, trend=self.trends[-2]) if is_expensive else best
            current_indices = [index for index, season in enumerate(sequence) if season in best.seasons]
            seasons = (
                sequence[current_indices[0] :] if current_indices else sequence[:_MAX_STEPS_WITHOUT_GAIN]
            )
            refined = replace(
                self._select_best([surrogate, self._select_harmonics(surrogate, seasons)]), trend=best.trend
            )
            without_period = [] if period in self.base_candidate.periods else [best.without_season(period)]
            best = self._select_best([*without_period, best, refined])
        return best

    @staticmethod
    def _fix_knot_count(candidate: Candidate) -> Candidate:
        if not isinstance(candidate.trend, Spline):
            return candidate
        return replace(candidate, trend=replace(candidate.trend, knots=_SEASON_SEARCH_KNOTS))


def _is_too_large(data: DataSummary) -> bool:
    weight_count = data.model.design.size
    has_too_many_elements = (
        not data.model.noise.is_independent
        and weight_count * data.reduction.row_count > _MAX_CORRELATED_ELEMENTS
    )
    return has_too_many_elements or weight_count > _MAX_WEIGHTS


def _find_varying_noise_problem(fit: ExactFit) -> str:
    """Return why the evidence under `Varying` noise would mislead on these rows, or an empty string."""
    rows = fit.posterior.data.sample_rows
    change_indices = np.flatnonzero(np.diff(rows.t[np.argsort(rows.x.values, kind="stable")]))
    if np.diff([-1, *change_indices, len(rows) - 1]).max() >= max(
        MIN_TEST_ROWS, _MIN_CONSTANT_RUN_FRACTION * len(rows)
    ):
        return "t is constant over an interval, where the noise sd would be estimated as 0"
    return (
        "it would fit the outliers as an interval of high variance"
        if _has_only_outliers(fit.residuals)
        else ""
    )


def _has_only_outliers(residuals: Residuals) -> bool:
    """Whether the residuals have outliers and no separate heteroscedasticity.

    A point with most of the sum of squares biases the curve, so the other residuals look heteroscedastic too.
    """
    squares = residuals.scores**2
    is_heteroscedastic = "spread" in residuals.findings and 2 * squares.max() < squares.sum()
    return "outliers" in residuals.findings and not is_heteroscedastic


def _evaluate_exactly(data: DataSummary) -> CandidateEvaluation:
    fit = build_exact_fit(data)
    return CandidateEvaluation(data, fit.posterior.quadrature.log_evidence, fit)


def compute_laplace_log_evidence(data: DataSummary) -> float:
    """Return log p(t, θ̂) + ½ log det(2πC), at the mode nearest to the fit with independent noise."""
    density: Density = FixedColumnsModel.from_data(data, tabulate=False).build_density()
    with np.errstate(all="ignore"):
        mode = maximize_newton(density, np.asarray(density.starts))
    log_volume = np.linalg.slogdet(mode.roots[0]).logabsdet + density.dimension * np.log(2 * np.pi) / 2
    return float(mode.log_densities[0] + log_volume)
