"""Finds reflections and shifts of one parameter that preserve a user's function's columns up to sign."""

from collections.abc import Callable
from functools import partial

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.nonlinear.context import is_different
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.priors.prior import Prior

type ParameterTransform = Callable[[Array], Array]

_TRIAL_COUNT, _POINT_COUNT = 6, 33
_HALF_CYCLES = (0.5, np.pi, 180.0)  # in turns, radians and degrees
_MIN_COVERAGE = 0.95  # of a cycle, so that a range from 0 to 6.28 counts as one


def find_reflection(term: NonlinearTerm, key: str, x: Array) -> Array | None:
    """The sign that each column takes when the parameter is negated, or None if that is no symmetry."""
    return _find_signs(term, key, np.negative, partial(np.multiply, 0.5), x)


def find_shift(term: NonlinearTerm, key: str, width: float, x: Array) -> tuple[float, Array | None]:
    """The shortest shift that is a symmetry of a phase whose range has this width, and the columns' signs."""
    halves = (*_HALF_CYCLES, width / 2) if np.isfinite(width) else _HALF_CYCLES
    for half_cycle in (half for half in halves if width >= 2 * _MIN_COVERAGE * half):
        for shift in (half_cycle, 2 * half_cycle):
            signs = _find_signs(term, key, partial(np.add, shift), partial(np.add, shift / 2), x)
            if signs is not None:
                return shift, signs
    return 0.0, None


def _find_signs(
    term: NonlinearTerm, key: str, transform: ParameterTransform, control: ParameterTransform, x: Array
) -> Array | None:
    """`control` must alter the columns, to exclude those that are constant in the parameter, as for a step."""
    generator, x = np.random.default_rng(0), x[:: 1 + len(x) // _POINT_COUNT]
    values = {
        name: setting.compute_quantile(generator.uniform(0.02, 0.98, _TRIAL_COUNT))
        if isinstance(setting, Prior)
        else np.full(_TRIAL_COUNT, setting)
        for name, setting in zip(term.keys, term.settings, strict=True)
    }
    before = np.array(term.evaluate_functional("value", x, values))
    transformed = transform(values[key]), control(values[key])
    try:
        after, between = (
            np.array(term.evaluate_functional("value", x, values | {key: value})) for value in transformed
        )
    except Exception:  # the user's function, at a value outside its prior
        return None
    if not np.isfinite([before, after]).all() or not is_different(before, between):
        return None
    signs = np.array([-1 if is_different(old, new) else 1 for old, new in zip(before, after, strict=True)])
    return None if signs[-1] < 0 or is_different(before, signs[:, None, None] * after) else signs[:-1]
