"""Each feature by itself. A scenario gives the rows of one table."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

from .cluster import EMBEDDED, PORT, Cluster, cluster, median_ms, request, until
from .interfaces import interfaces, start_up
from .processes import world
from .systems import WORLD_URL, Failure, Json, Process

Args = argparse.Namespace
WORKER = Process("worker-1", role="worker")


def rate(on: Cluster, prefix: str = "rate") -> float:
    on.level(16, 1, f"warm-{prefix}")
    return float(on.level(64, 6, prefix)["tasks/s"])


def options(_: Args) -> list[Json]:
    """what each option costs, at 64 in flight"""
    tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": WORLD_URL, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    rows: list[Json] = []
    for name, start in {
        "default": cluster(),
        "streaming": cluster(edits={"stream = false": "stream = true"}),
        "tracing every task": cluster(env=tracing),
        "embedded store": cluster(edits=EMBEDDED, processes=[Process("dev", port=PORT)]),
    }.items():
        with start as on:
            rows.append({"option": name, "tasks/s": rate(on)})
    return [row | {"x default": row["tasks/s"] / rows[0]["tasks/s"]} for row in rows]


def footprint(_: Args) -> list[Json]:
    """memory at 64 in flight, and Redis for an ended task"""
    with cluster() as on:
        before = on.redis("used_memory")
        tasks = on.level(64, 8)["tasks"]
        mib = {f"{name} MiB": on.mib(name) for name in ("orchestrator", "worker-1")}
        return [mib | {"Redis bytes/task": (on.redis("used_memory") - before) / tasks}]


def slow_model(_: Args) -> list[Json]:
    """one subagent, with a model that takes 2 s"""
    rows = []
    for tasks in (1000, 10_000):
        with cluster("--model-delay-ms", "2000", env={"SLOTS": str(tasks)}) as on:
            peak: list[float] = []
            plan: Json = {
                "concurrency": tasks,
                "max_tasks": tasks,
                "start_seconds": 60,
                "give_up_seconds": 120,
                "retry": False,
            }
            report = on.run.load(on.system, lambda: peak.append(on.mib("worker-1")), id_prefix="slow", **plan)  # noqa: B023
            done = sum(" is paid" in task["reply"] for task in report["tasks"])
            rows.append({"at once": tasks, "paid": done, "seconds": report["seconds"], "subagent MiB": max(peak)})
    return rows


def parked(_: Args) -> list[Json]:
    """with this many tasks waiting for approval"""
    rows, have = [], 0
    with cluster("--trace") as on:
        asking = replace(on.system, call=on.system.call | {"body": '{"agent":"asking","input":"ref={id}"}'})
        for tasks in (100, 10_000, 100_000):
            plan: Json = {"concurrency": 64, "max_tasks": tasks - have, "start_seconds": 600, "give_up_seconds": 600}
            on.run.load(asking, id_prefix=f"park{tasks}", retry=False, **plan)
            have = tasks
            time.sleep(2)
            busy = on.cpu()
            time.sleep(5)
            row = {"parked": tasks, "idle cores": (on.cpu() - busy) / 5, "subagent MiB": on.mib("worker-1")}
            on.connection.close()
            cookie = on.sign_in()
            for name, path in {"inbox": "/console", "task list": "/console/tasks?status=waiting"}.items():
                row[f"{name} ms"] = median_ms(lambda _: request(on.connection, "GET", path, None, cookie), 20)  # noqa: B023
            row["approval to effect ms"] = statistics.median(approval_to_effect(on) for _ in range(20))
            rows.append(row | {"tasks/s": rate(on, f"rate{tasks}")})
    return rows


def approval_to_effect(on: Cluster) -> float:
    [approval] = on.call("GET", "/v1/approvals?limit=1")["items"]
    world("POST", "/reset")
    began = time.time()
    on.call("POST", f"/v1/approvals/{approval['id']}/approve", {})
    on.call("GET", f"/v1/tasks/{approval['task_id']}?wait=true")
    return float(next(at for at, _, call in world("GET", "/effects")["trace"] if call != "model") - began) * 1000


def expect(found: int, wanted: int) -> None:
    if found != wanted:
        raise Failure(f"a task has {found} parts, and should have {wanted}")


def growth(_: Args) -> list[Json]:
    """cost against size"""

    def long_task(on: Cluster, size: int) -> None:
        expect(len(on.complete(input=f"ref=long{size} searches={size - 4}")["calls"]), size - 1)

    def wide_tree(on: Cluster, size: int) -> None:
        expect(len(on.complete(agent="coordinator", input=f"ref=tree{size} children={size - 1}")["children"]), size - 1)

    def long_thread(on: Cluster, size: int) -> None:
        for message in range(size):
            on.complete(input=f"ref=thread{size} message {message}", thread=f"thread{size}")

    rows = []
    edits = {'tools = ["search_db",': 'max_iterations = 300\ntools = ["search_db",', "below = 100": "below = 100000"}
    with cluster(edits=edits) as on:
        shapes = [("turns of a task", long_task, 200), ("tasks of a tree", wide_tree, 250)]
        for name, work, large in [*shapes, ("messages of a thread", long_thread, 200)]:
            for size in (large // 10, large):
                traffic, began = on.traffic(), time.perf_counter()
                work(on, size)
                took, kib = (time.perf_counter() - began) * 1000, (on.traffic() - traffic) / 1024
                rows.append({"shape": name, "size": size, "ms each": took / size, "store KiB each": kib / size})
        for size in (20, 200):
            task = on.call("POST", "/v1/tasks?wait=true", {"agent": "asking", "input": f"ref=r{size} searches={size}"})
            traffic, began = on.traffic(), time.perf_counter()
            on.call("POST", f"/v1/approvals/{task['calls'][-1]['approval_id']}/approve", {})
            on.call("GET", f"/v1/tasks/{task['id']}?wait=true")
            took, kib = (time.perf_counter() - began) * 1000, (on.traffic() - traffic) / 1024
            rows.append(
                {"shape": "turns to resume", "size": size, "ms each": took / size, "store KiB each": kib / size}
            )
    return rows


def scaling(_: Args) -> list[Json]:
    """subagents of 16 slots, with a model that takes 100 ms"""
    with cluster("--model-delay-ms", "100", env={"SLOTS": "16"}) as on:

        def add(number: int) -> None:
            on.run.start(on.system, replace(WORKER, name=f"worker-{number}"))

        def working() -> int:
            return sum(subagent["running"] > 0 for subagent in on.call("GET", "/v1/subagents")["items"])

        one = on.level(256, 4, "one")["tasks/s"]
        for number in range(1000):
            on.call("POST", "/v1/tasks", {"agent": "billing", "input": f"ref=backlog{number}"})
        add(2)
        joined = until(lambda: working() == 2, every=0.005)
        for number in range(3, 9):
            add(number)
        until(lambda: working() == 0)
        eight = on.level(256, 10, "eight")["tasks/s"]
        return [{"1: tasks/s": one, "8: tasks/s": eight, "ratio": eight / one, "start to first task s": joined}]


def steady(args: Args) -> list[Json]:
    """memory at 16 in flight, with a model that takes 50 ms, and with tasks, audit entries and keys kept for 10 s"""
    edits = {"[limits]": '[retention]\ntasks = "10s"\naudit = "10s"\n[limits]', "\nkey =": '\nkey_ttl = "10s"\nkey ='}
    rows, tasks = [], 0
    with cluster("--model-delay-ms", "50", edits=edits) as on:
        for part in range(1, 7):
            tasks += sum(on.level(16, args.steady_minutes, f"steady{part}-{piece}")["tasks"] for piece in range(10))
            mib = {f"{name} MiB": on.mib(name) for name in ("orchestrator", "worker-1", "redis")}
            rows.append({"minutes": args.steady_minutes * part / 6, "tasks": tasks} | mib)
    return rows


SCENARIOS: dict[str, Callable[[Args], list[Json]]] = {
    scenario.__name__: scenario
    for scenario in (footprint, options, slow_model, parked, growth, scaling, interfaces, start_up, steady)
}
