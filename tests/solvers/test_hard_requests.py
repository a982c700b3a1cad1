"""Requests that must stop when told to, and stay small."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.optimize

import nextarm
from solvers.api import Calls
from solvers.errors import InvalidProblem
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import gaussian
from tests.solvers.reference import dense, equivalence_bound


@pytest.mark.slow
def test_a_hundred_constraints_on_a_million_settings_take_memory_like_the_pools():
    factors = {f"f{n}": list(range(10)) for n in range(6)}
    limits = [{"where": {f"f{n % 6}": n // 6}, "max": 0.3} for n in range(60)]
    limits += [{"where": {f"f{n % 6}": n // 6}, "min": 0.02} for n in range(40)]
    tracemalloc.start()
    design = nextarm.design(factors=factors, constraints=limits)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert design.status == "optimal" and peak < 5 * 10**6 * 7 * 8
    for limit in limits:
        share = sum(
            a.weight for a in design.support if limit["where"].items() <= a.settings.items()
        )
        assert limit.get("min", 0) - 1e-8 <= share <= limit.get("max", 1) + 1e-8


def test_a_wide_pool_stopped_at_once_has_equal_weights_and_a_true_bound():
    arms = gaussian(3000, 200)
    result = solve_design(DesignProblem(arms), lambda: True)
    assert (result.status, len(result.support)) == ("time_limit", 3000)
    assert result.efficiency == pytest.approx(equivalence_bound(arms, dense(result, arms), "D"))


def test_the_integer_program_gets_only_the_time_that_is_left(monkeypatch):
    allowed, milp = [], scipy.optimize.milp

    def watched(*args, options, **others):
        allowed.append(options["time_limit"])
        return milp(*args, options=options, **others)

    monkeypatch.setattr(scipy.optimize, "milp", watched)
    random = np.random.default_rng(0)
    limits = [{"coefficients": random.random(1000), "min": 0.5, "max": 0.5} for _ in range(3)]
    ticks = itertools.count(step=0.1)
    with pytest.raises(InvalidProblem, match="or raise time_limit"):
        Calls(lambda: next(ticks)).design(
            gaussian(1000, 6), constraints=limits, budget=30, rounding="exact", time_limit=1
        )
    assert allowed and max(allowed) <= 0.2


def test_a_formula_that_multiplies_out_at_length_is_read_or_refused_early():
    factors = {f"f{n}": [0, 1] for n in range(9)}
    assert nextarm.design(factors=factors, model=":".join(["(.^9)"] * 10)).rank == 512
    with pytest.raises(InvalidProblem, match="multiplies out to too many terms"):
        nextarm.design(factors=factors, model=":".join(["(.^9)"] * 1000))
