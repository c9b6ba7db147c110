"""Default fits of nonlinear curves, against SciPy and against the true parameters.

Usage: python benchmarks/nonlinear_accuracy.py differential [PROBLEMS_PER_FAMILY]
       python benchmarks/nonlinear_accuracy.py coverage [RUN_COUNT] [TERM ...]
"""

import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from markdown_table import print_table
from oracles.nonlinear_problems import BUILT_IN_FAMILIES, CURVE_FAMILIES, draw_nonlinear_problem
from oracles.scipy_least_squares import compare_with_scipy
from studies.integration_accuracy import override_target_error

import truecurve as tc

MAX_MEDIAN_SHIFT = 0.5  # standard errors
NOISE_SD = 0.1
COVERAGE_SETTINGS = (0, 8), (0, 20), (0, 200), (1, 20)  # (index into TRUE_PARAMETERS[name], row count)
# x runs from 1 to 11. Each term has a typical parameter set, and one whose feature is at or beyond the end of x.
TRUE_PARAMETERS = {
    "Decay": [(1, 3, 2.5), (1, 20, 25)],
    "Growth": [(1, 0.5, 0.25), (1, 20, 0.04)],
    "Peak": [(1, 3, 5.3, 1.5), (1, 6, 11.5, 2.5)],
    "Logistic": [(1, 4, 5.3, 1.0), (1, 20, 11, 1.8)],
    "Saturation": [(1, 8, 3), (1, 60, 40)],
    "PowerLaw": [(1, 0.5, 1.3), (1, 2e-7, 7.5)],
    "Sinusoid": [(1, 1, -0.7, 4.3), (1, 6, 2, 25)],
    "Breakpoint": [(1, 0.2, 0.8, 5.3), (1, 0.2, 2, 8.6)],
}
warnings.simplefilter("ignore", tc.ModelWarning)


def run_problem(name, index):
    try:
        return compare_with_scipy(draw_nonlinear_problem(name, index))
    except ValueError as error:
        print(f"{name} {index}: {error}", file=sys.stderr)
        return None


def run_differential_study(problem_count=16):
    cases = list(product(CURVE_FAMILIES, range(problem_count)))
    with ProcessPoolExecutor() as pool:
        comparisons = dict(zip(cases, pool.map(run_problem, *zip(*cases, strict=True)), strict=True))
    counts = Counter({"Problems": len(cases)})
    for (name, index), comparison in comparisons.items():
        counts["Raised"] += comparison is None
        if comparison is not None:
            large_shifts = {
                key: round(float(shift), 2)
                for key, shift in comparison.median_shifts.items()
                if shift > MAX_MEDIAN_SHIFT
            }
            qualifier = "every parameter is" if comparison.is_all_determined else "some parameter is not"
            counts["Reached SciPy's residual sum"] += comparison.reaches_minimum
            counts[f"Determined parameters, where {qualifier}"] += len(comparison.median_shifts)
            counts[f"Medians further than {MAX_MEDIAN_SHIFT} standard errors, where {qualifier}"] += len(
                large_shifts
            )
            if large_shifts or not comparison.reaches_minimum:
                print(
                    f"{name} {index}: RSS ratio {comparison.rss_ratio:.6f}, {large_shifts}, {qualifier} determined",
                    file=sys.stderr,
                )
    print_table(["Differential study", "Count"], sorted(counts.items()))


@override_target_error(0.03)
def measure_coverage(name, case_index, row_count, run_count):
    family, x = BUILT_IN_FAMILIES[name], np.linspace(1, 11, row_count)
    true_parameters = dict(zip(family.parameter_ranges, TRUE_PARAMETERS[name][case_index], strict=True))
    generator, covered_counts = np.random.default_rng([case_index, row_count, *name.encode()]), Counter()
    for _ in range(run_count):
        t = generator.normal(family.function(x, *true_parameters.values()), NOISE_SD)
        summary = tc.analytic(tc.CurveModel(family.build_basis(x)), x, t).summary()
        for key, value in (true_parameters | {"noise_sd": NOISE_SD}).items():
            covered_counts[key] += bool(summary.low[key] <= value <= summary.high[key])
    coverage_text = ", ".join(f"{key} {count / run_count:.1%}" for key, count in covered_counts.items())
    return name, TRUE_PARAMETERS[name][case_index], row_count, coverage_text


def run_coverage_study(run_count=200, *names):
    cases = [
        (name, *setting, run_count) for name in names or TRUE_PARAMETERS for setting in COVERAGE_SETTINGS
    ]
    with ProcessPoolExecutor() as pool:
        print_table(
            ["Term", "Truth", "Rows", "95% intervals cover"],
            pool.map(measure_coverage, *zip(*cases, strict=True)),
        )


if __name__ == "__main__":
    subcommands = {"differential": run_differential_study, "coverage": run_coverage_study}
    for subcommand in sys.argv[1:2] or subcommands:
        subcommands[subcommand](
            *(int(argument) if argument.isdigit() else argument for argument in sys.argv[2:])
        )
