"""Rejects a model with nonlinear terms in which two parameters would share a name."""

import numpy as np

from truecurve.models.bases.design import Design
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.parameters import check_unique


def check_unique_names(design: Design, noise: Likelihood) -> None:
    """Raise ValueError if two names in the summary, or two parameter keys, are equal."""
    if terms := [term for term, _ in list_nonlinear_terms(design)]:
        term_names = [name for term in terms for name in term.parameter_labels.values()]
        noise_names = noise.report_free_parameters(dict.fromkeys(noise.parameters, np.ones(1)))
        check_unique(
            [*design.labels, *term_names, *noise_names, "weight_sd", *["noise_sd"] * noise.has_level]
        )
        check_unique(key for term in terms for key in term.keys)
