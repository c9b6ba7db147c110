"""The data summary that a fit retains. Its size does not grow with the row count."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import ModelWarning, emit_warning
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.bound import (
    BoundModel,
    bind_model,
    bind_without_priors,
    select_likelihood,
    to_numeric_rows,
)
from truecurve.models.data.domain import Domain, scan_domain
from truecurve.models.data.reduction import Reduction, reduce_rows
from truecurve.models.data.rows import Rows, RowSource, as_rows, concatenate_rows
from truecurve.models.knots.evaluation import KnotEvaluation
from truecurve.models.knots.search import KnotSearch
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.curves import build_probe_columns
from truecurve.models.nonlinear.names import check_unique_names
from truecurve.models.priors.normal import Normal
from truecurve.models.scan import RowConverter, ScanResult, scan_rows
from truecurve.models.specification import Specification

type Model = Specification | BoundModel
type Purpose = Literal["posterior", "evidence", "likelihood"]

_PROBE_COUNT = 16
_EXTENT_TOLERANCE = 0.05  # as a fraction of a term's extent
_MAX_X_DISTANCE = 5  # from the median, in units of the central 80% range; an x beyond it is an outlier


@stored(
    "DataSummary", "reduction", "sample", "outlier_candidates", "x_range", "model", "is_prebound", "full_rows"
)
@dataclass(frozen=True, eq=False)
class DataSummary(ScanResult):
    """A scan of all the rows, and the model bound to them.

    `is_prebound` means that the model was passed in already bound, so new rows must not change it.
    `full_rows` is set if the algorithm needs rows that the sample lacks.
    """

    model: BoundModel
    is_prebound: bool
    full_rows: Rows | None = None

    @property
    def sample_rows(self) -> Rows:
        return self.sample.rows

    @property
    def omitted_count(self) -> int:
        return self.sample.rows.omitted_count

    @property
    def low(self) -> Array:
        return np.asarray(self.x_range[0])

    @property
    def high(self) -> Array:
        return np.asarray(self.x_range[1])

    @property
    def is_complete(self) -> bool:
        return len(self.sample) == self.reduction.row_count

    @property
    def has_all_rows(self) -> bool:
        return self.is_complete or self.full_rows is not None

    @property
    def all_rows(self) -> Rows:
        if not self.has_all_rows:
            raise ValueError(f"This fit keeps only {len(self.sample_rows):,} of its rows. Pass x and t.")
        return self.sample_rows if self.full_rows is None else self.full_rows

    @property
    def probe_columns(self) -> Array:
        """The working columns at a few rows, to confirm that a loaded basis is the one that was saved."""
        x = self.sample_rows.x.values
        return build_probe_columns(self.model.design, x[:: 1 + len(x) // _PROBE_COUNT])

    def drop_unused_rows(self) -> DataSummary:
        """Drop `full_rows` for a sampled or point fit, unless its predictions need the residuals."""
        return self if self.model.noise.uses_residuals else replace(self, full_rows=None)

    def is_outside(self, points: Array) -> Array:
        mask = (points < self.low) | (points > self.high)
        return make_read_only(mask if mask.ndim == 1 else mask.any(axis=1))

    def resolve_rows(self, x: Any, t: Any, sigma: Any, **covariates: Any) -> Rows:
        """Return the given rows with x as floats, or the fit's rows if `x` and `t` are None."""
        return (
            self.all_rows
            if x is None and t is None
            else self.model.convert_rows(as_rows(x, t, sigma, **covariates))
        )


def check_model_type(model: Any) -> None:
    if not isinstance(model, Specification | BoundModel):
        raise ValueError(f"model must be a CurveModel, such as CurveModel(Polynomial(3)); got {model!r}.")


def check_ungrouped_model(model: Any) -> None:
    check_model_type(model)
    if getattr(model, "shared", ()):
        raise ValueError(
            "shared= needs group=, which analytic, maximum_likelihood, sample, compare and to_pymc take."
        )


def summarize_data(model: Model, source: RowSource, purpose: Purpose = "posterior") -> DataSummary:
    """Summarize in two passes: one for the range of x, one to reduce the rows. A knot search adds more."""
    check_ungrouped_model(model)
    domain, row_count = scan_domain(source)
    spec, domain = (
        (model.stated, model.design.domain)
        if isinstance(model, BoundModel)
        else (model, model.transform_domain(domain))
    )
    convert = model.convert_rows if isinstance(model, BoundModel) else partial(to_numeric_rows, domain.axis)
    rows, knot_source = spec.predictor_type.load_rows(source, convert), source
    if isinstance(source, Rows) and (spec.noise or source.covariates):
        (likelihood := select_likelihood(spec, source)).check_rows(source)
        if likelihood.needs_linearization:
            rows = concatenate_rows([convert(source)])
            knot_source = (
                replace(likelihood.bind_rows(rows).start_linearization().rows, x=source.x)
                if spec.has_knot_search
                else source
            )
    if isinstance(model, BoundModel) and model.has_priors:
        data = DataSummary(
            **vars(scan_rows(model.design, convert, source, row_count)), model=model, is_prebound=True
        )
        warn_if_out_of_range(data)
    else:
        if rows is not None and not isinstance(model, BoundModel):
            domain = replace(domain, all_x=rows.x.values)
        evaluate = partial(_evaluate_knots, spec, purpose, convert, source, row_count)
        if isinstance(model, BoundModel) or not spec.has_knot_search:
            evaluation = evaluate(domain)
        else:
            evaluation = _search_knots(
                spec, purpose, domain, knot_source, row_count, None if rows is None else likelihood
            )
            evaluation = evaluation if knot_source is source else evaluate(evaluation.design.domain)
        data = bind_scan(spec, evaluation.design, evaluation.scan_result, purpose, rows)
    return data


def _search_knots(
    spec: Specification,
    purpose: Purpose,
    domain: Domain,
    source: RowSource,
    row_count: int,
    likelihood: Likelihood | None,
) -> KnotEvaluation:
    convert = partial(to_numeric_rows, domain.axis)
    search = KnotSearch(
        partial(_evaluate_knots, spec, purpose, convert, source, row_count), domain, convert, source
    )
    evaluation = search.select_knots(spec.basis.has_constant, likelihood or spec.noise, row_count)
    return search.coarsen_to_full_rank(evaluation) if purpose == "likelihood" else evaluation


def _evaluate_knots(
    spec: Specification,
    purpose: Purpose,
    convert: RowConverter,
    source: RowSource,
    row_count: int,
    domain: Domain,
) -> KnotEvaluation:
    design = spec.basis.build_design(domain, standardize=spec.has_default_prior and purpose != "likelihood")
    if isinstance(spec.prior, Normal) and purpose != "likelihood":
        priors = np.column_stack(spec.prior.broadcast_to_weights(design.size))
        design = replace(design, prior_ids=tuple(np.unique(priors, axis=0, return_inverse=True)[1].tolist()))
    return KnotEvaluation(design, scan_rows(design, convert, source, row_count))


def bind_scan(
    spec: Specification, design: Design, result: ScanResult, purpose: Purpose, all_rows: Rows | None = None
) -> DataSummary:
    """Bind `spec` to the scanned rows. A model with nonlinear terms needs `all_rows`."""
    reduction, rows = result.reduction, result.sample.rows if all_rows is None else all_rows
    if purpose == "likelihood":
        model = bind_without_priors(spec, design, reduction, rows)
    else:
        noise = spec.noise
        robust = None if noise is None else _reduce_inliers(design, rows, trim=noise.distribution != GAUSSIAN)
        model = bind_model(spec, design, reduction, rows, robust=robust, single_alpha=purpose == "evidence")
    check_unique_names(model.design, model.noise)
    return DataSummary(
        reduction, result.sample, result.outlier_candidates, result.x_range, model, is_prebound=False
    )


def describe_out_of_range(data: DataSummary) -> str:
    """Return a message if x extends well outside the knots or centres of a prebound basis."""
    axis = data.model.axis
    x_min, x_max = axis.to_basis(data.x_range)
    for extent in filter(None, (term.extent for term in data.model.design.terms)):
        if max(extent[0] - x_min, x_max - extent[1]) > _EXTENT_TOLERANCE * (extent[1] - extent[0]):
            low, high = axis.from_basis(np.array(extent))
            return (
                f"x ranges from {axis.format_value(float(data.low))} to "
                f"{axis.format_value(float(data.high))}, well outside the "
                f"{axis.format_value(low)} to {axis.format_value(high)} that {data.model.basis} spans."
            )
    return ""


def warn_if_out_of_range(data: DataSummary) -> None:
    if message := describe_out_of_range(data):
        emit_warning(f"{message} Its intervals will be too narrow; refit from a CurveModel.", ModelWarning)


def _reduce_inliers(design: Design, rows: Rows, trim: bool) -> Reduction | None:
    """Return the reduction that scales the default priors when the likelihood may downweight any row.

    A row with a tiny sigma, or (with `trim`) an outlying x, would dominate them. None if no row changes.
    """
    low, median, high = np.quantile(rows.x.values, [0.1, 0.5, 0.9], axis=0)
    is_distant = (np.abs(rows.x.values - median) > _MAX_X_DISTANCE * (high - low)) & (high > low)
    is_outlier = is_distant.reshape(len(rows), -1).any(axis=1)
    inliers = rows[~is_outlier] if trim and 0 < is_outlier.mean() < 0.5 else rows
    if rows.sigma is not None:
        inliers = replace(inliers, sigma=np.full(len(inliers), np.sqrt(np.mean(rows.sigma**2))))
    return None if inliers is rows else reduce_rows(design, inliers.x.values, inliers)[0]
