"""Puts a verdict into words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bandit.inference.sequences import FEWEST_NONZERO
from bandit.inference.slots import MOST_COMPARED_ARMS
from bandit.inference.stages import Phases, Rotation, Stage
from bandit.inference.verdict import GuardrailStatus, Objection, Verdict
from bandit.report.phrases import by_how_much, duration, figure, percent
from bandit.report.schema import FactorReport, FixedArm, MetricReport, Report
from bandit.rewards.spec import RewardSpec
from bandit.settings import Settings
from solvers.quoting import quoted

_MOST_NAMED = 3
_GO_ON = ", so keep the test running"
_OTHER_REWARDS = "rewards from outside, or from visitors who could not have got either"

# For each kind of obstacle: why the leader has not won, and what to do while the test runs.
_OBSTACLES = {
    "context": (
        "a session with context names no winner, as the best arm depends on the context",
        "",
    ),
    "lone_arm": ("it is the only active arm", ", so conclude with it, or add another"),
    "one_look": ("its lead could be chance", ""),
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
    "levels": ("not all of its levels are proven the best yet", _GO_ON),
    "never_together": (
        "it and {rival} lack rewards from visitors who could have got either",
        ", so keep the test running with both of them eligible",
    ),
    "too_few_amounts": (
        f"it and {{rival}} are compared only once each has {FEWEST_NONZERO} rewards that are not 0",
        _GO_ON,
    ),
    "trails_of_old": (
        "compared directly it trails {rival}, as it has done better only of late",
        _GO_ON,
    ),
    "trails": (
        f"compared directly it trails {{rival}}, as its mean also holds {_OTHER_REWARDS}",
        _GO_ON,
    ),
    "chance": ("its lead over {rival} could be chance", _GO_ON),
    "chance_though_apart": (
        "its lead over {rival} could be chance "
        f"(their own intervals are apart, but those also hold {_OTHER_REWARDS})",
        _GO_ON,
    ),
}
_PUZZLES = {
    "overtaken": "{arm} has done better of late, so the means may have changed",
    "better_control": "The control, {arm}, did better, but it is retired and so no rival",
    "unbeaten_control": "The control, {arm}, was not beaten, but it is retired and so no rival",
    "higher_mean": "{arm} has the higher mean, but {basis}",
    "reaches_zero": "Its interval against {arm} now reaches 0, "
    "but a lead that was once proven stands until it is gone",
    "overlap": "The arms' own intervals overlap, but {basis}",
}
_DIRECT = "what decides is the direct comparison, on visitors who could have got either arm"
_BASES = {
    "model": "the model decides, in which the arms share their rewards",
    "rotation": "only the rotation decides, in which all arms took turns",
}
_ASSUMPTIONS = {
    "constant_means": "the arms' means are constant",
    "one_look": "this is the one look that was planned",
    "additive": "the factors' effects add up",
}


@dataclass(frozen=True)
class Wording:
    """A verdict, and what is needed to say it: the report's figures and the arms' names."""

    verdict: Verdict
    report: Report
    names: Sequence[str]
    reward: RewardSpec
    settings: Settings

    def text(self) -> str:
        """Return the finding, and a sentence for each figure that seems to contradict it."""
        report = self.report
        sentences = [
            *self._on_breaches(),
            self._finding(),
            *self._on_puzzles(),
            *self._on_guardrails(),
            *_on_factors(report.factors or {}),
            *(_on_personalising(report.personalising) if report.personalising else ()),
        ]
        return " ".join(f"{sentence}." for sentence in sentences)

    def _name(self, arm: int | None) -> str:
        return "" if arm is None else quoted(self.names[arm])

    def _finding(self) -> str:
        verdict, serving = self.verdict, self.settings.serving
        is_running, is_held_back = serving is None, verdict.reason == "guardrail"
        if verdict.winner is not None:
            finding = "On the reward alone, " * is_held_back + self._victory()
        elif verdict.leader is None:
            finding = (
                f"No winner{' yet' * is_running}: no reward has been counted for an active arm"
            )
        elif verdict.suffices:
            finding = self._safety(is_held_back)
        else:
            (reason, remedy), lead = self._obstacle(), self._lead()
            finding = f"{self._name(verdict.leader)} leads" + (f" {lead}" if lead else "")
            finding += f", but {reason}{remedy * (is_running and not is_held_back)}"
        if serving is not None:
            finding += f"; the session is concluded, and everyone gets {self._name(serving)}"
        return finding

    def _victory(self) -> str:
        verdict, lead = self.verdict, self._lead()
        named_after = self.reward.window < math.inf and verdict.named_after
        level, is_exact = verdict.guarantee.error_level, verdict.guarantee.is_exact
        return (
            f"{self._name(verdict.winner)} is the winner"
            + (f", named after {named_after:,} decisions" if named_after else "")
            + (f": it beats {lead}" if lead else "")
            + self._terms(before=", ")
            + f"; the chance of a wrong call is {'at most' if is_exact else 'about'} "
            + f"{100 * level:g}%{self._assumption()}"
        )

    def _safety(self, is_held_back: bool) -> str:
        verdict, risk = self.verdict, self.verdict.risk
        show = figure if self.reward.family.is_signed else percent
        better = f"is over {show(risk)} better" if risk else "is better"
        if risk and verdict.risk_is_of_failures:
            better = f"has over {show(risk)} fewer failures"
        name = self._name(verdict.leader)
        outcome = (
            f"on the reward alone {name} would do"
            if is_held_back
            else f"it is safe to stop with {name}"
        )
        objection = verdict.objection
        return (
            f"No winner, but {outcome}: {self._terms(after=', ')}"
            f"no other arm {better}, and the margin is {show(self.settings.margin or 0.0)}"
            + self._assumption()
            + (f"; that allows for how {self._unevenness(objection)}" if objection else "")
        )

    def _lead(self) -> str | None:
        if (lead := self.verdict.lead) is None:
            return None
        amount = by_how_much(lead.contrast, self.reward.family.is_signed)
        return f"{self._name(lead.rival)} by {amount}"

    def _terms(self, before: str = "", after: str = "") -> str:
        """Say what the rewards were, as far as that could change the answer."""
        window, cap = self.reward.window, self.reward.cap
        terms = [f"a reward window of {duration(window)}"] if window < math.inf else []
        terms += [f"revenue capped at {figure(cap)}"] if cap else []
        return f"{before}with {' and '.join(terms)}{after}" if terms else ""

    def _assumption(self) -> str:
        family = self.reward.family
        if assumption := self.verdict.guarantee.assumption:
            return f", if {_ASSUMPTIONS[assumption]}"
        if family.has_light_tails or family.is_bounded:
            return ""
        remedy = " (reward.cap rules that out)" if family.adds_up else ""
        return f", unless rare and very large rewards are still unseen{remedy}"

    def _obstacle(self) -> tuple[str, str]:
        obstacle, objection = self.verdict.obstacle, self.verdict.objection
        assert obstacle is not None
        if obstacle.kind == "doubt" and objection:
            return f"{self._unevenness(objection)}, which could explain it", self._cure(objection)
        if obstacle.kind == "stage":
            return _unfinished(self.verdict.stage)
        reason, remedy = _OBSTACLES[obstacle.kind]
        return reason.format(rival=self._name(obstacle.rival)), remedy

    def _unevenness(self, objection: Objection) -> str:
        leader, rival = self._name(self.verdict.leader), self._name(objection.rival)
        if objection.doubt.cause == "late":
            return f"more of the rewards of {rival} come late"
        own, other = map(percent, objection.doubt.shares)
        return f"decisions were left out unevenly ({own} of {leader} and {other} of {rival})"

    def _cure(self, objection: Objection) -> str:
        if objection.doubt.cause == "left_out":
            return ": find out why they are cancelled or go unanswered"
        if objection.is_window_on_trial:
            return ": with the new window, that is judged afresh once they are in"
        remedy = f": raise reward.window from {duration(self.reward.window)}"
        if (longest := objection.longest_delay) > self.reward.window:
            remedy += f" to well over the {duration(longest)} that they have taken so far"
        return remedy

    def _on_puzzles(self) -> Iterator[str]:
        basis = _BASES.get(self.verdict.guarantee.basis, _DIRECT)
        for kind, arm in self.verdict.puzzles:
            yield _PUZZLES[kind].format(arm=self._name(arm), basis=basis)
        then = self.settings.winner_at_conclusion
        if then is not None and then != self.verdict.winner:
            yield (
                f"At the conclusion {self._name(then)} was the winner; rewards that came since "
                "still count for earlier decisions, also where the visitor has seen another arm"
            )

    def _on_breaches(self) -> Iterator[str]:
        """The leader's comes first, and then what could be shipped in its place."""
        verdict = self.verdict
        for arm in sorted(verdict.breaching, key=lambda arm: arm != verdict.leader)[:_MOST_NAMED]:
            names = self._guardrails(arm, "breached")
            yield f"{self._name(arm)} has breached {names}, so do not ship it: retire it"
        if verdict.substitute == self.settings.control:
            yield f"That leaves only the control, so conclude with {self._name(verdict.substitute)}"
        elif verdict.substitute is not None:
            name = self._name(verdict.substitute)
            yield f"{name} has beaten the control and cleared its guardrails"

    def _on_guardrails(self) -> Iterator[str]:
        """Those of a leader that has breached none."""
        leader, own = self.verdict.leader, self.report.advice.guardrails
        if leader is None or not own or "breached" in own.values():
            return
        if "open" not in own.values():
            yield f"{self._name(leader)} has cleared {self._guardrails(leader, 'clear')}"
            return
        remedy, metrics = "", self.report.metrics
        if not any(arm.active for arm in self.report.arms if arm.arm == self.report.control):
            remedy = "; the control is retired, so name an active one"
        elif any(_is_too_rare(metrics[name]) for name, status in own.items() if status == "open"):
            remedy = "; for an event so rare, set an absolute_tolerance"
        names = self._guardrails(leader, "open")
        yield f"Do not ship {self._name(leader)} yet: it has not cleared {names}{remedy}"

    def _guardrails(self, arm: int, wanted: GuardrailStatus) -> str:
        """Name those of the arm's guardrails that have this status, each with its rule."""
        names = [
            f"{quoted(name)} (which may {_rule(self.report.metrics[name])})"
            for name, status in self.verdict.guardrails[arm].items()
            if status == wanted
        ]
        return f"the guardrail{'s' * (len(names) > 1)} {', '.join(names)}"


def _unfinished(stage: Stage) -> tuple[str, str]:
    match stage:
        case Rotation(committed=None, pulls_each=pulls):
            return f"the rotation does not have {pulls:,} rewards for each arm yet", ""
        case Rotation():
            return (
                "the rotation ended without proving it the best",
                ", and etc now serves only that arm; a larger m would tell more",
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


def _rule(metric: MetricReport) -> str:
    limits = [] if metric.tolerance is None else [percent(metric.tolerance)]
    limits += [] if metric.absolute_tolerance is None else [figure(metric.absolute_tolerance)]
    return f"{'fall' if metric.goal == 'max' else 'rise'} by {' or '.join(limits)}"


def _is_too_rare(metric: MetricReport) -> bool:
    """Under ten events in a thousand decisions or more: a ratio of such will take very long."""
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
        yield f"Proven best: {', '.join(proven)}{rest}"


def _on_personalising(fixed: list[FixedArm]) -> Iterator[str]:
    unbeaten = [each for each in fixed if not each.beaten]
    if not unbeaten:
        yield "Personalising has beaten every fixed arm"
    elif any(each.difference for each in unbeaten):
        names = " or ".join(quoted(each.arm) for each in unbeaten[:_MOST_NAMED])
        if len(unbeaten) > _MOST_NAMED:
            names += f" or {len(unbeaten) - _MOST_NAMED} more"
        yield f"Personalising has not been shown to beat serving everyone {names}"
