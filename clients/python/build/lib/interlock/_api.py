"""Tasks, approvals and doubts."""

import json
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import httpx2

from ._records import Approval, Doubt, Json, Task
from ._steps import Address, Flow, send, send_patiently


def path(kind: str, id: str, rest: str = "") -> str:
    # With its dots encoded too, so that no id can be `..`.
    return f"/v1/{kind}/{quote(id, safe='').replace('.', '%2E')}{rest}"


def submit(
    to: Address,
    agent: str,
    input: str,
    *,
    tools: Sequence[str] | None = None,
    context: Json | None = None,
    thread: str | None = None,
    idempotency_key: str | None = None,
) -> Flow[Task]:
    """Gives an agent a task, and returns once that is stored."""
    body = {"agent": agent, "input": input, "tools": tools, "context": context, "thread": thread}
    return create(to, body, idempotency_key)


def create(to: Address, body: Json, key: str | None) -> Flow[Task]:
    request = to.request("POST", "/v1/tasks", body, key=key or str(uuid.uuid4()))
    return Task.read((yield from send_patiently(request)))


def task(to: Address, id: str) -> Flow[Task]:
    """The task as it is now."""
    return Task.read((yield from send_patiently(to.request("GET", path("tasks", id)))))


def wait(to: Address, id: str) -> Flow[Task]:
    """The task once it has ended or needs a person."""
    while True:
        found = Task.read((yield from send_patiently(to.request("GET", path("tasks", id), query={"wait": True}))))
        if found.has_ended or found.needs_person:
            return found


def cancel(to: Address, id: str) -> Flow[Task]:
    """Calls in flight finish first, so the task may not have ended yet."""
    return Task.read((yield from send(to.request("POST", path("tasks", id, "/cancel")))))


def approvals(to: Address, task_id: str | None = None) -> Flow[list[Approval]]:
    """The pending approvals: all, or those of a task and the tasks below it."""
    return [Approval.read(item) for item in (yield from _items(to, "/v1/approvals", task_id))]


def approve(to: Address, id: str, *, arguments: Json | None = None, comment: str | None = None) -> Flow[Approval]:
    """With `arguments`, those run instead."""
    request = to.request("POST", path("approvals", id, "/approve"), {"arguments": arguments, "comment": comment})
    return Approval.read((yield from send(request)))


def reject(to: Address, id: str, *, comment: str | None = None) -> Flow[Approval]:
    """The model is told the comment."""
    return Approval.read((yield from send(to.request("POST", path("approvals", id, "/reject"), {"comment": comment}))))


def doubts(to: Address, task_id: str | None = None) -> Flow[list[Doubt]]:
    """The calls whose outcome is unknown: all, or those of a task and the tasks below it."""
    return [Doubt.read(item) for item in (yield from _items(to, "/v1/doubts", task_id))]


def resolve(to: Address, id: str, *, happened: bool, result: Any = None) -> Flow[Doubt]:
    """Says whether a call in doubt took effect, and with what result."""
    request = to.request("POST", path("doubts", id, "/resolve"), {"happened": happened, "result": result})
    return Doubt.read((yield from send(request)))


def _items(to: Address, list_path: str, task_id: str | None) -> Flow[list[Json]]:
    items, cursor = [], None
    while True:
        page = yield from send_patiently(to.request("GET", list_path, query={"task_id": task_id, "cursor": cursor}))
        items += page["items"]
        if (cursor := page["next"]) is None:
            return items


class Watch:
    """Reads a task's events. A stream that breaks is opened again once the task can be read."""

    def __init__(self, to: Address, id: str) -> None:
        self.request: httpx2.Request = to.request("GET", path("tasks", id, "/events"))
        self._last: Task | None = None
        self._unread = b""

    @property
    def is_over(self) -> bool:
        return self._last is not None and self._last.has_ended

    @property
    def pause(self) -> float:
        return 0 if self.is_over else 0.25

    def begin(self, now: Task) -> list[Task]:
        self._unread = b""
        return self._if_changed(now)

    def feed(self, chunk: bytes) -> list[Task]:
        # By bytes, since a task's text may hold what Python takes for the end of a line.
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        events = (json.loads(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:"))
        return [task for event in events if "id" in event for task in self._if_changed(Task.read(event))]

    def _if_changed(self, now: Task) -> list[Task]:
        before, self._last = self._last, now
        return [] if now == before else [now]
