"""Coverage, verdicts and speed under counts, proportional noise and errors in x.

Usage: python benchmarks/likelihoods.py [coverage | verdicts] [RUN_COUNT] [NAME ...]
       python benchmarks/likelihoods.py speed [ROW_COUNT] [NAME ...]
"""

import sys
import warnings

import numpy as np
from clock import format_duration, measure_cpu_time
from markdown_table import print_table
from studies.integration_accuracy import override_target_error
from studies.likelihood_coverage import list_problems, measure_coverage

import truecurve as tc


def select_problems(names, row_count=100):
    problems = list_problems(row_count)
    return {name: problems[name] for name in names or problems}


@override_target_error(0.02)
def print_coverage_table(run_count=400, *names):
    rows = (
        (name, ", ".join(f"{key} {value:.1%}" for key, value in measure_coverage(problem, run_count).items()))
        for name, problem in select_problems(names).items()
    )
    print_table(["Problem", f"95% intervals cover, in {run_count} runs"], rows)


def count_verdicts(problem, run_count):
    x, t, columns = problem.simulate(np.random.default_rng(0))
    exact = tc.analytic(problem.model, x, t, **columns)
    verdicts = [
        tc.validate(tc.sample(exact.model, x, t, seed=seed, **columns), exact).verdict
        for seed in range(run_count)
    ]
    return map(verdicts.count, ["agrees", "consistent", "inconclusive", "disagrees"])


def print_verdict_table(run_count=200, *names):
    rows = ((name, *count_verdicts(problem, run_count)) for name, problem in select_problems(names).items())
    print_table(["Problem", "Agrees", "Consistent", "Inconclusive", "Disagrees"], rows)


def build_speed_row(name, problem):
    """`pm.sample` has its defaults and a warm compiler cache, and runs on one core so that its CPU time is counted."""
    import pymc as pm

    generator = np.random.default_rng(1)
    data = [problem.simulate(generator) for _ in range(4)]
    times = [
        measure_cpu_time(lambda d=d: tc.analytic(problem.model, d[0], d[1], **d[2]).summary())[1]
        for d in data
    ]
    (x, t, columns), options = (
        data[-1],
        {"nuts_sampler": "nutpie", "cores": 1, "progressbar": False, "quiet": True},
    )
    model = problem.model.to_pymc(x, t, **columns)
    options["var_names"] = [variable.name for variable in model.free_RVs]
    pm.sample(2, tune=2, chains=1, model=model, compute_convergence_checks=False, **options)
    seconds, peer_seconds = (
        np.median(times[1:]),
        measure_cpu_time(lambda: pm.sample(chains=4, model=model, random_seed=1, **options))[1],
    )
    return name, format_duration(seconds), format_duration(peer_seconds), f"{peer_seconds / seconds:.0f}x"


def print_speed_table(row_count=100, *names):
    rows = (build_speed_row(*item) for item in select_problems(names, row_count).items())
    print_table([f"{row_count:,} rows", "`analytic` and `summary()`", "`pm.sample`", "Ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {"coverage": print_coverage_table, "verdicts": print_verdict_table, "speed": print_speed_table}
    for name in sys.argv[1:2] or tables:
        tables[name](*map(int, sys.argv[2:3]), *sys.argv[3:])
