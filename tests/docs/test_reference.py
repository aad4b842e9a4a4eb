"""The generated reference leaves nothing out. The site itself is built by `scripts/check docs`."""

from pathlib import Path
from types import SimpleNamespace

import bytemill
from bytemill import cli, shards
from scripts.support.make_reference import on_page_markdown


def page(name):
    source = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    return on_page_markdown(source, SimpleNamespace(file=SimpleNamespace(src_uri=name)))


def test_every_public_name_is_listed():
    lines = page("reference/python.md").splitlines()
    assert "::: bytemill.accelerate" in lines
    for module in (bytemill, shards):
        assert {f"::: {module.__name__}.{name}" for name in module.__all__} <= set(lines)


def test_every_command_has_its_help():
    text = page("reference/commands.md")
    assert all(f"Usage: bytemill {name} " in text for name in cli.COMMANDS) and "--vocab-size" in text
