"""Telling a URL from a path, and showing one without its password."""

import re

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
_PASSWORD = re.compile(r"(://[^/:\s]*):[^/\s]*@")
_SIGNATURE = re.compile(r"([?&](?:[\w-]*(?:password|token|signature)|sig)=)[^&\s'\",:]+", re.IGNORECASE)


def without_passwords(text: str) -> str:
    """A URL, or a message with URLs in it, as it may be shown and stored.

    "ftp://ann:secret@host/a" gives "ftp://ann@host/a", and "https://host/a?token=secret" ends in "token=...".
    """
    if "://" not in text:
        return text
    return _SIGNATURE.sub(r"\1...", _PASSWORD.sub(r"\1@", text))
