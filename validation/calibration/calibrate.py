"""Simulation-based calibration (Talts et al. 2018): an end-to-end check that needs no exact posterior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_fraction, validate_integer
from truecurve.common.arrays import Array, make_read_only
from truecurve.common.progress import show_progress_bar
from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.inference.mcmc.predictive import prior_predictive
from truecurve.inference.mcmc.sampling import resolve_seed
from truecurve.models.data.covariates import collect_covariates
from truecurve.validation.calibration.simulations import THINNED_COUNT, CurveSimulations, Simulations
from truecurve.validation.draw_loading import is_bambi

_MAX_TABLE_ROWS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Printable):
    """`ranks` has a row per run and a column per quantity in `names`; each should be uniform on 0..99.

    `p` is adjusted for multiple testing. `troubled` counts runs with a diagnostic problem.
    """

    names: tuple[str, ...]
    ranks: Array
    p: Array
    level: float
    troubled: int

    @property
    def passed(self) -> bool:
        """Whether no quantity's ranks depart from uniform. That rules out large errors, not small ones."""
        return bool(self.p.min() >= self.level)

    def __bool__(self) -> bool:
        return self.passed

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each quantity's rank ECDF minus the uniform CDF, and return the axes."""
        from truecurve.validation.figures import plot_ranks

        title = f"Calibration: {'no fault found' if self else 'failed'}"
        return plot_ranks((self.ranks.T + 0.5) / (THINNED_COUNT + 1), self.names, self.level, title, ax)

    def build_report(self) -> Report:
        title = f"Calibration over {len(self.ranks):,} simulated data sets: {'no fault found' if self else 'failed'}"
        indices = np.sort(np.argsort(self.p)[:_MAX_TABLE_ROWS])
        table = build_data_frame(
            [
                ("quantity", [self.names[i] for i in indices]),
                ("adjusted p", [f"{p:.2g}" for p in self.p[indices]]),
                ("result", ["passes" if p >= self.level else "rejects" for p in self.p[indices]]),
            ]
        )
        notes = []
        if len(indices) < len(self.names):
            notes.append(f"These are the lowest {len(indices)} of {len(self.names):,} p-values.")
        if self.troubled:
            notes.append(f"{self.troubled} run(s) had a problem with R-hat, ESS, divergences or tree depth.")
        return Report(title, (), table, tuple(notes))


def calibrate(
    model: Any,
    x: Any = None,
    t: Any = None,
    *,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
    runs: int = 200,
    seed: int | None = None,
    level: float = 0.01,
    sampler: Callable[[Any, int], Any] | None = None,
    var_names: Sequence[str] = (),
    progress: bool = True,
) -> Calibration:
    """Simulate parameters and data from the prior, fit, and rank the true values among the draws, `runs` times.

    The quantities are each parameter, and the joint log likelihood, which detects a sampler that ignores the
    data or loses correlations.

    :param model: A `CurveModel`, with its `x`; or a PyMC or Bambi model, which contains its data.
    :param t: Sets the scale of a default prior. It is not needed for the `.model` of a fit.
    :param sampler: `sampler(t, seed)` fits one simulated data set, which is a dict by name if a PyMC model observes
        several variables. It returns a fit from `sample`, an ArviZ tree, or an array (chain, draw, parameter).
        The default is NUTS, compiled once.
    :param var_names: For a `CurveModel`, the variables of the sampler's tree that hold the weights, if not "w".
    :param progress: Show a progress bar, in a terminal or a notebook.
    """
    runs, level = validate_integer("runs", runs, 10, 100_000), validate_fraction("level", level)
    generator = np.random.default_rng(resolve_seed(seed))
    names = [var_names] if isinstance(var_names, str) else var_names
    columns = collect_covariates(sigma=sigma, exposure=exposure, trials=trials, sigma_x=sigma_x)
    simulations = _build_simulations(model, x, t, columns, names, runs, seed=int(generator.integers(2**31)))
    ranks, problem_count = [], 0
    with show_progress_bar("Calibrating", runs, progress) as update_progress:
        for index in range(runs):
            sampled = (sampler or simulations.run_sampler)(
                simulations.get_data(index), int(generator.integers(2**31))
            )
            quantities, has_problems = simulations.compute_quantities(index, sampled)
            ranks.append(_compute_ranks(quantities[0], quantities[1:], generator))
            problem_count += has_problems
            update_progress(index + 1)
    uniform = (np.array(ranks) + generator.random(np.shape(ranks))) / (THINNED_COUNT + 1)
    p = np.minimum(_test_uniformity(uniform) * uniform.shape[1], 1)
    return Calibration((*simulations.names, "log likelihood"), make_read_only(ranks), p, level, problem_count)


def _build_simulations(
    model: Any, x: Any, t: Any, columns: dict[str, Any], var_names: Sequence[str], runs: int, seed: int
) -> Simulations:
    if not hasattr(model, "free_RVs") and not is_bambi(model):
        if x is None:
            raise ValueError(
                f"calibrate needs a CurveModel and x, or a PyMC model; got a {type(model).__name__} and x=None."
            )
        return CurveSimulations(
            prior_predictive(model, x, t, **columns, draws=runs, seed=seed), x, columns, var_names
        )
    if x is not None or t is not None or columns or var_names:
        raise ValueError("A PyMC model holds its own data and names, so omit x, t, sigma and var_names.")
    with pymc_guard():
        from truecurve.validation.pymc_graph.simulations import PyMCSimulations

        return PyMCSimulations(model, runs, seed)


def _compute_ranks(true_row: Array, draws: Array, generator: np.random.Generator) -> Array:
    """Count the `draws` below `true_row`. Ties, as of a discrete parameter, are broken at random."""
    return np.asarray(
        np.sum(draws < true_row, axis=0) + generator.integers(np.sum(draws == true_row, axis=0) + 1)
    )


def _test_uniformity(uniform: Array) -> Array:
    """Return each column's Bonferroni-combined p-value from exact tests of location, scale and shape."""
    from scipy.stats import kstest

    scores, run_count = special.ndtri(uniform), len(uniform)
    location = 2 * special.ndtr(-np.abs(scores.mean(axis=0)) * np.sqrt(run_count))
    cdf = special.chdtr(run_count, np.sum(scores**2, axis=0))
    return np.asarray(
        3 * np.min([location, 2 * np.minimum(cdf, 1 - cdf), kstest(uniform, "uniform").pvalue], axis=0)
    )
