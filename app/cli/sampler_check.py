"""The sampler check of `truecurve fit`. PyMC is imported only if it runs."""

import argparse
from dataclasses import dataclass
from typing import Any

from truecurve.cli.common import print_status
from truecurve.cli.model_selection import CommandModelSelection


@dataclass(frozen=True, eq=False)
class SamplerCheck:
    """The result of validating the sampler, as text `lines` and as `json_fields`."""

    verdict: str
    sampled_fit: Any
    lines: list[str]
    json_fields: dict[str, Any]


UNCHECKED = SamplerCheck(
    "unchecked",
    sampled_fit=None,
    lines=["Verdict: unchecked. No sampler was run."],
    json_fields=dict.fromkeys(["sampled_weights", "sampler", "check"]),
)


def run_sampler_check(
    selection: CommandModelSelection, x: Any, t: Any, columns: dict[str, Any], arguments: argparse.Namespace
) -> SamplerCheck:
    if not arguments.check:
        if selection.exact_fit is None:
            raise ValueError(
                "Here only the sampler can fit the model. Remove --no-check, or pass a simpler curve."
            )
        return UNCHECKED
    from truecurve.cli.verification import format_verdict_summary, sample_and_validate

    print_status("Sampling. The first run on a machine also compiles, which takes a few seconds.")
    sampled_fit: Any  # a GroupedSampledFit, if `columns` has a group
    sampled_fit, verdict = sample_and_validate(
        selection.model, x, t, selection.exact_fit, arguments.draws, arguments.seed, **columns
    )
    is_one_curve = "group" not in columns
    json_fields = {
        "sampled_weights": sampled_fit.weights.tolist() if is_one_curve else None,
        "sampler": {"seed": sampled_fit.run.seed if is_one_curve else sampled_fit.seed}
        | vars(sampled_fit.diagnostics),
        "check": verdict.to_dict(),
    }
    reported_notes = (selection.exact_fit or sampled_fit).residuals.notes if is_one_curve else ()
    return SamplerCheck(
        verdict.verdict, sampled_fit, format_verdict_summary(verdict, reported_notes), json_fields
    )
