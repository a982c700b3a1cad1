"""The model of independent arms: each has its own posterior, centred on its adjusted mean."""

import numpy as np

from bandit.inference.confidence_sequences import FEWEST_NONZERO
from bandit.inference.pair import LONGEST_WAIT
from bandit.models.base import Model
from bandit.models.posterior import best_of_betas, best_of_normals
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints


def pooled_prior(hits: float, views: float, events: float) -> tuple[float, float]:
    """Return a prior for success rates: the rate of all arms together, and its weight in trials.

    The weight is the number of trials in which the rarer outcome would occur `events` times.
    """
    rate = (hits + 0.5) / (views + 1)
    return rate, events / min(rate, 1 - rate)


class IndependentArms(Model):
    """A model in which each arm's posterior depends only on its own count, mean and spread."""

    def known(self, allowed: Ints) -> Ints:
        """Return those of the allowed arms that have enough rewards for a posterior.

        If rewards may be rare and large, an arm needs ten that are not 0. That is waived once its
        pulls would have given `LONGEST_WAIT` of them, at the highest rate that any arm has.
        """
        if isinstance(self.family, Binary):
            return allowed
        is_known = self.evidence.means(allowed, remembered=True)[0] > 0
        if not self.family.has_light_tails:
            counts, sales = self.evidence.tally.count[allowed], self.evidence.tally.nonzero[allowed]
            fastest = (sales / np.maximum(counts, 1)).max()
            is_known &= (sales >= FEWEST_NONZERO) | (fastest * counts >= LONGEST_WAIT)
        known: Ints = allowed[is_known]
        return known

    def chances(
        self, rng: np.random.Generator, known: Ints, prior_events: float = 0.0
    ) -> Floats | None:
        """Return each arm's posterior probability of being best, or None if the noise is unknown.

        Binary rewards have a uniform prior. With `prior_events`, the prior is instead centred on
        all arms' pooled rate r, and is worth `prior_events`/min(r, 1 − r) trials.
        """
        counts, means = self.evidence.means(known, remembered=True)
        means = self.evidence.merits(means)
        if not isinstance(self.family, Binary):
            sigmas = self.family.sigma or self.estimated_sigmas(known)
            if sigmas is None and (sigmas := self.family.fixed_sigma) is None:
                return None
            return best_of_normals(rng, means, sigmas / np.sqrt(counts))
        if not prior_events:
            return best_of_betas(rng, counts * means, counts * (1 - means))
        pooled, prior = pooled_prior(float(counts @ means), sum(counts.tolist()), prior_events)
        views = counts + prior
        # Such a Beta posterior of n views is close to normal in arcsin √rate, with variance 1/4n.
        angles = np.arcsin(np.sqrt((counts * means + prior * pooled) / views))
        return best_of_normals(rng, angles, 0.5 / np.sqrt(views))

    def estimated_sigmas(self, among: Ints) -> Floats | None:
        """Estimate these arms' standard deviations, or return None if it is too early.

        Each arm needs two rewards, and the rewards must not all be the same.
        """
        tally = self.evidence.tally
        if tally.count[among].min() < 2:
            return None
        sigmas = tally.sigmas(among)
        return sigmas if sigmas[0] > 0 else None
