"""The posterior of a user's PyMC or Bambi model, computed without MCMC.

The modules here need PyMC, so they are imported on first use.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.threads import limit_blas_threads

if TYPE_CHECKING:
    from truecurve.validation.pymc_graph.posterior import ModelPosterior


@limit_blas_threads
def analytic_from_pymc(pm_model: Any, *, starts: Any = None, progress: bool = True) -> "ModelPosterior":
    """The posterior of a PyMC or Bambi model, without MCMC.

    Up to 12 unknowns are integrated numerically. The others must be Gaussian given those, or independent given those,
    or one discrete scalar, or up to 200 coefficients with Gaussian priors. The model's graph shows which.
    If all are Gaussian, the result is a closed form, which also has `weights`, `covariance` and `weight_sd`.
    It checks a sampler, not the model's code.

    :param starts: Draws, as a tree or an array, that reach modes which the search misses.
    :param progress: Show a progress bar if the work is slow, in a terminal or a notebook.
    :raises ValueError: If the model is intractable, or if its log density, a parameter or a deterministic
        differs from PyTensor's value at a point of the posterior.
    """
    with pymc_guard(), np.errstate(all="ignore"):
        from truecurve.validation.pymc_graph.model_graph import ModelGraph
        from truecurve.validation.pymc_graph.selection import compute_reference
        from truecurve.validation.pymc_graph.structure import ModelStructure

        return compute_reference(
            ModelStructure.from_model_graph(ModelGraph.from_model(pm_model)), starts, progress
        )
