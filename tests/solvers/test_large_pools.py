"""Pools that are read in passes: the same answers as in memory, proven over every arm."""

from itertools import count

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import nextarm
from solvers import solve_in_passes
from solvers.errors import InvalidProblem
from solvers.numerics import blocks
from solvers.numerics.blocks import RowBlocks
from solvers.numerics.shortlist import SelectionRule, shortlist
from solvers.numerics.span import QuadraticForm, find_span
from solvers.plans.description import describe
from solvers.plans.methods import solve
from solvers.plans.plan import DesignRequest
from solvers.requests.design_spec import DesignSpec
from solvers.space.large_pool import LargePool
from solvers.space.pool import Pool

_random = np.random.default_rng(0)
GAUSSIAN = _random.normal(size=(6000, 4)) * [1, 30, 0.1, 2]
POOLS = {
    "uneven units": GAUSSIAN,
    "copies": GAUSSIAN[_random.integers(60, size=6000)],
    "ties": _random.choice([-1.0, 1.0], size=(6000, 5)),
    "dependent columns": GAUSSIAN[:, :3] @ _random.normal(size=(3, 5)),
    "rare levels": np.eye(5)[np.repeat(range(5), [5500, 300, 150, 49, 1])],
    "single precision": GAUSSIAN.astype(np.float32),
}


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    monkeypatch.setattr(LargePool, "fits_in_memory", False)
    monkeypatch.setattr(solve_in_passes, "_ARMS_IN_A_PASS", 30)
    monkeypatch.setattr(blocks, "PART_CELLS", 7000)
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 3000)


def large(matrix):
    return LargePool(Pool(matrix[:9]), RowBlocks.of_matrix(matrix))


def variances(matrix, answer, by="weight"):
    """Return every arm's xᵀM⁺x under the answer's weights or pulls."""
    rows = matrix[[arm.index for arm in answer.support]].astype(float)
    amounts = np.array([getattr(arm, by) for arm in answer.support])
    inverse = np.linalg.pinv(rows.T * amounts @ rows, rcond=1e-12, hermitian=True)
    return np.vecdot(matrix @ inverse, matrix)


@pytest.mark.parametrize("criterion", "DAGIE")
@pytest.mark.parametrize("matrix", POOLS.values(), ids=POOLS)
@pytest.mark.slow
def test_the_value_is_that_of_the_whole_pool(matrix, criterion):
    found, whole = (nextarm.design(pool, criterion=criterion) for pool in (large(matrix), matrix))
    assert (found.status, found.arm_count, found.rank) == ("optimal", len(matrix), whole.rank)
    assert found.value == pytest.approx(whole.value, rel=1e-5, abs=1e-5)
    assert found.criteria["G"] == pytest.approx(variances(matrix, found).max(), rel=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        {"criterion": "c", "targets": [[1, 2, 3, 4]]},
        {"criterion": "G", "targets": GAUSSIAN[:3]},
        {"intercept": True, "criterion": "A"},
        {"budget": 40, "existing": {"5": 30, "5999": 2}},
        {"budget": 40, "existing": [{"arm": "17"}], "criterion": "G"},
        {"budget": 40, "existing": "arm\n17\n4000\n17\n", "criterion": "I"},
        {"budget": 3, "ridge": 2.0},
    ],
    ids=lambda fields: " ".join(fields),
)
def test_options_give_the_same_value(fields):
    found, whole = (nextarm.design(pool, **fields) for pool in (large(GAUSSIAN), GAUSSIAN))
    assert found.status == "optimal"
    assert found.value == pytest.approx(whole.value, rel=1e-5)


def test_the_error_bound_is_over_every_arm():
    found = nextarm.design(large(GAUSSIAN), criterion="A", budget=20)
    pulls = {arm.arm: arm.pulls for arm in found.support}
    scored = nextarm.evaluate(arms=GAUSSIAN, pulls=pulls)
    assert found.allocation.error_bound == pytest.approx(scored.error_bound)


def test_a_subset_that_is_longer_than_a_shortlist():
    fields = {"budget": 100, "max_pulls": 1, "rounding": "exact", "existing": {"7": 1}}
    found, whole = (nextarm.design(pool, **fields) for pool in (large(GAUSSIAN), GAUSSIAN))
    picked = [arm.index for arm in found.support if arm.pulls]
    assert len(picked) == 100
    assert 7 not in picked
    assert found.value == pytest.approx(whole.value, abs=1e-5)
    rows = GAUSSIAN[[7, *picked]]
    assert found.allocation.value == pytest.approx(np.linalg.slogdet(rows.T @ rows / 101)[1])
    assert found.allocation.value >= whole.allocation.value - 1e-3


def test_a_design_that_is_cut_short_still_has_a_true_bound():
    spec = DesignSpec(arms=large(GAUSSIAN), criterion="A")
    best, kept = nextarm.design(GAUSSIAN, criterion="A").value, []
    found = describe(solve(DesignRequest.read(spec), lambda: bool(kept), kept.append))
    assert found.status == "time_limit"
    assert 0 < found.efficiency <= best / found.value < 1
    assert describe(kept[0].result()).value == found.value


@pytest.mark.parametrize("fields", [{}, {"budget": 20}], ids=["weights", "pulls"])
@pytest.mark.slow
def test_time_may_run_out_at_any_moment(fields):
    best = nextarm.design(GAUSSIAN, criterion="A").value
    for questions in count():
        asked = count()
        request = DesignRequest.read(DesignSpec(arms=large(GAUSSIAN), criterion="A", **fields))
        found = describe(solve(request, lambda a=asked, q=questions: next(a) >= q, lambda _: None))
        assert 0 < found.efficiency <= best / found.value + 1e-6
        if found.status == "optimal":
            break
        assert found.status == "time_limit"


def test_a_column_of_ones_in_the_first_rows_is_no_intercept():
    matrix = np.column_stack([np.arange(6000) < 3000, GAUSSIAN[:, 0]])
    assert nextarm.design(large(matrix), intercept=True).rank == 3
    matrix[:, 0] = 1
    assert nextarm.design(large(matrix), intercept=True).columns is None


def test_a_pass_keeps_exactly_the_highest():
    rng = np.random.default_rng(1)
    pool = RowBlocks.of_matrix(GAUSSIAN)
    span, factor = find_span(pool), rng.normal(size=(4, 2))
    kept = shortlist(pool, [SelectionRule(QuadraticForm(span, factor, 6000), 25)], lambda: False)
    forms = np.square(GAUSSIAN @ span.transform @ factor).sum(axis=1)
    assert kept.indices.tolist() == sorted(np.argsort(-forms)[:25])
    assert np.array_equal(kept.rows, GAUSSIAN[kept.indices])
    assert pool.passes == 2


def test_forms_in_panels_equal_the_plain_product():
    rng = np.random.default_rng(1)
    rows, factor = rng.normal(size=(500, 110)), rng.normal(size=(110, 110))
    span = find_span(rows)
    expected = np.square(span.coordinates(rows) @ factor).sum(axis=1)
    assert QuadraticForm(span, factor, 500)(rows) == pytest.approx(expected)


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize(
    "kind", [sparse.csr_array, sparse.coo_matrix, lambda m: da.from_array(m, chunks=(1700, 3))]
)
def test_sparse_and_dask_arrays(kind, is_held, monkeypatch):
    monkeypatch.setattr(LargePool, "fits_in_memory", is_held)
    matrix = GAUSSIAN * (np.abs(GAUSSIAN) > 0.1)
    found = nextarm.design(kind(matrix))
    assert variances(matrix, found).max() == pytest.approx(4, rel=1e-5)


def test_a_memory_map_past_the_limit_is_read_in_passes(tmp_path, monkeypatch):
    monkeypatch.setattr("solvers.sizes.MAX_ARMS", 5000)
    np.save(tmp_path / "pool.npy", GAUSSIAN)
    found = nextarm.design(np.load(tmp_path / "pool.npy", mmap_mode="r"))
    assert variances(GAUSSIAN, found).max() == pytest.approx(4, rel=1e-5)
    assert "passes" in found.notes[-1]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"variances": {"1": 2}}, "variances: it cannot be combined with a pool so large"),
        ({"precision": 0.1}, "precision: it cannot be combined with a pool so large"),
        ({"criterion": "spread", "budget": 5}, "spread cannot be combined with a pool so large"),
        ({"family": "poisson", "parameters": [0, 0, 0, 0]}, "family: it cannot be combined"),
        ({"budget": 9, "effect": 1.0}, "effect: it cannot be combined"),
        ({"budget": 9, "existing": {"6000": 1}}, "existing: no arm is named '6000'"),
        ({"budget": 3, "rounding": "exact"}, "budget 3 is too small"),
        ({"budget": 6001, "rounding": "exact", "max_pulls": 1}, "room for only 6000"),
        ({"budget": 10**7, "rounding": "exact", "max_pulls": 1}, "budget: from a pool this large"),
    ],
)
def test_refusals(fields, words):
    with pytest.raises(InvalidProblem, match=words):
        nextarm.design(large(GAUSSIAN), **fields)


def test_a_bad_entry_is_named_by_its_row_in_the_whole_pool():
    matrix = GAUSSIAN.copy()
    matrix[4321, 2] = np.nan
    with pytest.raises(InvalidProblem, match="nan at row 4321, column 2"):
        nextarm.design(large(matrix))
