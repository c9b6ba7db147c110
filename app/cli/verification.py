"""Run the sampler and validate its draws. Imported only by the subcommands that sample."""

import sys
from typing import Any

from truecurve.inference.analytic import ExactFit
from truecurve.inference.mcmc.sampling import SampledFit, sample
from truecurve.inference.mcmc.settings import DEFAULT_DRAWS
from truecurve.models.summary import Model
from truecurve.validation.validate import validate, validate_with_retest
from truecurve.validation.verdict import SCOPE_NOTE, Verdict


def sample_and_validate(
    model: Model, x: Any, t: Any, exact_fit: ExactFit | None, draws: int | None, seed: int, **options: Any
) -> tuple[SampledFit, Verdict]:
    """Sample and validate. A rejection is retested on an independent, longer run."""
    fits = []

    def run_sampler(draw_count: int, run_seed: int) -> Verdict:
        fits.append(
            sample(model, x, t, draws=draw_count, seed=run_seed, progress=sys.stderr.isatty(), **options)
        )
        return validate(fits[-1], exact_fit)

    verdict = validate_with_retest(run_sampler, DEFAULT_DRAWS if draws is None else draws, seed)
    return fits[-1], verdict


def format_verdict_summary(verdict: Verdict, reported_notes: tuple[str, ...]) -> list[str]:
    """Return two lines if the verdict is "agrees", or else the diagnosis and the notes not in `reported_notes`."""
    run_size = f"{verdict.chains} chains of {verdict.draws:,} draws"
    if verdict:
        return [
            f"Verdict: agrees. The sampler's {run_size} match the answer computed without it.",
            SCOPE_NOTE,
        ]
    notes = [note for note in verdict.notes if note not in reported_notes]
    return [f"Verdict: {verdict.verdict}, on {run_size}.", *verdict.diagnosis, *notes]
