"""Summary tables of a fit's parameters and of derived quantities."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array, compute_euclidean_norms, compute_weighted_quantiles
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.mixture import SD_LEVELS
from truecurve.inference.posterior.mixture_posterior import MixturePosterior
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.inference.results.elementwise import apply_elementwise
from truecurve.models.bound import BoundModel
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.curves import get_parameter_labels
from truecurve.models.nonlinear.quantities import TermQuantities, to_identifier
from truecurve.models.priors.prior import ParameterValues

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_COUNT, _MAX_ELEMENTS = 2**16, 2**23  # quantiles of a derived quantity are accurate to about 0.005 sd
_SUMMARY_SAMPLE_COUNT = 2**14  # for a term's quantities that depend on its weights
MAX_INVALID_MASS = 1e-3  # posterior mass on which a derived quantity may be undefined


def summarize_parameters(
    posterior: PosteriorDistribution, probability: float, include_quantities: bool = True
) -> "pd.DataFrame":
    """One row per parameter: the weights, then those of the nonlinear terms, the noise and the prior.

    The terms' derived quantities follow, unless `include_quantities` is False.
    """
    model, levels = posterior.model, get_summary_levels(probability)
    others = get_other_parameters(model, posterior.values)
    names = [*model.design.labels, *others]
    if isinstance(posterior, PointEstimate):
        display_names = get_parameter_labels(model.design)
        errors = {
            display_names.get(key, key): float(compute_euclidean_norms(row))
            for key, row in posterior.parameter_roots.items()
        }
        sd = np.array([*posterior.w.sd, *(errors.get(name, np.nan) for name in others)])
        rows = _build_wald_rows(posterior, np.concatenate([posterior.w.mean, *others.values()]), sd, levels)
    else:
        rows = _summarize_posterior(posterior, levels)
    if include_quantities and (quantities := TermQuantities.from_design(model.design, names)).by_name:
        names += quantities.by_name
        rows = np.vstack([rows, _summarize_quantities(posterior, quantities, levels)])
    return _add_date_column(model, build_summary_table(names, rows))


def summarize_derived(
    posterior: PosteriorDistribution, function: Callable[..., Any], probability: float
) -> "pd.DataFrame":
    model, levels = posterior.model, get_summary_levels(probability)
    names = [*model.design.labels, *get_other_parameters(model, posterior.values)]
    quantities = TermQuantities.from_design(model.design, names)
    arguments = match_arguments(function, names, quantities.by_name)
    used = {name: each for name, each in quantities.by_name.items() if name in arguments.values()}
    uses_weights = set(arguments.values()) & set(model.design.labels) or any(
        quantity.uses_weights for quantity in used.values()
    )

    def evaluate(weights: Array | None, values: ParameterValues, masses: Array | None = None) -> Array:
        by_name = {} if weights is None else dict(zip(model.design.labels, weights.T, strict=True))
        by_name |= get_other_parameters(model, values) | quantities.evaluate(used, weights, values, masses)
        return apply_elementwise(function, {argument: by_name[name] for argument, name in arguments.items()})

    if isinstance(posterior, PointEstimate):
        row = _apply_delta_method(posterior, lambda weights, values: evaluate(weights, values)[None], levels)
    elif not uses_weights and np.isfinite(evaluate(None, posterior.values)).all():
        row = build_summary_rows(
            posterior.compute_parameter_quantiles(lambda values: evaluate(None, values)[None], levels)
        )
    else:
        samples = posterior.draw_samples(min(_SAMPLE_COUNT, _MAX_ELEMENTS // max(model.design.size, 1)))
        masses = samples.mixture_weights
        row = _summarize_samples(evaluate(samples.compute_weights(), samples.values, masses), masses, levels)
    name = getattr(function, "__name__", "")
    return build_summary_table([name if name.isidentifier() else "derived"], row)


def get_other_parameters(model: BoundModel, values: ParameterValues) -> ParameterValues:
    """The inferred parameters other than the weights, by display name, with precisions converted to sds."""
    parameters = {
        name: values[key]
        for key, name in get_parameter_labels(model.design).items()
        if key in model.free_parameters
    }
    if model.noise.has_level:
        parameters["noise_sd"] = values["beta"] ** -0.5
    parameters |= model.noise.report_free_parameters(values)
    if "alpha" in model.free_parameters:
        parameters["weight_sd"] = values["alpha"] ** -0.5
    return parameters


def _stack_values(values: ParameterValues) -> Array:
    return np.array(list(values.values()))


def get_summary_levels(probability: float) -> Array:
    """The quantile levels of the median and of the interval's bounds, then SD_LEVELS."""
    tail = (1 - validate_fraction("probability", probability)) / 2
    return np.array([0.5, tail, 1 - tail, *SD_LEVELS])


def build_summary_rows(quantiles: Array, sd: Array | None = None) -> Array:
    """Rows (estimate, sd, low, high). The default `sd` is half the width of the central 68.3% interval."""
    sd = (quantiles[4] - quantiles[3]) / 2 if sd is None else sd
    return np.column_stack([quantiles[0], sd, quantiles[1], quantiles[2]])


def _summarize_posterior(posterior: PosteriorDistribution, levels: Array) -> Array:
    model, sd = posterior.model, None
    others = _stack_values(get_other_parameters(model, posterior.values)).reshape(
        -1, len(posterior.mixture_weights)
    )
    if not model.predictor.has_heavy_tails:
        others = others - others[:, :1]  # so that a constant has exactly zero variance
        variances = (others - (others @ posterior.mixture_weights)[:, None]) ** 2 @ posterior.mixture_weights
        levels, sd = levels[:3], np.append(posterior.w.sd, np.sqrt(variances))
    quantiles = [posterior.compute_weight_quantiles(levels)]
    if len(others):
        quantiles.append(
            posterior.compute_parameter_quantiles(
                lambda values: _stack_values(get_other_parameters(model, values)), levels
            )
        )
    return build_summary_rows(np.hstack(quantiles), sd)


def _summarize_quantities(
    posterior: PosteriorDistribution, quantities: TermQuantities, levels: Array
) -> Array:
    """A mixture is sampled only for those that depend on the weights. The others are as accurate as θ."""
    names = list(quantities.by_name)

    def evaluate(
        selected: list[str], weights: Array | None, values: ParameterValues, masses: Array | None = None
    ) -> Array:
        return _stack_values(quantities.evaluate(selected, weights, values, masses))

    if isinstance(posterior, PointEstimate):
        return _apply_delta_method(posterior, partial(evaluate, names), levels)
    if isinstance(posterior, WeightedSamples):
        quantity = partial(evaluate, names, posterior.weight_samples, masses=posterior.mixture_weights)
        return build_summary_rows(posterior.compute_parameter_quantiles(quantity, levels))
    quantiles: dict[str, Array] = {}
    if exact := [name for name in names if not quantities.by_name[name].uses_weights]:
        columns = posterior.compute_parameter_quantiles(partial(evaluate, exact, None), levels).T
        quantiles |= dict(zip(exact, columns, strict=True))
    if isinstance(posterior, MixturePosterior) and (
        affine := [name for name in names if name not in exact and quantities.by_name[name].is_affine]
    ):
        columns = posterior.compute_affine_quantiles(partial(evaluate, affine), levels).T
        quantiles |= dict(zip(affine, columns, strict=True))
    if sampled := [name for name in names if name not in quantiles]:
        samples = posterior.draw_samples(_SUMMARY_SAMPLE_COUNT)
        ordered = np.sort(evaluate(sampled, samples.compute_weights(), samples.values))
        quantiles |= dict(zip(sampled, ordered[:, (levels * ordered.shape[1]).astype(int)], strict=True))
    return build_summary_rows(np.column_stack([quantiles[name] for name in names]))


def _summarize_samples(samples: Array, weights: Array, levels: Array) -> Array:
    finite = np.isfinite(samples)
    if (invalid_mass := weights[~finite].sum()) > MAX_INVALID_MASS:
        raise ValueError(
            f"The function is missing or infinite on {100 * invalid_mass:.2g}% of the posterior."
        )
    quantiles = compute_weighted_quantiles(samples[finite], weights[finite] / (1 - invalid_mass), levels)
    return build_summary_rows(quantiles[:, None])


def _build_wald_rows(posterior: PointEstimate, estimates: Array, sd: Array, levels: Array) -> Array:
    if posterior.distribution is None:
        return np.column_stack([estimates, np.full((len(sd), 3), np.nan)])
    return np.column_stack(
        [
            estimates,
            sd,
            estimates[:, None] + np.outer(sd, posterior.distribution.compute_quantile(levels[1:3])),
        ]
    )


def _apply_delta_method(
    posterior: PointEstimate, evaluate: Callable[[Array, ParameterValues], Array], levels: Array
) -> Array:
    estimate, sd = posterior.propagate_errors(
        lambda steps, values: evaluate(posterior.w.mean + steps @ posterior.w.root.T, values)
    )
    return _build_wald_rows(posterior, estimate, np.where(sd, sd, np.nan), levels)


def match_arguments(
    function: Callable[..., Any], names: list[str], quantity_names: Collection[str]
) -> dict[str, str]:
    """Map each argument of `function` to a name. `**kwargs` receives all remaining names.

    An argument with a default matches a parameter, but not a derived quantity.
    """
    if not callable(function):
        raise ValueError(f"derived() takes a function, such as lambda a, b: a / b; got {function!r}.")
    names = [*names, *quantity_names]
    aliases = {to_identifier(name): name for name in names} | dict(zip(names, names, strict=True))
    arguments: dict[str, str] = {}
    for argument in inspect.signature(function).parameters.values():
        if argument.kind == argument.VAR_KEYWORD:
            arguments |= {name: name for name in names if name not in arguments.values()}
        elif argument.name in aliases and (
            argument.default is argument.empty or argument.name not in quantity_names
        ):
            arguments[argument.name] = aliases[argument.name]
        elif argument.default is argument.empty:
            choices = ", ".join(name for name in aliases if name.isidentifier())
            raise ValueError(
                f"This fit has no parameter {argument.name}. Name the function's arguments from: {choices}."
            )
    if not arguments:
        raise ValueError("The function names none of this fit's parameters.")
    return arguments


def build_summary_table(names: Sequence[str], rows: Array) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, pd.Index(names, name="parameter"), _build_column_index().view())


@cache
def _build_column_index() -> "pd.Index":
    """Cached, since building an index of strings is a large part of a least-squares summary's time."""
    import pandas as pd

    return pd.Index(["estimate", "sd", "low", "high"])


def _add_date_column(model: BoundModel, table: "pd.DataFrame") -> "pd.DataFrame":
    """If x holds dates, add a column with each position parameter (days since the first date) as a date."""
    if model.axis.kind != "dates":
        return table
    keys = [
        term.keys[term.formula_keys.index(role)]
        for term, _ in list_nonlinear_terms(model.design)
        for role in term.formula.position_names
    ]
    names = [get_parameter_labels(model.design)[key] for key in keys if key in model.free_parameters]
    if not names:
        return table
    dates = {name: model.axis.format_value(table["estimate"][name]) for name in names}
    return table.assign(date=[dates.get(name, "") for name in table.index])
