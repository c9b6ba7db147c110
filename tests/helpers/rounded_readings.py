"""Integer readings with many ties, and a constant model with Student-t noise."""

import numpy as np

import truecurve as tc

X = np.arange(12.0)
READINGS = np.array([5, 5, 5, 6, 5, 5, 5, 5, 4, 5, 5, 5.0])
MODEL = tc.CurveModel(tc.Polynomial(0), noise=tc.StudentT())
