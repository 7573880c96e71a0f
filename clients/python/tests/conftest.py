"""Each test gets a real `interlock dev`, and a scripted Anthropic API."""

import json
import os
import re
import runpy
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import interlock
import pytest

PACKAGE = Path(__file__).parents[1]
BINARY = os.environ["INTERLOCK_BIN"]


def until(look):
    deadline = time.monotonic() + 60
    while not (seen := look()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return seen


def environment(**more):
    return {"PATH": os.environ["PATH"], "PYTHONPATH": str(PACKAGE), **more}


def examples(language):
    manual = (PACKAGE.parents[1] / "docs/python.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


def run_example(source):
    Path("example.py").write_text(source)
    runpy.run_path("example.py")


class Model(BaseHTTPRequestHandler):
    """Makes the calls in `server.calls`, one a turn, and then says "done"."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.heard = messages
        turn, block = len(messages) // 2, {"type": "text", "text": "done\u2028\x85"}
        if turn < len(self.server.calls):
            name, arguments = self.server.calls[turn]
            block = {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": arguments}
        message = {"id": "msg", "type": "message", "role": "assistant", "model": "scripted", "content": [block]}
        message["stop_reason"] = "end_turn" if block["type"] == "text" else "tool_use"
        message["usage"] = {"input_tokens": 1, "output_tokens": 1}
        body = json.dumps(message).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def spawn(tmp_path):
    """Starts a process in the test's folder, which ends with the test."""
    processes = []

    def start(*command, env=None, **options):
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=env or environment(), text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


class Dev:
    def __init__(self, spawn, folder):
        self.spawn, self.folder, self.address = spawn, folder, "127.0.0.1:0"

    def start(self, config):
        (self.folder / "interlock.toml").write_text(config)
        self._run()
        return interlock.Client()

    def crash_and_restart(self):
        self.process.kill()
        self.process.wait()
        self._run()

    def _run(self):
        self.process = self.spawn(BINARY, "dev", "--json", "--listen", self.address, stdout=subprocess.PIPE)
        said = self.process.stdout.readline()
        while not said.rstrip().endswith("}"):
            assert self.process.poll() is None
            said += self.process.stdout.readline()
        self.address = json.loads(said)["url"].removeprefix("http://")


@pytest.fixture
def dev(spawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INTERLOCK_URL", raising=False)
    monkeypatch.delenv("INTERLOCK_TOKEN", raising=False)
    return Dev(spawn, tmp_path)
