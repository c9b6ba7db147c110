"""The verdict from the score identities. It is never "agrees", since they cannot see a missed mode."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.diagnostics import MAX_R_HAT, MIN_ESS
from truecurve.inference.mcmc.ranks import compute_r_hat_and_ess
from truecurve.validation.hypothesis_tests.chains import find_duplicate_chains
from truecurve.validation.hypothesis_tests.checks import Check
from truecurve.validation.hypothesis_tests.funnels import describe_funnel
from truecurve.validation.score_identities.identities import MeanTest, StandardizedDraws
from truecurve.validation.verdict import Verdict

# Bonferroni weights: fractions of the significance level.
_GRADIENT_WEIGHT, _MEAN_WEIGHT, _DIRECTION_WEIGHT = 0.35, 0.1, 0.1
_SPREAD_WEIGHT, _OVERALL_SPREAD_WEIGHT, _PAIR_WEIGHT, _SKEWNESS_WEIGHT = 0.15, 0.1, 0.15, 0.05
_NOT_COVERED = (
    "Not covered: a mode that every chain missed, the masses of separate modes, "
    "and a tail that the draws never reach."
)


def check_convergence(verdict: Verdict, labels: Sequence[str], draws: Array) -> Verdict | None:
    """An inconclusive verdict, unless the chains of `draws` (chain, draw, parameter) differ and have converged."""
    series = np.moveaxis(draws, -1, 0)
    if duplicates := find_duplicate_chains(series[:8]):
        return replace(
            verdict,
            diagnosis=(f"Chains {duplicates} are copies of one another. Give each chain its own seed.",),
        )
    (r_hats, sizes), funnel = compute_r_hat_and_ess(draws), describe_funnel(labels, series)
    if r_hats.max() <= MAX_R_HAT and sizes.min() >= MIN_ESS:
        return replace(verdict, diagnosis=(funnel,)) if funnel else None
    worst = labels[int(sizes.argmin() if sizes.min() < MIN_ESS else r_hats.argmax())]
    summary = (
        f"The chains have not converged: R-hat is {r_hats.max():.3f} (at most {MAX_R_HAT} is needed) "
        f"and ESS is {sizes.min():,.0f} (at least {MIN_ESS}). The worst parameter is {worst}."
    )
    return replace(verdict, diagnosis=(summary, funnel or "Run longer chains, or reparameterize the model."))


def decide_from_identities(
    verdict: Verdict, names: Sequence[str], values: Array, gradients: Array
) -> Verdict:
    """`values` and `gradients` are (draw, coordinate), and each coordinate increases with the parameter in `names`."""
    draws = StandardizedDraws.from_draws(values, gradients)
    means, spreads = (
        MeanTest.from_series(draws.compute_mean_errors()),
        MeanTest.from_series(spread_errors := draws.compute_spread_errors()),
    )
    checks = tuple(_run_checks(names, draws, means, spreads, spread_errors, verdict.level))
    if rejected := [check.finding for check in checks if check.p < verdict.level]:
        return replace(verdict, verdict="disagrees", diagnosis=tuple(dict.fromkeys(rejected)), checks=checks)
    summary = (
        f"The chains have converged, and no test rejects. To first order, every mean is within {means.bound:.2f} sd, "
        f"and every sd given the other parameters within {spreads.bound:.0%}."
    )
    return replace(verdict, verdict="consistent", diagnosis=(summary, _NOT_COVERED), checks=checks)


def _run_checks(
    names: Sequence[str],
    draws: StandardizedDraws,
    means: MeanTest,
    spreads: MeanTest,
    spread_errors: Array,
    level: float,
) -> Iterator[Check]:
    def build_check(name: str, test: MeanTest, weight: float, finding: str) -> Check:
        p = float(min(test.p.min() * len(test.p) / weight, 1))
        return Check(name, p, finding if p < level else "")

    def describe_mean(index: int, error: float) -> str:
        return (
            f"The draws of {names[index]} are about {abs(error):.2g} sd too {'high' if error > 0 else 'low'}."
        )

    gradients = MeanTest.from_series(draws.g)
    index = _find_worst(gradients)
    shift = -gradients.means[index] / np.var(draws.g[index])
    yield build_check(
        "mean gradient of each parameter", gradients, _GRADIENT_WEIGHT, describe_mean(index, shift)
    )
    yield build_check(
        "mean of each parameter",
        means,
        _MEAN_WEIGHT,
        describe_mean(index := _find_worst(means), means.means[index]),
    )
    finding = f"The draws are shifted along a combination of parameters, most of all {names[index]}."
    yield build_check(
        "means, jointly", MeanTest.from_series(draws.project_worst_direction()), _DIRECTION_WEIGHT, finding
    )
    index = _find_worst(spreads)
    finding = f"Given the rest, the draws of {names[index]} are too {_describe_spread(spreads.means[index])}."
    yield build_check("spread of each parameter", spreads, _SPREAD_WEIGHT, finding)
    overall = MeanTest.from_series(spread_errors.mean(axis=0, keepdims=True))
    yield build_check(
        "overall spread",
        overall,
        _OVERALL_SPREAD_WEIGHT,
        f"Overall, the draws are too {_describe_spread(overall.means[0])}.",
    )
    skewness = MeanTest.from_series(draws.compute_skewness_errors())
    yield build_check(
        "skewness of each parameter",
        skewness,
        _SKEWNESS_WEIGHT,
        f"The draws of {names[_find_worst(skewness)]} have the wrong skewness.",
    )
    if len(names) > 1:
        series, pair = draws.project_worst_pairs()
        finding = (
            f"The parameters' dependence is wrong, most of all between {names[pair[0]]} and {names[pair[1]]}."
        )
        yield build_check("dependence", MeanTest.from_series(series), _PAIR_WEIGHT, finding)


def _find_worst(test: MeanTest) -> int:
    return int(np.lexsort((-np.abs(test.means / test.errors), test.p))[0])


def _describe_spread(error: float) -> str:
    """`error` is half the relative error of a variance."""
    return f"{'wide' if error > 0 else 'narrow'}, by about {abs(np.sqrt(max(1 + 2 * error, 0)) - 1):.0%}"
