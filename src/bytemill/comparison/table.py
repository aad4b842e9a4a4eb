"""A comparison for a terminal."""

from bytemill.comparison.findings import Results, Token
from bytemill.tokenizer.display import columns, printable

LISTED = 5
WIDEST_TOKEN = 24


def summary(comparison: Results) -> list[list[str]]:
    """Returns a header, and a row for each figure with a column for each tokenizer."""
    findings = comparison.tokenizers.values()
    rows = [["", *comparison.tokenizers]]
    for source in comparison.sources:
        rows.append([f"bytes per token, {source}", *(f"{f.bytes_per_token[source]:.3f}" for f in findings)])
    if len(comparison.sources) > 1:
        rows.append(["bytes per token, all", *(f"{f.overall_bytes_per_token:.3f}" for f in findings)])
    return [
        *rows,
        ["tokens", *(f"{sum(f.tokens.values()):,}" for f in findings)],
        ["vocabulary size", *(f"{f.vocab_size:,}" for f in findings)],
        ["used", *(f"{f.used:,} ({f.used_share:.1%})" for f in findings)],
        ["never used", *(f"{len(f.never_used):,}" for f in findings)],
        ["making up 90% of uses", *(f"{f.common:,}" for f in findings)],
    ]


def listing(tokens: list[Token]) -> str:
    shown = [
        f"'{printable(token.text)}'"
        if len(token.text) <= WIDEST_TOKEN
        else f"'{printable(token.text[:WIDEST_TOKEN])}'... ({token.bytes:,} bytes)"
        for token in tokens[:LISTED]
    ]
    return ", ".join(shown) or "none"


def table(comparison: Results) -> str:
    lines = [columns(summary(comparison))]
    for name, findings in comparison.tokenizers.items():
        lines += [
            "",
            printable(name),
            f"  longest: {listing(findings.longest)}",
            f"  first never used: {listing(findings.never_used)}",
        ]
    return "\n".join(lines)
