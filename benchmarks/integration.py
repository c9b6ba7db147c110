"""Accuracy and speed of the integrator.

Usage: python benchmarks/integration.py [known | nist | speed] [SEED_COUNT]
"""

import sys
import time
from dataclasses import replace

import numpy as np
from markdown_table import print_table
from oracles.known_densities import KNOWN_DENSITIES, QUANTILE_LEVELS, make_density
from oracles.nist_nonlinear import load_nist_metadata, make_nist_density
from scipy.special import ndtri
from studies.integration_accuracy import LOG_EVIDENCE_TOLERANCE, compute_error_bound

from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.modes import find_modes
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR


def time_integration(density, seed):
    """Return the integral (None if `integrate` raises ValueError), the CPU seconds and the evaluation count."""
    batch_sizes = []

    def evaluate_and_count(points):
        batch_sizes.append(len(points))
        return density.log_density(points)

    start = time.process_time()
    try:
        integral = integrate(replace(density, log_density=evaluate_and_count), seed=seed, progress=False)
    except ValueError:
        integral = None
    return integral, time.process_time() - start, sum(batch_sizes)


def build_known_density_row(name, known_density, seed_count, search_count=20):
    runs = [time_integration(known_density.density, seed) for seed in range(seed_count)]
    trusted = [integral for integral, _, _ in runs if integral and integral.error <= MAX_TRUSTED_ERROR]
    missed_modes = "-"
    if len(known_density.modes) > 1:
        missed_count = sum(
            known_density.count_missed_modes(find_modes(known_density.density, seed))
            for seed in range(search_count)
        )
        missed_modes = f"{missed_count} of {search_count * len(known_density.modes)}"
    seconds = f"{np.median([seconds for _, seconds, _ in runs]):.2f}"
    if not trusted:
        return name, f"0 of {seed_count}", *"----", missed_modes, seconds
    reported_errors = np.array([integral.error for integral in trusted])
    true_errors = np.array([known_density.compute_errors(integral).max() for integral in trusted])
    log_evidence_errors = np.abs([integral.log_evidence - known_density.log_evidence for integral in trusted])
    violation_count = np.sum(
        (true_errors > compute_error_bound(reported_errors)) | (log_evidence_errors > LOG_EVIDENCE_TOLERANCE)
    )
    max_errors = (f"{values.max():.4f}" for values in (reported_errors, true_errors, log_evidence_errors))
    return name, f"{len(trusted)} of {seed_count}", *max_errors, violation_count, missed_modes, seconds


def print_known_density_table(seed_count=5):
    """Print the maximum errors over `seed_count` seeds. The mode search uses 20 seeds."""
    headings = ["Density, unknowns", "Trusted", "Stated error", "True error", "Log evidence off by"]
    rows = (
        build_known_density_row(name, make_known_density(), seed_count)
        for name, make_known_density in KNOWN_DENSITIES.items()
    )
    print_table([*headings, "Promise broken", "Modes missed", "CPU s"], rows)


def build_nist_row(name, seed_count):
    density = make_nist_density(name)
    runs = [time_integration(density, seed) for seed in range(seed_count)]
    integrals = [integral for integral, _, _ in runs]
    if not all(integrals):
        return name, density.dimension, "rejected", *"----"
    differences = []
    for k in range(density.dimension):
        first, *others = (integral.compute_marginal(integral.points[:, k]) for integral in integrals)
        differences += [
            np.abs(first.to_normal_scores(other.quantile(QUANTILE_LEVELS)) - ndtri(QUANTILE_LEVELS)).max()
            for other in others
        ]
    return (
        name,
        density.dimension,
        f"{max(integral.error for integral in integrals):.4f}",
        f"{max(differences):.4f}",
        f"{np.ptp([integral.log_evidence for integral in integrals]):.4f}",
        sum(mode.mass > 0.01 for mode in integrals[0].modes),
        f"{np.median([seconds for _, seconds, _ in runs]):.2f}",
    )


def print_nist_table(seed_count=2):
    """Compare independent runs, since no exact result is known. Exchangeable terms are not ordered."""
    headings = ["Set", "Unknowns", "Stated error", "Quantiles differ by", "Log evidences differ by"]
    print_table(
        [*headings, "Modes over 1%", "CPU s"],
        (build_nist_row(name, seed_count) for name in load_nist_metadata()),
    )


def build_speed_row(dimension, skew, seed_count):
    """Time a slightly skewed Gaussian that is 10⁶ times narrower than the search region and cheap to evaluate."""
    root = np.random.default_rng(dimension).standard_normal((dimension, dimension)) + 3 * np.eye(dimension)

    def log_density(x):
        y = 1e6 * (x - 0.3) @ root
        return -np.einsum("nd,nd->n", y, y) / 2 + skew * (y[:, 0] - np.tanh(y[:, 0]))

    runs = [time_integration(make_density(dimension, log_density, 1), seed) for seed in range(seed_count)]
    retained_count, seconds, evaluation_count = np.median(
        [(len(integral.weights), *costs) for integral, *costs in runs], axis=0
    )
    return (
        dimension,
        f"{evaluation_count:,.0f}",
        f"{retained_count:,.0f}",
        f"{1000 * seconds:.0f}",
        f"{1000 * seconds + evaluation_count / 1000:.0f}",
    )


def print_speed_table(seed_count=9):
    headings = ["Unknowns", "Points evaluated", "Points kept", "CPU ms", "With 1 µs more a point"]
    print_table(
        headings, (build_speed_row(dimension, 0.1, seed_count) for dimension in (1, 2, 3, 4, 5, 6, 8, 12))
    )


if __name__ == "__main__":
    subcommands = {"known": print_known_density_table, "nist": print_nist_table, "speed": print_speed_table}
    for subcommand in sys.argv[1:2] or subcommands:
        subcommands[subcommand](*map(int, sys.argv[2:]))
