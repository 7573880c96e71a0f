"""What one call costs through each interface, and how soon `interlock dev` answers."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from .cluster import EMBEDDED, PORT, SECRET, URL, Cluster, cluster, connect, median_ms, request, until
from .systems import CACHE, ROOT, WORLD_PORT, Json, Process

READ = {"query": "order 1"}
PYTHON_CLIENT = """
import interlock, json, statistics, time

def median_ms(work):
    times = []
    for number in range(300):
        began = time.perf_counter()
        work(number)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)

with interlock.Client() as client:
    print(json.dumps(median_ms(lambda number: client.wait(client.submit("billing", f"ref=py{number}").id))))
"""


def interfaces(_: argparse.Namespace) -> list[Json]:
    """one call at a time, through each interface"""
    python = install_client()
    with cluster() as on:
        tool, cookie = connect(WORLD_PORT), on.sign_in()
        calls = f"/v1/tasks/{on.call('POST', '/v1/tasks', {'agent': 'billing', 'external': True})['id']}/calls"
        headers = {"Authorization": f"Bearer {SECRET}", "Accept": "application/json, text/event-stream"}
        env = on.system.env | {"INTERLOCK_URL": URL, "INTERLOCK_TOKEN": SECRET}
        page = f"/console/tasks/{on.complete(input='ref=page')['id']}"

        def over_mcp(_: int) -> None:
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            body = call | {"params": {"name": "search_db", "arguments": READ}}
            request(on.connection, "POST", "/mcp/billing", body, headers)

        def command(number: int) -> None:
            argv = [env["INTERLOCK_BIN"], "run", "billing", f"ref=cli{number}", "--json"]
            subprocess.run(argv, env=env, check=True, capture_output=True)

        ways: dict[str, Callable[[int], object]] = {
            "a read, straight at the tool": lambda _: request(tool, "POST", "/tools/search_db", READ, {}),
            "a read, over MCP": over_mcp,
            "a read, in an external task": lambda _: on.call("POST", calls, {"tool": "search_db", "arguments": READ}),
            "a task, over HTTP": lambda number: on.complete(input=f"ref=http{number}"),
            "a task, by `interlock run` over gRPC": command,
            "a task's page in the console": lambda _: request(on.connection, "GET", page, None, cookie),
        }
        medians = {name: median_ms(work, 300) for name, work in ways.items()}
        medians["a task, from Python"] = json.loads(subprocess.check_output([python, "-c", PYTHON_CLIENT], env=env))
        return [{"call": name, "median ms": median} for name, median in medians.items()]


def install_client() -> str:
    """Gives a Python that has the client."""
    venv = CACHE / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [str(venv / "bin" / "pip"), "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, str(ROOT.parent / "clients" / "python")], check=True)
    return str(venv / "bin" / "python")


def start_up(_: argparse.Namespace) -> list[Json]:
    """from starting `interlock dev` until a task has ended"""
    dev = Process("dev", port=PORT)

    def restart_ms(on: Cluster, number: int) -> float:
        on.run.kill([dev.name])
        began = time.perf_counter()
        on.run.start(on.system, dev)
        until(lambda: is_listening(on), every=0.001)
        on.complete(input=f"ref=start{number}")
        return (time.perf_counter() - began) * 1000

    with cluster(edits=EMBEDDED, processes=[dev]) as on:
        return [{"median ms": statistics.median(restart_ms(on, number) for number in range(11))}]


def is_listening(on: Cluster) -> bool:
    try:
        on.connection.connect()
    except ConnectionRefusedError:
        return False
    return True
