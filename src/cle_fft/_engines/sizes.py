"""Transform lengths with only small prime factors."""

import bisect
import functools
from typing import Any

import numpy as np


def smooth_lengths(lowest: int, highest: int, primes: tuple[int, ...]) -> list[int]:
    """List, in rising order, the products of `primes` from `lowest` to `highest`."""
    lengths = _products(1 << highest.bit_length(), primes)
    return lengths[bisect.bisect_left(lengths, lowest) : bisect.bisect_right(lengths, highest)]


def next_smooth(length: int, primes: tuple[int, ...]) -> int:
    return smooth_lengths(length, 2 * length, primes)[0]


def fast_lengths(lengths: Any) -> Any:
    """Round a length up as far as any engine would, or an array of them."""
    if np.ndim(lengths):
        return np.vectorize(fast_lengths, [float])(lengths)
    return next_smooth(int(lengths), (2, 3, 5))


@functools.cache
def _products(highest: int, primes: tuple[int, ...]) -> list[int]:
    products = [1]
    for prime in primes:
        for product in products:  # Grows as it is read, which gives the higher powers.
            if product * prime <= highest:
                products.append(product * prime)
    return sorted(products)
