"""What `thompson` and `top_two` share: a posterior for each arm, about its adjusted mean."""

import numpy as np

from bandit.arms.split import Split
from bandit.inference.pair import LONGEST_WAIT
from bandit.inference.sequences import FEWEST_NONZERO
from bandit.policies.common.base import Draw
from bandit.policies.common.matching import Options, ProbabilityMatching
from bandit.policies.common.posterior import best_of_betas, best_of_normals
from bandit.rewards.bounded import Binary
from solvers.numerics.arrays import Flags, Floats, Ints


class IndependentArms(ProbabilityMatching[Options]):
    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[Draw]:
        return [Draw(self.split_for(rng, allowed, context) or Split.over(allowed), count)]

    def weights(
        self, rng: np.random.Generator, allowed: Ints, context: Floats | None
    ) -> Floats | None:
        counts, means = self.comparison.means(allowed, remembered=True)
        if isinstance(self.arms.family, Binary):
            return self.allocate(allowed, self.chances_of_rates(rng, counts, means))
        known = (counts > 0) & ~self._too_early(allowed)
        if not known.any():
            return None
        family, among = self.arms.family, allowed[known]
        sigmas = family.sigma or self.arms.estimated_sigmas(among)
        if sigmas is None and (sigmas := family.fixed_sigma) is None:
            return None
        chances = best_of_normals(rng, means[known], sigmas / np.sqrt(counts[known]))
        # An arm that cannot be judged yet keeps an even share.
        weights = np.full(len(allowed), 1 / len(allowed))
        weights[known] = self.allocate(among, chances) * len(among) / len(allowed)
        return weights

    def chances_of_rates(self, rng: np.random.Generator, counts: Floats, rates: Floats) -> Floats:
        """Each arm's chance of being the best, from a uniform prior."""
        return best_of_betas(rng, counts * rates, counts * (1 - rates))

    def allocate(self, arms: Ints, chances: Floats) -> Floats:
        """The arms' shares, given their chances of being the best."""
        return chances

    def _too_early(self, allowed: Ints) -> Flags:
        """Arms with too few sales to tell rare, large rewards from poor ones.

        The wait ends once the best seller would have sold `LONGEST_WAIT` times in their place.
        """
        family, tally = self.arms.family, self.arms.tally
        if family.has_light_tails:
            return np.zeros(len(allowed), dtype=bool)
        counts, sales = tally.count[allowed], tally.nonzero[allowed]
        fastest = (sales / np.maximum(counts, 1)).max()
        waiting: Flags = (sales < FEWEST_NONZERO) & (fastest * counts < LONGEST_WAIT)
        return waiting
