"""Parquet and Arrow files, and lists of numbers in any frame."""

import datetime as dt
import io
import re
import resource
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.errors import ServiceError, TooLarge
from app.formats import arrow
from app.formats.files import file_pieces, read_file
from app.formats.pool_files import PoolFiles
from solvers.errors import InvalidProblem, ProblemTooLarge, SolverError
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.pools import read_pool
from solvers.tables.frames import cells_of_frame
from solvers.tables.table import Table
from tests.app.designs.support import ARROW_WRITERS, npy, parquet

SINGLE = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
NAMES = [f"p{n}" for n in range(60)]

each_format = pytest.mark.parametrize("write", ARROW_WRITERS.values(), ids=ARROW_WRITERS)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(arrow, "_CELLS_AT_ONCE", 64)


def read(content, **options):
    return read_pool(PoolSpec(arms=read_file(io.BytesIO(content), "arms", None), **options))


LISTS = {
    "list": pa.array(list(SINGLE)),
    "large list": pa.array(list(SINGLE), pa.large_list(pa.float32())),
    "fixed list": pa.array(list(SINGLE), pa.list_(pa.float32(), 3)),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(SINGLE),
}


@each_format
@pytest.mark.parametrize("lists", LISTS.values(), ids=LISTS)
def test_embeddings_are_columns_and_stay_single(write, lists):
    pool = read(write(pa.table({"id": range(60), "e": lists})))
    assert pool.vectors.dtype == np.float32 and np.array_equal(pool.vectors, SINGLE)
    assert pool.columns == ["e_0", "e_1", "e_2"] and pool.names == list(map(str, range(60)))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_so_are_those_of_a_frame(make):
    cells = cells_of_frame(make({"name": NAMES, "e": list(SINGLE)}), "arms")
    pool = read_pool(PoolSpec(arms=cells))
    assert pool.vectors.dtype == np.float32 and np.array_equal(pool.vectors, SINGLE)


def test_single_precision_is_given_up_before_a_digit_is():
    late = np.r_[np.ones(59), 0.1]
    pool = read(parquet(pa.table({"e": list(SINGLE), "late": late})))
    assert np.array_equal(pool.vectors, np.c_[SINGLE, late])
    assert read(npy(SINGLE)).vectors.dtype == np.float32
    table = Table(cells_of_frame(pa.table({"e": list(SINGLE)}), "run_sheet"), "run_sheet")
    assert table.numbers([0]).dtype == table.raw_column(0).dtype == float  # for an analysis


@each_format
@pytest.mark.parametrize(
    "index",
    [NAMES, range(120, 0, -2), [n * n for n in range(60)], [0, 1] * 30, pd.Index(NAMES, name="id")],
    ids=["text", "range", "filtered", "repeated", "named"],
)
def test_a_pandas_index_is_never_a_feature(write, index):
    frame = pd.DataFrame(SINGLE, index, list("abc"))
    pool = read(write(pa.Table.from_pandas(frame, preserve_index=True)))
    assert np.array_equal(pool.vectors, SINGLE)
    assert pool.names == read_pool(PoolSpec(arms=cells_of_frame(frame, "arms"))).names


@each_format
def test_each_type_is_read_as_its_text_would_be(write):
    columns = {
        "level": (pa.array(["rye"]).dictionary_encode(), "rye"),
        "view": (pa.array(["blé"], pa.string_view()), "blé"),
        "long": ([2**62 + 1], str(2**62 + 1)),
        "flag": ([True], "True"),
        "half": (pa.array([np.float16(0.5)]), "0.5"),
        "price": ([Decimal("1.25")], "1.25"),
        "day": ([dt.date(2024, 3, 1)], "2024-03-01"),
        "moment": (pa.array([1], pa.timestamp("ns", "UTC")), "1970-01-01 00:00:00.000000001Z"),
        "span": (pa.array([90 * 10**9 + 1], pa.duration("ns")), "0:01:30"),
        "key": (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
        "nothing": ([None], ""),
        "tags": ([["a", "b"]], "list"),
        "more": ([{"a": 1}], "struct"),
    }
    content = write(pa.table({name: values for name, (values, _) in columns.items()}))
    (cells,) = file_pieces(io.BytesIO(content), "table", None)
    assert [cells.text(0, at) for at in range(len(columns))] == [t for _, t in columns.values()]


@each_format
@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ([1.0], "arms[50].e: its length is 1, but that of the lists above is 2."),
        (None, "arms[50].e_0: the cell is empty"),
        ([1.0, None], "arms[50].e_1: the cell is empty"),
        ([1.0, np.inf], "arms[50].e_1: 'inf' is not a number"),
    ],
)
def test_a_bad_list_is_refused_with_its_place(write, odd, cause):
    lists = [[1.0, n] for n in range(50)] + [odd, [2.0, 2.0]]
    with pytest.raises(InvalidProblem, match=re.escape(cause).replace("'", ".")):
        read(write(pa.table({"e": lists})))


def test_lists_keep_their_length_from_piece_to_piece():
    with pytest.raises(InvalidProblem, match=r"arms\[64\]: from here on"):
        read(parquet(pa.table({"e": [[1.0]] * 64 + [[1.0, 2.0]] * 64})))


@each_format
def test_a_table_with_no_rows_or_repeated_headings_is_refused(write):
    with pytest.raises(ServiceError, match="no rows of data"):
        read(write(pa.table({"a": [1.0]}).slice(0, 0)))
    with pytest.raises(InvalidProblem, match="same heading"):
        read(write(pa.table([[1.0], [2.0]], ["a", "a"])))


def test_csv_may_begin_as_they_do():
    assert read(b"PAR1,ARROW1\n1,2\n").columns == ["PAR1", "ARROW1"]


@each_format
def test_damage_anywhere_is_refused_or_harmless(write):
    content = write(pa.table({"name": NAMES[:9], "e": list(SINGLE[:9])}))
    with pytest.raises(ServiceError, match="damaged, or cut short"):
        read(content[: len(content) // 2])
    random = np.random.default_rng(0)
    for _ in range(60):
        damaged = bytearray(content)
        damaged[random.integers(8, len(content))] = random.choice([0, 127, 255])
        try:
            read(bytes(damaged))
        except (ServiceError, SolverError) as error:
            assert str(error).startswith("arms")


class TestFilesThatUnpackHugely:
    @pytest.fixture(autouse=True)
    def small_limits(self, monkeypatch):
        monkeypatch.setattr(arrow, "_CELLS_AT_ONCE", 2**20)
        monkeypatch.setattr(arrow, "MAX_UNPACKED_BYTES", 2**20)

    @each_format
    @pytest.mark.parametrize(
        "column",
        [
            np.zeros(200_000),
            pa.nulls(600_000),
            pa.array([np.zeros(1000)] + [None] * 1000),
            pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000]),
        ],
        ids=["zeros", "nulls", "null lists", "10 GB of one level"],
    )
    def test_they_are_refused(self, write, column):
        before = resource.getrlimit(resource.RLIMIT_DATA)
        content = write(pa.table({"a": column}))
        with pytest.raises(TooLarge, match="may unpack to at most 1 MiB"):
            read(content)
        with pytest.raises(TooLarge, match="may unpack to at most 1 MiB"):
            list(file_pieces(io.BytesIO(content), "table", None))
        assert resource.getrlimit(resource.RLIMIT_DATA) == before

    @each_format
    def test_too_many_arms_are_refused_as_such(self, write):
        with pytest.raises(ProblemTooLarge, match="at most 5,000,000 arms"):
            read(write(pa.table({"a": pa.nulls(5_000_001)})))


def test_each_footer_of_a_pool_in_several_files_is_read_once(tmp_path, monkeypatch):
    paths = [tmp_path / f"{name}.parquet" for name in "abc"]
    for path, rows in zip(paths, (5, 0, 7), strict=True):
        pq.write_table(pa.table({"x": np.arange(rows) + 0.5, "y": np.ones(rows)}), path)
    opened, read_metadata = [], pq.read_metadata
    monkeypatch.setattr(pq, "read_metadata", lambda f: opened.append(f.name) or read_metadata(f))
    files = PoolFiles(paths)
    assert len(files.pool(PoolSpec(arms=files.first_rows(None))).blocks) == 12
    assert opened == list(map(str, paths))
