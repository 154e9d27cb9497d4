"""The one document, in Markdown, from which the page and the terminal both read."""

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
    slider,
    tables,
    tails,
    words,
)
from study.report.folder import FIGURES
from study.results.run import Results

FILTERS = ("number", "duration", "times", "shape", "vector", "listed", "span", "count")
CONTENTS, SLIDER = "<!-- contents -->", "<!-- slider -->"

_templates = Environment(
    loader=PackageLoader("study.report"),
    undefined=StrictUndefined,
    finalize=markdown.escape,  # whatever a template writes is text, unless it says it is Markup
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.globals.update(charts=charts, findings=findings, fit=fit, slider=slider, tables=tables)
_templates.globals.update(costs=costs, cost_charts=cost_charts)
_templates.globals.update(tails=tails, other=models)
_templates.globals.update(code=markdown.code, folded=markdown.folded, table=markdown.table)
_templates.globals.update(WIDE=charts.WIDE, SMALL=charts.SMALL)
_templates.filters.update({name: vars(words)[name] for name in FILTERS})


@dataclass(frozen=True)
class Document:
    markdown: str
    figures: dict[str, str]  # file name: SVG
    slider: str  # HTML, which the page puts at SLIDER


def verdict(results: Results) -> str:
    return _templates.get_template("verdict.md").render(vars(results), results=results, brief=True)


def compose(results: Results, neighbours: Sequence[Markup] = ()) -> Document:
    """`neighbours` are links to the other pages."""
    figures: dict[str, str] = {}

    def figure(
        name: str, caption: str, size: tuple[float, float], plot: Callable, **data: object
    ) -> Markup:
        """The chart that `plot(axes, **data)` draws, over a caption that says what to see in it."""
        figures[f"{name}.svg"] = charts.draw(name, size, partial(plot, **data))
        return markdown.captioned(f"{FIGURES}/{name}.svg", f"Chart: {name}", caption)

    text = _templates.get_template("report.md").render(
        vars(results), results=results, figure=figure, neighbours=neighbours, brief=False
    )
    pairs = pairwise(MarkdownIt().parse(text))
    titles = [b.content for a, b in pairs if (a.type, a.tag) == ("heading_open", "h2")]
    contents = "\n".join(f"1. [{title}](#{slugify(title)})" for title in titles)
    return Document(text.replace(CONTENTS, contents, 1), figures, _controls(results))


def _controls(results: Results) -> str:
    if results.worked_example is None:
        return ""
    playground = results.worked_example.playground
    template = _templates.get_template("slider.html")
    return template.render(playground=playground, data=slider.data(playground))
