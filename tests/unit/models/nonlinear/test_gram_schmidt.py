"""Orthonormalization in NumPy and in PyTensor, against the QR factorization."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode

from truecurve.models.nonlinear.gram_schmidt import orthonormalize

X = np.linspace(0, 1, 30)
SCALES = 1 / (1 + X)
OFFSET = np.sin(9 * X)


def build_arrays(count, ridge):
    basis = SCALES[None] / np.linalg.norm(SCALES)
    return {"scales": SCALES, "ridge": np.full(count, ridge), "origin": np.array(0.7), "basis": basis}


def orthonormalize_peaks(centres, count, ridge, xp):
    columns = [xp.exp(-(((X - centres[index]) / 0.1) ** 2)) for index in range(count)]
    return [xp.stack(part) for part in orthonormalize(columns, OFFSET, build_arrays(count, ridge), True, xp)]


def compile_graph(build_outputs):
    centres = pt.vector("centres")
    return pytensor.function([centres], build_outputs(centres), mode=Mode("py", None))


@pytest.mark.parametrize("count", [1, 4, 5, 10])
def test_columns_match_qr_factorization(count):
    centres = np.linspace(0.1, 0.9, count)
    columns = np.vstack([np.ones(len(X)), np.exp(-(((X - centres[:, None]) / 0.1) ** 2))])
    q, r = np.linalg.qr((columns * SCALES).T)
    actual = orthonormalize_peaks(centres, count, 0.0, np)[0][:count] * SCALES
    np.testing.assert_allclose(actual, (q * np.sign(np.diag(r))).T[1:], atol=1e-12)


@pytest.mark.parametrize("count", [2, 5, 10])
@pytest.mark.parametrize(("gap", "ridge"), [(0.05, 0.0), (0.05, 0.3), (1e-7, 0.0), (0.0, 1e-4)])
def test_graph_matches_numpy(count, gap, ridge):
    centres = np.append(np.linspace(0.1, 0.9, count - 1), 0.1 + gap)
    evaluate = compile_graph(lambda symbols: orthonormalize_peaks(symbols, count, ridge, pt))
    for actual, expected in zip(
        evaluate(centres), orthonormalize_peaks(centres, count, ridge, np), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("count", [2, 6])
def test_graph_gradient_matches_finite_differences(count):
    def compute_total(centres, xp):
        return sum(xp.sin(part).sum() for part in orthonormalize_peaks(centres, count, 0.01, xp))

    centres, steps = np.linspace(0.1, 0.9, count), 1e-6 * np.eye(count)
    expected = [(compute_total(centres + h, np) - compute_total(centres - h, np)) / 2e-6 for h in steps]
    evaluate = compile_graph(lambda symbols: pt.grad(compute_total(symbols, pt), symbols))
    np.testing.assert_allclose(evaluate(centres), expected, rtol=1e-5)
