"""Sums and products of floats together with their rounding errors (Knuth 1969; Dekker 1971)."""

from truecurve.common.arrays import Array

_SPLITTER = 2.0**27 + 1


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sum s and its error e, with s + e = a + b exactly."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded product p and its error e, with p + e = ab exactly."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split_significand(a), _split_significand(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _split_significand(a: Array) -> tuple[Array, Array]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high
