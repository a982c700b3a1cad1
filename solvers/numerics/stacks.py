"""Pools in which an arm has several model rows, or different rows under each guess at the model."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from solvers.numerics.arrays import Flags, Floats, Ints, Numbers, union
from solvers.numerics.linalg import qr_triangle, spanning_rows
from solvers.numerics.span import Span, find_span
from solvers.numerics.vectors import Vectors

_CELLS_AT_ONCE = 100_000


class StackedVectors(Vectors):
    """A pool whose arms have several rows each, or different rows under each guess at the model.

    Their coordinates are guess × arm × row × rank, and each guess has a span of its own. A matrix
    that goes with them has a first axis for the guesses too. Where a guess has a lower rank than
    others, its last coordinates are 0.
    """

    def __init__(
        self,
        raw: Numbers,
        spans: Sequence[Span],
        coefficient_scale: Floats | None = None,
        region_root: Floats | None = None,
    ) -> None:
        """Wrap the array `raw` (arm × row × column), given a span for each guess at the model.

        The columns of `raw` are those of the first guess, then the second, and so on. `region_root`
        follows the same order.
        """
        self.raw, self.spans, self.coefficient_scale = raw, spans, coefficient_scale
        self.span, self._region_root = max(spans, key=lambda span: span.rank), region_root
        self.columns = guess_columns([len(span.column_scales) for span in spans])
        self._stack = np.zeros((len(spans), *raw.shape[:2], self.span.rank))
        for own, span, columns in zip(self._stack, spans, self.columns, strict=True):
            rows = span.coordinates(_flat(raw[..., columns]))
            own[..., : span.rank] = rows.reshape(*raw.shape[:2], -1)

    @classmethod
    def of_pool(
        cls,
        raw: Numbers,
        widths: Sequence[int],
        coefficient_scale: Floats | None,
        region_root: Floats | None,
    ) -> "StackedVectors":
        """Build the pool from raw arms, and find its span under each guess at the model.

        The guesses' columns stand side by side in `raw`, and `widths` says how many each has.
        """
        spans = [find_span(_flat(raw[..., columns])) for columns in guess_columns(widths)]
        return cls(raw, spans, coefficient_scale, region_root)

    @cached_property
    def ranks(self) -> Ints:
        return np.array([span.rank for span in self.spans])

    @property
    def rounding_error(self) -> float:
        return max(span.rounding_error for span in self.spans)

    @cached_property
    def padding(self) -> Floats:
        unused = np.eye(self.span.rank) * (np.arange(self.span.rank) >= self.ranks[:, None, None])
        return np.asarray(unused[:, self.ranks.min() :])

    def others(self, raw: Numbers) -> "StackedVectors":
        return StackedVectors(raw if raw.ndim > 2 else raw[:, None], self.spans)

    def informative_part(self, rows: Floats) -> Floats:
        parts = zip(self.spans, self.columns, strict=True)
        return self.stacked([span.informative_part(rows[:, own]).T for span, own in parts]).mT

    def stacked(self, matrices: Sequence[Floats]) -> Floats:
        """Stack one matrix for each guess into a single array, padding with zeros to one shape."""
        stack = np.zeros((len(matrices), self.span.rank, max(len(own.T) for own in matrices)))
        for own, matrix in zip(stack, matrices, strict=True):
            own[: len(matrix), : len(matrix.T)] = matrix
        return stack

    def spanning(self, which: Ints, floor: float) -> tuple[Ints, Floats]:
        chosen, missing = which[:0], []
        for own, rank in zip(self.rows(which), self.ranks.tolist(), strict=True):
            left = np.eye(rank)
            if len(chosen):
                left = spanning_rows(_flat(own[chosen, :, :rank]), floor)[1]
            if left.size and len(which):
                picked, still = spanning_rows(_flat(own[..., :rank]) @ left, floor)
                chosen, left = union(chosen, picked // own.shape[1]), left @ still
            missing.append(left)
        return chosen, self.stacked(missing)

    def rows(self, which: Ints | slice) -> Floats:
        return self._stack[:, which]

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.einsum("gard,gard->a", self._stack, self._stack))

    @cached_property
    def moment_root(self) -> Floats:
        if (root := self._region_root) is not None:
            parts = zip(self.spans, self.columns, strict=True)
            return self.stacked([span.coordinates(root[own].T).T for span, own in parts])
        rows = self._stack.reshape(len(self.spans), -1, self.span.rank)
        return qr_triangle(rows).mT / float(np.sqrt(rows.shape[1]))

    def forms(self, factor: Floats, which: Ints | None = None) -> Floats:
        if which is not None and 3 * len(which) > len(self):
            return self.forms(factor)[which]  # reading in order beats gathering
        return stacked_forms(self._stack if which is None else self._stack[:, which], factor)

    def may_reach(self, factor: Floats, floor: float | Floats) -> Flags:
        return np.ones(len(self), dtype=bool)


def guess_columns(widths: Sequence[int]) -> list[slice]:
    """Return the slice of columns of each guess at the model, given how many columns each has."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def unit_rows(marks: Flags, widths: Sequence[int]) -> Floats:
    """Return unit vectors that pick out the marked coefficients, to serve as targets.

    With several guesses side by side, row k picks the kth marked column of each guess.
    """
    picked = [own.start + np.flatnonzero(marks[own]) for own in guess_columns(widths)]
    rows = np.zeros((max(map(len, picked)), len(marks)))
    for own in picked:
        rows[np.arange(len(own)), own] = 1
    return rows


def stacked_product(rows: Floats, factor: Floats) -> Floats:
    """Multiply each guess's rows by that guess's matrix. `rows` is guess × arm × row × rank."""
    product = rows.reshape(len(rows), -1, rows.shape[-1]) @ factor
    return product.reshape(*rows.shape[:-1], -1)


def stacked_forms(rows: Floats, factor: Floats) -> Floats:
    """Return each arm's quadratic form ‖xᵀ factor‖², summed over its guesses and its rows x."""
    forms, step = np.zeros(rows.shape[1]), max(_CELLS_AT_ONCE // rows[0].size, 1)
    for first in range(0, len(rows), step):
        product = stacked_product(rows[first : first + step], factor[first : first + step])
        forms += np.square(product, out=product).sum(axis=0).reshape(len(forms), -1).sum(axis=1)
    return forms


def _flat(rows: Numbers) -> Numbers:
    return rows.reshape(-1, rows.shape[-1])
