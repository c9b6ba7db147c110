"""Incremental update of a data summary with new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from truecurve.inference.preparation import prepare_data
from truecurve.models.bound import BoundModel
from truecurve.models.data.domain import scan_domain
from truecurve.models.data.rows import Rows, RowSource, concatenate_rows
from truecurve.models.data.sample import sample_index_pairs
from truecurve.models.scan import MAX_SAMPLE_ROWS, ScanResult, merge_scans, scan_rows
from truecurve.models.summary import (
    DataSummary,
    Purpose,
    bind_scan,
    describe_out_of_range,
    warn_if_out_of_range,
)


def update_summary(data: DataSummary, source: RowSource, purpose: Purpose) -> DataSummary:
    """Rebuild the summary while it retains every row. Beyond that, keep the basis and recompute the priors' scales."""
    model, new_count = data.model, scan_domain(source)[1]
    if data.has_all_rows:
        old_rows = _to_user_units(model, data.all_rows)
        chained = _ChainedSource(model, old_rows, source)
        rows = concatenate_rows(chained.map(lambda block: block)) if isinstance(source, Rows) else chained
        return prepare_data(model if data.is_prebound else model.stated, rows, purpose)
    old_count = data.reduction.row_count
    total = old_count + new_count
    new_scan = scan_rows(model.design, model.convert_rows, source, total)
    thinned = data.sample[sample_index_pairs(len(data.sample), old_count / total, seed=total)]
    combined = merge_scans(
        [ScanResult(data.reduction, thinned, data.outlier_candidates, data.x_range), new_scan], model.design
    )
    if data.is_prebound:
        warn_if_out_of_range(summary := replace(data, **vars(combined)))
        return summary
    if problem := describe_out_of_range(replace(data, x_range=combined.x_range)):
        raise ValueError(
            f"{problem} Above {MAX_SAMPLE_ROWS:,} rows, update() cannot change the basis. Refit all "
            "the rows (Dask input "
            "need not fit in memory), or start from a batch that spans the range."
        )
    return bind_scan(model.stated, model.design, combined, purpose)


@dataclass(frozen=True, eq=False)
class _ChainedSource:
    """A row source of `old` followed by `new`, in the units of `old`."""

    model: BoundModel
    old: Rows
    new: RowSource

    def map[T](self, function: Callable[[Rows], T]) -> list[T]:
        return [function(self.old), *self.new.map(partial(_apply_to_block, self.model, function))]


def _apply_to_block[T](model: BoundModel, function: Callable[[Rows], T], rows: Rows) -> T:
    return function(_to_user_units(model, model.convert_rows(rows)) if len(rows) else rows)


def _to_user_units(model: BoundModel, rows: Rows) -> Rows:
    return replace(rows, x=model.axis.to_column(rows.x.values))
