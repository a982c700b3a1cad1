"""A session's arms: their names and vectors, which are active, and how often each was chosen."""

import numpy as np

from bandit.errors import UnknownArm
from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted

MOST_COMPARED_ARMS = 50  # that are active
OTHER_CANDIDATES = "(other)"
"""The name of arm 0 in a session of candidates. It pools all names beyond the limit on arms."""


class Arms(Recorded):
    """A session's arms: their names, vectors and pull counts, and which of them are active.

    An arm is identified by an index that never changes, so a retired arm keeps its history.
    """

    retired: Stored[Ints]  # 0 for an active arm; else higher, the later it was retired
    pulls: Stored[Ints]
    pending: Stored[Ints]  # pulls whose rewards are not counted yet
    have_slots: Stored[bool]  # whether any request has asked for slots
    were_narrowed: Stored[bool]  # whether any request has offered other than all the active arms
    have_overflowed: Stored[bool]  # whether any candidate was pooled as `OTHER_CANDIDATES`
    _added_names: Stored[bytes]  # a line each, so that a record need not list them anew
    _switches: Stored[bytes]  # int64 pairs: the decisions so far, and an arm that came or went

    def __init__(self, names: list[str], vectors: Floats, candidate_size: int = 0) -> None:
        """Create the set of arms from their names and feature vectors.

        If `candidate_size` is above 0, each request brings its own arms, as vectors of that length.
        """
        self.names, self.are_candidates = names, candidate_size > 0
        self.vector_size = candidate_size or vectors.shape[1]
        self.vectors = vectors  # of length 0 for arms that are only names
        self.retired, self.pulls, self.pending = np.zeros((3, len(names)), dtype=np.int64)
        self.index = {name: arm for arm, name in enumerate(names)}
        self._original_size = len(names)
        self._added_names = self._switches = b""
        self.have_slots = self.were_narrowed = self.have_overflowed = False
        self._find_active()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_grown(self) -> bool:
        """Whether any arm was added after the start."""
        return len(self.names) > self._original_size

    def record(self) -> Record:
        return {**super().record(), "added_vectors": self.vectors[self._original_size :]}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for name in self._added_names.decode().split("\n")[:-1]:
            self._add_name(name)
        self.vectors = np.vstack([self.vectors, record["added_vectors"]])
        self._find_active()

    def find(self, name: str, field: str = "arm") -> int:
        """Return the index of the arm with this name, or raise UnknownArm about `field`."""
        arm = self.index.get(name)
        if arm is None:
            raise UnknownArm(
                f"{field} names {quoted(name[:200])}, which is not an arm of this session."
            )
        return arm

    def add(self, name: str, vector: Floats) -> None:
        self._add_name(name)
        self._added_names += f"{name}\n".encode()
        self.vectors = np.vstack([self.vectors, vector])
        self.retired = np.append(self.retired, 0)
        self.pulls, self.pending = np.append(self.pulls, 0), np.append(self.pending, 0)
        if not self.are_candidates:
            self.note_switch(len(self) - 1)
        self._find_active()

    def _add_name(self, name: str) -> None:
        self.index[name] = len(self.names)
        self.names.append(name)

    def set_active(self, arm: int, active: bool) -> None:
        self.retired[arm] = 0 if active else self.retired.max() + 1
        self.note_switch(arm)
        self._find_active()

    @property
    def first_listed(self) -> int:
        """The index of the first arm to show in reports, which is 0 or 1.

        Where requests bring their own arms, arm 0 pools those beyond the limit on arms. It is
        hidden until it has been used.
        """
        return int(self.are_candidates and not self.have_overflowed)

    def note_switch(self, arm: int, decisions: int | None = None) -> None:
        """Record that an arm was added, retired or restored after this many decisions.

        The default is the number of decisions so far.
        """
        when = self.pulls.sum() if decisions is None else decisions
        self._switches += np.array([when, arm], "<i8").tobytes()

    def switches(self) -> tuple[int, list[list[int]]]:
        """Return the number of arms at the start, and the history of changes to them.

        Each change is [decisions so far, arm], for an arm that was added, retired or restored.
        """
        return self._original_size, np.frombuffer(self._switches, "<i8").reshape(-1, 2).tolist()

    def _find_active(self) -> None:
        self.active: Flags = self.retired == 0
        self.live: Ints = np.flatnonzero(self.active)  # the active arms, ascending
        self.are_few = len(self.live) <= MOST_COMPARED_ARMS and not self.are_candidates
        """Whether the active arms are few enough to be compared pair by pair."""
