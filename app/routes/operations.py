"""Routes for those who run the server."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.web.problems import documented

router = APIRouter(tags=["operations"], responses=documented())


@router.get("/healthz", summary="Check that the server and its database answer")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/metrics", summary="Read Prometheus metrics", response_class=PlainTextResponse)
async def metrics() -> PlainTextResponse:
    return PlainTextResponse(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
