"""The interface that `validate` requires of a reference posterior that is not a curve fit."""

from abc import ABC, abstractmethod
from typing import Any

from truecurve.common.arrays import Array
from truecurve.validation.scores.scores import Scores
from truecurve.validation.verdict import Verdict


class Reference(ABC):
    """A posterior known without MCMC, which transforms the draws of any sampler to normal scores.

    `labels` names each column of an array of draws. `var_names` are the variables of a tree that hold those
    columns, in order, each flattened. Every verdict against the reference includes its `note`.
    `constant_columns` are the indices of the columns that the model fixes, such as the zeros of a Cholesky factor.
    `method` says how it was computed, if there is more than one way.
    """

    labels: tuple[str, ...]
    var_names: tuple[str, ...]
    note: str
    constant_columns: tuple[int, ...] = ()
    method: str = ""

    def prepare_draws(self, sampled: Any) -> Any:
        """Convert `sampled` to a form that holds the columns under `var_names` or in order."""
        return sampled

    def review_verdict(self, verdict: Verdict, draws: Array) -> Verdict:
        """Return `verdict`, amended by any checks of `draws` that the tests of scores do not cover."""
        return verdict

    @abstractmethod
    def score_draws(self, draws: Array) -> Scores:
        """Return the normal scores of finite `draws` of shape (chain, draw, label)."""
