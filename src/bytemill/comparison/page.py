"""A comparison as one HTML page. The template is page.html."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bytemill.comparison.charts import colour, curves
from bytemill.comparison.findings import Results
from bytemill.comparison.table import MOST_LOST, changed_documents, loses_text, tables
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
    colours = {name: colour(index) for index, name in enumerate(found.tokenizers)}
    lines = {name: each.curve for name, each in found.tokenizers.items() if not loses_text(each)}
    html = environment.get_template("page.html").render(
        found=found,
        tables=tables(found),
        colours=colours,
        changed_documents=changed_documents,
        most_lost=f"{MOST_LOST:.0%}",
        # The chart escapes its own labels.
        chart=lines and Markup(curves("Compression against vocabulary size", lines, colours)),
        left_out=[name for name in found.tokenizers if name not in lines],
    )
    return html.lstrip()
