"""Coverage of intervals and bands, and the false positive rate of the residual tests."""

import numpy as np

import truecurve as tc

BAND_GRID = np.linspace(0, 1, 301)


def measure_pointwise_coverage(basis, draw_curve, seed):
    """Return the coverage at new x of the 90% intervals for an observation and for the curve.

    The fit has 15 rows from `draw_curve(generator)`, which is not the model's prior.
    """
    generator = np.random.default_rng(seed)
    curve, noise_sd = draw_curve(generator), 10 ** generator.uniform(-1.5, 0)
    x, new_x = generator.uniform(size=15), generator.uniform(size=20)
    t = curve(x) + generator.normal(0, noise_sd, 15)
    prediction = tc.analytic(tc.CurveModel(basis), x, t).predict(new_x)
    observed = curve(new_x) + generator.normal(0, noise_sd, len(new_x))
    return [
        np.mean((low <= values) & (values <= high))
        for values, (low, high) in (
            (observed, prediction.interval(0.9)),
            (curve(new_x), prediction.curve_interval(0.9)),
        )
    ]


def draw_cubic(generator):
    return np.polynomial.Polynomial(generator.normal(size=4), domain=[0, 1])


def draw_sine(generator):
    phase = generator.uniform(0, 2 * np.pi)
    return lambda x: np.sin(2 * np.pi * x + phase)


POINTWISE_COVERAGE_CASES = {
    "`Polynomial(3)`, random cubics": (tc.Polynomial(3), draw_cubic),
    "`Polynomial(9)`, sines": (tc.Polynomial(9), draw_sine),
    "`Spline()`, sines": (tc.Spline(), draw_sine),
}


def draw_prior_datasets(model, row_count, run_count, seed):
    """Return x, and `run_count` data sets drawn at x from the prior of `model`."""
    x = np.linspace(0, 1, row_count)
    return x, tc.prior_predictive(model, x, np.sin(5 * x), draws=run_count, seed=seed)


def measure_band_and_inverse_coverage(model, run_count, seed=0):
    """Return the coverage of the 95% simultaneous band and of the 95% inverse prediction."""
    generator, covered = np.random.default_rng(seed), []
    x, prior = draw_prior_datasets(model, 15, run_count, seed)
    for weights, t, beta in zip(prior.weights, prior.t, prior.beta, strict=True):
        fit, curve = tc.analytic(prior.model, x, t), prior.model.design_matrix(BAND_GRID) @ weights
        low, high = fit.predict(BAND_GRID).simultaneous(0.95)
        true_x = generator.uniform()
        observations = prior.model.design_matrix([true_x]) @ weights + generator.normal(0, beta**-0.5, 3)
        solutions, is_in_band = fit.invert(observations).solutions, np.all((low <= curve) & (curve <= high))
        covered.append([is_in_band, any(solution.low <= true_x <= solution.high for solution in solutions)])
    return np.mean(covered, axis=0)


def measure_warning_rate(model, row_count, run_count, seed=0):
    """Return the fraction of prior predictive data sets with a residual finding, refitting `model` to each."""
    x, prior = draw_prior_datasets(model, row_count, run_count, seed)
    return np.mean([bool(tc.analytic(model, x, t).residuals.findings) for t in prior.t])


PRIOR_PREDICTIVE_MODELS = {
    "line, default priors": tc.CurveModel(tc.Polynomial(1)),
    "cubic, default priors": tc.CurveModel(tc.Polynomial(3)),
    "spline, default priors": tc.CurveModel(tc.Spline()),
    "cubic, α and β known": tc.CurveModel(tc.Polynomial(3), alpha=0.2, beta=11.1),
}
