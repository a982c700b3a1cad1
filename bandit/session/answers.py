"""What a value or a cancellation does to its decision, and to the unit's earlier ones."""

from collections.abc import Iterable
from itertools import islice, takewhile

from bandit.session.ledger import Ledger
from bandit.session.log import Answer, Decision, Log, Reply, history
from bandit.session.observation import ObservationStatus

MOST_EARLIER_DECISIONS = 100


class Answers:
    """Writes one outcome's answers into the log, and keeps its ledger in step."""

    def __init__(self, ledger: Ledger, log: Log, now: float) -> None:
        self._ledger, self._log, self._now, self._place = ledger, log, now, ledger.place
        self._ignores_late = ledger.outcome.spec.late == "ignore"

    def fetch_earlier(self, decisions: Iterable[Decision]) -> None:
        """Fetch all units' earlier decisions a step at a time, so that no walk asks for each."""
        for _ in range(MOST_EARLIER_DECISIONS):
            if not (numbers := {each.previous for each in decisions if each.previous}):
                return
            found = self._log.by_number(numbers)
            earlier = (found[number] for number in numbers)
            decisions = [each for each in earlier if each and self._passes_on(each)]

    def carried_out(self, latest: Decision) -> Decision:
        """Return the decision that a reward by unit is for."""
        recent = islice(history(self._log, latest), MOST_EARLIER_DECISIONS)
        return next((each for each in recent if not each.answers[self._place].cancelled), latest)

    def give(self, decision: Decision, reward: float | None) -> tuple[ObservationStatus, bool]:
        """Answer a decision, or cancel it with None. Return whether it now holds the value too."""
        answer = decision.answers[self._place]
        if not self._takes(answer, reward):
            if reward != answer.reward:
                return "conflict", False
            return "duplicate", reward is not None and answer.reply is not Reply.IGNORED
        is_late = self._ledger.delay(decision, self._now) is not None
        is_held = self._write(decision, reward, inherited=False)
        if reward is not None:
            self._pass_back(decision, reward)
        return "late" if is_late else "accepted", is_held

    def _pass_back(self, decision: Decision, reward: float) -> None:
        """Give the value to the unit's earlier decisions, lest they count as misses."""
        if decision.previous is None:
            return
        earlier = islice(history(self._log, decision), 1, MOST_EARLIER_DECISIONS + 1)
        for each in takewhile(self._passes_on, earlier):
            if self._takes(each.answers[self._place], reward):
                self._write(each, reward, inherited=True)

    def _passes_on(self, earlier: Decision) -> bool:
        """A decision with a final value has given it to all before it."""
        answer = earlier.answers[self._place]
        if self._ledger.family.adds_up or answer.reward is None:
            return True
        return answer.inherited and answer.reward == self._ledger.default

    def _takes(self, answer: Answer, reward: float | None) -> bool:
        if answer.reply is Reply.NONE:
            return True
        if answer.cancelled or answer.reply is Reply.IGNORED:
            return False
        if self._ledger.family.adds_up and reward is not None:
            return True
        # An inherited reward gives way to the decision's own, unless that says "nothing happened".
        says_more = reward is None or reward not in (self._ledger.default, answer.reward)
        return answer.inherited and says_more

    def _write(self, decision: Decision, reward: float | None, inherited: bool) -> bool:
        ledger, answer = self._ledger, decision.answers[self._place]
        delay = ledger.delay(decision, self._now)
        if delay is not None and reward is not None and self._ignores_late:
            ledger.outcome.late += not inherited
            if answer.reply is Reply.NONE and not (inherited or ledger.family.adds_up):
                answer.reply, answer.reward = Reply.IGNORED, reward
                self._log.mark_changed(decision)
            return False
        was_open, before = ledger.is_open(decision), ledger.value(decision)
        answer.inherited = inherited and (answer.inherited or answer.reply is Reply.NONE)
        if reward is None:
            answer.reply = Reply.CANCEL if delay is None else Reply.LATE_CANCEL
        else:
            answer.reply = Reply.REWARD if delay is None else Reply.LATE_REWARD
            reward += (answer.reward or 0.0) * ledger.family.adds_up
        if decision.number <= ledger.counted:
            answer.reward = reward
            after = ledger.value(decision)
            ledger.experiment.revise(decision.choice, before, after, delay, self._place)
        else:
            ledger.note_received(decision, -1)
            answer.reward = reward
            ledger.note_received(decision, 1)
            if was_open and not ledger.is_open(decision):
                ledger.close(decision)
        self._log.mark_changed(decision)
        return reward is not None
