"""The decorator."""

import functools
import inspect
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

from ._errors import InterlockError
from ._external import Function, Session
from ._records import Json
from ._steps import Flow

F = TypeVar("F", bound=Callable[..., Any])

# The open task and its client's way to drive a flow, for plain functions and for coroutine functions.
Current = ContextVar[tuple[Session, Callable[[Flow[Any]], Any]]]
current_sync: Current = ContextVar("interlock_task")
current_async: Current = ContextVar("interlock_async_task")


@overload
def guard(function: F, /, *, tool: str | None = None, no_effect: tuple[type[Exception], ...] = ()) -> F: ...
@overload
def guard(*, tool: str | None = None, no_effect: tuple[type[Exception], ...] = ()) -> Callable[[F], F]: ...
def guard(
    function: F | None = None, /, *, tool: str | None = None, no_effect: tuple[type[Exception], ...] = ()
) -> F | Callable[[F], F]:
    """Lets a function run only when Interlock grants the call, and reports what became of it.

    `tool` is its name in the configuration; by default, the function's own. An exception leaves the outcome
    unknown, unless it is one of `no_effect`.
    """
    if function is None:
        return lambda function: guard(function, tool=tool, no_effect=no_effect)
    name, parameters = tool or function.__name__, _Parameters(function)

    def drive(current: Current, opener: str, args: tuple[Any, ...], kwargs: Json) -> Any:
        if (found := current.get(None)) is None:
            raise InterlockError(f"{name} is guarded, so call it inside `{opener}.open(AGENT)`")
        session, driver = found
        given = parameters.name(args, kwargs)
        # As the caller wrote them wherever nobody changed them: JSON makes 5.0 a 5, and a tuple a list.
        own = Function(lambda granted: function(**_restore(granted, given)), no_effect)
        return driver(session.call(name, given, own))

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await drive(current_async, "async with AsyncClient()", args, kwargs)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return drive(current_sync, "with Client()", args, kwargs)

    return cast(F, functools.wraps(function)(guarded_async if inspect.iscoroutinefunction(function) else guarded))


def _restore(granted: Json, given: Json) -> Json:
    own = json.loads(json.dumps(given))
    return {name: given[name] if name in own and own[name] == value else value for name, value in granted.items()}


class _Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator acts after it has returned, so it cannot be guarded; return a list")
        self._signature = inspect.signature(function)
        self._all = self._signature.parameters.values()
        if any(each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in self._all):
            raise TypeError("a guarded function must take every argument by name; remove `/` and `*args`")

    def name(self, args: tuple[Any, ...], kwargs: Json) -> Json:
        """With defaults filled in, so that an approver sees them and two spellings of a call share a key."""
        named = {each.name: each.default for each in self._all if each.default not in (each.empty, None)}
        for name, value in self._signature.bind_partial(*args, **kwargs).arguments.items():
            parameter = self._signature.parameters[name]
            if parameter.kind == parameter.VAR_KEYWORD:
                named |= value
            elif value is not None or parameter.default is not None:
                named[name] = value
        return named
