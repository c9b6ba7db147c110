"""Sobol sequences."""

import numpy as np
from scipy import stats
from scipy.special import ndtr

from truecurve.inference.integration import sobol


def test_unscrambled_sequence_matches_scipy():
    sequence = sobol.SobolSequence(sobol.compute_direction_numbers(), np.zeros((26, 1), dtype=np.int32))
    actual = np.floor(ndtr(sequence.generate_normal_scores(0, 4096).T) * 4096)
    assert set(map(tuple, actual)) == set(map(tuple, stats.qmc.Sobol(26, scramble=False).random(4096) * 4096))


def test_scrambled_sequence_is_stratified():
    cells = np.floor(
        ndtr(
            sobol.SobolSequence.create_scrambled(12, np.random.default_rng(0)).generate_normal_scores(
                256, 512
            )
        )
        * 256
    )
    assert (np.sort(cells) == np.arange(256)).all()
