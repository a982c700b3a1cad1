"""The routes of whoever runs an experiment."""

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
    200: {"model": SessionReport, "description": "It was there already."},
    **documented(409),
}


async def create(
    request: Request,
    name: SessionName,
    body: Annotated[NewSession, Body(examples=[{"arms": ["a", "b"]}])],
) -> Response:
    """Safe to repeat: the same body again answers 200, and another body 409."""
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
    return await sessions.page(query.after, query.limit)


@router.get("/{name}", summary="Read a session's report", response_model=SessionReport)
async def report(reports: Reader, name: SessionName) -> Response:
    """Its intervals and its winner hold however often it is read."""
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
    """A new window applies to the pending decisions too."""
    await sessions.change(name, body)
    return await reports.report(name)


@router.get(
    "/{name}/arms", summary="List every arm that a session has had", response_model=ArmsPage
)
async def arms(
    reports: Reader, name: SessionName, query: Annotated[ArmsQuery, Query()]
) -> Response:
    """In the order in which they were added. The report leaves out those retired long ago."""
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
    """It also brings a retired arm back."""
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
    """It is not served again, but keeps its history and still takes its rewards."""
    await sessions.retire_arm(name, arm)
    return await reports.report(name)


@router.get(
    "/{name}/history", summary="Read each arm's totals and lift over time", response_model=History
)
async def history(reports: Reader, name: SessionName) -> Response:
    """Snapshots, ever further apart as the session grows, while up to 50 arms are active."""
    return await reports.history(name)


@router.get(
    "/{name}/segments", summary="Read the lift in each segment", response_model=SegmentsReport
)
async def segments(reports: Reader, name: SessionName) -> Response:
    """One for each category of each attribute."""
    return await reports.segments(name)


class CsvStream(StreamingResponse):
    media_type = "text/csv"


@router.get("/{name}/decisions", summary="Download the whole log", response_class=CsvStream)
async def decisions(request: Request, name: SessionName) -> CsvStream:
    """One row a decision, with every arm's probability and the context."""
    return CsvStream(await export_log(request.app.state.store, name))


@router.delete("/{name}", summary="Delete a session and its log", status_code=204)
async def delete(sessions: Service, name: SessionName) -> None:
    await sessions.delete(name)


@units.delete("/{unit:text}", summary="Forget a unit, in every session", status_code=204)
async def forget(request: Request, unit: UnitName) -> None:
    """Its name, attributes and context go. Its decisions stay in the sums. Safe to repeat."""
    await forgetting.forget(request.app.state.store, unit)
