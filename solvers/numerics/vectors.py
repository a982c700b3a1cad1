"""Many vectors (arms or targets), seen in the coordinates of a span and read in blocks."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from solvers.numerics.arrays import Flags, Floats, Ints, Numbers, largest, row_blocks, squared_norms
from solvers.numerics.linalg import are_multiples, qr_triangle, row_forms, spanning_rows
from solvers.numerics.span import QuadraticForm, Span

_KEPT_CELLS = 1_000_000  # up to here, coordinates are worked out once and kept
_TOO_WIDE_TO_PRUNE = 150  # the lengths of such vectors differ too little to rule any out


class Vectors:
    """A set of arms or targets, seen in the whitened coordinates of a pool's span.

    A small set's coordinates are kept. A large set's are worked out a block at a time.
    """

    def __init__(
        self,
        raw: Numbers,
        span: Span,
        coefficient_scale: Floats | None = None,
        is_pool: bool = False,
        region_root: Floats | None = None,
        stands_for: int | None = None,
    ) -> None:
        """Wrap the vectors `raw`, to be read in the whitened coordinates of `span`.

        `is_pool` says that `span` was computed from these same vectors. If they are a shortlist
        from a larger pool, `stands_for` is that pool's size.
        """
        self.stands_for = stands_for or len(raw)
        self.is_pool, self._region_root = is_pool, region_root
        self.raw = raw
        self._last_forms: tuple[Floats, Floats] | None = None
        self.span = span
        self.coefficient_scale = coefficient_scale
        self._kept = span.coordinates(raw) if raw.size <= _KEPT_CELLS else None

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def rounding_error(self) -> float:
        """A rough bound on the relative rounding error of the vectors' coordinates."""
        return self.span.rounding_error

    @property
    def padding(self) -> Floats:
        """Rows to add to an information matrix so that unused coordinates do not make it singular.

        There are none unless guesses at the model have different ranks.
        """
        return np.zeros((0, self.span.rank))

    def others(self, raw: Numbers) -> "Vectors":
        """Wrap other raw vectors, such as targets, in the same coordinates as this set."""
        return Vectors(raw, self.span)

    def informative_part(self, rows: Floats) -> Floats:
        """Return rows, in the span's coordinates, with the information that observations at these
        raw rows give about the span."""
        return self.span.informative_part(rows)

    def spanning(self, which: Ints, floor: float) -> tuple[Ints, Floats]:
        """Pick a linearly independent subset of the vectors `which` that spans as much as they do.

        Return its positions in `which`, and a basis of the directions orthogonal to it. A vector
        counts as independent only if its new component is longer than `floor`.
        """
        if not len(which):
            return which, np.eye(self.span.rank)
        return spanning_rows(self.rows(which), floor)

    def rows(self, which: Ints | slice) -> Floats:
        """Return the whitened coordinates of the vectors at these indices."""
        return self.span.coordinates(self.raw[which]) if self._kept is None else self._kept[which]

    @cached_property
    def lengths(self) -> Floats:
        """Each vector's squared length in whitened coordinates. For a pool, its leverage."""
        if self._kept is None:
            return self.forms(np.eye(self.span.rank))
        return squared_norms(self._kept)

    @cached_property
    def moment_root(self) -> Floats:
        """A square root K of the vectors' moment matrix: KKᵀ is the mean of xxᵀ.

        If the vectors stand for a continuous region, the mean is over that region.
        """
        if self._region_root is not None:
            return self.span.coordinates(self._region_root.T).T
        if self.is_pool and not self.span.is_ill_conditioned:
            return np.eye(self.span.rank)
        return self._root_of(self.rows) / float(np.sqrt(len(self)))

    @cached_property
    def directions(self) -> Floats:
        """An orthonormal basis of what the vectors span, however short some of them are."""

        def unit_rows(block: slice) -> Floats:
            return self.rows(block) / np.sqrt(np.maximum(self.lengths[block], 1e-300))[:, None]

        root = self._root_of(unit_rows)
        return root / np.sqrt(squared_norms(root.T))

    def _root_of(self, read: Callable[[slice], Floats]) -> Floats:
        """Return a square root K of Σ xxᵀ, over the vectors x that `read` returns in blocks.

        K's columns are orthogonal, and directions that are only rounding error are dropped.
        """
        gram = np.asarray(sum(rows.T @ rows for rows in map(read, row_blocks(self.raw))))
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        if eigenvalues[0] > 1e-4 * eigenvalues[-1]:
            return np.asarray(eigenvectors * np.sqrt(eigenvalues))
        # Only QR can tell a faint direction from one that is missing.
        factor = gram[:0]
        for block in row_blocks(self.raw):
            factor = qr_triangle(factor, read(block))
        _, singular, right = np.linalg.svd(factor, full_matrices=False)
        real = singular > max(1e-12, 10 * self.span.rounding_error) * singular[0]
        return np.asarray(right[real].T * singular[real])

    def forms(self, factor: Floats, which: Ints | None = None) -> Floats:
        """Return the quadratic form ‖xᵀ factor‖² of each vector x, or of those in `which`."""
        if which is not None and 3 * len(which) > len(self):
            return self.forms(factor)[which]  # reading in order beats gathering
        if which is None and self.span.rank >= _TOO_WIDE_TO_PRUNE:
            return self._all_forms(factor)
        return self._forms(factor, which)

    def _all_forms(self, factor: Floats) -> Floats:
        """Return ‖xᵀ factor‖² for every vector x, caching the result.

        If the next factor is a multiple of this one, as is common under D-optimality, the cached
        values are just rescaled.
        """
        size = float(np.linalg.norm(factor)) or 1.0
        last = self._last_forms
        if not (last and are_multiples(last[0], factor)):
            self._last_forms = last = factor / size, self._forms(factor / size, None)
        return last[1] * size**2

    def _forms(self, factor: Floats, which: Ints | None) -> Floats:
        if self._kept is not None:
            return row_forms(self._kept, factor, which)
        return QuadraticForm(self.span, factor)(self.raw, which)

    def may_reach(self, factor: Floats, floor: float | Floats) -> Flags:
        """Flag the vectors x whose form ‖xᵀ factor‖² may reach `floor`, without working it out.

        The bound ‖x‖²‖factor‖² rules out the others.
        """
        stretch = float(np.linalg.eigvalsh(factor.T @ factor)[-1]) * (1 + 1e-6)
        return self.lengths >= floor / stretch

    def largest_form(self, factor: Floats) -> float:
        """Return the largest value of the quadratic form ‖xᵀ factor‖² over the vectors x."""
        if self.span.rank >= _TOO_WIDE_TO_PRUNE or len(self) <= len(self._longest):
            return float(self.forms(factor).max())
        floor = float(self.forms(factor, self._longest).max())
        rivals = np.flatnonzero(self.may_reach(factor, floor))
        return float(self.forms(factor, rivals).max(initial=floor))

    @cached_property
    def _longest(self) -> Ints:
        return largest(self.lengths, 500)
