"""Applies a reward or a cancellation to its decision, and to the same visitor's earlier ones."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from bandit.rewards.spec import Aggregate
from bandit.session.ledger import Ledger
from bandit.session.log import Answer, Decision, Log, Reply, fetch_earlier, history
from bandit.session.observation import ObservationStatus

MOST_EARLIER_DECISIONS = 100
_REVISION_WORK = 10  # in plain decisions: a counted value is replaced in each sum, on its own


class Answers:
    """Applies incoming rewards (or one metric's values) and cancellations to logged decisions.

    It also updates the counts of waiting decisions, and corrects any that were already counted.
    """

    def __init__(self, ledger: Ledger, log: Log, now: float) -> None:
        self._ledger, self._log, self._now, self._place = ledger, log, now, ledger.place
        self._spec, self._is_sticky = ledger.outcome.spec, ledger.experiment.spec.sticky

    def prepare(
        self, passed_back: Sequence[Decision], by_unit: Sequence[Decision]
    ) -> Iterator[int]:
        """Prefetch the visitors' earlier decisions that incoming rewards may also apply to.

        It goes back one decision at a time, and yields how many decisions each step reaches.
        `passed_back` has the decisions whose rewards also count for earlier ones. `by_unit` has the
        latest decisions of visitors whose rewards name no decision.
        """
        if not self._is_sticky:
            cancelled = [each for each in by_unit if self._is_cancelled(each)]
            steps = fetch_earlier(self._log, cancelled, self._is_cancelled, MOST_EARLIER_DECISIONS)
            yield from map(len, steps)
            return
        for step in fetch_earlier(self._log, passed_back, self._passes_on, MOST_EARLIER_DECISIONS):
            self.expect_revisions(step)
            yield len(step)

    def expect_revisions(self, decisions: Sequence[Decision]) -> None:
        """Warn the log of the work of correcting those of `decisions` that are already counted."""
        counted = self._ledger.counted
        self._log.expect(_REVISION_WORK * sum(each.number <= counted for each in decisions))

    def _is_cancelled(self, decision: Decision) -> bool:
        return decision.answers[self._place].cancelled

    def carried_out(self, latest: Decision) -> Decision:
        """Return a unit's most recent decision that was not cancelled, or `latest` if all were.

        That is the decision to which a reward that names only the unit belongs.
        """
        recent = islice(history(self._log, latest), MOST_EARLIER_DECISIONS)
        return next((each for each in recent if not self._is_cancelled(each)), latest)

    def give(
        self, decision: Decision, reward: float | None, by_unit: bool = False
    ) -> tuple[ObservationStatus, bool]:
        """Record a reward for a decision, or cancel the decision if `reward` is None.

        Returns the observation's status, and whether the decision holds the value afterwards.
        """
        if decision.number <= self._ledger.outcome.first:
            return "unknown", False
        answer = decision.answers[self._place]
        if not self._takes(answer, reward):
            if reward != answer.reward:
                return "conflict", False
            return "duplicate", reward is not None and answer.reply is not Reply.IGNORED
        is_late = self._ledger.delay(decision, self._now) is not None
        is_held = self._write(decision, reward, inherited=False)
        if reward is not None and decision.previous and self._is_sticky:
            self._pass_back(decision, reward, by_unit)
        return "late" if is_late else "accepted", is_held

    def _pass_back(self, decision: Decision, reward: float, by_unit: bool) -> None:
        """Credit a reward to the same visitor's earlier decisions too, so they are not failures.

        If the reward named a decision, and not just the visitor, it is not passed back beyond a
        request whose `eligible` list made the visitor change arm.
        """
        for later, earlier in self._steps_back(decision):
            is_taken = self._takes(earlier.answers[self._place], reward)
            if later.by_eligible and not by_unit:
                if is_taken and reward != self._ledger.default:
                    self._ledger.note_that_moves_cost()
                return
            if is_taken:
                self._write(earlier, reward, inherited=True)

    def _steps_back(self, decision: Decision) -> Iterator[tuple[Decision, Decision]]:
        """Yield (later, earlier) pairs of a visitor's decisions, going back from `decision`.

        It stops where a reward can no longer apply to the earlier one, such as when the later one
        was made after the test was concluded.
        """
        chain = islice(history(self._log, decision), MOST_EARLIER_DECISIONS + 1)
        for later, earlier in pairwise(chain):
            is_older = earlier.number <= self._ledger.outcome.first
            if later.choice.concluded or is_older or not self._passes_on(earlier):
                return
            yield later, earlier

    def _passes_on(self, earlier: Decision) -> bool:
        """Return whether a visitor's new reward could still apply to this or an earlier decision.

        It cannot if this decision has a final reward, which was already passed back to the earlier
        ones. A change of arm forced by `eligible` may have stopped that, and is an exception.
        """
        answer = earlier.answers[self._place]
        if self._spec.accumulates or answer.reward is None:
            return True
        return answer.reward == self._ledger.default if answer.inherited else earlier.by_eligible

    def _takes(self, answer: Answer, reward: float | None) -> bool:
        if answer.reply is Reply.NONE:
            return True
        if answer.cancelled or answer.reply is Reply.IGNORED:
            return False
        if self._spec.accumulates and reward is not None:
            return True
        # An inherited reward gives way to the decision's own, unless that says "nothing happened".
        says_more = reward is None or reward not in (self._ledger.default, answer.reward)
        return answer.inherited and says_more

    def _write(self, decision: Decision, reward: float | None, inherited: bool) -> bool:
        ledger, answer = self._ledger, decision.answers[self._place]
        delay = ledger.delay(decision, self._now)
        if delay is not None and reward is not None and self._spec.late == "ignore":
            if not inherited:
                ledger.note_ignored()
            if answer.reply is Reply.NONE and not (inherited or self._spec.accumulates):
                answer.reply, answer.reward = Reply.IGNORED, reward
                self._log.mark_changed(decision)
            return False
        was_open, before = ledger.is_open(decision), ledger.value(decision)
        is_counted = decision.number <= ledger.counted
        is_apart = not (is_counted and ledger.is_evidence(decision))
        if is_apart:
            ledger.note_received(decision, -1)
        answer.inherited = inherited and (answer.inherited or answer.reply is Reply.NONE)
        if reward is None:
            answer.reply, answer.reward = Reply.CANCEL if delay is None else Reply.LATE_CANCEL, None
        else:
            answer.reply = Reply.REWARD if delay is None else Reply.LATE_REWARD
            _aggregate(answer, reward, self._spec.aggregate)
        if is_apart:
            ledger.note_received(decision, 1)
        if is_counted and not answer.excluded:
            ledger.revise(decision, before, ledger.value(decision), delay)
        elif was_open and not ledger.is_open(decision):
            ledger.close(decision)
        self._log.mark_changed(decision)
        return reward is not None


def _aggregate(answer: Answer, value: float, aggregate: Aggregate) -> None:
    """Combine one more value with those that the decision already has."""
    held = answer.reward
    if aggregate == "mean":
        answer.parts = 1 if held is None else answer.parts + 1
    if held is None or aggregate == "first":
        answer.reward = value
    elif aggregate == "mean":
        answer.reward = held + (value - held) / answer.parts
    else:
        answer.reward = max(held, value) if aggregate == "max" else held + value
