"""Random regexes: ones that try the corners of the syntax, and ones that look like a tokenizer's."""

# fmt: off
SYNTAX_TEXT = "aaabbbcAsSstfik  \n\n\r1_-]&é²ßſẞﬁﬆK\u200d中😀"
LITERALS = [
    *"aaabbbcAsstfik 1_-]}&éß中😀", "ss", "st", "ffi", r"\n", r"\r", r"\.", r"\-", r"\x61", r"\x{73}",
    r"\u0073", r"\ ",
]
SETS = [
    r"\s", r"\S", r"\w", r"\W", r"\d", r"\D", r"\h", r"\p{L}", r"\P{L}", r"\p{Lu}", r"\P{Ll}", r"\p{^N}",
    r"\p{Han}", r"\p{Latin}", r"\p{Alpha}", r"\p{Word}", r"\p{Punct}",
]
POSIX = [
    "[:alpha:]", "[:^alpha:]", "[:upper:]", "[:^lower:]", "[:punct:]", "[:space:]", "[:word:]",
    "[:ascii:]",
]
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", r"\<", r"\>"]
OPENINGS = [
    "(", "(", "(?:", "(?:", "(?:", "(?:", "(?i:", "(?i:", "(?-i:", "(?m:", "(?s:", "(?x:", "(?U:", "(?>",
    "(?=", "(?!", "(?<=", "(?<!", "(?<n>",
]
REPEATS = [
    "?", "?", "*", "*", "+", "+", "+", "{2}", "{1}", "{0}", "{1,3}", "{,2}", "{2,}", "{0,1}", "{1,}",
    "{2,2}",
]
ODDITIES = ["(?i)", "(?i)", "(?m)", "(?x)", "(?#x)", r"\1", r"\1", r"\2", r"\k<n>", r"\R", r"\N", "{", "#"]

CLASSES = [
    r"\p{L}", r"\p{L}", r"\p{N}", r"\s", r"\s", r"\S", r"\w", r"\d", r"\p{Lu}", r"\p{Ll}", r"\p{P}",
    r"\p{Han}", r"[\p{L}\p{M}]", r"[^\s\p{L}\p{N}]", r"[^\r\n\p{L}\p{N}]", r"[\r\n]",
    r"[\p{L}&&[^\p{Han}]]", "[a-c]", "[ab]", "[^a]", "[é-я]", "[一-龥]", ".", " ", " ", "a", "b", "'", "1",
    "é", "中", "😀", "▁", r"\n", r"\.",
]
COUNTS = [
    "", "", "", "+", "+", "+", "+", "*", "?", "?", "++", "*+", "?+", "{1,3}", "{2}", "{2,}", "{1,2}+",
    "+?", "*?",
]
ENDINGS = [r"(?!\S)", r"(?!\S)", r"(?=\s)", "(?!a)", r"(?=\p{L})", "$", r"\z", r"(?!\p{N})"]
SLOW = ["(?<=a)", r"(?<!\s)", r"\b", "^", "(?=ab)", r"(?=(?:\d{3})+(?!\d))", "(?>a|ab)"]
USUAL = [
    "'s|'t|'re|'ll", "(?i:'s|'t|'re|'ll)", r" ?\p{L}+", r" ?\p{N}+", r"\p{N}{1,3}",
    r"[^\r\n\p{L}\p{N}]?\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s++$",
    r"\s+", r"\s", r"\p{Lu}*\p{Ll}+",
]
# fmt: on


def any_regex(rng, depth=0):
    """Valid or not, in either dialect."""

    def bracket(depth):
        choices = [
            LITERALS,
            LITERALS,
            SETS,
            POSIX,
            ["a-c", "A-Z", "r-t", " -a"],
            ["&&", "&&", "--", "~~", "-", "^"],
        ]
        members = (
            bracket(depth + 1) if depth < 2 and rng.random() < 0.15 else rng.choice(rng.choice(choices))
            for _ in range(rng.randint(1, 4))
        )
        return "[" + rng.choice(["", "", "^"]) + "".join(members) + "]"

    def item():
        kind = rng.random()
        if kind < 0.1:
            return rng.choice(rng.choice([ANCHORS, ODDITIES]))
        if kind < 0.4 and depth < 3:
            atom = rng.choice(OPENINGS) + any_regex(rng, depth + 1) + ")"
        else:
            atom = bracket(0) if kind < 0.5 else rng.choice(rng.choice([LITERALS, LITERALS, "ab.", SETS]))
        return atom + (rng.choice(REPEATS) + rng.choice(["", "", "", "?", "+"]) if rng.random() < 0.4 else "")

    def sequence():
        return "".join(item() for _ in range(rng.choice([0, *[1, 1, 1, 2, 2, 3] * 4])))

    return "|".join(sequence() for _ in range(rng.choice([1, 1, 1, 2, 2, 3])))


def looping_regex(rng, depth=0):
    """Nested repeats of very few letters, which is where the libraries rewrite a pattern to be faster."""

    def item():
        if depth < 2 and rng.random() < 0.4:
            atom = rng.choice(["(?:", "(?:", "(", "(?>"]) + looping_regex(rng, depth + 1) + ")"
        elif rng.random() < 0.1:
            return rng.choice(["(?!a)", "(?=b)", "$", "(?<!b)", r"\b", r"\1"])
        else:
            atom = rng.choice(["a", "a", "a", "b", "b", "[ab]", "."])
        return atom + (rng.choice(REPEATS) + rng.choice(["", "", "", "?", "+"]) if rng.random() < 0.7 else "")

    return "|".join(
        "".join(item() for _ in range(rng.choice([1, 1, 2, 3]))) for _ in range(rng.choice([1, 1, 2]))
    )


def splitting_regex(rng):
    """Valid in both dialects. Most fit the automaton, and some leave gaps or match nothing."""

    def item(depth):
        if depth == 0 and rng.random() < 0.12:
            options = "|".join(sequence(1) for _ in range(rng.randint(1, 2)))
            return f"(?:{options}){rng.choice(['', '?', '+', '*', '{2}'])}"
        return rng.choice(CLASSES) + rng.choice(COUNTS)

    def sequence(depth):
        return "".join(item(depth) for _ in range(rng.choice([1, 1, 2, 2, 3])))

    def option():
        kind = rng.random()
        if kind < 0.35:
            return rng.choice(USUAL)
        if kind < 0.38:
            return rng.choice([rng.choice(SLOW) + sequence(0), sequence(0) + rng.choice(SLOW)])
        return sequence(0) + (rng.choice(ENDINGS) if kind < 0.55 else "")

    options = [option() for _ in range(rng.choice([1, 1, 2, 3, 4, 6]))]
    return "|".join(options + rng.choice([[], [], [r"[\s\S]"], [r"\S+", r"\s+"], [r"\p{L}+", r"\P{L}"]]))
