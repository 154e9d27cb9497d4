"""A page in Markdown, from which its HTML and the terminal both read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.anchors.index import slugify

from study.report import (
    charts,
    cost_charts,
    costs,
    findings,
    fit,
    markdown,
    models,
    optimisers,
    slider,
    summary,
    tables,
    words,
)
from study.report.folder import FIGURES
from study.report.guide import tails
from study.report.guide.page import guide_to
from study.report.navigation import Link
from study.report.pages import Page
from study.results.cost import Layout
from study.results.run import Results

FILTERS = ("number", "duration", "times", "shape", "vector", "listed", "span", "count")
CONTENTS = "<!-- contents -->"

templates = Environment(
    loader=PackageLoader("study.report"),
    undefined=StrictUndefined,
    finalize=markdown.escape,  # whatever a template writes is text, unless it says it is Markup
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
templates.globals.update(charts=charts, findings=findings, fit=fit, slider=slider, tables=tables)
templates.globals.update(costs=costs, cost_charts=cost_charts, Layout=Layout)
templates.globals.update(tails=tails, other=models, summary=summary)
templates.globals.update(guide_to=guide_to)
templates.globals.update(training=optimisers)
templates.globals.update(code=markdown.code, folded=markdown.folded, table=markdown.table)
templates.globals.update(WIDE=charts.WIDE, SMALL=charts.SMALL)
templates.filters.update({name: vars(words)[name] for name in FILTERS})
html_templates = templates.overlay(finalize=None, autoescape=True)


@dataclass(frozen=True)
class Document:
    """One page in Markdown, with all else that its HTML needs."""

    page: Page
    markdown: str
    figures: dict[str, str]  # file name: SVG
    controls: dict[str, str]  # a comment in the Markdown: the HTML that takes its place


def verdict(results: Results) -> str:
    return templates.get_template("verdict.md").render(vars(results), results=results, brief=True)


def compose(page: Page, results: Results, links: Sequence[Link] = ()) -> Document:
    figures: dict[str, str] = {}
    controls: dict[str, str] = {}

    def figure(
        name: str,
        shows: str,
        caption: str,
        size: tuple[float, float],
        plot: Callable,
        **data: object,
    ) -> Markup:
        """The chart that `plot(axes, **data)` draws, over a caption that says what to see in it.

        `shows` is its text alternative, for a reader who can't see it.
        """
        figures[f"{name}.svg"] = charts.draw(name, size, partial(plot, **data))
        return markdown.captioned(f"{FIGURES}/{name}.svg", shows, caption)

    def control(template: str, **data: object) -> Markup:
        """A form for the page's script. Markdown runs no script, so there it is left out."""
        comment = f"<!-- {template} -->"
        controls[comment] = html_templates.get_template(template).render(data)
        return Markup(comment)

    tools = {"figure": figure, "control": control, "page": page, "links": links, "brief": False}
    text = templates.get_template(page.template).render(vars(results) | tools, results=results)
    contents = "\n".join(f"1. [{title}](#{slugify(title)})" for title in sections(text))
    text = text.replace(CONTENTS, f'<div class="contents">\n\n{contents}\n\n</div>', 1)
    return Document(page, text, figures, controls)


def sections(text: str) -> list[str]:
    """The titles of a document's sections, as Markdown."""
    pairs = pairwise(MarkdownIt().parse(text))
    return [b.content for a, b in pairs if (a.type, a.tag) == ("heading_open", "h2")]
