"""Pools and checks that the tests of the design routes share."""

import csv
import io
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

QUADRATIC = [[1, t, t * t] for t in (-1, -0.5, 0, 0.5, 1)]
BREAD = {"factors": {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}, "model": "quadratic"}
CSV = {"content-type": "text/csv"}
NPY = {"content-type": "application/x-npy"}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def _arrow(new_writer, table):
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with new_writer(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return file.getvalue()


ARROW_WRITERS = {
    "parquet": parquet,
    "arrow.file": partial(_arrow, pa.ipc.new_file),
    "arrow.stream": partial(_arrow, pa.ipc.new_stream),
}
"""Functions that write an Arrow table as bytes, by the last part of their media type."""


def answer(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def d_efficiency(pool, design):
    """Return the equivalence theorem's bound on D-efficiency, from the weights in an answer."""
    rows = pool[[arm["index"] for arm in design["support"]]]
    information = rows.T * [arm["weight"] for arm in design["support"]] @ rows
    variances = np.einsum("ij,ij->i", pool @ np.linalg.pinv(information, hermitian=True), pool)
    return design["rank"] / variances.max()


def fill_in(sheet, reward):
    """Return a CSV run sheet with `reward(row)` in its `reward` column."""
    rows = list(csv.DictReader(io.StringIO(sheet)))
    filled = io.StringIO()
    writer = csv.DictWriter(filled, rows[0])
    writer.writeheader()
    writer.writerows(row | {"reward": reward(row)} for row in rows)
    return filled.getvalue()


def loaf(row):
    """Return the true response of a `BREAD` run, whose coefficients are 10, 2, 0.5, 0 and −3."""
    temp = (float(row["temp"]) - 175) / 25
    return 10 + 2 * temp + (0.5 if row["flour"] == "rye" else -0.5) - 3 * temp**2
