"""Which line of the user's asked for a step, and which of a library's functions it went through."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from study.check.running.source_lines import (
    Frame,
    Place,
    inside_the_call,
    is_editable,
    is_users,
    running_frames,
)

_LAYERS = re.compile(
    r"-packages[/\\](torch[/\\]nn|flax[/\\](linen|nnx[/\\]nn)|equinox[/\\]nn)[/\\]"
)
_LAYER_CALL = re.compile(r"_?(?!Module|Sequential|Pytree)([A-Z]\w+)\.(forward|__call__|step)$")
_PLUMBING = re.compile(
    r"\b(traceback_util|pjit|core|source_info_util|api|api_util|linear_util|partial_eval|ad|lax|ufuncs"
    r"|ufunc_api|array_methods|indexing|custom_derivatives|_combining|combine|base|module|overrides"
    r"|_tensor|_contextlib|_python_dispatch)\.py$"
)


class Site(NamedTuple):
    place: Place | None
    frames: tuple[Frame, ...] = ()  # of libraries, from the user's line inwards
    callers: tuple[Place, ...] = ()  # the lines that led to `place`, the nearest first

    @property
    def own_place(self) -> Place | None:
        """The nearest line that the user can edit, or else `place`."""
        return next(filter(is_editable, (self.place, *self.callers)), self.place)

    def is_within(self, *functions: str) -> bool:
        """Whether one of these functions or classes of a library was running."""
        return any(not set(name.split(".")).isdisjoint(functions) for *_, name in self.frames)

    @property
    def library_call(self) -> str:
        """The library's layer or function that the user would know it by, if there is one."""
        names = [name for *_, name in self.frames]
        layers = [found[1] for name in names if (found := _LAYER_CALL.match(name))]
        functions = [name for file, _, name in self.frames if not _PLUMBING.search(file)][:2]
        public = [found[0] for name in functions if (found := re.match(r"[a-z]\w*", name))]
        return next(iter([*layers[::-1], *public]), "")


def site_of(frames: Iterable[Frame]) -> Site:
    """The site of a stack, innermost first. A bare layer of a library gets its own line."""
    passed, places = list[Frame](), list[Place]()
    for frame in inside_the_call(frames):
        file, line, _ = frame
        if is_users(file):
            places.append(Place(file, line))
        elif "-packages" in file and not places:
            passed.append(frame)
    in_layers = (Place(file, line) for file, line, _ in passed if _LAYERS.search(file))
    place = places[0] if places else next(in_layers, None)
    return Site(place, tuple(reversed(passed)), tuple(places[1:]))


def current_site() -> Site:
    """The site of the step that is running."""
    return site_of(running_frames())
