"""Logic is written once, as generators that yield what they need done. Each client does that in its own way."""

import os
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from ._errors import ApiError, InterlockError, Unreachable
from ._records import Json

T = TypeVar("T")

# How long a request that is safe to repeat outlasts a missing orchestrator.
OUTAGE_SECONDS = 60.0
# Longer than the orchestrator holds a call.
TIMEOUT = httpx2.Timeout(330, connect=10)


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Run:
    """The caller's own function. An async client awaits what it returns."""

    function: Callable[[], Any]


# What a step gives is sent back into the generator, and what it raises is thrown there.
Flow = Generator[httpx2.Request | Sleep | Run, Any, T]


class Address:
    """An orchestrator and a token: as given, from the environment, or those of `interlock dev` in this folder."""

    def __init__(self, url: str | None, token: str | None) -> None:
        url = (url or os.environ.get("INTERLOCK_URL", "")).strip().rstrip("/")
        if url and "://" not in url:
            url = f"http://{url}"
        token = (token or os.environ.get("INTERLOCK_TOKEN", "")).strip()
        dev_url = _dev_file("url")
        # The folder's token goes to no other orchestrator.
        if dev_url and url in ("", dev_url):
            url, token = dev_url, token or _dev_file("token")
        if not token:
            raise InterlockError(
                "no token is known; start `interlock dev` here, or set INTERLOCK_URL and INTERLOCK_TOKEN"
            )
        if not (token.isascii() and token.isprintable()):
            raise InterlockError("the token holds a character that no token has; copy it again")
        self.url, self._token = url or "http://127.0.0.1:7420", token

    def request(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None, key: str | None = None
    ) -> httpx2.Request:
        headers = {"Authorization": f"Bearer {self._token}"} | ({"Idempotency-Key": key} if key else {})
        body, query = (part and {n: v for n, v in part.items() if v is not None} for part in (body, query))
        return httpx2.Request(
            method, self.url + path, json=body, params=query, headers=headers, extensions={"timeout": TIMEOUT.as_dict()}
        )


def _dev_file(name: str) -> str:
    try:
        return Path(".interlock", name).read_text().strip()
    except OSError:
        return ""


def send(request: httpx2.Request) -> Flow[Json]:
    try:
        response: httpx2.Response = yield request
    except httpx2.TransportError as error:
        raise Unreachable(f"{request.url.netloc.decode()} did not answer: {error!r}") from error
    check(response)
    answer: Json = response.json()
    return answer


def check(response: httpx2.Response) -> None:
    if response.headers.get("content-type") == "application/problem+json":
        problem = response.json()
        raise ApiError(response.status_code, problem["code"], problem["detail"])
    if not response.is_success:
        raise ApiError(response.status_code, "not_interlock", f"HTTP {response.status_code}; check the client's URL")


def patiently(attempt: Callable[[], Flow[T]]) -> Flow[T]:
    """Repeats what is safe to repeat, while the orchestrator restarts or its store is away."""
    pause, give_up_at = 0.05, None
    while True:
        try:
            return (yield from attempt())
        except (Unreachable, ApiError) as error:
            give_up_at = give_up_at or time.monotonic() + OUTAGE_SECONDS
            is_passing = isinstance(error, Unreachable) or error.status in (429, 502, 503, 504)
            if not is_passing or time.monotonic() > give_up_at:
                raise
        yield Sleep(pause)
        pause = min(pause * 2, 2)


def send_patiently(request: httpx2.Request) -> Flow[Json]:
    return patiently(lambda: send(request))
