"""The request that changes a running session's settings, and how it is applied."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from bandit.errors import InvalidInput, StateConflict
from bandit.experiment import Experiment
from bandit.fields import Duration, Margin, Name, Number, Positive, Share, StrictModel, refusal
from bandit.outcomes.outcome import Outcome
from bandit.policies.uniform import Shares
from bandit.report.build import check_report_size
from bandit.rewards.spec import (
    Aggregate,
    Goal,
    Late,
    MetricSpec,
    RewardType,
    Tolerance,
    Window,
    about_metric,
    goal_needed,
)
from bandit.session.arm_changes import refuse_for_candidates, set_policy_options
from bandit.session.observation import Text
from bandit.spec import MOST_METRICS, SessionSpec, no_guardrail
from solvers.quoting import quoted


def _refuse_fixed(given: Any, part: str, changeable: Collection[str]) -> Any:
    if isinstance(given, dict):
        for name in given:
            if name not in changeable:
                raise refusal(
                    f"{part}.{name!s:.50} cannot be changed in a running session: "
                    f"only {' and '.join(changeable)} can."
                )
    return given


class RewardChange(StrictModel):
    """A change to a running session's reward. Only its `window` can change."""

    window: Window

    @model_validator(mode="before")
    @classmethod
    def _only_these(cls, given: Any) -> Any:
        return _refuse_fixed(given, "reward", cls.model_fields)


class PolicyChange(StrictModel):
    """A change to the options of a running session's policy."""

    floor: Share | None = None
    challenge: Share | None = None
    epsilon: Share | None = None
    split: Shares | None = Field(
        None, description="The new shares of the active arms. A unit that has an arm keeps it."
    )

    @model_validator(mode="before")
    @classmethod
    def _only_these(cls, given: Any) -> Any:
        return _refuse_fixed(given, "policy", cls.model_fields)

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("give `floor`, `challenge`, `epsilon` or `split`")
        return self


_CHANGEABLE = ("window", "goal", "tolerance", "absolute_tolerance")


class MetricChange(StrictModel):
    """A change to one of a session's metrics, or a new metric if it has a new name and a `type`."""

    window: Window | None = None
    goal: Goal | None = None
    tolerance: Tolerance | None = Field(None, description="`null` removes it.")
    absolute_tolerance: Tolerance | None = Field(None, description="`null` removes it.")
    type: RewardType | None = None
    aggregate: Aggregate | None = None
    low: Number | None = None
    high: Number | None = None
    sigma: Positive | None = None
    cap: Positive | None = None
    late: Late | None = None
    default: Number | None = None

    def given(self) -> dict[str, Any]:
        """Return the fields that the request set, as a dict.

        A `null` is dropped, except for the two tolerances and `default`, where it has a meaning.
        """
        return {
            name: value
            for name, value in self.model_dump(exclude_unset=True).items()
            if value is not None or name in ("tolerance", "absolute_tolerance", "default")
        }


class SessionChange(StrictModel):
    """A change to a running session's settings. Fields that are left out stay as they are."""

    reward: RewardChange | None = None
    policy: PolicyChange | None = None
    metrics: dict[Name, MetricChange] = Field({}, max_length=MOST_METRICS)
    traffic: Share | None = Field(
        None, description="The fraction of the units that take part. Raising it only adds units."
    )
    control: Text | None = Field(None, description="The arm that lifts are measured against.")
    margin: Margin | None = Field(
        None, description="A difference too small to matter. `null` restores the default."
    )
    duration: Duration | None = Field(
        None,
        description="The seconds of traffic that advice to stop needs. `null` restores the "
        "default.",
    )
    fallback: Text | None = Field(None, description="The arm for the units that take no part.")
    serve: Text | None = Field(
        None, description="Concludes the test by giving everyone this arm. `null` resumes it."
    )

    @model_validator(mode="before")
    @classmethod
    def _only_these(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name in SessionSpec.model_fields and name not in cls.model_fields:
                how = "add or retire them one by one" if name == "arms" else "make a new session"
                raise refusal(f"{name} cannot be changed in a running session: {how}.")
        return given


def apply_change(experiment: Experiment, change: SessionChange, now: float) -> None:
    """Apply a change of settings to a running experiment: all of it, or none if any is invalid."""
    settings, spec, given = experiment.settings, experiment.spec, change.model_fields_set
    control, serving, fallback = _arms_after(experiment, change)
    spec.check_margin(change.margin)
    metrics = {str(outcome.name): outcome for outcome in experiment.outcomes[1:]}
    changed, added = {}, {}
    for name, fields in change.metrics.items():
        has_tolerance = fields.tolerance is not None or fields.absolute_tolerance is not None
        if has_tolerance and experiment.arms.are_candidates:
            raise InvalidInput(no_guardrail(name))
        if name in metrics:
            changed[name] = _checked_changes(metrics[name], fields.given())
        else:
            added[name] = _new_metric(name, fields.given())
    if len(metrics) + len(added) > MOST_METRICS:
        raise InvalidInput(f"metrics: a session may have {MOST_METRICS}, with those it has.")
    if added:
        check_report_size(len(experiment.arms.live), len(metrics) + len(added), "metrics")
    if change.policy:
        options = experiment.policy.checked_options(change.policy.model_dump(exclude_none=True))
        set_policy_options(experiment, options)

    terms = settings.control, settings.margin, settings.duration
    if serving is None or settings.serving is None:
        settings.winner_at_conclusion = None if serving is None else experiment.judge().winner
    settings.control, settings.serving, settings.fallback = control, serving, fallback
    if "margin" in given:
        settings.margin = spec.margin_or_default(change.margin)
    if "duration" in given:
        experiment.set_duration(spec.duration_or_default(change.duration))
    if change.traffic is not None:
        settings.traffic = change.traffic
    if change.reward:
        experiment.reward.configure(now, change.reward.model_dump())
    guardrails = experiment.guardrails.rules()
    for name, changes in changed.items():
        metrics[name].configure(now, changes)
    for name, metric in added.items():
        experiment.add_metric(name, metric)
    has_new_rule = not experiment.guardrails.rules() <= guardrails
    if has_new_rule or terms != (settings.control, settings.margin, settings.duration):
        experiment.adviser.advised = None  # it was given on other terms
    experiment.guardrails.expire()
    experiment.review_advice()


def _arms_after(experiment: Experiment, change: SessionChange) -> tuple[int, int | None, int]:
    """Return the control, concluded and fallback arms as they will be after this change.

    The concluded arm is the one served to everyone, or None. The fallback is served to visitors
    outside the test. An unknown or unusable arm raises an error.
    """
    arms, settings = experiment.arms, experiment.settings
    control, serving, fallback = settings.control, settings.serving, settings.fallback
    for field in ("control", "serve", "fallback"):
        if getattr(change, field) is not None:
            refuse_for_candidates(experiment, field)
    if change.control is not None:
        control = arms.find(change.control, "control")
    if "serve" in change.model_fields_set:
        serving = None if change.serve is None else arms.find(change.serve, "serve")
    if change.fallback is not None:
        fallback = arms.find(change.fallback, "fallback")
    if serving is not None and not arms.active[serving]:
        raise StateConflict(
            f"serve names {quoted(change.serve)}, which is retired: add it again first."
        )
    is_ramped = change.traffic is not None and change.traffic < 1
    if (is_ramped or change.fallback is not None) and not arms.active[fallback]:
        raise StateConflict(
            f"fallback: it is for the units outside the ramp, but {quoted(arms.names[fallback])} "
            "is "
            "retired: choose an active arm."
        )
    return control, serving, fallback


def _checked_changes(metric: Outcome, fields: dict[str, Any]) -> dict[str, Any]:
    """Validate a change to a metric, and return those of its fields that can be changed.

    Any other field must repeat its present value, or InvalidInput is raised.
    """
    name, spec = str(metric.name), metric.spec
    for field, value in fields.items():
        if field not in _CHANGEABLE and value != getattr(spec, field):
            raise InvalidInput(
                f"metrics.{name}.{field} cannot be changed: add a metric of another name."
            )
    changes = {field: value for field, value in fields.items() if field in _CHANGEABLE}
    after = spec.model_copy(update=changes)
    if isinstance(after, MetricSpec) and after.is_guardrail and not after.goal:
        raise InvalidInput(goal_needed(name))
    return changes


def _new_metric(name: str, fields: dict[str, Any]) -> MetricSpec:
    if "type" not in fields:
        raise InvalidInput(
            f"metrics: {quoted(name)} is not one of the session's; to add it, give its type."
        )
    try:
        metric = MetricSpec.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput(about_metric(error.errors()[0]["msg"], name)) from None
    if metric.is_guardrail and not metric.goal:
        raise InvalidInput(goal_needed(name))
    return metric
