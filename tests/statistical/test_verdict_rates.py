"""False-alarm rates and power of `validate`."""

import pytest
from studies.verdict_rates import (
    CORRECT_SAMPLER_CASES,
    INJECTED_FAULTS,
    INTEGRAL_CASES,
    shrink_second_coordinate,
    validate_against_integral,
    validate_faulty_draws,
)
from support import draw_independent_samples

import truecurve as tc

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("name", INTEGRAL_CASES)
def test_integral_reference_accepts_correct_draws(name):
    """At a true rate of 1%, three rejections in twelve would happen once in 5,000 times."""
    assert sum(bool(validate_against_integral(name, seed, draw_count=1500)) for seed in range(12)) >= 10


@pytest.mark.slow
@pytest.mark.parametrize("name", INTEGRAL_CASES)
def test_integral_reference_rejects_narrow_conditional(name):
    assert validate_against_integral(name, 0, fault=shrink_second_coordinate).verdict == "disagrees"


@pytest.mark.slow
@pytest.mark.parametrize("fault", INJECTED_FAULTS)
def test_injected_faults_are_detected_and_diagnosed(fault):
    message = {
        "every sd 5% low": "too small",
        "one direction's sd 10% low": "too small",
        "a mean off by 0.1 sd": "mean",
        "lost correlations": "The correlation of the normal scores of",
        "the prior returned": "times what it should be",
    }.get(fault, "tails are too heavy")
    results = [validate_faulty_draws(fault, seed) for seed in range(20)]
    assert (
        sum(result.verdict == "disagrees" and message in " ".join(result.diagnosis) for result in results)
        >= 17
    )


# Autocorrelated chains of these lengths often lack the ESS for the margins, and are then inconclusive. Each range
# is the count of "agrees" that the rates in docs/benchmarks.md predict for the 36 runs, plus or minus 3.5 sd.
AR1_AGREEMENT_RANGES = {
    "AR(1) at 0.5, 4 x 1,000": (14, 29),
    "AR(1) at 0.95, 4 x 10,000": (8, 22),
    "AR(1) from -0.3 to 0.9 by direction, 4 x 5,000": (27, 36),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CORRECT_SAMPLER_CASES)
def test_correct_draws_are_rarely_rejected(name):
    """A subset of the benchmark. At a true rate of 1%, four rejections in 36 would happen once in 2,000 times."""
    outcomes = [
        CORRECT_SAMPLER_CASES[name](size, seed)
        for size, run_count in ((1, 16), (10, 16), (50, 4))
        for seed in range(run_count)
    ]
    assert outcomes.count("disagrees") <= 3
    min_count, max_count = AR1_AGREEMENT_RANGES.get(name, (33, 36))
    assert min_count <= outcomes.count("agrees") <= max_count


def test_suggested_draw_count_is_sufficient(exact):
    verdict = tc.validate(draw_independent_samples(exact, shape=(2, 300)), exact)
    assert verdict.verdict == "inconclusive"
    assert f"{verdict.draws_needed:,} draws per chain" in str(verdict)
    longer_verdicts = [
        tc.validate(draw_independent_samples(exact, seed, (2, verdict.draws_needed)), exact)
        for seed in range(20)
    ]
    assert sum(map(bool, longer_verdicts)) >= 17
