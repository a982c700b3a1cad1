"""Solving the optimal designs that some policies need, in a worker, with the session unlocked."""

import asyncio
from collections.abc import Hashable

from app.store.operation import Operation
from app.store.store import Store
from app.workers import Workers
from bandit.models.plans import PlanRequest

_TIME_LIMIT_SECONDS = 300
_MOST_SMALL_FEATURES = 1000


class Planner:
    """Solves the designs that sessions' policies ask for, and installs them in those sessions."""

    def __init__(self, store: Store) -> None:
        self._writer = store.writer
        # Workers of its own, so that a page view never queues behind someone's long solve.
        self._for_small = Workers(size=2, queue=256)
        self._for_large = Workers(size=2, queue=256, niceness=10)
        self._running: dict[Hashable, asyncio.Task[None]] = {}

    async def plan(self, name: str, request: PlanRequest) -> None:
        """Solve a design for the named session, and wait until the session has it.

        Concurrent requests for the same design share one solve.
        """
        key = name, request.key
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._solve_and_install(name, request))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        await asyncio.shield(self._running[key])

    async def close(self) -> None:
        await self._for_small.close()
        await self._for_large.close()

    async def _solve_and_install(self, name: str, request: PlanRequest) -> None:
        is_small = request.vectors.size <= _MOST_SMALL_FEATURES
        workers = self._for_small if is_small else self._for_large
        plan = await workers.run(request.solve, time_limit=_TIME_LIMIT_SECONDS)
        await self._writer.submit(Operation(name, lambda locked: locked.session.install_plan(plan)))
