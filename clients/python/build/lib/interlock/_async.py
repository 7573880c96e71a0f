"""The client for asyncio."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Concatenate, ParamSpec, Self

import httpx2

from . import _api
from ._external import Session
from ._guard import current_async
from ._records import Json, Task
from ._steps import Address, Flow, Run, Sleep, T

P = ParamSpec("P")


def _method(
    flow: Callable[Concatenate[Address, P], Flow[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(flow)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await client._drive(flow(client._to, *args, **kwargs))

    return method


class AsyncExternalTask:
    """A task whose agent runs in this process. Set `output` to record its last words."""

    def __init__(self, client: "AsyncClient", session: Session) -> None:
        self._client, self._session = client, session
        self.id, self.output = session.id, ""

    async def call(self, tool: str, arguments: Json) -> Any:
        """Calls a tool that a subagent runs."""
        return await self._client._drive(self._session.call(tool, arguments))


class AsyncClient:
    """`Client`, with methods to await."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._to, self._http = Address(url, token), httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport())

    submit = _method(_api.submit)
    task = _method(_api.task)
    wait = _method(_api.wait)
    cancel = _method(_api.cancel)
    approvals = _method(_api.approvals)
    approve = _method(_api.approve)
    reject = _method(_api.reject)
    doubts = _method(_api.doubts)
    resolve = _method(_api.resolve)

    async def follow(self, id: str) -> AsyncIterator[Task]:
        """The task now, and again whenever it changes, until it ends."""
        watch = _api.Watch(self._to, id)
        while not watch.is_over:
            for task in watch.begin(await self.task(id)):
                yield task
            with suppress(httpx2.TransportError):
                async with aclosing(await self._http.send(watch.request, stream=True)) as events:
                    async for chunk in events.aiter_bytes():
                        for task in watch.feed(chunk):
                            yield task
            await asyncio.sleep(watch.pause)

    @asynccontextmanager
    async def open(
        self,
        agent: str,
        input: str = "",
        *,
        tools: Sequence[str] | None = None,
        context: Json | None = None,
        thread: str | None = None,
        wait: float | None = None,
    ) -> AsyncIterator[AsyncExternalTask]:
        """As `Client.open`, for guarded `async def` functions."""
        submission = {"agent": agent, "input": input, "tools": tools, "context": context, "thread": thread}
        session = Session(self._to, submission, wait)
        await self._drive(session.open())
        task, outer = AsyncExternalTask(self, session), current_async.set((session, self._drive))
        try:
            yield task
        except BaseException:
            await self._drive(session.abandon())
            raise
        finally:
            current_async.reset(outer)
        await self._drive(session.finish(task.output))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _drive(self, flow: Flow[T]) -> T:
        resume: Callable[[Any], Any] = flow.send
        value = None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                resume, value = flow.send, await self._take(step)
            except Exception as error:  # noqa: BLE001 - it is raised again inside the flow
                resume, value = flow.throw, error

    async def _take(self, step: httpx2.Request | Sleep | Run) -> Any:
        match step:
            case Sleep(seconds):
                return await asyncio.sleep(seconds)
            case Run(function):
                return await function()
            case request:
                return await self._http.send(request)
