"""The pool of worker processes: time limits, cancellation, crashes and shutdown."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from app.errors import Unavailable
from app.workers import TimeLimitExceeded, Workers
from tests.app import worker_jobs
from tests.app.worker_jobs import has_ended

pytestmark = pytest.mark.anyio


@pytest.fixture
async def workers():
    pool = Workers(size=2, queue=1)
    yield pool
    await pool.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def spinning(workers, path):
    task = asyncio.create_task(workers.run(worker_jobs.announce_then_spin, path, time_limit=600))
    await until(path.exists)
    return task, int(path.read_text())


async def test_jobs_run_in_one_reused_process_of_low_priority(workers):
    pid = await workers.run(os.getpid, time_limit=60)
    assert pid != os.getpid()
    assert await workers.run(os.getpid, time_limit=60) == pid
    assert psutil.Process(pid).nice() == min(19, os.nice(0) + 5)


async def test_a_jobs_exception_reaches_the_caller_and_spares_the_worker(workers):
    pid = await workers.run(os.getpid, time_limit=60)
    with pytest.raises(ValueError, match="invalid literal"):
        await workers.run(int, "x", time_limit=60)
    assert await workers.run(os.getpid, time_limit=60) == pid


async def test_a_file_with_no_name_reaches_the_worker(workers):
    with tempfile.TemporaryFile() as file:
        file.write(b"pool")
        file.flush()
        assert await workers.run(worker_jobs.read_file, file, time_limit=60) == b"pool"


async def test_a_job_is_killed_at_its_time_limit(workers):
    with pytest.raises(TimeLimitExceeded):
        await workers.run(time.sleep, 600, time_limit=0.05)
    assert await workers.run(abs, -1, time_limit=60) == 1


async def test_a_job_past_its_own_deadline_answers_with_what_it_kept_last(workers):
    seen = []
    answer = await workers.run(
        worker_jobs.checkpoint_then_hang, "best", 0.05, time_limit=600, on_progress=seen.append
    )
    assert answer == "best"
    assert seen == ["halfway"]


async def test_cancelling_kills_the_worker(workers, tmp_path):
    task, pid = await spinning(workers, tmp_path / "pid")
    task.cancel()
    await until(lambda: has_ended(pid))
    assert workers.jobs == 0


async def test_a_crash_fails_only_its_own_job(workers, tmp_path):
    survivor, pid = await spinning(workers, tmp_path / "pid")
    with pytest.raises(Unavailable, match="ended before it answered"):
        await workers.run(os._exit, 1, time_limit=60)
    assert await workers.run(abs, -1, time_limit=60) == 1
    assert not survivor.done() and not has_ended(pid)
    survivor.cancel()


async def test_a_worker_that_died_while_idle_fails_no_job(workers):
    pid = await workers.run(os.getpid, time_limit=60)
    os.kill(pid, signal.SIGKILL)
    await until(lambda: not psutil.pid_exists(pid))
    assert await workers.run(os.getpid, time_limit=60) != pid


async def test_a_full_queue_refuses(workers):
    tasks = [asyncio.create_task(workers.run(time.sleep, 600, time_limit=600)) for _ in range(3)]
    await until(lambda: workers.jobs == 3)
    with pytest.raises(Unavailable, match="queue is full"):
        await workers.run(abs, -1, time_limit=60)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert await workers.run(abs, -1, time_limit=60) == 1


async def test_closing_ends_running_jobs(workers, tmp_path):
    task, pid = await spinning(workers, tmp_path / "pid")
    await workers.close()
    with pytest.raises(Unavailable):
        await task
    await until(lambda: has_ended(pid))


@pytest.mark.slow
async def test_no_process_outlives_a_killed_parent(tmp_path):
    path = tmp_path / "pid"
    script = f"from tests.app.worker_jobs import *; run_a_spinning_job({str(path)!r})"
    parent = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", script),
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=subprocess.DEVNULL,
    )
    await until(path.exists)
    family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
    parent.kill()
    await parent.wait()
    assert int(path.read_text()) in family
    await until(lambda: all(map(has_ended, family)))
