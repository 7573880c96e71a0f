"""Interlock by itself, with changes to the configuration that the comparison uses."""

import http.client
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .processes import Run, running
from .procfs import cpu_seconds, memory_mib
from .speed import speed_level
from .systems import Failure, Json, Process, System

PORT = 21610
URL = f"http://127.0.0.1:{PORT}"
REDIS_PORT = 21600
SECRET = "benchmark-submitter-0123456789abcdef012"
EMBEDDED = {'url = "redis:': '# "'}
MORE_CONFIG = """
[agents.coordinator]
model = "scripted"
instructions = "You hand out invoices."
delegates = ["billing"]

[agents.asking]
model = "scripted"
instructions = "You pay invoices."
tools = ["search_db", "upload_file", "send_payment"]
untrusted = true # so that its first write waits for a person

[limits]
queued_tasks = 1000000
"""


@dataclass
class Cluster:
    run: Run
    system: System
    connection: http.client.HTTPConnection = field(default_factory=lambda: connect(PORT))

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        return request(self.connection, method, path, body, {"Authorization": f"Bearer {SECRET}"})

    def sign_in(self) -> dict[str, str]:
        """The headers of a browser that is signed in to the console."""
        form = {"Content-Type": "application/x-www-form-urlencoded", "Origin": URL, "Sec-Fetch-Site": "same-origin"}
        self.connection.request("POST", "/console/sign-in", f"token={SECRET}", form)
        response = self.connection.getresponse()
        response.read()
        return {"Cookie": response.getheader("Set-Cookie", "").partition(";")[0]}

    def complete(self, **submission: Any) -> Json:
        task: Json = self.call("POST", "/v1/tasks?wait=true", {"agent": "billing"} | submission)
        if task["status"] != "completed":
            raise Failure(f"a task ended {task['status']}: {task['error']}")
        return task

    def level(self, concurrency: int, seconds: float, prefix: str = "level") -> Json:
        row = speed_level(self.run, self.system, concurrency, seconds, prefix)
        if row["failed"] or row["not 4+3"]:
            raise Failure(f"{row['failed']} tasks failed and {row['not 4+3']} made other calls: {row['note']}")
        return row

    def mib(self, process: str) -> float:
        return memory_mib([self.run.live[process].pid])[0]

    def cpu(self) -> float:
        return cpu_seconds(self.run.system_pids())

    def redis(self, *names: str) -> int:
        """The sum of these figures of INFO."""
        info = subprocess.check_output(["redis-cli", "-p", str(REDIS_PORT), "info"], text=True)
        return sum(int(value) for name, _, value in (line.partition(":") for line in info.split()) if name in names)

    def traffic(self) -> int:
        return self.redis("total_net_input_bytes", "total_net_output_bytes")


def connect(port: int) -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def request(to: http.client.HTTPConnection, method: str, path: str, body: Json | None, headers: dict[str, str]) -> Any:
    payload = None if body is None else json.dumps(body).encode()
    to.request(method, path, payload, {"Content-Type": "application/json"} | headers)
    response = to.getresponse()
    answer = response.read()
    if response.status != 200:
        raise Failure(f"{method} {path}: {response.status} {answer[:300]!r}")
    return json.loads(answer) if "json" in response.getheader("Content-Type", "") else answer


def median_ms(work: Callable[[int], object], times: int) -> float:
    def once(number: int) -> float:
        began = time.perf_counter()
        work(number)
        return (time.perf_counter() - began) * 1000

    return statistics.median(map(once, range(times)))


def until(holds: Callable[[], object], every: float = 0.05, seconds: float = 300) -> float:
    """How long it took."""
    began = time.perf_counter()
    while not holds():
        if time.perf_counter() - began > seconds:
            raise Failure(f"waited {seconds} s in vain")
        time.sleep(every)
    return time.perf_counter() - began


@contextmanager
def cluster(
    *world_options: str,
    edits: dict[str, str] | None = None,
    env: dict[str, str] | None = None,
    processes: list[Process] | None = None,
) -> Iterator[Cluster]:
    """`edits` replaces text in the configuration."""
    system = System.load("interlock")
    config = (system.folder / "interlock.toml").read_text() + MORE_CONFIG
    for old, new in ({'["submit"]': '["submit", "approve", "operate"]'} | (edits or {})).items():
        config = config.replace(old, new)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "interlock.toml")
        path.write_text(config)
        env = system.env | {"INTERLOCK_BENCH_CONFIG": str(path)} | (env or {})
        system = replace(system, env=env, processes=processes or system.processes)
        with running(system, *world_options) as run:
            yield Cluster(run, system)
