"""An object that lives in a process of its own, so that a crash or a hang there is only news.

A pool of workers, such as loky's, won't do: it can't say on which line a call hung, it lets what
the call prints through, and the processes that a call starts outlive it.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import IO, Concatenate, Generic, ParamSpec, Self, TypeVar

Held = TypeVar("Held")
Answer = TypeVar("Answer")
P = ParamSpec("P")

ROOT = Path(__file__).parents[2]


class ChildDied(Exception):
    def __init__(self, status: int, log: str) -> None:
        self.status, self.log = status, log
        self.timed_out = "Timeout (" in log  # as the watchdog puts it
        how = f"ended with status {status}"
        if self.timed_out or status == -9:
            how = "ran out of time" if self.timed_out else "was killed, most likely for memory"
        super().__init__(f"the process {how}")


class Child(Generic[Held]):
    """Holds `factory()` in a new Python process. What a call raises there is raised here."""

    def __init__(
        self, factory: Callable[[], Held], environment: dict[str, str] | None = None
    ) -> None:
        search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed in `close`)
        # The keeper kills its process group, which the child and all that it starts belong to,
        # when its input closes: that is, when we close it or when we end, by whatever signal.
        self._keeper = subprocess.Popen(
            "read _; kill -s KILL 0", shell=True, stdin=PIPE, stderr=self._log, process_group=0
        )
        self._process = subprocess.Popen(
            # -P: a study.py in the user's folder must not stand in for this package
            [sys.executable, "-P", "-c", "from study.host.child import serve; serve()"],
            stdin=PIPE,
            stdout=PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": search_path} | (environment or {}),
            process_group=self._keeper.pid,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._mourner = threading.Thread(target=self._end_group_after_child, daemon=True)
        self._mourner.start()
        _send(factory, self._requests)

    def call(
        self, method: Callable[Concatenate[Held, P], Answer], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer:
        """A method of what is held, as in `child.call(Worker.load, source)`."""
        return self._request(method, True, args, kwargs)()

    def start(
        self, function: Callable[P, Answer], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], Answer]:
        """Sets a top-level function going. Call the result to wait for its answer."""
        return self._request(function, False, args, kwargs)

    def _request(self, *request: object) -> Callable:
        with suppress(BrokenPipeError):  # the answer will tell why
            _send(request, self._requests)
        return self._answer

    def _answer(self) -> object:
        try:
            answer, error = pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self._log.seek(0)
            raise ChildDied(status, self._log.read().decode(errors="replace")) from None
        if error is not None:
            raise error
        return answer

    def _end_group_after_child(self) -> None:
        """Or the workers that it forked would hold its pipes open, and we would wait for ever."""
        self._process.wait()
        self._keeper.communicate()

    def close(self) -> None:
        self._process.kill()
        self._mourner.join()
        for stream in (self._requests, self._answers, self._log):
            with suppress(BrokenPipeError):
                stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """In a child: ends it with a traceback in its log, even from inside compiled code."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def serve() -> None:
    """The child's side. What runs here may print or read, so the pipes move out of its way."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    faulthandler.enable()
    held = pickle.load(requests)()
    while requests.peek(1):
        function, is_method, args, kwargs = pickle.load(requests)
        try:
            answer = function(held, *args, **kwargs) if is_method else function(*args, **kwargs)
        except Exception as error:
            _send((None, error), answers)
        else:
            _send((answer, None), answers)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()
