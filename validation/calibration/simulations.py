"""The simulated data sets of a calibration, and the quantities whose true values are ranked among the draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.diagnostics import compute_diagnostics
from truecurve.inference.mcmc.predictive import PriorDraws
from truecurve.inference.mcmc.sampling import SampledFit, sample_posterior
from truecurve.inference.mcmc.settings import STATISTIC_NAMES, SamplerSettings
from truecurve.models.nonlinear.exchangeability import sort_components
from truecurve.models.nonlinear.weight_map import from_user_weights
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.validation.draw_loading import is_tree, read_draws

THINNED_COUNT = 99  # so that a rank is one of 100 values


class Simulations(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """The parameter names. The log likelihood is an additional, last quantity."""

    def get_data(self, run_index: int) -> Any:
        """Return the simulated data that the sampler receives."""

    def run_sampler(self, data: Any, seed: int) -> Any:
        """Run the default sampler."""

    def compute_quantities(self, run_index: int, sampler_output: Any) -> tuple[Array, bool]:
        """Return a row of true quantities, then one per thinned draw; and whether the diagnostics failed."""


class CurveSimulations:
    def __init__(self, prior: PriorDraws, x: Any, columns: dict[str, Any], var_names: Sequence[str]) -> None:
        self._prior_draws, self._x, self._columns, self._var_names = prior, x, columns, var_names

    @property
    def names(self) -> tuple[str, ...]:
        return *self._prior_draws.model.design.labels, *self._prior_draws.model.free_parameters

    def get_data(self, run_index: int) -> Array:
        """Return one t per row of the user's x, masked at any row that is left out."""
        rows = self._prior_draws.rows
        t = rows.align_with_input(self._prior_draws.t[run_index])
        return np.ma.MaskedArray(t, np.isnan(t)) if rows.omitted_count else t

    def run_sampler(self, data: Array, seed: int) -> SampledFit:
        columns: dict[str, Any] = {"sigma": None} | self._columns
        return sample_posterior(
            self._prior_draws.model, self._x, data, settings=build_short_run_settings(seed), **columns
        )

    def compute_quantities(self, run_index: int, sampled: Any) -> tuple[Array, bool]:
        prior = self._prior_draws
        x, true_values = (
            prior.model.noise.bind_rows(prior.rows).x,
            select_batch(prior.values, np.array([run_index])),
        )
        true_curve = prior.curve[[run_index]]
        if prior.model.noise.graph_family:  # the likelihood needs the predictor at its own points
            true_curve = prior.model.predictor.evaluate(
                "value", x, prior.working_weights[[run_index]], true_values
            ).T
        true_row = self._stack_columns(run_index, prior.weights[[run_index]], true_curve, true_values)
        if isinstance(sampled, SampledFit):
            indices, posterior = select_thinned(sampled.draws.weights), sampled.posterior
            weights, values = (
                np.concatenate(sampled.draws.weights)[indices],
                select_batch(posterior.values, indices),
            )
            curves = sampled.model.predictor.evaluate("value", x, posterior.working_samples[indices], values)
            has_problems = bool(sampled.problems)
        else:
            model, draws = prior.model, self._read_draws(sampled)
            weights, theta = np.split(
                np.concatenate(draws)[select_thinned(draws)], [model.design.size], axis=1
            )
            values = model.space.add_fixed(
                dict(zip(model.free_parameters, theta.T, strict=True)), (THINNED_COUNT,)
            )
            values, (weights,) = sort_components(model.design, values, weights)
            c = from_user_weights(model.design, weights, values)
            curves, has_problems = (
                model.predictor.evaluate("value", x, c, values),
                has_sampler_problems(sampled, draws),
            )
        return np.vstack([true_row, self._stack_columns(run_index, weights, curves.T, values)]), has_problems

    def _read_draws(self, sampled: Any) -> Array:
        """Return the draws as (chain, draw, parameter)."""
        if not is_tree(sampled):
            return read_draw_array(sampled, self.names)
        model = self._prior_draws.model
        draws = read_draws(sampled, model.design.size, self._var_names, model.free_parameters, {})
        return np.dstack([draws.weights, *draws.unknowns.values()])

    def _stack_columns(self, run_index: int, weights: Array, curve: Array, values: ParameterValues) -> Array:
        prior = self._prior_draws
        log_likelihoods = prior.model.noise.bind_rows(
            replace(prior.rows, t=prior.t[run_index])
        ).compute_log_density(curve, values)
        return np.column_stack(
            [weights, *(values[name] for name in prior.model.free_parameters), log_likelihoods]
        )


def build_short_run_settings(seed: int) -> SamplerSettings:
    return SamplerSettings(draws=1000, tune=None, chains=2, seed=seed, target_accept=None, progress=False)


def read_draw_array(sampled: Any, names: Sequence[str]) -> Array:
    try:
        return read_draws(sampled, len(names), (), {}, {}).weights
    except ValueError as error:
        error.add_note(f"The sampler's array needs a column for each of: {', '.join(names)}.")
        raise


def select_thinned(draws: Array) -> Array:
    """Return evenly spaced indices into the concatenated chains of `draws` (chain, draw, quantity)."""
    draw_count = draws.shape[0] * draws.shape[1]
    if draw_count < THINNED_COUNT:
        raise ValueError(f"The sampler must return at least {THINNED_COUNT} draws; got {draw_count}.")
    if not np.isfinite(draws).all():
        raise ValueError("The sampler returned draws that are NaN or infinite.")
    return np.linspace(0, draw_count - 1, THINNED_COUNT).astype(int)


def has_sampler_problems(sampled: Any, draws: Array) -> bool:
    """Whether R-hat, ESS or any `sample_stats` of an ArviZ tree indicate a problem."""
    sample_stats = getattr(sampled, "sample_stats", {})
    statistics = {
        key: sample_stats[name].values
        for alias, key in STATISTIC_NAMES.items()
        for name in (alias, key)
        if name in sample_stats
    }
    return bool(compute_diagnostics(draws, statistics).list_problems(plain=False))
