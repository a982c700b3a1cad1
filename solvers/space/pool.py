"""The arms on offer, with what they mean to the user: names, settings, rows of a file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, Numbers
from solvers.quoting import quoted
from solvers.space.candidates import Candidates
from solvers.space.factors import Factor, Values, settings_of
from solvers.space.model_matrix import Model
from solvers.tables.dataset import Level, Role


@dataclass(frozen=True)
class Factorial:
    """Arms that are settings of factors, and the model that makes vectors of them."""

    candidates: Candidates
    model: Model


@dataclass(frozen=True)
class Subjects:
    """A pool's arms are each subject in turn, under each of the same `choices` of settings."""

    names: Sequence[str]
    choices: int
    assigned: int  # how many of the first factors are; the others are the subjects' covariates


@dataclass(frozen=True)
class Pool:
    vectors: Numbers  # arm × column, or arm × row × column
    names: Sequence[str] | None = None  # by default, each arm's index as text
    columns: list[str] | None = None
    factorial: Factorial | None = None
    rows: Ints | None = None  # of the file that it came from, as a spreadsheet counts them
    read_as: dict[str, Role] | None = None
    units: dict[str, str] = field(default_factory=dict)  # by column
    notes: list[str] = field(default_factory=list)
    is_partial: bool = False  # whether it only stands for a grid that is too large to list
    subjects: Subjects | None = None
    indices: Ints | None = None  # if it is a shortlist: its arms' places in the whole pool

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def factors(self) -> Sequence[Factor]:
        return self.factorial.model.factors if self.factorial else ()

    @property
    def guess_count(self) -> int:
        """How many guesses have their columns side by side in `vectors`."""
        return self.factorial.model.guess_count if self.factorial else 1

    @property
    def factor_names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    def name(self, arm: int) -> str:
        return self.names[arm] if self.names else str(arm)

    def row(self, arm: int) -> int | None:
        return None if self.rows is None else int(self.rows[arm])

    def subject(self, arm: int) -> str | None:
        return self.subjects.names[arm // self.subjects.choices] if self.subjects else None

    def values(self, arms: Ints) -> Values | None:
        """These arms' settings as numbers, if there are factors."""
        return self.factorial.candidates.values(arms) if self.factorial else None

    def points(self, arms: Ints | slice) -> Floats:
        """Return where these arms lie: their settings as numbers, or else their vectors."""
        if self.factorial is None:
            vectors = np.asarray(self.vectors[arms], dtype=float)
            return vectors.reshape(len(vectors), math.prod(vectors.shape[1:]))
        return self.factorial.candidates.values(arms)

    def settings(self, arms: Ints) -> Sequence[dict[str, Level] | None]:
        if self.factorial is None:
            return [None] * len(arms)
        return settings_of(self.factors, self.factorial.candidates.values(arms))

    def find(self, name: str) -> int | None:
        if self.names is not None:
            return self._indices.get(name)
        is_index = len(name) < 10 and name.isdecimal() and str(int(name)) == name
        return int(name) if is_index and int(name) < len(self) else None

    def index(self, name: str, field: str) -> int:
        arm = self.find(name)
        if arm is None:
            hint = "" if self.names else f"; their names are '0' to '{len(self) - 1}'"
            raise InvalidProblem(f"{field}: no arm is named {quoted(name[:80])}{hint}.")
        return arm

    def need_factors(self, field: str) -> Factorial:
        if self.factorial is None:
            raise InvalidProblem(f"{field}: settings need factors, and this request has arms.")
        return self.factorial

    def per_arm(
        self, values: Sequence[float] | Mapping[str, float], default: float, field: str
    ) -> Floats:
        if isinstance(values, Mapping):
            filled = np.full(len(self), float(default))
            for name, value in values.items():
                filled[self.index(name, field)] = value
            return filled
        if len(values) != len(self):
            raise InvalidProblem(f"{field}: it has {len(values)} numbers for {len(self)} arms.")
        return np.array(values, dtype=float)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: arm for arm, name in enumerate(self.names or ())}
