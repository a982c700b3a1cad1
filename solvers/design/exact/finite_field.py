"""Arithmetic in the finite field of q elements, which exists where q is a power of a prime."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from solvers.numerics.arrays import Ints


@dataclass(frozen=True, eq=False)
class FiniteField:
    """The addition and multiplication tables of the finite field of q = pᵏ elements.

    The elements are 0 to q − 1. Each stands for the polynomial whose coefficients are its digits in
    base p.
    """

    sums: Ints
    products: Ints

    @property
    def size(self) -> int:
        return len(self.sums)


def prime_of(number: int) -> int | None:
    """Return the prime that the number is a power of, or None if there is none."""
    prime = next(p for p in range(2, number + 1) if number % p == 0)
    return prime if prime ** exponent(number, prime) == number else None


def exponent(number: int, base: int) -> int:
    """Return how many times the base divides the number."""
    return 0 if number % base else 1 + exponent(number // base, base)


@cache
def finite_field(size: int) -> FiniteField:
    """Return the finite field with this many elements, which must be a power of a prime."""
    prime = prime_of(size)
    assert prime is not None
    degree = exponent(size, prime)
    places = prime ** np.arange(degree)
    # Try moduli until the powers of x run through all elements but 0.
    for reduction in product(range(prime), repeat=degree):
        power, powers = np.eye(degree, dtype=np.int64)[0], []
        for _ in range(size - 1):
            powers.append(int(power @ places))
            power = (np.append(0, power[:-1]) + power[-1] * np.array(reduction)) % prime
        if len(set(powers) - {0}) == size - 1 and power @ places == 1:
            break
    logarithms = np.argsort(powers)
    products = np.array(powers)[(logarithms[:, None] + logarithms) % (size - 1)]
    digits = np.arange(size)[:, None] // places % prime
    return FiniteField((digits[:, None] + digits) % prime @ places, np.pad(products, (1, 0)))
