"""Coverage, interval width and prediction error under the default prior, and its error against the oracle."""

import warnings
from functools import partial

import numpy as np
from markdown_table import print_table
from studies.default_prior import (
    RUN_COUNT,
    WEIGHT_COVERAGE_CASES,
    WEIGHT_GENERATORS,
    average_over_seeds,
    compute_interval_width_ratio,
    compute_prediction_mse,
    compute_random_case_errors,
    detect_seasonality,
    measure_weight_coverage,
)

EFFECT_SIZES = (0, 1.5, 3, 10)  # true weights, in standard errors
if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(
        [
            "95% interval, with the truth at",
            *(f"{effect_size} standard errors" for effect_size in EFFECT_SIZES),
        ],
        (
            [
                name,
                *(
                    f"{measure_weight_coverage(*case[:3], effect_size, case[3]):.1%}"
                    for effect_size in EFFECT_SIZES
                ),
            ]
            for name, case in WEIGHT_COVERAGE_CASES.items()
        ),
    )
    print_table(
        ["Standards", *map(str, range(4, 11))],
        [
            [
                "Width",
                *(
                    f"{average_over_seeds(partial(compute_interval_width_ratio, row_count), 50):.3f}"
                    for row_count in range(4, 11)
                ),
            ]
        ],
    )
    row_counts = (40, 50, 59, 60, 70, 90)
    print_table(
        ["True weights", *(f"{row_count} rows" for row_count in row_counts)],
        (
            [
                name,
                *(
                    f"{average_over_seeds(partial(compute_prediction_mse, row_count, draw_weights), 200) ** 0.5:.2f}"
                    for row_count in row_counts
                ),
            ]
            for name, draw_weights in WEIGHT_GENERATORS.items()
        ),
    )
    print_table(
        ["Harmonics", "Season found"],
        (
            [harmonic_count, f"{average_over_seeds(partial(detect_seasonality, harmonic_count), 200):.1%}"]
            for harmonic_count in (1, 2, 4)
        ),
    )
    errors = np.array([compute_random_case_errors(seed) for seed in range(RUN_COUNT)])
    max_errors = (f"{error:.0e}" for error in np.nanmax(errors, axis=0))
    print_table(
        ["Cases", "Rejected", "m(x), in sds", "Its sd, relative", "Log evidence"],
        [[RUN_COUNT, np.isnan(errors[:, 0]).sum(), *max_errors]],
    )
