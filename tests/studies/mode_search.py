"""How often the global search misses an optimum that a local optimizer reaches from the true parameters."""

import numpy as np
from oracles.nonlinear_problems import TERM_COLUMNS, evaluate_gaussian
from scipy.optimize import least_squares, minimize

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.integration.modes import find_modes
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows

NOISE_SD = 0.05


def simulate_spectrum(generator, peak_count):
    """Return x, t and the true parameters for 100 rows. Peaks are 5 to 40 noise sds high and may overlap."""
    x = np.linspace(0, 10, 100)
    centres = np.sort(generator.uniform(1, 9, peak_count))
    widths = np.exp(generator.uniform(np.log(0.1), 0, peak_count))
    heights = generator.uniform(5, 40, peak_count) * NOISE_SD
    curve = heights @ evaluate_gaussian(x, centres[:, None], widths[:, None])
    return x, generator.normal(1 + curve, NOISE_SD), np.column_stack([centres, widths]).ravel()


def simulate_sinusoid(generator):
    """Return x, t and the true period for 50 random x, with an amplitude of 1 to 5 noise sds and up to 20 cycles."""
    x, period = np.sort(generator.uniform(0, 100, 50)), np.exp(generator.uniform(np.log(5), np.log(100)))
    curve = generator.uniform(1, 5) * NOISE_SD * np.sin(2 * np.pi * (x / period + generator.random()))
    return x, generator.normal(curve, NOISE_SD), np.array([period])


def compute_search_deficits(basis, build_columns, x, t, true_parameters):
    """Return the search's deficits in χ² and in log posterior, relative to SciPy started at `true_parameters`."""
    model = tc.CurveModel(basis)
    data = prepare_data(model, as_rows(x, t))
    parameter_names = data.model.predictor.parameters

    def compute_residuals(theta):
        design_matrix = np.column_stack([np.ones(len(x)), *build_columns(x, *theta)])
        return t - design_matrix @ np.linalg.lstsq(design_matrix, t)[0]

    scipy_result, fit = least_squares(compute_residuals, true_parameters), tc.maximum_likelihood(model, x, t)
    density = build_latent_model(data).build_density()
    start = data.model.space.to_coordinates(
        dict(zip(parameter_names, true_parameters, strict=True)) | {"beta": NOISE_SD**-2}
    )
    local_optimum = minimize(lambda point: min(-density.evaluate(point), 1e100), start, method="BFGS")
    max_log_density = max(mode.log_density for mode in find_modes(density))
    chi_squared_deficit = len(x) * np.log(len(x) * fit.noise_variance / (2 * scipy_result.cost))
    return chi_squared_deficit, -local_optimum.fun - max_log_density


def count_missed_optima(problem_name, run_count):
    """Count the runs whose deficit exceeds 0.1, for least squares and for the posterior mode search."""
    generator = np.random.default_rng(0)
    if problem_name == "Two peaks":
        basis, build_columns = (
            tc.Peak() + tc.Peak(),
            lambda x, *theta: [evaluate_gaussian(x, *theta[:2]), evaluate_gaussian(x, *theta[2:])],
        )
    else:
        basis, build_columns = tc.Sinusoid(), lambda x, period: TERM_COLUMNS[tc.Sinusoid](x, period).values()
    problems = (
        simulate_spectrum(generator, 2) if problem_name == "Two peaks" else simulate_sinusoid(generator)
        for _ in range(run_count)
    )
    return np.sum(
        np.array([compute_search_deficits(basis, build_columns, *problem) for problem in problems]) > 0.1,
        axis=0,
    )
