"""bytemill train"""

from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import chat_options, corpus_options, tokenizer_options, training_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.storage.guard import mark_written, output_file, output_folder
from bytemill.support.sizes import vocabulary_size


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to save to.")],
    paths: Annotated[list[str] | None, training_options.SOURCES] = None,
    vocab_size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N",
            help="How many ids in all; 32k is 32,000 and 32Ki is 32,768. With several, each goes to DIR/N. "
            "With --extend, +N is so many more.",
        ),
    ] = None,
    scripts: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME,...",
            help="With --extend, add only tokens of these Unicode scripts or ranges (U+10C0-U+10FF), "
            "so that other text keeps its ids.",
        ),
    ] = None,
    parity: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RATIO|TEXT",
            help="Share merges fairly. Give a target ratio or a parallel text for each source, in order.",
        ),
    ] = None,
    shared_merges: Annotated[
        int, typer.Option(min=0, help="With --parity, choose so many first merges over all sources.")
    ] = 0,
    parity_window: Annotated[
        int | None,
        typer.Option(min=1, help="With --parity, pass over a source with twice its share of so many merges."),
    ] = None,
    ties: Annotated[
        str, typer.Option(metavar="ids|huggingface|bytes", help="Which of equally common pairs wins.")
    ] = "ids",
    min_count: Annotated[int, typer.Option(min=1, help="Leave out pieces that are rarer than this.")] = 1,
    min_pair_count: Annotated[int, typer.Option(min=1, help="Merge no pair that is rarer than this.")] = 1,
    max_token_length: Annotated[
        int | None, typer.Option(min=1, help="The most bytes in a new token.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws the sample of sentences that fits --memory.")] = 0,
    bos: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="The special token that begins a text.")
    ] = None,
    eos: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="The special token that ends a text.")
    ] = None,
    pad: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="The special token that pads a batch.")
    ] = None,
    chat_template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Jinja template to save.")
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a tokenizer that bytemill did not write, and keep a copy."),
    ] = False,
    *,
    counting: training_options.TallyOptions,
    reading: corpus_options.ReadingOptions,
) -> None:
    """Train a tokenizer on text or on tallies. With --extend and --special, it needs neither."""
    from bytemill.formats.saving import tokenizer_files_in
    from bytemill.training import trainer
    from bytemill.training.tallies.sources import inputs_of

    paths, keywords, base = paths or [], counting.keywords(), None
    if counting.extend is not None:
        load = tokenizer_options.load_to_extend if paths else bytemill.load
        keywords["extend"] = base = load(counting.extend)
    elif not paths or not vocab_size:
        raise typer.BadParameter("it is missing", param_hint="'--vocab-size'" if paths else "'CORPUS...'")
    sizes = sorted({_size_in_all(text, base) for text in vocab_size or ()})
    folders = (
        [output_folder(output / str(size)) for size in sizes] if len(sizes) > 1 else [output_folder(output)]
    )
    template = chat_options.read_template(chat_template)
    ratios = [float(entry) for entry in parity or () if _is_number(entry)]
    texts = [entry for entry in parity or () if not _is_number(entry)]
    opened = training_options.open_sources([*paths, *texts], counting.weighs_sources or bool(parity), reading)
    sources, parallel = opened[: len(opened) - len(texts)], opened[len(opened) - len(texts) :]
    inputs = list(inputs_of(opened))
    for folder in folders:
        for path in tokenizer_files_in(folder):
            output_file(path, inputs, overwrite=overwrite, replace_own=True)
    with show_progress() as progress:
        trained = trainer.train(
            sources,
            sizes or None,
            scripts=scripts and [name.strip() for names in scripts for name in names.split(",")],
            parity=[*ratios, *parallel] or None,
            shared_merges=shared_merges,
            parity_window=parity_window,
            seed=seed,
            ties=ties,
            min_count=min_count,
            min_pair_count=min_pair_count,
            max_token_length=max_token_length,
            bos=bos,
            eos=eos,
            pad=pad,
            chat_template=template,
            progress=progress,
            **keywords,
        )
    for folder, tokenizer in zip(folders, trained if isinstance(trained, list) else [trained], strict=True):
        if len(sizes) > 1 and tokenizer.vocab_size < int(folder.name):
            raise Error(
                f"{folder} is not written, nor is any larger size: the corpus gives only "
                f"{tokenizer.vocab_size:,} tokens. Ask for no more than that, or give more text"
            )
        tokenizer.save(folder)
        mark_written(tokenizer_files_in(folder), inputs)
        result(f"{folder}: {tokenizer.vocab_size:,} tokens")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _size_in_all(text: str, base: "bytemill.Tokenizer | None") -> int:
    if not text.startswith("+"):
        return read_size(text)
    if base is None:
        raise Error(f"--vocab-size {text} counts on from the tokenizer of --extend, and needs that option")
    return base.vocab_size + read_size(text[1:])


def read_size(text: str) -> int:
    size = vocabulary_size("--vocab-size", text)
    if text.lower().endswith("k"):
        note(f"--vocab-size {text} is {size:,}; for multiples of 1,024, write {text[:-1]}Ki")
    return size
