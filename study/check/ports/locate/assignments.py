"""The lines that set up what a line uses. No step shows an offset, a scale or a layer's settings."""

import ast
import linecache
from collections.abc import Iterable
from functools import lru_cache

from study.check.trace.places import Place

_Assignment = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For


def assignments_behind(place: Place, in_file: bool = False) -> list[Place]:
    """The latest assignment to each name on the line, the nearest first.

    They are looked for in its function, and for attributes of `self` in its class. With `in_file`,
    or for a name that the line calls, they may be anywhere before it.
    """
    scopes = _scopes(place)
    if not scopes or not isinstance(scopes[-1], ast.stmt):
        return []
    statement, found = scopes[-1], set[int]()
    function = next((x for x in scopes[::-1] if isinstance(x, ast.FunctionDef)), scopes[0])
    owner = next((x for x in scopes[::-1] if isinstance(x, ast.ClassDef)), scopes[0])
    nodes = [x for x in ast.walk(statement) if getattr(x, "lineno", 0) == place.line]
    called = {_name(x.func) for x in nodes if isinstance(x, ast.Call)}
    for name in {_name(x) for x in nodes if isinstance(getattr(x, "ctx", None), ast.Load)} - {""}:
        if name.startswith("self."):
            lines = _assigning(name, ast.walk(owner))
        else:
            lines = [n for n in _assigning(name, ast.walk(function)) if n < statement.lineno]
        if not lines and (in_file or name in called) and not _is_argument(name, function):
            lines = _assigning(name, ast.iter_child_nodes(scopes[0]))
        found.update(sorted(lines, key=lambda n: (n < place.line, n))[-1:])
    nearest = sorted(found - {place.line}, key=lambda n: abs(n - place.line))
    return [Place(place.file, line) for line in nearest]


def has_literal(place: Place, number: float) -> bool:
    """Whether the number is written on the line."""
    nodes = (x for scope in _scopes(place)[-1:] for x in ast.walk(scope))
    return any(isinstance(x, ast.Constant) and x.value == abs(number) for x in nodes)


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
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if name in (_name(x) for x in ast.walk(target) if type(getattr(x, "ctx", 0)) is ast.Store)
    ]


def _is_argument(name: str, function: ast.AST) -> bool:
    return any(isinstance(x, ast.arg) and x.arg == name for x in ast.walk(function))


def _name(node: ast.AST) -> str:
    """A plain name or an attribute of `self`, and otherwise nothing."""
    if isinstance(node, ast.Attribute) and _name(node.value) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
