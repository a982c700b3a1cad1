"""A compact journal of the changes to a session since it was last saved in full.

A store saves the session's whole state only now and then, and in between appends these entries.
Replaying them on the saved state makes the same changes again.
"""

from enum import IntEnum
from typing import Any

Entry = tuple[Any, ...]
"""A `Change`, the outcome's place, the number of the first decision that it is about, how many
decisions it is about, and then the values that are listed with the change."""


class Change(IntEnum):
    """The kinds of journal entry. Their numbers and payloads are part of the stored format."""

    TIME = 0  # the reading of the clock, for the entries that follow
    DREW = 1  # the random generator's position, and its spare 32 bits
    DECIDED = 2
    SPLIT = 3  # the arms, the shares and the shelf life of a split that the policy keeps
    CLOSED = 4
    REOPENED = 5
    OLDEST = 6
    RECEIVED = 7  # 1 or −1, and the amount
    COUNTED = 8  # the values; and the id and the time of the first decision that is left
    REVISED = 9  # the old value, the new one, and the delay
    IGNORED = 10
    CONFLICT = 11  # the value that is held, and the one that was refused
    MOVED = 12
    MOVES_COST = 13
    OUTSIDE = 14  # the arm's name, the totals, and the context, attributes, slot and vector
    ARM_ADDED = 15  # its name, vector and share, and its payload as JSON
    ARM_RETIRED = 16  # its name


class Journal:
    """The list of changes to a session since it was last saved, which a store can replay.

    It records nothing until a store calls `restart`, so a session with no store does not grow.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.work = 0  # to replay them: one for each, and one for each decision that they name
        self.is_whole = False  # whether they hold every change
        self.now = 0.0
        self._dated: float | None = None

    @property
    def has_changes(self) -> bool:
        """Whether the session may have changed since it was last saved."""
        return bool(self.entries) or not self.is_whole

    def add(self, change: Change, place: int, first: int, count: int, *values: object) -> None:
        """Append a journal entry about `count` decisions, numbered from `first`.

        `place` is the index of the reward or metric that it concerns.
        """
        if not self.is_whole:
            return
        if self.now != self._dated:
            self._dated = self.now
            self.entries.append((Change.TIME, 0, 0, 0, self.now))
        self.entries.append((change, place, first, count, *values))
        self.work += 1 + count

    def mark_incomplete(self) -> None:
        """Mark the journal as incomplete, so that the session's whole state must be saved.

        Call this after any change that no kind of entry describes.
        """
        self.entries, self.is_whole = [], False

    def restart(self) -> None:
        """Empty the journal and start recording, once all changes so far are stored."""
        self.entries, self.work, self.is_whole, self._dated = [], 0, True, None
