"""The design methods, the request features that each supports, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

from solvers.design.exact import kernels
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.plans.by_passes import IN_PASSES, by_passes
from solvers.plans.by_search import by_construction, by_list_search, by_search, needs_no_pool
from solvers.plans.by_spreading import by_spreading
from solvers.plans.by_weights import by_weights
from solvers.plans.fewest_runs import FewestRuns
from solvers.plans.plan import DesignRequest, OnPlan, Plan
from solvers.requests.blocking import planned_blocking
from solvers.requests.parts import MAX_SEARCHED_RUNS
from solvers.stopping import ShouldStop


@dataclass(frozen=True)
class Need:
    """A feature that a design request may use, and that not every method supports."""

    field: str
    words: str  # what a refusal calls it
    holds: Callable[[DesignRequest], object]
    remedy: str = ""
    error: type[InvalidProblem] = InvalidProblem


def _option(field: str) -> Need:
    return Need(field, field, lambda request: getattr(request.spec, field))


def _criterion(name: str, error: type[InvalidProblem] = InvalidProblem) -> Need:
    def holds(request: DesignRequest) -> bool:
        return request.criterion == name

    return Need("criterion", f"criterion {name}", holds, "use D, A or I", error)


# A refusal is headed by the first of its needs, in this order.
_NEEDS = (
    PROVE := _option("prove"),
    SENSITIVITY := _option("sensitivity"),
    PRECISION := _option("precision"),
    CONSTRAINTS := _option("constraints"),
    VARIANCES := _option("variances"),
    CAPS := _option("max_pulls"),
    CENTRES := _option("center_points"),
    POWER := _option("power"),
    TARGETS := Need("targets", "targets", lambda request: request.spec.targets is not None),
    PERCENTILES := _option("prediction_variance"),
    SOLVER := Need("solver", "solver", lambda request: request.spec.solver != "auto"),
    G := _criterion("G", ProblemTooLarge),
    E := _criterion("E"),
    C := _criterion("c"),
    BLOCKS := _option("blocks"),
    PLOTS := _option("hard_to_change"),
    WEIGHTS := Need(
        "budget",
        "weights alone, or rounding them up",
        lambda request: not request.is_exact,
        "ask for an exact design, with a budget",
        ProblemTooLarge,
    ),
    MANY_RUNS := Need(
        "budget",
        f"more than {MAX_SEARCHED_RUNS:,} runs",
        lambda request: request.spec.size > MAX_SEARCHED_RUNS,
        error=ProblemTooLarge,
    ),
    COSTS := Need("costs", "costs", lambda request: request.spec.costs is not None),
    SPEND := Need("spend", "a spend with no budget", lambda r: r.spec.spend and not r.spec.size),
    SUBJECTS := Need("subjects", "subjects", lambda request: request.spec.subjects is not None),
    NAMED := Need("targets", "targets by name", lambda request: request.spec.names_targets),
    GUESSES := Need("parameters", "several guesses", lambda request: request.has_guesses),
    ROWS := Need("arms", "arms of several rows", lambda r: r.listed and r.listed.vectors.ndim > 2),
    SPREAD := _criterion("spread"),
    LARGE := Need("arms", IN_PASSES, lambda request: request.large),
    LIST := Need("arms", "a list of arms or candidates", lambda r: r.listed, "give factors"),
    RANGES := Need(
        "factors",
        "continuous factors",
        lambda request: request.space and request.space.region.continuous,
        "give them levels",
    ),
    UNLISTED := Need(
        "factors",
        "too many combinations of the factors to list",
        lambda r: r.space and not r.spec.is_spread and not r.space.is_listable,
        "use fewer levels",
    ),
)


@dataclass(frozen=True)
class Method:
    """A way to solve design requests, with the features that it supports."""

    solve: Callable[[DesignRequest, ShouldStop, OnPlan], Plan]
    takes: set[Need]  # it supports any combination of these
    suits: Callable[[DesignRequest], object] = lambda request: True


_PER_ARM = {CONSTRAINTS, VARIANCES, CAPS, COSTS}
_ANY_POOL = {*_PER_ARM, C, WEIGHTS, MANY_RUNS, LIST, RANGES}
_FOR_A_MODEL = (
    Method(
        by_construction,
        {PROVE, G, E, MANY_RUNS, RANGES, UNLISTED},
        lambda request: request.construction is not None,
    ),
    Method(by_search, {CENTRES, E, C, RANGES, UNLISTED}, needs_no_pool),
    Method(by_weights, {*_ANY_POOL, PRECISION, G, E}),
    Method(by_weights, {*_ANY_POOL, SPEND, SUBJECTS, G, E}),
    Method(by_weights, {CENTRES, E, C, RANGES}),
    Method(by_weights, {PROVE, VARIANCES, CAPS, MANY_RUNS, LIST}),
    Method(by_weights, {SENSITIVITY, PRECISION, G, E, C, WEIGHTS, MANY_RUNS, LIST}),
    Method(by_search, {BLOCKS, CENTRES, PLOTS, C, RANGES, UNLISTED}),
    Method(by_list_search, {BLOCKS, *_PER_ARM, C, LIST}),
    Method(by_list_search, {BLOCKS, *_PER_ARM, PLOTS, C, RANGES}),
    Method(by_list_search, {BLOCKS, CAPS, CENTRES, C, RANGES}),
)
_OF_ANY_MODEL = {POWER, TARGETS, PERCENTILES, SOLVER}
# A request goes to the first method that supports all its needs, and whose `suits` is true.
METHODS = (
    Method(by_spreading, {SPREAD, CAPS, LIST, RANGES}, SPREAD.holds),
    *(replace(method, takes=method.takes | _OF_ANY_MODEL) for method in _FOR_A_MODEL),
    Method(by_weights, {*_ANY_POOL, SPEND, SUBJECTS, NAMED, GUESSES, ROWS, POWER, TARGETS, SOLVER}),
    Method(
        by_passes, {LARGE, CAPS, TARGETS, SOLVER, G, E, C, WEIGHTS, MANY_RUNS, LIST}, LARGE.holds
    ),
)


def solve(
    request: DesignRequest, should_stop: ShouldStop, on_plan: OnPlan = lambda _: None
) -> Plan:
    """Find the design for a request, by the first method that supports it.

    `on_plan` is called now and then with a progress report, which can give the best design so far.
    """
    if request.spec.power is None or request.spec.is_spread or request.large:
        return choose(request).solve(request, should_stop, on_plan)

    def sized(**size: object) -> Plan:
        spec = request.spec.model_copy(update={"power": None, **size})
        return solve(replace(request, spec=spec), should_stop)

    return FewestRuns(request, sized).solve(should_stop, on_plan)


def load_kernels(request: DesignRequest) -> None:
    """Load the compiled code that `solve` will need, so that the time limit need not count that."""
    if any(need.holds(request) for need in (SPREAD, SPEND, SUBJECTS, NAMED, GUESSES, ROWS)):
        return
    if request.spec.power is not None or (
        choose(request).solve is not by_construction and request.is_exact
    ):
        kernels.load(with_proof=request.spec.prove)


def choose(request: DesignRequest) -> Method:
    """Return the first method that supports all the request's features, or raise InvalidProblem."""
    spec = request.spec
    if (blocking := planned_blocking(spec)) and len(blocking.sizes) == 1 and spec.existing is None:
        raise InvalidProblem(
            "blocks.sizes: that is a single block; list each block's runs, as in 4,4,4."
        )
    for method in METHODS:
        others = (need for need in _NEEDS if need not in method.takes)
        if not any(need.holds(request) for need in others) and method.suits(request):
            return method
    raise _refusal(request)


def _refusal(request: DesignRequest) -> InvalidProblem:
    """Return an error that names the fewest of the request's features that cannot be combined."""
    needs = [need for need in _NEEDS if need.holds(request)]
    suitable = [method.takes for method in METHODS if method.suits(request)]
    conflicts = (own for size in range(2, len(needs) + 1) for own in combinations(needs, size))
    first, *others = next(own for own in conflicts if not any(set(own) <= t for t in suitable))
    remedy = next((f"; {need.remedy}" for need in (first, *others) if need.remedy), "")
    error = first.error if UNLISTED in others else InvalidProblem
    return error(
        f"{first.field}: {'it' if first.words == first.field else first.words} cannot be combined "
        f"with {' together with '.join(need.words for need in others)}{remedy}."
    )
