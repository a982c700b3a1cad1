"""Matrices with orthogonal columns: Hadamard's of ±1, and conference matrices of 0 and ±1."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from solvers.design.exact.finite_field import finite_field, prime_of
from solvers.numerics.arrays import Ints


def hadamard_matrices(order: int) -> Iterator[Ints]:
    """Yield Hadamard matrices of this order: square, with entries ±1 and orthogonal columns.

    They come from Paley's two constructions and from doubling. Some orders, such as 92, get none.
    """
    if order == 1:
        yield np.ones((1, 1), dtype=np.int64)
    if order % 4 == 0 and (skew := conference_matrix(order)) is not None:
        yield skew + np.eye(order, dtype=np.int64)
    if order % 8 == 4 < order and (symmetric := conference_matrix(order // 2)) is not None:
        diagonal = np.kron(np.eye(order // 2, dtype=np.int64), [[1, -1], [-1, -1]])
        yield np.kron(symmetric, [[1, 1], [1, -1]]) + diagonal
    if order % 2 == 0 and (half := next(hadamard_matrices(order // 2), None)) is not None:
        # Any order of the second half's rows will do, and most alias less than the first's own.
        for seed in range(3):
            other = np.random.default_rng(seed).permutation(half)
            yield np.block([[half, other], [half, -other]])


@cache
def conference_matrix(order: int) -> Ints | None:
    """Return a conference matrix of this order, or None if no construction here gives one.

    It has zeros on the diagonal, ±1 elsewhere, and orthogonal columns. It is skew-symmetric if 4
    divides the order.
    """
    if order == 2:
        return np.array([[0, 1], [-1, 0]])
    if order % 2 == 0 and (characters := _quadratic_characters(order - 1)) is not None:
        matrix = np.pad(characters, ((1, 0), (1, 0)), constant_values=1)
        matrix[:, 0] *= -1 if order % 4 == 0 else 1
        matrix[0, 0] = 0
        return matrix
    if order % 8 == 0 and (half := conference_matrix(order // 2)) is not None:
        identity = np.eye(order // 2, dtype=np.int64)
        return np.block([[half, half + identity], [half - identity, -half]])
    return None


def _quadratic_characters(size: int) -> Ints | None:
    """Return the Jacobsthal matrix χ(a − b) of the field of this odd size, or None if there is
    none. χ is 1 for a square, 0 for 0, and −1 otherwise."""
    if prime_of(size) is None:
        return None
    field = finite_field(size)
    character = np.full(size, -1)
    character[field.products.diagonal()], character[0] = 1, 0
    negatives = field.sums.argmin(axis=1)
    return np.asarray(character[field.sums[:, negatives]])
