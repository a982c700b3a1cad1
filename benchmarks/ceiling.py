"""Serve a FastAPI route that validates a small body and does nothing else.

`benchmarks.serving` starts this server itself, and measures nextarm's rate against it. To run it
alone, give a port: `python -m benchmarks.ceiling 8000`.
"""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Ask(BaseModel):
    unit: str


@app.post("/v1/sessions/{name}/next")
async def nothing(name: str, body: Ask) -> dict[str, str]:
    return {"arm": "a"}


@app.get("/healthz")
async def health() -> None:
    pass


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[-1]), access_log=False, proxy_headers=False)
