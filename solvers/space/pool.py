"""The pool: the arms that a design chooses from, with their vectors, names and factor settings."""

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
    """The factor settings behind a pool's arms, and the model that turns them into vectors."""

    candidates: Candidates
    model: Model


@dataclass(frozen=True)
class Subjects:
    """The known subjects to whom a design assigns treatments.

    Each subject may get any of the same `choices` treatments. The pool has an arm for every pair of
    subject and treatment, ordered by subject.
    """

    names: Sequence[str]
    choices: int
    assigned: int  # how many leading factors are assigned; the rest are the subjects' covariates


@dataclass(frozen=True)
class Pool:
    """The arms that a design chooses from: their vectors, with any names and factor settings."""

    vectors: Numbers  # arm × column, or arm × row × column
    names: Sequence[str] | None = None  # by default, each arm's index as text
    columns: list[str] | None = None
    factorial: Factorial | None = None
    rows: Ints | None = None  # each arm's row in its file, as a spreadsheet counts rows
    read_as: dict[str, Role] | None = None  # the role of each of that file's columns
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
        """The number of parameter guesses whose columns stand side by side in the arms' vectors."""
        return self.factorial.model.guess_count if self.factorial else 1

    @property
    def factor_names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    def name(self, arm: int) -> str:
        """Return an arm's name, which by default is its index as text."""
        return self.names[arm] if self.names else str(arm)

    def row(self, arm: int) -> int | None:
        """Return an arm's row number in the file that it came from, or None if there is no file."""
        return None if self.rows is None else int(self.rows[arm])

    def subject(self, arm: int) -> str | None:
        """Return the name of the subject that an arm assigns, or None if there are no subjects."""
        return self.subjects.names[arm // self.subjects.choices] if self.subjects else None

    def values(self, arms: Ints) -> Values | None:
        """Return the given arms' factor settings as numbers, or None if the pool has no factors."""
        return self.factorial.candidates.values(arms) if self.factorial else None

    def points(self, arms: Ints | slice) -> Floats:
        """Return the given arms' coordinates: their numeric factor settings, or else vectors."""
        if self.factorial is None:
            vectors = np.asarray(self.vectors[arms], dtype=float)
            return vectors.reshape(len(vectors), math.prod(vectors.shape[1:]))
        return self.factorial.candidates.values(arms)

    def settings(self, arms: Ints) -> Sequence[dict[str, Level] | None]:
        """Return each given arm's settings by factor name, or None if there are no factors."""
        if self.factorial is None:
            return [None] * len(arms)
        return settings_of(self.factors, self.factorial.candidates.values(arms))

    def find(self, name: str) -> int | None:
        """Return the index of the arm with this name, or None if there is no such arm."""
        if self.names is not None:
            return self._indices.get(name)
        is_index = len(name) < 10 and name.isdecimal() and str(int(name)) == name
        return int(name) if is_index and int(name) < len(self) else None

    def index(self, name: str, field: str) -> int:
        """Return the index of the arm with this name, and refuse an unknown name."""
        arm = self.find(name)
        if arm is None:
            hint = "" if self.names else f"; their names are '0' to '{len(self) - 1}'"
            raise InvalidProblem(f"{field}: no arm is named {quoted(name[:80])}{hint}.")
        return arm

    def need_factors(self, field: str) -> Factorial:
        """Return the pool's candidate settings and model, and refuse a pool of plain vectors."""
        if self.factorial is None:
            raise InvalidProblem(f"{field}: settings need factors, and this request has arms.")
        return self.factorial

    def per_arm(
        self, values: Sequence[float] | Mapping[str, float], default: float, field: str
    ) -> Floats:
        """Return an array with a number for each arm, from a full list or a mapping by arm name.

        Arms that a mapping leaves out get `default`.
        """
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
