"""The blocking client."""

import functools
import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, Self

import httpx2

from . import _api
from ._external import Session
from ._guard import current_sync
from ._records import Json, Task
from ._steps import Address, Flow, Run, Sleep, T

P = ParamSpec("P")


def _method(flow: Callable[Concatenate[Address, P], Flow[T]]) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(flow)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client._drive(flow(client._to, *args, **kwargs))

    return method


class ExternalTask:
    """A task whose agent runs in this process. Set `output` to record its last words."""

    def __init__(self, client: "Client", session: Session) -> None:
        self._client, self._session = client, session
        self.id, self.output = session.id, ""

    def call(self, tool: str, arguments: Json) -> Any:
        """Calls a tool that a subagent runs."""
        return self._client._drive(self._session.call(tool, arguments))


class Client:
    """By default it uses INTERLOCK_URL and INTERLOCK_TOKEN, or else the `interlock dev` of the working directory."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._to, self._http = Address(url, token), httpx2.Client(transport=httpx2.HTTPTransport())

    submit = _method(_api.submit)
    task = _method(_api.task)
    wait = _method(_api.wait)
    cancel = _method(_api.cancel)
    approvals = _method(_api.approvals)
    approve = _method(_api.approve)
    reject = _method(_api.reject)
    doubts = _method(_api.doubts)
    resolve = _method(_api.resolve)

    def follow(self, id: str) -> Iterator[Task]:
        """The task now, and again whenever it changes, until it ends."""
        watch = _api.Watch(self._to, id)
        while not watch.is_over:
            yield from watch.begin(self.task(id))
            with suppress(httpx2.TransportError), closing(self._http.send(watch.request, stream=True)) as events:
                for chunk in events.iter_bytes():
                    yield from watch.feed(chunk)
            time.sleep(watch.pause)

    @contextmanager
    def open(
        self,
        agent: str,
        input: str = "",
        *,
        tools: Sequence[str] | None = None,
        context: Json | None = None,
        thread: str | None = None,
        wait: float | None = None,
    ) -> Iterator[ExternalTask]:
        """An external task, within which guarded functions may be called.

        A call waits for a person for `wait` seconds and then raises Pending; by default, for as long as it takes.
        Leaving the block raises Incomplete unless the task is completed. An exception cancels the task.
        """
        submission = {"agent": agent, "input": input, "tools": tools, "context": context, "thread": thread}
        session = Session(self._to, submission, wait)
        self._drive(session.open())
        task, outer = ExternalTask(self, session), current_sync.set((session, self._drive))
        try:
            yield task
        except BaseException:
            self._drive(session.abandon())
            raise
        finally:
            current_sync.reset(outer)
        self._drive(session.finish(task.output))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drive(self, flow: Flow[T]) -> T:
        resume: Callable[[Any], Any] = flow.send
        value = None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                resume, value = flow.send, self._take(step)
            except Exception as error:  # noqa: BLE001 - it is raised again inside the flow
                resume, value = flow.throw, error

    def _take(self, step: httpx2.Request | Sleep | Run) -> Any:
        match step:
            case Sleep(seconds):
                return time.sleep(seconds)
            case Run(function):
                if inspect.isawaitable(result := function()):
                    raise TypeError("a guarded function returned an awaitable; write it with `async def`")
                return result
            case request:
                return self._http.send(request)
