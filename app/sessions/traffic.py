"""The two calls that a backend makes all day: asking for arms, and sending observations."""

from collections.abc import Callable, Sequence
from typing import Any

from prometheus_client import Counter

from app.sessions.planning import Planner
from app.sessions.upkeep import when_caught_up
from app.sessions.views import waiting_on
from app.store.operation import Locked, Operation
from app.store.state import PlanNeeded
from app.store.store import Store
from bandit.experiment import Experiment
from bandit.session.intake import Mentions
from bandit.session.log import Decision, NotEnrolled
from bandit.session.observation import Observation
from bandit.session.session import Ask, Session

Json = dict[str, Any]

_SERVED = Counter("nextarm_decisions_served", "Arms served, a returning unit's included.")
_OBSERVED = Counter("nextarm_observations", "Observations received.")


class Traffic:
    """Answers are plain dicts: building models would cost more than the decisions do."""

    def __init__(self, store: Store, planner: Planner) -> None:
        self._writer = store.writer
        self._planner = planner

    async def decide(
        self, name: str, asks: Sequence[Ask], adapt: Callable[[Session], None] | None = None
    ) -> list[Json]:
        """A `value` comes as bytes of JSON. `adapt` may refuse, or fit the asks to the session."""
        is_sticky = False

        def action(locked: Locked) -> list[Json]:
            nonlocal is_sticky
            if adapt:
                adapt(locked.session)
            experiment, is_sticky = locked.session.experiment, locked.session.spec.sticky
            return [
                _served(experiment, each)
                for each in locked.session.serve(locked.now, asks, locked.token)
            ]

        units, count = (
            [ask.unit for ask in asks if ask.unit is not None],
            sum(ask.count for ask in asks),
        )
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

    async def observe(self, name: str, items: Sequence[Observation]) -> Json:
        mentions, is_sticky = Mentions.of(items), False

        def action(locked: Locked) -> Json:
            nonlocal is_sticky
            results, is_sticky = locked.session.tell(locked.now, items), locked.session.spec.sticky
            return {
                "results": [{"status": status, "counted": counted} for status, counted in results],
                "waiting_on": waiting_on(locked.session.ledger),
            }

        def is_repeatable() -> bool:
            return all(item.id or item.decision or (item.unit and is_sticky) for item in items)

        operation = Operation(name, action, mentions, len(items), is_repeatable)
        answer = await when_caught_up(self._writer, operation)
        _OBSERVED.inc(len(items))
        return answer


def _served(experiment: Experiment, made: Decision | NotEnrolled) -> Json:
    answer: Json
    if isinstance(made, NotEnrolled):
        arm = made.arm
        answer = {"decision": None, "arm": experiment.names[arm]}
    else:
        arm, probability = made.choice[:2]
        answer = {"decision": made.id, "arm": experiment.names[arm], "probability": probability}
    if experiment.payloads:
        answer["value"] = experiment.payloads.text(arm)
    if combinations := experiment.spec.combinations:
        answer["settings"] = combinations.settings[arm]
    return answer
