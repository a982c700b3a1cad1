"""The settings of a session that can be changed while it runs."""

from dataclasses import dataclass, field
from typing import Any

from bandit.records import Recorded, Stored


@dataclass
class Settings(Recorded):
    """The parts of a session's description that can change while it runs. Arms are by index."""

    control: Stored[int]
    margin: Stored[float | None]
    duration: Stored[float]
    fallback: Stored[int]
    traffic: Stored[float] = 1.0
    serving: Stored[int | None] = None  # the arm that everyone gets, once the session is concluded
    winner_at_conclusion: Stored[int | None] = None
    options: Stored[dict[str, Any]] = field(default_factory=dict)  # the policy's, where changed
