"""The decision rule for a verdict: convergence, then the hypothesis tests, then the equivalence margins."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from truecurve.inference.integration.result import MAX_TRUSTED_ERROR
from truecurve.inference.mcmc.diagnostics import MAX_R_HAT, MIN_ESS
from truecurve.validation.hypothesis_tests import findings
from truecurve.validation.hypothesis_tests.chains import MIN_CHAINS_TO_POOL, find_duplicate_chains
from truecurve.validation.hypothesis_tests.checks import Check, run_checks
from truecurve.validation.hypothesis_tests.distribution_shape import QUANTILE_PROBABILITIES, ShapeStatistics
from truecurve.validation.hypothesis_tests.funnels import describe_funnel
from truecurve.validation.hypothesis_tests.statistics import ONE_SIDED_Z, MomentStatistics
from truecurve.validation.scores.scores import Scores
from truecurve.validation.verdict import Verdict

MEAN_MARGIN = 0.1  # in exact sds
SD_MARGIN = 0.1  # as a fraction of the exact sd
QUANTILE_MARGIN = 0.25  # in normal scores
_MAX_LISTED_CHAINS = 8


def decide_verdict(verdict: Verdict, scores: Scores, extra_checks: tuple[Check, ...]) -> Verdict:
    """In a funnel, error estimates are too small and more draws do not help, so that advice is replaced."""
    verdict, parameters = _apply_rules(verdict, scores, extra_checks), scores.groups["parameters"]
    if verdict or not (funnel := describe_funnel(parameters.names, parameters.values)):
        return verdict
    diagnosis = (*verdict.diagnosis[: -1 if verdict.draws_needed else None], funnel)
    return replace(
        verdict,
        verdict="disagrees" if verdict.verdict == "disagrees" else "inconclusive",
        diagnosis=diagnosis,
        draws_needed=None,
    )


def _apply_rules(verdict: Verdict, scores: Scores, extra_checks: tuple[Check, ...]) -> Verdict:
    errors = {
        key: MomentStatistics.from_scores(group.scores, scores.reference_error_sd)
        for key, group in scores.groups.items()
    }
    shapes = {
        key: ShapeStatistics.from_scores(group.scores, errors[key]) for key, group in scores.groups.items()
    }
    if scores.joint is not None:
        errors["joint"] = MomentStatistics.from_scores(scores.joint, scores.reference_error_sd)
    verdict = replace(verdict, scores=scores, errors=errors, shapes=shapes)
    if (inconclusive := _check_convergence(verdict, scores)) is not None:
        return inconclusive
    verdict = replace(verdict, checks=(*run_checks(scores, errors, shapes, verdict.level), *extra_checks))
    if rejected := [check for check in verdict.checks if not check.p >= verdict.level]:
        messages = [
            *(check.finding for check in rejected),
            findings.describe_unvisited_tail(scores.groups["parameters"]),
        ]
        diagnosis = tuple(filter(None, messages)) or ("The shape of the draws is wrong.",)
        return replace(verdict, verdict="disagrees", diagnosis=diagnosis)
    if cause := _describe_precision_limit(scores):
        return replace(verdict, verdict="consistent", diagnosis=(cause,))
    return _test_equivalence(verdict, scores)


def _check_convergence(verdict: Verdict, scores: Scores) -> Verdict | None:
    """Return an inconclusive verdict if the chains are duplicated, do not mix between modes or have not converged."""
    if duplicates := find_duplicate_chains(scores.groups["parameters"].scores[:_MAX_LISTED_CHAINS]):
        chain_list = ", ".join(map(str, duplicates[:_MAX_LISTED_CHAINS])) + (
            ", ..." if len(duplicates) > _MAX_LISTED_CHAINS else ""
        )
        cause = f"Chains {chain_list} are copies of one another. Give each chain its own seed."
        return replace(
            verdict,
            diagnosis=(cause, *findings.describe_gross_errors(scores, verdict.errors, verdict.shapes)),
        )
    if mode_findings := findings.describe_poor_mode_mixing(scores.modes):
        remedy = "Use a sampler that can cross, such as SMC or tempering, or a prior that leaves one mode."
        return replace(verdict, diagnosis=(*mode_findings, remedy))
    all_errors = MomentStatistics.concatenate(verdict.errors.values())
    ess, r_hat = all_errors.min_ess.min(), all_errors.r_hat.max()
    min_ess = _get_min_ess(verdict)
    if r_hat <= MAX_R_HAT and ess >= min_ess:
        return None
    draws_needed, parameter_errors = _estimate_draws_needed(verdict), verdict.errors["parameters"]
    worst = int(parameter_errors.min_ess.argmin() if ess < min_ess else parameter_errors.r_hat.argmax())
    summary = (
        f"The chains have not converged: R-hat is {r_hat:.3f} (at most {MAX_R_HAT} is needed) "
        f"and ESS is {ess:,.0f} (at least {min_ess:,}). "
        f"The worst parameter is {scores.groups['parameters'].names[worst]}."
    )
    remedy = f"At this rate of mixing it would take {draws_needed:,} draws per chain, or more."
    gross_findings = findings.describe_gross_errors(scores, verdict.errors, verdict.shapes)
    return replace(verdict, diagnosis=(*gross_findings, summary, remedy), draws_needed=draws_needed)


def _get_min_ess(verdict: Verdict) -> int:
    """Many short chains can all miss a tail and so overstate their ESS, which pooled R-hat does not detect."""
    return MIN_ESS if verdict.chains < MIN_CHAINS_TO_POOL else 4 * MIN_ESS


def _describe_precision_limit(scores: Scores) -> str:
    """Return why no number of draws could establish agreement, or "" if precision does not prevent it."""
    if scores.joint is None:
        return (
            f"Only the marginals were checked, and they pass. Rounding these weights to float64 moves them by about "
            f"{scores.rounding_error:.2g} sd in the posterior's narrowest direction. Centre x and t, and sample again."
        )
    if scores.error > MAX_TRUSTED_ERROR:
        return (
            f"No test rejects, but the reference's own error is at least {scores.error:.2g} sd, and one above "
            f"{MAX_TRUSTED_ERROR} cannot show agreement. More draws would not help; narrower priors "
            "or fewer unknowns may."
        )
    return ""


def _test_equivalence(verdict: Verdict, scores: Scores) -> Verdict:
    all_errors = MomentStatistics.concatenate(verdict.errors.values())
    mean_bound, sd_bound = all_errors.mean_bound.max(), all_errors.sd_bound.max()
    quantile_bound = max(shapes.quantile_bound.max() for shapes in verdict.shapes.values())
    summary = (
        f"In normal scores, every mean is shown to be within {mean_bound:.3f}, every sd within {sd_bound:.1%}, "
        f"and every median and 95% limit within {quantile_bound:.2f}"
    )
    if mean_bound < MEAN_MARGIN and sd_bound < SD_MARGIN and quantile_bound < QUANTILE_MARGIN:
        return replace(verdict, verdict="agrees", diagnosis=(f"{summary}. No test rejects.",))
    draws_needed = _estimate_draws_needed(verdict)
    tail = findings.describe_unvisited_tail(scores.groups["parameters"])
    diagnosis = (
        f"No test rejects. {summary}, short of the {MEAN_MARGIN}, {SD_MARGIN:.0%} and {QUANTILE_MARGIN} required.",
        f"About {draws_needed:,} draws per chain would give a conclusive verdict.",
    )
    if tail:
        return replace(verdict, diagnosis=(tail, *diagnosis), draws_needed=draws_needed)
    return replace(verdict, verdict="consistent", diagnosis=diagnosis, draws_needed=draws_needed)


def _estimate_draws_needed(verdict: Verdict) -> int:
    """Return the draws per chain at which correct chains pass every margin and R-hat with about 95% probability."""
    errors, shapes = (
        MomentStatistics.concatenate(verdict.errors.values()),
        ShapeStatistics.concatenate(verdict.shapes.values()),
    )
    critical_z = ONE_SIDED_Z + special.ndtri(1 - 0.05 / (4 * len(errors.mean)))
    # The sd of a quantile of one N(0, 1) draw is √(p(1 - p)) / φ(z).
    quantile_sds = np.sqrt(2 * np.pi * QUANTILE_PROBABILITIES * (1 - QUANTILE_PROBABILITIES)) * np.exp(
        special.ndtri(QUANTILE_PROBABILITIES) ** 2 / 2
    )
    requirements = [
        (MEAN_MARGIN, errors.ess),
        (SD_MARGIN * np.sqrt(2), errors.square_ess),
        (QUANTILE_MARGIN / quantile_sds, shapes.quantile_ess),
    ]
    # The reference's error contributes to each variance, and does not decrease with more draws.
    factors = [
        np.max(
            1
            / ess
            / np.maximum(
                (margin / critical_z) ** 2 - errors.reference_error_sd[0] ** 2, (margin / critical_z) ** 2 / 4
            )
        )
        for margin, ess in requirements
    ]
    r_hat_factor = 1.5 * min(errors.r_hat.max() - 1, 1) / (MAX_R_HAT - 1)
    ess_factor = 1.5 * _get_min_ess(verdict) / errors.min_ess.min()
    draws_needed = verdict.draws * max(*factors, r_hat_factor, ess_factor, 1.5)
    rounding_unit = 10 ** (int(math.log10(draws_needed)) - 1)
    return int(math.ceil(draws_needed / rounding_unit) * rounding_unit)
