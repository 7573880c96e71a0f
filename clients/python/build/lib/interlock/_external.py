"""An external task: the agent runs in this process, and each of its calls asks Interlock first."""

import json
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _api
from ._errors import ApiError, CallFailed, Incomplete, InterlockError, Pending, Unreachable, waiting_words
from ._records import Call, Json, Task
from ._steps import Address, Flow, Run, Sleep, patiently, send, send_patiently

log = logging.getLogger("interlock")

HOLD_SECONDS = 30.0
POLL_SECONDS = 0.5
WAITING = ("awaiting_approval", "running", "in_doubt")


@dataclass(frozen=True)
class Function:
    """A tool that runs here."""

    run: Callable[[Json], Any]
    no_effect: tuple[type[Exception], ...] = ()


class Session:
    def __init__(self, to: Address, submission: Json, wait: float | None) -> None:
        self.to, self.submission, self.wait = to, submission | {"external": True}, math.inf if wait is None else wait
        self.id = ""

    def open(self) -> Flow[None]:
        self.id = (yield from _api.create(self.to, self.submission, None)).id

    def abandon(self) -> Flow[None]:
        # The error in flight says more than a failure to cancel.
        with suppress(InterlockError):
            yield from _api.cancel(self.to, self.id)

    def finish(self, output: str) -> Flow[None]:
        request = self.to.request("POST", _api.path("tasks", self.id, "/finish"), {"output": output})
        task = Task.read((yield from send_patiently(request)))
        if task.status != "completed":
            raise Incomplete(task)

    def call(self, tool: str, arguments: Json, function: Function | None = None) -> Flow[Any]:
        waiting = _Waiting(self.wait)
        while True:
            call, asked_at = yield from patiently(lambda: self._ask(tool, arguments, waiting.hold()))
            if "claim" in call.raw:
                return (yield from self._run(call, asked_at, function))
            if call.status not in WAITING:
                return _outcome(call)
            waiting.go_on(call)

    def _ask(self, tool: str, arguments: Json, hold: float) -> Flow[tuple[Call, float]]:
        body = {"tool": tool, "arguments": arguments, "wait_ms": round(hold * 1000)}
        request, asked_at = self.to.request("POST", _api.path("tasks", self.id, "/calls"), body), time.monotonic()
        return Call.read((yield from send(request))), asked_at

    def _run(self, call: Call, asked_at: float, function: Function | None) -> Flow[Any]:
        if function is None:
            yield from self._report(call, "never_sent", "the caller has no such function")
            raise InterlockError(f"{call.tool} has `caller = true`; call a function that has @interlock.guard")
        if time.monotonic() > asked_at + call.raw["claim"]["start_within_ms"] / 1000:
            return _outcome((yield from self._report(call, "never_sent", "the claim arrived too late to use")))
        try:
            result = yield Run(lambda: function.run(call.arguments))
        except Exception as error:
            # An exception's message may hold secrets, which must not reach the store.
            outcome = "refused" if isinstance(error, function.no_effect) else "unknown"
            if outcome == "unknown":
                log.warning("%s raised, so its outcome is unknown", call.tool, exc_info=error)
            settled = yield from self._report(call, outcome, type(error).__name__)
            if settled.error is not None:
                raise
            return _outcome(settled)
        try:
            yield from self._report_done(call, result)
        except Unreachable:
            # Raising would tell the model that it failed.
            log.error("%s has run but could not be reported, so it will be in doubt", call.tool)
        return result

    def _report_done(self, call: Call, result: Any) -> Flow[None]:
        try:
            yield from self._report(call, "done", _as_json(result))
        except ApiError as refusal:
            if refusal.status != 413:
                raise
            yield from self._report(call, "done", "[The result was too large to keep.]")

    def _report(self, call: Call, outcome: str, result: Any) -> Flow[Call]:
        """Gives the call once it is settled. A repeated report changes nothing."""
        body = {"token": call.raw["claim"]["token"], "outcome": outcome, "result": result}
        request = self.to.request("POST", _api.path("tasks", self.id, f"/calls/{call.id}/report"), body)
        waiting = _Waiting(self.wait)
        while (call := Call.read((yield from send_patiently(request)))).status in WAITING and outcome == "unknown":
            waiting.go_on(call)
            yield Sleep(POLL_SECONDS)
        return call


class _Waiting:
    def __init__(self, seconds: float) -> None:
        self._until, self._said = time.monotonic() + seconds, ""

    def hold(self) -> float:
        """The first request is not held, so that the log says at once what the call waits for."""
        return min(max(self._until - time.monotonic(), 0), HOLD_SECONDS) if self._said else 0

    def go_on(self, call: Call) -> None:
        if time.monotonic() >= self._until:
            raise Pending(call)
        if (words := waiting_words(call)) != self._said:
            log.warning("%s", words)
            self._said = words


def _outcome(call: Call) -> Any:
    if call.error is not None:
        raise CallFailed(call)
    if call.note:
        log.warning("%s: %s", call.tool, call.note)
    try:
        return json.loads(call.result) if call.result else None
    except ValueError:
        return call.result


def _as_json(result: Any) -> Any:
    """The effect has happened, so no result may keep it from being reported."""
    try:
        return json.loads(json.dumps(result, default=str, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError):
        return f"[A {type(result).__name__} that JSON cannot hold.]"
