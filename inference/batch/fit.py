"""`fit_batch` and its result."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array
from truecurve.common.report import ModelWarning, Printable, Report, emit_warning
from truecurve.common.threads import GLOBAL_STATE_LOCK, limit_blas_threads
from truecurve.inference.batch.blocks import BatchTask
from truecurve.inference.batch.curves import CurveSet, read_long_curves, read_wide_curves
from truecurve.inference.batch.scheduling import partition_dask_input, run_in_threads, run_on_dask
from truecurve.inference.batch.table import BatchTable
from truecurve.inference.results.fit import Fit
from truecurve.models.data.containers import is_dask
from truecurve.models.data.covariates import collect_covariates
from truecurve.models.groups.labels import to_stored_label
from truecurve.models.summary import Model, check_ungrouped_model

if TYPE_CHECKING:
    import pandas as pd

_METHOD_TITLES = {"analytic": "Posteriors", "maximum_likelihood": "Maximum likelihood"}


@dataclass(frozen=True, eq=False, repr=False)
class BatchFit(Printable):
    """Independent fits of one model to many curves. `batch[label]` fits that curve again, as an ordinary fit."""

    labels: "pd.Index"
    _task: BatchTask
    _table: BatchTable
    _curve_sets: tuple[CurveSet, ...]
    _partitions: list[Any] = field(default_factory=list)  # delayed labels and curves, for Dask input
    _partition_indices: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        """The labels, as for a dict."""
        return iter(self.labels)

    @limit_blas_threads
    def __getitem__(self, label: Any) -> Fit:
        if isinstance(label, int) and label < 0 and self.labels.equals(type(self.labels)(range(len(self)))):
            label += len(self)
        if label not in self.labels:
            raise KeyError(
                f"This batch has no curve {label!r}; its first is {self.labels[:1].tolist()[0]!r}."
            )
        labels, curve_sets = self.labels, self._curve_sets
        if self._partition_indices is not None:
            labels, curve_sets = self._partitions[self._partition_indices[labels.get_loc(label)]].compute()
        for curves in curve_sets:
            for index in np.flatnonzero(curves.indices == labels.get_loc(label)):
                return self._task.fit_curve(curves, int(index))
        raise ValueError("This batch was saved without its Dask input, so it cannot fit a curve again.")

    def summary(self) -> "pd.DataFrame":
        """The rows of each curve's `summary`, indexed by (curve, parameter). A curve that failed has NaN."""
        import pandas as pd

        count, names = len(self), self._table.names
        levels: Any = [self.labels, names]
        codes: Any = np.arange(count).repeat(len(names)), np.tile(np.arange(len(names)), count)
        index = pd.MultiIndex(levels, codes, names=["curve", "parameter"], verify_integrity=False)
        return pd.DataFrame(self._table.summaries.reshape(-1, 4), index, ["estimate", "sd", "low", "high"])

    @cached_property
    def status(self) -> "pd.DataFrame":
        """A row for each curve: whether its fit is `ok`, any `message`, its `r_squared`, and its `error` in sds."""
        import pandas as pd

        table, codes = self._table, np.zeros(len(self), int)
        for code, (_, indices) in enumerate(table.messages, 1):
            codes[indices] = code
        messages = pd.array(["", *(text for text, _ in table.messages)], "str").take(codes)
        columns = {
            "ok": ~np.isnan(table.errors),
            "message": messages,
            "r_squared": table.r_squared,
            "error": table.errors,
        }
        return pd.DataFrame(columns, self.labels.rename("curve"))

    def plot(self, curves: Sequence[Any] | None = None, *, ax: Any = None, probability: float = 0.95) -> Any:
        """Draw each curve's data, fit and band, and return the axes. The default `curves` are all that were fitted.

        Without `ax`, more than six get a panel each, and the result is an array of axes.
        """
        from truecurve.inference.plotting.groups import plot_groups

        labels = list(self.labels[self.status["ok"]] if curves is None else curves)
        with (
            GLOBAL_STATE_LOCK,
            warnings.catch_warnings(action="ignore", category=ModelWarning),
        ):  # in `status`
            return plot_groups(
                lambda index: self[labels[index]].posterior,
                list(map(str, labels)),
                ax,
                validate_fraction("probability", probability),
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file that `truecurve.load` opens. It holds the curves too, unless they are Dask input."""
        from truecurve.inference.results.saving import write_fit

        labels = np.asarray(self.labels)
        state = {"kind": "batch", "task": self._task, "table": self._table, "curves": self._curve_sets}
        state["labels"] = tuple(map(to_stored_label, labels)) if labels.dtype.kind == "O" else labels
        write_fit(path, state | {"weights": np.empty(0)}, {})

    def build_report(self) -> Report:
        import pandas as pd

        estimates = pd.DataFrame(self._table.summaries[..., 0], columns=self._table.names)
        table = estimates.quantile([0.05, 0.5, 0.95]).T.set_axis(["5%", "median", "95%"], axis="columns")
        title = f"{_METHOD_TITLES[self._task.method]} of {len(self):,} curves: {self._task.model.basis}"
        lines = ("The estimates, over the curves. See .summary() and .status.",)
        return Report(title, lines, table.rename_axis("parameter").reset_index(), self._describe_messages())

    def _describe_messages(self) -> tuple[str, ...]:
        """A count and an example, for the failures and for the other messages."""
        notes, has_failed = [], np.isnan(self._table.errors)
        for is_failure, verb in ((True, "could not be fitted"), (False, "have a warning")):
            messages = [
                (text, indices)
                for text, indices in self._table.messages
                if has_failed[indices[0]] == is_failure
            ]
            if messages:
                count, (text, indices) = (
                    sum(len(each) for _, each in messages),
                    max(messages, key=lambda item: len(item[1])),
                )
                notes.append(
                    f"{count:,} of {len(self):,} curves {verb}; see .status. Curve {self.labels[indices[0]]}: {text}"
                )
        return tuple(notes)


def fit_batch(
    model: Model,
    x: Any,
    t: Any,
    method: Literal["analytic", "maximum_likelihood"] = "analytic",
    *,
    group: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
    probability: float = 0.95,
    progress: bool = True,
) -> BatchFit:
    """Fit `model` to each of many curves, independently. A curve that fails gets a row in `.status`.

    :param x: One value per row, or one for each element of `t`.
    :param t: An array or a DataFrame of shape (curve_count, row_count), with NaN for a missing reading; or with
        `group`, one column. Dask input runs on the current Dask scheduler.
    :param group: For long data, the label of each row's curve.
    :param sigma: A number, one per row, one for each element of `t`, or one per curve as (curve_count, 1). So are
        `exposure`, `trials` and `sigma_x`.
    :param probability: Of the intervals in `.summary()`.
    :param progress: Show a progress bar, in a terminal or a notebook.
    """
    check_ungrouped_model(model)
    if method not in _METHOD_TITLES:
        raise ValueError(f"method must be 'analytic' or 'maximum_likelihood'; got {method!r}.")
    task = BatchTask(model, method, validate_fraction("probability", probability))
    arguments = collect_covariates(sigma=sigma, exposure=exposure, trials=trials, sigma_x=sigma_x)
    if any(map(is_dask, (x, t, group, *arguments.values()))):
        partitions = partition_dask_input(x, t, group, arguments)
        labels, table, partition_indices = run_on_dask(task, partitions, group is not None, progress)
        batch = BatchFit(labels, task, table, (), partitions, partition_indices)
    else:
        labels, curve_sets = (
            read_wide_curves(x, t, arguments) if group is None else read_long_curves(x, t, group, arguments)
        )
        batch = BatchFit(labels, task, run_in_threads(task, curve_sets, progress), tuple(curve_sets))
    if notes := batch._describe_messages():
        emit_warning(" ".join(notes), ModelWarning)
    return batch


def restore_batch(state: dict[str, Any]) -> BatchFit:
    import pandas as pd

    labels = pd.Index(
        list(labels) if isinstance(labels := state["labels"], tuple) else labels, tupleize_cols=False
    )
    return BatchFit(labels, state["task"], state["table"], state["curves"])
