"""Real data for the tests, and a private cache for whatever they compile or download."""

import gettext
import json
import logging
import pydoc_data.topics
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

import pytest

from scripts.data import make_vocabularies

pytest_plugins = ["tests.skips", "tests.shards.fixtures"]

# A run in the background starts with Ctrl-C ignored, and would hand that on to the processes that test it.
signal.signal(signal.SIGINT, signal.default_int_handler)

LANGUAGES = "am ar bn de el es fa fr he hi hy ja ka km ko pl ru ta th tr uk vi zh_CN zh_TW".split()  # noqa: SIM905


@pytest.fixture(scope="session")
def vocabularies():
    """The folder that scripts/data/make_vocabularies.py fills. It outlives the run: do not write to it."""
    return make_vocabularies.fetch()


@pytest.fixture(scope="session", autouse=True)
def private_caches(vocabularies, tmp_path_factory):
    """Keep tests out of the user's caches, and tiktoken away from OpenAI's server."""
    folder = tmp_path_factory.mktemp("caches")
    shutil.copytree(vocabularies / "openai", folder / "tiktoken", copy_function=shutil.copyfile)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BYTEMILL_CACHE", str(folder / "bytemill"))
        patch.setenv("TIKTOKEN_CACHE_DIR", str(folder / "tiktoken"))
        yield


@pytest.fixture(scope="session")
def cases():
    """The rows of data/cases.jsonl, each with a "name", a "kind" and its whole "text"."""
    rows = [
        json.loads(line) for line in (Path(__file__).parent / "data/cases.jsonl").read_bytes().splitlines()
    ]
    for row in rows:
        if "unit" in row:
            row["text"] = row.get("prefix", "") + row["unit"] * row["repeat"] + row.get("suffix", "")
    return rows


@pytest.fixture(scope="session")
def sample_documents():
    """About 1.5 MB in a fixed, mixed order: Python's manual, its source, and place names in 24 languages."""
    import pycountry

    documents = [text for text in pydoc_data.topics.topics.values() if len(text) < 20_000]
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    documents += [path.read_text(encoding="utf-8")[:12_000] for path in sources[::3]]
    names = [getattr(country, "official_name", country.name) for country in pycountry.countries]
    for language in LANGUAGES:
        translate = gettext.translation("iso3166-1", pycountry.LOCALES_DIR, [language]).gettext
        lines = [
            f"{country.flag} {translate(country.name)} ({country.numeric}): {translate(name)}."
            for country, name in zip(pycountry.countries, names, strict=True)
        ]
        documents += ["\n".join(lines[start : start + 50]) for start in range(0, len(lines), 50)]
    random.Random(0).shuffle(documents)
    return [text for text in documents if text]


@pytest.fixture(scope="session")
def sample_text(sample_documents):
    return "\n\n".join(sample_documents)


@pytest.fixture(scope="session")
def command():
    """Run `bytemill ARGUMENTS...` in a new process, and return the CompletedProcess.

    It must succeed, or with `fails=True` fail, and never print a traceback. Other keywords go to
    subprocess.run; `encoding=None` gives bytes.
    """

    def run(*arguments, fails=False, **options):
        options = {"encoding": "utf-8", "timeout": 300, **options}
        line = [sys.executable, "-m", "bytemill", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, **options)
        assert "Traceback" not in str(result.stderr), result.stderr
        assert result.returncode > 0 if fails else result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def in_process(tmp_path, monkeypatch, capsys):
    """Run `bytemill ARGUMENTS...` in `tmp_path`, without a new process. Returns its `out` and `err`."""
    from bytemill.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["bytemill", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert bool(ended.value.code) == fails, printed.err
        return printed

    return run


@pytest.fixture(autouse=True)
def plain_logger():
    """A command that runs in this process takes over the `bytemill` logger. No later test may notice."""
    yield
    log = logging.getLogger("bytemill")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)
