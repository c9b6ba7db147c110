"""Global fits: speed beside `pm.sample`, growth with the number of groups, and coverage.

Usage: python benchmarks/groups.py [speed | scale | coverage | warnings]
"""

import warnings

import numpy as np
from clock import format_duration, measure_cpu_time
from markdown_table import print_selected_tables, print_table
from studies.grouped_problems import PLATE_MODEL, PROBLEMS, measure_coverage, simulate_plate

import truecurve as tc

RUN_COUNT = 200


def simulate_random_plate(group_count, seed):
    generator = np.random.default_rng(seed)
    return simulate_plate(generator, 10 ** generator.uniform(-1, 1, group_count))[:3]


def compute_ratio(x, t, group):
    fit = tc.analytic(PLATE_MODEL, x, t, group=group)
    return fit.summary(), fit.derived(lambda ec50: ec50[1] / ec50[0]), fit.error


def build_speed_row(seed):
    """`pm.sample` has its defaults and a warm compiler cache, and runs on one core so that its CPU time is counted."""
    import pymc as pm

    x, t, group = simulate_random_plate(8, seed)
    model = PLATE_MODEL.to_pymc(x, t, group=group)
    options = {"model": model, "nuts_sampler": "nutpie", "cores": 1, "progressbar": False, "quiet": True}
    pm.sample(2, tune=2, chains=1, compute_convergence_checks=False, **options)
    (*_, error), seconds = measure_cpu_time(lambda: compute_ratio(x, t, group))
    peer_seconds = measure_cpu_time(lambda: pm.sample(chains=4, random_seed=1, **options))[1]
    return (
        seed,
        format_duration(seconds),
        f"{error:.4f}",
        format_duration(peer_seconds),
        f"{peer_seconds / seconds:.1f}x",
    )


def build_scale_row(group_count):
    x, t, group = simulate_random_plate(group_count, 1)
    fits, times = zip(
        *(
            measure_cpu_time(lambda method=method: method(PLATE_MODEL, x, t, group=group))
            for method in (tc.maximum_likelihood, tc.analytic)
        ),
        strict=True,
    )
    return group_count, *map(format_duration, times), f"{fits[1].error:.4f}"


def build_coverage_row(name):
    coverage = measure_coverage(*PROBLEMS[name], RUN_COUNT)
    return name, ", ".join(f"{key} {value:.1%}" for key, value in coverage.items())


def build_warning_row(name):
    model, simulate = PROBLEMS[name]
    data_sets = (simulate(np.random.default_rng(seed)) for seed in range(RUN_COUNT // 2))
    fits = (tc.analytic(model, x, t, group=group) for x, t, group, _ in data_sets)
    return name, sum(any(note.startswith("Model check") for note in fit.list_warnings()) for fit in fits)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_selected_tables(
        {
            "speed": lambda: print_table(
                ["Plate", "Posterior and a ratio", "Error", "`pm.sample`", "Ratio"],
                map(build_speed_row, (11, 12, 13)),
            ),
            "scale": lambda: print_table(
                ["Groups", "`maximum_likelihood`", "`analytic`", "Error"], map(build_scale_row, (8, 96, 960))
            ),
            "warnings": lambda: print_table(
                ["Problem", f"Residual warnings, in {RUN_COUNT // 2} runs"], map(build_warning_row, PROBLEMS)
            ),
            "coverage": lambda: print_table(
                ["Problem", f"95% intervals cover, in {RUN_COUNT} runs"], map(build_coverage_row, PROBLEMS)
            ),
        }
    )
