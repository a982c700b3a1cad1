import numpy as np
import polars as pl

from solvers.tables.notation import read_numbers

TEXTS = ["1", "2.5", "1,250", "1.250", " 7 ", "1 000", "n/a", "", None, "rye", "−3", "1e999"]


def test_a_long_column_of_few_texts_is_read_as_a_short_one_is():
    codes = np.random.default_rng(0).integers(len(TEXTS), size=30_000)
    short, counting = pl.Series(TEXTS), pl.Series(np.arange(30_000)).cast(pl.String)
    numbers, kinds = read_numbers([counting, short.gather(codes)])
    own_numbers, own_kinds = read_numbers([short])
    assert np.array_equal(numbers[:, 0], np.arange(30_000))
    assert np.array_equal(numbers[:, 1], own_numbers[codes, 0], equal_nan=True)
    assert np.array_equal(kinds[:, 1], own_kinds[codes, 0])
