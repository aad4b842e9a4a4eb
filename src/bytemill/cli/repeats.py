"""A word for an option that is given twice, of which the parser keeps only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from bytemill.cli.progress import note


class CommandThatNotesRepeats(TyperCommand):
    """It is no error, since a script may put its own options after a list of defaults on purpose."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                name, last = max(option.opts, key=len), values[str(option.name)]
                note(f"warning: {name} is given {times} times, and only the last counts: {last!r}")
        return super().parse_args(ctx, args)
