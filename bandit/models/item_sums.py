"""The linear model's sufficient statistics: sums of products, in a row for each item.

An item is an arm's name with a feature vector. An arm that comes back with another vector is a new
item, which inherits what was learnt under that name. Each reward adds zzᵀ to its item's sums, where

    z = (1, the reward, a flag for each ranked position but the first, visitor features) − origin.

The sums can be corrected and discounted, and do not depend on the order of the rewards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Flags, Floats, Ints

ONE, REWARD, FIRST = range(3)
"""The columns of z. The slots' flags and the features begin at `FIRST`."""
NO_ITEM = 0
"""A row that stays empty, for the arms that have no reward yet."""
LAST_SLOT = 10  # the slots after it share its level
TINY = 1e-9  # a count that is as good as none

_MOST_CELLS = 500_000  # beyond these, items with vectors pool their sums of squares
_ROUNDING = 1e-13
_LEAST_UNIT = 0.5


class Moments(NamedTuple):
    """Some arms' reward counts, and the means and scatter matrices of their regression data."""

    counts: Floats
    means: Floats
    reward_products: Floats  # each item's Σ(y − ȳ)·(z − z̄)
    scatters: Floats  # each item's Σ(z − z̄)(z − z̄)ᵀ; or if they are pooled, one for all
    shares: Floats | None  # if so, the part of that one which stands for each item's

    def times(self, weights: Floats) -> Floats:
        """Multiply each arm's scatter matrix by that arm's row of `weights`."""
        if self.shares is None:
            return np.asarray((self.scatters @ weights[:, :, None])[:, :, 0])
        return np.asarray(self.shares[:, None] * (weights @ self.scatters[0]))

    def total(self, weights: Floats) -> Floats:
        """Return the weighted sum of the arms' scatter matrices."""
        if self.shares is None:
            return np.tensordot(weights, self.scatters, 1)
        return np.asarray((weights @ self.shares) * self.scatters[0])


class ItemSums(Recorded):
    """The linear model's sufficient statistics: Σzzᵀ for each item (an arm with a vector).

    z holds a 1, the reward, flags for the ranked position, and the visitor's features. An origin
    near the mean is subtracted from z, so that large values lose no precision.
    """

    names: Stored[list[str]]  # by row. It is empty for a row that stands for many merged items
    vectors: Stored[Floats]  # each after a 1
    sums: Stored[Floats]  # each row's Σzzᵀ; or once they are pooled, its first two lines
    pooled: Stored[Floats | None]  # then, Σzzᵀ of all rows
    inherited: Stored[Floats]  # the count and the summed residuals of the name's earlier items
    last_used: Stored[Floats]  # on the clock of `Evidence.updates`
    origin: Stored[Floats]
    has_origin: Stored[bool]
    slots: Stored[int]  # how many have a flag in z
    unit: Stored[float]  # a discount factor that has not yet been applied to the sums

    def __init__(self, vector_size: int, context_size: int) -> None:
        width = FIRST + context_size
        self.names, self.vectors = [""], np.zeros((1, 1 + vector_size))
        self.sums, self.pooled = np.zeros((1, width, width)), None
        self.inherited, self.last_used = np.zeros((1, 2)), np.zeros(1)
        self.origin, self.has_origin, self.slots, self.unit = np.zeros(width), False, 0, 1.0
        self._index()

    _BY_ROW = ("vectors", "sums", "inherited", "last_used")

    def __len__(self) -> int:
        return len(self.names)

    def record(self) -> Record:
        return super().record() | {name: getattr(self, name)[: len(self)] for name in self._BY_ROW}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._index()

    def _index(self) -> None:
        self.rows = {name: row for row, name in enumerate(self.names) if name}
        """Each name's latest item."""
        self._earlier = {
            (name, self.vectors[row, 1:].tobytes()): row
            for row, name in enumerate(self.names)
            if name and self.rows[name] != row
        }

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def counts(self) -> Floats:
        return self.sums[: len(self), ONE, ONE]

    @property
    def is_latest(self) -> Flags:
        """A mask of the rows that hold the most recent vector of their arm."""
        flags = np.zeros(len(self), dtype=bool)
        flags[list(self.rows.values())] = True
        return flags

    def find(self, name: str, vector: bytes | None) -> int | None:
        """Return the row of the arm with this name and vector, or None if there is none.

        A `vector` of None finds the arm's latest row.
        """
        row = self.rows.get(name)
        if row is None or vector is None or self.vectors[row, 1:].tobytes() == vector:
            return row
        return self._earlier.get((name, vector))

    def new_row(self, name: str, vector: Floats) -> int:
        """Add an empty row for an arm with this vector, as the arm's latest, and return it."""
        row = len(self)
        if self.pooled is None and len(vector) and row * self.width**2 > _MOST_CELLS:
            self.pooled, self.sums = self.sums.sum(axis=0), self.sums[:, :FIRST].copy()
        if row == len(self.sums):
            for part in self._BY_ROW:
                held = getattr(self, part)
                setattr(self, part, np.concatenate([held, np.zeros_like(held[: 1 + row // 2])]))
        if name:
            if (before := self.rows.get(name)) is not None:
                self._earlier[name, self.vectors[before, 1:].tobytes()] = before
            self.rows[name] = row
        self.names.append(name)
        self.vectors[row, 0], self.vectors[row, 1:] = 1.0, vector
        return row

    def keep_rows(self, kept: Ints) -> None:
        """Delete all rows but these. The caller must subtract the deleted sums from `pooled`."""
        self.names = [self.names[row] for row in kept.tolist()]
        for part in self._BY_ROW:
            setattr(self, part, getattr(self, part)[kept])
        self._index()

    def point(self, features: Floats | None, reward: float = 0.0, slot: int = 0) -> Floats:
        """Return one reward's regression row: a 1, the reward, position flags and the features.

        The origin is subtracted. Missing features are 0, and those with no column yet are left out.
        """
        z = -self.origin
        z[ONE], z[REWARD] = 1.0, reward - self.origin.item(REWARD)
        if features is not None:
            own = z[FIRST + self.slots :][: len(features)]
            own += features[: len(own)]
        if slot > 1:
            z[FIRST + min(slot, LAST_SLOT) - 2] += 1
        return z

    def points(self, features: Floats, rewards: Floats, slots: Ints) -> Floats:
        """Return a regression row for each reward: a 1, the reward, position flags, features."""
        points, first = np.zeros((len(rewards), self.width)), FIRST + self.slots
        points[:, ONE], points[:, REWARD] = 1.0, rewards
        points[:, first : first + features.shape[1]] = features[:, : self.width - first]
        later = np.flatnonzero(slots > 1)
        points[later, FIRST + np.minimum(slots[later], LAST_SLOT) - 2] = 1
        points -= self.origin
        return points

    def add(self, row: int, products: Floats) -> None:
        """Add a matrix of summed outer products of regression rows to one arm's statistics."""
        if self.unit != 1:
            products = products / self.unit
        if self.pooled is not None:
            self.pooled += products
            products = products[:FIRST]
        self.sums[row] += products

    def make_room(self, features: int, slot: int) -> list[int]:
        """Add any columns needed for this many features and for the ranked position `slot`.

        Returns the indices at which columns were inserted, as `np.insert` takes them.
        """
        slots = max(min(slot, LAST_SLOT) - 1 - self.slots, 0)
        more = max(FIRST + self.slots + features - self.width, 0)
        if not (places := [FIRST + self.slots] * slots + [self.width] * more):
            return places
        self.sums, self.slots = np.insert(self.sums, places, 0, axis=2), self.slots + slots
        if self.pooled is None:
            self.sums = np.insert(self.sums, places, 0, axis=1)
        else:
            self.pooled = np.insert(np.insert(self.pooled, places, 0, axis=0), places, 0, axis=1)
        self.origin = np.insert(self.origin, places, 0)
        return places

    def fade(self, factor: float) -> None:
        """Discount all the sums by this factor. Small discounts are deferred, for speed."""
        self.unit *= factor
        if self.unit < _LEAST_UNIT:
            self.apply_fading()

    def apply_fading(self) -> None:
        """Multiply the sums by the discount factor that `fade` has deferred."""
        if self.unit != 1:
            for part in (self.sums, self.inherited, self.pooled):
                if part is not None:
                    part *= self.unit
            self.unit = 1.0

    def whole(self) -> Floats:
        """Return the regression's matrix of sums of products, added up over all the arms."""
        return self.sums[: len(self)].sum(axis=0) if self.pooled is None else self.pooled

    def move_origin(self, moved: Floats) -> None:
        """Recentre the sums on a new origin."""
        step, self.origin = moved - self.origin, moved
        before = self._squares().copy()
        for sums in (self.sums,) if self.pooled is None else (self.sums, self.pooled[None]):
            sums -= step[: sums.shape[1], None] * sums[:, :1, :]
            sums -= step * sums[:, :, :1]
        self._drop_rounding(before, _ROUNDING)

    def remove_group(self, mark: int) -> None:
        """Remove the effect of one visitor category, whose one-hot column is `mark`, from the sums.

        Each arm's mean for that category is subtracted. Merely zeroing the column would credit the
        category's rewards to the visitors who have no category.
        """
        before, counts = self._squares().copy(), self.sums[:, ONE, mark].copy()
        has_some = counts > TINY * np.maximum(self.sums[:, ONE, ONE], 1.0)
        if self.pooled is None:
            totals = self.sums[has_some, mark]
        else:  # their features are taken to be alike in all items
            totals = np.outer(counts[has_some], self.pooled[mark] / max(counts.sum(), TINY))
            totals[:, REWARD] = self.sums[has_some, REWARD, mark]
        means = totals / counts[has_some, None]
        self.sums[has_some] -= totals[:, : self.sums.shape[1], None] * means[:, None, :]
        self.sums[:, :, mark] = self.sums[:, mark : mark + 1] = 0
        if self.pooled is not None:
            self.pooled -= totals.T @ means
            self.pooled[mark] = self.pooled[:, mark] = 0
        self._drop_rounding(before, TINY)

    def _squares(self) -> Floats:
        return self.sums.diagonal(0, 1, 2) if self.pooled is None else self.pooled.diagonal()[None]

    def _drop_rounding(self, before: Floats, least: float) -> None:
        """Zero the columns of the sums that hold only rounding error after a subtraction.

        Those are the columns whose sum of squares is at most `least` times what it was `before`.
        """
        is_gone = self._squares() <= least * before
        is_gone |= is_gone[:, :1]
        cells = is_gone[:, :, None] | is_gone[:, None, :]
        if self.pooled is None:
            self.sums[cells] = 0
        else:
            self.pooled[cells[0]] = self.sums[:, cells[0, :FIRST]] = 0

    def moments(self, rows: Ints | Sequence[int]) -> Moments:
        """Return the counts, means and centred sums of these rows, none of which may be empty."""
        sums = self.sums[rows]
        counts, totals = sums[:, ONE, ONE].copy(), sums[:, ONE].copy()
        means = totals / counts[:, None]
        sums -= totals[:, : sums.shape[1], None] * means[:, None, :]
        if self.pooled is None:
            return Moments(counts, means, sums[:, REWARD].copy(), sums, None)
        every = self.sums[: len(self), ONE][self.counts > TINY]
        within = self.pooled - every.T @ (every / every[:, :1])
        shares = _freedom(counts) / _freedom(every[:, ONE]).sum()
        return Moments(counts, means, sums[:, REWARD], within[None], shares)


def _freedom(counts: Floats) -> Floats:
    """Return each arm's degrees of freedom, about count − 1, but positive for any count above 0."""
    return np.maximum(counts - 1, 0) + 1e-3 * counts
