"""What the source says of a line. No step shows an offset, a condition or a layer's settings."""

import ast
import linecache
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from study.check.running.source_lines import Place, is_editable


def setup_of(
    places: Iterable[Place], barred: Collection[Place | None], depth: int = 3
) -> list[Place]:
    """The lines that set what these use, and then theirs, short of those that are `barred`."""
    found, latest = list[Place](), list(places)
    for _ in range(depth):
        behind = dict.fromkeys(y for x in latest if is_editable(x) for y in _assignments(x))
        latest = [x for x in behind if x not in barred and x not in found]
        found += latest
    return found


def making_of(place: Place, barred: Collection[Place | None]) -> list[Place]:
    """The lines that made a table which this one reads. Those with arithmetic come first."""
    lines = [y for x in setup_of([place], barred, depth=6) for y in (x, *called_lines(x))]
    lines += [y for x in lines for y in called_lines(x) if y not in lines]  # a helper's helper
    return sorted(lines, key=lambda x: not any(map(_is_arithmetic, _on_line(x))))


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


def called_lines(place: Place) -> list[Place]:
    """The lines of the functions of its own file that it calls by name."""
    called = {_name(x.func) for x in _on_line(place) if isinstance(x, ast.Call)}
    functions = (
        x
        for x in ast.iter_child_nodes(_scopes(place)[0])
        if isinstance(x, ast.FunctionDef) and x.name in called
    )
    statements = (y for x in functions for y in x.body[ast.get_docstring(x) is not None :])
    return [Place(place.file, x.lineno) for x in statements]


def start_of(place: Place) -> Place:
    """The first line of its statement."""
    statement = _scopes(place)[-1]
    if isinstance(statement, ast.stmt) and not hasattr(statement, "body"):
        return Place(place.file, statement.lineno)
    return place


def statements(places: Iterable[Place | None]) -> list[Place]:
    """One line for each statement among these: the first that is given."""
    found: dict[Place, Place] = {}
    for place in filter(None, places):
        found.setdefault(start_of(place), place)
    return list(found.values())


def has_literal(place: Place, number: float) -> bool:
    """Whether the number is written on the line."""
    return any(isinstance(x, ast.Constant) and x.value == abs(number) for x in _on_line(place))


def _assignments(place: Place) -> list[Place]:
    """For each name on the line, the latest line that set it, and the last in its loop.

    Attributes of `self` come first, as they hold a layer's settings, and then the nearest.
    """
    scopes, found = _scopes(place), list[tuple[bool, int, int]]()
    loop = next((x for x in scopes if isinstance(x, ast.For | ast.While)), None)
    for name in {_name(x) for x in _on_line(place) if type(getattr(x, "ctx", 0)) is ast.Load}:
        is_local = not name.startswith("self.")
        kinds = ast.Module | ast.FunctionDef if is_local else ast.ClassDef
        for scope in (x for x in scopes[::-1] if isinstance(x, kinds) and name not in ("", "self")):
            nodes = list(_own_nodes(scope) if is_local else ast.walk(scope))
            setting = [x for x in nodes if isinstance(x, ast.stmt) and name in _set_by(x)]
            bound = (x for x in nodes if type(getattr(x, "ctx", 0)) is not ast.Load)
            if is_local and name not in map(_name, bound):
                continue
            lines = sorted(x.lineno for x in setting)
            earlier = [n for n in lines if n < place.line or not is_local]
            others = (x for x in nodes if is_local and isinstance(x, ast.If) and x not in scopes)
            branches = {n for x in others for n in range(x.lineno, (x.end_lineno or 0) + 1)}
            earlier = [n for n in earlier if n not in branches] or earlier[:1]  # those may not run
            carried = [n for n in lines if loop and place.line < n <= (loop.end_lineno or 0)]
            found += [(is_local, abs(n - place.line), n) for n in [*earlier[-1:], *carried[-1:]]]
            break
    places = (Place(place.file, line) for *_, line in sorted(found))
    return [x for x in places if not x.code.endswith("= None")]  # which only stands in for a value


def _set_by(statement: ast.stmt) -> set[str]:
    """The names that it assigns, stores into, or calls a method of for its effect."""
    match statement:
        case ast.Assign(targets=targets):
            changed = [y for x in targets for y in getattr(x, "elts", [x])]
        case ast.AugAssign(target=x) | ast.AnnAssign(target=x) | ast.For(target=x):
            changed = list(getattr(x, "elts", [x]))
        case ast.Expr(value=ast.Call(func=x, args=[ast.Constant(value=str(name)), *_])) if (
            _name(x) == "self.register_buffer"
        ):
            return {f"self.{name}"}
        case ast.Expr(value=ast.Call(func=x)):
            changed = [getattr(x, "value", statement)]
        case _:
            return set()
    return {_name(x) or _name(getattr(x, "value", x)) for x in changed}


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
    tree, statements = _parsed("".join(linecache.getlines(place.file)))
    return [tree, *(x for x in statements if x.lineno <= place.line <= (x.end_lineno or 0))]


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[ast.AST, list[ast.stmt]]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # a notebook's cell, or a file that has been edited since it ran
        tree = ast.parse("")
    return tree, [x for x in ast.walk(tree) if isinstance(x, ast.stmt)]


def _is_arithmetic(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) or type(getattr(node, "value", None)) in (int, float)


def _name(node: ast.AST) -> str:
    """A plain name or an attribute of `self`, and otherwise nothing."""
    if isinstance(node, ast.Attribute) and _name(node.value) == "self":
        return f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else node.arg if isinstance(node, ast.arg) else ""
