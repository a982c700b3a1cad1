"""Exact designs with costs, subjects or stacked arms, which the compiled search cannot take."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.exact.exchange import Exchange
from solvers.design.exact.tabu import Allowance
from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.design_space import DesignSpace, Subproblem
from solvers.numerics.linalg import inverse_root, qr_triangle

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint

_TYPICAL_RUNS = 40  # sizes the list of candidates, as a spend does not fix the number of runs
_AFFORDABLE = 1 + 1e-12  # costs that add up to the spend may pass it by rounding

_MOST_PULLED, _MOST_OTHERS = 150, 300  # arms in one window
_LOOKS = 8, 96  # the fewest and the most moves that are scored exactly at each step
_LOOKED_AT = 20_000  # entries of M, in all
_PATIENCE = 12  # steps without a better design
_TRACE = 1e-9  # of the typical information, which lets the search pass through singular designs


class GeneralExchange(Exchange):
    """The exchange algorithm for exact designs that the compiled search cannot handle.

    Those have costs, subjects to assign, several guesses at the model, or several rows per arm.
    """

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
        self._most = np.floor(most * _AFFORDABLE).astype(np.int64)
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
        pulls = np.minimum(np.floor(self._ideal * _AFFORDABLE).astype(np.int64), self._most)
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
        """Add pulls to the arms in turn, in order of priority, until the budget is used up."""
        order = np.argsort(-priorities, kind="stable")
        left = self._budget * _AFFORDABLE - float(pulls @ self._costs)
        while len(order := order[(pulls < self._most)[order] & (self._costs[order] <= left)]):
            turns = max(int(left / self._costs[order].sum()), 1)
            added = np.minimum(turns, (self._most - pulls)[order])
            fits = np.cumsum(added * self._costs[order]) <= left
            added[0], fits[0] = added[0] if fits[0] else 1, True
            pulls[order[fits]] += added[fits]
            left -= float(added[fits] @ self._costs[order[fits]])
        return pulls

    def _assigned(self) -> Ints:
        """Assign one treatment to each subject, keeping the totals close to the optimal weights.

        Subjects are taken in a random order, and each gets the treatment that is furthest below its
        due share. The result is a count of pulls, 0 or 1, for each pair of subject and treatment.
        """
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


@dataclass(frozen=True)
class _Moves:
    """Candidate exchanges: each takes `fewer` pulls from arm `out` and adds `more` to `into`."""

    out: Ints
    fewer: Ints
    into: Ints
    more: Ints

    def some(self, which: Ints) -> "_Moves":
        return _Moves(self.out[which], self.fewer[which], self.into[which], self.more[which])

    def change(self, per_pull: Floats) -> Floats:
        """Return how much each exchange would change a total, such as the design's cost.

        `per_pull` has what one pull of each arm adds to the total, with the arms on its last axis.
        """
        return per_pull[..., self.into] * self.more - per_pull[..., self.out] * self.fewer


@dataclass(frozen=True)
class GeneralSearch:
    """A tabu search for exact designs under any criterion, which also handles costs and subjects.

    An exchange may trade several cheap pulls for an expensive one. Each step ranks all exchanges by
    a second-order approximation of the criterion, and scores the best few exactly.
    """

    candidates: Subproblem
    weights: Floats  # the optimal weights of the candidates
    shares: Floats  # the share of the budget that one pull of each arm takes
    most: Ints
    is_spending: bool  # whether the number of pulls is free
    choices: int | None  # the treatments per subject

    def run(
        self,
        criterion: Criterion,
        pulls: Ints,
        random: np.random.Generator,
        allowance: Allowance,
        shakes: int,
    ) -> Ints:
        """Improve the design `pulls` by tabu search, and return the best design found.

        A large pool is searched a few hundred arms at a time.
        """
        odds = self.weights + 0.01 / len(pulls)
        typical = qr_triangle(self.candidates.completed().weighted_rows(odds))
        pulls, patience = pulls.copy(), _PATIENCE + 2 * shakes
        while True:
            window = self._window(pulls, odds, random)
            staying = pulls * self.shares
            staying[window] = 0
            held = np.flatnonzero(staying)
            part, limits = self.candidates.on(window), self.candidates.limits
            base = self.candidates.on(held).weighted_rows(staying[held]) if len(held) else part.base
            search = _WindowSearch(
                criterion,
                replace(part, base=qr_triangle(base, typical * np.sqrt(_TRACE))),
                typical,
                self.shares[window],
                self.most[window],
                limits.ends - (limits.matrix @ staying)[:, None],
                _AFFORDABLE - float(staying.sum()) if self.is_spending else None,
                window // self.choices if self.choices else 0 * window,
            )
            before = pulls[window]
            pulls[window] = search.run(before.copy(), random, allowance, patience)
            is_whole = len(window) == len(pulls)
            if is_whole or np.array_equal(before, pulls[window]) or allowance.is_spent():
                return pulls

    def _window(self, pulls: Ints, odds: Floats, random: np.random.Generator) -> Ints:
        pulled = random.permutation(np.flatnonzero(pulls))[:_MOST_PULLED]
        is_open = (self.most > 0) & (pulls == 0)
        if self.choices is not None:
            is_open &= np.isin(np.arange(len(pulls)) // self.choices, pulled // self.choices)
        others = np.flatnonzero(is_open)
        if len(pulls) <= _MOST_PULLED + _MOST_OTHERS and len(pulled) == np.count_nonzero(pulls):
            return np.arange(len(pulls))
        draws = odds[others] / random.exponential(size=len(others))
        return union(pulled, others[largest(draws, _MOST_OTHERS)])


@dataclass(frozen=True)
class _WindowSearch:
    """One tabu search that exchanges pulls within a subset of the arms, leaving the rest fixed."""

    criterion: Criterion
    arms: Subproblem
    typical: Floats  # a root of the information of a good design
    shares: Floats
    most: Ints
    ends: Floats  # the least and the most of each constraint's total
    money: float | None  # the share of the spend that these arms may take
    owners: Ints  # a pull may only move between arms of one owner

    def run(
        self, pulls: Ints, random: np.random.Generator, allowance: Allowance, patience: int
    ) -> Ints:
        best, best_score, best_step = pulls.copy(), -np.inf, 0
        enters_from, leaves_from = np.zeros((2, len(pulls)), dtype=np.int64)
        per_pull, entries = self.arms.limits.matrix * self.shares, self.typical.size
        looks = int(np.clip(_LOOKED_AT // entries, *_LOOKS))
        step, strictness, matrices = 0, 1.0, math.prod(self.typical.shape[:-2])
        while (step := step + 1) - best_step <= patience + 1:
            rows, totals = self.arms.weighted_rows(pulls * self.shares), per_pull @ pulls
            root = inverse_root(rows)
            score = float(np.log(self.criterion.score_of_root(root)))
            obeys = not self._excess(totals[:, None]).any()
            if obeys and score > best_score + 1e-9:
                best, best_score, best_step = pulls.copy(), score, step
            moves = self._moves(pulls)
            if allowance.is_spent() or not len(moves.out):
                break
            # Breaking a limit on the way may lead to a better design that keeps it.
            strictness = min(strictness * (0.7 if obeys else 2), 1e12)
            penalties = strictness * self._excess(totals[:, None] + moves.change(per_pull))
            rough = self._rough_gains(moves, rows, int(pulls.sum())) - penalties
            is_tabu = (moves.fewer > 0) & (leaves_from[moves.out] > step)
            is_tabu |= (moves.more > 0) & (enters_from[moves.into] > step)
            picked = union(largest(rough, looks // 4), largest(rough - 1e9 * is_tabu, looks))
            scores = self._scores_after(moves.some(picked), root) - penalties[picked]
            is_record = (scores > best_score + 1e-9) & (penalties[picked] == 0)
            scores[is_tabu[picked] & ~is_record] -= 1e6
            at = picked[scores.argmax()]
            pulls[moves.out[at]] -= moves.fewer[at]
            pulls[moves.into[at]] += moves.more[at]
            tenure = 1 + int(6 * random.random())
            enters_from[moves.out[at]] = step + 1 + min(2 * tenure, len(pulls) // 2)
            leaves_from[moves.into[at]] = step + 1 + min(tenure, int(pulls.sum()) // 2)
            allowance.work -= 400 + 0.05 * len(rough) * (1 + 0.2 * len(totals))
            allowance.work -= matrices * (3 * len(picked) + 0.2 * len(pulls))
            allowance.work -= entries * (0.03 * len(picked) + 1e-5 * len(pulls) ** 2)
        return best

    def _excess(self, totals: Floats) -> Floats:
        beyond = np.maximum(self.ends[:, :1] - totals, totals - self.ends[:, 1:])
        return np.asarray(np.maximum(beyond, 0).sum(axis=0))

    def _moves(self, pulls: Ints) -> _Moves:
        """List the candidate changes to a design: each transfer of one pull from an arm to another.

        With a limit on spending, a transfer may take or add several pulls, and pulls may also be
        simply added or removed.
        """
        pulled, room = np.flatnonzero(pulls), self.most - pulls
        is_pair = (self.owners[pulled, None] == self.owners) & (room > 0)
        is_pair[np.arange(len(pulled)), pulled] = False
        out, into = np.nonzero(is_pair)
        out, ones = pulled[out], np.ones(len(out), dtype=np.int64)
        if self.money is None:
            return _Moves(out, ones, into, ones)
        left, open_arms = self.money - float(pulls @ self.shares), np.flatnonzero(room > 0)
        fewer = np.maximum(np.ceil((self.shares[into] - left) / self.shares[out]), 1)
        more = np.minimum((left + fewer * self.shares[out]) // self.shares[into], room[into])
        added = np.minimum(left // self.shares[open_arms], room[open_arms])
        trades = np.array([out, fewer, into, ones])
        kinds = [
            trades,
            np.array([out, fewer, into, more])[:, more > 1],
            np.array([open_arms, 0 * added, open_arms, added])[:, added > 1],
            np.array([open_arms, 0 * added, open_arms, 0 * added + 1])[:, added > 0],
            np.array([pulled, 0 * pulled + 1, pulled, 0 * pulled]),
        ]
        listed = np.hstack(kinds)
        return _Moves(*listed[:, listed[1] <= pulls[listed[0].astype(np.int64)]].astype(np.int64))

    def _rough_gains(self, moves: _Moves, rows: Floats, runs: int) -> Floats:
        """Estimate how much each candidate exchange of pulls would improve the criterion.

        The formula is exact for a sum of variances on arms of one row. From arm i to arm j it is
        ((1 − hᵢ)gⱼ + Hᵢⱼ − (1 + hⱼ)gᵢ) / ((1 + hⱼ)(1 − hᵢ) + hᵢⱼ²), where g and H are the
        criterion's gradient and Hessian in the weights, and h has the leverages, found from
        Hᵢᵢ = 2gᵢhᵢ.
        """
        # A little of a good design's information keeps the slopes of a poor one within reason.
        root = inverse_root(np.concatenate([rows, self.typical * np.sqrt(0.2 / (runs + 1))], -2))
        model = self.criterion.local_model(0.05)
        prices = np.maximum(model.expand(self.arms.rows, root).prices, 1e-100)
        hessian, out, into = model.curvature(), moves.out, moves.into
        leaving, entering = moves.fewer * self.shares[out], moves.more * self.shares[into]
        leverages = hessian.diagonal() / (2 * prices)
        stays, adds = np.maximum(1 - leaving * leverages[out], 0), 1 + entering * leverages[into]
        shared = hessian[np.minimum(out, into), np.maximum(out, into)] * leaving * entering
        overlap = np.abs(shared) * np.sqrt(leverages / prices)[out]
        overlap *= np.sqrt(leverages / prices)[into] / 2
        gains = stays * entering * prices[into] + shared - adds * leaving * prices[out]
        return np.asarray(gains / (stays * adds + overlap + 1e-3))

    def _scores_after(self, moves: _Moves, root: Floats) -> Floats:
        """Return the log of the design's exact score after each candidate exchange of pulls."""
        ends = np.concatenate([moves.out, moves.into])
        grams = np.moveaxis(self.arms.on(ends).grams(root), -1, 0)
        grams *= (np.append(-moves.fewer, moves.more) * self.shares[ends]).reshape(
            -1, *[1] * root.ndim
        )
        # These coordinates have M = I, and a move that leaves M singular must not round below that.
        after = (
            grams[: len(moves.out)] + grams[len(moves.out) :] + (1 + 1e-11) * np.eye(root.shape[-1])
        )
        roots = root @ np.linalg.inv(np.linalg.cholesky(after)).mT
        return np.log(np.maximum(self.criterion.scores_of_roots(roots), 1e-300))
