"""A thread that commits a group of requests at a time, and gives up on a database that hangs."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from app.store.database import CommitInDoubt, DatabaseAway, Gate
from app.store.engines import PATIENCE_SECONDS
from app.store.operation import Operation
from app.store.transaction import Transactions

T = TypeVar("T")

# Long enough for a commit that gets no answer, and for asking what became of it.
DOUBT_SECONDS = 5 * PATIENCE_SECONDS


class Lane:
    def __init__(self, name: str, transactions: Transactions, patience: float) -> None:
        self.thread = ThreadPoolExecutor(1, name)
        self.patience = patience
        self._transactions = transactions

    async def commit(self, operations: Sequence[Operation[Any]]) -> list[Any]:
        """Each one's result or exception. Only one with a CommitInDoubt may yet be stored."""
        gate, loop = Gate(), asyncio.get_running_loop()
        work = loop.run_in_executor(self.thread, self._transactions.commit, operations, gate)
        try:
            return await unless_stalled(work, gate, self.patience)
        except DatabaseAway as away:
            return [away] * len(operations)


async def unless_stalled(work: asyncio.Future[T], gate: Gate, patience: float) -> T:
    try:
        await asyncio.wait([work], timeout=patience)
        if not work.done() and gate.shut():
            raise DatabaseAway()
        if not (work.done() or (await asyncio.wait([work], timeout=DOUBT_SECONDS))[0]):
            raise CommitInDoubt()
        return work.result()
    finally:
        work.cancel()
