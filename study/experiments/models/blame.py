"""An implementation that can't be run is a finding of the study, under its own name."""

from collections.abc import Iterator
from contextlib import contextmanager

from study.errors import CallFailed, Unreplayable
from study.fit.implementation import Implementation
from study.text import printable


class Broken(Exception):
    """Holds the implementation's name, and its fault."""


@contextmanager
def blaming(way: Implementation, cannot_be: str = "run") -> Iterator[None]:
    """Where these are nested, the innermost takes the blame."""
    try:
        yield
    except Broken:
        raise
    except Exception as error:
        kind = "" if isinstance(error, CallFailed | Unreplayable) else type(error).__name__
        said = printable(f"{kind}: {error}".partition("\n")[0]).strip(":. ")
        raise Broken(way.name, f"it can't be {cannot_be} ({said}).") from error
