"""A session as its reader sees it."""

from datetime import UTC, datetime
from typing import Any

from app.sessions.schemas import RewardSettings, SessionReport
from bandit.session.ledger import Ledger
from bandit.session.session import Session


def waiting_on(ledger: Ledger) -> dict[str, Any] | None:
    if ledger.head_time is None:
        return None
    until = datetime.fromtimestamp(ledger.head_time + ledger.window, UTC)
    return {"decision": ledger.head_id, "until": until}


def report(name: str, session: Session, now: float) -> SessionReport:
    findings, ledger = dict(session.report(now)), session.ledger
    findings["advice"] = dict(findings["advice"])
    spec, experiment = session.spec, session.experiment
    return SessionReport(
        **findings,
        name=name,
        decisions=ledger.made,
        pending=ledger.made - ledger.counted,
        late=experiment.reward.late,
        left_out=experiment.reward.left_out,
        waiting_on=waiting_on(ledger),
        counting=_why_pending(ledger),
        reward=RewardSettings(**experiment.reward.spec.model_dump()),
        alpha=spec.alpha,
        sticky=spec.sticky,
        context_size=spec.context_size,
        attributes=spec.attributes,
        vector_size=experiment.arms.vectors.shape[1] or None,
    )


def _why_pending(ledger: Ledger) -> str | None:
    head = waiting_on(ledger)
    if head is None:
        return None
    until = f"{head['until']:%Y-%m-%d %H:%M:%S} UTC"
    if ledger.outcome.spec.accumulates:
        what = "Revenue adds up" if ledger.family.is_amount else "Values are aggregated"
        return (
            f"{what} until a decision's window ends, so counting waits for decision "
            f"{head['decision']} until {until}; lower reward.window to wait less."
        )
    fate = "is left out" if ledger.default is None else f"counts as {ledger.default:g}"
    return (
        f"Rewards are counted in the order of their decisions, so counting waits until decision "
        f"{head['decision']} is answered, or until {until}, when it {fate}."
    )
