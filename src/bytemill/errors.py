"""The errors and warnings that bytemill raises about a user's data, files or settings."""

import re

# The marks are Unicode noncharacters, which are set aside for a program's internal use.
_MARKED_OPTION = "\ufdd0(.*?)\ufdd1(.*?)\ufdd2"


def option(keyword: str, value: object = None, *, flag: str | None = None) -> str:
    """Name an option in the message of an `Error` or a `TokenizerWarning`, as its reader would write it.

                                   in Python        from the command
    option("shard_size")           shard_size       --shard-size
    option("eot", "none")          eot='none'       --eot none
    option("overwrite", True)      overwrite=True   --overwrite
    option("format", flag="--to")  format           --to
    """
    flag = flag or "--" + keyword.replace("_", "-")
    in_python = keyword if value is None else f"{keyword}={value!r}"
    in_command = flag if value is None or isinstance(value, bool) else f"{flag} {value}"
    return f"\ufdd0{in_python}\ufdd1{in_command}\ufdd2"


class _MessageWithOptions(Exception):  # noqa: N818 (warnings derive from it too)
    """Its text names options by their keywords. `for_command` names them by their flags."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            *(re.sub(_MARKED_OPTION, r"\1", arg) if isinstance(arg, str) else arg for arg in args)
        )
        self._marked = args[0] if args and isinstance(args[0], str) and args != self.args else None


def marked(error: BaseException) -> str:
    """Returns an error's text with its options still marked, to be quoted in the message of another."""
    return getattr(error, "_marked", None) or str(error)


def for_command(error: BaseException) -> str:
    """Returns an error's or a warning's text, with options named by their flags."""
    return re.sub(_MARKED_OPTION, r"\2", marked(error))


class Error(_MessageWithOptions):
    """The base of every error about a user's data, files or settings."""


class UnsupportedError(Error):
    """A valid tokenizer or pattern that uses something bytemill does not implement."""


class InvalidTextError(Error):
    """A document that is not UTF-8. `document` is its index in the batch, `offset` the first bad byte."""

    cause = ""  # what is wrong, if it is something else

    def __init__(self, document: int, offset: int, *details: object) -> None:
        super().__init__(document, offset, *details)
        self.document = document
        self.offset = offset

    def __str__(self) -> str:
        return f"document {self.document} is not valid UTF-8 at byte {self.offset}"

    def after(self, documents: int) -> "InvalidTextError":
        """Returns the same fault in a batch that comes after so many documents."""
        return type(self)(documents + self.document, *self.args[1:])


class UnknownLetterError(InvalidTextError):
    """A document with a byte or a character for which BPE has no token, not even an unknown one."""

    def __init__(self, document: int, offset: int, letter: bytes) -> None:
        super().__init__(document, offset, letter)
        name = f"byte 0x{letter[0]:02X}" if len(letter) == 1 else f"character U+{ord(letter.decode()):04X}"
        self.cause = (
            f"the tokenizer has no token for the {name}, which would be lost: take it out of the text, or "
            f"load the tokenizer with {option('drop_unknown', True)} to drop it, as its own library does"
        )
        self._marked = f"document {document}, byte {offset}: {self.cause}"

    def __str__(self) -> str:
        return re.sub(_MARKED_OPTION, r"\1", self._marked or "")


class TokenizerWarning(_MessageWithOptions, UserWarning):
    """Something about a tokenizer that its user would want to know, and that is no error."""
