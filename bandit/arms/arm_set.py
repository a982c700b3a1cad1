"""What a session knows about its arms, whichever policy serves them."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from bandit.arms.choice import Revision
from bandit.arms.tally import FORGOTTEN, Sums, Tally
from bandit.errors import UnknownArm
from bandit.records import Record, Recorded
from bandit.rewards.family import Family
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted


class Arms(Recorded):
    """Arms are indices that never change: a retired arm keeps its place and its history."""

    stored: ClassVar[Mapping[str, str]] = {
        "retired": "retired",
        "pulls": "pulls",
        "pending": "pending",
        "pending_sum": "pending_sum",
        "tally": "tally",
        "recent": "recent",
        "counted": "counted",
        "added_names": "_added_names",
    }

    def __init__(self, names: list[str], vectors: Floats, family: Family, forgets: bool) -> None:
        size = len(names)
        self.names = names
        self.vectors = vectors  # of length 0 for arms that are only names
        self.family = family
        self.retired: Ints = np.zeros(size, dtype=np.int64)  # 0, or higher the later it was
        self.pulls: Ints = np.zeros(size, dtype=np.int64)
        self.pending: Ints = np.zeros(size, dtype=np.int64)
        self.pending_sum: Floats = np.zeros(size)  # of the rewards that those have had
        self.tally = Tally(size)
        self.recent = Sums(size) if forgets else None
        self.counted = 0.0  # rewards counted or revised so far: the clock of policies' caches
        self.index = {name: arm for arm, name in enumerate(names)}
        self._original_size = size
        self._added_names = b""  # a line each, so that a record need not list them anew
        self._find_active()

    def __len__(self) -> int:
        return len(self.names)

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
        self.pending_sum = np.append(self.pending_sum, 0.0)
        self.tally.grow()
        if self.recent:
            self.recent.grow()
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

    def learn(self, arm: int, rewards: Totals) -> None:
        self.counted += rewards.size
        self.tally.add(arm, rewards)
        if self.recent:
            self.recent.amend(arm, rewards.size, rewards.total)

    def revise(self, revision: Revision) -> None:
        self.counted += 1
        self.tally.replace(revision.choice.arm, revision.old, revision.new)
        if self.recent:
            self.recent.amend(revision.choice.arm, *revision.change, revision.weight)

    def remembered(self) -> tuple[Floats, Floats]:
        """The raw counts and means, faded if the policy forgets. No count, mean 0."""
        if self.recent:
            return self.as_means(self.recent.count, self.recent.total)
        return self.tally.count, self.tally.total / np.maximum(self.tally.count, 1)

    def as_means(self, counts: Floats, totals: Floats) -> tuple[Floats, Floats]:
        counts = counts * (counts > FORGOTTEN)
        means = totals / np.maximum(counts, FORGOTTEN)
        # A correction of faded sums can overshoot, as rewards from outside fade them too.
        return counts, self.family.clip_each(means) * (counts > 0)

    def estimated_sigmas(self, among: Ints) -> Floats | None:
        """σ̂ of these arms, once each has two rewards and not all rewards are the same."""
        if self.tally.count[among].min() < 2:
            return None
        sigmas = self.tally.sigmas(among)
        return sigmas if sigmas[0] > 0 else None


class OtherRewards(Arms):
    """The same arms with a tally of their own, as for a metric or a segment."""

    stored: ClassVar[Mapping[str, str]] = {"tally": "tally"}

    def __init__(self, arms: Arms, family: Family, tally: Tally | None = None) -> None:
        self.follow(arms)
        self.family, self.tally = family, tally or Tally(len(arms))
        self.recent, self.counted = None, 0.0

    def follow(self, arms: Arms) -> None:
        """After they have changed."""
        self.names, self.index, self.vectors = arms.names, arms.index, arms.vectors[:, :0]
        self.retired, self.active, self.live = arms.retired, arms.active, arms.live
        self.pulls, self.pending = arms.pulls, arms.pending

    record, restore = Recorded.record, Recorded.restore
