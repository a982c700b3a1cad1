"""Finds the smallest design at which every term's test has the requested power."""

import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import scipy

from solvers.answers.design import MAX_LISTED_RUNS
from solvers.design.result import SolveProgress
from solvers.errors import InvalidProblem, ProblemTooLarge, TooFewRuns
from solvers.plans.description import power_of
from solvers.plans.plan import DesignRequest, OnPlan, Plan
from solvers.requests.parts import MAX_SEARCHED_RUNS
from solvers.stopping import ShouldStop

# One run fewer may fail where two fewer, being balanced, do not.
_FURTHER_TRIES = 2
_LUMPY_BELOW = 50
_MOST_GROWTH = 30


class FewestRuns:
    """A search for the smallest design at which every term's test has the requested power.

    Each size that is tried gets its own optimal design. A size counts blocks if there are any, and
    otherwise runs.
    """

    def __init__(self, request: DesignRequest, sized: Callable[..., Plan]) -> None:
        """Take the request, and `sized`: a function that solves it with some fields overridden."""
        spec = request.spec
        assert spec.power is not None
        self._request, self._spec, self._sized, self._wanted = request, spec, sized, spec.power
        if spec.blocks is not None and not 0 < spec.size <= MAX_SEARCHED_RUNS // 2:
            raise InvalidProblem(
                f"blocks.sizes: give the runs in a block, up to {MAX_SEARCHED_RUNS // 2:,}."
            )
        self._pattern = (spec.blocks.sizes or []) if spec.blocks else []
        self._powers: dict[int, float] = {}  # the weakest term's, by size
        self._found: Plan | None = None

    def solve(self, should_stop: ShouldStop, on_found: OnPlan) -> Plan:
        """Return the smallest design found that reaches the requested statistical power.

        Along the way, `on_found` is called with each new smallest design that reaches it.
        """
        most = MAX_SEARCHED_RUNS // max(self._pattern) if self._pattern else MAX_LISTED_RUNS
        request, space = self._request, self._request.space
        if self._spec.max_pulls is not None and (space is None or space.is_listable):
            most = min(
                most, self._spec.max_pulls * len(request.pool()) // max(self._pattern or [1])
            )
        short, enough, size = 0, most + 1, min(2 if self._pattern else 8, most)
        while size and not (should_stop() and self._powers):
            if self._is_enough(size, on_found):
                enough = size
            elif size < enough:
                short = max(short, size)
            if short >= most:
                raise ProblemTooLarge(
                    f"power: {self._runs(most):,} runs reach only {self._powers[most]:.2g}; "
                    "ask for a larger effect, or drop a term."
                )
            size = self._next_size(short, enough, size)
        if self._found is None:
            raise InvalidProblem("time_limit: it ended before any design had the power; raise it.")
        return self._found.stopped() if size else self._found

    def _next_size(self, short: int, enough: int, last: int) -> int:
        """Return the next design size to try, or 0 when the search is done.

        `short` is the largest size known to lack the power, and `enough` the smallest known to have
        it. The guess extrapolates from the `last` size's power, by the sample-size formula for a
        z-test. Once `short` and `enough` are adjacent, a few smaller sizes may be tried, as power
        is uneven in small designs.
        """
        if enough - short <= 1:
            below = range(enough - 1, max(enough - 2 - _FURTHER_TRIES, 0), -1)
            is_lumpy = self._runs(enough) < _LUMPY_BELOW and not self._pattern
            return next((size for size in below if is_lumpy and size not in self._powers), 0)
        power, limit = self._powers[last], -float(scipy.special.ndtri(self._spec.delta / 2))
        guess = 2.0 * last if self._found is None else (short + enough) / 2
        if 0 < power < 0.9999 and len(self._powers) < 8:
            reached = max(limit + float(scipy.special.ndtri(power)), 0.01)
            growth = min(
                ((limit + float(scipy.special.ndtri(self._wanted))) / reached) ** 2, _MOST_GROWTH
            )
            # With few runs, it is mostly degrees of freedom that are lacking.
            guess = last * (min(growth, 2) if self._runs(last) < _LUMPY_BELOW else growth)
        return min(max(math.ceil(guess), short + 1), enough - 1)

    def _is_enough(self, size: int, on_found: OnPlan) -> bool:
        spec, self._powers[size] = self._spec, 0.0
        is_one_block = self._pattern and size == 1 and spec.existing is None
        if is_one_block or self._runs(size) <= (spec.center_points or 0):
            return False
        sized: dict[str, Any] = {"budget": size, "rounding": "exact"}
        if spec.blocks is not None:
            sized = {"blocks": spec.blocks.model_copy(update={"sizes": self._sizes(size)})}
        try:
            plan = self._sized(**sized)
        except TooFewRuns:
            return False
        if not (power := power_of(plan)) or plan.result.rank < plan.pool.vectors.shape[1]:
            raise InvalidProblem(
                "power: some term cannot be told from the others however many runs there are, or "
                "there is none; change the model."
            )
        self._powers[size] = min(term.power or 0 for term in power)
        if self._powers[size] < self._wanted:
            return False
        self._found = plan
        on_found(SolveProgress(len(self._powers), plan.result.efficiency or 0, True, plan.stopped))
        return True

    def _sizes(self, count: int) -> list[int]:
        return list(islice(cycle(self._pattern), count))

    def _runs(self, size: int) -> int:
        return sum(self._sizes(size)) if self._pattern else size
