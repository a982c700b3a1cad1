"""Weights on continuous factors leave their grid when that gains, and only then."""

import numpy as np
import pytest

import nextarm
from solvers.plans import refine


def ranges(count):
    return {f"x{at}": {"low": -1, "high": 1} for at in range(count)}


def test_a_quadratic_on_a_box_needs_only_the_grids_solve(monkeypatch):
    solves, solved = [], refine._solved
    monkeypatch.setattr(refine, "_solved", lambda *given: solves.append(1) or solved(*given))
    design = nextarm.design(factors=ranges(4), model="quadratic")
    listed = nextarm.design(factors={name: [-1, 0, 1] for name in ranges(4)}, model="quadratic")
    assert design.status == "optimal" and len(solves) == 1
    assert design.value == pytest.approx(listed.value, abs=1e-7)


def test_a_cubic_leaves_the_grid_for_the_roots_of_legendres_derivative():
    design = nextarm.design(factors=ranges(2), model="x0 + I(x0^2) + I(x0^3) + x1")
    levels = np.unique([abs(arm.settings["x0"]) for arm in design.support])
    assert levels == pytest.approx([5**-0.5, 1], abs=1e-4)
