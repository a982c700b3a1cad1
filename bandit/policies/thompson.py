"""Thompson sampling over independent arms, plain and in a top-two form that decides sooner."""

from typing import ClassVar, Literal

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import Share
from bandit.models.base import Draw
from bandit.models.independent import IndependentArms, pooled_prior
from bandit.policies.base import PolicyOptions
from bandit.policies.challenge import challengers, readiness
from bandit.policies.sampling import Options, SamplingOptions, SamplingPolicy
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints

# These were tuned on real headline tests, and on the views that a winner takes.
_PRIOR_EVENTS = 4.0
_SHARPENING_POWER = 1.5


class ThompsonOptions(SamplingOptions):
    """Thompson sampling: serves each arm with its probability of being the best.

    It is slow to name a winner.
    """

    type: Literal["thompson"] = "thompson"


class Thompson(SamplingPolicy[Options, IndependentArms]):
    """Thompson sampling: serves each arm with its posterior probability of being the best."""

    options_model: ClassVar[type[PolicyOptions]] = ThompsonOptions

    def new_model(self) -> IndependentArms:
        return IndependentArms(self.evidence)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        return Draw(self.split_for(rng, allowed, visit) or Propensities.over(allowed), count)

    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        known = self.model.known(allowed)
        shares = self.known_arm_shares(rng, known) if len(known) else None
        if shares is None or known is allowed:
            return shares
        # An arm that cannot be judged yet keeps an even share.
        weights = np.full(len(allowed), 1 / len(allowed))
        weights[allowed.searchsorted(known)] = shares * len(known) / len(allowed)
        return weights

    def known_arm_shares(self, rng: np.random.Generator, known: Ints) -> Floats | None:
        """Return traffic shares for arms that have a posterior, or None if the noise is unknown."""
        return self.model.chances(rng, known)


class TopTwoOptions(SamplingOptions):
    """Serves the likely best arm, and tests it against its closest rivals until it has beaten
    them. It earns as much as `thompson` and decides far sooner. The default for named arms."""

    type: Literal["top_two"] = "top_two"
    floor: Share = 0.02
    """The part of the traffic that is always split evenly."""
    challenge: Share = 0.2
    """The part of the traffic for the leader's rivals, until the test can stop. More decides
    sooner, and loses more reward meanwhile. For `revenue` with no `cap`, it is 0.35 by default."""


class TopTwo(Thompson[TopTwoOptions]):
    """Top-two Thompson sampling: serves the likely best arm, and reserves a share for rivals.

    Plain Thompson sampling starves the runner-up, whose rewards are needed to prove a winner.
    """

    options_model = TopTwoOptions

    def prior_views(self, arms: Ints) -> float:
        evidence = self.evidence
        if not (evidence.compares_pairs and isinstance(evidence.family, Binary)):
            return 0.0
        sums = evidence.recent or evidence.tally
        views = sum(sums.count[arms].tolist())
        hits = min(max(sum(sums.total[arms].tolist()), 0.0), views)  # faded sums can overshoot
        return pooled_prior(hits, views, _PRIOR_EVENTS)[1]

    def known_arm_shares(self, rng: np.random.Generator, known: Ints) -> Floats | None:
        """Return traffic shares: sharpened Thompson sampling, plus some for the leader's rivals.

        The shares are (1 − β)·w + β·h. Here w is proportional to each arm's probability of being
        best raised to 1.5, and h favours the closest rivals. β grows from 0 to the option
        `challenge` as the first rewards come.
        """
        if not self.evidence.compares_pairs:
            return super().known_arm_shares(rng, known)
        if (chances := self.model.chances(rng, known, _PRIOR_EVENTS)) is None:
            return None
        sharpened = chances**_SHARPENING_POWER
        sharpened /= sum(sharpened.tolist())
        rivals = challengers(self.evidence, known, sharpened, self.constraints.awaits_stop)
        if rivals is None:
            return sharpened
        challenge = self.options.challenge * readiness(self.evidence, known, len(known))
        mixed: Floats = (1 - challenge) * sharpened + challenge * rivals
        return mixed
