"""The passes and twiddles of a one-dimensional transform; see butterflies.cl."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PRIMES = (2, 3, 5)
# The time that one pass takes for a cell, in the unit of cpu/tiling.py.
_PASS_COST = {8: 3.6, 6: 3.0, 5: 3.0, 4: 2.4, 3: 2.3, 2: 2.2}


class Passes(NamedTuple):
    cost: float
    radices: tuple[int, ...]


@functools.lru_cache(maxsize=4096)
def cheapest_passes(length: int) -> Passes:
    """Factor a 2-3-5-smooth length into the radices that transform it fastest."""
    if length == 1:
        return Passes(0.0, ())
    options = []
    for radix, cost in _PASS_COST.items():
        if length % radix == 0:
            rest = cheapest_passes(length // radix)
            options.append(Passes(cost + rest.cost, tuple(sorted((radix, *rest.radices)))))
    return min(options)


def as_nibbles(radices: Sequence[int]) -> int:
    """Give each pass four bits, first pass lowest, as the kernels read them."""
    return sum(radix << 4 * n for n, radix in enumerate(radices))


def packed_radices(length: int) -> int:
    return as_nibbles(cheapest_passes(length).radices)


def twiddles_and_roots(radices: Sequence[int], turns: float) -> tuple[np.ndarray, np.ndarray]:
    """Plan the transform of a polynomial modulo x^length - exp(2 pi i turns), in passes.

    Returns the `length - 1` twiddles in the order of their use, and for each output the angle,
    in turns, of the root at which it evaluates the polynomial.
    """
    angles, roots = [np.empty(0)], np.array([turns])
    for radix in radices:
        angles.append(np.outer(roots / radix, np.arange(1, radix)).ravel())
        roots = ((roots[:, None] - np.arange(radix)) / radix).ravel()
    return np.exp(2j * np.pi * np.concatenate(angles)).astype(np.complex64), roots
