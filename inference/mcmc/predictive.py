"""Prior predictive sampling by PyMC."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.arguments import check_array_size, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.mcmc.forward import draw_prior
from truecurve.inference.mcmc.sampling import resolve_seed
from truecurve.models.bound import BoundModel
from truecurve.models.data.columns import read_column
from truecurve.models.data.rows import Rows, as_rows
from truecurve.models.nonlinear.weight_map import from_user_weights
from truecurve.models.priors.positive import Flat
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.pymc.standardization import build_u_to_c_map
from truecurve.models.specification import Specification
from truecurve.models.summary import Model, summarize_data

if TYPE_CHECKING:
    import xarray as xr

_FLAT_PRIOR_MESSAGE = "A flat prior cannot be drawn from. Use proper priors, or the defaults."


@dataclass(frozen=True, eq=False, repr=False)
class PriorDraws:
    """Draws from the prior and the prior predictive distribution. The first axis of each array is the draw."""

    model: BoundModel
    rows: Rows  # with numeric x
    is_observed: bool  # whether rows.t holds real data
    variables: dict[str, Array]  # by PyMC variable name

    @property
    def weights(self) -> Array:
        return self.variables["w"]

    @cached_property
    def working_weights(self) -> Array:
        """The weights of the model's well-conditioned columns."""
        if "u" in self.variables:
            return np.asarray(self.variables["u"] @ build_u_to_c_map(self.model).T)
        return from_user_weights(self.model.design, self.weights, self.values)

    @property
    def curve(self) -> Array:
        return self.variables["curve"]

    @property
    def t(self) -> Array:
        return self.variables["t"]

    @property
    def values(self) -> ParameterValues:
        """The draws of α, β and the other parameters."""
        return self.model.space.add_fixed(
            {name: self.variables[name] for name in self.model.free_parameters}, (len(self.t),)
        )

    @cached_property
    def idata(self) -> "xr.DataTree":
        """For ArviZ: the groups `prior` and `prior_predictive` as one chain, and the data."""
        from truecurve.inference.mcmc.trees import build_prior_tree

        return build_prior_tree(self.model, self.variables, self.rows, self.is_observed)

    @property
    def alpha(self) -> Array | None:
        """The draws of α, or None if the prior does not depend on α."""
        return self.values["alpha"] if self.model.weight_prior.has_alpha else None

    @property
    def beta(self) -> Array:
        return np.asarray(self.values["beta"])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw some prior curves and the range of prior observations, and return the axes."""
        from truecurve.inference.plotting.figures import plot_prior

        return plot_prior(self.model.design.domain, self.rows, self.curve, self.t, self.is_observed, ax)

    def __repr__(self) -> str:
        return f"{len(self.t):,} prior draws of {len(self.rows):,} rows from {self.model}"


@limit_blas_threads
def prior_predictive(
    model: Model,
    x: Any,
    t: Any = None,
    *,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
    draws: int = 500,
    seed: int | None = None,
) -> PriorDraws:
    """Draw weights, curves and observations at x from the prior of the plain PyMC model.

    A default prior takes its scale from data, so pass `t`, or pass the `.model` of a fit.
    """
    if isinstance(getattr(model, "prior", None), Flat):
        raise ValueError(_FLAT_PRIOR_MESSAGE)
    if t is None and _has_data_scaled_prior(model, sigma is not None):
        raise ValueError("The default prior takes its scale from data. Give t, or pass the .model of a fit.")
    rows = as_rows(
        x,
        np.zeros(len(read_column("x", x).values)) if t is None else t,
        sigma,
        exposure=exposure,
        trials=trials,
        sigma_x=sigma_x,
    )
    check_array_size("draws x rows", validate_integer("draws", draws, 1) * len(rows), "Ask for fewer draws.")
    model = summarize_data(model, rows).model
    if not model.is_proper:
        raise ValueError(_FLAT_PRIOR_MESSAGE)
    rows = model.convert_rows(rows)
    return PriorDraws(model, rows, t is not None, draw_prior(model, rows, draws, resolve_seed(seed)))


def _has_data_scaled_prior(model: Model, has_sigma: bool) -> bool:
    if isinstance(model, BoundModel):
        return not model.has_priors and _has_data_scaled_prior(model.stated, has_sigma)
    if not isinstance(model, Specification):
        return False  # an invalid model is rejected later, with the rows
    return model.has_default_prior or (model.user_level is None and (model.relative_sigma or not has_sigma))
