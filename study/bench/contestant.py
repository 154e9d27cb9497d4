"""The parent's side: one implementation's process, which may die without stopping the benchmark."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate

from study.bench.worker import Entry, Worker
from study.frameworks.implementation import Implementation
from study.host.child import Answer, Child, ChildDied, P
from study.results import Kind
from study.userfile.file import UserFile

THREADED = ("OMP", "OPENBLAS", "MKL", "NUMBA")


class Dropped(Exception):
    """The measurement could not be made; the message is the reason, for its row."""


def environment(threads: int, scratch: str) -> dict[str, str]:
    """The same threads for all, and an empty cache, so that torch.compile really compiles."""
    names = [f"{library}_NUM_THREADS" for library in THREADED] + ["PJRT_NPROC"]
    return dict.fromkeys(names, str(threads)) | {"TORCHINDUCTOR_CACHE_DIR": scratch}


@contextmanager
def dropping() -> Iterator[None]:
    try:
        yield
    except ChildDied as death:
        raise Dropped(str(death)) from death
    except MemoryError as error:
        raise Dropped("out of memory") from error
    except Exception as error:
        message = str(error).strip().partition("\n")[0]
        raise Dropped(f"{type(error).__name__}: {message[:200]}") from error


class Contestant:
    def __init__(
        self, source: Implementation | UserFile, device: str, new_child: Callable[[Callable], Child]
    ) -> None:
        self._source, self._device, self._new_child = source, device, new_child
        self._child: Child[Worker] | None = None
        self.import_seconds: float | None = None
        self.trouble = ""
        try:
            with dropping():
                self._child = new_child(Worker)
                self.import_seconds, self.entries = self._child.call(Worker.load, source, device)
        except Dropped as reason:
            kind = Kind.USER if isinstance(source, UserFile) else source.kind
            self.entries = [Entry(source.name, source.name, kind)]
            self.trouble = str(reason)

    def call(
        self, method: Callable[Concatenate[Worker, P], Answer], /, *args: P.args, **_: P.kwargs
    ) -> Answer:
        if self.trouble:
            raise Dropped(self.trouble)
        with dropping():
            if self._child is None:
                self._child = self._new_child(Worker)
                self._child.call(Worker.load, self._source, self._device)
            try:
                return self._child.call(Worker.guarded, method, *args)
            except ChildDied:
                self._child = None
                raise
