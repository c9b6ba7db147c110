"""A PyMC model's log density as a function of one vector, in a graph that holds none of the data.

PyTensor's cache is keyed by the graph, so other data and other sizes then reuse the compiled code. The exception
is constant observed counts, whose length PyMC writes into the graph.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, clone_replace, vectorize_graph
from pytensor.graph.traversal import graph_inputs

from truecurve.common.arrays import Array

_LITERALS = -np.inf, -2, -1, -0.5, 0, 0.5, 1, 2, np.inf  # which PyTensor's rewrites look for
_MAX_SHAPE_SIZE = 4  # a longer array of integers is not a shape


@dataclass(frozen=True, eq=False)
class FlatModel:
    """`starts` holds the unconstrained initial value of each of the model's value variables."""

    pymc_model: Any
    starts: dict[Any, Array]

    @classmethod
    def from_initial_values(cls, pymc_model: Any, values: dict[str, Array]) -> Self:
        starts = {}
        for variable in pymc_model.free_RVs:
            transform, value = pymc_model.rvs_to_transforms[variable], pt.constant(values[variable.name])
            value = transform.forward(value, *variable.owner.inputs) if transform else value
            starts[pymc_model.rvs_to_values[variable]] = np.asarray(value.eval(mode="FAST_COMPILE"))
        return cls(pymc_model, starts)

    @property
    def start(self) -> Array:
        return np.concatenate([value.ravel() for value in self.starts.values()])

    def build_logp(self) -> tuple[Any, Any]:
        """Return the log density and its input vector. Every other input is a shared float64 array."""
        q, offset, replacements = pt.dvector("q"), 0, {}
        for variable, value in self.starts.items():
            layout = _share_array(np.array([offset, offset + value.size, *value.shape]))
            shape = [layout[2 + axis] for axis in range(value.ndim)]
            replacements[variable] = q[layout[0] : layout[1]].reshape(shape) if shape else q[layout[0]]
            offset += value.size
        logp = self.pymc_model.logp()
        for each in graph_inputs([logp]):
            if isinstance(each, SharedVariable) and isinstance(each.type, pt.TensorType):
                replacements[each] = _share_array(each.get_value(), each.type.broadcastable)
            elif isinstance(each, Constant) and _is_data(each.data):
                replacements[each] = _share_array(each.data, each.type.broadcastable)
        return clone_replace(logp, replacements, rebuild_strict=False), q

    def compute_variables(self, q: Array, names: list[str]) -> dict[str, Array]:
        """The model's variables at `q`, whose last axis is the vector."""
        columns = np.split(q, np.cumsum([value.size for value in self.starts.values()])[:-1], axis=-1)
        batches = {
            variable: pt.constant(column.reshape(*q.shape[:-1], *value.shape))
            for (variable, value), column in zip(self.starts.items(), columns, strict=True)
        }
        outputs = self.pymc_model.replace_rvs_by_values([self.pymc_model[name] for name in names])
        function = pytensor.function([], vectorize_graph(outputs, batches), mode="FAST_COMPILE")
        return dict(zip(names, function(), strict=True))


def _is_data(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype.kind == "f":
        return bool(value.size > 1 or not np.isin(value, _LITERALS).all())
    return value.size > _MAX_SHAPE_SIZE


def _share_array(value: Array, broadcastable: tuple[bool, ...] = (False,)) -> Any:
    shape = tuple(1 if is_single else None for is_single in broadcastable)
    return pytensor.shared(np.array(value, np.float64), shape=shape).astype(value.dtype)
