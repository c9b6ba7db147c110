"""Draws from the prior of the plain PyMC model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.pymc_guard import with_pymc_guard
from truecurve.inference.mcmc.observations import draw_from_components
from truecurve.inference.posterior.count_mixture import CountMixture
from truecurve.inference.posterior.mixture import Mixture
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.nonlinear.exchangeability import find_exchangeable_groups, sort_components
from truecurve.models.numeric_model import NumericModel
from truecurve.models.pymc.standardization import build_u_to_c_map

_MAX_MEAN_COUNT = 1e7
_MAX_ATTEMPTS_PER_DRAW = 500


@with_pymc_guard
def draw_prior(model: NumericModel, rows: Rows, draws: int, seed: int) -> dict[str, Array]:
    """Return draws of every random variable by name, including "curve" and "t". Axis 0 is the draw."""
    import pymc as pm

    from truecurve.models.pymc.plain import declare_plain_model

    pymc_model, rng = declare_plain_model(model, rows), np.random.default_rng(seed)
    names = ["w", "curve", "t", *model.free_parameters]
    names += [variable.name for variable in pymc_model.free_RVs if variable.name not in names]

    def draw_variables(names: list[str], count: int, seed: Any) -> dict[str, Array]:
        arrays = pm.draw([pymc_model[name] for name in names], max(count, 2), seed, mode="FAST_COMPILE")
        return {name: array[:count] for name, array in zip(names, arrays, strict=True)}

    if isinstance(model.noise, CountLikelihood):
        names.remove("t")
        samples = _draw_counts(
            model.noise, rows, lambda count: draw_variables(names, count, rng), draws, seed
        )
    else:
        samples = draw_variables(names, draws, seed)
    sorted_samples, (w,) = sort_components(model.design, samples, samples["w"])
    if "u" in samples and find_exchangeable_groups(model.design):
        values = model.space.add_fixed({name: samples[name] for name in model.free_parameters}, (len(w),))
        c = model.predictor.sort_samples(w, samples["u"] @ build_u_to_c_map(model).T, values)[1]
        sorted_samples["u"] = c @ model.weight_prior.matrix.T
    return {name: make_read_only(array) for name, array in (sorted_samples | {"w": w}).items()}


def _draw_counts(
    noise: CountLikelihood, rows: Rows, draw_curves: Callable[[int], dict[str, Array]], draws: int, seed: int
) -> dict[str, Array]:
    """Reject each curve that is no valid rate, or whose counts would be too large to fit, and then draw t."""
    sizes, batches, count, attempt_count = noise.get_row_inputs(rows), list[dict[str, Array]](), 0, 0
    while count < draws:
        if attempt_count > _MAX_ATTEMPTS_PER_DRAW * max(count, 4):
            raise ValueError(
                f"Only {count} of {attempt_count:,} curves from the prior are valid under {noise.describe()}. "
                "Give the coefficients priors that keep the curve in range, such as Positive()."
            )
        size = min((draws - count) * (attempt_count + 1) // (count + 1) + 1, 4 * draws + attempt_count)
        batch = draw_curves(size)
        is_valid = (
            (batch["curve"] >= 0) & (batch["curve"] <= np.minimum(noise.max_rate, _MAX_MEAN_COUNT / sizes))
        ).all(axis=1)
        batches.append({name: array[is_valid] for name, array in batch.items()})
        count, attempt_count = count + int(is_valid.sum()), attempt_count + size
    samples = {name: np.concatenate([batch[name] for batch in batches])[:draws] for name in batches[0]}
    values = {name: samples.get(name, np.full(draws, value)) for name, value in noise.parameters.items()}
    curves = Mixture(np.full(draws, 1 / draws), samples["curve"].T)
    return samples | {"t": draw_from_components(CountMixture.from_curves(noise, curves, sizes, values), seed)}
