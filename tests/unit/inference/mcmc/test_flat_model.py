"""A model's log density over one vector, against PyMC's own."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from pytensor.printing import debugprint

from truecurve.inference.mcmc.flat_model import FlatModel


def build_flat_model(group_count, seed):
    generator = np.random.default_rng(seed)
    codes = generator.integers(group_count, size=10 * group_count)
    with pm.Model(coords={"group": range(group_count)}) as model:
        rate = pm.Uniform("rate", *np.sort(generator.uniform(3, 9, 2)))
        heights = pm.HalfNormal("heights", generator.uniform(3, 4), dims="group")
        pm.Deterministic("areas", heights / rate, dims="group")
        mean = heights[pm.Data("codes", codes)] * pm.math.exp(-rate * generator.random(len(codes)))
        pm.Poisson("counts", mean, observed=pm.Data("t", generator.poisson(3, len(codes))))
    values = {
        "rate": pm.draw(rate, random_seed=seed, mode="FAST_COMPILE"),
        "heights": np.ones(group_count) * 2,
    }
    return FlatModel.from_initial_values(model, values), values


@pytest.mark.parametrize("group_count", [1, 4])
def test_log_density_and_variables_match_pymc(group_count):
    flat, values = build_flat_model(group_count, seed=0)
    (logp, q), position = flat.build_logp(), flat.start + 0.3
    point = {variable.name: value + 0.3 for variable, value in flat.starts.items()}
    expected = flat.pymc_model.compile_logp(mode="FAST_COMPILE")(point)
    assert pytensor.function([q], logp, mode="FAST_COMPILE")(position) == pytest.approx(expected, rel=1e-12)
    areas = flat.compute_variables(np.tile(flat.start, (2, 3, 1)), ["areas"])["areas"]
    np.testing.assert_allclose(areas, np.full((2, 3, group_count), 2 / values["rate"]))


def test_graph_is_independent_of_the_data_and_its_size():
    first, second = (
        debugprint(build_flat_model(*case)[0].build_logp()[0], file="str", print_type=True)
        for case in ((3, 1), (7, 2))
    )
    assert first == second
