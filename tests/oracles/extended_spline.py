"""A P-spline posterior with knots beyond the data, by dense linear algebra on SciPy's B-splines."""

import numpy as np
from scipy.interpolate import BSpline

import truecurve as tc


def compute_extended_spline_posterior(x, t, knot_count, extra_knot_count, alpha, beta):
    """Return the posterior of a P-spline with `extra_knot_count` knots beyond each end of `x`.

    The result is the mean curve, and a vector of curves whose squares sum to the variance. Second differences of
    the coefficients have precision `alpha`, and the linear part is unpenalized.
    """
    step = np.ptp(x) / (knot_count - 1)
    knot_positions = x.min() + step * np.arange(-extra_knot_count - 3, knot_count + extra_knot_count + 3)
    phi = BSpline.design_matrix(x, knot_positions, 3).toarray()
    augmented_design = np.vstack([beta**0.5 * phi, alpha**0.5 * np.diff(np.eye(phi.shape[1]), 2, axis=0)])
    root = np.linalg.inv(np.linalg.qr(augmented_design, mode="r"))
    return BSpline(knot_positions, root @ root.T @ (beta * phi.T @ t), 3), BSpline(knot_positions, root, 3)


def make_p_spline_model(knot_count, alpha, beta):
    """Return the model with the oracle's prior. The prior on its linear part is flat to ten digits."""
    prior = tc.Normal(0, [1e6, 1e6, *[alpha**-0.5] * knot_count])
    return tc.CurveModel(tc.Spline(knot_count), prior=prior, beta=beta)


def compare_with_extended_spline(knot_count, alpha=30.0, beta=11.0):
    """Return the maximum errors of the mean (in sds) and the sd (relative) of values, derivatives and integrals."""
    generator = np.random.default_rng(knot_count)
    x = np.concatenate([[0, 1], generator.uniform(size=60)])
    t = np.sin(5 * x) + generator.normal(0, beta**-0.5, len(x))
    fit = tc.analytic(make_p_spline_model(knot_count, alpha, beta), x, t)
    mean, root = compute_extended_spline_posterior(x, t, knot_count, 2 * knot_count, alpha, beta)
    new_x, lower_limits = generator.uniform(-1.5, 2.5, (2, 200))
    prediction, slope, area = fit.predict(new_x), fit.derivative(new_x), fit.integral(lower_limits, new_x)
    functionals = [
        (prediction.mean, prediction.curve_sd, lambda spline: spline(new_x)),
        (slope.mean, slope.sd, lambda spline: spline(new_x, nu=1)),
        (
            area.mean,
            area.sd,
            lambda spline: spline.antiderivative()(new_x) - spline.antiderivative()(lower_limits),
        ),
    ]
    errors = []
    for actual_mean, sd, apply_functional in functionals:
        expected_sd = np.linalg.norm(apply_functional(root), axis=1)
        errors += [
            np.abs((actual_mean - apply_functional(mean)) / expected_sd).max(),
            np.abs(sd / expected_sd - 1).max(),
        ]
    return errors
