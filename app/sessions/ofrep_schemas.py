"""The OpenFeature Remote Evaluation Protocol's own shapes, with its own field names."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from bandit.session.observation import MAX_TEXT
from solvers.fields import optional


class EvaluationContext(BaseModel):
    """SDKs send every attribute that they know, so the protocol allows unknown ones."""

    model_config = ConfigDict(extra="allow")

    targetingKey: str | None = Field(None, max_length=MAX_TEXT, description="The unit.")
    # Every flag gets the same context, in which these names may mean something else.
    context: Any = Field(None, description="Its numbers, for a session with `context_size`.")
    eligible: Any = Field(None, description="If it is a list: serve only one of these arms.")


class FlagRequest(BaseModel):
    context: EvaluationContext | None = None


class FlagMetadata(BaseModel):
    """Empty for a unit outside `traffic`."""

    decision: str | None = optional("The id to send the reward to.")
    probability: float | None = optional("The chance with which the arm was chosen.")


class Flag(BaseModel):
    key: str
    value: Any = optional(
        "The arm's payload; or else its settings, or its name. A payload of null is left out, "
        "which tells the provider to use the default in your code."
    )
    variant: str
    reason: Literal["SPLIT", "STATIC"]
    metadata: FlagMetadata


ErrorCode = Literal[
    "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"
]


class FlagFailure(BaseModel):
    key: str
    errorCode: ErrorCode
    errorDetails: str


class BulkFailure(BaseModel):
    errorCode: ErrorCode
    errorDetails: str
