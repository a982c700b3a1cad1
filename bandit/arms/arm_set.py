"""A session's arms: their names and vectors, which are active, and how often each was chosen."""

import numpy as np

from bandit.errors import UnknownArm
from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted


class Arms(Recorded):
    """Arms are indices that never change: a retired arm keeps its place and its history."""

    retired: Stored[Ints]  # 0 for an active arm; else higher, the later it was retired
    pulls: Stored[Ints]
    pending: Stored[Ints]  # pulls whose rewards are not counted yet
    _added_names: Stored[bytes]  # a line each, so that a record need not list them anew

    def __init__(self, names: list[str], vectors: Floats) -> None:
        self.names = names
        self.vectors = vectors  # of length 0 for arms that are only names
        self.retired, self.pulls, self.pending = np.zeros((3, len(names)), dtype=np.int64)
        self.index = {name: arm for arm, name in enumerate(names)}
        self._original_size = len(names)
        self._added_names = b""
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
        self._find_active()

    def _add_name(self, name: str) -> None:
        self.index[name] = len(self.names)
        self.names.append(name)

    def set_active(self, arm: int, active: bool) -> None:
        self.retired[arm] = 0 if active else self.retired.max() + 1
        self._find_active()

    def _find_active(self) -> None:
        self.active: Flags = self.retired == 0
        self.live: Ints = np.flatnonzero(self.active)  # the active arms, ascending
