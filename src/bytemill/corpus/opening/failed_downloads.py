"""Files that hold what a failed download leaves, in place of their data."""

import re

from bytemill.corpus.formats import TEXT, named_kind, suffixes
from bytemill.corpus.settings import AS_TEXT
from bytemill.errors import Error
from bytemill.storage.listing import File

_LFS_POINTER = re.compile(rb"version https://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\s")
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)?<(!doctype html|html|head|error)[\s>]",
    re.IGNORECASE,
)
_ERROR_TITLE = re.compile(
    rb"<error>\s*<code>|<title>\s*([45]\d\d\s*<|error\s*<|(error )?[45]\d\d\W+(not found|forbidden"
    rb"|unauthorized|bad |internal|service|gateway|too many)|error [45]\d\d|(page )?not found"
    rb"|access denied|sign in|log ?in|just a moment|google drive -)",
    re.IGNORECASE,
)
# The whole of a server's short answer, such as "404: Not Found" or {"error": "Invalid credentials"}.
_REFUSAL = re.compile(
    rb"\s*((404:? |entry |repository |revision )not found|invalid username or password\."
    rb"|access to [^\n]{0,200} is restricted[^\n]{0,200})\s*",
    re.IGNORECASE,
)
_POSSIBLE_REFUSAL = re.compile(
    rb'\s*(\{\s*"(error|message|detail)"\s*:[^\n]{0,300}\}|[45]\d\d\b[^\n]{0,80}'
    rb"|not found|unauthorized|forbidden)\s*",
    re.IGNORECASE,
)
OTHER_BINARY_SUFFIXES = {"7z", "avro", "br", "lz4", "lzma", "orc", "pq", "rar", "tar", "tgz", "xlsx", "zip"}
_WEB_SUFFIXES = {"htm", "html", "xhtml", "xml"}
# In a file of any other suffix, a failed download starts with one of these.
SIGNS = b"|".join(sign.pattern for sign in (_LFS_POINTER, _WEB_PAGE, _REFUSAL))


def refuse_failed_download(file: File, head: bytes) -> None:
    """Raises an error if a file that is neither compressed nor a binary table starts as a failed download.

    The less a file's name promises, the surer the sign has to be: a saved web page may well be named .txt.
    """
    way_out = f"(if that is the text that you mean, set {AS_TEXT})"
    if _LFS_POINTER.match(head):
        raise Error(
            f"{file.name} is a Git LFS pointer, not the data that it stands for; `git lfs pull` fetches that "
            + way_out
        )
    format, compression = named_kind(file)
    page = _WEB_PAGE.match(head) and _WEB_SUFFIXES.isdisjoint(suffixes(file))
    if compression or (format and format.mark) or OTHER_BINARY_SUFFIXES.intersection(suffixes(file)[-1:]):
        failed: object = page or _REFUSAL.fullmatch(head) or _POSSIBLE_REFUSAL.fullmatch(head)
    else:
        failed = format and (
            _REFUSAL.fullmatch(head) or (page and (format is not TEXT or _ERROR_TITLE.search(head)))
        )
    if failed:
        raise Error(
            f"{file.name} looks like an error page that was saved by a failed download: it starts with "
            f"{head[:60].decode(errors='replace')!r}; download it again {way_out}"
        )
