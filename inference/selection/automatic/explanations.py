"""Explains the selected model by comparing each of its components with the best alternative."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from truecurve.inference.selection.automatic.candidates import (
    PRIOR_ODDS_AGAINST,
    Candidate,
    format_model_code,
)
from truecurve.inference.selection.automatic.search import ModelSearch
from truecurve.models.bases.polynomial import Polynomial

_SEASON_NAMES = {1.0: "daily", 7.0: "weekly", 365.25: "yearly"}


def explain_choice(search: ModelSearch, selected: Candidate) -> Iterator[str]:
    """Yield the sentences that explain `selected`. Aspects with no evaluated alternative are skipped."""
    aspects: list[tuple[str, Callable[[Candidate], str]]] = [
        ("Trend", _describe_trend),
        ("Scale", lambda candidate: "log x" if candidate.log_x else "x"),
        ("Season", _describe_seasons),
        ("Noise", _describe_noise),
    ]
    for aspect, describe in aspects:
        if alternatives := [
            candidate for candidate in search.evaluations if describe(candidate) != describe(selected)
        ]:
            alternative = max(alternatives, key=search.compute_log_posterior)
            log_bayes_factor = (
                search.evaluations[selected].log_evidence - search.evaluations[alternative].log_evidence
            )
            is_exact = (
                search.evaluations[alternative].fit is not None and alternative in search.eligible_candidates
            )
            magnitude = f"{abs(log_bayes_factor):,.1f}" if is_exact else f"about {abs(log_bayes_factor):,.0f}"
            comparison = f"{magnitude} above" if log_bayes_factor >= 0 else f"only {magnitude} below"
            yield (
                f"{aspect}: {describe(selected)}. "
                f"The log evidence is {comparison} the best with {describe(alternative)}."
            )
    for cycle in search.get_cycles(selected):
        yield (
            f"The data gave {_describe_period(cycle.period)}, "
            f"with a relative standard error of {cycle.relative_error:.1g}. "
            f"Estimating it costs {-cycle.log_occam_factor:.1f} in log probability. "
            "The intervals take it as exact; Sinusoid() includes its uncertainty."
        )
    others = [
        candidate
        for candidate in search.eligible_candidates
        if (candidate.trend, candidate.noise) != (selected.trend, selected.noise)
    ]
    if (runner_up := max(others, key=search.compute_log_posterior, default=None)) is not None and (
        search.compute_log_posterior(selected) - search.compute_log_posterior(runner_up)
        < np.log(PRIOR_ODDS_AGAINST)
    ):
        yield f"The data do not rule out {format_model_code(runner_up.build_model(search.model_arguments))}."


def describe_oversized(search: ModelSearch, selected: Candidate) -> list[str]:
    """Return a note for each noise model skipped for too many weights, unless another one was selected."""
    sizes = {
        candidate.noise: size
        for candidate, size in search.oversized.items()
        if selected.noise in (None, candidate.noise)
    }
    return [
        f"{type(noise).__name__} noise was not tried with a curve of {size:,} weights: it would be slow."
        for noise, size in sizes.items()
    ]


def list_fitted_candidates(search: ModelSearch) -> list[Candidate]:
    """Return the fully fitted candidates, best first, keeping only the best harmonic counts of each."""
    best_by_structure: dict[Any, Candidate] = {}
    for candidate in sorted(search.eligible_candidates, key=search.compute_log_posterior, reverse=True):
        if search.evaluations[candidate].fit is not None:
            best_by_structure.setdefault((replace(candidate, seasons=()), candidate.periods), candidate)
    return list(best_by_structure.values())


def _describe_trend(candidate: Candidate) -> str:
    if not isinstance(candidate.trend, Polynomial):
        return "a spline"
    return "a line" if candidate.trend.degree else "a constant"


def _describe_noise(candidate: Candidate) -> str:
    return "independent" if candidate.noise is None else type(candidate.noise).__name__.lower()


def _describe_seasons(candidate: Candidate) -> str:
    return " and ".join(map(_describe_period, candidate.periods)) or "no season"


def _describe_period(period: Any) -> str:
    if not isinstance(period, np.timedelta64):
        return f"a period of {period:g}"
    days = float(period / np.timedelta64(1, "D"))
    return f"a {_SEASON_NAMES[days]} cycle" if days in _SEASON_NAMES else f"a period of {days:g} days"
