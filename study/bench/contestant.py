"""The parent's side: one implementation's process, which may die without stopping the benchmark."""

from collections.abc import Callable
from typing import Any

from study.bench.worker import Variant, Worker
from study.checker.userfile import UserFile
from study.child import Child, ChildDied

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",
)


class Dropped(Exception):
    """The measurement could not be made; the message is the reason, for its row."""


def environment(threads: int, scratch: str) -> dict[str, str]:
    """The same threads for all, and an empty cache, so that torch.compile really compiles."""
    return dict.fromkeys(THREAD_SETTINGS, str(threads)) | {"TORCHINDUCTOR_CACHE_DIR": scratch}


def ask(child: Child, request: str, *arguments: Any) -> Any:
    try:
        return child.ask(request, *arguments)
    except ChildDied as death:
        raise Dropped(str(death)) from death
    except MemoryError as error:
        raise Dropped("out of memory") from error
    except Exception as error:
        raise Dropped(
            f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        ) from error


class Contestant:
    def __init__(
        self, source: str | UserFile, device: str, new_child: Callable[[Callable], Child]
    ) -> None:
        self._source, self._device, self._new_child = source, device, new_child
        self._child: Child | None = None
        self.import_seconds: float | None = None
        try:
            self.import_seconds, self.variants = self._start()
            self.trouble = ""
        except Dropped as reason:
            name = source if isinstance(source, str) else source.path.name
            self.variants, self.trouble = ([Variant("", name, name, "")], str(reason))

    def _start(self) -> tuple[float, list[Variant]]:
        self._child = self._new_child(Worker)
        return ask(self._child, "load", self._source, self._device)

    def ask(self, request: str, *arguments: Any) -> Any:
        if self.trouble:
            raise Dropped(self.trouble)
        if self._child is None:
            self._start()
        assert self._child is not None
        try:
            return ask(self._child, "guarded", request, *arguments)
        except Dropped as reason:
            if isinstance(reason.__cause__, ChildDied):
                self._child = None
            raise
