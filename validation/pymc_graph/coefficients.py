"""Many coefficients with Gaussian priors: a Gaussian approximation, corrected by importance weights."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.nested import ProposalError, integrate_nested
from truecurve.inference.integration.newton import maximize_newton
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, PosteriorIntegral
from truecurve.validation.pymc_graph.gaussian_family import BlockGaussian, GaussianFamily, GaussianFitter
from truecurve.validation.pymc_graph.model_graph import Quantity
from truecurve.validation.pymc_graph.posterior import ModelPosterior
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.summary import summarize_rows
from truecurve.validation.pymc_graph.verification import verify_rows
from truecurve.validation.scores.integral import QuantityValues, score_integral
from truecurve.validation.scores.scores import Scores

MAX_COEFFICIENTS = 200
_NODES_PER_TERM, _NODE_SD = 2, 1.7
_TAIL_DISTANCES = np.array([-10, -6, -3.5, 3.5, 6, 10])  # in sds, along each axis of θ
_MAX_NODE_DROP = 9.0  # of log p(θ) at a node that matters
_MAX_MISSED_MASS = 1e-3
_REFINEMENT_POINTS = 40  # per coefficient, over all the nodes
_CHECK_POINT_COUNT = 12


@dataclass(frozen=True, eq=False)
class CoefficientSummarizer:
    """The integral's points hold the whitened coefficients v, and then θ."""

    structure: ModelStructure
    family: GaussianFamily
    integral: PosteriorIntegral

    @cached_property
    def rows(self) -> Array:
        return _to_rows(self.family, self.integral.points)

    def draw_rows(self, count: int, generator: np.random.Generator) -> Array:
        return generator.choice(self.rows, count, p=self.integral.weights)

    def summarize_quantity(self, quantity: Quantity, levels: Array) -> Array:
        return summarize_rows(
            self.structure, quantity, self.rows, self.integral.weights, self.integral.batch_indices, levels
        )


class CoefficientPosterior(ModelPosterior):
    method = "a Gaussian approximation, corrected by importance weights"

    def __init__(self, summarizer: CoefficientSummarizer) -> None:
        super().__init__(summarizer, is_block_gaussian=False)
        self._family, self._integral = summarizer.family, summarizer.integral
        self._at_points = np.ascontiguousarray(
            self._model_graph.from_values(self._structure.to_value_rows(summarizer.rows)).T
        )
        self.constant_columns = tuple(np.flatnonzero(np.ptp(self._at_points, axis=1) == 0).tolist())

    @classmethod
    def from_structure(
        cls, structure: ModelStructure, region: PriorSearchRegion, progress: bool
    ) -> CoefficientPosterior:
        family, size = _fit_family(GaussianFitter(structure), region, progress), structure.block_size
        names, log_density = (
            structure.model_graph.label_values(structure.theta_variables),
            structure.log_density,
        )

        def compute_joint(points: Array) -> Array:
            return np.asarray(
                log_density(_to_rows(family, points))[:, 0] + family.compute_centres(points[:, size:])[1]
            )

        def from_normal(scores: Array) -> Array:
            return np.asarray(family.mode.position + 3 * scores @ family.mode.root.T)

        cost = log_density.cost + 1e-4 * family.factors.size
        joint = Density(
            (*structure.model_graph.label_values(structure.block_variables), *names),
            compute_joint,
            lambda scores: scores,
            cost=cost,
        )
        marginal = Density(
            names, lambda theta: _compute_marginal(structure, family, theta), from_normal, cost=cost
        )
        summarizer = CoefficientSummarizer(
            structure,
            family,
            integrate_nested(joint, marginal, (family.mode,), Mode(np.zeros(size), np.eye(size), 0.0, 1.0)),
        )
        verify_rows(structure, summarizer.draw_rows(_CHECK_POINT_COUNT, np.random.default_rng(0)))
        return cls(summarizer)

    @cached_property
    def _marginals(self) -> list[Marginal]:
        return list(map(self._integral.compute_marginal, self._at_points))

    @np.errstate(all="ignore")
    def score_draws(self, draws: Array) -> Scores:
        theta, block = np.split(
            self._structure.convert_draws(np.concatenate(draws)), [self._structure.theta_size], axis=1
        )
        points = np.hstack([self._family.to_scores(theta, block), theta]).reshape(*draws.shape[:2], -1)
        parameters = QuantityValues(
            self.labels, self._at_points, np.moveaxis(draws, -1, 0), marginals=self._marginals
        )
        return score_integral(self._integral, points, {"parameters": parameters})

    def _describe_method(self) -> list[str]:
        structure = self._structure
        variables = structure.format_variables([*structure.block_variables, *structure.theta_variables])
        lines = [
            "Posterior of a PyMC model, as an integral",
            f"Unknowns: {variables}; {self._integral.describe()}.",
        ]
        return lines + ["That error is too large to show that draws agree."] * (
            self.error > MAX_TRUSTED_ERROR
        )


def _to_rows(family: GaussianFamily, points: Array) -> Array:
    scores, theta = np.split(points, [family.means.shape[1]], axis=1)
    return np.hstack([theta, family.to_block(theta, scores)])


def _compute_marginal(structure: ModelStructure, family: GaussianFamily, theta: Array) -> Array:
    """Laplace's approximation to log p(θ), at the interpolated mean."""
    means, log_volumes = family.compute_centres(theta)
    return np.asarray(structure.log_density(np.hstack([theta, means]))[:, 0] + log_volumes)


def _fit_family(fitter: GaussianFitter, region: PriorSearchRegion, progress: bool) -> GaussianFamily:
    """Fit the block about the mode of θ and in its tails, and check that the interpolant covers them all."""
    structure, generator = fitter.structure, np.random.default_rng(0)
    (mode, central), dimension = _find_theta_mode(fitter, region), structure.theta_size
    count = (
        _NODES_PER_TERM * math.comb(dimension + GaussianFamily.choose_degree(dimension), dimension)
        if dimension
        else 0
    )
    design = _NODE_SD * draw_even_scores(count, dimension) if dimension else np.empty((0, 0))
    tails = np.kron(_TAIL_DISTANCES[:, None], np.eye(dimension)) if dimension else design
    nodes, fits, drops = [], [], []
    with show_delayed_progress_bar("Approximating", progress) as report_progress:
        for index, theta in enumerate(
            candidates := mode.position + np.vstack([np.zeros(dimension), design, tails]) @ mode.root.T
        ):
            if (fit := fitter.fit_laplace(theta, central)) and (
                drop := mode.log_density - fitter.compute_log_mass(theta, fit)
            ) < _MAX_NODE_DROP * (1 + (index <= count)):
                point_count = max(
                    _REFINEMENT_POINTS * structure.block_size // (count + 1), 4 * structure.block_size, 256
                )
                nodes.append(theta)
                fits.append(fitter.refine(theta, fit, point_count, generator))
                drops.append(drop)
            report_progress(index / len(candidates))
    family = GaussianFamily.from_fits(mode, np.array(nodes), np.exp(-np.maximum(drops, 0) / 4), fits)
    deficits = np.array(list(map(fitter.compute_log_mass, nodes, fits, strict=True))) - _compute_marginal(
        structure, family, np.array(nodes)
    )
    if not (np.exp(-np.array(drops)) * ~(deficits < 4)).max() < _MAX_MISSED_MASS:
        raise ProposalError(
            f"The posterior of {structure.format_variables(structure.block_variables)} changes too much "
            "with the other unknowns."
        )
    return family


def _find_theta_mode(fitter: GaussianFitter, region: PriorSearchRegion) -> tuple[Mode, BlockGaussian]:
    """Of Laplace's approximation to p(θ). Each fit of the block starts from the best so far."""
    structure = fitter.structure
    best = -np.inf, BlockGaussian(np.zeros(structure.block_size), np.eye(structure.block_size))

    def compute_log_mass(theta: Array) -> float:
        nonlocal best
        if (fit := fitter.fit_laplace(theta, best[1])) is None:
            return -np.inf
        best = max(best, (log_mass := fitter.compute_log_mass(theta, fit), fit), key=lambda pair: pair[0])
        return log_mass

    position, root = np.zeros(structure.theta_size), np.eye(structure.theta_size)
    if names := structure.model_graph.label_values(structure.theta_variables):
        density = Density(
            names, lambda points: np.array(list(map(compute_log_mass, points))), lambda scores: 30 * scores
        )
        starts = np.vstack([position, region.map_normal_scores(position[None])])
        state = maximize_newton(density, starts[[density.evaluate(starts).argmax()]])
        position, root = state.positions[0], state.roots[0]
    if not np.isfinite(log_density := compute_log_mass(position)):
        raise ProposalError(
            f"Newton's method finds no mode of {structure.format_variables(structure.block_variables)}."
        )
    return Mode(position, root, log_density, 1.0), best[1]
