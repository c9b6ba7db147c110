"""Accuracy of the closed form against mpmath, and of least squares against NIST's certified values."""

import warnings

import numpy as np
from markdown_table import print_table
from oracles.mpmath_posterior import ILL_CONDITIONED_CASES, compute_mpmath_errors, draw_fixed_precision_case
from oracles.reference_data import (
    count_correct_digits,
    load_certified_values,
    load_least_squares_problem,
    load_reference_table,
)

import truecurve as tc


def summarize_errors(cases):
    case_errors = []
    for case in cases:
        model = tc.CurveModel(tc.Polynomial(case.degree), alpha=case.alpha, beta=case.beta)
        case_errors.append(compute_mpmath_errors(tc.analytic(model, case.x, case.t), case))
    failure_count = sum(max(errors.values()) > 1e-6 for errors in case_errors)
    return [
        *(f"{max(errors[key] for errors in case_errors):.0e}" for key in ("mean", "sd", "weights")),
        failure_count,
    ]


def build_least_squares_row(name, metadata):
    model, x, t = load_least_squares_problem(metadata)
    digit_count = count_correct_digits(tc.maximum_likelihood(model, x, t).weights, metadata["coefficients"])
    supports_polyfit = metadata["model"] == "polynomial" and 0 in metadata["powers"]
    polyfit_digits = (
        f"{count_correct_digits(np.polyfit(x, t, max(metadata['powers']))[::-1], metadata['coefficients']):.1f}"
        if supports_polyfit
        else ""
    )
    return [name, f"{digit_count:.1f}", polyfit_digits]


def build_gaussian_row(name, metadata):
    fit = tc.fit_gaussian(load_reference_table(f"nist/{metadata['file']}").iloc[:, 0])
    return [
        name,
        f"{count_correct_digits(fit.mean, metadata['mean']):.1f}",
        f"{count_correct_digits(fit.sd, metadata['sd']):.1f}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    groups = {
        f"{len(ILL_CONDITIONED_CASES)} hard": ILL_CONDITIONED_CASES.values(),
        "1,000 random": map(draw_fixed_precision_case, range(1000)),
    }
    headings = ["Cases", "m(x), in sds of the curve", "s(x), relative", "w, in sds", "Cases past 1e-6"]
    print_table(headings, ([name, *summarize_errors(cases)] for name, cases in groups.items()))
    print_table(
        ["NIST set", "Digits", "numpy.polyfit"],
        (build_least_squares_row(*item) for item in load_certified_values("lls").items()),
    )
    print_table(
        ["NIST set", "Mean", "Sd"],
        (build_gaussian_row(*item) for item in load_certified_values("univariate").items()),
    )
