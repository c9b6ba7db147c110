"""Seeded nonlinear problems for each built-in term and 20 user functions, with independently implemented curves."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

import truecurve as tc


@dataclass(frozen=True)
class LogRange:
    """A log-uniform range of true values."""

    low: float
    high: float


@dataclass(frozen=True)
class CurveFamily:
    """A curve function, the ranges of its true parameters, and the candidate ranges of x.

    The range of each of `position_parameters` is a fraction of the range of x. `build_basis` maps x to the basis.
    """

    function: Callable
    parameter_ranges: dict
    build_basis: Callable
    x_ranges: tuple = ((0, 10),)
    position_parameters: tuple = ()
    is_log_spaced: bool = False


@dataclass(frozen=True)
class NonlinearProblem:
    name: str
    family: CurveFamily = field(repr=False)
    x: np.ndarray = field(repr=False)
    t: np.ndarray = field(repr=False)
    true_parameters: dict

    @property
    def model(self):
        return tc.CurveModel(self.family.build_basis(self.x))


def evaluate_gaussian(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def evaluate_sinusoid(x, constant, sin, cos, period):
    phase = 2 * np.pi * (x - x.min()) / period
    return constant + sin * np.sin(phase) + cos * np.cos(phase)


def evaluate_two_decays(x, height_1, lifetime_1, height_2, lifetime_2):
    return height_1 * np.exp(-(x - x.min()) / lifetime_1) + height_2 * np.exp(-(x - x.min()) / lifetime_2)


def evaluate_two_peaks(x, constant, height_1, centre_1, width_1, height_2, centre_2, width_2):
    first, second = evaluate_gaussian(x, centre_1, width_1), evaluate_gaussian(x, centre_2, width_2)
    return constant + height_1 * first + height_2 * second


SHIFTED_X_RANGES = (0, 10), (6555, 6565), (1.7e6, 1.7e6 + 10)
CONSTANT_RANGE, HEIGHT_RANGE = (-50, 50), LogRange(1, 100)
BUILT_IN_FAMILIES = {
    "Decay": CurveFamily(
        lambda x, constant, height, lifetime: constant + height * np.exp(-(x - x.min()) / lifetime),
        {"constant": CONSTANT_RANGE, "height": HEIGHT_RANGE, "lifetime": LogRange(0.5, 50)},
        lambda x: tc.Decay(),
        SHIFTED_X_RANGES,
    ),
    "Decay to zero": CurveFamily(
        lambda x, height, lifetime: height * np.exp(-(x - x.min()) / lifetime),
        {"height": HEIGHT_RANGE, "lifetime": LogRange(1, 5000)},
        lambda x: tc.Decay(intercept=False),
        SHIFTED_X_RANGES,
    ),
    "Growth": CurveFamily(
        lambda x, constant, height, rate: constant + height * np.exp(rate * (x - x.min())),
        {"constant": CONSTANT_RANGE, "height": HEIGHT_RANGE, "rate": LogRange(0.03, 2.5)},
        lambda x: tc.Growth(),
        SHIFTED_X_RANGES,
    ),
    "Peak": CurveFamily(
        lambda x, constant, height, centre, width: constant + height * evaluate_gaussian(x, centre, width),
        {
            "constant": CONSTANT_RANGE,
            "height": HEIGHT_RANGE,
            "centre": (-0.1, 1.15),
            "width": LogRange(0.8, 7),
        },
        lambda x: tc.Peak(),
        SHIFTED_X_RANGES,
        ("centre",),
    ),
    "Lorentzian": CurveFamily(
        lambda x, constant, height, centre, width: constant + height / (1 + ((x - centre) / width) ** 2),
        {
            "constant": CONSTANT_RANGE,
            "height": HEIGHT_RANGE,
            "centre": (-0.1, 1.15),
            "width": LogRange(0.5, 7),
        },
        lambda x: tc.Peak(shape="lorentzian"),
        SHIFTED_X_RANGES,
        ("centre",),
    ),
    "Logistic": CurveFamily(
        lambda x, constant, height, midpoint, width: (
            constant + height * special.expit((x - midpoint) / width)
        ),
        {
            "constant": CONSTANT_RANGE,
            "height": HEIGHT_RANGE,
            "midpoint": (-0.2, 1.3),
            "width": LogRange(0.4, 4),
        },
        lambda x: tc.Logistic(),
        SHIFTED_X_RANGES,
        ("midpoint",),
    ),
    "Saturation": CurveFamily(
        lambda x, constant, height, half: constant + height * x / (half + x),
        {"constant": CONSTANT_RANGE, "height": HEIGHT_RANGE, "half": LogRange(0.3, 500)},
        lambda x: tc.Saturation(),
        ((0, 10), (5, 15)),
    ),
    "PowerLaw": CurveFamily(
        lambda x, constant, height, exponent: constant + height * x**exponent,
        {"constant": CONSTANT_RANGE, "height": HEIGHT_RANGE, "exponent": (-8, 9)},
        lambda x: tc.PowerLaw(),
        ((1, 10), (1, 2), (0.5, 1.5)),
    ),
    "Sinusoid": CurveFamily(
        evaluate_sinusoid,
        {"constant": CONSTANT_RANGE, "sin": (-5, 5), "cos": (-5, 5), "period": LogRange(2, 40)},
        lambda x: tc.Sinusoid(),
        SHIFTED_X_RANGES,
    ),
    "Breakpoint": CurveFamily(
        lambda time, constant, x, slope_change, position: (
            constant + x * time + slope_change * np.maximum(time - position, 0)
        ),
        {"constant": CONSTANT_RANGE, "x": (-2, 2), "slope_change": LogRange(1, 10), "position": (0.2, 0.8)},
        lambda x: tc.Breakpoint(),
        SHIFTED_X_RANGES,
        ("position",),
    ),
    "Two decays": CurveFamily(
        evaluate_two_decays,
        {
            "height_1": (-100, 100),
            "lifetime_1": LogRange(0.5, 2),
            "height_2": HEIGHT_RANGE,
            "lifetime_2": LogRange(2.4, 30),
        },
        lambda x: tc.Decay(intercept=False) + tc.Decay(intercept=False),
        SHIFTED_X_RANGES,
    ),
    "Two peaks": CurveFamily(
        evaluate_two_peaks,
        {"constant": CONSTANT_RANGE}
        | {"height_1": LogRange(5, 20), "centre_1": (0, 0.45), "width_1": LogRange(0.6, 1.5)}
        | {"height_2": LogRange(5, 20), "centre_2": (0.55, 1.05), "width_2": LogRange(0.6, 1.5)},
        lambda x: tc.Peak() + tc.Peak(),
        SHIFTED_X_RANGES,
        ("centre_1", "centre_2"),
    ),
}


def define_user_family(function, parameter_ranges, x_ranges=((0, 10),), is_log_spaced=False, **priors):
    """Return the family of a user function. A callable in `priors` maps x to the prior of a position parameter."""
    position_parameters = tuple(name for name, prior in priors.items() if callable(prior))

    def build_basis(x):
        return tc.Nonlinear(
            function, **{name: prior(x) if callable(prior) else prior for name, prior in priors.items()}
        )

    return CurveFamily(function, parameter_ranges, build_basis, x_ranges, position_parameters, is_log_spaced)


def make_position_prior(x):
    return tc.Uniform(x.min() - np.ptp(x), x.max() + np.ptp(x))


WIDE_PRIOR = tc.LogUniform(1e-4, 1e4)
USER_FAMILIES = {
    "Log Arrhenius": define_user_family(
        lambda x, a, b: a + b / x, {"a": (10, 30), "b": (-9000, -3000)}, ((293, 313), (600, 610))
    ),
    "Arrhenius": define_user_family(
        lambda x, a, energy: a * np.exp(-energy / x),
        {"a": LogRange(1e6, 1e13), "energy": (3000, 12000)},
        ((293, 313), (500, 600)),
        energy=tc.LogUniform(100, 1e5),
    ),
    "Quadratic in years": define_user_family(
        lambda x, a, b, c: a + b * x + c * x**2,
        {"a": (3e4, 5e4), "b": (-41, -39), "c": (0.0099, 0.0101)},
        ((1990, 2025),),
    ),
    "Line and peak": define_user_family(
        lambda x, height, centre, width, slope, offset: (
            height * evaluate_gaussian(x, centre, width) + slope * x + offset
        ),
        {
            "height": LogRange(2, 10),
            "centre": (0.2, 0.8),
            "width": LogRange(0.7, 2),
            "slope": (-0.3, 0.3),
            "offset": CONSTANT_RANGE,
        },
        SHIFTED_X_RANGES,
        centre=make_position_prior,
        width=tc.LogUniform(0.1, 20),
    ),
    "Late decay": define_user_family(
        lambda x, amplitude, rate, offset: amplitude * np.exp(-rate * x) + offset,
        {"amplitude": LogRange(100, 1e4), "rate": LogRange(0.02, 0.2), "offset": (0, 10)},
        ((30, 54), (0, 40)),
        rate=tc.LogUniform(1e-4, 10),
    ),
    "Growth in years": define_user_family(
        lambda x, amplitude, rate: amplitude * np.exp(rate * x),
        {"amplitude": LogRange(1e-20, 1e-10), "rate": (0.01, 0.06)},
        ((1950, 2020),),
        rate=tc.Uniform(-0.15, 0.15),
    ),
    "Decay from the first x": define_user_family(
        lambda x, a, tau, c: a * np.exp(-(x - x[0]) / tau) + c,
        {"a": HEIGHT_RANGE, "tau": LogRange(1, 30), "c": CONSTANT_RANGE},
        SHIFTED_X_RANGES,
        tau=WIDE_PRIOR,
    ),
    "Hill": define_user_family(
        lambda x, bottom, top, ec50, slope: bottom + (top - bottom) / (1 + (ec50 / x) ** slope),
        {"bottom": (0, 20), "top": (80, 120), "ec50": LogRange(0.03, 100), "slope": LogRange(0.6, 2)},
        ((0.01, 30),),
        True,
        ec50=WIDE_PRIOR,
        slope=tc.LogUniform(0.1, 10),
    ),
    "Michaelis-Menten": define_user_family(
        lambda x, vmax, km: vmax * x / (km + x),
        {"vmax": HEIGHT_RANGE, "km": LogRange(0.1, 100)},
        ((0.1, 10),),
        km=WIDE_PRIOR,
    ),
    "Substrate inhibition": define_user_family(
        lambda x, vmax, km, ki: vmax * x / (km + x + x**2 / ki),
        {"vmax": HEIGHT_RANGE, "km": LogRange(0.3, 3), "ki": LogRange(5, 100)},
        ((0.05, 50),),
        True,
        km=WIDE_PRIOR,
        ki=tc.LogUniform(1e-3, 1e5),
    ),
    "Gompertz": define_user_family(
        lambda x, top, lag, rate: top * np.exp(-lag * np.exp(-rate * x)),
        {"top": HEIGHT_RANGE, "lag": LogRange(2, 20), "rate": LogRange(0.2, 1)},
        lag=tc.LogUniform(0.01, 1e3),
        rate=tc.LogUniform(1e-3, 100),
    ),
    "Stretched exponential": define_user_family(
        lambda x, amplitude, tau, power: amplitude * np.exp(-((x / tau) ** power)),
        {"amplitude": HEIGHT_RANGE, "tau": LogRange(1, 30), "power": (0.4, 2)},
        ((0.1, 10),),
        tau=WIDE_PRIOR,
        power=tc.Uniform(0, 5),
    ),
    "Ringdown": define_user_family(
        lambda x, amplitude, rate, frequency, phase: (
            amplitude * np.exp(-rate * x) * np.cos(frequency * x + phase)
        ),
        {"amplitude": HEIGHT_RANGE, "rate": LogRange(0.05, 0.4), "frequency": (1, 2.5), "phase": (0.2, 6.1)},
        rate=tc.LogUniform(1e-3, 10),
        frequency=tc.LogUniform(0.1, 3.4),
        phase=tc.Uniform(0, 2 * np.pi),
    ),
    "Oral dose": define_user_family(
        lambda x, scale, ka, ke: scale * ka / (ka - ke) * (np.exp(-ke * x) - np.exp(-ka * x)),
        {"scale": HEIGHT_RANGE, "ka": LogRange(0.8, 3), "ke": LogRange(0.03, 0.3)},
        ((0.1, 24),),
        True,
        ka=tc.LogUniform(0.5, 100),
        ke=tc.LogUniform(1e-4, 0.49),
    ),
    "Clipped line": define_user_family(
        lambda x, gain, offset: np.minimum(gain * x + offset, 4095),
        {"gain": (500, 900), "offset": (50, 300)},
        gain=tc.Uniform(0, 1e4),
        offset=tc.Uniform(-4000, 4000),
    ),
    "Error function": define_user_family(
        lambda x, level, step, edge, width: level + step * special.erf((x - edge) / width),
        {"level": CONSTANT_RANGE, "step": HEIGHT_RANGE, "edge": (0.1, 1.1), "width": LogRange(1, 4)},
        SHIFTED_X_RANGES,
        edge=make_position_prior,
        width=tc.Uniform(-20, 20),
    ),
    "Logarithm": define_user_family(
        lambda x, a, b, shift: a + b * np.log(x + shift),
        {"a": CONSTANT_RANGE, "b": HEIGHT_RANGE, "shift": LogRange(0.1, 50)},
        shift=WIDE_PRIOR,
    ),
    "Steinhart-Hart": define_user_family(
        lambda x, a, b, c: a + b * np.log(x) + c * np.log(x) ** 3,
        {"a": (1e-3, 1.4e-3), "b": (2e-4, 2.5e-4), "c": (5e-8, 2e-7)},
        ((3e3, 3e4),),
        True,
    ),
    "Antoine": define_user_family(
        lambda x, a, b, c: a - b / (c + x),
        {"a": (7, 9), "b": (1200, 1900), "c": (200, 260)},
        ((1, 100),),
        b=tc.LogUniform(10, 1e5),
        c=tc.Uniform(0, 2000),
    ),
    "Fano": define_user_family(
        lambda x, level, scale, q, centre, width: (
            level + scale * (q * width + x - centre) ** 2 / (width**2 + (x - centre) ** 2)
        ),
        {
            "level": CONSTANT_RANGE,
            "scale": HEIGHT_RANGE,
            "q": (1.3, 3),
            "centre": (0.3, 0.7),
            "width": LogRange(0.6, 2),
        },
        SHIFTED_X_RANGES,
        q=tc.Uniform(1, 20),
        centre=make_position_prior,
        width=tc.LogUniform(0.05, 20),
    ),
}
CURVE_FAMILIES = BUILT_IN_FAMILIES | USER_FAMILIES


def draw_nonlinear_problem(name, index):
    """Draw 15, 40 or 120 rows, evenly spaced or jittered, with a noise sd of 0.1% to 10% of the curve's sd."""
    generator, family = np.random.default_rng([index, *name.encode()]), CURVE_FAMILIES[name]
    (low, high), row_count = family.x_ranges[index % len(family.x_ranges)], generator.choice([15, 40, 120])
    fractions = np.linspace(0, 1, row_count)
    fractions[1:-1] += generator.integers(2) * generator.uniform(-0.5, 0.5, row_count - 2) / row_count
    x = low * (high / low) ** fractions if family.is_log_spaced else low + (high - low) * fractions
    true_parameters = {}
    for key in list(inspect.signature(family.function).parameters)[1:]:
        bounds = family.parameter_ranges[key]
        is_log = isinstance(bounds, LogRange)
        value = (
            np.exp(generator.uniform(*np.log([bounds.low, bounds.high])))
            if is_log
            else generator.uniform(*bounds)
        )
        true_parameters[key] = low + (high - low) * value if key in family.position_parameters else value
    curve = family.function(x, *true_parameters.values())
    return NonlinearProblem(
        name,
        family,
        x,
        generator.normal(curve, curve.std() * 10 ** generator.uniform(-3, -1)),
        true_parameters,
    )


# The design columns of each built-in term, implemented independently of truecurve.
TERM_COLUMNS = {
    tc.Decay: lambda x, lifetime: {"height": np.exp(-(x - x.min()) / lifetime)},
    tc.Growth: lambda x, rate: {"height": np.exp(rate * (x - x.min()))},
    tc.Peak: lambda x, centre, width: {"height": evaluate_gaussian(x, centre, width)},
    tc.Logistic: lambda x, midpoint, width: {"height": (1 + np.tanh((x - midpoint) / width / 2)) / 2},
    tc.Saturation: lambda x, half: {"height": x / (half + x)},
    tc.PowerLaw: lambda x, exponent: {"height": x**exponent},
    tc.Sinusoid: lambda x, period: {
        "sin": np.sin(2 * np.pi * (x - x.min()) / period),
        "cos": np.cos(2 * np.pi * (x - x.min()) / period),
    },
    tc.Breakpoint: lambda x, position: {"slope_change": np.maximum(x - position, 0)},
}
