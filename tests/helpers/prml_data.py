"""The curve-fitting data set of PRML and its model."""

from oracles.reference_data import load_reference_table

import truecurve as tc

PRML_MODEL = tc.CurveModel(tc.Polynomial(9), alpha=0.005, beta=11.1)


def load_prml_data():
    data = load_reference_table("prml/curvefitting.csv")
    return data.x, data.t
