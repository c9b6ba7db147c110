"""NIST's nonlinear regression data sets, as curve models and as densities for the integrator."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.special import ndtr

import truecurve as tc
from oracles.known_densities import compute_log_marginal_likelihood, make_density
from oracles.reference_data import DATA_DIRECTORY, count_correct_digits, load_reference_table

NIST_POSITION_PARAMETERS = {
    "Eckerle4": ["b3"],
    "Gauss1": ["b4", "b7"],
    "Gauss2": ["b4", "b7"],
    "Gauss3": ["b4", "b7"],
}
FORMULA_NAMESPACE = {
    "log": np.log,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "arctan": np.arctan,
    "pi": np.pi,
}
# Index groups of parameters that can be permuted without changing the curve.
EXCHANGEABLE_GROUPS = {
    "Lanczos": [(0, 1), (2, 3), (4, 5)],
    "Gauss": [(2, 3, 4), (5, 6, 7)],
    "MGH17": [(1, 3), (2, 4)],
    "ENSO": [(3, 4, 5), (6, 7, 8)],
}
LOG_NOISE_SD_RANGE = 36  # wide enough for Lanczos1, which is an exact fit


def load_nist_metadata():
    """Return the formula, certified values and prior ranges of each data set, by name."""
    return json.loads((DATA_DIRECTORY / "nist" / "nls" / "certified.json").read_text())


def load_nist_problem(name):
    """Return the model, x, t and each parameter's sign. A negative range gives a log-uniform prior on the magnitude."""
    metadata, data = load_nist_metadata()[name], load_reference_table(f"nist/nls/{name}.csv").astype(float)
    response, formula = metadata["model"].split(" = ")
    parameter_names = [f"b{k + 1}" for k in range(len(metadata["estimates"]))]
    signs = {key: np.sign(metadata["ranges"].get(key, [1])[0]) for key in parameter_names}
    priors = {
        key: tc.Uniform(*bounds)
        if key in NIST_POSITION_PARAMETERS.get(name, [])
        else tc.LogUniform(*sorted(np.abs(bounds)))
        for key, bounds in metadata["ranges"].items()
    }
    for key in (key for key in parameter_names if signs[key] < 0):
        formula = formula.replace(key, f"(-{key})")
    formula = formula.replace("x1", "x[0]").replace("x2", "x[1]")
    function = eval(f"lambda x, {', '.join(parameter_names)}: {formula}", dict(FORMULA_NAMESPACE))
    t = eval(response, FORMULA_NAMESPACE | {"y": data.y.to_numpy()})
    return tc.CurveModel(tc.Nonlinear(function, **priors)), data.drop(columns="y").squeeze(), t, signs


def count_nist_digits(name):
    """Return the correct digits of the estimates and standard errors, for the best order of exchangeable terms."""
    model, x, t, signs = load_nist_problem(name)
    metadata, summary = (
        load_nist_metadata()[name],
        tc.maximum_likelihood(model, x, t).summary().loc[list(signs)],
    )
    estimates, standard_errors = summary.estimate.to_numpy() * list(signs.values()), summary.sd.to_numpy()
    groups, digit_counts = (
        next((groups for key, groups in EXCHANGEABLE_GROUPS.items() if name.startswith(key)), [()]),
        [],
    )
    for permutation in permutations(groups):
        order = np.arange(len(signs))
        order[np.array(groups, int).ravel()] = np.array(permutation, int).ravel()
        pairs = (estimates, metadata["estimates"]), (standard_errors, metadata["standard_errors"])
        digit_counts.append([count_correct_digits(actual[order], expected) for actual, expected in pairs])
    return max(digit_counts)


def make_nist_density(name):
    """Posterior of the nonlinear parameters and noise sd of data set `name`, as normal scores of their priors.

    The linear parameters are marginalized.
    """
    metadata, data = load_nist_metadata()[name], load_reference_table(f"nist/nls/{name}.csv")
    response, formula = metadata["model"].split(" = ")
    namespace = FORMULA_NAMESPACE | {key: data[key].to_numpy(dtype=float) for key in data}
    t, curve = eval(response, namespace), compile(formula, name, "eval")
    ranges = metadata["ranges"]
    linear_parameters = [f"b{k + 1}" for k in range(len(metadata["estimates"])) if f"b{k + 1}" not in ranges]
    position_parameters = NIST_POSITION_PARAMETERS.get(name, [])

    def log_density(z):
        values = namespace | dict.fromkeys(linear_parameters, 0.0)
        for (key, (low, high)), u in zip(ranges.items(), ndtr(z.T[:-1, :, None]), strict=True):
            values[key] = low + (high - low) * u if key in position_parameters else low * (high / low) ** u
        offset = eval(curve, values)
        columns = [eval(curve, values | {key: 1.0}) - offset for key in linear_parameters]
        log_sd = np.log(np.std(t)) - LOG_NOISE_SD_RANGE * ndtr(-z[:, -1]) + 2
        return compute_log_marginal_likelihood(columns, t, log_sd, offset) - np.sum(z**2, axis=1) / 2

    cost = 0.012 * len(t) * (1 + len(linear_parameters)) ** 1.5
    return replace(make_density(len(ranges) + 1, log_density, 1.0, cost), names=(*ranges, "noise"))
