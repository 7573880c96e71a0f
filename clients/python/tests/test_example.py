import subprocess
import sys
from pathlib import Path

from conftest import PACKAGE, environment, until

EXAMPLE = PACKAGE.parents[1] / "examples/python-loop"
PAYMENT = ("send_payment", {"invoice_id": "A-17", "amount": 250})
RECEIPT = ("send_email", {"to": "ap@example.com", "text": "Paid."})


def run(dev, spawn, model, calls):
    model.calls = calls
    client = dev.start((EXAMPLE / "interlock.toml").read_text())
    env = environment(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="scripted")
    loop = spawn(sys.executable, EXAMPLE / "loop.py", "Pay A-17.", env=env, stderr=subprocess.PIPE)
    client.approve(until(client.approvals)[0].id)
    return loop.communicate(timeout=60)[1], loop.returncode


def test_a_model_that_asks_twice_pays_once(dev, spawn, model):
    errors, code = run(dev, spawn, model, [PAYMENT, PAYMENT, RECEIPT])
    assert code == 0, errors
    assert len(Path("payments.txt").read_text().splitlines()) == 1
    assert model.heard[2]["content"][0]["content"] == model.heard[4]["content"][0]["content"]


def test_a_model_that_says_done_halfway_is_not_believed(dev, spawn, model):
    errors, code = run(dev, spawn, model, [PAYMENT])
    assert code == 1
    assert "is partial" in errors and "send_email" in errors
