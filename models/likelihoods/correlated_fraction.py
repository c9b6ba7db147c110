"""The correlated fraction f of the noise variance, under either parameterization."""

from typing import Any

from truecurve.models.priors.prior import ParameterValues


def compute_correlated_fraction(values: ParameterValues) -> Any:
    """f = `correlated_share`; or by default, odds(f) = odds(base_share) (1 + (length / transition_length)⁴).

    This is the non-centred form of a prior on f given the length. At a length far above the range of x, a moderate f
    is a constant offset, which the data cannot distinguish from the intercept; a random walk needs f near 1.
    `values` holds NumPy arrays or PyTensor scalars.
    """
    if "base_share" not in values:
        return values["correlated_share"]
    base_fraction, ratio = values["base_share"], values["correlation_length"] / values["transition_length"]
    return 1 - (1 - base_fraction) / (1 + base_fraction * ratio**4)
