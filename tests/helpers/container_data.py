"""Points near the line 1 + 2x, for tests of input containers."""

import numpy as np
import pandas as pd

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))
X = np.arange(6.0)
T = 1 + 2 * X + 0.01 * np.array([1, -2, 1, 1, -2, 1])  # The residuals are orthogonal to the line.
DAYS = pd.date_range("2024-01-01", periods=6)
