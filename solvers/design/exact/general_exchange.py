"""Exact designs that the compiled search cannot take: for stacks, a spend, or subjects."""

from typing import TYPE_CHECKING

import numpy as np

from solvers.design.exact.exchange import Exchange
from solvers.design.exact.general_search import AFFORDABLE, GeneralSearch
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.space import DesignSpace

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint

_TYPICAL_RUNS = 40


class GeneralExchange(Exchange):
    """The exchange algorithm for problems with costs, subjects, several guesses or several rows."""

    _work = 5e5

    @staticmethod
    def is_needed(space: DesignSpace) -> bool:
        """Whether the problem has costs, subjects or stacked arms, and so needs this class."""
        return space.is_stacked or space.costs is not None or space.limits.choices is not None

    def _shortlist(self, swaps: int) -> Ints:
        space = self._guidance.space
        if space.limits.choices is not None:
            return np.arange(len(space.arms))
        return self._guidance.candidates(_TYPICAL_RUNS, swaps)

    def _use(self, arms: Ints) -> None:
        space = self._guidance.space
        super()._use(arms)
        caps = self._candidates.limits.caps
        most = space.pulls_bought(
            arms, self._budget * (np.ones(len(arms)) if caps is None else caps)
        )
        self._most = np.floor(most * AFFORDABLE).astype(np.int64)
        self._ideal = space.pulls_bought(arms, self._budget * self._weights)
        self._choices = space.limits.choices
        self._search = GeneralSearch(
            self._candidates,
            self._weights,
            self._costs / self._budget,
            self._most,
            space.costs is not None,
            self._choices,
        )
        self._start_work = 500 + (3 * self._budget if self._choices else 0)

    def _totals(self) -> "LinearConstraint":
        from scipy.optimize import LinearConstraint
        from scipy.sparse import csr_array

        if self._choices is not None:
            sums = csr_array((self._costs, (self.arms // self._choices, self.arms)))
            return LinearConstraint(sums, 1, 1)
        if self._guidance.space.costs is None:
            return super()._totals()
        return LinearConstraint(self._costs, 0, self._budget)

    def _rounded(self) -> Ints:
        if self._choices is not None:
            return self._assigned()
        pulls = np.minimum(np.floor(self._ideal * AFFORDABLE).astype(np.int64), self._most)
        return self._filled(pulls, self._ideal - pulls)

    def _random_start(self, afresh: bool, daring: bool) -> Ints:
        if self._choices is not None:
            return self._assigned()
        random, support = self._random, np.count_nonzero(self._weights)
        if afresh or self.best is None:
            kept = np.floor(self._ideal * max(1 - 3 * support / (self._ideal.sum() + 1), 0))
        else:
            dropped = random.choice(np.flatnonzero(self.best), random.integers(2, 6))
            kept = np.maximum(self.best - np.bincount(dropped, minlength=len(self.arms)), 0)
        odds = self._weights + (1 if daring else 0.1) / len(self.arms)
        pulls = np.minimum(kept.astype(np.int64), self._most)
        return self._filled(pulls, odds / random.exponential(size=len(odds)))

    def _filled(self, pulls: Ints, priorities: Floats) -> Ints:
        """Add pulls by priority, in even turns, until the budget affords no more."""
        order = np.argsort(-priorities, kind="stable")
        left = self._budget * AFFORDABLE - float(pulls @ self._costs)
        while len(order := order[(pulls < self._most)[order] & (self._costs[order] <= left)]):
            turns = max(int(left / self._costs[order].sum()), 1)
            added = np.minimum(turns, (self._most - pulls)[order])
            fits = np.cumsum(added * self._costs[order]) <= left
            added[0], fits[0] = added[0] if fits[0] else 1, True
            pulls[order[fits]] += added[fits]
            left -= float(added[fits] @ self._costs[order[fits]])
        return pulls

    def _assigned(self) -> Ints:
        """Take the subjects in a random order, and give each the treatment that is most behind."""
        shares = np.where(self._most > 0, self._ideal, -np.inf).reshape(-1, self._choices or 1)
        pulls, behind = np.zeros(shares.shape, dtype=np.int64), np.zeros(shares.shape[1])
        for subject in self._random.permutation(len(shares)).tolist():
            treatment = int((behind + shares[subject]).argmax())
            behind += np.maximum(shares[subject], 0)
            behind[treatment] -= 1
            pulls[subject, treatment] = 1
        return pulls.ravel()

    def _spanning(self, priorities: Floats) -> Ints:
        heavy = np.flatnonzero((self._weights > 0) & (self._most > 0))
        least = np.zeros(len(self.arms), dtype=np.int64)
        least[heavy[self._guidance.space.arms.spanning(self.arms[heavy], 1e-8)[0]]] = 1
        return least
