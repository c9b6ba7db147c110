"""Samplers for the row-wise model (`plain=True`). Each returns an ArviZ DataTree, and uses only public APIs."""

import logging
import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from truecurve.common.pymc_guard import with_pymc_guard
from truecurve.inference.mcmc.chains import compile_nutpie_model, run_chains
from truecurve.inference.mcmc.settings import SamplerSettings

_DEFAULT_TUNE = 1000
_ADVI_STEPS = 40_000
_ADVI_LEARNING_RATES = 0.3, 0.001  # initial and final: large steps traverse ridges, and small ones converge


def run_nutpie(pymc_model: Any, settings: SamplerSettings) -> Any:
    """Sample as `pm.sample` does, but run the chains outside `pymc_guard` and propagate KeyboardInterrupt."""
    options = {"target_accept": settings.target_accept} if settings.target_accept else {}
    compiled = compile_nutpie_model(pymc_model, _get_recorded_names(pymc_model))
    return run_chains(compiled, settings, settings.tune or _DEFAULT_TUNE, save_warmup=False, **options)


@with_pymc_guard
def run_pymc(pymc_model: Any, settings: SamplerSettings, method: str) -> Any:
    """Sample with PyMC's NUTS or Metropolis."""
    options: dict[str, Any] = {}
    if method == "metropolis":
        options["step"] = pm.Metropolis(model=pymc_model)
    elif settings.target_accept:
        options["target_accept"] = settings.target_accept
    # Rejected proposals overflow.
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="pymc|pytensor")
    with pymc_model, np.errstate(all="ignore"):
        return pm.sample(
            draws=settings.draws,
            tune=settings.tune or _DEFAULT_TUNE,
            chains=settings.chains,
            nuts_sampler="pymc",
            cores=1,  # more would start processes, which rerun a script that has no main guard
            blas_cores=None,
            random_seed=settings.seed,
            var_names=_get_recorded_names(pymc_model),
            compute_convergence_checks=False,
            quiet=not settings.progress,
            progressbar=settings.progress,
            **options,
        )


@with_pymc_guard
def run_advi(pymc_model: Any, settings: SamplerSettings) -> Any:
    """Fit mean-field ADVI, and return independent draws from the approximation."""
    step_count, learning_rate = settings.tune or _ADVI_STEPS, pytensor.shared(_ADVI_LEARNING_RATES[0])

    def decay_learning_rate(approximation: Any, losses: Any, step: int) -> None:
        learning_rate.set_value(
            _ADVI_LEARNING_RATES[0]
            * (_ADVI_LEARNING_RATES[1] / _ADVI_LEARNING_RATES[0]) ** (step / step_count)
        )

    logger = logging.getLogger("pymc")
    previous_level = logger.level
    try:
        logger.setLevel(previous_level if settings.progress else logging.WARNING)
        with pymc_model:
            approximation = pm.fit(
                step_count,
                callbacks=[decay_learning_rate],
                method="advi",
                obj_optimizer=pm.adam(learning_rate=learning_rate),
                random_seed=settings.seed,
                progressbar=settings.progress,
            )
            return approximation.sample(settings.chains * settings.draws, random_seed=settings.seed)
    finally:
        logger.setLevel(previous_level)


def _get_recorded_names(pymc_model: Any) -> list[str]:
    return [
        variable.name for variable in pymc_model.unobserved_RVs if variable.name not in ("curve", "predictor")
    ]
