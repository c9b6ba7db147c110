"""Runs a sampler on the preconditioned model or on the plain model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from pymc.model.transform.conditioning import remove_value_transforms

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import check_numba_jit, import_with_lock, pymc_guard
from truecurve.inference.algorithms import build_approximation
from truecurve.inference.integration.modes import SIGNIFICANT_MODE_MASS, compute_mode_log_densities
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.model import CurveLatentModel
from truecurve.inference.latent.nonlinear_approximation import move_to_mode
from truecurve.inference.mcmc.plain_samplers import run_advi, run_nutpie, run_pymc
from truecurve.inference.mcmc.preconditioning import PreconditionedModel, precondition_model
from truecurve.inference.mcmc.settings import (
    STATISTIC_NAMES,
    PosteriorDraws,
    SamplerRun,
    SamplerSettings,
    select_audit_indices,
)
from truecurve.inference.mcmc.strata import Stratum, mix_strata
from truecurve.inference.mcmc.thinning import choose_thinning, thin_chains
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.exchangeability import find_exchangeable_groups, sort_components
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.pymc.nonlinear import build_curve_spec
from truecurve.models.pymc.plain import declare_plain_model, set_initial_values
from truecurve.models.pymc.standardization import build_u_to_c_map
from truecurve.models.summary import DataSummary

_MAX_STRATA = 7  # besides that of the main mode
_TESTED_VERSIONS = {"nutpie": "0.16.11", "PyTensor": "3.4.1"}


def sample_preconditioned_model(data: DataSummary, settings: SamplerSettings) -> SamplerRun:
    """Sample at the main mode, and then at each separated mode of θ that those chains did not reach."""
    model, (approx, latent) = data.model, build_approximation(data, at_mode=False)
    run, q, log_volume = _sample_near_approximation(data, approx, settings)
    run = replace(run, missed_mass=_compute_missed_mass(approx, model, run.draws))
    if len(approx.modes) < 2 or run.missed_mass < SIGNIFICANT_MODE_MASS:
        return run
    labels, masses = _label_draws(approx, model, run.draws.unknowns), [mode.mass for mode in approx.modes]
    if not (main := Stratum.from_draws(run, q, labels >= 0, log_volume)).is_reliable:
        return run
    missed = [
        index for index, mass in enumerate(masses) if mass > SIGNIFICANT_MODE_MASS and index not in labels
    ]
    strata = {index: _sample_stratum(data, latent, approx, index, settings) for index in missed[:_MAX_STRATA]}
    strata = {index: stratum for index, stratum in strata.items() if stratum.is_reliable}
    missed_mass = max(run.missed_mass - sum(masses[index] for index in strata), 0.0)
    return replace(mix_strata([main, *strata.values()], settings.seed), missed_mass=missed_mass)


def _sample_stratum(
    data: DataSummary,
    latent: CurveLatentModel,
    approx: GaussianApproximation,
    index: int,
    settings: SamplerSettings,
) -> Stratum:
    settings = replace(settings, seed=int(np.random.default_rng([settings.seed, index]).integers(2**31)))
    run, q, log_volume = _sample_near_approximation(data, move_to_mode(approx, latent, index), settings)
    return Stratum.from_draws(
        run, q, _label_draws(approx, data.model, run.draws.unknowns) == index, log_volume
    )


def _sample_near_approximation(
    data: DataSummary, approx: GaussianApproximation, settings: SamplerSettings
) -> tuple[SamplerRun, Array, float]:
    """Return the run, its draws of q, and the constant of log |d(c, θ) / dq| that the model omits."""
    target = precondition_model(data, approx, tuple(data.model.free_parameters))
    run, q = _unpack_run(data.model, target, *run_nutpie_bridge(target, settings))
    if (thinning := choose_thinning(data, run)) > 1:
        long_run = run_nutpie_bridge(target, replace(settings, draws=thinning * settings.draws))
        run, q = _unpack_run(data.model, target, *thin_chains(*long_run, thinning))
    log_volume = approx.whitening.log_det + np.linalg.slogdet(approx.covariance).logabsdet / 2
    return replace(run, thinning=thinning), q, float(log_volume)


def _unpack_run(
    model: BoundModel, target: PreconditionedModel, q: Array, statistics: dict[str, Array]
) -> tuple[SamplerRun, Array]:
    weights, c, point = target.unpack_coordinates(q)
    draws, monitored = (
        PosteriorDraws(weights, c, point.values),
        _select_monitored_draws(model, q, c, point.values),
    )
    return SamplerRun(draws, statistics, monitored, statistics["lp"] - point.log_jacobian), q


def _label_draws(approx: GaussianApproximation, model: BoundModel, values: ParameterValues) -> Array:
    """The index in `approx.modes` of the nearest mode to each draw."""
    points = model.space.to_coordinates(values)
    labels = compute_mode_log_densities(approx.modes, points.reshape(-1, points.shape[-1])).argmax(axis=0)
    return np.asarray(labels.reshape(points.shape[:-1]))


def sample_plain_model(
    data: DataSummary, rows: Rows, settings: SamplerSettings, method: str, nuts_sampler: str
) -> SamplerRun:
    model = data.model
    approx = build_approximation(data, at_mode=False)[0]  # rejects an improper posterior
    check_numba_jit()
    with pymc_guard():
        pymc_model = declare_plain_model(model, model.convert_rows(rows))
        build_curve_spec(
            model.design, model.noise.bind_rows(model.convert_rows(rows)).x, approx.values
        )  # checks traced functions
        if approx.start:
            set_initial_values(pymc_model, model, *approx.start)
    if method == "advi":
        cell_count = settings.chains * settings.draws * len(rows)
        check_array_size("ADVI's curve array, chains x draws x rows,", cell_count, "Use fewer rows or draws.")
        tree = run_advi(pymc_model, settings)
    elif method == "nuts" and nuts_sampler == "nutpie":
        tree = run_nutpie(pymc_model, settings)
    else:
        tree = run_pymc(pymc_model, settings, method)
    posterior = {
        name: values.to_numpy().reshape(settings.chains, settings.draws, *values.shape[2:])
        for name, values in tree.posterior.data_vars.items()
    }
    sample_stats = tree["sample_stats"].data_vars if method == "nuts" else {}
    statistics = {
        STATISTIC_NAMES.get(name, name): values.to_numpy()
        for name, values in sample_stats.items()
        if STATISTIC_NAMES.get(name, name) in STATISTIC_NAMES.values()
    }
    c = (
        posterior["u"] @ build_u_to_c_map(model).T
        if "u" in posterior
        else model.design.to_working_weights(posterior["w"])
    )
    free_draws = {variable.name: posterior[variable.name] for variable in pymc_model.free_RVs}
    audit_indices = select_audit_indices(settings.chains, settings.draws)
    log_densities = np.full((settings.chains, settings.draws), np.nan)
    with pymc_guard():
        pymc_model.rvs_to_initial_values = dict.fromkeys(pymc_model.rvs_to_initial_values)
        compute_logp = remove_value_transforms(pymc_model).compile_logp(mode="FAST_COMPILE")
        log_densities[audit_indices] = [
            compute_logp({name: values[index] for name, values in free_draws.items()})
            for index in zip(*audit_indices, strict=True)
        ]
    monitored = np.concatenate([np.atleast_3d(values) for values in free_draws.values()], axis=-1)
    unsorted = {name: posterior[name] for name in model.free_parameters}
    values, (w,) = sort_components(model.design, unsorted, posterior["w"])
    c = model.predictor.sort_samples(w, c, model.space.add_fixed(unsorted, c.shape[:-1]))[1]
    monitored = _select_monitored_draws(model, monitored, c, values)
    draws = PosteriorDraws(w, c, values)
    return SamplerRun(draws, statistics, monitored, log_densities, _compute_missed_mass(approx, model, draws))


def _select_monitored_draws(model: BoundModel, draws: Array, c: Array, values: ParameterValues) -> Array:
    """Return `draws`, or the sorted c and θ if exchangeable components allow label switching."""
    return (
        np.concatenate([c, model.space.to_coordinates(values)], axis=-1)
        if find_exchangeable_groups(model.design)
        else draws
    )


def _compute_missed_mass(approx: GaussianApproximation, model: BoundModel, draws: PosteriorDraws) -> float:
    """Return the total posterior mass of the modes that are not the nearest mode of any draw."""
    peaks, whitening, c = approx.weight_modes, approx.whitening, np.asarray(draws.coordinates)
    if len(approx.modes) > 1:
        visited = set(_label_draws(approx, model, draws.unknowns).ravel().tolist())
        return float(sum(mode.mass for index, mode in enumerate(approx.modes) if index not in visited))
    if len(peaks) < 2:
        return 0.0
    to_z = np.linalg.inv(whitening.root).T
    z = (c.reshape(-1, c.shape[-1]) - whitening.centre) @ to_z
    peak_z = np.array([peak.c - whitening.centre for peak in peaks]) @ to_z
    visited = set(np.argmin(np.sum(peak_z**2, axis=1) - 2 * z @ peak_z.T, axis=1).tolist())
    return float(sum(peak.mass for index, peak in enumerate(peaks) if index not in visited))


def run_nutpie_bridge(
    target: PreconditionedModel, settings: SamplerSettings, **options: Any
) -> tuple[Array, dict[str, Array]]:
    with open_nutpie_bridge() as bridge:
        q, statistics = bridge.run_nuts(target, settings, **options)
    return q, statistics


@contextmanager
def open_nutpie_bridge() -> Iterator[Any]:
    """Yield `nutpie_bridge`. It uses private APIs of nutpie and PyTensor, so only this function imports it."""
    check_numba_jit()
    try:
        yield import_with_lock("truecurve.inference.mcmc.nutpie_bridge")
    except (ImportError, AttributeError, TypeError) as error:
        installed = {name: version(name) for name in _TESTED_VERSIONS}
        if installed == _TESTED_VERSIONS:
            raise
        raise RuntimeError(
            f"The default sampler failed with {_format_versions(installed)} ({error}). It is tested with "
            f"{_format_versions(_TESTED_VERSIONS)}: install those, or pass plain=True."
        ) from error


def _format_versions(versions: dict[str, str]) -> str:
    return " and ".join(f"{name} {release}" for name, release in versions.items())
