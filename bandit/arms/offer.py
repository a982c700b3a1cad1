"""Data types for a request's available arms and visitor features, and for imported past rewards."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from bandit.arms.inputs import Numbers
from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import quoted

MOST_SLOTS = 100

Array = TypeVar("Array", Floats, Ints)

Candidate = tuple[str, bytes]
"""An arm that came with a request: its name, and its vector as little-endian float64."""
Offered = Ints | list[str]
"""The arms that were eligible in a request, or the names of its candidates."""


class Candidates(NamedTuple):
    """The arms that one request brings with it, such as today's articles: names and vectors."""

    names: list[str]
    vectors: Floats

    @classmethod
    def of(cls, given: Mapping[str, Numbers], size: int) -> "Candidates":
        """Validate a request's candidates, whose vectors must each have `size` numbers."""
        if not given:
            raise InvalidInput("candidates must name at least one arm.")
        for name, vector in given.items():
            if len(vector) != size:
                raise InvalidInput(
                    f"candidates: {quoted(name)} has {len(vector)} numbers, but this session's "
                    f"vector_size is {size}."
                )
        vectors = np.array(list(given.values()), dtype="<f8")
        if not np.abs(vectors).max() <= LARGEST_VALUE:
            raise InvalidInput(f"candidates must hold finite numbers within ±{LARGEST_VALUE:g}.")
        return cls(list(given), vectors)

    def at(self, place: int) -> Candidate:
        """Return the name and the vector's bytes of the candidate arm at this position."""
        return self.names[place], self.vectors[place].tobytes()


class Offer(NamedTuple):
    """The arms that one request may choose from, and the visitor's context, after validation."""

    allowed: Ints  # arms, ascending; or places among the `candidates`
    context: Floats | None = None
    candidates: Candidates | None = None

    def without(self, taken: int) -> "Offer":
        """Return a copy with this arm removed from those that the request may choose from."""
        return Offer(self.allowed[self.allowed != taken], self.context, self.candidates)


class Visit(NamedTuple):
    """A contextual policy's input for one request: visitor features, and any candidate arms."""

    features: Floats | None  # the context, and then the attributes as numbers
    candidates: Candidates | None = None


class Setting(NamedTuple):
    """How an arm was shown: to which visitor features, at which rank, and as which candidate."""

    features: Floats | None = None
    slot: int = 0  # from 1, or 0 if there were no slots
    candidate: Candidate | None = None


class HistoryTable(NamedTuple):
    """A table of rewards that were collected outside the session, with their arms and features.

    A row is one reward, or the totals of several.
    """

    items: list[tuple[int, Candidate | None]]  # the different arms, in order of their last rows
    item_of: Ints  # by row, as are the rest
    features: Floats
    slots: Ints
    rewards: Floats  # a column for each field of `Totals`

    def totals(self, rows: Ints) -> Totals:
        """Return the combined reward totals of these rows."""
        return Totals.pooled(self.rewards[rows])

    def rows_of_items(self) -> Iterator[Ints]:
        """Yield, for each distinct arm in the table, the indices of its rows."""
        return iter(split_by_group(np.arange(len(self.item_of)), self.item_of))


def split_by_group(values: Array, groups: Ints) -> list[Array]:
    """Split `values` into one array for each group number in `groups`, keeping their order."""
    in_order = values[np.argsort(groups, kind="stable")]
    return np.split(in_order, np.cumsum(np.bincount(groups))[:-1])
