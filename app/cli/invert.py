"""`truecurve invert`."""

import argparse
import json
from dataclasses import asdict

from truecurve.cli.common import get_covariate_options
from truecurve.cli.output import format_model_checks
from truecurve.common.report import format_paragraphs
from truecurve.inference.results.fit import Fit, Posterior
from truecurve.io import parse_values
from truecurve.serialization.loading import load


def run_command(arguments: argparse.Namespace) -> int:
    fit = load(arguments.fit)
    if arguments.curve is not None or not isinstance(fit, Fit):
        from truecurve.cli.curves import select_curve

        fit = select_curve(fit, arguments.curve)
    if not isinstance(fit, Posterior):
        raise ValueError(f"{arguments.fit} contains a point estimate, and invert needs a posterior.")
    covariates = {
        name: values if values[1:] else values[0] for name, values in get_covariate_options(arguments).items()
    }
    within = None if arguments.within is None else parse_values(arguments.within)
    inversion = fit.invert(arguments.reading, probability=arguments.probability, within=within, **covariates)
    if arguments.json:
        result = {
            "reading": inversion.reading,
            "probability": inversion.probability,
            "noise": inversion.noise,
        }
        result |= {"solutions": [asdict(solution) for solution in inversion.solutions]}
        print(json.dumps(result | {"model_warnings": fit.residuals.findings}, indent=2, default=str))
    else:
        print(
            *filter(None, [inversion.build_report().to_text(), format_paragraphs(format_model_checks(fit))]),
            sep="\n\n",
        )
    return 0
