"""A line with a flat prior, for which classical formulas are exact."""

import truecurve as tc

FLAT_LINE = tc.CurveModel(tc.Polynomial(1), prior=tc.Flat())
