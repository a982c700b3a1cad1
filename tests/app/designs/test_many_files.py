"""Pools in several files, past the limits of memory, and on a real Dask cluster."""

import json
import os
import pty
import signal
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask import delayed
from distributed import Client, LocalCluster

import nextarm
from app.cli.offline import files_of_pool
from app.designs import service
from app.designs.submissions import Submission
from app.errors import InvalidRequest
from app.formats import pool_files
from solvers.errors import InvalidProblem
from solvers.numerics import blocks
from solvers.sizes import MAX_ARMS
from solvers.space.large_pool import LargePool

POOL = np.random.default_rng(0).normal(size=(900, 3)).round(3)
FRAME = pd.DataFrame(POOL, columns=list("abc")).assign(id=[f"p{n}" for n in range(900)])
COMMAND = [sys.executable, "-m", "app", "design", "--format=json"]
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, index=False, row_group_size=70),
    "csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "arrow": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "npy": lambda frame, path: np.save(path, np.asfortranarray(frame[list("abc")])),
}


def write_parts(folder, kind, frame=FRAME):
    for number, start in zip((1, 2, 10), range(0, 900, 300), strict=True):
        WRITERS[kind](frame[start : start + 300], folder / f"part-{number}.{kind}")
    (folder / "_SUCCESS").touch()


def design(*paths, **options):
    """Answer as the shell's worker does."""
    files = files_of_pool(paths, None)
    with files.paths[0].open("rb") as body:
        submission = Submission(body, "table", options, is_plan=True, pool_files=files)
        return json.loads(service.design(submission).content)


@pytest.fixture(params=["held", "in passes"])
def _either_way(request, monkeypatch):
    monkeypatch.setattr(LargePool, "fits_in_memory", request.param == "held")
    for module in (blocks, pool_files):
        monkeypatch.setattr(module, "PART_CELLS", 400)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_a_folder_is_one_pool(kind, tmp_path):
    write_parts(tmp_path, kind)
    prefix = "" if kind == "npy" else "p"
    found = design(tmp_path, budget=20, intercept=True, existing={f"{prefix}777": 5})
    whole = nextarm.design(POOL, budget=20, intercept=True, existing={"777": 5})
    assert found["value"] == pytest.approx(whole.value, abs=1e-5)
    assert found["arm_count"] == 900
    assert [(arm["index"], arm["arm"]) for arm in found["support"]] == [
        (arm.index, f"{prefix}{arm.index}") for arm in whole.support
    ]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.slow
def test_columns_are_matched_by_heading_and_faults_name_their_file(tmp_path):
    write_parts(tmp_path, "parquet")
    last, rows = tmp_path / "part-10.parquet", FRAME[600:]
    WRITERS["parquet"](
        rows[["c", "id", "a", "b"]].rename(columns=str.upper).assign(notes="x"), last
    )
    assert design(tmp_path, criterion="A")["value"] == pytest.approx(
        nextarm.design(POOL, criterion="A").value, rel=1e-5
    )
    WRITERS["parquet"](rows.rename(columns={"b": "d"}), last)
    with pytest.raises(InvalidRequest, match=r"part-10.parquet: its columns differ.*b, d"):
        design(tmp_path)
    WRITERS["parquet"](rows.assign(b=rows.b.mask(rows.id == "p850")), last)
    with pytest.raises(InvalidRequest, match=r"part-10.parquet: arms\[250\].b: the cell is empty"):
        design(tmp_path)
    last.write_bytes(last.read_bytes()[:-20])
    with pytest.raises(InvalidRequest, match=r"part-10.parquet: .*damaged"):
        design(tmp_path)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("index", ["__index_level_0__", "__null_dask_index__"])
@pytest.mark.parametrize("restarts", [False, True])
def test_an_index_names_the_arms_unless_it_restarts(index, restarts, tmp_path):
    labels = 7 * (np.arange(900) % 300 if restarts else np.arange(900))
    write_parts(tmp_path, "parquet", FRAME.drop(columns="id").assign(**{index: labels}))
    WRITERS["parquet"](FRAME[:0], tmp_path / "part-0.parquet")
    found = design(tmp_path)
    assert found["columns"] == ["a", "b", "c"]
    assert all(int(arm["arm"]) == arm["index"] * (1 if restarts else 7) for arm in found["support"])


@pytest.mark.usefixtures("_either_way")
def test_names_may_not_repeat_from_file_to_file(tmp_path):
    write_parts(tmp_path, "parquet", FRAME.assign(id=[f"p{n % 300}" for n in range(900)]))
    with pytest.raises(InvalidProblem, match="is used twice"):
        design(tmp_path)
    assert design(tmp_path, ignore=["id"])["arm_count"] == 900


@pytest.mark.slow
def test_an_evaluation_takes_a_folder_and_existing_is_given_once(tmp_path):
    (folder := tmp_path / "pool").mkdir()
    write_parts(folder, "parquet")
    (sheet := tmp_path / "runs.csv").write_text("arm\np1\np400\np800\n")
    command = [*COMMAND[:3], "evaluate", sheet, "--pool", folder, "--format=json"]
    rows = POOL[[1, 400, 800]]
    found = json.loads(subprocess.check_output(command))["criteria"]["D"]
    assert found == pytest.approx(np.linalg.slogdet(rows.T @ rows / 3)[1])
    twice = subprocess.run([*COMMAND, folder, *["--existing", sheet] * 2], capture_output=True)
    assert b"--existing: give it once" in twice.stderr


def test_files_that_make_no_pool(tmp_path):
    with pytest.raises(InvalidRequest, match="the folder has no files"):
        design(tmp_path)
    write_parts(tmp_path, "csv")
    first = tmp_path / "part-1.csv"
    with pytest.raises(InvalidRequest, match=r"part-1\.csv: it is given twice"):
        design(tmp_path, first)
    with pytest.raises(InvalidRequest, match=r"part-3\.csv: no such file"):
        design(first, tmp_path / "part-3.csv")
    with pytest.raises(InvalidRequest, match="with a model, the table must be one file"):
        design(tmp_path, model="linear")
    (extra := tmp_path / "part-11.csv").write_text(
        "id,a,b,c\nx,1,2,3\ny,2,−1,1\nz,1,1,1\nTotal,4,2,5\n"
    )
    with pytest.raises(InvalidRequest, match=r"part-11\.csv: row 5: 'Total' sums up"):
        design(tmp_path)
    extra.unlink()
    np.save(tmp_path / "zeros.npy", POOL)
    with pytest.raises(InvalidRequest, match=r"zeros\.npy: the files must all be tables"):
        design(tmp_path)


def planted():
    """Return a pool too large to hold, in the unit square but for two arms that are its design.

    That design has det M = 9.
    """
    rows = np.random.default_rng(0).random((MAX_ARMS + 10, 2), np.float32)
    rows[[123, MAX_ARMS + 5]] = [[2, 0], [0, 3]]
    return rows


def check_planted(answer):
    assert [arm["index"] for arm in answer["support"]] == [123, MAX_ARMS + 5]
    assert (answer["status"], answer["value"]) == ("optimal", pytest.approx(np.log(9)))


@pytest.fixture(scope="module")
def planted_file(tmp_path_factory):
    path, (a, b) = tmp_path_factory.mktemp("planted") / "pool.parquet", planted().T
    pq.write_table(pa.table({"a": a, "b": b}), path, compression=None, use_dictionary=False)
    return path


@pytest.mark.slow
def test_one_file_past_the_limit_is_read_in_passes(planted_file):
    check_planted(found := design(planted_file))
    assert "3 passes" in found["notes"][-1]


def die_once(block, marks, block_id=None):
    """Kill the worker that reads one block for the second time, which is in the second pass."""
    if block_id == (2, 0):
        (marks / str(reads := len(list(marks.iterdir())))).touch()
        if reads == 1:
            os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.slow
def test_a_cluster_gives_the_same_design_though_a_worker_is_killed(planted_file, tmp_path):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, local_directory=tmp_path, **options) as cluster:
        address = cluster.scheduler_address
        output = subprocess.check_output([*COMMAND, planted_file, "--scheduler", address])
        check_planted(json.loads(output))
        assert cluster.scheduler.n_tasks > 0

        (marks := tmp_path / "reads").mkdir()
        rows = da.from_delayed(delayed(planted)(), (MAX_ARMS + 10, 2), np.float32)
        rows = rows.rechunk((1_000_000, 2))
        with Client(cluster):
            found = nextarm.design(rows.map_blocks(die_once, marks, meta=rows._meta))
        check_planted(found.model_dump())
        assert len(list(marks.iterdir())) > 3  # three passes, and the read that was lost


@pytest.mark.slow
def test_ctrl_c_gives_the_best_design_so_far(tmp_path):
    arms = np.random.default_rng(0).normal(size=(10_000, 90))
    np.save(tmp_path / "pool.npy", arms)
    screen, terminal = pty.openpty()
    command = [*COMMAND, tmp_path / "pool.npy", "--criterion=E", "--time-limit=3000"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=environment, process_group=0
    ) as process:
        os.close(terminal)
        shown = b""
        while b"efficiency at least" not in shown:
            shown += os.read(screen, 4096)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        answer = json.loads(process.stdout.read())
    os.close(screen)
    assert (process.returncode, answer["status"]) == (130, "time_limit")
    rows = arms[[arm["index"] for arm in answer["support"]]]
    weights = [arm["weight"] for arm in answer["support"]]
    assert answer["value"] == pytest.approx(1 / np.linalg.eigvalsh(rows.T * weights @ rows)[0])
