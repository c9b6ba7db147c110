"""The base class of the results of `analytic_from_pymc`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from truecurve.common.arguments import MAX_DRAWS, check_array_size, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.report import Printable, Report
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.mcmc.sampling import resolve_seed
from truecurve.inference.results.parameters import build_summary_table, get_summary_levels
from truecurve.validation.draw_loading import REFERENCE_DRAWS_MARK
from truecurve.validation.pymc_graph.batched_function import split_last_axis
from truecurve.validation.pymc_graph.draw_loading import align_draws, describe_constraint_violation
from truecurve.validation.pymc_graph.model_graph import collect_labels
from truecurve.validation.pymc_graph.summary import Summarizer
from truecurve.validation.reference import Reference
from truecurve.validation.verdict import Verdict

MAX_DETERMINISTIC_SIZE = 200  # a larger deterministic usually has one value per data row
MAX_PRINTED_SIZE = 20


class ModelPosterior(Reference, Printable):
    """The posterior of a PyMC or Bambi model, computed without MCMC.

    `error` is the integration error in posterior sds, and 0 for a closed form. `log_evidence` is None if the
    prior is not normalised, as with a flat prior, a Potential or an ordered transform. `gaussian` names the
    variables that were integrated out exactly, and `integrated` the others.
    """

    note = (
        "The reference was derived from the PyMC model itself, so this checks the sampler, not the model's code: "
        "a mistake in the model affects both equally."
    )

    def __init__(self, summarizer: Summarizer, is_block_gaussian: bool = True) -> None:
        self._summarizer, self._structure = summarizer, summarizer.structure
        self._model_graph = model_graph = summarizer.structure.model_graph
        self._unnormalized_reason = model_graph.describe_unnormalized_prior()
        self.labels, self.var_names = model_graph.labels, model_graph.var_names
        gaussian = self._structure.block_variables if is_block_gaussian else []
        self.gaussian = tuple(map(model_graph.get_variable_name, gaussian))
        self.integrated = tuple(
            model_graph.get_variable_name(value) for value in model_graph.point if value not in gaussian
        )
        self.error = summarizer.integral.error
        self.log_evidence = None if self._unnormalized_reason else summarizer.integral.log_evidence

    def __getstate__(self) -> bytes:
        """Use cloudpickle, since pickle cannot serialize PyMC's graphs."""
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @limit_blas_threads
    def summary(self, probability: float = 0.95, *, var_names: Sequence[str] | None = None) -> pd.DataFrame:
        """A row per parameter: its median (`estimate`), `sd`, central interval (`low`, `high`) and `mean`.

        :param var_names: The default is every parameter, and each deterministic of up to 200 values.
        """
        levels, model_graph = get_summary_levels(probability)[:3], self._model_graph
        quantities = {item.name: item for item in (*model_graph.parameters, *model_graph.deterministics)}
        if var_names is None:
            defaults = [
                item.name for item in model_graph.deterministics if len(item.labels) <= MAX_DETERMINISTIC_SIZE
            ]
            var_names = [*self.var_names, *defaults]
        names = [var_names] if isinstance(var_names, str) else list(var_names)
        if not names or not set(names) <= set(quantities):
            raise ValueError(f"var_names must name some of {list(quantities)}; got {names}.")
        with pymc_guard(), np.errstate(all="ignore"):
            rows = [self._summarizer.summarize_quantity(quantities[name], levels) for name in names]
        table, labels = np.vstack(rows), collect_labels(quantities[name] for name in names)
        return build_summary_table(labels, table[:, [2, 1, 3, 4]]).assign(mean=table[:, 0])

    @limit_blas_threads
    def to_idata(self, draws: int = 4000, *, seed: int | None = None) -> xr.DataTree:
        """Independent draws of the parameters from this reference, as one chain, to plot beside a sampler's in ArviZ.

        The attribute "sampling_method" marks them as not from MCMC. They are resampled from the integral's points, so
        they carry its error, and may repeat.
        """
        model_graph, draws = self._model_graph, validate_integer("draws", draws, 1, MAX_DRAWS)
        check_array_size("draws x parameters", draws * len(self.labels), "Ask for fewer draws.")
        with pymc_guard(), np.errstate(all="ignore"):
            rows = self._summarizer.draw_rows(draws, np.random.default_rng(resolve_seed(seed)))
            columns = model_graph.from_values(self._structure.to_value_rows(rows))
        variables, coords = {}, {"chain": [0], "draw": range(draws)}
        for parameter, values in zip(
            model_graph.parameters,
            split_last_axis(columns, [each.shape for each in model_graph.parameters]),
            strict=True,
        ):
            stated = model_graph.model.named_vars_to_dims.get(parameter.name) or [None] * len(parameter.shape)
            dims = [dim or f"{parameter.name}_dim_{axis}" for axis, dim in enumerate(stated)]
            coords |= {
                dim: list(model_graph.model.coords.get(dim) or range(size))
                for dim, size in zip(dims, parameter.shape, strict=True)
            }
            variables[parameter.name] = ("chain", "draw", *dims), values[None].astype(parameter.graph.dtype)
        attrs = {"sampling_method": REFERENCE_DRAWS_MARK, "reference_error": self.error}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords, attrs)})

    def prepare_draws(self, sampled: Any) -> Any:
        return align_draws(self._model_graph, sampled)

    def review_verdict(self, verdict: Verdict, draws: Array) -> Verdict:
        if finding := describe_constraint_violation(self._model_graph, draws):
            return replace(verdict, verdict="disagrees", diagnosis=(finding,), draws_needed=None)
        return verdict

    def build_report(self) -> Report:
        parameters = self._model_graph.parameters
        printed = [quantity.name for quantity in parameters if len(quantity.labels) <= MAX_PRINTED_SIZE]
        omitted = [quantity.name for quantity in parameters if quantity.name not in printed]
        title, *lines = self._describe_method()
        if self.log_evidence is None:
            lines.append(f"There is no evidence, since {self._unnormalized_reason}.")
        else:
            lines.append(f"Log evidence: {self.log_evidence:.3f}")
        table = self.summary(var_names=printed).reset_index() if printed else None
        notes = [f"summary() also has {', '.join(omitted)}."] if omitted else []
        return Report(title, tuple(lines), table, (*notes, self.note))

    @abstractmethod
    def _describe_method(self) -> list[str]:
        """Return the report's title, followed by lines that describe the computation."""
