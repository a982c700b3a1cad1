"""Regular fractions: orthogonal arrays whose columns are linear forms over a finite field.

The q^k runs are the vectors of k elements of a field. A factor of q levels is given a vector too,
and its level in a run is their inner product (Rao and Hamming's construction). A factor of q^w
levels is given w vectors. A term's contrasts belong to the sums of one nonzero vector from the span
of each of its factors, and two terms are orthogonal if they have no such sum in common. The
resolution is the fewest factors that have 0 as such a sum; the array's strength is one less.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np

from solvers.design.exact.finite_field import exponent, finite_field
from solvers.numerics.arrays import Floats, Ints

Terms = tuple[tuple[int, ...], ...]
"""Each term as the positions of its factors."""

_MOST_RANDOM_TRIES = 40
_RANDOM_WORK = 50_000  # runs × factors × tries at one resolution: some hundredths of a second


@lru_cache(maxsize=8)  # one request asks for the same fraction several times
def regular_fraction(levels: tuple[int, ...], terms: Terms, base: int, runs: int) -> Ints | None:
    """Find a regular fractional factorial of the highest resolution, with all terms orthogonal.

    `runs` and each factor's number of `levels` are powers of `base`, the size of the field. The
    result has each run's levels, from 0. The search is greedy, so it may return None although a
    fraction exists.
    """
    if sum(math.prod(levels[factor] - 1 for factor in term) for term in terms) > runs:
        return None
    space = _Space(base, runs)
    for resolution in range(max(min(space.dimension, len(levels)), 2) + 1, 2, -1):
        if _fewest_runs(levels, resolution - 1) > runs:
            continue
        for preference in _preferences(space, len(levels)):
            if bases := _assign(space, levels, terms, resolution, preference):
                fraction = np.column_stack([space.levels(basis) for basis in bases])
                fraction.setflags(write=False)
                return fraction
    return None


class _Space:
    """All vectors of one length over a field of q elements, each coded as an integer in base q."""

    def __init__(self, base: int, size: int) -> None:
        self.field, self.dimension = finite_field(base), exponent(size, base)
        self.vectors = np.arange(size)
        self.places = base ** np.arange(self.dimension)
        self._digits = self.vectors[:, None] // self.places % base

    def sums(self, first: Ints, second: Ints) -> Ints:
        """Add each vector in `first` (a row each) to each in `second`, over the finite field."""
        if self.field.size % 2 == 0:
            return first[:, None] ^ second
        digits = zip(self._digits[first].T, self._digits[second].T, self.places, strict=True)
        return np.asarray(sum(self.field.sums[a][:, b] * place for a, b, place in digits))

    def multiples(self, vector: int) -> Ints:
        """Return the vector times each element of the field, 0 first."""
        return np.asarray(self.field.products[:, self._digits[vector]] @ self.places)

    def levels(self, basis: Sequence[int]) -> Ints:
        """Return a factor's level in each run of the array, given the factor's generating vectors.

        The level's base-q digits are the run's dot products with those vectors, over the field.
        """
        levels = np.zeros_like(self.vectors)
        for vector in basis:
            parts = self.field.products[self._digits[vector], self._digits].T
            levels = levels * self.field.size + reduce(lambda a, b: self.field.sums[a, b], parts)
        return levels


def _fewest_runs(levels: Sequence[int], strength: int) -> int:
    """Return Rao's lower bound on the number of runs in an orthogonal array of this strength."""
    *others, most = sorted(levels)
    contrasts = [1] + [0] * (strength // 2)  # of the terms of each degree
    for count in others if strength % 2 else levels:
        for degree in range(strength // 2, 0, -1):
            contrasts[degree] += (count - 1) * contrasts[degree - 1]
    return sum(contrasts) * (most if strength % 2 else 1)


def _preferences(space: _Space, factors: int) -> Iterator[Ints | None]:
    """Yield the orders in which to try generating vectors, for the greedy search for a fraction.

    Each is an array with a cost for every vector, where the cheapest is picked first. None means to
    pick the vector that adds the least aliasing.
    """
    yield None  # the fewest short words: the least aberration, but it runs out of room soonest
    # Lexicodes, which for two levels pack about as many as can be. The first repeats no run.
    yield np.where(np.isin(space.vectors, space.places), 0, space.vectors)
    yield space.vectors
    if space.field.size > 2:
        # Any k of the vectors (1, t, t², …) are independent: Bush's construction.
        elements = np.arange(space.field.size)
        powers = [np.ones_like(elements)]
        for _ in range(space.dimension - 1):
            powers.append(space.field.products[powers[-1], elements])
        curve = [*(space.places @ np.array(powers)), space.places[-1]]
        yield np.where(np.isin(space.vectors, curve), 0, 1 + space.vectors)
    random = np.random.default_rng(0)
    for _ in range(min(_RANDOM_WORK // (len(space.vectors) * factors), _MOST_RANDOM_TRIES)):
        yield random.permutation(space.vectors)


def _assign(
    space: _Space, levels: Sequence[int], terms: Terms, resolution: int, preference: Ints | None
) -> list[list[int]] | None:
    """Greedily choose each factor's generating vectors, for a regular fraction of this resolution.

    Return None if some factor has no choice left that keeps the model's terms orthogonal.
    """
    zero = space.vectors[:1]
    # ways[n, v] counts the ways in which v is a sum from n of the factors so far.
    ways: Floats = np.zeros((space.dimension + 1, len(space.vectors)))
    ways[0, 0] = 1
    is_taken = space.vectors == 0  # by a term
    spans: dict[int, Ints] = {}  # without 0
    bases: list[list[int]] = [[] for _ in levels]
    for factor, completed in _turns(levels, terms).items():
        partners = zero
        for others in completed:
            sums = reduce(lambda a, b: space.sums(a, b).ravel(), (spans[at] for at in others))
            partners = np.append(partners, sums)
        if len(np.unique(partners)) < len(partners):
            return None
        is_avoided = is_taken.copy()
        if levels[factor] > 2:
            # Its own terms would also meet if two partners differed by one of its vectors.
            is_avoided[partners] = True
        is_barred = is_avoided[space.sums(partners, space.vectors)].any(axis=0)
        is_barred |= ways[: resolution - 1].any(axis=0)
        span = zero
        while len(span) < levels[factor]:
            cosets = space.sums(span, space.vectors)
            free = np.flatnonzero(~is_barred[cosets].any(axis=0))
            if not len(free):
                return None
            if preference is None:
                chosen = free[np.lexsort(ways[::-1, cosets[:, free]].sum(axis=1))[0]]
            else:
                chosen = free[preference[free].argmin()]
            bases[factor].append(int(chosen))
            span = space.sums(space.multiples(int(chosen)), span).ravel()
        spans[factor] = span[1:]
        is_taken[space.sums(partners, span[1:])] = True
        ways[1:] += ways[:-1, space.sums(span[1:], space.vectors)].sum(axis=1)
    return bases


def _turns(levels: Sequence[int], terms: Terms) -> dict[int, list[list[int]]]:
    """Return the factors in the order to assign them, most levels first, with their interactions.

    Each factor maps to the interactions in which it comes last, each as a list of the other
    factors.
    """
    order = sorted(range(len(levels)), key=lambda factor: -levels[factor])
    turns: dict[int, list[list[int]]] = {factor: [] for factor in order}
    for term in terms:
        if len(term) > 1:
            *others, last = sorted(term, key=order.index)
            turns[last].append(others)
    return turns
