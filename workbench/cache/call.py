"""A call for a fresh answer, from its first piece until it is stored."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import aclosing, closing
from typing import Any, NamedTuple

from workbench.cache.answers import Draft
from workbench.cache.desk import Desk
from workbench.cache.request import Request, Terms
from workbench.cache.result import Result
from workbench.cache.sources import Source
from workbench.cache.store import Guard
from workbench.models.pieces import pieces_of


class Call(NamedTuple):
    """It does not refer to its asker, who may be gone long before it ends."""

    desk: Desk
    request: Request
    found: Result
    source: Source
    terms: Terms
    guard: Guard | None
    tags: set[str]

    def pulled(self) -> Generator[Any, None, Result]:
        question = self.request.question
        with self.request.trace.child("answer") as span:
            draft = Draft(question, span)
            with closing(pieces_of(self.source.call(question))) as pieces:
                yield from filter(draft.add, pieces)
        return self._keep(draft)

    async def pushed(self, emit: Callable[[Any], None]) -> Result:
        question, faults = self.request.question, self.request.setup.config.faults
        with self.request.trace.child("answer") as span:
            draft = Draft(question, span)
            pieces = await self.source.pieces(question, faults, self.desk.breaker(self.source.breaker))
            async with aclosing(pieces):
                async for piece in pieces:
                    if draft.add(piece):
                        emit(piece)
        return await asyncio.to_thread(self._keep, draft)

    def _keep(self, draft: Draft) -> Result:
        terms = self.terms._replace(tags=(*self.terms.tags, *self.tags))
        guard = self.guard and self.guard._replace(marks=self.request.marks(terms.tags))
        return self.desk.keeper.keep(self.request, self.found, draft, terms, guard)
