"""Learning state as plain data, for whoever stores it."""

import inspect
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np

# A new format comes with a migration, so that older servers refuse to start.
STATE_FORMAT = 3

T = TypeVar("T")
Record = dict[str, Any]

_STORED = object()
Stored = Annotated[T, _STORED]
"""Marks an attribute of a `Recorded` class as part of its record."""


class Recorded:
    """An object whose `Stored` attributes can be saved as a dict, and restored from one.

    The keys are the attributes' names without leading underscores. Renaming a stored attribute
    therefore changes the stored format, and needs a migration.
    """

    stored: ClassVar[dict[str, str]] = {}  # each key's attribute

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.stored = cls.stored | {
            name.lstrip("_"): name
            for name, kind in inspect.get_annotations(cls).items()
            if _STORED in getattr(kind, "__metadata__", ())
        }

    def record(self) -> Record:
        """Return the present state. Its arrays are shared, not copied."""
        record = {}
        for key, attribute in self.stored.items():
            value = getattr(self, attribute)
            record[key] = value.record() if isinstance(value, Recorded) else value
        return record

    def restore(self, record: Record) -> None:
        """Take on a recorded state. The object must be new, and made as the recorded one was."""
        for key, attribute in self.stored.items():
            part, value = getattr(self, attribute), record[key]
            if isinstance(part, Recorded):
                part.restore(value)
            else:
                setattr(self, attribute, copied(value))


def copied(value: Any) -> Any:
    """Return a record, or a part of one, that no change to the original can reach."""
    if isinstance(value, dict):
        return {key: copied(each) for key, each in value.items()}
    return value.copy() if isinstance(value, np.ndarray | list) else value
