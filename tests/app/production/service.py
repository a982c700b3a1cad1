"""The sessions' services on a real database, with no HTTP."""

import asyncio
import json

from fastapi.responses import StreamingResponse

from app.sessions.planning import Planner
from app.sessions.reports import Reports
from app.sessions.service import Sessions
from app.sessions.traffic import Traffic
from app.store.store import Store
from bandit.session.observation import Observation
from bandit.session.session import Ask
from bandit.spec import SessionSpec


class Service:
    """The session services on one database, called directly as the routes would call them."""

    def __init__(self, url):
        self.store = Store(url)
        self.planner, self.sessions = Planner(self.store), Sessions(self.store)
        self.reports, self.traffic = (kind(self.store, self.planner) for kind in (Reports, Traffic))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.planner.close()
        await self.store.close()

    async def create(self, name, body):
        await self.sessions.create(name, SessionSpec(**body), body)

    async def next(self, name, **ask):
        return (await asyncio.wait_for(self.traffic.decide(name, [Ask(**ask)]), 60))[0]

    async def observe(self, name, **observation):
        return await self.traffic.observe(name, [Observation(**observation)])

    async def report(self, name):
        response = await asyncio.wait_for(self.reports.report(name), 60)
        if not isinstance(response, StreamingResponse):
            return json.loads(response.body)
        return json.loads(b"".join([piece async for piece in response.body_iterator]))
