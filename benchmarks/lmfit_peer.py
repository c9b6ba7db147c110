"""Nonlinear fits beside lmfit, which starts within 10% of the truth. We get no starting values.

Each row is the median CPU time over simulated data sets, with the two libraries alternating.
"""

import warnings

import lmfit
import numpy as np
from clock import format_duration, measure_cpu_time
from markdown_table import print_selected_tables, print_table

import truecurve as tc

NOISE_SD = 0.1


def evaluate_decay(x, constant, height, lifetime):
    return constant + height * np.exp(-x / lifetime)


def evaluate_logistic(x, constant, height, midpoint, width):
    return constant + height / (1 + np.exp(-(x - midpoint) / width))


def evaluate_saturation(x, constant, height, half):
    return constant + height * x / (half + x)


def evaluate_gaussian(x, height, centre, width):
    return height * np.exp(-(((x - centre) / width) ** 2) / 2)


def evaluate_peak(x, constant, height, centre, width):
    return constant + evaluate_gaussian(x, height, centre, width)


# Each term's function, and the ranges from which its true parameters are drawn.
TERMS = {
    tc.Decay: (evaluate_decay, {"height": (2, 5), "lifetime": (1, 4)}),
    tc.Logistic: (evaluate_logistic, {"height": (2, 5), "midpoint": (3, 7), "width": (0.5, 1.2)}),
    tc.Saturation: (evaluate_saturation, {"height": (2, 5), "half": (1, 4)}),
    tc.Peak: (evaluate_peak, {"height": (2, 5), "centre": (3, 7), "width": (0.7, 1.5)}),
}


def draw_term_problem(term, generator):
    function, ranges = TERMS[term]
    truth = {"constant": 1.0} | {name: generator.uniform(*bounds) for name, bounds in ranges.items()}
    starts = {name: value * generator.uniform(0.9, 1.1) for name, value in truth.items()}
    return tc.CurveModel(term()), lmfit.Model(function), truth, starts


def draw_peaks_problem(count, generator):
    peer, truth = lmfit.models.ConstantModel(), {"c": 1.0}
    for index in range(count):
        peer += lmfit.Model(evaluate_gaussian, prefix=f"p{index}_")
        truth[f"p{index}_height"], truth[f"p{index}_width"] = generator.uniform(
            [2, 0.8 / count], [5, 1.6 / count]
        )
        truth[f"p{index}_centre"] = 10 * (index + generator.uniform(0.3, 0.7)) / count
    sizes = {name: 1 / count if "centre" in name else value for name, value in truth.items()}
    starts = {name: value + sizes[name] * generator.uniform(-0.1, 0.1) for name, value in truth.items()}
    return tc.CurveModel(sum([tc.Peak()] * (count - 1), tc.Peak())), peer, truth, starts


def time_both(problem, row_count, method, generator):
    """Our CPU seconds with `summary()`, and lmfit's, with `conf_interval` beside a posterior."""
    (model, peer, truth, starts), x = problem, np.linspace(0, 10, row_count)
    t = generator.normal(peer.eval(x=x, **truth), NOISE_SD)

    def run_peer():
        result = peer.fit(t, x=x, **starts)
        return result.conf_interval() if method is tc.analytic else result

    return measure_cpu_time(lambda: method(model, x, t).summary())[1], measure_cpu_time(run_peer)[1]


def build_row(label, draw_problem, argument, row_count, method, run_count):
    generator = np.random.default_rng([row_count, len(label)])
    runs = [
        time_both(draw_problem(argument, generator), row_count, method, generator)
        for _ in range(run_count + 1)
    ]
    seconds, peer_seconds = np.median(runs[1:], axis=0)
    return (
        label,
        f"{row_count:,}",
        format_duration(seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / seconds:.2g}x",
    )


def print_term_table(method, run_count):
    rows = (
        build_row(f"`{term.__name__}`", draw_term_problem, term, row_count, method, run_count)
        for term in TERMS
        for row_count in (16, 200)
    )
    print_table(["Term", "Rows", f"`{method.__name__}`", "lmfit", "Ratio"], rows)


def print_peaks_table(method, run_count):
    rows = (
        build_row(f"{count} peaks", draw_peaks_problem, count, 2000, method, run_count) for count in (3, 5)
    )
    print_table(["Model", "Rows", f"`{method.__name__}`", "lmfit", "Ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_selected_tables(
        {
            "least-squares": lambda: print_term_table(tc.maximum_likelihood, 21),
            "posterior": lambda: print_term_table(tc.analytic, 5),
            "peaks-least-squares": lambda: print_peaks_table(tc.maximum_likelihood, 3),
            "peaks-posterior": lambda: print_peaks_table(tc.analytic, 3),
        }
    )
