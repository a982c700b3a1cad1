"""Visitors' named attributes: numbers, and categories that divide the traffic into segments."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from bandit.errors import InvalidInput
from bandit.fields import LARGEST_VALUE
from bandit.records import Record, Recorded, Stored
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import listed, quoted

Kind = Literal["category", "number"]
AttributeValues = dict[str, str | float]
"""One visitor's validated attributes, by name. Missing ones are left out."""

MISSING, OTHER = "(missing)", "(other)"
LONGEST_CATEGORY = 256


class Attributes(Recorded):
    """The visitor attributes that a session declares, and the segments seen so far.

    A segment is one category of one attribute, such as country = FR. Segments are numbered as they
    first appear. The number of a forgotten category is reused by the attribute's next new one.
    """

    _visitors: Stored[Ints]  # by segment

    def __init__(self, kinds: Mapping[str, Kind], most_categories: int) -> None:
        self._kinds, self._most = kinds, most_categories
        self.numeric = [name for name, kind in kinds.items() if kind == "number"]
        self._known: dict[str, dict[str, int]] = {
            name: {} for name in kinds if name not in self.numeric
        }
        self.segments: list[tuple[str, str | None]] = []  # None once it is forgotten
        self._visitors = np.zeros(0, np.int64)

    @property
    def categorical(self) -> list[str]:
        return list(self._known)

    def record(self) -> Record:
        return {**super().record(), "categories": self.segments}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.segments = [(name, category) for name, category in record["categories"]]
        for segment, (name, category) in enumerate(self.segments):
            if category is not None:
                self._known[name][category] = segment

    def read(self, given: Mapping[str, object], ignores_others: bool = False) -> AttributeValues:
        """Validate a visitor's attributes, and drop the empty ones.

        An undeclared attribute raises InvalidInput, unless `ignores_others` is set.
        """
        traits: AttributeValues = {}
        for name, value in given.items():
            kind = self._kinds.get(name)
            if kind is None and not ignores_others:
                known = f"({listed(list(self._kinds))})" if self._kinds else "as it has none"
                raise InvalidInput(
                    f"attributes: {quoted(name[:80])} is not one of the session's {known}."
                )
            if kind is not None and value is not None and value != "":
                traits[name] = _number(name, value) if kind == "number" else _category(name, value)
        return traits

    def segments_of(self, traits: AttributeValues) -> tuple[int, ...]:
        """Return a visitor's segment index for each categorical attribute, and count the visitor.

        A segment is one category, such as country = FR. A new category gets its own segment until
        the attribute has too many, and after that goes into the shared segment `(other)`.
        """
        found = []
        for name in self._known:
            found.append(self._segment(name, str(traits.get(name, MISSING))))
            self._visitors[found[-1]] += 1
        return tuple(found)

    def segments_of_many(self, name: str, categories: Sequence[str], counts: Ints) -> Ints:
        """Return the segment index of each of an attribute's categories, adding any new segments.

        `counts` has the number of visitors in each category, which is added to its segment's count.
        """
        segments = np.array([self._segment(name, each or MISSING) for each in categories], int)
        np.add.at(self._visitors, segments, counts)
        return segments

    def _segment(self, name: str, category: str) -> int:
        known = self._known[name]
        if category not in known:
            if category != MISSING and self._is_full(name):
                category = OTHER
            if category not in known:
                self._take_on(name, category)
        return known[category]

    def numbers_of(self, traits: AttributeValues) -> tuple[float | None, ...]:
        """Return the value of each attribute that is a number, or None where it is missing."""
        return tuple(float(traits[name]) if name in traits else None for name in self.numeric)

    def forget(self, segments: tuple[int, ...]) -> list[int]:
        """Remove a visitor from these segments, and return the segments that became empty.

        An empty segment's category is erased too, since its text could identify the visitor.
        """
        freed = []
        for segment in segments:
            self._visitors[segment] -= 1
            name, category = self.segments[segment]
            if category not in (None, MISSING, OTHER) and not self._visitors[segment]:
                del self._known[name][str(category)]
                self.segments[segment] = name, None
                freed.append(segment)
        return freed

    def features(self, traits: AttributeValues, segments: tuple[int, ...], most: int) -> Floats:
        """Encode a visitor's attributes as a feature vector of at most `most` entries.

        Each numeric attribute gives its value and a missing flag. One-hot segments follow.
        """
        first = 2 * len(self.numeric)
        features = np.zeros(min(first + len(self.segments), most))
        for at, name in enumerate(self.numeric):
            features[2 * at : 2 * at + 2] = traits.get(name, 0.0), name not in traits
        features[[first + each for each in segments if first + each < most]] = 1
        return features

    def place_of(self, segment: int) -> int:
        """Return the position of a segment's one-hot entry in the vector from `features`."""
        return 2 * len(self.numeric) + segment

    def _is_full(self, name: str) -> bool:
        known = self._known[name]
        return len(known) - (MISSING in known) - (OTHER in known) >= self._most

    def _take_on(self, name: str, category: str) -> None:
        if (name, None) not in self.segments:
            self.segments.append((name, None))
            self._visitors = np.append(self._visitors, 0)
        segment = self._known[name][category] = self.segments.index((name, None))
        self.segments[segment] = name, category


def _number(name: str, value: object) -> float:
    if not (isinstance(value, int | float) and abs(value) <= LARGEST_VALUE):
        raise InvalidInput(f"attributes.{name}: it must be a number within ±{LARGEST_VALUE:g}.")
    return float(value)


def _category(name: str, value: object) -> str:
    """Convert an attribute's value to text, so that 7, 7.0 and "7" name the same category."""
    if isinstance(value, int | float):
        value = json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not isinstance(value, str) or len(value) > LONGEST_CATEGORY:
        raise InvalidInput(
            f"attributes.{name}: it must be text, a number or a boolean, of up to "
            f"{LONGEST_CATEGORY} characters."
        )
    return value
