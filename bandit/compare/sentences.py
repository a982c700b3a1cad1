"""Writes a finished test's verdict in plain sentences, which never ask for more traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bandit.compare.scores import Finding, ResponseResult
from bandit.inference.confidence_sequences import FEWEST_NONZERO
from bandit.report.phrases import by_how_much, figure, percent, tolerated
from solvers.quoting import quoted

_OBSTACLES = {
    "no_rewards": "{rival} has no result",
    "never_together": "it never ran beside {rival}",
    "too_few_amounts": "a test that was peeked at needs "
    f"{FEWEST_NONZERO} units with a result other than 0, in it and in {{rival}}",
}


@dataclass(frozen=True)
class ComparisonWording:
    """Writes the sentences of a finished test's `verdict`."""

    finding: Finding
    others: Sequence[ResponseResult]  # the scorecard's further responses
    names: Sequence[str]
    peeked: bool

    def text(self) -> str:
        """Return the verdict's text: what to do, what was found, and any caveats."""
        sentences = self._what_to_do(), self._found(), *self._on_guardrails(), *self._on_others()
        return " ".join(f"{sentence}." for sentence in sentences)

    def _name(self, arm: int | None) -> str:
        return "" if arm is None else quoted(self.names[arm])

    def _what_to_do(self) -> str:
        score, judge = self.finding.score, self.finding.score.judge
        name = self._name(judge.leader)
        if self.finding.stop:
            action = "Stop with" if judge.winner is None else "Ship"
            return f"{'Keep' if judge.leader == score.control else action} {name}"
        if "breached" in self.finding.statuses.values():
            return f"Do not ship {name}"
        if self.finding.reason == "doubt":
            return "Do not act on these figures"
        return "Do not ship on this evidence"

    def _found(self) -> str:
        score, judge = self.finding.score, self.finding.score.judge
        leader, on = judge.leader, _described(score)
        if leader is None:
            return f"No arm leads on {on}: the results are all the same, or there are none"
        name, lead = self._name(leader), self._lead(leader)
        if judge.winner is not None:
            _, level, is_exact, _ = judge.guarantee
            return (
                f"{name} is the winner on {on}{f': it beats {lead}' if lead else ''}; the chance "
                f"of a wrong call is {'at most' if is_exact else 'about'} {100 * level:g}%"
                + self._assumption()
            )
        if self.finding.suffices:
            show, risk = figure if judge.family.is_signed else percent, self.finding.risk or 0.0
            better = f"is over {show(risk)} better"
            if judge.family.counts_failures(judge.mean(leader)):
                better = (
                    f"has over {show(risk)} {'fewer failures' if judge.sign > 0 else 'more zeros'}"
                )
            return (
                f"There is no winner on {on}. But {name} would do: no other arm {better}, and the "
                f"margin is {show(score.margin or 0.0)}{self._assumption()}"
            )
        lead = f": it is ahead of {lead}" if lead else ""
        return f"There is no winner on {on}. {name} leads{lead}, but {self._obstacle(leader)}"

    def _lead(self, arm: int) -> str | None:
        """Return text on the arm's lead over the control, or None if it is not ahead.

        If the arm is itself the control, the text is about its lead over the runner-up.
        """
        score, judge = self.finding.score, self.finding.score.judge
        rivals = [a for a, own in enumerate(score.figures) if a != arm and own["mean"] is not None]
        if not rivals or score.has_context:
            return None
        best = max(rivals, key=lambda rival: judge.sign * judge.mean(rival))
        contrast = judge.contrast(arm, rival := score.control if score.control in rivals else best)
        if contrast is None or not judge.sign * contrast.difference.estimate > 0:
            return None
        return f"{self._name(rival)} by {by_how_much(contrast, judge.family.is_signed, judge.sign)}"

    def _assumption(self) -> str:
        family = self.finding.score.spec.family
        if not self.peeked:
            return ", if this is the one look that was planned"
        if family.has_heavy_tail:
            return ", allowing for unseen amounts of about 100 times the usual"
        is_tame = family.has_light_tails or family.is_bounded
        return "" if is_tame else ", unless rare and very large values went unseen"

    def _obstacle(self, leader: int) -> str:
        judge = self.finding.score.judge
        if self.finding.score.has_context:
            return "the best arm depends on the context"
        if objection := judge.objection():
            own, other = map(percent, objection.doubt.shares)
            return (
                f"results are missing unevenly ({own} of {self._name(leader)} and {other} of "
                f"{self._name(objection.rival)}), which could explain it"
            )
        kind, rival = judge.obstacle(leader)
        over = "" if rival is None or len(self.names) == 2 else " over {rival}"
        looks = " if the test was peeked at" if self.peeked else ""
        reason = _OBSTACLES.get(kind, f"its lead{over} could be chance{looks}")
        return reason.format(rival=self._name(rival))

    def _on_guardrails(self) -> Iterator[str]:
        finding = self.finding
        for status, verb in (
            ("breached", "has breached"),
            ("open", "has not been shown to keep to"),
            ("clear", "has cleared"),
        ):
            own = [each for each in finding.guardrails if finding.statuses.get(each.name) == status]
            if rules := [f"{quoted(s.name)} (which may {tolerated(s.spec)})" for s in own]:
                name = self._name(finding.score.judge.leader)
                yield f"{name} {verb} the guardrail{'s' if rules[1:] else ''} {', '.join(rules)}"

    def _on_others(self) -> Iterator[str]:
        """Yield a warning for each other response on which the arm to ship is provably worse.

        Guardrails are skipped, since they have sentences of their own.
        """
        arm = self.finding.score.judge.leader
        if not self.finding.stop:
            return
        for score in self.others:
            winner, control = score.judge.winner, score.control
            rival = control if winner is None else winner
            if score.spec.is_guardrail or arm is None or rival == arm:
                continue
            contrast = score.judge.contrast(arm, rival)
            if contrast and contrast.difference.signed(score.spec.sign).upper < 0:
                yield (
                    f"But on {_described(score)}, it is worse than {self._name(rival)}; to make "
                    "that count, say how much it may worsen (`tolerance`)"
                )


def _described(score: ResponseResult) -> str:
    per = f" per {quoted(score.per)}" if score.per else ""
    return (
        f"{quoted(score.name)}{per}, where {'higher' if score.spec.sign > 0 else 'lower'} is better"
    )
