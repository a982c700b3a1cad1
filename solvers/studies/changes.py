"""Records how each submission of results changed a study's runs, so that it can be undone."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from solvers.studies.records import RunRecord
from solvers.tables.dataset import Level
from solvers.tables.headings import BLOCK
from solvers.tables.sheet import free_heading


class RunChange(BaseModel):
    """The values that one submission of results changed in one run, new and old.

    A result that is absent means that the run was unmeasured, and null means that it failed.
    """

    run: int
    entered: dict[str, Level | None] = Field(description="The new results, settings and block.")
    replaced: dict[str, Level | None] = Field(description="The values that those replaced.")


class Revision(BaseModel):
    """One run of a study before and after results were entered, stored as JSON to allow undo."""

    before: RunRecord
    after: RunRecord

    def described(self) -> RunChange:
        """Return the columns that changed, with their new and old values."""
        old, new, names = _cells(self.before), _cells(self.after), list(self._changed())
        return RunChange(
            run=self.after.run,
            entered={name: new[name] for name in names if name in new},
            replaced={name: old[name] for name in names if name in old},
        )

    def overtaken(self, run: RunRecord) -> list[str]:
        """Return the columns that this revision changed, and that have changed again in `run`."""
        new, now = _cells(self.after), _cells(run)
        return [name for name in self._changed() if now.get(name, ...) != new.get(name, ...)]

    def taken_back(self, run: RunRecord) -> RunRecord:
        """Return `run` with this revision undone, keeping later changes to other columns."""
        before, names = self.before, set(self._changed())

        def restored(now: dict[str, Any], then: dict[str, Any]) -> dict[str, Any]:
            merged = now | {name: value for name, value in then.items() if name in names}
            return {name: v for name, v in merged.items() if name in then or name not in names}

        return run.model_copy(
            update={
                "results": restored(run.results, before.results),
                "replaced": restored(run.replaced, before.replaced),
                "settings": run.settings and restored(run.settings, before.settings or {}),
                "block": run.block if before.block == self.after.block else before.block,
            }
        )

    def _changed(self) -> Iterator[str]:
        old, new = _cells(self.before), _cells(self.after)
        return (name for name in old | new if old.get(name, ...) != new.get(name, ...))


def _cells(run: RunRecord) -> dict[str, Level | None]:
    settings = run.settings or {}
    return {free_heading(BLOCK, settings): run.block or 0, **settings, **run.results}
