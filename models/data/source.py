"""Selects the row source for the input: in-memory rows or Dask blocks."""

from typing import Any

from truecurve.models.data.containers import has_rows, is_dask
from truecurve.models.data.covariates import collect_covariates
from truecurve.models.data.rows import RowSource, as_rows


def as_source(x: Any, t: Any, sigma: Any = None, **covariates: Any) -> RowSource:
    if is_dask(sigma) and not has_rows(sigma):
        sigma = sigma.compute()
    if any(is_dask(data) for data in (x, t, sigma)) and not collect_covariates(**covariates):
        from truecurve.models.data.blocks import DaskBlocks

        return DaskBlocks.from_inputs(x, t, sigma)
    return as_rows(x, t, sigma, **covariates)
