"""Error rates of the validator: false positives on correct draws, and power against injected faults."""

import argparse
import warnings
from collections import Counter
from functools import partial

import numpy as np
from markdown_table import print_table
from studies.noise_processes import draw_ar1_chains
from studies.verdict_rates import (
    CORRECT_SAMPLER_CASES,
    INJECTED_FAULTS,
    INTEGRAL_CASES,
    NON_GAUSSIAN_TRANSFORMS,
    shrink_second_coordinate,
    validate_against_integral,
    validate_faulty_draws,
    validate_non_gaussian_draws,
)

import truecurve as tc


def validate_many_chains(chain_count, draw_count, rho, seed):
    z = draw_ar1_chains(np.random.default_rng(seed), (chain_count, draw_count, 3), rho)
    return tc.validate(z, tc.Exact(np.zeros(3), np.eye(3)))


def generate_tables(run_count):
    """Yield each table's headings and rows. A row is a name, a run count, and a function of the seed per cell."""
    yield (
        ["Correct draws", "1 weight", "10 weights", "50 weights"],
        [
            (
                name,
                run_count // relative_cost,
                [partial(validate_draws, dimension) for dimension in (1, 10, 50)],
            )
            for (name, validate_draws), relative_cost in zip(
                CORRECT_SAMPLER_CASES.items(), (1, 1, 2, 2, 2, 4), strict=True
            )
        ],
    )
    yield (
        ["Planted fault", "10 weights"],
        [(name, 2 * run_count, [partial(validate_faulty_draws, name)]) for name in INJECTED_FAULTS],
    )
    yield (
        ["Wrong shape in one weight", "3 weights", "10 weights", "20 weights", "50 weights"],
        [
            (
                name,
                run_count // 4,
                [partial(validate_non_gaussian_draws, name, dimension) for dimension in (3, 10, 20, 50)],
            )
            for name in NON_GAUSSIAN_TRANSFORMS
        ],
    )
    yield (
        ["Wrong shape in a random direction", "3 weights", "5 weights", "10 weights", "50 weights"],
        [
            (
                name,
                run_count // 4,
                [
                    partial(validate_non_gaussian_draws, name, dimension, is_rotated=True)
                    for dimension in (3, 5, 10, 50)
                ],
            )
            for name in NON_GAUSSIAN_TRANSFORMS
        ],
    )
    columns = {
        "independent, 4 x 1,000": {},
        "AR(1) at 0.8, 4 x 5,000": {"rho": 0.8, "draw_count": 5000},
        "one conditional sd 15% low": {"fault": shrink_second_coordinate},
    }
    yield (
        ["Against an integral", *columns],
        [
            (
                name,
                run_count // 2,
                [partial(validate_against_integral, name, **options) for options in columns.values()],
            )
            for name in INTEGRAL_CASES
        ],
    )
    yield (
        ["A very long correct run against an integral", "independent, 4 x 100,000"],
        [
            (name, run_count // 40, [partial(validate_against_integral, name, draw_count=100_000)])
            for name in list(INTEGRAL_CASES)[:4]
        ],
    )
    yield (
        ["Many short, correct chains", "independent", "AR(1) at 0.9"],
        [
            (
                f"{chain_count:,} x {draw_count}",
                cell_run_count,
                [partial(validate_many_chains, chain_count, draw_count, rho) for rho in (0, 0.9)],
            )
            for chain_count, draw_count, cell_run_count in (
                (1024, 500, run_count // 20),
                (2048, 20, run_count // 2),
            )
        ],
    )


def format_verdict_rates(validate_draws, run_count):
    verdicts = (validate_draws(seed) for seed in range(max(run_count, 1)))
    counts = Counter(getattr(verdict, "verdict", verdict) for verdict in verdicts)
    return f"{counts['disagrees'] / counts.total():.1%} / {counts['agrees'] / counts.total():.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=400, help="run count of the fast cells; slower cells use a fraction of it"
    )
    parser.add_argument("--only", default="", help="run the tables or rows whose name contains this string")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for (title, *columns), rows in generate_tables(arguments.runs):
        if selected_rows := [row for row in rows if arguments.only in title or arguments.only in row[0]]:
            print_table(
                [f"{title}: disagrees / agrees", "runs", *columns],
                (
                    [
                        name,
                        run_count,
                        *(format_verdict_rates(validate_draws, run_count) for validate_draws in cells),
                    ]
                    for name, run_count, cells in selected_rows
                ),
            )


if __name__ == "__main__":
    main()
