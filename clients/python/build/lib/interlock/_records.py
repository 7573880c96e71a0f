"""The API's answers. Each keeps the whole JSON object as `raw`."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True)
class Record:
    raw: Json = field(repr=False)

    @classmethod
    def read(cls, raw: Json) -> Self:
        values: Json = {each.name: raw.get(each.name) for each in fields(cls)}
        for name, record in _NESTED.items():
            if isinstance(value := values.get(name), list):
                values[name] = [record.read(item) for item in value]
            elif value is not None:
                values[name] = record.read(value)
        return cls(**values | {"raw": raw})


@dataclass(frozen=True)
class Problem(Record):
    code: str
    message: str


@dataclass(frozen=True)
class Call(Record):
    id: str
    tool: str
    arguments: Any
    status: str
    key: str | None
    result: str | None
    note: str | None
    error: Problem | None
    approval_id: str | None
    doubt_id: str | None


@dataclass(frozen=True)
class Task(Record):
    id: str
    status: str
    output: str | None
    error: Problem | None
    needs_person: bool
    waiting_for: Problem | None
    calls: list[Call]
    children: list["Task"]

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running", "waiting")


@dataclass(frozen=True)
class Approval(Record):
    id: str
    task_id: str
    tool: str
    arguments: Json
    reason: str
    status: str


@dataclass(frozen=True)
class Doubt(Record):
    id: str
    task_id: str
    tool: str
    arguments: Json
    reason: str
    status: str


_NESTED: dict[str, type[Record]] = {"error": Problem, "waiting_for": Problem, "calls": Call, "children": Task}
