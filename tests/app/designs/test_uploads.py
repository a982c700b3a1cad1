"""The bounds on uploads, with the limits turned down."""

import errno
import tempfile

import httpx
import pytest
from fastapi import FastAPI

from app.designs import routes, submissions
from app.web import problems, uploads
from app.workers import Workers
from tests.app.designs.support import NPY, QUADRATIC, answer, npy, refusal

pytestmark = pytest.mark.anyio


@pytest.fixture
async def post(monkeypatch):
    """Sends a small pool in pieces with no stated length, as if it were a large one."""
    monkeypatch.setattr(uploads, "SMALL_BYTES", 10)
    # So that the body moves to the disk partway.
    monkeypatch.setattr(uploads, "MAX_BYTES_IN_MEMORY", 160)
    app, workers = FastAPI(), Workers(1, 0)
    app.include_router(routes.router)
    problems.install(app)
    app.state.uploads = uploads.Uploads(workers)

    async def pieces():
        content = npy(QUADRATIC)
        for start in range(0, len(content), 50):
            yield content[start : start + 50]

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://x") as http:
        yield lambda: http.post("/v1/designs", content=pieces(), headers=NPY)
    await workers.close()


async def test_a_body_of_unstated_length_is_cut_off_at_the_limit(post, monkeypatch):
    monkeypatch.setitem(submissions.MAX_BYTES, "npy", 100)
    assert "the limit for this format" in refusal(await post(), 413)


@pytest.mark.slow
async def test_room_for_uploads_is_shared_and_comes_back(post, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_STORED_BYTES", len(npy(QUADRATIC)) - 1)
    assert "Too many large uploads" in refusal(await post(), 503)
    monkeypatch.setattr(uploads, "MAX_STORED_BYTES", len(npy(QUADRATIC)))
    for _ in range(2):
        assert answer(await post())["criteria"]["G"] == pytest.approx(3)


async def test_a_full_disk_is_a_passing_failure(post, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    assert "No space left" in refusal(await post(), 503)
