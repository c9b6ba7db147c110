"""Verifies the graph interpreter against PyTensor's own evaluation of the model's original graphs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VMLinker

from truecurve.common.arrays import EPS, Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.validation.pymc_graph.latent_model import SparseLatentModel
from truecurve.validation.pymc_graph.model_graph import collect_labels
from truecurve.validation.pymc_graph.structure import ModelStructure

POSTERIOR_POINT_COUNT = 8
TAIL_POINT_COUNT = 4
PRIOR_POINT_COUNT = 8
LOG_DENSITY_TOLERANCE = 1e-3
QUANTITY_TOLERANCE = 1e-4  # relative to the range of a quantity over the points
RELATIVE_TOLERANCE = 1e-9
MAX_LOG_DENSITY_DEFICIT = 15.0  # below the mode; a point that is lower for both evaluators is not compared
PERTURBATION = 4 * EPS  # relative change of the inputs that measures the rounding error
ROUNDING_FACTOR = 10
MAX_LISTED_VALUES = 6

_PYTHON_LINKER = VMLinker(use_cloop=False, c_thunks=False)
_NO_REWRITES = RewriteDatabaseQuery(include=["merge"])
# Each mode is slower than the previous one, and runs only if that one reports a mismatch. The first underflows in
# log(1 - sigmoid(60)), the Python backend adds several booleans by OR, and the last is what PyMC's samplers use.
MODES = (
    Mode(_PYTHON_LINKER, _NO_REWRITES),
    Mode(_PYTHON_LINKER, _NO_REWRITES.including("canonicalize", "stabilize")),
    get_mode("NUMBA"),
)


@dataclass(frozen=True, eq=False)
class VerificationPoints:
    """Rows of θ followed by w, and the log density that the reference assigns to each.

    A row is compared if either evaluator's log density exceeds the row's threshold.
    """

    rows: Array
    log_densities: Array
    thresholds: Array


def verify_closed_form(structure: ModelStructure, mean: Array, covariance_root: Array) -> None:
    """Verify at draws of N(mean, RRᵀ), with R = `covariance_root`; some have 3 times the sd."""
    scales = np.repeat([1.0, 3.0], [POSTERIOR_POINT_COUNT, TAIL_POINT_COUNT])[:, None]
    rows = (
        mean
        + (scales * np.random.default_rng(0).standard_normal((len(scales), len(mean)))) @ covariance_root.T
    )
    verify_rows(structure, rows)


def verify_rows(structure: ModelStructure, rows: Array) -> None:
    """Verify at `rows` of θ followed by w, which come from the posterior."""
    log_densities = structure.log_density(rows)[:, 0]
    _verify_points(structure, VerificationPoints(rows, log_densities, np.full(len(rows), -np.inf)))


def verify_integral(latent: SparseLatentModel, integral: PosteriorIntegral) -> None:
    """Verify at θ from the posterior, its modes, its tails and the prior, each with a draw of w given θ.

    The prior's points detect a region to which the interpreter wrongly gives no mass. Since
    log p(θ) = log p(θ, w) - log p(w | θ), the threshold of a row is max log p(θ) - deficit + log p(w | θ).
    """
    generator, structure = np.random.default_rng(0), latent.structure
    theta = _draw_theta(latent.density, integral, generator)
    scores = generator.standard_normal((len(theta), 1, structure.block_size))
    gaussian = latent.compute_conditional(latent.to_values(theta))
    weights = gaussian.unwhiten_samples(scores)[:, 0]
    log_conditionals = -gaussian.log_det - np.sum(scores[:, 0] ** 2 + np.log(2 * np.pi), axis=1) / 2
    # Where w given θ is undefined the reference has no mass, which is tested with the first row's w.
    is_undefined = ~np.isfinite(weights).all(axis=1)
    weights[is_undefined], log_conditionals[is_undefined] = weights[0], log_conditionals[0]
    rows = np.hstack([theta, weights])
    log_densities = np.where(is_undefined, -np.inf, structure.log_density(rows)[:, 0])
    thresholds = integral.log_densities.max() - MAX_LOG_DENSITY_DEFICIT + log_conditionals
    thresholds[:POSTERIOR_POINT_COUNT] = -np.inf
    _verify_points(structure, VerificationPoints(rows, log_densities, thresholds))


def _draw_theta(density: Density, integral: PosteriorIntegral, generator: np.random.Generator) -> Array:
    tail_weights = np.sqrt(integral.weights) * np.exp(
        (integral.log_densities.max() - integral.log_densities).clip(0, 10) / 2
    )
    return np.vstack(
        [
            generator.choice(integral.points, POSTERIOR_POINT_COUNT, p=integral.weights),
            [mode.position for mode in integral.modes[:POSTERIOR_POINT_COUNT]],
            generator.choice(integral.points, TAIL_POINT_COUNT, p=tail_weights / tail_weights.sum()),
            density.from_normal(generator.standard_normal((PRIOR_POINT_COUNT, density.dimension))),
        ]
    )


def _verify_points(structure: ModelStructure, points: VerificationPoints) -> None:
    """Compare the log density, the parameters and the deterministics.

    :raises ValueError: If a value differs from PyTensor's in every one of MODES.
    """
    quantities = (*structure.model_graph.parameters, *structure.model_graph.deterministics)
    values = structure.build_function([quantity.graph for quantity in quantities])(points.rows)
    actual = np.column_stack([points.log_densities, values])
    for mode in MODES:
        evaluate_rows = _compile_original_graphs(structure, mode, column_count=actual.shape[1])
        expected = evaluate_rows(points.rows)
        is_compared = np.fmax(actual[:, 0], expected[:, 0]) > points.thresholds
        tolerances = _compute_tolerances(expected, is_compared)
        mismatches = _find_mismatches(actual, expected, tolerances) & is_compared[:, None]
        if mismatches.any():
            tolerances += ROUNDING_FACTOR * _measure_rounding(evaluate_rows, points.rows, expected)
            mismatches &= _find_mismatches(actual, expected, tolerances)
        if not mismatches.any():
            return
    column, row = np.argwhere(mismatches.T)[0]
    label = ("the log density", *collect_labels(quantities))[column]
    raise ValueError(
        f"truecurve evaluates {label} as {actual[row, column]:.10g} and PyTensor as {expected[row, column]:.10g} at "
        f"{_format_point(structure, points.rows[row])}, so the reference would be wrong. The model uses an operation "
        "that truecurve evaluates incorrectly; please report it. calibrate(model) tests a sampler with no reference."
    )


def _compile_original_graphs(
    structure: ModelStructure, mode: Mode, column_count: int
) -> Callable[[Array], Array]:
    """Compile the graphs in `mode`. A failed parameter check gives -∞, as in PyMC's samplers."""
    model_graph = structure.model_graph
    inputs = [*structure.theta_variables, *structure.block_variables]
    outputs = [structure.original_logp]
    outputs += [
        quantity.original_graph for quantity in (*model_graph.parameters, *model_graph.deterministics)
    ]
    mode = mode.including("local_check_parameter_to_ninf_switch")
    with pytensor.config.change_flags(cxx=""):
        function = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")

    def evaluate_row(row: Array) -> Array:
        point = structure.build_point(row[: structure.theta_size], row[structure.theta_size :])
        try:
            return np.concatenate(
                [
                    np.ravel(result)
                    for result in function(*(np.asarray(value, key.dtype) for key, value in point.items()))
                ],
                dtype=float,
            )
        except ParameterValueError, AssertionError, np.linalg.LinAlgError:
            return np.full(column_count, np.nan)

    return lambda rows: np.array([evaluate_row(row) for row in rows])


def _compute_tolerances(expected: Array, is_compared: Array) -> Array:
    magnitudes = np.where(np.isfinite(expected), expected, np.nan)
    compared = magnitudes[is_compared]
    ranges = np.fmax.reduce(compared, initial=-np.inf) - np.fmin.reduce(compared, initial=np.inf)
    absolute = QUANTITY_TOLERANCE * ranges.clip(0)
    absolute[0] = LOG_DENSITY_TOLERANCE
    return np.asarray(absolute + RELATIVE_TOLERANCE * np.abs(np.nan_to_num(magnitudes)))


def _measure_rounding(evaluate_rows: Callable[[Array], Array], rows: Array, expected: Array) -> Array:
    """The largest change of each output when the inputs change by a few units in the last place."""
    signs = np.random.default_rng(0).choice([-1, 1], rows.shape)
    changes = [evaluate_rows(rows * (1 + step * signs)) - expected for step in (PERTURBATION, -PERTURBATION)]
    return np.asarray(np.nan_to_num(np.abs(changes), posinf=0).max(axis=0))


def _find_mismatches(actual: Array, expected: Array, tolerances: Array) -> Array:
    """Non-finite values all match each other, since the integrator treats any of them as zero density."""
    is_finite = np.isfinite(actual) | np.isfinite(expected)
    return np.asarray(is_finite & ~(np.abs(actual - expected) <= tolerances))


def _format_point(structure: ModelStructure, row: Array) -> str:
    model_graph = structure.model_graph
    values = structure.build_function([parameter.graph for parameter in model_graph.parameters])(row)
    pairs = [f"{label} = {value:.4g}" for label, value in zip(model_graph.labels, values, strict=True)]
    return ", ".join(pairs[:MAX_LISTED_VALUES] + ["..."] * (len(pairs) > MAX_LISTED_VALUES))
