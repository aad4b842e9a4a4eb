"""The compiler's tables as the kernels' own objects."""

from collections.abc import Callable

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.support.records import replace

# The kernels take these steps' fields as they are.
_PLAIN_STEPS: dict[type, Callable[..., _kernels.Step]] = {
    tables.CharMap: _kernels.Step.char_map,
    tables.Charsmap: _kernels.Step.charsmap,
    tables.Prepend: _kernels.Step.prepend,
    tables.Strip: _kernels.Step.strip,
    tables.Trim: _kernels.Step.trim,
}


def pipeline(table: tables.Pipeline) -> _kernels.Pipeline:
    return _kernels.Pipeline(
        table.traits,
        _added_tokens(table.raw_tokens),
        list(map(_step, table.normalizers)),
        _added_tokens(table.normal_tokens),
        list(map(_step, table.before_cuts)),
        table.cuts,
        list(map(_step, table.steps)),
        table.margin,
        table.chained,
        table.finer_cuts,
    )


def model(table: tables.Model, guard: tables.Guard, drops: bool) -> _kernels.Model:
    match table:
        case tables.Bpe():
            return _kernels.Model.bpe(
                **vars(table), hidden=guard.hidden, respellings=guard.respellings, drops=drops
            )
        case tables.WordLevel(tokens, unknown):
            return _kernels.Model.word_level(tokens, unknown, guard.hidden)
        case tables.WordPiece(tokens, prefix, unknown, longest_word):
            return _kernels.Model.word_piece(tokens, prefix, unknown, longest_word, guard.hidden)
        case tables.Unigram(tokens, scores, unknown, unknown_score, fallback, sentencepiece, joins, mark):
            return _kernels.Model.unigram(
                tokens, scores, unknown, unknown_score, fallback, sentencepiece, joins, mark, guard.hidden
            )


def superwords(table: tables.Superwords, whole: tables.Pipeline, drops: bool) -> _kernels.Superwords:
    [split] = whole.steps
    assert isinstance(split, tables.Split)
    words = pipeline(replace(whole, cuts=table.cuts, steps=()))
    early = model(table.early, tables.Guard(), drops)
    return _kernels.Superwords(words, _matcher(split.matcher), early, table.late, table.links, table.bounds)


def _step(table: tables.Split | tables.Rewrite) -> _kernels.Step:
    match table:
        case tables.Split(matcher, joins, drops, over_alphabet=True):
            from bytemill.vocabulary import ALPHABET

            spelled = _kernels.Matcher.over_alphabet(_matcher(matcher), list(map(chr, ALPHABET)))
            return _kernels.Step.split(spelled, joins, drops)
        case tables.Split(matcher, joins, drops):
            return _kernels.Step.split(_matcher(matcher), joins, drops)
        case tables.Translation(entries, spellings, step_by_step):
            return _kernels.Step.translation(entries, spellings, list(map(_step, step_by_step)))
        case tables.Replace(matcher, content):
            return _kernels.Step.replace(_matcher(matcher), content)
    if type(table) not in _PLAIN_STEPS:
        raise TypeError(f"the kernels have no {type(table).__name__}")
    return _PLAIN_STEPS[type(table)](*(getattr(table, name) for name in table.field_names))


def _matcher(table: tables.Matcher) -> _kernels.Matcher:
    match table:
        case tables.Literal(text):
            return _kernels.Matcher.literal(text)
        case tables.Automaton(classes, steps, width):
            return _kernels.Matcher.automaton(classes, steps, width)
    return _kernels.Matcher.backtracker(table)


def _added_tokens(table: tables.AddedTokens) -> "_kernels.AddedTokenTables":
    return table.tokens, table.starts, table.disallowed_block, table.longest_first
