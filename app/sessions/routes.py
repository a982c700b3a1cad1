"""The routes that create, read, change and delete sessions. They need the admin key, if any."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.sessions import forgetting
from app.sessions.export import export_log
from app.sessions.reports import Reports
from app.sessions.schemas import (
    ArmName,
    ArmsPage,
    ArmsQuery,
    History,
    NewSession,
    PageQuery,
    SessionName,
    SessionPage,
    UnitName,
)
from app.sessions.service import Sessions
from app.web.json_route import JsonRoute, LargeJsonRoute
from app.web.problems import documented
from bandit.report.schema import SegmentsReport
from bandit.session.changes import SessionChange
from bandit.session.requests import NewArm, SessionReport

router = APIRouter(
    prefix="/v1/sessions",
    tags=["sessions"],
    route_class=JsonRoute,
    responses=documented(404, 413, 415),
)
units = APIRouter(
    prefix="/v1/units",
    tags=["sessions"],
    route_class=JsonRoute,
    responses=documented(404, 413, 415),
)


async def _sessions(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions


async def _reports(request: Request) -> Reports:
    reports: Reports = request.app.state.reports
    return reports


Service = Annotated[Sessions, Depends(_sessions)]
Reader = Annotated[Reports, Depends(_reports)]
_CREATED_OR_FOUND = {
    200: {"model": SessionReport, "description": "It already existed, and nothing was changed."},
    **documented(409),
}


async def create(
    request: Request,
    name: SessionName,
    body: Annotated[NewSession, Body(examples=[{"arms": ["a", "b"]}])],
) -> Response:
    """Starts an A/B test or a bandit under this name, and returns its first report.

    Only the arms are needed, as in `{"arms": ["a", "b"]}`. The request is safe to repeat: the same
    body again answers 200, and a different body answers 409.
    """
    sessions = await _sessions(request)
    is_new = await sessions.create(name, body, request.scope["document"])
    return await (await _reports(request)).report(name, 201 if is_new else 200)


router.add_api_route(
    "/{name}",
    create,
    methods=["PUT"],
    summary="Create a session",
    status_code=201,
    response_model=SessionReport,
    responses=_CREATED_OR_FOUND,
    route_class_override=LargeJsonRoute,
)


@router.get("", summary="List the sessions")
async def list_sessions(sessions: Service, query: Annotated[PageQuery, Query()]) -> SessionPage:
    """Returns the sessions in order of name, a page at a time."""
    return await sessions.page(query.after, query.limit)


@router.get("/{name}", summary="Read a session's report", response_model=SessionReport)
async def report(reports: Reader, name: SessionName) -> Response:
    """Returns how each arm is doing, whether there is a winner, and advice on whether to stop.

    Read it as often as you like. Its intervals and its winner stay valid however often you look.
    """
    return await reports.report(name)


@router.patch(
    "/{name}",
    summary="Change or conclude a session",
    response_model=SessionReport,
    responses=documented(409),
)
async def change(
    sessions: Service,
    reports: Reader,
    name: SessionName,
    body: Annotated[SessionChange, Body(examples=[{"reward": {"window": 600}}])],
) -> Response:
    """Changes the settings of a running session, and returns its report.

    To conclude the test, set `serve` to the arm that everyone should get. A new `reward.window`,
    the time allowed for a reward to arrive, also applies to the decisions that are still waiting
    for theirs.
    """
    await sessions.change(name, body)
    return await reports.report(name)


@router.get(
    "/{name}/arms", summary="List every arm that a session has had", response_model=ArmsPage
)
async def arms(
    reports: Reader, name: SessionName, query: Annotated[ArmsQuery, Query()]
) -> Response:
    """Returns the results of every arm, active or retired, in the order in which they were added.

    Use it to see the arms that were retired long ago, which the report leaves out.
    """
    return await reports.arms(name, query)


@router.put(
    "/{name}/arms/{arm:text}",
    summary="Add an arm",
    response_model=SessionReport,
    status_code=201,
    responses=_CREATED_OR_FOUND,
)
async def add_arm(
    sessions: Service,
    reports: Reader,
    name: SessionName,
    arm: ArmName,
    body: Annotated[NewArm, Body(default_factory=NewArm, examples=[{}])],
) -> Response:
    """Adds an arm to a running session, or brings a retired arm back, and returns the report."""
    is_new = await sessions.add_arm(name, arm, body)
    return await reports.report(name, 201 if is_new else 200)


@router.delete(
    "/{name}/arms/{arm:text}",
    summary="Retire an arm",
    response_model=SessionReport,
    responses=documented(409),
)
async def retire_arm(
    sessions: Service, reports: Reader, name: SessionName, arm: ArmName
) -> Response:
    """Stops serving an arm, and returns the session's report.

    The arm keeps its history, and rewards for its earlier decisions are still counted.
    """
    await sessions.retire_arm(name, arm)
    return await reports.report(name)


@router.get(
    "/{name}/history", summary="Read each arm's totals and lift over time", response_model=History
)
async def history(reports: Reader, name: SessionName) -> Response:
    """Returns snapshots of each arm's totals, mean and lift over the control, for drawing charts.

    The snapshots come further apart as the session grows. They are taken while at most 50 arms are
    active.
    """
    return await reports.history(name)


@router.get(
    "/{name}/segments", summary="Read the lift in each segment", response_model=SegmentsReport
)
async def segments(reports: Reader, name: SessionName) -> Response:
    """Returns the arms' results for each group of visitors, such as each country.

    There is one group, or segment, for each category of each of the session's `attributes`.
    """
    return await reports.segments(name)


class CsvStream(StreamingResponse):
    """A streamed response whose media type is CSV."""

    media_type = "text/csv"


@router.get("/{name}/decisions", summary="Download the whole log", response_class=CsvStream)
async def decisions(request: Request, name: SessionName) -> CsvStream:
    """Returns the session's log as CSV, with a row for each decision.

    A row has the arm that was served, its reward, the probability that each arm had, and what was
    known of the visitor. `/v1/comparisons` and `/v1/replays` both take this file.
    """
    return CsvStream(await export_log(request.app.state.store, name))


@router.delete("/{name}", summary="Delete a session and its log", status_code=204)
async def delete(sessions: Service, name: SessionName) -> None:
    """Deletes the session with all its decisions and results, for good.

    Its name is free at once.
    """
    await sessions.delete(name)


@units.delete("/{unit:text}", summary="Forget a unit, in every session", status_code=204)
async def forget(request: Request, unit: UnitName) -> None:
    """Erases a visitor's id, attributes and context from every session, as for a privacy request.

    Their decisions and rewards still count in the results, without a name. The request is safe to
    repeat.
    """
    await forgetting.forget(request.app.state.store, unit)
