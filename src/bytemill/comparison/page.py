"""A comparison as one HTML page. Everything of the user's goes through `text`."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

from bytemill.comparison.charts import bars, colour, curves, text
from bytemill.comparison.findings import Results, Run, Token
from bytemill.comparison.table import summary

NEVER_USED = 150
WIDEST_TOKEN = 80


def _key(index: int, name: str) -> str:
    return f'<span class="key" style="background:{colour(index)}"></span>{text(name)}'


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = [
        "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(["th"] + ["td"] * (len(rows) - 1), rows, strict=True)
    ]
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _side_by_side(columns: Mapping[str, tuple[str, str]]) -> str:
    """For each tokenizer, a remark beside its name and what goes under it."""
    parts = [
        f"<div><h3>{_key(index, name)} <small>{remark}</small></h3>{body}</div>"
        for index, (name, (remark, body)) in enumerate(columns.items())
    ]
    return f'<div class="side">{"".join(parts)}</div>'


def _runs(runs: Iterable[Run]) -> str:
    spans = [
        f'<span title="{" ".join(map(str, run.ids))}" class="{"split" * (len(run.ids) > 1)}">'
        + f"{text(run.text)}</span>"
        + "<br>" * ("\n" in run.text)
        for run in runs
    ]
    return f'<div class="tokens" dir="auto">{"".join(spans)}</div>'


def _token(token: Token) -> str:
    shown = text(token.text[:WIDEST_TOKEN]) + "…" * (len(token.text) > WIDEST_TOKEN)
    return f'<span title="{token.id}">{shown}</span>'


def _tokens(tokens: Iterable[Token]) -> str:
    return f'<div class="tokens apart">{"<wbr>".join(map(_token, tokens))}</div>'


def _longest(tokens: Iterable[Token]) -> str:
    rows = [[_tokens([token]), f"{token.bytes:,}", f"{token.uses:,}"] for token in tokens]
    return _table([["token", "bytes", "uses"], *rows])


def _charts(comparison: Results) -> str:
    findings = comparison.tokenizers
    legend = "".join(f"<span>{_key(index, name)}</span>" for index, name in enumerate(findings))
    by_source = {
        source: {name: each.bytes_per_token[source] for name, each in findings.items()}
        for source in comparison.sources
    }
    use = {"share of tokens used at least once": {name: each.used_share for name, each in findings.items()}}
    title = "Compression against vocabulary size"
    return f"""<div class="side charts">
<div><h2>{title}</h2><div class="legend">{legend}</div>
{curves(title, {name: each.curve for name, each in findings.items()})}
<p>Over all sources; higher is better. A line shows what a tokenizer would give with only its earlier
merges. A dot without a line is a tokenizer whose merges cannot be undone one by one.</p></div>
<div><h2>Bytes per token</h2><div class="legend">{legend}</div>{bars("Bytes per token", by_source, ".3f")}
<h2>Vocabulary use</h2>{bars("Vocabulary use", use, ".1%")}</div>
</div>"""


def page(comparison: Results) -> str:
    findings = comparison.tokenizers.items()
    sources = "; ".join(
        f"{text(name)}: {source.documents:,} documents, {source.bytes:,} bytes"
        for name, source in comparison.sources.items()
    )
    samples = [
        _side_by_side(
            {
                name: (f"{sum(len(run.ids) for run in runs):,} tokens", _runs(runs))
                for name, runs in sample.runs.items()
            }
        )
        for sample in comparison.samples
    ]
    longest = {name: ("", _longest(each.longest)) for name, each in findings}
    never_used = {
        name: (f"{len(each.never_used):,} in all", _tokens(each.never_used[:NEVER_USED]))
        for name, each in findings
    }
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Tokenizers compared</title>
<style>{files("bytemill.comparison").joinpath("page.css").read_text()}</style>
<h1>Tokenizers compared</h1>
<p>{sources}.</p>
{_table([[text(cell) for cell in row] for row in summary(comparison)])}
{_charts(comparison)}
<h2>Samples</h2>
<p>Point at a token for its id. Dots underline characters that take several tokens.</p>
{"".join(samples)}
<h2>Longest tokens</h2>
{_side_by_side(longest)}
<h2>Never used</h2>
<p>Up to {NEVER_USED} of each, lowest ids first. The JSON has them all.</p>
{_side_by_side(never_used)}
</html>
"""
