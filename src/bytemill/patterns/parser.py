"""Parse tiktoken's dialect (fancy-regex) and that of tokenizers (Oniguruma) into one kind of tree."""

import re
from functools import lru_cache

from bytemill.patterns import classes, folding, hazards
from bytemill.patterns.cursor import Cursor
from bytemill.patterns.scripts import script_runs
from bytemill.patterns.syntax import (
    ANY,
    EMPTY,
    NOT_LINE_FEED,
    Atomic,
    BackReference,
    Chars,
    Concat,
    Either,
    Group,
    Look,
    Node,
    Repeat,
    SearchStart,
    children,
    concat,
    either,
    may_be_empty,
    walk,
)
from bytemill.spec import Pattern

MAX_LENGTH = 20_000
MAX_SIZE = 100_000  # nodes, with each counted repeat written out

LINE_FEED = Chars(((10, 10),))
TEXT_START = Look(ANY, behind=True, negated=True)
TEXT_END = Look(ANY, negated=True)
LINE_START = Look(NOT_LINE_FEED, behind=True, negated=True)
LINE_END = Look(NOT_LINE_FEED, negated=True)
LINE_BREAK = Atomic(
    Either((Concat((Chars(((13, 13),)), LINE_FEED)), Chars(((10, 13), (0x85, 0x85), (0x2028, 0x2029)))))
)
ESCAPES = {"A": TEXT_START, "G": SearchStart(), "z": TEXT_END, "R": LINE_BREAK, "N": NOT_LINE_FEED, "O": ANY}
REPEATS: dict[str, tuple[int, int | None]] = {"?": (0, 1), "*": (0, None), "+": (1, None)}
NAME = "([A-Za-z_][A-Za-z0-9_]*)"


@lru_cache(maxsize=64)
def parse(pattern: Pattern) -> Node:
    """Returns a pattern's tree. Raises Error for a bad one, and UnsupportedError for one that we refuse."""
    return script_runs() if pattern.dialect == "built-in" else Parser(pattern).parse()


class Parser(Cursor):
    def __init__(self, pattern: Pattern) -> None:
        super().__init__(pattern)
        self.literal = pattern.dialect == "literal"
        self.capturing = re.search(r"\\[1-9k]|\(\?P=", self.source) is not None
        self.group_count = 0
        self.closed_groups: dict[str, int] = {}  # by number and by name
        self.behind = False
        # When Oniguruma ignores case, "ss" also matches U+00DF. These are the last literal characters read,
        # kept to notice such a sequence that is written in two parts, as in s(?:s).
        self.last_literals: folding.Codes = ()
        # How the pattern spells its nodes, so that a translation can keep those spellings.
        self.spellings: dict[Node, str] = {}

    def parse(self) -> Node:
        if len(self.source) > MAX_LENGTH:
            raise self.unsupported(f"a pattern of more than {MAX_LENGTH:,} characters")
        if not self.source.isascii() and re.search("[\ud800-\udfff]", self.source):
            raise self.invalid("it holds a lone surrogate")
        if self.literal:
            return concat(Chars(((code, code),)) for code in map(ord, self.source))
        tree = self.alternatives()
        if not self.at_end():
            raise self.invalid('a ")" closes no group')
        if _size(tree) > MAX_SIZE:
            raise self.unsupported(
                f"a pattern of more than {MAX_SIZE:,} parts, with its repeats written out,"
            )
        if may_be_empty(tree) and SearchStart() in walk(tree):
            raise self.unsupported('"\\G" in a pattern that can match nothing')
        if self.capturing and hazards.refers_into_repeat(tree):
            raise self.unsupported("a back-reference to a group that is repeated")
        if self.oniguruma and hazards.misread_start(tree):
            raise self.unsupported(
                "the form \\b.*a, which tokenizers matches wrongly (write [^\\n] for the dot),"
            )
        return tree

    def alternatives(self) -> Node:
        options = [self.sequence()]
        while self.take("|"):
            self.last_literals = ()
            options.append(self.sequence())
        if not self.oniguruma and hazards.misread_alternatives(options):
            raise self.unsupported("the form a*ab|a*c, whose alternatives tiktoken may try out of order,")
        return either(options)

    def sequence(self) -> Node:
        items = []
        self.skip_comments()
        while not self.at_end() and not self.sees("|", ")"):
            start = self.position
            node = self.atom()
            self.spellings.setdefault(node, self.source[start : self.position])
            items.append(self.repeats(node))
        if not self.oniguruma and hazards.misread_sequence(items):
            raise self.unsupported("the form a+b?a+, which tiktoken matches wrongly,")
        return concat(items)

    def skip_comments(self) -> None:
        while (self.sees("(?#") and self.take_match(r"\(\?#(?:\\[\s\S]|[^\\)])*\)")) or (
            "x" in self.flags and self.take_match(r"[ \t\r\n]+|#[^\n]*")
        ):
            pass

    def atom(self) -> Node:
        if self.sees("?", "*", "+") or self.interval():
            raise self.invalid("a repeat has nothing to repeat")
        if self.take("("):
            return self.group()
        if self.take("\\"):
            return self.escape()
        if self.take("["):
            return self.bracket()
        if not self.sees(".", "^", "$"):
            return self.text(self.literal_run())
        self.last_literals = ()
        letter = self.next()
        if letter == ".":
            return ANY if "s" in self.flags else NOT_LINE_FEED
        if self.oniguruma:
            # A line feed at the end of the text starts no line.
            start = either([TEXT_START, concat([Look(LINE_FEED, behind=True), Look(ANY)])])
            return start if letter == "^" else LINE_END
        if "m" in self.flags:
            return LINE_START if letter == "^" else LINE_END
        return TEXT_START if letter == "^" else TEXT_END

    def literal_run(self) -> folding.Codes:
        """Reads the next literal character, or as many as Oniguruma would fold together."""
        together = self.oniguruma and "i" in self.flags and "x" not in self.flags
        found = together and self.take_match(r"[^\\^$.|?*+()\[{]+(?![?*+{]|\(\?#)")
        return tuple(map(ord, found[0] if found else self.next()))

    def text(self, codes: folding.Codes) -> Node:
        before, self.last_literals = self.last_literals, ()
        if "i" not in self.flags:
            return Chars(((codes[0], codes[0]),))
        if not self.oniguruma:
            return folding.any_case(codes[0])
        if folding.folds_across(before, codes) and not self.sees("?", "*", "+"):
            raise self.unsupported('a case folding such as "ss" that is not written in one piece')
        self.last_literals = (before + codes)[-2:]
        return self.folded(folding.fold_text(codes))

    def bracket(self) -> Node:
        self.last_literals = ()
        negated = self.sees("^")
        ranges = classes.bracket(self)
        if self.oniguruma and "i" in self.flags and not negated:
            return self.folded(folding.fold_class(ranges))
        return Chars(ranges)

    def folded(self, node: Node) -> Node:
        if self.behind and any(isinstance(part, Either) for part in walk(node)):
            raise self.unsupported('a case folding such as "ss" in a look-behind')
        return node

    def escape(self) -> Node:
        if found := self.capturing and self.take_match(rf"([1-9][0-9]*)|k<{NAME}>"):
            node = self.back_reference(found[1] or found[2])
        elif found := self.take_match("[AGzZbBRNO]" if self.oniguruma else "[AGzZbBRNO<>]"):
            node = self.special(found[0])
        elif isinstance(escaped := classes.escape(self), int):
            return self.text((escaped,))
        else:
            node = Chars(escaped)
        self.last_literals = ()
        return node

    def special(self, letter: str) -> Node:
        """Reads an escape that means nothing inside brackets."""
        if self.behind and letter in "GzZR":
            raise self.unsupported(f'"\\{letter}" in a look-behind')
        if letter in ESCAPES:
            return ESCAPES[letter]
        if letter == "Z":
            return Look(concat([Repeat(LINE_FEED, 0, 1 if self.oniguruma else None), TEXT_END]))
        if self.sees("{"):
            raise self.unsupported('a word boundary followed by "{"')
        word = Chars(classes.word(self))

        def between(left: bool, right: bool) -> Node:
            return concat([Look(word, behind=True, negated=not left), Look(word, negated=not right)])

        if letter in "<>":
            return between(letter == ">", letter == "<")
        return either(between(left, left ^ (letter == "b")) for left in (True, False))

    def back_reference(self, name: str) -> Node:
        if name not in self.closed_groups:
            raise self.unsupported("a reference to a group that is not closed before it")
        if "i" in self.flags or self.behind:
            raise self.unsupported("a back-reference that ignores case or is in a look-behind")
        return BackReference(self.closed_groups[name])

    def group(self) -> Node:
        """Reads what follows "("."""
        if found := self.take_match(r"\?([a-zA-Z]*)(?:-([a-zA-Z]+))?([:)])"):
            return self.flagged(found[1], found[2] or "", scoped=found[3] == ":")
        if self.behind and self.sees("?>", "?=", "?!", "?<=", "?<!"):
            raise self.unsupported("an atomic group or a look-around in a look-behind")
        if self.take("?>"):
            return Atomic(self.body())
        if found := self.take_match(r"\?(<?)([=!])"):
            outer, self.behind = self.behind, self.behind or bool(found[1])
            item = self.body()
            self.behind = outer
            if found[1] and hazards.misread_look_behind(item, self.oniguruma):
                raise self.unsupported("the form (?<=\\b\\s?), whose word boundary the library misjudges,")
            return Look(item, behind=bool(found[1]), negated=found[2] == "!")
        if not self.oniguruma and (found := self.take_match(rf"\?P={NAME}\)")):
            return self.back_reference(found[1])
        found = self.take_match(rf"\?{'' if self.oniguruma else 'P?'}<{NAME}>")
        if not found and self.sees("?", "*"):
            raise self.unsupported("this kind of group")
        return self.capture(found[1] if found else None)

    def capture(self, name: str | None) -> Node:
        self.group_count += 1
        number = self.group_count
        item = self.body()
        if not self.capturing:
            return item
        if name in self.closed_groups or self.behind:
            raise self.unsupported("a group with another's name or in a look-behind, beside back-references,")
        self.closed_groups |= {str(number): number, name or str(number): number}
        return Group(item, number)

    def flagged(self, on: str, off: str, *, scoped: bool) -> Node:
        meanings = {"i": "i", "m": "s", "x": "x"} if self.oniguruma else {flag: flag for flag in "imsxUu"}
        if unknown := (set(on + off) - meanings.keys()) | (set(off) & {"u"}):
            raise self.unsupported(f'the flag "{min(unknown)}"')
        if not (on or off or scoped):
            raise self.invalid("a group has no flags")
        outer = self.flags
        self.flags = (outer | {meanings[flag] for flag in on}) - {meanings[flag] for flag in off}
        if scoped:
            item = self.body()
        elif self.oniguruma:
            # The flags open a group that runs to the end of the enclosing one: a(?i)b|c is a(?i:b|c).
            self.descend()
            item = self.alternatives()
            self.depth -= 1
        else:
            # In tiktoken they hold to the end of the enclosing "(?:", and outlive any other group.
            self.skip_comments()
            if self.sees("?", "*", "+") or self.interval():
                raise self.invalid("a repeat has nothing to repeat")
            return EMPTY
        self.flags = outer
        return item

    def body(self) -> Node:
        self.descend()
        item = self.alternatives()
        if not self.take(")"):
            raise self.invalid('a "(" is never closed')
        self.depth -= 1
        return item

    def repeats(self, node: Node) -> Node:
        """Apply the repeats that follow. Only Oniguruma stacks them, and reads x{1,3}+ as (?:x{1,3})+."""
        depth = self.depth
        self.skip_comments()
        while repeated := self.repeat(node):
            node = repeated
            self.descend()
            self.skip_comments()
            if not self.oniguruma:
                break
        self.depth = depth
        return node

    def repeat(self, item: Node) -> Node | None:
        start = self.position
        bounds = REPEATS[self.next()] if self.sees(*REPEATS) else self.interval()
        if bounds is None:
            return None
        spelling = self.source[start : self.position]
        least, most = bounds
        if most is not None and least > most:
            raise self.unsupported("a repeat whose bounds are in falling order")
        if self.oniguruma:
            lazy = (spelling in REPEATS or "," in spelling) and self.take("?")
            possessive = spelling in REPEATS and not lazy and self.take("+")
        else:
            self.skip_comments()
            lazy = self.take("?") != ("U" in self.flags)
            possessive = self.take("+")
        if possessive and self.behind:
            raise self.unsupported("a possessive repeat in a look-behind")
        self.check_repeatable(item, least, most)
        if bounds != (1, 1):
            self.last_literals = ()
            item = Repeat(item, least, most, lazy and least != most)
        return Atomic(item) if possessive else item

    def check_repeatable(self, item: Node, least: int, most: int | None) -> None:
        options = item.options if self.oniguruma and isinstance(item, Either) else ()
        if any(map(hazards.always_empty, [item, *(option for option in options if option != EMPTY)])):
            raise self.unsupported("repeating an anchor, a look-around or nothing")
        if most not in (0, 1) and hazards.prefers_empty(item):
            raise self.unsupported("repeating a group that prefers to match nothing")
        if least > 1 and hazards.conditionally_empty(item):
            raise self.unsupported("counting the rounds of a group that matches nothing in some places")
        if most == least == 1 and self.oniguruma and isinstance(item, Concat) and self.sees(*REPEATS, "{"):
            raise self.unsupported("a repeat after (?:ab){1}, which tokenizers applies to the last letter,")
        if most is None and not self.oniguruma and hazards.misread_loop(item):
            raise self.unsupported("the form (?:a+(?:ba+)?)*, which tiktoken matches wrongly,")

    def interval(self) -> tuple[int, int | None] | None:
        """Take bounds in braces. Braces that hold anything else are literal."""
        if not self.sees("{") or (self.oniguruma and self.sees("{,}")):
            return None
        if "x" in self.flags and self.take_match(r"\{[0-9,]*[\s#]"):
            raise self.unsupported("a space or comment inside braces")
        found = self.take_match(r"\{(?!\})([0-9]*)(,?)([0-9]*)\}")
        if not found:
            return None
        if any(len(digits) > 6 or int(digits or 0) > MAX_SIZE for digits in (found[1], found[3])):
            raise self.unsupported(f"a repeat count above {MAX_SIZE:,}")
        least = int(found[1] or 0)
        return least, int(found[3]) if found[3] else None if found[2] else least


def _size(node: Node) -> int:
    copies = (node.most or node.least + 1) if isinstance(node, Repeat) else 1
    return 1 + copies * sum(map(_size, children(node)))
