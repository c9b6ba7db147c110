"""Model comparison by evidence and by leave-one-out prediction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.analytic import ExactFit
from truecurve.inference.groups.fit import GroupedExactFit, fit_grouped_posterior
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.selection.entries import ComparisonEntry, FittedEntry, build_entries
from truecurve.inference.selection.leave_one_out import compute_leave_one_out
from truecurve.models.bound import BoundModel
from truecurve.models.data.source import as_source
from truecurve.models.specification import Specification
from truecurve.models.summary import Model

if TYPE_CHECKING:
    import pandas as pd

_DEPENDENT_ROWS_NOTE = (
    "With dependent rows, leave-one-out scores filling in one row from all the others, its neighbours included. "
    "It says nothing of forecasts; the evidence, which predicts each row from those before it, does."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Exact fits of several models to the same rows, in the order given."""

    names: tuple[str, ...]
    _entries: tuple[ComparisonEntry, ...]

    @property
    def fits(self) -> tuple[ExactFit, ...]:
        """The fit of each model."""
        return tuple(entry.fit for entry in self._entries)

    @property
    def log_evidence(self) -> Array:
        """log p(t) under each model."""
        return np.array([entry.log_evidence for entry in self._entries])

    @property
    def probabilities(self) -> Array:
        """Each model's posterior probability, under a uniform prior over these models."""
        return np.asarray(special.softmax(self.log_evidence))

    @property
    def best(self) -> ExactFit:
        """The fit with the greatest evidence."""
        return self._entries[int(np.argmax(self.log_evidence))].fit

    @cached_property
    @limit_blas_threads
    def pointwise_loo(self) -> Array:
        """log p(t_n | the other rows), a row per model. Above 10,000 rows, for a sample of them."""
        return make_read_only([compute_leave_one_out(fit.posterior) for fit in self.fits])

    @property
    def loo(self) -> Array:
        """Each model's leave-one-out log predictive density, summed over all the rows."""
        return np.asarray(self.best.rows * self.pointwise_loo.mean(axis=1))

    @property
    def loo_error(self) -> Array:
        """The standard error of each model's difference from the best `loo`."""
        differences = self.pointwise_loo - self.pointwise_loo[np.argmax(self.loo)]
        return np.asarray(self.best.rows * differences.std(axis=1) / np.sqrt(differences.shape[1]))

    @property
    def table(self) -> "pd.DataFrame":
        """A row per model."""
        evidence = [("log evidence", self.log_evidence), ("probability", self.probabilities)]
        loo = [
            ("leave-one-out", self.loo),
            ("difference", self.loo - self.loo.max()),
            ("its error", self.loo_error),
        ]
        gamma = [fit.effective_parameters for fit in self.fits]
        return build_data_frame([("model", self.names), *evidence, *loo, ("effective parameters", gamma)])

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each model's difference from the best in `log_evidence` and `loo`, and return the axes."""
        from truecurve.inference.plotting.figures import plot_comparison

        return plot_comparison(self.names, self.log_evidence, self.loo, self.loo_error, ax)

    def build_report(self) -> Report:
        best, table = (
            self.names[int(np.argmax(self.log_evidence))],
            self.table.round(2).assign(probability=self.probabilities.round(4)),
        )
        return Report(f"Best by evidence: {best}", (), table, tuple(self._collect_notes()))

    def _collect_notes(self) -> list[str]:
        data = self.best.posterior.data
        notes = (
            []
            if data.is_complete
            else [f"Leave-one-out is estimated from {len(data.sample_rows):,} of the rows."]
        )
        if data.omitted_count:
            notes.append(f"{data.omitted_count:,} row(s) were left out, by a mask or by sigma=inf.")
        if not all(fit.model.noise.is_independent for fit in self.fits):
            notes.append(_DEPENDENT_ROWS_NOTE)
        notes += [f"Model check of the best: {finding}" for finding in self.best.residuals.findings.values()]
        return notes


@dataclass(frozen=True, eq=False, repr=False)
class GroupedComparison(Comparison):
    """Its fits are global ones."""

    @cached_property
    def pointwise_loo(self) -> Array:
        return make_read_only([estimate.log_densities for estimate in self._estimates])

    @cached_property
    @limit_blas_threads
    def _estimates(self) -> list[LooEstimate]:
        return [cast(GroupedExactFit, fit).distribution.predictive_scores[0] for fit in self.fits]

    def _collect_notes(self) -> list[str]:
        count = max(int(np.sum(~estimate.is_reliable)) for estimate in self._estimates)
        return [f"Leave-one-out is approximate at up to {count:,} influential row(s) of a model."] * bool(
            count
        )


@limit_blas_threads
def compare(
    models: Iterable[Model] | Mapping[str, Model],
    x: Any,
    t: Any,
    *,
    group: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
) -> Comparison:
    """Fit each model exactly, for its log evidence, posterior probability and leave-one-out score.

    `models` is a list, or a dict from names to models. Leave-one-out is computed on first access. With `group`, they
    are global fits, which may differ in `shared`.
    """
    model_list = list(models.values() if isinstance(models, Mapping) else models)
    if not model_list or not all(isinstance(model, Specification | BoundModel) for model in model_list):
        raise ValueError(f"models must contain one or more CurveModel and nothing else; got {model_list!r}.")
    names = tuple(map(str, models) if isinstance(models, Mapping) else map(_format_model_name, model_list))
    if group is not None:
        columns = {"sigma": sigma, "exposure": exposure, "trials": trials, "sigma_x": sigma_x}
        fits = (fit_grouped_posterior(model, x, t, group, **columns) for model in model_list)
        return GroupedComparison(names, tuple(map(FittedEntry.from_fit, fits)))
    comparison = Comparison(
        names,
        build_entries(model_list, as_source(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x)),
    )
    comparison.best.residuals.warn()
    return comparison


def _format_model_name(model: Model) -> str:
    return repr(model).removeprefix("CurveModel(").removesuffix(")")
