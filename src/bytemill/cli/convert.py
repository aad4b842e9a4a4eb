"""bytemill convert"""

from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.output import note, result_json
from bytemill.errors import Error


def convert(
    tokenizer: tokenizer_options.Argument,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PATH", help="NAME.json, NAME.tiktoken, or a folder for all that fit."
        ),
    ],
    pattern: tokenizer_options.Pattern = None,
    special: Annotated[
        list[str] | None,
        typer.Option("--special", metavar="TOKEN=ID", help="A rank file's special token. May be repeated."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace what is there, and keep a copy of it.")
    ] = False,
) -> None:
    """Write a tokenizer as a tokenizer.json or a rank file, unless that would change its ids.

    A rank file holds no pattern and no special tokens, so those are printed, as JSON.
    """
    from bytemill.formats import locate, to_json
    from bytemill.formats.saving import keep_aside, tokenizer_files_in
    from bytemill.formats.tiktoken.writer import to_ranks
    from bytemill.storage.guard import output_file, output_folder, refuse_url

    refuse_url(output)
    is_file = output.suffix in (".json", ".tiktoken") and not output.is_dir()
    if not is_file and output.suffix.isascii() and output.suffix[1:].isalpha() and not output.is_dir():
        raise Error(
            f"{output}: the output is NAME.json, NAME.tiktoken or a folder, not a {output.suffix} file"
        )
    paths = [output] if is_file else tokenizer_files_in(output_folder(output))
    inputs = locate(tokenizer).files if any(map(Path.exists, paths)) else ()
    targets = [output_file(path, inputs, overwrite=overwrite) for path in paths]
    loaded = bytemill.load(tokenizer, pattern=pattern, special_tokens=_special_tokens(special))

    if is_file:
        ranks = to_ranks(loaded.spec) if output.suffix == ".tiktoken" else None
        data = ranks.file() if ranks else to_json(loaded.spec)
        if output.is_file() and output.read_bytes() not in (data, b""):
            keep_aside(output.parent, [output])
        with targets[0].writing() as file:
            file.write(data)
        if ranks:
            result_json({"pattern": ranks.pattern, "special_tokens": ranks.special_tokens}, indent=1)
            if around := [*loaded.spec.before, *loaded.spec.after]:
                note(f"warning: a rank file has no post-processor, and this one adds {around} when asked")
    else:
        loaded.save(output)
    note(f"wrote {output}")


def _special_tokens(options: list[str] | None) -> dict[str, int] | None:
    tokens: dict[str, int] = {}
    for option in options or ():
        token, _, id = option.rpartition("=")
        if not (token and id.isdecimal() and len(id) < 19):
            raise Error(f"--special takes a token and its id, such as '<|endoftext|>=50256', not {option!r}")
        if token in tokens:
            raise Error(f"the special token {token!r} is listed twice")
        tokens[token] = int(id)
    return tokens or None
