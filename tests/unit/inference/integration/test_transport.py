"""Transport maps of the importance proposal."""

import numpy as np
import pytest
from scipy import stats

from truecurve.inference.integration.transport import SphericalBase, TransportMap


def test_log_density_matches_change_of_variables():
    rng, tails = np.random.default_rng(0), SphericalBase(3, dof=5, width=1.3)
    shift_coefficients = rng.standard_normal((3, 6)) * (np.arange(6) < [[1], [3], [6]])
    transport = TransportMap(
        np.ones(3),
        rng.standard_normal((3, 3)),
        shift_coefficients,
        0.3 * np.tril(rng.standard_normal((3, 4))),
    )
    for score in rng.standard_normal((10, 3, 1)):
        forward, backward = (
            transport.push_forward(tails.transform_scores(score + step * np.eye(3))) for step in (1e-6, -1e-6)
        )
        expected = stats.norm.logpdf(score).sum() - np.linalg.slogdet((forward - backward) / 2e-6).logabsdet
        assert transport.compute_log_density(
            transport.push_forward(tails.transform_scores(score)), tails
        ) == pytest.approx([expected], abs=1e-5)
