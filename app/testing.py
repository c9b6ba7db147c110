"""Test utilities for sampler authors: targets with exact posteriors, and an assertion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.inference.analytic import ExactFit, build_exact_fit
from truecurve.inference.mcmc.settings import DEFAULT_DRAWS
from truecurve.inference.preparation import prepare_data
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.fourier import Fourier
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.bases.radial import Radial
from truecurve.models.data.rows import as_rows
from truecurve.models.model import CurveModel
from truecurve.validation.reference import Reference
from truecurve.validation.targets.dependent import Funnel, HighDimensionalGaussian, Ridge
from truecurve.validation.targets.non_gaussian import HeavyTails, IndependentExponentials, TwoModes
from truecurve.validation.targets.target import Target
from truecurve.validation.validate import validate, validate_with_retest
from truecurve.validation.verdict import Verdict

__all__ = ["Target", "assert_agrees", "targets"]

_MAX_LENGTH_FACTOR = 32  # relative to the first run
_MAX_GROWTH_FACTOR = 8  # per retry, since a short run estimates `draws_needed` poorly


@dataclass(frozen=True, eq=False, repr=False)
class CurveTarget(Target):
    """A Gaussian posterior over a curve's weights, computed from the raw rows."""

    name: str
    description: str
    model: CurveModel
    x: Array
    t: Array

    def log_density(self, w: Array) -> Any:
        """-(β‖t - Φw‖² + α‖w‖²) / 2, along the last axis of w."""
        residuals = self.t - w @ self.design_matrix.T
        return -(self.exact.beta * (residuals**2).sum(axis=-1) + self.exact.alpha * (w**2).sum(axis=-1)) / 2

    def gradient(self, w: Array) -> Any:
        """βΦᵀ(t - Φw) - αw."""
        return (
            self.exact.beta * (self.t - w @ self.design_matrix.T) @ self.design_matrix - self.exact.alpha * w
        )

    @cached_property
    def design_matrix(self) -> Array:
        return make_read_only(self.model.design_matrix(self.x))

    @cached_property
    def exact(self) -> ExactFit:
        return build_exact_fit(prepare_data(self.model, as_rows(self.x, self.t)))

    def to_pymc(self) -> Any:
        return self.model.to_pymc(self.x, self.t)


def targets() -> dict[str, Target]:
    """Return 14 posteriors by name: eight Gaussian curve fits of increasing difficulty, and six other hard cases."""
    cases: list[tuple[str, str, Basis, float, tuple[float, float], int]] = [
        ("mean", "one weight", Polynomial(0), 0.5, (0, 1), 20),
        ("line", "two uncorrelated weights", Polynomial(1), 0.5, (-1, 1), 30),
        ("harmonics", "51 nearly independent weights", Fourier(25, period=1), 2.0, (0, 1), 200),
        ("cubic", "four strongly correlated weights", Polynomial(3), 0.01, (0, 1), 50),
        ("underdetermined", "21 weights and 8 rows", Radial(20), 0.2, (0, 1), 8),
        ("textbook", "the degree-9 polynomial of PRML 1.2.6", Polynomial(9), 0.005, (0, 1), 10),
        (
            "scales",
            "four weights whose sds differ by a factor of 100,000",
            Polynomial(3),
            0.1,
            (-100, 100),
            40,
        ),
        (
            "years",
            "a quadratic in calendar years: a very narrow ridge",
            Polynomial(2),
            1e-6,
            (1990, 2020),
            31,
        ),
    ]
    curve_targets: dict[str, Target] = {}
    for seed, (name, description, basis, alpha, x_range, row_count) in enumerate(cases):
        noise = np.random.default_rng(seed).normal(0, 0.3, row_count)
        t = np.sin(2 * np.pi * np.linspace(0, 1, row_count)) + noise
        model = CurveModel(basis, alpha=alpha, beta=11.1)
        curve_targets[name] = CurveTarget(
            name, description, model, make_read_only(np.linspace(*x_range, row_count)), make_read_only(t)
        )
    other_targets = (
        Funnel(),
        Ridge(),
        HeavyTails(),
        IndependentExponentials(),
        TwoModes(),
        HighDimensionalGaussian(),
    )
    return curve_targets | {target.name: target for target in other_targets}


def assert_agrees(
    draws: Any,
    exact: ExactFit | Reference,
    *,
    level: float = 0.01,
    var_names: Sequence[str] = (),
    length: int = DEFAULT_DRAWS,
    longest: int | None = None,
    seed: int = 0,
) -> Verdict:
    """Raise AssertionError, with the diagnosis, unless the verdict is "agrees".

    :param draws: Any input that `validate` accepts, or a function `sample(length, seed)` that returns it.
        With a function, a rejection is retested on an independent run four times as long, which reduces the
        false positive rate to about `level` squared. Any other run is lengthened if more draws can help.
    :param length: The number of draws per chain in the first run.
    :param longest: The maximum draws per chain when lengthening a run. The default is 32 times `length`.
    """
    __tracebackhide__ = True

    def run_sampler(draw_count: int, run_seed: int) -> Verdict:
        return validate(draws(draw_count, run_seed), exact, level=level, var_names=var_names)

    if callable(draws):
        verdict = _run_until_conclusive(
            run_sampler, length, _MAX_LENGTH_FACTOR * length if longest is None else longest, seed
        )
    else:
        verdict = validate(draws, exact, level=level, var_names=var_names)
    if not verdict:
        raise AssertionError(str(verdict))
    return verdict


def _run_until_conclusive(
    run_sampler: Callable[[int, int], Verdict], length: int, max_length: int, seed: int
) -> Verdict:
    """Repeat with longer runs until the verdict is conclusive, more draws cannot help, or `max_length` is reached."""
    run_lengths: list[int] = []

    def run_and_record(draw_count: int, run_seed: int) -> Verdict:
        run_lengths.append(draw_count)
        return run_sampler(draw_count, run_seed)

    rng, verdict = np.random.default_rng([seed, 1]), validate_with_retest(run_and_record, length, seed)
    while verdict.draws_needed is not None and run_lengths[-1] < max_length:
        growth_factor = np.clip(verdict.draws_needed / verdict.draws, 2, _MAX_GROWTH_FACTOR)
        note = f"Runs of {', '.join(map(str, run_lengths))} draws per chain were inconclusive."
        verdict = validate_with_retest(
            run_and_record, min(int(growth_factor * run_lengths[-1]), max_length), int(rng.integers(2**31))
        )
        verdict = replace(verdict, notes=(note, *verdict.notes))
    return verdict
