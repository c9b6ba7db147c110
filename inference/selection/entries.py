"""The models of a comparison, each with its evidence and its fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from truecurve.common.threads import limit_blas_threads
from truecurve.inference.analytic import ExactFit, build_exact_fit
from truecurve.inference.preparation import prepare_data
from truecurve.inference.selection.degree_evidence import compute_degree_evidence
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.data.rows import RowSource
from truecurve.models.specification import Specification
from truecurve.models.summary import DataSummary, Model, bind_scan, summarize_data

type PolynomialFamily = dict[int, Specification]  # keyed by index in the list of models


@dataclass(frozen=True, eq=False)
class FittedEntry:
    log_evidence: float
    fit: ExactFit

    @classmethod
    def from_fit(cls, fit: Any) -> Self:
        if fit.log_evidence is None:
            raise ValueError(
                "A model with a flat prior has no evidence. Give it a proper prior, or the default."
            )
        return cls(fit.log_evidence, fit)


@dataclass(frozen=True, eq=False)
class NestedEntry:
    """A polynomial whose columns are the leading columns of a higher-degree one. It is fitted lazily."""

    log_evidence: float
    model: Specification
    max_degree_data: DataSummary

    @cached_property
    @limit_blas_threads
    def fit(self) -> ExactFit:
        design = self.model.basis.build_design(
            self.max_degree_data.model.design.domain, self.model.has_default_prior
        )
        data = replace(
            self.max_degree_data, reduction=self.max_degree_data.reduction.select_leading_columns(design.size)
        )
        return build_exact_fit(bind_scan(self.model, design, data, "posterior"))


type ComparisonEntry = FittedEntry | NestedEntry


def build_entries(models: list[Model], source: RowSource) -> tuple[ComparisonEntry, ...]:
    by_index: dict[int, ComparisonEntry] = {}
    for family in [] if getattr(source, "covariates", None) else _group_families(models):
        by_index.update(zip(family, _build_family_entries(list(family.values()), source), strict=True))
    return tuple(
        by_index.get(index) or FittedEntry.from_fit(build_exact_fit(prepare_data(model, source)))
        for index, model in enumerate(models)
    )


def _group_families(models: list[Model]) -> list[PolynomialFamily]:
    """Group the polynomials that share their working coordinates."""
    families: dict[tuple[bool, bool], PolynomialFamily] = {}
    for index, model in enumerate(models):
        basis = model.basis
        is_nested = isinstance(basis, Polynomial) and basis.intercept and model.noise is None
        if is_nested and isinstance(model, Specification):
            families.setdefault((model.has_default_prior, model.log_x), {})[index] = model
    return list(families.values())


def _build_family_entries(models: list[Specification], source: RowSource) -> Iterator[ComparisonEntry]:
    """Share one reduction, at the highest degree, and one integral if the noise settings are equal."""
    degrees = np.array([cast(Polynomial, model.basis).degree for model in models])
    data = summarize_data(models[degrees.argmax()], source)
    has_same_noise = len({(model.beta, model.noise_sd, model.relative_sigma) for model in models}) == 1
    evidence = compute_degree_evidence(data, degrees) if has_same_noise else np.full(len(models), np.nan)
    for model, log_evidence in zip(models, evidence.tolist(), strict=True):
        entry = NestedEntry(log_evidence, model, data)
        yield FittedEntry.from_fit(entry.fit) if np.isnan(log_evidence) else entry
