"""Designs that a policy needs. They are solved apart from the session, perhaps in a worker."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class Plan:
    key: bytes
    weights: Floats
    variance: float


@dataclass(frozen=True)
class PlanRequest:
    vectors: Floats
    contenders: Ints | None = None

    @cached_property
    def key(self) -> bytes:
        return hashlib.blake2b(self.vectors.tobytes()).digest()

    def solve(self) -> Plan:
        raise NotImplementedError
