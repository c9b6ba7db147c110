"""Binds a model to grouped rows. Its priors do not depend on `shared`, so that evidences can be compared."""

from dataclasses import replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bound import BoundModel
from truecurve.models.data.labels import check_same_labels
from truecurve.models.data.rows import Rows, as_rows
from truecurve.models.groups.labels import read_groups
from truecurve.models.groups.model import GroupedModel
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.curves import build_term_matrices
from truecurve.models.nonlinear.positive_prior import (
    compute_positive_sds,
    get_positive_priors,
    replace_positive_priors,
)
from truecurve.models.nonlinear.weight_map import to_term_weights
from truecurve.models.priors.positive import HalfNormal
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.models.priors.weights import WeightPrior
from truecurve.models.specification import Specification
from truecurve.models.summary import Model, Purpose, check_model_type, summarize_data

MAX_GROUPS = 10_000
_SCAN_COUNT, _MAX_SCAN_ROWS = 256, 256
_MIN_EXPLAINED_FRACTION = 0.9  # of a group's variance, for its weights to widen the prior
_SD_FACTOR = 0.5  # of the g-prior's sd, which does not follow a shrinking column here


def bind_groups(
    model: Model, x: Any, t: Any, group: Any, purpose: Purpose = "posterior", **columns: Any
) -> GroupedModel:
    """`columns` are sigma and the other per-row arguments."""
    check_model_type(model)
    spec = model if isinstance(model, Specification) else model.stated
    check_same_labels(x=x, t=t, group=group)
    rows = as_rows(x, t, **columns)
    codes, labels = _read_row_groups(group, rows)
    bound = summarize_data(replace(spec, shared=()), rows, purpose).model
    _check_support(bound)
    grouped = GroupedModel(bound, bound.convert_rows(rows), codes, labels, spec.shared)
    choices = [name for name, is_used in zip(grouped.names, grouped.is_curve_entry, strict=True) if is_used]
    for name in spec.shared:
        if name not in grouped.names:
            raise ValueError(
                f"shared names {name!r}, which is not a free parameter. Choose from: {', '.join(choices)}."
            )
    return grouped if bound.design.inner_product is None else replace(grouped, model=_freeze_prior(grouped))


def _read_row_groups(group: Any, rows: Rows) -> tuple[Array, tuple[Any, ...]]:
    codes, labels = read_groups(group)
    if len(codes) != (row_count := len(rows) + rows.omitted_count):
        raise ValueError(f"group has {len(codes):,} rows and t has {row_count:,}; give one label per row.")
    present, codes = np.unique(codes[rows.input_indices], return_inverse=True)
    if len(present) > MAX_GROUPS:
        raise ValueError(
            f"There are {len(present):,} groups, and the limit is {MAX_GROUPS:,}. Use fit_batch()."
        )
    return codes, tuple(labels[present].tolist())


def _check_support(model: BoundModel) -> None:
    noise = model.stated.noise or model.noise
    if not (
        noise.is_independent
        and noise.has_row_factors
        and type(noise).compute_scale is Likelihood.compute_scale
    ):
        raise ValueError(
            "group= takes independent Gaussian, Student-t, proportional or count noise; this model's is "
            f"{type(noise).__name__}. Use fit_batch() for separate fits."
        )
    for term, _ in list_nonlinear_terms(model.design):
        if getattr(term.formula, "context", None):
            raise ValueError(
                f"group= needs a function whose value at one x does not depend on the other x, "
                f"unlike {term.formula.kind}."
            )


def _freeze_prior(grouped: GroupedModel) -> BoundModel:
    """Replace the g-prior, which depends on θ, with independent priors as wide as it is at a typical group's θ."""
    model, prior = grouped.model, grouped.model.weight_prior
    values, estimates = _scan_groups(grouped)
    inverse, count = np.linalg.inv(prior.matrix), len(grouped)
    centre, *shifted = (
        to_term_weights(model.design, np.tile(inverse @ prior.target + step, (count, 1)), values)
        for step in [0.0, *inverse.T[~prior.is_penalized]]
    )
    means = np.median(centre, axis=0)
    sds = np.sqrt(np.median(sum(((each - centre) ** 2 for each in shifted), 0 * centre), axis=0)) * _SD_FACTOR
    sds = np.maximum(sds, np.abs(estimates - means).max(axis=0, initial=0))
    sds[prior.is_penalized] = 1.0
    description = "the default: independent and Gaussian, as wide as Zellner's g-prior for a typical group"
    frozen = WeightPrior(
        np.where(prior.is_penalized[:, None], prior.matrix, np.diag(1 / sds)),
        np.where(prior.is_penalized, prior.target, means / sds),
        prior.is_penalized,
        prior.alpha,
        description,
    )
    positive_sds = compute_positive_sds(model.design, values) if get_positive_priors(model.design) else {}
    priors = {key: HalfNormal(float(np.median(sd))) for key, sd in positive_sds.items()}
    design = replace(replace_positive_priors(model.design, priors), inner_product=None)
    return replace(model, design=design, weight_prior=frozen)


@np.errstate(all="ignore")
def _scan_groups(grouped: GroupedModel) -> tuple[ParameterValues, Array]:
    """Each group's best θ among draws of the prior, and the least-squares weights of the groups that it fits well."""
    model, generator = grouped.model, np.random.default_rng(0)
    values = model.space.add_fixed(
        {
            key: parameter.to_value(parameter.normal_to_coordinate(generator.standard_normal(_SCAN_COUNT)))
            for key, parameter in model.curve_parameters.items()
        }
        | {"beta": np.ones(_SCAN_COUNT)},
        (_SCAN_COUNT,),
    )
    observed = model.noise.bind_rows(grouped.rows).start_linearization().rows.t
    best, estimates = np.empty(len(grouped), int), []
    for indices, all_rows in grouped.blocks:
        rows = all_rows[:, :: 1 + all_rows.shape[1] // _MAX_SCAN_ROWS]
        columns, offset = build_term_matrices(model.design, "value", grouped.rows.x.values[rows[0]], values)
        columns = np.nan_to_num(columns, posinf=0, neginf=0)
        norms = np.abs(columns).max(axis=1, keepdims=True, initial=1e-300)
        inverses = np.linalg.pinv(columns / norms, 1e-8) / norms.mT
        for index, t in zip(indices, observed[rows], strict=True):
            weights = np.matvec(inverses, t - offset)
            rss = np.fmin(np.sum((t - offset - np.matvec(columns, weights)) ** 2, axis=1), np.inf)
            best[index] = rss.argmin()
            if len(t) > len(grouped.names) and rss.min() < (1 - _MIN_EXPLAINED_FRACTION) * len(t) * t.var():
                estimates.append(weights[best[index]])
    return select_batch(values, best), np.reshape(estimates, (len(estimates), grouped.weight_count))
