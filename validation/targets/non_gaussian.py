"""Targets that are difficult to sample because their marginals are not Gaussian."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.validation.scores.scores import ModeAssignments
from truecurve.validation.targets.target import Target, build_indexed_labels, get_array_namespace
from truecurve.validation.targets.transformed import TransformedReference


class HeavyTails(Target):
    """p(w) ∝ (1 + ‖w‖² / dof)^(-(dof + D) / 2)."""

    name, description = "tails", "a Student-t in four dimensions, with no fourth moment"
    _DOF, _NDIM = 3, 4

    def log_density(self, w: Any) -> Any:
        return -(self._DOF + self._NDIM) / 2 * get_array_namespace(w).log1p((w**2).sum(axis=-1) / self._DOF)

    def gradient(self, w: Any) -> Any:
        return -(self._DOF + self._NDIM) * w / (self._DOF + (w**2).sum(axis=-1, keepdims=True))

    @cached_property
    def exact(self) -> TransformedReference:
        return TransformedReference(
            build_indexed_labels("w", self._NDIM),
            ("w",),
            self._compute_normal_scores,
            weights=np.zeros(self._NDIM),
            weight_sd=np.full(self._NDIM, np.sqrt(self._DOF / (self._DOF - 2))),
            qualifiers=("",) + (" given those before it",) * (self._NDIM - 1),
        )

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.MvStudentT("w", nu=self._DOF, mu=np.zeros(self._NDIM), scale=np.eye(self._NDIM))
        return model

    def _compute_normal_scores(self, w: Array) -> Array:
        """Given the k preceding values, a value is Student-t with dof + k degrees of freedom and a rescaled width."""
        dof = self._DOF + np.arange(self._NDIM)
        preceding_squares = w**2 @ np.triu(np.ones((self._NDIM,) * 2), 1)
        t = w * np.sqrt(dof / (self._DOF + preceding_squares))
        return np.asarray(-np.sign(t) * special.ndtri(special.stdtr(dof, -np.abs(t))))


class IndependentExponentials(Target):
    """Independent exponentials. The log density is -inf where any is negative."""

    name, description = "bound", "three positive values, each most probable at zero"
    _RATES = np.array([0.5, 1.0, 4.0])

    def log_density(self, w: Any) -> Any:
        return get_array_namespace(w).where((w >= 0).all(axis=-1), -(w @ self._RATES), -np.inf)

    def gradient(self, w: Any) -> Any:
        return get_array_namespace(w).zeros_like(w) - self._RATES

    @property
    def start(self) -> Array:
        return np.ones(len(self._RATES))

    @cached_property
    def exact(self) -> TransformedReference:
        return TransformedReference(
            build_indexed_labels("w", len(self._RATES)),
            ("w",),
            lambda w: -special.ndtri_exp(-np.maximum(w * self._RATES, np.finfo(float).tiny)),
            weights=1 / self._RATES,
            weight_sd=1 / self._RATES,
            qualifiers=("",) * len(self._RATES),
        )

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.Exponential("w", self._RATES)
        return model


class TwoModes(Target):
    """a ~ 0.3 N(-5, 1) + 0.7 N(5, 1), and b ~ N(0, 1)."""

    name, description = "modes", "two unequal modes, ten sds apart"
    _MASSES, _CENTRES = np.array([0.3, 0.7]), np.array([-5.0, 5.0])

    def log_density(self, w: Any) -> Any:
        log_densities = self._compute_component_log_densities(w)
        return (
            get_array_namespace(w).logaddexp(log_densities[..., 0], log_densities[..., 1])
            - w[..., 1] ** 2 / 2
        )

    def gradient(self, w: Any) -> Any:
        log_densities, xp = self._compute_component_log_densities(w), get_array_namespace(w)
        responsibilities = xp.exp(
            log_densities - xp.logaddexp(log_densities[..., :1], log_densities[..., 1:])
        )
        return xp.stack([responsibilities @ self._CENTRES - w[..., 0], -w[..., 1]], axis=-1)

    @cached_property
    def exact(self) -> TransformedReference:
        mean, negative_mass = self._MASSES @ self._CENTRES, self._MASSES @ special.ndtr(-self._CENTRES)
        mode_labels = tuple(f"a = {centre:g}" for centre in self._CENTRES)
        masses = np.array([negative_mass, 1 - negative_mass])
        return TransformedReference(
            ("a", "b"),
            ("a", "b"),
            self._compute_normal_scores,
            weights=np.array([mean, 0]),
            weight_sd=np.sqrt([1 + self._MASSES @ (self._CENTRES - mean) ** 2, 1]),
            qualifiers=("", ""),
            assign_modes=lambda w: ModeAssignments(
                mode_labels, masses, np.array([w[..., 0] < 0, w[..., 0] >= 0])
            ),
        )

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.NormalMixture("a", self._MASSES, self._CENTRES, sigma=1)
            pm.Normal("b")
        return model

    def _compute_component_log_densities(self, w: Any) -> Any:
        return -((w[..., :1] - self._CENTRES) ** 2) / 2 + np.log(self._MASSES)

    def _compute_normal_scores(self, w: Array) -> Array:
        """Use the probability of the nearer tail, which avoids cancellation."""
        sign = np.where(w[..., :1] < 0, 1, -1)
        log_tail_mass = special.logsumexp(
            special.log_ndtr(sign * (w[..., :1] - self._CENTRES)), -1, self._MASSES
        )
        return np.stack([sign[..., 0] * special.ndtri_exp(log_tail_mass), w[..., 1]], axis=-1)
