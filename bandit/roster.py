"""Changes to a running session's arms, and to its policy's options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.inputs import Numbers, as_vector, check_name
from bandit.arms.payloads import NO_VALUE, Payloads
from bandit.errors import InvalidInput, StateConflict
from bandit.inference.comparison import PairwiseComparison
from bandit.policies.common.base import Policy
from bandit.policies.uniform import Uniform
from bandit.report.settings import Settings
from bandit.spec import SessionSpec
from solvers.quoting import quoted


@dataclass(frozen=True)
class Roster:
    """When a method raises a BanditError, nothing has changed."""

    spec: SessionSpec
    arms: Arms
    settings: Settings
    policy: Policy[Any]
    comparison: PairwiseComparison
    payloads: Payloads | None
    compare_afresh: Callable[[], None]

    def add_arm(
        self,
        name: str,
        vector: Numbers | None = None,
        share: float | None = None,
        value: Any = NO_VALUE,
    ) -> bool:
        """Add an arm or bring a retired one back. False if it was active already."""
        arm, vectors = self.arms.index.get(name), self.arms.vectors
        self._check_value(arm, value)
        split = self._split_with(len(self.arms) if arm is None else arm, share)
        if arm is None:
            if self.spec.factors:
                raise InvalidInput(
                    f"arm: {quoted(name[:200])} is no combination of this session's factors."
                )
            check_name(name)
            features = as_vector(vector, vectors)
            self.spec.check_arms(np.vstack([vectors, features]), len(self.arms.live) + 1)
            self.arms.add(name, features)
            self.comparison.grow()
            if self.payloads:
                self.payloads.add(value)
            self._set_options({"split": split} if split else {})
            self._arms_changed(len(self.arms) - 1)
            return True
        if vector is not None and (as_vector(vector, vectors) != vectors[arm]).any():
            raise StateConflict(f"vector differs from the one that arm {quoted(name)} already has.")
        if not self.arms.active[arm]:
            self.spec.check_arms(vectors, len(self.arms.live) + 1)
            self._set_options({"split": split} if split else {})
        return self._set_active(arm, True)

    def _check_value(self, arm: int | None, value: Any) -> None:
        if self.payloads is None:
            if value is not NO_VALUE:
                raise InvalidInput("value cannot be used, as the session has no values.")
        elif arm is None:
            if value is NO_VALUE:
                raise InvalidInput("value is required, as this session's other arms have one.")
        elif value is not NO_VALUE and value != self.payloads.values[arm]:
            raise StateConflict("value differs from the one that this arm already has.")

    def _split_with(self, arm: int, share: float | None) -> list[float] | None:
        if isinstance(self.policy, Uniform):
            return self.policy.split_with(arm, share)
        if share is not None:
            raise InvalidInput(f"share is for a fixed split, not for {self.spec.policy.type}.")
        return None

    def retire_arm(self, name: str) -> bool:
        """Stop serving an arm and keep its history. False if it was retired already."""
        arm = self.arms.find(name)
        if arm == self.settings.serving:
            raise StateConflict(f"arm {quoted(name)} is served to everyone: change serve first.")
        if self.arms.live.tolist() == [arm]:
            raise StateConflict(f"arm {quoted(name)} is the last active arm: add another first.")
        return self._set_active(arm, False)

    def _set_active(self, arm: int, active: bool) -> bool:
        if self.arms.active[arm] == active:
            return False
        self.arms.set_active(arm, active)
        self._arms_changed(arm)
        return True

    def _arms_changed(self, arm: int) -> None:
        self.policy.learner.arms_changed(arm)
        self.compare_afresh()
        self.policy.drop_cache()

    def tune(self, options: Mapping[str, Any]) -> None:
        """Change options of the policy."""
        present = self.policy.options
        for name in options.keys() - type(present).model_fields.keys():
            raise InvalidInput(f"policy.{name} is not an option of {present.type}.")
        if isinstance(self.policy, Uniform):
            options = {"split": self.policy.changed_split(options["split"])}
        self._set_options(options)

    def _set_options(self, options: Mapping[str, Any]) -> None:
        self.policy.options = self.policy.options.model_copy(update=options)
        self.settings.options |= options
        self.policy.drop_cache()
