"""Finds a made-up unit that takes part in a ramped session, for commands that a person tries."""

from pydantic import BaseModel, ConfigDict, Field

from bandit.session.session import is_in_ramp

_MOST_TRIED = 5000  # a few milliseconds, and nearly always enough for a ramp of 0.1%


class RampQuery(BaseModel):
    """A session's name and its ramp, which together decide who takes part."""

    model_config = ConfigDict(extra="forbid")

    session: str = Field(max_length=200, description="The session's name.", examples=["headline"])
    traffic: float = Field(
        ge=0, le=1, description="The share of the units that take part.", examples=[0.1]
    )


class ExampleUnit(BaseModel):
    """A unit that takes part in the session."""

    unit: str | None = Field(description="null if the ramp is too small to find one.")


def example_unit(ramp: RampQuery) -> ExampleUnit:
    """Return the first of visitor-1, visitor-2 and so on that takes part."""
    units = (f"visitor-{number}" for number in range(1, _MOST_TRIED + 1))
    inside = (unit for unit in units if is_in_ramp(ramp.session, unit, ramp.traffic))
    return ExampleUnit(unit=next(inside, None))
