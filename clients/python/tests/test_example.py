import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PACKAGE, environment, until

EXAMPLE = PACKAGE.parents[1] / "examples/python-loop"
PAYMENT = ("send_payment", {"invoice_id": "A-17", "amount": 250})
RECEIPT = ("send_email", {"to": "ap@example.com", "text": "Paid."})


@pytest.fixture
def client(dev):
    return dev.start((EXAMPLE / "interlock.toml").read_text())


@pytest.fixture
def start(client, spawn, model):
    def start(calls):
        model.calls = calls
        env = environment(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="scripted")
        return spawn(sys.executable, EXAMPLE / "loop.py", "Pay A-17.", env=env, stderr=subprocess.PIPE)

    return start


def ending(loop):
    return loop.communicate(timeout=60)[1], loop.returncode


def test_a_model_that_asks_twice_pays_once(client, start, model):
    loop = start([PAYMENT, PAYMENT, RECEIPT])
    client.approve(until(client.approvals)[0].id)
    errors, code = ending(loop)
    assert code == 0, errors
    assert len(Path("payments.txt").read_text().splitlines()) == 1
    assert model.heard[2]["content"][0]["content"] == model.heard[4]["content"][0]["content"]


def test_a_model_that_says_done_halfway_is_not_believed_and_a_second_run_only_sends_the_receipt(client, start):
    loop = start([PAYMENT])
    client.approve(until(client.approvals)[0].id)
    errors, code = ending(loop)
    assert code == 1
    assert "is partial" in errors and "send_email" in errors

    errors, code = ending(start([PAYMENT, RECEIPT]))
    assert code == 0, errors
    assert [len(Path(name).read_text().splitlines()) for name in ("payments.txt", "outbox.txt")] == [1, 1]
