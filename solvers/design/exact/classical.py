"""The textbook's designs, which a search rarely finds: orthogonal arrays and screening designs."""

from collections.abc import Iterator

import numpy as np

from solvers.design.exact.finite_field import exponent, prime_of
from solvers.design.exact.hadamard import conference_matrix, hadamard_matrices
from solvers.design.exact.regular_fractions import regular_fraction
from solvers.numerics.arrays import Floats, Ints
from solvers.space.candidates import nearest
from solvers.space.factors import Values
from solvers.space.model_matrix import Model

_LARGEST_HADAMARD = 256
_LARGEST_FRACTION = 3**8
_MOST_LEVELS = 81  # two factors of more would not fit in the largest fraction
_MOST_RUNS = 100_000
_MOST_CHOSEN_FROM = 64  # columns; among more, choosing the least aliased would take seconds


def constructions(model: Model, budget: int) -> list[Values]:
    """Return classical designs of exactly `budget` runs that suit the model, likeliest first.

    They are regular fractions, Plackett–Burman designs or definitive screening designs.
    """
    if budget > _MOST_RUNS:
        return []
    factors, levels = model.factors, array_levels(model)
    powers = np.max(model.terms, axis=0)
    coded: list[Floats | Ints]  # each factor from −1 to 1
    if powers.max() > 1:
        coded = list(_definitive_screenings(powers > 1, budget)) if max(levels) == 2 else []
    else:
        coded = [2 * array / (np.array(levels) - 1) - 1 for array in _fractions(model, budget)]
        if max(levels) == 2:
            coded += _from_hadamard(len(factors), budget)
    designs = []
    for design in coded:
        # A few runs too many are cut, and too few are repeated; the search then mends it.
        runs = np.resize(design, (budget, len(factors))).astype(float)
        wanted = (f.middle + f.half_width * codes for f, codes in zip(factors, runs.T, strict=True))
        pairs = zip((factor.level_values for factor in factors), wanted, strict=True)
        designs.append(np.column_stack([own[nearest(own, values)] for own, values in pairs]))
    return designs


def array_levels(model: Model) -> tuple[int, ...]:
    """Return each factor's number of levels in an orthogonal array. A numeric factor has two."""
    return tuple(2 if factor.is_numeric else len(factor.levels) for factor in model.factors)


def fraction_sizes(model: Model) -> list[int]:
    """Return the numbers of runs that a regular fractional factorial of the factors can have.

    They are powers of a prime. There are none unless every number of levels is a power of it.
    """
    levels = array_levels(model)
    prime, *others = set(map(prime_of, levels))
    if prime is None or others or max(levels) > _MOST_LEVELS:
        return []
    powers = (prime**power for power in range(1, _LARGEST_FRACTION.bit_length()))
    return [size for size in powers if size <= _LARGEST_FRACTION]


def _fractions(model: Model, budget: int) -> Iterator[Ints]:
    """Yield regular fractional factorials for a budget of runs.

    The sizes tried are the largest that divides the budget, and the largest that fits within it.
    """
    levels, possible = array_levels(model), fraction_sizes(model)
    terms = tuple(tuple(np.flatnonzero(term).tolist()) for term in model.terms)
    # The field of 4 elements packs four-level factors best, but only that of 2 gives 32 runs.
    for base in reversed([size for size in possible if all(_is_power(n, size) for n in levels)]):
        sizes = [size for size in possible if size <= budget and _is_power(size, base)]
        dividing = [size for size in sizes if budget % size == 0]
        for size in dict.fromkeys([*dividing[-1:], *sizes[-1:]]):
            if (fraction := regular_fraction(levels, terms, base, size)) is not None:
                yield fraction


def _is_power(number: int, base: int) -> bool:
    return bool(base ** exponent(number, base) == number)


def _from_hadamard(factors: int, budget: int) -> Iterator[Ints]:
    """Yield Plackett and Burman's designs and their foldovers, of about this many runs."""
    orders = [order for order in range(4, _LARGEST_HADAMARD + 1, 4) if order > factors]
    fitting = [order for order in orders if budget % order == 0][-2:]
    near = [order for order in orders if -4 < budget - order < 8 and not fitting]
    for order in [*fitting[::-1], *near]:
        if order % 8 == 0 and 2 * factors <= order:
            # A foldover keeps the main effects clear of all pairs.
            for half in list(hadamard_matrices(order // 2))[:1]:
                yield np.vstack([half, -half])[:, :factors]
        for matrix in hadamard_matrices(order):
            yield _least_aliased((matrix * matrix[:, :1])[:, 1:], factors)


def _least_aliased(columns: Ints, count: int) -> Ints:
    """Return `count` columns of a two-level design that are little aliased with interactions.

    It repeatedly drops the column that is most correlated with products of two others. If there are
    too many columns to compare, it returns the first `count`.
    """
    if columns.shape[1] > _MOST_CHOSEN_FROM:
        return columns[:, :count]
    values = columns.astype(float)
    products = np.array([(values * column[:, None]).T @ values for column in values.T]) ** 8
    kept, burdens = np.ones(len(products), dtype=bool), products.sum(axis=(1, 2))
    while kept.sum() > count:
        worst = int(np.where(kept, burdens, -1).argmax())
        kept[worst] = False
        burdens -= 2 * products[worst][:, kept].sum(axis=1)
    return columns[:, kept]


def _definitive_screenings(is_curved: Ints, budget: int) -> Iterator[Ints]:
    """Yield a definitive screening design: a conference matrix, its foldover and a centre run.

    A factor with no squared term takes an end of its range wherever it would be at the centre.
    """
    factors = len(is_curved)
    orders = range(factors, min(budget // 2, _LARGEST_HADAMARD) + 1)
    largest = next((order for order in reversed(orders) if conference_matrix(order) is not None), 0)
    if largest and (matrix := conference_matrix(largest)) is not None:
        half = np.vstack([matrix[:, :factors], np.zeros(factors, dtype=np.int64)])
        half = np.where((half == 0) & ~is_curved, 1, half)
        yield np.vstack([half[:-1], -half[:-1], half[-1], -half[-1]])
