"""A MkDocs hook that fills the reference pages from the package, so that new names appear by themselves."""

from importlib import import_module

from typer.testing import CliRunner

import bytemill
from bytemill import cli

PLACE = "<!-- The site's build puts the reference here: run `mkdocs serve`. -->"
DROP_INS = "accelerate", "call_counts", "patch_transformers", "unpatch_transformers"
# Members that only bytemill's other packages use. To list one would be to promise that it stays.
INTERNAL = {
    "Corpus": "batches|explain|fingerprint|settings|units",
    "Manifest": "differences|listing_faults|of|total_faults",
    "Tokenizer": "engine|spec",
}


def public_names():
    """Each module's public names. The root leaves the drop-ins out of `__all__`."""
    return {
        "bytemill": sorted({*bytemill.__all__, *DROP_INS}),
        "bytemill.shards": sorted(import_module("bytemill.shards").__all__),
    }


def entry(module, name):
    """An instruction to mkdocstrings."""
    hidden = "|".join(filter(None, ["_.*", INTERNAL.get(name)]))
    return f'::: {module}.{name}\n    options:\n      filters: ["!^({hidden})$"]'


def python_reference():
    """The functions come before the classes."""
    parts = []
    for module, names in public_names().items():
        parts.append(f"## `{module}`")
        parts += [entry(module, name) for name in sorted(names, key=lambda name: name[0].isupper())]
    return "\n\n".join(parts)


def command_reference():
    parts = []
    for name in cli.COMMANDS:
        result = CliRunner().invoke(cli.application([]), [name, "--help"], prog_name="bytemill")
        if result.exit_code:
            raise RuntimeError(f"bytemill {name} --help failed") from result.exception
        parts.append(f"## `bytemill {name}`\n\n```text\n{result.output}```")
    return "\n\n".join(parts)


PAGES = {"reference/python.md": python_reference, "reference/commands.md": command_reference}


def on_page_markdown(markdown, page, **_):
    make = PAGES.get(page.file.src_uri)
    return markdown.replace(PLACE, make()) if make else markdown
