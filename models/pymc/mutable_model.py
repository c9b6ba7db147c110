"""A PyMC model whose design matrix is updated by `pm.set_data({"x": ...})`, for any basis.

The columns are computed in NumPy when x is set, so the graph stays one matrix product.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.raise_op import CheckAndRaise

from truecurve.common.arrays import Array
from truecurve.models.data.columns import as_sigma
from truecurve.models.data.covariates import SIZE_NAMES, as_covariate
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.numeric_model import NumericModel

_MAX_EXTRAPOLATION = 1e-3  # in knot spacings; a spline's next second difference adds 1e-10 of its sd there
_STALE_MESSAGE = (
    "The design matrix was not updated for the new x. Call pm.set_data with x (and sigma of the same length, "
    "if there are error bars) on the model that to_pymc() returned, not on a copy of it."
)


class MutableModel(pm.Model):  # type: ignore[misc]
    """A `pm.Model` that accepts new x in the fit's format: numbers, dates or named columns."""

    def declare_columns(
        self, model: NumericModel, x: Array, compute_columns: Callable[[Array], Array]
    ) -> Any:
        """Declare "x" and return its columns. In a copy (a base `pm.Model`) they raise if x changes."""
        domain, x_data = model.design.domain, pm.Data("x", np.array(x), dims=("row", "column")[: x.ndim])
        self._numeric_model, self._compute_columns = model, compute_columns
        self._end_priors = model.build_extrapolation_priors(
            np.array([min(x.min(), domain.low.min()), max(x.max(), domain.high.max())])
        )
        # These are not `pm.Data`, so they cannot be set independently of x, and PyMC always recomputes the
        # curve. With `pm.Data` it would reuse the trace's curve if the new x were close to the old.
        self._last_x = pytensor.shared(x_data.get_value(), name="x_of_columns")
        self._columns = pytensor.shared(floatX(compute_columns(x)), name="columns")
        checked_x = CheckAndRaise(ValueError, _STALE_MESSAGE)(
            x_data, pt.eq(x_data.shape[0], self._last_x.shape[0])
        )
        return CheckAndRaise(ValueError, _STALE_MESSAGE)(self._columns, pt.eq(checked_x, self._last_x).all())

    def set_data(self, name: str, values: Any, coords: dict[str, Any] | None = None) -> None:
        """Extend `pm.Model.set_data`. The rows are renumbered unless `coords` labels them."""
        if name in ("phi", "noise_features", "distance", "sigma_root"):
            raise ValueError(f"{name} is computed from x. Set x: pm.set_data({{'x': new_x}}).")
        if name == "x":
            self._set_x(self._numeric_model.axis.parse_x(values), coords)
        elif name == "sigma":
            self._set_rows(name, as_sigma(values, np.size(values), None), coords)
        elif name in SIZE_NAMES:
            self._set_rows(name, as_covariate(name, values, np.size(values)), coords)
        else:
            super().set_data(name, values, coords)
        if "noise_features" in self.named_vars:
            self._update_noise_features()

    def _set_x(self, x: Array, coords: dict[str, Any] | None) -> None:
        if not self._numeric_model.noise.is_independent:
            raise ValueError(
                "The PyMC model has the correlated noise of the fitted rows only, so x cannot be set. "
                "Use predict(), which also conditions on nearby residuals."
            )
        if any(
            getattr(term.formula, "context", None)
            for term, _ in list_nonlinear_terms(self._numeric_model.design)
        ):
            raise ValueError("The function depends on the whole x array, so x cannot be set. Use predict().")
        if any((prior.compute_distance(x) > _MAX_EXTRAPOLATION).any() for prior in self._end_priors):
            raise ValueError(
                "x extends past the ends of this model's spline, where the PyMC model has no weights, so its "
                "intervals would be too narrow. Use predict() for forecasts."
            )
        columns = floatX(self._compute_columns(x))
        self._set_rows("x", np.array(x), coords)
        self._last_x.set_value(self["x"].get_value())
        self._columns.set_value(columns)
        for name in self.named_vars.keys() & SIZE_NAMES:
            if len(sizes := self[name].get_value()) != len(x) and (sizes == 1).all():
                self._set_rows(name, np.ones(len(x)), None)

    def _set_rows(self, name: str, values: Array, coords: dict[str, Any] | None) -> None:
        row_coords = {} if len(values) == len(self.coords["row"]) else {"row": range(len(values))}
        super().set_data(name, values, row_coords | (coords or {}))

    def _update_noise_features(self) -> None:
        x = self["x"].get_value()
        sigma = self["sigma"].get_value() if "sigma" in self.named_vars else np.ones(len(x))
        if len(sigma) == len(x):  # otherwise only one of x and sigma has been set so far
            super().set_data("noise_features", self._numeric_model.noise.compute_features(x, sigma))
