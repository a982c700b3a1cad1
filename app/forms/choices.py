"""Lists the policies, rewards, criteria and models, with a label for each that a form can show."""

import inspect
import re

from pydantic import BaseModel, Field

from bandit.fields import LONGEST_TIME
from bandit.policies.base import PolicyOptions
from bandit.policies.registry import POLICIES
from bandit.rewards.spec import REWARD_TYPES
from solvers.criteria.registry import CRITERIA
from solvers.space.formulas import NAMED_MODELS
from solvers.space.nonlinear import FAMILIES

Labels = dict[str, str]


class PolicyChoice(BaseModel):
    """A bandit policy as a form lists it: its summary, its options and whether it needs vectors."""

    summary: str
    options: list[str]
    needs_vectors: bool


class Choices(BaseModel):
    """The policies, reward types, criteria, models and families on offer, each with a label."""

    policies: dict[str, PolicyChoice]
    rewards: Labels
    longest_window: int = Field(description="In seconds.")
    criteria: Labels
    models: Labels
    families: Labels


def choices() -> Choices:
    """Return the available policies, reward types, criteria, models and families, with labels."""
    return Choices(
        policies={name: _policy(kind.options_model) for name, kind in POLICIES.items()},
        rewards=REWARD_TYPES,
        longest_window=LONGEST_TIME,
        criteria={name: re.split(r":| \(", kind.summary)[0] for name, kind in CRITERIA.items()},
        models=NAMED_MODELS,
        families=FAMILIES,
    )


def _policy(options: type[PolicyOptions]) -> PolicyChoice:
    return PolicyChoice(
        summary=" ".join((inspect.getdoc(options) or "").split()).replace("`", ""),
        options=[name for name in options.model_fields if name != "type"],
        needs_vectors=options.takes_vectors and not options.takes_context,
    )
