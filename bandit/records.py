"""Saves a session's objects as plain data (records), and restores them from it."""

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
        """Return the `Stored` attributes as a dict. Its arrays are shared, not copied."""
        record = {}
        for key, attribute in self.stored.items():
            value = getattr(self, attribute)
            record[key] = value.record() if isinstance(value, Recorded) else value
        return record

    def restore(self, record: Record) -> None:
        """Set the `Stored` attributes from a dict that `record` returned.

        The object must be new, and constructed with the same arguments as the recorded one.
        """
        for key, attribute in self.stored.items():
            part, value = getattr(self, attribute), record[key]
            if isinstance(part, Recorded):
                part.restore(value)
            else:
                setattr(self, attribute, copied(value))


def copied(value: Any) -> Any:
    """Return a copy of a record or a part of one, with its dicts, arrays and lists copied too."""
    if isinstance(value, dict):
        return {key: copied(each) for key, each in value.items()}
    return value.copy() if isinstance(value, np.ndarray | list) else value
