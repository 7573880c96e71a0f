"""A hand-written Anthropic tool loop. The lines marked `Interlock` are all that was added."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anthropic
import interlock  # Interlock
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock


@interlock.guard  # Interlock
def send_payment(invoice_id: str, amount: float) -> dict[str, str]:
    with Path("payments.txt").open("a") as ledger:
        print(json.dumps([invoice_id, amount]), file=ledger)
    return {"payment_id": f"pay-{invoice_id}"}


@interlock.guard  # Interlock
def send_email(to: str, text: str) -> str:
    with Path("outbox.txt").open("a") as outbox:
        print(json.dumps([to, text]), file=outbox)
    return "sent"


def tool(name: str, description: str, **types: str) -> ToolParam:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    schema: dict[str, object] = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": name, "description": description, "input_schema": schema}


FUNCTIONS: dict[str, Callable[..., Any]] = {"send_payment": send_payment, "send_email": send_email}
TOOLS = [
    tool("send_payment", "Pay an invoice.", invoice_id="string", amount="number"),
    tool("send_email", "Send a receipt.", to="string", text="string"),
]


def answer(call: ToolUseBlock) -> ToolResultBlockParam:
    try:
        content, is_error = json.dumps(FUNCTIONS[call.name](**call.input)), False
    except Exception as error:  # noqa: BLE001 - the model is told of every failure
        content, is_error = str(error), True
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error}


def converse(request: str) -> str:
    model = anthropic.Anthropic()
    messages: list[MessageParam] = [{"role": "user", "content": request}]
    for _ in range(10):
        reply = model.messages.create(model="claude-opus-5-6", max_tokens=8192, tools=TOOLS, messages=messages)
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [answer(block) for block in reply.content if block.type == "tool_use"]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    raise RuntimeError("the model had not finished after 10 turns")


if __name__ == "__main__":
    with interlock.Client().open("billing", sys.argv[1]):  # Interlock
        words = converse(sys.argv[1])
    print(words)
