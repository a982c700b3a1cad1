"""The same table gives the same answer in every format, by HTTP, the shell and Python."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nextarm
from tests.app.designs.support import ARROW_WRITERS, CSV, answer, npy, parquet, refusal

# Every format holds these exactly, even in single precision.
POOL = np.random.default_rng(0).integers(-640, 640, size=(40, 4)) / 64
NAMES = [f"p{n}" for n in range(len(POOL))]
FRAME = pd.DataFrame({"name": NAMES, **dict(zip("abcd", POOL.T, strict=True))})
EMBEDDINGS = pa.table({"name": NAMES, "e": list(POOL.astype(np.float32))})
PARQUET = {"content-type": "application/vnd.apache.parquet"}


def workbook(frame):
    frame.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


BODIES = {
    "JSON": ("application/json", json.dumps({"arms": POOL.tolist()}).encode()),
    "named JSON": (
        "application/json",
        json.dumps({"arms": dict(zip(NAMES, POOL.tolist(), strict=True))}).encode(),
    ),
    "CSV": ("text/csv", FRAME.to_csv(index=False).encode()),
    "npy": ("application/x-npy", npy(POOL)),
    "single npy": ("application/x-npy", npy(POOL.astype(np.float32))),
    "xlsx": ("application/octet-stream", workbook(FRAME)),
    **{
        name: (f"application/vnd.apache.{name}", write(pa.table(FRAME)))
        for name, write in ARROW_WRITERS.items()
    },
    **{f"{name} of embeddings": ("", write(EMBEDDINGS)) for name, write in ARROW_WRITERS.items()},
}


@pytest.fixture(scope="module")
def value():
    return pytest.approx(nextarm.design(POOL, criterion="A").value, rel=1e-9)


@pytest.mark.parametrize(("kind", "body"), BODIES.values(), ids=BODIES)
def test_http(client, value, kind, body):
    sent = client.post("/v1/designs?criterion=A", content=body, headers={"content-type": kind})
    assert answer(sent)["value"] == value
    if kind != "application/json":
        form = client.post("/v1/designs", data={"criterion": "A"}, files={"arms": body})
        assert answer(form)["value"] == value


@pytest.mark.parametrize("name", ["named JSON", "CSV", "parquet of embeddings", "arrow.stream"])
@pytest.mark.slow
def test_the_shell(value, name, tmp_path):
    """Each start costs a second, and past the first bytes the shell shares all with HTTP."""
    (tmp_path / "pool").write_bytes(BODIES[name][1])
    command = [sys.executable, "-m", "app", "design", "pool", "--criterion=A", "--format=json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["value"] == value


def test_python(value):
    named = dict(zip(NAMES, POOL.tolist(), strict=True))
    frames = FRAME, EMBEDDINGS, EMBEDDINGS.to_pandas(), pl.from_arrow(EMBEDDINGS)
    for pool in (POOL.tolist(), named, POOL.astype(np.float32), *frames):
        assert nextarm.design(pool, criterion="A").value == value


def as_csv_and_parquet(client, method, path, frame):
    """Send a frame as CSV and as Parquet, and return both answers. `{}` in `path` is the format."""
    bodies = {"csv": (frame.to_csv(index=False), CSV), "pq": (parquet(pa.table(frame)), PARQUET)}
    sent = [
        client.request(method, path.format(name), content=body, headers=kind)
        for name, (body, kind) in bodies.items()
    ]
    assert all(response.is_success for response in sent), [response.text for response in sent]
    return [response.json() for response in sent]


def test_estimates_and_evaluations(client):
    runs = FRAME.drop(columns="name").assign(reward=POOL.sum(axis=1) + np.arange(40) % 3)
    one, other = as_csv_and_parquet(client, "POST", "/v1/estimates", runs.astype(np.float32))
    assert one["coefficients"] == other["coefficients"]
    sheet = parquet(pa.table({"arm": NAMES, "reward": runs.reward}))
    for route, figure in (("evaluations", "criteria"), ("estimates", "sigma")):
        one, other = (
            answer(
                client.post(f"/v1/{route}?intercept=true", files={"arms": pool, "run_sheet": sheet})
            )[figure]
            for pool in (BODIES["CSV"][1], parquet(EMBEDDINGS))
        )
        assert one == pytest.approx(other, rel=1e-12)


def test_studies(client):
    pool = FRAME.astype(dict.fromkeys("abcd", np.float32))
    as_csv_and_parquet(client, "PUT", "/v1/studies/way-{}?budget=8&seed=1", pool)
    results = pd.DataFrame({"run": range(1, 9), "reward": POOL[:8, 0]})
    one, other = as_csv_and_parquet(client, "POST", "/v1/studies/way-{}/results", results)
    assert one["runs"] == other["runs"]


@pytest.mark.slow
def test_comparisons_replays_history_and_columns(client):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "day": pd.date_range("2024-03-01", periods=400, freq="20min"),
            "arm": pd.Categorical(random.choice(["old", "new"], 400)),
            "reward": random.random(400) < 0.3,
            "probability": 0.5,
        }
    )
    for name in ("csv", "pq"):
        client.put(f"/v1/sessions/way-{name}", json={"arms": ["old", "new"]}).raise_for_status()
    for path in (
        "comparisons",
        'replays?policies=[{{"arm":"new"}}]',
        "sessions/way-{}/observations",
    ):
        one, other = as_csv_and_parquet(client, "POST", f"/v1/{path}", log)
        assert one == other
    one, other = as_csv_and_parquet(client, "POST", "/v1/columns", log.astype({"reward": int}))
    assert one == other


def test_a_damaged_file_is_the_clients_fault(client):
    cut = parquet(EMBEDDINGS)[:-20]
    for route in ("designs", "estimates", "comparisons", "replays", "columns"):
        assert "damaged" in refusal(client.post(f"/v1/{route}", content=cut, headers=PARQUET))
