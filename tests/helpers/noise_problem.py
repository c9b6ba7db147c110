"""A line with non-i.i.d. residuals, shared by the tests of the noise models."""

import numpy as np

import truecurve as tc

GENERATOR = np.random.default_rng(0)
# Unevenly spaced and unsorted, with duplicates.
X = GENERATOR.permutation(np.append(GENERATOR.uniform(0, 5, 21), [2.0, 2.0, 2.0]))
T = 1 + 0.5 * X + 0.6 * np.sin(3 * X) + GENERATOR.normal(0, 0.1 + 0.05 * X)
SIGMA = GENERATOR.uniform(0.1, 0.4, len(X))
NEW_X = np.array([-1.0, X.min(), 2.0, 2.01, 3.3, X.max(), 5.4])
ALL_X, ALPHA = np.append(X, NEW_X), 0.3
PHI = np.vander(ALL_X, 2, increasing=True)
# Slices of ALL_X that select X and NEW_X.
OBSERVED, PREDICTED = slice(len(X)), slice(len(X), None)


def build_line_model(**options):
    return tc.CurveModel(tc.Polynomial(1), alpha=ALPHA, **options)


def build_correlated_covariance(sd, length, share):
    return sd**2 * (
        (1 - share) * np.eye(len(ALL_X)) + share * np.exp(-np.abs(ALL_X - ALL_X[:, None]) / length)
    )


# Maps a case name to its (noise, sigma) arguments.
NOISE_CASES = {
    "correlated": (tc.Correlated(), None),
    "varying": (tc.Varying(2), None),
    "scatter": (tc.Scatter(), SIGMA),
    "covariance": (None, build_correlated_covariance(0.4, 0.8, 0.7)[OBSERVED, OBSERVED]),
}
