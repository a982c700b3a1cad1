"""Saving and loading learning state as plain data."""

from typing import Any, ClassVar

import numpy as np

State = dict[str, Any]


class Stateful:
    """Saves the attributes that `saved` names. Those names are a stored format: keep them."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> State:
        """The present state. Its arrays are shared, not copied."""
        state = {}
        for name in self.saved:
            value = getattr(self, name)
            state[name] = value.state() if isinstance(value, Stateful) else value
        return state

    def load(self, state: State) -> None:
        for name in self.saved:
            part, value = getattr(self, name), state[name]
            if isinstance(part, Stateful):
                part.load(value)
            else:
                setattr(self, name, value.copy() if isinstance(value, np.ndarray) else value)
