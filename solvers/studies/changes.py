"""What each entry of results has changed, and how it is taken back."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from solvers.studies.records import RunRecord
from solvers.tables.dataset import Level
from solvers.tables.headings import BLOCK
from solvers.tables.sheet import free_heading


class RunChange(BaseModel):
    """A result that is absent is unmeasured, and one that is null has failed."""

    run: int
    entered: dict[str, Level | None] = Field(description="The new results, settings and block.")
    replaced: dict[str, Level | None] = Field(description="What stood in their place.")


class Revision(BaseModel):
    """A run before and after an entry. Its JSON is a stored format."""

    before: RunRecord
    after: RunRecord

    def described(self) -> RunChange:
        old, new, names = _cells(self.before), _cells(self.after), list(self._changed())
        return RunChange(
            run=self.after.run,
            entered={name: new[name] for name in names if name in new},
            replaced={name: old[name] for name in names if name in old},
        )

    def overtaken(self, run: RunRecord) -> list[str]:
        """Return the columns that it changed, and that have been changed again since."""
        new, now = _cells(self.after), _cells(run)
        return [name for name in self._changed() if now.get(name, ...) != new.get(name, ...)]

    def taken_back(self, run: RunRecord) -> RunRecord:
        """Return the run as it is now, but for the columns that this changed."""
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
