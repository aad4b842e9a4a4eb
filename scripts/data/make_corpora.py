"""Build the benchmark corpora from Debian packages: python -m scripts.data.make_corpora [NAME]...

Each corpus is real UTF-8 text with <|endoftext|> between documents, shuffled with a fixed
seed, and nothing is repeated to make it longer. Needs apt-get (after `apt-get update`) and
dpkg-deb. Takes a few minutes and 4 GB of disk; corpora in bytemill's cache are kept.
"""

import gzip
import html
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bytemill.storage.files import atomic_write
from bytemill.support.cache import cache_folder

SEPARATOR = "<|endoftext|>"


def unpack(work: Path, *packages: str) -> Path:
    root = Path(tempfile.mkdtemp(dir=work))
    subprocess.run(["apt-get", "download", "-qq", *packages], cwd=root, check=True)
    for deb in root.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", deb, root], check=True)
    return root


def texts(root: Path, glob: str) -> Iterator[str]:
    for path in sorted(root.glob(glob)):
        if path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            yield (gzip.decompress(data) if path.suffix in (".gz", ".dz") else data).decode(errors="ignore")


def paragraphs(page: str) -> list[str]:
    page = re.sub(r"(?s)<(script|style|head)\b.*?</\1>", "", page)
    blocks = re.split(r"</?(?:p|div|h\d|li|tr|br)\b[^>]*>", page)
    return [
        text for block in blocks if (text := " ".join(html.unescape(re.sub(r"<[^>]*>", "", block)).split()))
    ]


def pages(root: Path, glob: str, non_ascii: bool = False) -> Iterator[str]:
    """Visible text of HTML pages, without the paragraphs (menus, footers) seen before."""
    seen: set[str] = set()
    for page in texts(root, glob):
        kept = [p for p in paragraphs(page) if p not in seen and not (non_ascii and p.isascii())]
        seen.update(kept)
        yield "\n\n".join(kept)


def unwrapped(text: str, size: int = 20) -> Iterator[str]:
    blocks = [" ".join(block.split()) for block in re.split(r"\n\s*\n|\n%\n", text)]
    for start in range(0, len(blocks), size):
        yield "\n\n".join(blocks[start : start + size])


def english(work: Path) -> Iterator[str]:
    root = unpack(work, "dict-gcide", "dict-foldoc", "anarchism", "fortunes", "perl-doc", "python3.11-doc",
                  "linux-doc-6.1", "postgresql-doc-15", "debian-handbook")  # fmt: skip
    for glob in ("usr/share/dictd/*.dz", "usr/share/games/fortunes/*[!t8]", "usr/share/perl/*/pod/*.pod"):
        for text in texts(root, glob):
            yield from unwrapped(text)
    yield from pages(root, "usr/share/doc/anarchism/html/*.html")
    yield from pages(root, "usr/share/doc/postgresql-doc-15/html/*.html")
    yield from pages(root, "usr/share/doc/debian-handbook/html/en-US/*.html")
    for text in texts(root, "usr/share/doc/*/html/_sources/**/*.rst.txt"):
        if len(text.encode()) < 1.05 * len(text):
            yield from unwrapped(text)


def translations(work: Path, help_languages: str, handbook_languages: str, fortunes: str) -> Iterator[str]:
    root = unpack(work, "debian-handbook", *(f"libreoffice-help-{code}" for code in help_languages.split()),
                  *(f"fortunes-{code}" for code in fortunes.split()))  # fmt: skip
    yield from pages(root, "usr/share/libreoffice/help/*/text/**/*.html", non_ascii=True)
    for code in handbook_languages.split():
        yield from pages(root, f"usr/share/doc/debian-handbook/html/{code}/*.html", non_ascii=True)
    for path in sorted(root.glob("usr/share/games/fortunes/**/*.dat")):
        for text in texts(path.parent, path.stem):
            yield from unwrapped(re.sub(r"\x1b\[[0-9;]*m", "", text))


def cjk(work: Path) -> Iterator[str]:
    yield from translations(work, "zh-cn zh-tw ja ko", "zh-CN zh-TW ja-JP", "zh")
    root = unpack(work, "manpages-zh", "manpages-ja")
    for text in texts(root, "usr/share/man/[zj][ha]*/man*/*.gz"):
        yield "\n".join(line for line in text.splitlines() if not line.isascii() and not line.startswith("."))


def multilingual(work: Path) -> Iterator[str]:
    return translations(
        work, "ru el hi km de fr es pl cs tr vi", "ar-MA fa-IR ru-RU de-DE", "ru de es cs pl it"
    )


def linux(work: Path) -> Iterator[str]:
    [archive] = unpack(work, "linux-source-6.1").glob("usr/src/linux-source-*.tar.xz")
    with tarfile.open(archive, "r|xz") as tar:
        for member in tar:
            file = tar.extractfile(member) if member.isfile() else None
            if file and b"\0" not in (data := file.read()):
                yield data.decode(errors="ignore")


def code(work: Path) -> Iterator[str]:
    """256 MB of the kernel's files, without the huge generated ones."""
    budget = 256_000_000
    for text in fetch("linux").read_bytes().split(SEPARATOR.encode()):
        if len(text) < 200_000 and (budget := budget - len(text)) > 0:
            yield text.decode()


def mixed(work: Path) -> Iterator[str]:
    """The first 20 MB of english and of the kernel's files, without the huge generated ones."""
    for name in ("english", "linux"):
        with fetch(name).open("rb") as file:
            documents = file.read(20_000_000).split(SEPARATOR.encode())[:-1]
        yield from (text.decode() for text in documents if len(text) < 200_000)


def write(path: Path, documents: Iterable[str]) -> None:
    kept = [text.encode() for text in documents if text.strip()]
    random.Random(0).shuffle(kept)
    with atomic_write(path) as file:
        file.write(SEPARATOR.encode().join(kept))


CORPORA = {build.__name__: build for build in (english, code, mixed, cjk, multilingual, linux)}


def fetch(name: str) -> Path:
    """The file of a corpus, which is built if it is not there."""
    path = cache_folder() / "corpora" / f"{name}.txt"
    if not path.exists():
        print(f"Building the {name} corpus from Debian's packages", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            write(path, CORPORA[name](Path(work)))
    return path


if __name__ == "__main__":
    for name in sys.argv[1:] or CORPORA:
        print(fetch(name))
