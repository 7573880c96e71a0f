import asyncio
import enum
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import interlock
import pytest
from conftest import examples, run_example, until

CONFIG = """
agents.billing.tools = ["pay", "echo"]
tools.echo = { risk = "read_only", schema = { type = "object" }, command = ["cat"] }

[tools.pay]
caller = true
schema = { type = "object" }
key = ["invoice_id"]
auto_approve = { amount = "amount", below = 100 }
"""


@pytest.fixture
def client(dev):
    return dev.start(CONFIG)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @interlock.guard(no_effect=(PermissionError,))
    def pay(invoice_id, amount, currency="USD", memo=None):
        if memo == "declined":
            raise PermissionError
        paid.append((invoice_id, amount, currency))
        if memo == "reset":
            raise ConnectionResetError
        return {"huge": "x" * 5_000_000, "odd": float("nan")}.get(memo, {"id": len(paid)})

    return pay


def meanwhile(act, look):
    return ThreadPoolExecutor().submit(lambda: act(until(look)[0]))


def test_a_payment_is_made_once_however_it_is_spelt(client, pay, paid):
    with client.open("billing") as task:
        assert pay("A", 5.0) == {"id": 1}
        assert task.call("echo", {"n": 2**60 + 1}) == {"n": 2**60 + 1}
    with client.open("billing"):
        assert pay(amount=5, invoice_id="A", currency="USD", memo=None) == {"id": 1}
    assert repr(paid) == "[('A', 5.0, 'USD')]"


def test_what_runs_is_what_a_person_approved(client, pay, paid):
    edit = {"invoice_id": "A", "amount": 150, "currency": "EUR"}
    meanwhile(lambda approval: client.approve(approval.id, arguments=edit), client.approvals)
    with client.open("billing"):
        pay("A", 500)
    assert paid == [("A", 150, "EUR")]


def test_a_rejection_after_an_effect_is_not_passed_off_as_success(client, pay, paid):
    with pytest.raises(interlock.Incomplete) as ending, client.open("billing", wait=0):
        pay("A", 5)
        with pytest.raises(interlock.Pending) as pending:
            pay("B", 500)
        client.reject(pending.value.call.approval_id, comment="too much")
        with pytest.raises(interlock.CallFailed, match="too much"):
            pay("B", 500)
    assert (ending.value.task.status, len(paid)) == ("partial", 1)


def test_an_exception_is_a_doubt_unless_it_is_known_to_have_no_effect(client, pay, paid):
    meanwhile(lambda doubt: client.resolve(doubt.id, happened=True, result={"id": "found"}), client.doubts)
    with pytest.raises(PermissionError), client.open("billing") as task:
        assert pay("A", 5, memo="reset") == {"id": "found"}
        pay("B", 5, memo="declined")
    ended = client.wait(task.id)
    assert (ended.status, [call.status for call in ended.calls]) == ("partial", ["succeeded", "failed"])
    assert len(paid) == 1


@pytest.mark.parametrize("memo", ["huge", "odd"])
def test_a_result_that_cannot_be_kept_still_counts_as_done(client, pay, paid, memo):
    with client.open("billing"):
        pay("A", 5, memo=memo)
        assert pay("A", 5, memo=memo).startswith("[")
    assert len(paid) == 1


def test_nothing_runs_outside_a_task_or_its_grant(client, pay, paid):
    with pytest.raises(interlock.InterlockError, match="call it inside"):
        pay("A", 5)
    with client.open("billing", tools=["echo"]), pytest.raises(interlock.CallFailed, match="may not call"):
        pay("A", 5)
    assert paid == []


def test_coroutines_that_ask_for_the_same_payment_make_one(client, paid):
    @interlock.guard(tool="pay")
    async def transfer(invoice_id, amount):
        paid.append(invoice_id)
        await asyncio.sleep(0)
        return "sent"

    async def main():
        async with interlock.AsyncClient() as own, own.open("billing"):
            return await asyncio.gather(*(transfer("A", 5) for _ in range(4)))

    assert (asyncio.run(main()), paid) == (["sent"] * 4, ["A"])


def test_a_wait_for_approval_outlasts_a_crash_of_the_orchestrator(dev, pay, paid):
    client = dev.start("store.lease = '4s'" + CONFIG)

    def crash_then_approve(approval):
        dev.crash_and_restart()
        client.approve(approval.id)

    meanwhile(crash_then_approve, client.approvals)
    with client.open("billing"):
        pay("A", 500)
    assert (len(paid), client.doubts()) == (1, [])


PAYER = """
import sys, interlock

@interlock.guard
def pay(invoice_id, amount):
    with open("paid", "a") as ledger:
        ledger.write(invoice_id)
    sys.stdin.read()

with interlock.Client().open("billing"):
    print(pay("A", 5))
"""


def test_a_caller_killed_in_a_payment_leaves_a_doubt_and_its_next_run_does_not_pay(dev, spawn):
    client, ledger = dev.start("store.lease = '4s'" + CONFIG + "timeout = '100ms'"), Path("paid")
    first = spawn(sys.executable, "-c", PAYER, stdin=subprocess.PIPE)
    until(lambda: ledger.exists() and ledger.read_text())
    first.kill()

    second = spawn(
        sys.executable, "-c", PAYER, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert "has not been settled" in second.stderr.readline()
    [doubt] = until(client.doubts)
    assert doubt.arguments == {"invoice_id": "A", "amount": 5}
    client.resolve(doubt.id, happened=True, result="receipt 1")
    assert second.communicate(timeout=60)[0] == "receipt 1\n"
    assert (second.returncode, ledger.read_text()) == (0, "A")


def test_the_manual_guards_a_function(dev, capsys):
    dev.start(examples("toml")[0])
    for example in examples("python")[1:]:
        run_example(example)
    assert capsys.readouterr().out.splitlines() == ["paying A-17", "paying A-18"]


def test_arguments_that_nobody_changed_arrive_as_they_were_given(client):
    currency = enum.StrEnum("Currency", "usd").usd

    @interlock.guard
    def pay(invoice_id, amount, currency, parts):
        return [currency.name, parts[1]]

    with client.open("billing"):
        assert pay("A", 5, currency, {1: "first"}) == ["usd", "first"]
