"""Every way in which an implementation is timed: its variants, its idioms and the two layouts."""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from study.check.frameworks.framework import Variant
from study.fit.implementation import Idiom, Implementation
from study.results.cost import Kind, Layout, Timed, Timing, Way


@dataclass(frozen=True)
class Entry:
    way: Way
    layout: Layout
    slow_to_start: bool = False
    needs_compiler: bool = False
    repeats: bool = False  # its framework can compile a whole loop

    def row(self, shape: tuple[int, int], status: Timed = Timed.TIMED, reason: str = "") -> Timing:
        way = self.way
        return Timing(way.label, way.implementation, way.kind, shape, self.layout, status, reason)


@dataclass(frozen=True)
class Parts:
    """What an entry runs. These stay in the worker's process."""

    make: Callable[[], tuple[Callable | None, Callable]]  # the loss and the gradient, afresh
    prepare: Callable = lambda *args: args


def entries_of(source: Implementation) -> Iterator[tuple[Entry, Parts]]:
    """The plainest first."""
    framework, gradient = source.framework(), source.function(source.gradient)
    loss = source.function(source.loss) if source.loss else None
    if not (loss and framework.variants):
        code = _body(gradient) or f"{source.module}.{source.gradient}(w, X, y)"
        way = Way(source.name, source.name, source.kind, False, code, _summary(gradient))
        parts = Parts(lambda: (loss, gradient), _preparation(source, source.prepare))
        yield from ((Entry(way, layout), parts) for layout in Layout)
        return
    for variant in framework.variants:
        yield from _in_each_layout(source, variant, Idiom("", source.loss or "", ()))
        for idiom in source.idioms:
            if variant.name in idiom.variants:
                yield from _in_each_layout(source, variant, idiom)


def _in_each_layout(
    source: Implementation, variant: Variant, idiom: Idiom
) -> Iterator[tuple[Entry, Parts]]:
    framework, loss = source.framework(), source.function(idiom.loss)
    kind = Kind.FORWARD if variant.forward_mode else Kind.AUTODIFF
    label, code, note = f"{source.name} {variant.name}", variant.code, ""
    if idiom.name:
        label, code, note = f"{label} {idiom.name}", f"loss = {_body(loss)}\n{code}", _summary(loss)
    way = Way(label, source.name, Kind.PREPARED if idiom.prepare else kind, True, code, note)
    parts = Parts(partial(variant.make, loss), _preparation(source, idiom.prepare))
    slow = variant.slow_to_start or variant.needs_compiler
    for layout in Layout:
        if framework.has_strides or idiom.transposed == (layout is Layout.COLUMNS):
            yield Entry(way, layout, slow, variant.needs_compiler, bool(framework.repeat)), parts


def _preparation(source: Implementation, name: str | None) -> Callable:
    return source.framework().compile(source.function(name)) if name else lambda *args: args


def _body(function: Callable) -> str:
    """Its assignments and its result, if it is nothing more than those."""
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    body = [each for each in definition.body if not isinstance(each, ast.Expr)]
    if all(isinstance(each, ast.Assign | ast.Return) for each in body) and len(body) <= 2:
        return "\n".join(ast.unparse(each).removeprefix("return ") for each in body)
    return ""


def _summary(function: Callable) -> str:
    text = inspect.getdoc(function) or inspect.getdoc(inspect.getmodule(function)) or ""
    return text.partition("\n")[0]
