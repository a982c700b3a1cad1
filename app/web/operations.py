"""The routes for monitoring the server: its health check and its Prometheus metrics."""

from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from app.web.problems import documented

router = APIRouter(tags=["operations"], responses=documented())


class Health(BaseModel):
    """The answer of a server that is working."""

    status: Literal["ok"] = "ok"


@router.get("/healthz", summary="Check that the server and its database answer")
async def health(request: Request) -> Health:
    """Answers 200 if the server can store decisions, and 503 if it cannot. It needs no key."""
    await request.app.state.store.check_health()
    return Health()


@router.get("/metrics", summary="Read Prometheus metrics", response_class=PlainTextResponse)
async def metrics() -> PlainTextResponse:
    """Returns request times, counts of decisions and queue lengths, for Prometheus to scrape."""
    return PlainTextResponse(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
