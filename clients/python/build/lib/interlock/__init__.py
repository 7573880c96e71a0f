"""Submit and follow Interlock's tasks, decide approvals, and guard your own functions."""

from ._async import AsyncClient, AsyncExternalTask
from ._errors import ApiError, CallFailed, Incomplete, InterlockError, Pending, Unreachable
from ._guard import guard
from ._records import Approval, Call, Doubt, Problem, Task
from ._sync import Client, ExternalTask

__all__ = [
    "ApiError",
    "Approval",
    "AsyncClient",
    "AsyncExternalTask",
    "Call",
    "CallFailed",
    "Client",
    "Doubt",
    "ExternalTask",
    "Incomplete",
    "InterlockError",
    "Pending",
    "Problem",
    "Task",
    "Unreachable",
    "guard",
]
