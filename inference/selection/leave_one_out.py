"""Leave-one-out densities: the posterior's estimate, with a refit for each row where that is unreliable."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.report import ModelWarning, emit_warning
from truecurve.inference.algorithms import compute_posterior
from truecurve.inference.posterior.reference import ReferencePosterior
from truecurve.models.scan import scan_rows
from truecurve.models.summary import DataSummary


def compute_leave_one_out(posterior: ReferencePosterior) -> Array:
    """log p(t_n | the other rows) for each stored row. A refit gives it as log p(t) - log p(the other rows)."""
    estimate, data = posterior.estimate_leave_one_out(), posterior.data
    log_densities = estimate.log_densities.copy()
    if not data.has_all_rows:  # the other rows are no longer available
        return log_densities
    for index in np.flatnonzero(~estimate.is_reliable):
        row_index = int(data.sample.row_indices[index])
        try:
            log_densities[index] = posterior.quadrature.log_evidence - _compute_log_evidence_without(
                data, row_index
            )
        except ValueError as error:
            emit_warning(
                f"The leave-one-out density of row {data.sample.input_indices[index]} (counting from 0) is "
                f"unreliable, and the refit without that row failed: {error}",
                ModelWarning,
            )
    return log_densities


def _compute_log_evidence_without(data: DataSummary, row_index: int) -> float:
    """The log evidence of the other rows, under the priors that were bound to all the rows."""
    model, rows = data.model, data.all_rows
    if len(rows) == 1:
        return 0.0
    other_rows = rows[np.arange(len(rows)) != row_index]
    scanned = scan_rows(model.design, lambda block: block, other_rows, len(other_rows))
    other_data = DataSummary(**vars(scanned), model=model, is_prebound=True, full_rows=other_rows)
    return compute_posterior(other_data, variances=False).quadrature.log_evidence
