"""A task that misses its cancellation keeps the server from ever ending."""

import asyncio
from concurrent.futures import Future

import pytest

from app.store.database import CommitGuard
from app.store.writer import wait_or_abort


@pytest.mark.parametrize("turns", range(4))
def test_a_read_that_is_cancelled_as_it_ends_is_cancelled(turns):
    async def cancel_after_so_many_turns():
        work = Future()

        async def read_and_go_on():
            await wait_or_abort(asyncio.wrap_future(work), CommitGuard(), 60)
            await asyncio.sleep(0.2)

        task = asyncio.create_task(read_and_go_on())
        await asyncio.sleep(0)
        work.set_result([])
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_after_so_many_turns())
