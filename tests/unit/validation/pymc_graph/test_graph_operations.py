"""The graph interpreter against PyTensor's own semantics."""

from itertools import product

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.mode import Mode
from pytensor.conditional.op import ifelse
from pytensor.link.vm import VMLinker
from pytensor.tensor.elemwise import Elemwise

from truecurve.validation.pymc_graph import operations
from truecurve.validation.pymc_graph.batched_function import BatchedFunction
from truecurve.validation.pymc_graph.graph_rewrites import stabilize_graph

PYTHON_MODE = Mode(VMLinker(use_cloop=False, c_thunks=False), None)
DTYPES = ("bool", "int8", "int64", "float32", "float64")
# Every scalar operation for which the interpreter has its own rule, or calls NumPy or SciPy directly.
SCALAR_OPS = {
    type(op).__name__: op
    for op in vars(ps).values()
    if isinstance(op, ps.ScalarOp)
    and (getattr(op, "nfunc_spec", None) or type(op) in operations._ELEMENTWISE_FUNCTIONS)
}


def draw_operand(generator, dtype, size=24):
    if dtype == "bool":
        return generator.random(size) < 0.5
    if dtype.startswith("int"):
        return generator.integers(1, 5, size).astype(dtype)
    special_values = generator.choice([0, 1, -1, 0.5, 2.5, 40, -40, np.inf, -np.inf, np.nan], size)
    return np.where(generator.random(size) < 0.3, special_values, generator.normal(0, 2, size)).astype(dtype)


def build_elementwise_cases(scalar_op, generator):
    """Yield (output, operands by input) for up to 25 random combinations of dtypes that the operation accepts."""
    input_count = scalar_op.nin if scalar_op.nin > 0 else getattr(scalar_op, "nfunc_spec", (None, 1))[1]
    # PyTensor's Python implementation of Softplus raises on a boolean.
    dtypes = DTYPES[1:] if isinstance(scalar_op, ps.Softplus) else DTYPES
    combinations = list(product(dtypes, repeat=input_count))
    for index in generator.permutation(len(combinations))[:25]:
        point = {pt.vector(dtype=dtype): draw_operand(generator, dtype) for dtype in combinations[index]}
        try:
            yield Elemwise(scalar_op)(*point), point
        except TypeError:
            continue


def evaluate_with_pytensor(output, point):
    """Run one node's Python thunk, which is what the Python backend does at a fraction of the cost of linking."""
    storage = {variable: [value] for variable, value in point.items()} | {output: [None]}
    output.owner.op.make_thunk(output.owner, storage, None, [], impl="py")()
    return storage[output][0]


@pytest.mark.parametrize("name", SCALAR_OPS)
@np.errstate(all="ignore")
def test_elementwise_rule_matches_pytensor(name):
    cases = list(build_elementwise_cases(SCALAR_OPS[name], np.random.default_rng(0)))
    assert cases
    for output, point in cases:
        actual, expected = (
            operations.evaluate_graph([output], point)[output],
            evaluate_with_pytensor(output, point),
        )
        is_single = "float32" in {output.dtype, *(variable.dtype for variable in point)}
        tolerance = 1e-4 if is_single else 1e-12
        assert actual.dtype == output.dtype
        assert_allclose(
            actual, expected, tolerance, tolerance, err_msg=str([variable.dtype for variable in point])
        )


@pytest.mark.parametrize(("function", "reduction"), [(pt.add, np.sum), (pt.mul, np.prod)])
def test_variadic_rule_computes_in_output_dtype(function, reduction):
    """PyTensor's compiled backends convert each operand first. Its Python backend does not, so it is no oracle."""
    generator = np.random.default_rng(0)
    for dtypes in product(("bool", "int8", "float64"), repeat=2):
        operands = [
            (100 * generator.random(9) * (generator.random(9) < 0.7)).astype(dtype) for dtype in dtypes
        ]
        operands.append(generator.normal(size=(2, 9)))
        point = {pt.tensor(dtype=str(value.dtype), shape=value.shape): value for value in operands}
        output = function(*point)
        expected = reduction(np.array(np.broadcast_arrays(*operands), dtype=float), axis=0)
        assert_allclose(operations.evaluate_graph([output], point)[output], expected, rtol=1e-12)


@pytest.mark.parametrize("function", [pt.sum, pt.all])
def test_reduction_rule_matches_pytensor(function):
    generator = np.random.default_rng(0)
    for dtype, axis in product(DTYPES, [None, 0, 1, (0, 1)]):
        point = {pt.matrix(dtype=dtype): (100 * generator.random((3, 200)) ** 4).astype(dtype)}
        output = function(*point, axis=axis)
        expected = pytensor.function(list(point), output, mode=PYTHON_MODE)(*point.values())
        assert_allclose(operations.evaluate_graph([output], point)[output], expected, rtol=1e-12, strict=True)


GRAPHS = {
    "set a slice": lambda a, m: m[1:, :2].set(a[:2]),
    "set a diagonal": lambda a, m: m[np.arange(3), np.arange(3)].set(a),
    "set repeated indices": lambda a, m: a[np.array([0, 0, 2])].set(m[0]),
    "set rows to a scalar": lambda a, m: m[np.array([0, 2])].set(a[0]),
    "set in a constant": lambda a, m: pt.zeros((2, 3))[1].set(a),
    "set at a varying index": lambda a, m: m[a.argmax()].set(a),
    "increment repeated indices": lambda a, m: a[np.array([0, 0, 2])].inc(m[0]),
    "square an int8": lambda a, m: (100 * (a > 0)).astype("int8") ** np.float64(2),
    "broadcast a square": lambda a, m: a ** np.full((2, 3), 2.0),
    "fill": lambda a, m: pt.second(m, a),
    "ifelse": lambda a, m: ifelse(a[0] > 0, m @ a, pt.exp(a)),
    "ifelse of two outputs": lambda a, m: pt.add(*ifelse(a[0] > 0, [a, m], [-a, m.T])),
    "lower triangular solve": lambda a, m: pt.linalg.solve_triangular(m, a, lower=True),
    "unit triangular solve": lambda a, m: pt.linalg.solve_triangular(m, m.T, unit_diagonal=True),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_rewritten_batched_graph_matches_pytensor(name):
    inputs = [pt.vector(shape=(3,)), pt.matrix(shape=(3, 3))]
    output, rows = GRAPHS[name](*inputs), np.random.default_rng(0).normal(size=(16, 12))
    function = pytensor.function(inputs, output, mode=PYTHON_MODE, on_unused_input="ignore")
    point = dict(zip(inputs, [np.ones(3), np.eye(3)], strict=True))
    actual = BatchedFunction(inputs, [stabilize_graph(output, point)], point)(rows)
    assert_allclose(actual, [function(row[:3], row[3:].reshape(3, 3)).ravel() for row in rows], rtol=1e-9)
