"""Code that the guide shows, run as it is written. Its last line is its result."""

import ast
from typing import Any


def result_of(code: str, names: dict[str, Any]) -> Any:
    *steps, last = ast.parse(code).body
    scope = dict(names)
    exec(compile(ast.Module(steps, []), "<guide>", "exec"), scope)
    return eval(ast.unparse(last), scope)


def names_in(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
