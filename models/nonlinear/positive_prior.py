"""The prior of the `Positive()` coefficients: each is HalfNormal(s(θ)), with s its sd under the default prior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.coefficients import restore_weights
from truecurve.models.nonlinear.columns import (
    CHUNK_ELEMENTS,
    evaluate_term_columns,
    get_nonlinear_mask,
    list_nonlinear_terms,
)
from truecurve.models.nonlinear.gram_schmidt import orthonormalize
from truecurve.models.nonlinear.term import Formula, NonlinearTerm
from truecurve.models.nonlinear.weight_map import get_inner_product_arrays
from truecurve.models.priors.coefficient import PositiveCoefficient
from truecurve.models.priors.prior import ParameterValues, Prior, get_batch_size, select_batch


def get_positive_priors(design: Design) -> dict[str, PositiveCoefficient]:
    return {
        key: setting
        for term, _ in list_nonlinear_terms(design)
        for key, setting in zip(term.keys, term.settings, strict=True)
        if isinstance(setting, PositiveCoefficient)
    }


def replace_positive_priors(design: Design, priors: Mapping[str, Prior]) -> Design:
    terms = tuple(
        replace(term, settings=tuple(map(priors.get, term.keys, term.settings, strict=True)))
        if isinstance(term, NonlinearTerm)
        else term
        for term in design.terms
    )
    return replace(design, terms=terms) if priors else design


def compute_default_sds(
    formulas: Sequence[Formula],
    columns: list[Any],
    arrays: Mapping[str, Any],
    prior_parameters: Any,
    has_fixed: bool,
    xp: Any,
) -> Any:
    """The sd of each column's coefficient under the default prior, along the last axis.

    :param arrays: As for `orthonormalize`.
    :param prior_parameters: Those of any `PositiveCoefficient` of the model.
    """
    curve_rms, t_range = prior_parameters[1], prior_parameters[2]
    max_sds = np.array(
        [formula.max_coefficient_sd for formula in formulas for _ in formula.coefficient_names]
    )
    arrays = {**arrays, "ridge": curve_rms / t_range * (1 / max_sds)}
    coefficients = orthonormalize(columns, None, arrays, has_fixed, xp).coefficients
    return curve_rms * xp.sqrt(sum(row**2 for row in coefficients))


@np.errstate(all="ignore")
def compute_log_prior_ratios(design: Design, values: ParameterValues) -> dict[str, Array]:
    """For each `Positive()` coefficient h, log p(h | θ) minus the log density of its reference distribution."""
    if not (priors := get_positive_priors(design)):
        return {}
    shape = np.shape(values[next(iter(priors))])
    sds = compute_positive_sds(design, {key: np.ravel(value) for key, value in values.items()})
    ratios = {}
    for key, prior in priors.items():
        value, sd = values[key], sds[key].reshape(shape)
        log_density = np.log(2 / np.pi) / 2 - np.log(sd) - (value / sd) ** 2 / 2
        ratio = log_density - prior.compute_log_density(value)
        ratios[key] = np.where(ratio < np.inf, ratio, -np.inf)  # NaN or infinite after an overflow
    return ratios


def compute_positive_sds(design: Design, values: ParameterValues) -> dict[str, Array]:
    priors, product = get_positive_priors(design), design.inner_product
    assert product is not None
    (restored, indices), arrays = restore_weights(design, priors), get_inner_product_arrays(design)
    formulas = [term.formula for term, _ in list_nonlinear_terms(restored)]
    parameters, mask = next(iter(priors.values())).parameters, get_nonlinear_mask(restored)
    sds = np.empty((get_batch_size(values), restored.size))
    for chunk in iter_chunks(len(sds), CHUNK_ELEMENTS // len(product.x)):
        batch = select_batch(values, chunk)
        columns = evaluate_term_columns(restored, "value", product.x, batch, all_terms=True)[0]
        sds[chunk, mask] = compute_default_sds(
            formulas, columns, arrays, parameters, bool(product.fixed_columns), np
        )
    return {key: sds[:, index] for key, index in indices.items()}
