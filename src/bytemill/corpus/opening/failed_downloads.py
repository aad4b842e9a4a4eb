"""Files that hold what a failed download leaves, in place of their data."""

import re

from bytemill.corpus.formats import named_kind, suffixes
from bytemill.corpus.settings import Settings
from bytemill.errors import Error
from bytemill.storage.listing import File

_LFS_POINTER = re.compile(rb"version https://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\s")
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)?<(!doctype html|html|head|error)[\s>]",
    re.IGNORECASE,
)
# The whole of a server's short answer, such as "404: Not Found" or {"error": "Invalid credentials"}.
_REFUSAL = re.compile(
    rb'\s*(\{\s*"(error|message|detail)"\s*:[^\n]{0,300}\}|[45]\d\d\b[^\n]{0,80}'
    rb"|(entry |repository |revision )?not found|unauthorized|forbidden|invalid username or password\."
    rb"|access to [^\n]{0,200} is restricted[^\n]{0,200})\s*",
    re.IGNORECASE,
)
_OTHER_BINARY_SUFFIXES = {"7z", "avro", "br", "lz4", "lzma", "orc", "pq", "rar", "tar", "tgz", "xlsx", "zip"}
_WEB_SUFFIXES = {"htm", "html", "xhtml", "xml"}


def check_download(file: File, head: bytes, settings: Settings) -> str | None:
    """Judges a file that is neither compressed nor a binary table, given its first bytes.

    A pointer or an error page is an error where the name promises something else. Where it may be the
    text that was meant, as in a corpus of source code, the result is the words of a warning.
    """
    format, compression = named_kind(file)
    binary = compression or format in ("parquet", "arrow") or _OTHER_BINARY_SUFFIXES & {*suffixes(file)[-1:]}
    page = _WEB_PAGE.match(head) and not _WEB_SUFFIXES & {*suffixes(file)}
    if _LFS_POINTER.match(head):
        fault = "is a Git LFS pointer, not the data that it stands for; `git lfs pull` fetches that"
    elif (page and (binary or format)) or (binary and _REFUSAL.fullmatch(head)):
        start = head[:60].decode(errors="replace")
        fault = f"looks like an error page that was saved by a failed download: it starts with {start!r}"
    elif compression:
        return f"is named as {compression} data, but is not compressed; it is read as it is"
    else:
        return None
    if settings.format != "text" and (binary or format not in (None, "text")):
        raise Error(f"{file.name} {fault}")
    return fault
