"""Readings from /proc."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

TICK = 1 / os.sysconf("SC_CLK_TCK")
LOOPBACK = {"0100007F", "0" * 24 + "01000000", "0" * 16 + "FFFF00000100007F"}  # as /proc/net spells it


def read_proc(path: str) -> str:
    """A file under /proc, or nothing if its process has gone."""
    try:
        return Path("/proc", path).read_text()
    except OSError:
        return ""


def stat(pid: int) -> list[str]:
    return read_proc(f"{pid}/stat").rpartition(")")[2].split()


def family(roots: list[int]) -> list[int]:
    """The given processes and all of their descendants."""
    children = defaultdict(list)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if fields := stat(pid):
            children[int(fields[1])].append(pid)
    found = list(roots)
    for pid in found:
        found.extend(children[pid])
    return found


def cpu_seconds(pids: list[int]) -> float:
    """User and system time, including that of children which have ended."""
    return TICK * sum(int(ticks) for pid in pids for ticks in stat(pid)[11:15])


def machine_cpu_seconds() -> float:
    user, nice, system, _idle, _iowait, irq, softirq = map(int, read_proc("stat").split()[1:8])
    return TICK * (user + nice + system + irq + softirq)


def memory_mib(pids: list[int]) -> tuple[float, float]:
    """Total resident and proportional set size."""
    lines = [line.split() for pid in pids for line in read_proc(f"{pid}/smaps_rollup").splitlines()]
    rss, pss = (sum(int(line[1]) for line in lines if line[0] == key) / 1024 for key in ("Rss:", "Pss:"))
    return rss, pss


def listeners(pids: list[int] | None = None) -> list[tuple[str, int]]:
    """Address and port of the listening TCP sockets of these processes, or of all."""
    owned = set()
    for pid in pids or []:
        with suppress(OSError):
            for fd in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    owned.add(os.readlink(fd))
    rows = [line.split() for table in ("tcp", "tcp6") for line in read_proc(f"net/{table}").splitlines()[1:]]
    local = [row[1] for row in rows if row[3] == "0A" and (pids is None or f"socket:[{row[9]}]" in owned)]
    return [(address[:-5], int(address[-4:], 16)) for address in local]
