"""Starts a system beside a fresh world, loads it, and stops it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .procfs import LOOPBACK, family, listeners
from .systems import BIN, ENV, WORLD_PORT, WORLD_URL, Failure, Json, Process, System


class Run:
    """The processes of one measurement, and the scratch folder that holds their data and logs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.live: dict[str, subprocess.Popen[bytes]] = {}

    def spawn(self, name: str, command: list[str], env: dict[str, str]) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            self.live[name] = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def start(self, system: System, process: Process) -> None:
        env = system.env | ({"PORT": str(process.port)} if process.port else {})
        self.spawn(process.name, [str(system.folder / "start"), process.name], env)

    def await_ready(self, process: Process) -> None:
        """Waits until a step has ended well, or a server or worker listens on its port."""
        child, deadline = self.live[process.name], time.monotonic() + 90
        while child.poll() is None and time.monotonic() < deadline:
            ports = [port for _, port in listeners(family([child.pid]))]
            if process.role != "step" and (process.port is None or process.port in ports):
                return
            time.sleep(0.1)
        if process.role != "step" or child.returncode != 0:
            log = (self.folder / f"{process.name}.log").read_text(errors="replace")
            raise Failure(f"{process.name} did not start:\n{log[-2000:]}")
        del self.live[process.name]

    def kill(self, names: list[str]) -> None:
        """kill -9, to these processes and their descendants."""
        children = [self.live.pop(name) for name in names]
        for pid in family([child.pid for child in children if child.poll() is None]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for child in children:
            child.wait()

    def stop(self) -> None:
        for name, child in reversed(list(self.live.items())):
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(2)
            self.kill([name])

    def system_pids(self) -> list[int]:
        return family([child.pid for name, child in self.live.items() if name not in ("world", "load")])

    def load(self, system: System, watch: Callable[[], None] = lambda: None, every: float = 0.5, **plan: Any) -> Json:
        """Runs the load generator to its end, calling `watch` meanwhile, and returns its report."""
        report = self.folder / "load.log"
        report.unlink(missing_ok=True)
        self.spawn("load", [str(BIN / "load"), json.dumps({"call": system.call, **plan})], ENV)
        while self.live["load"].poll() is None:
            watch()
            with suppress(subprocess.TimeoutExpired):
                self.live["load"].wait(every)
        if self.live.pop("load").returncode != 0:
            raise Failure(report.read_text())
        return dict(json.loads(report.read_text()))


@contextmanager
def scratch(processes: list[Process], keep: bool) -> Iterator[Run]:
    if taken := {port for _, port in listeners()} & {process.port for process in processes}:
        raise Failure(f"ports already in use: {sorted(taken)}")
    run = Run(Path(tempfile.mkdtemp(prefix="interlock-peers-")))
    try:
        yield run
    finally:
        run.stop()
        if keep:
            print(f"data and logs kept in {run.folder}", file=sys.stderr)
        else:
            shutil.rmtree(run.folder)


@contextmanager
def running(system: System, *world_options: str, keep: bool = False) -> Iterator[Run]:
    """A fresh world and a fresh system that has finished one task."""
    world_process = Process("world", port=WORLD_PORT)
    with scratch([world_process, *system.processes], keep) as run:
        run.spawn("world", [str(BIN / "world"), "--port", str(WORLD_PORT), *world_options], ENV)
        run.await_ready(world_process)
        for process in system.processes:
            run.start(system, process)
            run.await_ready(process)
        if exposed := [port for address, port in listeners(run.system_pids()) if address not in LOOPBACK]:
            raise Failure(f"listens beyond loopback on {exposed}")
        plan: Json = {"concurrency": 1, "max_tasks": 1, "start_seconds": 60, "give_up_seconds": 60, "retry": True}
        [first] = run.load(system, id_prefix="first", **plan)["tasks"]
        if not first["finished"]:
            raise Failure(f"the first task failed: {first['reply']}")
        yield run


def world(method: str, path: str) -> Json:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(WORLD_URL + path, method=method), timeout=30) as response:
        return dict(json.loads(response.read() or "{}"))
