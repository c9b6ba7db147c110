"""Data-driven selection of the knots of a `Spline()`."""
