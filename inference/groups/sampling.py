"""NUTS on the PyMC model of a global fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import import_with_lock, pymc_guard
from truecurve.common.report import SamplingWarning, emit_warning
from truecurve.inference.groups.distribution import GroupedDraws
from truecurve.inference.groups.fit import GroupedFit
from truecurve.inference.groups.search import find_grouped_mode
from truecurve.inference.mcmc.diagnostics import Diagnostics, compute_diagnostics
from truecurve.inference.mcmc.settings import SamplerSettings
from truecurve.models.groups.model import GroupedModel

if TYPE_CHECKING:
    import xarray as xr

    from truecurve.inference.mcmc.flat_model import FlatModel

_TUNE, _TARGET_ACCEPT = 1000, 0.9
_START_COUNT = 64
_CURVE_TOLERANCE = 1e-6  # relative to the curve's largest value


@dataclass(frozen=True, eq=False, repr=False)
class GroupedSampledFit(GroupedFit):
    """Draws from the joint posterior. `diagnostics` and `problems` are as in `SampledFit`."""

    distribution: GroupedDraws
    statistics: dict[str, Array]
    diagnostics: Diagnostics
    seed: int

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws and the sampler's statistics, for ArviZ. A local parameter has the dimension "group"."""
        import xarray as xr

        draws, quantities, shape = (
            self.distribution,
            self.distribution.quantities,
            self.distribution.shared.shape[:2],
        )
        tables = np.stack(
            [
                quantities.evaluate(draws.draw_joint_sample([index]).points[0])
                for index in range(len(self.groups))
            ],
            axis=-1,
        )
        variables = {
            name: (("chain", "draw"), table[:, 0].reshape(shape))
            if is_shared
            else (("chain", "draw", "group"), table.reshape(*shape, -1))
            for name, is_shared, table in zip(quantities.names, quantities.is_shared, tables, strict=True)
            if name in draws.grouped.names
        }
        coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
        statistics = {name: (("chain", "draw"), values) for name, values in self.statistics.items()}
        return xr.DataTree.from_dict(
            {
                "posterior": xr.Dataset(variables, coords | {"group": draws.grouped.coordinate_labels}),
                "sample_stats": xr.Dataset(statistics, coords),
            }
        )

    @property
    def problems(self) -> list[str]:
        """A message for each failed diagnostic, with its remedy."""
        return self.diagnostics.list_problems(plain=False)

    @property
    def _title(self) -> str:
        return "NUTS"

    def _build_summary_lines(self) -> list[str]:
        (chains, draws, _), diagnostics = self.distribution.shared.shape, self.diagnostics
        details = f"R-hat {diagnostics.r_hat:.3f}, ESS {diagnostics.ess:,.0f}, {diagnostics.divergences} divergence(s)"
        return [
            f"Draws: {chains} chains of {draws:,}, seed {self.seed}; {details}",
            *(f"Sampler: {problem}" for problem in self.problems),
        ]

    def _get_state(self) -> dict[str, Any]:
        return {"statistics": self.statistics, "diagnostics": self.diagnostics, "seed": self.seed}

    def _get_arviz_groups(self) -> dict[str, Any]:
        return dict(self.idata.to_dict())


def sample_groups(grouped: GroupedModel, settings: SamplerSettings) -> GroupedSampledFit:
    """The chains start at the mode, which is all that they take from outside PyMC."""
    tune, is_shared = settings.tune or _TUNE, grouped.is_shared
    check_array_size(
        "chains x (draws + tune) x parameters",
        settings.chains * (settings.draws + tune) * len(grouped) * len(is_shared),
        "Ask for fewer draws.",
    )
    model = _declare_model(grouped, _find_start(grouped))
    from truecurve.inference.mcmc.routes import open_nutpie_bridge

    with open_nutpie_bridge() as bridge:
        q, statistics = bridge.run_flat_model(
            model,
            settings,
            tune,
            grouped.model.noise.has_bounded_predictor,
            target_accept=settings.target_accept or _TARGET_ACCEPT,
        )
    with pymc_guard():
        points = _read_points(grouped, model.compute_variables(q, list(grouped.names)))
    draws = GroupedDraws(grouped, points[0][..., is_shared], points[..., ~is_shared])
    fit = GroupedSampledFit(
        draws,
        statistics,
        compute_diagnostics(np.dstack([draws.shared, *draws.local]), statistics),
        settings.seed,
    )
    if fit.problems:
        emit_warning("The draws may be unreliable. " + " ".join(fit.problems), SamplingWarning)
    return fit if fit.problems else fit.warn()


@np.errstate(all="ignore")
def _find_start(grouped: GroupedModel) -> Array:
    """The mode, or where a bound excludes that, the nearest valid point among some about it."""
    mode, generator = find_grouped_mode(grouped), np.random.default_rng(0)
    likelihoods = [grouped.model.noise.bind_rows(grouped.select_rows(index)) for index in range(len(grouped))]
    scales = np.linspace(0, 2, _START_COUNT)[:, None]
    for scale in scales:
        scores = np.where(
            grouped.is_shared,
            scale * generator.standard_normal(len(grouped.names)),
            scales * generator.standard_normal((_START_COUNT, len(grouped.names))),
        )
        trials = mode.points[:, None] + scores @ mode.roots.mT
        is_valid = np.array(
            [
                np.isfinite(
                    each.compute_log_density(
                        grouped.compute_curves(each.x, points), grouped.to_values(points)
                    )
                )
                for each, points in zip(likelihoods, trials, strict=True)
            ]
        )
        if is_valid.any(axis=1).all():
            return np.asarray(trials[np.arange(len(trials)), is_valid.argmax(axis=1)])
    raise ValueError("No starting point gives every group a valid curve. Use analytic().")


def _declare_model(grouped: GroupedModel, start: Array) -> "FlatModel":
    import_with_lock("pymc")
    from truecurve.inference.mcmc.flat_model import FlatModel
    from truecurve.models.pymc.grouped import declare_grouped_model, to_free_variables

    with pymc_guard():
        pymc_model, initial = declare_grouped_model(grouped), to_free_variables(grouped, start)
        curve = pymc_model["predictor" if "predictor" in pymc_model.named_vars else "curve"]
        actual = curve.eval(
            {pymc_model[name]: value for name, value in initial.items()},
            mode="FAST_COMPILE",
            on_unused_input="ignore",
        )
        flat_model = FlatModel.from_initial_values(pymc_model, initial)
    for points, rows in zip(start, grouped.row_indices, strict=True):
        expected = grouped.compute_curves(grouped.rows.x.values[rows], points[None])[0]
        if not np.abs(actual[rows] - expected).max() <= _CURVE_TOLERANCE * np.abs(actual).max():
            raise ValueError(
                "PyMC cannot declare this function with a parameter for each row. "
                "analytic() and maximum_likelihood() still fit it."
            )
    return flat_model


def _read_points(grouped: GroupedModel, variables: dict[str, Array]) -> Array:
    """As (group, chain, draw, entry)."""
    columns = [np.atleast_3d(variables[name]) for name in grouped.names]
    shape = (*columns[0].shape[:2], len(grouped))
    return grouped.to_points(
        np.stack([np.broadcast_to(column, shape).transpose(2, 0, 1) for column in columns], axis=-1)
    )
