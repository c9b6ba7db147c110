"""Targets that are difficult to sample because of the dependence between their parameters."""

from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.validation.gaussian_reference import Exact
from truecurve.validation.targets.target import Target, build_indexed_labels, get_array_namespace
from truecurve.validation.targets.transformed import TransformedReference


class Funnel(Target):
    """v ~ N(0, 3²), and each x ~ N(0, exp v) (Neal 2003)."""

    name, description = "funnel", "nine values whose common scale is unknown"
    _SD, _X_COUNT = 3.0, 9

    def log_density(self, w: Any) -> Any:
        v, sum_of_squares = w[..., 0], (w[..., 1:] ** 2).sum(axis=-1)
        return (
            -((v / self._SD) ** 2 + self._X_COUNT * v + sum_of_squares * get_array_namespace(w).exp(-v)) / 2
        )

    def gradient(self, w: Any) -> Any:
        v, x, xp = w[..., :1], w[..., 1:], get_array_namespace(w)
        scaled_x = x * xp.exp(-v)
        v_gradient = -v / self._SD**2 + ((scaled_x * x).sum(axis=-1, keepdims=True) - self._X_COUNT) / 2
        return xp.concatenate([v_gradient, -scaled_x], axis=-1)

    @cached_property
    def exact(self) -> TransformedReference:
        return TransformedReference(
            ("v", *build_indexed_labels("x", self._X_COUNT)),
            ("v", "x"),
            lambda w: np.concatenate([w[..., :1] / self._SD, w[..., 1:] * np.exp(-w[..., :1] / 2)], axis=-1),
            weights=np.zeros(1 + self._X_COUNT),
            weight_sd=np.array([self._SD] + [np.exp(self._SD**2 / 4)] * self._X_COUNT),
            qualifiers=("",) + (" given v",) * self._X_COUNT,
        )

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, self._SD) / 2), shape=self._X_COUNT)
        return model


class Ridge(Target):
    """a ~ N(0, 1), and b ~ N(a², 0.2²)."""

    name, description = "ridge", "two values along a thin parabola"
    _CONDITIONAL_SD = 0.2

    def log_density(self, w: Any) -> Any:
        return -(w[..., 0] ** 2 + self._compute_residual(w) ** 2) / 2

    def gradient(self, w: Any) -> Any:
        scaled_residual = self._compute_residual(w) / self._CONDITIONAL_SD
        return get_array_namespace(w).stack(
            [w[..., 0] * (2 * scaled_residual - 1), -scaled_residual], axis=-1
        )

    @cached_property
    def exact(self) -> TransformedReference:
        return TransformedReference(
            ("a", "b"),
            ("a", "b"),
            lambda w: np.stack([w[..., 0], self._compute_residual(w)], axis=-1),
            weights=np.array([0.0, 1.0]),
            weight_sd=np.sqrt([1, 2 + self._CONDITIONAL_SD**2]),
            qualifiers=("", " given a"),
        )

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.Normal("b", pm.Normal("a") ** 2, self._CONDITIONAL_SD)
        return model

    def _compute_residual(self, w: Any) -> Any:
        return (w[..., 1] - w[..., 0] ** 2) / self._CONDITIONAL_SD


class HighDimensionalGaussian(Target):
    """w / sd is an AR(1) process of unit variance."""

    name, description = "large", "200 correlated values, with sds from 0.1 to 10"
    _SDS, _CORRELATION = np.geomspace(0.1, 10, 200), 0.7

    def log_density(self, w: Any) -> Any:
        return (self.gradient(w) * w).sum(axis=-1) / 2

    def gradient(self, w: Any) -> Any:
        return -(w @ self._precision)

    @cached_property
    def exact(self) -> Exact:
        indices = np.arange(len(self._SDS))
        correlation = self._CORRELATION ** np.abs(indices - indices[:, None])
        return Exact(np.zeros(len(indices)), correlation * np.outer(self._SDS, self._SDS), var_names=["w"])

    def to_pymc(self) -> Any:
        import pymc as pm

        with pm.Model() as model:
            pm.MvNormal("w", np.zeros(len(self._SDS)), tau=self._precision)
        return model

    @cached_property
    def _precision(self) -> Array:
        """AᵀA, where Aw is the vector of standardised innovations of the AR(1) process."""
        dimension = len(self._SDS)
        whitening = (np.eye(dimension) - self._CORRELATION * np.eye(dimension, k=-1)) / self._SDS
        whitening[1:] /= np.sqrt(1 - self._CORRELATION**2)
        return np.asarray(whitening.T @ whitening)
