"""Stratified sampling of separated modes: NUTS runs in each, and its own draws estimate the mode's mass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.settings import PosteriorDraws, SamplerRun

_ELLIPSOID_MASS = 0.8  # of the Gaussian fitted to the draws; beyond it the ratios have a large variance
_MAX_LOG_MASS_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class Stratum:
    """A run, a mask (chain, draw) of its draws in one region of θ, and the region's unnormalized log mass."""

    run: SamplerRun
    is_inside: Array
    log_mass: float
    log_mass_error: float

    @classmethod
    def from_draws(cls, run: SamplerRun, q: Array, is_inside: Array, log_volume: float) -> Self:
        """Reciprocal importance sampling (Gelfand and Dey 1994): 1/mass = E[g(q) / p(q)], for a density g.

        p is the density that PyMC gave the sampler, and g is a truncated Gaussian fitted to the draws.

        :param log_volume: The constant of log |d(c, θ) / dq| that p omits.
        """
        points, dimension = q[is_inside], q.shape[-1]
        if len(points) < is_inside.size / 2:
            return cls(run, is_inside, -np.inf, np.inf)
        offsets = points - points.mean(axis=0)
        root = np.linalg.qr(offsets / np.sqrt(len(points)), mode="r").T
        squares = np.sum(np.linalg.solve(root, offsets.T) ** 2, axis=0)
        log_normalizer = np.linalg.slogdet(root * np.sqrt(2 * np.pi)).logabsdet + np.log(_ELLIPSOID_MASS)
        log_ratios = -squares / 2 - log_normalizer - run.statistics["lp"][is_inside]
        log_ratios[squares > special.chdtri(dimension, 1 - _ELLIPSOID_MASS)] = -np.inf
        log_mean = special.logsumexp(log_ratios) - np.log(len(points))
        error = np.std(np.exp(log_ratios - log_mean)) / np.sqrt(len(points))
        return cls(run, is_inside, float(log_volume - log_mean), float(error))

    @property
    def is_reliable(self) -> bool:
        return self.log_mass_error < _MAX_LOG_MASS_ERROR


def mix_strata(strata: Sequence[Stratum], seed: int) -> SamplerRun:
    """At each draw, select a stratum with probability proportional to its mass, and take its draw there.

    Where that draw has left its region, the stratum's previous draw inside it is repeated.
    """
    runs, shape = [stratum.run for stratum in strata], strata[0].is_inside.shape
    masses = special.softmax([stratum.log_mass for stratum in strata])
    labels = np.random.default_rng([seed, 2]).choice(len(strata), shape, p=masses)
    indices = np.choose(labels, [_index_draws_inside(stratum.is_inside) for stratum in strata])

    def select(arrays: Sequence[Array | None]) -> Array:
        return np.asarray(np.array(arrays)[labels, *np.unravel_index(indices, shape)])

    def select_each(mappings: Sequence[dict[str, Array]]) -> dict[str, Array]:
        return {name: select([mapping[name] for mapping in mappings]) for name in mappings[0]}

    draws = PosteriorDraws(
        select([run.draws.weights for run in runs]),
        select([run.draws.coordinates for run in runs]),
        select_each([run.draws.unknowns for run in runs]),
    )
    return replace(
        runs[0],
        draws=draws,
        statistics=select_each([run.statistics for run in runs]),
        monitored_draws=select([run.monitored_draws for run in runs]),
        log_densities=select([run.log_densities for run in runs]),
        stratum_count=len(strata),
    )


def _index_draws_inside(is_inside: Array) -> Array:
    """For each draw, the flat index of the latest draw at which `is_inside` holds."""
    counts = is_inside.cumsum().reshape(is_inside.shape)
    return np.asarray(np.flatnonzero(is_inside)[counts - 1])
