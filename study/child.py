"""An object that lives in a process of its own, so that a crash or a hang there is only news."""

import faulthandler
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self


class ChildDied(Exception):
    def __init__(self, status: int, log: str) -> None:
        self.status, self.log = status, log
        self.timed_out = "Timeout (" in log  # as faulthandler's watchdog puts it
        how = (
            "was killed, most likely for memory" if status == -9 else f"ended with status {status}"
        )
        super().__init__(f"the process {'ran out of time' if self.timed_out else how}")


class Child:
    """Holds `factory()` in a new Python process. `ask` calls its methods, and re-raises."""

    def __init__(self, factory: Callable, environment: dict[str, str] | None = None) -> None:
        search_path = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed in `close`)
        self._process = subprocess.Popen(
            # -P: a study.py in the user's folder must not stand in for this package
            [sys.executable, "-P", "-c", "from study.child import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
            | (environment or {}),
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        _send(factory, self._requests)

    def ask(self, method: str, *arguments: Any) -> Any:
        self.request(method, *arguments)
        return self.answer()

    def request(self, method: str, *arguments: Any) -> None:
        with suppress(BrokenPipeError):  # `answer` will tell why
            _send((method, arguments), self._requests)

    def answer(self) -> Any:
        try:
            answer = pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            raise ChildDied(status, self._log.read().decode(errors="replace")) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._requests, self._answers, self._log):
            with suppress(BrokenPipeError):
                stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve() -> None:
    """The child's side. What runs here may print or read, so the pipes move out of its way."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    faulthandler.enable()
    held = pickle.load(requests)()
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        try:
            answer = getattr(held, method)(*arguments)
        except Exception as error:
            answer = error
        _send(answer, answers)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()
