"""Latency, throughput, CPU and memory."""

import argparse
import os

from .processes import Run, running, world
from .procfs import cpu_seconds, machine_cpu_seconds, memory_mib
from .systems import Failure, Json, System

CALLS_PER_TASK = {"model": 4, "search_db": 1, "upload_file": 1, "send_payment": 1}


def world_options(args: argparse.Namespace) -> list[str]:
    return ["--search-bytes", str(args.search_bytes), "--model-delay-ms", str(args.model_delay_ms)]


def percentile(values: list[float], share: float) -> float | None:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))] if values else None


def speed_level(run: Run, system: System, concurrency: int, seconds: float, prefix: str) -> Json:
    def clocks() -> list[float]:
        # The last is the driver with its ended children, which is mostly the load generator.
        groups = [run.system_pids(), [run.live["world"].pid], [os.getpid()]]
        return [machine_cpu_seconds(), *map(cpu_seconds, groups)]

    world("POST", "/reset")
    memory: list[tuple[float, float]] = []
    before = clocks()
    report = run.load(
        system,
        watch=lambda: memory.append(memory_mib(run.system_pids())),
        id_prefix=prefix,
        concurrency=concurrency,
        max_tasks=1_000_000,
        start_seconds=seconds,
        give_up_seconds=seconds + 90,
        retry=False,
    )
    machine, own, world_cpu, load_cpu = (now - then for now, then in zip(clocks(), before, strict=True))
    calls, tasks = world("GET", "/effects")["tasks"], report["tasks"]
    done = [task for task in tasks if task["finished"]]
    errors = [task["reply"] for task in tasks if not task["finished"]]
    if not done:
        raise Failure(f"no task finished: {errors[:1]}")
    latencies = [task["seconds"] * 1000 for task in done]
    return {
        "concurrency": concurrency,
        "tasks": len(done),
        "tasks/s": len(done) / report["seconds"],
        "p50 ms": percentile(latencies, 0.5),
        "p99 ms": percentile(latencies, 0.99),
        "CPU ms/task": own * 1000 / len(done),
        "RSS MiB": max(rss for rss, _ in memory),
        "PSS MiB": max(pss for _, pss in memory),
        "failed": len(errors),
        "not 4+3": sum(calls.get(task["id"]) != CALLS_PER_TASK for task in done),
        "world cores": world_cpu / report["seconds"],
        "load cores": load_cpu / report["seconds"],
        "other cores": max(0.0, machine - own - world_cpu - load_cpu) / report["seconds"],
        "note": errors[0] if errors else None,
    }


def speed(system: System, args: argparse.Namespace) -> list[Json]:
    with running(system, *world_options(args), keep=args.keep) as run:
        speed_level(run, system, 16, args.warm_up, "warm")
        return [speed_level(run, system, level, args.seconds, f"l{i}") for i, level in enumerate(args.concurrency)]


def add_ratios(rows: list[Json], peers: set[str]) -> None:
    """Adds each row's tasks/s as a multiple of the floor's and of the fastest peer's."""
    for row in rows:
        rates = {r["system"]: r["tasks/s"] for r in rows if r["concurrency"] == row["concurrency"]}
        best = max((rate for name, rate in rates.items() if name in peers), default=None)
        row["x floor"] = row["tasks/s"] / rates["floor"] if "floor" in rates else None
        row["x best peer"] = row["tasks/s"] / best if best else None
