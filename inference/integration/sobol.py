"""Sobol points as normal scores. Avoids importing scipy.stats, which takes longer than most fits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array

BITS = 30
# Joe and Kuo (2008), dimensions 2 to 26: a primitive polynomial in binary, and the first direction numbers.
INITIAL_DIRECTION_NUMBERS = (
    (0b11, (1,)),
    (0b111, (1, 3)),
    (0b1011, (1, 3, 1)),
    (0b1101, (1, 1, 1)),
    (0b10011, (1, 1, 3, 3)),
    (0b11001, (1, 3, 5, 13)),
    (0b100101, (1, 1, 5, 5, 17)),
    (0b101001, (1, 1, 5, 5, 5)),
    (0b101111, (1, 1, 7, 11, 19)),
    (0b110111, (1, 1, 5, 1, 1)),
    (0b111011, (1, 1, 1, 3, 11)),
    (0b111101, (1, 3, 5, 5, 31)),
    (0b1000011, (1, 3, 3, 9, 7, 49)),
    (0b1011011, (1, 1, 1, 15, 21, 21)),
    (0b1100001, (1, 3, 1, 13, 27, 49)),
    (0b1100111, (1, 1, 1, 15, 7, 5)),
    (0b1101101, (1, 3, 1, 15, 13, 25)),
    (0b1110011, (1, 1, 5, 5, 19, 61)),
    (0b10000011, (1, 3, 7, 11, 23, 15, 103)),
    (0b10001001, (1, 3, 7, 13, 13, 15, 69)),
    (0b10001111, (1, 1, 3, 13, 7, 35, 63)),
    (0b10010001, (1, 3, 5, 9, 1, 25, 53)),
    (0b10011101, (1, 3, 1, 13, 9, 35, 107)),
    (0b10100111, (1, 3, 1, 5, 27, 61, 31)),
    (0b10101011, (1, 1, 5, 11, 19, 41, 61)),
)


@dataclass(frozen=True, eq=False)
class SobolSequence:
    """A Sobol sequence. Each segment of 2^m points that starts at a multiple of 2^m is balanced."""

    direction_numbers: Array  # (d, BITS)
    shift: Array  # (d, 1)

    @classmethod
    def create_scrambled(cls, dimension: int, rng: np.random.Generator) -> SobolSequence:
        """Apply a linear matrix scramble and a digital shift (Matoušek 1998), which make each point uniform."""
        masks = 1 << np.arange(BITS, dtype=np.int32)
        columns = masks | rng.integers(2**BITS, size=(dimension, 1, BITS), dtype=np.int32) & (masks - 1)
        is_bit_set = compute_direction_numbers()[:dimension, :, None] & masks > 0
        shift = rng.integers(2**BITS, size=(dimension, 1), dtype=np.int32)
        return cls(np.bitwise_xor.reduce(columns * is_bit_set, axis=2), shift)

    def generate_normal_scores(self, start: int, stop: int) -> Array:
        """Return the points with indices in [start, stop), as N(0, I) scores (d, n)."""
        points = self.shift
        for direction in self.direction_numbers.T[: int(stop - 1).bit_length()]:
            points = np.concatenate([points, points ^ direction[:, None]], axis=1)
        return np.asarray(ndtri((points[:, start:stop] + 0.5) / 2**BITS))


@cache
def compute_direction_numbers() -> Array:
    """Return the direction numbers (26, BITS), times 2^BITS."""
    rows = [[1] * BITS]
    for polynomial, initial_numbers in INITIAL_DIRECTION_NUMBERS:
        row, degree = list(initial_numbers), len(initial_numbers)
        while len(row) < BITS:
            number = row[-degree]
            for lag in range(1, degree + 1):
                if polynomial >> (degree - lag) & 1:
                    number ^= row[-lag] << lag
            row.append(number)
        rows.append(row)
    return np.asarray(np.array(rows) << np.arange(BITS)[::-1], dtype=np.int32)
