"""The requests as Python calls."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, overload

from threadpoolctl import ThreadpoolController

from solvers.answers.design import Design, Evaluation
from solvers.answers.estimate import Estimate, Estimates
from solvers.estimate import estimate_model
from solvers.evaluate import evaluate_runs
from solvers.plans.description import describe
from solvers.plans.methods import load_kernels, solve
from solvers.plans.plan import Request
from solvers.requests.python_values import fields_of
from solvers.requests.spec import DesignSpec, EstimateSpec, EvaluationSpec
from solvers.stopping import Deadline, ShouldStop
from solvers.validation import validated


class Calls:
    """Each takes its request's fields as keywords, and raises InvalidProblem for bad ones.

    A pool or a table may be a NumPy array, or a pandas or Polars frame. A pool of vectors may also
    be a memory map, a SciPy sparse matrix or a Dask array, with any number of rows.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        """`clock` gives seconds, for `time_limit`."""
        self._clock = clock

    def design(self, pool: object = None, /, **fields: Any) -> Design:
        """Find an optimal design. `pool` is `arms`, or with a `model`, `candidates`.

        >>> design(factors={"temp": [150, 175, 200]}, model="quadratic", budget=6).runs
        """
        spec = validated(DesignSpec.model_validate, fields_of(fields, pool, "arms"))
        with _one_thread():
            load_kernels(request := Request.read(spec))
            return describe(solve(request, self._after(spec.seconds_allowed)))

    def evaluate(self, runs: object = None, /, **fields: Any) -> Evaluation:
        """Score a design that you already have. `runs` is a table of them, or `pulls`.

        >>> evaluate(frame, factors={"temp": [150, 175, 200]}, model="quadratic").efficiency
        """
        spec = validated(EvaluationSpec.model_validate, fields_of(fields, runs, "pulls"))
        with _one_thread():
            return evaluate_runs(spec, self._after(spec.time_limit))

    @overload
    def estimate(
        self, results: object = None, /, *, response: list[str], **fields: Any
    ) -> Estimates: ...

    @overload
    def estimate(
        self, results: object = None, /, *, response: str | None = None, **fields: Any
    ) -> Estimate: ...

    def estimate(self, results: object = None, /, **fields: Any) -> Estimate | Estimates:
        """Fit a model. `results` is a table with a row for each run, or `observations`.

        >>> estimate(frame, response="yield", model="quadratic").best
        """
        spec = validated(EstimateSpec.model_validate, fields_of(fields, results, "observations"))
        with _one_thread():
            return estimate_model(spec)

    def _after(self, seconds: float) -> ShouldStop:
        return Deadline(self._clock, self._clock(), seconds)


def _one_thread() -> AbstractContextManager[object]:
    """More make matrices of these sizes slower, and would change the answers' last digits."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit


_controller = cache(ThreadpoolController)
