"""What bytemill changes in typer's reading of a command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from bytemill.tokenizer.display import printable


class Command(TyperCommand):
    """Refuses two values for an option that takes one. typer would read `--field a --field b` as b."""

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
