"""The modules beside a user's file, of which some may have the names of our own packages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from study.host.child import ROOT

OURS = ("study", "implementations", "tests")


class Siblings:
    """One name can't mean two modules at once, so theirs and ours take turns in `sys.modules`."""

    def __init__(self, file: Path) -> None:
        folder = file.parent
        sys.path.append(str(folder))  # behind the libraries, which a random.py must not break
        self._folder, self._away = str(folder), dict[str, ModuleType]()
        self.clash = {
            name
            for name in OURS
            if folder != ROOT.resolve()
            and name != file.stem
            and ((folder / f"{name}.py").is_file() or any((folder / name).glob("*.py")))
        }

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """For as long as the user's code runs."""
        self._swap()
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._swap()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folder]) if name in self.clash else None

    def _swap(self) -> None:
        modules = list(sys.modules) if self.clash else []
        names = [name for name in modules if name.partition(".")[0] in self.clash]
        leaving = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(self._away)
        self._away = leaving
