"""Evenly spread N(0, I) scores in any dimension."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import MAX_DIMENSION
from truecurve.inference.integration.sobol import SobolSequence


def draw_even_scores(count: int, dimension: int, rng: np.random.Generator | None = None) -> Array:
    """As (count, dimension): Sobol points in the first MAX_DIMENSION coordinates, and pseudorandom in the others."""
    rng = rng or np.random.default_rng(0)
    sobol_scores = (
        SobolSequence.create_scrambled(min(dimension, MAX_DIMENSION), rng).generate_normal_scores(0, count).T
    )
    return np.hstack([sobol_scores, rng.standard_normal((count, dimension - sobol_scores.shape[1]))])
