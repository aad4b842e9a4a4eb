"""The places where a text may be parted, from paragraphs down to graphemes. Nothing here knows of tokens.

Every search is given both its ends, and takes time in proportion to the stretch between them.
"""

import re

import regex

from bytemill import unicode

# Unicode's White_Space. Python's own idea of it also has the separators U+001C to U+001F.
SPACES = "".join(
    chr(code) for first, last in unicode.ranges("White_Space") for code in range(first, last + 1)
)
# A run of more characters without a space is no word, but text in a script that has no spaces.
LONGEST_WORD = 32

_BREAKING_SPACE = "[" + re.sub("[\xa0\u2007\u202f]", "", SPACES) + "]"
_CLOSERS = "[\"')\\]*_»«›‹’”“）］】〕〉》」』]*"
# Full stops other than ASCII's need no space after them. Those past U+FFFF would slow every search down.
_FULL_STOPS = "".join(
    f"{chr(first)}-{chr(last)}"
    for first, last in unicode.ranges("Sentence_Terminal")
    if 0x7F < first <= 0xFFFF
)
# Each of these, from its spelling to one of the same length: a line ends in \n, and a paragraph in \f.
_LINE_ENDS = {"\r\n": " \n", "\r": "\n", "\v": "\n", "\x85": "\n", "\u2028": "\n", "\u2029": "\f"}

# With `.*` in front, a match ends at the last such place.
_LAST_BLANK_LINE = re.compile(r"(?s).*\n(?=[ \t\xa0\u3000]*\n)")
_LAST_SENTENCE = re.compile(
    f"(?s).*[.!?…{_FULL_STOPS}](?:(?<=[.!?…．]){_CLOSERS}(?={_BREAKING_SPACE})|(?<![.!?…．]){_CLOSERS})"
)
_LAST_WORD = re.compile(f"(?s).*(?={_BREAKING_SPACE})")
_LAST_CLAUSE = re.compile("(?s).*[,;:/\\-‐–—\u200b，、；：،؛་\xa0\u2007\u202f]")
_NEXT_SPACE = re.compile(_BREAKING_SPACE)
_SPACE_RUN = re.compile(f"[{SPACES}]*")

_GRAPHEME = regex.compile(r"\X")
# Whether graphemes part after such a character never depends on what precedes it.
_LAST_BASE = regex.compile(r"(?r)[^\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}\p{GCB=Regional_Indicator}]")
_FIRST_MARK = "\u0300"


class Breaks:
    """A position is the number of characters before it. A `floor` is one where a grapheme starts."""

    def __init__(self, text: str) -> None:
        self.text = text
        for spelling, plain in _LINE_ENDS.items():
            if spelling[0] in text:  # Seeking one character is much faster than replacing nothing.
                text = text.replace(spelling, plain)
        self._lines = text

    def best(self, start: int, end: int) -> int | None:
        """The last end of a paragraph in this stretch, or else that of a line, a sentence or a word."""
        lines = self._lines
        line, page = lines.rfind("\n", start, end), lines.rfind("\f", start, end)
        if line >= 0 and (blank := _LAST_BLANK_LINE.match(lines, start, line + 1)):
            return max(blank.end(), page)
        if page >= 0 or line >= 0:
            return page if page >= 0 else line
        found = _LAST_SENTENCE.match(lines, start, end) or _LAST_WORD.match(lines, start, end)
        return found.end() if found else None

    def last_space(self, start: int, end: int) -> int | None:
        found = _LAST_WORD.match(self.text, start, end)
        return found.end() if found else None

    def next_space(self, start: int, end: int) -> int | None:
        found = _NEXT_SPACE.search(self.text, start, end)
        return found.start() if found else None

    def last_clause(self, start: int, end: int) -> int | None:
        """After the last comma, dash, slash or the like, for text that has no space to break at."""
        found = _LAST_CLAUSE.match(self.text, start, end)
        return found.end() if found else None

    def skip_spaces(self, at: int) -> int:
        found = _SPACE_RUN.match(self.text, at)
        return found.end() if found else at

    def start_after(self, at: int) -> int:
        """The first grapheme from `at` on that is not white space. A space that carries a mark is kept."""
        return self.grapheme_start(at, self.skip_spaces(at))

    def end_before(self, floor: int, at: int) -> int:
        """The end of the last grapheme up to `at` that is not white space."""
        at = self.grapheme_start(floor, at)
        end = floor + len(self.text[floor:at].rstrip(SPACES))
        # A few signs, such as U+0600, make one grapheme with the space after them.
        return end + (end < at and self.grapheme_start(floor, end) < end)

    def grapheme_start(self, floor: int, at: int) -> int:
        """Where the grapheme starts that has the character after `at`."""
        text = self.text
        if at == len(text) or (text[at] < _FIRST_MARK and text[at - 1] < _FIRST_MARK):
            return at
        while at > floor:
            base = _LAST_BASE.search(text, floor, at)
            origin = base.start() if base else floor
            start = at + 1 - len(_GRAPHEME.findall(text[origin : at + 1])[-1])
            if start > origin:
                return start
            at = origin
        return floor

    def grapheme_end(self, start: int) -> int:
        """The regex library is shown no text before `start`, where it would count every flag again."""
        size = 16
        while (length := len(_GRAPHEME.findall(self.text[start : start + size])[0])) == size:
            size *= 4
        return start + length
