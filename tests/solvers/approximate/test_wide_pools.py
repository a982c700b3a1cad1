"""The gradient engine, on the pools that it is for and with every option."""

from dataclasses import replace

import numpy as np
import pytest

from solvers.approximate import working_set
from solvers.approximate.engines.projection import project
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
def test_a_wide_pool_meets_the_equivalence_theorem(kind, criterion):
    arms = WIDE[kind]()
    result = solve_design(DesignProblem(arms, criterion))
    assert result.status == "optimal"
    assert equivalence_bound(arms, dense(result, arms), criterion) >= 1 - 1e-6


@pytest.mark.parametrize("criterion", "DAI")
@pytest.mark.parametrize("seed", range(6))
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
    """With more idle arms than may move at once, none of those chosen used to have any weight."""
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
