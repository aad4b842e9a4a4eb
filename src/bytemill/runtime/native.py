"""The compiler's tables as the kernels' own objects."""

from typing import NoReturn

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.support.records import replace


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
    raise _unknown(table)


def superwords(table: tables.Superwords, whole: tables.Pipeline, drops: bool) -> _kernels.Superwords:
    [split] = whole.steps
    assert isinstance(split, tables.Split)
    words = pipeline(replace(whole, cuts=table.cuts, steps=()))
    early = model(table.early, tables.Guard(), drops)
    return _kernels.Superwords(words, _matcher(split.matcher), early, table.late, table.links)


def _step(table: tables.Split | tables.Rewrite) -> _kernels.Step:
    match table:
        case tables.Split(matcher, joins, drops, over_alphabet=True):
            from bytemill.vocabulary import ALPHABET

            spelled = _kernels.Matcher.over_alphabet(_matcher(matcher), list(map(chr, ALPHABET)))
            return _kernels.Step.split(spelled, joins, drops)
        case tables.Split(matcher, joins, drops):
            return _kernels.Step.split(_matcher(matcher), joins, drops)
        case tables.CharMap(triggers, entries, expansions, compositions):
            return _kernels.Step.char_map(triggers, entries, expansions, compositions)
        case tables.Charsmap(entries, edges, replacements, spellings, has_kept, graphemes, prefix):
            return _kernels.Step.charsmap(
                entries, edges, replacements, spellings, has_kept, graphemes, prefix
            )
        case tables.Translation(entries, spellings, step_by_step):
            return _kernels.Step.translation(entries, spellings, list(map(_step, step_by_step)))
        case tables.Prepend(text, unless_present, only_at_start):
            return _kernels.Step.prepend(text, unless_present, only_at_start)
        case tables.Replace(matcher, content):
            return _kernels.Step.replace(_matcher(matcher), content)
        case tables.Strip(left, right):
            return _kernels.Step.strip(left, right)
        case tables.Trim(character, left, right, runs):
            return _kernels.Step.trim(character, left, right, runs)
    raise _unknown(table)


def _matcher(table: tables.Matcher) -> _kernels.Matcher:
    match table:
        case tables.Literal(text):
            return _kernels.Matcher.literal(text)
        case tables.Automaton(classes, steps, width):
            return _kernels.Matcher.automaton(classes, steps, width)
        case tables.Backtracker():
            return _kernels.Matcher.backtracker(table)
    raise _unknown(table)


def _added_tokens(table: tables.AddedTokens) -> "_kernels.AddedTokenTables":
    return table.tokens, table.starts, table.disallowed_block, table.longest_first


def _unknown(table: NoReturn) -> TypeError:
    """Makes the error for a kind of table that has no case above. Its type makes mypy report one."""
    return TypeError(f"the kernels have no {type(table).__name__}")
