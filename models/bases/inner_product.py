"""The inner product that defines the g-prior of a model with nonlinear terms."""

from dataclasses import dataclass

from truecurve.common.arrays import Array
from truecurve.common.schema import stored


@stored("InnerProduct", "x", "scales", "ridge", "fixed_columns", "origin")
@dataclass(frozen=True, eq=False)
class InnerProduct:
    """⟨f, g⟩ = Σₙ scaleₙ² f(xₙ) g(xₙ) + Σⱼ ridgeⱼ² fⱼ gⱼ, with fⱼ the coefficient of nonlinear column j in f.

    :param scales: One for each x, or one for all. Their squares sum to 1 over x.
    :param fixed_columns: The indices of the design's columns that the nonlinear columns are made orthogonal to.
    :param origin: The constant curve on which the prior is centred, if the design has no intercept to hold it.
    """

    x: Array
    scales: Array
    ridge: Array
    fixed_columns: tuple[int, ...]
    origin: float
