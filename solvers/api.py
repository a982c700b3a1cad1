"""The Python functions `nextarm.design`, `nextarm.evaluate` and `nextarm.estimate`."""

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
from solvers.plans.plan import DesignRequest
from solvers.requests.analysis_spec import EstimateSpec
from solvers.requests.design_spec import DesignSpec, EvaluationSpec
from solvers.requests.python_values import fields_of
from solvers.stopping import Deadline, ShouldStop
from solvers.validation import validated


class Calls:
    """The design, evaluate and estimate requests as Python methods, timed by a given clock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        """Take the clock that times `time_limit`, as a function that returns seconds."""
        self._clock = clock

    def design(self, pool: object = None, /, **fields: Any) -> Design:
        """Choose which runs to make, so that a model is estimated as precisely as possible.

        The keywords are the fields of a design request over HTTP. The main ones are below.

        Args:
            pool: What can be run, a row for each choice: lists, a NumPy array, or a pandas or
                Polars frame. It is read as vectors (`arms`) or, with a `model`, as settings
                (`candidates`). Vectors may also be a memory map, a SciPy sparse matrix or a Dask
                array, with any number of rows.
            factors: Instead of a pool, each factor's levels, or its `{"low": ..., "high": ...}`.
            model: "linear" (the default), "interactions", "quadratic", or a formula.
            budget: How many runs to make. Without it, you get each arm's share of the runs.
            criterion: "D" (the default) for precise coefficients overall, "I" or "G" for precise
                predictions on average or at worst; also "A", "E", "c" and "spread".

        Returns:
            A `Design`. Its `to_pandas()` is the run sheet, and its `efficiency` is a proven bound
            on how near the best it is.

        Raises:
            InvalidProblem: A field is wrong. The message names it and says why.

        >>> plan = design(factors={"temp": [150, 175, 200]}, model="quadratic", budget=6)
        >>> plan.to_pandas()
        """
        spec = validated(DesignSpec.model_validate, fields_of(fields, pool, "arms"))
        with _one_thread():
            load_kernels(request := DesignRequest.read(spec))
            return describe(solve(request, self._after(spec.seconds_allowed)))

    def evaluate(self, runs: object = None, /, **fields: Any) -> Evaluation:
        """Score a design that you already have, against the best one with as many runs.

        The keywords are the fields of an evaluation request over HTTP. The main ones are below.

        Args:
            runs: The design: a pandas or Polars frame with a row for each run, a list of runs, or
                a count for each arm by name.
            factors, arms, candidates: What could have been run, as for `design`. Give one.
            model: The model that the runs are to estimate, as for `design`.
            effect, sigma: A change in the response worth detecting, and the noise's standard
                deviation. With `effect`, the answer has the power of each term's test.

        Returns:
            An `Evaluation`. Its `efficiency` has a proven lower bound for each criterion, where 1
            is the best possible.

        Raises:
            InvalidProblem: A field is wrong. The message names it and says why.

        >>> scores = evaluate(frame, factors={"temp": [150, 175, 200]}, model="quadratic")
        >>> scores.efficiency["D"]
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
        """Fit a model to results, test which factors matter, and find the best settings.

        The keywords are the fields of an estimate request over HTTP. The main ones are below.

        Args:
            results: A pandas or Polars frame with a row for each run, or a list of observations.
            response: The column of results, or a list of several. The default is "reward".
            goal: "max" (the default), "min" or a target number; for several responses, by name.
            model: "linear", "interactions", "quadratic", or a formula. By default it is chosen
                from the results.
            factors, arms, candidates: What can be run, as for `design`. A frame needs none: its
                other columns are then the factors.

        Returns:
            An `Estimate`, with the `best` settings, tests of the `terms`, `coefficients` and
            `predictions`; or `Estimates`, if `response` is a list. Print it to see them all.

        Raises:
            InvalidProblem: A field is wrong. It is an `UnclearRoles` if a column can be read in
                several ways, and a `CannotFit` if the fit does not converge.

        >>> fit = estimate(frame, response="yield", model="quadratic")
        >>> fit.best.settings
        """
        spec = validated(EstimateSpec.model_validate, fields_of(fields, results, "observations"))
        with _one_thread():
            return estimate_model(spec)

    def _after(self, seconds: float) -> ShouldStop:
        return Deadline(self._clock, self._clock(), seconds)


def _one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. More are slower at these sizes, and change the last digits."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit


_controller = cache(ThreadpoolController)
