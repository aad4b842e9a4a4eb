"""The options of the commands that read chats."""

from pathlib import Path
from typing import Annotated

import typer

from bytemill.errors import Error

Chat = Annotated[
    bool, typer.Option("--chat", help="Read chats, render them with the chat template, and mask the answers.")
]
Template = Annotated[
    Path | None,
    typer.Option("--chat-template", metavar="FILE", help="A Jinja template. [default: the tokenizer's]"),
]


def read_template(path: Path | None, chat: bool = True) -> str | None:
    if path is None:
        return None
    if not chat:
        raise Error("--chat-template needs --chat")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8, at byte {error.start}") from None
