"""Finds a made-up visitor id that is enrolled in a session which takes only part of the traffic.

The id is for example commands that a person tries by hand.
"""

from pydantic import BaseModel, ConfigDict, Field

from bandit.session.session import is_in_ramp

_MOST_TRIED = 5000  # a few milliseconds, and nearly always enough for a ramp of 0.1%


class RampQuery(BaseModel):
    """A session's name and the share of visitors that it enrols, which decide who is enrolled."""

    model_config = ConfigDict(extra="forbid")

    session: str = Field(max_length=200, description="The session's name.", examples=["headline"])
    traffic: float = Field(
        ge=0, le=1, description="The share of the units that take part.", examples=[0.1]
    )


class ExampleUnit(BaseModel):
    """A made-up visitor id (`unit`) within the share of traffic that a session enrols."""

    unit: str | None = Field(description="null if the ramp is too small to find one.")


def example_unit(ramp: RampQuery) -> ExampleUnit:
    """Return the first of the ids visitor-1, visitor-2, … that the session would enrol.

    The answer's `unit` is None if none of the first 5,000 would be enrolled.
    """
    units = (f"visitor-{number}" for number in range(1, _MOST_TRIED + 1))
    inside = (unit for unit in units if is_in_ramp(ramp.session, unit, ramp.traffic))
    return ExampleUnit(unit=next(inside, None))
