"""The options of the commands that read chats."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bytemill.chats.losses import KINDS
from bytemill.errors import Error
from bytemill.storage.guard import refuse_url

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatJob
    from bytemill.tokenizer import Tokenizer


@dataclass(frozen=True)
class ChatOptions:
    chat: Annotated[
        bool,
        typer.Option("--chat", help="Read chats, render them with the chat template, and mask the answers."),
    ] = False
    chat_template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Jinja template. [default: the tokenizer's]")
    ] = None
    allow_loss: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND,...", help=f"Keep and count chats that lose these: {', '.join(KINDS)}."),
    ] = None
    each_turn: Annotated[
        bool, typer.Option("--each-turn", help="Make an example for each answer, of the chat up to there.")
    ] = False

    def __post_init__(self) -> None:
        for name in ("chat_template", "allow_loss", "each_turn"):
            if getattr(self, name) and not self.chat:
                raise Error(f"--{name.replace('_', '-')} needs --chat")

    def job(self, tokenizer: "Tokenizer", allow_special: bool) -> "ChatJob":
        from bytemill.encoding.chats import ChatJob  # loads Jinja

        template = read_template(self.chat_template)
        return ChatJob.of(tokenizer, template, allow_special, self.allow_loss or (), self.each_turn)


def read_template(path: Path | None) -> str | None:
    if path is None:
        return None
    refuse_url(path, "a chat template cannot be a URL ({}://): download it first")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8, at byte {error.start}") from None
