"""The banded QR reduction of spline designs, against the dense design matrix."""

import numpy as np
import pytest
from helpers.spline_problems import T, X
from numpy.testing import assert_allclose

import truecurve as tc
from truecurve.models.data.reduction import reduce_rows
from truecurve.models.data.rows import as_rows

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_banded_reduction_and_moments_match_dense_design(seed):
    generator = np.random.default_rng(seed)
    spline = tc.Spline([40, np.geomspace(1.1, 9, 25), 300][seed % 3], intercept=seed % 4 > 0)
    model = tc.CurveModel(
        spline + tc.Fourier(2, 0.7, intercept=False) if seed % 2 else spline, log_x=seed > 8
    )
    design = tc.analytic(model, 1 + 9 * X, T).model.design
    # x extends beyond both boundary knots and has ties.
    x = np.round(generator.uniform(0.5, 12, 5000), [1, 12][seed % 5 > 0])
    rows = as_rows(x, np.sin(x) + generator.normal(size=len(x)), generator.uniform(0.5, 2, len(x)))
    dense = np.column_stack([design.compute_columns(x), rows.t]) / rows.sigma[:, None]
    r_factor, column_norms = reduce_rows(design, x, rows)[0].r_factor, np.linalg.norm(dense, axis=0)
    assert_allclose(
        *((matrix / column_norms).T @ (matrix / column_norms) for matrix in (r_factor, dense)), atol=1e-12
    )
    mean, root = generator.normal(size=design.size), generator.normal(size=(design.size, design.size))
    columns = design.compute_columns(x)
    assert_allclose(design.compute_moments("value", x, mean, root)[0], columns @ mean, atol=1e-8)
    assert_allclose(
        design.compute_moments("value", x, mean, root)[1], np.sum((columns @ root) ** 2, axis=1), 1e-9
    )
