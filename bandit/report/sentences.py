"""Writes a session's verdict in plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bandit.arms.arm_set import MOST_COMPARED_ARMS
from bandit.inference.confidence_sequences import FEWEST_NONZERO
from bandit.inference.stability import novelty_period
from bandit.inference.verdict import GuardrailStatus, Objection, Phases, Rotation, Stage, Verdict
from bandit.report.phrases import by_how_much, duration, figure, percent, tolerated
from bandit.report.schema import (
    FactorReport,
    FixedArmComparison,
    MetricReport,
    OutcomeFigures,
    Report,
)
from bandit.rewards.spec import OutcomeSpec
from bandit.settings import Settings
from solvers.quoting import quoted

_MOST_NAMED = 3
_UNSEEN = ", allowing for unseen orders of about 100 times the usual"
_MANY_CONFLICTS = 0.01  # of the counted values
_DIRECTLY = "what decides is the direct comparison, on visitors who could have got either arm"
_OTHER_REWARDS = "rewards from outside, or from visitors who could not have got either"

# For each kind of obstacle: why the leader has not won, and what would help while the test runs.
_OBSTACLES = {
    "context": (
        "a session with context names no winner, as the best arm depends on the context",
        "",
    ),
    "candidates": ("a session of candidates names no winner, as each request has its own", ""),
    "slots": (
        "this policy names no winner among slots, as it does not serve arms side by side",
        "",
    ),
    "lone_arm": ("it is the only active arm", ""),
    "overlap": (
        "its interval overlaps another arm's",
        ", and this policy spends few pulls on the arms that trail, "
        "so it may take much more traffic to name a winner",
    ),
    "too_many_arms": (
        f"there is no lift or winner among more than {MOST_COMPARED_ARMS} active arms",
        ", so retire some",
    ),
    "only_outside": (
        "a winner needs rewards for the session's own decisions, as observations "
        "from outside feed only the policy, the means and their intervals",
        "",
    ),
    "moving_means": (
        "the arms' means have moved, and this policy did not serve them side by side, so only the "
        "rewards since then are compared",
        "; top_two and uniform compare arms under any change",
    ),
    "no_rewards": ("no reward has been counted for {rival}", ""),
    "never_together": (
        "it and {rival} lack rewards from visitors who could have got either",
        ", so keep offering both of them",
    ),
    "too_few_amounts": (
        f"it and {{rival}} are compared only once each has {FEWEST_NONZERO} rewards that are not 0",
        "",
    ),
    "trails_of_old": (
        "compared directly it trails {rival}, as it has done better only of late",
        "",
    ),
    "trails": (
        f"compared directly it trails {{rival}}, as its mean also holds {_OTHER_REWARDS}",
        "",
    ),
    "chance": ("its lead over {rival} could be chance", ""),
    "chance_though_apart": (
        f"its lead over {{rival}} could be chance (their own intervals are apart, but {_DIRECTLY})",
        "",
    ),
}
_DISCREPANCIES = {
    "overtaken": "{arm} has done better of late, so the means may have changed",
    "better_control": "The control, {arm}, did better, but it is retired and so no rival",
    "unbeaten_control": "The control, {arm}, was not beaten, but it is retired and so no rival",
    "better_mean": "{arm} has the better mean, but {basis}",
    "reaches_zero": "Its interval against {arm} now reaches 0, "
    "but a lead that was once proven stands until it is gone",
    "overlap": "The arms' own intervals overlap, but {basis}",
}
_BASES = {
    "pairs": _DIRECTLY,
    "intervals": "only the rewards since the means last moved decide",
    "model": "the model decides, in which the arms share their rewards",
    "rotation": "only the first phase decides, in which all arms took turns",
}
_ASSUMPTIONS = {
    "linear_means": "the means are linear in the vectors",
    "no_change_since_rotation": "the rates were the same in the turns of the arms that were added",
}
_UNSTEADY = {
    "reversed": "That has not lasted: in the later half of the test it has done worse than {rival}",
    "weeks": "That may not last: it has not been shown to {claim} {rival} over whole weeks",
    "later_half": "That may not last: it has not been shown to {claim} {rival} in the later half "
    "of the test",
    "unproven": "That may be a novelty, so until the test has run for {novelty_period} it must "
    "also beat {rival} in the later half, which it has not",
    "fading": "That may not last: it looked better against {rival} at first, as a novelty does, so "
    "advice waits until that steadies or the test has run for {novelty_period}",
}


@dataclass(frozen=True)
class Wording:
    """Writes a report's `verdict` in plain sentences, from the session's findings and numbers."""

    verdict: Verdict
    report: Report
    names: Sequence[str]
    reward: OutcomeSpec
    settings: Settings

    def text(self) -> str:
        """Return the verdict's text: what to do, what was found, and any caveats."""
        report = self.report
        sentences = [
            *self._what_to_do(),
            self._finding(),
            *self._on_time(),
            *self._on_discrepancies(),
            *self._on_guardrails(),
            *self._on_conflicts(),
            *_on_factors(report.factors or {}),
            *(_on_personalising(report.personalising) if report.personalising else ()),
        ]
        return " ".join(f"{sentence}." for sentence in sentences)

    def _name(self, arm: int | None) -> str:
        return "" if arm is None else quoted(self.names[arm])

    @property
    def _is_running(self) -> bool:
        return self.settings.serving is None

    def _what_to_do(self) -> Iterator[str]:
        verdict, serving = self.verdict, self.settings.serving
        name = self._name(verdict.leader)
        if serving is not None:
            yield f"The session is concluded: everyone gets {self._name(serving)}"
        elif verdict.stop:
            action = "Ship" if verdict.winner is not None else "Stop with"
            yield f"{'Keep' if verdict.leader == self.settings.control else action} {name}"
        elif not verdict.breaching:
            yield self._while_undecided(name)
        yield from self._on_breaches()
        if verdict.breaching and self._is_running and not verdict.stop:
            if verdict.leader not in verdict.breaching:
                yield self._while_undecided(name)
            elif sum(arm.active for arm in self.report.arms) == len(verdict.breaching):
                yield "No safe arm is active, so add one or bring one back"
            elif verdict.substitute is None:
                yield "Keep the test running with the others"

    def _while_undecided(self, leader: str) -> str:
        verdict = self.verdict
        if verdict.reason == "guardrail":
            return f"Do not ship {leader} yet"
        if verdict.reason == "doubt":
            return "Do not act on these figures yet"
        if verdict.wait:
            return f"Keep the test running for at least another {duration(verdict.wait.missing)}"
        if verdict.obstacle and verdict.obstacle.kind == "lone_arm":
            return f"Conclude with {leader}, or add another arm"
        if self.report.control is None:  # its arms are candidates, so it is no test
            return "Keep the session running"
        if isinstance(verdict.stage, Rotation) and verdict.stage.committed is not None:
            return f"Go on serving {leader}"
        return "Keep the test running"

    def _finding(self) -> str:
        verdict = self.verdict
        if verdict.winner is not None:
            return self._victory()
        if verdict.leader is None:
            yet = " yet" if self._is_running else ""
            if verdict.is_tied:
                return f"No arm leads{yet}: all the rewards so far are the same"
            return f"No winner{yet}: no reward has been counted for an active arm"
        if verdict.suffices:
            return self._safety()
        (reason, remedy), lead = self._obstacle(), self._lead()
        finding = f"{self._name(verdict.leader)} leads" + (f" {lead}" if lead else "")
        return f"{finding}, but {reason}{remedy if self._is_running else ''}"

    def _victory(self) -> str:
        verdict, lead = self.verdict, self._lead()
        named_after = verdict.named_after
        level, is_exact = verdict.guarantee.error_level, verdict.guarantee.is_exact
        scope = "" if verdict.stop else " on the traffic so far"
        if verdict.reason == "guardrail":
            scope = " on the reward alone"
        return (
            f"{self._name(verdict.winner)} is the winner{scope}"
            + (f", named after {named_after:,} decisions" if named_after else "")
            + (f": it beats {lead}" if lead else "")
            + f", {self._terms()}; the chance of a wrong call is "
            + f"{'at most' if is_exact else 'about'} {100 * level:g}%{self._assumption()}"
        )

    def _safety(self) -> str:
        verdict, risk, objection = self.verdict, self.verdict.risk, self.verdict.objection
        show = figure if self.reward.family.is_signed else percent
        better = f"is over {show(risk)} better" if risk else "is better"
        if risk and verdict.risk_is_of_failures:
            rare = "fewer failures" if self.reward.sign > 0 else "more zeros"
            better = f"has over {show(risk)} {rare}"
        name = self._name(verdict.leader)
        if verdict.stop:
            action = "stop with" if self.settings.serving is None else "serve"
            outcome = f"it is safe to {action} {name}"
        else:
            scope = "reward alone" if verdict.reason == "guardrail" else "traffic so far"
            outcome = f"on the {scope} {name} would do"
        return (
            f"No winner, but {outcome}: {self._terms()}, "
            f"no other arm {better}, and the margin is {show(self.settings.margin or 0.0)}"
            + self._assumption()
            + (f"; that allows for how {self._unevenness(objection)}" if objection else "")
        )

    def _on_time(self) -> Iterator[str]:
        verdict, needed = self.verdict, self.settings.duration
        if not self._is_running or verdict.reason == "guardrail":
            return
        if verdict.unsteady:
            check, rival = verdict.unsteady
            yield _UNSTEADY[check].format(
                rival=self._name(rival),
                claim="be within the margin of" if verdict.winner is None else "beat",
                novelty_period=duration(novelty_period(needed)),
            )
        if verdict.wait:
            yield (
                "That may not last, since visitors differ from day to day and novelty wears off, "
                f"so advice waits for a duration of {duration(needed)} of counted traffic"
            )
        if verdict.has_dwindled:
            yield "Traffic has fallen off: if the test is over, ask for advice now (`duration=0`)"

    def _lead(self) -> str | None:
        if (lead := self.verdict.lead) is None:
            return None
        amount = by_how_much(lead.contrast, self.reward.family.is_signed, self.reward.sign)
        direction = "" if self.reward.sign > 0 else ", where lower is better"
        return f"{self._name(lead.rival)} by {amount}{direction}"

    def _terms(self) -> str:
        """Return a phrase that states the reward's time window and any cap on revenue."""
        cap = f" and revenue capped at {figure(self.reward.cap)}" if self.reward.cap else ""
        return f"with a reward window of {duration(self.reward.window)}{cap}"

    def _assumption(self) -> str:
        family = self.reward.family
        if assumption := self.verdict.guarantee.assumption:
            return f", if {_ASSUMPTIONS[assumption]}"
        if family.has_heavy_tail:
            return _UNSEEN
        is_tame = family.has_light_tails or family.is_bounded
        return "" if is_tame else ", unless rare and very large values are still unseen"

    def _obstacle(self) -> tuple[str, str]:
        obstacle, objection = self.verdict.obstacle, self.verdict.objection
        assert obstacle is not None
        if obstacle.kind == "doubt" and objection:
            return f"{self._unevenness(objection)}, which could explain it", self._cure(objection)
        if obstacle.kind == "stage":
            return _unfinished(self.verdict.stage)
        reason, remedy = _OBSTACLES[obstacle.kind]
        if self.reward.family.has_heavy_tail and obstacle.kind.startswith("chance"):
            reason += _UNSEEN
            remedy = "; a test with a reward.cap ends sooner"
        elif obstacle.kind == "chance" and self.settings.margin is None:
            remedy = (
                "; if the arms are equal, the test ends only once you say how small a difference "
                "does not matter, in the reward's own units (`margin`)"
            )
        return reason.format(rival=self._name(obstacle.rival)), remedy

    def _unevenness(self, objection: Objection) -> str:
        leader, rival = self._name(self.verdict.leader), self._name(objection.rival)
        if objection.doubt.cause == "late":
            return f"more of the rewards of {rival if self.reward.sign > 0 else leader} come late"
        own, other = map(percent, objection.doubt.shares)
        what = "units moved on" if objection.doubt.cause == "moved" else "decisions were left out"
        return f"{what} unevenly ({own} of {leader} and {other} of {rival})"

    def _cure(self, objection: Objection) -> str:
        if objection.doubt.cause == "left_out":
            return ": find out why they are cancelled or go unanswered"
        if objection.doubt.cause == "moved":
            return ": send the rewards by unit, or make a session whose sticky is false"
        if objection.is_window_on_trial:
            return ": with the new window, that is judged afresh once they are in"
        remedy = f": raise reward.window from {duration(self.reward.window)}"
        if (longest := objection.longest_delay) > self.reward.window:
            remedy += f" to well over the {duration(longest)} that they have taken so far"
        return remedy

    def _on_discrepancies(self) -> Iterator[str]:
        basis = _BASES[self.verdict.guarantee.basis]
        for kind, arm in self.verdict.discrepancies:
            yield _DISCREPANCIES[kind].format(arm=self._name(arm), basis=basis)
        then = self.settings.winner_at_conclusion
        if then is not None and then != self.verdict.winner:
            yield f"At the conclusion {self._name(then)} was the winner, but rewards came since"

    def _on_breaches(self) -> Iterator[str]:
        """Yield sentences on the arms that breached guardrails, and on any arm to ship instead."""
        verdict = self.verdict
        for arm in sorted(verdict.breaching, key=lambda arm: arm != verdict.leader)[:_MOST_NAMED]:
            names = self._guardrails(arm, "breached")
            if self.settings.serving is None:
                yield f"Retire {self._name(arm)}, and do not ship it: it has breached {names}"
            else:
                yield f"{self._name(arm)} has breached {names}"
        if verdict.substitute is None or self.settings.serving is not None:
            return
        name = self._name(verdict.substitute)
        if verdict.substitute == self.settings.control:
            yield f"That leaves only the control, so conclude with {name}"
        else:
            yield f"So far, {name} has beaten the control and cleared its guardrails"

    def _on_guardrails(self) -> Iterator[str]:
        """Yield a sentence on the leader's guardrails, if it has breached none."""
        leader, own = self.verdict.leader, self.report.advice.guardrails
        if leader is None or not own or "breached" in own.values():
            return
        if "open" not in own.values():
            so_far = "" if self.verdict.stop else " so far"
            yield f"{self._name(leader)} has{so_far} cleared {self._guardrails(leader, 'clear')}"
            return
        remedy, metrics = "", self.report.metrics
        still_open = [name for name, status in own.items() if status == "open"]
        if not any(arm.active for arm in self.report.arms if arm.arm == self.report.control):
            remedy = "; the control is retired, so name an active one"
        elif any(not any(arm.observed for arm in metrics[name].arms) for name in still_open):
            remedy = "; no value has been counted yet"
        elif any(_is_too_rare(metrics[name]) for name in still_open):
            remedy = "; for an event so rare, set an absolute_tolerance"
        names = self._guardrails(leader, "open")
        yield f"{self._name(leader)} has not cleared {names}{remedy}"

    def _on_conflicts(self) -> Iterator[str]:
        """Yield a warning for each reward or metric that had many of its values dropped.

        A value is dropped if its decision already has one.
        """
        outcomes: list[tuple[str, str, Sequence[OutcomeFigures]]] = [
            ("the reward", self.reward.type, self.report.arms),
            *((quoted(name), each.type, each.arms) for name, each in self.report.metrics.items()),
        ]
        for name, kind, arms in outcomes:
            dropped = sum(arm.conflicts for arm in arms)
            if dropped > _MANY_CONFLICTS * sum(arm.observed for arm in arms):
                remedy = "to use them all, measure it with an aggregate such as mean"
                if kind == "binary":
                    remedy = "send a 0 only once no 1 can follow, or send only the 1s"
                yield (
                    f"Only a decision's first value of {name} counts, so {dropped:,} later "
                    f"{'one was' if dropped == 1 else 'ones were'} dropped: {remedy}"
                )

    def _guardrails(self, arm: int, wanted: GuardrailStatus) -> str:
        """Name those of the arm's guardrails that have this status, each with its rule."""
        names = [
            f"{quoted(name)} (which may {tolerated(self.report.metrics[name])})"
            for name, status in self.verdict.guardrails[arm].items()
            if status == wanted
        ]
        return f"the guardrail{'s' if len(names) > 1 else ''} {', '.join(names)}"


def _unfinished(stage: Stage) -> tuple[str, str]:
    match stage:
        case Rotation(committed=None, pulls_each=pulls):
            return f"the arms take turns until each has {pulls:,} rewards", ""
        case Rotation():
            return (
                "the exploring ended without proving it the best",
                ", and the policy now serves only that arm; more tries of each would tell more "
                "(`policy.m`)",
            )
        case Phases(survivors=survivors) if len(survivors) == 1:
            return "all active arms have the same vector, so there is nothing to tell apart", ""
        case Phases(survivors=survivors, phase=phase, missing=missing):
            return (
                f"{len(survivors):,} arms are still in the running in phase {phase}",
                "" if missing is None else f", which needs {missing:,.0f} more rewards",
            )
    return (
        "the model is still warming up",
        ", which takes a few rewards in every direction that are not all the same",
    )


def _is_too_rare(metric: MetricReport) -> bool:
    """Return whether a metric's events are too rare for a relative tolerance to be proven soon."""
    seen = sum(arm.observed for arm in metric.arms)
    is_rare = metric.type == "binary" and seen >= 1000 and sum(a.sum for a in metric.arms) < 10
    return is_rare and metric.absolute_tolerance is None


def _on_factors(factors: dict[str, FactorReport]) -> Iterator[str]:
    proven, undecided = [], []
    for name, factor in factors.items():
        if factor.winner is None:
            undecided.append(name)
            continue
        lift = next(level.lift for level in factor.levels if level.level == factor.winner)
        by = f" ({percent(lift.estimate)} over the control's)" if lift and lift.estimate else ""
        proven.append(f"{name} {quoted(factor.winner)}{by}")
    if proven:
        rest = f"; still open: {', '.join(undecided)}" if undecided else ""
        yield f"Proven best, on average over the other factors: {', '.join(proven)}{rest}"


def _on_personalising(fixed: list[FixedArmComparison]) -> Iterator[str]:
    unbeaten = [each for each in fixed if not each.beaten]
    if not unbeaten:
        yield "Personalising has beaten every fixed arm"
    elif any(each.difference for each in unbeaten):
        names = " or ".join(quoted(each.arm) for each in unbeaten[:_MOST_NAMED])
        if len(unbeaten) > _MOST_NAMED:
            names += f" or {len(unbeaten) - _MOST_NAMED} more"
        yield f"Personalising has not been shown to beat serving everyone {names}"
