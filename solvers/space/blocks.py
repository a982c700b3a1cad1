"""Runs that share a day, a batch or an oven's setting: V = I + η·ZZᵀ, where Z marks the blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Blocking:
    blocks: Ints  # of each run, counted from 0
    ratio: float | None  # η, the blocks' variance over the runs'; None for fixed blocks

    @classmethod
    def in_turn(cls, sizes: Sequence[int], ratio: float | None) -> "Blocking":
        return cls(np.repeat(np.arange(len(sizes)), sizes), ratio)

    @cached_property
    def leaders(self) -> Ints:
        """Each block's first run."""
        return np.unique(self.blocks, return_index=True)[1]

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.blocks)

    @cached_property
    def shares(self) -> Floats:
        """For each run, c in V⁻¹ = I − c·11ᵀ on its block: η/(1 + ηn), or 1/n if it is fixed."""
        sizes = self.sizes[self.blocks]
        return 1 / sizes if self.ratio is None else self.ratio / (1 + self.ratio * sizes)

    def whitened(self, rows: Floats, precisions: Floats | None = None) -> Floats:
        """Return rows whose Gram matrix is XᵀV⁻¹X. With `precisions` w, V has diag(1/w) for I.

        Here and below, the runs are the last axis but one.
        """
        weights = np.ones((len(self.blocks), 1)) if precisions is None else precisions[..., None]
        totals = self._own_sums(weights)
        kept = 0.0 if self.ratio is None else 1 / np.sqrt(1 + self.ratio * totals)
        means = self._own_sums(rows * weights) / totals
        return np.asarray((rows - (1 - kept) * means) * np.sqrt(weights))

    def sums(self, rows: Floats) -> Floats:
        """ZᵀX, with a row for each block."""
        ordered = rows[..., np.argsort(self.blocks, kind="stable"), :]
        return np.asarray(np.add.reduceat(ordered, np.cumsum(self.sizes) - self.sizes, axis=-2))

    def contrasts(self) -> Floats:
        """A column for each block but the last, in which the last is −1."""
        is_in = self.blocks[:, None] == np.arange(len(self.sizes))
        return np.asarray(is_in[:, :-1].astype(float) - is_in[:, -1:])

    def _own_sums(self, rows: Floats) -> Floats:
        return self.sums(rows)[..., self.blocks, :]


def combined(first: Floats | Ints, *others: Floats | Ints) -> Ints:
    """Return each run's group, from 0: runs are in one if they are alike in all of these."""
    groups = np.unique(first, return_inverse=True)[1]
    for other in others:
        groups = np.unique(groups * len(groups) + combined(other), return_inverse=True)[1]
    return groups


def lies_within(inner: Ints, outer: Floats | Ints) -> bool:
    """Whether each group of `inner`, counted from 0, is part of one group of `outer`."""
    outer_of = np.empty(inner.max() + 1, dtype=outer.dtype)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())
