"""A user's least-squares gradient for the study, kept in a child process of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate

import numpy as np

from study.check.files.file import UserFile
from study.check.files.loader import explained
from study.check.gradients.least_squares.loss import SquaredError, Subject
from study.check.gradients.least_squares.method import About, Args, Gradient, Reply
from study.check.gradients.least_squares.probe import Probe
from study.host.child import Answer, Child, ChildDied, P
from study.results.agreement import Quantity


class _Host:
    """The child's side of a `RemoteMethod`."""

    def load(self, file: UserFile, probe: Probe) -> tuple[About, SquaredError]:
        self.method, loss = file.load(probe)
        self.bound: dict[int, Gradient] = {}
        return self.method.about, loss

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        return self.method.observe(quantity, points, args)

    def bind(self, key: int, args: Args) -> None:
        self.bound = {k: g for k, g in self.bound.items() if k == key - 1}  # two are ever in use
        self.bound[key] = self.method.bind(args)

    def gradient(self, key: int, w: np.ndarray) -> np.ndarray:
        return self.bound[key](w)


class RemoteMethod:
    """A user's least-squares gradient, whose calls go to a child process."""

    def __init__(self, file: UserFile, child: Child[_Host], probe: Probe) -> None:
        self._file, self._child, self._binds = file, child, 0
        self.about, self.loss = self._call(_Host.load, file, probe)

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        return self._call(_Host.observe, quantity, points, args)

    def bind(self, args: Args) -> Gradient:
        key = self._binds = self._binds + 1
        self._call(_Host.bind, key, args)
        return lambda w: self._call(_Host.gradient, key, w)

    def _call(
        self, method: Callable[Concatenate[_Host, P], Answer], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer:
        try:
            return self._child.call(method, *args, **kwargs)
        except ChildDied as death:
            raise explained(death, [self._file]) from None


@contextmanager
def running(file: UserFile, probe: Probe) -> Iterator[Subject]:
    with Child(_Host) as child:
        method = RemoteMethod(file, child, probe)
        yield Subject(method, method.loss)
