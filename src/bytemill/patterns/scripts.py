"""The UnicodeScripts pre-tokenizer of tokenizers, as a pattern."""

from bytemill import unicode
from bytemill.patterns import sets
from bytemill.patterns.syntax import Chars, Concat, Node, Repeat, either


def script_runs() -> Node:
    """Returns a character of one script, and all that follow it up to one of another.

    The space and the characters without a script continue any run, and start none.
    """
    scripts = unicode.tokenizers_scripts()
    neutral = sets.complement(sets.union(*scripts))
    return either(
        Concat((Chars(script), Repeat(Chars(sets.union(script, neutral)), 0, None))) for script in scripts
    )
