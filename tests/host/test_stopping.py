"""A run stops when told, takes its processes with it, and runs a user's file as their own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from study.host.child import Child, ChildDied

RIGHT = "def gradient(w, X, y):\n    return X.T @ (X @ w - y) / len(y)\n"
POOL = """
import concurrent.futures, multiprocessing, pathlib
pool = concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
pool.submit(int).result()
pathlib.Path("new").write_text(" ".join(str(p.pid) for p in multiprocessing.active_children()))
pathlib.Path("new").rename("workers")
"""
STUCK = "def gradient(w, X, y):\n    sum(range(10**12))\n"  # without letting go of the interpreter


@pytest.fixture
def start(tmp_path):
    started = []

    def start(source, *arguments, **environment):
        (tmp_path / "mine.py").write_text(source)
        command = [sys.executable, "-P", "-m", "study", "check", "mine.py", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("body", "arguments", "sent", "status"),
    [
        (RIGHT, [], None, 0),
        (STUCK, ["--timeout", "1"], None, 2),
        (STUCK, ["--timeout", "100"], signal.SIGTERM, -signal.SIGTERM),
        (STUCK, ["--timeout", "100"], signal.SIGKILL, -signal.SIGKILL),
    ],
    ids=["a pass", "a timeout", "SIGTERM", "SIGKILL"],
)
def test_no_worker_outlives_the_command(start, tmp_path, body, arguments, sent, status):
    process = start(POOL + body, *arguments)
    assert eventually((tmp_path / "workers").exists)
    if sent:
        process.send_signal(sent)
    assert process.wait(60) == status
    workers = (tmp_path / "workers").read_text().split()
    assert len(workers) == 2
    assert eventually(lambda: all(map(gone, workers)))


def test_a_library_cannot_swallow_an_interrupt(tmp_path):
    script = """
import signal
from study import cli
from study.host import device
def select(_):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        pass
    raise SystemExit("went on")
signal.signal(signal.SIGINT, signal.default_int_handler)
device.select = select
cli.app(["compare"])
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert process.returncode == -signal.SIGINT


def test_a_narrow_encoding_changes_no_verdict(start):
    process = start("print('γ')\n" + RIGHT, PYTHONIOENCODING="cp1252")
    assert process.communicate()[0].startswith(b"PASS")
    assert process.returncode == 0


def test_siblings_with_our_names_are_the_users_own(cli):
    Path("study.py").write_text("def residual(w, X, y):\n    return X @ w - y\n")
    for package, source in {"implementations": "ONE = 1", "tests": "ZERO = 0"}.items():
        Path(package).mkdir()
        Path(package, "numbers.py").write_text(source)
    Path("implementations/__init__.py").touch()
    Path("mine.py").write_text(
        "from implementations.numbers import ONE\nfrom tests.numbers import ZERO\n"
        "def gradient(w, X, y):\n    from study import residual\n"
        "    return ONE * X.T @ residual(w, X, y) / len(y) + ZERO\n"
    )
    result = cli("check", "mine.py")
    assert (result.exit_code, result.output[:4]) == (0, "PASS")


def test_a_file_with_no_such_sibling_may_import_ours(cli):
    Path("mine.py").write_text("from study import assert_gradient\n" + RIGHT)
    assert cli("check", "mine.py").exit_code == 0


def test_a_child_runs_methods_and_functions_and_passes_on_their_errors():
    with Child(list) as child:
        child.call(list.append, ValueError("only a value"))
        assert str(child.call(list.pop)) == "only a value"
        assert child.start(os.getpid)() != os.getpid()
        with pytest.raises(IndexError):
            child.call(list.pop)
        with pytest.raises(ChildDied, match="status 3"):
            child.start(os._exit, 3)()
