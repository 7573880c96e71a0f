"""Measures Interlock: beside its peers (`speed`, `crash`), and each feature by itself (`wide`)."""

import argparse
import resource
import signal
import sys

from .crash import crash
from .speed import add_ratios, speed
from .systems import ROOT, Failure, Json, System, setup
from .table import table
from .wide import SCENARIOS


def parse_args() -> argparse.Namespace:
    systems = sorted(path.parent.name for path in ROOT.glob("systems/*/system.toml"))
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    sub = {
        name: commands.add_parser(name, help=about, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        for name, about in [
            ("speed", "latency, throughput, CPU and memory"),
            ("crash", "what kill -9 does to payments"),
            ("wide", "each feature, at its usual size and at ten times that"),
        ]
    }
    for peers in (sub["speed"], sub["crash"]):
        peers.add_argument("--systems", nargs="+", choices=systems, default=systems, help="the systems to measure")
        peers.add_argument("--keep", action="store_true", help="keep the data and logs")
        peers.add_argument("--model-delay-ms", type=int, default=0, help="time the model takes")
        peers.add_argument("--search-bytes", type=int, default=1024, help="size of search_db's reply")
    add = sub["speed"].add_argument
    add("--concurrency", type=int, nargs="+", default=[1, 64, 256], help="tasks in flight, for each level")
    add("--seconds", type=float, default=10, help="time during which a level starts tasks")
    add("--warm-up", type=float, default=3, help="seconds of unmeasured load")
    add = sub["crash"].add_argument
    add("--tasks", type=int, default=400, help="tasks in all")
    add("--concurrency", type=int, default=32, help="tasks in flight")
    add("--payment-delay-ms", type=int, default=200, help="time from a payment's effect to its reply")
    add("--kills", type=int, default=4, help="kills, spread evenly over the payments")
    add("--kill", nargs="+", metavar="PROCESS", help="processes to kill, instead of all workers")
    add("--downtime", type=float, default=0.1, help="seconds from a kill to the restart")
    add("--give-up", type=float, default=180, help="seconds after which a task counts as unfinished")
    add = sub["wide"].add_argument
    add("--only", nargs="+", choices=list(SCENARIOS), default=list(SCENARIOS), help="the scenarios to run")
    add("--steady-minutes", type=float, default=60, help="length of the steady load")
    return parser.parse_args()


def compare(args: argparse.Namespace) -> bool:
    systems = [System.load(name) for name in args.systems]
    setup(systems)
    rows: list[Json] = []
    for system in systems:
        print(f"{args.command}: {system.name} ({system.describe()})", file=sys.stderr)
        rows += [{"system": system.name} | row for row in (speed if args.command == "speed" else crash)(system, args)]
    if args.command == "speed":
        add_ratios(rows, {system.name for system in systems if system.peer})
        rows.sort(key=lambda row: row["concurrency"])
    print(table(rows))
    return not any(row.get("failed") or row.get("not 4+3") for row in rows)


def wide(args: argparse.Namespace) -> bool:
    setup([System.load("interlock")])
    for name in args.only:
        print(f"\n{name}: {SCENARIOS[name].__doc__}\n\n{table(SCENARIOS[name](args))}", flush=True)
    return True


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too stops what was started
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    args = parse_args()
    try:
        return 0 if (wide if args.command == "wide" else compare)(args) else 1
    except Failure as failure:
        sys.exit(f"failed: {failure}")


sys.exit(main())
