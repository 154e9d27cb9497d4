"""The document as one HTML file that needs no network."""

import re
from importlib.resources import files
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer, TextLexer

from study.report.charts import THEME
from study.report.document import SLIDER, Document

SKELETON = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
<main>
{body}</main>
</html>
"""


def html(document: Document) -> str:
    def image(_renderer: Any, tokens: list, index: int, *_: Any) -> str:
        token = tokens[index]
        description = "".join(child.content for child in token.children)
        return _inline(document.figures[token.attrs["src"].rpartition("/")[2]], description)

    parser = MarkdownIt("commonmark", {"highlight": _highlighted}).enable("table")
    parser.use(anchors_plugin, min_level=2).use(dollarmath_plugin, renderer=_mathematics)
    parser.add_render_rule("image", image)
    parser.add_render_rule("text", _text)
    parser.add_render_rule("table_open", lambda *_: '<div class="scroll"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    body = re.sub(r'(<a href="[^"]*report)\.md"', r'\1.html"', parser.render(document.markdown))
    inline = r'<span class="math inline">(?:(?!</span>).)*</span>[.,;:]'
    body = re.sub(inline, r'<span class="whole">\g<0></span>', body)  # the stop stays on its line
    body = body.replace(SLIDER, document.slider)
    style = (files("study.report") / "templates" / "page.css").read_text(encoding="utf-8")
    return SKELETON.format(title=re.findall("<h1>(.*)</h1>", body)[0], style=style, body=body)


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
