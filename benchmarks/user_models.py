"""Verdicts on typical PyMC and Bambi models, and their cost relative to sampling.

Usage: python benchmarks/user_models.py [cases] [models] [repeats]
"""

import warnings
from collections import Counter

import nutpie
from clock import measure_cpu_time
from markdown_table import print_selected_tables, print_table
from studies.pymc_models import (
    MODEL_BUILDERS,
    build_bambi_known_noise_model,
    build_eight_schools_model,
    build_zero_sum_model,
    sample_with_nutpie,
)

import truecurve as tc
from truecurve.testing import assert_agrees

DRAW_COUNT = 2000


def generate_repeat_rows(title, model, run_count):
    """Yield a row of verdict counts after 100 runs and after `run_count` runs."""
    exact, compiled, counts = tc.analytic_from_pymc(model), nutpie.compile_pymc_model(model), Counter()
    for seed in range(1, run_count + 1):
        tree = nutpie.sample(
            compiled, draws=DRAW_COUNT, chains=4, seed=seed, progress_bar=False, save_warmup=False
        )
        verdict = tc.validate(tree, exact)
        counts[verdict.verdict] += 1
        counts["named"] += any(
            "below tau =" in line or "of tau lie below" in line for line in verdict.diagnosis
        )
        if seed in (100, run_count):
            count_cells = (
                counts[key] for key in ("agrees", "consistent", "inconclusive", "disagrees", "named")
            )
            yield title, f"{exact.summary().loc['tau', 'mean']:.5f}", seed, *count_cells


def print_repeat_table():
    headings = [
        "Eight schools",
        "E[tau]",
        "Runs",
        "Agrees",
        "Consistent",
        "Inconclusive",
        "Disagrees",
        "Names small tau",
    ]
    print_table(
        headings,
        (
            row
            for title, is_centred, run_count in [("Centred", True, 100), ("Non-centred", False, 500)]
            for row in generate_repeat_rows(title, build_eight_schools_model(is_centred), run_count)
        ),
    )


def build_model_row(title, model):
    sample_with_nutpie(model, 10, 0)  # warms the compiler cache, to time the sampler's best case
    tree, sampling_seconds = measure_cpu_time(sample_with_nutpie, model, DRAW_COUNT, 1)
    exact, reference_seconds = measure_cpu_time(tc.analytic_from_pymc, model)
    verdict, validation_seconds = measure_cpu_time(tc.validate, tree, exact)
    extended_verdict = verdict
    if not verdict:
        extended_verdict = assert_agrees(
            lambda draw_count, seed: sample_with_nutpie(model, draw_count, seed), exact, length=4 * DRAW_COUNT
        )
    outcome = (
        "agrees"
        if verdict
        else f"{verdict.verdict}; {extended_verdict.verdict} at {extended_verdict.draws:,}"
    )
    time_cells = (
        f"{seconds:.2f}"
        for seconds in (
            sampling_seconds,
            reference_seconds,
            validation_seconds,
            (reference_seconds + validation_seconds) / sampling_seconds,
        )
    )
    return title, ", ".join(exact.integrated).replace("|", r"\|"), f"{exact.error:.4f}", outcome, *time_cells


def print_model_table():
    headings = [
        "Model",
        "Integrated numerically",
        "Error",
        "4 x 2,000 draws",
        "`pm.sample`, s",
        "Reference, s",
        "Verdict, s",
        "Ratio",
    ]
    print_table(
        headings, (build_model_row(title, build_model()) for title, build_model in MODEL_BUILDERS.items())
    )


def print_closed_form_table():
    models = {
        "Bambi, with known noise": build_bambi_known_noise_model(),
        "ZeroSumNormal, with known scales": build_zero_sum_model(),
    }
    rows = []
    for title, model in models.items():
        exact = tc.analytic_from_pymc(model)
        rows.append(
            (
                title,
                exact.build_report().title,
                tc.validate(sample_with_nutpie(model, DRAW_COUNT, 1), exact).verdict,
            )
        )
    print_table(["Model", "Reference", "Verdict"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    print_selected_tables(
        {"cases": print_closed_form_table, "models": print_model_table, "repeats": print_repeat_table}
    )
