"""A reference posterior with a known transformation to N(0, I)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.diagnostics import transpose_to_series
from truecurve.validation.reference import Reference
from truecurve.validation.scores.scores import ModeAssignments, ScoreGroup, Scores

_MAX_SCORE = 1e100  # its square does not overflow float64


@dataclass(frozen=True, eq=False)
class TransformedReference(Reference):
    """`to_normal` returns the normal score of each parameter given the preceding ones, along the last axis.

    :param qualifiers: For each parameter, a suffix that names what its score is conditioned on, such as " given v".
    :param assign_modes: Assigns draws (chain, draw, parameter) to modes, if the posterior is multimodal.
    """

    labels: tuple[str, ...]
    var_names: tuple[str, ...]
    to_normal: Callable[[Array], Array]
    weights: Array
    weight_sd: Array
    qualifiers: tuple[str, ...]
    assign_modes: Callable[[Array], ModeAssignments] | None = None
    note: str = ""

    def score_draws(self, draws: Array) -> Scores:
        with np.errstate(all="ignore"):
            scores = np.clip(
                np.nan_to_num(transpose_to_series(self.to_normal(draws)), nan=_MAX_SCORE),
                -_MAX_SCORE,
                _MAX_SCORE,
            )
        group = ScoreGroup(
            self.labels, self.qualifiers, scores, transpose_to_series(draws), self.weights, self.weight_sd
        )
        modes = None if self.assign_modes is None else self.assign_modes(draws)
        return Scores(scores, 0.0, {"parameters": group}, np.eye(len(scores)), modes=modes)

    def __repr__(self) -> str:
        return f"Exact posterior of {', '.join(self.var_names)}, by a known map to N(0, I)"
