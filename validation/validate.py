"""Validates the draws of any sampler against a reference posterior."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.algorithms import has_closed_form
from truecurve.inference.analytic import ExactFit
from truecurve.inference.groups.fit import GroupedExactFit
from truecurve.inference.groups.sampling import GroupedSampledFit
from truecurve.inference.mcmc.observations import draw_observations
from truecurve.inference.mcmc.sampling import SampledFit
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.inference.results.readout import resolve_sigma
from truecurve.models.nonlinear.curves import get_evaluable_x
from truecurve.validation.draw_loading import REFERENCE_DRAWS_MARK, is_pymc_model, read_draws
from truecurve.validation.groups import GroupedScorer
from truecurve.validation.hypothesis_tests.checks import Check
from truecurve.validation.hypothesis_tests.consistency import check_consistency
from truecurve.validation.hypothesis_tests.decision import decide_verdict
from truecurve.validation.reference import Reference
from truecurve.validation.scores.curve import ComparisonGrid, score_fit
from truecurve.validation.verdict import Verdict

_GRID_POINT_COUNT = 21
_MAX_LISTED_WEIGHTS = 4


@limit_blas_threads
def validate(
    sampled: Any,
    exact: Any = None,
    *,
    var_names: Sequence[str] = (),
    level: float = 0.01,
    x: Any = None,
    predictive: Any = None,
    alpha: Any = None,
    beta: Any = None,
    time_budget: float = 60.0,
    progress: bool = True,
) -> Verdict:
    """Test whether draws match a posterior: "agrees", "consistent", "disagrees" or "inconclusive".

    :param sampled: A fit from `sample`, an ArviZ tree, an array (chain, draw, weight), or for a curve a
        dict of arrays by variable.
    :param exact: A PyMC or Bambi model, which gets the strongest check that fits `time_budget`. Or a reference:
        from `analytic` or `analytic_from_pymc`, or an `Exact`. Omit it only for a fit
        whose reference is intractable, such as one of over 200 weights under Student-t noise; that never "agrees".
    :param var_names: The tree's variables that hold the weights, in order, if they are not "w".
    :param level: The family-wise significance level: the probability of "disagrees" for correct draws.
    :param x: Where to compare the curve. The default is 21 points across the data.
    :param predictive: Draws of new observations at `x`, of shape (chain, draw, point). For a fit from
        `sample`, PyMC draws them.
    :param alpha: Draws (chain, draw) of α, where `exact` infers it and `sampled` does not hold them.
    :param beta: The same for β.
    :param time_budget: For a model, the seconds that its reference may take. Past that, or with 0, the score identities
        are tested instead.
    :param progress: Show a progress bar for a slow check of a model, in a terminal or a notebook.
    """
    level = validate_fraction("level", level)
    if is_pymc_model(exact):
        if var_names or any(each is not None for each in (x, predictive, alpha, beta)):
            raise ValueError(
                "A model names its own variables, so var_names, x, predictive, alpha and beta must be left out."
            )
        return _validate_with_model(sampled, exact, level, time_budget, progress)
    if isinstance(exact, GroupedExactFit):
        exact = GroupedScorer(exact.distribution)
    if exact is None and isinstance(sampled, SampledFit) and not has_closed_form(sampled.model):
        return _validate_without_reference(sampled, level)
    if not isinstance(exact, ExactFit | Reference):
        raise ValueError(
            f"exact must come from analytic() or analytic_from_pymc(), or be an Exact, or a PyMC or Bambi model; "
            f"got {type(exact).__name__}."
        )
    names = [var_names] if isinstance(var_names, str) else var_names or getattr(exact, "var_names", ())
    free_parameters = (
        exact.model.free_parameters if isinstance(exact, ExactFit) and not exact.is_maximized else {}
    )
    source = exact.prepare_draws(sampled) if isinstance(exact, Reference) and not var_names else sampled
    draws = read_draws(source, len(exact.labels), names, free_parameters, {"alpha": alpha, "beta": beta})
    chains, draw_count, size = draws.weights.shape
    base = Verdict(
        "inconclusive",
        (),
        chains,
        draw_count,
        size,
        level,
        notes=_collect_notes(sampled, exact),
        method=getattr(exact, "method", ""),
    )
    if finding := _diagnose_draws(draws, predictive, exact.labels, getattr(exact, "constant_columns", ())):
        return replace(base, diagnosis=(finding,))
    if isinstance(exact, Reference):
        if x is not None or predictive is not None:
            raise ValueError("This reference has no curve, so x and predictive cannot be used with it.")
        return exact.review_verdict(
            decide_verdict(base, exact.score_draws(draws.weights), _build_audit_checks(sampled)),
            draws.weights,
        )
    comparison = _build_comparison(sampled, draws, exact, x, predictive)
    fits = [exact, sampled] if isinstance(sampled, SampledFit) else [exact]
    if isinstance(sampled, SampledFit) and not _has_same_coordinates(sampled, exact):
        draws = replace(draws, coordinates=None)
    checks = *_build_audit_checks(sampled), *check_consistency(fits, comparison.grid, comparison.observations)
    verdict = decide_verdict(
        replace(base, axis=exact.model.axis), score_fit(draws, exact.posterior, comparison), checks
    )
    # The pilot run searches over the curve's nonlinear parameters, and needs the preconditioned graph.
    if not (exact.model.curve_parameters and isinstance(sampled, SampledFit)) or sampled.run.plain:
        return verdict
    from truecurve.validation.pilot import review_with_pilot_run

    return review_with_pilot_run(verdict, exact.posterior, sampled.run.seed)


def _validate_with_model(
    sampled: Any, model: Any, level: float, time_budget: float, progress: bool
) -> Verdict:
    if not (isinstance(time_budget, Real) and time_budget >= 0):
        raise ValueError(f"time_budget must be a number of seconds, 0 or more; got {time_budget!r}.")
    with pymc_guard(), np.errstate(all="ignore"):
        from truecurve.validation.pymc_graph.draw_loading import read_model_draws
        from truecurve.validation.pymc_graph.model_graph import ModelGraph
        from truecurve.validation.pymc_graph.selection import find_reference_in_time
        from truecurve.validation.pymc_graph.structure import ModelStructure
        from truecurve.validation.score_identities.model_check import check_identities

        model_graph = ModelGraph.from_model(model)
        weights, structure = (
            read_model_draws(model_graph, sampled),
            ModelStructure.from_model_graph(model_graph),
        )
        base = Verdict(
            "inconclusive",
            (),
            len(weights),
            weights.shape[1],
            weights.shape[2],
            level,
            notes=_list_sampler_notes(sampled),
        )
        if finding := _diagnose_draws(
            PosteriorDraws(weights, None, {}), None, model_graph.labels, model_graph.find_fixed_columns()
        ):
            return replace(base, diagnosis=(finding,))
        reference = find_reference_in_time(structure, weights, time_budget, progress)
        if isinstance(reference, str):
            return check_identities(
                replace(base, notes=(*base.notes, f"There is no reference. {reference}")),
                structure,
                weights,
                progress,
            )
    return validate(sampled, reference, level=level)


def validate_with_retest(run: Callable[[int, int], Verdict], draw_count: int, seed: int) -> Verdict:
    """Return the verdict of `run(draw_count, seed)`. Retest a rejection on a new run four times as long."""
    first = run(draw_count, seed)
    if first.verdict != "disagrees":
        return first
    second = run(4 * draw_count, int(np.random.default_rng(seed).integers(2**31)))
    outcome = "confirms it" if second.verdict == "disagrees" else "does not confirm it"
    return replace(
        second, notes=(f"A first run was rejected; this fresh, longer run {outcome}.", *second.notes)
    )


def _diagnose_draws(
    draws: PosteriorDraws, predictive: Any, labels: Sequence[str], constant_columns: Sequence[int]
) -> str:
    arrays = [
        values for values in (draws.weights, *draws.unknowns.values(), predictive) if values is not None
    ]
    if invalid_count := sum(np.count_nonzero(~(np.abs(values) < 1e150)) for values in arrays):
        return f"{invalid_count:,} of the values drawn are NaN or infinite."
    is_stuck = (draws.weights == draws.weights[:, :1]).all(axis=1)
    is_stuck[:, list(constant_columns)] = False
    if not is_stuck.any():
        return ""
    chain = int(is_stuck.any(axis=1).argmax())
    descriptions = [
        f"{labels[i]} = {draws.weights[chain, 0, i]:.3g}"
        for i in np.flatnonzero(is_stuck[chain])[:_MAX_LISTED_WEIGHTS]
    ]
    return f"Chain {chain} is stuck: every draw has {', '.join(descriptions)}."


def _build_comparison(
    sampled: Any, draws: PosteriorDraws, exact: ExactFit, x: Any, predictive: Any
) -> ComparisonGrid:
    grid = _build_default_grid(exact) if x is None else exact.model.axis.parse_x(x)
    if exact.posterior.compute_extrapolation_variance("value", grid) is not None:
        raise ValueError(
            "x extends past the ends of the spline, where the band depends on unsampled second differences. "
            "Compare within the data's range."
        )
    sigma = np.array(resolve_sigma(exact.posterior, None, len(grid))[0])
    if predictive is not None:
        predictive = np.asarray(predictive, dtype=np.float64)
        if x is None or predictive.shape != (*draws.shape, len(grid)):
            raise ValueError(
                f"predictive needs x, and the shape (chain, draw, point); got {predictive.shape}."
            )
    elif isinstance(sampled, SampledFit):
        fit_x = sampled.model.axis.to_numbers(exact.model.axis.to_column(grid))
        predictive = draw_observations(sampled.posterior, fit_x, sigma, sampled.run.seed).reshape(
            *draws.shape, -1
        )
    return ComparisonGrid(grid, sigma, predictive)


def _has_same_coordinates(sampled: SampledFit, exact: ExactFit) -> bool:
    """Whether both fits use the same working weights c. If `plain=True` sampled w, c hides its rounding."""
    model, exact_model = sampled.model, exact.model
    has_sampled_w = sampled.run.plain and not model.weight_prior.is_default
    return not has_sampled_w and np.array_equal(
        model.design.weight_transform, exact_model.design.weight_transform
    )


def _build_default_grid(exact: ExactFit) -> Array:
    data = exact.posterior.data
    if exact.model.axis.column_count == 1 and get_evaluable_x(exact.model.design) is None:
        return np.unique(exact.model.axis.build_grid(float(data.low), float(data.high), _GRID_POINT_COUNT))
    return data.sample_rows.x.values[:: 1 + len(data.sample_rows) // _GRID_POINT_COUNT]


def _build_audit_checks(sampled: Any) -> tuple[Check, ...]:
    if not isinstance(sampled, SampledFit):
        return ()
    error = sampled.run.audit.max_error
    finding = (
        f"The sampled model's log density differs from that of the raw rows and stated priors by {error:.2g}."
    )
    return (Check("density against the raw rows", float(sampled.run.audit.passed), finding),)


def _list_sampler_notes(sampled: Any) -> tuple[str, ...]:
    if isinstance(sampled, SampledFit | GroupedSampledFit):
        return tuple(f"Sampler: {problem}" for problem in sampled.problems)
    if (
        getattr(getattr(sampled, "posterior", sampled), "attrs", {}).get("sampling_method")
        == REFERENCE_DRAWS_MARK
    ):
        return ("These draws come from a reference and not from a sampler, so this checks no sampler.",)
    count = int(np.sum(getattr(getattr(sampled, "sample_stats", None), "diverging", 0)))
    return (
        f"Sampler: {count:,} draw(s) diverged, so it may miss a region. Raise target_accept, or reparameterize.",
    ) * bool(count)


def _collect_notes(sampled: Any, exact: ExactFit | Reference) -> tuple[str, ...]:
    sampler_notes = _list_sampler_notes(sampled)
    if isinstance(exact, Reference):
        return (*sampler_notes, exact.note) if exact.note else tuple(sampler_notes)
    return (*sampler_notes, *exact.residuals.notes)


def _validate_without_reference(fit: SampledFit, level: float) -> Verdict:
    chains, draws, size = fit.draws.weights.shape
    checks = _build_audit_checks(fit)
    base = Verdict("inconclusive", (), chains, draws, size, level, checks=checks, notes=fit.residuals.notes)
    if not fit.run.audit.passed:
        return replace(base, verdict="disagrees", diagnosis=(checks[0].finding,))
    finding = (
        "There is no exact posterior to compare with: pass the result of analytic() as exact. If analytic() "
        "rejects the model, as it does over 200 weights under Student-t noise, calibrate() "
        "tests the sampler without one."
    )
    return replace(
        base,
        diagnosis=(finding, *(fit.problems or ["R-hat, ESS, divergences and tree depth show no problem."])),
    )
