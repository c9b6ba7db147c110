import pytest
from support import make_sine_data

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.latent.fixed_columns import FixedColumnsModel
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows


@pytest.mark.parametrize("basis", [tc.Polynomial(5), tc.Spline(8)], ids=str)
def test_diagonal_grid_matches_general_integrator(basis):
    data = prepare_data(tc.CurveModel(basis), as_rows(*make_sine_data(40)))
    grid, general = build_latent_model(data).integrate(), FixedColumnsModel.from_data(data).integrate()
    assert grid.log_evidence == pytest.approx(general.log_evidence, abs=1e-6)
