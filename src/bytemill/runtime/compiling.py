"""Running the compiler on a whole tokenizer, or only on the steps before its model.

An added token is matched in its normalized form, and only the kernels can normalize. Hence this is here.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import structs

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.compiler.bpe import BpeCompiler, token_lengths
from bytemill.compiler.guard import guard_bpe, guard_lookup, special_ids
from bytemill.compiler.pipeline import compile_pipeline
from bytemill.compiler.plan import Plan, keep_spaces, rewrites_of, steps_of
from bytemill.compiler.superwords import compile_superwords
from bytemill.errors import UnsupportedError
from bytemill.runtime import native
from bytemill.spec import AddedToken, Bpe, ByteSplit, Normalizer, Spec, Split, Unigram, WordLevel, WordPiece
from bytemill.support.background import Background

MOST_STEPS = 64
LONGEST_ADDED_TOKEN = 4096


def compile_spec(spec: Spec) -> tables.Tables:
    if not isinstance(spec.model, Bpe):
        return _compile_lookup(spec, spec.model)
    plan, model = keep_spaces(_plan(spec), spec.model)
    compiler = BpeCompiler(model, parts_characters=any(isinstance(step, ByteSplit) for step in plan.steps))
    # The model is left to the kernels, on other threads, while this one compiles the patterns.
    with Background(compiler.merges) as merges, Background(lambda: compiler.table(merges.result())) as table:
        pipeline = compile_pipeline(plan, lambda: merges.result().joins_for_cuts())
    # Lengths say nothing of a segment that is rewritten on its way to the model.
    lengths = token_lengths(model) if all(isinstance(step, tables.Split) for step in pipeline.steps) else b""
    guard = guard_bpe(model, special_ids(spec), merges.result())
    superwords = None if guard.respellings else compile_superwords(plan, pipeline, model, merges.result())
    return tables.Tables(
        pipeline,
        table.result(),
        guard,
        model.size,
        compiler.may_drop,
        mends_surrogates=spec.reference == "tiktoken",
        lengths=lengths,
        superwords=superwords,
        drops_by_split=compiler.may_drop and spec.reference == "llama.cpp" and _removes(spec.splitters[-1:]),
    )


def _removes(splitters: Sequence[object]) -> bool:
    return any(isinstance(step, Split) and step.behavior == "removed" for step in splitters)


def _compile_lookup(spec: Spec, model: WordPiece | WordLevel | Unigram) -> tables.Tables:
    from bytemill.compiler.lookups import BYTE_IDS, compile_lookup  # BPE is spared this.

    guard = guard_lookup(model, special_ids(spec))
    plan, joins, table = compile_lookup(_plan(spec), model, guard)
    id_limit = model.size + (BYTE_IDS if plan.chained or plan.finer_cuts else 0)
    return tables.Tables(compile_pipeline(plan, joins), table, guard, id_limit, False, False)


def compile_pieces(spec: Spec) -> tables.Pipeline:
    """Compiles a pipeline whose pieces are the tokenizer's own, and are never cut."""
    from bytemill.compiler.words import cut_between_words

    return compile_pipeline(cut_between_words(_plan(spec)))


def normalize(normalizers: tuple[Normalizer, ...], text: str) -> str:
    return _normalizing(normalizers).normalize(text) if normalizers else text


@lru_cache(maxsize=4)
def _normalizing(normalizers: tuple[Normalizer, ...]) -> _kernels.Pipeline:
    return native.pipeline(compile_pipeline(Plan(normalizers=rewrites_of(normalizers))))


def _plan(spec: Spec) -> Plan:
    if len(spec.normalizers) + len(spec.splitters) > MOST_STEPS:
        raise UnsupportedError(
            f"the tokenizer is over the limit of {MOST_STEPS} normalizers and pre-tokenizers"
        )
    raw = {token.content: token for token in spec.added_tokens if not token.normalized}
    normal: dict[str, AddedToken] = {}
    for token in spec.added_tokens:
        if token.normalized:
            content = token.content if token.verbatim else normalize(spec.normalizers, token.content)
            if not content:
                raise UnsupportedError(f"the added token {token.content!r} is empty once it is normalized")
            normal.setdefault(content, structs.replace(token, content=content))
    return Plan(
        _checked(tuple(raw.values())),
        rewrites_of(spec.normalizers),
        _checked(tuple(normal.values())),
        tuple(steps_of(spec.splitters)),
        disallowed_block=spec.reference in ("tokenizers", "tokenizers 1.0"),
        llama_tokens=spec.reference == "llama.cpp",
    )


def _checked(tokens: tuple[AddedToken, ...]) -> tuple[AddedToken, ...]:
    for token in tokens:
        if len(token.content.encode()) > LONGEST_ADDED_TOKEN:
            raise UnsupportedError(
                f"the added token {token.content[:20]!r}... is over the limit of "
                f"{LONGEST_ADDED_TOKEN:,} bytes"
            )
    return tokens
