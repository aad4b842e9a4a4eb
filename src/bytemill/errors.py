"""The errors and warnings that bytemill raises about a user's data, files or settings."""


class Error(Exception):
    """The base of every error about a user's data, files or settings."""


class UnsupportedError(Error):
    """A valid tokenizer or pattern that uses something bytemill does not implement."""


class InvalidTextError(Error):
    """A document that is not UTF-8. `document` is its index in the batch, `offset` the first bad byte."""

    def __init__(self, document: int, offset: int) -> None:
        super().__init__(document, offset)
        self.document = document
        self.offset = offset

    def __str__(self) -> str:
        return f"document {self.document} is not valid UTF-8 at byte {self.offset}"


class TokenizerWarning(UserWarning):
    """Something about a tokenizer that its user would want to know, and that is no error."""
