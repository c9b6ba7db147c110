"""Models for the polynomial cases of the mpmath oracle."""

import truecurve as tc


def build_case_model(case):
    return tc.CurveModel(tc.Polynomial(case.degree), alpha=case.alpha, beta=case.beta)
