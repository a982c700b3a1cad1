"""The counting rule: decisions are counted in the order in which they were made.

A click comes in seconds and a miss never does, so counting rewards as they arrive would
overstate every rate. A decision is settled by its observation or by its window, and is counted
once it and all before it are settled.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import ClassVar

from bandit.arms.choice import Outcome
from bandit.experiment import Experiment
from bandit.metric import Metric
from bandit.records import Record, Recorded
from bandit.session.log import Answer, Decision, Log, Wanted, first_wanted, history, walk

_UNCANCELLED = (Answer.NONE, Answer.REWARD, Answer.LATE_REWARD, Answer.IGNORED)
_MOST_PAGES = 10
_MOST_SKEW = 300.0  # seconds; a clock that is further behind an earlier reading has been set back


class Ledger(Recorded):
    stored: ClassVar[Mapping[str, str]] = {
        "outside": "outside",
        "latest_time": "latest_time",
        "set_back_at": "_set_back_at",
        "head_id": "head_id",
        "head_time": "head_time",
    }

    def __init__(self, experiment: Experiment, metric: Metric | None = None) -> None:
        self.experiment = experiment
        self.sums = metric or experiment  # what it counts into
        self.default, self.family = self.sums.reward.default, self.sums.arms.family
        self._open_answers = _UNCANCELLED if self.family.adds_up else (Answer.NONE,)
        self.outside = 0  # pulls
        self.latest_time = 0.0
        self._set_back_at: float | None = None
        # The first decision that is not counted: its id, and when it was made (None once settled).
        self.head_id: str | None = None
        self.head_time: float | None = None
        # For each arm with unsettled decisions: how many, a number that none of them is below,
        # and the XOR of their numbers, which names the last one without a search.
        self.open: dict[int, list[int]] = {}

    def record(self) -> Record:
        return {**super().record(), "open": self.open}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.open = {arm: list(entry) for arm, entry in record["open"].items()}

    @property
    def made(self) -> int:
        return self.experiment.decisions

    @property
    def counted(self) -> int:
        return self.sums.settled

    @property
    def window(self) -> float:
        return self.sums.window

    def value(self, decision: Decision) -> float | None:
        """What stands in its arm's sums once it is counted. None is left out."""
        value = decision.value(self.default)
        return None if value is None else self.family.counted(value)

    def note_received(self, decision: Decision, sign: int) -> None:
        """Adds or takes away a pending decision's reward, so that a report can show it."""
        if decision.reward and self.sums is self.experiment and not decision.choice.concluded:
            amount = self.family.counted(decision.reward)
            self.experiment.arms.pending_sum[decision.choice.arm] += sign * amount

    def standing(
        self, log: Log, latest: Decision, eligible: Sequence[str] | None
    ) -> Decision | None:
        """The unit's decision that may still be served.

        One who goes to and fro between pages with different eligible arms keeps an arm on each.
        """
        is_in_play = eligible is not None and self.experiment.arms.active[latest.choice.arm]
        for decision in islice(history(log, latest), _MOST_PAGES if is_in_play else 1):
            if self._may_stand(decision, eligible):
                return decision
        return None

    def _may_stand(self, decision: Decision, eligible: Sequence[str] | None) -> bool:
        arms, serving = self.experiment.arms, self.experiment.settings.serving

        def is_allowed(arm: int) -> bool:
            return (eligible is None or arms.names[arm] in eligible) and bool(arms.active[arm])

        arm = decision.choice.arm
        is_overruled = serving is not None and serving != arm and is_allowed(serving)
        return is_allowed(arm) and not is_overruled

    def stamp(self, now: float) -> float:
        """Windows must end in the order of the decisions, even if replicas' clocks disagree."""
        if self.latest_time > now + _MOST_SKEW:
            self.latest_time = self._set_back_at = now
            self.head_time = self.head_time and min(self.head_time, now)
        self.latest_time = max(now, self.latest_time)
        return self.latest_time

    def _start(self, decision: Decision) -> float:
        """Of its window. One that a wrong clock put in the future has it from the correction."""
        is_ahead = self._set_back_at is not None and decision.time > self.latest_time
        return self._set_back_at or 0.0 if is_ahead else decision.time

    def enter(self, decisions: Sequence[Decision]) -> None:
        if (first := decisions[0]).number == self.counted + 1:
            self.head_id, self.head_time = first.id, first.time
        for decision in decisions:
            self.note_open(decision)

    def note_open(self, decision: Decision) -> None:
        number = decision.choice.serial + 1
        entry = self.open.setdefault(decision.choice.arm, [0, number, 0])
        entry[:] = entry[0] + 1, min(entry[1], number), entry[2] ^ number

    def reopen(self, decision: Decision, now: float) -> None:
        """A cancelled decision is carried out after all, and has a whole window from now."""
        decision.answer, decision.reopened = Answer.NONE, now
        if decision.number <= self.counted:
            if (value := self.value(decision)) is not None:
                self.sums.revise(decision.choice, None, value, delay=None)
            return
        self.note_open(decision)
        if decision.number == self.counted + 1:
            self.head_time = self._start(decision)

    def is_open(self, decision: Decision) -> bool:
        """Whether it still waits for its observation or its window."""
        return decision.number > self.counted and decision.answer in self._open_answers

    def oldest_open(self, log: Log, arm: int, count: int) -> list[Decision]:
        """Up to `count` of the arm's open decisions."""
        if (entry := self.open.get(arm)) is None:
            return []
        still_open, least, folded = entry
        first = folded if still_open == 1 else max(least, self.counted + 1)
        wanted = Wanted(arm, self._open_answers)
        found = first_wanted(log, range(first, self.made + 1), wanted, min(count, still_open))
        entry[1] = found[0].number
        return found

    def delay(self, decision: Decision, now: float) -> float | None:
        """The seconds that an answer has taken if it is late, or else None."""
        waited = now - (self._start(decision) if decision.reopened is None else decision.reopened)
        # These two were counted early, through no fault of their own.
        has_window = decision.reopened is not None or decision.inherited
        if decision.number > self.counted or (has_window and waited < self.window):
            return None
        return max(waited, 0.0)

    def close(self, decision: Decision) -> None:
        """Notes that an open decision has been settled."""
        arm = decision.choice.arm
        self.open[arm][0] -= 1
        self.open[arm][2] ^= decision.number
        if not self.open[arm][0]:
            del self.open[arm]
        if decision.number == self.counted + 1:
            self.head_time = None

    @property
    def due(self) -> float | None:
        """When `advance` will next have work, with no further observation."""
        if self.head_id is None:
            return None
        return 0.0 if self.head_time is None else self.head_time + self.window

    def is_behind(self, now: float) -> bool:
        head_time = self.head_time
        return (
            self.head_id is not None if head_time is None else head_time + self.sums.window <= now
        )

    def advance(self, log: Log, now: float, limit: int) -> None:
        """Counts the settled decisions at the front of the log, `limit` at the most."""
        outcomes: list[Outcome] = []
        arrivals, head_id, head_time = self.sums.comparison.arrivals, None, None
        for decision in walk(log, self.counted + 1, self.made):
            is_open, start = self.is_open(decision), self._start(decision)
            if len(outcomes) == limit or (is_open and start + self.window > now):
                head_id, head_time = decision.id, start if is_open else None
                break
            if is_open:
                self.close(decision)
            self.note_received(decision, -1)
            arrivals.counted_through = start
            outcomes.append((decision.choice, self.value(decision)))
        self.sums.count(outcomes)
        self.head_id, self.head_time = head_id, head_time
