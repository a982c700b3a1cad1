"""The route that compares policies on simulated traffic."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from app.simulations.service import (
    LONGEST_JOB,
    MOST_DECISIONS,
    TIME_LIMIT,
    SimulationRequest,
    run_in_time,
)
from app.web.hangup import cancel_on_disconnect
from app.web.json_route import LargeJsonRoute
from app.web.problems import documented
from app.workers import Workers
from bandit.simulation.result import SimulationResult

router = APIRouter(
    prefix="/v1", tags=["simulations"], route_class=LargeJsonRoute, responses=documented(413, 415)
)

_EXAMPLE = {
    "arms": ["a", "b"],
    "policies": [{"type": "top_two"}, {"type": "uniform"}],
    "means": [0.03, 0.05],
    "horizon": 10_000,
    "runs": 10,
}


@router.post(
    "/simulations",
    response_model=SimulationResult,
    summary="Compare policies on simulated traffic",
    description=(
        "Shows how much reward each way of choosing arms would lose, and how soon it would find "
        "the winner, if the arms had the true `means` that you give. Nothing is stored.\n\n"
        f"`horizon` × `runs` × the number of policies may be {MOST_DECISIONS:,} at most, and "
        f"after {TIME_LIMIT:g} seconds the answer covers the runs that have finished."
    ),
)
async def create_simulation(
    request: Request, body: Annotated[SimulationRequest, Body(examples=[_EXAMPLE])]
) -> Response:
    workers: Workers = request.app.state.workers
    result = await cancel_on_disconnect(
        request, workers.run(run_in_time, body, time_limit=LONGEST_JOB)
    )
    return Response(result.model_dump_json(), media_type="application/json")
