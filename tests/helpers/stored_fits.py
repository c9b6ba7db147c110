"""The answers that the stored files of formats 2 and 3 must give."""

import numpy as np
import pandas as pd


def evaluate_tanh(x, height, scale):
    return height * np.tanh(x / scale)


def decay_from_first_x(x, height, type, level):
    return level + height * np.exp(-type * (x - x[0]))


FUNCTIONS = {"function": np.log, "nonlinear": evaluate_tanh, "whole-array": decay_from_first_x}
WITH_ERROR_BARS = ("line-error-bars", "dates", "covariance", "scatter", "g-prior-sum")
POINTS = {
    "dates": pd.to_datetime(["2024-04-01", "2024-05-01", "2024-05-25"]).tz_localize("Europe/Oslo"),
    "linear": [[1.0, 1.0], [3.0, 9.0], [6.5, 42.0]],
}


def compute_answers(name, fit):
    """The weights, and the prediction at two points among the data and one beyond."""
    prediction = fit.predict(
        POINTS.get(name, [1.0, 3.0, 6.5]), sigma=0.2 if name in WITH_ERROR_BARS else None
    )
    return {
        "weights": fit.weights.tolist(),
        "mean": prediction.mean.tolist(),
        "sd": prediction.sd.tolist(),
        "log_evidence": getattr(fit, "log_evidence", None),
    }
