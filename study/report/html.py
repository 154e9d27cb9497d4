"""A document as one HTML file that needs no network."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markupsafe import Markup
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer, TextLexer

from study.report.charts import THEME
from study.report.document import Document, html_templates
from study.report.navigation import Link


def html(document: Document, links: Sequence[Link] = ()) -> str:
    body, page = _body(document), document.page
    return html_templates.get_template("page.html").render(
        title=Markup(re.findall("<h1>(.*)</h1>", body)[0]),
        links=[(link.label, _as_html(link.file), link.file in page.files) for link in links],
        sections=[
            (to, Markup(title)) for to, title in re.findall('<h2 id="(.*?)">(.*)</h2>', body)
        ],
        body=Markup(body),
        style=_verbatim("page.css") + _verbatim(page.style),
        script=Markup("\n").join(map(_verbatim, page.scripts)),
    )


def _body(document: Document) -> str:
    def image(_renderer: Any, tokens: list, index: int, *_: Any) -> str:
        token = tokens[index]
        description = "".join(child.content for child in token.children)
        return _inline(document.figures[token.attrs["src"].rpartition("/")[2]], description)

    parser = MarkdownIt("commonmark", {"highlight": _highlighted}).enable("table")
    parser.use(anchors_plugin, min_level=2, max_level=3)
    parser.use(dollarmath_plugin, renderer=_mathematics)
    parser.add_render_rule("image", image)
    parser.add_render_rule("text", _text)
    parser.add_render_rule("table_open", lambda *_: '<div class="scroll"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    parser.add_render_rule("link_open", _link)
    body = parser.render(document.markdown)
    body = re.sub("<nav>.*?</nav>\n", "", body, count=1, flags=re.S)  # page.html has its own
    inline = r'<span class="math inline">(?:(?!</span>).)*</span>[.,;:]'
    body = re.sub(inline, r'<span class="whole">\g<0></span>', body)  # the stop stays on its line
    for comment, control in document.controls.items():
        body = body.replace(comment, control)
    return body


def _verbatim(name: str | None) -> Markup:
    if name is None:
        return Markup()
    return Markup((files("study.report") / "templates" / name).read_text(encoding="utf-8"))


def _as_html(address: str) -> str:
    """The Markdown pages link to one another, and so do their twins in HTML."""
    return re.sub(r"^([^:#]*)\.md(?=#|$)", r"\1.html", address)


def _link(renderer: Any, tokens: list, index: int, *rest: Any) -> str:
    tokens[index].attrs["href"] = _as_html(tokens[index].attrs["href"])
    return renderer.renderToken(tokens, index, *rest)


def _text(_renderer: Any, tokens: list, index: int, *_: Any) -> str:
    """A browser would break 1e-6 at its minus sign."""
    text = escapeHtml(tokens[index].content)
    return re.sub(r"\de-\d+", r'<span class="whole">\g<0></span>', text)


def _mathematics(latex: str, options: dict) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


def _highlighted(source: str, language: str, _attributes: str) -> str:
    """Each line is a block, so that on a narrow screen it wraps beneath its own indentation."""
    lexer = PythonLexer() if language == "python" else TextLexer()
    lines = []
    for line in highlight(source, lexer, HtmlFormatter(nowrap=True)).splitlines():
        text = re.sub("<[^>]*>", "", line)
        indent = len(text) - len(text.lstrip())
        kind = "line columns" if not language and "   " in text.strip() else "line"
        lines.append(f'<span class="{kind}" style="--indent: {indent + 2}ch">{line}\n</span>')
    return "".join(lines)


def _inline(svg: str, description: str) -> str:
    """In the page's own colours, and without the style sheet and ids that would leak into it."""
    svg = re.sub(r'<g id="(frame|fixed|goal)[^"]*"', r'<g class="\1"', svg)  # for slider.js
    svg = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :], flags=re.S)
    for name, colour in THEME.items():
        svg = re.sub(rf'(style="[^"]*?(?:fill|stroke): ){colour}', rf"\1var(--{name})", svg)
        svg = re.sub(rf'(style="[^"]*?stroke: ){colour}', rf"\1var(--{name})", svg)
    return svg.replace("<svg", f'<svg role="img" aria-label="{escapeHtml(description)}"', 1)
