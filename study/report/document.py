"""The one document, in Markdown, from which the page and the terminal both read."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.anchors.index import slugify

from study.report import charts, findings, markdown, tables, words
from study.report.folder import FIGURES
from study.results import Results

FILTERS = ("number", "duration", "times", "shape", "vector", "listed", "span")
CONTENTS = "<!-- contents -->"

_templates = Environment(
    loader=PackageLoader("study.report"),
    undefined=StrictUndefined,
    finalize=markdown.escape,  # whatever a template writes is text, unless it says it is Markup
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.globals.update(findings=findings, tables=tables, WIDE=charts.WIDE, SMALL=charts.SMALL)
_templates.globals.update(code=markdown.code, folded=markdown.folded, table=markdown.table)
_templates.filters.update({name: vars(words)[name] for name in FILTERS})


@dataclass(frozen=True)
class Document:
    markdown: str
    figures: dict[str, str]  # file name: SVG


def verdict(results: Results) -> str:
    return _templates.get_template("verdict.md").render(vars(results), results=results)


def compose(results: Results) -> Document:
    drawn = charts.Charts(results)

    def figure(
        name: str, description: str, size: tuple[float, float], kind: str, **data: object
    ) -> Markup:
        file = drawn.draw(name, size, partial(getattr(drawn, kind), **data))
        return Markup(f"![{markdown.escape(description)}]({FIGURES}/{file})")

    template = _templates.get_template("report.md")
    text = template.render(vars(results), results=results, figure=figure)
    pairs = pairwise(MarkdownIt().parse(text))
    titles = [b.content for a, b in pairs if (a.type, a.tag) == ("heading_open", "h2")]
    contents = "\n".join(f"1. [{title}](#{slugify(title)})" for title in titles)
    return Document(text.replace(CONTENTS, contents, 1), drawn.files)
