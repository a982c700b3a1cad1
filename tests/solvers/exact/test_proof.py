"""Branch and bound agrees with full enumeration, and never claims more than is true."""

import subprocess
import sys
from functools import cache
from itertools import combinations_with_replacement, count
from typing import NamedTuple

import numpy as np
import pytest

from solvers.design.exact import proof
from solvers.design.exact.proof import prove
from tests.solvers.pools import gaussian, main_effects, polynomial, quadratic_grid

SEEDS = range(400)


class Case(NamedTuple):
    rows: np.ndarray
    base: np.ndarray
    loadings: np.ndarray | None
    pulls: np.ndarray
    most: np.ndarray

    def scores(self, designs):
        """0 for a singular design."""
        squares = np.einsum("ia,ib->iab", self.rows, self.rows)
        values, vectors = np.linalg.eigh(
            np.tensordot(designs, squares, 1) + self.base.T @ self.base
        )
        is_regular, values = values[..., 0] > 1e-6, np.maximum(values, 1e-6)
        if self.loadings is None:
            return is_regular * np.exp(np.log(values).mean(-1))
        return is_regular / (((self.loadings.T @ vectors) ** 2).sum(-2) / values).sum(-1)


def never():
    return False


def after(questions):
    asked = count()
    return lambda: next(asked) >= questions


def small_pool(random, kind):
    size, d = random.integers(5, 11), random.integers(1, 5)
    if kind == 0:
        return random.normal(size=(size, d))
    if kind == 1:  # duplicate rows
        return random.normal(size=(5, d))[random.integers(5, size=size)]
    if kind == 2:  # many singular designs, and rows of zeros
        return random.integers(-1, 2, size=(size, d)).astype(float)
    if kind == 3:
        return polynomial(np.linspace(-1, 1, size), d)
    return quadratic_grid(2) if d % 2 else main_effects(3)


@cache
def enumerated(seed):
    """Return a small problem, which starts from its best, worst or any design, and its optimum."""
    random = np.random.default_rng(seed)
    while True:
        rows = small_pool(random, seed % 5)
        size, d = rows.shape
        base = random.integers(-1, 2, size=(random.choice([0, 0, 1, d + 2]), d)).astype(float)
        loadings = random.normal(size=(d, d + random.integers(3))) if seed % 2 else None
        total = max(1, d - len(base)) + random.choice([0, 0, 1, 2, 3])
        caps = np.full(size, 10**12), np.full(size, 1), random.integers(4, size=size)
        most = caps[random.integers(3)]
        runs = np.array(list(combinations_with_replacement(range(size), min(total, 7))))
        designs = (runs[:, :, None] == np.arange(size)).sum(1)
        designs = designs[(designs <= most).all(1)]
        case = Case(rows, base, loadings, np.zeros(size, int), most)
        scores = case.scores(designs)
        if scores.any():
            order = np.argsort(scores)[np.sort(scores) > 0]
            start = (order[-1], order[0], random.choice(order))[seed % 3]
            return case._replace(pulls=designs[start]), scores.max()


def true_efficiency(case, result, optimum):
    """Check that the design is allowed and no worse than the given one, as well."""
    assert result.pulls.sum() == case.pulls.sum()
    assert (result.pulls >= 0).all() and (result.pulls <= case.most).all()
    assert case.scores(result.pulls) >= case.scores(case.pulls) * (1 - 1e-8)
    return case.scores(result.pulls) / optimum


@pytest.mark.parametrize("batch", [1, 1000])
def test_the_proven_design_is_the_best_of_all(batch, monkeypatch):
    monkeypatch.setattr(proof, "_BATCH", batch)
    for seed in SEEDS:
        case, optimum = enumerated(seed)
        result = prove(*case, never)
        assert result.efficiency == 1.0, seed
        assert true_efficiency(case, result, optimum) == pytest.approx(1, abs=1e-7), seed


def test_an_interrupted_proof_claims_no_more_than_is_true(monkeypatch):
    monkeypatch.setattr(proof, "_SLICE", 1)
    unfinished = 0
    for seed in SEEDS[:150]:
        case, optimum = enumerated(seed)
        for questions in (0, 2, 35, 50, 80):
            result = prove(*case, after(questions))
            assert 0 < result.efficiency <= true_efficiency(case, result, optimum) + 1e-7, seed
            unfinished += result.efficiency < 1
    assert unfinished > 100


@pytest.mark.parametrize(("limit", "value"), [("_STACK", 33), ("_MOST_WORK", 1500)])
def test_a_proof_without_room_claims_no_more_than_is_true(limit, value, monkeypatch):
    monkeypatch.setattr(proof, limit, value)
    unfinished = 0
    for seed in SEEDS[:150]:
        case, optimum = enumerated(seed)
        result = prove(*case, never)
        assert 0 < result.efficiency <= true_efficiency(case, result, optimum) + 1e-7, seed
        unfinished += result.efficiency < 1
    assert unfinished > 5


def from_the_first_rows(rows, total, cap):
    pulls = (np.arange(len(rows)) < total).astype(int)
    return Case(rows, rows[:0], None, pulls, np.full(len(rows), cap))


def test_a_known_optimum_is_found_and_slices_do_not_change_it(monkeypatch):
    case = from_the_first_rows(np.random.default_rng(62).normal(size=(50, 12)), 18, 1)
    result = prove(*case, never)
    assert result.efficiency == 1.0
    assert 12 * np.log(case.scores(result.pulls)) == pytest.approx(34.7799, abs=1e-4)
    assert case.pulls[:18].all()
    monkeypatch.setattr(proof, "_SLICE", 100_000)
    assert (prove(*case, never).pulls == result.pulls).all()


def test_the_bound_rises_with_the_work_done():
    case = from_the_first_rows(gaussian(120, 24), 34, 1)
    results = [prove(*case, after(questions)) for questions in (0, 6, 40)]
    assert results[0].efficiency < results[1].efficiency < results[2].efficiency < 1


def test_a_large_pool_is_cut_at_the_root(monkeypatch):
    monkeypatch.setattr(proof, "_MOST_WORK", 2000 * 16**2)
    assert prove(*from_the_first_rows(gaussian(100_000, 4), 10, 1), never).efficiency == 1.0


@pytest.mark.parametrize("total", [300, 3_000_000])
def test_a_large_budget_goes_to_the_ends_and_the_middle(total):
    rows = polynomial(np.linspace(-1, 1, 5), 2)
    case = Case(rows, rows[:0], None, np.full(5, total // 5), np.full(5, 10**18))
    result = prove(*case, never)
    assert result.efficiency == 1.0
    assert result.pulls / total == pytest.approx(np.array([1, 0, 1, 0, 1]) / 3, abs=1e-4)


def test_importing_does_not_load_the_compiler():
    code = "import sys, solvers.design.exact.proof; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
