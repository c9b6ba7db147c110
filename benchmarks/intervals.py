"""Tables of interval and band coverage, and of the warning rate on correctly specified data."""

import warnings

import numpy as np
from markdown_table import print_table
from studies.interval_coverage import (
    POINTWISE_COVERAGE_CASES,
    PRIOR_PREDICTIVE_MODELS,
    measure_band_and_inverse_coverage,
    measure_pointwise_coverage,
    measure_warning_rate,
)

RUN_COUNT = 1000


def format_percentages(values):
    return [f"{value:.1%}" for value in values]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(
        ["15 rows, default priors", "90% for a new observation", "90% for the curve"],
        (
            [
                name,
                *format_percentages(
                    np.mean([measure_pointwise_coverage(*case, seed) for seed in range(RUN_COUNT)], axis=0)
                ),
            ]
            for name, case in POINTWISE_COVERAGE_CASES.items()
        ),
    )
    print_table(
        [
            "Drawn from the model",
            "95% simultaneous band",
            "95% inverse prediction",
            "Warned, 15 rows",
            "100 rows",
            "1,000 rows",
        ],
        (
            [
                name,
                *format_percentages(
                    [
                        *measure_band_and_inverse_coverage(model, RUN_COUNT),
                        *(measure_warning_rate(model, row_count, RUN_COUNT) for row_count in (15, 100, 1000)),
                    ]
                ),
            ]
            for name, model in PRIOR_PREDICTIVE_MODELS.items()
        ),
    )
