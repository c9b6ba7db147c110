"""Converts a version 1 file to the state of version 2.

Version 1 stored the model specification and the reduction of the initial rows. Loading rebuilt the basis and
the default prior from those, by rules that have since changed. Only this module keeps those rules.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import solve_triangular

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.common.schema import Record
from truecurve.inference.mcmc.sampling import Provenance
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.models.bases.basis import assemble_design
from truecurve.models.bases.design import Design
from truecurve.models.bases.polynomial import NewtonTerm, build_newton_term, expand_newton_basis
from truecurve.models.bases.spline import SecondDifferenceTerm, SlopeTerm, Spline
from truecurve.models.bases.term import Term
from truecurve.models.bound import BoundModel, bind_without_priors
from truecurve.models.data.columns import Column
from truecurve.models.data.domain import Domain
from truecurve.models.data.reduction import Reduction
from truecurve.models.data.rows import Rows
from truecurve.models.data.sample import RowSample
from truecurve.models.likelihoods.likelihood import LikelihoodContext
from truecurve.models.model import CurveModel
from truecurve.models.priors.level import NoiseLevel
from truecurve.models.priors.positive import Exponential, Gamma
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.priors.weights import WeightPrior, build_user_prior
from truecurve.models.summary import DataSummary
from truecurve.serialization import version2

_FIXED_SD = 2.5  # of the intercept and of a spline's slope, in sds of t
_NOISE_FLOOR = 1e-8  # in sds of t


def decode_state(record: Record, functions: Sequence[Any]) -> dict[str, Any]:
    arrays, header = record.arrays, _number_functions(record.header, count())
    for name in ("first", "all"):
        header[name] |= {"type": "reduction", "triangle": {"type": "array", "name": f"{name}_triangle"}}
    for name in header.keys() & {"diagnostics", "audit"}:
        header[name] |= {"type": name}
    header = version2.decode_state(Record(header, arrays), functions)
    initial, reduction = header["first"], header["all"]
    design = _build_design(header["model"], Domain(header["axis"], arrays["landmarks"]))
    rows = Rows(Column(arrays["kept_x"]), arrays["kept_t"], arrays.get("kept_sigma"), header["t_name"])
    model = bind_without_priors(header["model"], design, initial, rows)
    indices = np.arange(len(rows))
    if len(rows) != reduction.row_count:  # adjacent pairs whose row indices were not stored
        indices = indices + indices // 2 - 2 * len(rows)
    sample = RowSample(rows, indices)
    model = model if header["kind"] == "likelihood" else _bind_priors(model, initial)
    state = (
        header
        | arrays
        | {
            "data": DataSummary(
                reduction, sample, sample[indices[:0]], arrays["range"], model, is_prebound=True
            )
        }
    )
    if header["kind"] == "mode":
        state |= header["mode"] | {"values": {name: header["mode"][name] for name in ("alpha", "beta")}}
    if header["kind"] == "sampled":
        values = {name: arrays[f"draws_{name}"] for name in model.free_parameters}
        state["draws"] = PosteriorDraws(arrays["draws_weights"], arrays["draws_coordinates"], values)
        state["statistics"] = {
            name.removeprefix("statistic_"): array
            for name, array in arrays.items()
            if name.startswith("statistic_")
        }
        method, is_plain, seed = header["run"]
        state["run"] = Provenance(method, is_plain, seed, header["diagnostics"], header["audit"])
    return state


def _number_functions(item: Any, counter: Any) -> Any:
    """Number the user's functions in order of appearance, as version 1 matched them."""
    if isinstance(item, list):
        return [_number_functions(child, counter) for child in item]
    if not isinstance(item, dict):
        return item
    if item.get("type") == "function":
        return item | {"number": next(counter)}
    return {name: _number_functions(child, counter) for name, child in item.items()}


def _build_design(spec: CurveModel, domain: Domain) -> Design:
    groups: list[tuple[Term, ...]] = []
    intercept = spec.basis.has_constant
    for part in spec.basis.parts:
        if isinstance(part, Spline):
            line = build_newton_term(domain, 1, intercept)
            differences = SecondDifferenceTerm(
                np.linspace(*domain.get_range("Spline"), part.knots), through_origin=False, is_extended=False
            )
            groups.append((SlopeTerm(line.name, line.nodes, line.scales), differences))
        else:
            groups.append(part.build_terms(domain, intercept))
    return assemble_design(groups, intercept, domain)


def _bind_priors(model: BoundModel, initial: Reduction) -> BoundModel:
    spec, design, base_noise = model.stated, model.design, model.noise
    t_norm = float(compute_euclidean_norms(initial.r_factor[design.centred_rows, -1]))
    sd = t_norm / np.sqrt(initial.row_count)
    default = NoiseLevel(
        FreeParameter("beta", Exponential(mean=sd or 1.0), "noise_sd"),
        f"the default prior of version 0.1, noise sd ~ Exponential(mean {sd:.4g})",
    )
    level = (spec.user_level or default) if base_noise.has_level else model.level
    if isinstance(level.beta, FreeParameter) and not isinstance(spec.beta, Gamma):
        level = replace(level, variance_floor=(_NOISE_FLOOR * sd) ** 2)
    prior = (
        _build_default_prior(design, initial, t_norm)
        if spec.has_default_prior
        else build_user_prior(design, spec.prior, spec.alpha)
    )
    noise = (spec.noise or base_noise).bind(
        LikelihoodContext(base_noise, design.domain, initial.row_count, sd)
    )
    return replace(model, weight_prior=prior, noise=noise, level=level, has_priors=True)


def _build_default_prior(design: Design, initial: Reduction, t_norm: float) -> WeightPrior:
    """The curve's mean and a spline's slope were N(0, 2.5²). Each other term had unit total variance when α = 1."""
    rows = np.zeros((design.size, design.size))
    target = np.zeros(design.size)
    is_penalized = np.zeros(design.size, bool)
    if design.intercept:
        mean = np.sign(initial.r_factor[0, 0]) * initial.r_factor[0] / (_FIXED_SD * t_norm)
        rows[0], target[0] = mean[:-1], mean[-1]
    for term, indices in zip(design.terms, design.slices, strict=True):
        centered = initial.design_factor[design.centred_rows, indices]
        factor = (
            np.diag(compute_euclidean_norms(centered, axis=0))
            if term.is_standardized
            else _build_standardizer(term, design)
        )
        is_penalized[indices] = not isinstance(term, SlopeTerm)
        sd = _FIXED_SD if isinstance(term, SlopeTerm) else term.prior_sd
        rows[indices, indices] = (
            factor * np.linalg.norm(solve_triangular(factor, centered.T, trans="T")) / (sd * t_norm)
        )
    description = "the default of version 0.1, on standardised data"
    if not is_penalized.any():
        return WeightPrior(rows, target, ~is_penalized, 1.0, description)
    return WeightPrior(
        rows, target, is_penalized, FreeParameter("alpha", Exponential(mean=1.0), "weight_sd"), description
    )


def _build_standardizer(term: Term, design: Design) -> Array:
    """The map from c to weights with equal prior variance: for a polynomial, those of √(2j+1) P_j(u) / j."""
    if not isinstance(term, NewtonTerm):
        return np.diag(1 / term.relative_sds)
    low, high = design.domain.low, design.domain.high
    half_width = (high - low) / 2 or 1.0
    nodes, scales = (term.nodes - low) / half_width - 1, term.scales * half_width
    if design.intercept:
        coefficients = expand_newton_basis(legendre.legmulx, nodes, scales)[1:, 1:]
    else:
        coefficients = expand_newton_basis(legendre.legmulx, nodes[1:], scales[1:])
    power = np.arange(1, len(nodes) + 1)[:, None]
    return np.asarray(coefficients * power / np.sqrt(2 * power + 1))
