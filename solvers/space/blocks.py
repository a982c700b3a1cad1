"""Blocks: groups of runs that share a day, a batch or a hard-to-change setting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Blocking:
    """An assignment of runs to blocks, with the covariance that the blocks give the responses.

    The covariance is V = I + η·ZZᵀ, where Z has an indicator column for each block and η is
    `ratio`. In the arrays that the methods take, the runs are the last axis but one.
    """

    blocks: Ints  # each run's block, counted from 0
    ratio: float | None  # η: block variance ÷ noise variance; None for fixed blocks

    @classmethod
    def in_turn(cls, sizes: Sequence[int], ratio: float | None) -> "Blocking":
        """Return blocks of the given sizes, each of which holds consecutive runs."""
        return cls(np.repeat(np.arange(len(sizes)), sizes), ratio)

    @cached_property
    def leaders(self) -> Ints:
        """The index of each block's first run."""
        return np.unique(self.blocks, return_index=True)[1]

    @cached_property
    def sizes(self) -> Ints:
        """The number of runs in each block."""
        return np.bincount(self.blocks)

    @cached_property
    def shares(self) -> Floats:
        """For each run, the share c of its block's total that generalised least squares subtracts.

        On a block of n runs, the inverse covariance is I − c·11ᵀ. For random blocks with variance
        ratio η, c = η/(1 + ηn); for fixed blocks, c = 1/n.
        """
        sizes = self.sizes[self.blocks]
        return 1 / sizes if self.ratio is None else self.ratio / (1 + self.ratio * sizes)

    def whitened(self, rows: Floats, precisions: Floats | None = None) -> Floats:
        """Transform a model matrix so that ordinary least squares on it allows for the blocks.

        The result's Gram matrix is XᵀV⁻¹X, where X is `rows` and V is the runs' covariance. With
        `precisions` w, the runs' own noise in V is diag(1/w) in place of I.
        """
        weights = np.ones((len(self.blocks), 1)) if precisions is None else precisions[..., None]
        totals = self._own_sums(weights)
        kept = 0.0 if self.ratio is None else 1 / np.sqrt(1 + self.ratio * totals)
        means = self._own_sums(rows * weights) / totals
        return np.asarray((rows - (1 - kept) * means) * np.sqrt(weights))

    def sums(self, rows: Floats) -> Floats:
        """Sum the runs' rows within each block, and return one row for each block."""
        ordered = rows[..., np.argsort(self.blocks, kind="stable"), :]
        return np.asarray(np.add.reduceat(ordered, np.cumsum(self.sizes) - self.sizes, axis=-2))

    def contrasts(self) -> Floats:
        """Return the blocks' model columns in sum-to-zero coding, with a row for each run.

        Each block but the last has a column, in which the last block's runs are −1.
        """
        is_in = self.blocks[:, None] == np.arange(len(self.sizes))
        return np.asarray(is_in[:, :-1].astype(float) - is_in[:, -1:])

    def _own_sums(self, rows: Floats) -> Floats:
        """Return, for each run, the sum of the rows in its block."""
        return self.sums(rows)[..., self.blocks, :]


def combined(first: Floats | Ints, *others: Floats | Ints) -> Ints:
    """Cross several groupings of the runs, and return each run's combined group, counted from 0.

    Two runs share a group if they have equal values in every one of the arrays.
    """
    groups = np.unique(first, return_inverse=True)[1]
    for other in others:
        groups = np.unique(groups * len(groups) + combined(other), return_inverse=True)[1]
    return groups


def lies_within(inner: Ints, outer: Floats | Ints) -> bool:
    """Return whether one grouping of runs is nested in another.

    It is if each group of `inner`, counted from 0, is part of a single group of `outer`.
    """
    outer_of = np.empty(inner.max() + 1, dtype=outer.dtype)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())
