"""A comparison's main figures as tables, with a row for each tokenizer, and those as text for a terminal."""

from msgspec import Struct

from bytemill.comparison.findings import Change, Findings, Results, Token
from bytemill.tokenizer.display import columns, printable

LISTED = 5
WIDEST_TOKEN = 24
# Losing text saves tokens. From this share on, no figure of compression is shown. Just the blank lines of
# prose, which BERT drops, come to about 0.7%.
MOST_LOST = 0.02
LOSES_TEXT = "loses text"


class Table(Struct, frozen=True):
    header: list[str]  # Its first cell is the table's title.
    rows: list[list[str]]
    # For each row, the bytes per token that are not lost, which rank it. None if it gets no such figure.
    compression: list[float | None] = []


def loses_text(findings: Findings) -> bool:
    return max(findings.lost_share.values()) >= MOST_LOST


def _share(value: float) -> str:
    return "0" if not value else "<0.1%" if value < 0.0005 else f"{value:.1%}"


def by_source(found: Results, source: str) -> Table:
    header = [source, "bytes per token", "tokens per word", "tokens", "byte fallback", "lost"]
    table = Table(header, [], [])
    for name, each in found.tokenizers.items():
        fair = each.lost_share[source] < MOST_LOST
        figures = (each.bytes_per_token[source], each.tokens_per_word[source])
        shown = [f"{figure:.3f}" for figure in figures] if fair else [LOSES_TEXT, "-"]
        shares = (each.byte_fallback_share[source], each.lost_share[source])
        table.rows.append([name, *shown, f"{each.tokens[source]:,}", *map(_share, shares)])
        table.compression.append(figures[0] * (1 - shares[1]) if fair else None)
    return table


def over_all_sources(found: Results) -> Table:
    table = Table(["all sources", "bytes per token", "tokens", "inequality (Gini)"], [], [])
    for name, each in found.tokenizers.items():
        fair, tokens = not loses_text(each), f"{sum(each.tokens.values()):,}"
        if fair:
            table.rows.append([name, f"{each.overall_bytes_per_token:.3f}", tokens, f"{each.gini:.3f}"])
        else:
            table.rows.append([name, LOSES_TEXT, tokens, "-"])
        kept = sum(source.bytes * (1 - each.lost_share[key]) for key, source in found.sources.items())
        table.compression.append(kept / sum(each.tokens.values()) if fair else None)
    return table


def of_vocabularies(found: Results) -> Table:
    header = ["vocabulary", "size", "used", "never used", "unreachable", "making up 90% of uses"]
    rows = []
    for name, each in found.tokenizers.items():
        counts = (len(each.never_used), len(each.unreachable), each.common)
        used = f"{each.used:,} ({each.used_share:.1%})"
        rows.append([name, f"{each.vocab_size:,}", used, *(f"{count:,}" for count in counts)])
    return Table(header, rows)


def tables(found: Results) -> list[Table]:
    overall = [over_all_sources(found)] if len(found.sources) > 1 else []
    return [*(by_source(found, source) for source in found.sources), *overall, of_vocabularies(found)]


def changed_documents(found: Results, change: Change) -> str:
    return ", ".join(
        f"{count:,} of {found.sources[source].documents:,} in {source}"
        for source, count in change.changed_documents.items()
    )


def listing(tokens: list[Token]) -> str:
    shown = [
        f"'{printable(token.text)}'"
        if len(token.text) <= WIDEST_TOKEN
        else f"'{printable(token.text[:WIDEST_TOKEN])}'... ({token.bytes:,} bytes)"
        for token in tokens[:LISTED]
    ]
    return ", ".join(shown) or "none"


def as_text(found: Results) -> str:
    blocks = [columns([table.header, *table.rows]) for table in tables(found)]
    for name, findings in found.tokenizers.items():
        lines = [
            printable(name),
            f"  longest: {listing(findings.longest)}",
            f"  first never used: {listing(findings.never_used)}",
        ]
        if findings.unreachable:
            lines.append(f"  first unreachable: {listing(findings.unreachable)}")
        blocks.append("\n".join(lines))
    for change in found.changes:
        lines = [
            f"from {change.old} to {change.new}",
            f"  {len(change.added):,} added: {listing(change.added)}",
            f"  {len(change.removed):,} removed: {listing(change.removed)}",
            f"  {change.renumbered:,} kept under another id",
            f"  documents with other tokens: {changed_documents(found, change)}",
        ]
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join(blocks)
