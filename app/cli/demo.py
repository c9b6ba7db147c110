"""`truecurve demo`: the polynomial example of PRML 1.2.6, on ten simulated points."""

import argparse

import numpy as np

from truecurve.cli.common import check_output_paths, create_figure, print_status, save_figure
from truecurve.cli.parser import VERDICT_EXIT_STATUS
from truecurve.cli.verification import sample_and_validate
from truecurve.common.report import Report, build_data_frame
from truecurve.inference.analytic import ExactFit, analytic
from truecurve.inference.mcmc.sampling import SampledFit
from truecurve.inference.optimization.least_squares import maximum_likelihood
from truecurve.inference.optimization.mode import find_map
from truecurve.inference.results.fit import Fit
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.model import CurveModel
from truecurve.validation.verdict import SCOPE_NOTE, Verdict


def run_command(arguments: argparse.Namespace) -> int:
    check_output_paths(arguments)
    x = np.linspace(0, 1, 10)
    t = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(0, 0.3, 10)
    model = CurveModel(Polynomial(9), alpha=0.005, beta=11.1)
    print_status("Sampling. The first run on a machine also compiles, which takes a few seconds.")
    exact_fit, ml_fit = analytic(model, x, t), maximum_likelihood(model, x, t)
    fast_fit, fast_verdict = sample_and_validate(model, x, t, exact_fit, None, arguments.seed)
    plain_fit, plain_verdict = sample_and_validate(model, x, t, exact_fit, None, arguments.seed, plain=True)
    fits = {
        "ML": ml_fit,
        "MAP": find_map(model, x, t),
        "exact": exact_fit,
        "NUTS, plain": plain_fit,
        "NUTS, fast": fast_fit,
    }
    print(f"Ten points of sin(2 pi x) with noise sd 0.3; {model}", *_format_tables(fits), sep="\n\n")
    for route, fit, verdict in (
        ("the plain model", plain_fit, plain_verdict),
        ("the fast route", fast_fit, fast_verdict),
    ):
        efficiency = f"{fit.statistics['n_steps'].mean():.0f} steps per draw; ESS {fit.diagnostics.ess:,.0f}."
        print(
            "\n"
            + Report(
                f"Verdict for {route}: {verdict.verdict}", (*verdict.diagnosis, efficiency, *verdict.notes)
            ).to_text()
        )
    _save_demo_figure(exact_fit, fast_fit, fast_verdict, arguments.plot)
    print(f"\n{SCOPE_NOTE}\nThe figure is in {arguments.plot}")
    verdicts = {plain_verdict.verdict, fast_verdict.verdict}
    return (
        VERDICT_EXIT_STATUS["disagrees"]
        if "disagrees" in verdicts
        else max(VERDICT_EXIT_STATUS[verdict] for verdict in verdicts)
    )


def _format_tables(fits: dict[str, Fit]) -> list[str]:
    grid = np.linspace(0, 1, 5)
    weights = build_data_frame(
        [("weight", fits["exact"].labels), *((name, fit.weights) for name, fit in fits.items())]
    )
    predictions = {name: fit.predict(grid) for name, fit in fits.items()}
    formatted = {
        name: [f"{mean:.3f} +- {sd:.3f}" for mean, sd in zip(prediction.mean, prediction.sd, strict=True)]
        for name, prediction in predictions.items()
    }
    note = "ML passes through every point, so its noise estimate is zero and it has no standard errors."
    return [
        Report("Weights", (), weights.round(3), (note,)).to_text(),
        Report(
            "A new observation: mean +- 1 sd", (), build_data_frame([("x", grid), *formatted.items()])
        ).to_text(),
    ]


def _save_demo_figure(exact_fit: ExactFit, sampled_fit: SampledFit, verdict: Verdict, path: str) -> None:
    figure, (curve_ax, error_ax) = create_figure(1, 2, size=(11, 4.2), width_ratios=[3, 2])
    grid = np.linspace(0, 1, 200)
    curve_ax.plot(grid, np.sin(2 * np.pi * grid), color="0.55", linewidth=1, label="sin 2πx")
    exact_fit.plot(ax=curve_ax, probability=None)
    sampled_fit.plot(ax=curve_ax, probability=None)
    curve_ax.set_title("NUTS over the exact posterior", fontsize="medium")
    if verdict.scores is not None:
        verdict.plot("error", ax=error_ax)
    figure.suptitle(f"Verdict: {verdict.verdict}", fontweight="bold")
    save_figure(figure, path)
