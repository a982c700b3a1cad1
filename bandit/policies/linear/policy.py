"""What LinUCB and linear Thompson sampling share: a linear model, and its warm-up."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from bandit.arms.split import Split
from bandit.fields import refusal
from bandit.inference.progress import ModelEstimates, WarmUp
from bandit.policies.common.base import Draw, Options, Policy, PolicyOptions, SessionTraits
from bandit.policies.linear.contextual import ContextModel
from bandit.policies.linear.model import LinearModel
from bandit.policies.linear.shared import SharedModel
from solvers.numerics.arrays import Floats, Ints


class LinearOptions(PolicyOptions):
    takes_vectors: ClassVar[bool] = True
    takes_context: ClassVar[bool] = True

    def check(self, traits: SessionTraits) -> None:
        if not traits.has_vectors and not traits.context_size:
            raise refusal(
                f"arms must be vectors for policy.type {self.type}, unless context_size is given, "
                "or attributes."
            )


class LinearPolicy(Policy[Options]):
    stored: ClassVar[Mapping[str, str]] = {"model": "model"}
    counts_pending: ClassVar[bool] = False
    slope_caution: ClassVar[float]  # see `shrunk_prior`

    def start(self) -> None:
        super().start()
        arms, traits = self.arms, self.traits
        self.model: LinearModel = (
            ContextModel(arms, traits.context_size, self.counts_pending, self.slope_caution)
            if traits.context_size
            else SharedModel(arms)
        )

    @property
    def learner(self) -> LinearModel:
        return self.model

    @abstractmethod
    def exploit(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[int] | Split | None:
        """Arms or a split from the model's predictions, or None if it has none yet."""

    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[Draw]:
        planned = self.model.planned_pulls(count, allowed)
        draws = [Draw.of(planned)] if planned else []
        if rest := count - len(planned):
            source = self.exploit(rng, rest, allowed, context) or self.model.explore(allowed)
            draws.append(Draw(source, rest, self.model.mark))
        return draws

    def estimates(self) -> ModelEstimates:
        return self.model.estimates()

    def progress(self) -> WarmUp | None:
        return WarmUp() if self.model.shares() and not self.traits.context_size else None
