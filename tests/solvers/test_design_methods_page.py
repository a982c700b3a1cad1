"""The examples in docs/methods/designs.md do what the page says."""

import re
from pathlib import Path

import numpy as np
import pytest

from solvers.criteria.registry import CRITERIA
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import gaussian

PAGE = (Path(__file__).parents[2] / "docs/methods/designs.md").read_text(encoding="utf-8")
FIRST_SOLVE, NEW_CRITERION = re.findall(r"```python\n(.*?)```", PAGE, flags=re.DOTALL)


def test_the_first_example_prints_its_comment(capsys):
    exec(FIRST_SOLVE, {})
    assert capsys.readouterr().out == FIRST_SOLVE.rsplit("# ")[-1]


@pytest.mark.parametrize("options", [{}, {"solver": "cvxpy"}, {"rounding": "exact"}])
def test_one_class_and_one_line_add_a_criterion(options, monkeypatch):
    names = {}
    exec(NEW_CRITERION, names)
    monkeypatch.setitem(CRITERIA, "scaled-A", names["ScaledAOptimality"])
    arms = gaussian(9, 3) * [1, 50, 0.01]
    scaled = arms / np.sqrt(np.mean(arms**2, axis=0))
    added = solve_design(DesignProblem(arms, "scaled-A", budget=5, **options))
    plain = solve_design(DesignProblem(scaled, "A", budget=5, **options))
    assert added.value == pytest.approx(plain.value)
    assert added.allocation.value == pytest.approx(plain.allocation.value)
