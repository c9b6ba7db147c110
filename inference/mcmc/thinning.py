"""Longer chains, thinned to the requested length, where a curved posterior makes NUTS mix slowly."""

import math

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.ranks import compute_r_hat_and_ess
from truecurve.inference.mcmc.settings import DEFAULT_DRAWS, SamplerRun
from truecurve.models.summary import DataSummary

_MIN_EFFICIENCY, _TARGET_EFFICIENCY = 0.2, 0.5  # ESS per draw
_MAX_THINNING = 20
_BUDGET = 6e7  # microseconds, computed from the count of gradients, so that a seed gives one result
_STEP_COST, _CELL_COST = 5.0, 0.02  # microseconds per gradient, and per row and parameter
_FLAGS = "diverging", "reached_max_treedepth"


def choose_thinning(data: DataSummary, run: SamplerRun) -> int:
    """The iterations per draw that a verdict needs. It is 1 for a linear model, and for a deliberately short run."""
    (chain_count, draw_count), model = run.draws.shape, data.model
    if not (model.curve_parameters or model.noise.needs_linearization) or draw_count < DEFAULT_DRAWS:
        return 1
    efficiency = compute_r_hat_and_ess(run.monitored_draws)[1].min() / (chain_count * draw_count)
    if not 0 < efficiency < _MIN_EFFICIENCY:
        return 1
    step_cost = _STEP_COST + _CELL_COST * data.reduction.row_count * run.monitored_draws.shape[-1]
    affordable = int(_BUDGET / (step_cost * run.statistics["n_steps"].sum()))
    return max(min(math.ceil(_TARGET_EFFICIENCY / efficiency), _MAX_THINNING, affordable), 1)


def thin_chains(q: Array, statistics: dict[str, Array], thinning: int) -> tuple[Array, dict[str, Array]]:
    """Keep every `thinning`th draw. A retained draw has a flag, such as a divergence, if any of its iterations did."""
    windows = {name: values.reshape(len(q), -1, thinning) for name, values in statistics.items()}
    return q[:, ::thinning], {
        name: values.any(axis=-1) if name in _FLAGS else values[..., 0] for name, values in windows.items()
    }
