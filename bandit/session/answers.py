"""What a reward or a cancellation does to its decision, and to the unit's earlier ones."""

from collections.abc import Iterable
from itertools import islice, takewhile

from bandit.session.ledger import Ledger
from bandit.session.log import Answer, Decision, Log, history
from bandit.session.observation import Status

MOST_EARLIER_DECISIONS = 100


class Answers:
    def __init__(self, ledger: Ledger, log: Log, now: float) -> None:
        self._ledger, self._log, self._now = ledger, log, now
        self._ignores_late = ledger.sums.reward.late == "ignore"

    def fetch_earlier(self, decisions: Iterable[Decision]) -> None:
        """All units' earlier decisions a step at a time, so that no walk has to ask for each."""
        for _ in range(MOST_EARLIER_DECISIONS):
            if not (numbers := {each.previous for each in decisions if each.previous}):
                return
            found = self._log.by_number(numbers)
            earlier = (found[number] for number in numbers)
            decisions = [each for each in earlier if each and self._passes_on(each)]

    def carried_out(self, latest: Decision) -> Decision:
        """The decision that a reward by unit is for."""
        recent = islice(history(self._log, latest), MOST_EARLIER_DECISIONS)
        return next((each for each in recent if not each.cancelled), latest)

    def give(self, decision: Decision, reward: float | None) -> tuple[Status, bool]:
        """The status, and whether the decision holds this reward. A `reward` of None cancels."""
        if not self._takes(decision, reward):
            if reward != decision.reward:
                return "conflict", False
            return "duplicate", reward is not None and decision.answer is not Answer.IGNORED
        is_late = self._ledger.delay(decision, self._now) is not None
        is_held = self._write(decision, reward, inherited=False)
        if reward is not None:
            self._pass_back(decision, reward)
        return "late" if is_late else "accepted", is_held

    def _pass_back(self, decision: Decision, reward: float) -> None:
        """Else a unit that moved would count as a miss for the arm that it left."""
        if decision.previous is None:
            return
        earlier = islice(history(self._log, decision), 1, MOST_EARLIER_DECISIONS + 1)
        for each in takewhile(self._passes_on, earlier):
            if self._takes(each, reward):
                self._write(each, reward, inherited=True)

    def _passes_on(self, earlier: Decision) -> bool:
        """A decision with a final reward has given it to all before it."""
        if self._ledger.family.adds_up or earlier.reward is None:
            return True
        return earlier.inherited and earlier.reward == self._ledger.default

    def _takes(self, decision: Decision, reward: float | None) -> bool:
        if decision.answer is Answer.NONE:
            return True
        if decision.cancelled or decision.answer is Answer.IGNORED:
            return False
        if self._ledger.family.adds_up and reward is not None:
            return True
        # An inherited reward gives way to the decision's own, unless that says "nothing happened".
        says_more = reward is None or reward not in (self._ledger.default, decision.reward)
        return decision.inherited and says_more

    def _write(self, decision: Decision, reward: float | None, inherited: bool) -> bool:
        ledger, delay = self._ledger, self._ledger.delay(decision, self._now)
        if delay is not None and reward is not None and self._ignores_late:
            ledger.sums.late += not inherited
            if decision.answer is Answer.NONE and not (inherited or ledger.family.adds_up):
                decision.answer, decision.reward = Answer.IGNORED, reward
                self._log.mark_changed(decision)
            return False
        was_open, before = ledger.is_open(decision), ledger.value(decision)
        decision.inherited = inherited and (decision.inherited or decision.answer is Answer.NONE)
        if reward is None:
            decision.answer = Answer.CANCEL if delay is None else Answer.LATE_CANCEL
        else:
            decision.answer = Answer.REWARD if delay is None else Answer.LATE_REWARD
            reward += (decision.reward or 0.0) * ledger.family.adds_up
        if decision.number <= ledger.counted:
            decision.reward = reward
            ledger.sums.revise(decision.choice, before, ledger.value(decision), delay)
        else:
            ledger.note_received(decision, -1)
            decision.reward = reward
            ledger.note_received(decision, 1)
            if was_open and not ledger.is_open(decision):
                ledger.close(decision)
        self._log.mark_changed(decision)
        return reward is not None
