"""A sample with mean 5 and variance 4, for tests of `fit_gaussian`."""

VALUES = [2, 4, 4, 4, 5, 5, 7, 9]
