"""The parent's side: one library's process, which may die without stopping the benchmark."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate

from study.bench.entries import Entry
from study.bench.worker import Worker
from study.check.files.file import UserFile
from study.fit.implementation import Implementation
from study.host.child import Answer, Child, ChildDied, P
from study.results.cost import Kind, Layout, Way

Source = Implementation | UserFile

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
        self, team: list[Source], device: str, new_child: Callable[[Callable], Child]
    ) -> None:
        self._team, self._device, self._new_child = team, device, new_child
        self._child: Child[Worker] | None = None
        self.import_seconds: dict[str, float] = {}
        self.trouble = ""
        try:
            with dropping():
                loaded = self._start()
            self.import_seconds[team[0].name] = loaded[0][0]
            self.entries = [entry for _, entries in loaded for entry in entries]
        except Dropped as reason:
            name, kind = team[0].name, Kind.USER if isinstance(team[0], UserFile) else team[0].kind
            self.entries = [Entry(Way(name, name, kind, False, "", ""), Layout.ROWS)]
            self.trouble = str(reason)

    def _start(self) -> list[tuple[float, list[Entry]]]:
        self._child = self._new_child(Worker)
        return [self._child.call(Worker.load, source, self._device) for source in self._team]

    def call(
        self, method: Callable[Concatenate[Worker, P], Answer], /, *args: P.args, **_: P.kwargs
    ) -> Answer:
        if self.trouble:
            raise Dropped(self.trouble)
        with dropping():
            if self._child is None:
                self._start()
            assert self._child is not None
            try:
                return self._child.call(Worker.guarded, method, *args)
            except ChildDied:
                self._child = None
                raise


Entrant = tuple[Contestant, Entry]
