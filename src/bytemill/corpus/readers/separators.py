"""What parts the documents of a text file: the separator as the file spells it, or one that was forgotten."""

import re
from itertools import islice

from bytemill._kernels import find_all
from bytemill.corpus.batch import Bytes
from bytemill.corpus.formats import is_source
from bytemill.corpus.opening.content import Content
from bytemill.corpus.settings import AS_TEXT, Settings
from bytemill.errors import Error, option
from bytemill.storage.listing import File

# What people put between the documents of one text file.
_END_OF_TEXT = re.compile(r"<(?:\|(?:endoftext|end_of_text|endofdocument)\||｜end▁of▁sentence｜)>".encode())
TOKEN_SIGNS: tuple[bytes, ...] = (b"<|", "<｜".encode())
# What stands before a token, on its line, where code or prose only mentions it: a string that is still open,
# a backtick, the sign of a comment, or an assignment.
_CODE_BEFORE = re.compile(
    rb"""(?:^|[=(\[{:+]|, |return|assert)\s*[bfru]{0,2}(?:"[^"]*|'[^']*|`[^`]*)$"""
    rb"""|(?:\s["']|[`(\[/]|= ?|, )$"""
    rb"|^\s*(?:#|//|\*|>>>)"
)
_WORD_BEFORE, _WORD_AFTER = re.compile(rb"[a-z:] $"), re.compile(rb"[.,;:)]| [a-z(]")
_CONTEXT = 200
_MOST_JUDGED = 100


def separator_in(content: Content, settings: Settings) -> bytes | None:
    """Returns the separator with the file's own line ends in place of each "\\n"."""
    separator = settings.separator
    if not separator or b"\n" not in separator or b"\r" in separator:
        return separator
    start = content.stream.first_lines()
    if b"\n" not in start:
        return separator.replace(b"\n", b"\r") if b"\r" in start else separator
    with_crlf = separator.replace(b"\n", b"\r\n")
    if start.count(b"\n") == start.count(b"\r\n"):
        return with_crlf
    if with_crlf in start and not settings.format:
        raise Error(
            f"{content.file.name} has lines that end with CRLF and others that end with LF, so the "
            f"separator's \\n may mean either; convert the file to one kind, write \\r\\n for CRLF, or set "
            f"{AS_TEXT} for LF"
        )
    return separator


def refuse_unparted(file: File, text: Bytes, settings: Settings) -> None:
    """Raises an error if a token such as <|endoftext|> parts a file that is read as one document."""
    if settings.format or (is_source(file) and not file.path.endswith(".md")):
        return
    if not any(len(find_all(text, sign)) for sign in TOKEN_SIGNS):
        return
    start, parting, mentions, words = text.data, [], 0, 0
    for found in islice(_END_OF_TEXT.finditer(start), _MOST_JUDGED):
        before = bytes(start[max(0, found.start() - _CONTEXT) : found.start()])
        after = bytes(start[found.end() : found.end() + _CONTEXT])
        if found[0].decode() in settings.special_tokens or not (before.strip() and after.strip()):
            continue
        line = before.rpartition(b"\n")[2]
        if _CODE_BEFORE.search(line):
            mentions += 1
        elif (_WORD_BEFORE.search(line) or not line.strip()) and _WORD_AFTER.match(after):
            words += 1
        else:
            parting.append(found[0].decode())
    # Prose names the token a few times. Between lower-case words again and again, it parts them.
    if len(parting) > mentions + words or (words > 10 and not mentions and not is_source(file)):
        token = parting[0] if parting else found[0].decode()
        raise Error(
            f"{file.name} holds documents with {token} between them, which would be read as one, with the "
            f"token as plain text; set {option('separator')} to {token!r} (or, to read the file as it "
            f"stands, set {AS_TEXT})"
        )
