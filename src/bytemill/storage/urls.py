"""Telling a URL from a path, and showing one without its secrets."""

import re

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
# The links of a chained URL that keep a copy of a file, and have no path of their own.
_CACHES = re.compile(r"(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)*")
_NEXT_LINK = re.compile(r"::(?=[A-Za-z][\w+.-]*(?:://|::))")
# A URL in a sentence ends before the punctuation that follows it.
_IN_TEXT = re.compile(r"(?:[a-z]{1,20}::){0,4}[A-Za-z][A-Za-z0-9+.-]{0,30}://\S*[^\s'\",:;.)>]")
# A password may hold any character. After "host:8080/" comes a path, and no password.
_USER = re.compile(r"[^/?]*@|[^/?:\[]*:(?!\d*(?:[/?]|$))[^@]*@(?:[^/?]*@)?")
# Here the part before "@" is an address, as in abfss://container@account.dfs.core.windows.net.
_ACCOUNTS = {"abfs", "abfss", "az", "wasb", "wasbs", "oci"}
# And here all is a path, as in zip://a@b.txt and github://owner:repo@main/a.txt.
_PATHS = {"file", "git", "github", "libarchive", "local", "memory", "tar", "zip"}
_DIGEST = re.compile(r"#[0-9a-f]{12}$")
_WEB_QUERY = re.compile(r"[?#].*", re.DOTALL)
_OTHER_QUERY = re.compile(r"\?[\w.%-]+=.*", re.DOTALL)  # any other "?" is a wildcard
# Stored digests depend on these two rules, so they may never change.
_PASSWORD = re.compile(r"(://[^/:\s]*):[^/\s]*@")
_SIGNATURE = re.compile(r"([?&](?:[\w-]*(?:password|token|signature)|sig)=)[^&\s'\",:]+", re.IGNORECASE)


def split_chain(url: str) -> tuple[str, str, str]:
    """Split a chained URL into the link that names files, and what stands before it and after it.

    "simplecache::zip://*.txt::s3://b/a.zip" gives "simplecache::", "zip://*.txt" and "::s3://b/a.zip".
    """
    caches = match[0] if (match := _CACHES.match(url)) else ""
    link, chained, outer = url[len(caches) :].partition("::")
    return caches, link, chained + outer


def split_query(link: str) -> tuple[str, str]:
    """Split a URL that is no chain before its query."""
    query = (_WEB_QUERY if link.lower().startswith(("http://", "https://")) else _OTHER_QUERY).search(link)
    return (link[: query.start()], query[0]) if query else (link, "")


def address(url: str) -> str:
    """Return a URL without the user info and the query of any of its links."""
    return _split_secrets(url)[0]


def public_name(location: str) -> str:
    """Return a path or a URL as it may be shown and stored. A public name is its own public name.

    "https://ann:secret@host/a?part=2" gives "https://host/a#" and 12 hex digits, which tell it from another
    user's or another part. They depend on no password, token or signature, so these can be renewed, and
    what bytemill 0.1 stored, "https://ann@host/a?token=...", has the name of the URL that it stood for.
    """
    if not URL.match(location):
        return location
    bare = address(unmarked := _DIGEST.sub("", location))
    if bare == unmarked:
        return location
    import hashlib

    lasting = _SIGNATURE.sub(r"\1...", _PASSWORD.sub(r"\1@", location))
    return f"{bare}#{hashlib.sha256(lasting.encode(errors='backslashreplace')).hexdigest()[:12]}"


def without_passwords(text: str) -> str:
    """Return a message with each URL in it replaced by its public name."""
    return _IN_TEXT.sub(lambda url: public_name(url[0]), text) if "://" in text else text


def without_secrets_of(url: str, message: str) -> str:
    """Return what a client said about `url`, in which it may quote any part of that, escaped or not."""
    from urllib.parse import quote, unquote

    bare, secrets = _split_secrets(url)
    message = _IN_TEXT.sub(lambda found: address(found[0]), message.replace(url, bare))
    # A short value, as in "?part=404", is more likely a word of the message than a secret.
    parts = {part for secret in secrets for part in re.split(r"[:@/?#]|&?[\w.-]+=(?=[^=&])|&", secret)}
    spellings = {
        spell(part) for part in parts | {*secrets} if len(part) > 3 for spell in (str, quote, unquote)
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "...", message)
    return message


def _split_secrets(url: str) -> tuple[str, list[str]]:
    """Return a URL without its user info and queries, and a list of those."""
    links, secrets = [], []
    for link in _NEXT_LINK.split(url):
        scheme, slashes, rest = link.partition("://")
        if scheme.lower() not in _PATHS and (user := _USER.match(rest)):
            secret, rest = user[0][:-1], rest[user.end() :]
            if scheme.lower() in _ACCOUNTS:
                container, _, secret = secret.partition(":")
                rest = f"{container}@{rest}"
            secrets.append(secret)
        link, query = split_query(scheme + slashes + rest)
        links.append(link)
        secrets.append(query[1:])
    return "::".join(links), secrets
