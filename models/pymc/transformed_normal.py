"""w = Mu with independent normal u, as one PyMC variable. Draws store w, and samplers operate on u."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pymc.pytensorf import floatX

from truecurve.common.arrays import Array


class _StandardizingTransform(Transform):  # type: ignore[misc]
    name = "standard"
    ndim_supp = 1

    def __init__(self, matrix: Array, inverse: Array) -> None:
        self.matrix, self.inverse = floatX(matrix), floatX(inverse)
        self.log_det = floatX(np.linalg.slogdet(matrix)[1])

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value @ self.inverse.T

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value @ self.matrix.T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros(value.shape[:-1]) + self.log_det


def declare_transformed_normal(
    name: str, matrix: Array, inverse: Array, mean: Any, tau: Any, dims: str
) -> Any:
    """Declare w, and return u. A multivariate normal would square M's condition number."""
    mapping = _StandardizingTransform(matrix, inverse)

    def draw_weights(mean: Any, tau: Any, size: Any) -> Any:
        return mapping.backward(pm.Normal.dist(mean, tau=tau))

    def compute_logp(w: Any, mean: Any, tau: Any) -> Any:
        return pm.logp(pm.Normal.dist(mean, tau=tau), mapping.forward(w)).sum(axis=-1) - mapping.log_det

    return mapping.forward(
        pm.CustomDist(
            name,
            mean,
            tau,
            dist=draw_weights,
            logp=compute_logp,
            signature="(n),(n)->(n)",
            transform=mapping,
            dims=dims,
        )
    )
