"""What the references share that integrate numerically over a few unknowns θ."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, PosteriorIntegral
from truecurve.validation.missed_modes import find_missed_mode, is_density_outlier
from truecurve.validation.pymc_graph.batched_function import BatchedFunction
from truecurve.validation.pymc_graph.draw_loading import read_model_draws
from truecurve.validation.pymc_graph.model_graph import Quantity, collect_labels
from truecurve.validation.pymc_graph.posterior import ModelPosterior
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.summary import Summarizer
from truecurve.validation.scores.integral import QuantityValues
from truecurve.validation.verdict import Verdict

MAX_ADDED_MODES = 8
_SEARCH_BUDGET = 1e5  # microseconds, to evaluate the draws in which modes are sought
MAX_LISTED = 4  # parameters or modes in a message


@dataclass(frozen=True, eq=False)
class ThetaQuantities:
    """Quantities that depend only on θ, with their values at the integral's points."""

    labels: tuple[str, ...]
    function: BatchedFunction
    at_points: Array
    marginals: list[Marginal]

    @classmethod
    def from_quantities(cls, summarizer: Summarizer, quantities: list[Quantity]) -> ThetaQuantities:
        structure, integral = summarizer.structure, summarizer.integral
        function = BatchedFunction(
            structure.theta_variables, [item.graph for item in quantities], structure.model_graph.point
        )
        at_points = function(integral.points).T
        return cls(
            collect_labels(quantities),
            function,
            at_points,
            [integral.compute_marginal(row) for row in at_points],
        )

    def evaluate_draws(self, theta: Array) -> QuantityValues:
        at_draws = np.moveaxis(self.function(theta), -1, 0)
        return QuantityValues(self.labels, self.at_points, at_draws, marginals=self.marginals)


class ThetaIntegralPosterior(ModelPosterior):
    """`density` is that of θ, with the block integrated out. `theta_only` are the parameters that depend on θ alone."""

    def __init__(
        self,
        summarizer: Summarizer,
        density: Density,
        theta_only: list[Quantity],
        is_block_gaussian: bool = True,
    ) -> None:
        super().__init__(summarizer, is_block_gaussian)
        self._density, self._integral = density, summarizer.integral
        self._theta_quantities = quantities = ThetaQuantities.from_quantities(summarizer, theta_only)
        constants = set(compress(quantities.labels, np.ptp(quantities.at_points, axis=1) == 0))
        self.constant_columns = tuple(index for index, label in enumerate(self.labels) if label in constants)

    @np.errstate(all="ignore")
    def review_verdict(self, verdict: Verdict, draws: Array) -> Verdict:
        if (
            amended := super().review_verdict(verdict, draws)
        ) is not verdict or not self._structure.theta_size:
            return amended
        assert verdict.scores is not None
        theta = _extract_theta(self._structure, draws)
        density_group = verdict.scores.groups.get("density")
        theta = theta if density_group else _thin_draws(theta, self._density)
        log_densities = density_group.values.ravel() if density_group else self._density.evaluate(theta)
        if (mode := find_missed_mode(self._density, self._integral, theta, log_densities)) is not None:
            reason = (
                f"The draws reach a mode near {self._format_point(mode)} that the reference lacks. "
                "To test them, recompute it with analytic_from_pymc(model, starts=draws)."
            )
            return replace(verdict, verdict="inconclusive", diagnosis=(reason,), checks=(), draws_needed=None)
        if (
            verdict.verdict in ("agrees", "consistent")
            and (is_outlier := is_density_outlier(self._integral, log_densities)).any()
        ):
            reason = (
                f"No test rejects, but {is_outlier.sum():,} draw(s) have negligible posterior density, such as "
                f"{self._format_point(theta[log_densities.argmin()])}. Look for draws left from the warm-up."
            )
            return replace(verdict, verdict="inconclusive", diagnosis=(reason,), draws_needed=None)
        return verdict

    @abstractmethod
    def _describe_block(self) -> str:
        """How the block is integrated out."""

    def _format_point(self, theta: Array) -> str:
        pairs = zip(self._theta_quantities.labels, self._theta_quantities.function(theta), strict=True)
        if not self._theta_quantities.labels:
            pairs = zip(self._integral.names, theta, strict=True)
        return ", ".join([f"{label} = {value:.3g}" for label, value in pairs][:MAX_LISTED])

    def _describe_method(self) -> list[str]:
        structure, modes = self._structure, [mode for mode in self._integral.modes if mode.mass > 0.01]
        lines = ["Posterior of a PyMC model, as an integral"]
        if structure.block_variables:
            lines.append(
                f"{self._describe_block()}: {structure.format_variables(structure.block_variables)}."
            )
        if structure.theta_variables:
            title = "Not Gaussian" if self.gaussian or not structure.block_variables else "The rest"
            lines.append(
                f"{title}: {structure.format_variables(structure.theta_variables)}; {self._integral.describe()}."
            )
        if self.error > MAX_TRUSTED_ERROR:
            lines.append("That error is too large to show that draws agree.")
        if len(modes) > 1:
            descriptions = [
                f"{mode.mass:.0%} near {self._format_point(mode.position)}" for mode in modes[:MAX_LISTED]
            ]
            lines.append(f"There are {len(modes)} modes: {'; '.join(descriptions)}.")
        return lines


def add_missed_modes[T](
    structure: ModelStructure, integrate: Callable[[Array], tuple[T, Density, PosteriorIntegral]], starts: Any
) -> T:
    """Integrate, and again from each mode that the draws `starts` reach and the integral lacks."""
    added_modes = np.empty((0, structure.theta_size))
    result, density, integral = integrate(added_modes)
    if starts is None or not structure.theta_size:
        return result
    theta = _extract_theta(structure, read_model_draws(structure.model_graph, starts))
    theta = _thin_draws(theta, density)
    for _ in range(MAX_ADDED_MODES):
        if (mode := find_missed_mode(density, integral, theta, density.evaluate(theta))) is None:
            break
        added_modes = np.vstack([added_modes, mode])
        result, density, integral = integrate(added_modes)
    return result


def _thin_draws(theta: Array, density: Density) -> Array:
    return theta[:: 1 + int(min(len(theta) * density.cost / _SEARCH_BUDGET, len(theta) / 200))]


def _extract_theta(structure: ModelStructure, draws: Array) -> Array:
    return structure.convert_draws(np.concatenate(draws))[:, : structure.theta_size]
