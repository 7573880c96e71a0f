from ._records import Call, Task


class InterlockError(Exception):
    """The base of this package's errors."""


class Unreachable(InterlockError):
    """The orchestrator did not answer. The request may or may not have reached it."""


class ApiError(InterlockError):
    """The orchestrator refused a request."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


class CallFailed(InterlockError):
    """A call was denied or rejected, or failed. The message is fit for a model."""

    def __init__(self, call: Call) -> None:
        super().__init__(" ".join(filter(None, [call.error.message if call.error else None, call.note])))
        self.call = call


class Pending(InterlockError):
    """A call still waited when the task's `wait` ran out. It has not failed, and its repeat joins it."""

    def __init__(self, call: Call) -> None:
        super().__init__(waiting_words(call))
        self.call = call


class Incomplete(InterlockError):
    """An external task did not end as `completed`."""

    def __init__(self, task: Task) -> None:
        reason = f": {task.error.message}" if task.error else ""
        super().__init__(f"task {task.id} is {task.status}{reason}")
        self.task = task


def waiting_words(call: Call) -> str:
    if call.status == "awaiting_approval":
        return f"{call.tool} waits for a person: `interlock approvals show {call.approval_id}`"
    if call.status == "in_doubt":
        return f"{call.tool} may or may not have taken effect, and waits for a person: `interlock doubts`"
    return f"{call.tool} has not finished: {call.note or 'it is still running'}"
