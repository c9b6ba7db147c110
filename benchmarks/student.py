"""Verdict rates of correct runs with a difficult reference: Student-t noise, and default priors with few rows."""

import warnings
from collections import Counter

import numpy as np
from markdown_table import print_table

import truecurve as tc

DATASET_COUNT, SEED_COUNT = 25, 6
STUDENT_T_NOISE = tc.StudentT(4)
CASES = {
    "Student-t line, 20 rows": (tc.CurveModel(tc.Polynomial(1), noise=STUDENT_T_NOISE), 20),
    "Student-t cubic, 15 rows": (tc.CurveModel(tc.Polynomial(3), noise=STUDENT_T_NOISE), 15),
    "Student-t, degree 7, 60 rows": (tc.CurveModel(tc.Polynomial(7), noise=STUDENT_T_NOISE), 60),
    "Gaussian line, 4 rows": (tc.CurveModel(tc.Polynomial(1)), 4),
    "Gaussian, degree 9, 10 rows": (tc.CurveModel(tc.Polynomial(9)), 10),
    "Gaussian spline, 15 rows": (tc.CurveModel(tc.Spline(30)), 15),
}


def build_row(name):
    (model, row_count), verdict_counts, divergent_run_count = CASES[name], Counter(), 0
    for dataset_index in range(DATASET_COUNT):
        generator = np.random.default_rng(dataset_index)
        x = generator.uniform(size=row_count)
        t = np.sin(4 * x) + 0.2 * generator.standard_t(3, row_count)
        exact = tc.analytic(model, x, t)
        for seed in range(SEED_COUNT):
            sampled = tc.sample(model, x, t, seed=SEED_COUNT * dataset_index + seed)
            verdict_counts[tc.validate(sampled, exact).verdict] += 1
            divergent_run_count += sampled.diagnostics.divergences > 0
    counts = (verdict_counts["disagrees"], verdict_counts["agrees"], divergent_run_count)
    return [name, *(f"{count / (DATASET_COUNT * SEED_COUNT):.1%}" for count in counts)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(["Model", "Disagrees", "Agrees", "Runs with a divergence"], map(build_row, CASES))
