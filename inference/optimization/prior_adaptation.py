"""Adapts the priors of a user's function to its least-squares optimum, without changing the prior on curves."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.optimization.bounded_projection import BoundedProjection
from truecurve.inference.optimization.search import find_optima
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.exchangeability import find_exchangeable_groups
from truecurve.models.nonlinear.positive_prior import get_positive_priors
from truecurve.models.nonlinear.symmetry import find_reflection, find_shift
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.nonlinear.user_formula import compute_function_cost, list_started_terms
from truecurve.models.priors.bounded import MultiscaleUniform, Uniform
from truecurve.models.priors.cauchy import Cauchy
from truecurve.models.priors.prior import Prior
from truecurve.models.summary import DataSummary

_NEAR_ZERO_FRACTION = 0.01  # of a prior's range
_POOR_FIT_RATIO = 0.5  # residual over total sum of squares
_MIN_SIGN_CHI2 = 25.0  # increase in χ² with a parameter fixed at 0, above which its sign is determined
_MAX_SCALE_RATIO = 1e3  # between an estimate and the scale of a default Cauchy prior
_LOCAL_SCALE = 0.01  # relative spread of the values at which a symmetry is tested
_MAX_STEPS, _TOLERANCE = 25, 0.01


def adapt_priors(data: DataSummary) -> DataSummary:
    """Keep one of each set of equivalent solutions, and give logarithmic coordinates to estimates near 0."""
    if data.is_prebound or compute_function_cost(data.model.design):
        return data
    data = _adapt_coordinates(_remove_reflections(_adapt_cauchy_priors(data)))
    for term, key in _list_uniform_parameters(data):
        data = _centre_periodic_range(data, term, key)
    return _rescale_positive_coefficients(data)


def _rescale_positive_coefficients(data: DataSummary) -> DataSummary:
    """Centre the coordinate of each `Positive()` coefficient on its order of magnitude."""
    priors = get_positive_priors(data.model.design)
    if not priors or not (
        bounded := BoundedProjection.from_projection(VariableProjection(data.model, data.all_rows))
    ):
        return data
    magnitudes = bounded.estimate_magnitudes(find_optima(data).points[:1])
    scales = {key: max(magnitudes[name] for name in _list_exchangeable(data, key)) for key in priors}
    return _replace_settings(data, {key: replace(priors[key], scale=scales[key]) for key in priors})


def _adapt_cauchy_priors(data: DataSummary) -> DataSummary:
    """Truncate each to one sign or one cycle that gives every curve, and rescale a default that is far off."""
    priors = [
        (term, key, setting, start.is_default)
        for term, _, start in list_started_terms(data.model.design)
        for key, setting in zip(term.keys, term.settings, strict=True)
        if isinstance(setting, Cauchy)
    ]
    if not priors:
        return data
    estimates, adapted = _find_estimates(data), dict[str, float | Prior]()
    for term, key, prior, is_default in priors:
        estimate, is_shared = estimates[key], len(_list_exchangeable(data, key)) > 1
        local = _localize_priors(term, estimates)
        if half := _select_half(data, local, key, prior):
            adapted[key] = prior = half
            estimates[key] = estimate = abs(estimate) if half.low == 0 else -abs(estimate)
        if is_shared:
            continue
        if cycle := _select_cycle(data, local, key, prior, estimate):
            adapted[key] = cycle
        elif (
            is_default
            and estimate
            and abs(np.log(abs(estimate) / prior.scale)) > np.log(_MAX_SCALE_RATIO)
            and _is_sign_determined(data, key)
        ):
            adapted[key] = replace(prior, location=estimate, scale=abs(estimate))
    return _restart_at_estimates(_replace_settings(data, adapted), estimates) if adapted else data


def _localize_priors(term: NonlinearTerm, estimates: dict[str, float]) -> NonlinearTerm:
    """`term` with narrow priors at the estimates, since most of a wide prior may give a constant curve."""
    settings = (
        Cauchy(estimates[key], _LOCAL_SCALE * abs(estimates[key]) or 1.0)
        if key in term.free_keys
        else setting
        for key, setting in zip(term.keys, term.settings, strict=True)
    )
    return replace(term, settings=tuple(settings))


def _select_half(data: DataSummary, term: NonlinearTerm, key: str, prior: Cauchy) -> Cauchy | None:
    """`prior` on the sign of its location, if the other sign gives no other curves."""
    half = replace(prior, low=0.0) if prior.location >= 0 else replace(prior, high=0.0)
    is_covered = prior.low < 0 < prior.high and half.high - half.low >= max(prior.high, -prior.low)
    is_redundant = is_covered and _is_symmetry(data, find_reflection(term, key, data.sample_rows.x.values))
    return half if is_redundant else None


def _select_cycle(
    data: DataSummary, term: NonlinearTerm, key: str, prior: Cauchy, estimate: float
) -> Cauchy | None:
    """`prior` on the shortest range about `estimate` that gives every curve, if the parameter is periodic."""
    shift, signs = find_shift(term, key, prior.high - prior.low, data.sample_rows.x.values)
    cycle = replace(prior, low=estimate - shift / 2, high=estimate + shift / 2)
    return (
        cycle if _is_symmetry(data, signs) and prior.low <= cycle.low and cycle.high <= prior.high else None
    )


def _find_estimates(data: DataSummary) -> dict[str, float]:
    values = VariableProjection(data.model, data.sample_rows).to_values(find_optima(data).points[:1])
    return {key: float(value[0]) for key, value in values.items()}


def _restart_at_estimates(data: DataSummary, estimates: dict[str, float]) -> DataSummary:
    """Start the next search at `estimates`, since the initial values may lie outside the adapted priors."""
    terms = list(data.model.design.terms)
    for term, formula, start in list_started_terms(data.model.design):
        values = start.values | {
            name: estimates[key] for name, key in zip(term.formula_keys, term.keys, strict=True)
        }
        terms[terms.index(term)] = replace(
            term, formula=replace(formula, start=replace(start, values=values))
        )
    return replace(data, model=replace(data.model, design=replace(data.model.design, terms=tuple(terms))))


def _list_uniform_parameters(data: DataSummary) -> list[tuple[NonlinearTerm, str]]:
    return [
        (term, key)
        for term, _ in list_nonlinear_terms(data.model.design)
        for key, setting in zip(term.keys, term.settings, strict=True)
        if term.formula.has_offset and type(setting) is Uniform
    ]


def _get_bounds(term: NonlinearTerm, key: str) -> tuple[float, ...]:
    prior = term.settings[term.keys.index(key)]
    assert isinstance(prior, Prior)
    return prior.bounds


def _replace_settings(data: DataSummary, settings: dict[str, float | Prior]) -> DataSummary:
    if not settings:
        return data
    terms = tuple(
        replace(term, settings=tuple(map(settings.get, term.keys, term.settings, strict=True)))
        if isinstance(term, NonlinearTerm)
        else term
        for term in data.model.design.terms
    )
    return replace(data, model=replace(data.model, design=replace(data.model.design, terms=terms)))


def _is_symmetry(data: DataSummary, signs: Array | None) -> bool:
    """Whether `signs` preserve the prior: negating a linear coefficient needs a prior symmetric about 0."""
    prior = data.model.weight_prior
    return signs is not None and bool((signs > 0).all() or prior.is_default or not prior.target.any())


def _remove_reflections(data: DataSummary) -> DataSummary:
    """Keep the positive half of a range ±a, if the negative half gives the same curves."""
    priors: dict[str, float | Prior] = {}
    for term, key in _list_uniform_parameters(data):
        low, high = _get_bounds(term, key)
        if low == -high and _is_symmetry(data, find_reflection(term, key, data.sample_rows.x.values)):
            priors[key] = Uniform(0, high)
    return _replace_settings(data, priors)


def _list_exchangeable(data: DataSummary, key: str) -> list[str]:
    """`key` and the parameters exchangeable with it, which must share one prior."""
    groups = (
        keys
        for group in find_exchangeable_groups(data.model.design)
        for keys in zip(*(term.keys for term in group), strict=True)
    )
    return next((list(keys) for keys in groups if key in keys), [key])


def _centre_periodic_range(data: DataSummary, term: NonlinearTerm, key: str) -> DataSummary:
    """Shrink a full-period range to the shortest that gives every curve, centred on a positive amplitude.

    Exchangeable phases share one range, whose bounds lie in the largest gap between their estimates.
    """
    (low, high), keys = _get_bounds(term, key), _list_exchangeable(data, key)
    shift, signs = (
        find_shift(term, key, high - low, data.sample_rows.x.values) if key == keys[0] else (0.0, None)
    )
    if signs is None or not _is_symmetry(data, signs):
        return data
    projection, point = VariableProjection(data.model, data.sample_rows), find_optima(data).points[:1]
    estimates = np.array([projection.to_values(point)[name][0] for name in keys])
    offsets = np.append(np.sort((estimates - estimates[0]) % shift), shift)
    gap_index = np.diff(offsets).argmax()
    centre = float(estimates[0] + offsets[gap_index : gap_index + 2].mean() - shift / 2)
    (columns,) = (columns for other, columns in list_nonlinear_terms(data.model.design) if key in other.keys)
    if (signs < 0).any() and projection.solve_weights(point)[columns][signs.argmin()] < 0:
        centre += shift if centre < (low + high) / 2 else -shift
    return _replace_settings(data, dict.fromkeys(keys, Uniform(centre - shift / 2, centre + shift / 2)))


def _adapt_coordinates(data: DataSummary) -> DataSummary:
    """Use `MultiscaleUniform` for values orders of magnitude below their range, which a uniform scan misses."""
    bounds = {key: _get_bounds(term, key) for term, key in _list_uniform_parameters(data)}
    bounds = {key: (low, high) for key, (low, high) in bounds.items() if low <= 0 <= high}
    if not bounds:
        return data
    rows, rss = data.all_rows, find_optima(data).rss[0]
    tss = np.sum(((rows.t - np.average(rows.t, weights=rows.noise_scale**-2.0)) / rows.noise_scale) ** 2)
    if not _list_near_zero(data, bounds) and rss < _POOR_FIT_RATIO * tss:
        return data
    priors: dict[str, float | Prior] = {key: MultiscaleUniform(*limits) for key, limits in bounds.items()}
    multiscale = _replace_settings(data, priors)
    if find_optima(multiscale).rss[0] > rss * (1 + 1 / len(rows)):
        return data
    keys = [key for key in _list_near_zero(multiscale, bounds) if _is_sign_determined(multiscale, key)]
    keys = [key for key in keys if set(_list_exchangeable(data, key)) <= set(keys)]
    return (
        multiscale
        if len(keys) == len(priors)
        else _replace_settings(data, {key: priors[key] for key in keys})
    )


def _list_near_zero(data: DataSummary, bounds: dict[str, tuple[float, ...]]) -> list[str]:
    values = VariableProjection(data.model, data.sample_rows).to_values(find_optima(data).points[:1])
    return [
        key for key, (low, high) in bounds.items() if abs(values[key][0]) < _NEAR_ZERO_FRACTION * (high - low)
    ]


def _is_sign_determined(data: DataSummary, key: str) -> bool:
    """Whether fixing `key` at 0 raises χ² by at least `_MIN_SIGN_CHI2`."""
    optima, restricted = (
        find_optima(data),
        VariableProjection(_replace_settings(data, {key: 0.0}).model, data.all_rows),
    )
    start = np.delete(
        optima.points[:1],
        list(VariableProjection(data.model, data.sample_rows).free_parameters).index(key),
        axis=1,
    )
    with np.errstate(all="ignore"):
        (residuals,) = restricted.run_levenberg_marquardt(start, _MAX_STEPS, _TOLERANCE)[1]
        return not len(residuals) * np.log(residuals @ residuals / optima.rss[0]) < _MIN_SIGN_CHI2
