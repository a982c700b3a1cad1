"""Plans how often to pull each arm by an optimal design, and tracks the pulls against the plan.

Designs are solved apart from the session, perhaps in a worker process.
"""

import hashlib
import heapq
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandit.arms.choice import Cohort
from bandit.records import Stored
from bandit.rewards.totals import Sums, Totals
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.least_squares import Regressors
from solvers.numerics.span import find_span
from solvers.problem import DesignProblem

_TOLERANCE = 1e-3  # a plan needs no more, as its pulls are sized by the variance that it reaches
_MOST_PAIRED_CONTENDERS = 40
_SPANNING_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class PullPlan:
    """A solved optimal design: the fraction of the pulls that each arm's vector is to get."""

    key: bytes
    weights: Floats  # one for each of the request's vectors
    variance: float  # at least that of every target, with one pull shared out by the weights


@dataclass(frozen=True, eq=False)
class PlanRequest:
    """A G-optimal design problem that a policy needs solved before it can choose.

    The design over `vectors` minimises the largest variance of their predicted means, or if there
    are `contenders`, of the differences between those.
    """

    vectors: Floats
    contenders: Ints | None = None  # rows of `vectors`

    @cached_property
    def key(self) -> bytes:
        """A hash of the problem, by which its solution can be cached and recognised."""
        digest = hashlib.blake2b(self.vectors.tobytes(), digest_size=16)
        contenders = None if self.contenders is None else self.contenders.tolist()
        digest.update(repr((self.vectors.shape, contenders)).encode())
        return digest.digest()

    def solve(self) -> PullPlan:
        """Solve the design in this process."""
        pool = find_span(self.vectors).coordinates(self.vectors)
        weights = _g_optimal(pool, None)
        targets = pool
        if self.contenders is not None:
            targets = _differences(pool[self.contenders])
            if targets.any():
                # The best design for differences may be singular; this keeps the fit regular.
                focused = _g_optimal(pool, targets / np.abs(targets).max())
                weights = (1 - _SPANNING_SHARE) * focused + _SPANNING_SHARE * weights
        used = weights > 0
        variance = Regressors(pool[used], weights[used]).variances(targets).max()
        return PullPlan(self.key, weights, float(variance))


def _differences(contenders: Floats) -> Floats:
    """Return the pairwise differences of these vectors, whose variances a design is to minimise.

    With many vectors, it returns twice their deviations from the mean instead. The largest variance
    among those is an upper bound on that of any difference.
    """
    if len(contenders) > _MOST_PAIRED_CONTENDERS:
        # By the triangle inequality, and without the square of the contenders' number.
        doubled: Floats = 2 * (contenders - contenders.mean(axis=0))
        return doubled
    firsts, seconds = np.triu_indices(len(contenders), 1)
    return contenders[firsts] - contenders[seconds]


def _g_optimal(pool: Floats, targets: Floats | None) -> Floats:
    # Imported here, so that a process that only serves sessions never loads the engines.
    from solvers.solve import solve_design

    result = solve_design(DesignProblem(pool, "G", targets, tolerance=_TOLERANCE))
    weights = np.zeros(len(pool))
    weights[result.support] = result.weights
    return weights


def serve_greedily(
    index: Callable[[int, float], float], arms: Ints, pulls: Floats, count: int
) -> list[int]:
    """Choose `count` arms one by one, each time the arm with the highest score.

    `index` returns the score, given a position in `arms` and that arm's number of pulls. The
    numbers start at `pulls` and grow with each choice. Ties go to the fewest pulls, then to the
    first arm.
    """
    queue = [(-index(place, made), made, place) for place, made in enumerate(pulls.tolist())]
    if count == 1:
        return [int(arms[min(queue)[2]])]
    heapq.heapify(queue)
    places = []
    for _ in range(count):
        _, made, place = queue[0]
        places.append(place)
        heapq.heapreplace(queue, (-index(place, made + 1), made + 1, place))
    served: list[int] = arms[places].tolist()
    return served


def serve_plan(planned: Floats, made: Floats, allowed: Ints, count: int) -> list[int]:
    """Return the arms for up to `count` of the planned pulls that have not yet been made.

    Each pull goes to the allowed arm that has made the smallest fraction of its plan.
    """
    behind = allowed[(made < planned)[allowed]]
    if not len(behind):
        return []
    targets = planned[behind].tolist()
    count = min(count, int(sum(targets) - made[behind].sum()))
    return serve_greedily(lambda place, pulls: -pulls / targets[place], behind, made[behind], count)


class Quota(Sums):
    """Tracks each arm's planned pulls: how many are wanted, how many are pending, and the rewards.

    A pull that ends with no reward to count is made again.
    """

    planned: Stored[Floats]
    pending: Stored[Floats]

    def __init__(self, planned: Floats) -> None:
        super().__init__(len(planned))
        self.planned = planned
        self.pending = np.zeros(len(planned))

    def upcoming(self, count: int, allowed: Ints) -> list[int]:
        """Return the arms for up to `count` planned pulls that are neither counted nor pending."""
        return serve_plan(self.planned, self.count + self.pending, allowed, count)

    def issue(self, pulls: Mapping[int, int]) -> None:
        """Mark this many pulls of each arm as made, and waiting for their rewards."""
        for arm, count in pulls.items():
            self.pending[arm] += count

    def settle(self, cohort: Cohort) -> None:
        """Mark a group of pulls as no longer pending, and add any rewards that they got."""
        self.pending[cohort.choice.arm] -= cohort.size
        if cohort.rewards:
            self.amend(cohort.choice.arm, cohort.rewards.size, cohort.rewards.total)

    def fill(self, arm: int, rewards: Totals) -> None:
        """Let rewards from outside the session stand in for an arm's planned pulls not yet made.

        Each pull that is filled in this way counts at the mean of those rewards.
        """
        used = min(rewards.size, max(self.planned[arm] - self.count[arm] - self.pending[arm], 0))
        self.amend(arm, used, rewards.total * used / rewards.size)

    def is_met(self, among: Ints) -> bool:
        """Return whether each of these arms has a counted reward for all its planned pulls."""
        return not np.count_nonzero((self.count < self.planned)[among])
