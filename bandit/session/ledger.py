"""Handles delayed feedback: decisions are counted in the order in which they were made.

A click is reported in seconds and a non-click never is, so counting rewards as they arrive would
overstate every rate. A decision is settled once its reward comes or its window ends. It is counted
once it and all earlier decisions are settled.
"""

from collections.abc import Sequence

import numpy as np

from bandit.arms.attributes import AttributeValues
from bandit.arms.choice import Settled
from bandit.arms.inputs import Numbers
from bandit.experiment import Experiment
from bandit.records import Recorded, Stored
from bandit.rewards.totals import Totals
from bandit.session.journal import Change, Journal
from bandit.session.log import Decision, Log, Reply, Wanted, first_wanted, walk

_UNCANCELLED = (Reply.NONE, Reply.REWARD, Reply.LATE_REWARD, Reply.IGNORED)
_MOST_SKEW = 300.0  # seconds; a clock that is further behind an earlier reading has been set back


class DecisionClock(Recorded):
    """Gives decisions timestamps that do not go backwards, even if servers' clocks disagree.

    Their reward windows then end in order.
    """

    latest_time: Stored[float] = 0.0
    set_back_at: Stored[float | None] = None

    def stamp(self, now: float) -> float:
        """Return the timestamp for a decision made at `now`: no earlier than the previous one.

        If `now` is over five minutes earlier, the clock is taken to have been reset, and `now` is
        used.
        """
        if self.latest_time > now + _MOST_SKEW:
            self.latest_time = self.set_back_at = now
        self.latest_time = max(now, self.latest_time)
        return self.latest_time

    def corrected(self, time: float) -> float:
        """Return a decision's timestamp, corrected if the clock was running ahead at the time.

        Such a decision is dated to the moment when the clock was set back.
        """
        is_ahead = time > self.latest_time
        return self.set_back_at if is_ahead and self.set_back_at is not None else time


class Ledger(Recorded):
    """Tracks which decisions still wait for a reward or metric, and counts them in order.

    Every change that traffic makes to the outcome's sums goes through here, and into the journal.
    """

    outside: Stored[int]  # pulls
    # The first decision that is not counted: its id, and when it was made (None once settled).
    head_id: Stored[str | None]
    head_time: Stored[float | None]
    # For each arm with unsettled decisions: how many, a number that none of them is below,
    # and the XOR of their numbers, which names the last one without a search.
    open: Stored[dict[int, list[int]]]

    def __init__(
        self, experiment: Experiment, place: int, clock: DecisionClock, journal: Journal
    ) -> None:
        """Start tracking the decisions of one outcome, whose index is `place` (0 is the reward)."""
        self.experiment, self.place, self._clock = experiment, place, clock
        self.outcome, self._journal = experiment.outcomes[place], journal
        self.default, self.family = self.outcome.spec.default, self.outcome.family
        self._open_replies = _UNCANCELLED if self.outcome.spec.accumulates else (Reply.NONE,)
        self.outside, self.head_id, self.head_time, self.open = 0, None, None, {}

    @property
    def made(self) -> int:
        """The number of decisions that the session has made."""
        return self.experiment.decisions

    @property
    def counted(self) -> int:
        """The number of decisions, from the first on, that this reward or metric has processed."""
        return self.outcome.counted

    @property
    def window(self) -> float:
        return self.outcome.spec.window

    def value(self, decision: Decision) -> float | None:
        """Return the value that a decision counts for, or None if it is left out.

        That is its reward, within any cap, or the default if no reward came.
        """
        answer = decision.answers[self.place]
        value = None if answer.excluded else answer.value(self.default)
        return None if value is None else self.family.counted(value)

    def is_evidence(self, decision: Decision) -> bool:
        """Return whether a decision's value will enter the statistics once it is counted."""
        return not (decision.choice.concluded or decision.answers[self.place].excluded)

    def note_received(self, decision: Decision, sign: int) -> None:
        """Add a decision's value to the sum of values received but not yet in the statistics.

        A `sign` of −1 removes it instead. Reports show that sum, so that a reward is visible at
        once.
        """
        answer = decision.answers[self.place]
        if answer.reward and answer.reply is not Reply.IGNORED:
            self.add_received(decision, sign, self.family.counted(answer.reward))

    def add_received(self, decision: Decision, sign: int, amount: float) -> None:
        """Add `sign` × `amount` to the arm's sum of values received but not yet in the statistics.

        The change is also written to the journal.
        """
        self.outcome.uncounted.amend(decision.choice.arm, sign, sign * amount)
        self._journal.add(Change.RECEIVED, self.place, decision.number, 1, sign, amount)

    def revise(
        self, decision: Decision, old: float | None, new: float | None, delay: float | None
    ) -> None:
        """Replace the value that was counted for a decision, and journal that."""
        self.experiment.revise(decision.choice, old, new, delay, self.place)
        self._journal.add(Change.REVISED, self.place, decision.number, 1, old, new, delay)

    def add_outside(
        self,
        name: str,
        values: Totals,
        context: Numbers | None,
        traits: AttributeValues | None,
        slot: int,
        vector: Numbers | None,
    ) -> None:
        """Count values that were collected outside the session for the named arm, and journal them.

        `vector` is given only for a candidate.
        """
        experiment = self.experiment
        arm = experiment.arm_of(name)
        candidate = None if vector is None else (name, np.array(vector, "<f8").tobytes())
        experiment.add_outside(arm, values, context, self.place, traits, slot, candidate)
        self.outside += int(values.size)
        entry = name, values, context, traits, slot, vector
        self._journal.add(Change.OUTSIDE, self.place, 0, 0, *entry)

    def note_ignored(self) -> None:
        """Add one to the count of late values, for a value that `late: ignore` discards."""
        self.outcome.late += 1
        self._journal.add(Change.IGNORED, self.place, 0, 0)

    def note_conflict(self, decision: Decision, held: float, refused: float) -> None:
        """Record a value that was refused because its decision already had another."""
        self.outcome.note_conflict(decision.choice, held, refused)
        self._journal.add(Change.CONFLICT, self.place, decision.number, 1, held, refused)

    def note_move(self, decision: Decision) -> None:
        """Record that this decision's visitor later changed arm, because a request ruled it out."""
        if decision.number > self.outcome.first:
            self.outcome.evidence.note_omission("moved", decision.choice, 1.0)
            self._journal.add(Change.MOVED, self.place, decision.number, 1)

    def note_that_moves_cost(self) -> None:
        """Record that a decision missed a reward because its unit had moved to another arm."""
        self.outcome.evidence.note_that_moves_cost()
        self._journal.add(Change.MOVES_COST, self.place, 0, 0)

    def exclude(self, decision: Decision) -> None:
        """Leave a decision out of the statistics, unless it has already been counted."""
        if self.is_open(decision):
            self.close(decision)
        decision.answers[self.place].excluded |= decision.number > self.counted

    def enter(self, decisions: Sequence[Decision]) -> None:
        """Start waiting for the values of decisions that were just made."""
        if (first := decisions[0]).number == self.counted + 1:
            self.head_id, self.head_time = first.id, first.time
        elif self.head_time:
            self.head_time = self._clock.corrected(self.head_time)
        for decision in decisions:
            self.note_open(decision)

    def note_open(self, decision: Decision) -> None:
        """Add a decision to its arm's count of decisions that wait for a value."""
        number = decision.number
        entry = self.open.setdefault(decision.choice.arm, [0, number, 0])
        entry[:] = entry[0] + 1, min(entry[1], number), entry[2] ^ number

    def reopen(self, decision: Decision, now: float) -> None:
        """Undo a decision's cancellation because it is served again, with a new reward window."""
        answer = decision.answers[self.place]
        answer.reply, answer.reopened = Reply.NONE, now
        if decision.number <= self.counted:
            if (value := self.value(decision)) is not None:
                self.revise(decision, None, value, None)
        elif not answer.excluded:
            self.note_reopened(decision)

    def note_reopened(self, decision: Decision) -> None:
        """Mark an uncounted decision as waiting for its value again, and journal that."""
        self.note_open(decision)
        if decision.number == self.counted + 1:
            self.head_time = self._clock.corrected(decision.time)
        self._journal.add(Change.REOPENED, self.place, decision.number, 1)

    def is_open(self, decision: Decision) -> bool:
        """Return whether a decision is still waiting for a value, or for its window to end."""
        answer, is_pending = decision.answers[self.place], decision.number > self.counted
        return is_pending and answer.reply in self._open_replies and not answer.excluded

    def oldest_open(self, log: Log, arm: int, count: int) -> list[Decision]:
        """Return up to `count` of an arm's decisions that still wait for a value, oldest first."""
        if (entry := self.open.get(arm)) is None:
            return []
        still_open, least, folded = entry
        first = folded if still_open == 1 else max(least, self.counted + 1)
        wanted = Wanted(arm, self._open_replies, self.place)
        found = first_wanted(log, range(first, self.made + 1), wanted, min(count, still_open))
        if found[0].number != least:
            self.note_oldest(found[0])
        return found

    def note_oldest(self, decision: Decision) -> None:
        """Remember this as its arm's oldest waiting decision, so that searches can start here."""
        self.open[decision.choice.arm][1] = decision.number
        self._journal.add(Change.OLDEST, self.place, decision.number, 1)

    def delay(self, decision: Decision, now: float) -> float | None:
        """Return the seconds since the decision if a reward that comes now is late, else None."""
        answer = decision.answers[self.place]
        start = self._clock.corrected(decision.time) if answer.reopened is None else answer.reopened
        # A reopened decision, or one with an inherited value, may be counted within its window.
        has_window = answer.reopened is not None or answer.inherited
        if decision.number > self.counted or (has_window and now - start < self.window):
            return None
        return max(now - start, 0.0)

    def close(self, decision: Decision) -> None:
        """Mark a decision as no longer waiting, since its value is final."""
        arm = decision.choice.arm
        self.open[arm][0] -= 1
        self.open[arm][2] ^= decision.number
        if not self.open[arm][0]:
            del self.open[arm]
        if decision.number == self.counted + 1:
            self.head_time = None
        self._journal.add(Change.CLOSED, self.place, decision.number, 1)

    @property
    def due(self) -> float | None:
        """The time at which the oldest pending decision can be counted, or None if none waits."""
        if self.head_id is None:
            return None
        return 0.0 if self.head_time is None else self.head_time + self.window

    def is_behind(self, now: float) -> bool:
        """Return whether a decision is ready to be counted at the time `now`."""
        head_time = self.head_time
        return self.head_id is not None if head_time is None else head_time + self.window <= now

    def advance(self, log: Log, now: float, limit: int) -> None:
        """Count up to `limit` decisions in order, stopping at the first that is still waiting."""
        settled: list[Decision] = []
        head_id = head_time = None
        for decision in walk(log, self.counted + 1, self.made):
            is_open, start = self.is_open(decision), self._clock.corrected(decision.choice.time)
            if len(settled) == limit or (is_open and start + self.window > now):
                head_id, head_time = decision.id, start if is_open else None
                break
            if is_open:
                self.close(decision)
            if self.is_evidence(decision):
                self.note_received(decision, -1)
            settled.append(decision)
        self.count(settled, [self.value(each) for each in settled], head_id, head_time)

    def count(
        self,
        decisions: Sequence[Decision],
        values: Sequence[float | None],
        head_id: str | None,
        head_time: float | None,
    ) -> None:
        """Add the values of the oldest uncounted decisions to the statistics, and journal that.

        `head_id` and `head_time` describe the first decision that is then left uncounted.
        """
        settled: list[Settled] = []
        for decision, value in zip(decisions, values, strict=True):
            start = self._clock.corrected((choice := decision.choice).time)
            settled.append((choice if start == choice.time else choice._replace(time=start), value))
        self._journal.add(
            Change.COUNTED, self.place, self.counted + 1, len(values), values, head_id, head_time
        )
        self.experiment.count(settled, self.place)
        self.head_id, self.head_time = head_id, head_time
