"""The `bytemill` command. Results go to standard output, all else to standard error."""

import os
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from bytemill.cli.option_groups import with_groups_spread
from bytemill.cli.output import discard, note, result
from bytemill.cli.parsing import Command, Group
from bytemill.errors import Error, for_command
from bytemill.support.console import prepare_streams

# The command NAME is the function NAME in cli/NAME.py, imported only if it may be needed.
COMMANDS = (
    "train",
    "tally",
    "prune",
    "resize",
    "encode",
    "mix",
    "pack",
    "check",
    "info",
    "decode",
    "count",
    "chunk",
    "show",
    "compare",
    "convert",
    "verify",
)


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        result(f"bytemill {version('bytemill')}")
        raise typer.Exit


def options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train tokenizers and tokenize text."""


def application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=Group,
        callback=options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        command = getattr(import_module(f"bytemill.cli.{name}"), name)
        app.command(cls=Command)(with_groups_spread(command))
    return app


def describe(error: Exception | str) -> str:
    if isinstance(error, str):
        return error
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return for_command(error)


def flush_results() -> None:
    """A reader that has left, as `head` does, must not change the status of a command that has finished."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise


def main() -> None:
    """Run the command line, and turn a user's mistake into one message and a non-zero exit."""
    prepare_streams()
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 (it is None after 2>&-)
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {describe(message)}")
    try:
        try:
            # Without the arguments, typer would expand wildcards in texts and patterns on Windows.
            application(sys.argv[1:])(sys.argv[1:], prog_name="bytemill")
        finally:
            flush_results()
    except (Error, OSError, MemoryError) as error:
        note(f"error: {describe(error)}")
        sys.exit(1)
