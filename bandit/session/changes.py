"""What can be changed while a session runs."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import Field, model_validator

from bandit.errors import InvalidInput, StateConflict
from bandit.experiment import Experiment
from bandit.fields import Margin, Share, StrictModel, refusal
from bandit.policies.uniform import Shares
from bandit.rewards.spec import Goal, Tolerance, Window
from bandit.session.observation import Text
from bandit.session.roster import set_policy_options
from bandit.spec import MOST_METRICS
from solvers.quoting import quoted


def _refuse_fixed(given: Any, part: str, changeable: Collection[str]) -> Any:
    for name in given if isinstance(given, dict) else ():
        if name not in changeable:
            raise refusal(
                f"{part}.{name!s:.50} cannot be changed in a running session: "
                f"only {' and '.join(changeable)} can."
            )
    return given


class RewardChange(StrictModel):
    window: Window

    @model_validator(mode="before")
    @classmethod
    def _only_these(cls, given: Any) -> Any:
        return _refuse_fixed(given, "reward", cls.model_fields)


class PolicyChange(StrictModel):
    floor: Share | None = None
    challenge: Share | None = None
    split: Shares | None = Field(None, description="Of the active arms. A unit keeps its arm.")

    @model_validator(mode="before")
    @classmethod
    def _only_these(cls, given: Any) -> Any:
        return _refuse_fixed(given, "policy", cls.model_fields)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("give `floor`, `challenge` or `split`")
        return self


class MetricChange(StrictModel):
    window: Window | None = None
    goal: Goal | None = None
    tolerance: Tolerance | None = None
    absolute_tolerance: Tolerance | None = None


class SessionChange(StrictModel):
    reward: RewardChange | None = None
    policy: PolicyChange | None = None
    metrics: dict[Text, MetricChange] = Field({}, max_length=MOST_METRICS)
    traffic: Share | None = Field(None, description="Raising it only adds units.")
    control: Text | None = Field(None, description="The arm that lifts are measured against.")
    margin: Margin | None = Field(None, description="`null` is the default.")
    serve: Text | None = Field(None, description="Gives everyone this arm. `null` resumes.")


def apply_change(experiment: Experiment, change: SessionChange, now: float) -> None:
    """Make all of a change, or none of it if a part is refused."""
    arms, settings = experiment.arms, experiment.settings
    control, serving = settings.control, settings.serving
    if change.control is not None:
        control = arms.find(change.control, "control")
    if "serve" in change.model_fields_set:
        serving = None if change.serve is None else arms.find(change.serve, "serve")
    if serving is not None and not arms.active[serving]:
        raise StateConflict(
            f"serve names {quoted(change.serve)}, which is retired: add it again first."
        )
    experiment.spec.check_margin(change.margin)
    outcomes = {outcome.name: outcome for outcome in experiment.outcomes}
    for name in change.metrics.keys() - outcomes.keys():
        raise InvalidInput(f"metrics: {quoted(name)} is not one of the session's.")
    if change.policy:
        options = experiment.policy.checked_options(change.policy.model_dump(exclude_none=True))
        set_policy_options(experiment, options)

    if serving is None or settings.serving is None:
        settings.winner_at_conclusion = None if serving is None else experiment.judge().winner
    settings.control, settings.serving = control, serving
    if "margin" in change.model_fields_set:
        settings.margin = experiment.spec.margin_or_default(change.margin)
    if change.traffic is not None:
        settings.traffic = change.traffic
    if change.reward:
        experiment.reward.configure(now, change.reward.model_dump())
    for name, changed in change.metrics.items():
        outcomes[name].configure(now, changed.model_dump(exclude_none=True))
    experiment.guardrails.expire()
