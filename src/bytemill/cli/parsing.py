"""What bytemill changes in typer's reading of a command line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer.core import TyperCommand, TyperGroup, TyperOption

from bytemill.tokenizer.display import printable


def _with_plain_values(command: Any, parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        annotation = getattr(command.callback, "__annotations__", {}).get(
            parameter.name, Annotated[bool, None]
        )
        vars(parameter)["get_runtime_param"] = partial(_PlainValue, annotation)
    return parameters


class _PlainValue:
    """Converts a value that is plainly valid, and leaves any other to typer.

    typer 0.35 loads pydantic for its first value, which takes 0.1 s: a third of a short command's time.
    """

    def __init__(self, annotation: Any) -> None:
        kind, self._option = get_args(annotation)[:2] if get_origin(annotation) is Annotated else (None, None)
        self._kind = get_args(kind)[0] if type(None) in get_args(kind) else kind

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        kind, option = self._kind, self._option
        if value is None or (kind in (str, bool) and type(value) is kind):
            return value
        if kind == list[str] and isinstance(value, tuple | list):
            return list(value)
        if kind is Path and isinstance(value, str):
            return Path(value)
        is_number = kind is int and re.fullmatch("[0-9]{1,18}", str(value))
        if is_number and int(value) >= (option.min or 0) and (option.max is None or int(value) <= option.max):
            return int(value)
        return type(param).get_runtime_param(param).coerce(value, param=param, ctx=ctx)


class Command(TyperCommand):
    """Refuses two values for an option that takes one. typer would read `--field a --field b` as b."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_values(self, super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        collecting = copy(self)
        collecting.params = [copy(parameter) for parameter in self.params]
        options = [each for each in collecting.params if isinstance(each, TyperOption)]
        single = [option for option in options if not option.multiple and not option.is_flag]
        for option in single:
            option.multiple = True
        with _printable_errors():
            values, _, _ = collecting.make_parser(ctx).parse_args(list(args))
            for option in single:
                if isinstance(given := values.get(str(option.name)), list) and len(set(given)) > 1:
                    ctx.fail(f"{max(option.opts, key=len)} takes one value, but is given {len(given)}")
            return super().parse_args(ctx, args)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_values(self, super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args:  # The error is then the help, whose lines must stay.
            return super().parse_args(ctx, args)
        with _printable_errors():
            return super().parse_args(ctx, args)


@contextmanager
def _printable_errors() -> Iterator[None]:
    """Spell out what a usage error quotes of the command line. Its class is private to typer."""
    try:
        yield
    except Exception as error:
        if isinstance(message := vars(error).get("message"), str):
            vars(error)["message"] = printable(message)
        raise
