import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import interlock
import pytest
from conftest import PACKAGE, environment, examples, run_example, until


@pytest.fixture
def client(dev, model):
    model.calls = [("pay", {"amount": 5})]
    return dev.start(f"""
        models.scripted = {{ api = "anthropic", model = "m", api_key = "k", base_url = "{model.url}", stream = false }}
        agents.billing = {{ model = "scripted", tools = ["pay"] }}
        tools.pay = {{ schema = {{ type = "object" }}, command = ["tee", "-a", "paid"] }}
    """)


def test_a_task_waits_for_a_person_who_edits_its_call(client):
    task = client.wait(client.submit("billing", "pay").id)
    assert (task.status, task.needs_person, task.calls[0].status) == ("waiting", True, "awaiting_approval")
    [approval] = client.approvals(task.id)
    assert client.approve(approval.id, arguments={"amount": 4}).status == "edited"
    assert client.wait(task.id).status == "completed"
    assert json.loads(Path("paid").read_text()) == {"amount": 4}
    with pytest.raises(interlock.ApiError) as refusal:
        client.reject(approval.id)
    assert (refusal.value.status, refusal.value.code) == (409, "already_decided")


def test_following_outlasts_a_crash_of_the_orchestrator(client, dev):
    seen = []
    for task in client.follow(client.submit("billing", "pay").id):
        if task.needs_person and not any(earlier.needs_person for earlier in seen):
            dev.crash_and_restart()
            client.approve(task.calls[0].approval_id)
        seen.append(task)
    assert (seen[-1].status, seen[-1].output) == ("completed", "done\u2028\x85")


@pytest.mark.usefixtures("client")
def test_the_async_client_follows_and_rejects():
    async def main():
        async with interlock.AsyncClient() as client:
            submitted = await client.submit("billing", "pay")
            async for task in client.follow(submitted.id):
                for approval in await client.approvals(task.id):
                    await client.reject(approval.id, comment="no")
            return task

    task = asyncio.run(main())
    assert (task.status, task.calls[0].error.code) == ("failed", "rejected")
    assert not Path("paid").exists()


def test_a_key_gives_the_same_task_and_cancel_ends_it(client):
    first, second = (client.submit("billing", "pay", idempotency_key="order-1") for _ in range(2))
    assert first.id == second.id
    client.cancel(first.id)
    until(lambda: client.task(first.id).status == "cancelled")


def test_mistakes_are_named(client):
    with pytest.raises(interlock.ApiError, match="use one of: billing"):
        client.submit("biling", "pay")
    for id in ["../approvals", "..", "a?b#c"]:
        with pytest.raises(interlock.ApiError, match="no such task"):
            client.task(id)
    with pytest.raises(interlock.ApiError, match="not known"):
        interlock.Client(token="wrong").approvals()
    with pytest.raises(interlock.InterlockError, match="no token"):
        interlock.Client("https://elsewhere.invalid")


def test_the_manual_submits_and_approves(client):
    run_example(examples("python")[0])
    assert json.loads(Path("paid").read_text()) == {"amount": 5}


def test_pip_installs_it_with_its_types(tmp_path):
    source, site = shutil.copytree(PACKAGE, tmp_path / "source"), tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)
    use = [sys.executable, "-c", "from interlock import Client, AsyncClient, guard"]
    subprocess.run(use, check=True, cwd=tmp_path, env=environment(PYTHONPATH=str(site)))
    assert (site / "interlock/py.typed").exists()
