"""Compiles a model for nutpie and runs its chains, which neither hold the GIL nor change process-wide settings."""

from typing import Any

from truecurve.common.progress import show_progress_bar
from truecurve.common.pymc_guard import import_with_lock, pymc_guard
from truecurve.inference.mcmc.settings import SamplerSettings


def compile_nutpie_model(pymc_model: Any, var_names: list[str]) -> Any:
    """Compile everything that `run_chains` calls inside `pymc_guard`. The trace records `var_names`."""
    nutpie = import_with_lock("nutpie")
    with pymc_guard():
        compiled_model = nutpie.compile_pymc_model(pymc_model, var_names=var_names)
        compiled_model.initial_point_func(0)  # compiles on its first call
    return compiled_model


def run_chains(compiled_model: Any, settings: SamplerSettings, tune: int, **options: Any) -> Any:
    """Sample `compiled_model` and return its trace. `options` are passed to `nutpie.sample`."""
    with show_progress_bar(
        "Sampling", settings.chains * (tune + settings.draws), settings.progress
    ) as update_progress:

        def report_progress(chains: list[Any]) -> None:
            update_progress(sum(chain.finished_draws for chain in chains))

        sampler = import_with_lock("nutpie").sample(
            compiled_model,
            draws=settings.draws,
            tune=tune,
            chains=settings.chains,
            seed=settings.seed,
            progress_bar=False,
            progress_callback=report_progress if settings.progress else None,
            blocking=False,  # the blocking call suppresses KeyboardInterrupt and returns a partial trace
            **options,
        )
        try:
            return sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
