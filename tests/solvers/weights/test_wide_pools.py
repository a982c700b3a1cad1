"""The gradient engine, on the pools that it is for and with every option."""

from dataclasses import replace

import numpy as np
import pytest

from solvers.design.weights import working_set
from solvers.design.weights.engines.projection import project, project_within
from solvers.errors import InvalidProblem
from solvers.numerics.limits import Constraint, Limits
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import correlated, gaussian, polynomial
from tests.solvers.reference import dense, equivalence_bound

WIDE = {
    "Gaussian": lambda: gaussian(3000, 100),
    "correlated": lambda: correlated(80, copies=2),
    "wild units": lambda: gaussian(2000, 60) * np.logspace(-5, 5, 60),
    "heavy tails": lambda: np.random.default_rng(0).standard_t(1.5, (3000, 60)),
    "nearly square": lambda: gaussian(130, 120),
    "repeated arms": lambda: np.tile(gaussian(200, 60), (10, 1)),
    "sparse": lambda: 1.0 * (np.random.default_rng(0).random((3000, 70)) < 0.03),
    "a column that is all but dependent": lambda: np.column_stack(
        [pool := gaussian(2000, 60), pool.sum(axis=1) + 1e-6 * gaussian(2000, 1, 1)[:, 0]]
    ),
}


@pytest.mark.parametrize("criterion", "DAI")
@pytest.mark.parametrize("kind", WIDE)
@pytest.mark.slow
def test_a_wide_pool_meets_the_equivalence_theorem(kind, criterion):
    arms = WIDE[kind]()
    result = solve_design(DesignProblem(arms, criterion))
    assert result.status == "optimal"
    assert equivalence_bound(arms, dense(result, arms), criterion) >= 1 - 1e-6


@pytest.mark.parametrize("criterion", "DAI")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_it_agrees_with_newton_under_caps_variances_and_existing_pulls(seed, criterion):
    random = np.random.default_rng(seed)
    arms = gaussian(500, 12, seed)
    problem = DesignProblem(
        arms,
        criterion,
        budget=int(random.integers(20, 200)),
        rounding="exact" if seed % 2 else "ceil",
        max_pulls=2 if seed % 2 else None,
        existing=random.poisson(0.1, 500) if seed % 3 else None,
        variances=random.uniform(1, 5, 500) if seed > 2 else None,
    )
    # Stopping at once after the weights spares the exact search.
    results = []
    for solver in ("gradient", "newton"):
        proven = []
        results.append(
            solve_design(
                replace(problem, solver=solver),
                lambda proven=proven: any(proven),
                lambda report, proven=proven: proven.append(report.efficiency >= 1 - 1e-6),
            )
        )
    assert results[0].efficiency >= 1 - 1e-6
    assert results[0].value == pytest.approx(results[1].value, rel=2e-6, abs=2e-5)


def test_auto_picks_by_shape_and_hands_nearly_parallel_arms_to_newton():
    assert solve_design(DesignProblem(gaussian(2000, 10))).solver == "newton"
    assert solve_design(DesignProblem(gaussian(2000, 60))).solver == "gradient"
    fine = polynomial(np.linspace(-1, 1, 5001), 6)
    assert solve_design(DesignProblem(fine, solver="gradient")).solver == "newton"


@pytest.mark.parametrize("seed", range(20))
def test_the_projection_meets_its_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    weights, prices = random.dirichlet(np.ones(50)), random.normal(size=50)
    reach, caps = np.exp(random.normal(seed - 12, 2, 50)), weights + 0.05 * random.random(50)
    moved = project(weights, prices, reach, caps)
    slopes = prices - (moved - weights) / reach
    assert moved.sum() == pytest.approx(1) and (moved >= 0).all() and (moved <= caps + 1e-12).all()
    assert slopes[moved < caps - 1e-12].max() <= slopes[moved > 0].min() + 1e-6


def test_newton_shares_out_weight_when_only_some_arms_may_move(monkeypatch):
    """With more idle arms than may move at once, some of those chosen must have weight."""
    monkeypatch.setattr(working_set, "_MOST_FREE", 90)
    problem = DesignProblem(
        gaussian(3000, 40), budget=250, rounding="exact", max_pulls=1, solver="newton"
    )
    seen = []
    with np.errstate(divide="raise"):
        solve_design(problem, lambda: len(seen) > 12, lambda report: seen.append(report.efficiency))
    assert seen[-1] > seen[0]


@pytest.mark.parametrize(
    "arms", [gaussian(3000, 32), correlated(36, copies=1)], ids=["plain", "correlated"]
)
def test_the_start_for_e_leads_to_newtons_own_optimum(arms):
    started, plain = (solve_design(DesignProblem(arms, "E", solver=s)) for s in ("auto", "newton"))
    assert started.status == plain.status == "optimal"
    assert started.value == pytest.approx(plain.value, rel=2e-6)


def test_the_start_for_e_is_all_but_optimal_on_a_well_conditioned_pool():
    """On a correlated pool, how close it gets depends on the processor's single precision."""
    arms, proven = gaussian(3000, 32), []
    solve_design(DesignProblem(arms, "E"), on_progress=lambda step: proven.append(step.efficiency))
    assert proven[0] > 0.99


def quotas(arms, kind):
    groups = np.arange(len(arms)) % 4
    costs = np.random.default_rng(0).uniform(0, 1000, len(arms))
    return {
        "caps": [Constraint(groups == g, max=cap) for g, cap in enumerate([0.1, 0.2, 0.4, 0.5])],
        "caps that add up to 1": [Constraint(groups == g, max=(g + 1) / 10) for g in range(4)],
        "equalities": [Constraint(groups == g, (g + 1) / 10, (g + 1) / 10) for g in range(4)],
        "mixed": [Constraint(costs, max=300), Constraint(arms[:, 0] > 0, min=0.7, max=0.8)],
    }[kind]


@pytest.mark.parametrize("criterion", "DA")
@pytest.mark.parametrize("kind", ["caps", "caps that add up to 1", "equalities", "mixed"])
def test_it_meets_constraints_and_agrees_with_newton(kind, criterion):
    arms = gaussian(800, 40)
    problem = DesignProblem(arms, criterion, constraints=quotas(arms, kind))
    result, newton = solve_design(problem), solve_design(replace(problem, solver="newton"))
    assert (result.status, result.solver) == ("optimal", "gradient")
    assert result.value == pytest.approx(newton.value, rel=2e-6, abs=5e-5)
    for constraint in problem.constraints:
        total = constraint.coefficients @ dense(result, arms)
        assert (constraint.min or 0) * (1 - 1e-9) <= total <= constraint.max * (1 + 1e-9)


def test_a_constrained_solve_that_is_stopped_at_once_still_meets_the_constraints():
    arms = gaussian(800, 40)
    result = solve_design(DesignProblem(arms, constraints=quotas(arms, "caps")), lambda: True)
    assert result.status == "time_limit" and result.efficiency > 0
    assert dense(result, arms)[::4].sum() <= 0.1 + 1e-9


def test_impossible_constraints_on_a_wide_pool_are_refused():
    halves = [Constraint(np.arange(400) % 2 == half, max=0.4) for half in range(2)]
    with pytest.raises(InvalidProblem, match="impossible"):
        solve_design(DesignProblem(gaussian(400, 40), constraints=halves))


@pytest.mark.parametrize("kind", [None, "caps"])
def test_it_finds_the_worst_variance_that_newton_does(kind):
    arms, targets = gaussian(1500, 64), np.vstack([gaussian(130, 64, 1), np.zeros(64)])
    problem = DesignProblem(arms, "G", targets, constraints=quotas(arms, kind) if kind else ())
    result, newton = solve_design(problem), solve_design(replace(problem, solver="newton"))
    assert result.status == newton.status == "optimal"
    assert result.value == pytest.approx(newton.value, rel=2e-6)
    inverse = np.linalg.inv(arms.T * dense(result, arms) @ arms)
    assert result.value == pytest.approx(np.vecdot(targets @ inverse, targets).max())


@pytest.mark.parametrize("seed", range(3))
def test_no_round_for_the_worst_variance_claims_more_than_it_has(seed):
    problem = DesignProblem(gaussian(600, 40, seed), "G", gaussian(90, 40, seed + 5))
    best, seen = solve_design(replace(problem, solver="newton")).value, []
    for rounds in (1, 2, 3):
        seen.clear()
        early = solve_design(problem, lambda rounds=rounds: len(seen) >= rounds, seen.append)
        assert early.efficiency <= best / early.value + 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_the_projection_under_constraints_meets_its_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    weights, prices = random.dirichlet(np.ones(50)), random.normal(size=50)
    reach, caps = np.exp(random.normal(seed / 2 - 8, 1, 50)), weights + 0.05 * random.random(50)
    # The groups' rows add up to the weights' sum, so they depend on each other.
    matrix = np.vstack([np.arange(50) % 3 == np.arange(3)[:, None], random.normal(size=(2, 50))])
    bounds = matrix @ weights + [0, 0, 0.01 * (seed % 2), 0.02, 0]
    limits = Limits(matrix, bounds, np.arange(5) == 4, caps)
    moved, multipliers = project_within(weights, prices, reach, limits, np.zeros(5))
    assert limits.allow(moved) and (multipliers[:4] >= 0).all()
    assert multipliers * (matrix @ moved - bounds) == pytest.approx(0, abs=1e-9)
    slopes = prices - multipliers @ matrix - (moved - weights) / reach
    assert slopes[moved < caps - 1e-12].max() <= slopes[moved > 0].min() + 1e-6


def test_rows_of_one_length_meet_the_equivalence_theorem():
    """With about rank² arms, M is all but a multiple of I, and every price nearly ties."""
    arms = gaussian(1300, 36)
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    result = solve_design(DesignProblem(arms))
    assert result.status == "optimal"
    assert equivalence_bound(arms, dense(result, arms), "D") >= 1 - 1e-6
