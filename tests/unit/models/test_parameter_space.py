import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import truecurve as tc
from truecurve.models.parameters import ParameterSpace
from truecurve.models.priors.prior import FreeParameter

PARAMETERS = {"fixed": 2.0} | {name: FreeParameter(name, tc.Uniform(1, 3)) for name in ("first", "second")}


def test_duplicate_name_is_rejected():
    with pytest.raises(ValueError, match="Two parameters of this model are named first"):
        ParameterSpace.from_parts(PARAMETERS, {"first": 1.0})


def test_coordinates_round_trip_with_batch_axes():
    space, points = ParameterSpace(PARAMETERS), np.random.default_rng(0).standard_normal((3, 4, 2))
    values = space.to_values(points)
    assert_allclose(values["fixed"], np.full((3, 4), 2.0), strict=True)
    assert_allclose(space.to_coordinates(values), points)


def test_ordered_prior_is_normalized():
    step = 0.05
    axis = np.arange(-15, 15, step)
    points = np.stack(np.meshgrid(axis, axis + step / 2), axis=-1)
    log_prior = ParameterSpace(PARAMETERS, (("first", "second"),)).compute_log_prior(points)
    assert special.logsumexp(log_prior, b=step**2) == pytest.approx(0, abs=1e-4)
