"""A table of joint probabilities for two discrete variables (PRML 1.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Printable, Report

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, init=False, repr=False)
class JointTable(Printable):
    """p(X, Y) from a table of counts, or of probabilities, with X down the rows and Y across.

    :param counts: A 2-D array, or a DataFrame such as `pd.crosstab` gives, whose labels are kept.
    :param names: The two variables' names.
    :param rows: X's values.
    :param columns: Y's values.
    """

    probabilities: Array
    names: tuple[str, str]
    levels: tuple[tuple[Any, ...], tuple[Any, ...]]

    def __init__(
        self, counts: Any, names: tuple[str, str] | None = None, rows: Any = None, columns: Any = None
    ) -> None:
        import pandas as pd

        values = np.asarray(counts, dtype=np.float64)
        if values.ndim != 2 or not (np.isfinite(values) & (values >= 0)).all() or not values.sum():
            raise ValueError("counts must be a 2-D table of finite numbers, none negative and not all zero.")
        table = pd.DataFrame(counts)
        levels = (
            tuple(table.index if rows is None else rows),
            tuple(table.columns if columns is None else columns),
        )
        names = names or (str(table.index.name or "X"), str(table.columns.name or "Y"))
        if tuple(len(set(level)) for level in levels) != values.shape or len(set(names)) != 2:
            raise ValueError(
                f"Give two different names, and a different label for each of the {values.shape} rows and columns."
            )
        vars(self).update(
            probabilities=make_read_only(values / values.sum()), names=tuple(names), levels=levels
        )

    @classmethod
    def from_conditional(
        cls,
        prior: Any,
        conditional: Any,
        names: tuple[str, str] | None = None,
        rows: Any = None,
        columns: Any = None,
    ) -> Self:
        """The product rule: p(X, Y) = p(Y | X) p(X), with a row of `conditional` for each value of X."""
        prior_values, conditional_values = (
            np.asarray(prior, dtype=np.float64),
            np.asarray(conditional, dtype=np.float64),
        )
        if (
            conditional_values.ndim != 2
            or prior_values.shape != conditional_values.shape[:1]
            or not np.allclose([prior_values.sum(), *conditional_values.sum(axis=1)], 1)
        ):
            raise ValueError(
                "prior must sum to 1, and conditional must have a row that sums to 1 for each of its values."
            )
        return cls(prior_values[:, None] * conditional_values, names, rows, columns)

    @property
    def joint(self) -> "pd.DataFrame":
        """p(X, Y)."""
        import pandas as pd

        index, columns = (
            pd.Index(level, name=name) for level, name in zip(self.levels, self.names, strict=True)
        )
        return pd.DataFrame(self.probabilities, index=index, columns=columns, copy=True)

    def marginal(self, name: str) -> "pd.Series[float]":
        """The sum rule: p(X) = Σ_Y p(X, Y)."""
        return self._get_joint_indexed_by(name).sum(axis="columns").rename(f"p({name})")

    def conditional(self, given: str) -> "pd.DataFrame":
        """p(other | given) = p(X, Y) / p(given), with a row for each value of `given` with p > 0."""
        marginal = self.marginal(given)
        return self._get_joint_indexed_by(given)[marginal > 0].div(marginal[marginal > 0], axis="index")

    def bayes(self, given: str, value: Any) -> "pd.DataFrame":
        """Bayes' theorem: the other variable's prior, likelihood and posterior, with `given` = `value`."""
        import pandas as pd

        if value not in self.conditional(given).index:
            raise ValueError(f"{given} = {value!r} has no probability, so the posterior is undefined.")
        other = self.names[1 - self.names.index(given)]
        prior, likelihood = self.marginal(other), self.conditional(other)[value]
        table = pd.DataFrame({"prior": prior, "likelihood": likelihood}).reindex(prior.index)
        product = (table["prior"] * table["likelihood"]).fillna(0.0)
        return table.assign(posterior=product / product.sum())

    def build_report(self) -> Report:
        table = self.joint.rename(columns=lambda level: f"{self.names[1]} = {level}").reset_index()
        return Report(f"p({', '.join(self.names)})", (), table.rename_axis(columns=None))

    def _get_joint_indexed_by(self, name: str) -> "pd.DataFrame":
        if name not in self.names:
            raise ValueError(f"The variable name must be one of {self.names}; got {name!r}.")
        return self.joint if name == self.names[0] else self.joint.T
