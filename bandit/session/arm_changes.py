"""Adds and retires a running session's arms. After a BanditError, nothing has changed."""

from typing import Any

import numpy as np

from bandit.arms.inputs import NO_VALUE, Numbers, Payloads, as_vector, check_name
from bandit.errors import InvalidInput, StateConflict
from bandit.experiment import Experiment
from bandit.report.build import check_report_size
from solvers.quoting import quoted


def add_arm(
    experiment: Experiment, name: str, vector: Numbers | None, share: float | None, value: Any
) -> bool:
    """Add an arm or bring a retired one back. Return False if it was active already."""
    arms, spec, payloads = experiment.arms, experiment.spec, experiment.payloads
    refuse_for_candidates(experiment, "arm")
    arm, vectors = arms.index.get(name), arms.vectors
    _check_value(payloads, arm, value)
    if arm is None or not arms.active[arm]:
        check_report_size(len(arms.live) + 1, len(experiment.outcomes) - 1, "arms")
    options = experiment.policy.options_with(len(arms) if arm is None else arm, share)
    if arm is None:
        if spec.factors:
            raise InvalidInput(
                f"arm: {quoted(name[:200])} is no combination of this session's factors."
            )
        check_name(name)
        features = as_vector(vector, vectors)
        spec.check_arms(np.vstack([vectors, features]), len(arms.live) + 1)
        arm = len(arms)
        arms.add(name, features)
        if payloads:
            payloads.add(value)
    else:
        if vector is not None and (as_vector(vector, vectors) != vectors[arm]).any():
            raise StateConflict(f"vector differs from the one that arm {quoted(name)} already has.")
        if arms.active[arm]:
            return False
        spec.check_arms(vectors, len(arms.live) + 1)
        arms.set_active(arm, True)
    set_policy_options(experiment, options)
    _follow(experiment, arm)
    return True


def retire_arm(experiment: Experiment, name: str) -> bool:
    """Stop serving an arm and keep its history. Return False if it was retired already."""
    refuse_for_candidates(experiment, "arm")
    arms = experiment.arms
    arm = arms.find(name)
    if arm == experiment.settings.serving:
        raise StateConflict(
            f"arm {quoted(name)} is served to everyone: first serve another arm, or reopen the "
            "test (`serve`)."
        )
    if arm == experiment.settings.fallback and experiment.settings.traffic < 1 and arms.active[arm]:
        raise StateConflict(
            f"arm {quoted(name)} is for the units outside the ramp: first give them another arm "
            "(`fallback`)."
        )
    if arms.live.tolist() == [arm]:
        raise StateConflict(f"arm {quoted(name)} is the last active arm: add another first.")
    if not arms.active[arm]:
        return False
    arms.set_active(arm, False)
    _follow(experiment, arm)
    return True


def refuse_for_candidates(experiment: Experiment, field: str) -> None:
    """Raise InvalidInput about `field` if the session's arms come with each request."""
    if experiment.arms.are_candidates:
        raise InvalidInput(
            f"{field}: this session has no arms of its own, as each request brings its candidates."
        )


def set_policy_options(experiment: Experiment, options: dict[str, Any]) -> None:
    """Apply already validated changes to the options of a running policy."""
    policy = experiment.policy
    policy.options = policy.options.model_copy(update=options)
    experiment.settings.options |= options
    policy.drop_cache()


def _check_value(payloads: Payloads | None, arm: int | None, value: Any) -> None:
    if payloads is None:
        if value is not NO_VALUE:
            raise InvalidInput("value cannot be used, as the session has no values.")
    elif arm is None:
        if value is NO_VALUE:
            raise InvalidInput("value is required, as this session's other arms have one.")
        payloads.check_room(value)
    elif value is not NO_VALUE and value != payloads.values[arm]:
        raise StateConflict("value differs from the one that this arm already has.")


def _follow(experiment: Experiment, arm: int) -> None:
    experiment.sync_outcomes_with_arms()
    experiment.model.arms_changed(arm)
    experiment.policy.drop_cache()
    if experiment.arms.active[arm]:  # a new rival, against which nothing has been checked
        experiment.adviser.advised = None
    experiment.review_advice()
