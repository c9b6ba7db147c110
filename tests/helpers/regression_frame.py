"""A regression on two named columns whose scales differ by many orders of magnitude."""

import numpy as np
import pandas as pd


def make_regression_frame():
    """Return x and t, with true weights [0, 2e-3, -500]."""
    generator = np.random.default_rng(0)
    x = pd.DataFrame({"dose": generator.normal(5e6, 1e3, 60), "age": generator.normal(0, 1e-3, 60)})
    return x, 2e-3 * x.dose - 500 * x.age + generator.normal(0, 0.1, 60)
