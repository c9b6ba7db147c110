"""One term of a sum of bases, evaluated from the fit of the full model."""

from dataclasses import dataclass, replace
from numbers import Integral as Integer
from typing import Any, ClassVar, Protocol, Self

from truecurve.common.arrays import Array, make_read_only
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results.readout import Integral, Readout, build_readout


class _FitProtocol(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]  # for dataclasses.replace

    @property
    def posterior(self) -> PosteriorDistribution: ...

    def derivative(self, x: Any) -> Readout: ...

    def integral(self, low: Any, high: Any) -> Integral: ...


@dataclass(frozen=True, eq=False, repr=False)
class TermValues(Readout):
    """A term has no noise, so `sd` equals `curve_sd` and `interval` equals `curve_interval`."""

    @property
    def curve_sd(self) -> Array:
        return self.sd

    def curve_interval(self, probability: float = 0.95) -> tuple[Array, Array]:
        """The central credible interval (low, high) for this term at each point."""
        return self.interval(probability)


@dataclass(frozen=True, eq=False, repr=False)
class FittedTerm:
    """One term of a sum. Its intervals are marginalized over the other terms."""

    name: str
    _fit: _FitProtocol  # the full fit, with a design that evaluates only this term's columns

    @classmethod
    def from_fit(cls, fit: _FitProtocol, index: int) -> Self:
        posterior, parts = fit.posterior, fit.posterior.model.basis.parts
        if isinstance(index, bool) or not isinstance(index, Integer) or not -len(parts) <= index < len(parts):
            raise ValueError(
                f"{posterior.model.basis} has {len(parts)} term(s), numbered from 0; got term({index!r})."
            )
        model = replace(
            posterior.model, design=replace(posterior.model.design, selected_part=index % len(parts))
        )
        return cls(
            repr(parts[index]),
            replace(fit, posterior=replace(posterior, data=replace(posterior.data, model=model))),
        )

    def predict(self, x: Any) -> TermValues:
        """The noise-free value of this term at each x."""
        posterior = self._fit.posterior
        points = make_read_only(posterior.model.axis.parse_x(x).copy())
        return self._add_name(
            build_readout(
                TermValues, posterior, f"Value of {posterior.data.sample_rows.t_name}", "value", points
            )
        )

    def derivative(self, x: Any) -> Readout:
        """The slope of this term, as in `Fit.derivative`."""
        return self._add_name(self._fit.derivative(x))

    def integral(self, low: Any, high: Any) -> Integral:
        """The area under this term, as in `Fit.integral`."""
        return self._add_name(self._fit.integral(low, high))

    def plot(
        self,
        x: Any = None,
        *,
        ax: Any = None,
        probability: float = 0.95,
        label: str | None = None,
        color: Any = None,
    ) -> Any:
        """Draw this term and its interval over the range of the data and any `x`, and return the axes."""
        from truecurve.inference.plotting.figures import build_plot_grid

        posterior = self._fit.posterior
        posterior.model.design.domain.check_single_column("A figure of a term")
        grid = build_plot_grid(posterior, x)
        values = build_readout(
            TermValues, posterior, f"Part of {posterior.data.sample_rows.t_name}", "value", grid
        )
        return values.plot(ax=ax, probability=probability, label=label or self.name, color=color)

    def _add_name[T: Readout](self, readout: T) -> T:
        return replace(readout, title=f"{readout.title}: the term {self.name}")

    def __repr__(self) -> str:
        return f"The term {self.name} of a fit of {self._fit.posterior.model.basis}"
