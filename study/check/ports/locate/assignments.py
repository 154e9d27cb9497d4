"""The lines that set up what a line uses. No step shows an offset or a layer's settings."""

import ast
import linecache
from collections.abc import Iterable, Iterator
from functools import lru_cache

from study.check.running.source_lines import Place, is_editable

_Assignment = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For


def assignments_behind(place: Place, in_file: bool = False) -> list[Place]:
    """The latest assignment to each name on the line, the nearest first.

    They are looked for in its function, and for attributes of `self` in its class. With `in_file`,
    or for a name that the line calls, they may be anywhere before it.
    """
    scopes = _scopes(place) if is_editable(place) else []
    if not scopes:
        return []
    function = next((x for x in scopes[::-1] if isinstance(x, ast.FunctionDef)), scopes[0])
    owner = next((x for x in scopes[::-1] if isinstance(x, ast.ClassDef)), scopes[0])
    nodes, found = _on_line(place), set[int]()
    others = (x for x in ast.walk(function) if isinstance(x, ast.If) and x not in scopes)
    branches = {n for x in others for n in range(x.lineno, (x.end_lineno or 0) + 1)}  # may not run
    called = {_name(x.func) for x in nodes if isinstance(x, ast.Call)}
    for name in {_name(x) for x in nodes if isinstance(getattr(x, "ctx", 0), ast.Load)} - {""}:
        if name.startswith("self."):
            lines = _assigning(name, ast.walk(owner))
        else:
            lines = [n for n in _assigning(name, _own_nodes(function)) if n < place.line]
            certain = [n for n in lines if n not in branches]
            lines = certain or lines[:1]
        for scope in scopes[::-1] if in_file or name in called else ():
            if lines or _is_argument(name, scope):
                break
            lines = _assigning(name, _own_nodes(scope))
        found.update(sorted(lines, key=lambda n: (n < place.line, n))[-1:])
    nearest = sorted(found - {place.line}, key=lambda n: abs(n - place.line))
    return [Place(place.file, line) for line in nearest]


def next_use(place: Place) -> list[Place]:
    """The next line of its function that reads what this one assigns, if there is one."""
    scopes = _scopes(place) if is_editable(place) else []
    function = next((x for x in scopes[::-1] if isinstance(x, ast.FunctionDef)), None)
    names = {_name(x) for x in _on_line(place) if type(getattr(x, "ctx", 0)) is ast.Store} - {""}
    reads = (x for x in ast.walk(function) if _name(x) in names) if function else ()
    lines = [x.lineno for x in reads if isinstance(x, ast.expr) and x.lineno > place.line]
    return [Place(place.file, line) for line in sorted(lines)[:1]]


def keyword_line(place: Place, name: str) -> Place:
    """The line of its statement that gives this keyword argument, or else the same line."""
    lines = (x.lineno for x in _on_line(place) if isinstance(x, ast.keyword) and x.arg == name)
    return Place(place.file, next(lines, place.line))


def has_literal(place: Place, number: float) -> bool:
    """Whether the number is written on the line."""
    return any(isinstance(x, ast.Constant) and x.value == abs(number) for x in _on_line(place))


def _on_line(place: Place) -> list[ast.AST]:
    """All the parts of the statements that the line is in, short of those inside a block."""
    found: list[ast.AST] = []
    for statement in _scopes(place)[1:]:
        is_block = hasattr(statement, "body")
        found += (
            x for x in ast.walk(statement) if not is_block or getattr(x, "lineno", 0) == place.line
        )
    return found


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Its parts, without those of the functions and classes in it."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield from (node, *_own_nodes(node))


def _scopes(place: Place) -> list[ast.AST]:
    """The file and the statements around the line, the outermost first."""
    tree = _parsed("".join(linecache.getlines(place.file)))
    statements = (x for x in ast.walk(tree) if isinstance(x, ast.stmt))
    around = [x for x in statements if x.lineno <= place.line <= (x.end_lineno or 0)]
    return [tree, *around] if around else []


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except SyntaxError:  # a notebook's cell, or a file that has been edited since it ran
        return ast.parse("")


def _assigning(name: str, nodes: Iterable[ast.AST]) -> list[int]:
    return [
        node.lineno
        for node in nodes
        if isinstance(node, _Assignment)
        and getattr(getattr(node, "value", 0), "value", 0) is not None
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if name in (_name(x) for x in ast.walk(target) if type(getattr(x, "ctx", 0)) is ast.Store)
    ]


def _is_argument(name: str, scope: ast.AST) -> bool:
    arguments = ast.walk(scope.args) if isinstance(scope, ast.FunctionDef) else ()
    return any(isinstance(x, ast.arg) and x.arg == name for x in arguments)


def _name(node: ast.AST) -> str:
    """A plain name or an attribute of `self`, and otherwise nothing."""
    if isinstance(node, ast.Attribute) and _name(node.value) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
