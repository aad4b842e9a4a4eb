"""A comparison as one HTML page. The template is page.html."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bytemill.comparison.charts import bars, colour, curves
from bytemill.comparison.findings import Results
from bytemill.comparison.table import summary
from bytemill.tokenizer.display import printable


def page(found: Results) -> str:
    """Render the page. Each value has its controls spelled out, and is then escaped."""
    environment = Environment(
        loader=PackageLoader("bytemill.comparison", ""),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    findings = found.tokenizers.items()
    lines = {name: each.curve for name, each in findings}
    by_source = {
        source: {name: each.bytes_per_token[source] for name, each in findings} for source in found.sources
    }
    use = {"share of tokens used at least once": {name: each.used_share for name, each in findings}}
    html = environment.get_template("page.html").render(
        found=found,
        summary=summary(found),
        colour=colour,
        # The charts escape their own labels.
        curve_chart=Markup(curves("Compression against vocabulary size", lines)),
        compression_chart=Markup(bars("Bytes per token", by_source, ".3f")),
        use_chart=Markup(bars("Vocabulary use", use, ".1%")),
    )
    return html.lstrip()
