"""The user's model: a basis, a prior and a likelihood."""

from typing import Any

from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.schema import stored
from truecurve.models.data.columns import as_column
from truecurve.models.data.domain import build_domain
from truecurve.models.data.rows import as_rows
from truecurve.models.groups.binding import bind_groups
from truecurve.models.specification import Specification
from truecurve.models.summary import summarize_data


@stored(
    "CurveModel", "basis", "alpha", "beta", "prior", "noise", "noise_sd", "relative_sigma", "log_x", "shared"
)
class CurveModel(Specification):
    """t ~ N(wᵀφ(x), 1/β) with w ~ N(0, α⁻¹I). It holds no data.

    :param basis: φ: a basis, a sum of bases, or a function from x to columns.
    :param alpha: The precision of the weights, the constant included: a number or a `Gamma` prior, both
        in the data's units. If omitted, the default prior is used, which leaves a line, a quadratic and
        other interpretable weights unpenalized, and infers α for the remaining weights.
    :param beta: The precision of the noise: a number, a `Gamma` prior, or `Flat()` for a flat prior on the
        noise sd. If omitted, it is inferred under a weak prior.
    :param prior: `Normal(mean, sd)` or `Flat()`, in place of `alpha`.
    :param noise: The likelihood, such as `StudentT(dof)` for outliers, `Poisson()` for counts or `Binomial()` for
        proportions. The noise is Gaussian otherwise.
    :param noise_sd: β^-½, in place of `beta`: a number, or a prior such as `HalfNormal(2)`.
    :param relative_sigma: Error bars give only the rows' relative sds, so the noise sd is sigma / √β.
        Otherwise the noise sd is sigma.
    :param log_x: Evaluate the basis at log x, so its widths and periods are in log x. Knots, centres, new
        points, derivatives and integrals stay in x, which must be positive.
    :param shared: With `group=`, the names of the parameters that all groups have in common, as in a summary. The
        noise is always shared.
    """

    def to_pymc(
        self,
        x: Any,
        t: Any,
        *,
        group: Any = None,
        sigma: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sigma_x: Any = None,
    ) -> Any:
        """The plain `pm.Model`, a row per observation, with the variables "x", "w", "curve" and "t".

        With `group`, each parameter of a summary is a variable, with the dimension "group" unless it is shared.
        """
        columns = {"sigma": sigma, "exposure": exposure, "trials": trials, "sigma_x": sigma_x}
        if group is not None:
            with pymc_guard():
                from truecurve.models.pymc.grouped import declare_grouped_model

                return declare_grouped_model(bind_groups(self, x, t, group, **columns))
        return summarize_data(self, as_rows(x, t, **columns)).model.to_pymc(x, t, **columns)

    def design_matrix(self, x: Any) -> Array:
        """Φ at x, with any range or knots taken from this x. A fit's `.model` keeps those of the fit."""
        column = as_column("x", x)
        domain = self.transform_domain(build_domain(column))
        return self.basis.build_design(domain).compute_basis(domain.axis.to_numbers(column))
