"""What kill -9 does to payments that are in flight."""

import argparse
import statistics
import time
from collections import defaultdict
from typing import Any

from .processes import running, world
from .speed import world_options
from .systems import Failure, Json, System


def resume_delays(tasks: list[Json], trace: list[Any], kills: list[float], downtime: float) -> list[list[float]]:
    """For each kill, how long each task that it interrupted took to call the world again."""
    times = defaultdict(list)
    for at, task, _ in trace:
        times[task].append(at)
    delays = []
    for kill in kills:
        begun = (times[task["id"]] for task in tasks if any(at < kill for at in times[task["id"]]))
        again = (next((at for at in calls if at > kill + downtime), None) for calls in begun)
        delays.append([at - kill for at in again if at is not None])
    return [after_kill for after_kill in delays if after_kill]


def crash(system: System, args: argparse.Namespace) -> list[Json]:
    victims = [p for p in system.processes if (p.name in args.kill if args.kill else p.role == "worker")]
    if not victims:
        raise Failure("no process to kill")
    kills: list[float] = []
    options = [*world_options(args), "--trace", "--payment-delay-ms", str(args.payment_delay_ms)]
    with running(system, *options, keep=args.keep) as run:

        def kill_when_due() -> None:
            due = args.tasks * (len(kills) + 1) / (args.kills + 1)
            if len(kills) < args.kills and world("GET", "/effects/totals")["send_payment"] >= due:
                run.kill([victim.name for victim in victims])
                kills.append(time.time())
                time.sleep(args.downtime)
                for victim in victims:
                    run.start(system, victim)

        world("POST", "/reset")
        report = run.load(
            system,
            watch=kill_when_due,
            every=0.02,
            id_prefix="crash",
            concurrency=args.concurrency,
            max_tasks=args.tasks,
            start_seconds=args.give_up,
            give_up_seconds=args.give_up,
            retry=True,
        )
        effects = world("GET", "/effects")

    tasks, paid = report["tasks"], defaultdict(int, effects["payments"])
    unsure = [task for task in tasks if task["finished"] and f"{task['id']} is paid" not in task["reply"]]
    unfinished = [task for task in tasks if not task["finished"]]
    payments = [at for at, _, call in effects["trace"] if call == "send_payment"]
    delays = resume_delays(tasks, effects["trace"], kills, args.downtime)
    row = {
        "tasks": len(tasks),
        "kills": len(kills),
        "payments cut off": sum(0 <= kill - at < args.payment_delay_ms / 1000 for at in payments for kill in kills),
        "paid twice": sum(paid[task["id"]] > 1 for task in tasks),
        "never paid": sum(paid[task["id"]] == 0 for task in tasks),
        "unfinished": len(unfinished),
        "unconfirmed": len(unsure),
        "of those, paid": sum(paid[task["id"]] > 0 for task in unsure),
        "first resume s": statistics.median(map(min, delays)) if delays else None,
        "median resume s": statistics.median(d for after_kill in delays for d in after_kill) if delays else None,
        "last resume s": max(map(max, delays), default=None),
        "run s": report["seconds"],
        "note": next((task["reply"] for task in unfinished + unsure), None),
    }
    return [row]
