"""The counting rule: decisions are counted in the order in which they were made.

A click comes in seconds and a miss never does, so counting rewards as they arrive would
overstate every rate. A decision is settled by its observation or by its window, and is counted
once it and all before it are settled.
"""

from collections.abc import Sequence

from bandit.arms.choice import Settled
from bandit.experiment import Experiment
from bandit.records import Recorded, Stored
from bandit.session.log import Decision, Log, Reply, Wanted, first_wanted, walk

_UNCANCELLED = (Reply.NONE, Reply.REWARD, Reply.LATE_REWARD, Reply.IGNORED)
_MOST_SKEW = 300.0  # seconds; a clock that is further behind an earlier reading has been set back


class Clock(Recorded):
    """Dates decisions so that their windows end in order, even if replicas' clocks disagree."""

    latest_time: Stored[float] = 0.0
    set_back_at: Stored[float | None] = None

    def stamp(self, now: float) -> float:
        """Return the time of a decision that is made now."""
        if self.latest_time > now + _MOST_SKEW:
            self.latest_time = self.set_back_at = now
        self.latest_time = max(now, self.latest_time)
        return self.latest_time

    def corrected(self, time: float) -> float:
        """Return a decision's time, or that of the correction if a wrong clock put it ahead."""
        is_ahead = time > self.latest_time
        return self.set_back_at if is_ahead and self.set_back_at is not None else time


class Ledger(Recorded):
    """Which decisions still wait for one outcome's values, and which are due to be counted."""

    outside: Stored[int]  # pulls
    # The first decision that is not counted: its id, and when it was made (None once settled).
    head_id: Stored[str | None]
    head_time: Stored[float | None]
    # For each arm with unsettled decisions: how many, a number that none of them is below,
    # and the XOR of their numbers, which names the last one without a search.
    open: Stored[dict[int, list[int]]]

    def __init__(self, experiment: Experiment, place: int, clock: Clock) -> None:
        """`place` is the outcome's among the experiment's."""
        self.experiment, self.place, self._clock = experiment, place, clock
        self.outcome = experiment.outcomes[place]
        self.default, self.family = self.outcome.spec.default, self.outcome.family
        self._open_replies = _UNCANCELLED if self.outcome.spec.accumulates else (Reply.NONE,)
        self.outside, self.head_id, self.head_time, self.open = 0, None, None, {}

    @property
    def made(self) -> int:
        return self.experiment.decisions

    @property
    def counted(self) -> int:
        return self.outcome.counted

    @property
    def window(self) -> float:
        return self.outcome.spec.window

    def value(self, decision: Decision) -> float | None:
        """Return what stands in its arm's sums once it is counted. None is left out."""
        answer = decision.answers[self.place]
        value = None if answer.excluded else answer.value(self.default)
        return None if value is None else self.family.counted(value)

    def is_evidence(self, decision: Decision) -> bool:
        """Whether its value goes into the sums once it is counted."""
        return not (decision.choice.concluded or decision.answers[self.place].excluded)

    def note_received(self, decision: Decision, sign: int) -> None:
        """Add or take away a value that is in no other sum, so that a report can show it."""
        answer = decision.answers[self.place]
        if answer.reward and answer.reply is not Reply.IGNORED:
            amount = self.family.counted(answer.reward)
            self.outcome.uncounted.amend(decision.choice.arm, sign, sign * amount)

    def exclude(self, decision: Decision) -> None:
        """Leave a decision out, unless it has been counted."""
        if self.is_open(decision):
            self.close(decision)
        decision.answers[self.place].excluded |= decision.number > self.counted

    def enter(self, decisions: Sequence[Decision]) -> None:
        """Open the windows of decisions that were just made."""
        if (first := decisions[0]).number == self.counted + 1:
            self.head_id, self.head_time = first.id, first.time
        elif self.head_time:
            self.head_time = self._clock.corrected(self.head_time)
        for decision in decisions:
            self.note_open(decision)

    def note_open(self, decision: Decision) -> None:
        number = decision.choice.serial + 1
        entry = self.open.setdefault(decision.choice.arm, [0, number, 0])
        entry[:] = entry[0] + 1, min(entry[1], number), entry[2] ^ number

    def reopen(self, decision: Decision, now: float) -> None:
        """Give a cancelled decision, which is carried out after all, a whole window from now."""
        answer = decision.answers[self.place]
        answer.reply, answer.reopened = Reply.NONE, now
        if decision.number <= self.counted:
            if (value := self.value(decision)) is not None:
                self.experiment.revise(decision.choice, None, value, None, self.place)
            return
        if answer.excluded:
            return
        self.note_open(decision)
        if decision.number == self.counted + 1:
            self.head_time = self._clock.corrected(decision.time)

    def is_open(self, decision: Decision) -> bool:
        """Whether it still waits for its observation or its window."""
        answer, is_pending = decision.answers[self.place], decision.number > self.counted
        return is_pending and answer.reply in self._open_replies and not answer.excluded

    def oldest_open(self, log: Log, arm: int, count: int) -> list[Decision]:
        """Return up to `count` of the arm's open decisions."""
        if (entry := self.open.get(arm)) is None:
            return []
        still_open, least, folded = entry
        first = folded if still_open == 1 else max(least, self.counted + 1)
        wanted = Wanted(arm, self._open_replies, self.place)
        found = first_wanted(log, range(first, self.made + 1), wanted, min(count, still_open))
        entry[1] = found[0].number
        return found

    def delay(self, decision: Decision, now: float) -> float | None:
        """Return the seconds that an answer has taken if it is late, or else None."""
        answer = decision.answers[self.place]
        start = self._clock.corrected(decision.time) if answer.reopened is None else answer.reopened
        # These two were counted early, through no fault of their own.
        has_window = answer.reopened is not None or answer.inherited
        if decision.number > self.counted or (has_window and now - start < self.window):
            return None
        return max(now - start, 0.0)

    def close(self, decision: Decision) -> None:
        """Note that an open decision has been settled."""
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
        return self.head_id is not None if head_time is None else head_time + self.window <= now

    def advance(self, log: Log, now: float, limit: int) -> None:
        """Count the settled decisions at the front of the log, `limit` at the most."""
        settled: list[Settled] = []
        head_id = head_time = None
        for decision in walk(log, self.counted + 1, self.made):
            choice, is_open = decision.choice, self.is_open(decision)
            start = self._clock.corrected(choice.time)
            if len(settled) == limit or (is_open and start + self.window > now):
                head_id, head_time = decision.id, start if is_open else None
                break
            if is_open:
                self.close(decision)
            if self.is_evidence(decision):
                self.note_received(decision, -1)
            dated = choice if start == choice.time else choice._replace(time=start)
            settled.append((dated, self.value(decision)))
        self.experiment.count(settled, self.place)
        self.head_id, self.head_time = head_id, head_time
