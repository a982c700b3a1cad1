"""Validation, rank and conditioning of a pool of vectors, whatever the units of its columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.blocks import Block, RowBlocks
from solvers.numerics.linalg import double_forms, qr_triangle, row_forms, triangular_if_quicker

# Variances go as the square of these, and must stay inside the range of a float.
LARGEST_ENTRY = 1e100
SMALLEST_COLUMN = 1e-100

_RANK_TOLERANCE = 1e-13  # singular values this far below the largest are rounding noise
_GRAM_CONDITION = 1e4  # the Gram matrix squares the condition number, so beyond this use QR
_DOUBLE_CONDITION = 1e7  # beyond this a change of coordinates loses digits that a proof needs


@dataclass(frozen=True)
class Span:
    """The linear span of a pool of vectors, with whitened coordinates for it.

    In those coordinates, the mean of xxᵀ over the pool's vectors x is the identity.
    """

    transform: Floats  # columns × rank: raw features to coordinates
    inverse: Floats  # rank × columns: coordinates back to raw features
    column_scales: Floats  # root mean squares; 0 for a column of zeros
    directions: Floats  # an orthonormal basis, over the scaled columns that are not all zeros
    condition: float  # of the scaled pool on its span

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether the pool is so ill-conditioned that coordinates need extended precision."""
        return self.condition > _DOUBLE_CONDITION

    @property
    def rounding_error(self) -> float:
        """A rough bound on the relative rounding error of a vector's whitened coordinates."""
        return self.condition * float(np.finfo(self._precision).eps)

    @property
    def _precision(self) -> type[np.floating]:
        return np.longdouble if self.is_ill_conditioned else np.float64

    def coordinates(self, vectors: Numbers) -> Floats:
        """Convert raw vectors (rows) that lie in the span to its whitened coordinates."""
        return np.asarray(np.asarray(vectors, self._precision) @ self.transform, np.float64)

    def contains(self, vectors: Numbers) -> Flags:
        """Return, for each vector, whether it is a linear combination of the pool's vectors."""
        used = self.column_scales > 0
        inside = np.ones(len(vectors), dtype=bool)
        if self.rank == len(used):
            return inside
        for block in row_blocks(vectors):
            rows = np.asarray(vectors[block], np.float64)
            scaled = rows[:, used] / self.column_scales[used]
            scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True), np.finfo(float).tiny)
            close = squared_norms(self._outside(scaled)) <= self._tolerance**2
            inside[block] = close & ~rows[:, ~used].any(axis=1)
        return inside

    def combinations_inside(self, rows: Floats) -> Floats:
        """Return a basis of the intersection of the span with that of some independent rows."""
        if self.contains(rows).all():
            return rows
        scaled, outside = self._scaled_and_outside(rows)
        mixes, singular, _ = np.linalg.svd(outside, full_matrices=False)
        inside = (
            mixes[:, singular <= 0.1 * self._tolerance * np.abs(scaled).max(initial=0)].T @ rows
        )
        inside[:, self.column_scales == 0] = 0
        return np.asarray(inside)

    def informative_part(self, rows: Floats) -> Floats:
        """Return rows whose Gram matrix is the information that observations give about this span.

        The result is in the span's coordinates. If the observations' weighted `rows` reach outside
        the span, the coefficients there are nuisance parameters, and their effect is projected out.
        """
        coordinates = self.coordinates(rows)
        if self.contains(rows).all():
            return coordinates
        scaled, outside = self._scaled_and_outside(rows)
        basis, singular, _ = np.linalg.svd(outside, full_matrices=False)
        basis = basis[:, singular > self._tolerance * np.abs(scaled).max()]
        coordinates -= basis @ (basis.T @ coordinates)
        return coordinates

    def axes(self, scale: Floats | None = None) -> Floats:
        """Return a basis of the span that is orthonormal in the vectors' original units.

        Each column is a basis vector, written in whitened coordinates. With `scale`, the units are
        those in which the coefficients θ become scale·θ.
        """
        if self.rank == len(self.column_scales):
            return self.transform.T if scale is None else (scale @ self.transform).T
        raw = self.inverse.T if scale is None else np.linalg.solve(scale.T, self.inverse.T)
        # Householder QR keeps the small columns' digits only if the large ones come first.
        graded = raw[np.argsort(-self.column_scales)]
        _, _, rotation = np.linalg.svd(graded, full_matrices=False)
        axes: Floats = rotation.T @ np.linalg.inv(qr_triangle(graded @ rotation.T))
        return axes

    @cached_property
    def orthonormal_axes(self) -> Floats:
        """A basis of the span that is orthonormal in the vectors' original units.

        Each column is a basis vector, written in whitened coordinates.
        """
        return self.axes()

    @property
    def _tolerance(self) -> float:
        return max(1e-9, 1e-14 * self.condition)

    def _scaled_and_outside(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the rows with their columns scaled, and their components outside the span."""
        used = self.column_scales > 0
        scaled = rows[:, used] / self.column_scales[used]
        return scaled, np.hstack([self._outside(scaled), rows[:, ~used]])

    def _outside(self, scaled: Floats) -> Floats:
        return scaled - scaled @ self.directions @ self.directions.T


class QuadraticForm:
    """A quadratic form x ↦ ‖xᵀ factor‖² that is applied directly to raw vectors.

    The factor is given in a span's whitened coordinates.
    """

    def __init__(self, span: Span, factor: Floats, count: int = 0) -> None:
        """Prepare the form for `factor`, which is given in the span's whitened coordinates.

        If it will be applied to a large pool from several threads, give the pool's size as `count`.
        """
        self._is_in_threads = count > 0
        self._ill_conditioned = span if span.is_ill_conditioned else None
        fused = factor if span.is_ill_conditioned else span.transform @ factor
        self._factor = triangular_if_quicker(fused, count)

    def __call__(self, raw: Numbers, which: Ints | None = None) -> Floats:
        if self._ill_conditioned is None:
            is_plain = raw.dtype == np.float64 and not self._is_in_threads
            return (row_forms if is_plain else double_forms)(raw, self._factor, which)
        values = np.empty(len(raw) if which is None else len(which))
        for block in row_blocks(raw[: len(values)]):
            rows = self._ill_conditioned.coordinates(raw[block if which is None else which[block]])
            values[block] = squared_norms(rows @ self._factor)
        return values


def as_matrix(vectors: ArrayLike, field: str = "arms") -> Numbers:
    """Return the vectors as a non-empty real matrix, or refuse them. An array is not copied."""
    try:
        matrix = np.asarray(vectors)
    except ValueError:
        raise InvalidProblem(f"{field} must be vectors of one length.") from None
    if matrix.size == 0:
        raise InvalidProblem(f"{field} is empty: give at least one vector of at least one number.")
    if matrix.ndim != 2:
        raise InvalidProblem(f"{field} must be a list of vectors, not of shape {matrix.shape}.")
    if matrix.dtype.kind not in "fiub":
        raise InvalidProblem(f"{field} must hold real numbers, not values of type {matrix.dtype}.")
    return matrix


def as_arms(vectors: ArrayLike) -> Numbers:
    """Return the arms as a real array, or refuse them.

    It is a matrix, or arm × row × column if each arm has several rows.
    """
    if not (isinstance(vectors, np.ndarray) and vectors.ndim == 3 and vectors.size):
        return as_matrix(vectors)
    as_matrix(vectors[:, 0])
    return vectors[:, 0] if vectors.shape[1] == 1 else vectors


def check_entries(matrix: Numbers, field: str = "arms", first_row: int = 0) -> None:
    """Refuse NaN, infinities and numbers too large to square, naming the first such cell."""
    for block in row_blocks(matrix):
        rows = matrix[block]
        usable = np.abs(rows) <= np.float64(LARGEST_ENTRY)
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            entry = rows[row, column]
            cause = f"beyond ±{LARGEST_ENTRY:g}" if np.isfinite(entry) else "not a finite number"
            raise InvalidProblem(
                f"{field} has {entry} at row {first_row + block.start + row}, column {column} "
                f"(counting from 0), which is {cause}."
            )


def find_span(vectors: ArrayLike | RowBlocks, field: str = "arms") -> Span:
    """Return the linear span of a pool of vectors: its rank, and a transform that whitens it.

    Columns are scaled to equal length first, so the rank does not depend on their units. Raises
    InvalidProblem, naming `field`, if the entries are not finite, too large, too small or all zero.
    """
    fold: Callable[..., Any]
    if isinstance(vectors, RowBlocks):
        fold, count, columns = vectors.fold, len(vectors), vectors.columns
    else:
        count, columns = (matrix := as_matrix(vectors, field)).shape
        fold = partial(_on_one_block, Block(np.zeros(1, dtype=np.int64), matrix))
    is_wide = count < columns
    moments, is_nonzero = fold(partial(_checked_moments, field, is_wide), _add_moments)
    squares = moments if is_wide else moments.diagonal()
    if (is_small := is_nonzero & (squares < SMALLEST_COLUMN**2)).any():
        raise InvalidProblem(
            f"{field} has only numbers below {SMALLEST_COLUMN:g} in column "
            f"{is_small.argmax()} (counting from 0): give it in smaller units."
        )
    if not (used := squares > 0).any():
        raise InvalidProblem(f"{field} holds only zeros, so nothing can be learned from it.")
    norms = np.sqrt(squares[used])
    found = None if is_wide else _from_gram(moments[used][:, used] / np.outer(norms, norms))
    if found is None:
        factor = fold(partial(_scaled_factor, used, norms), qr_triangle)
        _, singular, right = np.linalg.svd(factor, full_matrices=False)
        found = singular[singular > _RANK_TOLERANCE * singular[0]], right.T
    singular, directions = found

    rank = len(singular)
    scales = np.sqrt(squares / count)
    transform, inverse = np.zeros((len(used), rank)), np.zeros((len(used), rank))
    transform[used] = directions[:, :rank] / singular / scales[used, None]
    inverse[used] = directions[:, :rank] * singular * scales[used, None]
    condition = float(singular[0] / singular[-1])
    return Span(transform, inverse.T, scales, directions[:, :rank], condition)


def _from_gram(gram: Floats) -> tuple[Floats, Floats] | None:
    """Return singular values and vectors from a Gram matrix, or None if it is ill-conditioned."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    if eigenvalues[0] * _GRAM_CONDITION**2 > eigenvalues[-1]:
        return np.sqrt(eigenvalues[::-1]), eigenvectors[:, ::-1]
    return None


def _on_one_block(block: Block, work: Callable[[Block], Any], merge: object) -> Any:
    return work(block)


def _checked_moments(field: str, only_squares: bool, block: Block) -> tuple[Floats, Flags]:
    """Return Σ xxᵀ over a block's rows x, and a mask of the columns that are not all zeros.

    With `only_squares`, only the sum's diagonal is returned. NaN and huge entries are refused.
    """
    matrix = block.rows
    with np.errstate(all="ignore"):  # bad entries show in the squares
        if only_squares:
            moments = squares = np.square(matrix, dtype=float).sum(axis=0)
        else:
            moments = np.zeros((matrix.shape[1], matrix.shape[1]))
            for run in row_blocks(matrix):
                rows = np.asarray(matrix[run], np.float64)
                moments += rows.T @ rows
            squares = moments.diagonal()
    if not squares.max() <= LARGEST_ENTRY**2:  # also true of NaN
        check_entries(matrix, field, int(block.indices[0]))
    is_nonzero = squares > 0
    if (unclear := np.flatnonzero(~is_nonzero)).size:  # a tiny number's square is 0 too
        for run in row_blocks(matrix):
            is_nonzero[unclear] |= matrix[run][:, unclear].any(axis=0)
    return moments, is_nonzero


def _add_moments(one: tuple[Floats, Flags], other: tuple[Floats, Flags]) -> tuple[Floats, Flags]:
    return one[0] + other[0], one[1] | other[1]


def _scaled_factor(used: Flags, norms: Floats, whole: Block) -> Floats:
    """Return a few rows that have the same Gram matrix as the block with its columns scaled.

    QR factors are merged in pairs, which keeps the rounding error small.
    """
    if len(matrix := whole.rows) < matrix.shape[1]:
        return np.asarray(matrix[:, used] / norms)
    factors: list[tuple[int, Floats]] = []
    for block in row_blocks(matrix):
        depth, factor = 0, qr_triangle(matrix[block][:, used] / norms)
        while factors and factors[-1][0] == depth:
            factor = qr_triangle(factors.pop()[1], factor)
            depth += 1
        factors.append((depth, factor))
    return np.vstack([factor for _, factor in factors])
