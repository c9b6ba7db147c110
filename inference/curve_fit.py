"""`fit_curve`: the arguments of SciPy's `curve_fit`, translated to a model and a method of inference."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from truecurve.common.arguments import validate_integer
from truecurve.common.arrays import Array
from truecurve.inference.results.fit import Fit
from truecurve.models.data.columns import read_column, transpose_column
from truecurve.models.data.covariance import is_covariance_matrix
from truecurve.models.model import CurveModel
from truecurve.models.nonlinear.function import list_argument_names
from truecurve.models.nonlinear.initial_values import InitializedFunction
from truecurve.models.nonlinear.user_formula import SearchStart

_METHOD_MODULES = {  # imported on first use
    "analytic": "analytic",
    "maximum_likelihood": "optimization.least_squares",
    "find_map": "optimization.mode",
    "sample": "mcmc.sampling",
}
_SCIPY_METHODS = ("lm", "trf", "dogbox")
# SciPy's options that tune its optimizer and do not change the optimum
_IGNORED_OPTIONS = {"jac", "check_finite", "ftol", "xtol", "gtol", "x_scale", "diff_step", "epsfcn", "factor"}
_IGNORED_OPTIONS |= {"diag", "col_deriv", "tr_solver", "tr_options", "jac_sparsity", "verbose", "workers"}
_IGNORED_OPTIONS |= {"f_scale"}


def fit_curve(
    f: Callable[..., Any],
    x: Any = None,
    y: Any = None,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = "analytic",
    *,
    xdata: Any = None,
    ydata: Any = None,
    nan_policy: str | None = None,
    **options: Any,
) -> Fit:
    """Fit y = f(x, a, b, ...) + noise, with the arguments of `scipy.optimize.curve_fit`.

    With `names = list(fit.model.basis.parameter_names)`, SciPy's popt is `fit.summary().estimate[names]` and its
    pcov is `fit.parameter_covariance().loc[names, names]`.

    :param x: One value per row; or several predictors, as a tuple or an array of shape (k, M) or (M, k).
    :param p0: Where the search starts. A nonlinear or bounded parameter has the prior `Cauchy(p0, |p0|)`, with
        scale 1 if p0 is 0, truncated by `bounds`.
    :param sigma: The sd of each y, or their covariance matrix, up to a fitted factor unless `absolute_sigma` is set.
    :param bounds: (lower, upper), each a number or one per parameter; or a `scipy.optimize.Bounds`.
    :param method: "analytic", "maximum_likelihood", "find_map" or "sample". SciPy's "lm", "trf" and "dogbox"
        mean "maximum_likelihood".
    :param nan_policy: "omit" leaves out each row with NaN in x or y. Otherwise NaN is an error.
    :param options: `maxfev` or `max_nfev` limits each local search. SciPy's `jac` and tolerances are ignored.
        Other options go to the method, such as `draws` and `seed` to `sample`.
    """
    run_method = _select_method(method)
    x, y = _select_argument("x", x, xdata), _select_argument("y", y, ydata)
    limits = [options.pop(name, None) for name in ("maxfev", "max_nfev")]
    limit = validate_integer("maxfev", int(limits[0] or limits[1] or 0), 0)
    basis, method_options = _build_basis(f, p0, bounds, limit), _filter_options(options)
    x, sigma = _arrange_by_row(x, np.size(y)), _convert_sigma(sigma, absolute_sigma)
    if nan_policy == "omit":
        y = _mask_nan_rows(x, y)
    elif nan_policy not in (None, "raise"):
        raise ValueError(f"nan_policy must be None, 'raise' or 'omit'; got {nan_policy!r}.")
    model = CurveModel(basis, relative_sigma=sigma is not None and not absolute_sigma)
    return run_method(model, x, y, sigma=sigma, **method_options)


def _select_method(method: str | None) -> Callable[..., Fit]:
    name = "maximum_likelihood" if method in _SCIPY_METHODS else method or "analytic"
    if name not in _METHOD_MODULES:
        choices = ", ".join(map(repr, [*_METHOD_MODULES, *_SCIPY_METHODS]))
        raise ValueError(f"method must be one of {choices}; got {method!r}.")
    function: Callable[..., Fit] = getattr(
        import_module(f"truecurve.inference.{_METHOD_MODULES[name]}"), name
    )
    return function


def _select_argument(name: str, value: Any, alias: Any) -> Any:
    if (value is None) == (alias is None):
        raise ValueError(f"fit_curve needs exactly one of {name} and {name}data.")
    return alias if value is None else value


def _filter_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that are not SciPy's, and reject those of SciPy's that would change the result."""
    if options.get("full_output"):
        raise ValueError("full_output=True is not supported: the fit has .summary() and .residuals instead.")
    if (loss := options.get("loss", "linear")) != "linear":
        raise ValueError(
            f"loss={loss!r} is not supported. For outliers, use CurveModel(Nonlinear(f, ...), noise=StudentT())."
        )
    return {name: options[name] for name in options.keys() - _IGNORED_OPTIONS - {"full_output", "loss"}}


def _build_basis(f: Callable[..., Any], p0: Any, bounds: Any, limit: int) -> InitializedFunction:
    if not callable(f):
        raise ValueError(f"f must be a function f(x, a, b, ...); got {f!r}.")
    count = len(list_argument_names(f)) if p0 is None else np.size(p0)
    if not count:
        raise ValueError(
            "f names no parameter after x. If it takes *params, pass p0 with one value for each."
        )
    names, (low, high) = list_argument_names(f, count), _convert_bounds(bounds, count)
    start = _compute_default_start(low, high) if p0 is None else _convert_numbers("p0", p0).ravel()
    for name, value, lower, upper in zip(names, start, low, high, strict=True):
        if not lower < upper:
            raise ValueError(
                f"The lower bound of {name} must be less than its upper bound; got [{lower:g}, {upper:g}]. "
                "To fix a parameter, replace it with a constant in f."
            )
        if not (np.isfinite(value) and lower <= value <= upper):
            raise ValueError(f"p0 of {name} must be finite and in [{lower:g}, {upper:g}]; got {value:g}.")
    values = dict(zip(names, start.tolist(), strict=True))
    return InitializedFunction(
        f, SearchStart(values, p0 is None, limit), tuple(zip(low.tolist(), high.tolist(), strict=True))
    )


def _convert_numbers(name: str, value: Any) -> Array:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers, in the order of f's arguments; got {value!r}."
        ) from error


def _convert_bounds(bounds: Any, count: int) -> tuple[Array, Array]:
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        low, high = (np.broadcast_to(np.asarray(side, dtype=np.float64), count) for side in pair)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds must be (lower, upper), each a number or {count} numbers; got {bounds!r}."
        ) from error
    return low, high


def _compute_default_start(low: Array, high: Array) -> Array:
    """SciPy's: 1 without bounds, 1 inside a single bound, and the midpoint of two."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    with np.errstate(invalid="ignore"):
        choices = [(low + high) / 2, low + 1, high - 1]
    return np.asarray(np.select([has_low & has_high, has_low, has_high], choices, 1.0))


def _arrange_by_row(x: Any, row_count: int) -> Any:
    """Convert k predictors of shape (k, M), or grids of shape (k, ...), to (M, k)."""
    if not isinstance(x, list | tuple | np.ndarray) or not len(np.shape(x[:1])) > 1:
        return x
    if len({np.shape(predictor) for predictor in x}) > 1:
        raise ValueError(f"Each predictor in x must have {row_count:,} values, one for each y.")
    if np.size(x[0]) != row_count:
        return x
    stack = np.ma.stack if any(map(np.ma.isMaskedArray, x)) else np.stack
    return transpose_column(read_column("x", stack([np.ravel(predictor) for predictor in x])))


def _convert_sigma(sigma: Any, is_absolute: bool) -> Any:
    if sigma is None:
        return 1.0 if is_absolute else None
    if not is_covariance_matrix(sigma):
        return np.ravel(sigma)[0] if isinstance(sigma, list | np.ndarray) and np.size(sigma) == 1 else sigma
    matrix = _convert_numbers("sigma", sigma)
    is_diagonal = np.array_equal(matrix, np.diag(np.diag(matrix))) and (np.diag(matrix) > 0).all()
    return np.sqrt(np.diag(matrix)) if is_diagonal else matrix


def _mask_nan_rows(x: Any, y: Any) -> Any:
    x_values, y_values = read_column("x", x).values, read_column("y", y).values
    if len(x_values) != len(y_values):
        return y  # the method reports the unequal lengths
    has_nan = np.isnan(np.column_stack([x_values, y_values])).any(axis=1)
    return np.ma.masked_where(has_nan, y_values) if has_nan.any() else y
