"""Write a tree as text, in the syntax that both dialects and the regex library read alike."""

from collections.abc import Callable

from bytemill.patterns.syntax import (
    Atomic,
    BackReference,
    Concat,
    Either,
    Group,
    Look,
    Node,
    Repeat,
    SearchStart,
)

SIGNS = {(0, 1): "?", (0, None): "*", (1, None): "+"}


def write(tree: Node, spell: Callable[[Node], str | None]) -> str:
    """Writes a tree as a regex. `spell` writes every `Chars`, and may write any other node, as one atom."""

    def whole(node: Node) -> str:
        if spelling := spell(node):
            return spelling
        match node:
            case Either(options):
                return "|".join(map(whole, options))
            case Concat(items):
                return "".join(atom(item) if isinstance(item, Either) else whole(item) for item in items)
            case Repeat(item, least, most, lazy):
                counts = f"{{{least}}}" if least == most else f"{{{least},{most or ''}}}"
                return atom(item) + SIGNS.get((least, most), counts) + ("?" if lazy else "")
            case Atomic(Repeat(_, least, most, False) as repeat) if (least, most) in SIGNS and not spell(
                repeat
            ):
                return whole(repeat) + "+"
            case Atomic(item):
                return f"(?>{whole(item)})"
            case Look(item, behind, negated):
                return f"(?{'<' if behind else ''}{'!' if negated else '='}{whole(item)})"
            case SearchStart():
                return r"\G"
            case Group(item):
                return f"({whole(item)})"
            case BackReference(number):
                return f"(?:\\{number})"
        raise TypeError(f"no spelling for {node}")

    def atom(node: Node) -> str:
        return whole(node) if spell(node) or isinstance(node, Group | BackReference) else f"(?:{whole(node)})"

    return whole(tree)
