"""What users hold after a global fit."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.report import ModelWarning, Printable, Report, emit_warning
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.groups.checks import describe_undetermined, list_undetermined
from truecurve.inference.groups.derived import summarize_joint_function
from truecurve.inference.groups.distribution import GroupedDistribution
from truecurve.inference.groups.estimate import GroupedEstimate
from truecurve.inference.groups.prior_support import estimate_log_valid_mass
from truecurve.inference.groups.reference import GroupedReference
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR
from truecurve.inference.optimization.fit import PointFit
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.results.fit import Fit, Posterior
from truecurve.inference.results.parameters import build_summary_table, get_summary_levels
from truecurve.models.groups.binding import bind_groups
from truecurve.models.summary import Model

if TYPE_CHECKING:
    import pandas as pd

_MAX_PRINTED_ROWS = 60


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFit(Printable):
    """One joint fit of several curves, from `group=`. The noise and the parameters in `shared` are common to them."""

    distribution: GroupedDistribution

    @property
    def groups(self) -> tuple[Any, ...]:
        """The labels: in the order of a categorical, or else of first appearance."""
        return self.distribution.grouped.labels

    @property
    def rows(self) -> int:
        """The number of rows fitted."""
        return len(self.distribution.grouped.rows)

    @property
    def undetermined(self) -> dict[Any, list[str]]:
        """By label, the parameters that a group's rows do not determine."""
        return {self.groups[index]: list(names) for index, names in self._undetermined[0].items()}

    @limit_blas_threads
    def summary(self, probability: float = 0.95) -> "pd.DataFrame":
        """A row for each shared parameter, and then for each group's own, as in "ec50[A]".

        The columns are those of `Fit.summary`. A posterior's `sd` is half the width of the central 68.3% interval.
        """
        quantities, table = (
            self.distribution.quantities,
            self.distribution.summarize(get_summary_levels(probability)),
        )
        return build_summary_table(quantities.qualify_names(), quantities.flatten(table))

    @limit_blas_threads
    def derived(self, function: Callable[..., Any], probability: float = 0.95) -> "pd.DataFrame":
        """A row in the format of `summary`, for a function of the parameters that its arguments name.

        A parameter that is not shared is a mapping from the labels, as in `lambda ec50: ec50["B"] / ec50["A"]`.
        """
        row, name = (
            summarize_joint_function(self.distribution, function, get_summary_levels(probability)),
            getattr(function, "__name__", ""),
        )
        return build_summary_table([name if name.isidentifier() else "derived"], row)

    @limit_blas_threads
    def select_group(self, label: Any) -> Fit:
        """One group's curve as an ordinary fit, with the uncertainty of the shared parameters included."""
        index = self.distribution.grouped.get_index(label)
        return build_group_fit(
            self.distribution.select_group(index), f"{self._title} of group {self.groups[index]}"
        )

    @limit_blas_threads
    def plot(self, groups: Sequence[Any] | None = None, *, ax: Any = None, probability: float = 0.95) -> Any:
        """Draw each group's data, median curve and band, and return the axes.

        Without `ax`, more than six `groups` get a panel each, and the result is an array of axes.
        """
        from truecurve.inference.plotting.groups import plot_groups

        indices = list(map(self.distribution.grouped.get_index, self.groups if groups is None else groups))
        return plot_groups(
            lambda position: self.distribution.select_group(indices[position], is_rough=True),
            [str(self.groups[index]) for index in indices],
            ax,
            validate_fraction("probability", probability),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file that `truecurve.load` opens. It holds every row."""
        from truecurve.inference.results.saving import write_fit

        state = {"kind": "grouped", "distribution": self.distribution, "weights": np.empty(0)}
        state["probes"] = self.distribution.grouped.summarize_group(0).probe_columns
        write_fit(path, state | self._get_state(), self._get_arviz_groups())

    def warn(self) -> Self:
        if notes := self.list_warnings():
            emit_warning(" ".join(notes), ModelWarning)
        return self

    def build_report(self) -> Report:
        grouped, model = self.distribution.grouped, self.distribution.grouped.model
        title = f"{self._title}: {grouped.rows.t_name} against {', '.join(model.axis.names)}, {model.basis}"
        title += f", {self.rows:,} rows in {len(grouped):,} groups"
        title += f" ({grouped.rows.omitted_count:,} more rows left out)" * bool(grouped.rows.omitted_count)
        priors = [
            f"Prior: {model.weight_prior.description}",
            f"Noise: {model.describe_noise()}",
        ] * model.has_priors
        lines = [
            *model.predictor.describe_terms(),
            f"Shared: {', '.join(grouped.shared) or 'only the noise'}",
            *priors,
        ]
        table = self.summary().reset_index().rename(columns={"low": "95% low", "high": "95% high"})
        notes = [f"{len(table) - _MAX_PRINTED_ROWS:,} more rows are in .summary()."] * (
            len(table) > _MAX_PRINTED_ROWS
        )
        return Report(
            title,
            (*lines, *self._build_summary_lines()),
            table[:_MAX_PRINTED_ROWS],
            (*notes, *self.list_warnings()),
        )

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @cached_property
    def _undetermined(self) -> tuple[dict[int, list[str]], list[str]]:
        return list_undetermined(self.distribution)

    @cached_property
    def _residual_notes(self) -> list[str]:
        return self.distribution.check_residuals()

    def list_warnings(self) -> list[str]:
        """What is undetermined, inaccurate or contradicted by the rows, as printed below the table."""
        return [
            *self._undetermined[1],
            *describe_undetermined(self.distribution.grouped, self._undetermined[0]),
            *self._residual_notes,
        ]

    def _build_summary_lines(self) -> list[str]:
        return []

    def _get_state(self) -> dict[str, Any]:
        return {}

    def _get_arviz_groups(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class GroupedLikelihoodFit(GroupedFit):
    """The joint maximum of the likelihood, with standard errors and confidence intervals."""

    distribution: GroupedEstimate

    @property
    def _title(self) -> str:
        return "Maximum likelihood"


@dataclass(frozen=True, eq=False, repr=False)
class GroupedExactFit(GroupedFit):
    """The joint posterior, without MCMC."""

    distribution: GroupedReference

    @property
    def error(self) -> float:
        """The largest integration error of any parameter, in posterior sds."""
        return self.distribution.error

    @cached_property
    def log_evidence(self) -> float | None:
        """log p(t), or None under a flat prior."""
        if not self.distribution.grouped.model.is_proper:
            return None
        return self.distribution.integral.log_evidence - estimate_log_valid_mass(self.distribution.grouped)

    @property
    def effective_parameters(self) -> float:
        """The sum of the rows' leverages."""
        return self.distribution.predictive_scores[1]

    @property
    def _title(self) -> str:
        return "Reference posterior"

    def _build_summary_lines(self) -> list[str]:
        evidence = "none, under a flat prior" if self.log_evidence is None else f"{self.log_evidence:.6g}"
        return [
            f"Log evidence: {evidence}",
            f"Computed: by nested importance sampling, with an error of about {self.error:.2g} sd",
        ]

    def list_warnings(self) -> list[str]:
        labels = [
            str(self.groups[index])
            for index in np.flatnonzero(self.distribution.errors > 3 * MAX_TRUSTED_ERROR)
        ]
        note = (
            f"The integration error is above {3 * MAX_TRUSTED_ERROR:g} sd in {len(labels):,} group(s), "
            f"such as {', '.join(labels[:3])}."
        )
        return [*super().list_warnings(), *[note] * bool(labels)]


@dataclass(frozen=True, eq=False, repr=False)
class GroupPosterior(Posterior):
    """One group's marginal posterior."""

    title: str

    @property
    def _title(self) -> str:
        return self.title

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "group", "posterior": self.posterior, "title": self.title}


@dataclass(frozen=True, eq=False, repr=False)
class GroupEstimate(PointFit):
    """One group's part of the joint maximum of the likelihood."""

    title: str

    @property
    def _title(self) -> str:
        return self.title

    def _build_summary_lines(self) -> list[str]:
        return []

    def _get_weight_columns(self) -> list[tuple[str, Any]]:
        return [("estimate", self.weights), ("standard error", self.posterior.w.sd)]

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "group", "posterior": self.posterior, "title": self.title}


def build_group_fit(posterior: Any, title: str) -> Fit:
    return (
        GroupEstimate(posterior, title)
        if isinstance(posterior, PointEstimate)
        else GroupPosterior(posterior, title)
    )


def fit_grouped_posterior(model: Model, x: Any, t: Any, group: Any, **columns: Any) -> GroupedExactFit:
    return GroupedExactFit(GroupedReference.from_model(bind_groups(model, x, t, group, **columns)))


def fit_grouped_likelihood(model: Model, x: Any, t: Any, group: Any, **columns: Any) -> GroupedLikelihoodFit:
    return GroupedLikelihoodFit(
        GroupedEstimate.from_model(bind_groups(model, x, t, group, "likelihood", **columns))
    )
