"""The posterior of a polynomial with fixed α and β, computed in mpmath independently of truecurve."""

from dataclasses import dataclass

import mpmath as mp
import numpy as np

MPMATH_DIGITS = 700  # the normal equations of degree 20 in timestamps lose about 400


@dataclass(frozen=True)
class FixedPrecisionCase:
    x: np.ndarray
    t: np.ndarray
    degree: int
    alpha: float
    beta: float

    @property
    def grid(self):
        """Seven points that span the range of `x` plus 10% at each end, and the first three values of `x`."""
        low, x_span = self.x.min(), np.ptp(self.x) or 1.0
        return np.concatenate([low + x_span * np.linspace(-0.1, 1.1, 7), self.x[:3]])


def compute_mpmath_posterior(case):
    """Evaluate PRML equations 3.53, 3.54, 3.58, 3.59 and 3.86 for the polynomial of `case`."""
    with mp.workdps(MPMATH_DIGITS):
        weight_count, alpha, beta = case.degree + 1, mp.mpf(case.alpha), mp.mpf(case.beta)
        phi, grid = (
            mp.matrix([[mp.mpf(float(value)) ** j for j in range(weight_count)] for value in x])
            for x in (case.x, case.grid)
        )
        t = mp.matrix(case.t.tolist())
        precision = alpha * mp.eye(weight_count) + beta * phi.T * phi
        covariance = precision**-1
        mean = beta * covariance * (phi.T * t)
        quadratic_form = beta * mp.norm(t - phi * mean) ** 2 + alpha * mp.norm(mean) ** 2
        log_evidence = (
            weight_count * mp.log(alpha)
            + len(t) * mp.log(beta / (2 * mp.pi))
            - quadratic_form
            - mp.log(mp.det(precision))
        ) / 2
        curve_variance = [(grid[i, :] * covariance * grid[i, :].T)[0] for i in range(grid.rows)]
        posterior = {
            "weights": mean,
            "weight_sd": [mp.sqrt(covariance[j, j]) for j in range(weight_count)],
            "mean": grid * mean,
            "curve_sd": [mp.sqrt(value) for value in curve_variance],
            "sd": [mp.sqrt(value + 1 / beta) for value in curve_variance],
            "log_evidence": [log_evidence],
        }
        return {name: np.array([float(value) for value in values]) for name, values in posterior.items()}


def compute_mpmath_errors(fit, case):
    """Return the maximum errors of `fit`: in posterior sds for means, and relative for sds and the log evidence."""
    expected, prediction = compute_mpmath_posterior(case), fit.predict(case.grid)
    errors = {
        "weights": (fit.weights - expected["weights"]) / expected["weight_sd"],
        "weight_sd": fit.weight_sd / expected["weight_sd"] - 1,
        "mean": (prediction.mean - expected["mean"]) / expected["curve_sd"],
        "curve_sd": prediction.curve_sd / expected["curve_sd"] - 1,
        "sd": prediction.sd / expected["sd"] - 1,
        "log_evidence": (fit.log_evidence - expected["log_evidence"])
        / np.maximum(1, np.abs(expected["log_evidence"])),
    }
    return {name: float(np.abs(values).max()) for name, values in errors.items()}


def make_sine_case(low, high, row_count, degree, alpha, beta=11.1, seed=0):
    generator = np.random.default_rng(seed)
    u = np.sort(generator.uniform(size=row_count))
    t = np.sin(2 * np.pi * u) + generator.normal(0, beta**-0.5, row_count)
    return FixedPrecisionCase(low + (high - low) * u, t, degree, alpha, beta)


ILL_CONDITIONED_CASES = {
    "textbook": make_sine_case(0, 1, 10, 9, 0.005),
    "degree 15": make_sine_case(0, 1, 40, 15, 0.005),
    "degree 15, almost no prior": make_sine_case(0, 1, 40, 15, 1e-24),
    "degree 20": make_sine_case(-3, 7, 60, 20, 0.3),
    "cubic in years": make_sine_case(1990, 2020, 30, 3, 0.005),
    "cubic in years, almost no prior": make_sine_case(1990, 2020, 30, 3, 1e-30),
    "degree 9 in years": make_sine_case(1990, 2020, 30, 9, 0.005),
    "cubic in timestamps": make_sine_case(1.7e9, 1.7e9 + 86400, 25, 3, 0.005),
    "cubic in timestamps, almost no prior": make_sine_case(1.7e9, 1.7e9 + 86400, 25, 3, 1e-40),
    "degree 9 in timestamps": make_sine_case(1.7e9, 1.7e9 + 86400, 25, 9, 0.005),
    "fewer rows than weights": make_sine_case(0, 1, 4, 9, 0.005),
    "fewer rows than weights, in years": make_sine_case(1990, 2020, 3, 6, 2.5),
    "one row": make_sine_case(2, 3, 1, 3, 0.7, 3.0),
    "tiny x": make_sine_case(0, 1e-9, 12, 4, 0.2, 400.0),
    "precise data": make_sine_case(-1, 1, 50, 15, 0.01, 1e12),
}


def draw_fixed_precision_case(seed):
    generator = np.random.default_rng(seed)
    x_span = 10 ** generator.uniform(-4, 6)
    low = x_span * generator.choice([0, -0.5, 1, 100, -3e4])
    row_count, degree = int(generator.integers(1, 40)), int(generator.integers(0, 16))
    return make_sine_case(
        low,
        low + x_span,
        row_count,
        degree,
        10 ** generator.uniform(-12, 3),
        10 ** generator.uniform(-1, 6),
        seed,
    )
