"""The two calls that a backend makes all day: asking for arms, and sending observations."""

from collections.abc import Awaitable, Callable, Sequence

from prometheus_client import Counter

from app.sessions.planning import Planner
from app.sessions.upkeep import when_caught_up
from app.store.operation import LockedSession, Operation, no_such_session
from app.store.state import PlanNeeded
from app.store.store import Store
from bandit.session.history import CheckedHistory, Recipient
from bandit.session.intake import Mentions
from bandit.session.observation import Observation
from bandit.session.requests import Json, observe, served
from bandit.session.session import Ask, Session

_SERVED = Counter("nextarm_decisions_served", "Arms served, a returning unit's included.")
_OBSERVED = Counter("nextarm_observations", "Observations received.")


class Traffic:
    """The service that makes decisions and takes observations for stored sessions.

    Its answers are plain dicts, as building pydantic models would cost more than the decisions do.
    """

    def __init__(self, store: Store, planner: Planner) -> None:
        self._writer = store.writer
        self._planner = planner

    async def decide(
        self, name: str, asks: Sequence[Ask], adapt: Callable[[Session], None] | None = None
    ) -> list[Json]:
        """Choose arms for these requests, store the decisions, and return them as dicts.

        An arm's `value` comes as bytes of JSON. `adapt` is called first with the locked session,
        and may refuse the requests or adjust them.
        """
        is_sticky = False

        def action(locked: LockedSession) -> list[Json]:
            nonlocal is_sticky
            if adapt:
                adapt(locked.session)
            experiment, is_sticky = locked.session.experiment, locked.session.spec.sticky
            return [
                served(experiment, each, as_text=True)
                for each in locked.session.serve(locked.now, asks, locked.token)
            ]

        units = [ask.unit for ask in asks if ask.unit is not None]
        count = sum(ask.size for ask in asks)
        operation = Operation(
            name, action, Mentions(units=units), count, lambda: is_sticky and len(units) == count
        )
        while True:
            try:
                answer = await self._writer.submit(operation)
            except PlanNeeded as needed:
                await self._planner.plan(name, needed.request)
            else:
                _SERVED.inc(count)
                return answer

    async def observe(self, name: str, items: list[Observation]) -> Json:
        """Record rewards and cancellations in a session, and return the status of each."""
        mentions, is_sticky = Mentions.of(items), False

        def action(locked: LockedSession) -> Json:
            nonlocal is_sticky
            is_sticky = locked.session.spec.sticky
            return observe(locked.session, locked.now, items)

        def is_repeatable() -> bool:
            return all(item.id or item.decision or (item.unit and is_sticky) for item in items)

        operation = Operation(name, action, mentions, len(items), is_repeatable)
        answer = await when_caught_up(self._writer, operation)
        _OBSERVED.inc(len(items))
        return answer

    async def observe_table(
        self, name: str, read: Callable[[Recipient], Awaitable[CheckedHistory]]
    ) -> Json:
        """Add a table of past results to a session, and return its status.

        `read` parses the request's body for this session, and runs while nothing is locked.
        """

        def describe(locked: LockedSession) -> tuple[int, Recipient]:
            return locked.id, Recipient.of(locked.session.experiment)

        session_id, recipient = await self._writer.submit(Operation(name, describe))
        table = await read(recipient)

        def action(locked: LockedSession) -> Json:
            if locked.id != session_id:
                raise no_such_session(name)  # it was deleted, and made anew
            return observe(locked.session, locked.now, table)

        size = len(table.rows)
        operation = Operation(name, action, size=size, is_repeatable=lambda: bool(table.id))
        answer = await when_caught_up(self._writer, operation)
        _OBSERVED.inc(size)
        return answer
