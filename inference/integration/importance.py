"""Adaptive importance sampling: adapts the proposal, then doubles the sample until the error meets the target."""

from collections.abc import Callable

import numpy as np

from truecurve.inference.integration.adaptation_sample import AdaptationSample
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.proposal import Proposal
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, MAX_USABLE_ERROR
from truecurve.inference.integration.sample import ImportanceSample

BASE_BUDGET = 1e7  # microseconds, computed from Density.cost
# An expensive density gets the budget for this many points, up to MAX_BUDGET.
# Beyond BASE_BUDGET, sampling stops as soon as the error is below MAX_TRUSTED_ERROR.
EXPENSIVE_DENSITY_POINTS = 2**17
MAX_BUDGET = 1.5e8
BUDGET_EXTENSION = 3.0  # applied once, where the result would otherwise be unusable
MAX_EXTENDED_ERROR = 1.0  # above this, more points would not help
ADAPTATION_BUDGET_FRACTION = 0.5
REFIT_COST = 8000  # microseconds per mixture component
MIN_SAMPLE_SIZE = 4096  # with fewer points, the error estimate is noisy and the tails are undersampled
MAX_SAMPLE_SIZE = 2**20
INITIAL_EFFICIENCY_THRESHOLD = 0.6  # the minimum efficiency at which the first proposal is accepted
EFFICIENCY_THRESHOLD_DECAY = 0.88  # factor applied to that threshold after each adaptation
INITIAL_MAX_WEIGHT_EXCESS = (
    9.0  # in mean weights; divided by EFFICIENCY_THRESHOLD_DECAY after each adaptation
)
PILOT_POINTS_PER_DIMENSION = 512  # increased by one eighth for each mixture component
ADAPTATION_HISTORY_LENGTH = 4  # number of recent samples to which a proposal is fitted
ADAPTATION_POINTS_PER_COMPONENT = 500
MIN_ADAPTATION_POINTS = 2000


def run_importance_sampling(
    density: Density,
    proposal: Proposal,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
    target_error: float,
) -> ImportanceSample:
    """Return the final sample, which depends on earlier samples only through its proposal.

    `report_progress` is called with the fraction of the budget that has been spent.
    """
    budget = float(np.clip(EXPENSIVE_DENSITY_POINTS * density.cost, BASE_BUDGET, MAX_BUDGET))
    spent, threshold_scale, is_extended = 0.0, 1.0, False
    history: list[ImportanceSample] = []
    while True:
        point_cost = density.cost + proposal.cost
        pilot_size = PILOT_POINTS_PER_DIMENSION * density.dimension * (1 + len(proposal.components) / 8)
        sample = ImportanceSample.from_proposal(
            density, proposal, int(np.clip(budget / point_cost / 32, pilot_size / 4, pilot_size)), rng
        )
        spent += point_cost * sample.size
        while _is_proposal_acceptable(sample, threshold_scale) or spent > ADAPTATION_BUDGET_FRACTION * budget:
            report_progress(spent / budget)
            tolerance = target_error if spent + point_cost * sample.size < BASE_BUDGET else MAX_TRUSTED_ERROR
            if has_converged(sample, tolerance):
                return sample
            if spent + point_cost * sample.size > budget or 2 * sample.size > MAX_SAMPLE_SIZE:
                if is_extended or not MAX_USABLE_ERROR < sample.error < MAX_EXTENDED_ERROR:
                    return sample
                budget, is_extended = BUDGET_EXTENSION * budget, True
                break  # adapt to the large weights that this sample found
            spent += point_cost * sample.size
            sample = sample.double_size(density)
        report_progress(spent / budget)
        history = [*history, sample][-ADAPTATION_HISTORY_LENGTH:]
        adaptation_sample = _build_adaptation_sample(history, rng)
        # The first adaptation only refits the components at the modes, which is often sufficient.
        if proposal.global_component is not None:
            proposal = proposal.add_components(density, adaptation_sample)
        proposal = proposal.refit_components(adaptation_sample)
        spent += REFIT_COST * len(proposal.components) + 10 * len(adaptation_sample.weights) * proposal.cost
        threshold_scale *= EFFICIENCY_THRESHOLD_DECAY


def _is_proposal_acceptable(sample: ImportanceSample, threshold_scale: float) -> bool:
    """Whether adaptation can stop. A few large weights barely reduce efficiency, but suggest unsampled mass."""
    return (
        sample.efficiency >= INITIAL_EFFICIENCY_THRESHOLD * threshold_scale
        and sample.weight_excess * sample.size < INITIAL_MAX_WEIGHT_EXCESS / threshold_scale
    )


def has_converged(sample: ImportanceSample, tolerance: float) -> bool:
    return (
        sample.size >= MIN_SAMPLE_SIZE
        and sample.missing_mass_error < tolerance
        and sample.is_error_below(tolerance)
    )


def _build_adaptation_sample(samples: list[ImportanceSample], rng: np.random.Generator) -> AdaptationSample:
    pooled = AdaptationSample.from_importance_samples(
        points=[sample.points for sample in samples],
        log_densities=[sample.log_densities for sample in samples],
        log_ratios=[sample.log_ratios for sample in samples],
    )
    size = max(MIN_ADAPTATION_POINTS, ADAPTATION_POINTS_PER_COMPONENT * len(samples[-1].proposal.components))
    return pooled.emphasize_tails().resample_systematic(size, rng)
