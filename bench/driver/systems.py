"""The systems that can be measured, each described by a folder of `systems/`."""

from __future__ import annotations

import os
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("PEERS_CACHE", ROOT.parent / "target" / "bench")).expanduser().resolve()
BIN = CACHE / "release"
WORLD_PORT = 21000
WORLD_URL = f"http://127.0.0.1:{WORLD_PORT}"
ENV = {"INTERLOCK_BIN": str(ROOT.parent / "target" / "release" / "interlock"), **os.environ} | {
    "PEERS_ROOT": str(ROOT),
    "PEERS_CACHE": str(CACHE),
    "PEERS_BIN": str(BIN),
    "WORLD_URL": WORLD_URL,
    "DO_NOT_TRACK": "1",
}


class Failure(Exception):
    """A measurement could not be made."""


@dataclass(frozen=True)
class Process:
    name: str
    role: Literal["server", "worker", "step"] = "server"
    port: int | None = None


@dataclass(frozen=True)
class System:
    name: str
    folder: Path
    peer: bool
    version: str
    call: Json
    env: dict[str, str]
    processes: list[Process]

    @staticmethod
    def load(name: str) -> System:
        spec = tomllib.loads((ROOT / "systems" / name / "system.toml").read_text())
        return System(
            name=name,
            folder=ROOT / "systems" / name,
            peer=spec.get("peer", True),
            version=spec["version"],
            call=spec["call"],
            env=ENV | spec.get("env", {}),
            processes=[Process(**process) for process in spec["process"]],
        )

    def describe(self) -> str:
        shown = subprocess.run(["bash", "-c", self.version], env=self.env, capture_output=True, text=True, check=True)
        return "; ".join(shown.stdout.strip().splitlines())


def setup(systems: list[System]) -> None:
    """Builds Interlock and the rig, and installs what the systems need."""
    if "INTERLOCK_BIN" not in os.environ:
        subprocess.run(["cargo", "build", "--release", "--locked", "--bin", "interlock"], cwd=ROOT.parent, check=True)
    cargo = {"CARGO_TARGET_DIR": str(CACHE)}
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "rig"], cwd=ROOT, env=ENV | cargo, check=True)
    for system in systems:
        if (script := system.folder / "setup").exists():
            subprocess.run([script], cwd=ROOT, env=system.env | cargo, check=True, stdout=2)
